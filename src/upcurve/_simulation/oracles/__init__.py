"""What regret is measured against: the best total for each checkpoint taken as the horizon."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._errors import InputError
from upcurve._simulation.oracles import capped, coupled, dynamic, fixed
from upcurve._simulation.oracles.problem import Oracle, Problem, directions

__all__ = ["Choice", "Oracle", "Problem", "solve"]

Choice = Literal["best-arm", "dynamic"]

_SEARCHED = " that a local search found"


def solve(problem: Problem, choice: Choice | None) -> Callable[[int], Oracle]:
    """The oracle of a trial, from the key by which the trial draws its case types."""
    rises, falls = directions(problem)
    flat, typed = not (rises.any() or falls.any()), len(problem.case_shares) > 1
    if choice == "dynamic" and (problem.limited or typed):
        raise InputError(
            'oracle="dynamic" takes neither floors nor case types, nor caps; leave it out to '
            "measure against the best fixed allocation"
        )
    if typed:
        return _by_case_type(problem, flat)
    linked = problem.shares_experience and not flat
    # Noise in a measured curve goes both ways, and an oracle should not profit from it.
    tiring = falls.any() and not (rises & falls).any()
    if choice == "dynamic" or (choice is None and (linked or tiring) and not problem.limited):
        totals = (
            dynamic.best_shared(problem)
            if linked
            else dynamic.best_independent(problem, rises, falls)
        )
        oracle = Oracle("the best sequence of arms (dynamic programming)", totals, totals)
    else:
        oracle = _fixed(problem, flat, linked, convex=not falls.any())
    return lambda _: oracle


def _fixed(problem: Problem, flat: bool, linked: bool, convex: bool) -> Oracle:
    free = problem.without_limits()
    alone = fixed.best_flat(free)[0] if flat else fixed.best_single_arm(free)
    if not problem.limited:
        return Oracle("the best single arm", alone, alone)
    name = _allocation_name(problem)
    if flat:
        totals, ranking = fixed.best_flat(problem)
    elif not problem.capped:
        totals, ranking = (
            _best_of(problem, coupled.plan(problem, flat)) if linked else fixed.best_fair(problem)
        )
        name += "" if convex and not linked else " with one leader"
    elif linked or problem.rank_floors or (corner := capped.best_corner(problem)) is None:
        totals, ranking = _best_of(problem, capped.search(problem))
        name += _SEARCHED
    else:
        totals, ranking = corner, np.empty(0, np.int64)
        name += "" if convex else " that fills arms in turn"
    # Spreading cases can beat any single arm, and would be allowed without limits too.
    unlimited = np.maximum(alone, totals)
    return Oracle(name, totals, unlimited, tuple(ranking[: len(problem.rank_floors)].tolist()))


def _allocation_name(problem: Problem) -> str:
    fair, within = "fair " * problem.floored, " within the caps" * problem.capped
    return f"the best fixed {fair}allocation{within}"


def _best_of(problem: Problem, plan: coupled.Allocations) -> tuple[Floats, Integers]:
    totals = [coupled.expected_totals(problem, allocation) for allocation in plan.allocations]
    return np.max(totals, axis=0), plan.leaders_first


def _by_case_type(problem: Problem, flat: bool) -> Callable[[int], Oracle]:
    free = problem.without_limits()
    searched = problem.capped and not flat
    plan = capped.search(problem) if searched else coupled.plan(problem, flat)
    free_plan = coupled.plan(free, flat) if problem.limited else plan
    best = _allocation_name(problem) if problem.limited else "the best fixed arm"
    name = f"{best} for each case type{_SEARCHED * searched}"

    def oracle(key: int) -> Oracle:
        totals = coupled.realised_totals(problem, plan, key)
        unlimited = coupled.realised_totals(free, free_plan, key) if problem.limited else totals
        return Oracle(name, totals, np.maximum(unlimited, totals))

    return oracle
