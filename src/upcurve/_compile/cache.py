"""Entry points into compiled code, and a disk cache for them that cannot go stale.

Numba's own cache watches only the entry point's file, and processes that write one index file at
the same time can corrupt it. So each compiled signature gets a file of its own, named after
everything that went into it.
"""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np

from upcurve._collector import uncollected
from upcurve._compile.code_files import kept, load
from upcurve._compile.decorators import SETTINGS, as_python, is_python
from upcurve._compile.hooks import Interpreted, kernel_sources
from upcurve._compile.sources import compiled_digest
from upcurve._descriptions import is_ours
from upcurve._forks import new_lock

# Those of Numba's variables that change the code that it makes.
_CODE_SETTINGS = (
    *("BOUNDSCHECK", "CPU_FEATURES", "CPU_NAME", "DEBUGINFO", "DISABLE_INTEL_SVML", "ENABLE_AVX"),
    *("LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE"),
)
_LOCK = new_lock()
_ENTRIES: dict[tuple[Any, ...], Callable[..., Any]] = {}
_IS_CACHED_ONLY = ContextVar("is_cached_only", default=False)


class NotCachedError(Exception):
    def __init__(self, path: Path) -> None:
        self.path = path


@contextlib.contextmanager
def cached_only() -> Iterator[None]:
    """Raise `NotCachedError` in place of compiling what another process could."""
    token = _IS_CACHED_ONLY.set(True)
    try:
        yield
    finally:
        _IS_CACHED_ONLY.reset(token)


def entry(
    function: Callable[..., Any], *example: Any, state: Any = None, nogil: bool = False
) -> Callable[..., Any]:
    """Return `function` compiled for arguments like `example`, for a policy with this `state`.

    The result checks no types, which is what makes it quick to call: pass it nothing but arrays
    of the example's type and layout, and plain numbers.
    """
    if isinstance(state, Interpreted):
        return function
    if is_python():
        return as_python()(function)
    key = (function, nogil, _layout(example))
    if key not in _ENTRIES:
        with _LOCK:
            if key not in _ENTRIES:
                signature, kernels = tuple(map(numba.typeof, example)), kernel_sources(type(state))
                _ENTRIES[key] = compiled(function, signature, kernels, nogil).entry_point
    return _ENTRIES[key]


def _layout(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_layout, value)
    return type(value)


def compiled(
    function: Any, signature: Any, kernels: Sequence[Any] = (), nogil: bool = False
) -> Any:
    """Numba's record of the compiled function, from the disk if it is there."""

    def build() -> Any:
        _announce()
        dispatcher = numba.njit(function, nogil=nogil, _nrt=False, **SETTINGS)
        with uncollected():
            dispatcher.compile(signature)
        (built,) = dispatcher.overloads.values()
        return built

    path = _path(function, signature, kernels, nogil)
    if path is not None and _IS_CACHED_ONLY.get():
        if (found := load(path)) is None:
            raise NotCachedError(path)
        return found
    return build() if path is None else kept(path, build)


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(
            "upcurve is compiling a policy for this machine. It can take a minute, and the result "
            "is kept.",
            file=sys.stderr,
        )


def _path(function: Any, signature: Any, kernels: Sequence[Any], nogil: bool) -> Path | None:
    sources = [function, *kernels]
    # A user's source is outside the digest.
    if not all(map(is_ours, sources)):
        return None
    names = [(source.__module__, source.__qualname__) for source in sources]
    digest = hashlib.sha256(repr((names, signature, nogil, _toolchain())).encode())
    try:
        digest.update(compiled_digest())
        return folder() / f"{function.__name__}-{digest.hexdigest()[:24]}.code"
    except (OSError, RuntimeError):
        return None


def folder() -> Path:
    if chosen := os.environ.get("UPCURVE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "upcurve"


@functools.cache
def _toolchain() -> tuple[object, ...]:
    settings = [os.environ.get(f"NUMBA_{name}") for name in _CODE_SETTINGS]
    features = llvmlite.binding.get_host_cpu_features().flatten()
    processor = (
        llvmlite.binding.get_process_triple(),
        llvmlite.binding.get_host_cpu_name(),
        features,
    )
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    return versions, processor, settings
