"""Reading a ledger as plain values, a page at a time."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from upcurve._arms import Arm, checked_name
from upcurve._live.events import (
    EVERY,
    OPEN_STATUSES,
    STATUSES,
    Entry,
    Scope,
    SegmentName,
    Standing,
    Status,
)
from upcurve._live.history import Row, columns_of
from upcurve._live.ledger.base import PAGE, Ledger
from upcurve._live.ledger.totals import Move, Totals
from upcurve._live.roster import Roster
from upcurve._live.values import checked_id, checked_segment, present

# The events that one turn adds to the totals.
_EVENTS_AT_ONCE = 20_000
_Name = TypeVar("_Name")
_Found = TypeVar("_Found")


def feature_columns(roster: Roster) -> dict[str, str]:
    return columns_of(roster.spec.features or ())


class View:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def description(self) -> dict[str, Any]:
        roster = self._ledger.latest()
        return {
            **roster.spec.to_dict(),
            "arms": [arm.to_dict() for arm in roster.arms],
            "retired": [roster.names[arm] for arm in np.flatnonzero(~roster.active)],
        }

    def arms(self) -> tuple[Arm, ...]:
        """Retired ones too."""
        return self._ledger.latest().arms

    def feature_columns(self) -> dict[str, str]:
        return feature_columns(self._ledger.latest())

    def case(self, id: object) -> Row:
        return self._ledger.read(lambda: self.row(self._ledger.entry(checked_id(id))))

    def page(
        self, segment: Scope = None, after: int = 0, limit: int = 1_000
    ) -> tuple[list[Row], int | None]:
        """Cases in the order in which they were made, and the next `after` if there are more."""

        def read() -> tuple[list[Row], int | None]:
            found = self._ledger.cases(_checked(segment), after, limit + 1)
            cursor = found[limit - 1].case.seq if len(found) > limit else None
            return list(map(self.row, found[:limit])), cursor

        return self._ledger.read(read)

    def rows(self, segment: Scope) -> Iterator[Row]:
        """All the cases. Writers have their turn between pages."""
        after: int | None = 0
        while after is not None:
            page, after = self.page(segment, after, PAGE)
            yield from page

    def newest(self, segment: Scope, limit: int) -> list[Row]:
        ledger, scope = self._ledger, _checked(segment)
        return ledger.read(lambda: list(map(self.row, ledger.newest_cases(scope, limit))))

    def segments(self, after: SegmentName = None, limit: int = 1_000) -> list[str | int]:
        ledger = self._ledger
        return ledger.read(functools.partial(ledger.segment_names, checked_segment(after), limit))

    def segment_called(self, text: str) -> str | int:
        """The segment that a file or a command line means: a number, if only that one has cases."""
        return _name_meant(text, lambda name: self.newest(name, 1))

    def segments_called(self, texts: Sequence[str]) -> dict[str, str | int]:
        return dict(zip(texts, self._for_each(self.segment_called, texts), strict=True))

    def having_cases(self, names: Sequence[str | int]) -> set[str | int]:
        found = self._for_each(lambda name: bool(self._ledger.newest_cases(name, 1)), names)
        return set(itertools.compress(names, found))

    def _for_each(self, read: Callable[[_Name], _Found], names: Sequence[_Name]) -> list[_Found]:
        """A page of names in each turn, so that writers do not wait for them all."""

        def in_one_turn(part: Sequence[_Name]) -> list[_Found]:
            return list(map(read, part))

        found: list[_Found] = []
        for start in range(0, len(names), PAGE):
            found += self._ledger.read(functools.partial(in_one_turn, names[start : start + PAGE]))
        return found

    def person_called(self, text: str) -> str | int:
        ledger, checked = self._ledger, str(checked_name(text, "person"))
        return _name_meant(checked, lambda name: ledger.read(lambda: ledger.cases_of(name)))

    def matured(self, scope: Scope, now: float) -> list[Move]:
        """Within a turn: what time has done to cases, with no event to say so."""
        roster = self._ledger.roster
        until, default = roster.matured_by(now), roster.spec.default_outcome
        found = self._ledger.count_open(scope, until) if until > -math.inf else {}
        return [Move(*key, "expired", n, 0, n * (default or 0)) for key, n in found.items()]

    def tallied_at(self, now: float) -> tuple[Roster, Totals]:
        def with_matured() -> tuple[Roster, Totals]:
            roster, totals = self.tallied()
            return roster, totals.after(self.matured(EVERY, now), totals.seq)

        found = self.tallied()
        return self._ledger.read(with_matured) if found[0].matured_by(now) > -math.inf else found

    def totals(self, now: float | None = None) -> dict[str | int, dict[Status, int]]:
        roster, totals = self.tallied_at(present(now))
        return {
            name: {status: totals.counts[arm, status] for status in STATUSES}
            for arm, name in enumerate(roster.names)
        }

    def tallied(self) -> tuple[Roster, Totals]:
        """The totals of all segments. Only the events since the last call are read."""
        ledger = self._ledger

        def more() -> tuple[Roster, Totals] | None:
            totals, erasures = ledger.totals, ledger.roster.erasures(EVERY)
            if totals.erasures != erasures:
                totals = Totals(0, erasures)
            until = min(totals.seq + _EVENTS_AT_ONCE, ledger.size)
            if until > totals.seq:
                totals = totals.after(ledger.moves(totals.seq, until), until)
            ledger.totals = totals
            return (ledger.roster, totals) if until == ledger.size else None

        while (found := ledger.read(more)) is None:
            ledger.give_way()
        return found

    def row(self, entry: Entry) -> Row:
        (case, standing, _), roster = entry, self._ledger.roster
        features = roster.spec.features or ()
        if standing.status in OPEN_STATUSES and case.at <= roster.matured_by(time.time()):
            standing = Standing("expired", roster.spec.default_outcome, standing.left)
        return Row(
            case.id,
            case.at,
            case.segment,
            roster.names[case.arm],
            standing.outcome,
            standing.status,
            case.probability,
            case.least_probability,
            case.experience,
            (roster.spec.case_types or (None,))[case.case_type],
            case.person,
            case.threshold,
            not case.chosen,
            standing.left,
            case.slate,
            None if case.slate is None else case.position + 1,
            None if case.context is None else dict(zip(features, case.context, strict=True)),
            # The stamp on the outcome of a case that is dated ahead says nothing.
            None if standing.is_before(case.at) else standing.at,
        )


def _name_meant(text: str, cases_of: Callable[[str | int], list[Any]]) -> str | int:
    is_number = text.removeprefix("-").isdecimal() and len(text) < 19 and str(int(text)) == text
    return int(text) if is_number and cases_of(int(text)) and not cases_of(text) else text


def _checked(segment: Scope) -> Scope:
    return segment if segment is EVERY else checked_segment(segment)
