"""What a running Foresight holds. Arrays by case type and arm have those axes in that order."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._model.online.case_model import CaseModel
from upcurve._model.online.records import Record, Records
from upcurve._model.online.state import OnlineModel
from upcurve.policies._base import Setting


@by_reference
class Counts(NamedTuple):
    given: Integers
    final: Integers
    provisional: Integers


class Clock(Record):
    outcomes: int
    """All that were ever given, provisional ones and corrections too."""
    pending: int
    most_pending: int
    """Since none were."""
    decisions: int
    scarcity: float
    """The running mean of 1 over the share of decisions that the chosen arm is open to."""


class ArmClock(Record):
    outcomes: int
    final_withdrawn: bool
    provisional_withdrawn: bool
    """These two hold until the arm's next outcome."""


class Extremes(Record):
    """The least and the greatest outcome that a case type's scale allows for."""

    low: float
    high: float


class Availability(Record):
    """The share of cases that an arm can take."""

    cap: float
    offered: float
    """Its running share of the decisions."""
    share: float
    """All things considered, as of the last digest."""


@by_reference
class Schedule(NamedTuple):
    clock: Records
    arm_clocks: Records
    extremes: Records
    type_shares: Floats
    availability: Records


class CachedIndex(Record):
    """An arm's index, and in the last five fields what it holds for."""

    index: float
    now: float
    """The mean outcome, in the outcome's own units."""
    sd: float
    case_worth: float
    """What one more outcome would tell, as a share of what is known."""
    pooled_edition: int
    own_edition: int
    remaining: int
    from_experience: float
    until_experience: float


@by_reference
class Cache(NamedTuple):
    indices: Records
    last_blank: Integers
    """By case type, the arm without data whose index others like it may copy."""
    values: Floats
    """Each arm's score by the regressions."""


class ForesightState(NamedTuple):
    model: OnlineModel
    cases: CaseModel
    own: Floats
    """The tastes and absences of the segment in hand, where segments are pooled."""
    counts: Counts
    fitted: Schedule
    cache: Cache
    horizon: int
    """0 where there is none."""
    adjusted: bool


def new_state(
    model: OnlineModel, cases: CaseModel, own: Floats, setting: Setting, adjusted: bool
) -> ForesightState:
    kinds, arms = model.sums.shape[:2]
    extremes, clock, availability = Extremes.zeros(kinds), Clock.zeros(1), Availability.zeros(arms)
    extremes["low"], extremes["high"] = np.inf, -np.inf
    availability["cap"] = availability["share"] = setting.caps or 1
    availability["offered"] = clock["scarcity"] = 1
    shares = np.full(kinds, 1 / kinds)
    return ForesightState(
        model,
        cases,
        own,
        Counts(*np.zeros((3, kinds, arms), np.int64)),
        Schedule(clock, ArmClock.zeros(kinds, arms), extremes, shares, availability),
        Cache(CachedIndex.zeros(kinds, arms), np.zeros(kinds, np.int64), np.zeros(arms)),
        setting.horizon or 0,
        adjusted,
    )
