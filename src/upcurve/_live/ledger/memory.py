"""A ledger in memory.

Events are packed into bytes: as objects they would take three times the room, and the garbage
collector would go through them again and again.
"""

import bisect
import itertools
import math
import operator
import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from time import time
from typing import Any

import numpy as np

from upcurve._arrays import Booleans, Integers
from upcurve._compile.records import Records
from upcurve._live.learning.columns import EventColumns, Objects, is_none, objects
from upcurve._live.learning.learner import UNSOUND, Learner
from upcurve._live.learning.pool import split
from upcurve._live.learning.records import (
    AFTER,
    BEFORE,
    CASE,
    CHANGE,
    IS_FINAL,
    IS_PENDING,
    TOLD,
    CaseNumbers,
    case_in,
    numbers_of,
    record_of,
    standing_of,
)
from upcurve._live.learning.replay import loaded
from upcurve._live.ledger.base import LAST, Ledger, Result, Waiting, closed
from upcurve._live.ledger.events import (
    EVERY,
    NO_DETAILS,
    OPEN_STATUSES,
    PENDING,
    BanditChanged,
    CaseAssigned,
    Details,
    Entry,
    Event,
    OutcomeChanged,
    Scope,
    SegmentName,
    Standing,
    as_key,
)
from upcurve._live.roster import NO_ROW, Roster
from upcurve._live.spec import Spec

# The `seq` of the case and of its last event, the revision, a `Standing`, and when it was written.
_CHANGE = struct.Struct("=qqiBdbd?d")
_STANDING = "status", "outcome", "left", "at", "timed"
_CHANGE_FIELDS = "case_seq", "previous", "revision", *_STANDING, "written"
_CHANGES = np.dtype(list(zip(_CHANGE_FIELDS, _CHANGE.format[1:], strict=True)))
_DETAILS = CaseAssigned._fields[-1 - len(NO_DETAILS) : -1]
_TOLD, _NAN = TOLD.size, math.nan
# In place of a segment, for an event that is no `CaseAssigned`.
_NO_CASE: Any = object()


