"""Named features and case types as the columns of the regression.

A number is standardised, and has a second column that marks it as missing if it ever is. A category
has a column for each of its most common labels. Case types come last, as one more category.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel
from upcurve._compile.records import Record, Records
from upcurve._compile.separate_compilation import link, separate
from upcurve._limits import MAX_LABELS, MAX_TOTAL_LABELS
from upcurve._model.cases import Frame
from upcurve._model.priors import PRIORS

NUMBER, LABEL, MISSING, CASE_TYPE = range(4)
# Scales and common labels are found from this many cases, evenly spread.
_SAMPLE = 8192


class Column(Record):
    kind: int
    feature: int
    value: float
    """A label, a case type, or the centre of a number."""
    factor: float


@kernel(inner=True)
def encode(columns: Records, features: Floats, case_type: int, out: Floats) -> None:
    for place in range(len(columns)):
        column: Column = columns[place]
        value = case_type if column.kind == CASE_TYPE else features[column.feature]
        if column.kind == MISSING:
            out[place] = column.factor * math.isnan(value)
        elif column.kind != NUMBER:
            out[place] = column.factor * (value == column.value)
        elif math.isnan(value):
            out[place] = 0
        else:
            scaled = (value - column.value) * column.factor
            out[place] = min(max(scaled, -PRIORS.widest_feature), PRIORS.widest_feature)


@separate
def _encode_rows(
    columns: Records, features: Floats, case_types: Integers, places: Integers, out: Floats
) -> None:
    for row in range(len(places)):
        encode(columns, features[places[row]], case_types[row], out[row])


class Columns(NamedTuple):
    records: Records

    @classmethod
    def of(cls, frame: Frame, features: Floats, places: Integers) -> "Columns":
        sample = features[places[:: len(places) // _SAMPLE + 1]]
        categories = frame.feature_kinds.count("category")
        most = min(MAX_LABELS, max(MAX_TOTAL_LABELS // max(categories, 1), 4))
        found: list[tuple[int, int, float, float]] = []
        for feature, kind in enumerate(frame.feature_kinds):
            values = np.sort(sample[:, feature])
            given = values[: np.searchsorted(values, np.nan)]
            if 0 < len(given) < len(values):
                found.append((MISSING, feature, 0.0, _LABEL_SIZE))
            if len(given) and given[0] < given[-1] and kind == "number":
                found.append((NUMBER, feature, *_centre_and_factor(given)))
            elif len(given) and given[0] < given[-1]:
                labels, counts = np.unique(given, return_counts=True)
                common = labels[np.argsort(-counts, kind="stable")[:most]]
                found += [(LABEL, feature, label, _LABEL_SIZE) for label in common.tolist()]
        if frame.case_types > 1:
            typed = len(frame.feature_kinds)
            kinds = range(min(frame.case_types, MAX_TOTAL_LABELS))
            found += [(CASE_TYPE, typed, kind, _LABEL_SIZE) for kind in kinds]
        return cls(np.array(found, Column.dtype))

    @property
    def is_named(self) -> Floats:
        """1 for the columns of named features, and 0 for those of case types."""
        return np.asarray(self.records["kind"] != CASE_TYPE, float)

    def encoded(self, features: Floats, case_types: Integers, places: Integers) -> Floats:
        """`case_types` has an entry for each of `places`."""
        out = np.empty((len(places), len(self.records)))
        if out.size:
            given = self.records, features, case_types.astype(np.int64), places, out
            link(_encode_rows, *given)(*given)
        return out


# Two labels then differ by as much as a number does over one standard deviation.
_LABEL_SIZE = math.sqrt(0.5)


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
