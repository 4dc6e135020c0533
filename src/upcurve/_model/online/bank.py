"""Rival hypotheses about what arms have in common, each a Kalman filter, weighted by prediction.

A hypothesis says how fast the calendar moves, how fast each arm drifts, and how much practice
matters. Under each, one normal distribution covers the calendar, a curve in experience that arms
share, the features' shared effects and every arm's level. Hypotheses lie along the last axis of
each array, so that one pass over a covariance serves them all.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel, routine, shared
from upcurve._compile.lanes import LANES, get_row, set_row, total
from upcurve._model.priors import TUNING

HYPOTHESES, KNOTS = LANES, 10
# The first coordinates: the calendar, the curve at each knot, and two numbers of the case.
CALENDAR, CURVE, EXTRA = 0, 1, 1 + KNOTS
FIRST_FREE = EXTRA + 2
# The rows of `Bank.hypotheses`.
CHANCE, CALENDAR_DRIFT, ARM_DRIFT, SHARED_GAIN, OWN_GAIN, LEVEL_SD = range(6)
# The rows of `Bank.curve`, after those of its covariance.
CURVE_MEAN, KNOT = KNOTS, KNOTS + 1
# Beyond this many arms, each one's level is independent of everything else.
MOST_JOINT_ARMS = 64


@by_reference
class Bank(NamedTuple):
    means: Floats
    covariances: Floats
    """The lower triangle of the first `joint` coordinates, then the variances of the others."""
    weights: Floats
    hypotheses: Floats
    curve: Floats
    """The prior of the shared curve."""
    joint: int
    first_level: int
    first_feature: int


@by_reference
class Row(NamedTuple):
    """A case as a sparse row of coordinates, and what each hypothesis makes of it."""

    places: Integers
    values: Floats
    leans: Floats
    """Each coordinate's covariance with the case."""
    by_hypothesis: Floats


MEAN, VARIANCE, SLOPE, CURVATURE, SCALED = range(5)


def knots_of(pooled: bool) -> Floats:
    return np.array(TUNING.exposure_knots if pooled else TUNING.practice_knots, float)


