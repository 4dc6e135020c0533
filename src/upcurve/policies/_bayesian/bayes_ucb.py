"""Bayes-UCB (Kaufmann, Cappé and Garivier, 2012)."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from upcurve._compile.decorators import kernel, routine
from upcurve._engine.families import BERNOULLI, EXPONENTIAL, GAUSSIAN
from upcurve._engine.protocol import Ask
from upcurve._engine.special import betaincinv, gammainccinv, gammaincinv, link, ndtri
from upcurve.policies._base import Feature, Setting
from upcurve.policies._bayesian.posteriors import ConjugatePolicy, Prior, posterior
from upcurve.policies._counts import Counts, count_outcome, count_use, new_counts
from upcurve.policies._index import IndexPolicy

# From this shape on, the expansion below is within 1e-4 of a standard deviation.
_LARGE_SHAPE = 300


class BayesUCBState(NamedTuple):
    counts: Counts
    prior: Prior
    sign: float
    log_log: float
    horizon: int


@kernel
def _ratio_excess(above: float, below: float, deviate: float) -> float:
    """A quantile of the log of a ratio of gammas with mean 1, by Cornish and Fisher's expansion.

    `above` and `below` are one over their shapes, and `deviate` is the normal quantile.
    """
    a, b, z = above, below, deviate
    mean = b * (0.5 + b / 12) - a * (0.5 + a / 12)
    variance = a * (1 + a * (0.5 + a / 6)) + b * (1 + b * (0.5 + b / 6))
    unit = 1 / math.sqrt(variance)
    third = (b * b * (1 + b) - a * a * (1 + a)) * unit**3
    fourth = (a**3 * (2 + 3 * a) + b**3 * (2 + 3 * b)) * unit**4
    fifth = 6 * (b**4 - a**4) * unit**5
    square = z * z
    standard = (
        z
        + third * (square - 1) * (1 / 6)
        + z * (fourth * (square - 3) * (1 / 24) - third**2 * (2 * square - 5) * (1 / 36))
        + fifth * (square * (square - 6) + 3) * (1 / 120)
        - third * fourth * (square * (square - 5) + 2) * (1 / 24)
        + third**3 * (square * (12 * square - 53) + 17) * (1 / 324)
    )
    return mean + variance * unit * standard


@routine
def beta_quantile(first: float, second: float, deviate: float) -> float:
    """The quantile at the level at which a standard normal's is `deviate`."""
    if min(first, second) >= _LARGE_SHAPE:
        return first / (first + second * math.exp(-_ratio_excess(1 / first, 1 / second, deviate)))
    tail = math.erfc(abs(deviate) / math.sqrt(2)) / 2
    if deviate > 0:
        return 1 - betaincinv(second, first, tail, 0)
    return betaincinv(first, second, tail, 0)


@routine
def gamma_quantile(shape: float, deviate: float) -> float:
    """As `beta_quantile`, for a gamma of rate 1."""
    if shape >= _LARGE_SHAPE:
        return shape * math.exp(_ratio_excess(1 / shape, 0.0, deviate))
    tail = math.erfc(abs(deviate) / math.sqrt(2)) / 2
    return gammainccinv(shape, tail, 0) if deviate > 0 else gammaincinv(shape, tail, 0)


class BayesUCB(ConjugatePolicy, IndexPolicy):
    """Chooses the arm whose posterior has the best quantile at 1 − 1 / (t · (log T)^log_log).

    T is the horizon, or the cases so far if they are more.

    Parameters
    ----------
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, default "bernoulli"
        The distribution of an outcome.
    scale : float, default 1
        A Gaussian's standard deviation, or a typical exponential or Poisson outcome.
    prior : float, default 1
        The prior's weight, as for `Thompson`.
    log_log : float, default 0
        The power of log T, from 0 to 5.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Kaufmann, Cappé and Garivier (2012).
    """

    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    _: KW_ONLY
    log_log: Annotated[float, Field(ge=0, le=5)] = 0

    def start(self, setting: Setting) -> BayesUCBState:
        link()
        counts, horizon = new_counts(setting), setting.horizon or 0
        return BayesUCBState(counts, self._prior(), setting.sign, self.log_log, horizon)

    @staticmethod
    def _level(state: BayesUCBState, ask: Ask) -> float:
        odds = ask.step + 1.0
        if state.log_log:
            odds *= math.log(max(state.horizon, odds)) ** state.log_log
        return -ndtri(1 / max(odds, 2.0), 0)

    @staticmethod
    def _index(state: BayesUCBState, case_type: int, arm: int, level: float) -> float:
        if state.counts.used[case_type, arm] == 0:
            return math.inf
        family, sign = state.prior.family, state.sign
        first, second = posterior(state.prior, state.counts, case_type, arm)
        if family == BERNOULLI:
            return sign * beta_quantile(first, second, sign * level)
        if family == GAUSSIAN:
            return sign * first + level * second
        if family == EXPONENTIAL:
            return sign * second / gamma_quantile(first, -sign * level)
        return sign * gamma_quantile(first, sign * level) / second

    use = staticmethod(count_use)
    learn = staticmethod(count_outcome)
