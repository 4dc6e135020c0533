"""Checking what a caller passes to a live bandit."""

import contextlib
import decimal
import math
import numbers
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from upcurve._arms import checked_name, position_of, positions
from upcurve._arrays import Booleans, Floats
from upcurve._descriptions import brief, listing
from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE
from upcurve._live.events import SegmentName
from upcurve._live.roster import Roster
from upcurve._live.segment import Question
from upcurve._live.spec import Spec
from upcurve.policies._runtime import require

# The start of the years 1678 and 2262, between which pandas holds a time.
EARLIEST, LATEST = -9.2e9, 9.2e9
# Numbers of these types need only their range checked.
PLAIN_NUMBERS = frozenset({float, int, bool, np.float64})


def checked_id(id: object) -> str:
    text = str(checked_name(id, "a decision's id"))
    # A table's cells lose them, so an export would come back as other cases.
    if text != text.strip():
        raise InputError(f"a decision's id must not start or end with a space, as {brief(id)} does")
    return text


def checked_segment(segment: object) -> SegmentName:
    return None if segment is None else checked_name(segment, "segment")


def checked_number(value: Any, what: str) -> float:
    if type(value) in PLAIN_NUMBERS and -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE:
        return float(value)
    if isinstance(value, numbers.Real | np.bool_ | decimal.Decimal):
        with contextlib.suppress(OverflowError, ValueError):
            if abs(number := float(value)) <= MAX_MAGNITUDE:
                return number
    raise InputError(
        f"{what} must be a finite number within ±{MAX_MAGNITUDE:g}, not {brief(value)}"
    )


def checked_outcome(value: object, spec: Spec) -> float:
    outcome, (low, high) = checked_number(value, "an outcome"), spec.policy.outcome_range()
    if not low <= outcome <= high:
        allowed = f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"
        hint = "; for others, set its family" if hasattr(spec.policy, "family") else ""
        raise InputError(f"{spec.policy!r} takes outcomes {allowed}, not {brief(value)}{hint}")
    return outcome


def checked_time(at: Any) -> float:
    """Unix seconds from a datetime, ISO text or Unix seconds. No time zone means local time."""
    try:
        moment = datetime.fromisoformat(at) if isinstance(at, str) else at
        seconds = moment.timestamp() if isinstance(moment, datetime) else checked_number(at, "at")
    except (ValueError, OverflowError, OSError):
        seconds = math.nan
    if not EARLIEST <= seconds <= LATEST:
        raise InputError(
            "at must be a datetime, ISO 8601 text or Unix seconds (not milliseconds), in the "
            f"years 1679 to 2260; not {brief(at)}"
        )
    return seconds


def checked_age(older_than: object) -> float:
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise InputError(
            "older_than must be a timedelta of 0 or more, such as timedelta(days=7), "
            f"not {brief(older_than)}"
        )
    return older_than.total_seconds()


def checked_person(person: object, spec: Spec) -> str | int:
    require(spec.policy, "person", "person")
    return checked_name(person, "person")


def checked_case_type(case_type: object, spec: Spec) -> int:
    if not spec.case_types:
        if case_type is not None:
            raise InputError(
                f"the bandit has no case types, so it cannot use case_type={brief(case_type)}; "
                "list them in Bandit(case_types=...)"
            )
        return 0
    if case_type is None:
        raise InputError(f"give a case_type, one of {listing(spec.case_types)}")
    return position_of(case_type, positions(spec.case_types, "case type"), "case type")


def checked_question(
    roster: Roster, eligible: Any, case_type: Any, context: Any, threshold: Any
) -> Question:
    policy, allowed, count = roster.spec.policy, roster.active, roster.active_count
    if eligible is not None:
        allowed = roster.eligible(eligible)
        count = int(np.count_nonzero(allowed))
    if context is not None and "context" in policy.supports:
        features = policy._features(context, roster.names, allowed)
    else:
        features = _checked_context(roster, context, allowed)
    if threshold is not None:
        require(policy, "threshold", "a threshold")
        threshold = checked_number(threshold, "threshold")
    elif policy._needs_threshold():
        raise InputError(
            f"{type(policy).__name__} needs a threshold: give one with the decision, "
            "or give the policy one for everybody"
        )
    is_typed = case_type is not None or roster.spec.case_types
    kind = checked_case_type(case_type, roster.spec) if is_typed else 0
    return allowed, count, kind, features, math.nan if threshold is None else threshold


def checked_features(roster: Roster, arm: int, context: Any) -> Floats:
    """The features of a recorded case. Only its own arm needs any."""
    alone = np.arange(len(roster.arms)) == arm
    if not isinstance(context, Mapping) and _is_one_row(context):
        context = [context]
    features: Floats = _checked_context(roster, context, alone)[arm].copy()
    return features


def _is_one_row(context: Any) -> bool:
    try:
        return np.ndim(context) == 1
    except ValueError:
        return False


def _checked_context(roster: Roster, context: Any, eligible: Booleans) -> Floats:
    policy = roster.spec.policy
    if context is not None:
        require(policy, "context", "a context")
    elif policy._needs_context():
        raise InputError(f"{type(policy).__name__} needs a context: features for each arm")
    return policy._features(context, roster.names, eligible)
