"""A second Python that compiles into the cache meanwhile. Numba's compiler uses one core."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from upcurve._compile.cache import folder
from upcurve._compile.code_files import check_writable
from upcurve._cores import available_cores
from upcurve._errors import InputError


@contextlib.contextmanager
def running(function: Callable[[], None], work: object) -> Iterator[None]:
    """Call `function` in another process, with `work`, if there is any, pickled on its input.

    The caller must not depend on it: it may not start or may fail, and is ended with the block.
    """
    with contextlib.ExitStack() as stack:
        if work is not None and _can_run():
            with contextlib.suppress(OSError, InputError):
                check_writable(folder())
                stack.callback((process := _start(function, work)).wait)
                stack.callback(process.kill)
        yield


def _can_run() -> bool:
    """A program that embeds Python, such as a web server, gives its own name as the executable."""
    return available_cores() > 1 and Path(sys.executable or "").name.lower().startswith("python")


def _start(function: Callable[[], None], work: object) -> subprocess.Popen[bytes]:
    program = f"from {function.__module__} import {function.__name__} as run; run()"
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    # Writing to a pipe would wait until the process had loaded Numba.
    with tempfile.TemporaryFile() as file:
        pickle.dump(work, file)
        file.seek(0)
        return subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=file,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": paths},
        )
