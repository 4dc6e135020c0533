"""The cases that have an outcome, in units where the priors make sense."""

from dataclasses import dataclass

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.families import DURATIONS, GAUSSIAN, Family


@dataclass(frozen=True)
class Cases:
    family: Family
    arms: int
    arm: Integers
    experience: Floats
    outcome: Floats
    """(The outcome as given − origin) / unit."""
    origin: float
    unit: float

    def by_arm(self, values: Floats | None = None) -> Floats:
        """Each arm's total of `values`, or its number of cases."""
        return np.bincount(self.arm, values, self.arms).astype(np.float64)

    def average_level(self) -> float:
        """The link of the whole log's average outcome."""
        count = np.array([float(len(self.outcome))])
        average = self.outcome.mean(keepdims=True)
        return float(self.family.link(self.family.inside(average, count))[0])


def scaled_cases(
    family: Family, arms: int, arm: Integers, experience: Floats, outcome: Floats
) -> Cases:
    """Durations get mean 1. Gaussian outcomes get mean 0, and spread 1 within an arm."""
    origin, unit = 0.0, 1.0
    if family is DURATIONS:
        unit = float(outcome.mean()) or 1.0
    elif family is GAUSSIAN:
        origin = float(outcome.mean())
        means = np.bincount(arm, outcome)[arm] / np.bincount(arm)[arm]
        unit = max(float((outcome - means).std()), float(outcome.std()) / 20)
        if np.ptp(outcome) == 0:
            unit = abs(origin) / 100 or 1.0
    return Cases(family, arms, arm, experience, (outcome - origin) / unit, origin, unit)
