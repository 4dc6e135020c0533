"""Times to an event that some cases have not had yet: Cox's model, and Kaplan and Meier's curves.

The learning curves are of the chance p of the event within a window. A case that was followed to
time t without it, where S is its own survival curve, counts as this share of a case with no event:

    w = (1 − S(t)) S(window) / ((1 − S(window)) S(t))

Then events and non-events come in the ratio p : (1 − p) however short the follow-up, so a recent
case does not look better or worse than an old one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._model.sampled.case_mix import Covariate
from upcurve._model.sampled.regression import indicators

# A prior standard deviation of 10 keeps the hazard of an arm with no event finite.
_RIDGE = 0.01
_MOST_TIMES, _ENDS = 20_000, np.array([0, ndtri(0.05), ndtri(0.95)])


class FollowUp(NamedTuple):
    """By case."""

    days: Floats
    """To the event, or to the last contact. NaN where nothing is known."""
    happened: Booleans
    window: float

    def take(self, which: Integers | Booleans) -> "FollowUp":
        return FollowUp(self.days[which], self.happened[which], self.window)


class Cox(NamedTuple):
    weights: Floats
    covariance: Floats
    times: Floats
    baseline: Floats
    """The cumulative hazard at each of `times`, where all columns are 0."""

    def hazard_by(self, days: Floats | float) -> Floats:
        return np.asarray(np.append(0, self.baseline)[np.searchsorted(self.times, days, "right")])


def cox(design: sparse.csr_array, days: Floats, happened: Booleans) -> Cox:
    """Newton's method on the partial likelihood, with Efron's rule for ties."""
    times = np.unique(days[happened])
    times = times[:: len(times) // _MOST_TIMES + 1]
    # Each case's last time at risk, from 1.
    last = np.searchsorted(times, days, "right")
    by_time, at = indicators(last, len(times) + 1).T.tocsr()[1:], np.sort(last[happened]) - 1
    share = (np.arange(len(at)) - np.searchsorted(at, at)) / np.bincount(at)[at]
    weights = np.zeros(design.shape[1])

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(at, values, len(times)), float)

    for _ in range(50):
        risks = np.exp(design @ weights)
        at_risk, failing = (by_time @ (design * it[:, None]) for it in (risks, risks * happened))
        at_risk, failing = at_risk.toarray()[::-1].cumsum(axis=0)[::-1], failing.toarray()
        sizes = (by_time @ risks)[::-1].cumsum()[::-1][at] - share * (by_time @ (risks * happened))[
            at
        ]
        baseline = total(1 / sizes).cumsum()
        expected = (
            np.append(0, baseline)[last] - happened * np.append(0, total(share / sizes))[last]
        )
        expected *= risks
        both = at_risk.T * total(share / sizes**2) @ failing
        precision = (design.T @ (design * expected[:, None])).toarray() + both + both.T
        precision -= at_risk.T * total(sizes**-2.0) @ at_risk
        precision -= failing.T * total((share / sizes) ** 2) @ failing
        covariance = np.linalg.inv(precision + _RIDGE * np.eye(len(weights)))
        step = covariance @ (design.T @ (happened - expected) - _RIDGE * weights)
        if (longest := np.abs(step).max(initial=0)) < 1e-7:
            break
        weights = weights + step / max(longest, 1)
    return Cox(weights, np.asarray(covariance, float), times, baseline)


class _Term(NamedTuple):
    column: str
    value: object
    against: object
    unit: float


def _design(columns: Sequence[Covariate]) -> tuple[sparse.csr_array, list[_Term]]:
    """A category is set against its commonest label, and a number is a straight line."""
    blocks, terms = [], []
    for name, values, labels in ((it.name, it.values, it.labels) for it in columns):
        if labels is None:
            is_blank = np.isnan(values)
            centred = np.where(
                is_blank, 0, values - np.nanmean(values) if not is_blank.all() else 0
            )
            unit = float(centred.std()) or 1.0
            blocks.append(sparse.csr_array(centred[:, None] / unit))
            terms.append(_Term(name, "each 1 more", "", unit))
            values, labels = -1 * is_blank, ["(given)"]
        named = [*labels, "(blank)"]
        codes = values.astype(np.int64) % len(named)
        counts = np.bincount(codes)
        others = np.flatnonzero(counts * (np.arange(len(counts)) != counts.argmax()))
        blocks.append(indicators(codes, len(named))[:, others])
        terms += [_Term(name, named[code], named[counts.argmax()], 1.0) for code in others]
    return sparse.hstack(blocks, format="csr"), terms


def within_window(follow_up: FollowUp, arm: Covariate, others: Sequence[Covariate]) -> Floats:
    """Each case's outcome: 1, 0, or NaN for pending.

    The shares w are added up in each arm's order, and a case counts wherever they pass a whole one.
    """
    known = np.flatnonzero(~np.isnan(follow_up.days))
    (days, happened, window), outcome = follow_up.take(known), np.full(len(arm.values), np.nan)
    happened, design = (
        happened & (days <= window),
        _design([it.take(known) for it in (arm, *others)])[0],
    )
    fit = cox(design, np.minimum(days, window), happened)
    risks = np.exp(design @ fit.weights)
    shares = np.expm1(risks * fit.hazard_by(days).clip(max=fit.baseline[-1]))
    shares /= np.expm1(risks * fit.baseline[-1])
    is_short = ~happened & (days < window)
    shares = np.where(is_short, shares, 0)
    totals = pd.Series(shares).groupby(arm.values[known]).cumsum().to_numpy() + 0.5
    counts = np.floor(totals) > np.floor(totals - shares)
    outcome[known] = np.where(counts | ~is_short, happened, np.nan)
    return outcome


def hazard_ratios(follow_up: FollowUp, columns: Sequence[Covariate]) -> pd.DataFrame:
    known = ~np.isnan(follow_up.days)
    design, terms = _design([column.take(known) for column in columns])
    fit, units = cox(design, *follow_up.take(known)[:2]), np.array([it.unit for it in terms])
    logs = fit.weights[:, None] + np.sqrt(fit.covariance.diagonal())[:, None] * _ENDS
    ratios = np.exp((logs / units[:, None]).clip(-700, 700))
    rows = [[*term[:3], "hazard ratio", *ends] for term, ends in zip(terms, ratios, strict=True)]
    names = ["column", "value", "against", "measure", "effect", "effect_low", "effect_high"]
    return pd.DataFrame(rows, columns=names)


def expected_events(follow_up: FollowUp, case_mix: Sequence[Covariate]) -> Floats:
    """By case: what the log's average arm would have had, on that case for that long."""
    known, expected = ~np.isnan(follow_up.days), np.zeros(len(follow_up.days))
    same = Covariate("", np.zeros(known.sum(), np.int64), [""])
    design = _design([same, *(column.take(known) for column in case_mix)])[0]
    fit = cox(design, *follow_up.take(known)[:2])
    expected[known] = np.exp(design @ fit.weights) * fit.hazard_by(follow_up.days[known])
    return np.asarray(expected * follow_up.happened.sum() / expected.sum())


def kaplan_meier(follow_up: FollowUp) -> tuple[Floats, Floats]:
    """Times from 0 to the last contact, and the share that has had the event by each."""
    days, happened, _ = follow_up.take(~np.isnan(follow_up.days))
    times, place = np.unique(np.append(days, 0), return_inverse=True)
    at_risk = np.bincount(place[:-1], None, len(times))[::-1].cumsum()[::-1].clip(1)
    return times, 1 - np.cumprod(1 - np.bincount(place[:-1], happened, len(times)) / at_risk)
