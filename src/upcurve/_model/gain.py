"""What a bandit's own choices have gained: over a holdout, or by the model over an even split.

The interval is an asymptotic confidence sequence (Waudby-Smith et al., 2024). After n units, with
a standard error e, its half-width is

    e √((1 + 1 / nρ²) log((1 + nρ²) / α²)),

so it holds at all n together. It is narrowest, at about 2.8 e, where nρ² is near 6.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.records import Records
from upcurve._engine.protocol import HOLDOUT_STEPS
from upcurve._model.cases import CANCELLED, FINAL, Frame
from upcurve._model.draws import present_rows
from upcurve._model.evidence import AMOUNT
from upcurve._model.refit import Fit
from upcurve._model.regression import Regression

_ALPHA, _NARROWEST = 0.1, 6.0
# The interval is narrowest once the smaller side has this many units.
_TUNED_UNITS = 300
# Recent cases count as mature while no more than this further share of them is pending.
_PENDING_MARGIN = 0.02
# Cases times arms, in the model's estimate.
_MOST_CELLS = 2_000_000


class Estimate(NamedTuple):
    """Of the gain in one case's outcome, where higher is better."""

    mean: float = math.nan
    low: float = -math.inf
    high: float = math.inf
    cases: int = 0
    overdue: float = 0.0
    """The share of the mature cases that have no outcome."""


def _half_width(error: float, information: float) -> float:
    """`information` is nρ²."""
    return error * math.sqrt((1 + 1 / information) * math.log((1 + information) / _ALPHA**2))


def over_holdout(frame: Frame, rows: Records, now: float) -> Estimate:
    """A unit is a segment, or else a case or its slate."""
    units = np.where(rows["segment"] >= 0, -1 - rows["segment"], np.cumsum(~rows["follows"]))
    kept = np.flatnonzero((rows["holdout"] != 0) & (rows["status"] != CANCELLED))
    kept = kept[np.argsort(rows["at"][kept], kind="stable")]
    kept = kept[: _count_mature(frame, rows["at"][kept], rows["status"][kept] < FINAL, now)]
    outcomes, steps = rows["outcome"][kept], rows["holdout"][kept]
    outcomes = np.where(np.isnan(outcomes), frame.default, outcomes)
    is_known, units = ~np.isnan(outcomes), np.unique(units[kept], return_inverse=True)[1]
    if not is_known.any():
        return Estimate()
    # An outcome that never came may be like the others, or may be the kind that nobody reports.
    readings = [_difference(outcomes[is_known], steps[is_known], units[is_known])]
    if not is_known.all():
        known = outcomes[is_known]
        silent = _difference(np.where(is_known, outcomes, not known.any()), steps, units)
        readings = [silent, *readings] if is_known.mean() < 0.5 else [*readings, silent]
        readings = [silent] if known.min() == known.max() else readings
    low, high = min(it.low for it in readings), max(it.high for it in readings)
    own = int(np.count_nonzero(steps < 0))
    return Estimate(readings[0].mean, low, high, own, float(1 - is_known.mean()))