class MemoryLedger(Ledger):
    def __init__(self, spec: Spec, cache_bytes: int) -> None:
        super().__init__(spec, cache_bytes)
        # By `seq`. An event of the bandit has no id, and nor has one that was erased.
        self._ids: list[str] = [""]
        self._segments: list[SegmentName] = [_NO_CASE]
        self._ends, self._bytes = array("Q", [0]), bytearray()
        # A case's details, an outcome's actor, or an event of the bandit.
        self._details: dict[int, Any] = {}
        self._last_of: dict[str, int] = {}
        self._seqs_of: defaultdict[SegmentName, array[int]] = defaultdict(lambda: array("Q"))
        self._ids_of: defaultdict[str | int, list[str]] = defaultdict(list)
        # In order, the cases that may await an outcome among the first so many events.
        self._waiting: tuple[list[Waiting], int] = [], 0

    def read(self, act: Callable[..., Result], *given: Any) -> Result:
        with self.lock:
            return act(*given)

    def write(self, act: Callable[..., Result], *given: Any) -> Result:
        with self.lock:
            if self.closed:
                raise closed()
            size, roster = self.size, self.roster
            try:
                return act(*given)
            except BaseException:
                if len(self._ids) > size + 1:
                    self.roll_back(size, roster)
                raise

    def append(self, event: Event) -> None:
        # A copy keeps the gaps that erasures left.
        while self.size + 1 < event.seq:
            self._append(b"", "", _NO_CASE, None)
        if isinstance(event, CaseAssigned):
            record, details = record_of(event)
            self.append_case(record, event.id, event.segment, details)
        elif isinstance(event, OutcomeChanged):
            case, status = event.case, event.after.status
            chain = case.seq, self._last_of[case.id], event.revision
            change = _CHANGE.pack(*chain, *numbers_of(event.after), event.written)
            self._append(change, case.id, case.segment, event.actor)
            if status in OPEN_STATUSES and event.before.status not in OPEN_STATUSES:
                self._waiting = [], 0
        else:
            self._append(b"", "", _NO_CASE, event)

    def append_case(self, record: bytearray, id: str, name: SegmentName, details: Details) -> None:
        seq = self.size + 1
        self._ids.append(id)
        self._segments.append(name)
        self._bytes += record
        self._ends.append(len(self._bytes))
        if details is not NO_DETAILS and details != NO_DETAILS:
            self._details[seq] = details
            if details[3] is not None and not details[5]:
                self._ids_of[details[3]].append(id)
        self._seqs_of[name].append(seq)
        self.size = self._last_of[id] = seq

    def append_columns(self, events: EventColumns) -> None:
        """In the order of `append_case`, which `roll_back` relies on."""
        is_case, seqs = events.steps["is_case"], events.steps["seq"].tolist()
        ids, names = events.details["id"].tolist(), events.details["segment"].tolist()
        events.cases["written"], records = time(), np.empty(events.size, object)
        cases = events.take(is_case)
        pairs = zip(split(cases.cases, CASE.size), cases.detail("explanation"), strict=True)
        records[is_case] = objects((a + b if b else a for a, b in pairs), cases.size)
        records[~is_case] = self._packed_changes(events.take(~is_case))
        columns = {name: cases.detail(name).tolist() for name in _DETAILS}
        details = zip(*(columns | {"revision": [0] * cases.size}).values(), strict=True)
        self._ids += ids
        self._segments += np.where(is_case, events.details["segment"], _NO_CASE).tolist()
        self._bytes += b"".join(records)
        self._ends.extend(list(itertools.accumulate(map(len, records), initial=self._ends[-1]))[1:])
        numbered = zip(cases.steps["seq"].tolist(), details, strict=True)
        self._details.update(it for it in numbered if it[1] != NO_DETAILS)
        for row in np.flatnonzero(~is_none(cases.detail("person"))):
            self._ids_of[columns["person"][row]].append(cases.details["id"][row])
        for name, seq in zip(names, seqs, strict=True):
            self._seqs_of[name].append(seq)
        self._last_of.update(zip(ids, seqs, strict=True))
        self.size = seqs[-1]

    def _packed_changes(self, events: EventColumns) -> Objects:
        changes, steps = np.empty(events.size, _CHANGES), events.steps
        changes["case_seq"], changes["revision"] = steps["case_seq"], steps["revision"]
        # A case that came with its outcome is not yet in the ledger.
        changes["previous"] = list(map(self._last_of.get, events.details["id"], steps["case_seq"]))
        changes["written"] = events.cases["written"]
        for name in _STANDING:
            changes[name] = events.after[name]
        return objects(split(changes, _CHANGE.size), events.size)

    def _append(self, record: bytes, id: str, name: SegmentName, detail: object) -> None:
        seq = self.size + 1
        self._ids.append(id)
        self._segments.append(_NO_CASE)
        self._bytes += record
        self._ends.append(len(self._bytes))
        if detail is not None:
            self._details[seq] = detail
        if id:
            self._seqs_of[name].append(seq)
            self._last_of[id] = seq
        self.size = seq

    def observe_quickly(self, id: str, outcome: float) -> bool:
        with self.lock:
            seq, size, roster = self._last_of.get(id, 0), self.size, self.roster
            name, learner = self._segments[seq], self.learners.in_hand
            if name is _NO_CASE or self.closed or not roster.lowest <= outcome <= roster.highest:
                return False
            if not (learner and learner.seq == size and learner.roster is roster) or (
                learner.name != name
            ):
                if (learner := loaded(self, name)) is None:
                    return False
                learner.enter(name)
            features, values, _, _, _, revision, _, _, _, _ = self._details.get(seq, NO_DETAILS)
            if learner.rederived_seqs and seq <= learner.rederived_seqs[-1]:
                return False
            row = learner.row(features, values) if learner.width else NO_ROW
            start, now, learner.seq = self._ends[seq - 1], time(), UNSOUND
            learner.record[:_TOLD] = self._bytes[start : start + _TOLD]
            CHANGE.pack_into(learner.event, 0, 0, _NAN, 0, 0, 0, IS_FINAL, outcome, 0, now, 0, 0, 0)
            learner.run_update(learner.handle, row, 0.0)
            change = _CHANGE.pack(seq, seq, revision + 1, IS_FINAL, outcome, 0, now, 0, now)
            try:
                self._append(change, id, name, None)
            except BaseException:
                self.roll_back(size, roster)
                raise
            learner.seq = size + 1
            return True

    def new_ids(self, names: Sequence[SegmentName], numbers: Sequence[int]) -> list[str]:
        """They follow from the seed, so that a seeded script repeats exactly."""
        prefixes = {name: self._prefix(name) for name in set(names)}
        pairs = zip(names, numbers, strict=True)
        return [self._unused(f"{prefixes[name]}{number}") for name, number in pairs]

    def new_id(self, learner: Learner) -> str:
        if not learner.id_prefix:
            learner.id_prefix = self._prefix(learner.name, learner.key)
        id = f"{learner.id_prefix}{learner.serial}"
        return self._unused(id) if id in self._last_of else id

    def _prefix(self, name: SegmentName, key: int = 0) -> str:
        # An erased case's id must not come again, or its late outcome would go to another case.
        erasures = self.roster.erasures(name)
        return f"{key or self.roster.key_of(name):016x}-" + (f"e{erasures}-" if erasures else "")

    def _unused(self, id: str) -> str:
        while id in self._last_of:
            id += "+"
        return id

    def span(self, scope: Scope, after: int, limit: int) -> tuple[int, int]:
        seqs = list(itertools.islice(self._seqs(scope, after), limit))
        return len(seqs), seqs[-1] if len(seqs) == limit else self.size

    def columns(self, scope: Scope, after: int, until: int, all_contexts: bool) -> EventColumns:
        seqs = itertools.takewhile(until.__ge__, self._seqs(scope, after))
        return self._columns(list(filter(self._ids.__getitem__, seqs)))

    def last_events(self, ids: Collection[str], all_contexts: bool) -> EventColumns:
        return self._columns(list(filter(None, map(self._last_of.get, ids))))

    def remove(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            for seq in self._chain(entry.case.id):
                self._ids[seq], self._segments[seq] = "", _NO_CASE
                self._details.pop(seq, None)
            del self._last_of[entry.case.id]
        self._prune({it.case.segment for it in entries}, {it.case.person for it in entries})

    def roll_back(self, size: int, roster: Roster) -> None:
        """It also takes back an event that was left half written."""
        names, people = set[SegmentName](), set[SegmentName]()
        for seq in range(len(self._ids) - 1, size, -1):
            id, detail = self._ids[seq], self._details.pop(seq, None)
            if seq < len(self._segments) and self._segments[seq] is not _NO_CASE:
                names.add(self._segments[seq])
                people.add(detail and detail[3])
            elif id in self._last_of:
                names.add(self._entry(id).case.segment)
            if self._last_of.get(id) == seq:
                is_moved = isinstance(detail, tuple) and detail[5]
                if earlier := seq - 1 if is_moved else self._previous(seq):
                    self._last_of[id] = earlier
                else:
                    del self._last_of[id]
        del self._ids[size + 1 :], self._segments[size + 1 :], self._ends[size + 1 :]
        del self._bytes[self._ends[size] :]
        for name in names:
            del self._seqs_of[name][bisect.bisect_right(self._seqs_of[name], size) :]
        self._prune({name for name in names if not self._seqs_of[name]}, people)
        self._waiting = [], 0
        super().roll_back(size, roster)

    def _prune(self, names: Iterable[SegmentName], people: Iterable[SegmentName]) -> None:
        for name in names:
            if seqs := array("Q", filter(self._ids.__getitem__, self._seqs_of.pop(name))):
                self._seqs_of[name] = seqs
        for person in people:
            if person is not None and (
                ids := [id for id in self._ids_of.pop(person, ()) if id in self._last_of]
            ):
                self._ids_of[person] = ids

    def events(self, scope: Scope, after: int, limit: int, id: str | None = None) -> list[Event]:
        seqs = self._seqs(scope, after) if id is None else reversed(list(self._chain(id)))
        return list(itertools.islice(filter(None, map(self._event, seqs)), limit))

    def cases(
        self,
        scope: Scope = EVERY,
        *,
        ids: Collection[str] | None = None,
        person: SegmentName = None,
        waiting: tuple[Waiting, float] | None = None,
        past: int | None = None,
        newest_first: bool = False,
        limit: int = LAST,
    ) -> list[Entry]:
        if ids is not None:
            return [self._entry(id) for id in ids if id in self._last_of]
        if waiting is not None:
            return self._waiting_cases(*waiting, limit)
        if person is not None:
            theirs = map(self._entry, reversed(self._ids_of.get(person, ())))
            found: Iterator[Entry] = (it for it in theirs if scope in (EVERY, it.case.segment))
        else:
            seqs = self._seqs(scope, past, newest_first)
            found = (self._entry(self._ids[seq]) for seq in seqs if not self._previous(seq))
        return list(itertools.islice(found, limit))

    def find(self, id: str) -> Entry | None:
        return self._entry(id) if id in self._last_of else None

    def names(self, kind: str, after: SegmentName, limit: int) -> list[str | int]:
        known: Any = {"id": self._last_of, "segment": self._seqs_of, "person": self._ids_of}[kind]
        key: Any = str if kind == "id" else as_key
        start = "" if after is None else key(after)
        later = (name for name in known if name is not None and key(name) > start)
        return sorted(later, key=key)[:limit]

    def last_seq(self, scope: Scope) -> int:
        return self.size if scope is EVERY else self._seqs_of.get(scope, (0,))[-1]

    def __getstate__(self) -> tuple[Spec, int, list[Event]]:
        """The events alone: a pickle holds nothing of what was erased, and no compiled code."""
        events = self.read(self.events, EVERY, 0, LAST)
        return self.first_roster.spec, self.learners.most_bytes, events

    def __setstate__(self, state: tuple[Spec, int, list[Event]]) -> None:
        MemoryLedger.__init__(self, *state[:2])
        changes = [it for it in state[2] if isinstance(it, BanditChanged)]
        self.extend(state[2], self.roster.after(changes))

    def _waiting_cases(self, after: Waiting, until: float, limit: int) -> list[Entry]:
        # It is put back only once it is whole.
        (places, known), self._waiting = self._waiting, ([], 0)
        seqs = (seq for seq in self._seqs(EVERY, known) if self._segments[seq] is not _NO_CASE)
        new = sorted((self._case(seq).at, seq) for seq in seqs if self._is_open(seq))
        is_in_order = not (places and new) or places[-1] < new[0]
        places += new
        if not is_in_order:
            places.sort()
        start = end = bisect.bisect_right(places, after)
        found: list[Waiting] = []
        while end < len(places) and places[end][0] <= until and len(found) < limit:
            found += [places[end]] * self._is_open(places[end][1])
            end += 1
        places[start:end] = found
        self._waiting = places, self.size
        return [self._entry(self._ids[seq]) for _, seq in found]

    def _is_open(self, seq: int) -> bool:
        last = self._last_of.get(self._ids[seq], 0)
        if last == seq or not last or self._segments[last] is not _NO_CASE:
            return last == seq
        return self._change(last)[0] == seq and self._standing(last).status in OPEN_STATUSES

    def _seqs(self, scope: Scope, past: int | None, backwards: bool = False) -> Iterator[int]:
        seqs = range(1, self.size + 1) if scope is EVERY else self._seqs_of.get(scope, ())
        if backwards:
            places = range(bisect.bisect_left(seqs, past or LAST) - 1, -1, -1)
        else:
            places = range(bisect.bisect_right(seqs, past or 0), len(seqs))
        return map(seqs.__getitem__, places)

    def _previous(self, seq: int) -> int:
        """The same case's event before this one; 0 for its first, and −1 for no case's."""
        if self._segments[seq] is _NO_CASE:
            return int(self._change(seq)[1]) if self._ids[seq] else -1
        return seq - 1 if self._details.get(seq, NO_DETAILS)[5] else 0

    def _chain(self, id: str) -> Iterator[int]:
        seq = self._last_of.get(id, 0)
        while seq:
            earlier = self._previous(seq)
            yield seq
            seq = earlier

    def _event(self, seq: int) -> Event | None:
        if not self._ids[seq]:
            return self._details.get(seq)
        if self._segments[seq] is not _NO_CASE:
            return self._case(seq)
        case, previous, revision, *_, written = self._change(seq)
        change = self._case(case), self._standing(previous), self._standing(seq), revision
        return OutcomeChanged(*change, seq, written, self._details.get(seq))

    def _entry(self, id: str) -> Entry:
        last = seq = self._last_of[id]
        revision = None
        if self._segments[last] is _NO_CASE:
            seq, _, revision = self._change(last)[:3]
        case = self._case(seq)
        place = min(self._chain(id)) if case.revision else seq
        return Entry(case, self._standing(last), revision or case.revision, place)

    def _case(self, seq: int) -> CaseAssigned:
        record = self._bytes[self._ends[seq - 1] : self._ends[seq]]
        details = self._details.get(seq, NO_DETAILS)
        return case_in(record, self._ids[seq], self._segments[seq], details, seq)

    def _change(self, seq: int) -> tuple[Any, ...]:
        return _CHANGE.unpack_from(self._bytes, self._ends[seq - 1])

    def _standing(self, seq: int) -> Standing:
        if self._segments[seq] is not _NO_CASE:
            return PENDING
        return standing_of(*self._change(seq)[3:-1])

    def _columns(self, seqs: list[int]) -> EventColumns:
        """Of events of cases."""
        events, own = EventColumns.of_cases(len(seqs)), np.array(seqs, np.int64)
        steps = events.steps
        steps["is_case"], steps["seq"], steps["case_seq"] = self._are_cases(own), own, own
        at = np.flatnonzero(~steps["is_case"])
        changes = self._records(own[at], _CHANGES)
        follows = ~self._are_cases(changes["previous"])
        earlier = self._records(changes["previous"][follows], _CHANGES)
        steps["case_seq"][at], events.standings["status"][at] = changes["case_seq"], IS_PENDING
        for name in _STANDING:
            events.standings[name][at, AFTER] = changes[name]
            events.standings[name][at[follows], BEFORE] = earlier[name]
        cases = self._records(steps["case_seq"], CaseNumbers.dtype)
        places = steps["case_seq"].tolist()
        found = objects(map(self._details.get, places, itertools.repeat(NO_DETAILS)), len(places))
        details = {
            name: objects(map(operator.itemgetter(_DETAILS.index(name)), found), len(places))
            for name in ("features", "context", "eligible", "person", "revision", "holdout", "rank")
        }
        steps["revision"] = steps["assigned"] = details.pop("revision")
        steps["revision"][at] = changes["revision"]
        steps["holdout"], ranks = [it or 0 for it in details.pop("holdout")], details.pop("rank")
        steps["rank"] = np.where(is_none(ranks), cases["position"], ranks)
        for name, column in ("id", self._ids), ("segment", self._segments):
            details[name] = objects(map(column.__getitem__, places), len(places))
        return events._replace(cases=cases, details=details)

    def _are_cases(self, seqs: Integers) -> Booleans:
        return np.array([self._segments[seq] is not _NO_CASE for seq in seqs.tolist()], bool)

    def _records(self, seqs: Integers, dtype: np.dtype[Any]) -> Records:
        """The start of each of these events' bytes."""
        starts, size = map(self._ends.__getitem__, (seqs - 1).tolist()), dtype.itemsize
        return np.frombuffer(
            bytearray().join([self._bytes[it : it + size] for it in starts]), dtype
        )
