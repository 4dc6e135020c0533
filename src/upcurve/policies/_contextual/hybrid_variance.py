"""The hybrid regression of squared residuals on named features, from running sums.

With v = (r, z), a residual is wᵀv for w = (1, −weights). So Σ v·residual² is a third of the
gradient of the cubic Σ (wᵀv)³, and its coefficients serve for any weights: no case has to be kept.

They are stored for i ≥ j ≥ k in that order, so that those of the columns in use are a prefix. With
many arms, k stops early, and only the leading columns affect the variance.
"""

import bisect
import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._warnings import warn
from upcurve.policies._base import Setting
from upcurve.policies._contextual import hybrid
from upcurve.policies._contextual.features import capacity_of, standardise, to_raw_weights
from upcurve.policies._contextual.heteroscedastic import tempered
from upcurve.policies._contextual.hybrid import Hybrid, System, packed
from upcurve.policies._contextual.linear import add_multiple, dot

MAX_COEFFICIENTS = 20_000_000


class Scratch(NamedTuple):
    system: System
    vector: Floats
    gradient: Floats
    targets: Floats
    weights: Floats
    variances: Floats


class HybridVariance(NamedTuple):
    cubics: Floats
    """Each arm's coefficients."""
    cache: Scratch


def _coefficients(size: int, leading: int) -> int:
    return math.comb(size + 3, 3) - math.comb(size - leading + 2, 3)


def new_hybrid_variance(setting: Setting, ridge: float, model: Hybrid) -> HybridVariance:
    arms, size = len(setting.arms), capacity_of(model.encoder)
    fitting = bisect.bisect(
        range(1, size + 1),
        MAX_COEFFICIENTS,
        key=lambda leading: arms * _coefficients(size, leading),
    )
    leading = max(fitting, 1)
    scratch = Scratch(
        system=hybrid.new_system(setting, ridge, leading),
        vector=np.zeros(size + 1),
        gradient=np.zeros(size + 1),
        targets=np.zeros((arms, leading)),
        weights=np.zeros((arms, leading)),
        variances=np.zeros(arms),
    )
    spread = HybridVariance(np.zeros((arms, _coefficients(size, leading))), scratch)
    warn_of_left_out(spread, 1 + setting.features)
    return spread


def warn_of_left_out(spread: HybridVariance, columns: int) -> None:
    arms, leading = spread.cache.targets.shape
    if columns > leading:
        warn(
            f"with {arms:,} arms, HRUCB has room for only the first {leading - 1} numbers and "
            "labels to affect an arm's variance; list the features that matter most first"
        )


@kernel
def add_case(
    spread: HybridVariance, model: Hybrid, arm: int, features: Floats, weight: float
) -> None:
    if hybrid.add_case(model, arm, features, weight):
        spread.cache.system.is_fresh[:] = False


@routine
def add_residual_terms(
    spread: HybridVariance, model: Hybrid, arm: int, outcome: float, weight: float
) -> None:
    """Straight after the outcome was added to `model`."""
    raw, size = model.cache.raw, model.encoder.fitted.used[0]
    vector = spread.cache.vector[: size + 1]
    vector[0] = outcome
    for place in range(size):
        vector[place + 1] = raw[place]
    start, most = 0, spread.cache.targets.shape[1] + 1
    for i in range(size + 1):
        for j in range(i + 1):
            row, term = spread.cubics[arm][start:], weight * vector[i] * vector[j]
            start += min(j + 1, most)
            # A term counts once for each distinct order of i, j and k.
            if term:
                add_multiple(row, term * (6 if i > j else 3), vector, min(j, most))
                if j < most:
                    row[j] += term * (3 if i > j else 1) * vector[j]
    spread.cache.system.is_fresh[arm] = False


@routine
def _set_gradient(cubic: Floats, at: Floats, most: int, gradient: Floats) -> None:
    """Right in its first `most` entries."""
    gradient[:] = 0
    start = 0
    for i in range(len(at)):
        for j in range(i + 1):
            row, count = cubic[start:], min(j + 1, most)
            start += count
            inner = dot(row, at, count)
            gradient[i] += at[j] * inner
            gradient[j] += at[i] * inner
            add_multiple(gradient, at[i] * at[j], row, count)


@kernel
def _leverage(model: Hybrid, arm: int, size: int) -> float:
    """The share of the noise that an arm's own weights fit, and so take from its residuals."""
    system, freedom = model.cache.observed, float(size)
    for place in range(size):
        freedom -= system.own_ridges[place] * system.inverses[arm, packed(place) + place]
    count: float = model.gram[arm, 0]
    return freedom / count


@routine
def _set_targets(spread: HybridVariance, model: Hybrid, arm: int, leading: int) -> None:
    columns, size = model.encoder.fitted, model.encoder.fitted.used[0]
    vector, gradient = spread.cache.vector[: size + 1], spread.cache.gradient
    vector[0] = -1
    for place in range(size):
        vector[place + 1] = model.cache.weights[arm, place]
    to_raw_weights(columns, vector[1:])
    targets = spread.cache.targets[arm][:leading]
    fitted_noise = _leverage(model, arm, size) * model.cache.noise[0]
    _set_gradient(spread.cubics[arm], vector, spread.cache.targets.shape[1] + 1, gradient)
    for place in range(leading):
        targets[place] = gradient[place + 1] / 3 + fitted_noise * model.gram[arm, packed(place)]
    standardise(columns, targets)


@routine
def fit_variances(spread: HybridVariance, model: Hybrid) -> None:
    """Fill `cache.variances`, straight after the means were fitted."""
    cache, columns = spread.cache, model.encoder.fitted
    leading = min(columns.used[0], cache.targets.shape[1])
    for arm in range(len(model.gram)):
        if model.gram[arm, 0]:
            _set_targets(spread, model, arm, leading)
    hybrid.refresh(cache.system, columns, model.gram, leading)
    hybrid.regress(cache.system, model.gram, cache.targets, cache.weights, leading)
    row = cache.vector[:leading]
    for place in range(leading):
        row[place] = model.cache.raw[place]
    standardise(columns, row)
    count, noise = hybrid.total(model.gram), model.cache.noise[0]
    for arm in range(len(model.gram)):
        variance = dot(cache.weights[arm], row, leading)
        cache.variances[arm] = tempered(variance, count, noise, model.cache.widths[arm])
