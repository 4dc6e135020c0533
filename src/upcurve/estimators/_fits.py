"""The built-in estimators as running sums: one state and one set of kernels for them all.

An arm's mean is α · g(s) + f(s), with plateau α, shape g and offset f = start · (1 − g). Each arm
has one or more slots of sums: one for each candidate for its curve, or, when discounting, one for
each block of its cases. Every figure is a function of exact sums, so none depends on their order.
"""

import math
from typing import NamedTuple

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve.curves._packed import START, Packed, shape_at
from upcurve.estimators._exact import add, total

KNOWN, MEAN, REWEIGHTED, DISCOUNTED, MOMENTS, LIKELIHOOD = range(6)

# The sums of a slot. The first two count pending cases too, and n · Cʷ is the square of one over
# the other. The last three serve least squares, with y = outcome − f.
_USED, _SPREAD, _WEIGHT, _TOTAL, _GG, _GY, _YY = range(7)
SUMS = 7

# Log-likelihoods are whole numbers of this unit, so that they too add up exactly.
LIKELIHOOD_UNIT = 2.0**-26
# A shape below this counts as 0.
_LEAST_SHAPE = 1e-15
_LEAST_CHANCE = 1e-100


class Method(NamedTuple):
    """What is fixed from the start."""

    codes: Integers
    slots: Integers
    """Where each arm's slots begin, and where the last one's end."""
    curves: Packed
    """A candidate for each slot, where shapes are used."""
    plateaus: Floats
    """The plateaus at which a binary likelihood is kept: sin² of even angles. Else empty."""
    prior_mean: float
    prior_weight: float
    discount: float
    block: int


class Fits(NamedTuple):
    """Every array's first index is the case type."""

    method: Method
    sums: Integers
    likelihood: Integers
    """By slot and plateau. It starts from the log of the prior."""
    pending: Floats
    """By arm, as are those below."""
    chosen: Integers
    """The most likely candidate, or the latest block with an outcome."""
    plateau: Floats
    weight: Floats
    """The total weight of the outcomes behind `plateau`; at 0 there is no estimate."""
    worth: Floats
    """n · Cʷ: the cases of a plain mean that would pin the plateau as well."""


@routine
def note_case(
    fits: Fits, case_type: int, arm: int, pull: int, experience: float, change: float
) -> None:
    """Count a case that was made (`change` 1) or cancelled (−1)."""
    method, code = fits.method, fits.method.codes[arm]
    if code == KNOWN:
        return
    fits.pending[case_type, arm] += change
    if code != DISCOUNTED:
        for slot in range(method.slots[arm], method.slots[arm + 1]):
            used, spread = 1.0, 1.0
            if code == REWEIGHTED:
                used, spread = pull + 1.0, (pull + 1.0) ** 2
            elif code != MEAN:
                shape = _shape(method.curves, slot, experience)
                if code == LIKELIHOOD:
                    used = abs(shape)
                else:
                    used, spread = (1.0, 1 / shape**2) if shape else (0.0, 0.0)
            add(fits.sums[case_type, slot, _USED], change * used)
            add(fits.sums[case_type, slot, _SPREAD], change * spread)
    _settle_worth(fits, case_type, arm)


@routine
def note_outcome(
    fits: Fits,
    case_type: int,
    arm: int,
    pull: int,
    experience: float,
    outcome: float,
    change: float,
) -> None:
    """Count an outcome (`change` 1) or take it back (−1)."""
    code = fits.method.codes[arm]
    if code == KNOWN:
        return
    fits.pending[case_type, arm] -= change
    if code >= MOMENTS:
        _fit_curves(fits, case_type, arm, experience, outcome, change)
    else:
        _average(fits, case_type, arm, pull, outcome, change)
    _settle_worth(fits, case_type, arm)


@kernel
def _shape(curves: Packed, slot: int, experience: float) -> float:
    shape = shape_at(curves, slot, experience)
    return shape if abs(shape) >= _LEAST_SHAPE else 0.0


@kernel
def _settle_worth(fits: Fits, case_type: int, arm: int) -> None:
    method, sums, slot = fits.method, fits.sums[case_type], fits.chosen[case_type, arm]
    if method.codes[arm] == DISCOUNTED:
        # A discounted mean's worth has a ceiling. Pending cases go on top, to spread a burst.
        used, pending = fits.weight[case_type, arm], fits.pending[case_type, arm]
        spread = _latest(method, sums, arm, slot, _SPREAD, 2)
    else:
        used, spread, pending = total(sums[slot, _USED]), total(sums[slot, _SPREAD]), 0.0
    fits.worth[case_type, arm] = pending + (used * used / spread if spread else 0.0)


