"""MOSS (Audibert and Bubeck, 2009)."""

import math
from typing import ClassVar, NamedTuple

from upcurve._descriptions import Positive
from upcurve._engine.protocol import Ask
from upcurve.policies._base import Feature, Setting
from upcurve.policies._counts import Counts, count_outcome, count_use, mean_of, new_counts
from upcurve.policies._index import IndexPolicy


class MOSSState(NamedTuple):
    counts: Counts
    sign: float
    scale: float
    horizon: int


class MOSS(IndexPolicy):
    """Chooses the highest mean + scale · √(max(log(T / (K n)), 0) / n), for K arms.

    T is the horizon. Without one, or past it, T is the number of cases so far.

    Parameters
    ----------
    scale : float, default 1
        The outcomes' range.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Audibert and Bubeck (2009).
    """

    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    scale: Positive = 1

    def start(self, setting: Setting) -> MOSSState:
        return MOSSState(new_counts(setting), setting.sign, self.scale, setting.horizon or 0)

    @staticmethod
    def _level(state: MOSSState, ask: Ask) -> float:
        return max(state.horizon, ask.step + 1) / len(ask.eligible)

    @staticmethod
    def _index(state: MOSSState, case_type: int, arm: int, level: float) -> float:
        used = state.counts.used[case_type, arm]
        if used == 0:
            return math.inf
        width = math.sqrt(math.log(level / used) / used) if used < level else 0.0
        return state.sign * mean_of(state.counts, case_type, arm) + state.scale * width

    use = staticmethod(count_use)
    learn = staticmethod(count_outcome)
