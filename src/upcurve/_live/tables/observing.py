"""Reporting a table of outcomes for known cases, a part in each transaction."""

import itertools
import time
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.records import Records
from upcurve._errors import InputError, UpcurveError
from upcurve._live.commands.bulk import RowError, changes_after, report_all
from upcurve._live.learning.columns import EventColumns
from upcurve._live.learning.records import BEFORE, CODES, IS_FINAL, IS_PROVISIONAL
from upcurve._live.ledger.base import Ledger
from upcurve._live.queries.cases import Cases
from upcurve._live.tables import cells
from upcurve._live.tables.deciding import ROWS_AT_ONCE
from upcurve._tables import Table
from upcurve._tables.cells import listed
from upcurve._tables.words import YES_OR_NO, word_key


class Columns(NamedTuple):
    id: str
    outcome: str
    outcome_at: str | None
    left: str | None


class News:
    """The rows of a table that would change a case. All are checked before any is stored."""

    def __init__(
        self,
        ledger: Ledger,
        table: Table,
        columns: Columns,
        success: object,
        status: str,
        replace: bool,
    ) -> None:
        self._ledger, self._replace = ledger, replace
        # While nobody else has written, what was read for the check still holds.
        self._size, self._roster = ledger.read(lambda: (ledger.size, ledger.roster))
        self.changes, self.said = _reports(ledger, table, columns, success, status, replace)

    @property
    def corrections(self) -> int:
        return int(np.count_nonzero(self.changes.standings["status"][:, BEFORE] == IS_FINAL))

    def store(self) -> int:
        count = 0
        for start in range(0, self.changes.size, ROWS_AT_ONCE):
            try:
                count += self._ledger.write(self._store_from, start)
            except UpcurveError as error:
                if not start:
                    raise
                message = f"{error}. {count:,} outcomes are stored; repeat the call"
                raise type(error)(message) from None
            self._ledger.give_way()
        return count

    def _store_from(self, start: int) -> int:
        ledger, rows = self._ledger, slice(start, start + ROWS_AT_ONCE)
        ledger.skips_snapshots = ledger.roster.pooled and rows.stop < self.changes.size
        part, is_alone = self.changes.take(rows), ledger.size == self._size
        if not (is_alone := is_alone and ledger.roster is self._roster):
            last, places = last_events(ledger, ids := part.details["id"].tolist())
            for row in np.flatnonzero(places < 0):
                ledger.entry(ids[row])
            try:
                part = changes_after(last.take(places), self.said[rows], self._replace)[0]
            except RowError as refused:
                raise refused.error from None
        report_all(ledger, part)
        self._size = ledger.size if is_alone else -1
        return part.size


def last_events(ledger: Ledger, ids: Sequence[str]) -> tuple[EventColumns, Integers]:
    """The last events of the cases that there are, and each id's place among them, or −1."""

    def read(part: Sequence[str]) -> list[EventColumns]:
        return [ledger.last_events(part, not ledger.roster.has_own_features)]

    parts = list(Cases(ledger).in_pages(read, list(dict.fromkeys(ids))))
    found = EventColumns.joined(parts or ledger.read(read, []))
    places = dict(zip(found.details["id"].tolist(), itertools.count()))
    return found, np.fromiter(map(places.get, ids, itertools.repeat(-1)), np.int64, len(ids))


def _reports(
    ledger: Ledger, table: Table, columns: Columns, success: object, status: str, replace: bool
) -> tuple[EventColumns, Records]:
    """The changes, and what is said of each of their cases."""
    roster = ledger.latest()
    times = columns.outcome_at or ("outcome_at" if table.has("outcome_at") else None)
    left = columns.left or ("left" if table.has("left") else None)
    said = cells.standings_in(table, roster, columns.outcome, success, left, times)
    if success is not None:
        _require_one_failure(table, columns.outcome, said["outcome"])
    rows = np.flatnonzero(~np.isnan(said["outcome"]))
    known, places = _cases_of(ledger, table, columns.id, rows)
    said["status"] = CODES[status]
    if table.has("status"):
        # In an export, an estimate or a default is not to be taken for the final outcome.
        now, outcomes = known.after[places], said["outcome"][rows]
        is_due = known.cases["at"][places] <= roster.matured_by(time.time())
        is_default = (now["status"] <= IS_PROVISIONAL) & (outcomes == roster.spec.default_outcome)
        is_old = (outcomes == now["outcome"]) | (is_due & is_default)
        is_old &= np.array([it in ("provisional", "expired") for it in table.text("status")], bool)[
            rows
        ]
        rows, places = rows[~is_old], places[~is_old]
    _, firsts, repeats = np.unique(places, return_index=True, return_inverse=True)
    first = rows[firsts[repeats]]
    differs = said[["outcome", "left"]][rows] != said[["outcome", "left"]][first]
    for at in np.flatnonzero(differs):
        problem = f"row {table.rows[first[at]]} gave the case {known.details['id'][places[at]]!r}"
        raise InputError(f"{table.place(rows[at], columns.outcome)}: {problem} another outcome")
    rows, places = rows[first == rows], places[first == rows]
    try:
        changes, news = changes_after(known.take(places), said.take(rows), replace)
    except RowError as refused:
        error = refused.error
        column = times if times and error.field == "at" else columns.outcome
        place = table.place(rows[refused.row], column)
        raise type(error)(f"{place}: {error}", field=error.field) from None
    return changes, said.take(rows[news])


def _cases_of(
    ledger: Ledger, table: Table, column: str, rows: Integers
) -> tuple[EventColumns, Integers]:
    """As `last_events`, for these rows. Refuses an unknown id."""
    texts = cells.exact_names(table, column, "an id")
    ids = ["" if (it := texts[row]) is None else str(it) for row in rows.tolist()]
    known, places = last_events(ledger, ids)
    if (places < 0).any():
        # Some systems save an accent apart from its letter.
        for at in np.flatnonzero(places < 0).tolist():
            ids[at] = unicodedata.normalize("NFC", ids[at])
        known, places = last_events(ledger, ids)
    if (places < 0).any():
        cells.refuse_respelled(table, column, [str(it) for it in texts], Cases(ledger))
        is_known = ~np.isin(np.arange(len(table)), rows[places < 0])
        table.require(column, is_known, "this bandit has no case with that id", field="id")
    return known, places


def _require_one_failure(table: Table, column: str, outcomes: Floats) -> None:
    """Of several other words, one may be a typo or mean that the case is still open."""
    failures = table.take(np.flatnonzero(outcomes == 0)).names(column)
    if any(
        YES_OR_NO.get(word_key(label)) == 1 or word_key(label) == "1" for label in failures.labels
    ):
        raise InputError(
            f"the column {column!r} holds {listed(failures.labels)} besides the word for 1, and "
            "that would count as 0. Use one word for 1",
            field="success",
        )
    if len(failures.labels) > 1:
        raise InputError(
            f"the column {column!r} holds {listed(failures.labels)} besides the word for 1. Use "
            "one word for 0, and leave the outcome blank where it is not known",
            field="success",
        )
