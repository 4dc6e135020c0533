"""Candidate curves for one arm, laid where its data and its prior put them.

No fixed grid is fine enough for 100,000 cases and wide enough for three. Given a shape the mean is
linear in start and plateau, so least squares says roughly where those lie, and evenly spread points
are mapped there through a Student's t with two degrees of freedom: its tails are heavy and its
quantiles need only a square root. Each candidate's weight undoes the mapping (importance sampling).
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint32, uint64
from numpy.typing import NDArray

from upcurve._arrays import Floats
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.lanes import lanes
from upcurve._engine.vector_math import Singles, at_least, at_most
from upcurve._model.curves.scale import BANDS
from upcurve._model.curves.shape_table import FLAT_SLOTS, SLOTS

# Candidate i has the shape in slot i % SLOTS.
# Half the rounds would add up to a tenth to the regret.
ROUNDS = 8
CANDIDATES = ROUNDS * SLOTS

# By slot, over an arm's outcomes y at progress g: Σg, Σg² and Σgy.
SUM_G, SUM_GG, SUM_GY = range(3)
# By slot: where the start lies, and where the plateau lies given the start.
_START, _START_SPREAD, _PLATEAU, _PLATEAU_SLOPE, _PLATEAU_SPREAD, _EDGE, _MASS = range(7)
# The row of `by_candidate` in which `lay_plateaus` leaves what it would multiply each weight by.
PLATEAU_FACTOR = 4
# A third of the edges between bands: few enough for the compiler to unroll.
_EDGES_AT_ONCE = (BANDS - 1) // 3


@by_reference
class Candidates(NamedTuple):
    start: Singles
    gain: Singles
    """The plateau less the start."""
    weight: Singles
    start_band: NDArray[uint32]
    plateau_band: NDArray[uint32]
    sums: Floats
    by_slot: Singles
    by_candidate: Singles
    cumulative: Singles
    """For each band's lower edge and each slot, the mass of starts below it."""


def new_candidates() -> Candidates:
    start, gain, weight = np.zeros((3, CANDIDATES), float32)
    start_band, plateau_band = np.zeros((2, CANDIDATES), uint32)
    return Candidates(
        start,
        gain,
        weight,
        start_band,
        plateau_band,
        sums=np.zeros((3, SLOTS)),
        by_slot=np.zeros((7, SLOTS), float32),
        by_candidate=np.zeros((5, CANDIDATES), float32),
        cumulative=np.zeros((BANDS + 1) * SLOTS, float32),
    )


def _even_points() -> Singles:
    """Points that cover the unit square evenly within each slot, and over neighbouring slots."""
    turn, slot = np.divmod(np.arange(CANDIDATES), SLOTS)
    within = np.where(slot < FLAT_SLOTS, (slot + 0.5) / FLAT_SLOTS, (slot * 39 % 64 + 0.5) / 64)
    return np.array(
        [(turn + within) / ROUNDS, (turn * 3 / 8 + slot * 0.7548777 + 0.3) % 1], float32
    )


_POINTS = _even_points()


@kernel(inner=True)
def _t_cdf(gap: float32, spread: float32) -> float32:
    return float32(
        float32(0.5) + float32(0.5) * gap / np.sqrt(float32(2) * spread * spread + gap * gap)
    )


@kernel(inner=True)
def _t_between(
    point: float32, centre: float32, spread: float32, low: float32, high: float32
) -> tuple[float32, float32, float32]:
    """A quantile of a t cut to [low, high], the t's mass there, and 1 / its density (scaled)."""
    below = _t_cdf(low - centre, spread)
    mass = _t_cdf(high - centre, spread) - below
    signed = float32(2) * (below + mass * point) - float32(1)
    stretch = float32(2) / at_least(float32(1) - signed * signed, float32(1e-7))
    root = np.sqrt(stretch)
    value = at_most(at_least(centre + spread * signed * root, low), high)
    return value, at_least(mass, float32(1e-9)), spread * stretch * root


@routine(inner=True, vector=True)
def repeat_rounds(by_slot: Singles, by_candidate: Singles) -> None:
    for turn in range(ROUNDS):
        for slot in lanes(len(by_slot)):
            by_candidate[uint64(turn * SLOTS + slot)] = by_slot[slot]


@routine(inner=True, vector=True)
def _shift_points(axis: int, shift: float, out: Singles) -> None:
    moved = float32(shift % 1)
    for i in lanes(len(out)):
        point = _POINTS[axis, i] + moved
        out[i] = at_most(at_least(point - np.floor(point), float32(1e-4)), float32(1 - 1e-4))


