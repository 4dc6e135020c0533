"""The integrals of information-directed sampling, on a grid fitted to the posteriors.

The grid is on the link scale (logit, log, or the mean itself), where every posterior is smooth,
times the sign, so that higher is better. It starts at the highest lower end of any posterior,
since the best mean cannot be below that. An arm whose bulk lies further from there must be wider,
so the spacing can grow geometrically, and a few dozen points serve posteriors of any widths.

The grid is rounded so that it seldom moves, and then only an arm with news is tabulated again. It
follows from the posteriors alone, so the tables are a cache.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._engine.families import BERNOULLI, EXPONENTIAL, GAUSSIAN
from upcurve.policies._bayesian.posteriors import posterior_mean

POINTS = 256
# Tables are a whole number of these long, so that vector loops leave no remainder.
_BLOCK = 16
# Each posterior is cut where at most exp(−_DEPTH) of it lies beyond.
_DEPTH = 16.0
# The greatest spacing at a posterior's centre, in its standard deviations.
_SPACING = 0.6
# A density this far below its peak, in logs, counts as 0.
_NEGLIGIBLE = 64.0

# Rows of `Tables.arms` and of `Tables.grid`, and entries of `Tables.layout`.
FIRST, SECOND, MEAN, _CENTRE, _WIDTH, _LOW, _HIGH, FACTOR, CHANCE, OVERLAP = range(10)
_OFFSET, _WEIGHT, _LINK, _PARTITION, _PARTITION_SLOPE, _KERNEL, _PRODUCT, _SCRATCH = range(8)
_START, _STRETCH, _PACE, _FILLED = range(4)


class Tables(NamedTuple):
    arms: Floats
    reach: Integers
    """The points that each arm's table covers, or −1 if it is stale."""
    below: Floats
    """Each arm's distribution function."""
    hazard: Floats
    """Each arm's density over its distribution function."""
    grid: Floats
    layout: Floats


def new_tables(arms: int) -> Tables:
    return Tables(
        arms=np.full((10, arms), math.nan),
        reach=np.full(arms, -1, np.int64),
        below=np.zeros((arms, POINTS)),
        hazard=np.zeros((arms, POINTS)),
        grid=np.zeros((8, POINTS)),
        layout=np.full(4, math.nan),
    )


@routine(inner=True)
def describe(
    tables: Tables, family: int, sign: float, arm: int, first: float, second: float
) -> None:
    """Note an arm's new posterior. The ends come from the sub-gamma tails of a gamma's log."""
    under, over = 0.0, 0.0
    if family == BERNOULLI:
        centre, under, over = math.log(first / second), 1 / first, 1 / second
        factor = 1 / (first + second)
    elif family == GAUSSIAN:
        centre, factor = first, second * second
    elif family == EXPONENTIAL:
        centre, over, factor = math.log(second / first), 1 / first, 1 / (first - 1)
    else:
        centre, under, factor = math.log(first / second), 1 / first, 1 / second
    width = second if family == GAUSSIAN else math.sqrt(under + over)
    # A duration's mean weighs the upper tail more.
    over = factor if family == EXPONENTIAL else over
    if sign < 0:
        centre, under, over = -centre, over, under
    bulk, arms = width * math.sqrt(2 * _DEPTH), tables.arms
    arms[FIRST, arm], arms[SECOND, arm], arms[FACTOR, arm] = first, second, factor
    arms[MEAN, arm] = sign * posterior_mean(family, first, second)
    arms[_CENTRE, arm], arms[_WIDTH, arm] = centre, width
    arms[_LOW, arm] = centre - bulk - _DEPTH * under
    arms[_HIGH, arm] = centre + bulk + _DEPTH * over
    tables.reach[arm] = -1


@kernel(inner=True)
def _rounded_down(value: float) -> float:
    """To 2, 3, 4, 6, 8, 12 and so on."""
    fraction, power = math.frexp(value)
    return math.ldexp(0.75 if fraction >= 0.75 else 0.5, power)


@routine(inner=True)
def fit_grid(tables: Tables, members: Integers, count: int) -> int:
    """Lay out the grid for the first `count` members; put those who could be best first."""
    arms, layout = tables.arms, tables.layout
    start, end, narrowest, kept = -math.inf, -math.inf, math.inf, 0
    for place in range(count):
        start = max(start, arms[_LOW, members[place]])
    for place in range(count):
        arm = members[place]
        if arms[_HIGH, arm] >= start:
            members[place], members[kept], kept = members[kept], arm, kept + 1
            end, narrowest = max(end, arms[_HIGH, arm]), min(narrowest, arms[_WIDTH, arm])
    unit = _rounded_down(narrowest)
    start, stretch, pace = np.floor(start / unit) * unit, 4 * unit, math.inf
    for place in range(kept):
        distance = max(arms[_CENTRE, members[place]] - start, 0.0)
        pace = min(pace, _SPACING * arms[_WIDTH, members[place]] / (distance + stretch))
    pace = _rounded_down(max(pace, 2 * math.log1p((end - start) / stretch) / POINTS))
    if start != layout[_START] or stretch != layout[_STRETCH] or pace != layout[_PACE]:
        layout[_START], layout[_STRETCH], layout[_PACE], layout[_FILLED] = start, stretch, pace, 0
        tables.reach[:] = -1
    return kept


