"""Outcomes on their way to a simulated policy: a heap by the step at which each is due."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel, routine, shared
from upcurve._engine.protocol import Case, PolicyRun
from upcurve._engine.samplers import uniform
from upcurve._engine.steps import hear
from upcurve._engine.stream import Position, new_position, seek
from upcurve._simulation.delay import Delay

# A letter's columns. The case's features follow them.
_DUE, _STEP, _ARM, _PULL, _EXPERIENCE, _TYPE, _NEWCOMER, _MARK, _OUTCOME, _ESTIMATE = range(10)
_FEATURES = 10
_FIRST_ROOM = 1024


class Mail(NamedTuple):
    delayed: bool
    accuracy: float
    """NaN where there are no provisional values."""
    starts: Integers
    """The steps at which a schedule's delays begin; empty where the delay is drawn."""
    delays: Integers
    key: int
    position: Position
    letters: Floats
    waiting: Integers
    """One entry: the number of letters."""


def new_mail(delay: Delay | None, features: int, key: int) -> Mail:
    steps = 0 if delay is None else delay.steps
    starts, delays = np.empty(0), np.atleast_1d(steps if isinstance(steps, int | tuple) else 0)
    if isinstance(steps, Mapping):
        starts, delays = np.array(sorted({0: 0, **steps}.items())).T
    delayed = bool(delays.any())
    return Mail(
        delayed=delayed,
        accuracy=math.nan if delay is None or delay.accuracy is None else float(delay.accuracy),
        starts=np.array(starts, np.int64),
        delays=np.array(delays, np.int64),
        key=key,
        position=new_position(),
        letters=np.empty((_FIRST_ROOM if delayed else 1, _FEATURES + features)),
        waiting=np.zeros(1, np.int64),
    )


def with_room(mail: Mail) -> Mail:
    """The loops stop when the heap is full, so that it can grow here."""
    if not is_full(mail.waiting, mail.letters):
        return mail
    return mail._replace(letters=np.concatenate([mail.letters, np.empty_like(mail.letters)]))


@shared
def is_full(waiting: Integers, letters: Floats) -> bool:
    return bool(waiting[0] == len(letters))


@kernel
def _delay_at(mail: Mail, step: int) -> int:
    if len(mail.starts):
        period = len(mail.starts) - 1
        while mail.starts[period] > step:
            period -= 1
    else:
        seek(mail.position, mail.key, step)
        period = int(uniform(mail.position) * len(mail.delays))
    return int(mail.delays[period])


@kernel
def _swap_if_earlier(letters: Floats, lower: int, upper: int) -> bool:
    earlier = _is_earlier(letters, lower, upper)
    if earlier:
        _swap(letters, lower, upper)
    return earlier


@kernel
def _is_earlier(letters: Floats, one: int, other: int) -> bool:
    gap = letters[one, _DUE] - letters[other, _DUE]
    return bool(gap < 0 or (gap == 0 and letters[one, _STEP] < letters[other, _STEP]))


@kernel
def _swap(letters: Floats, one: int, other: int) -> None:
    for column in range(letters.shape[1]):
        letters[one, column], letters[other, column] = letters[other, column], letters[one, column]


@routine
def _post(mail: Mail, step: int, due: int, case: Case, outcome: float, estimate: float) -> None:
    place = mail.waiting[0]
    mail.waiting[0] += 1
    letter = mail.letters[place]
    letter[_DUE], letter[_STEP], letter[_ARM], letter[_PULL] = due, step, case.arm, case.pull
    letter[_EXPERIENCE], letter[_TYPE] = case.experience, case.case_type
    letter[_NEWCOMER], letter[_MARK] = case.newcomer, case.mark
    letter[_OUTCOME], letter[_ESTIMATE] = outcome, estimate
    for feature in range(len(case.features)):
        letter[_FEATURES + feature] = case.features[feature]
    while place and _swap_if_earlier(mail.letters, place, (place - 1) // 2):
        place = (place - 1) // 2


@routine
def _pop(letters: Floats, waiting: Integers) -> int:
    """Move the earliest letter just past the heap's end, and return its row."""
    waiting[0] -= 1
    last, child = int(waiting[0]), 1
    _swap(letters, 0, last)
    while child < last:
        child += child + 1 < last and _is_earlier(letters, child + 1, child)
        if not _swap_if_earlier(letters, child, (child - 1) // 2):
            break
        child = 2 * child + 1
    return last


@shared
def _case_in(letter: Floats, features: int) -> Case:
    return Case(
        int(letter[_ARM]),
        int(letter[_PULL]),
        letter[_EXPERIENCE],
        int(letter[_TYPE]),
        letter[_FEATURES : _FEATURES + features],
        letter[_NEWCOMER] != 0,
        int(letter[_MARK]),
    )


@shared(inline=False)
def _tell(run: PolicyRun, case: Case, outcome: float, provisional: bool, weight: float) -> None:
    hear(run, case, outcome, provisional, weight)


@shared(inline=False)
def send(
    run: PolicyRun, mail: Mail, step: int, case: Case, outcome: float, estimate: float
) -> None:
    """Post this step's outcome, and deliver all that are due. `estimate` is NaN for none."""
    delay = _delay_at(mail, step)
    if delay == 0:
        estimate = math.nan
    _post(mail, step, step + delay, case, outcome, estimate)
    if not math.isnan(estimate):
        _tell(run, case, estimate, True, 1.0)
    while mail.waiting[0] and mail.letters[0, _DUE] <= step:
        letter = mail.letters[_pop(mail.letters, mail.waiting)]
        due = _case_in(letter, len(case.features))
        if not math.isnan(letter[_ESTIMATE]):
            _tell(run, due, letter[_ESTIMATE], True, -1.0)
        _tell(run, due, letter[_OUTCOME], False, 1.0)
