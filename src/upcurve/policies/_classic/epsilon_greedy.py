"""ε-greedy (Tang et al., EC.6.3)."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._descriptions import Share
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve.policies._base import Feature, Policy, Setting
from upcurve.policies._counts import Counts, count_outcome, count_use, mean_of, new_counts


class EpsilonGreedyState(NamedTuple):
    counts: Counts
    sign: float
    epsilon: float
    bonus: Floats


@kernel
def _value(state: EpsilonGreedyState, case_type: int, arm: int) -> float:
    if not state.counts.used[case_type, arm]:
        return math.inf
    return float(state.sign * mean_of(state.counts, case_type, arm) + state.bonus[arm])


class EpsilonGreedy(Policy):
    """Chooses at random now and then, and otherwise an untried arm or the best mean.

    Parameters
    ----------
    epsilon : float, default 0.05
        The chance of a choice at random among all arms.
    warm_up : int, default 0
        The cases that every arm gets first.

    Examples
    --------
    >>> import upcurve as uc
    >>> bandit = uc.Bandit(["a", "b"], uc.policies.EpsilonGreedy(0.2), seed=1)
    >>> for arm, outcome in [("a", 1), ("b", 0)]:
    ...     _ = bandit.record(arm, outcome)
    >>> bandit.probabilities().round(2).tolist()
    [0.9, 0.1]
    """

    compiled: ClassVar[bool] = True
    output = "distribution"
    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    epsilon: Share = 0.05

    def start(self, setting: Setting) -> EpsilonGreedyState:
        bonus = np.array([arm.bonus for arm in setting.arms], float)
        return EpsilonGreedyState(new_counts(setting), setting.sign, self.epsilon, bonus)

    @staticmethod
    def score(state: EpsilonGreedyState, ask: Ask, scores: Floats, stream: Stream) -> None:
        best, ties, eligible = -math.inf, 0, 0
        for arm in range(len(scores)):
            scores[arm] = _value(state, ask.case_type, arm)
            if ask.eligible[arm]:
                eligible += 1
                if scores[arm] > best:
                    best, ties = scores[arm], 0
                if scores[arm] == best:
                    ties += 1
        for arm in range(len(scores)):
            greedy = (1 - state.epsilon) / ties if scores[arm] == best else 0.0
            scores[arm] = state.epsilon / eligible + greedy

    @staticmethod
    def _merits(state: EpsilonGreedyState, ask: Ask, merits: Floats) -> bool:
        for arm in range(len(merits)):
            merits[arm] = _value(state, ask.case_type, arm)
        return True

    use = staticmethod(count_use)
    learn = staticmethod(count_outcome)
