"""The simulator's loop for cases that differ: features, eligibility, segments and leaving."""

import math
from typing import NamedTuple

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile import hooks
from upcurve._compile.decorators import kernel, routine, shared
from upcurve._engine.families import draw_outcome
from upcurve._engine.pool import load_segment, store_segment
from upcurve._engine.protocol import NO_ARM, SERIAL, Case, PolicyRun, Tally
from upcurve._engine.samplers import uniform
from upcurve._engine.steps import asking, choose, hear, next_case, score_all, take
from upcurve._engine.stream import Position, seek
from upcurve._simulation.delay_queue import (
    DelayQueue,
    begin_step,
    draw_estimate,
    enqueue,
    has_due,
    is_full,
    pop_due,
)
from upcurve._simulation.track import DONE, Track, advance, note_step
from upcurve.curves._packed import mean_at
from upcurve.worlds._cases import CaseArrays

STAYING = -1


class Pool(NamedTuple):
    """The segments of a policy that pools them. For any other there are no rows."""

    rows: Floats
    keys: Integers
    """Of each segment's random draws."""
    own: Floats
    """The state's own array, not a copy."""
    in_hand: Integers


class CaseTrialInputs(NamedTuple):
    """A trial's turns, the key of its luck, and what one policy has made of them so far."""

    cases: CaseArrays
    outcome_key: int
    position: Position
    eligible: Booleans
    context: Floats
    """The turn's features if the policy takes them; for the oracle, what each arm is worth."""
    is_oracle: bool
    sign: float
    pool: Pool
    load: Integers
    """Each arm's cases today."""
    pulls: Integers
    """Of all segments together."""
    decisions: Integers
    """One entry: the number made."""
    segment_of: Integers
    """For each decision."""
    left_after: Integers
    """For each segment, its last decision, or `STAYING`."""
    matched: Integers
    """Where shifts are matched, each turn's arm; −1 until its shift has been."""


@kernel
def _mean(cases: CaseArrays, turn: int, arm: int) -> float:
    practised = mean_at(cases.curves, arm, cases.practice[cases.segment[turn], arm])
    return float(cases.levels[cases.row[turn], arm] * cases.scale[turn] * practised)


@kernel
def _risk(cases: CaseArrays, turn: int, arm: int) -> float:
    """The chance of leaving after an outcome of 0."""
    if not len(cases.leaving.risks):
        return 0.0
    segment = cases.segment[turn]
    worn = 1 + cases.leaving.growth * cases.practice[segment, arm]
    return float(min(cases.leaving.risks[segment, arm] * worn, 1.0))


@routine
def _present(inputs: CaseTrialInputs, turn: int) -> None:
    """Set out the turn's eligible arms and its context."""
    cases, shifts, load = inputs.cases, inputs.cases.shifts, inputs.load
    day, arms, anyone = turn // shifts.day_length, len(load), False
    if turn % shifts.day_length == 0:
        for arm in range(arms):
            load[arm] = 0
            cases.practice[cases.segment[turn], arm] *= shifts.retained[day, arm]
    for arm in range(arms):
        inputs.eligible[arm] = shifts.present[day, arm] and load[arm] < shifts.daily_cap
        anyone |= inputs.eligible[arm]
    for arm in range(0 if anyone else arms):
        inputs.eligible[arm], load[arm] = shifts.present[day, arm], 0
    _set_context(inputs, turn)


@routine
def _set_context(inputs: CaseTrialInputs, turn: int) -> None:
    row, cases = inputs.context[0], inputs.cases
    for place in range(len(row)):
        row[place] = (
            _worth(inputs, turn, place) if inputs.is_oracle else cases.features[turn, place]
        )


@kernel
def _worth(inputs: CaseTrialInputs, turn: int, arm: int) -> float:
    mean, risk = _mean(inputs.cases, turn, arm), _risk(inputs.cases, turn, arm)
    lost = (1 - mean) * risk * inputs.cases.leaving.stakes[turn] if risk else 0.0
    return float(inputs.sign * mean - lost)


