"""The simulator's loop for people who can leave.

A person's risks of leaving add up to 1 on average over their rounds. So a round with risk p and
gain g adds V·p − g to the regret, where V is what the oracle expects from this person. That is
unbiased even where the policy changes arms in mid-life, and 0 for the oracle's own choice.
"""

import math
from typing import NamedTuple

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile import hooks
from upcurve._compile.decorators import kernel, routine
from upcurve._engine.caps import allocate_within_caps
from upcurve._engine.protocol import NO_ARM, SERIAL, PolicyRun, Rules
from upcurve._engine.samplers import normal, uniform
from upcurve._engine.selection import allocate
from upcurve._engine.steps import asking, choose, hear, next_case, take
from upcurve._engine.stream import Position, seek, subkey
from upcurve._simulation.delay_queue import DelayQueue, begin_step, enqueue_and_deliver, is_full
from upcurve._simulation.track import DONE, ROUNDS, Track, advance, note_step

# Points at which the oracle averages over a threshold that it is not told.
_THRESHOLD_POINTS = 32


class PeopleArrays(NamedTuple):
    """`worlds.Reneging` as the loop reads it; `profiles` is 0 for no limit."""

    mean_weights: Floats
    variance_weights: Floats
    base_variance: float
    lowest: float
    highest: float
    told: bool
    counts_total: bool
    profiles: int
    feature_scale: float
    feature_shift: float
    outcome_scale: float
    outcome_shift: float


class Person(NamedTuple):
    """The truth about the present person: two single entries, then arrays by arm."""

    threshold: Floats
    oracle_value: Floats
    means: Floats
    sds: Floats
    risks: Floats
    gains: Floats
    values: Floats
    oracle_shares: Floats


class PeopleTrialInputs(NamedTuple):
    """A trial's world, with the keys of its luck and room for the present person."""

    population: PeopleArrays
    person_key: int
    profile_key: int
    outcome_key: int
    position: Position
    eligible: Booleans
    context: Floats
    person: Person
    tied: Integers


@kernel
def _risk(threshold: float, mean: float, sd: float) -> float:
    return math.erfc((mean - threshold) / (sd * math.sqrt(2))) / 2


@kernel
def _draw_features(inputs: PeopleTrialInputs, arm: int) -> None:
    population, features = inputs.population, inputs.context[arm]
    length = 0.0
    for feature in range(len(features)):
        features[feature] = normal(inputs.position)
        length += features[feature] ** 2
    stretch = uniform(inputs.position) ** (1 / len(features)) / math.sqrt(length)
    mean, variance = 0.0, population.base_variance
    for feature in range(len(features)):
        value = features[feature] * stretch
        mean += population.mean_weights[feature] * value
        variance += population.variance_weights[feature] * value
        features[feature] = value * population.feature_scale + population.feature_shift
    inputs.person.means[arm], inputs.person.sds[arm] = mean, math.sqrt(variance)


@routine
def _admit(inputs: PeopleTrialInputs, number: int, rules: Rules, pulls: Integers) -> None:
    """Draw a person, and work out what the oracle expects from them."""
    population, person, position = inputs.population, inputs.person, inputs.position
    seek(position, inputs.person_key, number)
    width = population.highest - population.lowest
    threshold = population.lowest + width * uniform(position)
    if population.profiles:
        seek(position, inputs.profile_key, int(uniform(position) * population.profiles))
    for arm in range(len(pulls)):
        _draw_features(inputs, arm)
        mean, sd = person.means[arm], person.sds[arm]
        person.risks[arm] = _risk(threshold, mean, sd)
        lifetime = 1 / person.risks[arm]
        if not population.told:
            lifetime = 0.0
            for point in range(_THRESHOLD_POINTS):
                possible = population.lowest + width * (point + 0.5) / _THRESHOLD_POINTS
                lifetime += 1 / _risk(possible, mean, sd)
        shown = mean * population.outcome_scale + population.outcome_shift
        person.gains[arm] = shown if population.counts_total else 1.0
        person.values[arm] = person.gains[arm] * lifetime
    values, eligible, shares = person.values, inputs.eligible, person.oracle_shares
    if len(rules.caps):
        allocate_within_caps(values, values, eligible, rules, pulls, False, inputs.tied, shares)
    else:
        allocate(values, eligible, rules.floors, rules.rank_floors, False, inputs.tied, shares)
    gain = risk = 0.0
    for arm in range(len(pulls)):
        gain += person.oracle_shares[arm] * person.gains[arm]
        risk += person.oracle_shares[arm] * person.risks[arm]
    inputs.person.threshold[0] = threshold * population.outcome_scale + population.outcome_shift
    inputs.person.oracle_value[0] = gain / risk


@kernel
def _draw_outcome(inputs: PeopleTrialInputs, arm: int) -> float:
    outcome = inputs.person.means[arm] + inputs.person.sds[arm] * normal(inputs.position)
    return float(outcome * inputs.population.outcome_scale + inputs.population.outcome_shift)


def run_people(
    run: PolicyRun, inputs: PeopleTrialInputs, queue: DelayQueue, track: Track, key: int, steps: int
) -> int:
    """Play up to `steps` rounds, summing their regret.

    Return how many are left because a refit is due, or `NO_ARM` on unusable scores.
    """
    counters, position = track.counters, inputs.position
    for done in range(steps):
        step, newcomer = run.tally.clock[SERIAL], counters[ROUNDS] == 0
        if not begin_step(run, queue, step):
            return steps - done
        if newcomer:
            _admit(inputs, counters[DONE], run.rules, run.tally.pulls)
        threshold = inputs.person.threshold[0]
        told = threshold if inputs.population.told else math.nan
        arm = choose(run, asking(run.tally, inputs.eligible, 0, inputs.context, told), key, step)[0]
        if arm == NO_ARM:
            return NO_ARM
        hooks.offered(run.state, inputs.eligible)
        case = next_case(run, arm, 0, inputs.context[arm], newcomer)
        take(run, case)

        seek(position, subkey(inputs.outcome_key, counters[DONE]), counters[ROUNDS])
        outcome = _draw_outcome(inputs, arm)
        if queue.delayed:
            estimate = math.nan
            if not math.isnan(queue.accuracy):
                right = uniform(position) < queue.accuracy
                estimate = outcome if right else _draw_outcome(inputs, arm)
            enqueue_and_deliver(run, queue, step, case, outcome, estimate)
        else:
            hear(run, case, outcome, False, 1.0)

        regret = inputs.person.oracle_value[0] * inputs.person.risks[arm] - inputs.person.gains[arm]
        note_step(track, step, arm, 0, outcome, regret)
        counters[ROUNDS] = 0 if outcome < threshold else counters[ROUNDS] + 1
        finished = outcome < threshold and advance(track, queue.waiting[0])
        if finished or is_full(queue.waiting, queue.pending):
            break
    return 0
