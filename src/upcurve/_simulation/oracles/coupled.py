"""The best fixed allocation where the choices bear on each other: through case types that share an
arm's experience, or through floors together with shared experience.

Each case type has one leading arm. An allocation is an array of case types by arms.
"""

import itertools
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.cache import entry
from upcurve._engine.samplers import uniform
from upcurve._engine.selection import pick
from upcurve._engine.stream import Position, new_position, seek
from upcurve._simulation.oracles.fixed import best_first, flat_values, leader_gets_most, shares_for
from upcurve._simulation.oracles.problem import BLOCK, Problem, check_size, shape_totals, totals
from upcurve.curves._packed import PLATEAU, START, Packed, mean_at

# What one call from Python costs, in steps of a compiled sum.
CALL = 2_000


class Allocations(NamedTuple):
    allocations: list[Floats]
    chosen: Integers
    """The allocation that is best with each checkpoint as the horizon."""
    leaders_first: Integers
    """The ranking of the first case type at the horizon."""


def orders_by_worth(problem: Problem) -> list[Integers]:
    """For each case type, the arms by what each would earn if it had every case."""
    horizon, kinds = problem.checkpoints[-1:].astype(float), len(problem.case_shares)
    alone = np.array([totals(problem, curve, horizon) for curve in range(kinds * problem.arms)])
    return [best_first(values) for values in alone.reshape(kinds, -1)]


def best_leaders(problem: Problem, orders: list[Integers], flat: bool = False) -> Integers:
    """Each case type's leader, with each checkpoint as the horizon."""
    if flat or not leader_gets_most(problem):
        return np.tile([order[0] for order in orders], (len(problem.checkpoints), 1))
    if problem.shares_experience or any(problem.rank_floors[1:]):
        return _leaders_by_trial(problem, orders)
    return _leaders_by_subsets(problem)


def plan(problem: Problem, flat: bool) -> Allocations:
    """Under caps, only for flat curves."""
    orders = list(map(best_first, flat_values(problem))) if flat else orders_by_worth(problem)
    leaders = best_leaders(problem, orders, flat)
    distinct, chosen = np.unique(leaders, axis=0, return_inverse=True)
    allocations = [_allocation(problem, orders, row) for row in distinct]
    return Allocations(allocations, chosen.ravel(), led_by(leaders[-1, :1], orders[0]))


def led_by(leaders: Integers, order: Integers) -> Integers:
    return np.concatenate([leaders, order[~np.isin(order, leaders)]])


def _allocation(problem: Problem, orders: list[Integers], leaders: Integers) -> Floats:
    return np.array(
        [shares_for(problem, ranking) for ranking in map(led_by, leaders[:, None], orders)]
    )


def expected_totals(problem: Problem, allocation: Floats) -> Floats:
    """The totals if every arm got exactly its share of every case type."""
    flows = problem.case_shares[:, None] * allocation
    rates, earned = flows.sum(axis=0), np.zeros(len(problem.checkpoints))
    practice = rates @ problem.sharing if len(problem.sharing) else rates
    for kind, arm in np.argwhere(flows > 0):
        cases, gain = rates[arm] * problem.checkpoints, practice[arm] / rates[arm]
        total = totals(problem, kind * problem.arms + arm, cases, gain)
        earned += flows[kind, arm] / rates[arm] * total
    return earned


def _leaders_by_trial(problem: Problem, orders: list[Integers]) -> Integers:
    kinds, horizon = len(orders), int(problem.checkpoints[-1])
    calls = kinds * (problem.arms if problem.floored else 1)
    check_size(
        problem.arms**kinds * (kinds * horizon + calls * CALL),
        f"{problem.arms:,} arms and {kinds:,} case types over {horizon:,} decisions, with shared "
        "experience or floors for the second best,",
        "use fewer of them",
    )
    options = np.array(list(itertools.product(range(problem.arms), repeat=kinds)))
    earned = []
    for leaders in options:
        problem.pause()
        earned.append(expected_totals(problem, _allocation(problem, orders, leaders)))
    return np.asarray(options[np.argmax(earned, axis=0)])


