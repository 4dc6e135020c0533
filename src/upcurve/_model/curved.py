"""The terms that a straight line misses, as further columns.

- A number's *waves* are cos(kπu) / k of its rank u. Their sum is a random walk along the number,
  which can follow a bend, a season or a band.
- A *product* is of two features' columns. That of two categories is a table.
- *Bumps* are a Gaussian process over all columns at once, on a sample of centres (Nyström's
  method), less what a straight line explains.
- A vector's *minor* components are those that do not stand out from noise.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.records import Records
from upcurve._limits import MAX_LABELS, MAX_VECTOR_ENTRIES
from upcurve._model import columns as c
from upcurve._model.cases import Frame
from upcurve._model.columns import Column, Columns

# A kind of column, and the places of the features that it is of.
Term = tuple[int, int, int]
MOST_TERMS, MOST_COLUMNS, _MOST_BUMPS = 12, 160, 96
_KNOTS, _SAMPLE = 33, 1024


class Detail(NamedTuple):
    waves: int
    centres: int
    bumps: int

    @classmethod
    def for_cases(cls, count: int) -> "Detail":
        """Finer terms need more cases to pay for them."""
        bumps = min(int(2 * math.sqrt(count)), _MOST_BUMPS)
        return cls(min(int(count ** (1 / 3)) + 2, 24), bumps * 4 // 3, bumps)


# Enough to tell whether a term is there.
COARSE = Detail(6, 32, 24)


def most_room(frame: Frame) -> int:
    """No `Columns.room` is greater."""
    entries = len(frame.feature_kinds)
    straight = frame.case_types + sum(
        2 if kind == "number" else MAX_LABELS + 2 for kind in frame.feature_kinds
    )
    minor = min(entries, MAX_VECTOR_ENTRIES)
    return 2 * straight + (minor + MOST_TERMS + 3 * MOST_COLUMNS) * (entries > 0)


def columns_of_feature(records: Records, feature: int) -> Integers:
    return np.flatnonzero((records["feature"] == feature) & (records["kind"] <= c.LABEL))


def is_table(records: Records, term: Term) -> bool:
    """A category that has outgrown its columns has none."""
    numbers = records["feature"][records["kind"] == c.NUMBER]
    return term[0] == c.PRODUCT and term[1] not in numbers and term[2] not in numbers


def _spare(straight: Columns, terms: Sequence[Term]) -> int:
    """The columns that are left for waves."""
    records, spare = straight.records, MOST_COLUMNS
    for term in terms:
        if term[0] == c.PRODUCT and not is_table(records, term):
            spare -= math.prod(len(columns_of_feature(records, it)) for it in term[1:])
        spare -= _MOST_BUMPS * (term[0] == c.BUMP)
    return spare


def has_room(straight: Columns, terms: Sequence[Term]) -> bool:
    waves = COARSE.waves * sum(kind == c.WAVE for kind, _, _ in terms)
    return len(terms) <= MOST_TERMS and waves <= _spare(straight, terms)


def with_terms(
    straight: Columns, terms: Sequence[Term], features: Floats, places: Integers, detail: Detail
) -> Columns:
    """`places` are the cases from which ranks and centres are taken."""
    records, found = straight.records, list[tuple[float, ...]]()
    tables, knots, new = straight.tables.tolist(), list[Floats](), straight
    places = places[:: len(places) // _SAMPLE + 1]
    # Features may have gained columns since their terms were chosen.
    while not has_room(straight, terms):
        terms = terms[:-1]
    curves = sum(kind == c.WAVE for kind, _, _ in terms)
    most_waves = min(detail.waves, _spare(straight, terms) // max(curves, 1))
    for term in terms:
        kind, first, second = term
        if is_table(records, term):
            tables.append([first, second])
        elif kind == c.PRODUCT:
            ones, others = (columns_of_feature(records, it) for it in (first, second))
            found += [(kind, 0, one, other, 0, 1) for one in ones for other in others]
        elif kind == c.WAVE:
            ranked, distinct = _ranks(features[places, first])
            waves = range(1, min(most_waves + 1, distinct))
            found += [(kind, first, len(knots), wave, 0, 2 / max(wave, 2)) for wave in waves]
            knots.append(ranked)
        elif kind == c.MINOR:
            leading = np.count_nonzero(records["kind"] == c.COMPONENT)
            minor = range(leading, len(straight.axes))[:MAX_VECTOR_ENTRIES]
            found += [(kind, 0, row, 0, 0, 1) for row in minor]
        else:
            inputs = straight.encoded(features, 0 * places, places)[0]
            centres, sharpness, mixes = _bumps(inputs[:, : int(straight.is_named.sum())], detail)
            found += [(kind, 0, row, 0, 0, sharpness) for row in range(len(mixes))]
            new = new._replace(centres=centres, mixes=mixes)
    return new._replace(
        records=np.append(records, np.array(found, Column.dtype)),
        tables=np.array(tables, np.int64).reshape(-1, 2),
        knots=np.array(knots).reshape(-1, 2, _KNOTS),
    )


def _ranks(values: Floats) -> tuple[Floats, int]:
    """Quantiles over their ranks, and how many different values there are."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(distinct):
        return np.zeros((2, _KNOTS)), 0
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    at = np.searchsorted(ranks, np.linspace(0, 1, _KNOTS)) if len(ranks) > _KNOTS else range(_KNOTS)
    return np.array([it.take(at, mode="clip") for it in (distinct, ranks)]), len(distinct)


def _bumps(inputs: Floats, detail: Detail) -> tuple[Floats, float, Floats]:
    """The columns are uncorrelated, the largest come first, and together they have variance 1."""
    if not inputs.size:
        return np.zeros((0, 0)), 0.0, np.zeros((0, 0))
    from scipy.spatial.distance import cdist  # Slow to load, and most fits do without.

    firsts = np.sort(np.unique(inputs @ np.cos(np.arange(inputs.shape[1])), return_index=True)[1])
    count = min(detail.centres, len(firsts))
    centres = inputs[firsts[np.arange(count) * len(firsts) // count]]
    gaps = cdist(centres, centres, "sqeuclidean")
    sharpness = 2 / max(float(gaps.mean()), 1e-9)
    sizes, axes = np.linalg.eigh(np.exp(-sharpness * gaps))
    whitening = axes / np.sqrt(sizes.clip(1e-4))
    bumps = np.exp(-sharpness * cdist(inputs, centres, "sqeuclidean")) @ whitening
    lines = np.column_stack([inputs, np.ones(len(inputs))])
    slopes = np.linalg.solve(lines.T @ lines + np.eye(lines.shape[1]), lines.T @ bumps)
    rest = bumps - lines @ slopes
    sizes, axes = np.linalg.eigh(rest.T @ rest / len(rest))
    kept = np.flatnonzero(sizes > max(1e-4 * sizes[-1], 1e-9))[::-1][: detail.bumps]
    mixes = np.vstack([whitening, -slopes]) @ axes[:, kept] / math.sqrt(sizes[kept].sum() or 1)
    return np.ascontiguousarray(centres), sharpness, np.ascontiguousarray(mixes.T)
