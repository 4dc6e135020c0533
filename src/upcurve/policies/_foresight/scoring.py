"""Scores: each arm's index, worked out again only when what it rests on has changed."""

import math

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._compile.separate_compilation import link, separate
from upcurve._engine.families import BERNOULLI
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve.policies._foresight.hints import hint_worth
from upcurve.policies._foresight.index import Outlook, break_even
from upcurve.policies._foresight.pooling import cases_in, known_of, pool
from upcurve.policies._foresight.population import write_prior
from upcurve.policies._foresight.posterior import Known, infer
from upcurve.policies._foresight.scale import Scale
from upcurve.policies._foresight.schedule import ARM_BITS, POPULATION_BITS, grain
from upcurve.policies._foresight.state import (
    ARM_EDITION,
    CASE_WORTH,
    CENTRE,
    DOUBT,
    EDITION,
    FINAL,
    FROM_ARM_EDITION,
    FROM_EDITION,
    FROM_EXPERIENCE,
    FROM_REMAINING,
    GIVEN,
    HEARD,
    INDEX,
    LAST_BLANK,
    NOISE,
    POOLED_EDITION,
    PROVISIONAL,
    SEEN,
    TYPICAL,
    UNIT,
    UNTIL_EXPERIENCE,
    ForesightState,
)

_LEAST_LOOKAHEAD = 1000
# Every arm gets a first case when that takes no more than one case in this many.
_CASES_TO_A_FIRST_LOOK = 100
_LOOKS_TO_A_DOUBLING = 3
# Continuous outcomes have no scale until there are a few.
_OUTCOMES_FOR_A_SCALE = 8
# How strongly pending cases turn new ones away, in standard deviations of the arm's value.
_CROWDING = 1.0


@kernel(inner=True)
def _remaining(step: int, horizon: int) -> int:
    """The cases to plan for, rounded so that it changes seldom, and when the population does."""
    past = step & -grain(step, POPULATION_BITS)
    if step >= horizon:
        return max(past, _LEAST_LOOKAHEAD)
    left = horizon - step
    return min(horizon - past, -(-left & -grain(left, POPULATION_BITS)))


@kernel(inner=True)
def _appraise(state: ForesightState, kind: int, arm: int, since: float, remaining: int) -> None:
    cache, binary = state.cache, state.family == BERNOULLI
    pooled, entry = cache.populations[kind], cache.indices[kind, arm]
    scale = Scale(
        binary,
        state.fitted.hints.accuracy[0],
        pooled[CENTRE],
        pooled[UNIT],
        pooled[TYPICAL],
        pooled[NOISE],
    )
    known = known_of(state.told, arm, scale)
    write_prior(
        state.guesses, cache.tallies[kind], cache.votes[kind, arm], cache.guess_weights, cache.prior
    )
    noise = infer(cache.candidates, state.fitted.own[kind, arm], known, scale, cache.prior, 0.0)
    outlook = Outlook(
        since, float(remaining), pooled[SEEN], state.fitted.type_shares[kind], noise, binary
    )
    index, doubt = break_even(cache.candidates, known, outlook)
    entry[INDEX] = scale.centre + scale.unit * index - (binary and state.sign < 0)
    entry[DOUBT], entry[CASE_WORTH] = scale.unit * doubt, doubt**2 / noise


@kernel(inner=True)
def _is_blank(state: ForesightState, kind: int, arm: int) -> bool:
    """Whether nothing but experience tells this arm from others like it."""
    return bool(
        state.told.spans[arm, 0] == 0
        and math.isnan(state.told.starts[arm])
        and math.isnan(state.told.plateaus[arm])
        and cases_in(state.fitted.own[kind, arm], 1.0) == 0
        and cases_in(state.fitted.pooled[kind, arm], 1.0) == 0
    )


@kernel(inner=True)
def _is_current(
    state: ForesightState, kind: int, arm: int, experience: float, remaining: int
) -> bool:
    indices = state.cache.indices
    return bool(
        indices[kind, arm, FROM_EDITION] == state.fitted.clock[EDITION]
        and indices[kind, arm, FROM_ARM_EDITION] == state.fitted.arm_clock[ARM_EDITION, kind, arm]
        and indices[kind, arm, FROM_REMAINING] == remaining
        and indices[kind, arm, FROM_EXPERIENCE] <= experience < indices[kind, arm, UNTIL_EXPERIENCE]
    )


