"""Rows of 16 numbers that kernels add and multiply as one vector.

Arrays must be C-contiguous, with 16 as their last length. A flat array is its own row 0.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from upcurve._arrays import Floats
from upcurve._compile.vectors import VectorType, address, define, shuffled

LANES = 16
_ROW = VectorType(types.float64, LANES)


def get_row(array: Floats, row: int) -> Floats:
    """A copy, to add to another, subtract from it, or multiply by it or by a number."""
    values: Floats = array.reshape(-1, LANES)[row].copy()
    return values


def set_row(array: Floats, row: int, values: Floats) -> None:
    array.reshape(-1, LANES)[row] = values


def total(values: Floats) -> float:
    """By halves, so that every processor rounds alike."""
    while len(values) > 1:
        values = values[: len(values) // 2] + values[len(values) // 2 :]
    return float(values[0])


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.mul(row, cgutils.intp_t(LANES))
    return address(context, builder, signature.args[0], arguments[0], first, LANES)


@define(
    get_row, lambda array, row: _ROW if array.layout == "C" else None, types.Array, types.Integer
)
def _get_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


@define(set_row, lambda array, row, values: types.none, types.Array, types.Integer, VectorType)
def _set_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


@define(total, lambda values: types.float64, VectorType)
def _total(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector, half = arguments[0], LANES // 2
    while half:
        halves = (shuffled(builder, vector, range(first, first + half)) for first in (0, half))
        vector, half = builder.fadd(*halves), half // 2
    return builder.extract_element(vector, cgutils.int32_t(0))
