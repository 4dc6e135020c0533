"""Each segment's own liking for each arm, and how likings go together across segments.

A segment keeps what its outcomes say of each arm that it has met, as a precision and a precision
times a mean. The covariance is one variance, one part that all arms share, and a departure for each
pair. All are learned by recursive maximum likelihood, so no segment is ever visited again.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import deferred
from upcurve._model.online.records import Record, Records
from upcurve._model.priors import TUNING

# A segment remembers this many arms, and then forgets the one that it knows least of.
MOST_REMEMBERED = 24
# With more arms than this, all pairs are alike.
_MOST_PAIRED_ARMS = 128
# A segment's numbers for each arm that it remembers. `_ARM` counts from 1, and 0 is an empty slot.
_ARM, _PRECISION, _SHIFT, _SLOT = range(4)
# Each parameter has a value, and the information gathered on it.
_VALUE, _INFORMATION = range(2)
_ALONE, _SHARED = range(2)


class Upkeep(Record):
    """What says when the covariance must be made a valid one again."""

    updates: int
    drift: float
    """Since that was last done, no eigenvalue has fallen by more than this."""
    sharpest: float
    """The greatest precision that any segment has had."""


class Tastes(NamedTuple):
    parts: Floats
    pairs: Floats
    upkeep: Records


class TasteWork(NamedTuple):
    factor: Floats
    vectors: Floats
    square: Floats


def new_tastes(arms: int) -> tuple[Tastes, TasteWork, Floats]:
    """The population's part, scratch space, and one segment's numbers; all empty with no arms."""
    paired, slots = arms * (arms <= _MOST_PAIRED_ARMS), min(arms, MOST_REMEMBERED)
    parts = np.array([[TUNING.taste_sd**2, TUNING.shared_taste_sd**2], [0, 0]])
    factor, square = np.zeros((slots, slots)), np.zeros((paired, paired))
    work = TasteWork(factor, np.zeros((2, slots + 1)), square)
    tastes = Tastes(parts, np.zeros((2, paired, paired)), Upkeep.zeros(1))
    return tastes, work, np.zeros(_SLOT * slots)


@kernel(inner=True)
def _between(tastes: Tastes, i: int, j: int) -> float:
    usual = tastes.parts[_VALUE, _SHARED] + (i == j) * tastes.parts[_VALUE, _ALONE]
    return float(usual + (tastes.pairs[_VALUE, i, j] if tastes.pairs.shape[1] else 0.0))


@kernel(inner=True)
def _arm_in(own: Floats, slot: int) -> int:
    return int(own[_SLOT * slot + _ARM]) - 1


@routine(inner=True)
def _solve(factor: Floats, size: int, vector: Floats, backwards: bool) -> None:
    for turn in range(size):
        i = size - 1 - turn if backwards else turn
        for j in range(i + 1 if backwards else 0, size if backwards else i):
            vector[i] -= factor[max(i, j), min(i, j)] * vector[j]
        vector[i] /= factor[i, i]


@deferred
def factorise(tastes: Tastes, work: TasteWork, own: Floats) -> int:
    """Prepare the segment in hand for `taste`, and return the number of arms that it has met."""
    factor, met = work.factor, 0
    while met < len(factor) and _arm_in(own, met) >= 0:
        noise = 1 / max(own[_SLOT * met + _PRECISION], 1e-9)
        work.vectors[0, met] = own[_SLOT * met + _SHIFT] * noise
        for j in range(met + 1):
            factor[met, j] = _between(tastes, _arm_in(own, met), _arm_in(own, j))
        _solve(factor, met, factor[met], False)
        left = factor[met, met]
        for j in range(met):
            left -= factor[met, j] ** 2
        factor[met, met] = math.sqrt(max(left, 0.0) + noise)
        met += 1
    _solve(factor, met, work.vectors[0], False)
    return met


@deferred
def taste(tastes: Tastes, work: TasteWork, own: Floats, met: int, arm: int) -> tuple[float, float]:
    """The mean and the variance of the segment's liking for an arm."""
    reach, mean, variance = work.vectors[1], 0.0, _between(tastes, arm, arm)
    for slot in range(met):
        reach[slot] = _between(tastes, arm, _arm_in(own, slot))
    _solve(work.factor, met, reach, False)
    for slot in range(met):
        mean, variance = mean + reach[slot] * work.vectors[0, slot], variance - reach[slot] ** 2
    return mean, max(variance, 1e-6)


@kernel(inner=True)
def known_share(own: Floats, met: int, arm: int) -> float:
    """Near 0 for a customer's taste, and near 1 for that of a segment with hundreds of cases."""
    for slot in range(met):
        if _arm_in(own, slot) == arm:
            precision: float = own[_SLOT * slot + _PRECISION]
            return precision / (precision + TUNING.known_taste)
    return 0.0


