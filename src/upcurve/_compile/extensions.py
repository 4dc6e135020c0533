"""What kernels need beyond Numba's own language, each with a form for `NUMBA_DISABLE_JIT=1`."""

import ctypes
import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast

import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.extending import get_cython_function_address, intrinsic, overload_method

from upcurve._compile.decorators import JIT_DISABLED, SETTINGS
from upcurve._compile.vectors import VectorType


def reinterpreting(source: Any, target: Any) -> Any:
    """A function that reads the bits of one NumPy scalar type as another, in a vector too."""
    if JIT_DISABLED:
        return lambda value: source(value).view(target)
    given, wanted = numba.from_dtype(source), numba.from_dtype(target)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    def typed(context: Any, value: Any) -> Any:
        if isinstance(value, VectorType):
            return VectorType(wanted, value.count)(VectorType(given, value.count)), lower
        return wanted(given), lower

    return intrinsic(typed)


class _Entry(np.record):  # type: ignore[misc]
    """As in compiled code, a field called `mean` hides NumPy's method."""

    def __getattribute__(self, name: str) -> Any:
        if name in super().__getattribute__("dtype").fields:
            return self[name]
        return super().__getattribute__(name)


def record_dtype(fields: Mapping[str, Any]) -> np.dtype[Any]:
    """The type of entries whose fields kernels read and write as attributes."""
    plain = np.dtype(list(fields.items()), align=True)
    return np.dtype((_Entry, plain)) if JIT_DISABLED else plain


def compile_method(owner: type, method: Callable[..., Any]) -> None:
    """Let compiled code call this method of a NamedTuple."""

    def resolve(instance: Any, *args: Any) -> Any:
        return method if instance.instance_class is owner else None

    resolve.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    options = {"forceinline": True, **SETTINGS}
    overload_method(types.BaseNamedTuple, method.__name__, strict=False, jit_options=options)(
        resolve
    )


def declare_special(name: str, arguments: int) -> Callable[..., float]:
    """A function of `scipy.special`, which takes a last argument of Cython's own: give 0.

    It is called by symbol and not by address, so compiled code that uses it can be cached.
    """
    if JIT_DISABLED:
        from scipy import special

        return lambda *given: getattr(special, name)(*given[:-1])
    signature = types.float64(*[types.float64] * arguments, types.intc)
    return cast(Callable[..., float], types.ExternalFunction(f"upcurve_{name}", signature))


def link_special(name: str, arguments: int) -> None:
    """Make a declared function's symbol known, before code that calls it is built or loaded."""
    from scipy.special import cython_special

    prototype = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    signature_of = prototype(("PyCapsule_GetName", ctypes.pythonapi))
    exported = vars(cython_special)["__pyx_capi__"]
    # A function of several types is exported once for each, under a numbered name.
    wanted = b"double (" + b"double, " * arguments + b"int"
    found = next(
        key
        for key in (name, *(f"__pyx_fuse_{number}{name}" for number in range(4)))
        if key in exported and signature_of(exported[key]).startswith(wanted)
    )
    address = get_cython_function_address(cython_special.__name__, found)
    llvmlite.binding.add_symbol(f"upcurve_{name}", address)
