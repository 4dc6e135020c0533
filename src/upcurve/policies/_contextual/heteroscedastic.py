"""Regressing squared residuals on the features, from running sums (Liu, 3.11).

The residuals change with every refit, but Σ (r − θᵀz)²·z = Σ r²z − 2 (Σ r·zzᵀ)θ + (Σ z⊗z⊗z)[θ, θ],
so no case has to be kept.
"""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve.policies._base import Setting
from upcurve.policies._contextual.linear import (
    Regression,
    add_multiple,
    add_outer,
    dot,
    evaluate,
    solve,
)

# Standardised, the overall noise counts as this many cases in each arm's variance.
_PRIOR_CASES = 20


class Scratch(NamedTuple):
    pairs: Floats
    weights: Floats
    variances: Floats


class VarianceModel(NamedTuple):
    """The variance is `slope` · φᵀx + `intercept`; `least` and `most` clip a given link's."""

    slope: float
    intercept: float
    least: float
    most: float
    weighted: Floats
    """Σ r·zzᵀ."""
    cubes: Floats
    """Σ z ⊗ (the lower triangle of zzᵀ)."""
    cache: Scratch


def new_variance_model(
    setting: Setting, link: tuple[float, float], limits: tuple[float, float]
) -> VarianceModel:
    size = setting.features + 1
    pairs = size * (size + 1) // 2
    scratch = Scratch(np.zeros(pairs), np.zeros(size), np.zeros(len(setting.arms)))
    return VarianceModel(*link, *limits, np.zeros((size, size)), np.zeros((size, pairs)), scratch)


@kernel
def _set_pairs(vector: Floats, off_diagonal: float, pairs: Floats) -> None:
    place = 0
    for row in range(len(vector)):
        for column in range(row):
            pairs[place + column] = off_diagonal * vector[row] * vector[column]
        pairs[place + row] = vector[row] * vector[row]
        place += row + 1


@routine
def add_residual_terms(spread: VarianceModel, row: Floats, outcome: float, weight: float) -> None:
    pairs = spread.cache.pairs
    add_outer(spread.weighted, weight * outcome, row)
    _set_pairs(row, 1.0, pairs)
    for place in range(len(row)):
        add_multiple(spread.cubes[place], weight * row[place], pairs, len(pairs))


@kernel
def tempered(variance: float, count: float, noise: float, width: float) -> float:
    """A fitted variance, drawn towards the overall noise and no less than its standard error."""
    variance = (count * variance + _PRIOR_CASES * noise) / (count + _PRIOR_CASES)
    return max(variance, noise * min(width, 1.0))


@routine
def fit_variances(spread: VarianceModel, model: Regression) -> None:
    """Fill `cache.variances`, straight after the means were fitted."""
    pairs, weights, variances = spread.cache
    means, count = model.cache.weights, model.gram[0, 0]
    _set_pairs(means, 2.0, pairs)
    for row in range(len(weights)):
        crossed = dot(spread.weighted[row], means, row + 1)
        for below in range(row + 1, len(weights)):
            crossed += spread.weighted[below, row] * means[below]
        residuals = model.squares[row] - 2 * crossed + dot(spread.cubes[row], pairs, len(pairs))
        weights[row] = (residuals - spread.intercept * model.gram[row, 0]) / spread.slope
    solve(model.cache.factor, weights)
    evaluate(model.cache.rows, weights, variances)
    noise = model.cache.noise[0]
    for arm in range(len(variances)):
        variance = spread.slope * variances[arm] + spread.intercept
        if model.standardised:
            variances[arm] = tempered(variance, count, noise, model.cache.widths[arm])
        else:
            variances[arm] = min(max(variance, spread.least), spread.most)
