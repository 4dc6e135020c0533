"""Keeping the cases, and counting outcomes between fits.

An arm's digest is taken each time its outcomes have grown by about a tenth. All arms' are taken,
and a fit is due, each time the total has grown by about two fifths. A replay of the same events
takes the same digests.
"""

import math

from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import separate
from upcurve._engine.protocol import NAMELESS, Case
from upcurve._model import cases as c
from upcurve._model.columns import CASE_TYPE, encode
from upcurve._model.curves.evidence import add_to_bin
from upcurve._model.curves.state import digest_arm, digest_population
from upcurve._model.evidence import AMOUNT, CHANCE
from upcurve._model.links import IDENTITY, LOGIT, mean_of, score_and_information
from upcurve._model.predictor import link_for, of_labels, position_effect, update
from upcurve._model.priors import TUNING
from upcurve._model.tastes import add_pair, begin_customer, count_in_pair, taste_for
from upcurve.policies import _refits as refits
from upcurve.policies._foresight import state as s
from upcurve.policies._foresight.availability import note_choice, settle_shares
from upcurve.policies._foresight.practice import experience_at, type_of
from upcurve.policies._foresight.state import ForesightState, Learned, Tallies, Verdict

# No outcome moves the regression further between fits than one this many standard deviations out.
_WILD_SDS = 4.0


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
def digest_all(fitted: Learned) -> None:
    if fitted.verdict[0].keeps_curves:
        digest_population(fitted.curves)
    shares, cases = fitted.type_shares, 0.0
    for kind in range(len(shares)):
        shares[kind] = 1
        for arm in range(fitted.tallies.shape[1]):
            shares[kind] += fitted.tallies[kind, arm].given
        cases += shares[kind]
    for kind in range(len(shares)):
        shares[kind] /= cases
    settle_shares(fitted.availability, fitted.clock[0])


def stamp(state: ForesightState, at: float, flags: int) -> None:
    c.stamp(state.fitted.cases, at, flags)


def is_due(state: ForesightState, at: float, deciding: bool) -> bool:
    cases = state.fitted.cases
    return refits.is_full(cases) or (deciding and refits.is_due(state.fitted.schedule, cases, at))


def mark(state: ForesightState, case: Case) -> int:
    """The case's row."""
    return int(state.fitted.cases.head[0].count)


def use(state: ForesightState, case: Case, weight: float) -> None:
    fitted = state.fitted
    tallies: Tallies = fitted.tallies[case.case_type, case.arm]
    tallies.given, tallies.awaited = tallies.given + int(weight), max(tallies.awaited + weight, 0.0)
    practice = fitted.practice
    kind = type_of(practice, case.features)
    if weight > 0:
        note_choice(fitted.availability[case.arm], fitted.clock[0])
        place = c.add_case(fitted.cases, case)
        fitted.cases.rows[place].experience = experience_at(
            practice, kind, case.arm, case.experience
        )
        _join(state, place)
        refits.note_case(fitted.schedule, fitted.cases)
    else:
        is_counted = not math.isnan(fitted.cases.rows[case.mark].provisional)
        refits.note_report(fitted.schedule, case.mark, is_counted, weight)
        c.cancel_case(fitted.cases, case.mark)
        count_in_turn(state, -1)
    if kind >= 0:
        practice.counts[kind, case.arm] += weight
        practice.counts[-1, case.arm] += weight


def learn(
    state: ForesightState, case: Case, outcome: float, provisional: bool, weight: float
) -> None:
    fitted = state.fitted
    c.set_outcome(fitted.cases, case.mark, outcome, provisional, weight)
    refits.note_report(fitted.schedule, case.mark, not provisional, weight)
    if weight > 0:
        count_in_turn(state, case.mark)


def leave(state: ForesightState, case: Case, outcome: float, weight: float) -> None:
    fitted = state.fitted
    c.set_left(fitted.cases, case.mark, weight > 0)
    fitted.schedule[0].is_stale |= not fitted.verdict[0].leaving


