"""Giving an outcome to the regressions, or taking it back."""

import math

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import separate
from upcurve._model.online import early_outcomes as early
from upcurve._model.online.amounts import choose_link, note_size, value_of_mean
from upcurve._model.online.arrival import classify, note_lateness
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
from upcurve._model.online.tastes import absorb_taste, factorise, known_share, taste
from upcurve._model.priors import TUNING

# The cases over which the usual case is averaged: an arm's own, and everyone's.
_ARM_MEMORY, _MEMORY = 100.0, 1000.0


@separate
def start_regression(model: CaseModel) -> None:
    fitted = model.fitted
    reading = fitted.gauge.readings[0]
    choose_link(fitted.outcome, fitted.status[0], reading, model.prior_means, fitted.priors)
    if reading.mode == TWO_PARTS and fitted.status[0].cases:
        early.end_notes(fitted.early, True)


@kernel(inner=True)
def lay_features(model: CaseModel, features: Floats) -> None:
    for place in range(len(model.cache.features)):
        model.cache.features[place] = features[place]


@kernel(inner=True)
def usual_effect(status: Status, usual: Usual) -> float:
    return usual.effect if usual.cases else status.usual_effect


@kernel(inner=True)
def settle_leaving(model: CaseModel, left: bool) -> None:
    fitted = model.fitted
    columns, held = fitted.encoder.fitted, fitted.held[0]
    if fitted.leavers[0].is_held:
        fitted.departures[held.arm, int(left)] += math.copysign(1.0, held.weight)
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
    given.seen, given.weight = _seen(model, heard.value), heard.weight
    if status.binary:
        signal = 2 * heard.accuracy - 1
        given.seen = 0.5 + (given.seen - 0.5) / signal if signal else 0.5
        given.weight *= signal * signal
    classify(status, heard, given, 0.5 if link.kind == BINARY else math.sqrt(link.noise))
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
    # The curves have heard the outcomes that wait, so they cannot be compared while many do.
    many_wait = fitted.early.flow[0].most_waiting > TUNING.fair_bias * status.cases
    if not (math.isnan(heard.curve_mean) or two_parts or many_wait):
        given.rival = value_of_mean(link, status.sign, heard.curve_mean) + given.offset
    met, liking, given.offset_share = 0, 0.0, 0.0
    if len(own):
        met = factorise(fitted.tastes, work, own)
        liking, given.offset_variance = taste(fitted.tastes, work, own, met, arm)
        given.offset += liking
        # A well-known taste follows a run as far as each of the other two parts does.
        given.offset_share = known_share(own, met, arm) / 3
    takes_turns = _take_turn(model, heard, given)
    given.offset += _prior_height(model, arm, heard.experience)
    update(fitted.outcome, design, features)
    if len(own):
        absorb_taste(fitted.tastes, work, own, met, arm, given.slope, given.curvature, is_news)
        if heard.weight < 0:
            # Leaving was told of the taste as it stood before this outcome.
            met = factorise(fitted.tastes, work, own)
            liking = taste(fitted.tastes, work, own, met, arm)[0]

    if takes_turns and link.kind != BINARY:
        note_lateness(
            status, heard.overtaken, (given.seen - given.expected) / math.sqrt(link.noise)
        )
    is_untested = not (given.judges or heard.provisional)
    if is_untested and (takes_turns or status.provisional > 0 or given.in_a_run):
        doubt_drift(fitted.outcome)
        if fitted.leavers[0].count > 0:
            doubt_drift(fitted.leaving)
    _follow_the_usual_case(model, given, kind)
    held: Evidence = fitted.held[0]
    copy_case(given, held)
    held.weight, held.second_extra, fitted.leavers[0].is_held = heard.weight, liking / 4, True
    held.first_extra = satisfaction(link.kind, given.seen)
    if two_parts:
        _hear_size(model, heard.value)
    if heard.weight < 0:
        settle_leaving(model, fitted.leavers[0].takes_back_a_leaver)
        fitted.leavers[0].takes_back_a_leaver = False
    if takes_turns and early.is_belied(fitted.early.flow[0]) and link.kind == BINARY:
        reset(fitted.outcome, BINARY, 0.0, 1.0, 0.0)
        fitted.outcome.progress[0].rival *= not two_parts
        early.end_notes(fitted.early, True)
    if fitted.early.flow[0].waiting >= TUNING.smallest_backlog:
        status.sorted_until = status.cases + 2 * fitted.early.flow[0].most_pending
    if takes_turns and fitted.early.flow[0].waiting:
        for each in range(len(fitted.early.queues)):
            if each == arm or heard.pending <= 0:
                hear_early_outcomes(model, each, min(heard.arm_pending, heard.pending))


@routine(inner=True)
def _seen(model: CaseModel, value: float) -> float:
    """An outcome as the first regression hears it."""
    status = model.fitted.status[0]
    if model.fitted.gauge.readings[0].mode == TWO_PARTS:
        return 1.0 if (value != 0) == (status.sign * _direction(model, value) > 0) else 0.0
    if status.binary:
        return value if status.sign > 0 else 1 - value
    return to_value(model.fitted.outcome.links[0], value)


@kernel(inner=True)
def _lay_position(given: Evidence, position: float) -> None:
    given.first_extra, given.second_extra = position > 0, math.log(max(position, 1))


@routine(inner=True)
def _prior_height(model: CaseModel, arm: int, experience: float) -> float:
    if not len(model.fitted.priors):
        return 0.0
    knot, share = between_knots(model.fitted.outcome.bank.curve, experience)
    return height_at(model.fitted.priors[arm], knot, share)


