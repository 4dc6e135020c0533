"""Named features and case types as the columns of the regression.

A number is standardised, and has a second column that marks it as missing if it ever is. A category
has a column for each label, unless it has many: it is then a *table*, for `label_effects.py`. A
vector has its leading principal components. Case types follow, and then the terms of `curved.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.records import Record, Records
from upcurve._compile.separate_compilation import link, separate
from upcurve._limits import MAX_LABELS, MAX_TOTAL_LABELS
from upcurve._model.cases import Frame
from upcurve._model.priors import PRIORS

NUMBER, LABEL, MISSING, CASE_TYPE, COMPONENT, WAVE, PRODUCT, BUMP, MINOR = range(9)
# Scales and common labels are found from this many cases, evenly spread.
_SAMPLE = 8192
# Two labels then differ by as much as a number does over one standard deviation.
LABEL_SIZE = math.sqrt(0.5)
# More numbers than this are taken together, as a vector is.
_MOST_NUMBERS = 64
_MOST_LEADING = 32
# A vector varies as much as this many numbers do.
VECTOR_SIZE = 4.0


class Column(Record):
    kind: int
    feature: int
    """Its place in a case's row. All of a vector's columns have its first place."""
    first: int
    second: int
    """A row of the matrix that it is made with, and a wave's frequency; or a product's columns."""
    value: float
    """A label, a case type, or the centre of a number."""
    factor: float


@by_reference
class Columns(NamedTuple):
    records: Records
    tables: Integers
    """The places of the two categories whose labels make each table's key; often one, twice."""
    ranges: Floats
    """The least, the mean and the greatest of each entry that components are made from."""
    axes: Floats
    knots: Floats
    """For each number that has waves, some of its values and their ranks."""
    centres: Floats
    mixes: Floats
    """Each bump column's weights on the bumps, on the columns that those are of, and on 1."""

    @property
    def is_named(self) -> Floats:
        """1 for the columns of named features, and 0 for those of case types."""
        return np.asarray(self.records["kind"] != CASE_TYPE, float)

    @property
    def room(self) -> int:
        """The length that `encode` needs of `out`."""
        spare: int = max(self.ranges.shape[1], self.mixes.shape[1])
        return len(self.records) + len(self.tables) + spare

    def encoded(
        self, features: Floats, case_types: Integers, places: Integers
    ) -> tuple[Floats, Floats]:
        """The columns, and the tables' keys. `case_types` has an entry for each of `places`."""
        out = np.empty((len(places), len(self.records))), np.empty((len(places), len(self.tables)))
        if out[0].size + out[1].size:
            given = self, features, case_types.astype(np.int64), places, np.empty(self.room), *out
            link(_encode_rows, *given)(*given)
        return out


def no_columns(records: Records | None = None) -> Columns:
    matrices = (np.zeros((0,) * axes) for axes in (2, 2, 3, 2, 2))
    records = Column.zeros(0) if records is None else records
    return Columns(records, np.zeros((0, 2), np.int64), *matrices)


@routine(inner=True, vector=True)
def dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for i in range(len(one)):
        total += one[i] * other[i]
    return total


@routine(inner=True, vector=True)
def _squared_distance(one: Floats, other: Floats) -> float:
    total = 0.0
    for i in range(len(one)):
        total += (one[i] - other[i]) ** 2
    return total


@kernel(inner=True)
def _rank(knots: Floats, value: float) -> float:
    values, ranks, above = knots[0], knots[1], 1
    while above < len(values) - 1 and values[above] < value:
        above += 1
    share = (value - values[above - 1]) / max(values[above] - values[above - 1], 1e-300)
    return float(ranks[above - 1] + min(max(share, 0.0), 1.0) * (ranks[above] - ranks[above - 1]))


@kernel(inner=True)
def _whole(label: float) -> int:
    return -1 if math.isnan(label) else int(label)


