"""How a ledger in memory holds its events.

Events are packed into bytes: as objects they would take three times the room, and the garbage
collector would go through them again and again.
"""

import itertools
import operator
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from time import time
from typing import Any

import numpy as np

from upcurve._arrays import Booleans, Integers
from upcurve._compile.records import Records
from upcurve._live.learning.columns import EventColumns, Objects, is_none, objects
from upcurve._live.learning.pool import split
from upcurve._live.learning.records import (
    AFTER,
    BEFORE,
    CASE,
    IS_PENDING,
    CaseNumbers,
    case_in,
    numbers_of,
    record_of,
    standing_of,
)
from upcurve._live.ledger.base import Ledger, Waiting
from upcurve._live.ledger.events import (
    NO_DETAILS,
    OPEN_STATUSES,
    PENDING,
    CaseAssigned,
    Details,
    Entry,
    Event,
    OutcomeChanged,
    SegmentName,
    Standing,
)
from upcurve._live.spec import Spec

# The `seq` of the case and of its last event, the revision, a `Standing`, and when it was written.
CHANGE_RECORD = struct.Struct("=qqiBdbd?d")
_STANDING = "status", "outcome", "left", "at", "timed"
_CHANGE_FIELDS = "case_seq", "previous", "revision", *_STANDING, "written"
_CHANGES = np.dtype(list(zip(_CHANGE_FIELDS, CHANGE_RECORD.format[1:], strict=True)))
_DETAILS = CaseAssigned._fields[-1 - len(NO_DETAILS) : -1]
# In place of a segment, for an event that is no `CaseAssigned`.
NO_CASE: Any = object()


class PackedEvents(Ledger):
    def __init__(self, spec: Spec, cache_bytes: int) -> None:
        super().__init__(spec, cache_bytes)
        # By `seq`. An event of the bandit has no id, and nor has one that was erased.
        self._ids: list[str] = [""]
        self._segments: list[SegmentName] = [NO_CASE]
        self._ends, self._bytes = array("Q", [0]), bytearray()
        # A case's details, an outcome's actor, or an event of the bandit.
        self._details: dict[int, Any] = {}
        self._last_of: dict[str, int] = {}
        self._seqs_of: defaultdict[SegmentName, array[int]] = defaultdict(lambda: array("Q"))
        self._ids_of: defaultdict[str | int, list[str]] = defaultdict(list)
        # In order, the cases that may await an outcome among the first so many events.
        self._waiting: tuple[list[Waiting], int] = [], 0

    def append(self, event: Event) -> None:
        # A copy keeps the gaps that erasures left.
        while self.size + 1 < event.seq:
            self._append(b"", "", NO_CASE, None)
        if isinstance(event, CaseAssigned):
            record, details = record_of(event)
            self.append_case(record, event.id, event.segment, details)
        elif isinstance(event, OutcomeChanged):
            case, status = event.case, event.after.status
            chain = case.seq, self._last_of[case.id], event.revision
            change = CHANGE_RECORD.pack(*chain, *numbers_of(event.after), event.written)
            self._append(change, case.id, case.segment, event.actor)
            if status in OPEN_STATUSES and event.before.status not in OPEN_STATUSES:
                self._waiting = [], 0
        else:
            self._append(b"", "", NO_CASE, event)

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
        self._segments += np.where(is_case, events.details["segment"], NO_CASE).tolist()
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
        return objects(split(changes, CHANGE_RECORD.size), events.size)

    def _append(self, record: bytes, id: str, name: SegmentName, detail: object) -> None:
        seq = self.size + 1
        self._ids.append(id)
        self._segments.append(NO_CASE)
        self._bytes += record
        self._ends.append(len(self._bytes))
        if detail is not None:
            self._details[seq] = detail
        if id:
            self._seqs_of[name].append(seq)
            self._last_of[id] = seq
        self.size = seq

    def _previous(self, seq: int) -> int:
        """The same case's event before this one; 0 for its first, and −1 for no case's."""
        if self._segments[seq] is NO_CASE:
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
        if self._segments[seq] is not NO_CASE:
            return self._case(seq)
        case, previous, revision, *_, written = self._change(seq)
        change = self._case(case), self._standing(previous), self._standing(seq), revision
        return OutcomeChanged(*change, seq, written, self._details.get(seq))

    def _entry(self, id: str) -> Entry:
        last = seq = self._last_of[id]
        revision = None
        if self._segments[last] is NO_CASE:
            seq, _, revision = self._change(last)[:3]
        case = self._case(seq)
        place = min(self._chain(id)) if case.revision else seq
        return Entry(case, self._standing(last), revision or case.revision, place)

    def _case(self, seq: int) -> CaseAssigned:
        record = self._bytes[self._ends[seq - 1] : self._ends[seq]]
        details = self._details.get(seq, NO_DETAILS)
        return case_in(record, self._ids[seq], self._segments[seq], details, seq)

    def _change(self, seq: int) -> tuple[Any, ...]:
        return CHANGE_RECORD.unpack_from(self._bytes, self._ends[seq - 1])

    def _standing(self, seq: int) -> Standing:
        if self._segments[seq] is not NO_CASE:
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
        return np.array([self._segments[seq] is not NO_CASE for seq in seqs.tolist()], bool)

    def _records(self, seqs: Integers, dtype: np.dtype[Any]) -> Records:
        """The start of each of these events' bytes."""
        starts, size = map(self._ends.__getitem__, (seqs - 1).tolist()), dtype.itemsize
        return np.frombuffer(
            bytearray().join([self._bytes[it : it + size] for it in starts]), dtype
        )
