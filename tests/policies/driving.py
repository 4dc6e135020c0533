"""Feeding a policy its cases by hand, and reading its scores."""

import numpy as np

from upcurve import Arm
from upcurve._engine.protocol import Ask, Case
from upcurve.policies import Setting


class Driver:
    """Calls a policy's own functions from Python, so that nothing large is compiled."""

    def __init__(self, policy, curves, capacity=5000, **setting):
        arms = tuple(Arm(name, curve) for name, curve in enumerate(curves))
        self.policy = policy._runner()
        self.arms = len(arms)
        self.state = self.policy.start(
            Setting(arms=arms, capacity=capacity, reach=capacity, **setting)
        )

    def use(self, arm, pull, weight=1.0):
        self.policy.use(self.state, _case(arm, pull), weight)

    def learn(self, arm, pull, outcome, weight=1.0):
        self.policy.learn(self.state, _case(arm, pull), float(outcome), False, weight)

    def feed(self, arm, outcomes):
        for pull, outcome in enumerate(outcomes):
            self.use(arm, pull)
            self.learn(arm, pull, outcome)
        return self

    def index(self, arm, round):
        ask = Ask(round - 1, np.ones(self.arms, bool), 0, np.empty((self.arms, 0)), 0.0, None, None)
        if not self.policy.compiled:
            scores = np.empty(self.arms)
            self.policy.score(self.state, ask, scores, None)
            return scores[arm]
        return self.policy._index(self.state, 0, arm, self.policy._level(self.state, ask))


def _case(arm, pull):
    return Case(arm, pull, float(pull), 0, np.empty(0), True, 0)


def leaves(state):
    if isinstance(state, tuple):
        return [leaf for part in state for leaf in leaves(part)]
    return [np.asarray(state).tolist()]
