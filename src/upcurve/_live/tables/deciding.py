"""Deciding for every row of a table, a part in each transaction."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upcurve._arrays import Integers
from upcurve._descriptions import checked
from upcurve._errors import UpcurveError
from upcurve._live.arguments import Asked, Given
from upcurve._live.commands.deciding import decide, reassign, repeated
from upcurve._live.commands.outcomes import LISTED_AGAIN, check_is_same
from upcurve._live.learning.replay import load_ahead
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import CANCELLED, Decision, SegmentName
from upcurve._live.queries.cases import Cases
from upcurve._live.tables import cells
from upcurve._live.tables.matching import checked_capacity, matched
from upcurve._live.tables.segments import segments_in
from upcurve._tables import Table

ROWS_AT_ONCE = 10_000
# A slow policy makes fewer decisions in a transaction.
_PART_SECONDS = 0.25
# A row's arguments for `decide`: its id, segment, question, person and time.
_Request = tuple[Any, SegmentName, Asked, SegmentName, float | None]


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

        def look_up(part: Sequence[_Request]) -> list[tuple[str, Decision | None]]:
            return list(_earlier(ledger, part, revives, places).items())

        # While nobody else has written, the ids that were free still are.
        self._size = ledger.read(lambda: ledger.size)
        # A conflict is found before any decision is made.
        self._known = dict(Cases(ledger).in_pages(look_up, requests))
        self.earlier = {id: it for id, it in self._known.items() if it}
        self.given: list[Given | None] = [None] * len(requests)
        if places is not None:
            self.given = _matched(ledger, table, requests, self.earlier, places)

    def decide(self) -> list[Decision]:
        ledger, made = self._ledger, list[Decision]()
        try:
            while len(made) < len(self._requests):
                made += ledger.write(self._decide_from, len(made))
                ledger.give_way()
        except UpcurveError as error:
            if not made:
                raise
            advice = "repeat the call" if self._has_ids else "the history has them"
            message = f"{error}. The first {len(made):,} rows are decided; {advice}"
            raise type(error)(message) from None
        return made

    def _decide_from(self, start: int) -> list[Decision]:
        """One row at least."""
        ledger, end = self._ledger, start + ROWS_AT_ONCE
        requests = self._requests[start:end]
        load_ahead(ledger, (request[1] for request in requests))
        is_alone = ledger.size == self._size
        earlier = self._known if is_alone else _earlier(ledger, requests, self._revives)
        made = []
        ledger.skips_snapshots = ledger.roster.pooled and end < len(self._requests)
        deadline = time.monotonic() + _PART_SECONDS
        for request, given in zip(requests, self.given[start:end], strict=True):
            if request[0] in earlier:
                made.append(earlier[request[0]] or _revived(ledger, request, given))
            else:
                made.append(decide(ledger, *request, True, given))
            if time.monotonic() > deadline:
                break
        self._size = ledger.size if is_alone else -1
        return made


def _requests(ledger: Ledger, table: Table, columns: Columns, eligible: Any) -> list[_Request]:
    roster, nothing = ledger.latest(), [None] * len(table)
    eligible = None if eligible is None else checked(eligible, tuple[Any, ...], "eligible")
    types = roster.spec.case_types or [None]
    kinds = [types[at] for at in cells.case_types_in(table, columns.case_type, roster)]
    contexts: Sequence[Any] = nothing
    if roster.features:
        cells.warn_of_missing_features(table, roster)
        contexts = cells.values_in(table, (), roster)
    open_to = [eligible] * len(table)
    if columns.eligible is not None:
        open_to = cells.eligible_in(table, columns.eligible, roster, eligible)
    asked = list(zip(open_to, kinds, contexts, nothing, strict=True))
    segments = segments_in(table, columns.segment, Cases(ledger))
    if columns.segment is not None and None in segments:
        place, count = table.place(segments.index(None), columns.segment), segments.count(None)
        note = f"{place}: the segment is blank. All such rows ({count:,}) count as one segment."
        table.note(note, warn=True)
    ids = nothing if columns.id is None else cells.ids_in(table, columns.id, ledger)
    times = nothing if columns.at is None else cells.times_in(table, columns.at).tolist()
    people = cells.people_in(table, columns.person, ledger)
    return list(zip(ids, segments, asked, people, times, strict=True))


def _matched(
    ledger: Ledger,
    table: Table,
    requests: list[_Request],
    earlier: dict[str, Decision],
    places: Integers,
) -> list[Given | None]:
    """Rows that were decided before keep their arms, and use up places."""
    roster = ledger.latest()
    np.subtract.at(places, [roster.position(it.arm) for it in earlier.values()], 1)
    new = [row for row, request in enumerate(requests) if request[0] not in earlier]
    cases = [(*requests[row][1:3], requests[row][4]) for row in new]
    found = matched(ledger, roster, cases, table.rows[new], places.clip(0)) if new else []
    return list(map(dict(zip(new, found, strict=True)).get, range(len(requests))))


def _earlier(
    ledger: Ledger, requests: Sequence[_Request], revives: bool, places: Integers | None = None
) -> dict[str, Decision | None]:
    """None for a case that is to be decided again."""
    by_id, found = {it[0]: it for it in requests if it[0] is not None}, dict[str, Any]()
    for entry in ledger.cases(ids=by_id):
        id, name, asked, person, _ = by_id[entry.case.id]
        if revives and entry.standing == CANCELLED:
            check_is_same(entry.case, name, None, person)
            found[id] = None
            continue
        if places is not None and not places[entry.case.arm :][:1].any():
            # An arm with no places can take no case, as if it were not eligible.
            open_to = [ledger.roster.names[arm] for arm in np.flatnonzero(places)]
            asked = asked and (open_to, asked[1], asked[2], asked[3])
        found[id] = repeated(ledger, entry, name, asked, person)
    return found


def _revived(ledger: Ledger, request: _Request, given: Given | None) -> Decision:
    eligible, _, context, _ = request[2] or (None,) * 4
    arm = None if given is None or given.arm is None else ledger.roster.names[given.arm]
    return reassign(ledger, request[0], arm, None if given else eligible, context, LISTED_AGAIN)
