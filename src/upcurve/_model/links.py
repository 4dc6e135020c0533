"""The families' links for compiled code, one case at a time."""

import math

from upcurve._compile.decorators import kernel
from upcurve._model.families import BERNOULLI, COUNTS, DURATIONS, GAUSSIAN

LOGIT, IDENTITY, GAMMA, POISSON = range(4)
KINDS = {BERNOULLI: LOGIT, GAUSSIAN: IDENTITY, DURATIONS: GAMMA, COUNTS: POISSON}


@kernel(inner=True)
def flattening(doubt: float) -> float:
    return 1 / math.sqrt(1 + math.pi / 8 * doubt)


@kernel(inner=True)
def mean_of(kind: int, link: float, doubt: float) -> float:
    """The mean outcome, where the link has this variance."""
    if kind == IDENTITY:
        return link
    if kind == LOGIT:
        return 1 / (1 + math.exp(-min(max(link * flattening(doubt), -30.0), 30.0)))
    return math.exp(min(max(link + doubt / 2, -30.0), 30.0))


@kernel(inner=True)
def link_of(kind: int, mean: float) -> float:
    if kind == IDENTITY:
        return mean
    mean = max(mean, 1e-6)
    return math.log(mean / max(1 - mean, 1e-6) if kind == LOGIT else mean)


@kernel(inner=True)
def information_at(kind: int, mean: float, noise: float) -> float:
    """What one outcome tells of its link."""
    return (mean * (1 - mean) if kind == LOGIT else mean if kind == POISSON else 1.0) / noise


@kernel(inner=True)
def score_and_information(
    kind: int, link: float, doubt: float, cases: float, total: float, noise: float
) -> tuple[float, float]:
    """The slope and the curvature of the log likelihood of some cases with this total outcome."""
    mean = mean_of(kind, link, doubt)
    each = information_at(kind, mean, noise)
    score = (total - cases * mean) / (noise * mean if kind == GAMMA else noise)
    if kind == LOGIT:
        return score * flattening(doubt), cases * each * flattening(doubt) ** 2
    share = 1 / (1 + each * doubt)
    return score * share, cases * each * share
