"""Reporting a table of outcomes for known cases, a part in each transaction."""

import time
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._errors import InputError, UpcurveError
from upcurve._live.commands.bulk.outcomes import changes_after, last_events, report_all
from upcurve._live.learning.columns import EventColumns, Objects, objects
from upcurve._live.learning.records import BEFORE, CODES, IS_FINAL, IS_PROVISIONAL
from upcurve._live.ledger.base import Ledger
from upcurve._live.queries.cases import Cases
from upcurve._live.tables import cells
from upcurve._tables import Table
from upcurve._tables.cells import listed
from upcurve._tables.words import YES_OR_NO, word_key

ROWS_AT_ONCE = 10_000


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
        self._ledger, self._table, self._replace = ledger, table, replace
        # While nobody else has written, what was read for the check still holds.
        self._size, self._roster = ledger.read(lambda: (ledger.size, ledger.roster))
        times = columns.outcome_at or ("outcome_at" if table.has("outcome_at") else None)
        left = columns.left or ("left" if table.has("left") else None)
        self._columns = columns._replace(outcome_at=times, left=left)
        self._said = cells.standings_in(table, self._roster, columns.outcome, success, left, times)
        if success is not None:
            _require_one_failure(table, columns.outcome, self._said["outcome"])
        self._said["status"], self._is_final = CODES[status], status == "final"
        self._has_warned = False
        # For each transaction, the changes and their rows of the table.
        self._parts = [part for part in self._checked() if part[0].size]

    @property
    def cases(self) -> list[tuple[str, int, bool, float]]:
        """Each one's id and next revision, whether it is corrected, and the outcome given."""
        return [
            case
            for changes, rows in self._parts
            for case in zip(
                changes.details["id"].tolist(),
                changes.steps["revision"].tolist(),
                (changes.standings["status"][:, BEFORE] == IS_FINAL).tolist(),
                self._said["outcome"][rows].tolist(),
                strict=True,
            )
        ]

    def store(self) -> int:
        count = 0
        for part in range(len(self._parts)):
            try:
                count += self._ledger.write(self._store_part, part)
            except UpcurveError as error:
                if not part:
                    raise
                message = f"{error}. {count:,} outcomes are stored; repeat the call"
                raise type(error)(message) from None
            self._ledger.give_way()
        return count

    def _store_part(self, part: int) -> int:
        ledger, (changes, rows) = self._ledger, self._parts[part]
        ledger.skips_snapshots = ledger.roster.pooled and part + 1 < len(self._parts)
        if not (is_alone := ledger.size == self._size and ledger.roster is self._roster):
            last, is_known = last_events(ledger, changes.details["id"].tolist())
            for id in changes.details["id"][~is_known]:
                ledger.entry(id)
            changes = self._changes(last, rows)[0]
        report_all(ledger, changes)
        self._size = ledger.size if is_alone else -1
        return changes.size

    def _checked(self) -> Iterator[tuple[EventColumns, Integers]]:
        ledger, table, column = self._ledger, self._table, self._columns.id
        filled = np.flatnonzero(~np.isnan(self._said["outcome"]))
        texts = ["" if it is None else str(it) for it in cells.exact_names(table, column, "an id")]
        ids, is_unknown = _as_stored(ledger, objects(texts, len(texts))), np.zeros(len(table), bool)
        is_estimate = np.zeros(len(table), bool)
        if table.has("status"):
            is_estimate[:] = [it in ("provisional", "expired") for it in table.text("status")]
        has_repeats, firsts = len(set(ids[filled].tolist())) < len(filled), dict[str, int]()
        for start in range(0, len(filled), ROWS_AT_ONCE):
            rows = filled[start : start + ROWS_AT_ONCE]
            last, is_known = ledger.read(last_events, ledger, ids[rows].tolist())
            is_unknown[rows] = ~is_known
            if is_unknown.any():
                continue
            # In an export, an estimate or a default is not to be taken for the final outcome.
            is_kept = ~(is_estimate[rows] & self._is_as_it_stands(last, rows))
            if (taken := rows[is_kept & is_estimate[rows]]).size and self._is_final:
                self._warn_of_estimate(taken[0])
            if has_repeats:
                is_kept[is_kept] = [self._is_first(ids[row], row, firsts) for row in rows[is_kept]]
            yield self._changes(last.take(is_kept), rows[is_kept])
        if is_unknown.any():
            cells.refuse_respelled(table, column, texts, Cases(ledger))
            table.require(column, ~is_unknown, "this bandit has no case with that id", field="id")

    def _warn_of_estimate(self, row: int) -> None:
        if not self._has_warned:
            self._has_warned, place = True, self._table.place(row, "status")
            note = "this row's outcome is new, so it counts as final whatever its status says"
            self._table.note(f"{place}: {note}. So do any others like it.", warn=True)

    def _is_as_it_stands(self, last: EventColumns, rows: Integers) -> Booleans:
        roster, outcomes = self._roster, self._said["outcome"][rows]
        has_default = last.cases["at"] <= roster.matured_by(time.time())
        has_default &= last.after["status"] <= IS_PROVISIONAL
        is_default = has_default & (outcomes == roster.spec.default_outcome)
        return np.asarray(is_default | (outcomes == last.after["outcome"]))

    def _is_first(self, id: str, row: int, firsts: dict[str, int]) -> bool:
        first, said = firsts.setdefault(id, row), self._said
        _, outcome, _, left = self._columns
        for name, column, what in ("outcome", outcome, "outcome"), ("left", left, "answer"):
            if column and said[name][first] != said[name][row]:
                problem = f"row {self._table.rows[first]} gave the case {id!r} another {what}"
                raise InputError(f"{self._table.place(row, column)}: {problem}")
        return bool(first == row)

    def _changes(self, last: EventColumns, rows: Integers) -> tuple[EventColumns, Integers]:
        def placed(at: int, error: UpcurveError) -> UpcurveError:
            _, outcome, times, _ = self._columns
            place = self._table.place(rows[at], times if times and error.field == "at" else outcome)
            return type(error)(f"{place}: {error}", field=error.field)

        changes, is_news = changes_after(last, self._said.take(rows), self._replace, placed)
        return changes, rows[is_news]


def _as_stored(ledger: Ledger, ids: Objects) -> Objects:
    """Some systems save an accent apart from its letter."""
    if not "".join(ids).isascii():
        apart = [id for id in ids if not unicodedata.is_normalized("NFC", id)]
        known = {entry.case.id for entry in Cases(ledger).with_ids(apart)}
        ids[:] = [id if id in known else unicodedata.normalize("NFC", id) for id in ids]
    return ids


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
