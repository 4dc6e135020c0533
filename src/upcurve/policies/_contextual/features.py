"""Named features as the columns of a regression, learned as cases arrive.

Column 0 is the constant 1. The others are given out in order of first appearance and never taken
back: one for a number, one that marks a number as missing, and one for each label of a category,
of which missing is one. Labels past the limits share their feature's column for other labels.

`count_row` hears each case. From then on its `raw_columns` never change, so sums of them can be
taken back. `standardise` is a linear map from those to columns free of units and offsets, in which
a missing number is at the mean. That map follows the cases, in steps.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._limits import MAX_LABELS, MAX_TOTAL_LABELS

# Each category gets this many labels, even past the limit for all together.
_LEAST_LABELS = 4

# What a column holds.
CONSTANT, NUMBER, MISSING, LABEL, OTHER_LABELS = range(5)
_MISSING_LABEL = -1.0

# The scale is set anew once a number's mean or spread has moved by this share of its spread.
_TOLERANCE = 0.25
# A moment about the mean that is this small beside the one about the origin is rounding.
_ROUNDING = 1e-12


class Columns(NamedTuple):
    """The columns given out so far, and their scale."""

    used: Integers
    """How many columns there are."""
    labels_left: Integers
    role: Integers
    feature: Integers
    """The feature that a column comes from; −1 for the constant."""
    origin: Floats
    """A label's own number, or a number's first value, which keeps the sums small."""
    centre: Floats
    """From the origin; 0 for all but numbers."""
    per_spread: Floats
    """1 over the spread; 0 for a number that has so far been constant."""
    missing: Integers
    """For a number's column, the one that marks it as missing, or 0."""


class Encoder(NamedTuple):
    is_category: Booleans
    counts: Floats
    """For each number, the cases that have it, and those in which it is not at its origin."""
    moments: Floats
    """For each number, the sums of its first four powers, each with its rounding error."""
    fitted: Columns
    cache: Booleans
    """For each feature of the row in hand, whether its value has a column."""


def new_encoder(kinds: Sequence[str]) -> Encoder:
    is_category = np.array([kind == "category" for kind in kinds], bool)
    features, categories = len(kinds), int(is_category.sum())
    labels = min(MAX_LABELS * categories, max(MAX_TOTAL_LABELS, _LEAST_LABELS * categories))
    capacity = 1 + 2 * (features - categories) + categories + labels
    columns = Columns(
        used=np.ones(1, np.int64),
        labels_left=np.full(1, labels, np.int64),
        role=np.full(capacity, CONSTANT, np.int64),
        feature=np.full(capacity, -1, np.int64),
        origin=np.zeros(capacity),
        centre=np.zeros(capacity),
        per_spread=np.ones(capacity),
        missing=np.zeros(capacity, np.int64),
    )
    counts, moments = np.zeros((features, 2)), np.zeros((features, 4, 2))
    return Encoder(is_category, counts, moments, columns, np.zeros(features, bool))


def capacity_of(encoder: Encoder) -> int:
    """The most columns that there can ever be."""
    return len(encoder.fitted.role)


@routine
def raw_columns(encoder: Encoder, row: Floats, out: Floats) -> None:
    """Fill the columns in use. A label that has not been counted yet is 0 in all of them."""
    columns, placed = encoder.fitted, encoder.cache
    placed[:] = False
    out[0] = 1
    for column in range(1, columns.used[0]):
        feature, role = columns.feature[column], columns.role[column]
        value = row[feature]
        if role == LABEL:
            out[column] = _label(value) == columns.origin[column]
            placed[feature] |= out[column] == 1
        elif role == OTHER_LABELS:
            out[column] = not placed[feature]
        elif role == MISSING:
            out[column] = math.isnan(value)
        elif math.isnan(value):
            out[column] = 0.0 if columns.missing[column] else columns.centre[column]
        else:
            out[column] = value - columns.origin[column]


@routine
def standardise(columns: Columns, values: Floats) -> None:
    """Map the leading raw columns, or any weighted sum of them, in place."""
    for column in range(1, len(values)):
        if columns.role[column] == NUMBER:
            mark = columns.missing[column]
            present = values[0] - (values[mark] if 0 < mark < len(values) else 0.0)
            centred = values[column] - columns.centre[column] * present
            values[column] = centred * columns.per_spread[column]


@routine
def to_raw_weights(columns: Columns, weights: Floats) -> None:
    """Turn weights of all standardised columns into those of the raw ones, in place."""
    for column in range(1, columns.used[0]):
        if columns.role[column] == NUMBER:
            weights[column] *= columns.per_spread[column]
            weights[0] -= weights[column] * columns.centre[column]
            if columns.missing[column]:
                weights[columns.missing[column]] += weights[column] * columns.centre[column]


@kernel
def encode(encoder: Encoder, row: Floats, out: Floats) -> None:
    """A row's standardised columns, and 0 in those not in use. Only `cache` is written."""
    out[:] = 0
    raw_columns(encoder, row, out)
    standardise(encoder.fitted, out[: encoder.fitted.used[0]])


