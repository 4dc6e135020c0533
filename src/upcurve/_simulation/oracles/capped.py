"""The best fixed allocation under caps, where arms change with practice."""

from collections.abc import Iterator

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._simulation.oracles import coupled, fixed
from upcurve._simulation.oracles.problem import Problem, totals

_ROUNDING = 1e-9
# The most ways of filling caps, times arms, that `best_corner` holds for every checkpoint.
_MOST_CORNERS = 100_000
# The search's budget, in steps of a compiled sum: a few seconds.
_SEARCH_STEPS = 300_000_000


def best_corner(problem: Problem) -> Floats | None:
    """The best totals with each arm but one at its floor or its cap; None for too many ways.

    This is for one case type, without shared experience or floors by rank. Where no curve falls
    the total is convex in the shares, so no other allocation does better. Of the arms with equal
    room between floor and cap, those that gain most are filled: only their number is in question.
    """
    left = max(1 - problem.floors.sum(), 0.0)
    room = np.minimum(problem.caps - problem.floors, left)
    rooms, group = np.unique(room.round(14), return_inverse=True)
    filled = _ways_to_fill(rooms, np.bincount(group), left)
    if filled is None or len(filled) * problem.arms > _MOST_CORNERS:
        return None
    remainders = left - filled @ rooms
    shares = problem.floors[:, None] + np.c_[np.zeros_like(room), room]
    base, gains = (
        np.zeros(len(problem.checkpoints)),
        np.empty((len(room), len(problem.checkpoints))),
    )
    for arm in range(problem.arms):
        at_floor, at_cap = totals(problem, arm, np.outer(shares[arm], problem.checkpoints))
        base, gains[arm] = base + at_floor, at_cap - at_floor

    # Each way's gain from its filled arms, and from the arm that would be filled next in a group.
    gained, best = np.zeros((len(filled), len(base))), np.full(len(base), -np.inf)
    next_gains = []
    for number, counts in enumerate(filled.T):
        ranked = -np.sort(-gains[group == number], axis=0)
        gained += np.vstack([np.zeros_like(base), ranked.cumsum(axis=0)])[counts]
        next_gains.append(np.vstack([ranked, np.full_like(base, -np.inf)])[counts])
    for arm in range(problem.arms):
        ways = remainders <= room[arm] + _ROUNDING
        if ways.any():
            own = problem.floors[arm] + np.r_[0, remainders[ways]]
            earned = totals(problem, arm, np.outer(own, problem.checkpoints))
            # If the arm that takes the remainder was one of the filled, the next replaces it.
            lost = np.maximum(gains[arm] - next_gains[group[arm]][ways], 0)
            best = np.maximum(best, (gained[ways] + earned[1:] - earned[0] - lost).max(axis=0))
    return np.asarray(base + best)


def _ways_to_fill(rooms: Floats, sizes: Integers, left: float) -> Integers | None:
    """How many arms of each room are at their cap, where one more arm could take the rest."""
    ways = np.zeros((1, 0), np.int64)
    for number, (room, size) in enumerate(zip(rooms, sizes, strict=True)):
        counts = np.arange(size + 1 if room > 0 else 1)
        rest = left - (ways @ rooms[:number])[:, None] - counts * room
        later = sizes[number + 1 :] @ rooms[number + 1 :]
        way, count = np.nonzero((rest >= -_ROUNDING) & (rest <= later + rooms[-1] + _ROUNDING))
        if len(way) * (number + 1) > 10 * _MOST_CORNERS:
            return None
        ways = np.c_[ways[way], count]
    return ways


def search(problem: Problem) -> coupled.Allocations:
    """Improve on the best leaders without caps, one exchange of arms at a time.

    An allocation fills the arms of each case type in some order. The result keeps the floors and
    the caps, but a better one may exist.
    """
    uncapped = problem.without_caps()
    orders = coupled.orders_by_worth(problem)
    if len(orders) == 1 and not problem.shares_experience:
        orders = [coupled.led_by(fixed.best_fair(uncapped)[1], orders[0])]
        starts = [orders]
    else:
        leaders = np.unique(coupled.best_leaders(uncapped, orders), axis=0)
        starts = [list(map(coupled.led_by, row[:, None], orders)) for row in leaders]
    tried = _Tried(problem)
    for rankings in (orders, *starts):
        tried.add(rankings)
    # Otherwise the search would put the best arm at a lower rank, for the sake of its floor.
    if fixed.leader_gets_most(uncapped):
        for point in reversed(range(len(problem.checkpoints))):
            while tried.steps < _SEARCH_STEPS and tried.best[point] not in tried.explored:
                tried.explored.add(current := int(tried.best[point]))
                for rankings in _exchanges(problem, tried.rankings[current], orders):
                    tried.add(rankings)
                    if tried.steps >= _SEARCH_STEPS:
                        break
    kept, chosen = np.unique(tried.best, return_inverse=True)
    allocations = [_allocation(problem, tried.rankings[number]) for number in kept]
    return coupled.Allocations(allocations, chosen, tried.rankings[tried.best[-1]][0])


class _Tried:
    """The rankings that were best at some checkpoint when they were tried."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.steps = problem, 0
        self.rankings: list[list[Integers]] = []
        self.explored: set[int] = set()
        self.best = np.zeros(len(problem.checkpoints), np.int64)
        self._totals = np.full(len(problem.checkpoints), -np.inf)

    def add(self, rankings: list[Integers]) -> None:
        problem = self.problem
        problem.pause()
        allocation = _allocation(problem, rankings)
        earned = coupled.expected_totals(problem, allocation)
        self.steps += len(rankings) * int(problem.checkpoints[-1])
        self.steps += coupled.CALL * (int(np.count_nonzero(allocation)) + problem.arms // 10)
        better = earned - 1e-12 * np.abs(earned) > self._totals
        if better.any():
            self.best[better], self._totals[better] = len(self.rankings), earned[better]
            self.rankings.append(rankings)


def _allocation(problem: Problem, rankings: list[Integers]) -> Floats:
    return np.array([fixed.shares_for(problem, ranking) for ranking in rankings])


def _exchanges(
    problem: Problem, rankings: list[Integers], orders: list[Integers]
) -> Iterator[list[Integers]]:
    """Each way to exchange a leading arm with a later one, for one case type or for all."""
    leading = [_leading(problem, ranking) for ranking in rankings]
    kinds = range(len(rankings))
    for arm in np.unique(np.concatenate(leading)):
        for other in np.delete(np.arange(problem.arms), arm):
            swap = np.arange(problem.arms)
            swap[[arm, other]] = other, arm
            changed = [coupled.led_by(swap[leading[kind]], orders[kind]) for kind in kinds]
            for kind in kinds:
                if arm in leading[kind]:
                    yield [*rankings[:kind], changed[kind], *rankings[kind + 1 :]]
            if len(kinds) > 1:
                yield changed


def _leading(problem: Problem, ranking: Integers) -> Integers:
    """The arms up to the first that is short of its cap."""
    full = (fixed.shares_for(problem, ranking) >= problem.caps - _ROUNDING)[ranking]
    return ranking[: np.cumprod(full).sum() + 1]
