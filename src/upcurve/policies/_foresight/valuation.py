"""What the regressions make each arm worth on one case: its mean, and what trying it would bring.

To the mean are added the rise that practice promises and a bonus for doubt, which grows with the
cases that could profit from resolving it. The expected loss from leaving is taken off.
"""

import math

from upcurve._arrays import Booleans, Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import separate
from upcurve._model.online import bank as b
from upcurve._model.online.amounts import size_factor, value_of_mean
from upcurve._model.online.case_columns import lay_case
from upcurve._model.online.case_model import LEAVING, OUTCOME, SIZE, CaseModel
from upcurve._model.online.case_updates import satisfaction, usual_effect
from upcurve._model.online.forecast import Forecast, forecast
from upcurve._model.online.gauge import TWO_PARTS
from upcurve._model.online.leaving import share_lost
from upcurve._model.online.likelihoods import BINARY, Link, flattening, logistic, noise_at, to_mean
from upcurve._model.online.records import Records
from upcurve._model.online.regression import Regression, jump_odds, jump_size
from upcurve._model.online.tastes import factorise, taste
from upcurve._model.priors import TUNING


@kernel(inner=True)
def _as_score(link: Link, sign: float, value: float) -> float:
    return logistic(value) - (sign < 0) if link.kind == BINARY else sign * to_mean(link, value)


@kernel(inner=True)
def _jump_bonus(model: Regression, arm: int, cases: float, pending: float) -> float:
    """The gain hoped for from an arm that may have become better unwatched.

    The cube makes an arm's share of tests fall only slowly with how far it is behind. Pending
    cases are tests already, so a suspicion does not draw a whole burst.
    """
    patience = TUNING.jump_patience * cases / (cases + TUNING.jump_horizon)
    odds = patience * (model.arms[arm].up + jump_odds(model, arm)) / (1 + max(pending, 0.0))
    odds = odds * odds * odds
    return float(jump_size(model.links[0]) * odds / (1 + odds))


@kernel(inner=True)
def or_after_a_jump(
    index: float, cases: CaseModel, arm: int, now: float, ahead: float, pending: float
) -> float:
    """The index, or that rate as a score if it is more, for an arm whose mean outcome is `now`."""
    model, sign = cases.fitted.outcome, cases.fitted.status[0].sign
    link, bonus = model.links[0], _jump_bonus(model, arm, ahead, pending)
    # A chance rises by at most a quarter of its log odds' rise, which rules most arms out.
    if link.kind == BINARY and sign * now + bonus / 4 + 1e-5 < index:
        return index
    return max(index, _as_score(link, sign, value_of_mean(link, sign, now) + bonus))


@kernel(inner=True)
def allowance(cases: CaseModel, kind: int, arm: int, now: float) -> float:
    """After `value_arms`, what the curves' index must gain to allow for this case."""
    fitted, own = cases.fitted, cases.cache.forecasts[OUTCOME, arm]
    link, status = fitted.outcome.links[0], fitted.status[0]
    if not status.adjusts:
        return float(-own.loss)
    usual = value_of_mean(link, status.sign, now)
    moved = usual + own.case_effect - usual_effect(status, fitted.usual[kind, arm]) + own.own_bonus
    return float(
        _as_score(link, status.sign, moved) - _as_score(link, status.sign, usual) - own.loss
    )


@kernel(inner=True)
def _bonus(variance: float, noise: float, cases: float) -> float:
    """The form of the finite-horizon Gittins index of a normal arm (Lattimore, 2016)."""
    return math.sqrt(variance * math.log(1 + TUNING.information_worth * cases * variance / noise))


@routine(inner=True)
def _hope(model: Regression, arm: int, own: Forecast, cases: float, share: float) -> float:
    """What is added to an arm's mean. `share` of its `cases` tell the regression anything."""
    bank, noise = model.bank, noise_at(model.links[0], own.mean)
    drift = b.averaged(bank.weights, bank.hypotheses, b.ARM_DRIFT)
    doubt = own.doubt + 1e-12
    # What is learned of an arm that drifts is of use only for a while.
    useful = share / (1 / cases + drift / (TUNING.drift_memory * doubt))
    bonus, own.own_bonus = TUNING.boldness * _bonus(doubt, noise, useful), 0
    if own.own_doubt:
        own.own_bonus = TUNING.own_boldness * _bonus(own.own_doubt, noise, share * cases)
        bonus, doubt = math.sqrt(bonus**2 + own.own_bonus**2), doubt + own.own_doubt
    bonus = max(bonus, _jump_bonus(model, arm, cases, own.pending)) + own.rise
    if own.pending:
        crowding = math.sqrt(doubt) * math.log1p(share * own.pending * doubt / noise)
        bonus -= TUNING.crowding * crowding
    return bonus


