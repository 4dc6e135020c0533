"""Compiled functions on disk: one file each, which is either whole or ignored."""

import contextlib
import hashlib
import os
import pickle
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from upcurve._errors import InputError

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# After this long, a process that is compiling the same function is taken to be stuck.
PATIENCE_SECONDS = 300
_KEPT_SECONDS = 30 * 86_400
# The folder may hold other people's files.
_OURS = re.compile(r"\w+-[0-9a-f]{24}\.code(\.lock)?")


def kept(path: Path, build: Callable[[], Any]) -> Any:
    """Load the function at `path`, or else build it and, where that is possible, save it."""
    if found := load(path):
        return found
    with _turn(path):
        if found := load(path):
            return found
        built = build()
        # Code that holds an address of this process cannot run in another.
        if not built.library.has_dynamic_globals:
            with contextlib.suppress(OSError):
                payload = serialize.dumps(built._reduce())
                path.write_bytes(hashlib.sha256(payload).digest() + payload)
                _prune(path.parent)
        return built


def check_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}; set UPCURVE_CACHE_DIR to another folder"
        ) from None


def _prune(folder: Path) -> None:
    """Remove the files that no process has loaded for a long time."""
    for path in folder.iterdir():
        with contextlib.suppress(OSError):
            if _OURS.fullmatch(path.name) and path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()


def load(path: Path) -> Any:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if checksum != hashlib.sha256(payload).digest():
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    with global_compiler_lock:
        cpu_target.target_context.refresh()
        return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))


@contextlib.contextmanager
def _turn(path: Path) -> Iterator[None]:
    """Workers that start together compile once. The system frees a dead process's lock."""
    import filelock

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            held.enter_context(filelock.FileLock(f"{path}.lock", PATIENCE_SECONDS))
        yield
