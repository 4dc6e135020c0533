"""Counting outcomes, and when the model gets to see them.

An arm's digest is taken each time its outcomes have grown by about a tenth, and all arms'
each time the total has grown by about two fifths. The model's work therefore grows with the
logarithm of the number of cases, and a replay of the same events takes the same digests.
"""

import math

from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import separate
from upcurve._engine.families import BERNOULLI, GAUSSIAN
from upcurve._engine.protocol import Case
from upcurve.policies._foresight import hints
from upcurve.policies._foresight.evidence import (
    add_binary,
    add_continuous,
    count_case,
    stands_out,
    write_digest,
)
from upcurve.policies._foresight.state import (
    ARM_EDITION,
    ARM_HEARD,
    CORRECTED,
    EDITION,
    FINAL,
    GIVEN,
    HEARD,
    LONGEST_WAIT,
    PROVISIONAL,
    WAITING,
    WITHDRAWN,
    ForesightState,
)

ARM_BITS, POPULATION_BITS = 4, 2
_SMALLEST_BATCH = 4


@kernel(inner=True)
def grain(count: int, bits: int) -> int:
    """The step between numbers near `count` that have only this many significant bits."""
    step = 1
    while count >= step << bits:
        step <<= 1
    return step


@kernel(inner=True)
def _is_round(count: int, bits: int) -> bool:
    return count < (count & -count) << bits


@routine(inner=True)
def _digest_arm(state: ForesightState, kind: int, arm: int) -> None:
    binary = state.family == BERNOULLI
    write_digest(state.sums[kind, arm], binary, state.sign, state.fitted.own[kind, arm])
    state.fitted.arm_clock[ARM_EDITION, kind, arm] += 1


@separate
def digest_all(state: ForesightState) -> None:
    fitted, binary = state.fitted, state.family == BERNOULLI
    kinds, arms = state.counts.shape[1:]
    cases = 0.0
    for kind in range(kinds):
        fitted.type_shares[kind] = 1
        for arm in range(arms):
            _digest_arm(state, kind, arm)
            write_digest(state.sums[kind, arm], binary, state.sign, fitted.pooled[kind, arm])
            fitted.type_shares[kind] += state.counts[GIVEN, kind, arm]
        cases += fitted.type_shares[kind]
    for kind in range(kinds):
        fitted.type_shares[kind] /= cases
    if state.learns_accuracy:
        hints.revise(fitted.hints)
    fitted.clock[EDITION] += 1


@kernel(inner=True)
def _breaks_the_scale(state: ForesightState, kind: int, outcome: float) -> bool:
    """Whether an outcome lies well outside all before it; it is then taken into the extremes."""
    extremes = state.fitted.extremes
    low, high = extremes[kind, 0], extremes[kind, 1]
    margin = max(high - low, 0.0) / 4
    if low - margin <= outcome <= high + margin:
        return False
    extremes[kind, 0], extremes[kind, 1] = min(low, outcome), max(high, outcome)
    return True


@kernel(inner=True)
def _ends_a_batch(state: ForesightState) -> bool:
    """Once a batch is all in, the digests no longer show the order that it came in."""
    clock = state.fitted.clock
    if clock[WAITING]:
        return False
    batch, clock[LONGEST_WAIT] = clock[LONGEST_WAIT], 0
    return bool(batch >= max(_SMALLEST_BATCH, state.counts.shape[2]))


@routine(inner=True)
def _forget_a_stray(state: ForesightState, kind: int, arm: int, outcome: float) -> None:
    """A mistyped provisional value must not go on setting the arm's mean, or everyone's scale."""
    sums = state.sums[kind]
    if stands_out(sums, arm, arm, outcome):
        if stands_out(sums, 0, len(sums) - 1, outcome):
            digest_all(state)
        else:
            _digest_arm(state, kind, arm)


def use(state: ForesightState, case: Case, weight: float) -> None:
    clock = state.fitted.clock
    state.counts[GIVEN, case.case_type, case.arm] += int(weight)
    clock[WAITING] += int(weight)
    clock[LONGEST_WAIT] = max(clock[LONGEST_WAIT], clock[WAITING])
    # No outcome follows a cancelled case, so nothing else would drop its provisional value.
    if weight < 0 and state.fitted.arm_clock[WITHDRAWN, case.case_type, case.arm]:
        state.fitted.arm_clock[WITHDRAWN, case.case_type, case.arm] = 0
        state.fitted.hints.withdrawn[0] = -1
        _digest_arm(state, case.case_type, case.arm)


def learn(
    state: ForesightState, case: Case, outcome: float, provisional: bool, weight: float
) -> None:
    kind, arm = case.case_type, case.arm
    clock, arm_clock = state.fitted.clock, state.fitted.arm_clock
    offset = case.features[0] if state.adjusted and len(case.features) else 0.0
    row = state.sums[kind, arm, count_case(state.sums[kind, arm], case.experience, weight)]
    everything = False
    if state.family == BERNOULLI:
        add_binary(row, outcome, offset, provisional and hints.is_verdict(outcome), weight)
        hints.note(state.fitted.hints, case, outcome, provisional, weight)
    else:
        if offset != 0:
            outcome = outcome - offset if state.family == GAUSSIAN else outcome * math.exp(-offset)
        add_continuous(row, outcome, weight)
        everything = _breaks_the_scale(state, kind, outcome)
    state.counts[PROVISIONAL if provisional else FINAL, kind, arm] += int(weight)
    if not provisional:
        clock[WAITING] -= int(weight)
    if weight < 0:
        arm_clock[WITHDRAWN if provisional else CORRECTED, kind, arm] = 1
        if provisional and state.family != BERNOULLI:
            _forget_a_stray(state, kind, arm, outcome)
        return
    clock[HEARD] += 1
    arm_clock[ARM_HEARD, kind, arm] += 1
    # The outcome that a correction replaces may have set the scale, so all is taken anew.
    everything |= _ends_a_batch(state) or arm_clock[CORRECTED, kind, arm] > 0
    arm_clock[CORRECTED, kind, arm] = arm_clock[WITHDRAWN, kind, arm] = 0
    if everything or _is_round(clock[HEARD], POPULATION_BITS):
        digest_all(state)
    elif _is_round(arm_clock[ARM_HEARD, kind, arm], ARM_BITS):
        _digest_arm(state, kind, arm)
