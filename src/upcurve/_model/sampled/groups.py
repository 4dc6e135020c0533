"""A second learner, such as the hospital that an arm works in, on the link scale.

At its own experience n, a group adds

    its level − Σₖ gainₖ 2^(−n / hₖ) − its own gain · 2^(−n / a middling h)

The half-lives hₖ span the groups' lengths, and all groups share the gainₖ. Every weight is normal,
and sampled with the calendar's, so what an arm's curve could explain as well stays in doubt.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.regression import indicators, still_to_learn


class Groups(NamedTuple):
    code: Integers
    """By case, as is `experience`, the group's earlier cases."""
    experience: Floats
    now: Floats
    """By group: its experience after the last case."""
    of_arm: Integers
    """The group of each arm's latest case."""
    span: float
    """The cases of a typical group."""

    def take(self, which: Booleans | Integers) -> "Groups":
        return self._replace(code=self.code[which], experience=self.experience[which])

    def columns(self, code: Integers, experience: Floats) -> sparse.csr_array:
        left, count = still_to_learn(experience, self.span), len(self.now)
        own = indicators(code, count), indicators(code, count, -left[:, left.shape[1] // 2 - 1])
        return sparse.csr_array(sparse.hstack([*own, sparse.csr_array(-left)]))

    def priors(self, typical_gain: float) -> tuple[Floats, Floats]:
        """The settings' probabilities, and the columns' standard deviations under each.

        In the first, groups do not learn. Then each pace is the main one, and in the last, all are.
        """
        (main, minor), paces = FIT_PRIORS.group_gain, len(FIT_PRIORS.paces)
        one = main * np.eye(paces) + minor * (np.eye(paces, k=1) + np.eye(paces, k=-1))
        shared = np.vstack([np.zeros(paces), one, np.full(paces, main / 2)])
        own = np.c_[np.full(len(shared), FIT_PRIORS.group_level), minor * shared.any(axis=1)]
        chances = np.repeat(np.array(FIT_PRIORS.group_curves) / [1, paces, 1], [1, paces, 1])
        return chances, typical_gain * np.c_[own.repeat(len(self.now), axis=1), shared]
