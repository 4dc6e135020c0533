"""A ledger in memory: its transactions and its queries."""

import bisect
import itertools
import math
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from time import time
from typing import Any

from upcurve._live.learning.columns import EventColumns
from upcurve._live.learning.learner import UNSOUND, Learner
from upcurve._live.learning.records import (
    CHANGE,
    IS_FINAL,
    TOLD,
)
from upcurve._live.learning.replay import loaded
from upcurve._live.ledger.base import LAST, Result, Span, Waiting, closed
from upcurve._live.ledger.events import (
    EVERY,
    NO_DETAILS,
    OPEN_STATUSES,
    BanditChanged,
    Entry,
    Event,
    Scope,
    SegmentName,
    as_key,
)
from upcurve._live.ledger.packed import CHANGE_RECORD, NO_CASE, PackedEvents
from upcurve._live.roster import NO_ROW, Roster
from upcurve._live.spec import Spec

_TOLD, _NAN = TOLD.size, math.nan


class MemoryLedger(PackedEvents):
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

    def observe_quickly(self, id: str, outcome: float) -> bool:
        with self.lock:
            seq, size, roster = self._last_of.get(id, 0), self.size, self.roster
            name, learner = self._segments[seq], self.learners.in_hand
            if name is NO_CASE or self.closed or not roster.lowest <= outcome <= roster.highest:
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
            change = CHANGE_RECORD.pack(seq, seq, revision + 1, IS_FINAL, outcome, 0, now, 0, now)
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

    def span(self, scope: Scope, after: int, limit: int) -> Span:
        seqs = list(itertools.islice(self._seqs(scope, after), limit))
        return len(seqs), seqs[-1] if len(seqs) == limit else self.size

    def columns(self, scope: Scope, after: int, span: Span, all_contexts: bool) -> EventColumns:
        seqs = itertools.islice(self._seqs(scope, after), span[0])
        return self._columns(list(filter(self._ids.__getitem__, seqs)))

    def last_events(self, ids: Collection[str], all_contexts: bool) -> EventColumns:
        return self._columns(list(filter(None, map(self._last_of.get, ids))))

    def remove(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            for seq in self._chain(entry.case.id):
                self._ids[seq], self._segments[seq] = "", NO_CASE
                self._details.pop(seq, None)
            del self._last_of[entry.case.id]
        self._prune({it.case.segment for it in entries}, {it.case.person for it in entries})

    def roll_back(self, size: int, roster: Roster) -> None:
        """It also takes back an event that was left half written."""
        names, people = set[SegmentName](), set[SegmentName]()
        for seq in range(len(self._ids) - 1, size, -1):
            id, detail = self._ids[seq], self._details.pop(seq, None)
            if seq < len(self._segments) and self._segments[seq] is not NO_CASE:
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
        seqs = (seq for seq in self._seqs(EVERY, known) if self._segments[seq] is not NO_CASE)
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
        if last == seq or not last or self._segments[last] is not NO_CASE:
            return last == seq
        return self._change(last)[0] == seq and self._standing(last).status in OPEN_STATUSES

    def _seqs(self, scope: Scope, past: int | None, backwards: bool = False) -> Iterator[int]:
        seqs = range(1, self.size + 1) if scope is EVERY else self._seqs_of.get(scope, ())
        if backwards:
            places = range(bisect.bisect_left(seqs, past or LAST) - 1, -1, -1)
        else:
            places = range(bisect.bisect_right(seqs, past or 0), len(seqs))
        return map(seqs.__getitem__, places)
