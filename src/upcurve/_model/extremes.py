"""Outcomes that lie far beyond all others. One or two may be typos, or rare and real.

Estimates count them as the nearest usual value, so that a slip cannot decide anything. The data
cannot tell which they are, so intervals and probabilities allow for both.
"""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import PRIORS

# This many extreme outcomes on one side are a tail, and count as they are.
TAIL = 3


class Extremes(NamedTuple):
    """By outcome that was pulled in."""

    values: Floats = np.zeros(0)
    arms: Integers = np.zeros(0, np.int64)
    excess: Floats = np.zeros(0)
    """What it would add to its arm's mean, were it real."""

    @classmethod
    def of(cls, given: Floats, used: Floats, arms: Integers) -> "Extremes":
        """From the known outcomes before and after."""
        at = np.flatnonzero(given != used)
        return cls(given[at], arms[at], (given - used)[at] / np.bincount(arms)[arms[at]])

    def draws(self, count: int, arms: int) -> Floats:
        """Draws × arms, to be added to their means. Real ones get Bayesian bootstrap weights."""
        found, real = np.zeros((count, arms)), np.arange(count) * PRIORS.extremes_real % 1
        rows = np.flatnonzero(real < PRIORS.extremes_real)
        rng = np.random.default_rng(6)
        for arm, excess in zip(self.arms, self.excess, strict=True):
            found[rows, arm] += excess * rng.standard_exponential(len(rows))
        return found
