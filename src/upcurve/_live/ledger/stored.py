"""A ledger in a database. Each turn starts by catching up with the other writers."""

import contextlib
import hashlib
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NoReturn, TypeVar

from upcurve._descriptions import brief
from upcurve._errors import UpcurveError
from upcurve._limits import MAX_SLATE
from upcurve._live.events import (
    EVERY,
    OPEN_STATUSES,
    CaseAssigned,
    CaseEvent,
    Entry,
    Event,
    OutcomeChanged,
    Scope,
    SegmentName,
    Status,
    as_key,
    case_of,
)
from upcurve._live.learner import Learner
from upcurve._live.ledger import rows, snapshots
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.totals import Move, Totals
from upcurve._live.ledger.turns import NotReady, Result, closed
from upcurve._live.roster import Roster
from upcurve._live.spec import Spec
from upcurve._storage import directory, queries
from upcurve._storage.backend import UnknownBanditError
from upcurve._storage.connection import Connection
from upcurve._storage.directory import StoredBandit
from upcurve._storage.journal import Journal
from upcurve._storage.store import Store

_Read = TypeVar("_Read")
# The last event's number and stamp. With the stamp, a database that was put back to a backup and
# written to since is not mistaken for the one that we knew.
_Head = tuple[int, float]
_EMPTY, _UNKNOWN = (0, 0.0), (-1, 0.0)
# A snapshot is only a shortcut, so its writer does not wait long for a turn.
_SNAPSHOT_WAIT_SECONDS = 1.0


