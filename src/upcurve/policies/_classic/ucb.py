"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002)."""

import math
from typing import ClassVar, NamedTuple

from upcurve._descriptions import Positive
from upcurve._engine.protocol import Ask
from upcurve.policies._base import Feature, Setting
from upcurve.policies._counts import Counts, count_outcome, count_use, mean_of, new_counts
from upcurve.policies._index import IndexPolicy


class UCBState(NamedTuple):
    counts: Counts
    sign: float
    scale: float


class UCB(IndexPolicy):
    """Chooses the highest mean + scale · √(2 log t / n), for an arm with n of the t cases.

    Parameters
    ----------
    scale : float, default 1
        The outcomes' range.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Auer, Cesa-Bianchi and Fischer (2002).

    Examples
    --------
    An arm that has hardly been tried gets the benefit of the doubt.

    >>> import upcurve as uc
    >>> bandit = uc.Bandit(["known", "new"], uc.policies.UCB(), seed=1)
    >>> for arm, outcome in [("known", 1), ("known", 0)] * 10 + [("new", 0)]:
    ...     _ = bandit.record(arm, outcome)
    >>> bandit.decide().arm
    'new'
    """

    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    scale: Positive = 1

    def start(self, setting: Setting) -> UCBState:
        return UCBState(new_counts(setting), setting.sign, self.scale)

    @staticmethod
    def _level(state: UCBState, ask: Ask) -> float:
        return math.log(ask.step + 1)

    @staticmethod
    def _index(state: UCBState, case_type: int, arm: int, level: float) -> float:
        used = state.counts.used[case_type, arm]
        mean = mean_of(state.counts, case_type, arm)
        index = state.sign * mean + state.scale * math.sqrt(2 * level / used)
        return index if used else math.inf

    use = staticmethod(count_use)
    learn = staticmethod(count_outcome)
