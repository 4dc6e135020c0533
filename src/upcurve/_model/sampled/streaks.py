"""An arm's own ups and downs: a first-order autoregression over its cases, integrated out.

Over a few cases it is a streak, which only makes the log less telling. Over many it is a drift,
which is part of the arm's level now. One setting of length and size serves all arms.
"""

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import FIT_PRIORS, NOISE_PRIOR_CASES
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.cells import Cells

_SMALL = 5000  # Up to this size, copying each chain's precision beats a loop over the settings.


class Streaks:
    """The arrays' first axis is the setting. In the first setting outcomes are independent."""

    def __init__(self, cases: Cases, cells: Cells) -> None:
        family, priors = cases.family, FIT_PRIORS
        settings = [(n, size, False) for n in priors.streak_lengths for size in priors.streak_sizes]
        if not cases.repeats:
            lengths = [max(n, share * cases.typical_length()) for n, share in priors.drift_lengths]
            settings += [(n, size, True) for n in lengths for size in priors.drift_sizes]
        self.length, size, lasting = np.array([(1, 0, False), *settings]).T
        self.lasting = lasting
        odds = np.where(lasting, priors.drift_weight, 1.0)[1:]
        self.prior = np.append(priors.steady, (1 - priors.steady) * odds / odds.sum())

        count = cells.cases
        within = (count - 1).clip(0).sum(axis=1)
        self.freedom = NOISE_PRIOR_CASES + within
        """Each arm's degrees of freedom for its noise."""
        self.noise = np.ones((len(size), cases.arms))
        """The dispersion that the streaks leave, where the family learns it."""
        self.variance = np.empty_like(self.noise)
        self.precision = np.empty((len(size), *count.shape, count.shape[1]))
        """Of each arm's `Cells.working`."""
        self.log_norm = np.empty_like(self.noise)
        self.with_ends = np.zeros((len(size), *count.shape, 2))
        """Each cell's covariance with the drift before the arm's first case, and after its last."""
        for setting, length in enumerate(self.length):
            correlation, with_ends = _correlations(count, length)
            unit = np.full(cases.arms, (priors.discrete_noise * family.typical_gain) ** 2)
            if family.learns_noise:
                unlike = 1 - correlation.diagonal(axis1=1, axis2=2)
                in_cells = (count * unlike).sum(axis=1) / within.clip(1)
                in_steps = -np.expm1(-1 / length)
                pooled = NOISE_PRIOR_CASES * cells.dispersion / (1 + size[setting] ** 2 * in_steps)
                own = cells.scatter / (1 + size[setting] ** 2 * in_cells)
                unit = self.noise[setting] = (pooled + own) / self.freedom
            variance = self.variance[setting] = size[setting] ** 2 * unit
            root = np.sqrt(cells.information / self.noise[setting, :, None])
            scale = root[:, :, None] * root[:, None, :]
            inflation = np.eye(count.shape[1]) + variance[:, None, None] * correlation * scale
            self.precision[setting] = np.linalg.inv(inflation) * scale
            self.log_norm[setting] = -0.5 * np.linalg.slogdet(inflation)[1]
            self.with_ends[setting] = lasting[setting] * variance[:, None, None] * with_ends
        self._independent = self.precision[0].diagonal(axis1=1, axis2=2).copy()
        self.log_norm -= 0.5 * (count > 0).sum(axis=1) * np.log(self.noise)
        known = (self.with_ends * (self.precision @ self.with_ends)).sum(axis=2)
        self.ends_sd = np.sqrt(((lasting[:, None] * self.variance)[..., None] - known).clip(0))
        """The doubt about those two, given the cells."""

    def weighted(self, settings: Integers, residuals: Floats) -> Floats:
        """Chains × arms × cells, each times its chain's precision."""
        if self.precision[0].size <= _SMALL:
            return np.asarray((self.precision[settings] @ residuals[..., None])[..., 0])
        found: Floats = residuals * self._independent
        for setting in set(settings.tolist()) - {0}:
            chains = settings == setting
            product = residuals[chains].swapaxes(0, 1) @ self.precision[setting]
            found[chains] = product.swapaxes(0, 1)
        return found


def variance_of_mean(count: Floats, length: Floats | float) -> Floats:
    """Of `count` successive values of an autoregression with variance 1."""
    fade, lost = np.exp(-1 / length), -np.expm1(-1 / length)
    pairs = count * (1 + fade) / lost + 2 * fade * np.expm1(-count / length) / lost**2
    return np.asarray(pairs / count**2)


def _correlations(count: Floats, length: float) -> tuple[Floats, Floats]:
    """Of the means over successive runs of cases: with one another, and with either end."""
    ends, size = count.cumsum(axis=1), count.clip(1)
    reach = np.expm1(-size / length) / np.expm1(-1 / length) / size
    gap = (ends - count)[:, None, :] - ends[:, :, None]
    gap = np.maximum(gap, gap.swapaxes(1, 2)).clip(0) + 1
    correlation = reach[:, :, None] * reach[:, None, :] * np.exp(-gap / length)
    diagonal = np.arange(count.shape[1])
    correlation[:, diagonal, diagonal] = variance_of_mean(size, length)
    away = np.stack([ends - count, ends[:, -1:] - ends], axis=2) + 1
    return correlation, reach[..., None] * np.exp(-away / length)
