"""Taking turns at a ledger. All that is done in a turn happens, or none of it.

A turn is a function, because a Ctrl-C can cut a `with` block off on its way in or out. A change
reaches its learner first and the ledger second. If anything then fails, the learner is dropped, to
be rebuilt from the events.
"""

import abc
import time
from collections.abc import Callable
from threading import get_ident
from typing import Any, TypeVar

from upcurve._errors import StoreError, UpcurveError
from upcurve._forks import new_lock
from upcurve._live.learner_cache import Key, LearnerCache
from upcurve._live.roster import Roster

Result = TypeVar("Result")


class NotReady(BaseException):
    """Ends a turn that has changed nothing, so that long work is done while others can write.

    The turn is tried again after `prepare`. It is no `Exception`, so that no caller catches it.
    """

    def __init__(self, prepare: Callable[[], object]) -> None:
        self.prepare = prepare


class Turns(abc.ABC):
    # How often a turn may end with `NotReady`.
    _retries = 0

    def __init__(self, roster: Roster, cache_bytes: int) -> None:
        self.roster, self.learners = roster, LearnerCache(cache_bytes)
        self.lock, self.closed = new_lock(), False
        self._holder: int | None = None
        # How to undo the turn that is open, or that was cut off.
        self._undo: tuple[Any, Roster] | None = None
        self._used: set[Key] = set()
        self._changes, self._spoiled, self._may_retry = 0, False, False

    def read(self, act: Callable[[], Result]) -> Result:
        return self._turn(act, False)

    def write(self, act: Callable[[], Result]) -> Result:
        return self._turn(act, True)

    @property
    def in_turn(self) -> bool:
        return self._holder == get_ident()

    def give_way(self) -> None:
        """Let others have a turn, between those of a long job."""
        if not self.in_turn:
            time.sleep(self._pause_seconds)

    def close(self) -> None:
        with self.lock:
            self.closed = True

    def _postpone(self, prepare: Callable[[], object]) -> None:
        """Do this outside the turn and start again, if that can still be done."""
        if self._may_retry and not self._changes:
            raise NotReady(prepare)

    def _turn(self, act: Callable[[], Result], writing: bool) -> Result:
        if self.in_turn:
            return self._inner_turn(act)
        retries = self._retries
        while isinstance(result := self._outer_turn(act, writing, retries > 0), NotReady):
            result.prepare()
            retries -= 1
        return result

    def _outer_turn(
        self, act: Callable[[], Result], writing: bool, may_retry: bool
    ) -> Result | NotReady:
        # One deadline covers the wait for other threads and the wait for other processes.
        patience = self._wait_seconds()
        deadline = time.monotonic() + patience
        try:
            if not self.lock.acquire(timeout=patience):
                raise self._timed_out(writing)
            try:
                self._holder = get_ident()
                return self._locked_turn(act, writing, may_retry, deadline)
            finally:
                self._holder = None
        finally:
            # An interrupt can come between getting the lock and noting so.
            try:  # noqa: SIM105
                self.lock.release()
            except RuntimeError:
                pass

    def _locked_turn(
        self, act: Callable[[], Result], writing: bool, may_retry: bool, deadline: float
    ) -> Result | NotReady:
        def whole() -> Result | NotReady:
            try:
                self._catch_up()
                self._undo = self._checkpoint(), self.roster
                result = act()
            except NotReady as postponed:
                return postponed
            if self._spoiled:
                raise UpcurveError("a call of the batch failed halfway, so none is kept")
            return result

        self._recover()
        if self.closed and writing:
            raise closed()
        self._used.clear()
        self._changes, self._spoiled, self._may_retry = 0, False, may_retry
        try:
            result = self._transaction(whole, writing, deadline)
            self._undo = None
        finally:
            self._recover()
        if not isinstance(result, NotReady):
            self._after_turn()
        return result

    def _inner_turn(self, act: Callable[[], Result]) -> Result:
        size, changes = self.size, self._changes
        try:
            return act()
        except BaseException as error:
            self._spoiled |= self.size != size or isinstance(error, StoreError)
            if self._changes != changes:
                self._drop_used()
            raise

    def _recover(self) -> None:
        if self._undo is not None:
            checkpoint, roster = self._undo
            if self._changes:
                self._drop_used()
                if self.roster is not roster:
                    self.learners.clear()
                self._rewind(checkpoint)
                self.roster = roster
            self._undo = None

    def _drop_used(self) -> None:
        for key in self._used:
            if (learner := self.learners.by_key.get(key)) is not None:
                learner.is_sound = False
                self.learners.drop(key)

    _pause_seconds = 0.0005

    def _wait_seconds(self) -> float:
        return -1

    def _timed_out(self, writing: bool) -> UpcurveError:
        raise NotImplementedError

    def _transaction(self, act: Callable[[], Result], writing: bool, deadline: float) -> Result:
        return act()

    def _catch_up(self) -> None:  # noqa: B027
        """Learn what other processes have written."""

    def _after_turn(self) -> None:  # noqa: B027
        """Upkeep after a turn that went through. The lock is still held."""

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """The last event's `seq`."""

    @abc.abstractmethod
    def _checkpoint(self) -> Any: ...

    @abc.abstractmethod
    def _rewind(self, checkpoint: Any) -> None:
        """Forget the events that were added since."""


def closed() -> UpcurveError:
    return UpcurveError("the bandit is closed")
