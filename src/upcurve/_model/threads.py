"""Fits use one thread of linear algebra.

Their matrices are small, so more threads gain nothing, and on a busy machine they take many times
as long. They would also round sums differently on machines with different numbers of cores.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController

from upcurve._forks import new_lock

_LOCK, _libraries = new_lock(), functools.cache(ThreadpoolController)
# The limit is the whole process's, so the last fit to end lifts the one that the first set.
_limits: list[Any] = []


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    with _LOCK:
        _limits.append(_limits[0] if _limits else _libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _LOCK:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()