def _count_mature(frame: Frame, times: Floats, is_pending: Booleans, now: float) -> int:
    """Without `matures`, up to where more cases start to be pending than among the oldest."""
    if frame.matures < math.inf:
        return int(np.searchsorted(times, now - frame.matures, side="right"))
    usual = is_pending[: len(is_pending) // 4 + 1].sum() / (len(is_pending) // 4 + 1)
    return int(np.append(0, np.cumsum(is_pending - usual - _PENDING_MARGIN)).argmin())


def _difference(outcomes: Floats, steps: Integers, units: Integers) -> Estimate:
    """Cases are weighted by 1 over the chance of their side, since the share can be changed."""
    is_held, shares = steps > 0, np.abs(steps) / HOLDOUT_STEPS
    if is_held.all() or not is_held.any():
        return Estimate()
    weights = np.where(is_held, -1 / shares, 1 / (1 - shares))
    weights /= np.abs(np.bincount(is_held, weights))[is_held * 1]
    means = np.abs(np.bincount(is_held, weights * 1.0)) * np.bincount(
        is_held, np.abs(weights) * outcomes
    )
    seen = np.bincount(units, weights * (outcomes - means[is_held * 1]))
    # A small holdout may show none of a rare outcome, and so no spread. Were there no gain, all
    # cases would show the spread that it should have.
    pooled = np.bincount(units, (outcomes - outcomes.mean()) / np.sqrt(shares * (1 - shares)))
    error = math.sqrt(max(seen @ seen, pooled @ pooled / len(outcomes) ** 2))
    gain, count = float(means[0] - means[1]), np.count_nonzero(np.bincount(units))
    smaller = count * min(shares[0], 1 - shares[0])
    width = _half_width(error, _NARROWEST * smaller / _TUNED_UNITS) if error else math.inf
    return Estimate(gain, gain - width, gain + width)


def over_even_split(fit: Fit, features: Floats, experience: Floats, in_use: Integers) -> Estimate:
    """Of the decided cases, with the arms as they are now.

    `in_use` has each arm's first and last case. Sampling and the fit's doubt make the interval.
    """
    decided = np.flatnonzero(~fit.rows["recorded"])
    if not len(decided) or not len(fit.outcome.links):
        return Estimate()
    size = min(len(decided), max(_MOST_CELLS // max(fit.frame.arms, 100), 200))
    cases = decided[np.arange(size) * len(decided) // size]
    rows, numbers = fit.rows.take(cases), fit.numbers[cases]
    is_open = (in_use[:, 0] <= numbers[:, None]) & (numbers[:, None] <= in_use[:, 1])
    is_chosen = rows["arm"][:, None] == np.arange(fit.frame.arms)
    is_narrowed = rows["stand_in"] > 0
    is_stand_in = rows["stand_in"][:, None] == np.arange(1, fit.frame.arms + 1)
    is_open = np.where(is_narrowed[:, None], is_stand_in, is_open | is_chosen)
    weights = is_chosen - is_open / is_open.sum(axis=1, keepdims=True)
    columns, keys = fit.columns.encoded(features, rows["case_type"], numbers)
    tastes, outcome = np.zeros(len(fit.rows)), fit.outcome
    tastes[outcome.part.places] = (outcome.tastes + 0 * outcome.links)[outcome.groups.member]
    parts = [outcome, *([fit.regressions[AMOUNT]] if fit.is_two_part else [])]
    offsets = [is_chosen * tastes[cases, None], 0.0]
    if fit.frame.has_offset and not fit.is_two_part:
        case_mix = np.zeros(len(fit.rows))
        case_mix[outcome.part.places] = outcome.case_mix[outcome.groups.member]
        offsets[0] = offsets[0] + case_mix[cases, None]
    found = [
        _Means(it, experience, columns, keys, at) for it, at in zip(parts, offsets, strict=False)
    ]
    means, slopes = found[0].means, [found[0].slopes]
    if fit.is_two_part:
        sizes = found[1].means - fit.evidence.usual
        means, slopes = means * sizes, [found[0].slopes * sizes, means * found[1].slopes]
    each = (weights * means).sum(axis=1)
    variance = each.var() * (1 / size - 1 / len(decided))
    # A stand-in is a sample of one from its case's eligible arms.
    variance += (each * is_narrowed).var() / len(decided)
    variance += sum(it.variance(weights * at / size) for it, at in zip(found, slopes, strict=True))
    gain, width = float(each.mean()), _half_width(math.sqrt(variance), _NARROWEST)
    extremes = fit.evidence.extremes
    if_real = float(weights.mean(axis=0)[extremes.arms] @ extremes.excess)
    low, high = gain - width + min(if_real, 0), gain + width + max(if_real, 0)
    return Estimate(gain, low, high, len(decided))


class _Means:
    """One regression's, and their slopes in the link, by case and arm."""

    def __init__(
        self, found: Regression, experience: Floats, columns: Floats, keys: Floats, offsets: object
    ) -> None:
        self._found, self._columns = found, np.column_stack([np.ones(len(columns)), columns])
        # Each arm's link is linear in a case's columns: these are the rows of none, and of each.
        shared, own = present_rows(
            found, [experience[:, None]], np.eye(len(self._columns.T))[:, 1:]
        )
        self._rows = shared, own
        for rows in self._rows:
            rows[:, 1:] -= rows[:, :1]
        coefficients = found.found.coefficients
        slopes = (
            shared @ coefficients[0][: shared.shape[2]] + (own @ coefficients[1][..., None])[..., 0]
        )
        labels, self._doubts = found.label_effects(list(keys[:, None]))
        links = self._columns @ slopes.T + labels + offsets + found.baseline_at(experience[:, None])
        means = found.family.mean(links)
        self.means, self.slopes = (
            found.in_units(means),
            found.family.slope(means) * found.part.scale,
        )

    def variance(self, weights: Floats) -> float:
        """Of the sum of the links, with these weights."""
        by_arm, posterior = (weights.T @ self._columns)[:, None], self._found.found
        _, within, loadings = posterior.contrasts(*(by_arm @ rows for rows in self._rows))
        shared = loadings.sum(axis=(0, 1))
        labels = (weights**2 * self._doubts).sum()
        return float(within.sum() + shared @ posterior.shared_covariance @ shared + labels)
