"""How functions are compiled.

Our own kernels run without Numba's reference counts, which would cost more than the arithmetic.
They therefore allocate nothing: no new arrays, no array expressions, no slice copies. Nor can they
hand an array back to Python: a function that returns one is `shared`.

Numba gives every function a wrapper for Python, and optimises a callee again inside each function
above it. For a deep tree of calls on many arrays that takes minutes. An `inner` function has no
wrapper: it is compiled only as part of its caller, and from Python it is plain Python.

All of it also runs as plain Python, inside `as_python`. A live bandit does so until its code is
compiled, and with NUMBA_DISABLE_JIT=1 everything does, for a debugger or a coverage tool.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar, cast, overload

import numba
import numpy as np
from numba.core import compiler
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Division by zero gives an infinity, as in NumPy. `fastmath` would break infinities.
SETTINGS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_IS_PYTHON = ContextVar("is_python", default=False)


class _Decorator(Protocol):
    @overload
    def __call__(self, function: _Function, /) -> _Function: ...
    @overload
    def __call__(self, /, **options: Any) -> Callable[[_Function], _Function]: ...


def _decorator(decorate: Callable[..., Any]) -> _Decorator:
    """Let it be written bare, or with options."""

    @functools.wraps(decorate)
    def apply(function: Any = None, /, **options: Any) -> Any:
        return decorate(function, **options) if function else functools.partial(decorate, **options)

    return cast(_Decorator, apply)


@_decorator
def kernel(function: Any, inner: bool = False, python: Any = None) -> Any:
    """Compile a small or hot function, to be inlined where it is called.

    `python` is a function of NumPy's that does the same, and takes arrays too.
    """
    if python is not None:
        return with_python_form(_dispatcher(function, True, forceinline=True), python)
    return _jit(function, inner, forceinline=True)


@_decorator
def routine(function: Any, inner: bool = False, vector: bool = False) -> Any:
    """Compile a large or seldom-run function once, not again at each place that calls it.

    With `vector`, its sums may be reordered and fused, so that they vectorise.
    """
    loose = {"fastmath": {"reassoc", "contract", "nsz"}} if vector else {}
    return _jit(function, inner, **loose)


@_decorator
def shared(function: Any, inline: bool = True) -> Any:
    """Mark code that handles any policy: compiled in compiled code, and plain Python otherwise."""
    return register_jitable(forceinline=inline, **SETTINGS)(function)


def is_python() -> bool:
    return bool(_IS_PYTHON.get() or numba.config.DISABLE_JIT)


@contextlib.contextmanager
def as_python() -> Iterator[None]:
    """As in compiled code, an overflow or a division by zero gives no warning."""
    token = _IS_PYTHON.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _IS_PYTHON.reset(token)


def with_python_form(compiled: Any, python: Callable[..., Any]) -> Any:
    """A function that is `python`, except to the compiler."""
    form: Any = functools.partial(python)
    form.compiled, form._numba_type_ = compiled, getattr(compiled, "_numba_type_", compiled)
    return form


def _jit(function: Any, inner: bool, **options: Any) -> Any:
    return either_way(function, _dispatcher(function, inner, **options), inner)


def either_way(function: Any, compiled: Any, inner: bool = False) -> Any:
    other = as_python()(function) if numba.config.DISABLE_JIT else compiled

    def call(*given: Any, **named: Any) -> Any:
        return (function if _IS_PYTHON.get() else other)(*given, **named)

    form = with_python_form(compiled, function if inner else call)
    form.py_func = function
    return functools.update_wrapper(form, function)


def _dispatcher(function: Any, inner: bool, **options: Any) -> Any:
    left = {"no_cpython_wrapper": True, "pipeline_class": _LeftToTheCaller} if inner else {}
    return numba.njit(function, _nrt=False, **options, **left, **SETTINGS)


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
