"""Vowpal Wabbit as a policy in plain Python, with the features that a careful user would give it.

Numbers are scaled by the cases so far, and durations become centred logarithms. Each arm comes
with its experience or its features. A customer comes with their exposures to each arm and their
purchases from it.
"""

import math

import numpy as np
from vowpalwabbit import Workspace

from upcurve.policies import Policy


class VowpalWabbit(Policy):
    """For outcomes that come at once.

    A success costs 1 less than `failure_cost`; above 0, that makes untried arms look good. Losing
    a customer in their first round costs `leaving_cost`, and later ones less in proportion.
    """

    output = "distribution"
    supports = frozenset({"features", "pool_segments", "lower_is_better"})

    options: str = "--squarecb"
    failure_cost: float = 0
    leaving_cost: float = 0

    def start(self, setting):
        return Learner(self, setting)

    @staticmethod
    def score(state, ask, scores, stream):
        state.train()
        scores[:] = 0
        scores[ask.eligible] = state.predict(ask)

    @staticmethod
    def learn(state, case, outcome, provisional, weight):
        state.hear(case.arm, outcome)

    @staticmethod
    def _leave(state, case, outcome, weight):
        state.cost += state.policy.leaving_cost * (1 - state.step / state.setting.horizon)


class Learner:
    def __init__(self, policy, setting):
        self.policy, self.setting = policy, setting
        self.workspace = Workspace(f"--cb_explore_adf -q UA --quiet {policy.options}")
        self.own = np.zeros(len(setting.arms))  # The customer's purchases from each arm.
        self.is_number = np.array([kind == "number" for kind in setting.feature_kinds], bool)
        self.sums = np.zeros((3, setting.features))
        self.outcomes, self.mean_log, self.chosen = 0, 0.0, None

    def predict(self, ask):
        self.step, self.arms = ask.step, np.flatnonzero(ask.eligible).tolist()
        lines = [self._case(ask), *(self._arm(ask, arm) for arm in self.arms)]
        self.examples = self.workspace.parse(lines)
        self.chances = self.workspace.predict(self.examples)
        return self.chances

    def hear(self, arm, outcome):
        self.chosen, self.cost = self.arms.index(arm), self.policy.failure_cost - outcome
        self.own[arm] += outcome
        if self.setting.sign < 0:
            self.outcomes += 1
            self.mean_log += (math.log(outcome) - self.mean_log) / self.outcomes
            self.cost = math.log(outcome) - self.mean_log

    def train(self):
        """Learn the last case, now that it is known whether the customer left."""
        if self.chosen is not None:
            label = f"0:{self.cost}:{self.chances[self.chosen]}"
            self.examples[1 + self.chosen].set_label_string(label)
            self.workspace.learn(self.examples)
            self.workspace.finish_example(self.examples)
            self.chosen = None

    def _case(self, ask):
        words = ["shared |U all"]
        if self.setting.features:
            row = ask.context[0]
            for place, value in enumerate(
                np.where(self.is_number, self._scaled(row), row).tolist()
            ):
                if not self.is_number[place]:
                    words.append(f"f{place}={value}")
                elif value and not math.isnan(value):
                    words.append(f"f{place}:{value:.4f}")
        if self.setting.pooled:
            words.append(f"round:{ask.step / self.setting.horizon:.3f}")
            for arm in np.flatnonzero(ask.pulls):
                words.append(f"liked{arm}:{self._liking(ask, arm):.3f}")
        return " ".join(words)

    def _arm(self, ask, arm):
        if self.setting.pooled:
            return f"|A a{arm} |E seen={ask.pulls[arm]} liked:{self._liking(ask, arm):.3f}"
        if self.setting.sign < 0:
            return f"|A a{arm} |E novice:{50 / (50 + ask.experience[arm]):.3f}"
        if self.setting.arm_features is not None:
            traits = enumerate(self.setting.arm_features[arm].tolist())
            return f"|A a{arm} " + " ".join(f"t{place}:{value:.4f}" for place, value in traits)
        return f"|A a{arm}"

    def _liking(self, ask, arm):
        return (self.own[arm] - 0.2 * ask.pulls[arm]) / (ask.pulls[arm] + 2)

    def _scaled(self, row):
        self.sums += np.nan_to_num([~np.isnan(row), row, row * row])
        with np.errstate(all="ignore"):
            mean, square = self.sums[1:] / self.sums[0]
            return np.clip((row - mean) / np.sqrt(square - mean * mean), -3, 3)
