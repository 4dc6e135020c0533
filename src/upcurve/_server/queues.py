"""A queue for each bandit.

Requests wait without a thread, so a bandit that is held up holds up nothing else. Writes that wait
together share a transaction, and so one wait for the disk.
"""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Callable, Hashable
from typing import Any, TypeVar, cast

from starlette.concurrency import run_in_threadpool

from upcurve._errors import StoreError
from upcurve._live.catalog import Catalog
from upcurve._live.managed import ManagedBandit
from upcurve._server.refusals import BAD_CALLS

_Answer = TypeVar("_Answer")
# Writers in other processes get their turn between groups.
_MOST_IN_A_GROUP = 64


class _Write:
    def __init__(self, act: Callable[[ManagedBandit], Any]) -> None:
        self.act, self.is_taken = act, False
        self.result: Any = StoreError("the service stopped before the write was confirmed")


class _Queue:
    def __init__(self) -> None:
        self.waiting: list[_Write] = []
        self.turn = asyncio.Lock()


class Queues:
    """Use it only from the event loop. A queue lasts as long as a request is in it."""

    def __init__(self) -> None:
        self._queues: weakref.WeakValueDictionary[Hashable, _Queue] = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def turn(self, key: Hashable) -> AsyncIterator[None]:
        """`key` is a bandit's name, or stands for other work that is done one at a time."""
        queue = self._queues.setdefault(key, _Queue())
        async with queue.turn:
            yield

    async def write(
        self, catalog: Catalog, name: str, act: Callable[[ManagedBandit], _Answer]
    ) -> _Answer:
        """Return what `act` gives once that is durable, or raise what it raised."""
        queue, write = self._queues.setdefault(name, _Queue()), _Write(act)
        queue.waiting.append(write)
        async with queue.turn:
            while not write.is_taken:
                group = queue.waiting[:_MOST_IN_A_GROUP]
                del queue.waiting[:_MOST_IN_A_GROUP]
                for each in group:
                    each.is_taken = True
                await run_in_threadpool(_commit, catalog, name, group)
        if isinstance(write.result, Exception):
            raise write.result
        return cast(_Answer, write.result)


def _commit(catalog: Catalog, name: str, group: list[_Write]) -> None:
    try:
        bandit = catalog.open(name)
        results = bandit.batch(lambda: [_attempt(write, bandit) for write in group])
    except Exception as error:
        if len(group) > 1 and not isinstance(error, StoreError):
            # Nothing was kept, and one request's fault must not become the others'.
            for write in group:
                _commit(catalog, name, [write])
            return
        results = [error] * len(group)
    for write, result in zip(group, results, strict=True):
        write.result = result


def _attempt(write: _Write, bandit: ManagedBandit) -> Any:
    try:
        return write.act(bandit)
    except BAD_CALLS as refusal:
        return refusal