@routine(inner=True)
def _leaving_chance(model: Regression, kind: int, own: Forecast, expected: float) -> float:
    """It is taken at its hopeful end, or an arm that lost its first person is never tried."""
    bank = model.bank
    staying = own.mean + TUNING.leaving_boldness * math.sqrt(own.doubt + own.own_doubt)
    by_outcome = b.averaged(bank.weights, bank.means, b.EXTRA)
    if kind != BINARY:
        return logistic(-staying - by_outcome * satisfaction(kind, expected))
    chance = logistic(expected)
    return chance * logistic(-staying - by_outcome) + (1 - chance) * logistic(-staying)


@routine(inner=True)
def _counted_hazard(departures: Floats) -> float:
    stayed = left = 1.0
    for arm in range(len(departures)):
        stayed, left = stayed + departures[arm, 0], left + departures[arm, 1]
    return float(left / (stayed + left))


@routine(inner=True)
def _counted_chance(departures: Floats, hazard: float) -> float:
    """An arm's plain rate of leaving, from one leaver's worth of prior, and at its hopeful end."""
    left = max(departures[1], 0.0) + 1
    rate = left / (max(departures[0], 0.0) + left - 1 + 1 / hazard)
    return float(rate * math.exp(-TUNING.leaving_boldness / math.sqrt(left)))


@separate
def value_arms(
    cases: CaseModel,
    tastes: Floats,
    kind: int,
    eligible: Booleans,
    experience: Floats,
    availability: Records,
    ahead: int,
    left: int,
    values: Floats,
) -> None:
    """Call `lay_features` first. `values` come in as each arm's pending cases.

    What is learned now can serve `ahead` cases, and `left` are this segment's, with this one.
    """
    fitted, cache = cases.fitted, cases.cache
    status, design, found = fitted.status[0], cache.design, cache.forecasts
    link, sign, none = fitted.outcome.links[0], status.sign, fitted.priors[:0]
    lay_case(fitted.encoder, design, cache.row, cache.features, kind, False)
    met = factorise(fitted.tastes, cache.taste_work, tastes) if len(tastes) else 0
    for arm in range(len(values)):
        own: Forecast = found[OUTCOME, arm]
        own.horizon, own.loss = max(left * availability[arm].share, 1.0), 0
        own.pending = found[SIZE, arm].pending = max(values[arm], 0.0)
        if len(tastes) and eligible[arm]:
            own.offset, own.taste_doubt = taste(fitted.tastes, cache.taste_work, tastes, met, arm)
    leader = forecast(fitted.outcome, design, eligible, experience, fitted.priors, found[OUTCOME])
    two_parts = fitted.gauge.readings[0].mode == TWO_PARTS and status.direction != 0
    if two_parts:
        forecast(fitted.size, design, eligible, experience, none, found[SIZE])
    good, stake, best = sign * status.direction, 0.0, found[OUTCOME, leader].mean
    # Where leavers are heard of before those who stay, only counts can be trusted.
    by_counts, hazard = status.cases < status.sorted_until, 0.0
    if fitted.leavers[0].count > 0:
        bank = fitted.leaving.bank
        by_taste = b.averaged(bank.weights, bank.means, b.EXTRA + 1)
        for arm in range(len(values)):
            found[LEAVING, arm].offset = by_taste * found[OUTCOME, arm].offset / 4
        forecast(fitted.leaving, design, eligible, experience, none, found[LEAVING])
        hazard = max(logistic(-fitted.leaving.progress[0].typical), 1e-9)
        hazard = _counted_hazard(fitted.departures) if by_counts else hazard
        usual = (best + fitted.outcome.progress[0].typical) / 2
        lost = share_lost(fitted.leavers[0], tastes)
        stake = abs(to_mean(link, usual)) * -math.expm1(-lost * hazard * (left - 1)) / hazard
    for arm in range(len(values)):
        if not eligible[arm]:
            continue
        own, serves = found[OUTCOME, arm], max(ahead * availability[arm].share, 1.0)
        value = own.mean + _hope(fitted.outcome, arm, own, serves, 1.0)
        if own.taste_doubt:
            noise = noise_at(link, own.mean)
            value += TUNING.taste_boldness * _bonus(own.taste_doubt, noise, 10 * (own.horizon - 1))
            value *= flattening(own.taste_doubt) if link.kind == BINARY else 1.0
        values[arm], worth = _as_score(link, sign, value), 1.0
        if two_parts:
            size, sizes = found[SIZE, arm], fitted.size.links[0]
            share = logistic(good * own.mean)
            hoped = size.mean + _hope(fitted.size, arm, size, serves, share)
            amount = to_mean(sizes, hoped) * size_factor(sizes, fitted.sizes[arm])
            values[arm], worth = (
                sign * logistic(good * value) * amount,
                abs(to_mean(sizes, size.mean)),
            )
        own.plain = _as_score(link, sign, own.mean)
        if stake:
            chance = _leaving_chance(fitted.leaving, link.kind, found[LEAVING, arm], own.mean)
            chance = _counted_chance(fitted.departures[arm], hazard) if by_counts else chance
            own.loss = chance * stake * worth
            values[arm] -= own.loss
