"""The cases that have an outcome, in units where the priors make sense."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.families import DURATIONS, GAUSSIAN, Family
from upcurve._model.sampled.groups import Groups


@dataclass(frozen=True)
class Cases:
    """Oldest first."""

    family: Family
    arms: int
    arm: Integers
    experience: Floats
    outcome: Floats
    """(The outcome as given − origin) / unit."""
    origin: float = 0.0
    unit: float = 1.0
    time: Floats | None = None
    today: float = 0.0
    """The time of the log's last case, pending or not."""
    repeats: bool = False
    """Whether experience starts again with each customer, so that it is no order of the cases."""
    groups: Groups | None = None
    customer: Integers | None = None

    def by_arm(self, values: Floats | None = None) -> Floats:
        """Each arm's total of `values`, or its number of cases."""
        return np.bincount(self.arm, values, self.arms).astype(np.float64)

    def within_arms(self, values: Floats) -> Floats:
        """Each value less its arm's mean. What is only rounding becomes 0."""
        centred = values - (self.by_arm(values) / self.by_arm().clip(1))[self.arm]
        return np.where(np.abs(centred) < 1e-9, 0, centred)

    def practice_within_arms(self) -> Floats:
        return self.within_arms(np.log1p(self.experience))

    def average_level(self) -> float:
        """The link of the whole log's average outcome."""
        count = np.array([float(len(self.outcome))])
        average = self.outcome.mean(keepdims=True)
        return float(self.family.link(self.family.inside(average, count))[0])

    def typical_length(self) -> float:
        """The number of cases of the arm that a typical case went to."""
        count = self.by_arm()
        return float(np.exp(np.average(np.log(count.clip(8)), weights=count)))

    def scaled(self, unit: float | None = None) -> Self:
        """Durations get mean 1. Gaussian outcomes get mean 0, and spread 1 within an arm."""
        outcome, origin = self.outcome, 0.0
        if self.family is DURATIONS:
            unit = float(outcome.mean())
        elif self.family is GAUSSIAN:
            origin = float(outcome.mean())
            if unit is None and np.ptp(outcome) == 0:
                unit = abs(origin) / 100
            elif unit is None:
                means = (self.by_arm(outcome) / self.by_arm().clip(1))[self.arm]
                unit = max(float((outcome - means).std()), float(outcome.std()) / 20)
        unit = unit or 1.0
        return replace(self, outcome=(outcome - origin) / unit, origin=origin, unit=unit)
