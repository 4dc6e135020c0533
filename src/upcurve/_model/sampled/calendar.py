"""The calendar: what moves all arms together, as a broken line in time and a few steps."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from upcurve._arrays import Floats
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.regression import (
    Design,
    Regression,
    broken_line,
    indicators,
    score_and_information,
)

_MOST_KNOTS = 16
_CASES_PER_KNOT = 15
_MOST_STEPS = 2
_STEP_DATES = 400
_STEP_EVIDENCE = 2.5  # In standard errors. A weaker step would get no weight to speak of.


class Calendar(NamedTuple):
    knots: Floats
    steps: Floats
    """The times from which all outcomes may be at another level."""

    @property
    def width(self) -> int:
        return len(self.knots) + len(self.steps)

    def columns(self, time: Floats) -> sparse.csr_array:
        line = broken_line(time, self.knots)
        # No time is blank, so the last column can go without a copy.
        line = sparse.csr_array(
            (line.data, line.indices, line.indptr), (len(time), len(self.knots))
        )
        if not len(self.steps):
            return line
        return sparse.csr_array(sparse.hstack([line, self.step_columns(time)], format="csr"))

    def step_columns(self, time: Floats) -> sparse.csr_array:
        return sparse.csr_array(np.greater_equal.outer(time, self.steps).astype(np.float64))

    def priors(self, unit: float) -> tuple[Floats, Floats]:
        """The settings' probabilities, and a square root of the columns' covariance under each.

        A setting has a size for each of a trend, a random walk and seasons, and some of the steps.
        In the first, nothing moves.
        """
        if not self.width:
            return np.ones(1), np.zeros((1, 0, 0))
        place = (self.knots - self.knots[0]) / np.ptp(self.knots)
        walk = np.minimum.outer(place, place)
        kernels = [np.outer(place, place), walk, np.eye(len(place))]
        sizes = [FIT_PRIORS.calendar_trend, FIT_PRIORS.calendar_walk, FIT_PRIORS.calendar_season]
        sizes += [FIT_PRIORS.calendar_step] * len(self.steps)
        weights, roots = [], []
        for setting in itertools.product(*sizes):
            variances = [(unit * size) ** 2 for size, _ in setting]
            smooth = np.tensordot(variances[:3], kernels, 1)
            values, vectors = np.linalg.eigh(linalg.block_diag(smooth, np.diag(variances[3:])))
            roots.append(vectors * np.sqrt(values.clip(0)) @ vectors.T)
            weights.append(np.prod([weight for _, weight in setting]))
        moving = np.array(weights[1:]) / sum(weights[1:]) * (1 - FIT_PRIORS.calendar_still)
        return np.append(FIT_PRIORS.calendar_still, moving), np.array(roots)


def lay_out(cases: Cases) -> Calendar:
    """Knots spaced half by time and half by cases; none where there is only one date."""
    if cases.time is None or np.ptp(cases.time) == 0:
        return Calendar(np.zeros(0), np.zeros(0))
    times, counts = np.unique(np.append(cases.time, cases.today), return_counts=True)
    share = counts.cumsum() - counts / 2
    place = (times - times[0]) / np.ptp(times) + (share - share[0]) / np.ptp(share)
    count = min(max(len(cases.time) // _CASES_PER_KNOT, 3), _MOST_KNOTS, len(times))
    return Calendar(np.unique(np.interp(np.linspace(0, 2, count), place, times)), np.zeros(0))


def find_steps(cases: Cases, time: Floats, design: Design, fitted: Regression) -> Floats:
    """The times at which a step would add most to a regression, by the score test."""
    dates = np.unique(np.quantile(time, np.linspace(0, 1, _STEP_DATES), method="lower"))
    periods = indicators(np.searchsorted(dates, time, side="right") - 1, len(dates)).T.tocsr()
    score, information = score_and_information(cases, fitted.links, fitted.dispersion)

    def from_each_date(values: Floats) -> Floats:
        return values[::-1].cumsum(axis=0)[::-1]

    score, later = from_each_date(periods @ score), from_each_date(periods @ information)
    periods.data *= information[periods.indices]
    overlap = from_each_date(np.hstack([(periods @ block).toarray() for block in design.blocks]))
    covariance = np.minimum.outer(later, later)
    covariance -= overlap @ linalg.cho_solve(linalg.cho_factor(fitted.precision), overlap.T)
    steps = []
    for _ in range(_MOST_STEPS):
        variance = covariance.diagonal().clip(0) + cases.family.typical_gain**-2
        best = int(np.argmax(score**2 / variance))
        if best == 0 or score[best] ** 2 / variance[best] < _STEP_EVIDENCE**2:
            break
        steps.append(dates[best])
        share = covariance[best] / variance[best]
        score = score - share * score[best]
        covariance = covariance - np.outer(share, covariance[best])
    return np.unique(np.array(steps, dtype=np.float64))
