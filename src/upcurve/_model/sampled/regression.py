"""A ridge-penalised GLM on sparse columns."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg, sparse

from upcurve._arrays import Floats, Integers
from upcurve._model.families import BERNOULLI, COUNTS
from upcurve._model.priors import FIT_PRIORS

if TYPE_CHECKING:
    from upcurve._model.sampled.cases import Cases

_ROWS_AT_ONCE, _SPARSEST_DENSE = 50_000, 20
# The information hardly changes in a step that moves no link further than this.
_SHORT_STEP = 0.3


class Regression(NamedTuple):
    weights: Floats
    precision: Floats
    links: Floats
    dispersion: float


def indicators(codes: Integers, width: int, values: Floats | None = None) -> sparse.csr_array:
    entries = np.ones(len(codes)) if values is None else values
    ends = np.arange(len(codes) + 1, dtype=np.int32)
    return sparse.csr_array((entries, codes.astype(np.int32), ends), (len(codes), width))


def broken_line(values: Floats, points: Floats) -> sparse.csr_array:
    """Each value's weights on the points at either side. A last column marks the blanks."""
    width = len(points) + 1
    position = np.interp(values, points, np.arange(width - 1.0))
    position[np.isnan(values)] = width - 1
    left = position.astype(np.int32)
    beyond = position - left
    places = np.column_stack([left, left + (beyond > 0)]).ravel()
    ends = np.arange(0, len(places) + 1, 2, dtype=np.int32)
    weights = np.column_stack([1 - beyond, beyond]).ravel()
    return sparse.csr_array((weights, places, ends), (len(values), width))


def still_to_learn(experience: Floats, span: float) -> Floats:
    """Cases × paces: the share of a gain that is still to come."""
    return np.asarray(np.exp2(-experience[:, None] / (span * np.array(FIT_PRIORS.paces)).clip(1)))


class Design:
    """Blocks of columns. They are never joined, which on a long log would double their memory."""

    def __init__(self, blocks: list[sparse.csr_array]) -> None:
        self.blocks = blocks
        self._edges = np.cumsum([block.shape[1] for block in blocks])
        self.width = int(self._edges[-1])

    def times(self, weights: Floats) -> Floats:
        parts = zip(self.blocks, np.split(weights, self._edges[:-1]), strict=True)
        return np.asarray(sum(block @ part for block, part in parts))

    def totals(self, values: Floats) -> Floats:
        return np.concatenate([values @ block for block in self.blocks])

    def gram(self, weights: Floats) -> Floats:
        """Blocks that are not too empty are multiplied as dense ones, which is far quicker."""
        is_dense = [block.nnz > np.prod(block.shape) / _SPARSEST_DENSE for block in self.blocks]
        in_dense = np.repeat(is_dense, np.diff(self._edges, prepend=0))
        full, rest = np.flatnonzero(in_dense), np.flatnonzero(~in_dense)
        total = np.zeros((self.width, self.width))
        for start in range(0, len(weights), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            root, rows = np.sqrt(weights[some, None]), [block[some] for block in self.blocks]
            dense = np.hstack([it.toarray() for it in itertools.compress(rows, is_dense)]) * root
            total[np.ix_(full, full)] += dense.T @ dense
            if len(rest):
                thin = sparse.hstack([it for it, d in zip(rows, is_dense, strict=True) if not d])
                thin = sparse.csr_array(thin * root)
                total[np.ix_(rest, full)] += thin.T @ dense
                total[np.ix_(rest, rest)] += (thin.T @ thin).toarray()
        total[np.ix_(full, rest)] = total[np.ix_(rest, full)].T
        return total


def score_and_information(
    cases: "Cases", links: Floats, dispersion: float
) -> tuple[Floats, Floats]:
    """Each case's, about its own link."""
    mean = cases.family.mean(links)
    information = cases.family.information(mean) / dispersion
    return information * (cases.outcome - mean) / cases.family.slope(mean), information


def regress(
    cases: "Cases", design: Design, prior_sd: Floats, start: Regression | None = None
) -> Regression:
    """Fisher scoring about the log's average, or from a fit to the design's leading columns."""
    family, outcome = cases.family, cases.outcome
    weights = np.zeros(design.width)
    links, dispersion = np.full(len(outcome), cases.average_level()), 1.0
    if start is not None:
        weights[: len(start.weights)] = start.weights
        links, dispersion = start.links.copy(), start.dispersion
    longest = np.inf
    for _ in range(30):
        score, information = score_and_information(cases, links, dispersion)
        if longest > _SHORT_STEP or len(outcome) <= _ROWS_AT_ONCE:
            gram = design.gram(information * dispersion)
        precision = gram / dispersion + np.diag(prior_sd**-2)
        pull = design.totals(score) - weights / prior_sd**2
        step = linalg.cho_solve(linalg.cho_factor(precision), pull)
        change = design.times(step)
        longest = float(np.abs(change).max())
        damping = 1.0 if family.link_name == "identity" else 2 / max(longest, 2)
        weights += damping * step
        links += damping * change
        previous = dispersion
        if family is not BERNOULLI:
            mean = family.mean(links)
            freedom = max(len(outcome) - len(weights) / 2, len(outcome) / 2)
            squares = np.sum((outcome - mean) ** 2 / family.variance(mean))
            dispersion = max(squares / freedom, 1.0 if family is COUNTS else 1e-4)
        if longest < 0.03 and abs(dispersion / previous - 1) < 0.05:
            break
    return Regression(weights, precision, links, dispersion)
