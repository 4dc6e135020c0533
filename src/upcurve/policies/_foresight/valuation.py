"""What the regression makes each arm worth on one case: its mean, and what trying it would bring.

To the mean are added the rise that practice promises and a bonus for doubt, which grows with the
cases that could profit from resolving it. The expected loss from leaving is taken off.
"""

import math

from upcurve._arrays import Booleans, Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.decorators import shared as shared_code
from upcurve._compile.separate_compilation import separate
from upcurve._model.columns import encode
from upcurve._model.links import LOGIT, flattening, information_at, link_of, mean_of
from upcurve._model.predictor import Predictor, Shared, doubts_for, link_for, practice_effect
from upcurve._model.priors import TUNING
from upcurve._model.tastes import taste_for
from upcurve.policies._foresight.counting import case_effect, take_customer
from upcurve.policies._foresight.state import FIRST_PAIR, ForesightState, Value, Verdict


@kernel(inner=True)
def in_units(shared: Shared, link: float, doubt: float) -> float:
    return shared.centre + shared.scale * mean_of(shared.kind, link, doubt)


@kernel(inner=True)
def allowance(state: ForesightState, arm: int, now: float) -> float:
    """After `value_arms`: what this case adds to the score of an arm whose usual mean is `now`."""
    shared, value = state.fitted.predictor.shared[0], state.cache.values[arm]
    if not value.shift:
        return float(-value.loss)
    usual = link_of(shared.kind, (now - shared.centre) / shared.scale)
    moved = in_units(shared, usual + value.shift, 0.0) - in_units(shared, usual, 0.0)
    return float(state.fitted.curves.sign * moved - value.loss)


@kernel(inner=True)
def jump_hoped(state: ForesightState, arm: int, cases: float, pending: float) -> float:
    """The jump for the better that an arm may have made unwatched, if that is worth a test."""
    model, count = state.fitted.predictor, state.fitted.cases.head[0].count
    if not len(model.shared):
        return 0.0
    own = model.arms[0, arm]
    worth = state.fitted.verdict[0].retests * cases / (cases + TUNING.least_lookahead)
    odds = (own.gain_odds + count - own.updated) / (count + TUNING.least_lookahead)
    return float(model.shared[0].jump) if worth * odds > 1 + pending else 0.0


@kernel(inner=True)
def after_a_jump(state: ForesightState, now: float, jump: float) -> float:
    """The score of an arm whose mean was `now`."""
    shared = state.fitted.predictor.shared[0]
    link = link_of(shared.kind, (now - shared.centre) / shared.scale)
    return state.fitted.curves.sign * in_units(shared, link + jump, 0.0)


@kernel(inner=True)
def _bonus(variance: float, information: float, cases: float) -> float:
    """The form of the finite-horizon Gittins index of a normal arm (Lattimore, 2016)."""
    return math.sqrt(
        variance * math.log1p(TUNING.information_worth * cases * variance * information)
    )


@routine(inner=True)
def _hope(
    state: ForesightState,
    part: int,
    arm: int,
    link: float,
    cases: float,
    share: float,
    pending: float,
) -> tuple[float, float, float]:
    """The bonus for all doubt, that for this case's features alone, and their variance.

    A `share` of the arm's `cases` to come, and of those `pending`, tell this regression anything.
    """
    model = state.fitted.predictor
    shared, count = model.shared[part], state.fitted.cases.head[0].count
    doubt, own_doubt = doubts_for(model, part, arm, state.cache.row, count)
    mean = mean_of(shared.kind, link, doubt + own_doubt)
    information = share * information_at(shared.kind, mean, model.arms[part, arm].noise)
    level, features, _ = TUNING.boldness
    # Pending cases will settle some of the doubt, with no more being given.
    bonus = level * _bonus(doubt / (1 + pending * doubt * information), information, cases)
    own = 0.0
    if own_doubt > 1e-12:
        own = features * _bonus(own_doubt, information, cases)
        bonus, doubt = math.sqrt(bonus**2 + own**2), doubt + own_doubt
    if pending:
        bonus -= TUNING.crowding[1] * math.sqrt(doubt) * math.log1p(pending * doubt * information)
    return bonus, own, own_doubt


@kernel(inner=True)
def _rise(model: Predictor, part: int, arm: int, experience: float, cases: float) -> float:
    """The mean change over these cases: a curve reaches its mean about a quarter of the way."""
    later = practice_effect(model, part, arm, experience + (cases - 1) / 4)
    return later - practice_effect(model, part, arm, experience)


