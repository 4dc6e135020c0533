"""Giving an outcome to the regressions, or taking it back."""

import math

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import separate
from upcurve._model.online import early_outcomes as early
from upcurve._model.online.amounts import choose_link, note_size, value_of_mean
from upcurve._model.online.bank import between_knots
from upcurve._model.online.case_columns import lay_case
from upcurve._model.online.case_model import CaseModel, Status, Usual
from upcurve._model.online.forecast import height_at
from upcurve._model.online.gauge import TWO_PARTS
from upcurve._model.online.leaving import copy_case, settle_held
from upcurve._model.online.likelihoods import BINARY, LOG_NORMAL, to_value
from upcurve._model.online.own_effects import CONSTANT
from upcurve._model.online.records import Heard
from upcurve._model.online.regression import Evidence, doubt_drift, reset, update
from upcurve._model.online.tastes import absorb_taste, factorise, taste
from upcurve._model.priors import TUNING

# The cases over which the usual case is averaged: an arm's own, and everyone's.
_ARM_MEMORY, _MEMORY = 100.0, 1000.0


@separate
def start_regression(model: CaseModel) -> None:
    fitted = model.fitted
    reading = fitted.gauge.readings[0]
    choose_link(fitted.outcome, fitted.status[0], reading, model.prior_means, fitted.priors)


@kernel(inner=True)
def lay_features(model: CaseModel, features: Floats) -> None:
    for place in range(len(model.cache.features)):
        model.cache.features[place] = features[place]


@routine(inner=True)
def _classify(status: Status, heard: Heard, given: Evidence, sd: float) -> None:
    """A value that replaces another comes straight after that one is taken back."""
    replaces = status.withdrawn_arm == heard.arm and status.withdrawn_pull == heard.pull
    is_first_final = not heard.provisional and not (replaces and status.withdrawn_was_final)
    given.revises, given.judges = replaces or heard.weight < 0, False
    given.is_provisional = heard.provisional or (replaces and not status.withdrawn_was_final)
    status.withdrawn_arm = heard.arm if heard.weight < 0 else -1
    status.withdrawn_pull, status.withdrawn_was_final = heard.pull, not heard.provisional
    if heard.weight < 0:
        status.withdrawn_seen = given.seen
        status.provisional -= heard.provisional
        return
    status.provisional += heard.provisional
    status.cases += not replaces
    status.recently_provisional = max(
        status.provisional, status.recently_provisional - (not replaces)
    )
    if is_first_final and replaces:
        status.replaced = min(status.replaced + 1, max(_MEMORY, status.recently_provisional))
        change = (given.seen - status.withdrawn_seen) / sd
        status.bias += (change - status.bias) / status.replaced
        status.change += (abs(change) - status.change) / status.replaced
    # While many values stand in that are all too low, as "no click yet" is, any hypothesis that
    # expects a change would seem right.
    standing_in = status.recently_provisional / min(max(status.cases, 1.0), 10 * _MEMORY)
    fair = TUNING.fair_bias * min(2 * status.change, 1.0)
    status.is_biased = standing_in * abs(status.bias) > fair
    given.judges = is_first_final and not status.is_biased


@kernel(inner=True)
def usual_effect(status: Status, usual: Usual) -> float:
    return usual.effect if usual.cases else status.usual_effect


@kernel(inner=True)
def settle_leaving(model: CaseModel, left: bool) -> None:
    fitted = model.fitted
    columns = fitted.encoder.fitted
    settle_held(
        fitted.leaving,
        model.cache.design,
        columns.feature,
        fitted.leavers,
        fitted.held,
        fitted.held_columns,
        CONSTANT + columns.used[0],
        left,
    )


