"""The errors that upcurve raises."""


class UpcurveError(Exception):
    """The base of every error that upcurve raises on purpose."""


class InputError(UpcurveError, ValueError):
    """An argument, a description or a file is not usable."""


class UnknownDecisionError(UpcurveError):
    """No decision has this id."""


class ConflictError(UpcurveError):
    """The call contradicts what the bandit already holds."""


class StoreError(UpcurveError):
    """The database could not be read or written. A commit that was cut off may be stored."""