@routine(inner=True)
def _keep_positive(tastes: Tastes, factor: Floats) -> None:
    """Cholesky's factor, with any row shortened that leaves an arm no variance of its own."""
    for i in range(len(factor)):
        whole, explained = max(_between(tastes, i, i), 1e-3), 0.0
        for j in range(i):
            factor[i, j] = _between(tastes, i, j)
        _solve(factor, i, factor[i], False)
        for j in range(i):
            explained += factor[i, j] ** 2
        shorter = min(1.0, math.sqrt((1 - TUNING.least_own_taste) * whole / (explained + 1e-300)))
        factor[i, i] = math.sqrt(whole - shorter**2 * explained)
        for j in range(i + 1):
            factor[i, j] *= shorter if j < i else 1.0
            change = -_between(tastes, i, j)
            for k in range(j + 1):
                change += factor[i, k] * factor[j, k]
            tastes.pairs[_VALUE, i, j] += change
            tastes.pairs[_VALUE, j, i] = tastes.pairs[_VALUE, i, j]


@routine(inner=True)
def _learn_covariance(
    tastes: Tastes,
    work: TasteWork,
    own: Floats,
    met: int,
    slot: int,
    slope: float,
    curvature: float,
) -> None:
    """A change D in the covariance moves the taste's mean by g·Da, and its variance by g·Dg."""
    a, g, parts, pairs = work.vectors[0], work.vectors[1], tastes.parts, tastes.pairs
    _solve(work.factor, met, a, True)
    _solve(work.factor, met, g, True)
    a[met] = g[met] = 0
    g[slot] -= 1
    size, alone, all_a, all_g, squares = max(met, slot + 1), 0.0, 0.0, 0.0, 0.0
    for i in range(size):
        alone, all_a, all_g = alone - g[i] * a[i], all_a + a[i], all_g - g[i]
        for j in range(i + 1 if pairs.shape[1] else 0):
            one, other = _arm_in(own, i), _arm_in(own, j)
            lever = -g[i] * a[j] - (i != j) * g[j] * a[i]
            information = pairs[_INFORMATION, one, other] + curvature * lever**2
            gain = TUNING.taste_gain / (TUNING.taste_gain * TUNING.taste_pair_sd**-2 + information)
            value = pairs[_VALUE, one, other] + gain * slope * lever
            squares += (1 + (i != j)) * (gain * slope * lever) ** 2
            pairs[_VALUE, one, other] = pairs[_VALUE, other, one] = value
            pairs[_INFORMATION, one, other] = pairs[_INFORMATION, other, one] = information
    upkeep: Upkeep = tastes.upkeep[0]
    upkeep.updates += 1
    upkeep.drift += math.sqrt(squares)
    for part, lever in ((_ALONE, alone), (_SHARED, all_a * all_g)):
        parts[_INFORMATION, part] += curvature * lever**2
        gain = TUNING.taste_gain / (TUNING.taste_lead + parts[_INFORMATION, part])
        value = min(max(parts[_VALUE, part] + gain * slope * lever, 1e-3), 25.0)
        reach = len(work.factor) if part == _SHARED else 1
        upkeep.drift += max(parts[_VALUE, part] - value, 0.0) * reach
        parts[_VALUE, part] = value


@deferred
def absorb_taste(
    tastes: Tastes,
    work: TasteWork,
    own: Floats,
    met: int,
    arm: int,
    slope: float,
    curvature: float,
    is_news: bool,
) -> None:
    """After `factorise`, take the step of an outcome of this arm."""
    mean, variance = taste(tastes, work, own, met, arm)
    slot = least = 0
    while slot < met and _arm_in(own, slot) != arm:
        least = slot if own[_SLOT * slot + _PRECISION] < own[_SLOT * least + _PRECISION] else least
        slot += 1
    if slot == len(work.factor):
        slot, is_news = least, False
    at = _SLOT * slot
    if _arm_in(own, slot) != arm:
        own[at + _ARM], own[at + _PRECISION], own[at + _SHIFT] = arm + 1, 0, 0
    if is_news:
        _learn_covariance(tastes, work, own, met, slot, slope, curvature)
    left = max(1 - curvature * variance, 1e-3)
    own[at + _PRECISION] += curvature / left
    own[at + _SHIFT] += (slope + mean * curvature) / left
    if own[at + _PRECISION] < 1e-6:
        own[at + _PRECISION] = own[at + _SHIFT] = 0
    upkeep: Upkeep = tastes.upkeep[0]
    upkeep.sharpest = max(upkeep.sharpest, own[at + _PRECISION])
    # `factorise` adds a segment's noise to the covariance, and the sum must stay positive.
    if upkeep.updates >= len(work.square) or upkeep.drift * upkeep.sharpest > 0.5:
        upkeep.updates, upkeep.drift = 0, 0.0
        _keep_positive(tastes, work.square)
