"""One-sided CUSUM tests, with limits found by simulating the very cases that they watch.

A case's score is the log likelihood ratio of two means, from the outcome's family. The
risk-adjusted CUSUM (Steiner et al., 2000) looks for a change to the worse; the LC-CUSUM (Biau and
Porcher, 2010) looks for a change from an inadequate level to an adequate one.
"""

from dataclasses import dataclass

import numpy as np

from upcurve._arrays import Floats
from upcurve._model.families import BERNOULLI, COUNTS, GAUSSIAN, Family

FALSE_ALARMS = 0.05
"""The chance of any signal over all the cases that a chart shows, if nothing has changed."""

_RUNS = 999
_AT_ONCE = 15_000  # Simulated cases; more would only leave the processor's cache.


@dataclass(frozen=True)
class Noise:
    """How outcomes scatter about their means."""

    family: Family
    residuals: Floats
    """The log's own, each over the square root of its family's variance, and with mean 0."""

    @property
    def dispersion(self) -> float:
        if self.family is BERNOULLI:
            return 1.0
        return max(float(np.mean(self.residuals**2)), 1.0 if self.family is COUNTS else 1e-12)

    def variance(self, mean: Floats) -> Floats:
        return self.dispersion * self.family.variance(mean)

    def step(self, mean: float) -> float:
        """The change that the charts look for, on the link scale.

        It doubles the odds of a yes or no. For a number it is half a standard deviation, and at
        most a doubling.
        """
        if self.family is BERNOULLI:
            return float(np.log(2))
        half = float(np.sqrt(self.dispersion / self.family.information(np.array(mean)))) / 2
        return half if self.family is GAUSSIAN else float(np.log1p(min(half, 1)))

    def simulate(self, mean: Floats, runs: int, random: np.random.Generator) -> Floats:
        shape = (runs, len(mean))
        if self.family is BERNOULLI:
            return (random.random(shape) < mean).astype(np.float64)
        if self.family is COUNTS:
            extra = self.dispersion - 1
            rate = random.gamma(mean / extra, extra, shape) if extra > 1e-6 else mean
            return random.poisson(rate, shape).astype(np.float64)
        drawn = self.residuals[random.integers(len(self.residuals), size=shape)]
        return np.asarray(mean + drawn * np.sqrt(self.family.variance(mean)))

    def scores(self, outcome: Floats, level: Floats, step: float) -> Floats:
        """The evidence in each outcome for the link `level + step`, against `level`."""
        family = self.family
        before, after = family.mean(level), family.mean(level + step)
        return (family.loss(outcome, before) - family.loss(outcome, after)) / self.dispersion


@dataclass(frozen=True)
class Cusum:
    path: Floats
    """After each case."""
    limit: float

    @property
    def signal(self) -> int | None:
        """The number, from 1, of the first case at which the path is past the limit."""
        over = self.path > self.limit * (1 + 1e-9) + 1e-12
        return int(over.argmax()) + 1 if over.any() else None


@dataclass(frozen=True)
class OtherCases:
    """The cases outside a chart that also went into the average it compares with."""

    variance: float
    slope: float


def cusum(
    noise: Noise,
    outcome: Floats,
    level: Floats,
    step: float,
    others: OtherCases | None = None,
    seed: int = 0,
) -> Cusum:
    """Tests each case's link `level` against `level + step`.

    With `others`, `level` is an average that these cases helped to set. Each simulated run then
    sets it anew; otherwise a small team would get far fewer false alarms than stated, and fewer
    true ones.
    """
    random, mean = np.random.default_rng(seed), noise.family.mean(level)
    highest: list[Floats] = []
    slope = noise.family.slope(mean).sum()
    for runs in np.array_split(np.arange(_RUNS), -(-_RUNS * len(level) // _AT_ONCE)):
        simulated, assumed = noise.simulate(mean, len(runs), random), level
        if others is not None:
            surplus = (simulated - mean).sum(axis=1)
            surplus += random.normal(0, np.sqrt(others.variance), len(runs))
            assumed = level + (surplus / (slope + others.slope))[:, None]
        highest.append(running(noise.scores(simulated, assumed, step)).max(axis=1))
    limit = np.sort(np.concatenate(highest))[round((1 - FALSE_ALARMS) * (_RUNS + 1)) - 1]
    return Cusum(running(noise.scores(outcome, level, step)), float(limit))


def running(scores: Floats) -> Floats:
    """The running total along the last axis, held from falling below 0."""
    total = scores.cumsum(axis=-1)
    return np.asarray(total - np.minimum.accumulate(total, axis=-1).clip(max=0))