@separate
def hear_outcome(model: CaseModel, own: Floats) -> None:
    """Hear `cache.heard`, after `lay_features`. `own` holds the tastes of its segment."""
    heard: Heard = model.cache.heard[0]
    fitted, design, work = model.fitted, model.cache.design, model.cache.taste_work
    status: Status = fitted.status[0]
    given: Evidence = design.evidence[0]
    link, features = fitted.outcome.links[0], fitted.encoder.fitted.feature
    two_parts, arm = fitted.gauge.readings[0].mode == TWO_PARTS, heard.arm
    if fitted.leavers[0].is_held:
        settle_leaving(model, False)
    given.weight = heard.weight
    if two_parts:
        given.seen = (heard.value != 0) == (status.sign * _direction(model, heard.value) > 0)
    elif link.kind == BINARY:
        signal, seen = 2 * heard.accuracy - 1, heard.value if status.sign > 0 else 1 - heard.value
        given.seen = 0.5 + (seen - 0.5) / signal if signal else 0.5
        given.weight *= signal * signal
    else:
        given.seen = to_value(link, heard.value)
    _classify(status, heard, given, 0.5 if link.kind == BINARY else math.sqrt(link.noise))
    is_news = not given.revises
    kind = heard.case_type
    lay_case(fitted.encoder, design, model.cache.row, model.cache.features, kind, is_news)

    given.arm, given.experience, given.age = arm, heard.experience, heard.age
    given.offset, given.offset_variance = status.sign * heard.offset, 0
    _lay_position(given, heard.position)
    status.adjusts |= heard.position > 0
    usual: Usual = fitted.usual[kind, arm]
    given.usual_effect = usual_effect(status, usual) if status.adjusts else math.nan
    given.rival = math.nan
    takes_turns = link.kind == BINARY and is_news and not heard.provisional
    given.waits = takes_turns and early.must_wait(fitted.early, given.seen, heard.pending)
    # The curves have heard the outcomes that wait, so they cannot be compared while many do.
    many_wait = fitted.early.run[0].most_waiting > TUNING.fair_bias * status.cases
    if not (math.isnan(heard.curve_mean) or two_parts or many_wait):
        given.rival = value_of_mean(link, status.sign, heard.curve_mean) + given.offset
    if len(fitted.priors):
        knot, share = between_knots(fitted.outcome.bank.curve, heard.experience)
        given.offset += height_at(fitted.priors[arm], knot, share)
    met, liking = 0, 0.0
    if len(own):
        met = factorise(fitted.tastes, work, own)
        liking, given.offset_variance = taste(fitted.tastes, work, own, met, arm)
        given.offset += liking
    update(fitted.outcome, design, features)
    if len(own):
        absorb_taste(fitted.tastes, work, own, met, arm, given.slope, given.curvature, is_news)
        if heard.weight < 0:
            # Leaving was told of the taste as it stood before this outcome.
            met = factorise(fitted.tastes, work, own)
            liking = taste(fitted.tastes, work, own, met, arm)[0]
    if given.waits:
        early.keep(fitted.early, heard, given, model.cache.features)
        takes_turns = False

    if not (given.judges or heard.provisional) and given.revises and status.provisional > 0:
        doubt_drift(fitted.outcome)
    if given.revises and len(fitted.outcome.own.spreads):
        # Revisions can move an arm's own effects far, and no new case brings the usual along.
        moved = 0.0
        for column in range(design.used[0]):
            moved += given.slope * design.work[0, column] * fitted.usual_columns[column]
        for each in range(len(fitted.usual)):
            fitted.usual[each, arm].effect += moved
    if is_news:
        usual.cases, status.rows = min(usual.cases + 1, _ARM_MEMORY), min(status.rows + 1, _MEMORY)
        usual.effect += (given.case_effect - usual.effect) / usual.cases
        gap = given.case_effect - status.usual_effect
        status.usual_effect += gap / status.rows
        status.effect_variance += (gap * gap - status.effect_variance) / status.rows
    for column in range(design.used[0]):
        fitted.held_columns[column] = value = design.columns[column]
        if is_news:
            fitted.usual_columns[column] += (value - fitted.usual_columns[column]) / status.rows
    held: Evidence = fitted.held[0]
    copy_case(given, held)
    held.weight, held.second_extra, fitted.leavers[0].is_held = heard.weight, liking / 4, True
    held.first_extra = satisfaction(link.kind, given.seen)
    if two_parts and heard.value * status.direction > 0:
        copy_case(given, given)
        given.seen, given.is_provisional = to_value(fitted.size.links[0], heard.value), False
        update(fitted.size, design, features)
        note_size(fitted.size.links[0], fitted.sizes[arm], given)
    if heard.weight < 0:
        settle_leaving(model, fitted.leavers[0].takes_back_a_leaver)
        fitted.leavers[0].takes_back_a_leaver = False
    if takes_turns and fitted.early.run[0].waiting:
        for each in range(len(fitted.early.queues)):
            if each == arm or heard.pending <= 0:
                hear_early_outcomes(model, each, min(heard.arm_pending, heard.pending))


@kernel(inner=True)
def _lay_position(given: Evidence, position: float) -> None:
    given.first_extra, given.second_extra = position > 0, math.log(max(position, 1))


@separate
def hear_early_outcomes(model: CaseModel, arm: int, pending: int) -> None:
    """Those whose turn has come. The segments' tastes have heard them already."""
    fitted, cache = model.fitted, model.cache
    given: Evidence = cache.design.evidence[0]
    for _ in range(early.count_due(fitted.early, arm, pending)):
        row = fitted.early.rows[arm, early.let_out(fitted.early, arm, not fitted.outcome.pooled)]
        lay_features(model, row[early.FEATURES :])
        kind = int(row[early.CASE_TYPE])
        lay_case(fitted.encoder, cache.design, cache.row, cache.features, kind, False)
        _lay_position(given, row[early.POSITION])
        given.arm, given.experience = arm, row[early.EXPERIENCE]
        if fitted.early.queues[arm].is_sampled and not fitted.outcome.pooled:
            # A sample's few experiences, each repeated, would look like bumps in the curve.
            given.experience = cache.heard[0].experience
        given.offset, given.offset_variance = row[early.OFFSET], row[early.OFFSET_VARIANCE]
        given.seen, given.weight = fitted.early.run[0].waiting_value, 1
        given.rival = given.usual_effect = math.nan
        update(fitted.outcome, cache.design, fitted.encoder.fitted.feature)


@kernel(inner=True)
def satisfaction(kind: int, seen: float) -> float:
    """An outcome as a cause of leaving: a step of 1 from a failure to a success."""
    return min(max(seen if kind == BINARY else seen / 4, -1.0), 1.0)


@kernel(inner=True)
def _direction(model: CaseModel, value: float) -> float:
    """The first amount starts the regression of sizes. Until then they are taken to be positive."""
    fitted = model.fitted
    status, reading = fitted.status[0], fitted.gauge.readings[0]
    if not status.direction and value * reading.centre > 0:
        status.direction = math.copysign(1.0, value)
        unit = status.sign * status.direction * TUNING.size_unit
        reset(fitted.size, LOG_NORMAL, value, unit, 1 / TUNING.size_unit**2)
        for arm in range(len(fitted.sizes)):
            fitted.sizes[arm].count = fitted.sizes[arm].excess = 0
        if status.direction < 0:
            reset(fitted.outcome, BINARY, 0.0, 1.0, 0.0)
            fitted.outcome.progress[0].rival = 0
    return float(status.direction or 1.0)
