"""SciPy's special functions, callable from kernels. Each takes a last argument of 0."""

import functools
from collections.abc import Callable

from upcurve._compile.extensions import declare_special, link_special

_ARGUMENTS: dict[str, int] = {}


def _declare(name: str, arguments: int) -> Callable[..., float]:
    _ARGUMENTS[name] = arguments
    return declare_special(name, arguments)


betainc = _declare("betainc", 3)
betaincinv = _declare("betaincinv", 3)
gammaincinv = _declare("gammaincinv", 2)
gammainccinv = _declare("gammainccinv", 2)
ndtri = _declare("ndtri", 1)


@functools.cache
def link() -> None:
    """Make the symbols known. A policy that uses them calls this when it starts."""
    for name, arguments in _ARGUMENTS.items():
        link_special(name, arguments)
