"""A ledger in a database."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from upcurve._limits import MAX_SLATE
from upcurve._live.learning import snapshots
from upcurve._live.learning.columns import EventColumns
from upcurve._live.learning.records import BEFORE, CASE, IS_PROVISIONAL, TIMES, record_of
from upcurve._live.ledger import pages, rows
from upcurve._live.ledger.base import LAST, PAGE, Move, Span, Waiting
from upcurve._live.ledger.events import (
    ACTOR,
    EVERY,
    OPEN_STATUSES,
    BanditChanged,
    CaseAssigned,
    Details,
    Entry,
    Event,
    OutcomeChanged,
    Scope,
    SegmentName,
    as_key,
    case_of,
)
from upcurve._live.ledger.transactions import Transactions
from upcurve._storage import queries


class StoredLedger(Transactions):
    def append_case(self, record: bytearray, id: str, name: SegmentName, details: Details) -> None:
        if (actor := ACTOR.get()) is not None:
            details = (*details[:-1], actor)
        self._add_case(bytes(record), id, name, details, self.size + 1)

    def _add_case(self, *case: Any) -> None:
        if len(self.unsent_cases) >= PAGE:
            self.query(None)
        at, _, written = TIMES.unpack_from(case[0], CASE.size - TIMES.size)
        self.size, self.stamp = case[-1], written
        self.unsent_cases.append(case)
        self.unsent[queries.ADD_PENDING].append((self.stored.number, at, case[-1]))

    def append(self, event: Event) -> None:
        if isinstance(event, CaseAssigned):
            record, details = record_of(event)
            self._add_case(bytes(record), event.id, event.segment, details, event.seq)
            return
        bandit, (kind, row) = self.stored.number, rows.of_event(event)
        if len(self.unsent[queries.ADD_EVENT[kind]]) >= PAGE:
            self.query(None)
        self.size, self.stamp = event.seq, event.written
        self.unsent[queries.ADD_EVENT[kind]].append((bandit, *row))
        if isinstance(event, OutcomeChanged) and event.after.status not in OPEN_STATUSES:
            self._close_case(event.case, event.before.status)
        elif isinstance(event, OutcomeChanged) and event.before.status not in OPEN_STATUSES:
            self.query(None)  # Its closing may not have been sent yet.
            self.unsent[queries.ADD_PENDING].append((bandit, event.case.at, event.case.seq))

    def remove(self, entries: Sequence[Entry]) -> None:
        self.query(None)
        for case, standing, *_ in entries:
            self._close_case(case, standing.status)
            self.unsent[queries.DROP_CASE].append((self.stored.number, case.id))
        for scope in (EVERY, *{entry.case.segment for entry in entries}):
            for key in snapshots.keys_of(scope):
                self.query(queries.DROP_SNAPSHOT, segment=key)

    def _close_case(self, case: CaseAssigned, status: str) -> None:
        # Looking this up first also has its rows sent first.
        opened, place = self.unsent[queries.ADD_PENDING], (self.stored.number, case.at, case.seq)
        if opened[-1:] == [place]:
            opened.pop()
        elif status in OPEN_STATUSES:
            self.unsent[queries.DROP_PENDING].append(place)

    def append_columns(self, events: EventColumns) -> None:
        bandit, steps, actor = self.stored.number, events.steps, ACTOR.get()
        self.size, self.stamp = int(steps["seq"][-1]), time.time()
        events.cases["written"], is_case = self.stamp, steps["is_case"]
        if is_case.any():
            cases = events if is_case.all() else events.take(is_case)
            details: dict[str, Any] = {name: cases.detail(name).tolist() for name in rows.DETAILS}
            details |= {"revision": [0] * cases.size, "actor": [actor] * cases.size}
            details["seq"] = cases.steps["seq"].tolist()
            columns = rows.of_cases(bandit, cases.cases, details, self.features)
            self.send(queries.ADD_EVENT["case"], columns)
        if not is_case.all():
            changes = events.take(~is_case) if is_case.any() else events
            self.send(
                queries.ADD_EVENT["outcome"], rows.of_changes(bandit, changes, self.stamp, actor)
            )
        is_open = events.standings["status"] <= IS_PROVISIONAL
        opens, closes = np.diff(is_open * 1)[:, BEFORE] == [[1], [-1]]
        # A case may come with its outcome.
        seqs = steps["case_seq"]
        is_both = np.isin(seqs, seqs[opens]) & np.isin(seqs, seqs[closes])
        for statement, these in (queries.ADD_PENDING, opens), (queries.DROP_PENDING, closes):
            places = events.cases["at"][these & ~is_both].tolist(), seqs[these & ~is_both].tolist()
            self.send(statement, [[bandit] * len(places[0]), *places])

    def new_ids(self, names: Sequence[SegmentName], numbers: Sequence[int]) -> list[str]:
        """One that followed from the ledger would come again after a backup is restored."""
        now, digits = time.time_ns() // 1_000, secrets.token_hex(6 * len(names))
        return [f"{now + at:013x}-{digits[12 * at : 12 * at + 12]}" for at in range(len(names))]

    def span(self, scope: Scope, after: int, limit: int) -> Span:
        given = {"segment": _key(scope), "after": after, "limit": limit}
        [(count, last)] = self.query(queries.SPAN[scope is not EVERY], **given)
        return count, last if count == limit else self.size

    def columns(self, scope: Scope, after: int, span: Span, all_contexts: bool) -> EventColumns:
        given = {"segment": _key(scope), "after": after, "until": span[1], "limit": span[0]}
        is_one = scope is not EVERY
        cases = self._read(pages.cases_in, queries.PAGE_CASES[is_one], [given])
        changes = self._read(pages.changes_in, queries.PAGE_CHANGES[is_one], [given], all_contexts)
        return cases.merged(changes)

    def last_events(self, ids: Collection[str], all_contexts: bool) -> EventColumns:
        return self._read(pages.last_events_in, queries.HISTORIES, _in_parts(ids), all_contexts)

    def _read(
        self, decode: Callable[..., EventColumns], statement: Any, runs: Iterable[Any], *more: bool
    ) -> EventColumns:
        found = [row for values in runs for row in self.query(statement, **values)]
        events = self.decoded(
            lambda: decode(pages.as_records(statement, found), self.features, *more)
        )
        cases, rows = events.cases.view(np.recarray), events.details["features"]
        # A change's case comes without its number, which is below its `seq`.
        numbers = cases.number if decode is pages.cases_in else events.steps["case_seq"]
        is_sound = self._is_sound(cases) & (cases.pull <= numbers)
        for place in np.flatnonzero(rows.astype(bool)).tolist():
            is_sound[place] &= type(rows[place]) is bytes and len(rows[place]) % 8 == 0
        if not is_sound.all():
            raise self.out_of_order(events.details["id"][np.argmin(is_sound)])
        return events

    def events(self, scope: Scope, after: int, limit: int, id: str | None = None) -> list[Event]:
        if id is not None:
            found = self.query(queries.CASE_EVENTS, first=id, last=id)
        else:
            statement = queries.EVENTS if scope is EVERY else queries.SEGMENT_EVENTS
            found = self.query(statement, segment=_key(scope), after=after, limit=limit)
        events = self.decoded(lambda: [rows.event_in(row, self.features) for row in found])
        self._check(case_of(event) for event in events if type(event) is not BanditChanged)  # type: ignore[arg-type]
        return events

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
        given: dict[str, Any] = {"segment": _key(scope), "limit": min(limit, 2**31 - 1)}
        if waiting is not None:
            (since, after), until = waiting
            found = self.query(queries.WAITING, since=since, after=after, until=until, **given)
            ids = [id for (id,) in found]
        if ids is not None:
            by_id = {entry.case.id: entry for entry in self._with_ids(ids)}
            return [by_id[id] for id in ids if id in by_id]
        if person is not None:
            statement = queries.PERSONS_CASES[scope is not EVERY]
            return self._entries(statement, person=as_key(person), after=LAST, **given)
        statement = queries.CASES[scope is not EVERY, newest_first]
        return self._entries(statement, after=past or LAST * newest_first, **given)

    def names(self, kind: str, after: SegmentName, limit: int) -> list[str | int]:
        start = "" if after is None else after if kind == "id" else as_key(after)
        found = self.query(queries.NAMES[kind], first=start, limit=min(limit, 2**31 - 2) + 1)
        names = (key if kind == "id" else rows.name_in(key) for (key,) in found if key)
        return [name for name in names if name is not None][:limit]

    def moves(self, after: int, until: int) -> Iterable[Move]:
        found, status = self.query(queries.MOVES, after=after, until=until), rows.status_in
        return self.decoded(
            lambda: [
                Move(arm, was and status(was), status(now), count, old or 0, new or 0)
                for arm, was, now, count, old, new in found
            ]
        )

    def count_waiting(self, scope: Scope, until: float) -> Counter[tuple[int, str]]:
        counts: Counter[tuple[int, str]] = Counter()
        statement = queries.COUNT_WAITING[scope is not EVERY]
        for arm, kind, count in self.query(statement, until=until, segment=_key(scope)):
            counts[arm, rows.status_in(kind)] += count
        return counts

    def _with_ids(self, ids: Collection[str]) -> Iterable[Entry]:
        if len(ids) == 1:
            return self._entries(queries.CASES_BETWEEN_IDS, first=min(ids), last=min(ids))
        return [it for part in _in_parts(ids) for it in self._entries(queries.CASES_BY_ID, **part)]

    def _entries(self, statement: Any, **values: object) -> list[Entry]:
        def entry_in(row: Sequence[Any]) -> Entry:
            first = case = rows.case_in(row[7:], self.features)
            if row[1]:  # It was reassigned, which is too rare to be worth a join.
                cases = (it for it in self.events(EVERY, 0, LAST, case.id) if it.seq > case.seq)
                case = [it for it in cases if isinstance(it, CaseAssigned)][-1]
            return Entry(case, rows.standing_in(*row[2:7]), row[0], first.seq)

        found = self.query(statement, **values)
        entries = self.decoded(lambda: list(map(entry_in, found)))
        self._check(entry.case for entry in entries)
        return entries

    def _check(self, cases: Iterable[CaseAssigned]) -> None:
        for case in cases:
            try:
                is_sound = self._is_sound(case) and case.pull <= case.number
                is_sound = is_sound and len(case.features or b"") % 8 == 0
            except TypeError:
                is_sound = False
            if not is_sound:
                raise self.out_of_order(case.id)

    def _is_sound(self, case: Any) -> Any:
        """Of one case or many. Compiled code checks no bounds, and a database can be edited."""
        arms, kinds = len(self.roster.arms), len(self.roster.spec.case_types) or 1
        is_within = (case.arm < arms) & (case.case_type < kinds) & (case.position < MAX_SLATE)
        is_within &= (case.arm >= 0) & (case.case_type >= 0) & (case.position >= 0)
        return is_within & (case.pull >= 0) & (case.experience >= 0)


def _in_parts(ids: Collection[str]) -> Iterator[dict[str, str]]:
    """The parameters of each run of a query by ids."""
    ordered, size = sorted(ids), queries.IDS_AT_ONCE
    for start in range(0, len(ordered), size):
        part = ordered[start : start + size]
        yield dict(zip(queries.ID_NAMES, part + part[-1:] * (size - len(part)), strict=True))


def _key(scope: Scope) -> str | None:
    return None if scope is EVERY else as_key(scope)
