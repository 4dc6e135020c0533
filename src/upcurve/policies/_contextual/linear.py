"""Ridge regression from running sums, for the policies that use a context.

A case is the row z = (1, x − origin). Standardised, the 1 is an intercept and each feature's ridge
is in proportion to its variance, so units and offsets change nothing. Otherwise the 1 only counts
cases, the origin is 0, and this is the textbook estimator (XᵀX + λI)⁻¹Xᵀr.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve.policies._base import Setting

# A variance this small beside the mean square is rounding: the feature has been constant.
_ROUNDING = 1e-12


class Solver(NamedTuple):
    row: Floats
    ridges: Floats
    factor: Floats
    """A Cholesky factor, with the reciprocals of its diagonal; 0 leaves a column out."""
    weights: Floats
    rows: Floats
    """A column for each arm."""
    means: Floats
    widths: Floats
    noise: Floats


class Regression(NamedTuple):
    standardised: bool
    ridge: float
    origin: Floats
    """The first case's row, which keeps the sums small; its first entry says if it is set."""
    decided: Floats
    """Σ zzᵀ over all cases, so that pending ones narrow the widths too."""
    gram: Floats
    """Σ zzᵀ over the cases with an outcome."""
    moment: Floats
    """Σ r·z."""
    squares: Floats
    """Σ r²·z."""
    cache: Solver


def new_regression(setting: Setting, ridge: float, standardised: bool) -> Regression:
    size, arms = setting.features + 1, len(setting.arms)
    solver = Solver(
        row=np.zeros(size),
        ridges=np.zeros(size),
        factor=np.zeros((size, size)),
        weights=np.zeros(size),
        rows=np.zeros((size, arms)),
        means=np.zeros(arms),
        widths=np.zeros(arms),
        noise=np.zeros(1),
    )
    decided, gram = np.zeros((size, size)), np.zeros((size, size))
    origin, moment, squares = np.zeros(size), np.zeros(size), np.zeros(size)
    return Regression(standardised, ridge, origin, decided, gram, moment, squares, solver)


@routine(vector=True)
def dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for place in range(count):
        total += left[place] * right[place]
    return total


@kernel
def add_multiple(target: Floats, factor: float, source: Floats, count: int) -> None:
    for place in range(count):
        target[place] += factor * source[place]


@routine
def add_outer(lower: Floats, factor: float, row: Floats) -> None:
    for place in range(len(row)):
        add_multiple(lower[place], factor * row[place], row, place + 1)


@kernel
def _load(model: Regression, features: Floats) -> None:
    model.cache.row[0] = 1
    for feature in range(len(features)):
        model.cache.row[feature + 1] = features[feature] - model.origin[feature + 1]


@routine
def add_case(model: Regression, features: Floats, weight: float) -> None:
    if model.standardised and model.origin[0] == 0:
        model.origin[0] = 1
        for feature in range(len(features)):
            model.origin[feature + 1] = features[feature]
    _load(model, features)
    add_outer(model.decided, weight, model.cache.row)


@routine
def add_outcome(model: Regression, features: Floats, outcome: float, weight: float) -> None:
    """Leaves the case's row in `cache.row`."""
    _load(model, features)
    row = model.cache.row
    add_outer(model.gram, weight, row)
    add_multiple(model.moment, weight * outcome, row, len(row))
    add_multiple(model.squares, weight * outcome * outcome, row, len(row))


@kernel
def _set_ridges(model: Regression) -> None:
    """An infinite ridge leaves a column out."""
    ridges, decided = model.cache.ridges, model.decided
    ridges[:] = model.ridge
    ridges[0] = 0 if model.standardised else math.inf
    if model.standardised:
        for place in range(1, len(ridges)):
            square = decided[place, place] / decided[0, 0]
            variance = square - (decided[place, 0] / decided[0, 0]) ** 2
            varies = decided[0, 0] > 1 and variance > _ROUNDING * abs(square)
            ridges[place] = model.ridge * variance if varies else math.inf


