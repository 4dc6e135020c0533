"""Pooled segments: one state serves them all, and each segment's own numbers rest in a row.

A row holds the tally and then the state's `own`. Counts are exact in it up to 2⁵³.
"""

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import routine
from upcurve._engine.protocol import SERIAL, STEP, Tally

_CLOCK, _BY_ARM = 2, 4


def new_segment(tally: Tally, own: Floats) -> Floats:
    """The row of a segment with no cases, from a run that has had none."""
    by_arm = np.column_stack([tally.pulls, tally.issued, tally.outcomes, tally.experience])
    return np.concatenate([tally.clock, by_arm.ravel(), own])


@routine
def store_segment(tally: Tally, own: Floats, row: Floats) -> None:
    row[STEP], row[SERIAL] = tally.clock[STEP], tally.clock[SERIAL]
    place = _CLOCK
    for arm in range(len(tally.pulls)):
        row[place], row[place + 1] = tally.pulls[arm], tally.issued[arm]
        row[place + 2], row[place + 3] = tally.outcomes[arm], tally.experience[arm]
        place += _BY_ARM
    for entry in range(len(own)):
        row[place + entry] = own[entry]


@routine
def load_segment(tally: Tally, own: Floats, row: Floats) -> None:
    tally.clock[STEP], tally.clock[SERIAL] = row[STEP], row[SERIAL]
    place = _CLOCK
    for arm in range(len(tally.pulls)):
        tally.pulls[arm], tally.issued[arm] = row[place], row[place + 1]
        tally.outcomes[arm], tally.experience[arm] = row[place + 2], row[place + 3]
        place += _BY_ARM
    for entry in range(len(own)):
        own[entry] = row[place + entry]
