"""Bins of experience, which make inference cost the same for any number of cases.

They widen with experience, as curves straighten. Outcomes that arrive one by one need edges that
never move. A whole log allows finer ones, laid over the experience that each arm has in it.
"""

import math

import numpy as np

from upcurve._arrays import Floats, Integers

# One bin for each of the first cases, then 2.5 to a doubling. The last starts at 5 million.
FIXED_BINS = 56
_SINGLE_BINS = 6


def fixed_bin(experience: float) -> int:
    if experience < _SINGLE_BINS:
        return int(experience)
    return min(_SINGLE_BINS + int(2.5 * math.log2(experience / _SINGLE_BINS)), FIXED_BINS - 1)


def among_centres(experience: float) -> float:
    """Its place among `BIN_CENTRES`, with a fraction."""
    if experience < _SINGLE_BINS - 1:
        return experience
    wide = _SINGLE_BINS - 0.5 + 2.5 * math.log2(experience / _SINGLE_BINS)
    return min(max(wide, _SINGLE_BINS - 1.0), FIXED_BINS - 1.001)


def fixed_bins(experience: Floats) -> Integers:
    wide = _SINGLE_BINS + 2.5 * np.log2(np.maximum(experience / _SINGLE_BINS, 1))
    return np.minimum(np.minimum(experience, wide), FIXED_BINS - 1).astype(np.int64)


# A typical experience in each bin.
BIN_CENTRES = np.append(
    np.arange(_SINGLE_BINS), _SINGLE_BINS * 2 ** (np.arange(0.5, FIXED_BINS - _SINGLE_BINS) / 2.5)
)


def fitted_bins(arms: int, arm: Integers, experience: Floats, most: int) -> Integers:
    """Each case's bin within its arm."""
    first, last = np.full(arms, np.inf), np.zeros(arms)
    np.minimum.at(first, arm, experience)
    np.maximum.at(last, arm, experience)
    bins = int(np.clip(3 * np.log1p(np.bincount(arm).max()), 1, most))
    low, high = np.cbrt(first + 1)[arm], np.cbrt(last + 1)[arm]
    share = (np.cbrt(experience + 1) - low) / (high - low).clip(1e-9)
    return np.asarray(share * bins, np.int64).clip(0, bins - 1)