@routine(inner=True)
def _fill_grid(tables: Tables, family: int, sign: float, points: int) -> None:
    """But for the Gaussian, a log density is a constant + a · link − b · partition."""
    grid, (start, stretch, pace, filled) = tables.grid, tables.layout
    for point in range(int(filled), points):
        grid[_OFFSET, point] = stretch * math.expm1(point * pace)
        grid[_WEIGHT, point] = (grid[_OFFSET, point] + stretch) * pace
        link = grid[_LINK, point] = sign * (start + grid[_OFFSET, point])
        grid[_KERNEL, point] = 1.0
        if family == BERNOULLI:
            partition = max(link, 0.0) + math.log1p(math.exp(-abs(link)))
            slope = math.exp(link - partition)
        elif family == EXPONENTIAL:
            partition = math.exp(min(max(-link, -300.0), 300.0))
            slope, grid[_KERNEL, point] = -partition, 1 / partition
        else:
            partition = slope = math.exp(min(max(link, -300.0), 300.0))
        grid[_PARTITION, point], grid[_PARTITION_SLOPE, point] = partition, slope
    tables.layout[_FILLED] = max(filled, points)


@kernel(inner=True)
def _vector_exp(x: float) -> float:
    """exp(x) for x up to about 0, to nine digits where a density matters. It vectorises."""
    y = max(x, -_NEGLIGIBLE) * (1 / 64)
    yy = y * y
    tail = 1 / 24 + y * (1 / 120) + yy * (1 / 720 + y * (1 / 5040) + yy * (1 / 40320))
    power = 1 + y + yy * (1 / 2 + y * (1 / 6) + yy * tail)
    for _ in range(6):
        power *= power
    return power if x > -_NEGLIGIBLE else 0.0


@routine(inner=True)
def _tabulate(tables: Tables, family: int, sign: float, arm: int) -> None:
    """Sum the density from the top, by the trapezoid rule with Euler and Maclaurin's correction."""
    grid, (start, stretch, pace, _) = tables.grid, tables.layout
    first, second = tables.arms[FIRST, arm], tables.arms[SECOND, arm]
    span, width = max(tables.arms[_HIGH, arm] - start, 0.0), tables.arms[_WIDTH, arm]
    points = int(min(math.log1p(span / stretch) / pace + 1 + _BLOCK, POINTS)) & -_BLOCK
    _fill_grid(tables, family, sign, points)
    # The two tables first hold the log of the density in widths, and its slope.
    below, hazard = tables.below[arm], tables.hazard[arm]
    masses, weights = grid[_SCRATCH], grid[_WEIGHT]
    if family == GAUSSIAN:
        offsets, origin, inverse = grid[_OFFSET], sign * start - first, 1 / width
        for point in range(points):
            deviate = (sign * offsets[point] + origin) * inverse
            hazard[point] = -(deviate * deviate + math.log(2 * math.pi)) / 2
            below[point] = -deviate * inverse
    else:
        a, b = -first if family == EXPONENTIAL else first, second
        constant = math.log(width) - math.lgamma(first)
        if family == BERNOULLI:
            b = first + second
            constant += math.lgamma(b) - math.lgamma(second)
        else:
            constant += first * math.log(second)
        links, partitions, slopes = grid[_LINK], grid[_PARTITION], grid[_PARTITION_SLOPE]
        for point in range(points):
            hazard[point] = constant + (a * links[point] - b * partitions[point])
            below[point] = a - b * slopes[point]
    for point in range(points):
        hazard[point] = _vector_exp(hazard[point]) * (1 / width)
        masses[point] = hazard[point] * weights[point]
        correction = (sign * below[point] * weights[point] + pace) * (1 / 12)
        below[point] = 1 + masses[point] * (0.5 - correction)
    above = 0.0
    for point in range(points - 1, -1, -1):
        above += masses[point]
        masses[point] = above
    for point in range(points):
        left = below[point] - masses[point]
        left = left if left > 1e-12 else 1e-12
        below[point] = left if left < 1 else 1.0
        hazard[point] /= below[point]
    tables.reach[arm] = points


@routine(inner=True, vector=True)
def _weigh(tables: Tables, values: Floats, points: int, members: Integers, sums: Floats) -> None:
    """Find each member's sum of hazard · values."""
    for arm in members:
        total, hazard = 0.0, tables.hazard[arm]
        for point in range(min(points, tables.reach[arm]) & -_BLOCK):
            total += values[point] * hazard[point]
        sums[arm] = total


@routine(inner=True)
def integrate(tables: Tables, family: int, sign: float, members: Integers) -> None:
    """Find each member's `CHANCE` of being the best."""
    product, weights, points = tables.grid[_PRODUCT], tables.grid[_WEIGHT], 0
    for arm in members:
        if tables.reach[arm] < 0:
            _tabulate(tables, family, sign, arm)
        points = max(points, tables.reach[arm])
    for point in range(points):
        product[point] = weights[point]
    for arm in members:
        below = tables.below[arm]
        for point in range(tables.reach[arm] & -_BLOCK):
            product[point] *= below[point]
    _weigh(tables, product, points, members, tables.arms[CHANCE])


@kernel(inner=True)
def find_overlaps(tables: Tables, arm: int, others: Integers) -> None:
    """Find each other arm's `OVERLAP` J with this one.

    J is symmetric: E[(θ − its mean); the other is best] = −FACTOR · J, for either arm. That is
    Stein's identity: a conjugate posterior's partial mean is a multiple of its density.
    """
    grid, hazard, points = tables.grid, tables.hazard[arm], tables.reach[arm]
    weighted, product, stein = grid[_SCRATCH], grid[_PRODUCT], grid[_KERNEL]
    for point in range(points & -_BLOCK):
        weighted[point] = product[point] * stein[point] * hazard[point]
    _weigh(tables, weighted, points, others, tables.arms[OVERLAP])