@routine
def count_row(encoder: Encoder, row: Floats, weight: float) -> bool:
    """Count a case (`weight` 1) or take it back (−1); True if the columns or scale changed."""
    columns = encoder.fitted
    before = columns.used[0]
    if weight > 0:
        _give_columns(encoder, row)
    moved = False
    for column in range(1, columns.used[0]):
        if columns.role[column] == NUMBER and not math.isnan(row[columns.feature[column]]):
            _count_number(encoder, column, row[columns.feature[column]], weight)
            moved |= _has_moved(encoder, column)
    if moved:
        _set_scale(encoder)
    return bool(moved or columns.used[0] > before)


@kernel
def _label(value: float) -> float:
    return _MISSING_LABEL if math.isnan(value) else value


@routine
def _give_columns(encoder: Encoder, row: Floats) -> None:
    columns, placed = encoder.fitted, encoder.cache
    placed[:] = False
    for column in range(1, columns.used[0]):
        feature, role = columns.feature[column], columns.role[column]
        if role == LABEL:
            placed[feature] |= _label(row[feature]) == columns.origin[column]
        else:
            placed[feature] |= role == OTHER_LABELS or (role == MISSING) == math.isnan(row[feature])
    for feature in range(len(row)):
        if not placed[feature]:
            _give_column(columns, feature, encoder.is_category[feature], row[feature])


@routine
def _give_column(columns: Columns, feature: int, is_category: bool, value: float) -> None:
    new, siblings, sibling = columns.used[0], 0, 0
    for column in range(1, new):
        if columns.feature[column] == feature:
            siblings, sibling = siblings + 1, column
    columns.used[0] += 1
    columns.feature[new] = feature
    if is_category and siblings < MAX_LABELS and columns.labels_left[0]:
        columns.role[new], columns.origin[new] = LABEL, _label(value)
        columns.labels_left[0] -= 1
    elif is_category:
        columns.role[new] = OTHER_LABELS
    elif math.isnan(value):
        columns.role[new] = MISSING
        if sibling:
            columns.missing[sibling] = new
    else:
        columns.role[new], columns.missing[new], columns.per_spread[new] = NUMBER, sibling, 0.0


@kernel
def _count_number(encoder: Encoder, column: int, value: float, weight: float) -> None:
    feature = encoder.fitted.feature[column]
    counts, moments = encoder.counts[feature], encoder.moments[feature]
    if counts[0] == 0:
        encoder.fitted.origin[column] = value
    offset, term = value - encoder.fitted.origin[column], weight
    counts[0] += weight
    counts[1] += weight * (offset != 0)
    for power in range(4):
        # Knuth's two-sum, so that a wild value that is taken back does not take the rest along.
        term *= offset
        total = moments[power, 0] + term
        added = total - moments[power, 0]
        moments[power, 1] += (moments[power, 0] - (total - added)) + (term - added)
        moments[power, 0] = total
    if counts[1] == 0:
        moments[:] = 0


@kernel
def _moment(encoder: Encoder, feature: int, power: int) -> float:
    total: float = encoder.moments[feature, power - 1, 0] + encoder.moments[feature, power - 1, 1]
    count: float = encoder.counts[feature, 0]
    return total / max(count, 1.0)


@routine
def _mean_and_spread(encoder: Encoder, feature: int) -> tuple[float, float]:
    """The spread is √(fourth moment / variance), or 0 for a constant.

    That is √3 standard deviations of a normal number, but about the whole step of one that is
    seldom anything but 0. Its rare values then weigh as a rare label does, and not as outliers.
    """
    mean, second = _moment(encoder, feature, 1), _moment(encoder, feature, 2)
    third, fourth = _moment(encoder, feature, 3), _moment(encoder, feature, 4)
    variance = second - mean * mean
    if not variance > _ROUNDING * abs(second):
        return mean, 0.0
    central = fourth - mean * (4 * third - mean * (6 * second - 3 * mean * mean))
    kurtosis = central / variance / variance if central > _ROUNDING * abs(fourth) else 1.0
    return mean, math.sqrt(variance * min(max(kurtosis, 1.0), encoder.counts[feature, 0]))


@kernel
def _has_moved(encoder: Encoder, column: int) -> bool:
    columns = encoder.fitted
    mean, spread = _mean_and_spread(encoder, columns.feature[column])
    per_spread: float = columns.per_spread[column]
    if per_spread == 0:
        return spread > 0
    shift: float = abs(mean - columns.centre[column]) * per_spread
    return max(shift, abs(spread * per_spread - 1)) > _TOLERANCE


@routine
def _set_scale(encoder: Encoder) -> None:
    columns = encoder.fitted
    for column in range(1, columns.used[0]):
        if columns.role[column] == NUMBER:
            mean, spread = _mean_and_spread(encoder, columns.feature[column])
            columns.centre[column] = mean
            columns.per_spread[column] = 1 / spread if spread else 0.0
