"""Passing a nest of arrays to compiled code by address.

Converting a policy's arrays at every call costs several times what a decision does. So they are
converted once, into a buffer, and each call reads the converted form from there.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    overload,
    register_model,
    typeof_impl,
    unbox,
)

from upcurve._compile.cache import entry
from upcurve._compile.decorators import SETTINGS, is_python
from upcurve._compile.hooks import Interpreted, kernel_sources
from upcurve._descriptions import is_ours


class StatePointer:
    """Give `example` to `entry` and `handle` to what it returns, and keep this object alive."""

    def __init__(self, value: tuple[Any, ...], state: Any) -> None:
        self.example = self._value = value
        self.handle: Any = value
        self._convert: Any = None
        is_compiled = not (is_python() or isinstance(state, Interpreted))
        # A user's kernels count references, which a converted copy would get wrong.
        if is_compiled and all(map(is_ours, kernel_sources(type(state)))):
            empty = np.empty(0, np.uint8)
            convert = self._convert = entry(_convert, value, empty, state=state)
            self._buffer = np.empty(convert(value, empty), np.uint8)
            convert(value, self._buffer)
            self.example, self.handle = _Target(value), self._buffer.ctypes.data

    def to(self, value: tuple[Any, ...]) -> "StatePointer":
        """A pointer to another value, whose types must be exactly the same."""
        other = object.__new__(StatePointer)
        other._value = other.handle = value
        if self._convert is not None:
            other._buffer = np.empty_like(self._buffer)
            self._convert(value, other._buffer)
            other.handle = other._buffer.ctypes.data
        return other


def dereference(handle: Any) -> Any:
    """The value behind a `StatePointer`'s handle."""
    return handle


class _Target(NamedTuple):
    value: Any


class _AddressType(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"address of {target}")

    @property
    def key(self) -> Any:
        return self.target


def _type_of_target(example: _Target, context: Any) -> Any:
    return _AddressType(typeof_impl(example.value, context))


def _unbox_address(_: Any, number: Any, unboxer: Any) -> Any:
    return NativeValue(unboxer.pyapi.long_as_voidptr(number))


def _type_read(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(arguments[0], context.get_value_type(address.target).as_pointer())
        return builder.load(pointer, align=8)

    return address.target(address), generate


def _type_write(_: Any, value: Any, buffer: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        layout = context.get_value_type(value)
        size = cgutils.intp_t(context.get_abi_sizeof(layout))
        array = context.make_array(buffer)(context, builder, arguments[1])
        with builder.if_then(builder.icmp_signed(">=", array.nitems, size)):
            builder.store(arguments[0], builder.bitcast(array.data, layout.as_pointer()), align=8)
        return size

    return types.intp(value, buffer), generate


def _resolve_handle(handle: Any) -> Any:
    if isinstance(handle, _AddressType):
        return lambda handle: _read(handle)
    return lambda handle: handle


def _convert(value: Any, buffer: Any) -> Any:
    """Write the converted value if the buffer can hold it, and return its size."""
    return _write(value, buffer)


_read, _write = intrinsic(_type_read), intrinsic(_type_write)
register_model(_AddressType)(models.OpaqueModel)
typeof_impl.register(_Target)(_type_of_target)
unbox(_AddressType)(_unbox_address)
overload(dereference, strict=False, jit_options={"forceinline": True, **SETTINGS})(_resolve_handle)
