"""Whether the chains agree: rank-normalised split R-hat and bulk effective size.

Vehtari, Gelman, Simpson, Carpenter and Bürkner, Bayesian Analysis, 2021.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from upcurve._arrays import Floats

_WORST_R_HAT, _LEAST_SIZE = 1.1, 100


class Diagnostics(NamedTuple):
    """The worst over each arm's current level and plateau, and over whether any arm learns."""

    r_hat: float
    effective_size: float
    draws: int

    @property
    def converged(self) -> bool:
        return self.r_hat <= _WORST_R_HAT and self.effective_size >= _LEAST_SIZE


def diagnose(draws: Floats) -> Diagnostics:
    """From sweeps × chains × quantities."""
    sweeps, chains, _ = draws.shape
    r_hat, size = r_hat_and_size(draws[..., np.ptp(draws, axis=(0, 1)) > 0])
    total = sweeps * chains
    return Diagnostics(float(r_hat.max(initial=1)), float(size.min(initial=total)), total)


def r_hat_and_size(draws: Floats) -> tuple[Floats, Floats]:
    half = len(draws) // 2
    split = np.concatenate([draws[:half], draws[-half:]], axis=1)
    total = half * split.shape[1]
    ranks = pd.DataFrame(split.reshape(total, -1)).rank().to_numpy()
    scores = ndtri((ranks - 3 / 8) / (total + 1 / 4)).reshape(split.shape)

    means = scores.mean(axis=0)
    power = np.abs(np.fft.rfft(scores - means, 2 * half, axis=0)) ** 2
    covariance = np.fft.irfft(power.mean(axis=1), axis=0)[:half] / half
    within = covariance[0] * half / (half - 1)
    overall = covariance[0] + means.var(axis=0, ddof=1)
    correlation = 1 - (within - covariance) / overall
    correlation[0] = 1
    # Geyer's initial monotone sequence.
    pairs = correlation[: half - 1 : 2] + correlation[1::2]
    time = 2 * np.minimum.accumulate(pairs, axis=0).clip(0).sum(axis=0) - 1
    return np.sqrt(overall / within.clip(1e-12)), total / time.clip(1 / np.log10(total))
