"""What kernels need beyond Numba's own language, each with a form in plain Python."""

import copyreg
import ctypes
import functools
import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any, cast

import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.extending import get_cython_function_address, overload_method

from upcurve._compile.decorators import SETTINGS, with_python_form
from upcurve._compile.vectors import VectorType, define


def reinterpreting(source: Any, target: Any) -> Any:
    """A function that reads the bits of one NumPy scalar type as another, in a vector too."""
    given, wanted = numba.from_dtype(source), numba.from_dtype(target)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    def reinterpret(value: Any) -> Any:
        return source(value).view(target)

    def result(value: Any) -> Any:
        if isinstance(value, VectorType):
            return VectorType(wanted, value.count)(VectorType(given, value.count))
        return wanted(given)

    define(reinterpret, result, types.Any)(lower)
    return reinterpret


def record_dtype(fields: Mapping[str, Any]) -> np.dtype[Any]:
    """The type of entries whose fields kernels read and write as attributes."""
    return np.dtype((_entry_class(tuple(fields)), np.dtype(list(fields.items()), align=True)))


class _EntryClass(type):
    """Pickled as its fields' names."""

    names: tuple[str, ...]


@functools.cache
def _entry_class(names: tuple[str, ...]) -> type:
    def field(name: str) -> property:
        return property(operator.itemgetter(name), lambda entry, it: entry.__setitem__(name, it))

    return _EntryClass("Entry", (np.void,), {"names": names} | {it: field(it) for it in names})


copyreg.pickle(_EntryClass, lambda kind: (_entry_class, (kind.names,)))  # type: ignore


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

    def call(*given: float) -> float:
        from scipy import special

        return float(getattr(special, name)(*given[:-1]))

    signature = types.float64(*[types.float64] * arguments, types.intc)
    compiled = types.ExternalFunction(f"upcurve_{name}", signature)
    return cast(Callable[..., float], with_python_form(compiled, call))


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
