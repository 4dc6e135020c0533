"""The simulator's loop for a world of arms. It specialises on the policy's state alone."""

import math
from typing import NamedTuple

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.decorators import routine
from upcurve._engine.families import BERNOULLI, draw_outcome
from upcurve._engine.protocol import SERIAL, PolicyRun
from upcurve._engine.samplers import uniform
from upcurve._engine.selection import pick
from upcurve._engine.steps import NO_ARM, asking, choose, hear, next_case, take
from upcurve._engine.stream import Position, seek
from upcurve._simulation.delay_queue import Mail, is_full, send
from upcurve._simulation.track import Track, advance, note_step
from upcurve.curves._packed import mean_at
from upcurve.worlds._base import Ground


class ArmStage(NamedTuple):
    """A trial's world, with the keys of its luck."""

    ground: Ground
    bonus: Floats
    """What each arm's bonus adds to its mean, in the outcome's own direction."""
    arm_keys: Integers
    case_type_key: int
    position: Position
    eligible: Booleans
    context: Floats


@routine
def _estimate(
    position: Position, accuracy: float, outcome: float, family: int, mean: float, parameter: float
) -> float:
    if math.isnan(accuracy):
        return math.nan
    if uniform(position) < accuracy:
        return outcome
    return 1 - outcome if family == BERNOULLI else draw_outcome(position, family, mean, parameter)


def run_arms(
    run: PolicyRun, stage: ArmStage, mail: Mail, track: Track, key: int, steps: int
) -> bool:
    """Make up to `steps` decisions, summing their expected outcomes; False on unusable scores."""
    ground, position = stage.ground, stage.position
    for _ in range(steps):
        step, case_type = run.tally.clock[SERIAL], 0
        if len(ground.case_shares) > 1:
            seek(position, stage.case_type_key, step)
            case_type = pick(ground.case_shares, uniform(position))
        ask = asking(run.tally, stage.eligible, case_type, stage.context, math.nan)
        arm = choose(run, ask, key, step)[0]
        if arm == NO_ARM:
            return False
        case = next_case(run, arm, case_type, stage.context[arm], True)
        take(run, case)

        mean = mean_at(ground.curves, case_type * len(stage.eligible) + arm, case.experience)
        parameter = ground.parameters[arm]
        seek(position, stage.arm_keys[arm], case.pull)
        outcome = draw_outcome(position, ground.family, mean, parameter)
        if mail.delayed:
            estimate = _estimate(position, mail.accuracy, outcome, ground.family, mean, parameter)
            send(run, mail, step, case, outcome, estimate)
        else:
            hear(run, case, outcome, False, 1.0)

        note_step(track, step, arm, case_type, outcome, mean + stage.bonus[arm])
        if advance(track, mail.waiting[0]) or is_full(mail.waiting, mail.letters):
            break
    return True
