"""The client whose calls wait for their answers."""

import functools
import time
from collections.abc import Callable
from typing import Concatenate, Generic, Never, ParamSpec, Self

import httpx

from upcurve._client.calls import Calls
from upcurve._client.connections import Connections
from upcurve._client.exchange import Reply, Result, Steps
from upcurve._errors import UpcurveError

_Arguments = ParamSpec("_Arguments")


def _method(
    call: Callable[Concatenate[Calls, _Arguments], Steps[Result]],
) -> Callable[Concatenate["RemoteBandit", _Arguments], Result]:
    @functools.wraps(call)
    def method(
        self: "RemoteBandit", /, *given: _Arguments.args, **named: _Arguments.kwargs
    ) -> Result:
        return self._run(call(self._calls, *given, **named))

    method.__doc__ = f"As `Bandit.{call.__name__}`."
    return method


class _Setting(Generic[Result]):
    def __init__(self, call: Callable[[Calls], Steps[Result]]) -> None:
        self._call = call

    def __get__(self, bandit: "RemoteBandit", owner: type) -> Result:
        if bandit is None:
            return self
        return bandit._run(self._call(bandit._calls))

    def __set__(self, bandit: "RemoteBandit", value: Never) -> None:
        raise AttributeError("a setting cannot be assigned; call bandit.update")


class RemoteBandit:
    """A bandit of a service, with `Bandit`'s methods. It is thread-safe."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._http = calls, Connections(httpx.Client)

    arms = _Setting(Calls.arms)
    policy = _Setting(Calls.policy)
    floors = _Setting(Calls.floors)
    caps = _Setting(Calls.caps)
    horizon = _Setting(Calls.horizon)
    matures = _Setting(Calls.matures)
    default_outcome = _Setting(Calls.default_outcome)
    holdout = _Setting(Calls.holdout)
    control = _Setting(Calls.control)
    seed = _Setting(Calls.seed)
    decide = _method(Calls.decide)
    slate = _method(Calls.slate)
    decide_table = _method(Calls.decide_table)
    observe = _method(Calls.observe)
    observe_table = _method(Calls.observe_table)
    reassign = _method(Calls.reassign)
    record = _method(Calls.record)
    record_table = _method(Calls.record_table)
    cancel = _method(Calls.cancel)
    expire = _method(Calls.expire)
    add_arm = _method(Calls.add_arm)
    retire_arm = _method(Calls.retire_arm)
    update = _method(Calls.update)
    erase = _method(Calls.erase)
    delete = _method(Calls.delete)
    probabilities = _method(Calls.probabilities)
    predict = _method(Calls.predict)
    beliefs = _method(Calls.beliefs)
    gain = _method(Calls.gain)
    summary = _method(Calls.summary)
    history = _method(Calls.history)
    explain = _method(Calls.explain)
    changes = _method(Calls.changes)
    backup = _method(Calls.backup)

    def copy(self, *, name: str) -> Self:
        """A copy under this name, in the service's store."""
        return type(self)(self._run(self._calls.copy(name)))

    def close(self) -> None:
        """Let go of the connections."""
        self._http.is_closed = True
        self._http.client().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"connect({self._calls.service.address!r}, {self._calls.name!r})"

    def _run(self, steps: Steps[Result]) -> Result:
        reply: Reply = None
        while not self._http.is_closed:
            try:
                step = steps.send(reply)
            except StopIteration as end:
                result: Result = end.value
                return result
            if isinstance(step, float):
                time.sleep(step)
                continue
            try:
                reply = self._http.client().send(step)
            except httpx.RequestError as error:
                reply = error
        raise UpcurveError("the bandit is closed")
