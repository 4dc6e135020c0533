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
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from time import time
from typing import Any

import numpy as np

from upcurve._engine.protocol import DUE
from upcurve._live.arguments import NO_FEATURES, Asked, checked_question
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
    Status,
    Values,
    as_key,
)
from upcurve._live.kernels import HEAR
from upcurve._live.learner import Learner
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.totals import Move, Totals
from upcurve._live.records import CASE, CaseNumbers, bytes_of
from upcurve._live.spec import Spec
from upcurve.policies._runtime import unusable_scores

# The case's index, its previous change, the revision, the status, and the rest of a `Standing`.
_CHANGE = struct.Struct("<qqiBd?d?")
# Changes are numbered from 1. Arrays are unsigned, since those take a number faster.
_NO_CHANGE = 0
# In place of a case's index: an event of the bandit, or none at all. Changes follow it.
_OTHER = 2**62
# This plus a case's index numbers its first change, if that is a final outcome and no more. Such a
# change takes no room but the case's own `outcome`.
_PLAIN = 2**61
_FINAL = STATUSES.index("final")
_FIRST_ROOM = 16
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
        self._cases = CaseNumbers.zeros(_FIRST_ROOM)
        self._case_bytes = bytes_of(self._cases)
        # One item for each case. An erased one's id is empty.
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
        # The learner of the last quick call since a turn. All events from `_streak_start` on are of
        # its segment, and are not in `_seqs_of` yet.
        self._in_hand: Learner | None = None
        self._streak_start = 0

    def decide_quickly(self, id: str | None, name: SegmentName, asked: Asked) -> Decision | None:
        with self.lock:
            learner, roster = self._in_hand, self.roster
            if learner is None or name != learner.name or not learner.is_sound:
                learner = self._take_in_hand(name)
            # A repeat gets its first answer, even if its arguments would now be refused.
            if learner is None or (id and id in self._indices):
                return None
            question = (asked is None and roster.plain) or checked_question(roster, asked)
            eligible, matrix, terms, values, columns = question
            if columns or (roster.width is None and matrix.shape[1] != learner.width):
                return None
            # Reading a caller's lazy arguments may have called the bandit.
            if self._in_hand is not learner:
                return None
            number, index, seq = learner.serial, len(self._ids), len(self._order) + 1
            id = id or f"{learner.id_prefix}{number}"
            if id in self._indices or number >= learner.capacity:
                return None
            if terms != learner.terms:
                learner.expect(question)
            if index == len(self._cases):
                self._grow()
            try:
                decide, handle = learner.run_decide, learner.handle
                arm, chance = decide(
                    handle, learner.key, eligible, matrix, self._cases, index, seq, time()
                )
                if arm < 0:
                    if arm == DUE:
                        return None
                    raise unusable_scores(learner.policy)
                learner.serial, learner.seq = number + 1, seq
                self._ids.append(id)
                self._segment_of.append(learner.name)
                self._last_change.append(_NO_CHANGE)
                if terms[1] or values or learner.width:
                    row = b"" if values else matrix[arm].tobytes()
                    self._extras[index] = row, values, question.offered, None, None
                self._order.append(index)
                self._indices[id] = index
            except BaseException:
                learner.is_sound = False
                self._rewind((seq - 1, index, len(self._changes_made)))
                raise
            shown = chance if roster.knows_chances else None
            return _new_tuple(Decision, (id, roster.names[arm], shown))

    def observe_quickly(self, id: str, outcome: float) -> bool:
        with self.lock:
            index, learner, roster = self._indices.get(id), self._in_hand, self.roster
            if index is None or self._last_change[index] != _NO_CHANGE:
                return False
            if learner is None or self._segment_of[index] != learner.name or not learner.is_sound:
                learner = self._take_in_hand(self._segment_of[index])
                if learner is None:
                    return False
            if not roster.lowest <= outcome <= roster.highest or (
                learner.rederived_seqs and self._cases[index]["seq"] <= learner.rederived_seqs[-1]
            ):
                return False
            row = NO_FEATURES
            if learner.width:
                features, values, _, _, _ = self._extras[index]
                row = roster.row_of(values) if values else np.frombuffer(features).copy()
            seq, change = len(self._order) + 1, _PLAIN + index
            try:
                update = learner.run_update
                update(
                    learner.handle, HEAR, self._cases, index, row, float(outcome), 1.0, time(), 0
                )
                learner.seq = seq
                self._order.append(_OTHER + change)
                self._last_change[index] = change
            except BaseException:
                learner.is_sound, self._last_change[index] = False, _NO_CHANGE
                self._rewind((seq - 1, len(self._ids), len(self._changes_made)))
                raise
            return True

    def close(self) -> None:
        with self.lock:
            self._catch_up()
            super().close()

    def _take_in_hand(self, name: SegmentName) -> Learner | None:
        """The segment's learner, if quick calls can use it. It stays so until the next turn."""
        self._catch_up()
        if self._undo or self.closed:
            return None
        learner = self.learners.use(EVERY if self.roster.pooled else name)
        if learner is None or learner.roster is not self.roster or not learner.is_sound:
            return None
        learner.enter(name)
        self._streak_start = len(self._order) + 1
        self._in_hand = learner
        return learner

    def _catch_up(self) -> None:
        """File the last quick calls under their segment. If cut off, this can be done again."""
        if self._in_hand is not None and self._streak_start <= len(self._order):
            if (seqs := self._seqs_of.get(self._in_hand.name)) is None:
                seqs = self._seqs_of[self._in_hand.name] = array("Q")
            first = seqs[-1] + 1 if seqs and seqs[-1] >= self._streak_start else self._streak_start
            seqs.extend(range(first, len(self._order) + 1))
        self._in_hand = None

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

    def count_open(self, scope: Scope, until: float) -> Counter[tuple[int, Status]]:
        codes = (self._order[seq - 1] for seq in self._seqs(scope, 0))
        indices = np.array([code for code in codes if code < _OTHER and self._is_open(code)], int)
        indices = indices[self._cases["at"][indices] <= until]
        statuses = (self._standing(self._last_change[index]).status for index in indices.tolist())
        return Counter(zip(self._cases["arm"][indices].tolist(), statuses, strict=True))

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
                (was, old, *_), (now, new, *_) = event.before, event.after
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
            index, (status, outcome, left, at, timed) = self._indices[event.case.id], event.after
            change, value = len(self._changes_made) // _CHANGE.size + 1, _or_nan(outcome)
            standing = STATUSES.index(status), value, left, _or_nan(at), timed
            self._changes_made += _CHANGE.pack(
                index, self._last_change[index], event.revision, *standing
            )
            self._seqs_of[event.case.segment].append(event.seq)
            self._order.append(_OTHER + change)
            self._last_change[index] = change
        else:
            self._bandit_events[event.seq] = event
            self._order.append(_OTHER)

    def _add_case(self, case: CaseAssigned) -> None:
        index = len(self._ids)
        if index == len(self._cases):
            self._grow()
        CASE.pack_into(
            *(self._case_bytes, index * CASE.size, case.pull, case.experience, case.mark),
            *(case.arm, case.case_type, case.position, case.newcomer, case.chosen),
            *map(_or_nan, (case.probability, case.least_probability, case.threshold)),
            *(case.at, case.number, case.seq, math.nan, math.nan, case.timed),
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

    def _grow(self) -> None:
        """The system gives the new room no memory until it is written to."""
        cases = CaseNumbers.zeros(2 * len(self._cases))
        written = bytes_of(cases)
        written[: len(self._case_bytes)] = self._case_bytes
        self._case_bytes, self._cases = written, cases

    def _checkpoint(self) -> tuple[int, int, int]:
        return len(self._order), len(self._ids), len(self._changes_made)

    def _rewind(self, checkpoint: Any) -> None:
        """It also takes back an event that was left half written."""
        size, cases, changes = checkpoint
        names = set(self._segment_of[cases:])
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
        del self._changes_made[changes:], self._order[size:]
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
        fields = CASE.unpack_from(self._case_bytes, index * CASE.size)
        pull, experience, mark, arm, kind, position, newcomer, chosen = fields[:8]
        chance, least, threshold = map(_or_none, fields[8:11])
        features, context, eligible, person, slate = self._extras.get(index, _NO_EXTRAS)
        row = np.frombuffer(features).copy() if features else NO_FEATURES
        who, (*when, seq, _, _, timed) = (self._ids[index], self._segment_of[index]), fields[11:]
        engine = arm, pull, experience, kind, row, newcomer, mark
        asked = person, threshold, *when, context, eligible, slate, position
        return CaseAssigned._make((*who, *engine, chosen, chance, least, *asked, seq, timed))

    def _change(self, change: int) -> tuple[Any, ...]:
        if (index := change - _PLAIN) >= 0:
            outcome, at, _ = CASE.unpack_from(self._case_bytes, index * CASE.size)[-3:]
            return index, _NO_CHANGE, 1, _FINAL, outcome, False, at, False
        return _CHANGE.unpack_from(self._changes_made, (change - 1) * _CHANGE.size)

    def _standing(self, change: int) -> Standing:
        if change == _NO_CHANGE:
            return PENDING
        status, outcome, left, at, timed = self._change(change)[3:]
        return Standing(STATUSES[status], _or_none(outcome), left, _or_none(at), timed)


def _or_nan(number: float | None) -> float:
    return math.nan if number is None else number


def _or_none(number: float) -> float | None:
    return None if math.isnan(number) else number
