"""What the arms have in common, learned from all of them.

An arm draws its start, its plateau and its shape from three distributions, and is flat if the
plateau drawn is below the start. None of the three is known. Each has a grid of candidate
distributions, from tight to wide, whose log weights gain every arm's log marginal likelihood. An
arm's prior is the mixture under the weights that the other arms give.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.lanes import greatest, lanes, summed
from upcurve._engine.vector_math import Singles, quick_exp, quick_log
from upcurve._model.curves.scale import BAND_CENTRES, BANDS
from upcurve._model.curves.shape_table import SLOT_HALF_LIVES, SLOT_SHAPES
from upcurve._model.priors import TUNING

# The rows of a prior. BELOW is the chance of a plateau below each band.
START, PLATEAU, SHAPE, BELOW = range(4)
FACTORS, GRID_POINTS = 3, 128
# The grid of shapes has these first, and then the points at which all arms are flat.
_RISING_POINTS = len(TUNING.shape_mixes) * sum(count for _, count, _ in TUNING.pace_spreads)
# Keeps the logarithm of a far centre's weight finite.
_FAR = 1e-5


def _shares(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def _bell(x: Floats, centre: Floats | float, spread: Floats | float) -> Floats:
    return _shares(np.exp(-0.5 * ((x - centre) / spread) ** 2))


def _level_grid() -> tuple[Floats, Floats, list[Floats]]:
    """Each point's shares by band, its centre, and its log weight for starts and for plateaus."""
    counts = [count for _, count in TUNING.level_spreads]
    centres = np.concatenate([np.linspace(-7.4, 7.4, count) for count in counts])[:, None]
    spreads = np.repeat([spread for spread, _ in TUNING.level_spreads], counts)[:, None]
    exceptions = _shares(np.exp(-np.abs(BAND_CENTRES - centres) / (0.5 + spreads)))
    shares = (1 - TUNING.exceptions) * _bell(
        BAND_CENTRES, centres, spreads
    ) + TUNING.exceptions * exceptions
    crowding = np.log(np.repeat(counts, counts) - 1)
    weights = [
        -crowding - 0.5 * (np.log(spreads[:, 0] / likeliest) / TUNING.spread_sd) ** 2
        for likeliest in TUNING.likeliest_spreads
    ]
    return shares + 1e-7, centres[:, 0], weights


def _shape_shares(pace: float, spread: float, mix: tuple[float, ...]) -> Floats:
    bell = _bell(np.log(SLOT_HALF_LIVES), pace, spread) + 1e-12
    shares: Floats = bell * (mix / np.bincount(SLOT_SHAPES, bell))[SLOT_SHAPES]
    return shares


def _shape_grid() -> tuple[Floats, Floats]:
    """Each grid point's shares by slot, and its log weight."""
    shares, weights = [], []
    for spread, count, weight in TUNING.pace_spreads:
        paces = np.linspace(0.5, 9, count)
        for pace, likelihood in zip(
            paces, _bell(paces, TUNING.likeliest_pace, TUNING.pace_sd), strict=True
        ):
            shares += [_shape_shares(pace, spread, mix) for mix in TUNING.shape_mixes]
            weights += [weight * likelihood] * len(TUNING.shape_mixes)
    anything = _shape_shares(TUNING.likeliest_pace, TUNING.pace_sd, (0, 1 / 3, 1 / 3, 1 / 3))
    rising = (1 - TUNING.exceptions) * np.array(shares) + TUNING.exceptions * anything
    flat = 0.995 * _shape_shares(0, 1, (1, 0, 0, 0)) + 0.005 * anything
    spare = GRID_POINTS - _RISING_POINTS
    chances = (1 - TUNING.nobody_learns) * _shares(np.array(weights))
    chances = np.append(chances, np.full(spare, TUNING.nobody_learns / spare))
    return np.vstack([rising, *[flat] * spare]), np.log(chances)


class HyperpriorGrid(NamedTuple):
    shares: Singles
    """By factor, band or slot, and grid point."""
    centres: Singles
    log_weights: Singles


