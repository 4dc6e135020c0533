"""Expected lifetimes, and the width that Liu's theory puts on them (3.13 to 3.19)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine

_MOST_THRESHOLDS = 64
# Beyond this margin the normal tail is near underflow, and its series is exact to 1e-12.
_FAR = 35.0


class Theory(NamedTuple):
    features: int
    ridge: float
    delta: float
    slope: float
    weight_bound: float
    greatest_variance: float
    c1: float
    c2: float
    c3: float
    c4: float


def threshold_points(threshold: float | Sequence[float] | None) -> Floats:
    """Equally likely thresholds: the sample itself, or the quantiles of a large one."""
    points = np.array(() if threshold is None else threshold, float, ndmin=1)
    if len(points) <= _MOST_THRESHOLDS:
        return points
    return np.asarray(np.quantile(points, (np.arange(_MOST_THRESHOLDS) + 0.5) / _MOST_THRESHOLDS))


@kernel
def _log_lifetime(margin: float) -> float:
    """−log Φ(−margin)."""
    if margin < -5:
        return -math.log1p(-math.erfc(-margin / math.sqrt(2)) / 2)
    if margin < _FAR:
        return -math.log(math.erfc(margin / math.sqrt(2)) / 2)
    small = 1 / (margin * margin)
    series = math.log1p(small * (-1 + small * (3 + small * (-15 + small * 105))))
    return margin * margin / 2 + math.log(margin * math.sqrt(math.tau)) - series


@routine
def log_lifetime(mean: float, sd: float, sign: float, threshold: float, points: Floats) -> float:
    """The log of (3.18), averaged over `points` where the threshold is NaN.

    `mean` is already signed so that higher is better; the thresholds are not.
    """
    if not math.isnan(threshold):
        return _log_lifetime((mean - sign * threshold) / sd)
    greatest, total = -math.inf, 0.0
    for point in points:
        term = _log_lifetime((mean - sign * point) / sd)
        if term > greatest:
            greatest, total = term, total * math.exp(greatest - term) + 1
        else:
            total += math.exp(term - greatest)
    return greatest + math.log(total / len(points))


@kernel
def _mean_radius(theory: Theory, cases: float, delta: float) -> float:
    """(3.13), with √λ outside the root."""
    spread = theory.features * math.log((cases + theory.ridge) / (delta * theory.ridge))
    return theory.greatest_variance * math.sqrt(spread) + math.sqrt(theory.ridge)


@routine
def theoretical_width(theory: Theory, cases: float) -> float:
    """ξ of (3.19) for a sample of this size."""
    features, variance = theory.features, theory.greatest_variance
    third = theory.delta / (3 * cases * cases)
    first = _mean_radius(theory, cases, third)
    second = variance * math.sqrt(
        2 * features * ((math.log(theory.c1 / third) / theory.c2) ** 2 + 1)
    )
    crossed = math.sqrt(2 * features * variance * math.log(features / third))
    variance_radius = (first * (first + 2 * crossed) + second) / theory.slope
    variance_radius += theory.weight_bound**2 * math.sqrt(theory.ridge)
    return theory.c3 * _mean_radius(theory, cases, theory.delta) + theory.c4 * variance_radius
