"""Explore, then commit (Tang et al., EC.6.3)."""

import math
from typing import ClassVar, NamedTuple

from upcurve._arrays import Floats
from upcurve._descriptions import PositiveCount
from upcurve._engine.protocol import Ask, Case
from upcurve._engine.samplers import Stream
from upcurve.policies._base import Feature, Policy, Setting
from upcurve.policies._counts import Counts, count_outcome, count_use, mean_of, new_counts


class ExploreThenCommitState(NamedTuple):
    counts: Counts
    """Of the exploring cases alone."""
    sign: float
    cases: int


class ExploreThenCommit(Policy):
    """Tries every arm in turn, then keeps to the best mean of those cases.

    Parameters
    ----------
    cases : int, default 10
        The cases that each arm is tried for.
    warm_up : int, default 0
        If it is longer, it takes the place of `cases`.
    """

    compiled: ClassVar[bool] = True
    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    cases: PositiveCount = 10

    def start(self, setting: Setting) -> ExploreThenCommitState:
        cases = max(self.cases, self.warm_up)
        return ExploreThenCommitState(new_counts(setting), setting.sign, cases)

    @staticmethod
    def score(state: ExploreThenCommitState, ask: Ask, scores: Floats, stream: Stream) -> None:
        for arm in range(len(scores)):
            scores[arm] = math.inf
            if state.counts.used[ask.case_type, arm] >= state.cases:
                scores[arm] = state.sign * mean_of(state.counts, ask.case_type, arm)

    @staticmethod
    def _mark(state: ExploreThenCommitState, case: Case) -> int:
        return int(state.counts.used[case.case_type, case.arm] < state.cases)

    @staticmethod
    def use(state: ExploreThenCommitState, case: Case, weight: float) -> None:
        count_use(state, case, weight * case.mark)

    @staticmethod
    def learn(
        state: ExploreThenCommitState, case: Case, outcome: float, provisional: bool, weight: float
    ) -> None:
        count_outcome(state, case, outcome, provisional, weight * case.mark)
