"""What the arms have in common, learned from all of them.

An arm draws its start, its plateau and its shape from three distributions, and is flat if the
plateau drawn is below the start. None of the three is known: each has a list of guesses, from
tight to wide, and every arm votes for the guesses that explain it. An arm's prior is the mixture
that the other arms' votes give. An arm without data votes for nothing.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._engine.vector_math import Singles, quick_exp, quick_log
from upcurve.policies._foresight.scale import BAND_CENTRES, BANDS
from upcurve.policies._foresight.shapes import SLOT_FAMILIES, SLOT_HALF_LIVES

# The rows of a prior. BELOW is the chance of a plateau below each band.
START, PLATEAU, SHAPE, BELOW = range(4)
FACTORS, GUESSES = 3, 128

# Levels are in log odds, or in half standard deviations. (spread, number of centres tried)
_LEVEL_SPREADS = ((0.15, 60), (0.3, 32), (0.55, 18), (1.0, 11), (1.8, 7))
# Starts and plateaus are expected to centre near the typical outcome, give or take.
_START_DOUBT, _PLATEAU_SHIFT, _PLATEAU_DOUBT = 2.4, -0.2, 0.6
# While all arms are novices the typical rate says nothing of plateaus, so it is twenty times as
# likely that they centre on a good rate. A centre far from both remains possible.
_GOOD_RATE, _MODESTY, _FAR = 1.15, 0.05, 1e-5
# Of starts and of plateaus about their centres.
_LIKELIEST_SPREAD, _SPREAD_DOUBT = (0.55, 0.95), 0.5
# Paces are in log cases.
_PACE_SPREADS = ((0.6, 14, 1.0), (1.3, 8, 1.0), (2.5, 3, 0.9))
_LIKELIEST_PACE, _PACE_DOUBT = 2.5, 2.2
# Shares of (flat, power, exponential, sigmoid).
_FAMILY_MIXES = (
    (0.02, 0.87, 0.09, 0.02),
    (0.02, 0.06, 0.86, 0.06),
    (0.01, 0.01, 0.04, 0.94),
    (0.02, 0.25, 0.33, 0.40),
    (0.40, 0.20, 0.20, 0.20),
)
_NOBODY_LEARNS = 0.2
# The share of arms that are unlike the rest.
_EXCEPTIONS = 0.1
# The weight of a vote on each list. The lists are treated as independent and are not, so full
# votes would make the population surer than it should be.
_SAY = (0.65, 0.55, 0.7)


def _shares(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def _bell(x: Floats, centre: Floats | float, spread: Floats | float) -> Floats:
    return _shares(np.exp(-0.5 * ((x - centre) / spread) ** 2))


def _level_guesses() -> tuple[Floats, Floats, list[Floats]]:
    """Each guess's shares by band, its centre, and its log weight for starts and for plateaus."""
    counts = [count for _, count in _LEVEL_SPREADS]
    centres = np.concatenate([np.linspace(-7.4, 7.4, count) for count in counts])[:, None]
    spreads = np.repeat([spread for spread, _ in _LEVEL_SPREADS], counts)[:, None]
    exceptions = _shares(np.exp(-np.abs(BAND_CENTRES - centres) / (0.5 + spreads)))
    shares = (1 - _EXCEPTIONS) * _bell(BAND_CENTRES, centres, spreads) + _EXCEPTIONS * exceptions
    crowding = np.log(np.repeat(counts, counts) - 1)
    weights = [
        -crowding - 0.5 * (np.log(spreads[:, 0] / likeliest) / _SPREAD_DOUBT) ** 2
        for likeliest in _LIKELIEST_SPREAD
    ]
    return shares + 1e-7, centres[:, 0], weights


def _shape_shares(pace: float, spread: float, mix: tuple[float, ...]) -> Floats:
    bell = _bell(np.log(SLOT_HALF_LIVES), pace, spread) + 1e-12
    shares: Floats = bell * (mix / np.bincount(SLOT_FAMILIES, bell))[SLOT_FAMILIES]
    return shares