@shared_code
def stake_of(mean: float, hazard: float, lost: float, left: float) -> float:
    """What a person would still bring after this case, if each case is their last by `hazard`."""
    return abs(mean) * -math.expm1(-lost * hazard * (left - 1)) / hazard


@separate
def value_arms(
    state: ForesightState, kind: int, eligible: Booleans, experience: Floats, ahead: int, left: int
) -> None:
    """What is learned now can serve `ahead` cases. `left` are this segment's, with this one."""
    fitted, cache, model = state.fitted, state.cache, state.fitted.predictor
    verdict: Verdict = fitted.verdict[0]
    shared, sign, x = model.shared[0], fitted.curves.sign, cache.row
    encode(model.columns, cache.features, kind, x[1:])
    if len(state.own):
        take_customer(state)
    typical, good = in_units(shared, shared.typical, 0.0), sign
    if verdict.has_amounts:
        size = in_units(model.shared[1], model.shared[1].typical, 0.0) - verdict.usual
        typical, good = verdict.usual + typical * size, sign * math.copysign(1.0, size)
    stake = 0.0
    if verdict.leaving:
        hazard = mean_of(LOGIT, model.shared[verdict.leaving].typical, 0.0)
        stake = stake_of(typical, hazard, verdict.lost, left)
    for arm in range(len(eligible)):
        if not eligible[arm]:
            continue
        value: Value = cache.values[arm]
        share, pending = fitted.availability[arm].share, fitted.tallies[kind, arm].awaited
        serves, own_cases = max(ahead * share, 1.0), max(left * share, 1.0)
        link, doubt, hoped = link_for(model, 0, arm, x, experience[arm]), 0.0, 0.0
        if len(state.own):
            taste, doubt = taste_for(fitted.tastes, arm, int(state.own[FIRST_PAIR + arm]) - 1)
            link += taste
            mean = mean_of(shared.kind, link, doubt)
            information = information_at(shared.kind, mean, model.arms[0, arm].noise)
            cases = (own_cases - 1) / TUNING.information_worth * (state.own[0] >= 0)
            hoped = TUNING.boldness[2] * _bonus(doubt, information, cases)
        bonus, own_bonus, own_doubt = _hope(state, 0, arm, link, serves, 1.0, pending)
        # A chance that is in doubt is on average nearer to a half, which keeps a long shot in play.
        nearer = link * (flattening(own_doubt) - 1) if shared.kind == LOGIT else 0.0
        link += nearer
        # An arm that wears out does so whenever it is used, so only a rise counts.
        rise = max(good * _rise(model, 0, arm, experience[arm], own_cases), 0.0)
        jump = abs(jump_hoped(state, arm, serves, pending))
        hoped += jump if jump > max(bonus, 0.0) else bonus
        plain = in_units(shared, link, doubt)
        score = in_units(shared, link + good * (hoped + rise), doubt)
        if verdict.has_amounts:
            sizes, size = model.shared[1], link_for(model, 1, arm, x, experience[arm])
            bonus = _hope(state, 1, arm, size, serves, plain, pending)[0]
            hoped = size + sign * math.copysign(1.0, sizes.scale) * bonus
            score = verdict.usual + score * (in_units(sizes, hoped, 0.0) - verdict.usual)
        value.loss, value.shift = 0.0, case_effect(state, arm) + nearer + sign * own_bonus
        if stake:
            value.loss = stake * _leaving_chance(state, arm, experience[arm], link)
        value.link, value.taste_doubt, value.rise = link, doubt, good * rise
        value.plain, value.score = sign * plain, sign * score - value.loss


@routine(inner=True)
def _leaving_chance(state: ForesightState, arm: int, experience: float, link: float) -> float:
    """It is taken at its hopeful end, or an arm that lost its first person is never tried."""
    model, part, x = state.fitted.predictor, state.fitted.verdict[0].leaving, state.cache.row
    doubt, own_doubt = doubts_for(model, part, arm, x, model.shared[part].updated)
    leaving = link_for(model, part, arm, x, experience) - math.sqrt(doubt + own_doubt)
    leaving += model.shared[part].extra * (link - model.shared[0].typical)
    return mean_of(LOGIT, leaving, 0.0)
