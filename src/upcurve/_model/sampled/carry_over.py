"""How much practice at one type of case counts at another, and what that adds to each arm.

For each share from 0 to 1, a GLM has each arm's level, trend and skill at each type, the case mix,
the calendar and one curve f in the experience at the case's type. Laplace's method gives its
evidence, and the prior is uniform. An arm's own curve is in all its experience, so its link at a
type gains

    f(experience at the type) − f(all experience)

less the log's mean of that for the type, which the type's difficulty has already taken.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from upcurve._arrays import Floats, Integers
from upcurve._model.practice import at_type
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.case_mix import CaseMix
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.regression import Design, indicators, regress, still_to_learn

_SHARES = np.linspace(0, 1, 21)
_MOST_CASES, _MOST_PAIRS = 30_000, 400
_DRAWS = 61  # A prime, so that thinning the sampler's draws leaves all of these in use.


class CarryOver(NamedTuple):
    """What a case of another type is worth as practice, from 0 to 1, with a 90% interval."""

    share: float
    low: float
    high: float


class Transfer(NamedTuple):
    """`shares`, `weights` and `centres` are by draw."""

    carry_over: CarryOver
    counts: Floats
    """Arms × types. The last type is the blank."""
    span: float
    shares: Floats
    weights: Floats
    centres: Floats

    @property
    def mix(self) -> Floats:
        return np.asarray(self.counts.sum(axis=0) / self.counts.sum())

    def effects(self, arm: int, kind: int, experience: Floats) -> Floats:
        """Draws × experience."""
        own = self.counts[arm]
        return self._added(experience, own[kind], own.sum(), kind) - self.centres[:, [kind]]

    def _added(
        self, total: Floats, same: Floats | float, typed: Floats | float, kind: Integers | int
    ) -> Floats:
        mix = self.mix
        practised = at_type(total, same, typed, mix[kind], self.shares[:, None], mix @ mix)
        left = still_to_learn(practised.ravel(), self.span).reshape(*practised.shape, -1)
        left -= still_to_learn(total, self.span)
        return np.asarray(np.einsum("dcp,dp->dc", left, self.weights))


def estimate_transfer(
    cases: Cases, mix: CaseMix, kind: Integers, kinds: int, skill_spread: float
) -> tuple[Transfer, Floats]:
    """Also its expected effect on each case."""
    kind, span = kind % kinds, cases.typical_length()
    pair, place = cases.arm * kinds + kind, pd.Series(kind)
    same, typed = (np.asarray(place.groupby(it).cumcount(), float) for it in (pair, cases.arm))
    counts = np.bincount(pair, None, cases.arms * kinds).reshape(-1, kinds).astype(np.float64)
    usual, some = counts.sum(axis=0) / len(kind), slice(None, None, len(kind) // _MOST_CASES + 1)
    used = _cases_to_use(cases.arm, counts)
    given = cases.experience[used], same[used], typed[used], usual[kind[used]]
    practised = [at_type(*given, share, usual @ usual) for share in _SHARES]
    evidence, means, roots = _regressions(cases, mix, kind, used, practised, skill_spread)

    fine = np.linspace(0, 1, 401)
    chances = np.exp(np.interp(fine, _SHARES, evidence) - evidence.max()).cumsum()
    found = CarryOver(*np.interp([0.5, 0.05, 0.95], chances / chances[-1], fine).tolist())
    random = np.random.default_rng(6)
    shares = np.interp((random.permutation(_DRAWS) + 0.5) / _DRAWS, chances / chances[-1], fine)
    nearest = np.abs(shares[:, None] - _SHARES).argmin(axis=1)
    noise = random.standard_normal((_DRAWS, means.shape[1], 1))
    weights = means[nearest] + (roots[nearest] @ noise)[..., 0]
    transfer = Transfer(found, counts, span, _SHARES[nearest], weights, np.zeros(0))

    def of_cases(transfer: Transfer, which: slice) -> Floats:
        return transfer._added(cases.experience[which], same[which], typed[which], kind[which])

    def by_type(values: Floats, kind: Integers) -> Floats:
        return np.asarray(values @ indicators(kind, kinds) / np.bincount(kind, None, kinds).clip(1))

    middle = [int(np.abs(found.share - _SHARES).argmin())]
    added = of_cases(transfer._replace(shares=_SHARES[middle], weights=means[middle]), slice(None))
    centres = by_type(of_cases(transfer, some), kind[some])
    return transfer._replace(centres=centres), (added - by_type(added, kind)[:, kind])[0]


def _cases_to_use(arm: Integers, counts: Floats) -> Integers:
    """A sample of the arms where they are many, since the work grows as the cube of the pairs."""
    order = np.random.default_rng(6).permutation(len(counts))
    pairs = np.count_nonzero(counts[order], axis=1)
    used = np.flatnonzero(np.isin(arm, order[pairs.cumsum() - pairs < _MOST_PAIRS]))
    return used[:: len(used) // _MOST_CASES + 1]


def _regressions(
    cases: Cases,
    mix: CaseMix,
    kind: Integers,
    some: Integers,
    practised: list[Floats],
    skill_spread: float,
) -> tuple[Floats, Floats, Floats]:
    """For each reckoning of experience: the log evidence, and f's weights' mean and root."""
    family, gain, span = cases.family, cases.family.typical_gain, cases.typical_length()
    time, kind = None if cases.time is None else cases.time[some], kind[some]
    trend, arm = (
        cases.practice_within_arms()[some],
        np.unique(cases.arm[some], return_inverse=True)[1],
    )
    pair = np.unique(arm * (kind.max() + 1) + kind, return_inverse=True)[1]
    cases = replace(cases, arm=arm, outcome=cases.outcome[some])
    terms = [
        (indicators(np.zeros_like(kind), 1), FIT_PRIORS.intercept_sd),
        (indicators(arm, arm.max() + 1), FIT_PRIORS.arm_sd),
        (indicators(arm, arm.max() + 1, trend), FIT_PRIORS.trend_sd),
        (indicators(kind, kind.max() + 1), FIT_PRIORS.effect_sd),
        (indicators(pair, pair.max() + 1), max(skill_spread, gain / 1000)),
        (sparse.csr_array(mix.offset[some, None]), FIT_PRIORS.effect_sd),
    ]
    if time is not None and mix.calendar.width:
        terms.append((mix.calendar.columns(time), FIT_PRIORS.knot_sd * gain))
    found, curve = [], slice(-len(FIT_PRIORS.paces), None)
    for experience in practised:
        left = sparse.csr_array(still_to_learn(experience, span))
        blocks = [*terms, (left, gain * FIT_PRIORS.group_gain[0] / 2)]
        prior_sd = np.concatenate([np.full(block.shape[1], sd) for block, sd in blocks])
        fitted = regress(cases, Design([it for it, _ in blocks]), prior_sd)
        misfit = family.loss(cases.outcome, family.mean(fitted.links)).sum() / mix.dispersion
        penalty = np.sum((fitted.weights / prior_sd) ** 2)
        # The precision is brought to one dispersion, lest a poor fit gain by being vague.
        precision = fitted.precision - np.diag(prior_sd**-2)
        precision = precision * fitted.dispersion / mix.dispersion + np.diag(prior_sd**-2)
        factor = np.linalg.cholesky(precision)
        evidence = -misfit - penalty / 2 - np.log(factor.diagonal()).sum()
        found.append((evidence, fitted.weights[curve], np.linalg.inv(factor[curve, curve]).T))
    evidences, means, roots = map(np.array, zip(*found, strict=True))
    return evidences, means, roots
