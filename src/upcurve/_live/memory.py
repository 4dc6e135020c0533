"""A ledger in memory.

Events are packed into byte arrays: as objects they would take three times the room, and the garbage
collector would go through them again and again.
"""

import bisect
import contextlib
import math
import struct
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from time import time
from typing import cast

import numpy as np

from upcurve._engine.steps import NO_ARM
from upcurve._live.events import (
    EVERY,
    PENDING,
    STATUSES,
    Decision,
    Entry,
    Every,
    Made,
    SegmentName,
    Settled,
    Standing,
    Status,
    as_key,
)
from upcurve._live.kernels import HEAR
from upcurve._live.ledger import PAGE, Asked, Ledger
from upcurve._live.roster import Roster
from upcurve._live.segment import NO_FEATURES, Segment
from upcurve._live.spec import Spec
from upcurve.policies._runtime import unusable_scores

# Arm, pull, experience, case type, newcomer, mark; then chosen, probability, least probability,
# threshold, time and number. NaN stands for None.
_CASE = struct.Struct("<iqdi?q?ddddq")
_CASE_START = struct.Struct("<iqdi?q")
# The case's index, its previous change, the status and the outcome.
_CHANGE = struct.Struct("<qqBd")
_NO_CHANGE = -1
_FINAL = STATUSES.index("final")

_pack_case, _pack_change, _read_start = _CASE.pack, _CHANGE.pack, _CASE_START.unpack_from
_CASE_SIZE, _CHANGE_SIZE = _CASE.size, _CHANGE.size
_new_tuple = tuple.__new__


