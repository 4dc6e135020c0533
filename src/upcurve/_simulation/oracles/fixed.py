"""The best fixed allocation of one kind of case: floors for all, and the rest to one leader.

Where no curve falls, an arm's total is convex in its share, so nothing beats a single leader.
"""

from collections.abc import Sequence

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._simulation.oracles.problem import Problem, arms_totals
from upcurve.curves._packed import CODE, FIRST, PLATEAU, START, TABLE


def shares_for(problem: Problem, ranking: Sequence[int] | Integers) -> Floats:
    """The fair linear programme's solution (Tang et al., EC.11), for the best arms in order.

    Under caps the ranking holds every arm, and each takes what those before it cannot.
    """
    shares = problem.floors.copy()
    for arm, floor in zip(ranking, problem.rank_floors, strict=False):
        shares[arm] = max(shares[arm], floor)
    if not problem.capped:
        shares[ranking[0]] += 1 - shares.sum()
        return shares
    room = (problem.caps - shares)[ranking]
    shares[ranking] += np.clip(1 - shares.sum() - (room.cumsum() - room), 0, room)
    return shares


def flat_values(problem: Problem) -> Floats:
    """Each arm's value for each case type, where no curve changes."""
    rows, tables = problem.curves
    means = rows[:, PLATEAU].copy()
    for curve in np.flatnonzero(rows[:, CODE] == TABLE):
        start = rows[curve, START]
        means[curve] = start + (means[curve] - start) * tables[int(rows[curve, FIRST]), 0]
    return problem.sign * means.reshape(-1, problem.arms) + problem.bonus


def best_first(values: Floats) -> Integers:
    return np.argsort(-values, kind="stable")


def best_flat(problem: Problem) -> tuple[Floats, Integers]:
    """The totals and the ranking."""
    values = flat_values(problem)[0]
    ranking = best_first(values)
    rate = float(shares_for(problem, ranking) @ values)
    return problem.checkpoints.astype(np.float64) * rate, ranking


def best_single_arm(problem: Problem) -> Floats:
    alone = arms_totals(problem, np.ones((problem.arms, 1, 1)))
    return np.asarray(np.max([earned.max(axis=(0, 1)) for earned in alone], axis=0))


def leader_gets_most(problem: Problem) -> bool:
    """Whether no lower rank's floor is above the leader's share, which would tempt an oracle."""
    lower, left = _lower_ranks(problem)
    most = max([*problem.rank_floors[:1], problem.floors.min() + left])
    return bool(all(floor <= most for floor in lower))


def _lower_ranks(problem: Problem) -> tuple[list[float], float]:
    """The least shares of the ranks below the leader, and the least that is left over."""
    lowest = problem.floors.min()
    lower = [max(floor, lowest) for floor in problem.rank_floors[1 : problem.arms]]
    return lower, max(1 - problem.floors.sum() - sum(floor - lowest for floor in lower), 0.0)


def best_fair(problem: Problem) -> tuple[Floats, Integers]:
    """The totals, and the ranking at the horizon.

    An arm's worth at a rank is what it would earn from that rank's extra share, so the second
    best may be a quick starter. Below the leader the extra is counted from the lowest floor, so
    that a poor arm's own floor cannot stand in for a rank's.
    """
    lowest = problem.floors.min()
    lower, left = _lower_ranks(problem)
    # Arms' own floors may cover the lower ranks', and then the leader gets those too.
    extra = max([left, *(floor - lowest for floor in lower)])
    shares = np.array([[own, lowest, own + extra, *lower] for own in problem.floors])
    gains = np.vstack(
        [
            np.hstack([earned[:, 2:3] - earned[:, :1], earned[:, 3:] - earned[:, 1:2]])
            for earned in arms_totals(problem, shares[:, :, None])
        ]
    ).T
    rankings = _rank_by_rank(gains)
    best = _ranked_totals(problem, rankings)
    # Filling all ranks at once can do better, but would put the best arm where the most is.
    if lower and leader_gets_most(problem) and lower == sorted(lower, reverse=True):
        from scipy.optimize import linear_sum_assignment

        others = np.array([linear_sum_assignment(gain, maximize=True)[1] for gain in gains])
        rival = _ranked_totals(problem, others)
        if rival[-1] > best[-1] + 1e-12 * abs(best[-1]):
            rankings = others
        best = np.maximum(best, rival)
    return best, rankings[-1]


def _rank_by_rank(gains: Floats) -> Integers:
    """For each checkpoint, give each rank in turn to the best of the arms that are left."""
    rankings = np.empty(gains.shape[:2], np.int64)
    for rank in range(gains.shape[1]):
        # A rank that brings no extra share goes by the worth as leader.
        worth = gains[:, rank if gains[:, rank].any() else 0].copy()
        np.put_along_axis(worth, rankings[:, :rank], -np.inf, axis=1)
        rankings[:, rank] = worth.argmax(axis=1)
    return rankings


def _ranked_totals(problem: Problem, rankings: Integers) -> Floats:
    distinct, which = np.unique(rankings, axis=0, return_inverse=True)
    shares = np.array([shares_for(problem, ranking) for ranking in distinct])[which.ravel()].T
    earned = arms_totals(problem, shares[:, None])
    return np.asarray(np.sum([some.sum(axis=(0, 1)) for some in earned], axis=0))
