"""Who leaves, and after what: a regression on the arm, the case, the outcome and the person.

News of leaving follows its outcome, so each outcome is held until the next, and then counts as a
stay. Until someone leaves, stays are only counted.
"""

import math

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import separate
from upcurve._model.online.bank import CALENDAR, HYPOTHESES
from upcurve._model.online.case_model import Leavers
from upcurve._model.online.likelihoods import BINARY
from upcurve._model.online.records import Records
from upcurve._model.online.regression import Design, Evidence, Regression, reset, update


@kernel(inner=True)
def copy_case(source: Evidence, target: Evidence) -> None:
    target.arm, target.experience, target.age = source.arm, source.experience, source.age
    target.weight, target.revises, target.judges = source.weight, source.revises, source.judges
    target.first_extra, target.second_extra = source.first_extra, source.second_extra
    target.is_provisional, target.waits = source.is_provisional, False
    target.in_a_run = False
    target.offset = target.offset_variance = target.offset_share = 0
    target.rival = target.usual_effect = math.nan


@kernel(inner=True)
def note_absence(leavers: Leavers, own: Floats, weight: float) -> None:
    """The segment in hand has left, or with a `weight` of −1 has not after all."""
    if len(own):
        own[-1] = max(own[-1] + weight, 0.0)
    elif leavers.are_one_segment:
        leavers.absences = max(leavers.absences + weight, 0.0)


@kernel(inner=True)
def note_presence(leavers: Leavers, own: Floats) -> None:
    """The segment in hand has a new case, so it has come back if it had left."""
    leavers.returns += own[-1] if len(own) else leavers.absences
    leavers.absences = 0
    if len(own):
        own[-1] = 0


@kernel(inner=True)
def share_lost(leavers: Leavers, own: Floats) -> float:
    """The share of departures that are for good: all, until someone has come back.

    The segment in hand is back now. The prior fades, or over a long horizon it alone would outweigh
    the outcomes.
    """
    returns = leavers.returns + (own[-1] if len(own) else leavers.absences)
    prior = 1 / (1 + returns)
    return float((max(leavers.count - returns, 0.0) + prior) / (leavers.count + prior))


@routine(inner=True)
def _begin(model: Regression, stays: float) -> None:
    reset(model, BINARY, 0.0, 1.0, 0.0)
    for h in range(HYPOTHESES):
        model.bank.means[CALENDAR, h] = math.log(2 * stays + 2)
        model.bank.covariances[0, h] = 1


@separate
def settle_held(
    model: Regression,
    design: Design,
    features: Integers,
    leavers: Records,
    held: Records,
    columns: Floats,
    used: int,
    left: bool,
) -> None:
    """Count the outcome that is held, if one is. The regression is of staying."""
    own: Leavers = leavers[0]
    if not own.is_held:
        return
    own.is_held = False
    if left and model.links[0].unit == 0:
        _begin(model, own.stays)
    own.count += left * math.copysign(1.0, held[0].weight)
    if model.links[0].unit == 0:
        own.stays = max(own.stays + math.copysign(1.0, held[0].weight), 0.0)
        return
    copy_case(held[0], design.evidence[0])
    design.evidence[0].seen, design.used[0] = not left, used
    for column in range(used):
        design.columns[column] = columns[column]
    update(model, design, features)
