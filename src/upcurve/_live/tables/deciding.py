"""Deciding for every row of a table, a part in each transaction."""

import itertools
import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from upcurve._arrays import Integers
from upcurve._descriptions import checked
from upcurve._errors import UpcurveError
from upcurve._live.commands.bulk.deciding import Requests, decide_all
from upcurve._live.commands.deciding import reassign, repeated
from upcurve._live.commands.outcomes import LISTED_AGAIN, check_is_same
from upcurve._live.learning.columns import Objects, objects
from upcurve._live.learning.replay import load_ahead
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import CANCELLED, Decision
from upcurve._live.queries.cases import Cases
from upcurve._live.tables import cells
from upcurve._live.tables.matching import checked_capacity, matched
from upcurve._live.tables.segments import segments_in
from upcurve._tables import Table

ROWS_AT_ONCE = 25_000
# A slow policy makes fewer decisions in a transaction. Its first few rows show how slow it is.
_PART_SECONDS, _FIRST_ROWS = 0.25, 16
# Loading a segment's learner takes about as long as this many rows.
_SEGMENT_ROWS = 50
# Rows times arms, that are laid out together.
_MOST_CELLS = 2**22


class Columns(NamedTuple):
    id: str | None
    segment: str | None
    case_type: str | None
    person: str | None
    at: str | None
    eligible: str | None


class Batch:
    """A table that has been checked, and matched to any places. Only `decide` stores anything.

    With `revives`, a case that was cancelled is decided again.
    """

    def __init__(
        self,
        ledger: Ledger,
        table: Table,
        columns: Columns,
        eligible: Any,
        capacity: Any,
        revives: bool = False,
    ) -> None:
        self._ledger, self._has_ids, self._revives = ledger, columns.id is not None, revives
        self._requests = requests = _requests(ledger, table, columns, eligible)
        places = None if capacity is None else checked_capacity(capacity, ledger.latest())

        def look_up(rows: Sequence[int]) -> list[tuple[str, Decision | None]]:
            part = requests.take(slice(rows[0], rows[-1] + 1))
            return list(_earlier(ledger, part, revives, places).items())

        # While nobody else has written, the ids that were free still are.
        self._size = ledger.read(lambda: ledger.size)
        # A conflict is found before any decision is made.
        self._known = dict(Cases(ledger).in_pages(look_up, range(len(table) * self._has_ids)))
        self.earlier = {id: it for id, it in self._known.items() if it}
        if places is not None:
            _match(ledger, table, requests, self.earlier, places)
        # By row, the arm that the matching gave it; else −1.
        self.arms, self._step = requests.arms, _FIRST_ROWS
        self._made = np.full((len(Decision._fields), len(table)), None)

    def decide(self) -> list[Objects]:
        """Return a column for each field of `Decision`."""
        ledger, done = self._ledger, 0
        try:
            while done < len(self.arms):
                done = ledger.write(self._decide_from, done)
                ledger.give_way()
        except UpcurveError as error:
            if not done:
                raise
            advice = "repeat the call" if self._has_ids else "the history has them"
            message = f"{error}. The first {done:,} rows are decided; {advice}"
            raise type(error)(message) from None
        return list(self._made)

    def _decide_from(self, start: int) -> int:
        """One row at least. Return the next row."""
        ledger, end = self._ledger, min(start + ROWS_AT_ONCE, len(self.arms))
        load_ahead(ledger, self._requests.segments[start:end])
        is_alone, most = ledger.size == self._size, _MOST_CELLS // len(ledger.roster.arms)
        deadline = (now := time.monotonic()) + _PART_SECONDS
        while start < end and now <= deadline:
            work = self._work(start, min(start + self._step, end, start + most))
            count = 1 + np.count_nonzero(work.cumsum()[1:] <= self._step)
            rows = slice(start, start := start + int(count))
            part = self._requests.take(rows)
            earlier = self._known if is_alone else _earlier(ledger, part, self._revives)
            if len(new := self._decide(part, earlier, self._made[:, rows])):
                pace = (time.monotonic() - now) / work[new].sum() + 1e-9
                self._step = min(8 * self._step, math.ceil(_PART_SECONDS / 4 / pace), ROWS_AT_ONCE)
            now = time.monotonic()
        ledger.skips_snapshots = ledger.roster.pooled and start < len(self.arms)
        self._size = ledger.size if is_alone else -1
        return start

    def _work(self, start: int, end: int) -> Integers:
        """By row, roughly. It keeps a run of new segments from holding up other writers."""
        work = np.ones(end - start, np.int64)
        if not self._ledger.roster.pooled:
            names, known = self._requests.segments[start:end], self._ledger.learners.by_key
            firsts = np.unique(pd.factorize(names)[0], return_index=True)[1]
            work[[row for row in firsts.tolist() if names[row] not in known]] = _SEGMENT_ROWS
        return work

    def _decide(
        self, part: Requests, earlier: dict[str, Decision | None], made: Objects
    ) -> Integers:
        """Fill in `made`, and return which rows were new."""
        ledger, is_known = self._ledger, np.zeros(len(part.ids), bool)
        if earlier:
            is_known[:] = list(map(earlier.__contains__, part.ids))
        for row in np.flatnonzero(is_known).tolist():
            made[:, row] = earlier[part.ids[row]] or _revived(ledger, part, row)
        if len(new := np.flatnonzero(~is_known)):
            events = decide_all(ledger, part.take(new))
            names = objects(ledger.roster.names, len(ledger.roster.names))
            made[0, new], made[1, new] = events.details["id"], names[events.cases["arm"]]
            made[2, new] = events.cases["probability"]
        return new


