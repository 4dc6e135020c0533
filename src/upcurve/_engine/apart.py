"""Compiling a large computation in little time.

Numba gives every function a wrapper for Python, and optimises a callee again inside each function
above it. For a deep tree of calls on many arrays that takes minutes. An `inner` function has no
wrapper, and one that stands `apart` is compiled and cached once, then called by name.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from numba.core import cgutils, compiler
from numba.extending import intrinsic, overload

from upcurve._engine.cache import compiled
from upcurve._engine.jit import SETTINGS
from upcurve._forks import new_lock

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LOCK = new_lock()
_LINKED: dict[Callable[..., Any], Any] = {}


def _keep_for_linking_only(library: Any) -> None:
    """Emit no machine code. Callers would be bound to it, in place of their optimised copies."""
    library._finalized = True
    library._get_module_for_linking()
    library._finalized = False
    for function in library._final_module.functions:
        if not function.is_declaration:
            function.linkage = "available_externally"


class _LeftToTheCaller(compiler.Compiler):  # type: ignore[misc]
    """Leaves optimising to the outermost function, which does it again in any case."""

    def define_pipelines(self) -> Any:
        library = self.state.targetctx.codegen().create_library(self.state.func_id.func_qualname)
        library._optimize_final_module = lambda: _keep_for_linking_only(library)
        library.enable_object_caching()
        self.state.library = library
        return super().define_pipelines()


_INNER = {"no_cpython_wrapper": True, "_nrt": False, "pipeline_class": _LeftToTheCaller, **SETTINGS}


def inner_kernel(function: _Function) -> _Function:
    """A `kernel` that only compiled code may call."""
    return cast(_Function, numba.njit(function, forceinline=True, **_INNER))


def inner_routine(function: _Function) -> _Function:
    """A `routine` that only compiled code may call."""
    return cast(_Function, numba.njit(function, **_INNER))


def inner_vector(function: _Function) -> _Function:
    """A `vector_kernel` that only compiled code may call."""
    return cast(_Function, numba.njit(function, fastmath={"reassoc", "contract", "nsz"}, **_INNER))


def apart(function: _Function) -> _Function:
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
    """Compile or load an `apart` function, for arguments like `example` and no others.

    Python can call the result, which checks no types.
    """
    with _LOCK:
        if function not in _LINKED:
            built = compiled(function, example, [function], nogil=False)
            address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)
            llvmlite.binding.add_symbol(_symbol(function), address)
            _LINKED[function] = built
    return cast(Callable[..., Any], _LINKED[function].entry_point)


def _symbol(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__name__}"
