"""Counting outcomes, and when the model gets to see them.

An arm's digest is taken each time its outcomes have grown by about a tenth, and all arms'
each time the total has grown by about two fifths. The model's work therefore grows with the
logarithm of the number of cases, and a replay of the same events takes the same digests.
"""

from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import separate
from upcurve._engine.protocol import Case
from upcurve._model.online.evidence import stands_out
from upcurve._model.online.leaving import note_presence
from upcurve._model.online.state import OnlineModel
from upcurve._model.online.updates import digest_arm, digest_population
from upcurve._model.priors import TUNING
from upcurve.policies._foresight.availability import note_choice, settle_shares
from upcurve.policies._foresight.outcomes import count_outcome, lay_outcome
from upcurve.policies._foresight.state import ArmClock, Clock, Extremes, ForesightState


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


@separate
def digest_all(state: ForesightState) -> None:
    digest_population(state.model)
    shares, given, cases = state.fitted.type_shares, state.counts.given, 0.0
    for kind in range(len(shares)):
        shares[kind] = 1
        for arm in range(given.shape[1]):
            shares[kind] += given[kind, arm]
        cases += shares[kind]
    for kind in range(len(shares)):
        shares[kind] /= cases
    settle_shares(state.fitted.availability, state.fitted.clock[0])


@separate
def digest_one(model: OnlineModel, kind: int, arm: int) -> None:
    digest_arm(model, kind, arm)


@kernel(inner=True)
def _breaks_the_scale(extremes: Extremes, outcome: float) -> bool:
    """Whether an outcome lies well outside all before it; it is then taken into the extremes."""
    margin = max(extremes.high - extremes.low, 0.0) / 4
    if extremes.low - margin <= outcome <= extremes.high + margin:
        return False
    extremes.low, extremes.high = min(extremes.low, outcome), max(extremes.high, outcome)
    return True


@kernel(inner=True)
def _ends_a_batch(clock: Clock, arms: int) -> bool:
    """Once a batch is all in, the digests no longer show the order that it came in."""
    if clock.pending:
        return False
    batch, clock.most_pending = clock.most_pending, 0
    return batch >= max(TUNING.smallest_batch, arms)


@routine(inner=True)
def _forget_a_stray(state: ForesightState, kind: int, arm: int, outcome: float) -> None:
    """A mistyped provisional value must not go on setting the arm's mean, or everyone's scale."""
    sums = state.model.sums[kind]
    if stands_out(sums, arm, arm, outcome):
        if stands_out(sums, 0, len(sums) - 1, outcome):
            digest_all(state)
        else:
            digest_one(state.model, kind, arm)


def use(state: ForesightState, case: Case, weight: float) -> None:
    clock: Clock = state.fitted.clock[0]
    own: ArmClock = state.fitted.arm_clocks[case.case_type, case.arm]
    state.counts.given[case.case_type, case.arm] += int(weight)
    clock.pending += int(weight)
    if weight > 0:
        note_choice(state.fitted.availability[case.arm], clock)
        note_presence(state.cases.fitted.leavers[0], state.own)
    clock.most_pending = max(clock.most_pending, clock.pending)
    # No outcome follows a cancelled case, so nothing else would drop its provisional value.
    if weight < 0 and own.provisional_withdrawn:
        own.provisional_withdrawn = False
        state.cases.fitted.status[0].withdrawn_arm = -1
        state.model.fitted.provisional.withdrawn[0].awaits_final = False
        digest_one(state.model, case.case_type, case.arm)


def learn(
    state: ForesightState, case: Case, outcome: float, provisional: bool, weight: float
) -> None:
    lay_outcome(state, case, outcome, provisional, weight)
    learn_laid(state)


@separate
def learn_laid(state: ForesightState) -> None:
    model, heard = state.model, state.cases.cache.heard[0]
    kind, arm, provisional, weight = heard.case_type, heard.arm, heard.provisional, heard.weight
    clock: Clock = state.fitted.clock[0]
    own: ArmClock = state.fitted.arm_clocks[kind, arm]
    outcome, everything = count_outcome(state)
    everything |= not model.binary and _breaks_the_scale(state.fitted.extremes[kind], outcome)
    if provisional:
        state.counts.provisional[kind, arm] += int(weight)
    else:
        state.counts.final[kind, arm] += int(weight)
        clock.pending -= int(weight)
    if weight < 0:
        own.provisional_withdrawn |= provisional
        own.final_withdrawn |= not provisional
        if provisional and not model.binary:
            _forget_a_stray(state, kind, arm, outcome)
        return
    clock.outcomes += 1
    own.outcomes += 1
    # The outcome that a correction replaces may have set the scale, so all is taken anew.
    everything |= _ends_a_batch(clock, model.sums.shape[1]) or own.final_withdrawn
    own.final_withdrawn = own.provisional_withdrawn = False
    if everything or _is_round(clock.outcomes, TUNING.population_bits):
        digest_all(state)
    elif _is_round(own.outcomes, TUNING.arm_bits):
        digest_one(model, kind, arm)
