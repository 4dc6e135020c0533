"""`LUCB` with a user's own estimator, in plain Python."""

import math
from collections import defaultdict
from fractions import Fraction
from typing import ClassVar

import numpy as np

from upcurve._arrays import Floats
from upcurve._descriptions import brief
from upcurve._engine.protocol import Ask, Case
from upcurve._engine.samplers import Stream
from upcurve.curves import Curve
from upcurve.estimators import Estimator, Summed
from upcurve.policies._base import Feature, Policy, Setting


class _Record:
    """One arm's cases of one type. The estimator is called only when a choice needs it."""

    def __init__(self, estimator: Estimator, curve: Curve | None) -> None:
        self.estimator, self.curve = estimator, curve
        self.used = self.seen = 0
        self.total = Fraction()
        self._sums: defaultdict[int, Fraction] = defaultdict(Fraction)
        self._experience: dict[int, float] = {}
        self._outcomes: dict[int, float] = {}
        self._plateau: float | None = None
        self._cw: float | None = None

    def use(self, case: Case, change: int) -> None:
        self.used += change
        if not isinstance(self.estimator, Summed):
            _enter(self._experience, case.pull, case.experience, change)
            self._cw = None

    def learn(self, case: Case, outcome: float, change: int) -> None:
        if isinstance(self.estimator, Summed):
            terms = self.estimator.terms(outcome, float(case.experience), self.curve)
            if np.ndim(terms) != 1 or not np.isfinite(terms).all():
                self.estimator._refuse(f"terms must give finite numbers, not {brief(terms)}")
            for place, term in enumerate(terms):
                self._sums[place] += change * Fraction(float(term))
        else:
            _enter(self._outcomes, case.pull, outcome, change)
        self.seen += change
        self.total += change * Fraction(outcome)
        self._plateau = None

    def plateau(self) -> float:
        if self._plateau is None:
            if isinstance(self.estimator, Summed):
                value = self.estimator.from_sums([float(part) for part in self._sums.values()])
            else:
                pulls = sorted(self._outcomes)
                outcomes = np.array([self._outcomes[pull] for pull in pulls])
                experience = np.array([self._experience[pull] for pull in pulls])
                value = self.estimator.estimate(outcomes, experience, self.curve)
            value = self.estimator._checked_estimate(value)
            self._plateau = float(self.total / self.seen) if math.isnan(value) else value
        return self._plateau

    def cw(self) -> float:
        if isinstance(self.estimator, Summed):
            return 1.0
        if self._cw is None:
            experience = np.fromiter(self._experience.values(), float)
            self._cw = self.estimator._checked_cw(experience, self.curve)
        return self._cw


def _enter(by_pull: dict[int, float], pull: int, value: float, change: int) -> None:
    if change > 0:
        by_pull[pull] = value
    else:
        del by_pull[pull]


class _State:
    def __init__(self, policy: "OwnEstimator", setting: Setting) -> None:
        self.policy, self.sign = policy, setting.sign
        self.records = [
            [_Record(policy.estimator, arm.curve) for arm in setting.arms]
            for _ in range(setting.case_types)
        ]
        self.seen, self.total = 0, Fraction()


class OwnEstimator(Policy, abstract=True):
    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    estimator: Estimator
    cw: float | None
    scale: float

    def start(self, setting: Setting) -> _State:
        return _State(self, setting)

    @staticmethod
    def score(state: _State, ask: Ask, scores: Floats, stream: Stream) -> None:
        policy, level = state.policy, math.log(ask.step + 1)
        pooled = float(state.total / state.seen) if state.seen else 0.5
        for arm, record in enumerate(state.records[ask.case_type]):
            if worth := record.used and record.used * (policy.cw or record.cw()):
                plateau = record.plateau() if record.seen else pooled
                scores[arm] = state.sign * plateau + policy.scale * math.sqrt(2 * level / worth)
            else:
                scores[arm] = math.inf

    @staticmethod
    def use(state: _State, case: Case, weight: float) -> None:
        state.records[case.case_type][case.arm].use(case, int(weight))

    @staticmethod
    def learn(state: _State, case: Case, outcome: float, provisional: bool, weight: float) -> None:
        state.records[case.case_type][case.arm].learn(case, float(outcome), int(weight))
        state.seen += int(weight)
        state.total += int(weight) * Fraction(float(outcome))