@functools.cache
def hyperprior_grid() -> HyperpriorGrid:
    """One read-only copy serves every bandit."""
    levels, centres, level_weights = _level_grid()
    shapes, shape_weights = _shape_grid()
    shares = np.array([levels.T, levels.T, shapes.T], float32, order="C")
    log_weights = np.array([*level_weights, shape_weights], float32)
    grid = HyperpriorGrid(shares, centres.astype(float32), log_weights)
    for table in grid:
        table.flags.writeable = False
    return grid


def chance_of_no_learning(log_posteriors: Singles) -> float:
    """From the grid's log weights by case type: the mean over those."""
    weights = log_posteriors[:, SHAPE] - log_posteriors[:, SHAPE].max(axis=1, keepdims=True)
    return float(_shares(np.exp(weights.astype(float)))[:, _RISING_POINTS:].sum(axis=1).mean())


@kernel(inner=True)
def _closeness(gap: float, sd: float) -> float:
    return math.exp(-0.5 * (gap / sd) ** 2)


@routine(inner=True)
def write_log_hyperprior(
    grid: HyperpriorGrid, log_posterior: Singles, typical: float, binary: bool
) -> None:
    """Set each grid point's log weight to what it is before any arm is counted."""
    for factor in range(FACTORS):
        for point in range(log_posterior.shape[1]):
            log_posterior[factor, point] = grid.log_weights[factor, point]
    for point in range(GRID_POINTS if binary else _RISING_POINTS, GRID_POINTS):
        log_posterior[SHAPE, point] += math.log(TUNING.continuous_flat_odds)
    hoped = max(typical, TUNING.good_rate) if binary else typical
    for point in range(log_posterior.shape[1]):
        centre = grid.centres[point]
        log_posterior[START, point] += math.log(
            _closeness(centre - typical, TUNING.start_sd) + _FAR
        )
        closeness = _closeness(centre - hoped, TUNING.plateau_sd)
        closeness += TUNING.modest_weight * _closeness(centre - typical, TUNING.plateau_sd)
        log_posterior[PLATEAU, point] += math.log(closeness + _FAR)


@routine(inner=True, vector=True)
def add_log_marginals(
    grid: HyperpriorGrid,
    factor: int,
    likelihood: Singles,
    marginals: Singles,
    log_posterior: Singles,
) -> None:
    """From an arm's likelihood by band or slot, write its log marginals, tempered, and add them."""
    power = float32(TUNING.tempering[factor])
    for point in lanes(len(marginals)):
        marginals[point] = 1e-20
    for band in range(len(likelihood)):
        fit, shares = likelihood[band], grid.shares[factor, band]
        for point in lanes(len(marginals)):
            marginals[point] += fit * shares[point]
    for point in lanes(len(marginals)):
        marginals[point] = power * quick_log(marginals[point])
        log_posterior[point] += marginals[point]


@routine(inner=True, vector=True)
def write_prior(
    grid: HyperpriorGrid, log_posterior: Singles, own: Singles, weights: Singles, prior: Singles
) -> None:
    """The prior of the arm whose log marginals are `own`: its data must not count twice."""
    for factor in range(FACTORS):
        top = float32(-1e30)
        for point in lanes(len(weights)):
            weights[point] = log_posterior[factor, point] - own[factor, point]
        for point in lanes(len(weights)):
            top = max(top, greatest(weights[point]))
        total = float32(0)
        for point in lanes(len(weights)):
            weights[point] = quick_exp(weights[point] - top)
            total += summed(weights[point])
        # Four bands at once, since a single sum would wait on its own additions.
        for band in range(0, BANDS, 4):
            shares, out = grid.shares[factor, band:], prior[factor, band:]
            a = b = c = d = float32(0)
            for point in lanes(len(weights)):
                a += summed(weights[point] * shares[0, point])
                b += summed(weights[point] * shares[1, point])
                c += summed(weights[point] * shares[2, point])
                d += summed(weights[point] * shares[3, point])
            out[0], out[1], out[2], out[3] = a / total, b / total, c / total, d / total
    below = float32(0)
    for band in range(BANDS):
        prior[BELOW, band] = below + prior[PLATEAU, band] / float32(2)
        below += prior[PLATEAU, band]
