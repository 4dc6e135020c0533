"""Matching a batch of cases to arms' places, so that their scores add up to the most.

SciPy solves the assignment exactly, in time that grows as the cube of the cases. A large batch
therefore starts from any assignment that fits. Then random blocks of it are solved exactly, each
among its own places and some that are free, so the time grows in step with the cases.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from upcurve._arrays import Booleans, Floats, Integers

_BLOCK, _MOST_PAIRS, _PASSES = 512, 4_000_000, 4
# The engine ranks untried arms above this.
_UNTRIED = 1e200


class Places(NamedTuple):
    """By arm."""

    least: Integers
    most: Integers


class NoRoomError(Exception):
    """These rows cannot all have a place."""

    def __init__(self, rows: Integers, arms: Integers) -> None:
        self.rows, self.arms = rows, arms


def places_within(
    capacity: Integers, floors: Floats, caps: Floats, eligible: Booleans, rng: np.random.Generator
) -> Places:
    """A floor is a share of the rows that an arm could take, and a cap one of all.

    Both are rounded up or down at random, so that they hold on average in small batches too.
    Caps give way by as many places as the rows need, as they do for a single case.
    """
    luck = rng.random()

    def rounded(cases: Floats) -> Integers:
        return np.asarray(np.diff(np.floor(np.append(0, np.cumsum(cases)) + luck + 1e-9)), np.int64)

    most = np.minimum(capacity, rounded(caps * len(eligible)))
    if most.sum() < len(eligible):
        most = np.minimum(capacity, np.ceil(caps * len(eligible) - 1e-9).astype(np.int64))
    while (most < capacity).any():
        try:
            _any_that_fits(eligible, most, rng)
            break
        except NoRoomError as error:
            spare, short = (capacity - most)[error.arms], len(error.rows) - most[error.arms].sum()
            if spare.sum() < short:
                raise
            most[error.arms] += rng.multivariate_hypergeometric(spare, short)
    return Places(np.minimum(rounded(floors * eligible.sum(axis=0)), most), most)


def with_rank_floors(floors: Floats, by_rank: Floats, scores: Floats, eligible: Booleans) -> Floats:
    """Over a batch, arms rank by their mean score."""
    counts = eligible.sum(axis=0)
    means = np.where(eligible, scores.clip(-_UNTRIED, _UNTRIED), 0).sum(axis=0) / counts.clip(1)
    best = np.argsort(np.where(counts, -means, np.inf), kind="stable")[: len(by_rank)]
    floors = floors.copy()
    floors[best] = np.maximum(floors[best], by_rank[: len(best)])
    return floors


def as_scores(weights: Floats, rng: np.random.Generator) -> Floats:
    """Scores under which each arm is the best as often as its weight says."""
    are_weights = weights < _UNTRIED
    return np.where(
        are_weights, np.log(weights.clip(1e-30)) + rng.gumbel(size=weights.shape), weights
    )


def match(
    scores: Floats | None, eligible: Booleans, places: Places, rng: np.random.Generator
) -> Integers:
    """Each row's arm. With no `scores`, every place is as likely as any other."""
    count, arms = eligible.shape
    places = Places(places.least, np.minimum(places.most, eligible.sum(axis=0)))
    chosen, size = _any_that_fits(eligible, places.most, rng), _BLOCK
    while (
        size > 16
        and size * np.minimum(places.most * 3 * size / count + 1, size).sum() > _MOST_PAIRS
    ):
        size //= 2
    is_untried = np.zeros(arms, bool)
    if scores is not None:
        is_untried[:] = ((scores > _UNTRIED) & eligible).any(axis=0)
        scores = _scaled(scores, eligible)
    # An untried arm is owed one case, as it would be one by one.
    least = np.minimum(np.maximum(places.least, is_untried), places.most)
    for _ in range(1 if count <= size else _PASSES):
        for rows in np.array_split(rng.permutation(count), -(-count // size)):
            held = np.bincount(chosen[rows], minlength=arms)
            others = np.bincount(chosen, minlength=arms) - held
            free = np.ceil((places.most - others - held) * min(2 * len(rows) / count, 1))
            offered = np.minimum(held + free.astype(np.int64), len(rows))
            arm = np.repeat(np.arange(arms), offered)
            place = np.arange(len(arm)) - (np.cumsum(offered) - offered)[arm]
            gains = rng.random((len(rows), len(arm)))
            if scores is not None:
                # Ties go at random. A place that is owed outweighs any gain in scores.
                gains = scores[rows][:, arm] + 1e-9 * gains
            gains += (place < (least - others)[arm]) * 2.0 * len(rows)
            gains[~eligible[rows][:, arm]] = -np.inf
            chosen[rows] = arm[linear_sum_assignment(gains, maximize=True)[1]]
    return chosen


def _scaled(scores: Floats, eligible: Booleans) -> Floats:
    """From −1 to 0. Past its first case, an untried arm ties with each row's best."""
    is_known = eligible & (np.abs(scores) < _UNTRIED)
    best = np.max(scores, axis=1, where=is_known, initial=-_UNTRIED, keepdims=True)
    gaps = np.where(is_known, scores - best, 0)
    return np.where(scores <= -_UNTRIED, -1, gaps / (-gaps.min() or 1))


def _any_that_fits(eligible: Booleans, most: Integers, rng: np.random.Generator) -> Integers:
    """A maximum flow from the kinds of row, through the arms, to their places."""
    packed = np.packbits(eligible, axis=1)
    rows = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, firsts, kind, counts = np.unique(rows, True, True, True)
    kinds, arms = len(firsts), eligible.shape[1]
    one, arm = np.nonzero(eligible[firsts])
    source, sink = kinds + arms, kinds + arms + 1
    # Older SciPy takes only 32-bit indices here.
    tails = np.r_[np.full(kinds, source), one, kinds + np.arange(arms)].astype(np.int32)
    heads = np.r_[:kinds, kinds + arm, np.full(arms, sink)].astype(np.int32)
    # Each arm's share of the rows is tried first, as that leaves the least to improve.
    fair = np.ceil(most * min(len(rows) / max(most.sum(), 1), 1))
    for room in fair, most:
        sizes = np.r_[counts, counts[one], room].astype(np.int32)
        found = maximum_flow(csr_array((sizes, (tails, heads)), (sink + 1, sink + 1)), source, sink)
        flow = found.flow[:kinds, kinds:source].tocoo()
        if found.flow_value == len(rows):
            chosen, order = np.empty(len(rows), np.int64), rng.permutation(len(rows))
            chosen[order[np.argsort(kind[order], kind="stable")]] = np.repeat(
                flow.col, flow.data.astype(np.int64)
            )
            return chosen
    # Those left out, and all who hold places that they could take, are too many for those places.
    is_short = np.bincount(flow.row, flow.data, kinds) < counts
    while True:
        wanted = np.asarray(eligible[firsts[is_short]].any(axis=0))
        holders = flow.row[wanted[flow.col] & (flow.data > 0)]
        if is_short[holders].all():
            raise NoRoomError(np.flatnonzero(is_short[kind]), np.flatnonzero(wanted))
        is_short[holders] = True
