"""Passing an outcome to the curves and to the regressions."""

import math

import numpy as np

from upcurve._compile.decorators import kernel
from upcurve._compile.separate_compilation import deferred, link, separate
from upcurve._engine.protocol import Case
from upcurve._model.online import regression, tastes
from upcurve._model.online.amounts import choose_link, has_outgrown
from upcurve._model.online.case_columns import encode_row
from upcurve._model.online.case_updates import Heard, hear_outcome, settle_leaving
from upcurve._model.online.curve_means import curve_mean, summarise_arm
from upcurve._model.online.gauge import HELD, WAITING, Listed, screen, settle, tamed
from upcurve._model.online.leaving import settle_held
from upcurve._model.online.pooling import link_model
from upcurve._model.online.provisional_accuracy import is_zero_or_one
from upcurve._model.online.updates import add_outcome, on_the_usual_case
from upcurve.policies._foresight.state import ForesightState

# A mark is the chance that a provisional value is wrong, in these parts.
_MARK_PARTS = 50


def mark(state: ForesightState, case: Case) -> int:
    """The accuracy in force, so that a provisional value is taken back as it was counted."""
    model = state.model
    doubt = 1 - model.fitted.provisional.accuracy[0] if model.learns_accuracy else 0.0
    return round(_MARK_PARTS * doubt)


def leave(state: ForesightState, case: Case, outcome: float, weight: float) -> None:
    fitted = state.cases.fitted
    if weight > 0:
        settle_leaving(state.cases, True)
    else:
        fitted.leavers[0].takes_back_a_leaver = fitted.leavers[0].count > 0


@separate
def start_regression(state: ForesightState) -> None:
    cases = state.cases
    fitted = cases.fitted
    reading = fitted.gauge.readings[0]
    choose_link(fitted.outcome, fitted.status[0], reading, cases.prior_means, fitted.priors)


@deferred
def _screen(state: ForesightState, case: Case, outcome: float, weight: float) -> tuple[float, bool]:
    """What the curves count for a continuous outcome, and whether it completed the first few."""
    fitted = state.cases.fitted
    gauge, status = fitted.gauge, fitted.status[0]
    counted, reading = screen(gauge, case, outcome, weight), gauge.readings[0]
    if not settle(gauge):
        if status.is_ready and has_outgrown(fitted.outcome.links[0], status, reading):
            start_regression(state)
        return counted, False
    if status.is_on:
        start_regression(state)
    for place in range(HELD):
        entry: Listed = gauge.listed[place]
        facts = entry.arm, entry.pull, entry.experience, entry.case_type, gauge.rows[place]
        held = Case(*facts, False, 0, entry.position)
        entry.counted = tamed(reading, entry.value)
        if entry.counted != entry.value:
            add_outcome(state.model, held, entry.value, 0.0, False, -1.0)
            add_outcome(state.model, held, entry.counted, 0.0, False, 1.0)
        if status.is_on:
            # They may be of any segment, so no one's tastes hear of them.
            heard = Heard(entry.value, 1.0, False, 1.0, 0.0, math.nan, 0.0)
            hear_outcome(state.cases, state.own[:0], held, heard)
    return counted, True


@kernel(inner=True)
def count_outcome(
    state: ForesightState, case: Case, outcome: float, provisional: bool, weight: float
) -> tuple[float, bool]:
    """Return the outcome as the curves counted it, and whether earlier ones have changed."""
    model, fitted, kind, arm = state.model, state.cases.fitted, case.case_type, case.arm
    offset = case.features[-1] if state.adjusted and len(case.features) else 0.0
    counted, accuracy, settled = outcome, 1.0, False
    if not model.binary:
        outcome, offset = on_the_usual_case(model, outcome, offset), 0.0
        counted, settled = _screen(state, case, outcome, weight)
    elif provisional and is_zero_or_one(outcome):
        given = model.fitted.provisional.accuracy[0]
        accuracy = 1 - case.mark / _MARK_PARTS if model.learns_accuracy else given
    add_outcome(model, case, counted, offset, provisional, weight)
    if fitted.status[0].is_ready and not settled:
        expected = math.nan
        if fitted.outcome.progress[0].rival_chance and weight > 0 and not provisional:
            expected = curve_mean(model, kind, arm, case.experience)
        age = 0 if len(state.own) else max(state.counts.given[kind, arm] - case.pull, 0)
        heard = Heard(outcome, weight, provisional, accuracy, offset, expected, float(age))
        hear_outcome(state.cases, state.own, case, heard)
    return counted, settled


def link_outcomes(state: ForesightState) -> None:
    """Compile or load the parts that stand apart, callees first. Then start the regressions."""
    cases, own = state.cases, state.own
    fitted, design, work = cases.fitted, cases.cache.design, cases.cache.taste_work
    features = fitted.encoder.fitted.feature
    link_model(state.model)
    link(summarise_arm, state.model, 0, 0)
    if len(cases.cache.row):
        link(encode_row, fitted.encoder, design, cases.cache.row, True)
    if len(own):
        link(tastes.factorise, fitted.tastes, work, own)
        link(tastes.taste, fitted.tastes, work, own, 0, 0)
        link(tastes.absorb_taste, fitted.tastes, work, own, 0, 0, 0.0, 0.0, True)
    link(regression.reset, fitted.outcome, 0, 0.0, 0.0, 0.0)
    link(regression.update, fitted.outcome, design, features)
    held = fitted.leavers, fitted.held, fitted.held_columns
    link(settle_held, fitted.leaving, design, features, *held, 0, True)
    case = Case(0, 0, 0.0, 0, np.empty(0), False, 0, 0)
    link(hear_outcome, cases, own, case, Heard(0.0, 0.0, False, 0.0, 0.0, 0.0, 0.0))
    start = link(start_regression, state)
    if not state.model.binary:
        link(_screen, state, case, 0.0, 0.0)
    if fitted.status["is_on"][0] and fitted.gauge.readings["mode"][0] != WAITING:
        start(state)
