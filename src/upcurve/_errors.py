"""The errors that upcurve raises, and how their messages name an argument."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

# From an argument's name in Python, and the value that is advised if there is one.
Wording = Callable[[str, object], str]


class UpcurveError(Exception):
    """The base of every error that upcurve raises on purpose.

    Attributes
    ----------
    field : str or None
        The argument that is at fault, or that would settle the matter, by its name in Python.
    """

    def __init__(self, *message: object, field: str | None = None) -> None:
        super().__init__(*message)
        self.field = field


class InputError(UpcurveError, ValueError):
    """An argument, a description or a file is not usable."""


class UnknownDecisionError(UpcurveError):
    """No decision has this id."""


class ConflictError(UpcurveError):
    """The call contradicts what the bandit already holds."""


class StoreError(UpcurveError):
    """The database could not be read or written. A commit that was cut off may be stored."""


def as_keyword(field: str, value: object) -> str:
    shown = "" if value is None else repr(value).replace("Ellipsis", "...")
    return f"`{field}={shown}`"


_WORDING: ContextVar[tuple[Wording, bool]] = ContextVar("wording", default=(as_keyword, False))


def option(field: str, value: object = None) -> str:
    """An argument as the interface in use calls it, for an error or a warning."""
    return _WORDING.get()[0](field, value)


def share(value: float) -> str:
    """A share as the interface in use takes it."""
    return f"{100 * value:.9g}%" if _WORDING.get()[1] else f"{value:.9g}"


@contextlib.contextmanager
def worded(wording: Wording, percent: bool = False) -> Iterator[None]:
    token = _WORDING.set((wording, percent))
    try:
        yield
    finally:
        _WORDING.reset(token)
