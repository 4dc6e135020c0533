"""Scores: the curves' index and the regressions' value, by how well each has predicted.

An index is worked out again only when what it rests on has changed.
"""

import math
from typing import NamedTuple

from upcurve._arrays import Booleans, Floats
from upcurve._compile.decorators import kernel
from upcurve._compile.separate_compilation import separate
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve._model.online.case_model import OUTCOME
from upcurve._model.online.case_updates import lay_features
from upcurve._model.online.curve_means import curve_mean, summarise_arm
from upcurve._model.online.gauge import TWO_PARTS
from upcurve._model.online.pooling import is_blank, known_curve
from upcurve._model.online.provisional_accuracy import provisional_worth
from upcurve._model.online.scale import Scale
from upcurve._model.priors import TUNING
from upcurve.policies._foresight.index import IndexInputs, break_even
from upcurve.policies._foresight.schedule import grain
from upcurve.policies._foresight.state import CachedIndex, ForesightState
from upcurve.policies._foresight.trust import trust_in_curves
from upcurve.policies._foresight.valuation import (
    allowance,
    or_after_a_jump,
    value_arms,
)


class Offer(NamedTuple):
    """The part of an `Ask` whose types are the same wherever it comes from."""

    step: int
    case_type: int
    eligible: Booleans
    experience: Floats


@kernel(inner=True)
def cases_ahead(step: int, horizon: int) -> int:
    """The cases to plan for, rounded so that it changes seldom, and when the population does."""
    past = step & -grain(step, TUNING.population_bits)
    if step >= horizon:
        return max(past, TUNING.least_lookahead)
    left = horizon - step
    return min(horizon - past, -(-left & -grain(left, TUNING.population_bits)))


@kernel(inner=True)
def _appraise(state: ForesightState, kind: int, arm: int, since: float, remaining: int) -> None:
    model = state.model
    centre, unit, noise = summarise_arm(model, kind, arm)
    known = known_curve(model.known, arm, Scale(model.binary, 1.0, centre, unit, 0.0, 0.0))
    seen, share = model.cache.populations[kind].outcomes, state.fitted.type_shares[kind]
    inputs = IndexInputs(since, float(remaining), seen, share, noise, model.binary)
    index, sd = break_even(model.cache.candidates, known, inputs)
    entry: CachedIndex = state.cache.indices[kind, arm]
    entry.index = centre + unit * index - (model.binary and model.sign < 0)
    entry.sd, entry.case_worth = unit * sd, sd**2 / noise
    entry.now = curve_mean(model, kind, arm, since)


@kernel(inner=True)
def _is_current(
    state: ForesightState, kind: int, arm: int, experience: float, remaining: int
) -> bool:
    entry: CachedIndex = state.cache.indices[kind, arm]
    return bool(
        entry.pooled_edition == state.model.fitted.pooled_edition[0]
        and entry.own_edition == state.model.fitted.own_editions[kind, arm]
        and entry.remaining == remaining
        and entry.from_experience <= experience < entry.until_experience
    )


@separate
def refresh(state: ForesightState, kind: int, arm: int, experience: float, remaining: int) -> None:
    model, cases = state.model, int(min(experience, 1e17))
    step = grain(cases, TUNING.arm_bits)
    since, blank = float(cases & -step), is_blank(model, kind, arm)
    entry: CachedIndex = state.cache.indices[kind, arm]
    twin = state.cache.last_blank[kind]
    if blank and _is_current(state, kind, twin, since, remaining) and is_blank(model, kind, twin):
        same: CachedIndex = state.cache.indices[kind, twin]
        entry.index, entry.sd, entry.case_worth = same.index, same.sd, same.case_worth
        entry.now = same.now
    else:
        _appraise(state, kind, arm, since, remaining)
    if blank:
        state.cache.last_blank[kind] = arm
    entry.pooled_edition = model.fitted.pooled_edition[0]
    entry.own_edition, entry.remaining = model.fitted.own_editions[kind, arm], remaining
    entry.from_experience, entry.until_experience = since, since + step


@kernel(inner=True)
def _pending(state: ForesightState, kind: int, arm: int) -> float:
    counts, worth = state.counts, provisional_worth(state.model.fitted.provisional)
    settled = counts.final[kind, arm] + worth * counts.provisional[kind, arm]
    return float(counts.given[kind, arm] - settled)


