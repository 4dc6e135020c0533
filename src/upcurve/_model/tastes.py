"""Each customer's own liking for each arm, and how likings go together across customers.

    taste[arm] = L[arm] · f + ε[arm],   f ~ N(0, I),   ε ~ N(0, σ²)

A customer's cases of one arm are a *pair*, which keeps a precision h and a shift z. With ε
integrated out, a pair tells f the precision h / (1 + σ²h) and the shift z / (1 + σ²h) along L[arm].
The regression sees each case's taste as it was known from that customer's earlier cases, which is
the likelihood written as a chain of predictions.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.separate_compilation import link, separate
from upcurve._model.links import score_and_information
from upcurve._model.priors import PRIORS

FACTORS = 4
# The rows of `work` after f's covariance.
_MEAN, _SPARE = FACTORS, FACTORS + 1
# With more arms than this, all pairs of arms are alike.
_MOST_PAIRED_ARMS = 128
# Customers times arms: the covariance is learned from at most this many.
_MOST_CELLS = 200_000


@by_reference
class Tastes(NamedTuple):
    loadings: Floats
    """L by arm, and then σ² in a last column."""
    pairs: Floats
    """h and z, at the place of each pair's first case."""
    cache: Floats


def new_tastes(arms: int, room: int) -> Tastes:
    return Tastes(
        np.zeros((arms, FACTORS + 1)), np.zeros((room, 2)), np.zeros((_SPARE + 1, FACTORS))
    )


def prior_loadings(arms: int, unit: float) -> Floats:
    loadings = np.zeros((arms, FACTORS + 1))
    loadings[:, 0], loadings[:, -1] = unit * PRIORS.taste_sd / 1.5, (unit * PRIORS.taste_sd) ** 2
    return loadings


def variances_of(loadings: Floats) -> Floats:
    return np.asarray((loadings[:, :-1] ** 2).sum(axis=1) + loadings[:, -1])


@kernel(inner=True)
def begin_customer(tastes: Tastes) -> None:
    for i in range(_MEAN + 1):
        for j in range(FACTORS):
            tastes.cache[i, j] = i == j


@kernel(inner=True)
def _along(tastes: Tastes, arm: int) -> tuple[float, float]:
    """The mean and the variance of L[arm] · f."""
    work, loading, mean, variance = tastes.cache, tastes.loadings[arm], 0.0, 0.0
    for i in range(FACTORS):
        covariance = 0.0
        for j in range(FACTORS):
            covariance += work[i, j] * loading[j]
        work[_SPARE, i] = covariance
        mean, variance = mean + work[_MEAN, i] * loading[i], variance + covariance * loading[i]
    return mean, variance


@routine(inner=True)
def add_pair(tastes: Tastes, arm: int, pair: int, weight: float) -> None:
    """Tell f what this pair says, or with a `weight` of −1 take that back."""
    work, h, z = tastes.cache, tastes.pairs[pair, 0], tastes.pairs[pair, 1]
    share = weight / (1 + tastes.loadings[arm, FACTORS] * h)
    mean, variance = _along(tastes, arm)
    gain = share / (1 + share * h * variance)
    for i in range(FACTORS):
        work[_MEAN, i] += work[_SPARE, i] * gain * (z - h * mean)
        for j in range(FACTORS):
            work[i, j] -= work[_SPARE, i] * work[_SPARE, j] * gain * h


@routine(inner=True)
def taste_for(tastes: Tastes, arm: int, pair: int) -> tuple[float, float]:
    """Its mean and variance, for the customer in hand. `pair` is −1 for an arm not yet met."""
    h, z = (tastes.pairs[pair, 0], tastes.pairs[pair, 1]) if pair >= 0 else (0.0, 0.0)
    own, (mean, variance) = tastes.loadings[arm, FACTORS], _along(tastes, arm)
    share = 1 / (1 + own * h)
    return float(share * (mean + own * z)), float(share * (share * variance + own))


@kernel(inner=True)
def count_in_pair(
    tastes: Tastes, pair: int, taste: float, doubt: float, score: float, information: float
) -> None:
    """The score and the information are those of the case with its taste integrated out."""
    rest = 1 / max(1 - information * doubt, 1e-3)
    tastes.pairs[pair, 0] += information * rest
    tastes.pairs[pair, 1] += (score + information * taste) * rest


@separate
def _predict_in_turn(tastes: Tastes, kind: int, whose: Integers, seen: Floats, out: Floats) -> None:
    """`whose` has each case's place in `seen`, segment, arm and pair, by segment and in order."""
    for turn in range(len(whose)):
        place, segment, arm, pair = whose[turn, 0], whose[turn, 1], whose[turn, 2], whose[turn, 3]
        if turn == 0 or segment != whose[turn - 1, 1]:
            begin_customer(tastes)
        taste, doubt = taste_for(tastes, arm, pair)
        out[0, place], out[1, place] = taste, doubt
        link_, cases, total, noise = seen[0, place], seen[1, place], seen[2, place], seen[3, place]
        score, information = score_and_information(kind, link_ + taste, doubt, cases, total, noise)
        if math.isfinite(score):
            add_pair(tastes, arm, pair, -1.0)
            count_in_pair(tastes, pair, taste, doubt, score, information)
            add_pair(tastes, arm, pair, 1.0)


