"""Loops that are quick as plain Python too, since NumPy then makes all their passes at once.

    for i in lanes(len(out)):
        out[i] = at_least(a[i] * b[i], low)
        total += summed(out[i])

Compiled, `lanes` is `range`, and `i` a number. As Python, there is one pass with an array of them.
So the passes must not depend on one another, and `where` stands for `if`.
"""

from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core.typing import templates

from upcurve._compile.decorators import kernel

_Number = TypeVar("_Number")


def lanes(count: int) -> Any:
    return (np.arange(count),)


@templates.infer_global(lanes, typing_key=range)
class _Range(templates.ConcreteTemplate):  # type: ignore[misc]
    cases = (templates.signature(types.range_state64_type, types.int64),)


@kernel(python=np.sum)
def summed(value: _Number) -> _Number:
    return value


@kernel(python=np.max)
def greatest(value: _Number) -> _Number:
    return value


@kernel(python=np.where)
def where(test: Any, yes: _Number, no: _Number) -> _Number:
    return yes if test else no
