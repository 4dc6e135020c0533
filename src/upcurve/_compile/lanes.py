"""Rows of 16 numbers that kernels add and multiply as one value, in vector instructions.

The compiler leaves a loop this short scalar wherever its arrays might overlap. Arrays must be
C-contiguous, with 16 as their last length. A flat array is its own row 0.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from upcurve._arrays import Floats

LANES = 16
_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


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


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
type_callable(get_row)(lambda _: lambda array, row: _LANES if array.layout == "C" else None)
type_callable(set_row)(lambda _: lambda array, row, values: types.none)
type_callable(total)(lambda _: lambda values: types.float64)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.mul(row, cgutils.intp_t(LANES))
    if context.enable_boundscheck:
        last = builder.add(first, cgutils.intp_t(LANES - 1))
        cgutils.do_boundscheck(context, builder, last, array.nitems)
    return builder.bitcast(builder.gep(array.data, [first]), _VECTOR.as_pointer())


@lower_builtin(get_row, types.Array, types.Integer)  # type: ignore[untyped-decorator]
def _get_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


@lower_builtin(set_row, types.Array, types.Integer, _Lanes)  # type: ignore[untyped-decorator]
def _set_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


def _picked(builder: Any, vector: Any, places: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(places)), list(places))
    return builder.shuffle_vector(vector, vector, mask)


@lower_builtin(total, _Lanes)  # type: ignore[untyped-decorator]
def _total(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector, half = arguments[0], LANES // 2
    while half:
        halves = (_picked(builder, vector, range(first, first + half)) for first in (0, half))
        vector, half = builder.fadd(*halves), half // 2
    return builder.extract_element(vector, _INDEX(0))


def _define(operation: Any, instruction: str) -> None:
    def spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if kind == _LANES:
            return value
        number = context.cast(builder, value, kind, types.float64)
        return _picked(
            builder, builder.insert_element(_VECTOR(None), number, _INDEX(0)), [0] * LANES
        )

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        return getattr(builder, instruction)(*(spread(context, builder, *pair) for pair in pairs))

    type_callable(operation)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    for kinds in ((_Lanes, _Lanes), (types.Number, _Lanes), (_Lanes, types.Number)):
        lower_builtin(operation, *kinds)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
