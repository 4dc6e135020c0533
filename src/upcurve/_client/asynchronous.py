"""The client for asyncio."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, Never, ParamSpec, Self

import httpx

from upcurve._client.calls import Calls
from upcurve._client.connections import Connections
from upcurve._client.exchange import Reply, Result, Steps
from upcurve._errors import UpcurveError

_Arguments = ParamSpec("_Arguments")


def _method(
    call: Callable[Concatenate[Calls, _Arguments], Steps[Result]],
) -> Callable[Concatenate["AsyncRemoteBandit", _Arguments], Coroutine[Any, Any, Result]]:
    @functools.wraps(call)
    async def method(
        self: "AsyncRemoteBandit", /, *given: _Arguments.args, **named: _Arguments.kwargs
    ) -> Result:
        return await self._run(call(self._calls, *given, **named))

    method.__doc__ = f"As `Bandit.{call.__name__}`."
    return method


class _Setting(Generic[Result]):
    def __init__(self, call: Callable[[Calls], Steps[Result]]) -> None:
        self._call = call

    def __get__(self, bandit: "AsyncRemoteBandit", owner: type) -> Coroutine[Any, Any, Result]:
        if bandit is None:
            return self
        return bandit._run(self._call(bandit._calls))

    def __set__(self, bandit: "AsyncRemoteBandit", value: Never) -> None:
        raise AttributeError("a setting cannot be assigned; call bandit.update")


class AsyncRemoteBandit:
    """A bandit of a service, with `Bandit`'s methods, each awaited. So are its settings."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._http = calls, Connections(httpx.AsyncClient)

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

    async def copy(self, *, name: str) -> Self:
        """A copy under this name, in the service's store."""
        return type(self)(await self._run(self._calls.copy(name)))

    async def close(self) -> None:
        """Let go of the connections."""
        self._http.is_closed = True
        await self._http.client(asyncio.get_running_loop()).aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"connect_async({self._calls.service.address!r}, {self._calls.name!r})"

    async def _run(self, steps: Steps[Result]) -> Result:
        reply: Reply = None
        while not self._http.is_closed:
            try:
                step = steps.send(reply)
            except StopIteration as end:
                result: Result = end.value
                return result
            if isinstance(step, float):
                await asyncio.sleep(step)
                continue
            try:
                reply = await self._http.client(asyncio.get_running_loop()).send(step)
            except httpx.RequestError as error:
                reply = error
        raise UpcurveError("the bandit is closed")
