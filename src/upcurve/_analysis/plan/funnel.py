"""A funnel plot's limits (Spiegelhalter, 2005): how far an average arm's mean strays by chance."""

import numpy as np
from scipy import special

from upcurve._analysis.plan.cusum import Noise
from upcurve._arrays import Floats
from upcurve._model.families import BERNOULLI, COUNTS, GAUSSIAN

INNER, OUTER = 0.95, 0.998


def limits(noise: Noise, mean: float, cases: Floats, coverage: float) -> Floats:
    """Two rows, low and high, for the mean of each whole number of cases."""
    tails = np.array([[1 - coverage], [1 + coverage]]) / 2
    if noise.family is GAUSSIAN:
        return np.asarray(mean + special.ndtri(tails) * np.sqrt(noise.dispersion / cases))
    if noise.family is BERNOULLI or noise.family is COUNTS:
        return np.asarray(_count_quantile(noise, mean, cases, tails).clip(0) / cases)
    shape = cases / noise.dispersion
    return np.asarray(mean * special.gammaincinv(shape, tails) / shape)


def _count_quantile(noise: Noise, mean: float, cases: Floats, tails: Floats) -> Floats:
    """Exact, and interpolated between whole counts as in the paper's appendix."""
    extra = noise.dispersion - 1

    def at_most(count: Floats) -> Floats:  # scipy.stats has these, but takes a second to import.
        if noise.family is BERNOULLI:
            found = np.where(count < cases, special.betainc(cases - count, count + 1, 1 - mean), 1)
        elif extra > 1e-6:
            found = special.betainc(cases * mean / extra, count + 1, 1 / noise.dispersion)
        else:
            found = special.gammaincc(count + 1, cases * mean)
        return np.where(count < 0, 0, found)

    # Chebyshev's inequality puts the quantile at or below `high`.
    high = np.ceil(cases * mean + np.sqrt(cases * mean * noise.dispersion / (1 - tails)))
    low = np.full_like(high, -1)
    for _ in range(int(np.log2(high.max() + 1)) + 1):
        middle = (low + high) // 2
        enough = at_most(middle) >= tails
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.asarray(high - (at_most(high) - tails) / (at_most(high) - at_most(low)))