@routine(inner=True)
def take_customer(state: ForesightState) -> None:
    """Prepare `taste_for`."""
    begin_customer(state.fitted.tastes)
    for arm in range(len(state.own) - s.FIRST_PAIR):
        if state.own[s.FIRST_PAIR + arm]:
            add_pair(state.fitted.tastes, arm, int(state.own[s.FIRST_PAIR + arm]) - 1, 1.0)


@routine(inner=True)
def _join(state: ForesightState, place: int) -> None:
    """Give a new case its segment and its pair, and note the taste expected of it."""
    fitted, own = state.fitted, state.own
    row, notes = fitted.cases.rows[place], fitted.notes[place]
    notes[0] = notes[1] = notes[2] = math.nan
    if not len(own):
        return
    if fitted.cases.head[0].flags & NAMELESS:
        own[s.SEGMENT] = c.NOBODY
    elif not own[s.SEGMENT]:
        own[s.SEGMENT] = fitted.clock[0].segments = fitted.clock[0].segments + 1
    take_customer(state)
    at = s.FIRST_PAIR + row.arm
    notes[s.TASTE], notes[s.TASTE_DOUBT] = taste_for(fitted.tastes, row.arm, int(own[at]) - 1)
    if own[s.SEGMENT] != c.NOBODY:
        own[at] = own[at] or place + 1
        row.segment, row.pair = own[s.SEGMENT] - 1, own[at] - 1


@separate
def count_in_turn(state: ForesightState, reported: int) -> None:
    """Count the outcomes whose turn has come, after a report of this row's."""
    fitted = state.fitted
    schedule, rows, verdict = fitted.schedule[0], fitted.cases.rows, fitted.verdict[0]
    if reported >= 0:
        fitted.tallies[rows[reported].case_type, rows[reported].arm].uncounted += 1
    while schedule.cursor < fitted.cases.head[0].count:
        row: c.Row = rows[schedule.cursor]
        is_early = row.status == c.PROVISIONAL
        if row.status == c.PENDING or (is_early and not verdict.takes_provisional):
            break
        if row.status != c.CANCELLED:
            outcome = row.provisional if is_early else row.outcome
            if not verdict.lowest <= outcome <= verdict.highest:
                schedule.is_stale = True
                break
            _count(state, schedule.cursor, outcome, is_early)
        schedule.cursor += 1
    if reported >= 0:
        tallies: Tallies = fitted.tallies[rows[reported].case_type, rows[reported].arm]
        schedule.is_stale |= tallies.uncounted > 2 + 3 * TUNING.late_growth * tallies.counted


@routine(inner=True)
def _count(state: ForesightState, place: int, outcome: float, is_early: bool) -> None:
    fitted, curves, schedule = state.fitted, state.fitted.curves, state.fitted.schedule[0]
    row: c.Row = fitted.cases.rows[place]
    tallies: Tallies = fitted.tallies[row.case_type, row.arm]
    is_noisy = is_early and curves.binary and outcome * (1 - outcome) == 0
    effect = fitted.cases.features[place, -1] if state.adjusted else 0.0
    if len(fitted.predictor.shared):
        effect = _update_regressions(state, place, outcome, is_noisy, effect)
    cases = 1.0
    if curves.binary and effect:
        # Mantel and Haenszel's weights give the usual case's rate, whatever that rate is.
        ease = 2 / (1 + math.exp(-effect))
        cases = outcome * (2 - ease) + (1 - outcome) * ease + 1e-300
        outcome = outcome * (2 - ease) / cases
    elif effect:
        outcome = outcome - effect if curves.identity_link else outcome * math.exp(-effect)
    turned = curves.sign * outcome + (curves.binary and curves.sign < 0)
    add_to_bin(curves.sums[row.case_type, row.arm], row.experience, cases, turned, is_noisy)
    worth = (curves.ones_if[1] - curves.ones_if[0]) ** 2 if is_noisy else 1.0
    tallies.awaited, tallies.counted = max(tallies.awaited - worth, 0.0), tallies.counted + 1
    tallies.uncounted, schedule.uncounted = tallies.uncounted - 1, schedule.uncounted - 1
    fitted.clock[0].outcomes += 1
    if _is_round(fitted.clock[0].outcomes, TUNING.population_bits):
        schedule.is_stale |= fitted.clock[0].outcomes >= TUNING.first_fit
        digest_all(fitted)
    elif _is_round(tallies.counted, TUNING.arm_bits) and fitted.verdict[0].keeps_curves:
        digest_arm(curves, int(row.case_type), int(row.arm))


