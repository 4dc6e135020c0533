"""Functions that are compiled and cached once, and that other compiled code calls by address.

A caller needs only their signatures, so they can be compiled in any order and in any process.
"""

import ctypes
import pickle
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, get_args, get_type_hints

import llvmlite.binding
import numba
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import as_numba_type, lower_builtin

from upcurve._compile.cache import compiled, is_yet_to_be_kept
from upcurve._compile.decorators import JIT_DISABLED, uncompiled
from upcurve._compile.second_process import running
from upcurve._forks import new_lock

_Function = TypeVar("_Function", bound=Callable[..., Any])
# A function, and then arguments like those that it will be given.
Example = tuple[Any, ...]

_LOCK = new_lock()
_SIGNATURES: dict[Callable[..., Any], Any] = {}
_LINKED: dict[Callable[..., Any], Callable[..., Any]] = {}
# For each function: its address, and a checksum of its signature once it is linked.
_CELLS: dict[Callable[..., Any], Any] = {}
# A second process takes about as long to start as this many functions take to compile.
_WORTH_A_PROCESS = 4


def separate(function: _Function) -> _Function:
    """`link` this before code that calls it is built, or together with that code.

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
    if JIT_DISABLED:
        return uncompiled(function)
    link_together([(function, *example)])
    return _LINKED[function]


def link_together(examples: Iterable[Example]) -> None:
    """`link` each. A second process compiles from the last back, until the two meet.

    List neighbours that call the same kernels, which each process compiles for itself.
    """
    wanted = {function: given for function, *given in examples if function not in _LINKED}
    if JIT_DISABLED or not wanted:
        return
    with _LOCK:
        for function, given in wanted.items():
            _SIGNATURES.setdefault(function, _signature(function, list(map(numba.typeof, given))))
        missing = [it for it in wanted if is_yet_to_be_kept(it, _SIGNATURES[it])]
        is_long = len(missing) >= _WORTH_A_PROCESS
        with running(_compile_for_the_first, (_SIGNATURES, missing[::-1]) if is_long else None):
            for waits in (False, True):
                for function in wanted:
                    _link(function, waits)


def _compile_for_the_first() -> None:
    signatures, functions = pickle.load(sys.stdin.buffer)
    _SIGNATURES.update(signatures)
    for function in functions:
        _link(function, waits=False)


def _link(function: Callable[..., Any], waits: bool) -> None:
    """Unless it `waits`, leave a function that another process is compiling."""
    signature = _SIGNATURES[function]
    if function not in _LINKED and (built := compiled(function, signature, waits=waits)):
        address = built.library.get_pointer_to_function(built.fndesc.llvm_func_name)
        _CELLS[function][:] = address, _checksum(signature)
        _LINKED[function] = built.entry_point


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
