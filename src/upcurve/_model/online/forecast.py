"""What a regression expects of every arm on one case, and how sure it is of their differences."""

import math

from upcurve._arrays import Booleans, Floats
from upcurve._compile.decorators import routine
from upcurve._compile.lanes import get_row, total
from upcurve._compile.separate_compilation import separate
from upcurve._model.online import bank as b
from upcurve._model.online.bank import KNOTS, Bank, averaged, cell
from upcurve._model.online.records import Record, Records
from upcurve._model.online.regression import Design, Regression, lay_common, own_effect


class Forecast(Record):
    """One arm's, in the regression's units."""

    offset: float
    horizon: float
    """The caller sets these two: a known part of the mean, and the cases to look ahead over."""
    mean: float
    case_effect: float
    doubt: float
    """The arm's part of the variance of its difference from the leader, in the common terms."""
    own_doubt: float
    """The variance of its own effects."""
    rise: float
    """What the curve adds on average, over the best number of cases to stay with it."""
    knot: int
    share: float
    # The rest are the caller's own notes.
    pending: float
    taste_doubt: float
    own_bonus: float
    plain: float
    loss: float


@routine(inner=True)
def height_at(heights: Floats, knot: int, share: float) -> float:
    return float(heights[knot] + share * (heights[knot + 1] - heights[knot]))


@routine(inner=True)
def _rise(curve: Floats, heights: Floats, own: Forecast, experience: float) -> float:
    """The greatest running mean of a broken line, from its height now."""
    now = height_at(heights, own.knot, own.share)
    at, height, area, best, end = experience, 0.0, 0.0, 0.0, experience + own.horizon - 1
    for knot in range(own.knot + 1, KNOTS + 1):
        place = curve[b.KNOT, knot] if knot < KNOTS else end
        if at < min(place, end):
            width, goal = min(place, end) - at, heights[min(knot, KNOTS - 1)] - now
            reached = height + (goal - height) * width / (place - at)
            area += width * (height + reached) / 2
            at, height = at + width, reached
            best = max(best, (area + height / 2) / (at - experience + 1))
    return best


@routine(inner=True)
def _doubt(bank: Bank, leans: Floats, active: int, out: Records, arm: int, other: int) -> float:
    """The covariance of an arm's mean with its lead over another, and how hypotheses differ on it.

    For independent arms that is its variance, and whatever moves both alike cancels.
    """
    own, rest, weights = out[arm], out[other], get_row(bank.weights, 0)
    mine, theirs = b.CURVE + own.knot, b.CURVE + rest.knot
    places = bank.first_level + arm, mine, mine + 1, bank.first_level + other, theirs, theirs + 1
    values = 1.0, 1 - own.share, own.share, -1.0, rest.share - 1, -rest.share
    covariance = lead = 0.0 * weights
    for i in range(6):
        lean = get_row(leans, places[i]) if places[i] < active else 0.0 * weights
        for j in range(3):
            place = cell(bank.joint, places[i], places[j])
            if place >= 0:
                lean = lean + values[j] * get_row(bank.covariances, place)
        covariance = covariance + values[i] * lean
        lead = lead + values[i] * get_row(bank.means, places[i])
    lead = lead - total(weights * lead)
    return max(total(weights * covariance), 0.0) + total(weights * lead * lead) / 2


@separate
def forecast(
    model: Regression,
    design: Design,
    eligible: Booleans,
    experience: Floats,
    priors: Floats,
    out: Records,
) -> int:
    """Fill in `out` for the eligible arms, and return the one that is best now.

    `priors` has each arm's prior curve at the knots, or no rows.
    """
    bank, found = model.bank, design.row.by_hypothesis
    entries, active = lay_common(bank, design)
    b.project(bank, design.row, entries, active)
    calendar = averaged(bank.weights, bank.means, b.CALENDAR)
    common = averaged(bank.weights, found, b.MEAN) - calendar
    shared, heights = found[b.CURVATURE], found[b.SCALED]
    for knot in range(KNOTS):
        heights[knot] = shared[knot] = averaged(bank.weights, bank.means, b.CURVE + knot)
    leader = second = -1
    best = next_best = -math.inf
    for arm in range(len(out)):
        if eligible[arm]:
            own: Forecast = out[arm]
            own.knot, own.share = b.between_knots(bank.curve, experience[arm])
            mean, own.own_doubt = own_effect(model.own, model.pooled, design, arm, experience[arm])
            for knot in range(KNOTS if len(priors) else 0):
                heights[knot] = shared[knot] + priors[arm, knot]
            own.case_effect = common + mean
            own.mean = calendar + own.case_effect + own.offset
            own.mean += height_at(heights, own.knot, own.share)
            own.mean += averaged(bank.weights, bank.means, bank.first_level + arm)
            own.rise = _rise(bank.curve, heights, own, experience[arm])
            if own.mean > best:
                leader, best, second, next_best = arm, own.mean, leader, best
            elif own.mean > next_best:
                second, next_best = arm, own.mean
    for arm in range(len(out)):
        if eligible[arm]:
            other = second if arm == leader else leader
            out[arm].doubt = (
                _doubt(bank, design.row.leans, active, out, arm, other) if other >= 0 else 0.0
            )
    return max(leader, 0)
