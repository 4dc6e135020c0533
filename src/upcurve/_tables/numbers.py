"""Numbers as people type them: 1,234.5, 1.234,5, 12%, $3, (40) and 1:30."""

import re
from collections.abc import Callable

import numpy as np

from upcurve._errors import option
from upcurve._tables.cells import (
    AmbiguousCellError,
    Cell,
    Cells,
    Floats,
    Mask,
    Parsed,
    Text,
    as_text,
    cast,
    is_blank,
    listed,
    plain,
)

_CURRENCIES = "$€£¥₹₩₽"
_THOUSANDS = {".": ",", ",": "."}
_GROUPED = {".": r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}", ",": r"[1-9]\d{0,2}(?:\.\d{3})+"}
_CLOCK = r"(-?)(?:(\d{1,9}):)?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)"
_SAMPLE = 200


def _pattern(mark: str) -> re.Pattern[str]:
    money, spaced = f"(?: ?[{_CURRENCIES}] ?)?", r"\d+(?:[ '’]\d{3})*"
    digits = f"(?:(?:{spaced}|{_GROUPED[mark]})(?:[{mark}](?:{spaced})?)?|[{mark}]{spaced})"
    amount = rf"{money}{digits}(?:[eE][+-]?\d+| ?%)?{money}"
    return re.compile(rf"'?{money}(?:(?:[+-] ?)?{amount}|{amount} ?-|\( ?{amount} ?\)){money}")


_NUMBER = {mark: _pattern(mark) for mark in ".,"}


def parse_numbers(
    cells: Cells, decimal: str | None, file_decimal: Callable[[str], str | None]
) -> Parsed:
    """Read a column of text, or of text and numbers.

    The decimal mark is `decimal`, else the one that the cells show. Where they could mean either,
    as 1,234 can, `file_decimal(the mark in that cell)` is asked.
    """
    given = np.zeros(len(cells), dtype=bool)
    if cells.dtype == object:
        given = np.array([not isinstance(cell, str) for cell in cells], dtype=bool)
    text = as_text(cells.mask(given, "") if given.any() else cells)
    mark = decimal or evident_decimal(text.head(_SAMPLE)) or _settle_decimal(text, file_decimal)
    values = cast(text, "float64") if mark == "." else None
    is_plain = values is not None
    if values is None:
        values = _typed_numbers(text, mark)
    values[given] = as_text(cells[given]).astype(np.float64)
    blank = is_blank(text, ~np.isfinite(values))
    bad = ~np.isfinite(values) & (given | ~blank)
    values[bad] = np.nan

    notes = [] if is_plain else _units(text, values)
    if words := [word for word in text[blank].unique() if word]:
        notes.append(f"{listed(words)} read as blank")
    if mark == ",":
        notes.append("the comma read as the decimal mark")
    is_clock = not is_plain and bool(text[~bad].str.contains(":").any())
    return Parsed(values, bad, f"expected a number such as 12{mark}5", tuple(notes), None, is_clock)


def evident_decimal(cells: Cells) -> str | None:
    """The decimal mark of most of the texts that make sense with one mark only."""
    marks = [_possible_marks(cell) for cell in cells.unique().tolist() if isinstance(cell, str)]
    points, commas = marks.count("."), marks.count(",")
    return None if points == commas == 0 else "." if points >= commas else ","


def is_number(cell: Cell) -> bool:
    if not isinstance(cell, str):
        return True
    return bool(_possible_marks(cell) or re.fullmatch(_CLOCK, cell.strip()))


def _possible_marks(text: str) -> str:
    return "".join(m for m in ".," if len(text) <= 64 and _NUMBER[m].fullmatch(plain(text)))


def _settle_decimal(text: Text, file_decimal: Callable[[str], str | None]) -> str:
    marked = text[text.str.contains("[.,]")].drop_duplicates()
    if marked.empty:
        return "."
    point, comma = _typed_numbers(marked, "."), _typed_numbers(marked, ",")
    if mark := evident_decimal(marked[np.isnan(point) != np.isnan(comma)].head(_SAMPLE)):
        return mark
    for index in np.flatnonzero(np.abs(point - comma) > 0)[:1]:
        if mark := file_decimal("," if "," in marked.iloc[index] else "."):
            return mark
        raise AmbiguousCellError(
            text.index == marked.index[index],
            f"is {point[index]:g} if the decimal mark is a point and {comma[index]:g} if it is a "
            f"comma. Say which with {option('decimal')}.",
        )
    return "."


def _typed_numbers(text: Text, mark: str) -> Floats:
    """NaN for what is no number. The rest is respelled as Arrow reads it."""
    numbers = text.where(text.str.fullmatch(_NUMBER[mark].pattern))
    numbers = numbers.str.replace(f"[{_CURRENCIES} '’{_THOUSANDS[mark]}]", "", regex=True)
    numbers = numbers.str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    numbers = numbers.str.replace("%", "e-2").str.replace(",", ".")
    values = np.array(cast(numbers, "float64"), dtype=np.float64)
    if (is_clock := text.str.fullmatch(_CLOCK).to_numpy()).any():
        parts = text[is_clock].str.replace(",", ".").str.extract(_CLOCK)
        seconds = parts[[1, 2, 3]].astype(np.float64).fillna(0).to_numpy() @ [3600, 60, 1]
        values[is_clock] = np.where(parts[0] == "-", -seconds, seconds)
    return values


def _units(text: Text, values: Floats) -> list[str]:
    """Notes on percentages and durations. A column must keep to one unit."""

    def having(pattern: str) -> Mask:
        return np.logical_and(text.str.contains(pattern).to_numpy(), ~np.isnan(values))

    percent, clock, long = having("%"), having(":"), having(":.*:")
    for marked, most, kind in (percent, 1, "percentages"), (clock, 0, "durations such as 1:30"):
        if marked.any() and (bare := ~marked & (np.abs(values) > most)).any():
            advice = f"has no unit, but other cells are {kind}. Write them all one way."
            raise AmbiguousCellError(bare, advice)
    short = clock & ~long & (values != 0)
    if short.any() and long.any() and not (values[long] % 60).any():
        advice = "could be h:mm or m:ss, beside cells that are h:mm:ss. Write them all one way."
        raise AmbiguousCellError(short, advice)
    if long.any():
        return [f"durations read in seconds ({'1:30' if short.any() else '0:01:30'} is 90)"]
    if clock.any():
        return ["durations read in their last unit (1:30 is 90 minutes as h:mm, seconds as m:ss)"]
    return ["percentages read as fractions (12% is 0.12)"] if percent.any() else []
