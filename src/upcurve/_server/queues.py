"""A queue for each bandit.

Requests wait without a thread, so a bandit that is held up holds up nothing else. Writes that wait
together share a transaction, and so one wait for the disk. Time in a queue counts towards the
store's timeout.
"""

import asyncio
import contextlib
import contextvars
import time
import weakref
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

from starlette.concurrency import run_in_threadpool

from upcurve._errors import StoreError
from upcurve._live.ledger.events import SegmentName
from upcurve._server.refusals import BAD_CALLS
from upcurve._service.bandit import ManagedBandit
from upcurve._service.catalog import Catalog
from upcurve._storage.store import WAITED

_Answer = TypeVar("_Answer")
# Writers in other processes get the lock between groups.
_MOST_IN_A_GROUP = 64


class _Write:
    def __init__(self, act: Callable[[ManagedBandit], Any], segments: Sequence[SegmentName]):
        self.act, self.segments, self.context = act, segments, contextvars.copy_context()
        self.arrived = time.monotonic() - WAITED.get()
        self.result: Any = StoreError("the service stopped before the write was confirmed")
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()


class _Queue:
    def __init__(self) -> None:
        self.waiting: list[_Write] = []
        self.lock = asyncio.Lock()
        self.writer: asyncio.Task[None] | None = None


class Queues:
    """Use it only from the event loop. A queue lasts as long as a request is in it."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._queues: weakref.WeakValueDictionary[Hashable, _Queue] = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def alone(self, key: Hashable) -> AsyncIterator[None]:
        """`key` is a bandit's name, or stands for other work that is done one at a time."""
        queue, store = self._queues.get(key) or self._new(key), self._catalog.store
        arrived = time.monotonic()
        try:
            async with asyncio.timeout(store.deadline() - arrived):
                await queue.lock.acquire()
        except TimeoutError:
            raise store.failure("earlier requests are still waiting for it", False) from None
        try:
            WAITED.set(WAITED.get() + time.monotonic() - arrived)
            yield
        finally:
            queue.lock.release()

    async def write(
        self, name: str, act: Callable[[ManagedBandit], _Answer], *segments: SegmentName
    ) -> _Answer:
        """Return what `act` gives once that is durable, or raise what it raised."""
        queue, write = self._queues.get(name) or self._new(name), _Write(act, segments)
        queue.waiting.append(write)
        queue.writer = queue.writer or asyncio.create_task(self._write_all(queue, name))
        await write.ended
        if isinstance(write.result, Exception):
            raise write.result
        return cast(_Answer, write.result)

    def _new(self, key: Hashable) -> _Queue:
        self._queues[key] = queue = _Queue()
        return queue

    async def _write_all(self, queue: _Queue, name: str) -> None:
        try:
            while waiting := [it for it in queue.waiting if not it.ended.done()]:
                queue.waiting, count = waiting, 1
                WAITED.set(time.monotonic() - waiting[0].arrived)
                try:
                    async with self.alone(name):
                        group = waiting[:_MOST_IN_A_GROUP]
                        # Only the first one's time is up if the lock never came.
                        if await run_in_threadpool(_commit, self._catalog, name, group):
                            count = len(group)
                except StoreError as error:
                    waiting[0].result = error
                _end(waiting[:count])
                # Their answers go out first, so that their senders' next requests join a group.
                await asyncio.sleep(0)
        finally:
            _end(queue.waiting)
            queue.waiting, queue.writer = [], None


def _end(writes: list[_Write]) -> None:
    for write in writes:
        if not write.ended.done():
            write.ended.set_result(None)


def _commit(catalog: Catalog, name: str, group: list[_Write]) -> bool:
    """Whether the writes were tried."""
    tried = []

    def attempt(write: _Write) -> Any:
        tried.append(write)
        try:
            return write.context.run(write.act, bandit)
        except BAD_CALLS as refusal:
            return refusal

    try:
        bandit, segments = catalog.open(name), [it for write in group for it in write.segments]
        results = bandit.batch(lambda: list(map(attempt, group)), segments)
    except Exception as error:
        if len(group) > 1 and not isinstance(error, StoreError):
            # Nothing was kept, and one request's fault must not become the others'.
            for write in group:
                _commit(catalog, name, [write])
            return True
        results = [error] * len(group)
    for write, result in zip(group, results, strict=True):
        write.result = result
    return bool(tried)
