"""A ledger in a database."""

import secrets
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from upcurve._limits import MAX_SLATE
from upcurve._live.learning import snapshots
from upcurve._live.learning.learner import Learner
from upcurve._live.learning.records import CASE, TIMES, record_of
from upcurve._live.ledger import rows
from upcurve._live.ledger.base import LAST, PAGE, Move, Waiting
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
from upcurve._live.ledger.scanning import Scan
from upcurve._live.ledger.transactions import Transactions
from upcurve._storage import queries

_LONG_PAGE = 1_000


class StoredLedger(Transactions):
    _scan: Scan | None = None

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
        self._scan = None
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

    def new_id(self, learner: Learner) -> str:
        """One that followed from the ledger would come again after a backup is restored."""
        return f"{time.time_ns() // 1_000:013x}-{secrets.token_hex(6)}"

    def events(self, scope: Scope, after: int, limit: int, id: str | None = None) -> list[Event]:
        if id is None and scope is EVERY and limit >= _LONG_PAGE:
            # It is put back only once a page has been read whole.
            scan, self._scan = self._scan if after else Scan(self.features), None
            if scan and scan.after == after:
                return self._scanned(scan, limit)
        if id is not None:
            found = self.query(queries.CASE_EVENTS, first=id, last=id)
        else:
            statement = queries.EVENTS if scope is EVERY else queries.SEGMENT_EVENTS
            found = self.query(statement, segment=_key(scope), after=after, limit=limit)
        events = self.decoded(lambda: [rows.event_in(row, self.features) for row in found])
        self._check(case_of(event) for event in events if type(event) is not BanditChanged)  # type: ignore[arg-type]
        return events

    def _scanned(self, scan: Scan, limit: int) -> list[Event]:
        page = self.query(queries.SCAN, after=scan.after, limit=limit)
        events = self.decoded(
            lambda: scan.events(page, lambda seq: self.events(EVERY, seq - 1, 1)[0])
        )
        self._check(it for it in events if type(it) is CaseAssigned)
        self._scan = scan if len(page) == limit else None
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
            by_id = {entry.case.id: entry for entry in self._with_ids(sorted(ids))}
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

    def _with_ids(self, ids: list[str]) -> Iterable[Entry]:
        for start in range(0, len(ids), size := queries.IDS_AT_ONCE):
            part = ids[start : start + size]
            statement, named = queries.CASES_BETWEEN_IDS, {}
            if len(part) > 1:
                statement = queries.CASES_BY_ID
                named = {f"id{place}": part[min(place, len(part) - 1)] for place in range(size)}
            yield from self._entries(statement, first=part[0], last=part[-1], **named)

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
        """Compiled code checks no bounds, and someone may have edited the database."""
        arms, kinds = len(self.roster.arms), len(self.roster.spec.case_types) or 1
        for case in cases:
            try:
                is_sound = (
                    0 <= case.arm < arms
                    and 0 <= case.pull <= case.number
                    and 0 <= case.case_type < kinds
                    and 0 <= case.position < MAX_SLATE
                    and case.experience >= 0
                    and len(case.features or b"") % 8 == 0
                )
            except TypeError:
                is_sound = False
            if not is_sound:
                raise self.out_of_order(case)


def _key(scope: Scope) -> str | None:
    return None if scope is EVERY else as_key(scope)
