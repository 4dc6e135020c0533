"""Functions that are compiled and cached once, and that other compiled code calls by address.

Otherwise each loop that holds a policy would compile all of it again.
"""

import ctypes
import zlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, get_args, get_type_hints

import llvmlite.binding
import numba
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import as_numba_type, lower_builtin

from upcurve._compile.cache import compiled
from upcurve._compile.decorators import as_python, is_python
from upcurve._forks import new_lock

_Function = TypeVar("_Function", bound=Callable[..., Any])

_LOCK = new_lock()
_SIGNATURES: dict[Callable[..., Any], Any] = {}
_LINKED: dict[Callable[..., Any], Callable[..., Any]] = {}
# For each function: its address, and a checksum of its signature once it is linked.
_CELLS: dict[Callable[..., Any], Any] = {}


def separate(function: _Function) -> _Function:
    """`link` this before code that calls it is built.

    Its annotation gives its result, which is None, a number or a tuple of numbers.
    """
    return _callable_by_address(function, lambda _: _SIGNATURES[function])


def deferred(function: _Function) -> _Function:
    """As `separate`, but its callers compile and run without it: `link` it only where it is needed.

    Its annotations also give the types of its numbers. Its other arguments must have just the
    types of the example that is linked.
    """
    return _callable_by_address(function, lambda given: _signature(function, given))


def link(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """Compile or load a function of either kind, for arguments like `example` and no others.

    Python can call the result, which checks no types.
    """
    if is_python():
        return as_python()(function)
    if function not in _LINKED:
        with _LOCK:
            signature = _signature(function, list(map(numba.typeof, example)))
            built = compiled(function, _SIGNATURES.setdefault(function, signature))
            address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)
            if function not in _LINKED:
                _CELLS[function][:] = address, _checksum(_SIGNATURES[function])
                _LINKED[function] = built.entry_point
    return _LINKED[function]


def _signature(function: Callable[..., Any], given: Sequence[Any]) -> Any:
    hints = get_type_hints(function)
    declared = [hints.get(name) for name in function.__code__.co_varnames[: len(given)]]
    return _numba_type(hints["return"])(
        *(
            as_numba_type(hint) if hint in (int, float, bool) else types.unliteral(own)
            for hint, own in zip(declared, given, strict=True)
        )
    )


def _numba_type(hint: Any) -> Any:
    """Numba 0.61 does not read `tuple[...]`."""
    parts = get_args(hint)
    return types.Tuple(list(map(as_numba_type, parts))) if parts else as_numba_type(hint)


def _callable_by_address(
    function: _Function, signature: Callable[[Sequence[Any]], Any]
) -> _Function:
    name = f"{function.__module__}.{function.__name__}"
    _CELLS[function] = cell = (ctypes.c_ssize_t * 2)()
    llvmlite.binding.add_symbol(name, ctypes.addressof(cell))

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: Sequence[Any], _: Any) -> Any:
            return signature(given)

    def call(context: Any, builder: Any, wanted: Any, values: Any) -> Any:
        words, calls = context.get_c_value(builder, cgutils.intp_t, name), context.call_conv
        checksum = builder.load(builder.gep(words, [cgutils.intp_t(1)]))
        differs = builder.icmp_signed("!=", checksum, cgutils.intp_t(_checksum(wanted)))
        with cgutils.if_unlikely(builder, differs):
            calls.return_user_exc(builder, RuntimeError, (f"{name} was not linked for {wanted}",))
        result, takes = wanted.return_type, wanted.args
        kind = calls.get_function_type(result, takes).as_pointer()
        callee = builder.inttoptr(builder.load(words), kind)
        status, value = calls.call_function(builder, callee, result, takes, values)
        with cgutils.if_unlikely(builder, status.is_error):
            calls.return_status_propagate(builder, status)
        return value

    templates.infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


def _checksum(signature: Any) -> int:
    """The same in every process, and never 0."""
    return 1 + zlib.crc32(repr([signature.return_type, *signature.args]).encode())
