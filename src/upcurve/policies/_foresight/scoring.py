"""Scores: the curves' index and the regression's value, by how well each has predicted.

An index is worked out again only when what it rests on has changed.
"""

import math
from typing import NamedTuple

from upcurve._arrays import Booleans, Floats
from upcurve._compile.decorators import kernel, shared
from upcurve._compile.separate_compilation import separate
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve._model.cases import NOBODY
from upcurve._model.curves.curve_means import curve_mean, summarise_arm
from upcurve._model.curves.pooling import is_blank, known_curve
from upcurve._model.curves.scale import Scale
from upcurve._model.priors import TUNING
from upcurve.policies._foresight.counting import grain
from upcurve.policies._foresight.index import IndexInputs, break_even
from upcurve.policies._foresight.practice import experience_at, type_of
from upcurve.policies._foresight.state import SEGMENT, CachedIndex, ForesightState, Value, Verdict
from upcurve.policies._foresight.valuation import after_a_jump, allowance, jump_hoped, value_arms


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
    model = state.fitted.curves
    centre, unit, noise = summarise_arm(model, kind, arm)
    known = known_curve(model.known, arm, Scale(model.binary, 0.0, 1.0, centre, unit, 0.0, 0.0))
    seen, share = model.cache.populations[kind].outcomes, state.fitted.type_shares[kind]
    inputs = IndexInputs(since, float(remaining), seen, share, noise, model.binary)
    index, mean, sd = break_even(model.cache.candidates, known, inputs)
    entry: CachedIndex = state.cache.indices[kind, arm]
    entry.index = centre + unit * index - (model.binary and model.sign < 0)
    entry.ahead = entry.index - unit * (index - mean)
    entry.sd, entry.case_worth = unit * sd, sd**2 / noise
    entry.now = curve_mean(model, kind, arm, since)


@kernel(inner=True)
def _is_current(
    state: ForesightState, kind: int, arm: int, experience: float, remaining: int
) -> bool:
    entry: CachedIndex = state.cache.indices[kind, arm]
    return bool(
        entry.pooled_edition == state.fitted.curves.digests.pooled_edition[0]
        and entry.own_edition == state.fitted.curves.digests.own_editions[kind, arm]
        and entry.remaining == remaining
        and entry.from_experience <= experience < entry.until_experience
    )


@separate
def refresh(state: ForesightState, kind: int, arm: int, experience: float, remaining: int) -> None:
    model, cases = state.fitted.curves, int(min(experience, 1e17))
    step = grain(cases, TUNING.arm_bits)
    since, blank = float(cases & -step), is_blank(model, kind, arm)
    entry: CachedIndex = state.cache.indices[kind, arm]
    twin = state.cache.last_blank[kind]
    if blank and _is_current(state, kind, twin, since, remaining) and is_blank(model, kind, twin):
        same: CachedIndex = state.cache.indices[kind, twin]
        entry.index, entry.sd, entry.case_worth = same.index, same.sd, same.case_worth
        entry.now, entry.ahead = same.now, same.ahead
    else:
        _appraise(state, kind, arm, since, remaining)
    if blank:
        state.cache.last_blank[kind] = arm
    entry.pooled_edition = model.digests.pooled_edition[0]
    entry.own_edition, entry.remaining = model.digests.own_editions[kind, arm], remaining
    entry.from_experience, entry.until_experience = since, since + step


