"""Checking the single values that a caller passes to a live bandit."""

import contextlib
import decimal
import enum
import math
import numbers
import sys
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from upcurve._arms import checked_name
from upcurve._descriptions import brief
from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE
from upcurve._live.events import SegmentName

# The start of the years 1678 and 2262, between which pandas holds a time.
EARLIEST, LATEST = -9.2e9, 9.2e9
# Numbers of these types need only their range checked.
PLAIN_NUMBERS = frozenset({float, int, bool, np.float64})
_SECOND = np.timedelta64(1, "s")


class Unchanged(enum.Enum):
    UNCHANGED = enum.auto()

    def __repr__(self) -> str:
        return "unchanged"


UNCHANGED = Unchanged.UNCHANGED


def checked_id(id: object) -> str:
    text = str(checked_name(id, "a decision's id"))
    # A table's cells lose them, so an export would come back as other cases.
    if text != text.strip():
        raise InputError(f"a decision's id must not start or end with a space, as {brief(id)} does")
    return text


def checked_segment(segment: object) -> SegmentName:
    return None if segment is None else checked_name(segment, "segment")


def checked_flag(value: object, what: str) -> bool:
    if isinstance(value, numbers.Real | np.bool_) and value in (0, 1):
        return bool(value)
    raise InputError(f"{what} must be True or False, not {brief(value)}")


def checked_number(value: Any, what: str) -> float:
    """A length of time counts in seconds."""
    if type(value) in PLAIN_NUMBERS and -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE:
        return float(value)
    if isinstance(value, numbers.Real | np.bool_ | decimal.Decimal | timedelta):
        with contextlib.suppress(OverflowError, TypeError, ValueError):
            if abs(number := _as_float(value)) <= MAX_MAGNITUDE:
                return number
    raise InputError(
        f"{what} must be a finite number within ±{MAX_MAGNITUDE:g}, not {brief(value)}"
    )


def _as_float(value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(value / _SECOND if isinstance(value, np.timedelta64) else value)


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, float | np.floating | np.timedelta64):
        return bool(np.isnan(value))
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def checked_time(at: Any) -> float:
    """Unix seconds from a datetime, ISO text or Unix seconds. No time zone means local time."""
    try:
        moment = datetime.fromisoformat(at) if isinstance(at, str) else at
        if isinstance(moment, np.datetime64):
            moment = moment.astype("datetime64[us]").item()
            moment = moment if isinstance(moment, datetime) else None
        if isinstance(moment, datetime):
            # pandas' own method takes a time with no zone as UTC.
            seconds = datetime.combine(moment.date(), moment.timetz()).timestamp()
        elif isinstance(moment, timedelta | np.timedelta64):
            seconds = math.nan
        else:
            seconds = checked_number(moment, "at")
    except (ValueError, OverflowError, OSError):
        seconds = math.nan
    if not EARLIEST <= seconds <= LATEST:
        raise InputError(
            "at must be a datetime, ISO 8601 text or Unix seconds (not milliseconds), in the "
            f"years 1679 to 2260; not {brief(at)}"
        )
    return seconds


def checked_age(older_than: object) -> float:
    if isinstance(older_than, timedelta | np.timedelta64):
        with contextlib.suppress(InputError):
            if (seconds := checked_number(older_than, "older_than")) >= 0:
                return seconds
    raise InputError(
        "older_than must be a timedelta of 0 or more, such as timedelta(days=7), "
        f"not {brief(older_than)}"
    )
