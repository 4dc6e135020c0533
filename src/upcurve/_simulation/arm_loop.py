"""The simulator's loop for a world of arms. It specialises on the policy's state alone."""

import math
from typing import NamedTuple

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile import hooks
from upcurve._engine.families import draw_outcome
from upcurve._engine.protocol import NO_ARM, SERIAL, PolicyRun
from upcurve._engine.samplers import uniform
from upcurve._engine.selection import pick
from upcurve._engine.steps import asking, choose, hear, next_case, take
from upcurve._engine.stream import Position, seek
from upcurve._simulation.delay_queue import (
    DelayQueue,
    begin_step,
    draw_estimate,
    enqueue_and_deliver,
    is_full,
)
from upcurve._simulation.track import Track, advance, note_step
from upcurve.curves._packed import mean_at
from upcurve.worlds._base import WorldArrays


class ArmTrialInputs(NamedTuple):
    """A trial's world, with the keys of its luck."""

    arrays: WorldArrays
    bonus: Floats
    """What each arm's bonus adds to its mean, in the outcome's own direction."""
    arm_keys: Integers
    case_type_key: int
    position: Position
    eligible: Booleans
    context: Floats


def run_arms(
    run: PolicyRun, inputs: ArmTrialInputs, queue: DelayQueue, track: Track, key: int, steps: int
) -> int:
    """Make up to `steps` decisions, summing their expected outcomes.

    Return how many are left because a refit is due, or `NO_ARM` on unusable scores.
    """
    arrays, position = inputs.arrays, inputs.position
    for done in range(steps):
        step, case_type = run.tally.clock[SERIAL], 0
        if not begin_step(run, queue, step):
            return steps - done
        if len(arrays.case_shares) > 1:
            seek(position, inputs.case_type_key, step)
            case_type = pick(arrays.case_shares, uniform(position))
        ask = asking(run.tally, inputs.eligible, case_type, inputs.context, math.nan)
        arm = choose(run, ask, key, step)[0]
        if arm == NO_ARM:
            return NO_ARM
        hooks.offered(run.state, inputs.eligible)
        case = next_case(run, arm, case_type, inputs.context[arm], True)
        take(run, case)

        mean = mean_at(arrays.curves, case_type * len(inputs.eligible) + arm, case.experience)
        parameter = arrays.parameters[arm]
        seek(position, inputs.arm_keys[arm], case.pull)
        outcome = draw_outcome(position, arrays.family, mean, parameter)
        if queue.delayed:
            estimate = draw_estimate(
                position, queue.accuracy, outcome, arrays.family, mean, parameter
            )
            enqueue_and_deliver(run, queue, step, case, outcome, estimate)
        else:
            hear(run, case, outcome, False, 1.0)

        note_step(track, step, arm, case_type, outcome, mean + inputs.bonus[arm])
        if advance(track, queue.waiting[0]) or is_full(queue.waiting, queue.pending):
            break
    return 0
