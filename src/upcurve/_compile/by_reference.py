"""NamedTuples that compiled code passes as one address.

Numba passes a tuple by value, at about eight words an array, through every call that it is in. With
a hundred arrays that is most of the time spent compiling. An instance of a class marked here writes
its fields to a buffer once, and compiled code reads from there only what it uses.
"""

import struct
from collections.abc import Iterator
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed, lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox
from numba.np.arrayobj import populate_array

_Class = TypeVar("_Class", bound=type)
_WORD = ir.IntType(64)


class _Referenced:
    _fields: tuple[str, ...]

    @property
    def _address(self) -> int:
        held = vars(self)
        if "buffer" not in held:
            words = [word for field in cast(tuple[Any, ...], self) for word in _words(field)]
            buffer = np.array(words, np.int64)
            held.setdefault("buffer", (buffer, buffer.ctypes.data))
        return int(held["buffer"][1])

    def __getstate__(self) -> None:
        """A copy has arrays of its own, so it must not inherit the buffer."""


def by_reference(cls: _Class) -> _Class:
    """For a NamedTuple of arrays, numbers and other NamedTuples. Kernels can only read fields."""
    details = {"__module__": cls.__module__, "__doc__": cls.__doc__}
    return cast(_Class, type(cls.__name__, (_Referenced, cls), details))


def _words(value: Any) -> Iterator[int]:
    if isinstance(value, _Referenced):
        yield value._address
    elif isinstance(value, tuple):
        for field in value:
            yield from _words(field)
    elif isinstance(value, np.ndarray):
        yield from (value.ctypes.data, *value.shape, *value.strides)
    elif isinstance(value, float):
        yield struct.unpack("q", struct.pack("d", value))[0]
    else:
        yield int(value)


class _ReferenceType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        listed = ", ".join(f"{field}: {kind}" for field, kind in fields.items())
        super().__init__(f"&{name}({listed})")


def _length(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(_length, kind))
    return 1 + 2 * kind.ndim if isinstance(kind, types.Array) else 1


def _read(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        fields = [_read(context, builder, field, words) for field in kind]
        return context.make_tuple(builder, kind, fields)
    word, wanted = next(words), context.get_value_type(kind)
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder)
        shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
        size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = builder.inttoptr(word, array.data.type)
        populate_array(array, data, shape, strides, size, meminfo=None)
        return array._getvalue()
    if isinstance(kind, _ReferenceType):
        return builder.inttoptr(word, wanted)
    if kind == types.float64:
        return builder.bitcast(word, wanted)
    return context.cast(builder, word, types.int64, kind)


def _lower_field(context: Any, builder: Any, owner: Any, address: Any, name: str) -> Any:
    kinds, kind = list(owner.fields.values()), owner.fields[name]
    first = sum(map(_length, kinds[: list(owner.fields).index(name)]))
    start, words = builder.bitcast(address, _WORD.as_pointer()), []
    for place in range(first, first + _length(kind)):
        words.append(builder.load(builder.gep(start, [_WORD(place)])))
        # The buffer never changes, so reading it can be moved out of loops.
        words[-1].set_metadata("invariant.load", builder.module.add_metadata([]))
    return impl_ret_borrowed(context, builder, kind, _read(context, builder, kind, iter(words)))


class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _ReferenceType

    def generic_resolve(self, owner: Any, name: str) -> Any:
        return owner.fields.get(name)


def _type_of(value: Any, context: Any) -> Any:
    kinds = (typeof_impl(field, context) for field in value)
    return _ReferenceType(type(value).__name__, dict(zip(value._fields, kinds, strict=True)))


def _unbox(_: Any, value: Any, unboxer: Any) -> Any:
    number = unboxer.pyapi.object_getattr_string(value, "_address")
    address = unboxer.pyapi.long_as_voidptr(number)
    unboxer.pyapi.decref(number)
    return NativeValue(address, is_error=unboxer.pyapi.c_api_error())


register_model(_ReferenceType)(models.OpaqueModel)
typeof_impl.register(_Referenced)(_type_of)
unbox(_ReferenceType)(_unbox)
infer_getattr(_Fields)
lower_getattr_generic(_ReferenceType)(_lower_field)