@routine(inner=True)
def _take_turn(model: CaseModel, heard: Heard, given: Evidence) -> bool:
    """Keep the outcome if it must wait, or be noted. Return whether it is final news for now."""
    waiting, kind = model.fitted.early, int(heard.value != 0)
    flow, is_binary = waiting.flow[0], model.fitted.outcome.links[0].kind == BINARY
    flow.most_pending = max(flow.most_pending, heard.pending)
    is_later = model.fitted.status[0].cases > flow.most_pending + TUNING.first_notes
    if flow.is_noting and (heard.provisional or is_later):
        early.end_notes(waiting, False)
    is_news = not (given.revises or heard.provisional)
    given.waits = is_news and is_binary and early.must_wait(waiting, heard.arm, kind, heard.pending)
    if flow.is_noting and heard.weight < 0:
        early.drop_note(waiting, heard)
    elif flow.is_noting or given.waits:
        place = early.keep(waiting, heard, model.cache.features)
        if place >= 0:
            row = waiting.rows[heard.arm, kind, place]
            row[early.OFFSET], row[early.OWES_SIZE] = is_binary * given.offset, not is_binary
            row[early.OFFSET_VARIANCE] = given.offset_variance
            # The taste hears it now and in full, not as one of three parts.
            row[early.OFFSET_SHARE] = 3 * given.offset_share
    # What is taken back comes before its replacement is known, and the two must count alike.
    given.in_a_run = given.revises and flow.run_is_suspect
    if heard.weight > 0 and not (heard.provisional or given.waits):
        backlog = heard.pending + int(model.fitted.status[0].provisional)
        corrects = given.revises and not given.is_provisional
        is_suspect = early.is_in_a_run(waiting, heard.arm, kind, backlog, corrects)
        if not is_binary:
            is_suspect |= early.is_a_default(flow, heard.value, backlog)
        if is_suspect:
            given.judges, given.in_a_run = False, given.in_a_run or is_news
    return bool(is_news and not given.waits)


@routine(inner=True)
def _follow_the_usual_case(model: CaseModel, given: Evidence, kind: int) -> None:
    fitted, design = model.fitted, model.cache.design
    status: Status = fitted.status[0]
    usual: Usual = fitted.usual[kind, given.arm]
    if not given.revises:
        usual.cases, status.rows = min(usual.cases + 1, _ARM_MEMORY), min(status.rows + 1, _MEMORY)
        usual.effect += (given.case_effect - usual.effect) / usual.cases
        gap = given.case_effect - status.usual_effect
        status.usual_effect += gap / status.rows
        status.effect_variance += (gap * gap - status.effect_variance) / status.rows
    elif len(fitted.outcome.own.spreads):
        # Revisions can move an arm's own effects far, and no new case brings the usual along.
        moved = 0.0
        for column in range(design.used[0]):
            moved += given.slope * design.work[0, column] * fitted.usual_columns[column]
        for each in range(len(fitted.usual)):
            fitted.usual[each, given.arm].effect += moved
    for column in range(design.used[0]):
        fitted.held_columns[column] = value = design.columns[column]
        if not given.revises:
            fitted.usual_columns[column] += (value - fitted.usual_columns[column]) / status.rows


@routine(inner=True)
def _hear_size(model: CaseModel, value: float) -> None:
    """After the first regression has heard the same case."""
    fitted, design = model.fitted, model.cache.design
    given: Evidence = design.evidence[0]
    if value * fitted.status[0].direction > 0:
        copy_case(given, given)
        given.seen, given.is_provisional = to_value(fitted.size.links[0], value), False
        update(fitted.size, design, fitted.encoder.fitted.feature)
        note_size(fitted.size.links[0], fitted.sizes[given.arm], given)


@separate
def hear_early_outcomes(model: CaseModel, arm: int, pending: int) -> None:
    """Those whose turn has come. The segments' tastes have heard them already."""
    fitted, cache, waiting = model.fitted, model.cache, model.fitted.early
    given: Evidence = cache.design.evidence[0]
    ones = early.count_due(waiting.queues[arm, 1], pending)
    due = ones + early.count_due(waiting.queues[arm, 0], pending)
    for turn in range(due):
        kind = (turn + 1) * ones // due - turn * ones // due
        row = waiting.rows[arm, kind, early.let_out(waiting, arm, kind, not fitted.outcome.pooled)]
        lay_features(model, row[early.FEATURES :])
        case_type = int(row[early.CASE_TYPE])
        lay_case(fitted.encoder, cache.design, cache.row, cache.features, case_type, False)
        _lay_position(given, row[early.POSITION])
        given.arm, given.experience = arm, row[early.EXPERIENCE]
        if waiting.queues[arm, kind].is_sampled and not fitted.outcome.pooled:
            # A sample's few experiences, each repeated, would look like bumps in the curve.
            given.experience = cache.heard[0].experience
        given.offset = row[early.OFFSET] + _prior_height(model, arm, given.experience)
        given.seen, given.weight = _seen(model, row[early.VALUE]), 1
        given.offset_variance = row[early.OFFSET_VARIANCE]
        given.rival = given.usual_effect = math.nan
        is_suspect = early.is_in_a_run(waiting, arm, kind, cache.heard[0].pending + due, False)
        given.in_a_run, given.offset_share = is_suspect, row[early.OFFSET_SHARE]
        given.judges = not (is_suspect or fitted.status[0].is_biased)
        update(fitted.outcome, cache.design, fitted.encoder.fitted.feature)
        if row[early.OWES_SIZE]:
            _hear_size(model, row[early.VALUE])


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
