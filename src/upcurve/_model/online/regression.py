"""An outcome's link as a sum: a bank's common terms, the arm's own effects, and a known offset.

The two parts hear each outcome together, each with the other's doubt as noise. A rival from outside
the bank, such as the learning curves, can compete for the weight.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import separate
from upcurve._model.online import bank as b
from upcurve._model.online.bank import HYPOTHESES, Bank, Row, averaged, cell, new_bank, new_row
from upcurve._model.online.likelihoods import BINARY, Link, counted_step, fit, miss, step
from upcurve._model.online.own_effects import (
    FIRST_FEATURE,
    NOVELTY,
    WEAR,
    OwnEffects,
    absorb_own,
    exposure_columns,
    new_own_effects,
    project_own,
    refit_spreads,
    reset_own,
)
from upcurve._model.online.records import Record, Records
from upcurve._model.priors import TUNING


class Progress(Record):
    outcomes: float
    """Those that were news, not revisions. They are the clock by which things drift."""
    next_refit: float
    rival: float
    """The rival's share of the weight; the hypotheses share the rest."""
    rival_chance: float
    """Its share before any outcome; 0 where there is no rival."""
    jumps: float
    typical: float
    """The running mean of what was expected of each case."""
    extra_sd: float
    level_scale: float
    has_prior: bool
    """These three say what `reset` goes back to."""


class ArmProgress(Record):
    outcomes: float
    practised: float
    heard_at: float
    jumped_at: float
    """Its outcomes at its latest jump, or 0."""
    up: float
    down: float
    """The odds that its level has jumped up, or down, and the bank has yet to follow."""


@by_reference
class Regression(NamedTuple):
    bank: Bank
    own: OwnEffects
    links: Records
    progress: Records
    arms: Records
    pooled: bool


class Evidence(Record):
    """One outcome, as `update` takes it."""

    arm: int
    experience: float
    seen: float
    weight: float
    revises: bool
    """Whether it replaces an outcome, or removes one."""
    is_provisional: bool
    """Whether it is a provisional value, or replaces one."""
    waits: bool
    """Whether it is only appraised for now."""
    judges: bool
    """Whether it is a fair test of the hypotheses."""
    in_a_run: bool
    """Whether it is one of many old cases that come together for their value, as by expiring."""
    offset_share: float
    """The share of such a run's effect that the offset takes, as a well-known taste does."""
    age: float
    """The arm's cases since this one."""
    first_extra: float
    second_extra: float
    offset: float
    offset_variance: float
    rival: float
    """What the rival expected of the arm's usual case, or NaN."""
    usual_effect: float
    """The `case_effect` of that case, or NaN if the rival needs no such allowance."""
    # `update` fills in the rest.
    case_effect: float
    """What the case's columns and its two extra numbers add."""
    expected: float
    slope: float
    curvature: float
    """These two are the step for whatever the offset stands for."""


@by_reference
class Design(NamedTuple):
    """Scratch space, and the case in hand."""

    columns: Floats
    used: Integers
    work: Floats
    row: Row
    evidence: Records


def new_regression(
    arms: int, features: int, joint_features: int, pooled: bool, extra_sd: float, full: bool
) -> Regression:
    """Unless it is `full`, levels are independent, and arms have own effects only if pooled."""
    has_own = pooled or (full and features > 0)
    columns, joint = FIRST_FEATURE + features, FIRST_FEATURE + joint_features
    progress = Progress.zeros(1)
    progress["extra_sd"], progress["level_scale"] = extra_sd, 1
    return Regression(
        new_bank(arms, features, joint_features, pooled, full),
        new_own_effects(max(arms, 1), columns * has_own, joint),
        Link.zeros(1),
        progress,
        ArmProgress.zeros(arms),
        pooled,
    )


def new_design(arms: int, features: int) -> Design:
    columns = FIRST_FEATURE + features
    used, row = np.full(1, FIRST_FEATURE, np.int64), new_row(arms, features)
    return Design(np.zeros(columns), used, np.zeros((3, columns)), row, Evidence.zeros(1))


