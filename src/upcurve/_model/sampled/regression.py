"""A ridge-penalised GLM on sparse columns."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from upcurve._arrays import Floats, Integers
from upcurve._model.families import BERNOULLI, COUNTS
from upcurve._model.sampled.cases import Cases


class Regression(NamedTuple):
    weights: Floats
    precision: Floats
    links: Floats
    dispersion: float


def indicators(codes: Integers, width: int, values: Floats | None = None) -> sparse.csr_array:
    entries = np.ones(len(codes)) if values is None else values
    return sparse.csr_array((entries, codes, np.arange(len(codes) + 1)), (len(codes), width))


def broken_line(values: Floats, points: Floats) -> sparse.csr_array:
    """Each value's weights on the points at either side. A last column marks the blanks."""
    width = len(points) + 1
    position = np.interp(values, points, np.arange(width - 1.0))
    position[np.isnan(values)] = width - 1
    left = position.astype(np.int64)
    beyond = position - left
    right = np.minimum(left + 1, width - 1)
    return sparse.csr_array(indicators(left, width, 1 - beyond) + indicators(right, width, beyond))


def score_and_information(cases: Cases, links: Floats, dispersion: float) -> tuple[Floats, Floats]:
    """Each case's, about its own link."""
    mean = cases.family.mean(links)
    information = cases.family.information(mean) / dispersion
    return information * (cases.outcome - mean) / cases.family.slope(mean), information


def regress(
    cases: Cases, design: sparse.csr_array, prior_sd: Floats, start: Regression | None = None
) -> Regression:
    """Fisher scoring about the log's average, or from a fit to the design's leading columns."""
    family, outcome = cases.family, cases.outcome
    transposed = design.T.tocsr()
    weights = np.zeros(design.shape[1])
    links, dispersion = np.full(len(outcome), cases.average_level()), 1.0
    if start is not None:
        weights[: len(start.weights)] = start.weights
        links, dispersion = start.links.copy(), start.dispersion
    for _ in range(30):
        score, information = score_and_information(cases, links, dispersion)
        weighted = transposed.copy()
        weighted.data *= information[weighted.indices]
        precision = (weighted @ design).toarray() + np.diag(prior_sd**-2)
        pull = transposed @ score - weights / prior_sd**2
        step = linalg.cho_solve(linalg.cho_factor(precision), pull)
        change = design @ step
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
