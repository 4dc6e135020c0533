"""Each arm's own effects of the case's columns: who is good at what.

An arm has a normal distribution over them, apart from every other arm's. How widely arms differ in
a feature is learned from all of them (MacKay, 1992), so one that tells no arms apart drops out.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import routine, shared
from upcurve._model.priors import TUNING

# The columns before the features': two of a segment's exposure to the arm, and a constant.
NOVELTY, WEAR, CONSTANT, FIRST_FEATURE = range(4)
# The covariances of all arms together hold no more numbers than this.
_MOST_NUMBERS = 1_000_000


@by_reference
class OwnEffects(NamedTuple):
    means: Floats
    covariances: Floats
    """Of the leading columns."""
    variances: Floats
    """Of the rest, which are independent."""
    spreads: Floats
    """Each column's prior variance."""


def new_own_effects(arms: int, columns: int, joint: int) -> OwnEffects:
    """With no columns there are no such effects. Call `reset_own` before any use."""
    joint = min(joint, columns, math.isqrt(_MOST_NUMBERS // arms))
    means, variances = np.zeros((2, arms, columns))
    return OwnEffects(means, np.zeros((arms, joint, joint)), variances, np.zeros(columns))


@shared
def exposure_columns(exposures: Any) -> tuple[Any, Any]:
    """`NOVELTY`, which is over after a few exposures, and `WEAR`, which takes about ten."""
    return 1 / (1 + exposures) ** 2 - 0.25, 2 * exposures / (exposures + 5) - 0.5


@routine(inner=True)
def reset_own(own: OwnEffects) -> None:
    joint = own.covariances.shape[1]
    for i in range(len(own.spreads)):
        own.spreads[i] = TUNING.own_effect_sd**2
        for arm in range(len(own.means)):
            own.means[arm, i], own.variances[arm, i] = 0, own.spreads[i]
            for j in range(joint if i < joint else 0):
                own.covariances[arm, i, j] = own.spreads[i] * (i == j)


@routine(inner=True, vector=True)
def project_own(
    own: OwnEffects, arm: int, columns: Floats, used: int, leans: Floats
) -> tuple[float, float]:
    """The mean and variance of the arm's effect on a case. `leans` gets its covariances."""
    joint, mean, variance = min(used, own.covariances.shape[1]), 0.0, 0.0
    for i in range(used):
        leans[i] = 0.0 if i < joint else own.variances[arm, i] * columns[i]
    for i in range(joint):
        value, line = columns[i], own.covariances[arm, i]
        for j in range(joint if value else 0):
            leans[j] += value * line[j]
    for i in range(used):
        mean, variance = mean + own.means[arm, i] * columns[i], variance + leans[i] * columns[i]
    return mean, max(variance, 0.0)


@routine(inner=True, vector=True)
def absorb_own(
    own: OwnEffects, arm: int, used: int, leans: Floats, slope: float, curvature: float
) -> None:
    joint = min(used, own.covariances.shape[1])
    for i in range(used):
        own.means[arm, i] += leans[i] * slope
        scaled = leans[i] * curvature
        if i < joint:
            line = own.covariances[arm, i]
            for j in range(joint):
                line[j] -= scaled * leans[j]
        else:
            own.variances[arm, i] -= scaled * leans[i]


@routine(inner=True)
def _variance(own: OwnEffects, arm: int, i: int) -> float:
    return float(
        own.covariances[arm, i, i] if i < own.covariances.shape[1] else own.variances[arm, i]
    )


@routine(inner=True)
def _change_prior(own: OwnEffects, i: int, spread: float, used: int, leans: Floats) -> None:
    """A change of prior precision is an observation of 0 that has the difference."""
    precision, joint = 1 / spread - 1 / own.spreads[i], own.covariances.shape[1]
    own.spreads[i] = spread
    for arm in range(len(own.means)):
        variance = _variance(own, arm, i)
        curvature = precision / max(1 + precision * variance, 0.1)
        if i < joint:
            for j in range(min(used, joint)):
                leans[j] = own.covariances[arm, i, j]
            absorb_own(own, arm, min(used, joint), leans, -own.means[arm, i] * curvature, curvature)
        else:
            own.means[arm, i] *= 1 - variance * curvature
            own.variances[arm, i] *= 1 - variance * curvature


@routine(inner=True)
def refit_spreads(own: OwnEffects, features: Integers, used: int, work: Floats) -> None:
    """One step towards the spreads that the effects show. A feature's columns share theirs.

    `features` gives the feature of each column from `CONSTANT` on, and `work` has three rows.
    """
    leans, squares, known = work[0], work[1], work[2]
    all_squares, all_known = TUNING.own_spread_prior * TUNING.own_effect_sd**2, 0.0
    for i in range(used):
        squares[i] = known[i] = 0
        for arm in range(len(own.means)):
            squares[i] += own.means[arm, i] ** 2
            known[i] += max(1 - _variance(own, arm, i) / own.spreads[i], 0.0)
        if i >= FIRST_FEATURE:
            all_squares, all_known = all_squares + squares[i], all_known + known[i]
    usual = all_squares / (all_known + TUNING.own_spread_prior)
    for i in range(used):
        count = TUNING.feature_spread_prior
        total = count * (usual if i >= CONSTANT else TUNING.own_exposure_sd**2)
        for j in range(used):
            if j == i or (
                min(i, j) > CONSTANT and features[i - CONSTANT] == features[j - CONSTANT]
            ):
                total, count = total + squares[j], count + known[j]
        spread = min(max(total / count, own.spreads[i] / 3, 1e-4), 3 * own.spreads[i], 100.0)
        _change_prior(own, i, spread, used, leans)
