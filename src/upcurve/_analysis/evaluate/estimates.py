"""The estimators. Each is a ratio of two sums over cases, so one interval serves them all."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from upcurve._analysis.evaluate.log import Log
from upcurve._arrays import Floats

LEVEL = 0.9
_THINNING_STREAM = int.from_bytes(b"thin")


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float


def effective_sample_size(weights: Floats) -> float:
    """Kish's (Σw)² / Σw²: how many unweighted cases would be as precise."""
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def replay_rows(weights: Floats, seed: int) -> NDArray[np.bool_]:
    """Rejection sampling: the rows kept are distributed as if the target had chosen them."""
    return thinned(weights / weights.max(), seed)


def thinned(chances: Floats, seed: int) -> NDArray[np.bool_]:
    """Keep each row with its chance."""
    # A synthetic log may have drawn its outcomes from default_rng(seed). The same draws here
    # would keep only its successes.
    return np.random.default_rng([seed, _THINNING_STREAM]).random(len(chances)) < chances


def plain_mean(log: Log, rows: NDArray[np.bool_] | slice) -> Estimate:
    outcomes = log.outcomes[rows]
    return _ratio(log, outcomes, np.ones(len(outcomes)), _extremes(log), 1, len(outcomes))


def ips(log: Log, weights: Floats) -> Estimate:
    """Σ w·r / n (Horvitz and Thompson)."""
    extra = _typical(weights) * _extremes(log)
    size = effective_sample_size(weights)
    return _ratio(log, weights * log.outcomes, np.ones(len(log)), extra, 1, size)


def snips(log: Log, weights: Floats) -> Estimate:
    """Σ w·r / Σ w."""
    typical = _typical(weights)
    size = effective_sample_size(weights)
    return _ratio(log, weights * log.outcomes, weights, typical * _extremes(log), typical, size)


def doubly_robust(log: Log, weights: Floats, logged: Floats, targeted: Floats) -> Estimate:
    """Σ (q(target) + w·(r − q(logged arm))) / n, where q is the predicted outcome."""
    terms = targeted + weights * (log.outcomes - logged)
    extra = targeted.mean() + _typical(weights) * (_extremes(log) - targeted.mean())
    return _ratio(log, terms, np.ones(len(log)), extra, 1, effective_sample_size(weights))


def _typical(weights: Floats) -> float:
    """The weight of the case that carries a typical part of the total."""
    return float(weights.sum() / effective_sample_size(weights))


def _extremes(log: Log) -> Floats:
    return np.array([0.0, 1.0] if log.is_binary else [log.outcomes.min(), log.outcomes.max()])


def _ratio(
    log: Log, tops: Floats, bottoms: Floats, extra_tops: Floats, extra_bottom: float, size: float
) -> Estimate:
    """Σ tops / Σ bottoms, with a delta-method interval.

    With rare outcomes or heavy weights, the cases that matter most are often missing from the
    log, and the sample's own variance is then far too small: 0, with no success yet. So each end
    is worked out with one more case, at the lowest or the highest outcome.
    """
    estimate = float(tops.sum() / bottoms.sum())
    if len(log) == 1 and not log.is_binary:
        return Estimate(estimate, -math.inf, math.inf)
    quantile = float(stdtrit(max(size, 1.0), (1 + LEVEL) / 2))
    ends = [estimate]
    for side, extra_top in zip((-1, 1), extra_tops, strict=True):
        all_tops, all_bottoms = np.append(tops, extra_top), np.append(bottoms, extra_bottom)
        centre = all_tops.sum() / all_bottoms.sum()
        error = np.linalg.norm(all_tops - centre * all_bottoms) / all_bottoms.sum()
        ends.append(float(centre + side * quantile * error))
    low, high = min(ends), max(ends)
    if log.outcomes.min() >= 0:
        low = max(low, min(estimate, 0.0))
    if log.is_binary:
        high = min(high, max(estimate, 1.0))
    return Estimate(estimate, low, high)
