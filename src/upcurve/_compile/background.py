"""Compiling in another process, while this one runs the same code as plain Python.

That process outlives a short script, so the next run finds the cache full. It holds a lock on the
cache's folder, so that a machine runs one at a time and any process can tell when it has ended.
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

from upcurve._compile.code_files import PATIENCE_SECONDS

_LOOK_SECONDS = 0.05
# What was missing when a process was started. If it is still missing afterwards, that one failed.
_TRIED: set[Path] = set()
_CHILDREN: list[int] = []


class Compiler:
    """A process that is filling the cache."""

    def __init__(self, lock: Path) -> None:
        self._lock, self._looked = lock, time.monotonic()
        self._deadline = self._looked + PATIENCE_SECONDS

    def has_ended(self) -> bool:
        if (now := time.monotonic()) < self._looked + _LOOK_SECONDS:
            return False
        self._looked = now
        with contextlib.suppress(OSError), self._lock.open("ab") as file:
            if not _is_taken(file.fileno()) and now < self._deadline:
                return False
        _reap()
        return True


def start_compiler(missing: Path, module: str, job: bytes) -> Compiler | None:
    """Run `module` with `job` as its input. None where the caller must compile for itself."""
    # A program that embeds Python, such as uWSGI, gives its own name here.
    is_python = Path(sys.executable or "").name.startswith("python")
    if os.environ.get("UPCURVE_WAIT_FOR_COMPILER") or not (is_python and os.name == "posix"):
        return None
    lock = missing.with_name("compiler.lock")
    try:
        lock.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with lock.open("ab") as held, tempfile.TemporaryFile() as given:
            if not _is_taken(held.fileno()):
                is_stuck = time.time() > lock.stat().st_mtime + PATIENCE_SECONDS
                return None if is_stuck else Compiler(lock)
            if missing in _TRIED:
                return None
            _TRIED.add(missing)
            lock.touch()
            given.write(job)
            given.seek(0)
            # With a pipe of ours, it would keep whoever reads our output waiting.
            files = [
                (os.POSIX_SPAWN_DUP2, given.fileno(), 0),
                (os.POSIX_SPAWN_DUP2, held.fileno(), 1),
                (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
            ]
            settings = os.environ | {
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
                "UPCURVE_WAIT_FOR_COMPILER": "1",
            }
            command = [sys.executable, "-P", "-m", module]
            # A group of its own keeps Ctrl-C from it. Conda's Python has no `setsid` here.
            _CHILDREN.append(
                os.posix_spawn(sys.executable, command, settings, file_actions=files, setpgroup=0)
            )
    except OSError:
        return None
    return Compiler(lock)


def _is_taken(descriptor: int) -> bool:
    """Take the lock if it is free. It lasts until all copies of the descriptor are closed."""
    import fcntl  # Windows has none.

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _reap() -> None:
    for child in list(_CHILDREN):
        with contextlib.suppress(ChildProcessError):
            if not os.waitpid(child, os.WNOHANG)[0]:
                continue
        with contextlib.suppress(ValueError):
            _CHILDREN.remove(child)
