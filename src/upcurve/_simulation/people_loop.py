"""The simulator's loop for people who can leave.

A person's risks of leaving add up to 1 on average over their rounds. So a round with risk p and
gain g adds V·p − g to the regret, where V is what the oracle expects from this person. That is
unbiased even where the policy changes arms in mid-life, and 0 for the oracle's own choice.
"""

import math
from typing import NamedTuple

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._engine.protocol import SERIAL, PolicyRun
from upcurve._engine.samplers import normal, uniform
from upcurve._engine.selection import allocate
from upcurve._engine.steps import NO_ARM, asking, choose, hear, next_case, take
from upcurve._engine.stream import Position, seek, subkey
from upcurve._simulation.delay_queue import Mail, is_full, send
from upcurve._simulation.track import DONE, ROUNDS, Track, advance, note_step

# Points at which the oracle averages over a threshold that it is not told.
_THRESHOLD_POINTS = 32
# The rows of `PeopleStage.truth`, and the entries of `PeopleStage.person`.
_MEAN, _SD, _RISK, _GAIN, _VALUE, _SHARE = range(6)
_THRESHOLD, _ORACLE = range(2)
TRUTH_ROWS = 6


class Population(NamedTuple):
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


class PeopleStage(NamedTuple):
    """A trial's world, with the keys of its luck and room for the present person."""

    population: Population
    person_key: int
    profile_key: int
    outcome_key: int
    position: Position
    eligible: Booleans
    context: Floats
    truth: Floats
    person: Floats
    tied: Integers


@kernel
def _risk(threshold: float, mean: float, sd: float) -> float:
    return math.erfc((mean - threshold) / (sd * math.sqrt(2))) / 2


@kernel
def _draw_features(stage: PeopleStage, arm: int) -> None:
    population, features = stage.population, stage.context[arm]
    length = 0.0
    for feature in range(len(features)):
        features[feature] = normal(stage.position)
        length += features[feature] ** 2
    stretch = uniform(stage.position) ** (1 / len(features)) / math.sqrt(length)
    mean, variance = 0.0, population.base_variance
    for feature in range(len(features)):
        value = features[feature] * stretch
        mean += population.mean_weights[feature] * value
        variance += population.variance_weights[feature] * value
        features[feature] = value * population.feature_scale + population.feature_shift
    stage.truth[_MEAN, arm], stage.truth[_SD, arm] = mean, math.sqrt(variance)


@routine
def _admit(stage: PeopleStage, person: int, floors: Floats, rank_floors: Floats) -> None:
    """Draw a person, and work out what the oracle expects from them."""
    population, truth, position = stage.population, stage.truth, stage.position
    seek(position, stage.person_key, person)
    width = population.highest - population.lowest
    threshold = population.lowest + width * uniform(position)
    if population.profiles:
        seek(position, stage.profile_key, int(uniform(position) * population.profiles))
    for arm in range(len(floors)):
        _draw_features(stage, arm)
        mean, sd = truth[_MEAN, arm], truth[_SD, arm]
        truth[_RISK, arm] = _risk(threshold, mean, sd)
        lifetime = 1 / truth[_RISK, arm]
        if not population.told:
            lifetime = 0.0
            for point in range(_THRESHOLD_POINTS):
                possible = population.lowest + width * (point + 0.5) / _THRESHOLD_POINTS
                lifetime += 1 / _risk(possible, mean, sd)
        shown = mean * population.outcome_scale + population.outcome_shift
        truth[_GAIN, arm] = shown if population.counts_total else 1.0
        truth[_VALUE, arm] = truth[_GAIN, arm] * lifetime
    allocate(truth[_VALUE], stage.eligible, floors, rank_floors, False, stage.tied, truth[_SHARE])
    gain = risk = 0.0
    for arm in range(len(floors)):
        gain += truth[_SHARE, arm] * truth[_GAIN, arm]
        risk += truth[_SHARE, arm] * truth[_RISK, arm]
    stage.person[_THRESHOLD] = threshold * population.outcome_scale + population.outcome_shift
    stage.person[_ORACLE] = gain / risk


@kernel
def _draw_outcome(stage: PeopleStage, arm: int) -> float:
    outcome = stage.truth[_MEAN, arm] + stage.truth[_SD, arm] * normal(stage.position)
    return float(outcome * stage.population.outcome_scale + stage.population.outcome_shift)


def run_people(
    run: PolicyRun, stage: PeopleStage, mail: Mail, track: Track, key: int, steps: int
) -> bool:
    """Play up to `steps` rounds, summing their regret; False on unusable scores."""
    counters, position = track.counters, stage.position
    for _ in range(steps):
        step, newcomer = run.tally.clock[SERIAL], counters[ROUNDS] == 0
        if newcomer:
            _admit(stage, counters[DONE], run.rules.floors, run.rules.rank_floors)
        threshold = stage.person[_THRESHOLD]
        told = threshold if stage.population.told else math.nan
        arm = choose(run, asking(run.tally, stage.eligible, 0, stage.context, told), key, step)[0]
        if arm == NO_ARM:
            return False
        case = next_case(run, arm, 0, stage.context[arm], newcomer)
        take(run, case)

        seek(position, subkey(stage.outcome_key, counters[DONE]), counters[ROUNDS])
        outcome = _draw_outcome(stage, arm)
        if mail.delayed:
            estimate = math.nan
            if not math.isnan(mail.accuracy):
                right = uniform(position) < mail.accuracy
                estimate = outcome if right else _draw_outcome(stage, arm)
            send(run, mail, step, case, outcome, estimate)
        else:
            hear(run, case, outcome, False, 1.0)

        regret = stage.person[_ORACLE] * stage.truth[_RISK, arm] - stage.truth[_GAIN, arm]
        note_step(track, step, arm, 0, outcome, regret)
        counters[ROUNDS] = 0 if outcome < threshold else counters[ROUNDS] + 1
        finished = outcome < threshold and advance(track, mail.waiting[0])
        if finished or is_full(mail.waiting, mail.letters):
            break
    return True