@kernel
def _latest(method: Method, sums: Integers, arm: int, slot: int, which: int, power: int) -> float:
    """A sum over a block and the one before it. Earlier ones weigh under 10⁻¹²."""
    value = total(sums[slot, which])
    if slot > method.slots[arm]:
        value += math.pow(method.discount, power * method.block) * total(sums[slot - 1, which])
    return value


@kernel
def _average(
    fits: Fits, case_type: int, arm: int, pull: int, outcome: float, change: float
) -> None:
    method, sums = fits.method, fits.sums[case_type]
    slot = first = method.slots[arm]
    weight = pull + 1.0 if method.codes[arm] == REWEIGHTED else 1.0
    if method.codes[arm] == DISCOUNTED:
        slot += pull // method.block
        weight = math.pow(method.discount, method.block - 1 - pull % method.block)
        add(sums[slot, _SPREAD], change * weight * weight)
    add(sums[slot, _WEIGHT], change * weight)
    add(sums[slot, _TOTAL], change * weight * outcome)
    slot = max(slot, fits.chosen[case_type, arm])
    while slot > first and total(sums[slot, _WEIGHT]) == 0:
        slot -= 1
    weight = _latest(method, sums, arm, slot, _WEIGHT, 1)
    plateau = _latest(method, sums, arm, slot, _TOTAL, 1) / weight if weight else 0.0
    fits.chosen[case_type, arm], fits.weight[case_type, arm] = slot, weight
    fits.plateau[case_type, arm] = plateau


@kernel
def _fit_curves(
    fits: Fits, case_type: int, arm: int, experience: float, outcome: float, change: float
) -> None:
    method = fits.method
    first, end, by_moments = method.slots[arm], method.slots[arm + 1], method.codes[arm] == MOMENTS
    best, chosen, plateau = -math.inf, first, 0.0
    for slot in range(first, end):
        sums, shape = fits.sums[case_type, slot], _shape(method.curves, slot, experience)
        offset = method.curves.rows[slot, START] * (1 - shape)
        if shape:
            add(sums[_WEIGHT], change)
            if by_moments:
                add(sums[_TOTAL], change * (outcome - offset) / shape)
        if by_moments and end == first + 1:
            break
        if len(method.plateaus):
            row = fits.likelihood[case_type, slot]
            peak, height = _binary(row, method.plateaus, shape, offset, outcome, int(change))
        else:
            peak, height = _least_squares(
                sums, method.prior_mean, method.prior_weight, shape, outcome - offset, change
            )
        if height > best:
            best, chosen, plateau = height, slot, peak
    weight = total(fits.sums[case_type, chosen, _WEIGHT])
    if by_moments:
        plateau = total(fits.sums[case_type, chosen, _TOTAL]) / weight
    fits.chosen[case_type, arm], fits.weight[case_type, arm] = chosen, weight
    fits.plateau[case_type, arm] = plateau if weight else 0.0


@routine
def _binary(
    row: Integers, plateaus: Floats, shape: float, offset: float, outcome: float, change: int
) -> tuple[float, float]:
    """Add an outcome to a row of log-likelihoods; return the row's peak and its height.

    In the angle, the row is close to a parabola, and it mirrors at both ends.
    """
    top, last = 0, len(row) - 1
    for node in range(len(row)):
        chance, term = offset + shape * plateaus[node], 0.0
        if outcome > 0:
            term += outcome * math.log(max(chance, _LEAST_CHANCE))
        if outcome < 1:
            term += (1 - outcome) * math.log(max(1 - chance, _LEAST_CHANCE))
        row[node] += change * int(term / LIKELIHOOD_UNIT)
        if row[node] > row[top]:
            top = node
    left, right = row[top] - row[max(top - 1, 0)], row[top] - row[min(top + 1, last)]
    shift = (left - right) / (2 * (left + right)) if left + right else -0.5
    angle = (top + 0.5 + shift) * math.pi / (2 * len(row))
    return math.sin(angle) ** 2, row[top] + shift * (left - right) / 4


@routine
def _least_squares(
    sums: Integers, prior_mean: float, prior_weight: float, shape: float, y: float, change: float
) -> tuple[float, float]:
    """Add an outcome to a Gaussian likelihood; return its peak and its height."""
    add(sums[_GG], change * shape * shape)
    add(sums[_GY], change * shape * y)
    add(sums[_YY], change * y * y)
    squares = total(sums[_GG]) + prior_weight
    products = total(sums[_GY]) + prior_weight * prior_mean
    peak = products / squares if squares else 0.0
    return peak, peak * products - total(sums[_YY])