@routine(inner=True)
def encode(columns: Columns, features: Floats, case_type: int, out: Floats) -> None:
    """Write the columns and then the tables' keys. The rest of `out` is used for working."""
    width, kind = len(columns.records), NUMBER
    work, twice, wave, last = out[width + len(columns.tables) :], 0.0, 0.0, 0.0
    for place in range(width):
        column: Column = columns.records[place]
        is_first, kind = column.kind != kind, column.kind
        value = case_type if kind == CASE_TYPE else features[column.feature]
        if kind == NUMBER:
            scaled = 0.0 if math.isnan(value) else (value - column.value) * column.factor
            out[place] = min(max(scaled, -PRIORS.widest_feature), PRIORS.widest_feature)
        elif kind == MISSING:
            out[place] = column.factor * math.isnan(value)
        elif kind <= CASE_TYPE:
            out[place] = column.factor * (value == column.value)
        elif kind == WAVE:
            # cos(kθ) follows from the two waves before it.
            if column.second == 1:
                wave, last = math.cos(math.pi * _rank(columns.knots[column.first], value)), 1.0
                twice = 2 * wave
            else:
                wave, last = twice * wave - last, wave
            out[place] = 0.0 if math.isnan(value) else column.factor * wave
        elif kind == PRODUCT:
            out[place] = out[column.first] * out[column.second]
        elif kind == BUMP:
            if is_first:
                _write_bumps(columns.centres, column.factor, out, work)
            out[place] = dot(columns.mixes[column.first], work)
        else:
            if is_first:
                _write_centred(columns.ranges, features, work)
            out[place] = column.factor * dot(columns.axes[column.first], work)
    for table in range(len(columns.tables)):
        one, other = features[columns.tables[table, 0]], features[columns.tables[table, 1]]
        out[width + table] = (_whole(one) * 1_000_002 + _whole(other)) & (1 << 52) - 1


@kernel(inner=True)
def _write_bumps(centres: Floats, sharpness: float, inputs: Floats, out: Floats) -> None:
    count, width = centres.shape
    for bump in range(count):
        out[bump] = math.exp(-sharpness * _squared_distance(centres[bump], inputs))
    for place in range(width):
        out[count + place] = inputs[place]
    out[count + width] = 1


@kernel(inner=True)
def _write_centred(ranges: Floats, features: Floats, out: Floats) -> None:
    for place in range(ranges.shape[1]):
        value = min(max(features[place], ranges[0, place]), ranges[2, place])
        out[place] = 0.0 if math.isnan(features[place]) else value - ranges[1, place]


@separate
def _encode_rows(
    columns: Columns,
    features: Floats,
    case_types: Integers,
    places: Integers,
    work: Floats,
    out: Floats,
    keys: Floats,
) -> None:
    width = out.shape[1]
    for row in range(len(places)):
        encode(columns, features[places[row]], case_types[row], work)
        for place in range(width):
            out[row, place] = work[place]
        for table in range(keys.shape[1]):
            keys[row, table] = work[width + table]