def _requests(ledger: Ledger, table: Table, columns: Columns, eligible: Any) -> Requests:
    roster, nothing = ledger.latest(), [None] * len(table)
    eligible = None if eligible is None else checked(eligible, tuple[Any, ...], "eligible")
    kinds = np.array(cells.case_types_in(table, columns.case_type, roster), np.int64)
    contexts: Sequence[Any] = nothing
    if roster.features:
        cells.warn_of_missing_features(table, roster)
        contexts = cells.values_in(table, (), roster)
    open_to = [eligible] * len(table)
    if columns.eligible is not None:
        open_to = cells.eligible_in(table, columns.eligible, roster, eligible)
    segments = segments_in(table, columns.segment, Cases(ledger))
    if columns.segment is not None and None in segments:
        place, count = table.place(segments.index(None), columns.segment), segments.count(None)
        note = f"{place}: the segment is blank. All such rows ({count:,}) count as one segment."
        table.note(note, warn=True)
    ids = nothing if columns.id is None else cells.ids_in(table, columns.id, ledger)
    times = np.full(len(table), np.nan) if columns.at is None else cells.times_in(table, columns.at)
    people = cells.people_in(table, columns.person, ledger)
    count = len(table)
    return Requests(
        ids=objects(ids, count),
        segments=objects(segments, count),
        eligible=objects(open_to, count),
        case_types=kinds,
        contexts=objects(contexts, count),
        people=objects(people, count),
        times=times,
        arms=np.full(count, -1),
        holdouts=np.zeros(count, np.int64),
    )


def _match(
    ledger: Ledger, table: Table, requests: Requests, earlier: dict[str, Decision], places: Integers
) -> None:
    """Settle the requests' arms. Rows that were decided before keep theirs, and use up places."""
    roster = ledger.latest()
    np.subtract.at(places, [roster.position(it.arm) for it in earlier.values()], 1)
    if new := [row for row, id in enumerate(requests.ids) if id not in earlier]:
        times = [None if math.isnan(at) else at for at in requests.times.tolist()]
        cases = [(requests.segments[row], requests.asked(row, roster), times[row]) for row in new]
        found = matched(ledger, roster, cases, table.rows[new], places.clip(0))
        requests.arms[new], requests.holdouts[new] = found


def _earlier(
    ledger: Ledger, requests: Requests, revives: bool, places: Integers | None = None
) -> dict[str, Decision | None]:
    """None for a case that is to be decided again."""
    rows, found = dict(zip(requests.ids.tolist(), itertools.count())), dict[str, Any]()
    rows.pop(None, None)
    for entry in ledger.cases(ids=rows):
        row = rows[id := entry.case.id]
        name, person = requests.segments[row], requests.people[row]
        if revives and entry.standing == CANCELLED:
            check_is_same(entry.case, name, None, person)
            found[id] = None
            continue
        asked = requests.asked(row, ledger.roster)
        if places is not None and not places[entry.case.arm :][:1].any():
            # An arm with no places can take no case, as if it were not eligible.
            asked = [ledger.roster.names[arm] for arm in np.flatnonzero(places)], *asked[1:]
        found[id] = repeated(ledger, entry, name, asked, person)
    return found


def _revived(ledger: Ledger, requests: Requests, row: int) -> Decision:
    eligible, _, context, _ = requests.asked(row, ledger.roster)
    if (arm := requests.arms[row]) >= 0:
        return reassign(
            ledger, requests.ids[row], ledger.roster.names[arm], None, context, LISTED_AGAIN
        )
    return reassign(ledger, requests.ids[row], None, eligible, context, LISTED_AGAIN)
