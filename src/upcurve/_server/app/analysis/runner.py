"""Running a store's jobs, each in a process of its own with a cap on its memory and time."""

import contextlib
import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from upcurve._errors import ConflictError, InputError, StoreError
from upcurve._limits import MAX_JOB_BYTES, MAX_JOB_SECONDS, MAX_RUNNING_JOBS
from upcurve._server.app.analysis.folder import Folder
from upcurve._server.app.analysis.keeping import Analyses, Analysis
from upcurve._server.app.analysis.records import Detail
from upcurve._server.app.wording import sentence
from upcurve._server.refusals import RefusedError, refusal_for
from upcurve._service.catalog import Catalog
from upcurve._service.settings import in_use
from upcurve._service.sizes import check_room, check_size

_COMMAND = [sys.executable, "-P", "-m", "upcurve._server.app.analysis.jobs.main"]
_ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_WATCH_SECONDS, _REPORT_SECONDS = 0.05, 1.0
_TOO_MUCH = "Keep fewer rows or adjust for fewer columns, or use upcurve plan, which has no cap."
_log = logging.getLogger("upcurve.server")


class _InterruptedError(Exception):
    """The job was cancelled, or this worker is stopping."""


class Runner:
    """One worker's part. Its threads last only while the store has jobs."""

    def __init__(self, catalog: Catalog, location: str) -> None:
        self._catalog, self._location = catalog, location
        self.analyses = Analyses(catalog.store)
        self._threads: set[threading.Thread] = set()
        self._lock = threading.Lock()
        self._woken, self._stopping = threading.Event(), threading.Event()
        if self.analyses.has_jobs():
            self.wake()

    def wake(self) -> None:
        with self._lock:
            self._woken.set()
            while len(self._threads) < MAX_RUNNING_JOBS and not self._stopping.is_set():
                thread = threading.Thread(target=self._work, name="analysis", daemon=True)
                self._threads.add(thread)
                thread.start()

    def close(self) -> None:
        """Jobs under way go back to the queue."""
        with self._lock:
            self._stopping.set()
            self._woken.set()
            threads = list(self._threads)
        for thread in threads:
            thread.join()

    def _work(self) -> None:
        while True:
            self._woken.clear()
            has_jobs = False
            try:
                while not self._stopping.is_set() and (claimed := self.analyses.claim()):
                    self._run(claimed)
                has_jobs = self.analyses.has_jobs()
            except Exception:  # The page that waits for the job wakes this again.
                _log.exception("the analyses' queue could not be worked on")
            with self._lock:
                if self._stopping.is_set() or not (has_jobs or self._woken.is_set()):
                    self._threads.remove(threading.current_thread())
                    return
            self._woken.wait(_REPORT_SECONDS)

    def _run(self, claimed: Analysis) -> None:
        with (
            tempfile.TemporaryDirectory(prefix="upcurve-") as path,
            self._reporting(claimed) as lost,
        ):
            folder, files = Folder(Path(path)), {}
            try:
                self._prepare(claimed, folder)
                self._watch(claimed, folder, lost)
                ended = Detail.model_validate_json(folder.result.read_bytes())
                if ended.job.kind == "live" and not ended.problem:
                    self._store_bandit(folder, ended.bandit)
                    ended.linked = ended.bandit
                files = folder.outputs()
            except _InterruptedError:
                claimed.detail.job.tries -= 1
                self.analyses.keep(claimed, "waiting")
                return
            except Exception as error:
                problem = sentence(refusal_for(error).detail)
                ended = claimed.detail.model_copy(update={"problem": problem})
            with contextlib.suppress(ConflictError):  # It was deleted meanwhile.
                self.analyses.finish(claimed, ended, files)

    @contextlib.contextmanager
    def _reporting(self, claimed: Analysis) -> Iterator[threading.Event]:
        """Show that the job is alive, and how far it is. The event says that it is not ours."""
        done, lost = threading.Event(), threading.Event()

        def report() -> None:
            while not done.wait(_REPORT_SECONDS):
                with contextlib.suppress(StoreError):
                    if not self.analyses.keep(claimed, "running"):
                        lost.set()

        thread = threading.Thread(target=report, daemon=True)
        thread.start()
        try:
            yield lost
        finally:
            done.set()
            thread.join()

    def _prepare(self, claimed: Analysis, folder: Folder) -> None:
        detail = claimed.detail
        folder.task.write_text(json.dumps([claimed.file_name, detail.model_dump()]))
        for name in detail.files.keys() & {"log", "newer", "fit", "summary", "since"}:
            with folder.input(name).open("wb") as file:
                file.writelines(self.analyses.parts(claimed, name))

    def _watch(self, claimed: Analysis, folder: Folder, lost: threading.Event) -> None:
        kept = {
            name: value
            for name, value in os.environ.items()
            if name not in ("UPCURVE_TOKEN", "UPCURVE_READ_TOKEN", "UPCURVE_STORE")
        }
        deadline, job = time.monotonic() + MAX_JOB_SECONDS, claimed.detail.job
        # The job ends when its input closes, so it cannot outlive this process. Ctrl-C is ours.
        with subprocess.Popen(
            [*_COMMAND, str(folder.path)],
            stdin=subprocess.PIPE,
            env=kept | _ONE_CORE | ({"TZ": zone} if (zone := claimed.detail.zone) else {}),
            start_new_session=True,
        ) as process:
            try:
                while process.poll() is None:
                    if lost.is_set() or self._stopping.wait(_WATCH_SECONDS):
                        raise _InterruptedError
                    _require_within_caps(process.pid, deadline)
                    job.stage, job.share = folder.progress() or (job.stage, job.share)
            finally:
                process.kill()
        if lost.is_set() or (process.returncode and self._stopping.is_set()):
            raise _InterruptedError
        if process.returncode:
            _log.error("an analysis ended with the status %d", process.returncode)
            raise RefusedError("internal_error", "this failed; the service's log says why")

    def _store_bandit(self, folder: Folder, name: str) -> None:
        with contextlib.closing(Catalog(folder.bandit, create=False)) as made:
            bandit = made.open()
            check_size(bandit.policy, in_use(bandit), len(bandit.spec.case_types))
            check_room(len(self._catalog.names()))
            bandit.copy(self._location, name).close()


def _require_within_caps(pid: int, deadline: float) -> None:
    if time.monotonic() > deadline:
        minutes = MAX_JOB_SECONDS / 60
        raise InputError(f"This was stopped at the cap of {minutes:g} minutes. {_TOO_MUCH}")
    with contextlib.suppress(psutil.Error):  # It has just ended.
        if psutil.Process(pid).memory_info().rss > MAX_JOB_BYTES:
            size = MAX_JOB_BYTES / 1e9
            raise InputError(f"This was stopped at the cap of {size:g} GB of memory. {_TOO_MUCH}")
