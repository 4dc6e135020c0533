"""Which further curved terms the cases bear out.

Each is tried on a fit's residuals. Along each axis of its columns, once what the fit could take up
is removed from them, there is a score b and an information J. The log likelihood ratio of a
variance v against none is

    ½ Σ (b²v / (1 + vJ) − log(1 + vJ)).

A term is taken in if that outweighs its prior odds, so one that is absent costs a decision nothing.
"""

import math

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model import columns as c
from upcurve._model import curved
from upcurve._model.columns import Columns
from upcurve._model.curved import Term
from upcurve._model.priors import PRIORS
from upcurve._model.regression import Regression
from upcurve._model.variances import log_ratios

# The standard deviations that are tried, in the family's units.
_SIZES = np.array([0.15, 0.45, 1.35])
# The cases that are looked at: all of a few, and then a share, up to a limit.
_FEW, _SHARE, _MOST = 4096, 0.125, 65_536
_MOST_ARMS, _MOST_PAIRED_COLUMNS, _MOST_AXES = 64, 128, 64


class Residuals:
    """Of a sample of a regression's first cases. The arms with fewest count as one."""

    def __init__(
        self, found: Regression, straight: Columns, features: Floats, numbers: Integers, first: int
    ) -> None:
        kept = np.flatnonzero(found.places < first)
        size = min(len(kept), max(_FEW, min(int(_SHARE * len(kept)), _MOST)))
        kept = kept[np.arange(size) * len(kept) // max(size, 1)]
        ranks = np.argsort(np.argsort(-np.bincount(found.design.arm[kept]), kind="stable"))
        arm = np.minimum(ranks[found.design.arm[kept]], _MOST_ARMS)
        kept, self._arm = kept[np.argsort(arm, kind="stable")], np.sort(arm)
        ends = np.cumsum(np.bincount(arm)).tolist()
        self._spans = list(map(slice, [0, *ends], ends))
        self._weights, self._scores = (it[kept] for it in found.working(found.links))
        self._columns, self._straight = found.design.columns[kept], straight
        self._variances, spreads = (found.part.unit * _SIZES) ** 2, found.found.spreads
        self._features, self._numbers, self._places = features, numbers, numbers[found.places[kept]]
        sizes, own = (
            spreads.shared[found.layout.effects].copy(),
            spreads.own[0, found.layout.own_effects],
        )
        sizes[: len(own)] = np.hypot(sizes[: len(own)], own)
        # What the fit could take up is the span of these, which are orthonormal in each arm.
        self._fitted = np.column_stack([np.full(size, 3 * found.part.unit), self._columns * sizes])
        for cases in self._spans:
            x = self._fitted[cases]
            precision = x.T * self._weights[cases] @ x + np.eye(x.shape[1])
            x[:] = x @ np.linalg.inv(np.linalg.cholesky(precision)).T
            self._scores[cases] -= self._weights[cases] * (x @ (self._scores[cases] @ x))

    def weigh(self, term: Term, least: float = math.inf) -> float:
        """The term's log likelihood ratio. If that is over `least`, what it explains is removed."""
        straight, skipped = self._straight, len(self._straight.records)
        new = curved.with_terms(straight, [term], self._features, self._numbers, curved.COARSE)
        if term[0] == c.WAVE:
            new, skipped = new._replace(records=new.records[skipped:]), 0
        values, keys = new.encoded(self._features, 0 * self._places, self._places)
        values = values[:, skipped:]
        if curved.is_table(straight.records, term):
            values = (keys[:, -1:] == np.unique(keys[:, -1])[: 4 * _MOST_AXES]) * 1.0
        if not values.size:
            return -math.inf
        weighted = values * self._weights[:, None]
        scores = np.array([self._scores[at] @ values[at] for at in self._spans])
        taken_up = [self._fitted[at].T @ weighted[at] for at in self._spans]
        if values.shape[1] <= _MOST_AXES:
            squares = [
                values[at].T @ weighted[at] - it.T @ it
                for at, it in zip(self._spans, taken_up, strict=True)
            ]
            informations, axes = np.linalg.eigh([*squares, sum(squares)])
            scores = (np.vstack([scores, scores.sum(axis=0)])[:, None] @ axes)[:, 0]
        else:
            # So many columns are nearly uncorrelated: they are cells, or principal components.
            informations = np.add.reduceat(values * weighted, [at.start for at in self._spans])
            informations -= (np.array(taken_up) ** 2).sum(axis=1)
            scores, informations = (
                np.vstack([it, it.sum(axis=0)]) for it in (scores, informations)
            )
        # The last row is of an effect that all arms share.
        each = log_ratios(scores, informations.clip(0), self._variances).sum(axis=1)
        fits = np.array([each[:-1].sum(axis=0), each[-1]])
        ratio = float(np.logaddexp.reduce(fits.ravel())) - math.log(fits.size)
        if ratio > least:
            is_shared, best = divmod(int(fits.argmax()), len(_SIZES))
            effects = scores / (1 / self._variances[best] + informations.clip(0))
            if values.shape[1] <= _MOST_AXES:
                effects = (axes @ effects[..., None])[..., 0]
            for arm, at in enumerate(self._spans):
                effect = effects[-1 if is_shared else arm]
                moves = values[at] @ effect - self._fitted[at] @ (taken_up[arm] @ effect)
                self._scores[at] -= self._weights[at] * moves
        return ratio

    def likeliest_products(self) -> tuple[list[Term], int]:
        """The few pairs of features that are worth weighing, and how many pairs there are.

        All are ranked at once, from two matrix products for each arm.
        """
        records = self._straight.records
        at = np.flatnonzero(records["kind"] <= c.LABEL)[:_MOST_PAIRED_COLUMNS]
        features, member = np.unique(records["feature"][at], return_inverse=True)
        if len(features) < 2:
            return [], 0
        fits, sums = np.zeros((len(at), len(at), len(_SIZES))), np.zeros((2, len(at), len(at)))
        for cases in self._spans:
            x = self._columns[cases, at]
            its = x.T * self._scores[cases] @ x, x.T**2 * self._weights[cases] @ x**2
            fits, sums = fits + log_ratios(*its, self._variances), sums + its
        fits = np.dstack([fits, log_ratios(sums[0], sums[1], self._variances)])
        belongs, pairs = np.eye(len(features))[member], np.triu_indices(len(features), 1)
        ratios = (belongs.T @ fits.transpose(2, 0, 1) @ belongs).max(axis=0)[pairs]
        best = np.argsort(-ratios, kind="stable")[: np.clip(np.count_nonzero(ratios > 1), 0, 6)]
        ones, others = (features[side[best]].tolist() for side in pairs)
        return [(c.PRODUCT, *pair) for pair in zip(ones, others, strict=True)], len(ratios)


def terms_borne_out(
    found: Regression,
    straight: Columns,
    features: Floats,
    numbers: Integers,
    known: list[Term],
    first: int,
) -> list[Term]:
    """The `known` terms, and those that the `first` cases add, the strongest first.

    A term is never dropped: once it is used, each arm gets the cases that suit it, and those alone
    hardly show it.
    """
    if len(known) >= curved.MOST_TERMS or not (found.places < first).any():
        return known
    seen, singles = Residuals(found, straight, features, numbers, first), _singles(found, straight)
    products, pairs = seen.likeliest_products()
    rivals = np.bincount([kind for kind, _, _ in singles], minlength=c.MINOR + 1)
    rivals[c.PRODUCT] = pairs
    least = np.log(rivals.clip(1) / PRIORS.curved_odds)
    # A vector is named because it is thought to matter, whichever of its components do.
    least[c.MINOR] = 0 if c.COMPONENT in straight.records["kind"] else -math.inf
    ratios = {term: seen.weigh(term) for term in singles + products if term not in known}
    for term in sorted(ratios, key=lambda term: -ratios[term]):
        bar, more = least[term[0]], [*known, term]
        if ratios[term] > bar and curved.has_room(straight, more) and seen.weigh(term, bar) > bar:
            known = more
    return known


def _singles(found: Regression, straight: Columns) -> list[Term]:
    frame, records = found.frame, straight.records
    in_vectors = {place for vector in frame.vectors for place in vector}
    terms = [
        (c.WAVE, place, place)
        for place, kind in enumerate(frame.feature_kinds)
        if kind == "number" and place not in in_vectors
    ]
    leading = np.count_nonzero(records["kind"] == c.COMPONENT)
    inputs = np.unique(records["feature"][records["kind"] <= c.LABEL])
    is_numeric = leading or (records["kind"] == c.NUMBER).any()
    terms += [(c.BUMP, 0, 0)] * bool(len(inputs) + leading > (1 if is_numeric else 2))
    return terms + [(c.MINOR, 0, 0)] * bool(len(straight.axes) > leading)