@kernel(inner=True)
def _force_looks(state: ForesightState, ask: Offer, scores: Floats) -> None:
    """Give an infinite score to arms that must be tried, whatever is believed."""
    model, kind, pooled = state.model, ask.case_type, len(state.own) > 0
    is_open_ended = ask.step >= state.horizon
    planned = ask.step + TUNING.least_lookahead if is_open_ended else state.horizon
    share, for_first_looks = state.fitted.type_shares[kind], TUNING.cases_to_a_first_look
    lacks_scale = not model.binary and state.fitted.clock[0].outcomes < TUNING.outcomes_for_a_scale
    tries_all = lacks_scale or len(scores) * for_first_looks <= planned * share
    # With no end in sight, no arm's bad luck may be final.
    fewest = 0.0
    if is_open_ended and not pooled:
        doublings = math.log2(1 + ask.step * share / (len(scores) * for_first_looks))
        fewest = TUNING.looks_to_a_doubling * doublings
    for arm in range(len(scores)):
        given = state.counts.given[kind, arm]
        overdue = given + 1 <= fewest and math.isnan(model.known.plateaus[arm])
        if overdue or (given == 0 and tries_all and not model.known.has_level[arm]):
            scores[arm] = math.inf


def score(state: ForesightState, ask: Ask, scores: Floats, stream: Stream) -> None:
    lay_features(state.cases, ask.context[0])
    offer = Offer(int(ask.step), int(ask.case_type), ask.eligible, ask.experience)
    score_laid(state, offer, scores)


@separate
def score_laid(state: ForesightState, ask: Offer, scores: Floats) -> None:
    cases, kind = state.cases, ask.case_type
    status, values, pooled = cases.fitted.status[0], state.cache.values, len(state.own) > 0
    remaining = cases_ahead(ask.step, state.horizon)
    trust, training = trust_in_curves(cases, state.counts.given[kind])
    has_curves = not pooled and cases.fitted.gauge.readings[0].mode != TWO_PARTS
    is_forecast = status.is_ready and (trust < 1 or status.adjusts or cases.fitted.leavers[0].count)
    if is_forecast:
        for arm in range(len(scores)):
            values[arm] = _pending(state, kind, arm)
        # A pooled bandit learns for the segments to come, as many cases as there have been.
        ahead = (
            max(state.fitted.clock[0].decisions, TUNING.least_lookahead) if pooled else remaining
        )
        left = state.horizon - ask.step if ask.step < state.horizon else remaining
        shares = state.fitted.availability
        value_arms(
            cases, state.own, kind, ask.eligible, ask.experience, shares, ahead, left, values
        )
    for arm in range(len(scores)):
        if not ask.eligible[arm]:
            continue
        scores[arm] = values[arm] if is_forecast else math.inf
        if not has_curves or trust + training == 0:
            continue
        experience, own_cases = (
            ask.experience[arm],
            max(remaining * state.fitted.availability[arm].share, 1.0),
        )
        if not _is_current(state, kind, arm, experience, math.ceil(own_cases)):
            refresh(state, kind, arm, experience, math.ceil(own_cases))
        entry: CachedIndex = state.cache.indices[kind, arm]
        index, pending = entry.index, _pending(state, kind, arm)
        if trust < 1:
            # What the curves would pay for training still holds where they misjudge the level.
            premium = training * (index - state.model.sign * entry.now)
            own = cases.cache.forecasts[OUTCOME, arm]
            values[arm] = max(values[arm], own.plain + premium / (1 + pending) - own.loss)
        if status.is_ready and math.isnan(state.model.known.plateaus[arm]):
            index = or_after_a_jump(index, cases, arm, entry.now, own_cases, pending)
        if is_forecast:
            index += allowance(cases, kind, arm, entry.now)
        if pending > 0:
            # Growing as a logarithm, this shares a burst out by the exponential of each index.
            index -= TUNING.crowding * entry.sd * math.log1p(pending * entry.case_worth)
        scores[arm] = index if trust == 1 else trust * index + (1 - trust) * values[arm]
    _force_looks(state, ask, scores)
