"""Reporting a table of outcomes for known cases, a part in each transaction."""

import unicodedata
from typing import NamedTuple

import numpy as np

from upcurve._errors import InputError, UpcurveError
from upcurve._live.commands.outcomes import append_change, report, standing_after
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import Entry, Standing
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
        self.reports = _reports(ledger, table, columns, success, status, replace)

    def store(self) -> int:
        count = 0
        for start in range(0, len(self.reports), ROWS_AT_ONCE):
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
        ledger, part = self._ledger, self.reports[start : start + ROWS_AT_ONCE]
        ledger.skips_snapshots = ledger.roster.pooled and start + len(part) < len(self.reports)
        if ledger.size == self._size and ledger.roster is self._roster:
            for entry, _, after in part:
                append_change(ledger, entry, after)
            self._size = ledger.size
            return len(part)
        self._size, ids = -1, [entry.case.id for entry, _, _ in part]
        found = {entry.case.id: entry for entry in ledger.cases(ids=ids)}
        return sum(
            report(ledger, found.get(id) or ledger.entry(id), news, self._replace)
            for id, (_, news, _) in zip(ids, part, strict=True)
        )


def _reports(
    ledger: Ledger, table: Table, columns: Columns, success: object, status: str, replace: bool
) -> list[tuple[Entry, Standing, Standing]]:
    """Each case, what is said of it, and where that would leave it."""
    roster, cases = ledger.latest(), Cases(ledger)
    times = columns.outcome_at or ("outcome_at" if table.has("outcome_at") else None)
    left = columns.left or ("left" if table.has("left") else None)
    standings = cells.standings_in(table, roster, columns.outcome, success, left, times)
    if success is not None:
        _require_one_failure(table, columns.outcome, standings)
    filled = [row for row, standing in enumerate(standings) if standing.outcome is not None]
    texts = cells.exact_names(table, columns.id, "an id")
    # Some systems save an accent apart from its letter.
    forms = {row: "" if texts[row] is None else str(texts[row]) for row in filled}
    others = (unicodedata.normalize("NFC", id) for id in forms.values() if not id.isascii())
    spellings = dict.fromkeys([*forms.values(), *others])
    known = {entry.case.id: entry for entry in cases.with_ids(list(spellings))}
    ids = {
        row: id if id in known else unicodedata.normalize("NFC", id) for row, id in forms.items()
    }
    is_known = [row not in ids or ids[row] in known for row in range(len(table))]
    if not all(is_known):
        cells.refuse_respelled(table, columns.id, [str(it) for it in texts], cases)
    table.require(columns.id, is_known, "this bandit has no case with that id", field="id")
    exported = table.text("status") if table.has("status") else [None] * len(table)
    given: dict[str, Standing] = {}
    news = []
    for row, id in ids.items():
        entry, standing = known[id], standings[row]
        if status != standing.status:
            standing = standing._replace(status=status)  # type: ignore[arg-type]
        # In an export, an estimate or a default is not to be taken for the final outcome.
        if exported[row] in ("provisional", "expired") and (
            standing.outcome in (entry.standing.outcome, cases.row(entry).outcome)
        ):
            continue
        try:
            if id in given and given[id][1:3] != standing[1:3]:
                first = table.rows[next(at for at, its in ids.items() if its == id)]
                raise InputError(f"row {first} gave the case {id!r} another outcome")
            if id not in given:
                after = standing_after(entry, standing, replace)
                news += [(entry, standing, after)] * (after != entry.standing)
        except UpcurveError as error:
            place = table.place(row, times if times and error.field == "at" else columns.outcome)
            raise type(error)(f"{place}: {error}", field=error.field) from None
        given[id] = standing
    return news


def _require_one_failure(table: Table, column: str, standings: list[Standing]) -> None:
    """Of several other words, one may be a typo or mean that the case is still open."""
    failures = table.take(np.flatnonzero([it.outcome == 0 for it in standings])).names(column)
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