@routine(inner=True)
def _update_regressions(
    state: ForesightState, place: int, outcome: float, is_noisy: bool, offset: float
) -> float:
    """Return what the case's features, position and `offset` add to its link, for the curves."""
    fitted, model, x = state.fitted, state.fitted.predictor, state.cache.row
    row, notes, count = fitted.cases.rows[place], fitted.notes[place], place + 1
    verdict: Verdict = fitted.verdict[0]
    encode(model.columns, fitted.cases.features[place], row.case_type, x[1:])
    shared = model.shared[0]
    unit = shared.scale if shared.kind == IDENTITY else 1.0
    effect = case_effect(state, row.arm) + position_effect(model, 0, row)
    is_other = outcome != verdict.usual
    for part in range(1 + (verdict.has_amounts and is_other)):
        shared, is_chance = model.shared[part], verdict.has_amounts and part == 0
        link = link_for(model, part, row.arm, x, row.experience) + position_effect(model, part, row)
        link += 0 if is_chance else offset / (shared.scale if shared.kind == IDENTITY else 1.0)
        notes[CHANCE if shared.kind == LOGIT else AMOUNT] = link
        taste, doubt = (notes[s.TASTE], notes[s.TASTE_DOUBT]) if part == 0 else (0.0, 0.0)
        cases, total = (
            1.0,
            is_other * 1.0 if is_chance else (outcome - shared.centre) / shared.scale,
        )
        if is_noisy:
            cases, total = _as_fraction(fitted, outcome, mean_of(LOGIT, link + taste, doubt))
        seen = cases, total, model.arms[part, row.arm].noise
        score, information = score_and_information(shared.kind, link + taste, doubt, *seen)
        if shared.kind != LOGIT:
            score = math.copysign(min(abs(score), _WILD_SDS * math.sqrt(information)), score)
        if part == 0 and row.segment >= 0:
            count_in_pair(fitted.tastes, row.pair, taste, doubt, score, information)
        given = count, score, information, state.cache.reach
        fitted.schedule[0].is_stale |= update(model, part, row.arm, x, *given)
    return float(effect * unit + offset)


@kernel(inner=True)
def _as_fraction(fitted: Learned, value: float, rate: float) -> tuple[float, float]:
    """A provisional 0 or 1 as cases and a total that give its score and its information."""
    ones_if = fitted.curves.ones_if
    signal = ones_if[1] - ones_if[0]
    chance = ones_if[0] + signal * rate
    chance = chance if fitted.curves.sign > 0 else 1 - ones_if[0] - signal * (1 - rate)
    gain = signal * rate * (1 - rate) / (chance * (1 - chance))
    return gain * signal, gain * (value - chance + signal * rate)


@routine(inner=True)
def case_effect(state: ForesightState, arm: int) -> float:
    """What the named features in the cache's row add to the arm's link on the usual case."""
    model = state.fitted.predictor
    effect: float = of_labels(model, 0, arm, state.cache.row)[0] - model.arms[0, arm].labels
    for i in range(1, len(model.usual)):
        if model.columns.records[i - 1].kind != CASE_TYPE:
            effect += model.means[0, arm, i] * (state.cache.row[i] - model.usual[i])
    return effect
