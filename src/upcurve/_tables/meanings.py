"""Whole columns parsed, so that a filter never hides the cell that settles a spelling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from upcurve._errors import InputError
from upcurve._tables import dates
from upcurve._tables.cells import (
    AmbiguousCellError,
    Cells,
    Column,
    Integers,
    Parsed,
    Sheet,
    as_text,
    shown,
)
from upcurve._tables.numbers import evident_decimal, is_number, parse_numbers
from upcurve._tables.words import parse_words

_SAMPLE_ROWS = 1000


@dataclass
class Meanings:
    sheet: Sheet
    decimal: str | None
    day_first: bool | None

    def numbers(self, column: Column) -> Parsed:
        if column.is_time:
            return dates.typed_times(column.cells)
        if column.cells.dtype.kind in "iuf":
            values = column.cells.to_numpy(np.float64)
            bad = np.isinf(values)
            return Parsed(np.where(bad, np.nan, values), bad, "expected a finite number")
        return self._parse(column, lambda c: parse_numbers(c, self.decimal, self._file_decimal))

    def numbers_or_dates(self, column: Column, rows: Integers) -> Parsed:
        """Whichever reading leaves fewer bad cells in these rows."""
        if column.cells.dtype.kind in "iufM":
            return self.numbers(column)
        likely, other = self.numbers, self._dates
        if not any(map(is_number, column.cells.iloc[rows[:20]].tolist())):
            likely, other = other, likely  # failing a million times is slow
        parsed = likely(column)
        if not parsed.bad[rows].any():
            return parsed
        return min(parsed, other(column), key=lambda each: each.bad[rows].sum())

    def keys(self, column: Column, rows: Integers) -> Parsed:
        """As above, and also times of day. Only `day_first` makes a date of 310124."""
        parsed = self.numbers_or_dates(column, rows)
        if parsed.bad[rows].all():
            hours = self._parse(column, lambda cells: dates.parse_times_of_day(as_text(cells)))
            return parsed if hours.bad[rows].all() else hours
        if parsed.is_local is None and self.day_first is not None:
            return dates.digits_as_dates(parsed, self.day_first) or parsed
        return parsed

    def times(self, column: Column, rows: Integers) -> Parsed:
        parsed = self.keys(column, rows)
        if parsed.is_local is not None:
            return parsed
        if parsed.is_clock:  # 8:30:00 is 30,600, but no day in 1983
            return self._dates(column)
        return dates.numbers_as_dates(parsed, self.sheet.counts_days_from_1904)

    def yes_no(self, column: Column) -> Parsed:
        codes, cells = column.distinct
        return parse_words(cells).by_row(codes)

    def _dates(self, column: Column) -> Parsed:
        return self._parse(column, lambda cells: dates.parse_dates(as_text(cells), self.day_first))

    def _parse(self, column: Column, parse: Callable[[Cells], Parsed]) -> Parsed:
        cells, codes = column.cells.reset_index(drop=True), None
        if cells.head(_SAMPLE_ROWS).nunique() < min(len(cells), _SAMPLE_ROWS) / 2:
            codes, distinct = column.distinct  # worth finding only where cells repeat
            cells = pd.Series(distinct, dtype=cells.dtype)
        try:
            return parse(cells) if codes is None else parse(cells).by_row(codes)
        except AmbiguousCellError as error:
            first = int(np.argmax(error.where if codes is None else error.where[codes]))
            raise InputError(
                f"{self.sheet.label}, row {self.sheet.rows[first]}, column {column.name!r}: "
                f"{shown(column.cells.iloc[first])} {error}"
            ) from None

    def _file_decimal(self, mark_in_cell: str) -> str | None:
        """The decimal mark by the rest of the file, for a column like 1.234 that does not say."""
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        usual = "." if mark_in_cell == "." and self.sheet.separator != ";" else None
        marks = self._marks_in_file
        if len(marks) == 1 and usual in (None, *marks):
            return next(iter(marks))
        return None if marks else usual

    @cached_property
    def _marks_in_file(self) -> set[str]:
        samples = (column.sample(slice(_SAMPLE_ROWS)).cells for column in self.sheet.columns)
        return set(filter(None, map(evident_decimal, samples)))
