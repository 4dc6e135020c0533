"""Outcomes on their way to a simulated policy: a heap by the step at which each is due."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile import hooks
from upcurve._compile.decorators import kernel, routine, shared
from upcurve._engine.families import BERNOULLI, draw_outcome
from upcurve._engine.protocol import TIMED, Case, PolicyRun
from upcurve._engine.samplers import uniform
from upcurve._engine.steps import hear
from upcurve._engine.stream import Position, new_position, seek
from upcurve._simulation.delay import Delay

# The columns of a pending outcome. The case's features follow them.
_DUE, _STEP, _ARM, _PULL, _EXPERIENCE, _TYPE, _NEWCOMER, _MARK, _OUTCOME, _ESTIMATE = range(10)
_FEATURES = 10
_FIRST_ROOM = 1024
# A delay beyond any horizon.
_NEVER = 10**15


class Steps(NamedTuple):
    starts: Integers
    """The steps at which a schedule's delays begin; empty where the delay is drawn."""
    delays: Integers


class DelayQueue(NamedTuple):
    delayed: bool
    accuracy: float
    """NaN where there are no provisional values."""
    steps: Steps
    zeros: Steps
    per_unit: float
    silent: float
    """The outcome that is never reported, or NaN."""
    timed: bool
    """Whether policies are given each step's number as its time."""
    key: int
    position: Position
    pending: Floats
    waiting: Integers
    """One entry: the number of rows in use."""


def _steps_of(steps: object) -> Steps:
    starts, delays = np.empty(0), np.atleast_1d(steps if isinstance(steps, int | tuple) else _NEVER)
    if isinstance(steps, Mapping):
        starts, delays = np.array(sorted({0: 0, **steps}.items())).T
    return Steps(np.array(starts, np.int64), np.array(delays, np.int64))


def new_queue(delay: Delay | None, features: int, key: int) -> DelayQueue:
    delay = delay or Delay()
    steps = _steps_of(delay.steps)
    delayed = bool(steps.delays.any()) or delay._follows_outcomes
    return DelayQueue(
        delayed=delayed,
        accuracy=math.nan if delay.accuracy is None else float(delay.accuracy),
        steps=steps,
        zeros=_steps_of(delay.steps if delay.zeros is None else delay.zeros),
        per_unit=float(delay.per_unit),
        silent=math.nan if delay.default_outcome is None else float(delay.default_outcome),
        timed=delay._follows_outcomes,
        key=key,
        position=new_position(),
        pending=np.empty((_FIRST_ROOM if delayed else 1, _FEATURES + features)),
        waiting=np.zeros(1, np.int64),
    )


def with_room(queue: DelayQueue) -> DelayQueue:
    """The loops stop when the heap is full, so that it can grow here."""
    if not is_full(queue.waiting, queue.pending):
        return queue
    return queue._replace(pending=np.concatenate([queue.pending, np.empty_like(queue.pending)]))


@shared
def is_full(waiting: Integers, pending: Floats) -> bool:
    return bool(waiting[0] == len(pending))


@kernel
def _delay_at(queue: DelayQueue, step: int, outcome: float) -> int:
    starts, delays = queue.zeros if outcome == 0 else queue.steps
    if len(starts):
        period = len(starts) - 1
        while starts[period] > step:
            period -= 1
    else:
        seek(queue.position, queue.key, step)
        period = int(uniform(queue.position) * len(delays))
    if outcome == queue.silent:
        return _NEVER
    return int(delays[period] + min(queue.per_unit * abs(outcome), _NEVER))


@shared
def begin_step(run: PolicyRun, queue: DelayQueue, step: int) -> bool:
    """Give the policy the time, or return False if it must be refitted first."""
    at = float(step * queue.timed)
    hooks.stamp(run.state, at, TIMED * queue.timed)
    return not hooks.is_due(run.state, at, True)


@kernel
def _swap_if_earlier(pending: Floats, lower: int, upper: int) -> bool:
    earlier = _is_earlier(pending, lower, upper)
    if earlier:
        _swap(pending, lower, upper)
    return earlier


