"""Transactions on a stored ledger. Each starts by catching up with the other writers."""

import contextlib
import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from threading import get_ident
from typing import Any, NoReturn

from upcurve._descriptions import brief
from upcurve._errors import StoreError, UpcurveError
from upcurve._live.learning import snapshots
from upcurve._live.learning.learner import UNSOUND, Learner
from upcurve._live.ledger import rows
from upcurve._live.ledger.base import Ledger, Result, closed
from upcurve._live.ledger.events import Scope
from upcurve._live.roster import Roster
from upcurve._live.spec import Spec
from upcurve._storage import directory, queries
from upcurve._storage.backend import UnknownBanditError
from upcurve._storage.connection import Connection
from upcurve._storage.directory import StoredBandit
from upcurve._storage.store import Store

# How often one piece of work may end a transaction with `_NotReady`.
_MOST_RESTARTS = 4
# A snapshot is only a shortcut, so its writer does not wait long for the lock.
_SNAPSHOT_WAIT_SECONDS = 1.0
# A list that is put here gets the ledger's size before and after each transaction that adds to it.
SPANS: ContextVar[list[tuple[int, int]] | None] = ContextVar("spans", default=None)


class _NotReady(BaseException):
    """Ends a transaction that has changed nothing, so that others can write during long work.

    It is tried again after `prepare`. This is no `Exception`, so that no caller catches it.
    """

    def __init__(self, prepare: Callable[[], object]) -> None:
        self.prepare = prepare