@separate
def reset(model: Regression, kind: int, centre: float, unit: float, noise: float) -> None:
    """Go back to the prior, with this link."""
    progress: Progress = model.progress[0]
    arms = len(model.arms)
    b.reset_bank(model.bank, arms, progress.extra_sd, progress.level_scale, progress.has_prior)
    reset_own(model.own)
    link: Link = model.links[0]
    link.kind, link.centre, link.unit, link.noise = kind, centre, unit, noise
    progress.outcomes = progress.jumps = progress.typical = 0
    progress.next_refit, progress.rival = 2 * len(model.arms), progress.rival_chance
    for arm in range(len(model.arms)):
        own: ArmProgress = model.arms[arm]
        own.outcomes = own.heard_at = own.jumped_at = own.up = own.down = 0
        own.practised = -1


@routine(inner=True)
def lay_common(bank: Bank, design: Design) -> tuple[int, int]:
    """Put the calendar and the features in the row. Return its entries, and the active places."""
    row, entries, features = design.row, 1, design.used[0] - FIRST_FEATURE
    row.places[0], row.values[0] = b.CALENDAR, 1
    for feature in range(features):
        if design.columns[FIRST_FEATURE + feature]:
            row.places[entries] = bank.first_feature + feature
            row.values[entries] = design.columns[FIRST_FEATURE + feature]
            entries += 1
    return entries, min(bank.joint, bank.first_feature + features)


@routine(inner=True)
def own_effect(
    own: OwnEffects, pooled: bool, design: Design, arm: int, experience: float
) -> tuple[float, float]:
    if not len(own.spreads):
        return 0.0, 0.0
    if pooled:
        design.columns[NOVELTY], design.columns[WEAR] = exposure_columns(experience)
    return project_own(own, arm, design.columns, design.used[0], design.work[0])


@kernel(inner=True)
def jump_size(link: Link) -> float:
    return TUNING.jump_size * (1.0 if link.kind == BINARY else math.sqrt(link.noise) / 2)


@kernel(inner=True)
def jump_odds(model: Regression, arm: int) -> float:
    """The odds of a jump, either way, since the arm was last heard of."""
    progress: Progress = model.progress[0]
    rate = (TUNING.jump_chance + progress.jumps) / (progress.outcomes + TUNING.jump_lead)
    return float(rate / len(model.arms) * (progress.outcomes - model.arms[arm].heard_at))


@routine(inner=True)
def _watch_for_a_jump(model: Regression, given: Evidence, variance: float) -> None:
    """Shiryaev's test. A calm makes the bank slow, and this lets one arm's level move at once."""
    link, progress, own = model.links[0], model.progress[0], model.arms[given.arm]
    size, fresh, bank = jump_size(link), jump_odds(model, given.arm), model.bank
    steady = fit(link, given.seen, given.expected, variance)
    own.up = (own.up + fresh) * fit(link, given.seen, given.expected + size, variance) / steady
    own.down = (own.down + fresh) * fit(link, given.seen, given.expected - size, variance) / steady
    if max(own.up, own.down) > TUNING.jump_odds:
        level = bank.first_level + given.arm
        for h in range(HYPOTHESES):
            bank.means[level, h] += math.copysign(TUNING.jump_step * size, own.up - own.down)
            bank.covariances[cell(bank.joint, level, level), h] += (TUNING.jump_doubt * size) ** 2
        # A rival that foresaw the move, as a curve may, has lost nothing by it.
        if (given.rival - given.expected) * math.copysign(1.0, own.up - own.down) < size / 4:
            progress.jumps += 1
            odds = TUNING.rival_after_jump * progress.rival / (1 - progress.rival)
            progress.rival = max(odds / (1 + odds), TUNING.least_rival * progress.rival_chance)
        progress.jumps += math.isnan(given.rival)
        own.up = own.down = 0
        own.jumped_at = own.outcomes


