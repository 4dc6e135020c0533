"""What a running Foresight holds. Arrays by case type and arm have those axes in that order."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.online.records import Record, Records
from upcurve._model.online.state import OnlineModel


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


class ArmClock(Record):
    outcomes: int
    final_withdrawn: bool
    provisional_withdrawn: bool
    """These two hold until the arm's next outcome."""


class Extremes(Record):
    """The least and the greatest outcome that a case type's scale allows for."""

    low: float
    high: float


class Schedule(NamedTuple):
    clock: Records
    arm_clocks: Records
    extremes: Records
    type_shares: Floats


class CachedIndex(Record):
    """An arm's index, and in the last five fields what it holds for."""

    index: float
    sd: float
    case_worth: float
    """What one more outcome would tell, as a share of what is known."""
    pooled_edition: int
    own_edition: int
    remaining: int
    from_experience: float
    until_experience: float


class Cache(NamedTuple):
    indices: Records
    last_blank: Integers
    """By case type, the arm without data whose index others like it may copy."""


class ForesightState(NamedTuple):
    model: OnlineModel
    counts: Counts
    fitted: Schedule
    cache: Cache
    horizon: int
    """0 where there is none."""
    adjusted: bool


def new_state(model: OnlineModel, horizon: int, adjusted: bool) -> ForesightState:
    kinds, arms = model.sums.shape[:2]
    extremes = Extremes.zeros(kinds)
    extremes["low"], extremes["high"] = np.inf, -np.inf
    return ForesightState(
        model,
        Counts(*np.zeros((3, kinds, arms), np.int64)),
        Schedule(Clock.zeros(1), ArmClock.zeros(kinds, arms), extremes, np.full(kinds, 1 / kinds)),
        Cache(CachedIndex.zeros(kinds, arms), np.zeros(kinds, np.int64)),
        horizon,
        adjusted,
    )