@separate
def _refresh(state: ForesightState, kind: int, arm: int, experience: float, remaining: int) -> None:
    fitted, indices = state.fitted, state.cache.indices[kind]
    if state.cache.populations[kind, POOLED_EDITION] != fitted.clock[EDITION]:
        pool(state, kind)
    cases = int(min(experience, 1e17))
    step = grain(cases, ARM_BITS)
    since, entry, is_blank = float(cases & -step), indices[arm], _is_blank(state, kind, arm)
    twin = int(state.cache.populations[kind, LAST_BLANK])
    if (
        is_blank
        and _is_current(state, kind, twin, since, remaining)
        and _is_blank(state, kind, twin)
    ):
        for column in (INDEX, DOUBT, CASE_WORTH):
            entry[column] = indices[twin, column]
    else:
        _appraise(state, kind, arm, since, remaining)
    if is_blank:
        state.cache.populations[kind, LAST_BLANK] = arm
    entry[FROM_EDITION], entry[FROM_REMAINING] = fitted.clock[EDITION], remaining
    entry[FROM_ARM_EDITION] = fitted.arm_clock[ARM_EDITION, kind, arm]
    entry[FROM_EXPERIENCE], entry[UNTIL_EXPERIENCE] = since, since + step


def score(state: ForesightState, ask: Ask, scores: Floats, stream: Stream) -> None:
    kind, counts, indices = ask.case_type, state.counts, state.cache.indices
    remaining = _remaining(ask.step, state.horizon)
    for arm in range(len(scores)):
        experience = ask.experience[arm]
        if ask.eligible[arm] and not _is_current(state, kind, arm, experience, remaining):
            _refresh(state, kind, arm, experience, remaining)
    planned = state.horizon if ask.step < state.horizon else ask.step + _LEAST_LOOKAHEAD
    tries_all = len(scores) * _CASES_TO_A_FIRST_LOOK <= planned * state.fitted.type_shares[
        kind
    ] or (state.family != BERNOULLI and state.fitted.clock[HEARD] < _OUTCOMES_FOR_A_SCALE)
    # With no end in sight, no arm's bad luck may be final.
    fewest = 0.0
    if ask.step >= state.horizon:
        of_this_type = ask.step * state.fitted.type_shares[kind]
        fewest = _LOOKS_TO_A_DOUBLING * math.log2(
            1 + of_this_type / (len(scores) * _CASES_TO_A_FIRST_LOOK)
        )
    each_hint = hint_worth(state.fitted.hints)
    for arm in range(len(scores)):
        given = counts[GIVEN, kind, arm]
        pending = given - counts[FINAL, kind, arm] - each_hint * counts[PROVISIONAL, kind, arm]
        scores[arm] = indices[kind, arm, INDEX]
        overdue = given + 1 <= fewest and math.isnan(state.told.plateaus[arm])
        if overdue or (given == 0 and tries_all and state.told.strangers[arm]):
            scores[arm] = math.inf
        elif pending > 0:
            # Growing as a logarithm, this shares a burst out by the exponential of each index.
            crowding = math.log1p(pending * indices[kind, arm, CASE_WORTH])
            scores[arm] -= _CROWDING * indices[kind, arm, DOUBT] * crowding


def link_model(state: ForesightState) -> None:
    """Compile or load the parts that stand apart, callees first."""
    cache = state.cache
    known = Known(state.told.shapes, state.told.spans[0], 0.0, 0.0)
    scale = Scale(True, 1.0, 0.0, 1.0, 0.0, 1.0)
    link(infer, cache.candidates, state.fitted.own[0, 0], known, scale, cache.prior, 0.0)
    link(break_even, cache.candidates, known, Outlook(0.0, 0.0, 0.0, 0.0, 0.0, True))
    link(pool, state, 0)
    link(_refresh, state, 0, 0, 0.0, 0)