class MemoryLedger(Ledger):
    def __init__(self, spec: Spec, cache_bytes: int) -> None:
        super().__init__(spec, cache_bytes)
        # One item for each case, in order. A case exists once its id is in `_indices`.
        self._cases = bytearray()
        self._ids: list[str] = []
        self._segment_of: list[SegmentName] = []
        self._last_change = array("q")
        self._indices: dict[str, int] = {}
        self._features: dict[int, bytes] = {}
        self._person_of: dict[int, str | int] = {}
        self._cases_of: dict[tuple[SegmentName, str | int], list[int]] = {}
        self._changes = bytearray()
        # A segment's events in order: a case's index, or the complement of a change's.
        self._events: dict[SegmentName, array[int]] = {}
        self._arm_events = 0

    def decide_quickly(self, id: str | None, name: SegmentName, asked: Asked) -> Decision | None:
        with self.lock:
            segments, indices = self.segments, self._indices
            segment = segments.by_name.get(None) if name is None else segments.use(name)
            if segment is None or segment.serial >= segment.capacity or self.closed:
                return None
            number, index, draws = segment.serial, len(indices), self.extra_draws
            if (id := id or f"{segment.id_prefix}{number}") in indices:
                return None
            question = (asked is None and self.plain) or self.question(asked)
            eligible, count, kind, context, level = question
            if (segment.features or asked) and context.shape[1] != segment.features:
                segment.check_width(context.shape[1])
            try:
                arm, pull, experience, mark, chance, least = segment.run_decide(
                    segment.handle, eligible, count, kind, context, level, True, draws, False
                )
                if arm == NO_ARM:
                    raise unusable_scores(segment.policy)
                segment.serial = number + 1
                at = time()
                self._cases += _pack_case(
                    arm, pull, experience, kind, True, mark, True, chance, least, level, at, number
                )
                if segment.features:
                    self._features[index] = context[arm].tobytes()
                self._ids.append(id)
                self._segment_of.append(segment.name)
                self._last_change.append(_NO_CHANGE)
                self._events[name].append(index)
                indices[id] = index
            except BaseException:
                self._cut(index, len(self._changes) // _CHANGE_SIZE, name)
                raise
            shown = chance if self.knows_chances else None
            return _new_tuple(Decision, (id, self.roster.names[arm], shown))

    def observe_quickly(self, id: str, outcome: float) -> bool:
        with self.lock:
            index = self._indices.get(id)
            if index is None or self._last_change[index] != _NO_CHANGE or self.closed:
                return False
            name = self._segment_of[index]
            segment = self.segments.by_name.get(name)
            if segment is None:
                return False
            arm, pull, experience, kind, new, mark = _read_start(self._cases, index * _CASE_SIZE)
            row = np.frombuffer(self._features[index]) if segment.features else NO_FEATURES
            handle, change = segment.handle, len(self._changes) // _CHANGE_SIZE
            try:
                segment.run_update(
                    handle, HEAR, arm, pull, experience, kind, row, new, mark, outcome, False, 1.0
                )
                self._changes += _pack_change(index, _NO_CHANGE, _FINAL, outcome)
                self._events[name].append(~change)
                self._last_change[index] = change
            except BaseException:
                self._cut(len(self._indices), change, name)
                raise
            return True

    @property
    def size(self) -> int:
        return len(self._indices) + len(self._changes) // _CHANGE_SIZE + self._arm_events

    def find(self, id: str) -> Entry | None:
        index = self._indices.get(id)
        return None if index is None else self._entry(index)

    def last_case_of(self, name: SegmentName, person: str | int) -> Made | None:
        indices = self._cases_of.get((name, person))
        return self._made(indices[-1]) if indices else None

    def cases(self, name: SegmentName | Every, after: int, limit: int) -> list[Entry]:
        indices = self._case_indices(name)
        start = bisect.bisect_left(indices, after)
        return [self._entry(int(index)) for index in indices[start : start + limit]]

    def newest_cases(self, name: SegmentName | Every, limit: int) -> list[Entry]:
        return [self._entry(int(index)) for index in self._case_indices(name)[::-1][:limit][::-1]]

    def segment_names(self, after: SegmentName, limit: int) -> list[str | int]:
        start = "" if after is None else as_key(after)
        names = [name for name in self._events if name is not None and as_key(name) > start]
        return sorted(names, key=as_key)[:limit]

    def totals(self) -> Counter[tuple[int, Status]]:
        entries = map(self._entry, range(len(self._ids)))
        return Counter((entry.case.arm, entry.standing.status) for entry in entries)

    def open_cases(self, until: float) -> Iterator[list[Entry]]:
        changes = np.array(self._last_change)
        statuses = np.frombuffer(bytes(self._changes), np.uint8)[16::_CHANGE_SIZE]
        is_open = np.append(statuses == STATUSES.index("provisional"), True)[changes]
        indices = np.flatnonzero(is_open).tolist()
        for start in range(0, len(indices), PAGE):
            entries = map(self._entry, indices[start : start + PAGE])
            yield [entry for entry in entries if entry.case.at <= until]

    def add_case(self, made: Made) -> int:
        index = len(self._indices)
        numbers = made.probability, made.least_probability, made.threshold
        self._cases += _pack_case(
            *made[2:6],
            *made[7:10],
            *(math.nan if number is None else number for number in numbers),
            made.at,
            made.number,
        )
        self._ids.append(made.id)
        self._segment_of.append(made.segment)
        self._last_change.append(_NO_CHANGE)
        if len(made.features):
            self._features[index] = made.features.tobytes()
        if made.person is not None:
            self._person_of[index] = made.person
            self._cases_of.setdefault((made.segment, made.person), []).append(index)
        self._events.setdefault(made.segment, array("q")).append(index)
        self._indices[made.id] = index
        return index + 1

    def add_standing(self, entry: Entry, after: Standing) -> None:
        index, change = entry.place - 1, len(self._changes) // _CHANGE_SIZE
        outcome = math.nan if after.outcome is None else after.outcome
        status = STATUSES.index(after.status)
        self._changes += _pack_change(index, self._last_change[index], status, outcome)
        self._events[entry.case.segment].append(~change)
        self._last_change[index] = change

    def add_arm_event(self, roster: Roster, arm: int) -> None:
        self._arm_events += 1

    @contextlib.contextmanager
    def _transaction(self, writing: bool) -> Iterator[None]:
        cases, changes = len(self._indices), len(self._changes) // _CHANGE_SIZE
        roster, arm_events = self.roster, self._arm_events
        try:
            yield
        except BaseException:
            self._cut(cases, changes)
            self.change_roster(roster)
            self._arm_events = arm_events
            raise

    def _rebuild(self, name: SegmentName, features: int, room: int) -> Segment:
        indices = self._case_indices(name)
        if len(indices):
            features = len(self._made(int(indices[0])).features)
        segment = Segment(self.roster, name, features, len(indices) + room)
        for event in self._events.get(name, ()):
            if event >= 0:
                segment.apply(self._made(event))
            else:
                index, previous, _, _ = _CHANGE.unpack_from(self._changes, ~event * _CHANGE_SIZE)
                before, after = self._standing(previous), self._standing(~event)
                segment.apply(Settled(self._made(index), before, after))
        return segment

    def _cut(self, cases: int, changes: int, *failed: SegmentName) -> None:
        """Keep only this many cases and changes, even if the last was left half written."""
        names = {*failed, *self._segment_of[cases:]}
        undone = _CHANGE.iter_unpack(self._changes[changes * _CHANGE_SIZE :])
        for index, previous, _, _ in reversed(list(undone)):
            self._last_change[index] = previous
            names.add(self._segment_of[index])
        for index, id in enumerate(self._ids[cases:], cases):
            self._indices.pop(id, None)
            if (person := self._person_of.pop(index, None)) is not None:
                theirs = self._cases_of.get((self._segment_of[index], person), [])
                del theirs[bisect.bisect_left(theirs, cases) :]
        while self._features and next(reversed(self._features)) >= cases:
            self._features.popitem()
        for name in names:
            self.forget(name)
            events = self._events.get(name, array("q"))
            while events and not ~changes < events[-1] < cases:
                events.pop()
            if not events:
                self._events.pop(name, None)
        del self._ids[cases:], self._segment_of[cases:], self._last_change[cases:]
        del self._cases[cases * _CASE_SIZE :], self._changes[changes * _CHANGE_SIZE :]

    def _case_indices(self, name: SegmentName | Every) -> Sequence[int]:
        if name is EVERY:
            return range(len(self._ids))
        events = np.array(self._events.get(name, ()), np.int64)
        return cast(Sequence[int], events[events >= 0])

    def _entry(self, index: int) -> Entry:
        return Entry(self._made(index), self._standing(self._last_change[index]), index + 1)

    def _made(self, index: int) -> Made:
        fields = _CASE.unpack_from(self._cases, index * _CASE_SIZE)
        chosen, chance, least, threshold, at, number = fields[6:]
        features, known = self._features.get(index), chosen and self.knows_chances
        return Made._make(
            (
                self._ids[index],
                self._segment_of[index],
                *fields[:4],
                NO_FEATURES if features is None else np.frombuffer(features),
                *fields[4:7],
                chance if known else None,
                least if known else None,
                self._person_of.get(index),
                None if math.isnan(threshold) else threshold,
                at,
                number,
            )
        )

    def _standing(self, change: int) -> Standing:
        if change == _NO_CHANGE:
            return PENDING
        _, _, status, outcome = _CHANGE.unpack_from(self._changes, change * _CHANGE_SIZE)
        return Standing(STATUSES[status], None if math.isnan(outcome) else outcome)
