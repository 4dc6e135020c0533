"""The link of a continuous outcome, and the second part of one that is mostly 0.

Durations are gamma on a log link, and other outcomes normal. A mostly-zero amount is the chance of
any, times a log-normal size. Each arm's sizes may also prove to be of another shape, and then their
own mean takes over (Duan's smearing estimate, 1983).
"""

import math
from typing import Any

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._model.online.case_model import Sizes, Status
from upcurve._model.online.gauge import TWO_PARTS, WHOLE, Reading, is_lopsided
from upcurve._model.online.likelihoods import BINARY, GAMMA, NORMAL, Link, to_value
from upcurve._model.online.records import Records
from upcurve._model.online.regression import Evidence, Regression, reset
from upcurve._model.priors import TUNING

# A unit is half a standard deviation, as one of log odds is for a fair coin.
_NOISE = 4.0
_LEAST_UNIT = 1e-140
# The link is chosen anew once the spread of outcomes has grown by this factor.
_OUTGROWN = 8.0


@routine(inner=True)
def _whole_link(status: Status, reading: Reading) -> tuple[int, float]:
    sd = math.sqrt(reading.variance)
    if status.durations and reading.centre > 0:
        return GAMMA, status.sign * min(max(sd / reading.centre, 1e-3), 1.0) / 2
    return NORMAL, status.sign * max(sd / 2 or 1e-3 * abs(reading.centre), _LEAST_UNIT)


@routine(inner=True)
def choose_link(
    model: Regression, status: Status, reading: Reading, prior_means: Floats, priors: Floats
) -> None:
    """Start the outcome's regression afresh, in the form that the reading calls for."""
    two_parts = reading.mode == TWO_PARTS
    if status.binary or two_parts:
        reset(model, BINARY, 0.0, 1.0, 0.0)
    else:
        kind, unit = _whole_link(status, reading)
        reset(model, kind, reading.centre, unit, _NOISE)
    status.is_ready, status.direction, usual = True, 0, 0.0
    model.progress[0].rival *= not two_parts
    for arm in range(len(priors)):
        usual += prior_means[arm, 0] / len(priors)
    for arm in range(len(priors)):
        for knot in range(priors.shape[1]):
            mean = prior_means[arm, knot]
            if two_parts:
                ratio = min(max(mean / usual, 0.05), 20.0) if usual else 1.0
                priors[arm, knot] = status.sign * math.copysign(1.0, usual) * math.log(ratio)
            else:
                priors[arm, knot] = value_of_mean(model.links[0], status.sign, mean)


@routine(inner=True)
def value_of_mean(link: Link, sign: float, mean: float) -> float:
    """A mean outcome in the regression's units."""
    if link.kind != BINARY:
        return to_value(link, max(mean, 0.0) if link.kind == GAMMA else mean)
    chance = min(max(mean, 1e-6), 1 - 1e-6)
    return sign * math.log(chance / (1 - chance))


@routine(inner=True)
def has_outgrown(link: Link, status: Status, reading: Reading) -> bool:
    """Whether later outcomes have belied the first few. If so, the reading takes its new mode."""
    if reading.mode == TWO_PARTS:
        if is_lopsided(reading, reading.mostly_zero / 4):
            return False
        reading.mode = WHOLE
        return True
    if is_lopsided(reading, (1 + 3 * reading.mostly_zero) / 4) and reading.count >= 32:
        reading.mode = TWO_PARTS
        return True
    kind, unit = _whole_link(status, reading)
    is_too_fine = link.noise > _OUTGROWN**2 * _NOISE and abs(unit) > 2 * abs(link.unit)
    return bool(kind != link.kind or is_too_fine)


@kernel(inner=True)
def _credibility(link: Link) -> float:
    """The amounts that an arm needs before its own mean counts for half."""
    return TUNING.size_shape_cases * math.expm1(min(link.unit**2 * link.noise, 20.0)) + 1


@routine(inner=True)
def note_size(link: Link, own: Sizes, given: Evidence) -> None:
    gap = link.unit * (given.seen - given.expected) - link.unit**2 * link.noise / 2
    ratio = math.exp(min(gap, math.log(TUNING.wild_ratio + own.count / 4)))
    # An arm's first amounts mostly show how little was known of it.
    if own.count >= 4:
        own.excess += given.weight * (ratio - 1)
    own.count = max(own.count + given.weight, 0.0)


@routine(inner=True)
def size_factor(link: Link, own: Sizes) -> float:
    return max(1 + own.excess / (own.count + _credibility(link)), 0.1)


def draw_size_factors(link: Any, sizes: Records, count: int, rng: np.random.Generator) -> Floats:
    """By draw and arm: `size_factor`, with its doubt and the doubt about the sizes' variance."""
    variance = min(link["unit"] ** 2 * link["noise"], 20.0)
    cases = sizes["count"] + TUNING.size_shape_cases * math.expm1(variance) + 1
    own = rng.normal(0, np.sqrt(math.expm1(variance) / cases), (count, len(sizes)))
    shared = rng.normal(0, variance / math.sqrt(2 * sizes["count"].sum() + 16), (count, 1))
    return np.asarray((1 + sizes["excess"] / cases).clip(0.1) * np.exp(own + shared))
