"""Functions that are compiled and cached once, and that other compiled code calls by name."""

import ctypes
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast, get_args, get_type_hints

import llvmlite.binding
from numba import types
from numba.core import cgutils
from numba.extending import as_numba_type, intrinsic, overload

from upcurve._compile.cache import compiled
from upcurve._compile.decorators import JIT_DISABLED, SETTINGS, uncompiled
from upcurve._forks import new_lock

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LOCK = new_lock()
_LINKED: dict[Callable[..., Any], Any] = {}
# For each deferred function: its address, and a checksum of its signature once it is linked.
_CELLS: dict[Callable[..., Any], Any] = {}


def separate(function: _Function) -> _Function:
    """Let compiled code call this by name. `link` it before such code is built or loaded."""

    def signature(_: Sequence[Any]) -> Any:
        return _LINKED[function].signature

    def callee(context: Any, builder: Any, kind: Any, _: Any) -> Any:
        return cgutils.get_or_insert_function(builder.module, kind, _symbol(function))

    return _callable_by_name(function, signature, callee)


def deferred(function: _Function) -> _Function:
    """As `separate`, but its callers compile and run without it: `link` it only where it is needed.

    Its annotations give its result, which is None, a number or a tuple of numbers, and the types
    of its numbers. Its other arguments must have just the types of the example that is linked.
    """
    _CELLS[function] = cell = (ctypes.c_ssize_t * 2)()
    llvmlite.binding.add_symbol(name := f"{_symbol(function)}.cell", ctypes.addressof(cell))

    def signature(given: Sequence[Any]) -> Any:
        hints = get_type_hints(function)
        declared = [hints.get(name) for name in function.__code__.co_varnames[: len(given)]]
        return _numba_type(hints["return"])(
            *(
                as_numba_type(hint) if hint in (int, float, bool) else types.unliteral(own)
                for hint, own in zip(declared, given, strict=True)
            )
        )

    def callee(context: Any, builder: Any, kind: Any, wanted: Any) -> Any:
        words = context.get_c_value(builder, cgutils.intp_t, name)
        checksum = builder.load(builder.gep(words, [cgutils.intp_t(1)]))
        differs = builder.icmp_signed("!=", checksum, cgutils.intp_t(_checksum(wanted)))
        with cgutils.if_unlikely(builder, differs):
            message = f"{_symbol(function)} was not linked for {wanted}"
            context.call_conv.return_user_exc(builder, RuntimeError, (message,))
        return builder.inttoptr(builder.load(words), kind.as_pointer())

    return _callable_by_name(function, signature, callee)


def _numba_type(hint: Any) -> Any:
    """Numba 0.61 does not read `tuple[...]`."""
    parts = get_args(hint)
    return types.Tuple(list(map(as_numba_type, parts))) if parts else as_numba_type(hint)


def _callable_by_name(
    function: _Function, signature: Callable[[Sequence[Any]], Any], callee: Callable[..., Any]
) -> _Function:
    def typed(_: Any, given: Any) -> Any:
        wanted = signature(given)
        result, takes = wanted.return_type, wanted.args

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[0])
            values = [
                context.cast(builder, *each) for each in zip(values, given, takes, strict=True)
            ]
            kind = context.call_conv.get_function_type(result, takes)
            target = callee(context, builder, kind, wanted)
            status, value = context.call_conv.call_function(builder, target, result, takes, values)
            with cgutils.if_unlikely(builder, status.is_error):
                context.call_conv.return_status_propagate(builder, status)
            return value

        return result(given), generate

    call = intrinsic(typed)

    def resolve(*arguments: Any) -> Any:
        return lambda *arguments: call(arguments)

    overload(function, strict=False, jit_options={"forceinline": True, **SETTINGS})(resolve)
    return function


def link(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """Compile or load a function of either kind, for arguments like `example` and no others.

    Python can call the result, which checks no types.
    """
    if JIT_DISABLED:
        return uncompiled(function)
    with _LOCK:
        if function not in _LINKED:
            built = compiled(function, example, [function], nogil=False)
            address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)
            llvmlite.binding.add_symbol(_symbol(function), address)
            if cell := _CELLS.get(function):
                cell[:] = address, _checksum(built.signature)
            _LINKED[function] = built
    return cast(Callable[..., Any], _LINKED[function].entry_point)


def _symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__name__}"


def _checksum(signature: Any) -> int:
    """The same in every process, and never 0."""
    plain = [types.unliteral(part) for part in (signature.return_type, *signature.args)]
    return 1 + zlib.crc32(repr(plain).encode())
