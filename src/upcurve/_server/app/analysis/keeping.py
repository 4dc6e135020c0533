"""The analyses of one store, which is also the queue of their jobs: all workers share it."""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from upcurve._errors import ConflictError
from upcurve._limits import MAX_ANALYSES, MAX_RUNNING_JOBS, MAX_WAITING_JOBS
from upcurve._reports.labels import printable, shortened
from upcurve._server.app.analysis.records import Detail, Job, Kind
from upcurve._server.refusals import RefusedError
from upcurve._storage import analyses as stored
from upcurve._storage.analyses import Row, Rows
from upcurve._storage.store import Store

State = Literal["saving", "waiting", "running", "idle"]
_BUSY = "waiting", "running"
# A running job that has been silent for this long has lost its worker.
_SILENT_SECONDS = 20
_MOST_TRIES = 3
_LONGEST_NAME = 200


@dataclass
class Analysis:
    row: Row
    detail: Detail

    @classmethod
    def of(cls, row: Row) -> "Analysis":
        return cls(row, Detail.model_validate_json(row.detail))

    @property
    def is_busy(self) -> bool:
        return self.row.state in _BUSY

    @property
    def title(self) -> str:
        return self.detail.title or self.row.name

    @property
    def file_name(self) -> str:
        return self.detail.file_name or self.row.name

    def address(self, page: str = "") -> str:
        return f"/analyses/{self.row.key}/{page}".removesuffix("/")

    def save(self, rows: Rows, state: State) -> None:
        detail = self.detail.model_dump_json()
        self.row = self.row._replace(state=state, since=time.time(), detail=detail)
        rows.change(self.row)


class Analyses:
    def __init__(self, store: Store) -> None:
        self._store = store

    def newest_first(self) -> list[Row]:
        return sorted(stored.read(self._store, Rows.all), key=lambda row: -row.written)

    def open(self, key: str) -> Analysis:
        return stored.read(self._store, lambda rows: _opened(rows, key))

    def add(self, name: str, content: IO[bytes], occasion: str) -> Analysis:
        """Keep a file and have it read. The same file on the same occasion is kept once."""
        name = _plain(name)
        digest = hashlib.sha256(repr((name, occasion)).encode())
        while part := content.read(1_000_000):
            digest.update(part)
        content.seek(0)
        key, now = digest.hexdigest()[:16], time.time()

        def begin(rows: Rows) -> Analysis:
            if rows.find(key) is None:
                _require_room_to_wait(rows)
                if len(rows.standings()) >= MAX_ANALYSES:
                    raise RefusedError(
                        "too_large", f"the limit is {MAX_ANALYSES:,} analyses; delete some first"
                    )
                rows.add(Row(key, name or "file", now, "saving", now, Detail().model_dump_json()))
            return _opened(rows, key)

        def finish(rows: Rows) -> Analysis:
            analysis = _opened(rows, key)
            if analysis.row.state == "saving":
                analysis.detail.files["log"] = file
                analysis.save(rows, "waiting" if _has_room_to_wait(rows) else "idle")
            return analysis

        if (found := stored.write(self._store, begin)).row.state != "saving":
            return found
        file = stored.add_file(self._store, key, content)
        return stored.write(self._store, finish)

    def ask(self, key: str, kind: Kind, change: Callable[[Detail], None]) -> None:
        """Queue a job. One that is asked for again while under way is done once."""

        def queue(rows: Rows) -> None:
            analysis = _opened(rows, key)
            before = analysis.detail.model_copy(deep=True)
            change(analysis.detail)
            if analysis.is_busy and (kind, analysis.detail) == (before.job.kind, before):
                return
            _require_idle(analysis)
            _require_room_to_wait(rows)
            analysis.detail.job, analysis.detail.problem = Job(kind=kind), ""
            analysis.save(rows, "waiting")

        stored.write(self._store, queue)

    def add_newer(self, key: str, name: str, content: IO[bytes]) -> None:
        """Have it fitted with the same columns. The earlier file stays until that has worked."""
        file = stored.add_file(self._store, key, content)

        def change(detail: Detail) -> None:
            detail.files["newer"], detail.newer_name = file, _plain(name) or "file"
            detail.files.pop("preview", None)
            detail.is_newer_checked = False

        try:
            self.ask(key, "fit", change)
        except ConflictError:
            parts = stored.read(self._store, lambda rows: rows.parts_of(key))
            stored.drop_parts(self._store, [it for it in parts if it.file == file])
            raise

    def edit(self, key: str, change: Callable[[Detail], None]) -> None:
        def save(rows: Rows) -> None:
            analysis = _opened(rows, key)
            _require_idle(analysis)
            change(analysis.detail)
            analysis.save(rows, "idle")

        stored.write(self._store, save)

    def cancel(self, key: str) -> bool:
        """Whether there was a job to cancel."""

        def stop(rows: Rows) -> bool:
            if was_busy := (analysis := _opened(rows, key)).is_busy:
                analysis.detail.problem = "This was cancelled. Send the form to start it again."
                analysis.save(rows, "idle")
            return was_busy

        return stored.write(self._store, stop)

    def delete(self, key: str) -> None:
        """It can be repeated, as it must be if traces of the files could not be removed."""
        if key.isalnum():
            stored.write(self._store, lambda rows: rows.drop(key))
        stored.drop_parts(self._store, stored.read(self._store, Rows.stray_parts))
        self._store.backend.scrub()

    def parts(self, analysis: Analysis, file: str) -> Iterator[bytes]:
        return stored.file_parts(self._store, analysis.row.key, analysis.detail.files[file])

    def content(self, analysis: Analysis, file: str) -> bytes:
        return b"".join(self.parts(analysis, file))

    def waiting_before(self, analysis: Analysis) -> int:
        standings = stored.read(self._store, Rows.standings)
        return sum(it.state == "waiting" and it.since < analysis.row.since for it in standings)

    def has_jobs(self) -> bool:
        return any(it.state in _BUSY for it in stored.read(self._store, Rows.standings))

    def claim(self) -> Analysis | None:
        """The job that has waited longest, if there is room to run one."""

        def take(rows: Rows) -> Analysis | None:
            if (key := _next_job(rows)) is None:
                return None
            analysis = _opened(rows, key)
            job = analysis.detail.job
            if job.tries >= _MOST_TRIES:
                analysis.detail.problem = "The service stopped each time that this was tried."
                analysis.save(rows, "idle")
                return None
            analysis.detail.job = Job(
                kind=job.kind, claim=secrets.token_hex(8), tries=job.tries + 1
            )
            analysis.save(rows, "running")
            return analysis

        # Looking first spares the writers' lock.
        return stored.write(self._store, take) if stored.read(self._store, _next_job) else None

    def keep(self, claimed: Analysis, state: State) -> bool:
        """Save a claimed job's progress. False if it was cancelled, deleted or taken over."""
        return stored.write(self._store, lambda rows: _save_own(rows, claimed, state))

    def finish(self, claimed: Analysis, detail: Detail, files: Mapping[str, Path]) -> None:
        """The job's detail and files take the place of the earlier ones, all at once."""
        key, added = claimed.row.key, {}
        for name, path in files.items():
            with path.open("rb") as content:
                added[name] = stored.add_file(self._store, key, content)

        def swap(rows: Rows) -> list[stored.PartKey]:
            ended = Analysis(claimed.row, detail.model_copy(deep=True))
            ended.detail.files |= added
            parts = rows.parts_of(key)
            if _save_own(rows, ended, "idle"):
                return [part for part in parts if part.file not in ended.detail.files.values()]
            return [part for part in parts if part.file in added.values()]

        stored.drop_parts(self._store, stored.write(self._store, swap))


