"""Dates and times in their common spellings, as seconds since 1970 by their own clock."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from upcurve._errors import option
from upcurve._tables.cells import (
    AmbiguousCellError,
    Cells,
    Floats,
    Mask,
    Parsed,
    Text,
    cast,
    is_blank,
)

_EXPECTED = "expected a date such as 2024-01-31"
_HOUR, DAY = 3600, 86_400
# Not strptime's, which follow the locale.
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: f" m{number} "
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|t|[年月日년월일]")
# A month's name is respelled as m1 to m12, and all punctuation as a space.
_FORMATS = (
    *("%Y %m %d", "%d m%m %Y", "m%m %d %Y", "%d m%m %y", "m%m %d %y"),
    *("%Y m%m %d", "%Y %d m%m", "m%m %Y %d", "%Y %m", "%Y m%m", "m%m %Y"),
)
_YEAR_LAST = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(?:\d{4}|\d\d)(?:\D|$)"
_ZONE = r"(?:\dt|\d{4}-\d\d-\d\d |:)[\d.,]+\s?(?:[ap]\.?m\.?\s?)?(?:z|utc|gmt|[+-]\d\d)"


def parse_dates(text: Text, day_first: bool | None) -> Parsed:
    for zone in None, "UTC":
        if (moments := cast(text, pa.timestamp("us", zone))) is not None:
            is_local = np.full(len(text), zone is None)
            return Parsed(_seconds(moments), np.zeros_like(is_local), _EXPECTED, (), is_local)

    # JavaScript writes an offset as GMT+0100, and then the zone's name in brackets.
    text = text.str.replace(r" GMT([+-]\d{4})(?: \(.*\))?$", r" \1", regex=True)
    values = _iso(text.where(text.str.match(r"\d{4}-\d\d-")))
    text = text.str.lower()
    rest = text.where(np.isnan(values) & (text.str.len() < 100), "")
    # Even a long log has few different days and times of day, so they are parsed apart.
    day_codes, days = _distinct(rest.str.replace(r"\d\d?:.*", "", regex=True))
    time_codes, times = _distinct(rest.str.replace(r"^[^:]*?(\d\d?:|$)", r"\1", regex=True))
    first, second = days.str.extract(_YEAR_LAST).astype(np.float64).to_numpy().T
    if day_first is None:
        for_day, for_month = (first > 12) & (second <= 12), (second > 12) & (first <= 12)
        either = (first != second) & (np.maximum(first, second) <= 12)
        if either.any() and not (for_day | for_month).any():
            raise AmbiguousCellError(
                either[day_codes],
                "could have the day or the month first, and no date in the column shows which. "
                f"Say so with {option('day_first')}.",
            )
        day_first = bool(for_day.sum() >= for_month.sum())
    spelled = _midnights(days, day_first)[day_codes] + _times_of_day(times)[time_codes]
    values = np.where(np.isnan(values), spelled, values)
    notes = () if np.isnan(first).all() else (_reading(day_first),)
    is_local = ~text.str.contains(_ZONE).to_numpy()
    expected = ", and ".join([_EXPECTED, *notes])
    return Parsed(values, _bad(text, values), expected, notes, is_local)


def parse_times_of_day(text: Text) -> Parsed:
    """Seconds since midnight."""
    clocks = text.str.lower().str.replace(r"^(\d\d?) ?([ap])", r"\1:00\2", regex=True)
    values = _times_of_day(clocks.where(clocks.str.contains(":"), "x"))
    return Parsed(values, _bad(text, values), "expected a time such as 2:05 PM", is_clock=True)


def typed_times(moments: Cells) -> Parsed:
    is_local = np.full(len(moments), moments.dt.tz is None)
    return Parsed(_seconds(moments), np.zeros_like(is_local), _EXPECTED, (), is_local)


def digits_as_dates(numbers: Parsed, day_first: bool) -> Parsed | None:
    """310124 and 31012024, with or without a leading 0, if the whole column is written so."""
    known = numbers.values[~np.isnan(numbers.values)]
    low, high = known.min(initial=np.inf), known.max(initial=0)
    are_serials = 36_526 <= low <= high < 50_000  # a spreadsheet's, for the years 2000 to 2036
    if are_serials or not 10_100 <= low <= high < 1e8 or (known % 1).any():
        return None
    width, year = (6, "%y") if high < 1e6 else (8, "%Y")
    codes, digits = pd.factorize(known.astype(np.int64))
    form = ("%d%m" if day_first else "%m%d") + year
    seconds = _by_format(pd.Series(digits).astype(str).str.zfill(width), form)
    if not (np.abs(seconds) < 4.7e9).all():
        return None
    values = numbers.values.copy()
    values[~np.isnan(values)] = seconds[codes]
    return Parsed(values, numbers.bad, _EXPECTED, (_reading(day_first),), ~numbers.bad)


def numbers_as_dates(numbers: Parsed, from_1904: bool) -> Parsed:
    """Numbers in a column of times. Each form is known by its size, for the years 1954 to 2118."""
    values, serial_of_1970 = numbers.values, 24_107 if from_1904 else 25_569
    seconds = np.full(len(values), np.nan)
    notes = []
    for low, high, form, convert in (
        (20_000, 80_000, "spreadsheet dates", lambda x: (x - serial_of_1970) * DAY),
        (19_540_101, 21_181_232, "YYYYMMDD", lambda x: _iso(pd.Series(x).map("{:.0f}".format))),
        (1e8, 4.7e9, "Unix seconds", lambda x: x),
        (1e11, 4.7e12, "Unix milliseconds", lambda x: x / 1000),
    ):
        inside = (low <= values) & (values < high)
        if inside.any():
            seconds[inside] = np.round(convert(values[inside]), 3)
            notes.append(f"numbers read as {form}")
    bad = numbers.bad | (np.isnan(seconds) & ~np.isnan(values))
    return Parsed(seconds, bad, _EXPECTED, tuple(notes), values < 1e8)


def from_local(seconds: Floats) -> Floats:
    """The Unix time at which this machine's clock shows each reading."""
    # Clocks change on the quarter hour.
    codes, quarters = pd.factorize(np.nan_to_num(seconds).clip(-6e10, 2.5e11) // 900 * 900)
    readings = quarters.astype(np.int64).astype("datetime64[s]").tolist()
    offsets: Floats = np.array([each.timestamp() for each in readings]) - quarters
    return np.add(seconds, offsets.take(codes), dtype=np.float64)


def _bad(text: Text, values: Floats) -> Mask:
    return np.isnan(values) & ~is_blank(text, np.isnan(values))


def _reading(day_first: bool) -> str:
    return f"dates read with the {'day' if day_first else 'month'} first"


def _seconds(moments: "Cells | np.ndarray") -> Floats:
    since = np.asarray(moments, dtype="datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(since / np.timedelta64(1, "s"), dtype=np.float64)


def _by_format(text: Text, form: str) -> Floats:
    return _seconds(pd.to_datetime(text, format=form, utc=True, errors="coerce", cache=False))


def _iso(text: Text) -> Floats:
    # One time in nanoseconds would narrow the whole column to the years 1677 to 2262.
    return _by_format(text.str.replace(r"(\.\d{6})\d+", r"\1", regex=True), "ISO8601")


def _distinct(text: Text) -> tuple[np.ndarray, Text]:
    codes, distinct = pd.factorize(text)
    return codes, pd.Series(distinct, dtype=str)


def _midnights(days: Text, day_first: bool) -> Floats:
    def respell(word: re.Match[str]) -> str:
        return " " if _FILLER.fullmatch(word[0]) else _MONTHS.get(word[0], "x")

    words = days.mask(days.str.fullmatch(r"\d{4}[.,]\d+"), "")  # a decimal, not a year and a month
    words = words.str.replace(r"[^\W\d]+", respell, regex=True)
    words = words.str.replace(r"\W+", " ", regex=True).str.strip()
    seconds = np.full(len(days), np.nan)
    year_last, order = days.str.match(_YEAR_LAST), "%d %m" if day_first else "%m %d"
    for among, forms in (year_last, (f"{order} %Y", f"{order} %y")), (words != "", _FORMATS):
        for form in forms:
            if (left := np.isnan(seconds) & among.to_numpy()).any():
                seconds[left] = _by_format(words[left], form)
    return seconds


def _times_of_day(times: Text) -> Floats:
    clock = times.mask(times == "", "0:00").str.replace(",", ".")
    seconds = _iso("1970-01-01 " + clock.str.replace(r"[ap]\.?m\.?|z|utc|gmt| ", "", regex=True))
    is_am, is_pm = (times.str.contains(rf"\d ?{half}\.?m").to_numpy() for half in "ap")
    is_twelve = times.str.startswith("12:").to_numpy()
    seconds += 12 * _HOUR * (is_pm.astype(int) - (is_twelve & (is_am | is_pm)))
    return np.where((is_am | is_pm) & times.str.match(r"1[3-9]|2\d"), np.nan, seconds)
