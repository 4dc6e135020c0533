"""The units that the model works in, and the bands that its priors are tabulated on.

A success rate is used as it is, in bands of equal width in log odds. Any other outcome is first
centred and divided by a unit taken from the data, so no choice depends on what it is measured in.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.records import Records
from upcurve._engine.vector_math import at_least, at_most, quick_log
from upcurve._model.curves.evidence import Bin
from upcurve._model.families import BERNOULLI
from upcurve._model.priors import TUNING

BANDS = 64
_BANDS_TO_A_UNIT = 4
BAND_CENTRES = (np.arange(BANDS) - (BANDS - 1) / 2) / _BANDS_TO_A_UNIT

_STEPS = (np.arange(BANDS + 1) - BANDS / 2) / _BANDS_TO_A_UNIT
# Continuous bands widen outwards, to reach ten standard deviations.
_WIDENING = 3.0
# Row 0 is for continuous outcomes, row 1 for binary ones.
EDGES = np.array(
    [_WIDENING * np.sinh(_STEPS / _WIDENING), [0, *BERNOULLI.mean(_STEPS[1:-1]), 1]], float32
)
DENSITIES = 1 / np.diff(EDGES)

# The variance of outcomes, in the model's units, is never taken to be less than this.
LEAST_NOISE = 1e-6
# The square of a unit much smaller than this would round to 0.
_LEAST_UNIT = 1e-140


class Scale(NamedTuple):
    binary: bool
    one_if_0: float
    one_if_1: float
    """The chance of a provisional 1, given each final outcome."""
    centre: float
    unit: float
    typical: float
    """The mean of all outcomes, in the model's units."""
    noise: float
    """Their variance about their curves, in the model's units."""


@kernel(inner=True)
def rate_band(rate: float32) -> np.uint32:
    inside = at_most(at_least(rate, float32(1e-4)), float32(1 - 1e-4))
    return _band(quick_log(inside / (float32(1) - inside)))


@kernel(inner=True)
def level_band(level: float32) -> np.uint32:
    x = level / float32(_WIDENING)
    return _band(float32(_WIDENING) * quick_log(x + np.sqrt(x * x + float32(1))))


@kernel(inner=True)
def _band(position: float32) -> np.uint32:
    band: Any = np.int32(position * float32(_BANDS_TO_A_UNIT) + float32(BANDS / 2))
    return np.uint32(at_most(at_least(band, 0), BANDS - 1))


@kernel(inner=True)
def worth(line: Bin, scale: Scale) -> tuple[float, float]:
    """How many final outcomes a bin is worth, and their total in the model's units."""
    signal = scale.one_if_1 - scale.one_if_0
    cases = line.cases + line.provisional_cases * signal**2
    total = line.cases * (line.mean - scale.centre) / scale.unit
    return cases, total + line.provisional_cases * signal * (line.provisional_mean - scale.one_if_0)


@routine(inner=True)
def binary_scale(digests: Records, one_if_0: float, one_if_1: float) -> Scale:
    plain = Scale(True, one_if_0, one_if_1, 0.0, 1.0, 0.5, 0.25)
    cases = total = 0.0
    for arm in range(len(digests)):
        for place in range(digests.shape[1]):
            bin_cases, bin_total = worth(digests[arm, place], plain)
            cases, total = cases + bin_cases, total + bin_total
    rate = (min(max(total, 0.0), cases) + 1) / (cases + 2)
    return Scale(True, one_if_0, one_if_1, 0.0, 1.0, rate, rate * (1 - rate))


@routine(inner=True)
def continuous_scale(digests: Records, plateaus: Floats) -> Scale:
    """The unit is half a standard deviation, as one of log odds is for a fair coin.

    `plateaus` are those known beforehand, or NaN; the scale must reach them too.
    """
    counted = centre = between = scatter = freedom = 0.0
    for arm in range(len(digests)):
        for place in range(-1, digests.shape[1]):
            if place < 0:
                weight, mean = 0.0 if math.isnan(plateaus[arm]) else 1.0, plateaus[arm]
            else:
                line = digests[arm, place]
                weight, mean = min(line.cases, TUNING.scale_bin_cases), line.mean
                scatter, freedom = scatter + line.scatter, freedom + max(line.cases - 1, 0.0)
            if weight > 0:
                counted, gap = counted + weight, mean - centre
                centre += gap * (weight / counted)
                between += weight * gap * (mean - centre)
    between /= max(counted - 1, 1.0)
    noise = (scatter + between) / (freedom + 1)
    unit = math.sqrt(between + scatter / (freedom + 1)) / 2
    if unit <= max(1e-14 * abs(centre), _LEAST_UNIT):
        # All outcomes are equal so far, and every unit gives the same choices.
        return Scale(
            False, 0.0, 1.0, centre, max(1e-3 * (abs(centre) or 1.0), _LEAST_UNIT), 0.0, 4.0
        )
    return Scale(False, 0.0, 1.0, centre, unit, 0.0, max(noise / unit**2, LEAST_NOISE))