@routine(inner=True)
def _pass_time(model: Regression, given: Evidence) -> None:
    bank, own = model.bank, model.arms[given.arm]
    progress: Progress = model.progress[0]
    progress.outcomes += 1
    own.outcomes += 1
    b.add_scaled(bank.covariances, 0, 1.0, bank.hypotheses, b.CALENDAR_DRIFT)
    # With many arms each is seldom heard of, and its drift can be added in larger steps.
    every = 1 + len(model.arms) // 8
    for arm in range(int(progress.outcomes) % every, len(model.arms), every):
        place = cell(bank.joint, bank.first_level + arm, bank.first_level + arm)
        b.add_scaled(bank.covariances, place, float(every), bank.hypotheses, b.ARM_DRIFT)
    done = b.practised(given.experience)
    if 0 <= own.practised < done:
        place = cell(bank.joint, bank.first_level + given.arm, bank.first_level + given.arm)
        for h in range(HYPOTHESES):
            gain = bank.hypotheses[b.OWN_GAIN, h]
            bank.covariances[place, h] += gain * gain * (done - own.practised)
    own.practised = max(own.practised, done)


@routine(inner=True)
def _reweigh(model: Regression, given: Evidence, found: Floats, variance: float) -> None:
    """No weight falls below a share of its prior, or a change after a calm is never believed."""
    link, progress, weights = model.links[0], model.progress[0], model.bank.weights
    total = kept = 0.0
    for h in range(HYPOTHESES):
        weights[h] *= fit(link, given.seen, found[b.MEAN, h], found[b.VARIANCE, h])
        total += weights[h]
    for h in range(HYPOTHESES):
        weights[h] = max(
            weights[h] / total, TUNING.least_weight * model.bank.hypotheses[b.CHANCE, h]
        )
        kept += weights[h]
    for h in range(HYPOTHESES):
        weights[h] /= kept
    if progress.rival_chance and not math.isnan(given.rival):
        doubt = 0.0 if link.kind == BINARY else variance
        theirs = progress.rival * fit(link, given.seen, given.rival, doubt)
        share = theirs / (theirs + (1 - progress.rival) * total)
        least, left = TUNING.least_rival, 1 - progress.rival_chance
        progress.rival = min(max(share, least * progress.rival_chance), 1 - least * left)


@routine(inner=True)
def _still_held(model: Regression, given: Evidence, h: int, variance: float) -> float:
    """How much of an old outcome is left in a hypothesis, after drift, practice and jumps."""
    own, rates = model.arms[given.arm], model.bank.hypotheses
    if own.jumped_at and given.age > own.outcomes - own.jumped_at:
        return 0.0
    cases = given.age * model.progress[0].outcomes / max(own.outcomes, 1.0)
    moved = cases * (rates[b.CALENDAR_DRIFT, h] + rates[b.ARM_DRIFT, h])
    moved += rates[b.OWN_GAIN, h] ** 2 * max(own.practised - b.practised(given.experience), 0.0)
    return math.exp(-moved / variance)


@routine(inner=True)
def _step(
    model: Regression, given: Evidence, h: int, mean: float, common: float, own: float
) -> tuple[float, float]:
    """`common` and `own` are the two parts' variances.

    As far as the parts overlap, both follow each outcome: it moves their sum too far, and fades as
    more come. What is taken back must have the effect that is left of it. A provisional value is
    given its lasting effect from the start, since it can be replaced at any age. So is one of a
    run of old cases.
    """
    link, weight, variance = model.links[0], given.weight, common + own
    if not (given.revises or given.is_provisional or given.in_a_run):
        return step(link, given.seen, mean, variance + given.offset_variance, weight)
    overlap = min(common, own) / max(common, own)
    damping = (1 - given.in_a_run * given.offset_share) / (1 + overlap)
    if given.revises:
        weight *= _still_held(model, given, h, variance + given.offset_variance)
        if not (given.is_provisional or model.pooled):
            damping = max(1 - given.age / (model.arms[given.arm].outcomes + 1), 1e-9) ** overlap
    if link.kind == BINARY and (given.revises or weight == 1):
        slope, curvature = counted_step(given.seen, mean, variance, weight, given.offset_variance)
    else:
        slope, curvature = step(link, given.seen, mean, variance + given.offset_variance, weight)
    return damping * slope, curvature


