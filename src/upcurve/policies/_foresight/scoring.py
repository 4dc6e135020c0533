"""Scores: each arm's index, worked out again only when what it rests on has changed."""

import math

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._compile.separate_compilation import link, separate
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve._model.online.pooling import example_curve, infer_arm, is_blank, link_model
from upcurve._model.online.provisional_accuracy import provisional_worth
from upcurve._model.priors import TUNING
from upcurve.policies._foresight.index import IndexInputs, break_even
from upcurve.policies._foresight.schedule import grain
from upcurve.policies._foresight.state import CachedIndex, ForesightState


@kernel(inner=True)
def _remaining(step: int, horizon: int) -> int:
    """The cases to plan for, rounded so that it changes seldom, and when the population does."""
    past = step & -grain(step, TUNING.population_bits)
    if step >= horizon:
        return max(past, TUNING.least_lookahead)
    left = horizon - step
    return min(horizon - past, -(-left & -grain(left, TUNING.population_bits)))


@kernel(inner=True)
def _appraise(state: ForesightState, kind: int, arm: int, since: float, remaining: int) -> None:
    model = state.model
    known, scale, noise = infer_arm(model, kind, arm)
    seen, share = model.cache.populations[kind].outcomes, state.fitted.type_shares[kind]
    inputs = IndexInputs(since, float(remaining), seen, share, noise, model.binary)
    index, sd = break_even(model.cache.candidates, known, inputs)
    entry: CachedIndex = state.cache.indices[kind, arm]
    entry.index = scale.centre + scale.unit * index - (model.binary and model.sign < 0)
    entry.sd, entry.case_worth = scale.unit * sd, sd**2 / noise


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
def _refresh(state: ForesightState, kind: int, arm: int, experience: float, remaining: int) -> None:
    model, cases = state.model, int(min(experience, 1e17))
    step = grain(cases, TUNING.arm_bits)
    since, blank = float(cases & -step), is_blank(model, kind, arm)
    entry: CachedIndex = state.cache.indices[kind, arm]
    twin = state.cache.last_blank[kind]
    if blank and _is_current(state, kind, twin, since, remaining) and is_blank(model, kind, twin):
        same: CachedIndex = state.cache.indices[kind, twin]
        entry.index, entry.sd, entry.case_worth = same.index, same.sd, same.case_worth
    else:
        _appraise(state, kind, arm, since, remaining)
    if blank:
        state.cache.last_blank[kind] = arm
    entry.pooled_edition = model.fitted.pooled_edition[0]
    entry.own_edition, entry.remaining = model.fitted.own_editions[kind, arm], remaining
    entry.from_experience, entry.until_experience = since, since + step


def score(state: ForesightState, ask: Ask, scores: Floats, stream: Stream) -> None:
    model, counts, kind = state.model, state.counts, ask.case_type
    remaining = _remaining(ask.step, state.horizon)
    for arm in range(len(scores)):
        experience = ask.experience[arm]
        if ask.eligible[arm] and not _is_current(state, kind, arm, experience, remaining):
            _refresh(state, kind, arm, experience, remaining)
    planned = state.horizon if ask.step < state.horizon else ask.step + TUNING.least_lookahead
    share, for_first_looks = state.fitted.type_shares[kind], TUNING.cases_to_a_first_look
    lacks_scale = not model.binary and state.fitted.clock[0].outcomes < TUNING.outcomes_for_a_scale
    tries_all = lacks_scale or len(scores) * for_first_looks <= planned * share
    # With no end in sight, no arm's bad luck may be final.
    fewest = 0.0
    if ask.step >= state.horizon:
        doublings = math.log2(1 + ask.step * share / (len(scores) * for_first_looks))
        fewest = TUNING.looks_to_a_doubling * doublings
    worth = provisional_worth(model.fitted.provisional)
    for arm in range(len(scores)):
        entry: CachedIndex = state.cache.indices[kind, arm]
        given = counts.given[kind, arm]
        pending = given - counts.final[kind, arm] - worth * counts.provisional[kind, arm]
        scores[arm] = entry.index
        overdue = given + 1 <= fewest and math.isnan(model.known.plateaus[arm])
        if overdue or (given == 0 and tries_all and not model.known.has_level[arm]):
            scores[arm] = math.inf
        elif pending > 0:
            # Growing as a logarithm, this shares a burst out by the exponential of each index.
            scores[arm] -= TUNING.crowding * entry.sd * math.log1p(pending * entry.case_worth)


def link_scoring(state: ForesightState) -> None:
    """Compile or load the parts that stand apart, callees first."""
    model = state.model
    link_model(model)
    inputs = IndexInputs(0.0, 0.0, 0.0, 0.0, 0.0, True)
    link(break_even, model.cache.candidates, example_curve(model), inputs)
    link(_refresh, state, 0, 0, 0.0, 0)
