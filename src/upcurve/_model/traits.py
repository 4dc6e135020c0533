"""Arms' features. An arm's own coefficients have a prior mean that is linear in its *traits*:

    δ[arm] = Σ trait[arm, k] γ[k] + ε[arm]

So a new arm starts with the level, the effects and the practice of arms like it. The γ are shared
coefficients, and their sums follow from the arms' own.
"""

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._limits import MAX_LABELS
from upcurve._model import columns as c
from upcurve._model.cases import Frame
from upcurve._model.families import GAUSSIAN
from upcurve._model.laplace import Sums, Ties
from upcurve._model.terms import Layout

# Of γ: in all, and times the arms and the length of their own rows.
_MOST_TIES, _MOST_NUMBERS = 384, 10_000_000
_MOST_TRAITS = 128


def traits_of(rows: Floats, kinds: tuple[str, ...], vectors: tuple[range, ...]) -> Floats:
    """Each arm's features as standardised columns. A category has its most common labels."""
    every = np.arange(len(rows))
    frame = Frame(GAUSSIAN, len(rows), feature_kinds=kinds, vectors=vectors)
    columns, more = c.straight_columns(frame, rows, every), list[tuple[float, ...]]()
    for feature, _ in columns.tables.tolist():
        labels, counts = np.unique(rows[:, feature], return_counts=True)
        common = labels[np.argsort(-counts, kind="stable")[:MAX_LABELS]]
        more += [(c.LABEL, feature, 0, 0, label, c.LABEL_SIZE) for label in common.tolist()]
    leading = np.count_nonzero(columns.records["kind"] == c.COMPONENT)
    more += [(c.MINOR, 0, row, 0, 0, 1) for row in range(leading, len(columns.axes))]
    records = np.append(columns.records, np.array(more, c.Column.dtype))[:_MOST_TRAITS]
    traits = columns._replace(records=records).encoded(rows, 0 * every, every)[0]
    return np.asarray(traits - traits.mean(axis=0))


def ties_of(traits: Floats, layout: Layout) -> Ties:
    """Every trait moves the level. As many as there is room for move the rest, the first first."""
    width, effects = layout.own_effects.stop, layout.own_effects
    others: Integers = np.r_[layout.practice.stop - 1, effects.start : effects.stop]
    others = np.r_[others, layout.practice.start : layout.practice.stop - 1]
    trait, other = np.divmod(np.arange(traits.shape[1] * len(others)), len(others))
    room = min(_MOST_TIES, max(_MOST_NUMBERS // (len(traits) * width), _MOST_TIES // 8))
    kept = np.argsort((trait + 1) * (other + 1), kind="stable")[:room]
    trait = np.r_[: traits.shape[1], trait[kept]]
    return Ties(traits[:, trait], np.r_[np.zeros(traits.shape[1], np.int64), others[other[kept]]])


def tied(sums: Sums, ties: Ties) -> Sums:
    """The sums with the γ after the other shared coefficients."""
    cross = np.concatenate([sums.cross, sums.own[:, :, ties.places] * ties.values[:, None]], axis=2)
    plain = len(sums.shared)
    shared = np.pad(sums.shared, (0, len(ties.places)))
    for place in np.unique(ties.places).tolist():
        at = np.flatnonzero(ties.places == place)
        shared[plain + at] = ties.values[:, at].T @ cross[:, place]
    shared[:plain, plain:] = shared[plain:, :plain].T
    target = np.append(sums.shared_target, (ties.values * sums.own_target[:, ties.places]).sum(0))
    return Sums(shared, target, sums.own, cross, sums.own_target, ties)
