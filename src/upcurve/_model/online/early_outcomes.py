"""Outcomes that arrive early because of their value, as clicks do before the rest expire.

A filter would take a run of clicks and then a run of silences for two changes of the calendar. So
while many cases are pending, a surplus of the rarer kind waits here, and is let out evenly among
the rest. In a first batch nothing says what a surplus is. Its outcomes are therefore noted, and if
a long run belies them the filter starts again and they all wait.

An outcome's kind is 0 if it is 0, and otherwise 1.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel, routine
from upcurve._model.online.records import Heard, Record, Records
from upcurve._model.priors import TUNING

# The numbers of a kept case, before its features.
VALUE, EXPERIENCE, CASE_TYPE, POSITION, OFFSET, OFFSET_VARIANCE, OFFSET_SHARE = range(7)
OWES_SIZE, FEATURES = range(7, 9)
# Beyond its rows, a queue's cases are counted exactly and described by a sample.
_FEW_ROWS, _MANY_ROWS, _MOST_NUMBERS = 8, 512, 100_000


class Flow(Record):
    is_noting: bool
    """While it is, the queues hold outcomes that the filter has heard, and none waits."""
    most_pending: int
    waiting: int
    most_waiting: int
    """Since none were."""
    run_kind: int
    run_length: int
    run_chance: float
    run_backlog: int
    run_is_suspect: bool
    """These five describe the latest run that the filter has heard."""
    last_amount: float
    amounts: float
    repeats: float
    """Of so many amounts, those that equalled the one before, outside suspicious runs."""
    repeat_chance: float
    repeat_room: int
    """The chance of the latest run of equal amounts, and what is left of its backlog."""


class Kind(Record):
    heard: float
    surplus: float
    """A CUSUM of the evidence that this kind is arriving too often."""


class Queue(Record):
    """One arm's cases of one kind."""

    heard: float
    count: int
    rows: int
    due: float
    """The cases to let out."""
    is_sampled: bool
    """Whether there have been more cases than rows since there were none."""


@by_reference
class EarlyOutcomes(NamedTuple):
    flow: Records
    kinds: Records
    queues: Records
    rows: Floats