@routine
def factorise(lower: Floats, ridges: Floats, factor: Floats) -> None:
    for row in range(len(ridges)):
        for column in range(row):
            rest = lower[row, column] - dot(factor[row], factor[column], column)
            factor[row, column] = rest * factor[column, column]
        # In exact arithmetic the pivot is at least the ridge.
        pivot = max(lower[row, row] + ridges[row] - dot(factor[row], factor[row], row), ridges[row])
        usable = pivot > _ROUNDING * lower[row, row] and pivot > 0
        factor[row, row] = 1 / math.sqrt(pivot) if usable else 0.0


@kernel
def whiten(factor: Floats, vector: Floats) -> None:
    """Replace `vector` by one whose square is `vector`ᵀV⁻¹`vector`."""
    for row in range(len(vector)):
        vector[row] = (vector[row] - dot(factor[row], vector, row)) * factor[row, row]


@routine
def solve(factor: Floats, vector: Floats) -> None:
    """Replace `vector` by V⁻¹·`vector`."""
    whiten(factor, vector)
    for row in range(len(vector) - 1, -1, -1):
        vector[row] *= factor[row, row]
        add_multiple(vector, -vector[row], factor[row], row)


@routine
def evaluate(rows: Floats, weights: Floats, values: Floats) -> None:
    values[:] = 0
    for place in range(len(weights)):
        add_multiple(values, weights[place], rows[place], len(values))


@kernel
def _load_context(model: Regression, context: Floats) -> None:
    rows = model.cache.rows
    rows[0, :] = 1
    for feature in range(context.shape[1]):
        for arm in range(len(context)):
            rows[feature + 1, arm] = context[arm, feature] - model.origin[feature + 1]


@routine
def _set_widths(model: Regression, context: Floats) -> None:
    """√(zᵀV⁻¹z); infinite for an arm that differs in a feature that has so far been constant."""
    rows, factor, widths = model.cache.rows, model.cache.factor, model.cache.widths
    factorise(model.decided, model.cache.ridges, factor)
    _load_context(model, context)
    widths[:] = math.inf if model.standardised and model.decided[0, 0] == 0 else 0.0
    for place in range(len(rows)):
        if place and model.cache.ridges[place] == math.inf:
            usual = model.decided[place, 0] / model.decided[0, 0]
            for arm in range(len(widths)):
                if abs(rows[place, arm] - usual) > 1e-6 * abs(usual):
                    widths[arm] = math.inf
        for earlier in range(place):
            add_multiple(rows[place], -factor[place, earlier], rows[earlier], len(widths))
        for arm in range(len(widths)):
            rows[place, arm] *= factor[place, place]
            widths[arm] += rows[place, arm] ** 2
    for arm in range(len(widths)):
        widths[arm] = math.sqrt(widths[arm])


@routine
def fit(model: Regression, context: Floats) -> None:
    """Fill the cache: the arms' rows, means and widths, and the factor and weights of the fit."""
    cache, count, size = model.cache, model.gram[0, 0], len(model.moment)
    _set_ridges(model)
    _set_widths(model, context)
    factorise(model.gram, cache.ridges, cache.factor)
    for place in range(size):
        cache.weights[place] = model.moment[place] if count else 0.0
    solve(cache.factor, cache.weights)
    _load_context(model, context)
    evaluate(cache.rows, cache.weights, cache.means)
    explained = dot(cache.weights, model.moment, size)
    cache.noise[0] = noise_of(count, model.moment[0], model.squares[0], explained, size)


@kernel
def noise_of(count: float, total: float, squares: float, explained: float, weights: int) -> float:
    """One outcome's variance about a fit of this many weights.

    The outcomes' overall variance counts as one more case, so that a few cases that are fitted
    exactly do not look noiseless.
    """
    overall = (squares - total**2 / count) / (count - 1)
    if count > 1 and overall > _ROUNDING * squares / count:
        return (max(squares - explained, 0.0) + overall) / (max(count - weights, 0) + 1)
    # No spread yet: the outcomes' own size is the only scale that there is.
    size_of_outcomes = squares / count if count else 0.0
    return (size_of_outcomes if size_of_outcomes > 0 else 1.0) / max(count, 1)
