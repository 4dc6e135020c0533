"""A ledger in memory.

Events are packed into byte arrays: as objects they would take three times the room, and the garbage
collector would go through them again and again. A learner in the cache is always up to date.
"""

import bisect
import heapq
import itertools
import math
import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from time import time
from typing import Any

import numpy as np

from upcurve._engine.protocol import NO_ARM
from upcurve._live.arguments import NO_FEATURES, Asked, checked_question, packed_arms
from upcurve._live.events import (
    EVERY,
    OPEN_STATUSES,
    PENDING,
    STATUSES,
    BanditEvent,
    CaseAssigned,
    CaseEvent,
    Decision,
    Entry,
    Event,
    OutcomeChanged,
    Scope,
    SegmentName,
    Standing,
    Values,
    as_key,
)
from upcurve._live.kernels import HEAR
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.totals import Move, Totals
from upcurve._live.spec import Spec
from upcurve.policies._runtime import unusable_scores

# Arm, pull, experience, mark, case type, newcomer, position and seq; then chosen, probability,
# least probability, threshold, time and number. NaN stands for None.
_CASE = struct.Struct("<iqdqi?iq?ddddq")
_CASE_START = struct.Struct("<iqdqi?iq")
# The case's index, its previous change, the revision, the status, the outcome and `left`.
_CHANGE = struct.Struct("<qqiBd?")
# Changes are numbered from 1. Arrays are unsigned, since those take a number faster.
_NO_CHANGE = 0
# In place of a case's index: an event of the bandit, or none at all. Changes follow it.
_OTHER = 2**62
_FINAL = STATUSES.index("final")

_pack_case, _pack_change, _read_start = _CASE.pack, _CHANGE.pack, _CASE_START.unpack_from
_CASE_SIZE, _CHANGE_SIZE = _CASE.size, _CHANGE.size
_new_tuple = tuple.__new__


# What only some cases have: features, context, eligible arms, person and slate. The garbage
# collector soon stops tracking a plain tuple of such values, but never a NamedTuple.
_Extras = tuple[bytes, Values | None, bytes | None, str | int | None, str | None]
_NO_EXTRAS: _Extras = b"", None, None, None, None


