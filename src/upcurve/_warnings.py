"""Warnings that name the caller's own line, however deep in upcurve they arise."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_COLLECTED: ContextVar[list[str]] = ContextVar("warnings")


def warn(message: str) -> None:
    if (messages := _COLLECTED.get(None)) is not None:
        messages.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "upcurve":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


@contextlib.contextmanager
def collected() -> Iterator[list[str]]:
    """Keep this thread's warnings, to pass them on. `catch_warnings` would take every thread's."""
    messages: list[str] = []
    token = _COLLECTED.set(messages)
    try:
        yield messages
    finally:
        _COLLECTED.reset(token)
