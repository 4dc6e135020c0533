"""The best sequence of arms, by dynamic programming (Tang et al., EC.5.1).

An arm's experience depends on how many cases each arm has had, and not on their order.
"""

import math

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.cache import entry
from upcurve._simulation.oracles.problem import BLOCK, Problem, check_size, totals
from upcurve.curves._packed import Packed, mean_at

_REMEDY = (
    'shorten the horizon, or measure against the best single arm with oracle="best-arm" '
    "(--oracle best-arm)"
)
# In steps of the shared search: what a total held in memory costs, and a comparison of two.
_HELD, _COMPARED = 10, 1 / 40


def best_independent(problem: Problem, rises: Booleans, falls: Booleans) -> Floats:
    """Split each horizon among arms that do not share experience.

    Of the arms that never fall at most one is worth using. Those that only fall give their best
    cases first. That leaves only the arms that do both to be tried at every split.
    """
    horizon, wavy = int(problem.checkpoints[-1]), np.flatnonzero(rises & falls)
    groups = int((~falls).any()) + int((falls & ~rises).any()) + len(wavy)
    splits = max(groups - 2, 0) * horizon**2 / 2 + len(problem.checkpoints) * horizon / 2
    check_size(
        problem.arms * horizon * _HELD + splits * _COMPARED,
        f"{problem.arms:,} arms over {horizon:,} decisions, with curves that fall,",
        _REMEDY,
    )
    cases = np.arange(horizon + 1.0)
    parts = [totals(problem, int(arm), cases) for arm in wavy]
    if not falls.all():
        parts.append(np.max([totals(problem, int(a), cases) for a in np.flatnonzero(~falls)], 0))
    if len(tiring := np.flatnonzero(falls & ~rises)):
        means = np.concatenate([np.diff(totals(problem, int(arm), cases)) for arm in tiring])
        best = np.sort(means)[::-1][:horizon]
        parts.append(np.concatenate([[0], np.cumsum(best, dtype=np.longdouble)]).astype(float))
    while len(parts) > 2:
        parts.append(_best_splits(problem, parts.pop(), parts.pop(), np.arange(horizon + 1)))
    if len(parts) == 1:
        return np.asarray(parts[0][problem.checkpoints])
    return _best_splits(problem, parts[0], parts[1], problem.checkpoints)


def _best_splits(problem: Problem, one: Floats, other: Floats, horizons: Integers) -> Floats:
    best, backwards = np.empty(len(horizons)), other[::-1].copy()
    for place, horizon in enumerate(horizons.tolist()):
        if place % 64 == 0:
            problem.pause()
        best[place] = (one[: horizon + 1] + backwards[-horizon - 1 :]).max()
    return best


def best_shared(problem: Problem) -> Floats:
    """Go through every way of dividing 1, 2, 3 and more cases among the arms."""
    arms, horizon = problem.arms, int(problem.checkpoints[-1])
    # The first test keeps the count itself from taking long.
    states = math.comb(horizon + arms, arms) if min(arms, horizon) < 40 else math.inf
    what = f"{arms:,} arms that share experience over {horizon:,} decisions"
    check_size(states * arms, what, _REMEDY)
    # ways[parts, cases] counts the ways to put fewer than `cases` cases into `parts` arms.
    ways = np.ones((arms, horizon + 2), np.int64)
    ways[:, 0] = 0
    for parts in range(1, arms):
        ways[parts] = np.cumsum(ways[parts - 1])
    best, values = np.zeros(horizon + 1), np.zeros(ways[-1, -1])
    world = problem.curves, problem.experience, problem.sharing, problem.sign, problem.bonus
    work = ways, values, np.zeros(arms + 1, np.int64), best
    advance, step = entry(_advance, *world, *work, 0, nogil=True), 0
    while step < horizon:
        problem.pause()
        step = advance(*world, *work, step)
    return np.asarray(best[problem.checkpoints])


def _advance(
    curves: Packed,
    experience: Floats,
    sharing: Floats,
    sign: float,
    bonus: Floats,
    ways: Integers,
    values: Floats,
    edges: Integers,
    best: Floats,
    step: int,
) -> int:
    """Carry `values`, the best total of each division of `step` cases, some steps further.

    Arm a has had edges[a + 1] − edges[a] cases. A division's place is the sum of ways[a, edges[a]],
    which is never below that of a division it can come from, so one array serves every step.
    """
    arms, done = len(experience), 0
    while step < len(best) - 1 and done < BLOCK:
        step += 1
        edges[1:] = step
        best[step], done = -math.inf, done + ways[arms - 1, step + 1] * arms
        for place in range(ways[arms - 1, step + 1] - 1, -1, -1):
            value, source = -math.inf, place
            for arm in range(arms - 1, -1, -1):
                if edges[arm + 1] > edges[arm]:
                    practice = experience[arm] - sharing[arm, arm]
                    for other in range(arms):
                        practice += (edges[other + 1] - edges[other]) * sharing[other, arm]
                    mean = mean_at(curves, arm, max(practice, 0.0))
                    value = max(value, values[source] + sign * mean + bonus[arm])
                if arm:
                    source -= ways[arm - 1, edges[arm]]
            values[place], best[step] = value, max(best[step], value)
            # The division just before this one.
            first = 1
            while first < arms - 1 and edges[first] == 0:
                first += 1
            edges[1 : first + 1] = edges[first] - 1
    return step
