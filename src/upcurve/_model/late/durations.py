"""What silence says of an amount whose delay follows its size, as a duration's does.

    log delay = intercept[arm] + slope · log outcome + noise

A pending case's delay exceeds its age, which bounds r, its outcome over its mean. It then counts as
its mean times E[r | still pending] (Buckley and James, 1979). The distribution of r is a
generalised gamma, from the log-normal through the gamma to the Weibull, fitted to finished and
pending cases together. A share of cases may never be reported, whatever their size.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from upcurve._arrays import Floats, Integers
from upcurve._model.late.clock import relation_of
from upcurve._model.priors import NOISE_PRIOR_CASES

POINTS = 160
_SURE_ENOUGH = 0.95
# Of the distribution's parameters: its centre, log scale and shape, and the log odds of a loss.
_PRIOR_MEANS, _PRIOR_SDS = np.array([0, -0.3, 0, -6.0]), np.array([2, 1.5, 1.5, 2.5])


class Bounds(NamedTuple):
    """The log outcome at which each pending case would be reported just now."""

    logs: Floats
    blur: float
    """The noise about it. It is negative where large outcomes come first."""


def bounds_of(
    outcomes: Floats, arms: Integers, delays: Floats, ages: Floats, is_open: Integers
) -> Bounds | None:
    """None where delays do not follow outcomes. Those of open cases are NaN."""
    seen = np.flatnonzero((outcomes > 0) & (delays >= 0))
    if len(seen) < 2 * NOISE_PRIOR_CASES or (outcomes < 0).any() or not delays[seen].any():
        return None
    unit = min(delays[seen][delays[seen] > 0].min(), 1) / 2
    sizes, waits, own = np.log(outcomes[seen]), np.log(delays[seen] + unit), arms[seen]
    slope, chance = relation_of(sizes, waits, own, ages[seen])
    if chance < _SURE_ENOUGH:
        return None
    rest = waits - slope * sizes
    counts = np.bincount(own, minlength=arms.max() + 1)
    shifts = np.bincount(own, rest - rest.mean(), len(counts)) / (counts + 1)
    reach = np.log(ages[is_open].clip(0) + unit) - rest.mean() - shifts[arms[is_open]]
    return Bounds(reach / slope, float((rest - shifts[own]).std() / slope))


class Tails(NamedTuple):
    """The posterior of r's distribution, on a grid of log r."""

    grid: Floats
    still_pending: Floats
    """By bound and by log r."""
    mode: Floats
    covariance: Floats

    def expected(self, parameters: Floats) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
        """From means and log bounds to expected outcomes, and their slopes in the mean."""
        chances, lost = (it[0] for it in _distribution(parameters[None], self.grid))
        mean = chances @ np.exp(self.grid)
        grid, pending = self.grid - np.log(mean), lost + (1 - lost) * self.still_pending
        ratios = pending @ (chances * np.exp(grid)) / (pending @ chances)
        slopes = ratios - np.gradient(ratios, grid)

        def expect(means: Floats, bounds: Floats) -> tuple[Floats, Floats]:
            at = bounds - np.log(means.clip(1e-12))
            return means * np.interp(at, grid, ratios), np.interp(at, grid, slopes)

        return expect


def _distribution(parameters: Floats, grid: Floats) -> tuple[Floats, Floats]:
    centre, log_scale, shape, lost = parameters.T[..., None]
    q = 0.01 + 1.2 * expit(shape) ** 2
    w = q * (grid - centre) / np.maximum(np.exp(log_scale), (grid[1] - grid[0]) / 2)
    logs = (w - np.exp(w.clip(max=50))) / q**2
    chances = np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-14
    return chances / chances.sum(axis=1, keepdims=True), expit(lost)


def tails_of(ratios: Floats, bounds: Floats, weights: Floats, blur: float) -> Tails:
    """From the log r of finished cases, and the bounds on it of pending ones with their weights."""
    from scipy.optimize import minimize

    reach = max(float(ratios.std()), 0.1)
    low = max(ratios.min(), np.median(ratios) - 8 * reach) - reach
    grid = np.linspace(low, ratios.max() + 3 * reach + 1.5, POINTS)
    step = grid[1] - grid[0]
    blur = float(np.copysign(max(abs(blur), step / 3), blur))
    lags = ndtr(step * np.arange(1 - POINTS, POINTS) / blur)
    still_pending = np.lib.stride_tricks.sliding_window_view(lags, POINTS)[::-1].copy()
    counts = np.concatenate(
        [
            np.bincount(np.rint((logs - low) / step).clip(0, POINTS - 1).astype(int), each, POINTS)
            for logs, each in ((ratios, None), (bounds, weights))
        ]
    )
    nudges = np.vstack([np.zeros(4), 1e-5 * np.eye(4)])

    def logs_and_slopes(parameters: Floats) -> tuple[Floats, Floats]:
        chances, lost = _distribution(parameters + nudges, grid)
        pending = lost + (1 - lost) * (chances @ still_pending.T)
        logs = np.log(np.hstack([(1 - lost) * chances, pending]))
        return logs[0], (logs[1:] - logs[0]) / 1e-5

    def loss(parameters: Floats) -> tuple[float, Floats]:
        (logs, slopes), away = logs_and_slopes(parameters), (parameters - _PRIOR_MEANS) / _PRIOR_SDS
        return away @ away / 2 - logs @ counts, away / _PRIOR_SDS - slopes @ counts

    start = np.array([ratios.mean(), np.log(reach), 0, -4])
    mode = minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-7).x
    slopes = logs_and_slopes(mode)[1]
    information = (slopes * counts) @ slopes.T + np.diag(_PRIOR_SDS**-2)
    # The doubt about the lost share is far from normal, so that stays at its mode.
    return Tails(grid, still_pending, mode, np.pad(np.linalg.inv(information[:3, :3]), (0, 1)))