class MemoryLedger(Ledger):
    def __init__(self, spec: Spec, cache_bytes: int) -> None:
        super().__init__(spec, cache_bytes)
        # One item for each event: a case's index, or `_OTHER` plus a change's number.
        self._order = array("Q")
        # One item for each case. An erased one's id is empty.
        self._cases = bytearray()
        self._ids: list[str] = []
        self._segment_of: list[SegmentName] = []
        self._last_change = array("Q")
        self._extras: dict[int, _Extras] = {}
        self._changes_made = bytearray()
        self._bandit_events: dict[int, BanditEvent] = {}
        self._indices: dict[str, int] = {}
        self._seqs_of: dict[SegmentName, array[int]] = {}
        self._cases_of: dict[str | int, list[int]] = {}
        # The time and index of each open case among the first so many.
        self._due: tuple[list[tuple[float, int]], int] = [], 0

    def decide_quickly(self, id: str | None, name: SegmentName, asked: Asked) -> Decision | None:
        with self.lock:
            roster, cache, indices = self.roster, self.learners, self._indices
            if roster.pooled:
                learner = cache.by_key.get(EVERY)
            else:
                learner = cache.by_key.get(None) if name is None else cache.use(name)
            if learner is None or learner.roster is not roster or self._undo or self.closed:
                return None
            question = (asked is None and roster.plain) or checked_question(roster, asked)
            eligible, count, narrowed, kind, matrix, level, values, columns = question
            if columns or (roster.width is None and matrix.shape[1] != learner.width):
                return None
            if not learner.is_sound or learner.serial >= learner.capacity:
                return None
            if roster.pooled:
                learner.enter(name)
            number, index, seq = learner.serial, len(self._ids), len(self._order) + 1
            if (id := id or f"{learner.id_prefix}{number}") in indices:
                return None
            changes = len(self._changes_made)
            try:
                # fmt: off
                arm, pull, experience, mark, chance, least = learner.run_decide(
                    learner.handle, learner.key, eligible, count, narrowed, kind, matrix, level,
                    True, 0, roster.extra_draws, False,
                )
                if arm == NO_ARM:
                    raise unusable_scores(learner.policy)
                learner.serial, learner.seq = number + 1, seq
                if not roster.knows_chances:
                    chance = least = math.nan
                self._cases += _pack_case(
                    arm, pull, experience, mark, kind, True, 0, seq,
                    True, chance, least, level, time(), number,
                )
                # fmt: on
                self._ids.append(id)
                self._segment_of.append(learner.name)
                self._last_change.append(_NO_CHANGE)
                if narrowed or values or learner.width:
                    row = b"" if values else matrix[arm].tobytes()
                    offered = packed_arms(eligible) if narrowed else None
                    self._extras[index] = row, values, offered, None, None
                if (seqs := self._seqs_of.get(name)) is None:
                    seqs = self._seqs_of[name] = array("Q")
                seqs.append(seq)
                self._order.append(index)
                indices[id] = index
            except BaseException:
                learner.is_sound = False
                self._rewind((seq - 1, index, changes), name)
                raise
            shown = chance if roster.knows_chances else None
            return _new_tuple(Decision, (id, roster.names[arm], shown))

    def observe_quickly(self, id: str, outcome: float) -> bool:
        with self.lock:
            index, roster = self._indices.get(id), self.roster
            if index is None or self._last_change[index] != _NO_CHANGE or self._undo or self.closed:
                return False
            name = self._segment_of[index]
            learner = self.learners.by_key.get(EVERY if roster.pooled else name)
            if learner is None or learner.roster is not roster or not learner.is_sound:
                return False
            arm, pull, experience, mark, kind, new, place, its_seq = _read_start(
                self._cases, index * _CASE_SIZE
            )
            if not roster.lowest <= outcome <= roster.highest or (
                learner.rederived_seqs and its_seq <= learner.rederived_seqs[-1]
            ):
                return False
            row = NO_FEATURES
            if learner.width:
                features, values = self._extras[index][:2]
                row = roster.row_of(values) if values else np.frombuffer(features).copy()
            if roster.pooled:
                learner.enter(name)
            seq, changes = len(self._order) + 1, len(self._changes_made)
            try:
                # fmt: off
                learner.run_update(
                    learner.handle, HEAR, arm, pull, experience, mark, kind, row, new, place,
                    float(outcome), 1.0,
                )
                # fmt: on
                learner.seq = seq
                self._changes_made += _pack_change(index, _NO_CHANGE, 1, _FINAL, outcome, False)
                self._seqs_of[name].append(seq)
                self._order.append(_OTHER + (change := changes // _CHANGE_SIZE + 1))
                self._last_change[index] = change
            except BaseException:
                learner.is_sound = False
                self._rewind((seq - 1, len(self._ids), changes), name)
                raise
            return True

    @property
    def size(self) -> int:
        return len(self._order)

    def find(self, id: str) -> Entry | None:
        index = self._indices.get(id)
        return None if index is None or not self._ids[index] else self._entry(index)

    def last_case_of(self, name: SegmentName, person: str | int) -> CaseAssigned | None:
        for index in reversed(self._cases_of.get(person, ())):
            if self._ids[index] and self._segment_of[index] == name:
                return self._case(index)
        return None

    def cases_of(self, person: str | int) -> list[Entry]:
        return [self._entry(index) for index in self._cases_of.get(person, ()) if self._ids[index]]

    def cases(self, scope: Scope, after: int, limit: int) -> list[Entry]:
        return self._first_entries(self._seqs(scope, after), limit)

    def newest_cases(self, scope: Scope, limit: int) -> list[Entry]:
        seqs = range(1, self.size + 1) if scope is EVERY else self._seqs_of.get(scope, ())
        return self._first_entries(reversed(seqs), limit)[::-1]

    def due_cases(self, until: float, limit: int) -> list[Entry]:
        # It is put back only once it is whole, and `_rewind` starts it afresh.
        (heap, known), self._due = self._due, ([], 0)
        for index in range(known, len(self._ids)):
            if self._is_open(index):
                heapq.heappush(heap, (self._case(index).at, index))
        due: list[Entry] = []
        while heap and heap[0][0] <= until and len(due) < limit:
            if self._is_open(index := heapq.heappop(heap)[1]):
                due.append(self._entry(index))
        self._changes += bool(due)
        self._due = heap, len(self._ids)
        return due

    def events(self, scope: Scope, after: int, limit: int) -> Sequence[Event]:
        found = map(self._event, self._seqs(scope, after))
        return list(itertools.islice((event for event in found if event is not None), limit))

    def segment_names(self, after: SegmentName, limit: int) -> list[str | int]:
        start = "" if after is None else as_key(after)
        names = [name for name in self._seqs_of if name is not None and as_key(name) > start]
        return sorted(names, key=as_key)[:limit]

    def moves(self, after: int, until: int) -> Iterable[Move]:
        for event in map(self._event, range(after + 1, until + 1)):
            if isinstance(event, CaseAssigned):
                yield Move(event.arm, None, "pending", 1, 0, 0)
            elif isinstance(event, OutcomeChanged):
                (was, old, _), (now, new, _) = event.before, event.after
                yield Move(event.case.arm, was, now, 1, old or 0, new or 0)

    def saved_scopes(self) -> list[Scope]:
        return [key for key in self.learners.by_key if not isinstance(key, tuple)]

    def remove(self, entries: Sequence[Entry]) -> None:
        indices = [self._order[entry.case.seq - 1] for entry in entries]
        for index, (case, _, _) in zip(indices, entries, strict=True):
            self._ids[index] = ""
            del self._indices[case.id]
            self._segment_of[index] = None
            self._extras.pop(index, None)
        for person in {entry.case.person for entry in entries}:
            if person is not None:
                self._cases_of[person] = [at for at in self._cases_of[person] if self._ids[at]]
                if not self._cases_of[person]:
                    del self._cases_of[person]
        for name in {entry.case.segment for entry in entries}:
            kept = [seq for seq in self._seqs_of[name] if self._ids[self._index_at(seq)]]
            self._seqs_of[name] = array("Q", kept)
            if not kept:
                del self._seqs_of[name]

    def __getstate__(self) -> tuple[Spec, int, list[Event]]:
        """The events alone: a pickle holds nothing of what was erased, and no compiled code."""
        events = self.read(lambda: list(self.events(EVERY, 0, self.size)))
        return self.first_roster.spec, self.learners.most_bytes, events

    def __setstate__(self, state: tuple[Spec, int, list[Event]]) -> None:
        MemoryLedger.__init__(self, *state[:2])
        roster = self.roster.after([it for it in state[2] if not isinstance(it, CaseEvent)])
        self.write(lambda: self.take_copy(state[2], roster))

    def _append(self, event: Event) -> None:
        # A copy keeps the gaps that erasures left.
        self._order.extend([_OTHER] * (event.seq - self.size - 1))
        if isinstance(event, CaseAssigned):
            self._add_case(event)
        elif isinstance(event, OutcomeChanged):
            index, (status, outcome, left) = self._indices[event.case.id], event.after
            change, value = len(self._changes_made) // _CHANGE_SIZE + 1, _or_nan(outcome)
            self._changes_made += _pack_change(
                index, self._last_change[index], event.revision, STATUSES.index(status), value, left
            )
            self._seqs_of[event.case.segment].append(event.seq)
            self._order.append(_OTHER + change)
            self._last_change[index] = change
        else:
            self._bandit_events[event.seq] = event
            self._order.append(_OTHER)

    def _add_case(self, case: CaseAssigned) -> None:
        index = len(self._ids)
        self._cases += _pack_case(
            *(case.arm, case.pull, case.experience, case.mark, case.case_type, case.newcomer),
            *(case.position, case.seq, case.chosen),
            *map(_or_nan, (case.probability, case.least_probability, case.threshold)),
            *(case.at, case.number),
        )
        self._ids.append(case.id)
        self._segment_of.append(case.segment)
        self._last_change.append(_NO_CHANGE)
        extras = case.features.tobytes(), case.context, case.eligible, case.person, case.slate
        if extras != _NO_EXTRAS:
            self._extras[index] = extras
        if case.person is not None:
            self._cases_of.setdefault(case.person, []).append(index)
        self._seqs_of.setdefault(case.segment, array("Q")).append(case.seq)
        self._order.append(index)
        self._indices[case.id] = index

    def _checkpoint(self) -> tuple[int, int, int]:
        return len(self._order), len(self._ids), len(self._changes_made)

    def _rewind(self, checkpoint: Any, *failed: SegmentName) -> None:
        """It also takes back an event that was left half written."""
        size, cases, changes = checkpoint
        names = {*failed, *self._segment_of[cases:]}
        for index, previous, *_ in reversed(
            list(_CHANGE.iter_unpack(self._changes_made[changes:]))
        ):
            self._last_change[index] = previous
            names.add(self._segment_of[index])
        for index, id in enumerate(self._ids[cases:], cases):
            self._indices.pop(id, None)
            _, _, _, person, _ = self._extras.pop(index, _NO_EXTRAS)
            if person is not None:
                theirs = self._cases_of.get(person, [])
                del theirs[bisect.bisect_left(theirs, cases) :]
        for name in names:
            seqs = self._seqs_of.get(name, array("Q"))
            del seqs[bisect.bisect_right(seqs, size) :]
            if not seqs:
                self._seqs_of.pop(name, None)
        while self._bandit_events and next(reversed(self._bandit_events)) > size:
            self._bandit_events.popitem()
        del self._ids[cases:], self._segment_of[cases:], self._last_change[cases:]
        del self._cases[cases * _CASE_SIZE :], self._changes_made[changes:], self._order[size:]
        self._due, self.totals = ([], 0), Totals()

    def _last_seq(self, scope: Scope) -> int:
        return self.size if scope is EVERY else self._seqs_of.get(scope, (0,))[-1]

    def _seqs(self, scope: Scope, after: int) -> Iterator[int]:
        seqs = range(1, self.size + 1) if scope is EVERY else self._seqs_of.get(scope, ())
        return (seqs[place] for place in range(bisect.bisect_right(seqs, after), len(seqs)))

    def _first_entries(self, seqs: Iterable[int], limit: int) -> list[Entry]:
        codes = (self._order[seq - 1] for seq in seqs)
        indices = (code for code in codes if code < _OTHER and self._ids[code])
        return list(map(self._entry, itertools.islice(indices, limit)))

    def _index_at(self, seq: int) -> int:
        code = self._order[seq - 1]
        return code if code <= _OTHER else int(self._change(code - _OTHER)[0])

    def _event(self, seq: int) -> Event | None:
        code = self._order[seq - 1]
        if code == _OTHER:
            return self._bandit_events.get(seq)
        if code < _OTHER:
            return self._case(code) if self._ids[code] else None
        index, previous, revision = self._change(code - _OTHER)[:3]
        if not self._ids[index]:
            return None
        before, after = self._standing(previous), self._standing(code - _OTHER)
        return OutcomeChanged(self._case(index), before, after, revision, seq)

    def _is_open(self, index: int) -> bool:
        status = self._standing(self._last_change[index]).status
        return bool(self._ids[index]) and status in OPEN_STATUSES

    def _entry(self, index: int) -> Entry:
        change = self._last_change[index]
        revision = 0 if change == _NO_CHANGE else self._change(change)[2]
        return Entry(self._case(index), self._standing(change), revision)

    def _case(self, index: int) -> CaseAssigned:
        fields = _CASE.unpack_from(self._cases, index * _CASE_SIZE)
        arm, pull, experience, mark, kind, newcomer, position, seq, chosen = fields[:9]
        chance, least, threshold = (None if math.isnan(it) else it for it in fields[9:12])
        features, context, eligible, person, slate = self._extras.get(index, _NO_EXTRAS)
        row = np.frombuffer(features).copy() if features else NO_FEATURES
        who, when = (self._ids[index], self._segment_of[index]), fields[12:]
        engine = arm, pull, experience, kind, row, newcomer, mark
        asked = person, threshold, *when, context, eligible, slate, position
        return CaseAssigned._make((*who, *engine, chosen, chance, least, *asked, seq))

    def _change(self, change: int) -> tuple[Any, ...]:
        return _CHANGE.unpack_from(self._changes_made, (change - 1) * _CHANGE_SIZE)

    def _standing(self, change: int) -> Standing:
        if change == _NO_CHANGE:
            return PENDING
        status, outcome, left = self._change(change)[3:]
        return Standing(STATUSES[status], None if math.isnan(outcome) else outcome, left)


def _or_nan(number: float | None) -> float:
    return math.nan if number is None else number