def new_early_outcomes(arms: int, features: int, cases_differ: bool) -> EarlyOutcomes:
    width = FEATURES + features
    rows = min(_MANY_ROWS, _MOST_NUMBERS // (2 * arms * width)) if cases_differ else 0
    flow = Flow.zeros(1)
    flow["is_noting"], flow["run_kind"], flow["repeat_chance"] = True, -1, 1
    kept = np.zeros((arms, 2, max(rows, _FEW_ROWS), width))
    return EarlyOutcomes(flow, Kind.zeros(2), Queue.zeros(arms, 2), kept)


@routine(inner=True)
def _usual_share(early: EarlyOutcomes, arm: int, kind: int) -> float:
    overall = (early.kinds[kind].heard + 1) / (early.kinds[0].heard + early.kinds[1].heard + 2)
    own = early.queues[arm]
    return float((own[kind].heard + 2 * overall) / (own[0].heard + own[1].heard + 2))


@routine(inner=True)
def must_wait(early: EarlyOutcomes, arm: int, kind: int, pending: int) -> bool:
    """Weigh a new final outcome. `pending` other cases have no value yet."""
    flow: Flow = early.flow[0]
    limit, odds = -math.log(TUNING.improbable_run), TUNING.early_odds
    for each in range(2):
        evidence = (odds if each == kind else 1.0) / (
            1 + (odds - 1) * _usual_share(early, arm, each)
        )
        surplus = early.kinds[each].surplus + math.log(evidence)
        early.kinds[each].surplus = min(max(surplus, 0.0), 2 * limit)
    is_rarer = early.kinds[kind].heard < early.kinds[1 - kind].heard
    # A surplus that outlasts the backlog is a real change.
    has_room = pending >= TUNING.smallest_backlog and flow.waiting < flow.most_pending
    return bool(early.kinds[kind].surplus > limit and is_rarer and has_room and not flow.is_noting)


@routine(inner=True)
def is_in_a_run(early: EarlyOutcomes, arm: int, kind: int, pending: int, corrects: bool) -> bool:
    """Count a final outcome that the filter hears, and say if it is one of a suspicious run."""
    flow: Flow = early.flow[0]
    if kind != flow.run_kind:
        flow.run_kind, flow.run_length, flow.run_chance, flow.run_backlog = kind, 0, 1.0, pending
    flow.run_length += 1
    if early.kinds[1 - kind].heard:
        flow.run_chance *= _usual_share(early, arm, kind)
    early.kinds[kind].heard += not corrects
    early.queues[arm, kind].heard += not corrects
    within = flow.run_backlog >= max(flow.run_length - 1, TUNING.smallest_backlog)
    flow.run_is_suspect = (within or corrects) and flow.run_chance < TUNING.improbable_run
    return flow.run_is_suspect


@routine(inner=True)
def is_a_default(flow: Flow, amount: float, backlog: int) -> bool:
    """After `is_in_a_run`: whether an amount repeats improbably, as one given by `expire` does."""
    repeats = amount == flow.last_amount
    if repeats:
        flow.repeat_chance *= (flow.repeats + 0.5) / (flow.amounts + 1)
        flow.repeat_room -= 1
    else:
        # A run that outlasts the backlog is a real change.
        flow.repeat_chance, flow.repeat_room = 1, backlog * (backlog >= TUNING.smallest_backlog)
    is_suspect = flow.repeat_room >= 0 and flow.repeat_chance < TUNING.improbable_run
    flow.last_amount, flow.amounts = amount, flow.amounts + 1
    flow.repeats += repeats and not is_suspect
    flow.run_is_suspect |= is_suspect
    return is_suspect


@kernel(inner=True)
def is_belied(flow: Flow) -> bool:
    is_long = TUNING.belying_run <= flow.run_length <= flow.run_backlog
    return bool(flow.is_noting and is_long and flow.run_chance < TUNING.improbable_run**2)


@routine(inner=True)
def end_notes(early: EarlyOutcomes, hears_again: bool) -> None:
    """With `hears_again` the filter has started afresh, and the noted outcomes wait their turn."""
    flow: Flow = early.flow[0]
    for kind in range(2 * flow.is_noting):
        early.kinds[kind].surplus = 0
        early.kinds[kind].heard *= not hears_again
        for arm in range(len(early.queues)):
            queue: Queue = early.queues[arm, kind]
            if hears_again:
                flow.waiting, queue.heard = flow.waiting + queue.count, 0
                flow.most_waiting, flow.run_kind = flow.waiting, -1
            else:
                queue.count = queue.rows = 0
    flow.is_noting = False


@routine(inner=True)
def keep(early: EarlyOutcomes, heard: Heard, features: Floats) -> int:
    """Return the case's row, for the caller to finish, or −1 if it is only counted."""
    flow: Flow = early.flow[0]
    kind = int(heard.value != 0)
    queue: Queue = early.queues[heard.arm, kind]
    flow.waiting, queue.count = flow.waiting + (not flow.is_noting), queue.count + 1
    flow.most_waiting = max(flow.most_waiting, flow.waiting)
    place, room = int(queue.rows), early.rows.shape[2]
    queue.rows, queue.is_sampled = min(place + 1, room), place == room
    if queue.is_sampled:
        # A reservoir sample, with multiples of the golden ratio for draws.
        place = int(queue.count * 0.6180339887498949 % 1 * queue.count)
    if place >= room:
        return -1
    row = early.rows[heard.arm, kind, place]
    row[VALUE], row[EXPERIENCE] = heard.value, heard.experience
    row[CASE_TYPE], row[POSITION] = heard.case_type, heard.position
    for feature in range(len(features)):
        row[FEATURES + feature] = features[feature]
    return place


@routine(inner=True)
def _move_last(rows: Floats, place: int, last: int) -> None:
    for number in range(rows.shape[1]):
        rows[place, number], rows[last, number] = rows[last, number], rows[place, number]


@routine(inner=True)
def drop_note(early: EarlyOutcomes, heard: Heard) -> None:
    """Of an outcome that is taken back."""
    kind = int(heard.value != 0)
    queue: Queue = early.queues[heard.arm, kind]
    rows = early.rows[heard.arm, kind]
    for place in range(queue.rows):
        if rows[place, VALUE] == heard.value and rows[place, EXPERIENCE] == heard.experience:
            queue.rows -= 1
            _move_last(rows, place, queue.rows)
            break
    queue.count = max(queue.count - 1, queue.rows) if queue.rows else 0


@routine(inner=True)
def count_due(queue: Queue, pending: int) -> int:
    """How many to let out after another outcome of the arm, which has `pending` yet to come."""
    queue.due += queue.count / (max(pending, 0) + 1)
    due = min(int(queue.due), queue.count)
    queue.due = queue.due - due if due < queue.count else 0
    return due


@routine(inner=True)
def let_out(early: EarlyOutcomes, arm: int, kind: int, in_order: bool) -> int:
    """The row of a case. Those `in_order` of experience keep pace with the cases that expire."""
    flow: Flow = early.flow[0]
    queue: Queue = early.queues[arm, kind]
    queue.count, flow.waiting = queue.count - 1, flow.waiting - 1
    flow.most_waiting *= flow.waiting > 0
    if queue.is_sampled or queue.count >= queue.rows:
        place: int = queue.count % queue.rows
        queue.rows *= queue.count > 0
        return place
    rows, last = early.rows[arm, kind], int(queue.rows) - 1
    first, queue.rows = last, last
    for place in range(last * in_order):
        first = place if rows[place, EXPERIENCE] < rows[first, EXPERIENCE] else first
    _move_last(rows, first, last)
    return last
