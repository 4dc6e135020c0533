"""Cells as a source gave them, before anyone has said what they mean."""

import contextlib
import datetime
import decimal
import enum
import numbers
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from upcurve._errors import InputError
from upcurve._limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS

Cell = str | int | float
Cells: TypeAlias = "pd.Series[Any]"
Text: TypeAlias = "pd.Series[str]"
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Not "none": in a column of complications that is an outcome.
NO_VALUE = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "pending"]
) | frozenset("-–—?.")
# What stands for a formula's made-up result. Not #N/A, which people write for a blank.
UNCALCULATED = "#UNCALCULATED!"
ERRORS = frozenset(
    [UNCALCULATED, "#NAME?"]
    + [f"#{kind}!" for kind in ("REF", "VALUE", "DIV/0", "NUM", "NULL", "SPILL", "CALC", "ERROR")]
)

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN_LETTERS = {**_INVISIBLE, **_FULL_WIDTH}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


def name_key(cell: object) -> str:
    """What two spellings of one name have in common."""
    text = unicodedata.normalize("NFC", str(cell)).translate(_PLAIN_LETTERS)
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


def check_size(label: str, rows: int = 0, columns: int = 0, *, size: int = 0) -> None:
    for amount, limit, unit in (
        (size / 1e6, MAX_TABLE_BYTES / 1e6, "MB"),
        (rows, MAX_TABLE_ROWS, "rows"),
        (columns, MAX_TABLE_COLUMNS, "columns"),
        (rows * columns, MAX_TABLE_CELLS, "cells"),
    ):
        if amount > limit:
            raise InputError(
                f"{label} has more than the limit of {limit:,.0f} {unit}. "
                "Keep only the rows and columns that you need."
            )


def as_cell(value: object) -> Cell:
    if type(value) is int:
        return value
    if type(value) is not str and isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float | decimal.Decimal | np.floating):
        return "" if value != value else int(value) if float(value).is_integer() else float(value)
    if isinstance(value, datetime.timedelta):
        return as_cell(value.total_seconds())
    if isinstance(value, np.timedelta64):
        return as_cell(value / np.timedelta64(1, "s"))
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _typed(values: Cells) -> Cells:
    """A column of text alone, or of fractions alone, is read whole and not cell by cell."""
    kind = pd.api.types.infer_dtype(values, skipna=False) if values.dtype == object else None
    if kind == "string" and not any(isinstance(it, enum.Enum) for it in values[:1]):
        with contextlib.suppress(UnicodeError):  # Arrow cannot hold half of a surrogate pair
            return values.astype("str")
    return values.astype(np.float64) if kind == "floating" else values


def plain(text: str) -> str:
    """With ASCII for the digits, minus signs and spaces of other scripts."""
    text = " ".join(text.translate(_PLAIN_LETTERS).replace("−", "-").split())
    return re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)


def as_text(cells: Cells) -> Text:
    """The cells as the parsers of numbers and dates take them."""
    if cells.dtype == object:  # Arrow cannot hold half of a surrogate pair
        cells = pd.Series([str(cell).encode(errors="backslashreplace").decode() for cell in cells])
    text = cells.astype(str).fillna("")
    odd = ~text.str.isascii()
    return text.mask(odd, text[odd].map(plain)) if odd.any() else text


def is_blank(text: Text, among: Mask) -> Mask:
    blank = np.zeros(len(text), dtype=bool)
    blank[among] = text[among].str.lower().isin(NO_VALUE)
    return blank


def cast(text: Text, arrow_type: object) -> NDArray[Any] | None:
    """Arrow's reading of the cells, if it can read all but the blanks."""
    array = pa.array(text)
    for has_blanks in False, True:  # looking for them takes longer than reading
        if has_blanks:
            array = pa.array(text.mask(text.str.lower().isin(NO_VALUE)))
        with contextlib.suppress(pa.ArrowInvalid):
            array[:100].cast(arrow_type)  # failing a million times is slow
            return np.array(array.cast(arrow_type).to_numpy(zero_copy_only=False))
    return None


@dataclass
class Column:
    """A column costs nothing until it is used: only then is `load` called for its values."""

    name: str
    load: Callable[[], Cells]
    is_categorical: bool = False

    @cached_property
    def cells(self) -> Cells:
        """Numbers or times in a NumPy type; else text or `Cell` objects, with "" for a blank."""
        values = _typed(self.load())
        if isinstance(values.dtype, pd.StringDtype):
            return values.fillna("").str.strip()
        if values.dtype.kind in "iufM":
            return values
        return pd.Series(list(map(as_cell, values.tolist())), dtype=object)

    @property
    def is_time(self) -> bool:
        return bool(self.cells.dtype.kind == "M")

    @cached_property
    def distinct(self) -> tuple[Integers, list[Cell]]:
        """Each row's index into the different cells, so that each is looked at only once."""
        codes, values = pd.factorize(self.cells, use_na_sentinel=False)
        if isinstance(values, pd.DatetimeIndex) and values.tz:
            values = values.tz_convert(None)
        is_text = isinstance(values.dtype, pd.StringDtype) and not values.hasnans
        return codes, list(map(str.strip if is_text else as_cell, values.tolist()))

    def sample(self, positions: Integers | slice) -> "Column":
        return Column(self.name, lambda: self.load().iloc[positions])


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
    counts_days_from_1904: bool = False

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
    is_local: Mask | None = None  # only for times: those with no zone
    is_clock: bool = False

    def by_row(self, codes: Integers) -> "Parsed":
        local = None if self.is_local is None else self.is_local[codes]
        return replace(self, values=self.values[codes], bad=self.bad[codes], is_local=local)


class AmbiguousCellError(Exception):
    """The first cell that `where` marks can be read in two ways; the table adds its row."""

    def __init__(self, where: Mask, advice: str) -> None:
        super().__init__(advice)
        self.where = where
