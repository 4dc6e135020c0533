"""A few numbers that kernels treat as one value, in vector instructions.

The compiler leaves a short loop scalar wherever its arrays might overlap. A kernel that is written
for one number with these operators works on a vector too, with the same result in each lane. In
plain Python a vector is a NumPy array.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

Vector = NDArray[Any]
# What one AVX2 register holds.
WIDTH = 4
_INDEX = ir.IntType(32)
_ELEMENTS = {
    types.float64: ir.DoubleType(),
    types.uint64: ir.IntType(64),
    types.boolean: ir.IntType(1),
}


def load(array: Vector, start: int) -> Vector:
    """`WIDTH` entries of a flat, contiguous array."""
    return array[start : start + WIDTH].copy()


def store(array: Vector, start: int, values: Vector) -> None:
    array[start : start + WIDTH] = values


def flags(truths: Vector) -> int:
    """Bit i is set where lane i is true."""
    return sum(1 << lane for lane, truth in enumerate(truths) if truth)


def lowest_flag(bits: int) -> int:
    """The place of the lowest bit that is set."""
    return (int(bits) & -int(bits)).bit_length() - 1


def sqrt(values: Vector) -> Vector:
    return np.sqrt(values)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"vector({count} x {dtype})")

    def lowered(self) -> Any:
        return ir.VectorType(_ELEMENTS[self.dtype], self.count)


register_model(VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, kind.lowered())
)


def define(function: Any, result: Callable[..., Any], *kinds: Any) -> Callable[..., Any]:
    """Decorate the code generator of a function, whose type `result` gives, or refuses as None."""

    def register(generate: Any) -> Any:
        type_callable(function)(lambda _: result)
        return lower_builtin(function, *kinds)(generate)

    return register


def address(context: Any, builder: Any, kind: Any, array: Any, first: Any, count: int) -> Any:
    """Of the vector that starts at this entry of an array, read as flat."""
    held = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for place in (first, builder.add(first, cgutils.intp_t(count - 1))):
            cgutils.do_boundscheck(context, builder, place, held.nitems)
    wanted = VectorType(kind.dtype, count).lowered().as_pointer()
    return builder.bitcast(builder.gep(held.data, [first]), wanted)


def shuffled(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    order = list(lanes)
    mask = ir.Constant(ir.VectorType(_INDEX, len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _at_start(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return address(context, builder, signature.args[0], arguments[0], first, WIDTH)


def _loaded(array: Any, start: Any) -> Any:
    return VectorType(array.dtype, WIDTH) if array.layout == "C" else None


def _stored(array: Any, start: Any, values: Any) -> Any:
    return types.none if values == _loaded(array, start) else None


@define(load, _loaded, types.Array, types.Integer)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_at_start(context, builder, signature, arguments), align=8)


@define(store, _stored, types.Array, types.Integer, VectorType)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[2], _at_start(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


@define(flags, lambda truths: types.int64, VectorType)
def _flags(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    packed = builder.bitcast(arguments[0], ir.IntType(signature.args[0].count))
    return builder.zext(packed, ir.IntType(64))


@define(lowest_flag, lambda bits: types.int64(types.int64), types.int64)
def _lowest_flag(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], cgutils.false_bit)


def _define_function(function: Any, intrinsic: str) -> None:
    @define(function, lambda value: value if isinstance(value, VectorType) else None, VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        name, shape = f"llvm.{intrinsic}.v{kind.count}f64", ir.FunctionType(kind, [kind])
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def _define_operator(operation: Any, for_floats: str, for_words: str = "") -> None:
    """Between two vectors of a kind, or a vector and a number."""
    compares = operation in (operator.lt, operator.ge)

    def vector_of(*kinds: Any) -> Any:
        vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
        return vectors.pop() if len(vectors) == 1 else None

    def result(left: Any, right: Any) -> Any:
        kind = vector_of(left, right)
        return VectorType(types.boolean, kind.count) if kind and compares else kind

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, operands = vector_of(*signature.args), []
        for given, value in zip(signature.args, arguments, strict=True):
            if given != kind:
                number = context.cast(builder, value, given, kind.dtype)
                first = builder.insert_element(kind.lowered()(None), number, _INDEX(0))
                value = shuffled(builder, first, [0] * kind.count)
            operands.append(value)
        if compares:
            return builder.fcmp_ordered(for_floats, *operands)
        return getattr(builder, for_floats if kind.dtype == types.float64 else for_words)(*operands)

    define(operation, result, VectorType, VectorType)(generate)
    for kinds in ((types.Number, VectorType), (VectorType, types.Number)):
        lower_builtin(operation, *kinds)(generate)


_define_function(abs, "fabs")
_define_function(sqrt, "sqrt")
_define_operator(operator.add, "fadd", "add")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul", "mul")
_define_operator(operator.truediv, "fdiv")
_define_operator(operator.lt, "<")
_define_operator(operator.ge, ">=")
_define_operator(operator.and_, "", "and_")
_define_operator(operator.or_, "", "or_")
_define_operator(operator.xor, "", "xor")
_define_operator(operator.rshift, "", "lshr")