@routine
def _serve(inputs: CaseTrialInputs, turn: int, arm: int) -> tuple[float, float]:
    """The world's side of a case: its mean and its outcome."""
    cases, position, segment = inputs.cases, inputs.position, inputs.cases.segment[turn]
    mean, step = _mean(cases, turn, arm), inputs.decisions[0]
    seek(position, inputs.outcome_key, turn)
    leaves = uniform(position) < _risk(cases, turn, arm)
    outcome = draw_outcome(position, cases.family, mean, cases.parameter)
    if leaves and outcome == 0:
        inputs.left_after[segment] = step
    cases.practice[segment, arm] += 1
    inputs.load[arm] += 1
    inputs.pulls[arm] += 1
    inputs.segment_of[step] = segment
    inputs.decisions[0] += 1
    return mean, outcome


@routine
def _take_in_hand(pool: Pool, tally: Tally, segment: int) -> None:
    if len(pool.rows) and segment != pool.in_hand[0]:
        store_segment(tally, pool.own, pool.rows[pool.in_hand[0]])
        load_segment(tally, pool.own, pool.rows[segment])
        pool.in_hand[0] = segment


@shared(inline=False)
def _tell(
    run: PolicyRun, case: Case, outcome: float, provisional: bool, weight: float, left: bool
) -> None:
    hear(run, case, outcome, provisional, weight)
    if left:
        hooks.leave(run.state, case, outcome, weight)


@shared
def _deliver(run: PolicyRun, inputs: CaseTrialInputs, queue: DelayQueue, step: int) -> None:
    while has_due(queue, step):
        made_at, case, outcome, estimate = pop_due(queue)
        segment = inputs.segment_of[made_at]
        _take_in_hand(inputs.pool, run.tally, segment)
        if not math.isnan(estimate):
            _tell(run, case, estimate, True, -1.0, False)
        _tell(run, case, outcome, False, 1.0, inputs.left_after[segment] == made_at)


def score_turns(run: PolicyRun, inputs: CaseTrialInputs, key: int, first: int, out: Floats) -> None:
    """A row for each turn from the `first`."""
    inputs.eligible[:] = True
    for row in range(len(out)):
        _set_context(inputs, first + row)
        ask = asking(run.tally, inputs.eligible, 0, inputs.context, math.nan)
        score_all(run, ask, key, first + row, out[row])


def run_cases(
    run: PolicyRun, inputs: CaseTrialInputs, queue: DelayQueue, track: Track, key: int, steps: int
) -> int:
    """Play up to `steps` turns, summing their expected outcomes.

    Return how many are left because a refit or a matching is due, or `NO_ARM` on unusable scores.
    """
    cases, pool = inputs.cases, inputs.pool
    for done in range(steps):
        turn, step = track.counters[DONE], inputs.decisions[0]
        segment = cases.segment[turn]
        if inputs.left_after[segment] == STAYING:
            if not begin_step(run, queue, step) or (
                len(inputs.matched) and inputs.matched[turn] < 0
            ):
                return steps - done
            _present(inputs, turn)
            _take_in_hand(pool, run.tally, segment)
            ask = asking(run.tally, inputs.eligible, 0, inputs.context, math.nan)
            own_key = pool.keys[segment] if len(pool.keys) else key
            if len(inputs.matched):
                arm = inputs.matched[turn]
                ask.eligible[:] = True
            else:
                arm = choose(run, ask, own_key, run.tally.clock[SERIAL])[0]
            if arm == NO_ARM:
                return NO_ARM
            hooks.offered(run.state, inputs.eligible)
            case = next_case(run, arm, 0, inputs.context[0], True)
            take(run, case)

            mean, outcome = _serve(inputs, turn, arm)
            if queue.delayed:
                estimate = draw_estimate(
                    inputs.position, queue.accuracy, outcome, cases.family, mean, cases.parameter
                )
                estimate = enqueue(queue, step, case, outcome, estimate)
                if not math.isnan(estimate):
                    _tell(run, case, estimate, True, 1.0, False)
                _deliver(run, inputs, queue, step)
            else:
                _tell(run, case, outcome, False, 1.0, inputs.left_after[segment] == step)
            note_step(track, step, arm, 0, outcome, mean)
        if advance(track, queue.waiting[0]) or is_full(queue.waiting, queue.pending):
            break
    return 0