class Transactions(Ledger):
    pause_seconds = 0.003
    connection: Connection

    def __init__(
        self, spec: Spec, cache_bytes: int, store: Store, stored: StoredBandit, owns_store: bool
    ) -> None:
        super().__init__(spec, cache_bytes)
        self.store, self.owns_store, self.is_deleted = store, owns_store, False
        # If it is set, the ledger goes on with whichever bandit takes a deleted one's name.
        self.read_spec: Callable[[StoredBandit], Spec] | None = None
        # Rows that are sent in bulk, before the next read or the commit.
        self.unsent: defaultdict[Any, list[tuple[Any, ...]]] = defaultdict(list)
        self.unsent_cases: list[rows.Packed] = []
        self._holder: int | None = None
        # How to undo the transaction that is open, or that was cut off.
        self._undo: tuple[int, float | None, Roster] | None = None
        self._used: set[Learner] = set()
        self._restarts: Counter[Hashable] = Counter()
        self._is_spoiled = self._is_writing = False
        self._attach(stored, self.roster)

    @property
    def in_transaction(self) -> bool:  # type: ignore[override]
        return self._holder == get_ident()

    def read(self, act: Callable[..., Result], *given: Any) -> Result:
        return self._run(lambda: act(*given), False)

    def write(self, act: Callable[..., Result], *given: Any) -> Result:
        return self._run(lambda: act(*given), True)

    def close(self) -> None:
        self.closed = True  # A long job ends at its next transaction.
        with self.lock:
            self.learners.clear()
            if self.owns_store:
                self.store.close()

    def hide(self) -> None:
        self.write(lambda: directory.hide(self.connection, self.stored))

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a stored bandit cannot be pickled or deep-copied; open it again with Bandit.open, "
            "or take bandit.copy()"
        )

    def query(self, statement: Any, **values: object) -> Sequence[Any]:
        """The rows that a statement gives, this transaction's own events included."""
        try:
            if cases := self.unsent_cases:
                self.unsent_cases = []
                columns = rows.of_cases(self.stored.number, *rows.unpacked(cases), self.features)
                self.connection.run_many(queries.ADD_EVENT["case"], columns)
            while self.unsent:
                if some := self.unsent.pop(first := next(iter(self.unsent))):
                    self.connection.run_many(first, list(zip(*some, strict=True)))
            if statement is None:
                return ()
            return self.connection.run(statement, bandit=self.stored.number, **values)
        except self.store.backend.driver_error as error:
            raise self._failure(error) from None

    def send(self, statement: Any, columns: Sequence[Sequence[Any]]) -> None:
        """Run a statement for each row of these columns, after all that is unsent."""
        self.query(None)
        try:
            if len(columns[0]):
                self.connection.run_many(statement, columns)
        except self.store.backend.driver_error as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> StoreError:
        return self.store.failure(self.store.backend.reason(error), self._is_writing)

    def decoded(self, decode: Callable[[], Result]) -> Result:
        try:
            return decode()
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise self.damaged(str(error)) from None

    def postpone(self, key: Hashable, prepare: Callable[[], object]) -> None:
        if self._undo and self.size == self._undo[0] and self._restarts[key] < _MOST_RESTARTS:
            self._restarts[key] += 1
            raise _NotReady(prepare)

    def keep(self, learner: Learner) -> None:
        self._used.add(learner)
        self.learners.keep(learner)

    def saved_scopes(self) -> list[Scope]:
        keys = [key for (key,) in self.query(queries.SNAPSHOT_KEYS)]
        return list({self.roster.scope_of(None), *snapshots.scopes_in(keys)})

    def restore(self, learner: Learner) -> None:
        for seq, state in self.query(queries.SNAPSHOT, segment=snapshots.key_of(learner)):
            if seq in range(self.size + 1):
                snapshots.restore(learner, self._identity, seq, state)

    def save(self, learner: Learner, state: bytes | None = None) -> None:
        if state := state or snapshots.taken_of(learner, self._identity):
            self.query(queries.DROP_SNAPSHOT, segment=(key := snapshots.key_of(learner)))
            self.unsent[queries.ADD_SNAPSHOT].append((self.stored.number, key, learner.seq, state))

    def _attach(self, stored: StoredBandit, roster: Roster) -> None:
        # When the last event was written; None if it is not known. With this, a database that was
        # put back to a backup and written to since is not mistaken for the one that we knew.
        self.stamp: float | None = None
        self.first_roster, self.features = roster, tuple(roster.spec.features or ())
        self.label = f"the bandit {stored.name!r} in {self.store.label}"
        self._identity = hashlib.sha256(repr(stored).encode()).digest()
        self.compiled.clear()
        self.stored = stored

    def _run(self, act: Callable[[], Result], writing: bool) -> Result:
        if self.in_transaction:
            size = self.size
            try:
                return act()
            except BaseException as error:
                self._is_spoiled |= self.size != size or isinstance(error, StoreError)
                raise
        restarts: Counter[Hashable] = Counter()
        while isinstance(result := self._with_lock(act, writing, restarts), _NotReady):
            result.prepare()
        return result

    def _with_lock(
        self, act: Callable[[], Result], writing: bool, restarts: Counter[Hashable]
    ) -> Result | _NotReady:
        def whole() -> Result | _NotReady:
            try:
                self._catch_up()
                self._undo = self.size, self.stamp, self.roster
                result = act()
            except _NotReady as postponed:
                return postponed
            if self._is_spoiled:
                raise UpcurveError("a call of the batch failed halfway, so none is kept")
            return result

        # One deadline covers the wait for other threads and the wait for other processes.
        deadline = self.store.deadline()
        try:
            if not self.lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
                raise self.store.failure("it stayed locked by another thread", writing)
            try:
                self._holder = get_ident()
                self._recover()
                self._restarts, self._is_spoiled = restarts, False
                result = self._transact(whole, writing, deadline)
                if self._undo and self._undo[0] < self.size and (spans := SPANS.get()) is not None:
                    spans.append((self._undo[0], self.size))
                self._undo = None
                if not isinstance(result, _NotReady):
                    self._save_snapshots()
                return result
            finally:
                self._holder = None
                self._recover()
        finally:
            # An interrupt can come between getting the lock and noting so.
            try:  # noqa: SIM105
                self.lock.release()
            except RuntimeError:
                pass

    def _transact(self, act: Callable[[], Result], writing: bool, deadline: float) -> Result:
        def connected(connection: Connection) -> Result:
            self.connection, self._is_writing = connection, writing
            self.unsent.clear()
            self.unsent_cases.clear()
            result = act()
            self.query(None)
            return result

        if self.closed:
            raise closed()
        return self.store.transact(connected, self.stored.number if writing else None, deadline)

    def _recover(self) -> None:
        """If the commit went through after all, the next transaction catches up with it."""
        self._used.clear()
        if self._undo is not None:
            size, stamp, roster = self._undo
            if (size, stamp) != (self.size, self.stamp):
                self.roll_back(size, roster)
            self.stamp, self._undo = stamp, None

    def _catch_up(self) -> None:
        found = self.query(queries.HEAD, hidden=self.stored.hidden)
        if not found or found[0][0] != self.stored.created:
            raise self._deleted()
        size, stamp = found[0][1] or 0, found[0][2] or 0.0
        if (size, stamp) == (self.size, self.stamp):
            return
        # Should anything below fail, the next transaction starts afresh.
        known, self.stamp = self.stamp, None
        if known != 0 and list(self.query(queries.STAMP, after=self.size)) != [(known,)]:
            self.learners.clear()
            self.roll_back(0, self.first_roster)
        if missed := self.query(queries.BANDIT_EVENTS, after=self.size):
            events = self.decoded(lambda: list(map(rows.bandit_event_in, missed)))
            self.roster = self.decoded(lambda: self.roster.after(events))
        self.size, self.stamp = size, stamp

    def _deleted(self) -> BaseException:
        successor = self.read_spec and directory.named(self.connection, self.stored.name)
        if self.read_spec and successor:
            self._attach(successor, Roster(self.read_spec(successor)))
            return _NotReady(lambda: None)
        self.is_deleted = True
        self.learners.clear()
        return UnknownBanditError(
            f"the store has no bandit {brief(self.stored.name)}: it was deleted"
        )

    def _save_snapshots(self) -> None:
        if self.skips_snapshots:
            self.skips_snapshots = False
            return
        used = filter(None, {*self._used, self.learners.in_hand})
        due = [it for it in used if it.seq == self.size and snapshots.is_due(it)]
        taken = [(it, snapshots.taken_of(it, self._identity)) for it in due]

        def save() -> None:
            # Someone may have erased a case since, of which no trace may come back.
            self._catch_up()
            for learner, state in taken:
                is_current = learner.edition == self.roster.edition_of(learner.scope)
                if state and learner.seq != UNSOUND and is_current:
                    self.save(learner, state)

        if any(state for _, state in taken):
            # A store that is read-only or full can still be read.
            with contextlib.suppress(UpcurveError, _NotReady):
                self._transact(save, True, time.monotonic() + _SNAPSHOT_WAIT_SECONDS)
