"""Functions that are compiled and cached once, and that other compiled code calls by name."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import llvmlite.binding
from numba.core import cgutils
from numba.extending import intrinsic, overload

from upcurve._compile.cache import compiled
from upcurve._compile.decorators import JIT_DISABLED, SETTINGS, uncompiled
from upcurve._forks import new_lock

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LOCK = new_lock()
_LINKED: dict[Callable[..., Any], Any] = {}


def separate(function: _Function) -> _Function:
    """Let compiled code call this by name. `link` it before such code is built or loaded."""

    def typed(_: Any, given: Any) -> Any:
        result = _LINKED[function].signature.return_type
        wanted = _LINKED[function].signature.args

        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = cgutils.unpack_tuple(builder, arguments[0])
            values = [
                context.cast(builder, *each) for each in zip(values, given, wanted, strict=True)
            ]
            kind = context.call_conv.get_function_type(result, wanted)
            callee = cgutils.get_or_insert_function(builder.module, kind, _symbol(function))
            status, value = context.call_conv.call_function(builder, callee, result, wanted, values)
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
    """Compile or load a `separate` function, for arguments like `example` and no others.

    Python can call the result, which checks no types.
    """
    if JIT_DISABLED:
        return uncompiled(function)
    with _LOCK:
        if function not in _LINKED:
            built = compiled(function, example, [function], nogil=False)
            address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)
            llvmlite.binding.add_symbol(_symbol(function), address)
            _LINKED[function] = built
    return cast(Callable[..., Any], _LINKED[function].entry_point)


def _symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__name__}"
