"""Reading a ledger's cases as plain values. Writers get the lock between pages."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from upcurve._live.ledger.base import FIRST, LAST, PAGE, Ledger, Waiting
from upcurve._live.ledger.events import OPEN_STATUSES, Entry, Scope, SegmentName, Standing, as_plain
from upcurve._live.names import as_number
from upcurve._live.queries.history import Row
from upcurve._live.values import checked_id

_Item = TypeVar("_Item")
_Found = TypeVar("_Found")


class Cases:
    """Whether a case has matured is judged at `now`, which is the real time by default."""

    def __init__(self, ledger: Ledger, now: float | None = None) -> None:
        self._ledger, self._now = ledger, time.time() if now is None else now

    def one(self, id: object) -> Row:
        return self._ledger.read(lambda: self.row(self._ledger.entry(checked_id(id))))

    def page(
        self, scope: Scope, past: int | None, limit: int, newest_first: bool = False
    ) -> tuple[list[Row], int | None]:
        """Cases in the order in which they were made, and the next `past` if there are more."""
        rows, last = self._some(limit, scope, past=past, newest_first=newest_first)
        return rows, last and last.place

    def waiting(self, after: Waiting | None, limit: int) -> tuple[list[Row], Waiting | None]:
        """The oldest cases that await an outcome, and the next `after` if there are more."""
        matured = self._ledger.latest().matured_by(self._now), LAST
        rows, last = self._some(limit, waiting=(max(after or FIRST, matured), LAST))
        return rows, last and (last.case.at, last.case.seq)

    def rows(self, scope: Scope) -> Iterator[Row]:
        past: int | None = 0
        while past is not None:
            page, past = self.page(scope, past, PAGE)
            yield from page

    def names(self, kind: str, after: SegmentName, limit: int) -> list[str | int]:
        return self._ledger.read(self._ledger.names, kind, after, limit)

    def all_names(self, kind: str) -> Iterator[str | int]:
        """A ledger in memory sorts its names for each page, so the pages are long."""
        page: Sequence[SegmentName] = [None]
        while page := self.names(kind, page[-1], 20 * PAGE):
            yield from page

    def exist(self, kind: str, names: Sequence[str | int]) -> set[str | int]:
        """Those of these segments or people that have cases."""

        def has_cases(name: str | int) -> bool:
            if kind == "person":
                return bool(self._ledger.cases(person=name, limit=1))
            return bool(self._ledger.cases(name, limit=1))

        found = self.in_pages(lambda part: list(map(has_cases, part)), names)
        return set(itertools.compress(names, found))

    def called(self, kind: str, texts: Sequence[str]) -> dict[str, str | int]:
        """The segment or person that each text means: a number, if only that one has cases."""
        numbers = {text: n for text in texts if (n := as_number(text)) is not None}
        known = self.exist(kind, list(numbers.values()))
        numbers = {text: number for text, number in numbers.items() if number in known}
        known = self.exist(kind, list(numbers))
        return {text: text if text in known else numbers.get(text, text) for text in texts}

    def with_ids(self, ids: Sequence[str]) -> Iterator[Entry]:
        return self.in_pages(lambda part: self._ledger.cases(ids=part), ids)

    def in_pages(
        self, read: Callable[[Sequence[_Item]], Sequence[_Found]], items: Sequence[_Item]
    ) -> Iterator[_Found]:
        for start in range(0, len(items), PAGE):
            yield from self._ledger.read(read, items[start : start + PAGE])

    def _some(self, limit: int, *scope: Scope, **which: Any) -> tuple[list[Row], Entry | None]:
        found = self._ledger.read(lambda: self._ledger.cases(*scope, limit=limit + 1, **which))
        return list(map(self.row, found[:limit])), found[limit - 1] if found[limit:] else None

    def row(self, entry: Entry) -> Row:
        (case, standing, _, _), roster = entry, self._ledger.roster
        if standing.status in OPEN_STATUSES and case.at <= roster.matured_by(self._now):
            standing = Standing("expired", roster.spec.default_outcome, standing.left)
        values = case.context and as_plain(roster.spec.features or (), case.context)
        return Row._make(
            (
                *(case.id, case.at, case.segment, roster.names[case.arm], standing.outcome),
                *(standing.status, case.probability, case.least_probability, case.experience),
                (roster.spec.case_types or (None,))[case.case_type],
                *(case.person, case.threshold, not case.chosen, standing.left, case.slate),
                None if case.slate is None else case.position + 1,
                values,
                # The stamp on the outcome of a case that is dated ahead says nothing.
                None if standing.is_before(case.at) else standing.at,
                (case.holdout or 0) > 0,
            )
        )