@kernel(inner=True)
def _force_looks(state: ForesightState, ask: Offer, scores: Floats) -> None:
    """Give an infinite score to arms that must be tried, whatever is believed."""
    model, kind, pooled = state.fitted.curves, ask.case_type, len(state.own) > 0
    is_open_ended = ask.step >= state.horizon
    planned = ask.step + TUNING.least_lookahead if is_open_ended else state.horizon
    share, for_first_looks = state.fitted.type_shares[kind], TUNING.cases_to_a_first_look
    lacks_scale = not model.binary and state.fitted.clock[0].outcomes < TUNING.first_fit / 2
    tries_all = lacks_scale or len(scores) * for_first_looks <= planned * share
    # With no end in sight, no arm's bad luck may be final.
    fewest = 0.0
    if is_open_ended and not pooled:
        doublings = math.log2(1 + ask.step * share / (len(scores) * for_first_looks))
        fewest = TUNING.looks_to_a_doubling * doublings
    for arm in range(len(scores)):
        given = state.fitted.tallies[kind, arm].given
        overdue = given + 1 <= fewest and math.isnan(model.known.plateaus[arm])
        if overdue or (given == 0 and tries_all and not model.known.has_level[arm]):
            scores[arm] = math.inf


@kernel(inner=True)
def uses_regression(state: ForesightState) -> bool:
    verdict: Verdict = state.fitted.verdict[0]
    return len(state.fitted.predictor.shared) > 0 and bool(
        verdict.trust < 1 or len(state.cache.features) > 0 or verdict.leaving > 0
    )


@shared
def offer_of(state: ForesightState, ask: Ask) -> Offer:
    experience = state.cache.experience if len(state.fitted.practice.labels) else ask.experience
    return Offer(int(ask.step), int(ask.case_type), ask.eligible, experience)


def score(state: ForesightState, ask: Ask, scores: Floats, stream: Stream) -> None:
    for feature in range(len(state.cache.features)):
        state.cache.features[feature] = ask.context[0, feature]
    practice = state.fitted.practice
    if len(practice.labels):
        kind = type_of(practice, state.cache.features)
        for arm in range(len(scores)):
            state.cache.experience[arm] = experience_at(practice, kind, arm, ask.experience[arm])
    score_offer(state, offer_of(state, ask), scores)


@separate
def score_offer(state: ForesightState, ask: Offer, scores: Floats) -> None:
    fitted, kind, pooled = state.fitted, ask.case_type, len(state.own) > 0
    verdict: Verdict = fitted.verdict[0]
    trust, remaining = verdict.trust, cases_ahead(ask.step, state.horizon)
    is_forecast = uses_regression(state)
    if is_forecast:
        # A pooled bandit learns for the segments to come, as many cases as there have been.
        ahead = max(fitted.clock[0].decisions, TUNING.least_lookahead) if pooled else remaining
        left = state.horizon - (0 if pooled and state.own[SEGMENT] == NOBODY else ask.step)
        value_arms(
            state, kind, ask.eligible, ask.experience, ahead, left if left > 0 else remaining
        )
    for arm in range(len(scores)):
        if not ask.eligible[arm]:
            continue
        value: Value = state.cache.values[arm]
        pending = fitted.tallies[kind, arm].awaited
        scores[arm] = value.score if is_forecast else math.inf
        if trust + verdict.training == 0:
            continue
        own_cases = math.ceil(max(remaining * fitted.availability[arm].share, 1.0))
        if not _is_current(state, kind, arm, ask.experience[arm], own_cases):
            refresh(state, kind, arm, ask.experience[arm], own_cases)
        entry: CachedIndex = state.cache.indices[kind, arm]
        index = entry.index + (allowance(state, arm, entry.now) if is_forecast else 0.0)
        if pending > 0:
            # Growing as a logarithm, this shares a burst out by the exponential of each index.
            index -= TUNING.crowding[0] * entry.sd * math.log1p(pending * entry.case_worth)
        jump = jump_hoped(state, arm, own_cases, pending)
        if jump and math.isnan(fitted.curves.known.plateaus[arm]):
            index = max(index, after_a_jump(state, entry.now, jump) - value.loss)
        if trust < 1:
            # What the curves would pay for training still holds where they misjudge the level.
            premium = verdict.training * (entry.index - fitted.curves.sign * entry.now)
            trained = value.plain + premium / (1 + pending) - value.loss
            index = trust * index + (1 - trust) * max(value.score, trained)
        scores[arm] = index
    _force_looks(state, ask, scores)
    for arm in range(len(scores)):
        state.cache.values[arm].total = scores[arm]
