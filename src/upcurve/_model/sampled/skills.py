"""Each arm's skill at each type of case, beyond its own level and the type's difficulty."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.case_mix import CaseMix
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.regression import score_and_information

_NEWTON_STEPS = 4


class Skills(NamedTuple):
    """The arrays are arms × types, on the link scale. The last type is the blank."""

    counts: Floats
    information: Floats
    pull: Floats
    """The information times the skill that the cases alone suggest."""
    spreads: Floats
    probabilities: Floats

    def mean(self) -> Floats:
        means = [self._given(spread, np.zeros((1, 1, 1)), 0.0)[0] for spread in self.spreads]
        return np.asarray(np.tensordot(self.probabilities, means, 1))

    def draws(self, arm: int, count: int) -> Floats:
        """Draws × types. All arms' draws share one spread each."""
        spread = np.random.default_rng(0).choice(self.spreads, (count, 1, 1), p=self.probabilities)
        noise = np.random.default_rng([1, arm]).standard_normal((count, 1, self.pull.shape[1] + 1))
        own = Skills(self.counts[[arm]], self.information[[arm]], self.pull[[arm]], *self[3:])
        return own._given(spread, noise[..., :1], noise[..., 1:])[:, 0]

    def _given(self, spread: Floats, level_noise: Floats, noise: Floats | float) -> Floats:
        """Centred on each arm's own mix of types, which its level stands for."""
        shrink = 1 / (1 + spread**2 * self.information)
        total = (self.information * shrink).sum(axis=-1, keepdims=True).clip(1e-9)
        level = (self.pull * shrink).sum(axis=-1, keepdims=True) / total + level_noise / total**0.5
        skill = spread**2 * shrink * (self.pull - self.information * level)
        skill = skill + spread * np.sqrt(shrink) * noise
        shares = self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)
        return np.asarray(skill - (skill * shares).sum(axis=-1, keepdims=True))


def estimate_skills(cases: Cases, mix: CaseMix, kind: Integers, kinds: int) -> Skills:
    pair, gain = cases.arm * kinds + kind % kinds, cases.family.typical_gain

    def total(values: Floats | None) -> Floats:
        return np.bincount(pair, values, cases.arms * kinds).astype(np.float64)

    skill = np.zeros(cases.arms * kinds)
    for _ in range(_NEWTON_STEPS):
        links = mix.level + mix.offset + skill[pair]
        score, information = map(total, score_and_information(cases, links, mix.dispersion))
        pull = score + information * skill
        skill = pull / (information + gain**-2)
    information, pull = information.reshape(-1, kinds), pull.reshape(-1, kinds)

    spreads, prior = np.array(FIT_PRIORS.skill_spreads).T
    variance = (gain * spreads[:, None, None]) ** 2
    shrink = 1 / (1 + variance * information)
    for_level = (information * shrink).sum(axis=2).clip(1e-9)
    evidence = (variance * shrink * pull**2 + np.log(shrink)).sum(axis=(1, 2))
    evidence += ((pull * shrink).sum(axis=2) ** 2 / for_level - np.log(for_level)).sum(axis=1)
    odds = prior * np.exp((evidence - evidence.max()) / 2)
    return Skills(
        total(None).reshape(-1, kinds), information, pull, gain * spreads, odds / odds.sum()
    )