@routine(inner=True)
def doubt_drift(model: Regression) -> None:
    """Where hypotheses cannot be tested, weight passes to those under which nothing moves."""
    weights, rates, total = model.bank.weights, model.bank.hypotheses, 0.0
    for h in range(HYPOTHESES):
        moves = rates[b.CALENDAR_DRIFT, h] + rates[b.ARM_DRIFT, h] + rates[b.OWN_GAIN, h] > 0
        weights[h] = max(weights[h] * (1 - moves / 20), TUNING.least_weight * rates[b.CHANCE, h])
        total += weights[h]
    for h in range(HYPOTHESES):
        weights[h] /= total


@separate
def update(model: Regression, design: Design, features: Integers) -> None:
    """Hear `design.evidence`. `features` gives each column's feature, from the constant on."""
    given: Evidence = design.evidence[0]
    link, progress, bank, row = model.links[0], model.progress[0], model.bank, design.row
    is_news, found = given.weight > 0 and not given.revises, row.by_hypothesis
    if is_news and not given.waits:
        _pass_time(model, given)
    entries, active = lay_common(bank, design)
    knot, share = b.between_knots(bank.curve, given.experience)
    places = b.CURVE + knot, b.CURVE + knot + 1, b.EXTRA, b.EXTRA + 1, bank.first_level + given.arm
    values = 1 - share, share, given.first_extra, given.second_extra, 1.0
    for term in range(5):
        row.places[entries], row.values[entries] = places[term], values[term]
        entries += values[term] != 0
    b.project(bank, row, entries, active)
    mean, variance = own_effect(model.own, model.pooled, design, given.arm, given.experience)
    given.case_effect = mean
    for entry in range(entries):
        place = row.places[entry]
        if place >= b.EXTRA and place != bank.first_level + given.arm:
            given.case_effect += row.values[entry] * averaged(bank.weights, bank.means, place)
    if not math.isnan(given.usual_effect):
        given.rival += given.case_effect - given.usual_effect
    for h in range(HYPOTHESES):
        found[b.MEAN, h] += mean + given.offset
        common = max(found[b.VARIANCE, h], 1e-12)
        found[b.VARIANCE, h] = common + variance + given.offset_variance
        found[b.SLOPE, h], found[b.CURVATURE, h] = _step(
            model, given, h, found[b.MEAN, h], common, variance
        )
    given.expected = averaged(bank.weights, found, b.MEAN)
    given.slope = averaged(bank.weights, found, b.SLOPE)
    given.curvature = averaged(bank.weights, found, b.CURVATURE)
    variance = averaged(bank.weights, found, b.VARIANCE)
    if given.waits:
        return
    b.absorb(bank, row, entries, active)
    if len(model.own.spreads):
        absorb_own(
            model.own, given.arm, design.used[0], design.work[0], given.slope, given.curvature
        )
    if given.offset_variance and (given.revises or given.is_provisional or given.in_a_run):
        slope, given.curvature = step(link, given.seen, given.expected, variance, given.weight)
        given.slope = slope * (1 - 2 * given.in_a_run * given.offset_share)
    if link.kind != BINARY and (is_news or given.judges):
        square = miss(link, given.seen, given.expected, variance) ** 2 / (link.noise + variance)
        memory = min(progress.outcomes + TUNING.noise_lead, TUNING.noise_memory)
        link.noise = max(link.noise * (1 + (square - 1) / memory), 1e-6)
    if given.judges:
        _reweigh(model, given, found, variance)
        _watch_for_a_jump(model, given, variance)
    model.arms[given.arm].heard_at = progress.outcomes
    if not is_news:
        return
    progress.typical += (given.expected - progress.typical) / min(progress.outcomes, 1000.0)
    if len(model.own.spreads) and progress.outcomes >= progress.next_refit:
        progress.next_refit = progress.outcomes * TUNING.refit_growth
        refit_spreads(model.own, features, design.used[0], design.work)
