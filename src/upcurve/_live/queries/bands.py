"""The cases in each category or band of one feature."""

import math
from collections.abc import Iterable

import numpy as np

from upcurve._arrays import Booleans, Floats
from upcurve._descriptions import brief, listing
from upcurve._errors import InputError
from upcurve._live.features import Features
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import EVERY
from upcurve._live.queries.cases import Cases
from upcurve.policies._base import label_number

MOST_LABELS, _BANDS = 30, 5


def place_of(features: Features | None, by: object) -> int:
    names = [name for name, kind in features.named.items() if kind != "vector"] if features else []
    if not features or by not in names:
        raise InputError(
            f"beliefs can be by a number or a category, not by {brief(by)}; the bandit has "
            + (listing(names) or "none"),
            field="by",
        )
    return features.entries[features.names.index(str(by))][0]


def bands(ledger: Ledger, features: Features, by: str, values: Floats) -> dict[str, Booleans]:
    """`values` are the cases' entries for that feature. Rare labels come together, last."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if features.named[by] == "category":
        common = distinct[np.argsort(-counts, kind="stable")[:MOST_LABELS]].tolist()
        spelled = _spellings(Cases(ledger), features, by, common)
        found = {spelled[it]: values == it for it in sorted(spelled, key=spelled.__getitem__)}
        found["(other)"] = ~np.isin(values, list(spelled)) & ~np.isnan(values)
    elif len(distinct) <= _BANDS:
        found = {f"{value:.15g}": values == value for value in distinct}
    else:
        edges = _round_edges(np.nanquantile(values, np.arange(1, _BANDS) / _BANDS), distinct[0])
        found = {
            _band_name(low, high): (low <= values) & (values < high)
            for low, high in zip([-math.inf, *edges], [*edges, math.inf], strict=True)
        }
    found["(missing)"] = np.isnan(values)
    return {name: cases for name, cases in found.items() if cases.any()}


def _spellings(cases: Cases, features: Features, by: str, numbers: list[float]) -> dict[float, str]:
    """The model knows a label by a number. Its first case has its spelling."""
    found: dict[float, str] = {}
    for row in cases.rows(EVERY) if numbers else ():
        label = (row.context or {}).get(by)
        if label is not None and (number := label_number(label)) in numbers:
            found.setdefault(number, str(label))
        if len(found) == len(numbers):
            break
    return found


def _round_edges(edges: Iterable[float], least: float) -> list[float]:
    """With the fewest digits that move none far."""
    exact = np.unique([edge for edge in edges if edge > least] or [np.nextafter(least, math.inf)])
    gap = np.diff(exact, prepend=least).min()
    digits = -math.floor(math.log10(max(gap / 4, 1e-300)))
    return [float(edge) for edge in np.unique([round(edge, digits) for edge in exact.tolist()])]


def _band_name(low: float, high: float) -> str:
    if low == -math.inf:
        return f"under {high:.15g}"
    return f"{low:.15g} and over" if high == math.inf else f"{low:.15g} to under {high:.15g}"
