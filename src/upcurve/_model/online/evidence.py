"""An arm's outcomes as sums in bins of experience, and the digest of them that the model reads."""

import math

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._model.bins import fixed_bin
from upcurve._model.online.records import Record, Records
from upcurve._model.priors import TUNING

# The columns of the sums. A `_REST` holds what rounding lost from the column before it, so that
# taking back a mistyped 1e12 leaves the other outcomes whole.
COUNT, PRACTICE, WEIGHT, TOTAL, TOTAL_REST, SQUARES, SQUARES_REST = range(7)
PROVISIONAL_WEIGHT, PROVISIONAL_TOTAL = range(7, 9)
SUM_COLUMNS = 9

_NOTHING = 1e-9
_fixed_bin = kernel(inner=True)(fixed_bin)


class Bin(Record):
    """A digest has one for each bin of experience, turned so that higher is better."""

    experience: float
    cases: float
    mean: float
    scatter: float
    provisional_cases: float
    """Provisional 0s and 1s, which are right or wrong. Other provisional values count as final."""
    provisional_mean: float


@kernel(inner=True)
def _exact_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product and its error (Dekker, 1971)."""
    a_split, b_split = 134217729.0 * a, 134217729.0 * b
    a_high, b_high = a_split - (a_split - a), b_split - (b_split - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@kernel(inner=True)
def _add_exactly(row: Floats, column: int, value: float, rest: float) -> None:
    total = row[column] + value
    taken = total - row[column]
    lost = (row[column] - (total - taken)) + (value - taken) + row[column + 1] + rest
    row[column] = total + lost
    row[column + 1] = lost - (row[column] - total)


@kernel(inner=True)
def count_case(sums: Floats, experience: float, weight: float) -> int:
    """Count a case at this experience, and return its bin."""
    place = _fixed_bin(experience)
    sums[place, COUNT] += weight
    sums[place, PRACTICE] += weight * experience
    return place


@kernel(inner=True)
def add_binary(
    row: Floats, outcome: float, offset: float, provisional: bool, weight: float
) -> None:
    """`offset` is how much this case's log odds of a 1 exceed the usual case's.

    Mantel and Haenszel's weights give the usual case's rate, whatever that rate is.
    """
    ease = 1.0 if offset == 0 else 2 / (1 + math.exp(-offset))
    ones, zeros = weight * outcome * (2 - ease), weight * (1 - outcome) * ease
    row[PROVISIONAL_WEIGHT if provisional else WEIGHT] += ones + zeros
    row[PROVISIONAL_TOTAL if provisional else TOTAL] += ones


@kernel(inner=True)
def add_continuous(row: Floats, outcome: float, weight: float) -> None:
    square, rest = _exact_product(outcome, outcome)
    row[WEIGHT] += weight
    _add_exactly(row, TOTAL, weight * outcome, 0.0)
    _add_exactly(row, SQUARES, weight * square, weight * rest)


@kernel(inner=True)
def _scatter(row: Floats, mean: float) -> float:
    """Σ(y − mean)², without the cancellation that a large mean would cause."""
    explained, explained_rest = _exact_product(row[TOTAL], mean)
    total, total_rest = _exact_product(row[WEIGHT], mean)
    left_over = (row[TOTAL] - total) - total_rest + 2 * row[TOTAL_REST]
    scatter = (row[SQUARES] - explained) + (row[SQUARES_REST] - explained_rest) - mean * left_over
    return max(float(scatter), 0.0)


@routine(inner=True)
def stands_out(sums: Floats, first: int, last: int, outcome: float) -> bool:
    """Whether a continuous outcome lies far from those of the arms from `first` to `last`."""
    cases = centre = scatter = 0.0
    for arm in range(first, last + 1):
        for place in range(sums.shape[1]):
            row = sums[arm, place]
            if row[WEIGHT] > _NOTHING:
                mean = row[TOTAL] / row[WEIGHT]
                cases, gap = cases + row[WEIGHT], mean - centre
                centre += gap * (row[WEIGHT] / cases)
                scatter += _scatter(row, mean) + row[WEIGHT] * gap * (mean - centre)
    return (outcome - centre) ** 2 > TUNING.stray_scatter * scatter


@kernel(inner=True)
def _success_rate(total: float, weight: float, sign: float) -> float:
    rate = min(max(total / weight, 0.0), 1.0)
    return rate if sign > 0 else 1 - rate


@routine(inner=True)
def write_digest(sums: Floats, binary: bool, sign: float, digest: Records) -> None:
    """Fill in `digest`, turned so that higher is better."""
    for place in range(len(sums)):
        row, line = sums[place], digest[place]
        line.experience = line.cases = line.mean = line.scatter = 0
        line.provisional_cases = line.provisional_mean = 0
        if row[COUNT] < _NOTHING:
            continue
        line.experience = max(row[PRACTICE] / row[COUNT], 0.0)
        if row[PROVISIONAL_WEIGHT] > _NOTHING:
            line.provisional_cases = row[PROVISIONAL_WEIGHT]
            line.provisional_mean = _success_rate(
                row[PROVISIONAL_TOTAL], row[PROVISIONAL_WEIGHT], sign
            )
        if row[WEIGHT] > _NOTHING:
            line.cases = row[WEIGHT]
            if binary:
                line.mean = _success_rate(row[TOTAL], row[WEIGHT], sign)
            else:
                mean = row[TOTAL] / row[WEIGHT]
                line.mean, line.scatter = sign * mean, _scatter(row, mean)


@kernel(inner=True)
def cases_in(digest: Records, provisional_worth: float) -> float:
    cases = 0.0
    for place in range(len(digest)):
        cases += digest[place].cases + provisional_worth * digest[place].provisional_cases
    return cases
