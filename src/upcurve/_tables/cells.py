"""Cells as a source gave them, before anyone has said what they mean."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from upcurve._errors import InputError
from upcurve._limits import MAX_TABLE_CELLS, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS

Cell = str | int | float
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Not "none": in a column of complications that is an outcome.
NO_VALUE = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "pending"]
) | frozenset("-–—?")

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
PLAIN_LETTERS = {**_INVISIBLE, **_FULL_WIDTH}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


def name_key(cell: object) -> str:
    """What two spellings of one name have in common."""
    text = unicodedata.normalize("NFC", str(cell)).translate(PLAIN_LETTERS)
    text = " ".join(text.casefold().split())
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


def header_key(cell: object) -> str:
    return name_key(str(cell).replace("_", " "))


def shown(cell: object) -> str:
    text = str(cell).strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Iterable[object], most: int = 8) -> str:
    """Items for a message: text in quotes, and a count in place of a long tail."""
    items = list(items)
    head = ", ".join(shown(item) if isinstance(item, str) else str(item) for item in items[:most])
    return head if len(items) <= most else f"{head} and {len(items) - most:,} more"


def as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else [value]


def counted(number: int | np.integer, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def check_size(label: str, rows: int, columns: int) -> None:
    for size, limit, unit in (
        (rows, MAX_TABLE_ROWS, "rows"),
        (columns, MAX_TABLE_COLUMNS, "columns"),
        (rows * columns, MAX_TABLE_CELLS, "cells"),
    ):
        if size > limit:
            raise InputError(
                f"{label} has more than the limit of {limit:,} {unit}. "
                "Keep only the rows and columns that you need."
            )


@dataclass
class Column:
    """Either an array of numbers (NaN for a blank) or one of `Cell` objects ("" for a blank)."""

    name: str
    cells: NDArray[Any]
    is_categorical: bool = False
    is_time: bool = False  # the numbers are seconds since 1970
    has_zone: bool = False

    @property
    def is_numeric(self) -> bool:
        return bool(self.cells.dtype != object)

    @cached_property
    def distinct(self) -> tuple[Integers, list[Cell]]:
        """Each row's index into the different cells, so that each is parsed only once."""
        codes, values = pd.factorize(self.cells, use_na_sentinel=False)
        cells = [c.strip() if isinstance(c, str) else self._tidy(c) for c in values.tolist()]
        return codes.astype(np.int64, copy=False), cells

    def _tidy(self, cell: float) -> Cell:
        if cell != cell:
            return ""
        if self.is_time:
            moment = pd.Timestamp(cell, unit="s").round("us")
            return moment.isoformat().removesuffix("T00:00:00")
        return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


@dataclass
class Sheet:
    """Named columns, the number by which the user knows each row, and how they were found."""

    label: str
    columns: list[Column]
    rows: Integers
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    separator: str | None = None
    is_file: bool = False

    def called(self, name: object) -> list[Column]:
        """The columns of this very name, else those that differ from it in case or spacing."""
        alike = self._columns_by_key.get(header_key(name), [])
        return [column for column in alike if column.name == name] or alike

    @cached_property
    def _columns_by_key(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(header_key(column.name), []).append(column)
        return found


@dataclass(frozen=True)
class Parsed:
    """What each cell means: NaN where it is blank, and also where it is `bad`."""

    values: Floats
    bad: Mask
    expected: str
    notes: tuple[str, ...] = ()
    is_time: bool = False
    is_local: Mask | None = None  # times with no zone

    def by_row(self, codes: Integers) -> "Parsed":
        local = None if self.is_local is None else self.is_local[codes]
        return replace(self, values=self.values[codes], bad=self.bad[codes], is_local=local)


class AmbiguousCellError(Exception):
    """The distinct cell at `index` can be read in two ways; the table adds where it is."""

    def __init__(self, index: int, advice: str) -> None:
        super().__init__(advice)
        self.index = index
