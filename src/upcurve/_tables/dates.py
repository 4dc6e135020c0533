"""Dates and times in their common spellings, as seconds since 1970 by their own clock."""

import datetime
import math
import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from upcurve._tables.cells import NO_VALUE, AmbiguousCellError, Cell, Floats, Integers, Parsed

_DAY = 86_400
_UNIX_DAY_ZERO = datetime.date(1970, 1, 1)
_SPREADSHEET_DAYS_BEFORE_UNIX = 25_569
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|t|[年月日년월일]")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)")
_TIME = re.compile(
    r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s?(?:([ap])\.?m\.?)?"
    r"\s?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?"
)
_ZONE = re.compile(r"[\dT ]\d\d?:\d\d.*(z|utc|gmt|[+-]\d\d:?\d*)$", re.IGNORECASE)


def parse_dates(cells: Sequence[Cell], day_first: bool | None) -> Parsed:
    """Read one column's distinct cells."""
    texts = np.array([str(cell) for cell in cells], dtype=object)
    values = np.full(len(cells), np.nan)
    is_iso = np.array([text[4:5] == text[7:8] == "-" for text in texts.tolist()], dtype=bool)
    values[is_iso] = _iso_seconds(texts[is_iso])

    # Even a long log has few different days and times of day, so they are parsed apart.
    others = np.flatnonzero(np.isnan(values))
    cuts = list(map(_time_start, rest := texts[others].tolist()))
    day_codes, days = _distinct([text[:cut] for text, cut in zip(rest, cuts, strict=True)])
    time_codes, times = _distinct([text[cut:] for text, cut in zip(rest, cuts, strict=True)])
    if day_first is None:
        day_first = _evident_day_first(days, lambda day: int(others[np.argmax(day_codes == day)]))
    midnights = np.array([_midnight(day, day_first) for day in days])
    values[others] = midnights[day_codes] + np.array(list(map(_time_of_day, times)))[time_codes]

    bad = np.isnan(values)
    bad[bad] = [text.lower() not in NO_VALUE for text in texts[bad]]
    notes: tuple[str, ...] = ()
    if any(map(_YEAR_LAST.match, days)):
        notes = (f"dates read with the {'day' if day_first else 'month'} first",)
    expected = ", and ".join(["expected a date such as 2024-01-31", *notes])
    is_local = np.array([not _ZONE.search(text) for text in texts.tolist()], dtype=bool)
    return Parsed(values, bad, expected, notes, is_time=True, is_local=is_local)


def from_local(seconds: Floats) -> Floats:
    """The Unix time at which this machine's clock shows each reading."""
    codes, minutes = pd.factorize(np.nan_to_num(seconds).clip(-6e10, 2.5e11) // 60 * 60)
    readings = minutes.astype(np.int64).astype("datetime64[s]").tolist()
    offsets: Floats = np.array([each.timestamp() for each in readings]) - minutes
    return np.add(seconds, offsets.take(codes), dtype=np.float64)


def numbers_as_dates(numbers: Parsed) -> Parsed:
    """Numbers in a column of times. Each form is known by its size, for the years 1954 to 2118."""
    values = numbers.values
    seconds = np.full(len(values), np.nan)
    notes = []
    for low, high, form, convert in (
        (20_000, 80_000, "spreadsheet dates", lambda x: (x - _SPREADSHEET_DAYS_BEFORE_UNIX) * _DAY),
        (19_540_101, 21_181_232, "YYYYMMDD", lambda x: _iso_seconds([f"{n:.0f}" for n in x])),
        (1e8, 4.7e9, "Unix seconds", lambda x: x),
        (1e11, 4.7e12, "Unix milliseconds", lambda x: x / 1000),
    ):
        inside = (low <= values) & (values < high)
        if inside.any():
            seconds[inside] = np.round(convert(values[inside]), 3)
            notes.append(f"numbers read as {form}")
    bad = numbers.bad | (np.isnan(seconds) & ~np.isnan(values))
    return Parsed(
        seconds, bad, "expected a date such as 2024-01-31", tuple(notes), True, values < 1e8
    )


def unix_seconds(moments: "pd.Series[pd.Timestamp]") -> Floats:
    naive = moments if moments.dt.tz is None else moments.dt.tz_convert(None)
    since = naive.to_numpy().astype("datetime64[us]") - np.datetime64(0, "us")
    return np.array(since / np.timedelta64(1, "s"), dtype=np.float64)


def _iso_seconds(texts: ArrayLike) -> Floats:
    series = pd.Series(np.asarray(texts), dtype=object)
    return unix_seconds(
        pd.to_datetime(series, format="ISO8601", utc=True, errors="coerce", cache=False)
    )


def _time_start(text: str) -> int:
    colon = text.find(":")
    if colon < 2:
        return len(text)
    return colon - 2 if text[colon - 2].isdigit() else colon - 1


def _distinct(texts: list[str]) -> tuple[Integers, list[str]]:
    codes, distinct = pd.factorize(np.array(texts, dtype=object))
    return codes, [text.lower() for text in distinct]


def _evident_day_first(days: list[str], cell_of: Callable[[int], int]) -> bool:
    day_votes = month_votes = 0
    either = None
    for index, text in enumerate(days):
        if parts := _YEAR_LAST.match(text):
            first, second = int(parts[1]), int(parts[2])
            day_votes += first > 12 >= second
            month_votes += second > 12 >= first
            if either is None and first != second and max(first, second) <= 12:
                either = index
    if either is not None and not day_votes and not month_votes:
        raise AmbiguousCellError(
            cell_of(either),
            "could have the day or the month first, and no date in the column shows which. "
            "Say so with --day-first or --month-first (day_first=True or False in Python).",
        )
    return day_votes >= month_votes


def _time_of_day(text: str) -> float:
    time = _TIME.fullmatch(text)
    if time is None:
        return math.nan if text else 0
    hour = int(time[1])
    if hour > (12 if time[4] else 23):
        return math.nan
    if time[4]:
        hour = hour % 12 + 12 * (time[4] == "p")
    minutes = hour * 60 + int(time[2])
    if time[5]:
        minutes -= (1 if time[5] == "+" else -1) * (int(time[6]) * 60 + int(time[7] or 0))
    return minutes * 60 + float((time[3] or "0").replace(",", "."))


def _midnight(text: str, day_first: bool) -> float:
    if len(text) > 64:
        return math.nan
    numbers = re.findall(r"\d+", text)
    words = [word for word in re.findall(r"[^\W\d]+", text) if not _FILLER.fullmatch(word)]
    year_first = bool(numbers) and len(numbers[0]) == 4
    if len(words) == 1 and words[0] in _MONTHS:
        month = str(_MONTHS[words[0]])
        if len(numbers) == 2:
            year, day = numbers if year_first else reversed(numbers)
        elif len(numbers) == 1 and year_first:
            year, day = numbers[0], "1"
        else:
            return math.nan
    elif words:
        return math.nan
    elif year_first and len(numbers) == 3:
        year, month, day = numbers
    elif year_first and len(numbers) == 2 and "." not in text and "," not in text:
        (year, month), day = numbers, "1"
    elif len(numbers) == 3 and _YEAR_LAST.match(text):
        day, month, year = numbers
        if not day_first:
            day, month = month, day
    else:
        return math.nan
    # Two-digit years turn over as they do in strptime.
    century = 0 if len(year) != 2 else 2000 if int(year) < 69 else 1900
    try:
        date = datetime.date(century + int(year), int(month), int(day))
    except (ValueError, OverflowError):
        return math.nan
    return float((date - _UNIX_DAY_ZERO).days * _DAY)
