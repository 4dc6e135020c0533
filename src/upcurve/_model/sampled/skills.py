"""Each arm's skill at each type of case, beyond its own level and the type's difficulty.

An arm whose mix of types shifts looks as if it were learning. So its level and its trend in
experience, u, are estimated again beside its skills, s ~ N(0, σ²). With k = σ² / (1 + σ² I):

    u has the precision M − Bᵀ k B and the pull q − Bᵀ k p,    s given u has the mean k (p − B u)

I and p are the skills' information and pull, M and q those of u, and B is what they share.
"""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.case_mix import CaseMix
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.regression import score_and_information

_NEWTON_STEPS = 4


class Skills(NamedTuple):
    """The arrays start with arms, and then types. The last type is the blank."""

    counts: Floats
    information: Floats
    pull: Floats
    """The information times the skill that the cases alone suggest."""
    shared: Floats
    own_information: Floats
    own_pull: Floats
    spreads: Floats
    probabilities: Floats

    @property
    def spread(self) -> float:
        return float(np.sqrt(self.probabilities @ self.spreads**2))

    @property
    def shares(self) -> Floats:
        """The log's mix of types."""
        return np.asarray(self.counts.sum(axis=0) / self.counts.sum())

    def mean(self) -> Floats:
        return self._centred(np.tensordot(self.probabilities, self.given(self.spreads)[0], 1))

    def draws(self, arm: int, count: int) -> Floats:
        """Draws × types. All arms' draws share one spread each."""
        which = np.random.default_rng(0).choice(len(self.spreads), count, p=self.probabilities)
        noise = np.random.default_rng([1, arm]).standard_normal((count, self.pull.shape[1] + 2))
        one = self._replace(**{name: getattr(self, name)[[arm]] for name in self._fields[:-2]})
        skill, _, doubt, precision = (part[:, 0] for part in one.given(self.spreads))
        own = np.linalg.cholesky(np.linalg.inv(precision))[which] @ noise[:, :2, None]
        errors = np.sqrt(doubt[which]) * noise[:, 2:] - doubt[which] * (one.shared @ own)[..., 0]
        return one._centred(skill[which] + errors)

    def given(self, spreads: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """By spread: the means of s and of u, k, and the precision of u."""
        variance = spreads[:, None, None] ** 2
        doubt = variance / (1 + variance * self.information)
        weighted = (self.shared * doubt[..., None]).swapaxes(2, 3)
        precision = self.own_information - weighted @ self.shared
        pull = self.own_pull[..., None] - weighted @ self.pull[..., None]
        own = np.asarray(np.linalg.solve(precision, pull), np.float64)
        return doubt * (self.pull - (self.shared @ own)[..., 0]), own[..., 0], doubt, precision

    def _centred(self, skill: Floats) -> Floats:
        """On each arm's own mix of types, which its level stands for."""
        shares = self.counts / self.counts.sum(axis=1, keepdims=True).clip(1)
        return np.asarray(skill - (skill * shares).sum(axis=-1, keepdims=True))


def estimate_skills(cases: Cases, mix: CaseMix, kind: Integers, kinds: int) -> Skills:
    kind, gain = kind % kinds, cases.family.typical_gain
    pair, terms = cases.arm * kinds + kind, (np.ones(len(kind)), cases.practice_within_arms())
    spreads, prior = np.array(FIT_PRIORS.skill_spreads).T * [[gain], [1]]
    own_prior = np.diag([FIT_PRIORS.arm_sd**-2, FIT_PRIORS.trend_sd**-2])

    def total(values: Floats | None) -> Floats:
        return np.bincount(pair, values, cases.arms * kinds).astype(np.float64).reshape(-1, kinds)

    moved = np.zeros(len(kind))
    for _ in range(_NEWTON_STEPS):
        links = mix.level + mix.offset + moved
        score, information = score_and_information(cases, links, mix.dispersion)
        score += information * moved
        own = np.array([[cases.by_arm(information * a * b) for a in terms] for b in terms]).T
        found = Skills(
            total(None),
            total(information),
            total(score),
            np.dstack([total(information * term) for term in terms]),
            own + own_prior,
            np.column_stack([cases.by_arm(score * term) for term in terms]),
            spreads,
            prior,
        )
        skill, own, _, _ = (part[0] for part in found.given(np.array([gain])))
        step = skill[cases.arm, kind] + own[cases.arm, 0] + own[cases.arm, 1] * terms[1] - moved
        moved += step if cases.family.link_name == "identity" else step.clip(-2, 2)

    skill, own, doubt, precision = found.given(spreads)
    evidence = (skill * found.pull + np.log1p(-doubt * found.information)).sum(axis=(1, 2))
    evidence += (own * found.own_pull).sum(axis=(1, 2)) - np.linalg.slogdet(precision)[1].sum(1)
    odds = prior * np.exp((evidence - evidence.max()) / 2)
    return found._replace(probabilities=odds / odds.sum())
