"""GP-UCB for independent arms (Srinivas et al., 2010), and its tuned form (Liu, 2.6.3.2)."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from upcurve._descriptions import Positive
from upcurve._engine.families import GAUSSIAN
from upcurve._engine.protocol import Ask
from upcurve.policies._base import Feature, Setting
from upcurve.policies._bayesian.posteriors import Prior, PriorWeight, posterior
from upcurve.policies._counts import Counts, count_outcome, count_use, new_counts
from upcurve.policies._index import IndexPolicy


class GPUCBState(NamedTuple):
    counts: Counts
    prior: Prior
    sign: float
    slope: float
    offset: float


class GPUCB(IndexPolicy):
    """Chooses the highest posterior mean + √β · standard deviation, for Gaussian outcomes.

    β is 2 log(K t² π² / (6 · delta)) for K independent arms.

    Parameters
    ----------
    scale : float, default 1
        The outcomes' standard deviation.
    prior : float, default 1
        The prior's weight: it is N(0, scale² / prior).
    delta : float, default 0.1
        The chance that the bounds may fail. A smaller one explores more.
    tuning : float, optional
        Makes β = tuning · log t, the tuned form.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Srinivas et al. (2010). For the tuned form, Liu (2020). Optimality, Scalability, and Reneging in
    Bandit Learning, section 2.6.3.2.
    """

    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    _: KW_ONLY
    scale: Positive = 1
    prior: PriorWeight = 1
    delta: Annotated[float, Field(gt=0, lt=1)] = 0.1
    tuning: Positive | None = None

    def start(self, setting: Setting) -> GPUCBState:
        offset = 2 * (math.log(len(setting.arms) * math.pi**2 / 6) - math.log(self.delta))
        slope, offset = (4.0, offset) if self.tuning is None else (self.tuning, 0.0)
        prior = Prior(GAUSSIAN, self.prior, self.scale)
        return GPUCBState(new_counts(setting), prior, setting.sign, slope, offset)

    @staticmethod
    def _level(state: GPUCBState, ask: Ask) -> float:
        return math.sqrt(state.slope * math.log(ask.step + 1) + state.offset)

    @staticmethod
    def _index(state: GPUCBState, case_type: int, arm: int, level: float) -> float:
        if state.counts.used[case_type, arm] == 0:
            return math.inf
        mean, deviation = posterior(state.prior, state.counts, case_type, arm)
        return state.sign * mean + level * deviation

    use = staticmethod(count_use)
    learn = staticmethod(count_outcome)