def predict_in_turn(
    tastes: Tastes, kind: int, whose: Integers, arms: Integers, seen: Floats
) -> Floats:
    """Fill the pairs, and return each case's taste and its doubt. Nobody's case is a stranger's.

    The rows of `seen` are each case's link, its worth in cases, its total outcome and its noise.
    """
    out = np.array([np.zeros(len(arms)), variances_of(tastes.loadings)[arms]])
    tastes.pairs[:] = 0
    link(_predict_in_turn, tastes, kind, whose, seen, out)(tastes, kind, whose, seen, out)
    return out


def revised_loadings(tastes: Tastes, whose: Integers, unit: float) -> Floats:
    """A step of Fisher scoring on the covariance Σ, which is then cut to its largest factors.

    With P = (Σ + 1/h)⁻¹ and α = P z / h for each customer, the score is Σ (ααᵀ − P) / 2.
    """
    arms, loadings, own = len(tastes.loadings), tastes.loadings[:, :-1], tastes.loadings[0, -1]
    customer = np.cumsum(np.diff(whose[:, 1], prepend=-1) != 0) - 1
    stride = customer[-1] * arms // _MOST_CELLS + 1
    kept = np.flatnonzero(customer % stride == 0)
    h, z = np.zeros((2, customer[-1] // stride + 1, arms))
    cells = customer[kept] // stride, whose[kept, 2]
    h[cells], z[cells] = tastes.pairs[whose[kept, 3]].T
    d, e = h / (1 + own * h), z / (1 + own * h)
    through = d[:, :, None] * loadings
    back = through @ np.linalg.inv(np.eye(FACTORS) + loadings.T @ through)
    alpha = e - (back @ (e @ loadings)[:, :, None])[..., 0]
    diagonal = d - (back * through).sum(axis=2)
    lead, prior = (unit**2 * PRIORS.taste_sd**2) ** -2, prior_loadings(1, unit)[0]
    each, weight = (alpha**2 - diagonal).sum(), (diagonal**2).sum()
    overall = d.sum(axis=1) - (back.sum(axis=1) * through.sum(axis=1)).sum(axis=1)
    # What all arms share, and what each has alone, are two parameters with a prior.
    common = (loadings.sum(axis=0) @ loadings.sum(axis=0) - (loadings**2).sum()) / max(
        arms**2 - arms, 1
    )
    alone = variances_of(tastes.loadings).mean() - common
    information = np.array([[(overall**2).sum(), weight], [weight, weight]]) / 2 + lead * np.eye(2)
    scores = np.array([(alpha.sum(axis=1) ** 2 - overall).sum(), each]) / 2
    scores += lead * (np.array([prior[0] ** 2 - common, prior[-1] - alone]))
    limit = unit**2 + alone
    common, alone = np.array([common, alone]) + np.linalg.solve(information, scores).clip(
        -alone / 2, limit
    )
    new = np.zeros_like(tastes.loadings)
    new[:, 0], new[:, -1] = math.sqrt(max(common, 0)), min(max(alone, 1e-3 * unit**2), 25 * unit**2)
    if not 2 < arms <= _MOST_PAIRED_ARMS:
        return new
    # Each pair of arms departs from that, as far as its own evidence bears out.
    score = alpha.T @ alpha - np.diag(d.sum(axis=0)) + np.tensordot(back, through, ((0, 2), (0, 2)))
    weights = diagonal.T @ diagonal * (1 - np.eye(arms) / 2)
    plain, old = common + new[0, -1] * np.eye(arms), loadings @ loadings.T + own * np.eye(arms)
    moves = (score * (1 - np.eye(arms) / 2) + weights * (old - plain)) / (weights + lead)
    sizes, axes = np.linalg.eigh(plain + moves.clip(-limit, limit))
    count = min(FACTORS, arms - 1)
    new[:, -1] = own = max(sizes[:-count].mean(), new[0, -1] / 4)
    new[:, :count] = axes[:, -count:] * np.sqrt((sizes[-count:] - own).clip(0))
    return new


@separate
def _write_tastes(tastes: Tastes, pairs: Integers, out: Floats) -> None:
    begin_customer(tastes)
    for arm in range(len(pairs)):
        if pairs[arm] >= 0:
            add_pair(tastes, arm, pairs[arm], 1.0)
    for arm in range(len(pairs)):
        out[0, arm], out[1, arm] = taste_for(tastes, arm, pairs[arm])


def tastes_of(tastes: Tastes, pairs: Integers) -> Floats:
    """The means and the variances of a customer who has these pairs, by arm."""
    out = np.empty((2, len(pairs)))
    link(_write_tastes, tastes, pairs, out)(tastes, pairs, out)
    return out
