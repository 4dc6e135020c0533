"""KL-UCB (Garivier and Cappé, 2011)."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from upcurve._descriptions import Positive
from upcurve._engine import families
from upcurve._engine.divergences import bernoulli_limit, ratio_limit
from upcurve._engine.families import BERNOULLI, EXPONENTIAL, GAUSSIAN, Family
from upcurve._engine.protocol import Ask
from upcurve.policies._base import Feature, Setting
from upcurve.policies._counts import Counts, count_outcome, count_use, mean_of, new_counts
from upcurve.policies._index import IndexPolicy


class KLUCBState(NamedTuple):
    counts: Counts
    family: int
    sign: float
    scale: float
    log_log: float


class KLUCB(IndexPolicy):
    """Chooses the arm with the best mean q such that n · KL(mean, q) ≤ log t + log_log · log log t.

    Parameters
    ----------
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, default "bernoulli"
        The distribution of an outcome.
    scale : float, default 1
        A Gaussian's standard deviation; the other families need none.
    log_log : float, default 0
        The weight of log log t, from 0 to 10.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Garivier and Cappé (2011).
    """

    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    family: Family = "bernoulli"
    _: KW_ONLY
    scale: Positive = 1
    log_log: Annotated[float, Field(ge=0, le=10)] = 0

    def outcome_range(self) -> tuple[float, float]:
        return families.outcome_range(self.family)

    def start(self, setting: Setting) -> KLUCBState:
        code = families.CODES[self.family]
        return KLUCBState(new_counts(setting), code, setting.sign, self.scale, self.log_log)

    @staticmethod
    def _level(state: KLUCBState, ask: Ask) -> float:
        log_time = math.log(ask.step + 1)
        if state.log_log and log_time > 1:
            return log_time + state.log_log * math.log(log_time)
        return log_time

    @staticmethod
    def _index(state: KLUCBState, case_type: int, arm: int, level: float) -> float:
        used, sign = state.counts.used[case_type, arm], state.sign
        if used == 0:
            return math.inf
        mean, budget = mean_of(state.counts, case_type, arm), level / used
        if state.family == BERNOULLI:
            # Where lower is better, the chance of a 0 is what should be high.
            limit = bernoulli_limit(mean if sign > 0 else 1 - mean, budget)
            return limit if sign > 0 else limit - 1
        if state.family == GAUSSIAN:
            return sign * mean + state.scale * math.sqrt(2 * budget)
        if state.family == EXPONENTIAL:
            # A mean of exactly 0, which rounded durations can give, would never rise.
            mean = mean if mean > 0 else 1e-9 * state.scale
            return sign * mean / ratio_limit(budget, -sign)
        if mean <= 1e-100:
            return budget if sign > 0 else 0.0
        return sign * mean * ratio_limit(budget / mean, sign)

    use = staticmethod(count_use)
    learn = staticmethod(count_outcome)
