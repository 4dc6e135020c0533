"""A table's rows, read a column at a time as names, numbers, outcomes or dates."""

import contextlib
import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic_core import from_json

from upcurve import _warnings
from upcurve._descriptions import counted
from upcurve._errors import InputError, option
from upcurve._tables.cells import (
    ERRORS,
    UNCALCULATED,
    Cell,
    Column,
    Floats,
    Integers,
    Mask,
    Parsed,
    Sheet,
    as_cell,
    as_list,
    as_text,
    header_key,
    listed,
    shown,
)
from upcurve._tables.conditions import OPERATORS, column_and_operator, compare, span, spelled_as
from upcurve._tables.dates import digits_as_dates, from_local, parse_dates, typed_times
from upcurve._tables.meanings import Meanings
from upcurve._tables.names import Names, group_names
from upcurve._tables.numbers import is_number
from upcurve._tables.words import parse_words, word_key
from upcurve._tables.writer import unguarded

_BANDIT_LOG_COLUMNS = ("id", "arm", "status", "least_probability")


class Table:
    """Some or all of a sheet's rows. A bad cell counts only if its row is among them."""

    def __init__(self, sheet: Sheet, meanings: Meanings, positions: Integers) -> None:
        self._sheet = sheet
        self._meanings = meanings
        self._positions = positions

    @classmethod
    def of(cls, sheet: Sheet, *, decimal: str | None, day_first: bool | None) -> Self:
        table = cls(sheet, Meanings(sheet, decimal, day_first), np.arange(len(sheet.rows)))
        table.note(f"Read {counted(len(table), 'row')}.")
        for warning in sheet.warnings:
            table.note(warning, warn=True)
        return table

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def label(self) -> str:
        return self._sheet.label

    @property
    def is_file(self) -> bool:
        return self._sheet.is_file

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self._sheet.columns if column.name)

    @property
    def rows(self) -> Integers:
        """Each row's number, as the user sees it."""
        return self._sheet.rows[self._positions]

    @property
    def notes(self) -> list[str]:
        """How the table and the columns asked for so far were read, in sentences."""
        return list(self._sheet.notes)

    def note(self, note: str, *, warn: bool = False) -> None:
        """Add to `notes`, once."""
        if note not in self._sheet.notes:
            self._sheet.notes.append(note)
            if warn:
                _warnings.warn(note)

    def unnamed_columns(self) -> list[int]:
        """The numbers, from 1, of the columns that hold values under a blank name."""
        columns = enumerate(self._sheet.columns, 1)
        return [n for n, column in columns if not column.name and set(column.distinct[1]) != {""}]

    def has(self, column: str) -> bool:
        return bool(self._sheet.called(column))

    def expect(self, column: str, advice: str = "") -> str:
        """The column's name as the table spells it. If there is none, `advice` ends the error."""
        try:
            return self._column(column).name
        except InputError as error:
            raise InputError(f"{error} {advice}".rstrip()) from None

    def place(self, position: int, column: str) -> str:
        return f"{self.label}, row {self.rows[position]}, column {self._column(column).name!r}"

    def require(self, column: str, ok: ArrayLike, rule: str, field: str | None = None) -> None:
        """Refuse the first row where `ok` is false, quoting its cell and the `rule` it breaks."""
        failed = np.flatnonzero(~np.asarray(ok, dtype=bool))
        if failed.size:
            codes, cells = self._column(column).distinct
            cell = cells[codes[self._positions[failed[0]]]]
            if cell == UNCALCULATED:
                rule = (
                    "its formula was never calculated. Open the workbook in a spreadsheet "
                    "program, recalculate it and save it first"
                )
            others = f" Also in row {listed(self.rows[failed[1:]].tolist(), 5)}."
            raise InputError(
                f"{self.place(failed[0], column)}: found {'a blank' if cell == '' else shown(cell)}"
                f"; {rule.rstrip('.')}.{others if failed.size > 1 else ''}",
                field=field,
            )

    def take(self, which: ArrayLike) -> "Table":
        """The rows that a mask or a list of positions picks."""
        return Table(self._sheet, self._meanings, self._positions[np.asarray(which)])

    def where(self, conditions: Mapping[str, object] | None) -> "Table":
        """The rows that meet every condition, such as {"site": ["N", "W"], "age>=": 18}."""
        table = self
        asked = [
            (*column_and_operator(str(key), self.has), as_list(values))
            for key, values in (conditions or {}).items()
        ]
        # Comparisons come last, so that a bad cell in a row that the others drop does no harm.
        for column, operator, values in sorted(asked, key=lambda each: each[1][0] in "<>"):
            keep = table._meeting(column, operator, values)
            rule = f"{column!r} {OPERATORS[operator]} {' or '.join(map(shown, values))}"
            if not keep.any():
                raise InputError(
                    f"No row of {self.label} is left where {rule}. "
                    f"The column holds {listed(table.names(column).labels, 20) or 'only blanks'}."
                )
            self.note(
                f"Kept the {keep.sum():,} of {counted(len(table), 'row')} where {rule}.",
                warn=operator == "!=" and bool(keep.all()),  # most likely a slip in the value
            )
            table = table.take(keep)
        return table

    def drop_blank(self, column: str) -> "Table":
        blank = self.names(column).codes < 0
        if blank.all():
            raise InputError(f"{self.label}: the column {column!r} is blank in every row.")
        if blank.any():
            self.note(
                f"Skipped {counted(int(blank.sum()), 'row')} of {self.label} with a blank "
                f"{column!r} (row {listed(self.rows[blank].tolist())}).",
                warn=True,
            )
        return self.take(~blank)

    def names(self, column: str) -> Names:
        found = self._column(column)
        codes, cells = self._distinct(column)
        names, joined = group_names(codes, cells)
        sets = "; ".join(" and ".join(map(shown, spellings[:5])) for spellings in joined[:8])
        sets += f"; and {len(joined) - 8:,} more" if len(joined) > 8 else ""
        # A bandit may well have the arms "Buy now" and "BUY NOW".
        if joined and all(map(self.has, _BANDIT_LOG_COLUMNS)):
            names, _ = group_names(codes, cells, exact=True)
            self.note(
                f"Column {found.name!r}: these names are kept apart, since a bandit wrote "
                f"{self.label}: {sets}.",
                warn=True,
            )
        elif joined:
            self.note(f"Column {found.name!r}: read as one name: {sets}.")
        if self._sheet.is_file:  # so that every format gives the same names
            names = Names(names.codes, [str(label) for label in names.labels])
        return names

    def text(self, column: str) -> list[str | None]:
        return [None if name is None else str(name) for name in self.exact_names(column)]

    def exact_names(self, column: str) -> list[str | int | None]:
        """Each cell as it is spelled. A file holds only text, but a frame tells 7 from "7"."""
        codes, cells = self._distinct(column)
        names: list[Any] = list(cells)
        for at, cell in enumerate(cells):
            # Most cells need no work: text that is not blank or guarded, and a frame's numbers.
            if cell[:1] in "'" if type(cell) is str else self.is_file or type(cell) is not int:
                names[at] = unguarded(str(cell)) or None
        return list(map(names.__getitem__, codes.tolist()))

    def lists(self, column: str) -> list[Any]:
        """Each cell as a list or an array if it is one, or is one in JSON; else as its name."""
        cells = self._column(column).load().iloc[self._positions].tolist()
        for row, cell in enumerate(cells):
            if not isinstance(cell, list | tuple | set | frozenset | np.ndarray):
                cells[row] = cell = as_cell(cell)
                cells[row] = (unguarded(cell) or None) if isinstance(cell, str) else cell
                if isinstance(cell, str) and cell.startswith("["):
                    with contextlib.suppress(ValueError):
                        cells[row] = from_json(cell)
        return cells

    def numbers(self, column: str, *, blank: bool = False) -> Floats:
        return self._accept(column, self._meanings.numbers(self._column(column)), blank=blank)

    def outcomes(self, column: str, *, success: object = None, failure: object = None) -> Floats:
        """Numbers, or 1 and 0 for words; NaN where the outcome is pending."""
        found = self._column(column)
        if successes := as_list(success) if success is not None else []:
            return self._successes(found, successes, failure in (None, "*", ["*"]))
        if found.is_time:
            raise InputError(f"{self.label}: the column {found.name!r} holds dates, not outcomes.")
        parsed = self._meanings.numbers(found)
        if self._count_bad(parsed):
            parsed = min(parsed, self._meanings.yes_no(found), key=self._count_bad)
            if self._count_bad(parsed) > self._count_good(parsed):
                labels = self.names(column).labels
                rule = (
                    f"{parsed.expected}, with no unit or other text"
                    if len(labels) > 2 and all(str(label)[0].isdigit() for label in labels)
                    else "expected a number, yes or no. To read words, name the one that means "
                    f"success with {option('success')}; the column holds " + listed(labels)
                )
                self.require(column, ~parsed.bad[self._positions], rule, "success")
        return self._accept(column, parsed, blank=True)

    def order(self, column: str, *, blanks: bool = False) -> Floats:
        """Keys that sort the rows, from numbers or dates. A time with no zone is taken as UTC."""
        parsed = self._meanings.keys(self._column(column), self._positions)
        keys = self._accept(column, parsed, blank=blanks)
        if parsed.is_local is None and any(digits_as_dates(parsed, day) for day in (True, False)):
            self.note(
                f"Column {column!r} was sorted as numbers. If these are dates, such as 310124, say "
                f"so with {option('day_first')}.",
                warn=True,
            )
        return keys

    def peek(self, column: str) -> tuple[Floats, bool] | None:
        """A column of numbers or dates, and whether it is dates; else None. It leaves no note."""
        sample = self._column(column).sample(self._positions)
        parsed = self._meanings.numbers_or_dates(sample, np.arange(len(self)))
        is_sound = not (parsed.bad.any() or np.isnan(parsed.values).all())
        return (parsed.values, parsed.is_local is not None) if is_sound else None

    def holds_dates(self, column: str, *, blanks: bool = False) -> bool:
        """Whether every cell is a date, as `order` reads it."""
        parsed = self._meanings.keys(self._column(column), self._positions)
        faults = parsed.bad if blanks else np.isnan(parsed.values)
        return parsed.is_local is not None and not faults[self._positions].any()

    def ranks(self, columns: Sequence[str]) -> Integers:
        """Each row's rank from 0 by the first column, then by the next. Ties share a rank."""
        ranks = np.zeros(len(self), dtype=np.int64)
        for column in columns:
            within = np.unique(self.order(column), return_inverse=True)[1]
            ranks = np.unique(ranks * len(self) + within, return_inverse=True)[1]
        return ranks

    def times(self, column: str) -> Floats:
        """Unix seconds; NaN for a blank. A time with no zone is in this machine's."""
        parsed = self._meanings.times(self._column(column), self._positions)
        seconds = self._accept(column, parsed, blank=True)
        is_local = np.asarray(parsed.is_local)[self._positions]
        seconds[is_local] = from_local(seconds[is_local])
        return seconds

    def possible_dates(self) -> Iterator[tuple[str, Floats]]:
        """Each column that holds only dates and blanks, once for each way to read it. No notes."""
        for column in (each.sample(self._positions) for each in self._sheet.columns):
            first = next(filter(None, column.distinct[1]), 0)
            if column.is_time:
                yield column.name, typed_times(column.cells).values
            elif not is_number(first) and any(map(str.isdigit, str(first))):
                for day_first in (True, False):
                    parsed = parse_dates(as_text(column.cells), day_first)
                    if not parsed.bad.any():
                        yield column.name, parsed.values

    def covariate(self, column: str) -> Floats | Names:
        """Numbers (NaN for a blank) where most of the column's values are; otherwise names."""
        found = self._column(column)
        if not found.is_categorical:
            parsed = self._meanings.numbers_or_dates(found, self._positions)
            if not self._count_bad(parsed):
                return self._accept(column, parsed, blank=True)
            if not self._count_bad(yes_no := self._meanings.yes_no(found)):
                return self._accept(column, yes_no, blank=True)
            codes = found.distinct[0][self._positions]
            bad, values = parsed.bad[self._positions], parsed.values[self._positions]
            if len(np.unique(codes[bad])) < len(np.unique(codes[~np.isnan(values)])):
                self.require(
                    column,
                    ~bad,
                    f"{parsed.expected}, like most of the column. If these are categories, "
                    "start each with a letter",
                )
        names = self.names(column)
        self.note(f"Column {found.name!r}: read as categories ({len(names.labels):,}).")
        return names

    def _column(self, name: str) -> Column:
        candidates = self._sheet.called(name)
        if len(candidates) > 1:
            raise InputError(
                f"{self.label} has {len(candidates)} columns called {name!r}. Rename all but one."
            )
        if not candidates:
            keys = {header_key(each): each for each in self.columns}
            close = difflib.get_close_matches(header_key(name), keys, n=1)
            hint = f" Did you mean {keys[close[0]]!r}?" if close else ""
            raise InputError(
                f"{self.label} has no column {name!r}. "
                f"Its columns are {listed(self.columns, 60)}.{hint}"
            )
        return candidates[0]

    def _distinct(self, column: str) -> tuple[Integers, list[Cell]]:
        """For cells that are taken as words, among which a spreadsheet's error would pass."""
        codes, cells = self._column(column).distinct
        codes = codes[self._positions]
        if not ERRORS.isdisjoint(cells):
            is_sound = np.array([cell not in ERRORS for cell in cells])
            self.require(column, is_sound[codes], "this is a spreadsheet's error, not a value")
        return codes, cells

    def _successes(self, column: Column, successes: list[object], warns: bool) -> Floats:
        present = np.unique(self._distinct(column.name)[0])
        codes, cells = column.distinct
        keys = [word_key(cell) for cell in cells]
        wanted = {word_key(word) for word in successes}
        if wanted.isdisjoint(keys):
            raise InputError(
                f"{self.label}: no cell of column {column.name!r} holds the success "
                f"{listed(map(str, successes))}. It holds {listed(filter(None, map(str, cells)))}."
            )
        parsed = parse_words(cells, wanted)
        failures = {keys[i]: str(cells[i]) for i in present if parsed.values[i] == 0}
        if warns and len(failures) > 1:
            self.note(
                f"In column {column.name!r}, all of {listed(failures.values())} count as failures.",
                warn=True,
            )
        return self._accept(column.name, parsed.by_row(codes), blank=True)

    def _meeting(self, column: str, operator: str, values: list[object]) -> Mask:
        if operator[0] in "<>":
            return np.asarray(self._compared(column, operator, values).all(axis=0))
        names = self.names(column)
        found = np.zeros(len(self), dtype=bool)
        for value in values:
            found |= spelled_as(names, value)
        if not found.any():
            with contextlib.suppress(InputError):  # a number or a date may be spelled otherwise
                found |= self._compared(column, "=", values).any(axis=0)
        return found if operator == "=" else ~found

    def _compared(self, column: str, operator: str, values: list[object]) -> Mask:
        parsed = self._meanings.keys(self._column(column), self._positions)
        has_times = parsed.is_local is not None and self._count_good(parsed) > 0
        is_time = has_times or not all(is_number(str(each)) for each in values)
        try:
            spans = [span(value, self._meanings, is_time=is_time) for value in values]
        except ValueError as error:
            raise InputError(f"Cannot compare column {column!r} with {error}.") from None
        cells = self.times(column) if is_time else self._accept(column, parsed, blank=True)
        if blanks := np.isnan(cells).sum() * (operator != "="):
            self.note(f"Left out {counted(blanks, 'row')} with a blank {column!r}.", warn=True)
        return np.array([compare(cells, operator, *each) for each in spans]).reshape(-1, len(self))

    def _count_bad(self, parsed: Parsed) -> int:
        return int(np.count_nonzero(parsed.bad[self._positions]))

    def _count_good(self, parsed: Parsed) -> int:
        return int(np.isfinite(parsed.values[self._positions]).sum())

    def _accept(self, column: str, parsed: Parsed, *, blank: bool) -> Floats:
        values = parsed.values[self._positions]
        self.require(
            column, ~parsed.bad[self._positions] if blank else ~np.isnan(values), parsed.expected
        )
        if parsed.notes:
            self.note(f"Column {self._column(column).name!r}: {'; '.join(parsed.notes)}.")
        return values
