"""Many gamma draws at once, in vector instructions. Each is what `gamma` would draw in its place.

The first trial of every draw runs without a branch. The few that it leaves open are then made again
from the same place in the stream, so nothing is biased.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._compile.vectors import WIDTH, flags, load, lowest_flag, sqrt, store
from upcurve._engine.samplers import gamma_once, gamma_trial, layer_of, point_in
from upcurve._engine.stream import GOLDEN_GAMMA, Position, ahead, mix, unit

# Each value has this many draws of the stream to itself.
_STRETCH = 2**20
_LANE_STARTS = np.arange(WIDTH, dtype=np.uint64) * np.uint64(_STRETCH) * GOLDEN_GAMMA
# The draws whose flags one signed word holds.
_FLAGGED = 60


class GammaBatch(NamedTuple):
    """The caller fills `shapes` and reads `draws`. The rest is room for the work."""

    shapes: Floats
    draws: Floats
    spreads: Floats
    chances: Floats
    outer_edges: Floats
    inner_edges: Floats
    words: NDArray[np.uint64]


def new_batch(count: int) -> GammaBatch:
    size = -(-count // WIDTH) * WIDTH
    shapes, draws, spreads, chances, outer, inner = (np.ones(size) for _ in range(6))
    return GammaBatch(shapes, draws, spreads, chances, outer, inner, np.zeros(size, np.uint64))


@kernel
def draw_gammas(position: Position, batch: GammaBatch, count: int) -> None:
    """One draw for each of the first `count` shapes."""
    start = position[0]
    _prepare_trials(start, batch, count)
    for base in range(0, count, _FLAGGED):
        size, settled = min(count - base, _FLAGGED), 0
        for vector in range(_vectors_for(size)):
            settled |= _first_trials(batch, base + vector * WIDTH) << vector * WIDTH
        open_draws = ~settled & (1 << size) - 1
        while open_draws:
            place = base + lowest_flag(open_draws)
            position[0] = ahead(start, place * _STRETCH)
            batch.draws[place] = gamma_once(position, batch.shapes[place])
            open_draws &= open_draws - 1
    position[0] = ahead(start, count * _STRETCH)


@kernel
def _vectors_for(count: int) -> int:
    return (count + WIDTH - 1) // WIDTH


@kernel
def _prepare_trials(start: np.uint64, batch: GammaBatch, count: int) -> None:
    """Each loop's constants fit in registers, and its two jobs use different units of the core."""
    here = ahead(start, 1) + load(_LANE_STARTS, 0)
    for vector in range(_vectors_for(count)):
        first = vector * WIDTH
        store(batch.words, first, mix(here))
        store(batch.spreads, first, sqrt(9 * (load(batch.shapes, first) - 1 / 3)))
        here = ahead(here, WIDTH * _STRETCH)
    here = ahead(start, 2) + load(_LANE_STARTS, 0)
    for vector in range(_vectors_for(count)):
        store(batch.chances, vector * WIDTH, unit(mix(here)))
        here = ahead(here, WIDTH * _STRETCH)
        # A vector gather is slower than these look-ups.
        for lane in range(WIDTH):
            place = np.uint64(vector * WIDTH + lane)
            batch.outer_edges[place], batch.inner_edges[place] = layer_of(batch.words[place])


@kernel
def _first_trials(batch: GammaBatch, first: int) -> int:
    """Flag the lanes whose draws are settled."""
    shape = load(batch.shapes, first)
    deviate = point_in(load(batch.words, first), load(batch.outer_edges, first))
    centre, step = shape - 1 / 3, deviate / load(batch.spreads, first)
    cube, sure = gamma_trial(centre, step, load(batch.chances, first))
    store(batch.draws, first, centre * cube)
    return flags(sure & (abs(deviate) < load(batch.inner_edges, first)) & (shape >= 1))
