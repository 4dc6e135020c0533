"""What a trial keeps as it runs. Its size does not depend on the horizon."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel

_CHECKPOINTS = 200

# Entries of `Track.counters`: the horizon's units done (decisions, or people who have left), the
# checkpoints passed, and the rounds of the present person.
DONE, PASSED, ROUNDS = range(3)


class Track(NamedTuple):
    checkpoints: Integers
    totals: Floats
    """The running sum at each checkpoint."""
    pending: Integers
    """The outcomes still to come at each checkpoint."""
    running: Floats
    """The running sum, and the rounding that it has lost."""
    counters: Integers
    trace: Floats
    """The arm, case type and outcome of each of the first steps; usually empty."""


def checkpoints_for(horizon: int) -> Integers:
    marks = np.arange(1, _CHECKPOINTS + 1, dtype=np.int64) * horizon // _CHECKPOINTS
    return np.unique(marks[marks > 0])


def new_track(checkpoints: Integers, traced_steps: int = 0) -> Track:
    count = len(checkpoints)
    counters, trace = np.zeros(3, np.int64), np.zeros((traced_steps, 3))
    return Track(
        checkpoints, np.zeros(count), np.zeros(count, np.int64), np.zeros(2), counters, trace
    )


@kernel
def note_step(
    track: Track, step: int, arm: int, case_type: int, outcome: float, term: float
) -> None:
    """Add `term` by Kahan's method, so that the oracle's own choices have no regret."""
    total, corrected = track.running[0], term - track.running[1]
    track.running[0] = total + corrected
    track.running[1] = (track.running[0] - total) - corrected
    if step < len(track.trace):
        track.trace[step, 0], track.trace[step, 1], track.trace[step, 2] = arm, case_type, outcome


@kernel
def advance(track: Track, pending: int) -> bool:
    """Count one unit of the horizon; True once it is reached."""
    counters = track.counters
    counters[DONE] += 1
    if counters[DONE] == track.checkpoints[counters[PASSED]]:
        track.totals[counters[PASSED]] = track.running[0]
        track.pending[counters[PASSED]] = pending
        counters[PASSED] += 1
    return bool(counters[PASSED] == len(track.checkpoints))
