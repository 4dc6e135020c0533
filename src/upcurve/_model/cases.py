"""The cases, a row each. The model is a function of these rows and of the present time.

A report, a correction or an expiry edits its case's row, so the order of news leaves no trace.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel
from upcurve._compile.records import Record, Records
from upcurve._engine.protocol import EXPIRING, FOLLOWS, HOLDOUT_BIT, RECORDED, TIMED, Case
from upcurve._engine.stream import subkey
from upcurve._model.families import Family

PENDING, PROVISIONAL, FINAL, EXPIRED, CANCELLED = range(5)
# The segment of a case that names none.
NOBODY = -1
_FIRST_ROOM = 32


class Row(Record):
    experience: float
    at: float
    outcome: float
    provisional: float
    """The last provisional value, even if a final one has replaced it; NaN if there was none."""
    outcome_at: float
    """NaN where the time is unknown."""
    outcome_after: np.int32
    """How many cases there were when the outcome came."""
    arm: np.int32
    segment: np.int32
    pair: np.int32
    """The first case of the same segment and arm, where segments are pooled."""
    holdout: np.int32
    """As `holdout_of` gives it, or 0."""
    stand_in: np.int32
    """Where only some arms were eligible: one of them at random, plus 1. Else 0."""
    case_type: np.int16
    position: np.int16
    status: np.int8
    left: bool
    recorded: bool
    follows: bool
    timed: bool
    """Whether the caller gave a time, for the case or for its outcome."""


class Head(Record):
    count: int
    at: float
    flags: int
    stand_in: int
    """These three describe the event in hand."""
    arms: int
    """One more than the last arm that has had a case."""


@by_reference
class Cases(NamedTuple):
    """Both arrays have room for more than `head`'s count."""

    rows: Records
    features: Floats
    head: Records


class Frame(NamedTuple):
    """What the model knows before any case."""

    family: Family
    arms: int
    case_types: int = 1
    feature_kinds: tuple[str, ...] = ()
    vectors: tuple[range, ...] = ()
    """The places in a case's row of the numbers that make up each vector."""
    traits: Floats | None = None
    """The arms' features, standardised."""
    has_offset: bool = False
    """Whether each case's last feature is an offset on the link scale."""
    pooled: bool = False
    one_segment: bool = False
    """Whether all cases are of one named segment."""
    matures: float = math.inf
    default: float = math.nan
    accuracy: float | None = None
    baseline: Floats | None = None
    """The mean expected of each arm in each bin of experience, from a fit or a given curve."""
    baseline_sd: float = 0.0
    """The noise of one continuous outcome, if a fit gave it."""


def new_cases(features: int) -> Cases:
    head = Head.zeros(1)
    return Cases(Row.zeros(_FIRST_ROOM), np.zeros((_FIRST_ROOM, features)), head)


def doubled(array: Records) -> Records:
    """The system gives the new room no memory until it is written to."""
    larger = np.zeros((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def with_room(cases: Cases) -> Cases:
    if cases.head["count"][0] < len(cases.rows):
        return cases
    return Cases(doubled(cases.rows), doubled(cases.features), cases.head)


def in_use(cases: Cases) -> tuple[Records, Floats]:
    count = cases.head["count"][0]
    return cases.rows[:count], cases.features[:count]


@kernel
def stamp(cases: Cases, at: float, flags: int) -> None:
    cases.head[0].at, cases.head[0].flags = at, flags


@kernel
def note_eligible(cases: Cases, eligible: Booleans) -> None:
    """One arm stands in for an even split among the eligible, so a row's size is fixed.

    An arm that was added later counts as eligible in a replay, so those past `arms` are left out.
    """
    head: Head = cases.head[0]
    head.stand_in, count = 0, 0
    for arm in range(head.arms):
        count += eligible[arm]
    if 0 < count < head.arms:
        to_skip = subkey(0, head.count) % count
        for arm in range(head.arms):
            if eligible[arm]:
                head.stand_in = arm + 1 if to_skip == 0 else head.stand_in
                to_skip -= 1


@kernel
def add_case(cases: Cases, case: Case) -> int:
    head: Head = cases.head[0]
    place = head.count
    row: Row = cases.rows[place]
    row.arm, row.segment = np.int32(case.arm), np.int32(NOBODY)
    row.case_type, row.position = np.int16(case.case_type), np.int16(case.position)
    row.experience, row.at = case.experience, head.at
    row.outcome = row.provisional = row.outcome_at = math.nan
    row.recorded, row.timed = head.flags & RECORDED > 0, head.flags & TIMED > 0
    row.follows, row.holdout = head.flags & FOLLOWS > 0, np.int32(head.flags >> HOLDOUT_BIT)
    row.stand_in, head.arms = np.int32(head.stand_in), max(head.arms, case.arm + 1)
    for feature in range(cases.features.shape[1]):
        cases.features[place, feature] = case.features[feature]
    head.count += 1
    return place


@kernel
def set_outcome(cases: Cases, place: int, outcome: float, provisional: bool, weight: float) -> None:
    """With a negative `weight` the case is pending again."""
    head: Head = cases.head[0]
    row: Row = cases.rows[place]
    if weight < 0:
        row.status, row.outcome = np.int8(PENDING), math.nan
    elif provisional:
        row.status, row.provisional = np.int8(PROVISIONAL), outcome
    else:
        row.status, row.outcome = np.int8(EXPIRED if head.flags & EXPIRING else FINAL), outcome
        # A correction is of the same event, which happened when it did.
        if row.outcome_at != head.at or not row.outcome_after:
            row.outcome_at, row.outcome_after = head.at, np.int32(head.count)
        row.timed |= head.flags & TIMED > 0


@kernel
def cancel_case(cases: Cases, place: int) -> None:
    cases.rows[place].status = CANCELLED


@kernel
def set_left(cases: Cases, place: int, left: bool) -> None:
    cases.rows[place].left = left