@kernel
def _is_earlier(pending: Floats, one: int, other: int) -> bool:
    gap = pending[one, _DUE] - pending[other, _DUE]
    return bool(gap < 0 or (gap == 0 and pending[one, _STEP] < pending[other, _STEP]))


@kernel
def _swap(pending: Floats, one: int, other: int) -> None:
    for column in range(pending.shape[1]):
        pending[one, column], pending[other, column] = pending[other, column], pending[one, column]


@routine
def _push(
    queue: DelayQueue, step: int, due: int, case: Case, outcome: float, estimate: float
) -> None:
    place = queue.waiting[0]
    queue.waiting[0] += 1
    row = queue.pending[place]
    row[_DUE], row[_STEP], row[_ARM], row[_PULL] = due, step, case.arm, case.pull
    row[_EXPERIENCE], row[_TYPE] = case.experience, case.case_type
    row[_NEWCOMER], row[_MARK] = case.newcomer, case.mark
    row[_OUTCOME], row[_ESTIMATE] = outcome, estimate
    for feature in range(len(case.features)):
        row[_FEATURES + feature] = case.features[feature]
    while place and _swap_if_earlier(queue.pending, place, (place - 1) // 2):
        place = (place - 1) // 2


@routine
def _pop(pending: Floats, waiting: Integers) -> int:
    """Move the earliest outcome just past the heap's end, and return its row."""
    waiting[0] -= 1
    last, child = int(waiting[0]), 1
    _swap(pending, 0, last)
    while child < last:
        child += child + 1 < last and _is_earlier(pending, child + 1, child)
        if not _swap_if_earlier(pending, child, (child - 1) // 2):
            break
        child = 2 * child + 1
    return last


@routine
def draw_estimate(
    position: Position, accuracy: float, outcome: float, family: int, mean: float, parameter: float
) -> float:
    """A provisional value, or NaN where there are none."""
    if math.isnan(accuracy):
        return math.nan
    if uniform(position) < accuracy:
        return outcome
    return 1 - outcome if family == BERNOULLI else draw_outcome(position, family, mean, parameter)


@shared
def enqueue(queue: DelayQueue, step: int, case: Case, outcome: float, estimate: float) -> float:
    """Queue an outcome. Return its provisional value, or NaN if it has none or is due at once."""
    delay = _delay_at(queue, step, outcome)
    if delay == 0:
        estimate = math.nan
    _push(queue, step, step + delay, case, outcome, estimate)
    return estimate


@shared
def has_due(queue: DelayQueue, step: int) -> bool:
    return bool(queue.waiting[0] > 0 and queue.pending[0, _DUE] <= step)


@shared
def pop_due(queue: DelayQueue) -> tuple[int, Case, float, float]:
    """The earliest outcome: the step that made it, its case, its value and its provisional one."""
    row = queue.pending[_pop(queue.pending, queue.waiting)]
    case = Case(
        int(row[_ARM]),
        int(row[_PULL]),
        row[_EXPERIENCE],
        int(row[_TYPE]),
        row[_FEATURES:],
        row[_NEWCOMER] != 0,
        int(row[_MARK]),
        0,
    )
    return int(row[_STEP]), case, row[_OUTCOME], row[_ESTIMATE]


@shared(inline=False)
def _tell(run: PolicyRun, case: Case, outcome: float, provisional: bool, weight: float) -> None:
    hear(run, case, outcome, provisional, weight)


@shared(inline=False)
def enqueue_and_deliver(
    run: PolicyRun, queue: DelayQueue, step: int, case: Case, outcome: float, estimate: float
) -> None:
    """Queue this step's outcome, and deliver all that are due. `estimate` is NaN for none."""
    estimate = enqueue(queue, step, case, outcome, estimate)
    if not math.isnan(estimate):
        _tell(run, case, estimate, True, 1.0)
    while has_due(queue, step):
        _, due, final, provisional = pop_due(queue)
        if not math.isnan(provisional):
            _tell(run, due, provisional, True, -1.0)
        _tell(run, due, final, False, 1.0)
