"""What the pages read of a stored bandit, in short turns however long its ledger is."""

import functools
import itertools
import json
import time
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from upcurve._arms import checked_name
from upcurve._arrays import Floats
from upcurve._errors import InputError
from upcurve._live import beliefs
from upcurve._live.events import EVERY, Scope, SegmentName, as_key
from upcurve._live.history import Row
from upcurve._live.ledger.base import PAGE
from upcurve._live.ledger.stored import StoredLedger
from upcurve._live.upkeep import selection
from upcurve._live.values import EARLIEST, LATEST, checked_id
from upcurve._live.view import View
from upcurve._storage import queries

# Where a case stands among those that wait: its time, and its place in the ledger.
Place = tuple[float, int]
_STRETCHES, _CASES_IN_A_STRETCH = 20, 300
_CURVE_POINTS = np.linspace(0, 1, 13) ** 2
_LEAST_CASES_AHEAD = 10


class Curves(NamedTuple):
    """Each arm's fitted mean outcome. Arms are on the last axis."""

    now: Floats
    experience: Floats
    levels: Floats
    """The low end, the middle and the high end of the 90% range, at each `experience`."""


class Survey:
    def __init__(self, ledger: StoredLedger) -> None:
        self._ledger, self._view = ledger, View(ledger)

    def count_waiting(self, until: float = LATEST) -> int:
        """The cases up to this time, in all segments, that await an outcome."""
        ledger = self._ledger

        def count() -> int:
            bounds = until, min(until, max(ledger.roster.matured_by(time.time()), EARLIEST - 1))
            due, matured = (ledger.query(queries.COUNT_DUE, until=it)[0][0] for it in bounds)
            return int(due - matured)

        return ledger.read(count)

    def waiting(self, after: Place | None, limit: int) -> tuple[list[Row], Place | None]:
        """The oldest of those cases, and the next `after` if there are more."""
        ledger, matured = self._ledger, (self._ledger.latest().matured_by(time.time()), 2**62)
        at, seq = max(after or (EARLIEST, 0), matured)

        def read() -> tuple[list[Row], Place | None]:
            places = ledger.query(queries.WAITING, since=at, after=seq, limit=limit + 1)
            found = (ledger.entries(queries.CASE_AT, after=seq) for _, seq in places[:limit])
            rows = list(map(self._view.row, itertools.chain.from_iterable(found)))
            return rows, tuple(places[limit - 1]) if places[limit:] else None

        return ledger.read(read)

    def newest_first(
        self, scope: Scope, before: int | None, limit: int
    ) -> tuple[list[Row], int | None]:
        """A page of cases, and the next `before` if there are older ones."""
        ledger = self._ledger

        def read() -> tuple[list[Row], int | None]:
            bounds = {"before": before or ledger.size + 1, "limit": limit + 1}
            if scope is EVERY:
                found = ledger.entries(queries.CASES_BEFORE, **bounds)
            else:
                found = ledger.entries(
                    queries.SEGMENT_CASES_BEFORE, segment=as_key(scope), **bounds
                )
            rows = list(map(self._view.row, found[:limit]))
            return rows, found[limit - 1].case.seq if found[limit:] else None

        return ledger.read(read)

    def find(self, ids: Collection[str]) -> dict[str, Row]:
        """The cases that have these ids. Others get their turn between pages."""
        ledger, wanted = self._ledger, sorted(filter(_could_be_id, ids))

        def read(start: int) -> list[Row]:
            return list(map(self._view.row, ledger.find_all(wanted[start : start + PAGE])))

        pages = (ledger.read(functools.partial(read, at)) for at in range(0, len(wanted), PAGE))
        return {case.id: case for page in pages for case in page}

    def segment_names(self) -> list[str | int]:
        ledger, keys = self._ledger, [""]
        while True:
            ask = functools.partial(ledger.query, queries.SEGMENTS, segment=keys[-1], limit=PAGE)
            page = ledger.read(ask)
            keys += [key for (key,) in page]
            if len(page) < PAGE:
                return [name for name in json.loads(f"[{','.join(keys[1:])}]") if name is not None]

    def count_erasable(self, kind: str, name: str | int) -> int:
        """The cases with this id, segment or person."""
        ledger, name = self._ledger, checked_name(name, kind)
        if kind == "segment":
            ask = functools.partial(ledger.query, queries.COUNT_IN_SEGMENT, segment=as_key(name))
            return int(ledger.read(ask)[0][0])
        return len(ledger.read(selection(ledger, kind, name)[0]))

    def chosen_since_change(self, scope: Scope, limit: int) -> list[str | int]:
        """The arms of the newest decisions under today's settings; of a slate, the first."""
        ledger = self._ledger
        roster, newest = ledger.read(lambda: (ledger.roster, ledger.newest_cases(scope, limit)))
        return [
            roster.names[case.arm]
            for case, _, _ in newest
            if case.chosen and case.position == 0 and case.seq > roster.seq
        ]

    def spread(self, scope: Scope) -> tuple[list[Row], bool]:
        """All cases that happened; or, if it says True, stretches of them from first to last."""
        ledger, size = self._ledger, _CASES_IN_A_STRETCH
        rows, more = self._view.page(scope, 0, _STRETCHES * size)
        if more is not None:
            first, last = ledger.read(
                lambda: (ledger.cases(scope, 0, 1), ledger.newest_cases(scope, size))
            )
            low, high = (found[0].case.seq - 1 if found else 0 for found in (first, last))
            rows, after = [], 0
            for start in np.linspace(low, high, _STRETCHES).astype(int).tolist():
                page, cursor = self._view.page(scope, max(start, after), size)
                rows += page
                if cursor is None:
                    break
                after = cursor
        return [row for row in rows if row.status != "cancelled"], more is not None

    def curves(self, segment: SegmentName, case_type: object, furthest: float = 0) -> Curves:
        """From no experience to half as much again as each arm has, and at least to `furthest`."""
        ledger = self._ledger
        now = ledger.read(lambda: ledger.learner(segment).run.tally.experience.copy())
        reach = np.maximum(now + np.maximum(now / 2, _LEAST_CASES_AHEAD), furthest)
        experience = np.outer(_CURVE_POINTS, reach)
        count = int(np.clip(10_000 // len(now), 200, 1_000))

        found = beliefs.draws(ledger, segment, time.time(), None, case_type, experience, count)[1]
        levels = np.quantile(found.now[..., : len(now)], (0.05, 0.5, 0.95), axis=1)
        return Curves(now, experience, levels)


def _could_be_id(text: str) -> bool:
    """PostgreSQL fails on some text that no id may hold."""
    try:
        checked_id(text)
    except InputError:
        return False
    return True
