"""The conditions of `where`: a column's name, which may end in an operator, and values."""

import contextlib
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from upcurve._errors import InputError
from upcurve._tables.cells import Column, Floats, Mask, Sheet, shown
from upcurve._tables.dates import DAY, from_local
from upcurve._tables.meanings import Meanings
from upcurve._tables.names import Names
from upcurve._tables.numbers import evident_decimal
from upcurve._tables.words import word_key

OPERATORS = {
    "=": "is",
    "!=": "is not",
    ">=": "is at least",
    "<=": "is at most",
    ">": "is above",
    "<": "is below",
}


def without_operator(key: str) -> str:
    return re.sub(r"\s*(!=|[<>]=?)$", "", key)


def column_and_operator(key: str, has: Callable[[str], bool]) -> tuple[str, str]:
    """A column whose own name ends in a sign, such as "Sold!", keeps it."""
    for name in key, key.removesuffix("="):
        if has(name):
            return name, "="
    name = without_operator(key)
    return name, key[len(name) :].strip() or "="


def spelled_as(names: Names, value: object) -> Mask:
    key = word_key("" if value is None else value)
    if key == "":
        return names.codes < 0
    # Only a column of yes and no has synonyms: elsewhere N is not F.
    keys = [word_key(label) for label in names.labels]
    if set(keys) == {"0", "1"}:
        return np.isin(names.codes, [code for code, each in enumerate(keys) if each == key])
    return np.asarray(names.codes == names.find(value))


def span(value: object, meanings: Meanings, *, is_time: bool) -> tuple[float, float]:
    """The least and greatest that a value stands for: a date with no time is its whole day."""
    cell = Column("", lambda: pd.Series([value], dtype=object))
    own = Meanings(
        Sheet("", [], np.zeros(1, dtype=np.int64)),
        evident_decimal(cell.cells) or meanings.decimal,
        meanings.day_first,
    )
    start = np.nan
    with contextlib.suppress(InputError):
        parsed = own.times(cell, np.arange(1)) if is_time else own.numbers(cell)
        start = parsed.values[0]
    if np.isnan(start):
        raise ValueError(f"{shown(value)}: write a number as 1234.5, and a date as 2024-01-31")
    if parsed.is_local is None or not parsed.is_local[0]:
        return start, start
    is_day = start % DAY == 0 and ":" not in str(value)
    first, last = from_local(np.array([start, start + is_day * (DAY - 1e-6)]))
    return first, last


def compare(values: Floats, operator: str, least: float, greatest: float) -> Mask:
    """A blank meets no comparison."""
    if operator == "=":
        return (least <= values) & (values <= greatest)
    if operator in (">=", "<"):
        return values >= least if operator == ">=" else values < least
    return values <= greatest if operator == "<=" else values > greatest
