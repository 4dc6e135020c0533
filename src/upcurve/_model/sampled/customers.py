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
    """A standard deviation of both, which moves all cases together."""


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
    family, links = cases.family, fitted.links
    score, information = score_and_information(cases, links, fitted.dispersion)
    lowest, mean, highest = (family.mean(links + it * _FURTHEST_LINK) for it in (-1, 0, 1))
    bend = 10 * np.log(family.slope(family.mean(links + 0.1)) / family.slope(mean))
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
    ahead = family.slope(mean) * np.concatenate([it.before for it in found])[pair]
    own = family.link((mean + ahead).clip(lowest, highest)) - links
    unseen = _unseen_selection(steps, found)[step] / 2
    seen = np.array([it.surplus for it in found])[step]
    return Customers(own + seen + unseen, seen + unseen, np.hypot(unseen, _FILTER_ERROR * seen))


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
    """By step. The log odds of staying are regressed on the level and the latest outcomes."""
    latest, width = np.zeros((steps[0].who.max() + 1, _RECENT)), _RECENT + len(_RANKS) + 2
    precision, pull, room = np.eye(width), np.zeros(width), [0.0]
    for step, later, estimate in zip(steps, steps[1:], found, strict=False):
        stays, ranks = np.isin(step.who, later.who), pd.Series(step.residual).rank(pct=True)
        curve = broken_line(np.array(ranks, float), _RANKS).toarray()
        latest[step.who] = np.column_stack([step.residual, latest[step.who, :-1]])
        causes = np.column_stack([estimate.after, curve, latest[step.who]])
        causes -= causes.mean(axis=0)
        precision += stays.var() * causes.T @ causes
        pull += stays @ causes
        room.append((1 - stays.mean()) * estimate.variance)
    return np.asarray(np.linalg.solve(precision, pull)[0] * np.cumsum(room))