@routine(inner=True, vector=True)
def aim(
    found: Candidates,
    cases: float,
    total: float,
    noise: float,
    plateau_prior: tuple[float, float],
    start_prior: tuple[float, float],
    edges: Singles,
) -> None:
    """Least squares for each slot, steadied by a mean and a variance for plateau and start."""
    sums, aims = found.sums, found.by_slot
    plateau_pull, start_pull = noise / plateau_prior[1], noise / start_prior[1]
    for slot in lanes(sums.shape[1]):
        g, gg, gy = sums[SUM_G, slot], sums[SUM_GG, slot], sums[SUM_GY, slot]
        overlap, firmness = g - gg, gg + plateau_pull
        plateau = (gy + plateau_pull * plateau_prior[0]) / firmness
        start_firmness = at_least(cases - 2 * g + gg - overlap**2 / firmness, 0.0) + start_pull
        start = (total - gy - overlap * plateau + start_pull * start_prior[0]) / start_firmness
        aims[_START, slot] = at_most(at_least(start, edges[0]), edges[BANDS])
        aims[_START_SPREAD, slot] = np.sqrt(noise / start_firmness)
        aims[_PLATEAU, slot], aims[_PLATEAU_SLOPE, slot] = plateau, overlap / firmness
        aims[_PLATEAU_SPREAD, slot] = np.sqrt(noise / firmness)


@routine(inner=True, vector=True)
def _accumulate(aims: Singles, heights: Singles, edges: Singles, cumulative: Singles) -> None:
    centre, spread, edge, mass = aims[_START], aims[_START_SPREAD], aims[_EDGE], aims[_MASS]
    for slot in lanes(len(centre)):
        edge[slot], mass[slot] = _t_cdf(edges[0] - centre[slot], spread[slot]), 0
    for band in range(BANDS):
        height, top = heights[band], edges[band + 1]
        for slot in lanes(len(centre)):
            below = _t_cdf(top - centre[slot], spread[slot])
            mass[slot] += height * at_least(below - edge[slot], float32(0))
            edge[slot], cumulative[uint64((band + 1) * SLOTS + slot)] = below, mass[slot]


@routine(inner=True, vector=True)
def _find_bands(cumulative: Singles, points: Singles, bands: NDArray[uint32]) -> None:
    """Find each point's band, and leave it as a share of that band's mass.

    Counting the edges below it vectorises, and so is quicker than bisection.
    """
    for i in lanes(len(bands)):
        bands[i] = 0
    for first in range(1, BANDS, _EDGES_AT_ONCE):
        edges = cumulative[first * SLOTS :]
        for turn in range(len(bands) // SLOTS):
            own, found = points[turn * SLOTS :], bands[turn * SLOTS :]
            for slot in lanes(len(bands) // ROUNDS):
                count = found[slot]
                for edge in range(_EDGES_AT_ONCE):
                    count = uint32(count + uint32(edges[uint64(edge * SLOTS + slot)] < own[slot]))
                found[slot] = count
    for i in lanes(len(bands)):
        place = uint64(bands[i] * SLOTS + i % SLOTS)
        width = at_least(cumulative[place + uint64(SLOTS)] - cumulative[place], float32(1e-30))
        points[i] = (points[i] - cumulative[place]) / width


@routine(inner=True, vector=True)
def lay_starts(
    found: Candidates, prior: Singles, edges: Singles, densities: Singles, shift: float
) -> None:
    """Draw starts by the data times the root of the prior, which can be far too sharp for a t."""
    work, weight, start = found.by_candidate, found.weight, found.start
    points, centre, spread, low, high = work[0], work[1], work[2], work[3], work[4]
    for band in range(BANDS):
        low[band] = np.sqrt(prior[band]) * densities[band]
    _accumulate(found.by_slot, low, edges, found.cumulative)
    repeat_rounds(found.by_slot[_MASS], weight)
    repeat_rounds(found.by_slot[_START], centre)
    repeat_rounds(found.by_slot[_START_SPREAD], spread)
    _shift_points(0, shift, points)
    for i in lanes(len(points)):
        points[i] *= weight[i]
    _find_bands(found.cumulative, points, found.start_band)
    for i in lanes(len(points)):
        band = found.start_band[i]
        low[i], high[i], start[i] = edges[band], edges[band + uint32(1)], prior[band]
    for i in lanes(len(points)):
        value, _, rarity = _t_between(points[i], centre[i], spread[i], low[i], high[i])
        weight[i] *= np.sqrt(start[i]) * rarity
        start[i] = value


@routine(inner=True, vector=True)
def lay_plateaus(found: Candidates, rising: bool, edges: Singles, shift: float) -> None:
    """Draw each plateau given its start."""
    work, start, gain = found.by_candidate, found.start, found.gain
    points, centre, spread, slope, factor = work[0], work[1], work[2], work[3], work[PLATEAU_FACTOR]
    repeat_rounds(found.by_slot[_PLATEAU], centre)
    repeat_rounds(found.by_slot[_PLATEAU_SPREAD], spread)
    repeat_rounds(found.by_slot[_PLATEAU_SLOPE], slope)
    _shift_points(1, shift, points)
    bottom, top = edges[0], edges[BANDS]
    for i in lanes(len(points)):
        likeliest = at_most(at_least(centre[i] - slope[i] * start[i], bottom), top)
        low = start[i] if rising else bottom
        plateau, mass, rarity = _t_between(points[i], likeliest, spread[i], low, top)
        gain[i], factor[i] = plateau - start[i], mass * rarity
