"""Passing an outcome to the curves and to the regressions."""

import math

from upcurve._compile.decorators import kernel
from upcurve._compile.separate_compilation import deferred
from upcurve._engine.protocol import Case
from upcurve._model.online.amounts import has_outgrown
from upcurve._model.online.case_updates import (
    hear_outcome,
    lay_features,
    settle_leaving,
    start_regression,
)
from upcurve._model.online.curve_means import curve_mean
from upcurve._model.online.evidence import add_continuous, count_case
from upcurve._model.online.gauge import HELD, Listed, screen, settle, tamed
from upcurve._model.online.leaving import note_absence
from upcurve._model.online.provisional_accuracy import is_zero_or_one
from upcurve._model.online.records import Heard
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
    note_absence(fitted.leavers[0], state.own, weight)
    if weight > 0:
        settle_leaving(state.cases, True)
    else:
        fitted.leavers[0].takes_back_a_leaver = fitted.leavers[0].count > 0


@deferred
def screen_laid(state: ForesightState) -> tuple[float, bool]:
    """What the curves count for a continuous outcome, and whether it completed the first few."""
    fitted, cache = state.cases.fitted, state.cases.cache
    gauge, status, heard = fitted.gauge, fitted.status[0], cache.heard[0]
    counted, reading = screen(gauge, heard, cache.features), gauge.readings[0]
    if not settle(gauge):
        # Amounts that wait for their zeros say nothing of how common those are.
        may_change = status.is_ready and not fitted.early.flow[0].waiting
        if may_change and has_outgrown(fitted.outcome.links[0], status, reading):
            start_regression(state.cases)
        return counted, False
    add_outcome(state.model, heard, counted)
    if status.is_on:
        start_regression(state.cases)
    for place in range(HELD):
        entry: Listed = gauge.listed[place]
        entry.counted = tamed(reading, entry.value)
        if entry.counted != entry.value:
            sums = state.model.sums[entry.case_type, entry.arm]
            row = sums[count_case(sums, entry.experience, 0.0)]
            add_continuous(row, entry.value, -1.0)
            add_continuous(row, entry.counted, 1.0)
        if status.is_on:
            heard.arm, heard.pull, heard.case_type = entry.arm, entry.pull, entry.case_type
            heard.position, heard.experience = entry.position, entry.experience
            heard.value, heard.provisional = entry.value, False
            lay_features(state.cases, gauge.rows[place])
            # They may be of any segment, so no one's tastes hear of them.
            hear_outcome(state.cases, state.own[:0])
    return counted, True


@kernel(inner=True)
def lay_outcome(
    state: ForesightState, case: Case, outcome: float, provisional: bool, weight: float
) -> None:
    heard: Heard = state.cases.cache.heard[0]
    heard.arm, heard.pull, heard.case_type = case.arm, case.pull, case.case_type
    heard.position, heard.experience = case.position, case.experience
    heard.value, heard.provisional, heard.weight = outcome, provisional, weight
    heard.offset = case.features[-1] if state.adjusted and len(case.features) else 0.0
    heard.accuracy = 1 - case.mark / _MARK_PARTS
    lay_features(state.cases, case.features)


@kernel(inner=True)
def count_outcome(state: ForesightState) -> tuple[float, bool]:
    """After `lay_outcome`: return it as the curves counted it, and if earlier ones have changed."""
    model, fitted = state.model, state.cases.fitted
    heard: Heard = state.cases.cache.heard[0]
    kind, arm, provisional, weight = heard.case_type, heard.arm, heard.provisional, heard.weight
    heard.age = 0 if len(state.own) else max(state.counts.given[kind, arm] - heard.pull, 0)
    heard.pending = state.fitted.clock[0].pending - int(fitted.status[0].provisional) - 1
    heard.arm_pending, heard.overtaken, counts = -1, -heard.pull, state.counts
    for each in range(len(counts.given)):
        heard.arm_pending += counts.given[each, arm] - counts.final[each, arm]
        heard.arm_pending -= counts.provisional[each, arm]
        heard.overtaken += counts.final[each, arm]
    heard.overtaken *= len(state.own) == 0
    heard.curve_mean, outcome, settled = math.nan, heard.value, False
    if not (provisional and is_zero_or_one(outcome)):
        heard.accuracy = 1
    elif not model.learns_accuracy:
        heard.accuracy = model.fitted.provisional.accuracy[0]
    if not model.binary:
        heard.value, heard.offset = on_the_usual_case(model, outcome, heard.offset), 0.0
        outcome, settled = screen_laid(state)
    if not settled:
        add_outcome(model, heard, outcome)
    if fitted.status[0].is_ready and not settled:
        if fitted.outcome.progress[0].rival_chance and weight > 0 and not provisional:
            heard.curve_mean = curve_mean(model, kind, arm, heard.experience)
        hear_outcome(state.cases, state.own)
    return outcome, settled
