"""G(age): the chance that an outcome is reported by this age, if it ever is.

A delay is seen only if it is shorter than its case's age. Such right-truncated delays give the
reverse hazard h = 1 − G(earlier edge) / G(edge) of each bin of age without bias: of the R reports
that had come by the bin's edge, from cases at least that old, d came within the bin, and
d ~ Binomial(R, h).

A grid of log-logistic and Weibull curves is fitted to those counts. Arms' medians differ by a
learned spread. The curves say what lies beyond the oldest case; where there are reports, each bin's
counts correct them, so any shape can be learned.
"""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import PRIORS

_MEDIANS, _SCALES = 40, np.geomspace(0.06, 4, 9)
_ARM_SPREADS = np.array([1e-3, 0.35, 0.9, 2.0])
_ARM_SPREAD_CHANCES = np.array([0.5, 0.25, 0.17, 0.08])
# The curve's reverse hazard in a bin is worth this many reports there.
_CURVE_REPORTS = 4.0


class Bins(NamedTuple):
    """Bin j holds the times above edge j − 1, up to edge j. The first edge is 0."""

    edges: Floats
    unit: float
    """It is added to a time before its logarithm is taken."""
    is_closed: bool
    """Whether all news has come by the last edge."""

    @classmethod
    def of(cls, samples: list[Floats], oldest: float, window: float) -> "Bins":
        """The edges follow these delays and ages. A value that many share gets a bin to itself."""
        levels = np.linspace(0, 1, 11)
        parts = [np.sort(it)[(levels * (len(it) - 1)).astype(int)] for it in samples if len(it)]
        shared = [part[1:][part[1:] == part[:-1]] * 0.99 for part in parts]
        # Cases a little older than the longest delay show whether news has ended.
        shared += [part[-1:] * [1.03, 1.2] for part in parts]
        points = np.concatenate([*parts, *shared])
        points, top = points[points > 0], window if np.isfinite(window) else oldest
        least = points.min(initial=top) or 1.0
        spaced = np.geomspace(least, max(top, least), 16)[:-1]
        edges = np.unique(np.concatenate([[0, top], points, spaced]))
        return cls(edges[edges <= top], min(least, 1.0) / 2, bool(np.isfinite(window)))

    def complete(self, ages: Floats) -> Integers:
        """The last edge that each age has reached, or −1."""
        return np.searchsorted(self.edges, ages, side="right") - 1


class Counts(NamedTuple):
    """d and R above, by group of arms and by bin."""

    within: Floats
    by_then: Floats

    @classmethod
    def of(
        cls, bins: Bins, groups: Integers, count: int, delays: Floats, reached: Integers
    ) -> "Counts":
        size, own = len(bins.edges) + 1, np.searchsorted(bins.edges, delays)
        is_seen = own <= reached
        within, outgrown = (
            np.bincount((groups * size + place)[is_seen], minlength=count * size).reshape(count, -1)
            for place in (own, reached + 1)
        )
        return cls(within[:, :-1].astype(float), np.cumsum(within - outgrown, 1, float)[:, :-1])


def _choose(chances: Floats, points: Floats) -> Integers:
    totals = np.cumsum(chances, axis=-1)
    return np.asarray((totals < points[..., None] * totals[..., -1:]).sum(axis=-1))


def draw_curves(
    bins: Bins, counts: Counts, delays: Floats, draws: int, rng: np.random.Generator
) -> Floats:
    """Draws of G by group and edge."""
    groups, logs = len(counts.within), np.log(bins.edges + bins.unit)
    low, centre, high = np.log(np.quantile(delays, (0.05, 0.5, 0.95)) + bins.unit)
    medians = np.linspace(low - 1, high + 4.5, _MEDIANS)
    z = (logs - medians[:, None, None]) / _SCALES[:, None]
    weibull = np.minimum(z + 30, 0) + np.log(-np.expm1(-np.log(2) * np.exp(z.clip(-30, 30))))
    log_curves = np.concatenate([np.minimum(z, 0) - np.log1p(np.exp(-np.abs(z))), weibull], axis=1)
    # −log(1 − h) for each bin after the first, and then for all that lies beyond the last.
    hazards = np.diff(log_curves, axis=-1, append=0).clip(0)
    inside = hazards[..., :-1].reshape(hazards[..., 0].size, -1)
    within, by_then = counts.within[:, 1:], counts.by_then[:, 1:]
    # A report is never impossible, or one stray would decide the whole curve.
    fits = within @ np.log(1e-5 - np.expm1(-inside)).T - (by_then - within) @ inside.T
    tops = fits.max(axis=1)
    fits = np.exp(fits - tops[:, None]).reshape(groups, _MEDIANS, -1) + 1e-100

    kernels = np.exp(-0.5 * ((medians[:, None] - medians) / _ARM_SPREADS[:, None, None]) ** 2)
    kernels /= kernels.sum(axis=-1, keepdims=True)
    prior = np.outer(
        np.exp(-0.5 * ((medians - centre - 0.5) / PRIORS.delay_doubt) ** 2),
        np.tile(np.exp(-0.5 * np.log(_SCALES / 0.7) ** 2), 2),
    )
    prior = _ARM_SPREAD_CHANCES[:, None, None] * prior / prior.sum()
    joint = np.log(kernels[:, None] @ fits).sum(axis=1) + np.log(prior + 1e-300)
    chances = np.cumsum(np.exp(joint - joint.max()))
    evidence = float(np.log(chances[-1]) + joint.max() + tops.sum())
    chosen = np.searchsorted(chances, (rng.permutation(draws) + 0.5) / draws * chances[-1])
    spread, median, shape = np.unravel_index(chosen, joint.shape)
    own = kernels[spread, median][:, None] * fits[:, :, shape].transpose(2, 0, 1)
    drawn = hazards[_choose(own, rng.random((draws, groups))), shape[:, None]]
    drawn[..., -1] *= not bins.is_closed
    drawn *= _corrections(drawn, within, by_then, rng)[:, None]
    curves: Floats = np.exp(-np.cumsum(drawn[..., ::-1], axis=-1)[..., ::-1])
    if not delays.any():
        # News may always come at the first chance.
        odds = PRIORS.prompt_odds * np.exp(min(-evidence, 30))
        curves[rng.permutation(draws) < draws * odds / (1 + odds)] = 1
    return curves


def _corrections(
    hazards: Floats, within: Floats, by_then: Floats, rng: np.random.Generator
) -> Floats:
    """For each draw and bin, a factor on the hazards of all arms."""
    weights, came, at_risk = by_then + 1e-9, within.sum(axis=0), by_then.sum(axis=0)
    usual = np.maximum((hazards[..., :-1] * weights).sum(axis=1) / weights.sum(axis=0), 1e-250)
    chance = np.clip(np.maximum(-np.expm1(-usual), came / (2 * at_risk + 1)), 1e-12, 1 - 1e-9)
    inside = rng.gamma(_CURVE_REPORTS + came, size=usual.shape)
    earlier = rng.gamma(_CURVE_REPORTS * (1 - chance) / chance + at_risk - came)
    factors = np.ones((len(usual), usual.shape[1] + 1))
    factors[:, :-1] = np.where(at_risk > 0, np.log1p(inside / (earlier + 1e-30)) / usual, 1)
    # Past the longest delay, the reports that the curve expected in vain say that news has ended.
    end = np.flatnonzero(came).max(initial=-1) + 1
    expected = (usual * at_risk)[:, end:].sum(axis=1, keepdims=True)
    factors[:, end:] = np.where(expected > 0, rng.exponential(1 / (1 + expected)), 1)
    return factors