def straight_columns(frame: Frame, features: Floats, places: Integers) -> Columns:
    """`axes` has the vectors' minor components too, after those that have columns."""
    sample = features[places[:: len(places) // _SAMPLE + 1]]
    categories, kinds = frame.feature_kinds.count("category"), frame.feature_kinds
    most = min(MAX_LABELS, max(MAX_TOTAL_LABELS // max(categories, 1), 4))
    later = {place for vector in frame.vectors for place in vector[1:]}
    found, numbers, tables = list[tuple[float, ...]](), list[tuple[float, ...]](), []
    for feature in (place for place in range(len(kinds)) if place not in later):
        values = np.sort(sample[:, feature])
        given = values[: np.searchsorted(values, np.nan)]
        if 0 < len(given) < len(values):
            found.append((MISSING, feature, 0, 0, 0.0, LABEL_SIZE))
        if not len(given) or given[0] == given[-1] or any(feature in it for it in frame.vectors):
            continue
        if kinds[feature] == "number":
            numbers.append((NUMBER, feature, 0, 0, *_centre_and_factor(given)))
            continue
        labels, counts = np.unique(given, return_counts=True)
        if len(labels) > most:
            tables.append((feature, feature))
        # With few cases of each, the most common are so by chance.
        common = labels[np.argsort(-counts, kind="stable")[: most * (len(labels) <= most)]]
        found += [(LABEL, feature, 0, 0, label, LABEL_SIZE) for label in common.tolist()]
    is_vector = len(numbers) > _MOST_NUMBERS
    found = sorted(found + numbers * (not is_vector), key=lambda column: column[1])
    columns = no_columns()._replace(tables=np.array(tables, np.int64).reshape(-1, 2))
    if frame.vectors or is_vector:
        columns, components = _with_components(columns, frame, sample, numbers * is_vector)
        found += components
    if frame.case_types > 1:
        types = range(min(frame.case_types, MAX_TOTAL_LABELS))
        found += [(CASE_TYPE, len(kinds), 0, 0, kind, LABEL_SIZE) for kind in types]
    return columns._replace(records=np.array(found, Column.dtype))


def _centre_and_factor(ordered: Floats) -> tuple[float, float]:
    """The most extreme values are left out, as they may be typos.

    The scale is √(fourth moment / variance / 3). That is the standard deviation of a normal number.
    It is larger for one that is seldom anything but 0, whose rare values then weigh as a rare label
    does.
    """
    cut = math.ceil(PRIORS.extreme_share * len(ordered)) * (len(ordered) > 8)
    inner = ordered[cut : len(ordered) - cut]
    inner = inner if inner[0] < inner[-1] else ordered
    centre, width = inner.mean(), inner[-1] - inner[0]
    squares = ((inner - centre) / width) ** 2
    scale = width * math.sqrt(max(squares @ squares / squares.sum() / 3, squares.mean()))
    return float(centre), 1 / max(float(scale), 1e-300)


def _with_components(
    columns: Columns, frame: Frame, sample: Floats, numbers: list[tuple[float, ...]]
) -> tuple[Columns, list[tuple[float, ...]]]:
    ranges, factors = np.zeros((3, sample.shape[1])), np.ones(sample.shape[1])
    blocks = [np.array(vector) for vector in frame.vectors]
    for block in blocks:
        given = sample[~np.isnan(sample[:, block[0]])][:, block]
        if len(given):
            ranges[:, block] = given.min(axis=0), given.mean(axis=0), given.max(axis=0)
    if numbers:
        _, places, _, _, centres, scales = np.array(numbers).T
        blocks.append(block := places.astype(np.int64))
        reach = np.outer([-1, 0, 1], PRIORS.widest_feature / scales)
        ranges[:, block], factors[block] = centres + reach, scales
    centred = np.nan_to_num(sample.clip(ranges[0], ranges[2]) - ranges[1]) * factors
    found, leading, minor = list[tuple[float, ...]](), list[Floats](), list[Floats]()
    for block in blocks:
        for part, axes in zip((leading, minor), _principal_axes(centred[:, block]), strict=True):
            whole = np.zeros((len(axes), len(factors)))
            whole[:, block] = axes * factors[block]
            part.extend(whole)
        found += [(COMPONENT, block[0], row, 0, 0, 1) for row in range(len(found), len(leading))]
    axes = np.array(leading + minor).reshape(-1, len(factors))
    return columns._replace(ranges=ranges, axes=axes), found


def _principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """The leading axes and the rest, each scaled so that together they vary by `VECTOR_SIZE`.

    An axis leads if it stands out from the spread that noise alone gives (Marchenko and Pastur).
    """
    count, width = centred.shape
    if not centred.any():
        return np.zeros((0, width)), np.zeros((0, width))
    centred = centred / (size := np.abs(centred).max())
    if count < width:
        _, values, axes = np.linalg.svd(centred, full_matrices=False)
        variances = values**2 / count
    else:
        variances, axes = np.linalg.eigh(centred.T @ centred / count)
        variances, axes = variances[::-1], axes.T[::-1]
    rank = leading = int(np.count_nonzero(variances > 1e-9 * variances[0]))
    if width > _MOST_LEADING:
        rest = np.cumsum(variances[::-1])[::-1] / (width - np.arange(len(variances)))
        stands_out = variances > 1.2 * rest * (1 + math.sqrt(width / count)) ** 2
        leading = min(int(np.argmin(np.append(stands_out, False))), _MOST_LEADING, rank)
    first, second = (
        axes[at] * math.sqrt(min(len(axes[at]), VECTOR_SIZE) / (variances[at].sum() or 1)) / size
        for at in (slice(leading), slice(leading, rank))
    )
    return first, second