def _plain(name: str) -> str:
    return shortened(printable(name.replace("\\", "/").rpartition("/")[2]), _LONGEST_NAME)


def _require_idle(analysis: Analysis) -> None:
    if analysis.row.state != "idle":
        raise ConflictError("this analysis is at work; wait for that to end, or cancel it")


def _opened(rows: Rows, key: str) -> Analysis:
    if not key.isalnum() or (row := rows.find(key)) is None:
        raise RefusedError("unknown_route", "there is no such analysis; it may have been deleted")
    return Analysis.of(row)


def _save_own(rows: Rows, claimed: Analysis, state: State) -> bool:
    row = rows.find(claimed.row.key)
    if row is None or row.state != "running":
        return False
    if is_own := Analysis.of(row).detail.job.claim == claimed.detail.job.claim:
        claimed.save(rows, state)
    return is_own


def _next_job(rows: Rows) -> str | None:
    busy = [it for it in rows.standings() if it.state in _BUSY]
    heard = time.time() - _SILENT_SECONDS
    due = [it for it in busy if it.state == "waiting" or it.since < heard]
    if not due or len(busy) - len(due) >= MAX_RUNNING_JOBS:
        return None
    return min(due, key=lambda it: it.since).key


def _has_room_to_wait(rows: Rows) -> bool:
    return sum(it.state == "waiting" for it in rows.standings()) < MAX_WAITING_JOBS


def _require_room_to_wait(rows: Rows) -> None:
    if not _has_room_to_wait(rows):
        raise ConflictError(
            f"the queue is full, with {MAX_WAITING_JOBS} analyses waiting; try again when one has "
            "started, or cancel one"
        )
