"""Streaks: runs of better or worse outcomes in one arm, which make its cases worth less.

Residuals k cases apart in an arm have the correlation s·fᵏ + c. The streaks have the share s of the
noise and fade by f, and c is what slower terms have taken up or left. The mean of many cases then
has 1 + 2sf / (1 − f) times the variance that independent cases would give. That factor is averaged
over the streaks' posterior, in which there may be none.
"""

import numpy as np
from scipy.special import softmax

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import FIT_PRIORS

_LAGS, _MOST_CASES = np.arange(1, 25), 100_000
_FADES = np.exp(-1 / np.array(FIT_PRIORS.streak_lengths))[:, None]
_SHARES = 1 / (1 + np.array(FIT_PRIORS.streak_sizes) ** -2)
_CORRELATIONS = (_SHARES[..., None] * _FADES[..., None] ** _LAGS).reshape(-1, len(_LAGS))
_FACTORS = 1 + (2 * _SHARES * _FADES / (1 - _FADES)).ravel()


def variance_factor(residuals: Floats, arms: Integers) -> float:
    """Both are in the order of the cases. The residuals have been divided by their noise."""
    order = np.argsort(arms[-_MOST_CASES:], kind="stable")
    residuals, arms = residuals[-_MOST_CASES:][order], arms[-_MOST_CASES:][order]
    if len(arms) <= _LAGS[-1] or not residuals.any():
        return 1.0
    residuals = residuals / np.sqrt(np.mean(residuals**2))
    products = [(residuals[lag:] * residuals[:-lag])[arms[lag:] == arms[:-lag]] for lag in _LAGS]
    pairs, sums, squares = np.array([(len(it), it.sum(), it @ it) for it in products]).T
    # Among rare events, two neighbours make a large correlation by chance.
    weights = pairs**2 / np.maximum(pairs, squares).clip(1)
    misses = sums / pairs.clip(1) - np.vstack([0 * _LAGS, _CORRELATIONS])
    misses -= (misses @ weights / max(weights.sum(), 1))[:, None]
    fits = -(misses**2 @ weights) / 2
    prior = np.append(
        FIT_PRIORS.steady, np.full(len(_FACTORS), (1 - FIT_PRIORS.steady) / len(_FACTORS))
    )
    return float(np.exp(softmax(fits + np.log(prior)) @ np.log(np.append(1, _FACTORS))))
