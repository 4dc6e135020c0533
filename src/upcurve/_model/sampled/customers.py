"""Each customer's own level, so that who stays longest is not taken for practice.

A Kalman filter predicts a customer's level from their earlier cases alone. That stays right when
they leave, or are dropped, because of how those cases went. If the level itself also makes them
leave, those who stay are better than their cases show. A log can hardly tell the two apart, so half
of that further selection is expected, and the sampler may take more of it or less.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import softmax

from upcurve._arrays import Floats, Integers
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.regression import Regression, broken_line, score_and_information

# A customer's level is updated after each of their first cases, and then as these grow by a tenth.
_STEPS = np.unique(np.floor(1.1 ** np.arange(200)))
# A straight line in the mean could leave its range.
_FURTHEST_LINK = 5
# Leaving that follows from the outcomes of this many latest steps is not put down to the level.
_RECENT = 4
# The latest may act through any curve, such as a threshold: a broken line in its rank.
_RANKS = np.linspace(0, 1, 11)
# Levels are not normal, so a linear filter misjudges the selection by about this share.
_FILTER_ERROR = 0.1


class Customers(NamedTuple):
    """By case, on the link scale."""

    offset: Floats
    """What the customer's earlier cases say of their level."""
    surplus: Floats
    """By how much those who have stayed this long are ahead of all who came."""
    doubt: Floats
    """Cases × k: `doubt @ normal(k)` is the error in both."""


class _Step(NamedTuple):
    """One entry for each customer who got this far."""

    who: Integers
    residual: Floats
    cases: Floats
    information: Floats
    bend: Floats
    """How fast the logarithm of the mean's slope grows with the link."""

    def mean(self, values: Floats) -> float:
        return float(self.information @ values / self.information.sum())


class _Estimate(NamedTuple):
    """Levels are measured from the mean of those who are there at the step."""

    surplus: float
    before: Floats
    after: Floats
    variance: float
    misfit: float


def steps_of(customer: Integers) -> Integers:
    """How far each case's customer had got."""
    return np.searchsorted(_STEPS, pd.Series(customer).groupby(customer).cumcount(), "right")


def estimate_customers(cases: Cases, customer: Integers, fitted: Regression) -> Customers:
    ahead, seen, unseen = _selection(cases, customer, fitted)
    # Who gets an arm again may also be chosen by how well it suits them, as a bandit does.
    pair = np.unique(customer * cases.arms + cases.arm, return_inverse=True)[1]
    step = steps_of(pair)
    known = np.bincount(step, ahead + seen + unseen) / np.bincount(step)
    chosen = np.sum(_selection(cases, pair, fitted)[1:], axis=0)
    chosen -= (known - known[0])[step].clip(chosen.clip(max=0), chosen.clip(min=0))
    surplus = seen + (unseen + chosen) / 2
    doubt = np.column_stack([unseen / 2, chosen / 2, _FILTER_ERROR * seen])
    family, links = cases.family, fitted.links
    lowest, mean, highest = (family.mean(links + it * _FURTHEST_LINK) for it in (-1, 0, 1))
    own = family.link((mean + family.slope(mean) * ahead).clip(lowest, highest)) - links
    return Customers(own + surplus, surplus, doubt)


def _selection(
    cases: Cases, customer: Integers, fitted: Regression
) -> tuple[Floats, Floats, Floats]:
    """By case: its level among those who stayed, their surplus, and what staying may add to it."""
    family, links = cases.family, fitted.links
    score, information = score_and_information(cases, links, fitted.dispersion)
    bend = 10 * np.log(family.slope(family.mean(links + 0.1)) / family.slope(family.mean(links)))
    step, count = steps_of(customer), customer.max() + 1
    pairs, pair = np.unique(step * count + customer, return_inverse=True)
    weight, number = np.bincount(pair, information), np.bincount(pair)
    sums = np.bincount(pair, score) / weight, number, weight, np.bincount(pair, bend) / number
    ends = np.flatnonzero(np.diff(pairs // count)) + 1
    parts = (np.split(column, ends) for column in (pairs % count, *sums))
    steps = [_Step(*it) for it in zip(*parts, strict=True)]

    def filtered(share: float) -> list[_Estimate]:
        return _filtered(steps, share / information.mean())

    best = optimize.minimize_scalar(
        lambda share: sum(it.misfit for it in filtered(share)),
        bounds=(0, 0.95),
        options={"xatol": 0.002},
    )
    found = filtered(best.x)
    ahead = np.concatenate([it.before for it in found])[pair]
    seen = np.array([it.surplus for it in found])
    return ahead, seen[step], _unseen_selection(steps, found)[step]


def _filtered(steps: list[_Step], spread: float) -> list[_Estimate]:
    """`spread` is the variance of the customers' levels."""
    level, variance = np.zeros(steps[0].who.max() + 1), np.full(steps[0].who.max() + 1, spread)
    surplus, found = 0.0, []
    for step in steps:
        who, total = step.who, step.cases / step.information
        shift = step.mean(level[who])
        # Leavers move the mean, but not the gaps between the means of those who stay.
        scale = np.exp(-shift * step.mean(step.bend))
        before, doubt = (level[who] - shift) * scale, variance[who] * scale**2
        surplus, spread = surplus + shift * (1 + scale) / 2, spread * scale**2
        gain = doubt / (doubt + np.maximum(total - spread, total / 20) / step.cases)
        # What all share at a step is left to the curves.
        news = step.residual - step.mean(step.residual) - before
        level[who], variance[who] = before + gain * news, doubt * (1 - gain)
        misfit = step.information @ news**2
        found.append(_Estimate(surplus, before, level[who], variance[who].mean(), misfit))
    return found


def _unseen_selection(steps: list[_Step], found: list[_Estimate]) -> Floats:
    """By step. Three regressions for the log odds of staying are weighed by marginal likelihood.

    It is random; or it follows the level alone, and so all past outcomes alike; or it follows the
    latest outcomes as well as the level.
    """
    count, width = steps[0].who.max() + 1, _RECENT + len(_RANKS) + 3
    latest, (totals, weights) = np.zeros((count, _RECENT)), np.zeros((2, count))
    precision, pull, shifts = np.eye(width), np.zeros(width), [(0.0, 0.0)]
    for step, later, estimate in zip(steps, steps[1:], found, strict=False):
        who, stays = step.who, np.isin(step.who, later.who)
        totals[who] += step.information * step.residual
        weights[who] += step.information
        latest[who] = np.column_stack([step.residual, latest[who, :-1]])
        record, ranks = totals[who] / weights[who], pd.Series(step.residual).rank(pct=True)
        own = record / (record.std() or 1), estimate.after, latest[who]
        causes = np.column_stack([*own, broken_line(np.array(ranks, float), _RANKS).toarray()])
        causes -= causes.mean(axis=0)
        precision += stays.var() * causes.T @ causes
        pull += stays @ causes
        unseen = record - estimate.after
        shifts.append((unseen[stays].mean() - unseen.mean(), (~stays).mean() * estimate.variance))
    fits = [0.0]
    for part in slice(1), slice(1, None):
        slopes = np.linalg.solve(precision[part, part], pull[part])
        fits.append((slopes @ pull[part] - np.linalg.slogdet(precision[part, part])[1]) / 2)
    chances = softmax(fits)
    added = np.array(shifts) @ (chances[1:] * [1, slopes[0]])
    # After a single case the last two look the same, and later choices may be made another way.
    added[1:2] = (1 - chances[0]) * np.array(shifts)[1:2, 0]
    return np.cumsum(added)
