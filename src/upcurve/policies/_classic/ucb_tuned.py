"""UCB-Tuned (Auer, Cesa-Bianchi and Fischer, 2002)."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._descriptions import Positive
from upcurve._engine.protocol import Ask, Case
from upcurve.policies._base import Feature, Setting
from upcurve.policies._counts import Counts, count_outcome, count_use, mean_of, new_counts
from upcurve.policies._index import IndexPolicy


class UCBTunedState(NamedTuple):
    counts: Counts
    squares: Floats
    sign: float
    scale: float


class UCBTuned(IndexPolicy):
    """Chooses the highest mean + √(min(¼, V) · log t / n), with V = variance + √(2 log t / n).

    Parameters
    ----------
    scale : float, default 1
        The outcomes' range. The formula is for outcomes that span 1.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Auer, Cesa-Bianchi and Fischer (2002).
    """

    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    scale: Positive = 1

    def start(self, setting: Setting) -> UCBTunedState:
        counts = new_counts(setting)
        return UCBTunedState(counts, np.zeros_like(counts.total), setting.sign, self.scale)

    @staticmethod
    def _level(state: UCBTunedState, ask: Ask) -> float:
        return math.log(ask.step + 1)

    @staticmethod
    def _index(state: UCBTunedState, case_type: int, arm: int, level: float) -> float:
        used, seen = state.counts.used[case_type, arm], state.counts.seen[case_type, arm]
        if used == 0:
            return math.inf
        mean, span = mean_of(state.counts, case_type, arm), state.scale**2
        variance = max(state.squares[case_type, arm] / seen - mean * mean, 0.0) if seen else span
        variance = min(span / 4, variance + span * math.sqrt(2 * level / used))
        return state.sign * mean + math.sqrt(variance * level / used)

    use = staticmethod(count_use)

    @staticmethod
    def learn(
        state: UCBTunedState, case: Case, outcome: float, provisional: bool, weight: float
    ) -> None:
        count_outcome(state, case, outcome, provisional, weight)
        state.squares[case.case_type, case.arm] += weight * outcome * outcome
