"""Calls from shared code into whichever policy it holds.

In compiled code each call is resolved once, from the class of the state. For a policy in plain
Python the same shared code runs uncompiled, and the calls go through `Interpreted`.
"""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numba
from numba.extending import overload

from upcurve._compile.decorators import SETTINGS, with_python_form
from upcurve._descriptions import is_ours
from upcurve._errors import InputError
from upcurve._forks import new_lock

Kernels = Mapping[str, Callable[..., Any]]

_LOCK = new_lock()
_KERNELS: dict[type, Kernels] = {}
_SOURCES: dict[type, list[Any]] = {}
_BOUND_CLASSES: dict[tuple[Any, ...], Any] = {}
_SERIALS = itertools.count()


class Interpreted(NamedTuple):
    """The state of a policy in plain Python, which can be any object."""

    kernels: Kernels
    state: Any


def _hook(name: str) -> Callable[..., Any]:
    def call(held: Any, *args: Any) -> Any:
        if isinstance(held, Interpreted):
            return held.kernels[name](held.state, *args)
        return _KERNELS[type(held)][name](held, *args)

    call.__name__ = call.__qualname__ = name

    def resolve(state: Any, *args: Any) -> Any:
        chosen = _KERNELS[state.instance_class][name]
        return lambda state, *args: chosen(state, *args)

    overload(call, strict=False, jit_options={"forceinline": True, **SETTINGS})(resolve)
    return call


# `policies.Policy` and `IndexPolicy` say what each one takes and does.
score = _hook("score")
use = _hook("use")
learn = _hook("learn")
mark = _hook("_mark")
offered = _hook("_offered")
leave = _hook("_leave")
stamp = _hook("_stamp")
is_due = _hook("_is_due")
merits = _hook("_merits")
explain = _hook("_explain")
level = _hook("_level")
index = _hook("_index")
leaders = _hook("_leaders")


def bind(policy: type, state: Any, kernels: Kernels, held: Any = None) -> Any:
    """Return `state` in a form from which compiled code finds this policy's kernels.

    `held` is another policy's state, if this one holds one and calls its kernels.
    """
    if not (isinstance(state, tuple) and hasattr(state, "_fields")):
        raise InputError(
            f"{policy.__name__} is compiled, so its start() must return a NamedTuple of arrays "
            f"and numbers, not {type(state).__name__}"
        )
    foreign = [source for source in kernel_sources(type(held)) if not is_ours(source)]
    key = type(state), *kernels.values(), *foreign
    with _LOCK:
        if key not in _BOUND_CLASSES:
            _BOUND_CLASSES[key] = _register(policy, type(state), kernels, foreign)
    return _BOUND_CLASSES[key]._make(state)


def _register(policy: type, state_class: type, kernels: Kernels, foreign: list[Any]) -> type:
    sources = [state_class, *kernels.values(), *foreign]
    ours = all(map(is_ours, sources))
    if not ours:
        # Users' policies may share a state class, or be defined anew in a notebook.
        state_class = type(f"{state_class.__name__}{next(_SERIALS)}", (state_class,), {})
    if state_class in _KERNELS:
        raise TypeError(f"{policy.__name__} needs a state class of its own")
    # A user's kernels may allocate, and get an IndexError where ours would overrun.
    checks = {"_nrt": False} if ours else {"_nrt": True, "boundscheck": True}
    _SOURCES[state_class] = sources
    jit = numba.njit(forceinline=True, no_cpython_wrapper=True, **checks, **SETTINGS)
    plain = {name: getattr(function, "py_func", function) for name, function in kernels.items()}
    _KERNELS[state_class] = {name: with_python_form(jit(it), it) for name, it in plain.items()}
    return state_class


def kernel_sources(state_class: type) -> list[Any]:
    """The classes and functions whose code runs for this state."""
    return _SOURCES.get(state_class, [])
