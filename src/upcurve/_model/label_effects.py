"""The effects of a category that has too many labels for columns, or of a pair of categories.

A label has an effect u on all arms, and a further one v in each arm that has met it, which is a
*cell*. Both are normal about 0, with variances that are learned. Given the regression, a cell's
score b and information J give them in closed form, so the cost is linear in the cases:

    s = 1 / (1 + var(v) J),   u = var(u) Σ s b / (1 + var(u) Σ s J),   v = var(v) s (b − J u)

A learned share of cells has a far larger variance. An arm gets few cases of the labels that do not
suit it, and with one variance those cells would be drawn up to the ones that do.
"""

import numpy as np
from scipy.sparse import csr_array

from upcurve._arrays import Floats, Integers
from upcurve._limits import MAX_TABLE_LABELS
from upcurve._model import variances as v
from upcurve._model.priors import PRIORS

# The shares of wide cells that are tried, with their prior chances.
_WIDE_SHARES, _WIDE_PRIOR = np.array([0, 0.03, 0.1, 0.25, 0.5]), np.array([6, 1, 1, 1, 1])


class LabelEffects:
    def __init__(self, keys: Floats, arm: Integers, arms: int, unit: float) -> None:
        """`keys` and `arm` are by case. Past the limit, the rarest labels count as one."""
        self.keys, label, counts = np.unique(keys, return_inverse=True, return_counts=True)
        if len(self.keys) > MAX_TABLE_LABELS:
            is_rare = np.ones(len(counts), bool)
            is_rare[np.argsort(-counts, kind="stable")[:MAX_TABLE_LABELS]] = False
            self.keys, label = np.unique(np.where(is_rare[label], -1, keys), return_inverse=True)
        cells, self._cell = np.unique(label * arms + arm, return_inverse=True)
        self.label, self.arm = np.divmod(cells, arms)
        self._arms, self._unit, self.used = arms, unit, 0.0
        # Means and variances, of u by label and of v by cell.
        self.shared, self.own = np.zeros((2, len(self.keys))), np.zeros((2, len(cells)))
        self.variances = unit**2 * v.Variances.prior(1).values[[v.EFFECTS, v.OWN_EFFECTS]]
        self._of_cells = np.full(len(cells), self.variances[1])
        self._frequencies = np.bincount(label, None, len(self.keys)) / max(len(label), 1)

    def step(self, weights: Floats, scores: Floats, revises: bool) -> tuple[Floats, Floats]:
        """One of Newton's. Return each case's move, and how far each arm's level should move.

        An arm gets the labels that suit it, so its level and its cells must be found together.
        """
        old, by_label = self.shared[0][self.label] + self.own[0], self._by_label
        j = np.asarray(np.bincount(self._cell, weights, len(old)), float)
        b = np.bincount(self._cell, scores, len(old)) + j * old
        shrink = 1 / (1 + self._of_cells * j)
        pulls = shrink * (b - j * self.shared[0][self.label]), shrink * j
        pull, weight = (np.bincount(self.arm, it, self._arms) for it in pulls)
        levels = (pull / (weight + 1 / self._unit**2)).clip(-1, 1)
        b = b - j * levels[self.arm]
        if revises:
            self._revise(b, j)
        of_labels, of_cells = self.variances[0], self._of_cells
        shrink = 1 / (1 + of_cells * j)
        self.shared[1] = of_labels / (1 + of_labels * by_label(shrink * j))
        self.shared[0] += (self.shared[1] * by_label(shrink * b) - self.shared[0]).clip(-1, 1)
        self.own[1], shared = of_cells * shrink, self.shared[0][self.label]
        self.own[0] += (self.own[1] * (b - j * shared) - self.own[0]).clip(-1.5, 1.5)
        self.used = float((1 - shrink).sum() + self.shared[1] @ by_label(shrink**2 * j))
        return (shared + self.own[0] - old)[self._cell], levels

    def _by_label(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.label, values, len(self.keys)), float)

    def _revise(self, b: Floats, j: Floats) -> None:
        def of_labels(variances: Floats, of_cells: float) -> Floats:
            scores, informations = (self._by_label(it / (1 + of_cells * j)) for it in (b, j))
            return np.asarray(v.log_ratios(scores, informations, variances).sum(axis=0))

        labels, cells = self._unit**2 * v.GRID[[v.EFFECTS, v.OWN_EFFECTS]]
        fits = [
            (v.log_ratios(b, j, it).sum(axis=0) + of_labels(self.variances[:1], it[0]))[0]
            for it in cells[:, None]
        ]
        self.variances[1] = v.chances_of(v.OWN_EFFECTS, np.array(fits)) @ cells
        self.variances[0] = v.chances_of(v.EFFECTS, of_labels(labels, self.variances[1])) @ labels
        sizes = self.variances[1] + np.array([0, (self._unit * PRIORS.wide_cells) ** 2])
        each = v.log_ratios(b - j * self.shared[0][self.label], j, sizes)
        odds = np.exp((each[:, 1] - each[:, 0]).clip(-30, 30))
        logs = np.log1p(np.outer(odds - 1, _WIDE_SHARES)).sum(axis=0)
        share = np.average(_WIDE_SHARES, weights=_WIDE_PRIOR * np.exp(logs - logs.max()))
        # One variance for each cell that gives it the mixture's mean.
        parts = np.column_stack([np.full(len(j), 1 - share), share * odds]) / (
            1 + np.outer(j, sizes)
        )
        self._of_cells, self.variances[1] = (
            parts @ sizes / parts.sum(axis=1),
            sizes @ [1 - share, share],
        )

    def averaged(self, groups: list[Floats] | None) -> Floats:
        """The means and the variances, by arm, of the average effect over each group of keys.

        With None, the one group is of all the cases.
        """
        if groups is None:
            shares, unknown = csr_array(self._frequencies[None]), np.zeros(1)
        else:
            sizes = np.array([len(group) for group in groups])
            keys, group = np.concatenate(groups), np.repeat(np.arange(len(groups)), sizes)
            is_known, each = np.isin(keys, self.keys), 1 / sizes[group]
            places = group[is_known], np.searchsorted(self.keys, keys[is_known])
            shares = csr_array((each[is_known], places), (len(groups), len(self.keys)))
            unknown = np.asarray(np.bincount(group, each**2 * ~is_known), float)
        cells, shape = (self.label, self.arm), (len(self.keys), self._arms)
        means = (shares @ csr_array((self.own[0], cells), shape)).toarray()
        squares, settled = shares.power(2), self.variances[1] - self.own[1]
        prior = squares @ (self.shared[1] + self.variances[1]) + unknown * self.variances.sum()
        doubts = prior[:, None] - (squares @ csr_array((settled, cells), shape)).toarray()
        return np.array([means + (shares @ self.shared[0])[:, None], doubts.clip(0)])