@functools.cache
def _tables(pooled: bool) -> tuple[Floats, Floats]:
    hypotheses = np.array(TUNING.pooled_hypotheses if pooled else TUNING.hypotheses).T.copy()
    hypotheses[CHANCE] /= hypotheses[CHANCE].sum()
    knots = knots_of(pooled)
    # Each step between knots is a share of one gain, and a part of its own that is like the next.
    shares = np.diff(-((1 + knots / (1 if pooled else TUNING.practice_scale)) ** -0.5))
    apart = np.subtract.outer(*[np.arange(KNOTS - 1)] * 2)
    bends = np.sqrt(np.outer(shares, shares)) * TUNING.curve_smoothness ** np.abs(apart)
    if pooled:
        bends = TUNING.curve_smoothness ** np.abs(apart) / (KNOTS - 1)
    totals = np.tri(KNOTS, KNOTS - 1, -1)
    totals -= totals[KNOTS // 2]
    covariance = totals @ (np.outer(shares, shares) + TUNING.curve_bend**2 * bends) @ totals.T
    mean = totals @ shares * (0 if pooled else TUNING.expected_gain)
    curve = np.vstack([covariance, mean, knots])
    hypotheses.flags.writeable = curve.flags.writeable = False
    return hypotheses, curve


def new_bank(arms: int, features: int, joint_features: int, pooled: bool, joint_arms: bool) -> Bank:
    """Call `reset_bank` before any use."""
    size = FIRST_FREE + arms + features
    if joint_arms and arms <= MOST_JOINT_ARMS:
        level, feature = FIRST_FREE, FIRST_FREE + arms
    else:
        level, feature = FIRST_FREE + features, FIRST_FREE
    joint = feature + joint_features
    covariances = np.zeros((joint * (joint + 1) // 2 + size - joint, HYPOTHESES))
    means, weights = np.zeros((size, HYPOTHESES)), np.zeros(HYPOTHESES)
    return Bank(means, covariances, weights, *_tables(pooled), joint, level, feature)


def new_row(arms: int, features: int) -> Row:
    size = FIRST_FREE + features
    leans = np.zeros((size + arms, HYPOTHESES))
    return Row(np.zeros(size, np.int64), np.zeros(size), leans, np.zeros((5, HYPOTHESES)))


@kernel(inner=True)
def cell(joint: int, i: int, j: int) -> int:
    """Where a covariance is kept, or −1 if the two are independent."""
    low, high = min(i, j), max(i, j)
    if high < joint:
        return high * (high + 1) // 2 + low
    return joint * (joint + 1) // 2 + high - joint if low == high else -1


@routine(inner=True)
def reset_bank(bank: Bank, arms: int, extra_sd: float, level_scale: float, has_prior: bool) -> None:
    """With a prior, the bank holds only departures from it."""
    means, covariances, given = bank.means, bank.covariances, bank.hypotheses
    for h in range(HYPOTHESES):
        bank.weights[h] = given[CHANCE, h]
        for place in range(len(covariances)):
            covariances[place, h] = 0
        for i in range(len(means)):
            sd = extra_sd if i < FIRST_FREE else TUNING.shared_effect_sd
            if 0 <= i - bank.first_level < arms:
                sd = level_scale * given[LEVEL_SD, h]
            means[i, h], covariances[cell(bank.joint, i, i), h] = 0, sd * sd
        covariances[0, h] = (TUNING.prior_centre_sd if has_prior else TUNING.centre_sd) ** 2
        for i in range(KNOTS):
            gain = 0.0 if has_prior else given[SHARED_GAIN, h]
            means[CURVE + i, h] = gain * bank.curve[CURVE_MEAN, i]
            for j in range(i + 1):
                place = cell(bank.joint, CURVE + i, CURVE + j)
                covariances[place, h] = given[SHARED_GAIN, h] ** 2 * bank.curve[i, j]


@routine(inner=True)
def between_knots(curve: Floats, experience: float) -> tuple[int, float]:
    """The knot below, and the share of the way to the next. The curve is level after the last."""
    knot = 0
    while knot < KNOTS - 2 and experience >= curve[KNOT, knot + 1]:
        knot += 1
    low, high = curve[KNOT, knot], curve[KNOT, knot + 1]
    return knot, min((experience - low) / (high - low), 1.0)


@shared
def practised(experience: Any) -> Any:
    """The share of the doubt about an arm's own curve that lies before this experience."""
    return 1 - 1 / np.sqrt(1 + experience / TUNING.own_practice_scale)


@kernel(inner=True)
def add_scaled(to: Floats, i: int, scale: float, rows: Floats, j: int) -> None:
    set_row(to, i, get_row(to, i) + scale * get_row(rows, j))


@kernel(inner=True)
def averaged(weights: Floats, rows: Floats, i: int) -> float:
    return total(get_row(weights, 0) * get_row(rows, i))


@routine(inner=True)
def project(bank: Bank, row: Row, entries: int, active: int) -> None:
    """Fill in the row's leans, means and variances. Joint coordinates from `active` are unused."""
    leans, covariances, joint = row.leans, bank.covariances, bank.joint
    mean = variance = nothing = 0.0 * get_row(bank.weights, 0)
    for i in range(active):
        lean = nothing
        for entry in range(entries):
            if row.places[entry] < joint:
                place = cell(joint, i, row.places[entry])
                lean = lean + row.values[entry] * get_row(covariances, place)
        set_row(leans, i, lean)
    for entry in range(entries):
        j, value = row.places[entry], row.values[entry]
        if j >= joint:
            set_row(leans, j, value * get_row(covariances, cell(joint, j, j)))
        mean = mean + value * get_row(bank.means, j)
        variance = variance + value * get_row(leans, j)
    set_row(row.by_hypothesis, MEAN, mean)
    set_row(row.by_hypothesis, VARIANCE, variance)


@routine(inner=True)
def absorb(bank: Bank, row: Row, entries: int, active: int) -> None:
    """After `project`, take the step that the row holds for each hypothesis."""
    leans, covariances = row.leans, bank.covariances
    slope, curvature = get_row(row.by_hypothesis, SLOPE), get_row(row.by_hypothesis, CURVATURE)
    for turn in range(active + entries):
        i = turn if turn < active else row.places[turn - active]
        if turn < active or i >= bank.joint:
            first, lean = 0 if turn < active else i, get_row(leans, i)
            set_row(bank.means, i, get_row(bank.means, i) + lean * slope)
            start, scaled = cell(bank.joint, i, first) - first, lean * curvature
            for j in range(first, i + 1):
                left = get_row(covariances, start + j) - scaled * get_row(leans, j)
                set_row(covariances, start + j, left)
