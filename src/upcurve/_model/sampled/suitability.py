"""Which arms suit which cases, in the adjusted columns.

An arm that gets more and more of the cases that suit it, from a manager or from a bandit, looks as
if it were learning, and as if it were better at the average case than it is. So each column is cut
into a few bands, at which arms have skills s as they do at types of case.

Where each arm gets cases of its own kind, the effect that all arms share has taken up most of s.
So it is set free again, as a correction c by band. With v an arm's level, trend and skills:

    v given c has the covariance S and the mean S (p − G c)
    c has the precision Σ (I − Gᵀ S G) and the pull Σ (pₛ − Gᵀ S p), summed over arms
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import softmax

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.case_mix import CaseMix, Covariate
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.skills import Skills, estimate_skills

_NUMBER_BANDS, _MOST_LABELS = 6, 12


class Bands(NamedTuple):
    """For numbers, `points` are the edges. For labels, they are the commonest ones, in order."""

    points: Floats
    are_labels: bool

    @classmethod
    def of(cls, column: Covariate) -> "Bands":
        if column.labels is not None:
            counts = np.bincount(column.values[column.values >= 0].astype(np.int64))
            commonest = np.argsort(-counts, kind="stable")[:_MOST_LABELS]
            return cls(np.sort(commonest).astype(np.float64), True)
        known, shares = (
            column.values[~np.isnan(column.values)],
            np.linspace(0, 1, _NUMBER_BANDS + 1),
        )
        return cls(
            np.unique(np.quantile(known, shares[1:-1])) if len(known) else np.zeros(0), False
        )

    @property
    def size(self) -> int:
        return len(self.points) + 2

    def covariance(self, shares: Floats) -> Floats:
        """Of an arm's skills, at a spread of 1. Along a number they are mostly a straight line."""
        if self.are_labels:
            return np.eye(self.size)
        line = np.sqrt(12) * (np.cumsum(shares[:-1]) - shares[:-1] / 2 - shares[:-1].sum() / 2)
        rough, line = FIT_PRIORS.rough_skills, np.append(line, 0)
        return np.asarray((1 - rough) * np.outer(line, line) + rough * np.eye(self.size))

    def at(self, values: Floats | Integers) -> Integers:
        """The last band is for blanks and rare labels."""
        is_banded = np.isin(values, self.points) if self.are_labels else ~np.isnan(values)
        return np.where(is_banded, np.searchsorted(self.points, values), self.size - 1)


class Suitability:
    """In one column. Effects are measured from each arm's own mix of cases."""

    def __init__(self, column: int, bands: Bands, skills: Skills) -> None:
        self.column, self.bands, self.shares = column, bands, skills.shares
        self._mixes = skills.counts / skills.counts.sum(axis=1, keepdims=True).clip(1)
        by_band = skills.information[:, :, None] * np.eye(bands.size)
        overlap = np.concatenate([skills.shared.mT, by_band], axis=1)
        own = np.dstack([np.concatenate([skills.own_information, skills.shared], axis=1), overlap])
        # By spread and arm. The skills are scaled by a root of their prior, which may be 0.
        root = np.linalg.cholesky(bands.covariance(self.shares))
        scales = np.array([[linalg.block_diag(np.eye(2), it * root)] for it in skills.spreads])
        scaled = scales.mT @ own @ scales + np.diag(np.arange(2 + bands.size) >= 2)
        covariance = scales @ np.linalg.inv(scaled) @ scales.mT
        both = np.dstack([overlap, np.hstack([skills.own_pull, skills.pull])])
        taken = (both.mT @ (given := covariance @ both)).sum(axis=1)
        precision = by_band.sum(axis=0) - taken[:, :-1, :-1]
        precision += np.eye(bands.size) / FIT_PRIORS.effect_sd**2
        pull = skills.pull.sum(axis=0) - taken[:, :-1, -1]
        common = np.linalg.solve(precision, pull[..., None])
        fits = taken[:, -1, -1] + (common[..., 0] * pull).sum(axis=1)
        fits -= np.linalg.slogdet(scaled)[1].sum(axis=1) + np.linalg.slogdet(precision)[1]
        self._probabilities = softmax(np.log([it for _, it in FIT_PRIORS.skill_spreads]) + fits / 2)
        # With no skills, the case mix's own regression has the last word.
        has_skills = (skills.spreads > 0)[:, None, None, None]
        slopes = (np.eye(bands.size) - given[:, :, 2:, :-1]) * has_skills
        self._means = given[:, :, 2:, -1] + (slopes @ common[:, None])[..., 0]
        self._shared_root = slopes @ _root(np.linalg.inv(precision))[:, None]
        self._own_root = _root(covariance[:, :, 2:, 2:])

    def mean(self) -> Floats:
        """Arms × bands: c + s."""
        effects = np.tensordot(self._probabilities, self._means, 1)
        return np.asarray(effects - (effects * self._mixes).sum(axis=1, keepdims=True))

    def draws(self, arm: int, count: int) -> Floats:
        """Draws × bands. All arms' draws share one spread and one c each."""
        shared, own = (np.random.default_rng([7, self.column, it]) for it in (0, 1 + arm))
        which = shared.choice(len(self._probabilities), count, p=self._probabilities)
        noise = [it.standard_normal((count, self.bands.size)) for it in (shared, own)]
        effects = self._means[which, arm]
        for spread in np.unique(which):
            for root, normal in zip((self._shared_root, self._own_root), noise, strict=True):
                effects[which == spread] += normal[which == spread] @ root[spread, arm].T
        return np.asarray(effects - effects @ self._mixes[arm, :, None])


def _root(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(variances.clip(0))[..., None, :])


def estimate_suitability(
    cases: Cases, mix: CaseMix, columns: Sequence[Covariate], case_type: int | None
) -> tuple[list[Suitability], Floats]:
    """For each column but the case type, and what they add to each case."""
    found, added = [], np.zeros(len(cases.arm))
    for position, column in enumerate(columns if cases.arms > 1 else ()):
        if position != case_type:
            band = (bands := Bands.of(column)).at(column.values)
            skills = estimate_skills(
                cases, replace(mix, offset=mix.offset + added), band, bands.size
            )
            found.append(Suitability(position, bands, skills))
            added += found[-1].mean()[cases.arm, band]
    return found, added
