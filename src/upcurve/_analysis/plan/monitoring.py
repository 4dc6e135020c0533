"""Each arm's outcomes beside what the log's average arm would have had on the same cases."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from upcurve._analysis.fit.findings import Findings
from upcurve._analysis.plan import funnel
from upcurve._analysis.plan.cusum import Cusum, Noise, OtherCases, cusum
from upcurve._arrays import Floats, Integers
from upcurve._model.families import BERNOULLI, GAUSSIAN, Family

_WATCHED = 2_000  # Cases of one arm in a CUSUM,
_WATCHED_IN_ALL = 30_000  # and of all arms, so that the simulations take about a second.
_RUN = 40  # Cases over which an arm's level is taken as steady, in measuring the noise.


@dataclass(frozen=True)
class Outcomes:
    """The cases that have an outcome, oldest first."""

    family: Family
    arm: Integers
    outcome: Floats
    difficulty: Floats
    """What the case does to anyone's outcome, on the link scale."""
    direction: float

    @cached_property
    def by_arm(self) -> list[Integers]:
        return np.split(np.argsort(self.arm, kind="stable"), np.bincount(self.arm).cumsum()[:-1])

    @cached_property
    def average(self) -> float:
        mean = self.outcome.mean(keepdims=True)
        at_edge = mean[0] == 0 or (self.family is BERNOULLI and mean[0] == 1)
        return float((self.family.inside(mean, np.array(len(self.arm))) if at_edge else mean)[0])

    @cached_property
    def level(self) -> Floats:
        """The link of each case's expected outcome, for an average arm."""
        return centred(self.family, self.difficulty, self.average)

    @cached_property
    def residuals(self) -> Floats:
        expected = self.family.mean(self.level)
        return np.asarray((self.outcome - expected) / np.sqrt(self.family.variance(expected)))

    @cached_property
    def runs(self) -> Integers:
        """Numbers the runs of successive cases of one arm."""
        found, count = np.empty(len(self.arm), dtype=np.int64), 0
        for own in self.by_arm:
            runs = max(len(own) // _RUN, 1)
            found[own] = count + np.arange(len(own)) * runs // max(len(own), 1)
            count += runs
        return found

    @cached_property
    def noise(self) -> Noise:
        size = np.bincount(self.runs)[self.runs]
        within = self.residuals - np.bincount(self.runs, self.residuals)[self.runs] / size
        within = (within * np.sqrt(size / (size - 1).clip(1)))[size > 1]
        return Noise(self.family, within if len(within) > len(size) / 2 else self.residuals)

    @cached_property
    def watched(self) -> int:
        """The most cases of one arm that a CUSUM follows."""
        cases, windows = np.bincount(self.arm), np.arange(1, _WATCHED + 1)
        fits = np.minimum.outer(windows, cases).sum(axis=1) <= _WATCHED_IN_ALL
        return int(windows[fits].max(initial=1))

    def own(self, arm: int) -> Integers:
        return self.by_arm[arm] if arm < len(self.by_arm) else np.empty(0, dtype=np.int64)

    @cached_property
    def _totals(self) -> tuple[Floats, Floats, float, float]:
        expected = self.family.mean(self.level)
        variance, slope = self.noise.variance(expected), self.family.slope(expected)
        return variance, slope, variance.sum(), slope.sum()

    def alarm(self, arm: int) -> Cusum | None:
        """The risk-adjusted CUSUM of the arm's latest cases."""
        own = self.own(arm)[-self.watched :]
        if not len(own):
            return None
        variance, slope, all_variance, all_slope = self._totals
        others = OtherCases(
            max(all_variance - variance[own].sum(), 0), all_slope - slope[own].sum()
        )
        step = -self.direction * self.noise.step(self.average)
        return cusum(self.noise, self.outcome[own], self.level[own], step, others, seed=arm)

    def adjusted_mean(self, own: Integers) -> float:
        """Indirectly standardised: the log's average, moved by observed against expected."""
        observed = float(self.outcome[own].mean())
        expected = float(self.family.mean(self.level[own]).mean())
        if self.family is GAUSSIAN:
            return observed - expected + self.average
        if self.family is not BERNOULLI:
            return observed / expected * self.average
        if self.average > 0.5:  # The ratio is that of the rarer outcome.
            return max(1 - (1 - observed) / (1 - expected) * (1 - self.average), 0)
        return min(observed / expected * self.average, 1)


def centred(family: Family, offset: Floats, average: float) -> Floats:
    """The offsets, all moved so that the means they stand for have this average."""
    level = offset - offset.mean() + family.link(np.array(average))
    for _ in range(1 if family is GAUSSIAN else 20):
        mean = family.mean(level)
        step = (average - mean.mean()) / family.slope(mean).mean()
        if abs(step) < 1e-10:
            break
        level = level + np.clip(step, -1, 1)
    return np.asarray(level)


class Monitoring:
    """Worked out when first asked for, since the plan itself needs none of it."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self.arms = range(len(findings.log.names))

    @cached_property
    def _known(self) -> Integers:
        return np.flatnonzero(~np.isnan(self._findings.log.outcome))

    @cached_property
    def case_mix(self) -> Floats:
        return self._findings.log.family.link(self._findings.expected[self._known])

    @cached_property
    def outcomes(self) -> Outcomes:
        findings, log, known = self._findings, self._findings.log, self._known
        difficulty = log.family.link(findings.expected_then[known])
        return Outcomes(
            log.family, log.arm[known], log.outcome[known], difficulty, findings.direction
        )

    @cached_property
    def cusums(self) -> list[Cusum | None]:
        return [self.outcomes.alarm(arm) for arm in self.arms]

    @cached_property
    def widening(self) -> float:
        """Streaks make a mean of many cases less sure; runs of cases show by how much."""
        outcomes = self.outcomes
        size = np.bincount(outcomes.runs)
        arm = np.zeros(len(size), dtype=np.int64)
        arm[outcomes.runs] = outcomes.arm
        cases = np.bincount(outcomes.arm)
        freedom = np.count_nonzero(size) - np.count_nonzero(cases)
        if self._findings.streak_probability < 0.5 or not freedom:
            return 1.0
        overall = np.bincount(outcomes.arm, outcomes.residuals) / cases.clip(1)
        apart = np.bincount(outcomes.runs, outcomes.residuals) / size.clip(1) - overall[arm]
        return max(1.0, float(np.sqrt(size @ apart**2 / freedom / outcomes.noise.dispersion)))

    def funnel_limits(self, cases: Floats, coverage: float) -> Floats:
        outcomes, mean = self.outcomes, self.outcomes.average
        found = mean + (funnel.limits(outcomes.noise, mean, cases, coverage) - mean) * self.widening
        if outcomes.family is GAUSSIAN:
            return found
        return found.clip(0, 1 if outcomes.family is BERNOULLI else None)

    @cached_property
    def table(self) -> pd.DataFrame:
        outcomes = self.outcomes
        own = [outcomes.own(arm) for arm in self.arms]
        cases = np.array([len(each) for each in own])
        means = np.array([outcomes.adjusted_mean(each) if len(each) else np.nan for each in own])
        low, high = self.funnel_limits(cases.clip(1) * 1.0, funnel.OUTER)
        side = outcomes.direction * np.subtract(means > high, means < low, dtype=np.float64)
        return pd.DataFrame(
            {
                "outcomes": cases,
                "adjusted": means,
                "funnel_low": low,
                "funnel_high": high,
                "funnel": np.array(["worse", "within", "better"])[side.astype(np.int64) + 1],
                "cusum": [each.path[-1] if each else np.nan for each in self.cusums],
                "cusum_limit": [each.limit if each else np.nan for each in self.cusums],
                "alarm_at": [
                    count - len(each.path) + each.signal if each and each.signal else np.nan
                    for count, each in zip(cases, self.cusums, strict=True)
                ],
            },
            index=self._findings.arms.index,
        )
