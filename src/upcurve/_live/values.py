"""Checking the single values that a caller passes to a live bandit."""

import contextlib
import decimal
import enum
import math
import numbers
import re
import sys
import time
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from upcurve._arms import checked_name
from upcurve._descriptions import brief
from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE, MAX_REASON_LENGTH
from upcurve._live.ledger.events import SegmentName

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
# The settings that `update` can change.
CHANGEABLE = (
    "floors",
    "caps",
    "horizon",
    "policy",
    "matures",
    "default_outcome",
    "holdout",
    "control",
)


def checked_id(id: object) -> str:
    text = str(checked_name(id, "a decision's id", "id"))
    # A table's cells lose them, so an export would come back as other cases.
    if text != text.strip():
        raise InputError(
            f"a decision's id must not start or end with a space, as {brief(id)} does", field="id"
        )
    return text


def checked_segment(segment: object) -> SegmentName:
    return None if segment is None else checked_name(segment, "segment", "segment")


def checked_reason(reason: object) -> str | None:
    if is_missing(reason):
        return None
    return str(checked_name(reason, "a reason", "reason", MAX_REASON_LENGTH))


def checked_left(left: object) -> bool | None:
    if left is None or (isinstance(left, numbers.Real | np.bool_) and left in (0, 1)):
        return None if left is None else bool(left)
    raise InputError(f"left must be True or False, not {brief(left)}", field="left")


def checked_number(value: Any, what: str, field: str | None = None) -> float:
    """A length of time counts in seconds."""
    if type(value) in PLAIN_NUMBERS and -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE:
        return float(value)
    if isinstance(value, numbers.Real | np.bool_ | decimal.Decimal | timedelta):
        with contextlib.suppress(OverflowError, TypeError, ValueError):
            if abs(number := _as_float(value)) <= MAX_MAGNITUDE:
                return number
    raise InputError(
        f"{what} must be a finite number within ±{MAX_MAGNITUDE:g}, not {brief(value)}", field=field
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
            f"years 1679 to 2260; not {brief(at)}",
            field="at",
        )
    return seconds


def checked_moment(at: object) -> float | None:
    return None if at is None else checked_time(at)


def time_in_text(text: str | None) -> str | float | None:
    """Text that can only be Unix seconds, as that number. Eight digits are a date."""
    return float(text) if text and re.fullmatch(r"[0-9]{9,}(\.[0-9]+)?", text) else text


def present(at: object) -> float:
    return time.time() if at is None else checked_time(at)


def as_utc(seconds: float) -> datetime:
    """`fromtimestamp` fails on early dates on some systems."""
    return datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)


def checked_window(matures: object) -> float | None:
    """In seconds."""
    if matures is None:
        return None
    if isinstance(matures, timedelta | np.timedelta64):
        with contextlib.suppress(InputError):
            if (seconds := checked_number(matures, "matures")) > 0:
                return seconds
    raise InputError(
        f"matures must be a timedelta above 0, such as timedelta(days=7), not {brief(matures)}",
        field="matures",
    )


def checked_default(outcome: object) -> float | None:
    return (
        None if outcome is None else checked_number(outcome, "default_outcome", "default_outcome")
    )


def changes_in(*settings: object) -> dict[str, Any]:
    """From the arguments of `update`, which come in the order of `CHANGEABLE`."""
    checks = {"matures": checked_window, "default_outcome": checked_default}
    given = (it for it in zip(CHANGEABLE, settings, strict=True) if it[1] is not UNCHANGED)
    return {key: checks[key](value) if key in checks else value for key, value in given}


def checked_age(older_than: object) -> float:
    if isinstance(older_than, timedelta | np.timedelta64):
        with contextlib.suppress(InputError):
            if (seconds := checked_number(older_than, "older_than")) >= 0:
                return seconds
    raise InputError(
        "older_than must be a timedelta of 0 or more, such as timedelta(days=7), "
        f"not {brief(older_than)}",
        field="older_than",
    )
