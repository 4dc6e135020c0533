"""Outcomes that arrive early because of their value, as clicks do before the rest expire.

A filter would take a run of clicks and then a run of silences for two changes of the calendar. So
an improbable run waits here while many cases are pending, and is let out evenly among the rest.
"""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import routine
from upcurve._model.online.records import Heard, Record, Records
from upcurve._model.online.regression import Evidence
from upcurve._model.priors import TUNING

# The numbers of a waiting case, before its features.
EXPERIENCE, CASE_TYPE, POSITION, OFFSET, OFFSET_VARIANCE, FEATURES = range(6)
# Beyond its rows, an arm's waiting cases are counted exactly and described by a sample.
_FEW_ROWS, _MANY_ROWS, _MOST_NUMBERS = 8, 512, 100_000


class Run(Record):
    outcomes: float
    ones: float
    value: float
    rate: float
    """That of this value before the run began."""
    chance: float
    """That of so long a run."""
    most_pending: int
    waiting: int
    most_waiting: int
    """Since none were."""
    waiting_value: float


class Queue(Record):
    """One arm's waiting cases."""

    count: int
    rows: int
    due: float
    """The cases to let out."""
    is_sampled: bool
    """Whether there have been more cases than rows since there were none."""


@by_reference
class EarlyOutcomes(NamedTuple):
    run: Records
    queues: Records
    rows: Floats


def new_early_outcomes(arms: int, features: int, cases_differ: bool) -> EarlyOutcomes:
    width = FEATURES + features
    rows = min(_MANY_ROWS, _MOST_NUMBERS // (arms * width)) if cases_differ else 0
    run = Run.zeros(1)
    run["value"] = -1
    return EarlyOutcomes(run, Queue.zeros(arms), np.zeros((arms, max(rows, _FEW_ROWS), width)))


@routine(inner=True)
def must_wait(early: EarlyOutcomes, seen: float, pending: int) -> bool:
    """Count a new final outcome in its run. `pending` other cases have no value yet."""
    run: Run = early.run[0]
    if seen != run.value:
        ones = (run.ones + 1) / (run.outcomes + 2)
        run.value, run.rate, run.chance = seen, ones if seen == 1 else 1 - ones, 1.0
        run.most_pending = pending
    run.outcomes, run.ones = run.outcomes + 1, run.ones + seen
    run.chance *= run.rate if seen * (1 - seen) == 0 else 1.0
    run.most_pending = max(run.most_pending, pending)
    if run.chance > TUNING.improbable_run or pending < TUNING.smallest_backlog:
        return False
    if run.waiting >= run.most_pending:
        # A run that outlasts the backlog is a real change.
        run.rate = run.chance = 1.0
        return False
    return bool(run.waiting == 0 or run.waiting_value == seen)


@routine(inner=True)
def keep(early: EarlyOutcomes, heard: Heard, given: Evidence, features: Floats) -> None:
    run: Run = early.run[0]
    queue: Queue = early.queues[heard.arm]
    run.waiting, run.waiting_value, queue.count = run.waiting + 1, given.seen, queue.count + 1
    run.most_waiting = max(run.most_waiting, run.waiting)
    place, room = queue.rows, early.rows.shape[1]
    if place == room:
        # A reservoir sample, with multiples of the golden ratio for draws.
        place = int(queue.count * 0.6180339887498949 % 1 * queue.count)
    queue.rows, queue.is_sampled = min(queue.rows + 1, room), queue.rows == room
    if place < room:
        row = early.rows[heard.arm, place]
        row[EXPERIENCE], row[CASE_TYPE] = heard.experience, heard.case_type
        row[POSITION], row[OFFSET] = heard.position, given.offset
        row[OFFSET_VARIANCE] = given.offset_variance
        for feature in range(len(features)):
            row[FEATURES + feature] = features[feature]


@routine(inner=True)
def count_due(early: EarlyOutcomes, arm: int, pending: int) -> int:
    """How many to let out after another outcome of this arm, which has `pending` yet to come."""
    queue: Queue = early.queues[arm]
    queue.due += queue.count / (max(pending, 0) + 1)
    due = min(int(queue.due), queue.count)
    queue.due = queue.due - due if due < queue.count else 0
    return due


@routine(inner=True)
def let_out(early: EarlyOutcomes, arm: int, in_order: bool) -> int:
    """The row of a case. Those `in_order` of experience keep pace with the cases that expire."""
    queue: Queue = early.queues[arm]
    queue.count, early.run[0].waiting = queue.count - 1, early.run[0].waiting - 1
    early.run[0].most_waiting *= early.run[0].waiting > 0
    if queue.is_sampled:
        place: int = queue.count % queue.rows
        queue.rows *= queue.count > 0
        return place
    rows, last = early.rows[arm], int(queue.rows) - 1
    first, queue.rows = last, last
    for place in range(last * in_order):
        first = place if rows[place, EXPERIENCE] < rows[first, EXPERIENCE] else first
    for number in range(rows.shape[1]):
        rows[first, number], rows[last, number] = rows[last, number], rows[first, number]
    return last