class StoredLedger(Ledger):
    _retries, _pause_seconds = 4, 0.003
    _journal: Journal
    _head: _Head
    _features: tuple[str, ...]

    def __init__(
        self, spec: Spec, cache_bytes: int, store: Store, stored: StoredBandit, owns_store: bool
    ) -> None:
        super().__init__(spec, cache_bytes)
        self.store, self.owns_store = store, owns_store
        # If it is set, the ledger goes on with whichever bandit takes a deleted one's name.
        self.read_spec: Callable[[StoredBandit], Spec] | None = None
        self.is_deleted = False
        self._attach(stored, self.roster)

    def close(self) -> None:
        with self.lock:
            super().close()
            self.learners.clear()
            if self.owns_store:
                self.store.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a stored bandit cannot be pickled or deep-copied; open it again with Bandit.open, "
            "or take bandit.copy()"
        )

    def hide(self) -> None:
        self._journal.hide()

    def scrub(self) -> None:
        self.store.backend.scrub()

    @property
    def size(self) -> int:
        return self._head[0]

    def find(self, id: str) -> Entry | None:
        return next(iter(self.entries(queries.CASES_BETWEEN_IDS, first=id, last=id)), None)

    def find_all(self, ids: Collection[str]) -> list[Entry]:
        wanted, found, size = sorted(ids), [], queries.IDS_AT_ONCE
        for start in range(0, len(wanted), size):
            part = wanted[start : start + size]
            named = {f"id{place}": part[min(place, len(part) - 1)] for place in range(size)}
            found += self.entries(queries.CASES_BY_ID, first=part[0], last=part[-1], **named)
        return found

    def last_case_of(self, name: SegmentName, person: str | int) -> CaseAssigned | None:
        keys = {"segment": as_key(name), "person": as_key(person)}
        return next((case for case, _, _ in self.entries(queries.PERSONS_LAST_CASE, **keys)), None)

    def cases_of(self, person: str | int) -> list[Entry]:
        return self.entries(queries.PERSONS_CASES, person=as_key(person))

    def cases(self, scope: Scope, after: int, limit: int) -> list[Entry]:
        if scope is EVERY:
            return self.entries(queries.CASES, after=after, limit=limit)
        return self.entries(queries.SEGMENT_CASES, segment=as_key(scope), after=after, limit=limit)

    def newest_cases(self, scope: Scope, limit: int) -> list[Entry]:
        if scope is EVERY:
            return self.entries(queries.NEWEST_CASES, limit=limit)[::-1]
        return self.entries(queries.NEWEST_SEGMENT_CASES, segment=as_key(scope), limit=limit)[::-1]

    def due_cases(self, until: float, limit: int) -> list[Entry]:
        due = self._journal.read(queries.DUE, until=until, limit=limit)
        return [entry for (seq,) in due for entry in self.entries(queries.CASE_AT, after=seq)]

    def count_open(self, scope: Scope, until: float) -> Counter[tuple[int, Status]]:
        if scope is EVERY:
            found = self.query(queries.COUNT_OPEN, until=until)
        else:
            found = self.query(queries.SEGMENT_COUNT_OPEN, until=until, segment=as_key(scope))
        return sum((Counter({(arm, rows.status_in(kind)): n}) for arm, kind, n in found), Counter())

    def events(self, scope: Scope, after: int, limit: int) -> Sequence[Event]:
        if scope is EVERY:
            found = self._journal.read(queries.EVENTS, after=after, limit=limit)
        else:
            key = as_key(scope)
            found = self._journal.read(
                queries.SEGMENT_EVENTS, segment=key, after=after, limit=limit
            )
        events = self._decoded(lambda: [rows.event_in(row, self._features) for row in found])
        for event in events:
            if isinstance(event, CaseEvent):
                self._check(case_of(event))
        return events

    def segment_names(self, after: SegmentName, limit: int) -> list[str | int]:
        names: list[str | int] = []
        key = "" if after is None else as_key(after)
        while len(names) < limit:
            [(key,)] = self._journal.read(queries.NEXT_SEGMENT, segment=key) or [("null",)]
            # The unnamed segment's key sorts last.
            if (name := rows.name_in(key)) is None:
                break
            names.append(name)
        return names

    def moves(self, after: int, until: int) -> Iterable[Move]:
        found, status = self._journal.read(queries.MOVES, after=after, until=until), rows.status_in
        return self._decoded(
            lambda: [
                Move(arm, was and status(was), status(now), count, old or 0, new or 0)
                for arm, was, now, count, old, new in found
            ]
        )

    def saved_scopes(self) -> list[Scope]:
        keys = [key for (key,) in self._journal.read(queries.SNAPSHOT_KEYS)]
        return list({self.roster.scope_of(None), *snapshots.scopes_in(keys)})

    def remove(self, entries: Sequence[Entry]) -> None:
        for case, standing, _ in entries:
            if standing.status in OPEN_STATUSES:
                self._journal.close_case(case.at, case.seq)
        self._journal.drop_cases([entry.case.id for entry in entries])
        for scope in (EVERY, *{entry.case.segment for entry in entries}):
            for key in snapshots.keys_of(scope):
                self._journal.drop_snapshot(key)
        rows.name_in.cache_clear()

    def _append(self, event: Event) -> None:
        written = self._journal.append(event.seq, rows.of_event(event, self._features))
        self._head = event.seq, written
        if isinstance(event, CaseAssigned):
            self._journal.open_case(event.at, event.seq)
        elif isinstance(event, OutcomeChanged):
            was_open, is_open = (it.status in OPEN_STATUSES for it in (event.before, event.after))
            if was_open and not is_open:
                self._journal.close_case(event.case.at, event.case.seq)

    def _attach(self, stored: StoredBandit, roster: Roster) -> None:
        self._head = _UNKNOWN
        self.first_roster, self._features = roster, tuple(roster.spec.features or ())
        self.label = f"the bandit {stored.name!r} in {self.store.label}"
        self._identity = hashlib.sha256(repr(stored).encode()).digest()
        self._compiled.clear()
        self.stored = stored

    def _wait_seconds(self) -> float:
        return self.store.backend.wait_seconds

    def _timed_out(self, writing: bool) -> UpcurveError:
        return self.store.failure("it stayed locked by another thread", writing)

    def _transaction(self, act: Callable[[], Result], writing: bool, deadline: float) -> Result:
        def journalled(connection: Connection) -> Result:
            self._journal = Journal(self.store, connection, self.stored, writing)
            result = act()
            self._journal.flush()
            return result

        if self.closed:
            raise closed()
        return self.store.transact(journalled, self.stored.number if writing else None, deadline)

    def _checkpoint(self) -> _Head:
        return self._head

    def _rewind(self, checkpoint: Any) -> None:
        # If the commit went through after all, the next turn catches up with it.
        self._head, self.totals = checkpoint, Totals()

    def _catch_up(self) -> None:
        found = self._journal.read(queries.HEAD, hidden=self.stored.hidden)
        if not found or found[0][0] != self.stored.created:
            raise self._deleted()
        known, head = self._head, _EMPTY if found[0][1] is None else tuple(found[0][1:])
        if head == known:
            return
        # Should anything below fail, the next turn starts afresh.
        self._head, roster, after = _UNKNOWN, self.roster, known[0]
        if known != _EMPTY and list(self._journal.read(queries.STAMP, after=after)) != [known[1:]]:
            for learner in self.learners.by_key.values():
                learner.is_sound = False
            self.learners.clear()
            self.totals, roster, after = Totals(), self.first_roster, 0
        if missed := self._journal.read(queries.BANDIT_EVENTS, after=after):
            events = self._decoded(lambda: list(map(rows.bandit_event_in, missed)))
            roster = self._decoded(lambda: roster.after(events))
        self.roster, self._head = roster, head

    def _deleted(self) -> BaseException:
        successor = self.read_spec and directory.named(self._journal.connection, self.stored.name)
        if self.read_spec and successor:
            self._attach(successor, Roster(self.read_spec(successor)))
            return NotReady(lambda: None)
        self.is_deleted = True
        self.learners.clear()
        return UnknownBanditError(
            f"the store has no bandit {brief(self.stored.name)}: it was deleted"
        )

    def _restore(self, learner: Learner) -> None:
        for seq, state in self._journal.read(queries.SNAPSHOT, segment=snapshots.key_of(learner)):
            if seq in range(self.size + 1):
                snapshots.restore(learner, self._identity, seq, state)

    def _save_with_turn(self, learner: Learner) -> None:
        if (state := snapshots.taken_of(learner, self._identity)) is not None:
            self._journal.save_snapshot(snapshots.key_of(learner), learner.seq, state)

    def _after_turn(self) -> None:
        if self.skips_snapshots:
            self.skips_snapshots = False
            return
        used = filter(None, map(self.learners.by_key.get, self._used))
        due = [it for it in used if snapshots.is_due(it) and it.seq == self.size]
        taken = [(it, snapshots.taken_of(it, self._identity)) for it in due]

        def save() -> None:
            # Someone may have erased a case since, of which no trace may come back.
            self._catch_up()
            for learner, state in taken:
                is_current = learner.edition == self.roster.edition_of(learner.scope)
                if state is not None and learner.is_sound and is_current:
                    self._journal.save_snapshot(snapshots.key_of(learner), learner.seq, state)

        if any(state for _, state in taken):
            # A store that is read-only or full can still be read.
            with contextlib.suppress(UpcurveError, NotReady):
                self._transaction(save, True, time.monotonic() + _SNAPSHOT_WAIT_SECONDS)

    def _check(self, case: CaseAssigned) -> None:
        """Compiled code checks no bounds, and someone may have edited the database."""
        with contextlib.suppress(TypeError):
            if (
                0 <= case.arm < len(self.roster.arms)
                and 0 <= case.pull <= case.number
                and 0 <= case.case_type < (len(self.roster.spec.case_types) or 1)
                and 0 <= case.position < MAX_SLATE
                and case.experience >= 0
            ):
                return
        raise self.out_of_order(case)

    def query(self, query: Any, **values: object) -> Sequence[Any]:
        return self._journal.read(query, **values)

    def entries(self, query: Any, **values: object) -> list[Entry]:
        found = self.query(query, **values)
        entries = self._decoded(lambda: [rows.entry_in(row, self._features) for row in found])
        for entry in entries:
            self._check(entry.case)
        return entries

    def _decoded(self, decode: Callable[[], _Read]) -> _Read:
        try:
            return decode()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise self.damaged(str(error)) from None
