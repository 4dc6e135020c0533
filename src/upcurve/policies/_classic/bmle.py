"""Biased maximum likelihood estimation (Liu, section 2)."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from upcurve._arrays import Floats
from upcurve._descriptions import NonNegative, Number, Positive, PositiveCount
from upcurve._engine import families
from upcurve._engine.families import EXPONENTIAL, GAMMA
from upcurve._engine.protocol import Ask, Case
from upcurve.policies._base import Feature, Setting
from upcurve.policies._classic.adaptive_bias import (
    BOUNDED,
    SUB_EXPONENTIAL,
    SUB_GAUSSIAN,
    Scheme,
    estimated_constant,
    new_scheme,
    surely_reaches,
)
from upcurve.policies._classic.biased_likelihood import biased_mean
from upcurve.policies._counts import Counts, count_outcome, count_use, mean_of, new_counts
from upcurve.policies._index import IndexPolicy

ExponentialFamily = Literal["bernoulli", "gaussian", "exponential", "poisson", "binomial", "gamma"]


class BMLEState(NamedTuple):
    counts: Counts
    family: int
    trials: float
    sign: float
    adaptive: bool
    factor: float
    """C of a fixed bias, or the factor of √log t in an adaptive one."""
    scheme: Scheme
    cache: Floats
    """For each case type, two numbers between which every arm's mean lies."""


class BMLE(IndexPolicy):
    """Chooses the arm whose likelihood gains most from a bias α(t) towards better means.

    The bias is scale · min(Ĉ(t), growth · √log t) · log t, where Ĉ follows the gap between the
    two best arms.

    Parameters
    ----------
    family : str, default "bernoulli"
        Or "gaussian", "exponential", "poisson", "binomial" or "gamma". The Gaussian index suits
        any sub-Gaussian outcome.
    scale : float, default 1
        The outcomes' unit: a Gaussian's standard deviation, or a typical duration.
    bias : float, optional
        Fixes α(t) = scale · bias · log t, the form that `bounds.bmle` is for.
    trials : int, optional
        A binomial's number of trials, which that family needs.
    shape : float, optional
        A gamma's shape, which that family needs.
    growth : float, default 1
        Limits the bias while Ĉ is large, as it is in most runs.
    epsilon : float, default 0.25
        The share of a gap that Ĉ allows for error, below ½.
    sub_exponential : (float, float), optional
        The outcomes' (ρ, κ). It selects Liu's Algorithm 2 for Ĉ, in any family.
    worst_mean : float, optional
        For Ĉ, the worst that a mean can be; by default the family's.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Liu (2020). Optimality, Scalability, and Reneging in Bandit Learning, chapter 2.

    Examples
    --------
    >>> import upcurve as uc
    >>> bandit = uc.Bandit(["a", "b"], uc.policies.BMLE("gaussian", scale=2), seed=1)
    >>> for arm, stars in [("a", 2), ("b", 5), ("a", 3), ("b", 4)]:
    ...     _ = bandit.record(arm, stars)
    >>> bandit.decide().arm
    'b'
    """

    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    family: ExponentialFamily = "bernoulli"
    _: KW_ONLY
    scale: Positive = 1
    bias: Positive | None = None
    trials: PositiveCount | None = None
    shape: Positive | None = None
    growth: Positive = 1
    epsilon: Annotated[float, Field(ge=1e-6, lt=0.5)] = 0.25
    sub_exponential: tuple[Positive, NonNegative] | None = None
    worst_mean: Number | None = None

    def _check(self) -> None:
        for name, family in ("trials", "binomial"), ("shape", "gamma"):
            if self.family == family and getattr(self, name) is None:
                self._refuse(f"the {family} family needs {name}")
            if self.family != family and getattr(self, name) is not None:
                self._refuse(f"{name} is for the {family} family, not the {self.family}")
        low, high = self.outcome_range()
        if self.worst_mean is not None and not low <= self.worst_mean <= high:
            self._refuse(f"worst_mean must be from {low:g} to {high:g}, not {self.worst_mean:g}")

    def outcome_range(self) -> tuple[float, float]:
        return families.outcome_range(self.family, self.trials or 1)

    def start(self, setting: Setting) -> BMLEState:
        return BMLEState(
            counts=new_counts(setting),
            family=families.CODES[self.family],
            trials=float(self.trials or 1),
            sign=setting.sign,
            adaptive=self.bias is None,
            factor=float(self.scale * (self.bias or self.growth)),
            scheme=self._scheme(setting),
            cache=np.tile([-math.inf, math.inf], (setting.case_types, 1)),
        )

    def _scheme(self, setting: Setting) -> Scheme:
        worst, best = sorted(setting.sign * end for end in self.outcome_range())
        if self.sub_exponential:
            algorithm, (rho, kappa) = SUB_EXPONENTIAL, self.sub_exponential
            # Proposition 5 is for outcomes that are never negative.
            worst = max(worst, 0.0) if setting.sign > 0 else worst
        elif self.family == "gaussian":
            algorithm, rho, kappa = SUB_GAUSSIAN, self.scale, 0.0
        elif best - worst < math.inf:
            algorithm, rho, kappa = BOUNDED, best - worst, 0.0
        else:
            # These hold for a gamma whose mean is `scale` or less.
            algorithm, shape = SUB_EXPONENTIAL, self.shape or 1
            rho, kappa = 2 * self.scale / math.sqrt(shape), 2 * self.scale / shape
        if self.worst_mean is not None:
            worst = setting.sign * self.worst_mean
        return new_scheme(algorithm, len(setting.arms), rho, kappa, self.epsilon, worst, best)

    @staticmethod
    def _level(state: BMLEState, ask: Ask) -> float:
        log_time = math.log(ask.step + 1)
        if not state.adaptive:
            return state.factor * log_time
        constant, extremes = state.factor * math.sqrt(log_time), state.cache[ask.case_type]
        if not surely_reaches(state.scheme, extremes[1] - extremes[0], constant):
            estimate = estimated_constant(
                state.scheme,
                state.counts,
                ask.case_type,
                state.family,
                state.trials,
                state.sign,
                log_time,
                extremes,
            )
            constant = min(constant, estimate)
        return constant * log_time

    @staticmethod
    def _index(state: BMLEState, case_type: int, arm: int, level: float) -> float:
        used = state.counts.used[case_type, arm]
        if used == 0:
            return math.inf
        mean, shift = mean_of(state.counts, case_type, arm), level / used
        if state.family == EXPONENTIAL or state.family == GAMMA:
            # No bias lifts a mean of exactly 0, which rounded durations can give.
            mean = max(mean, 1e-9 * shift)
        return biased_mean(state.family, state.trials, state.sign, mean, shift)

    use = staticmethod(count_use)

    @staticmethod
    def learn(
        state: BMLEState, case: Case, outcome: float, provisional: bool, weight: float
    ) -> None:
        count_outcome(state, case, outcome, provisional, weight)
        mean, extremes = mean_of(state.counts, case.case_type, case.arm), state.cache
        extremes[case.case_type, 0] = min(extremes[case.case_type, 0], mean)
        extremes[case.case_type, 1] = max(extremes[case.case_type, 1], mean)