def _shape_guesses() -> tuple[Floats, Floats]:
    """Each guess's shares by slot, and its log weight."""
    shares, weights = [], []
    for spread, count, weight in _PACE_SPREADS:
        paces = np.linspace(0.5, 9, count)
        for pace, likelihood in zip(paces, _bell(paces, _LIKELIEST_PACE, _PACE_DOUBT), strict=True):
            shares += [_shape_shares(pace, spread, mix) for mix in _FAMILY_MIXES]
            weights += [weight * likelihood] * len(_FAMILY_MIXES)
    anything = _shape_shares(_LIKELIEST_PACE, _PACE_DOUBT, (0, 1 / 3, 1 / 3, 1 / 3))
    rising = (1 - _EXCEPTIONS) * np.array(shares) + _EXCEPTIONS * anything
    flat = 0.995 * _shape_shares(0, 1, (1, 0, 0, 0)) + 0.005 * anything
    spare = GUESSES - len(rising)
    chances = (1 - _NOBODY_LEARNS) * _shares(np.array(weights))
    chances = np.append(chances, np.full(spare, _NOBODY_LEARNS / spare))
    return np.vstack([rising, *[flat] * spare]), np.log(chances)


class Guesses(NamedTuple):
    shares: Singles
    """By factor, band or slot, and guess."""
    centres: Singles
    log_weights: Singles


@functools.cache
def all_guesses() -> Guesses:
    """One read-only copy serves every bandit."""
    levels, centres, level_weights = _level_guesses()
    shapes, shape_weights = _shape_guesses()
    shares = np.array([levels.T, levels.T, shapes.T], float32, order="C")
    log_weights = np.array([*level_weights, shape_weights], float32)
    guesses = Guesses(shares, centres.astype(float32), log_weights)
    for table in guesses:
        table.flags.writeable = False
    return guesses


@kernel(inner=True)
def _closeness(gap: float, doubt: float) -> float:
    return math.exp(-0.5 * (gap / doubt) ** 2)


@routine(inner=True)
def open_ballot(guesses: Guesses, tally: Singles, typical: float, binary: bool) -> None:
    """Set each guess's log weight to what it is before any vote."""
    for factor in range(FACTORS):
        for guess in range(tally.shape[1]):
            tally[factor, guess] = guesses.log_weights[factor, guess]
    near = typical + _PLATEAU_SHIFT
    hoped = max(near, _GOOD_RATE) if binary else near
    for guess in range(tally.shape[1]):
        centre = guesses.centres[guess]
        tally[START, guess] += math.log(_closeness(centre - typical, _START_DOUBT) + _FAR)
        closeness = _closeness(centre - hoped, _PLATEAU_DOUBT)
        closeness += _MODESTY * _closeness(centre - near, _PLATEAU_DOUBT)
        tally[PLATEAU, guess] += math.log(closeness + _FAR)


@routine(inner=True, vector=True)
def vote(
    guesses: Guesses, factor: int, likelihood: Singles, votes: Singles, tally: Singles
) -> None:
    """Turn an arm's likelihood by band or slot into its votes, and add them to the tally."""
    say = float32(_SAY[factor])
    for guess in range(len(votes)):
        votes[guess] = 1e-20
    for band in range(len(likelihood)):
        fit, shares = likelihood[band], guesses.shares[factor, band]
        for guess in range(len(votes)):
            votes[guess] += fit * shares[guess]
    for guess in range(len(votes)):
        votes[guess] = say * quick_log(votes[guess])
        tally[guess] += votes[guess]


@routine(inner=True, vector=True)
def write_prior(
    guesses: Guesses, tally: Singles, own_votes: Singles, weights: Singles, prior: Singles
) -> None:
    """The prior of the arm that cast `own_votes`: its data must not count twice."""
    for factor in range(FACTORS):
        top = float32(-1e30)
        for guess in range(len(weights)):
            weights[guess] = tally[factor, guess] - own_votes[factor, guess]
        for guess in range(len(weights)):
            top = max(top, weights[guess])
        total = float32(0)
        for guess in range(len(weights)):
            weights[guess] = quick_exp(weights[guess] - top)
            total += weights[guess]
        for band in range(BANDS):
            share, shares = float32(0), guesses.shares[factor, band]
            for guess in range(len(weights)):
                share += weights[guess] * shares[guess]
            prior[factor, band] = share / total
    below = float32(0)
    for band in range(BANDS):
        prior[BELOW, band] = below + prior[PLATEAU, band] / float32(2)
        below += prior[PLATEAU, band]