def _leaders_by_subsets(problem: Problem) -> Integers:
    """An arm's total depends only on the set of case types that it leads, so deal the sets out."""
    kinds, points = len(problem.case_shares), len(problem.checkpoints)
    check_size(
        problem.arms * 3**kinds * points,
        f"{problem.arms:,} arms and {kinds:,} case types",
        "use fewer, or make the case types independent with as_segments()",
    )
    sets = np.arange(2**kinds)
    members = (sets[:, None] >> np.arange(kinds)) & 1
    best = np.full((len(sets), points), -np.inf)
    best[0] = 0
    taken = np.zeros((problem.arms, *best.shape), np.int32)
    for arm, floor in enumerate(problem.floors):
        problem.pause()
        flows = problem.case_shares * (floor + (1 - problem.floors.sum()) * members)
        earned, before = _totals_by_set(problem, arm, flows), best
        best = before + earned[0]
        for led in sets[1:]:
            rest = sets[sets & led == 0]
            offer, held = before[rest] + earned[led], best[rest | led]
            taken[arm, rest | led] = np.where(offer > held, led, taken[arm, rest | led])
            best[rest | led] = np.maximum(offer, held)
    leaders, left = np.zeros((points, kinds), np.int64), np.full(points, sets[-1])
    for arm in reversed(range(problem.arms)):
        given = taken[arm, left, np.arange(points)]
        leaders[members[given] == 1] = arm
        left ^= given
    return leaders


def _totals_by_set(problem: Problem, arm: int, flows: Floats) -> Floats:
    """`flows` has a row for each set: the arm's share of all cases, by case type."""
    rates, rows = flows.sum(axis=1), problem.curves.rows[arm :: problem.arms]
    cases = np.outer(rates, problem.checkpoints).astype(np.float64, copy=False)
    shapes = shape_totals(problem, arm, cases, problem.own_gain(arm))
    spans = flows @ (rows[:, PLATEAU] - rows[:, START]) / np.where(rates > 0, rates, 1)
    means = rows[0, START] * cases + spans[:, None] * shapes
    return np.asarray(problem.sign * means + problem.bonus[arm] * cases)


def realised_totals(problem: Problem, best: Allocations, case_type_key: int) -> Floats:
    """The plan's totals on the case types that a trial really meets."""
    earned = np.zeros(len(problem.checkpoints))
    for number, allocation in enumerate(best.allocations):
        points = np.flatnonzero(best.chosen == number)
        practice = allocation @ problem.sharing if len(problem.sharing) else allocation
        world = problem.curves, problem.case_shares, problem.sign, problem.bonus, case_type_key
        running = np.zeros(2)
        state = allocation, practice, problem.experience.copy(), running, new_position()
        follow, step = entry(_follow, *world, *state, 0, 0, nogil=True), 0
        for point in points:
            while step < problem.checkpoints[point]:
                problem.pause()
                end = min(int(problem.checkpoints[point]), step + 1 + BLOCK // problem.arms)
                follow(*world, *state, step, end)
                step = end
            earned[point] = running[0]
    return earned


def _follow(
    curves: Packed,
    case_shares: Floats,
    sign: float,
    bonus: Floats,
    key: int,
    allocation: Floats,
    practice: Floats,
    experience: Floats,
    running: Floats,
    position: Position,
    first: int,
    end: int,
) -> None:
    arms = len(experience)
    for step in range(first, end):
        seek(position, key, step)
        kind, term = pick(case_shares, uniform(position)), -running[1]
        for arm in range(arms):
            if allocation[kind, arm] > 0:
                mean = mean_at(curves, kind * arms + arm, experience[arm])
                term += allocation[kind, arm] * (sign * mean + bonus[arm])
            experience[arm] += practice[kind, arm]
        total = running[0] + term
        running[0], running[1] = total, (total - running[0]) - term
