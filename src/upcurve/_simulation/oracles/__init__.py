"""What regret is measured against: the best total for each checkpoint taken as the horizon."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._errors import InputError
from upcurve._simulation.oracles import coupled, dynamic, fixed
from upcurve._simulation.oracles.problem import Oracle, Problem, directions

__all__ = ["Choice", "Oracle", "Problem", "solve"]

Choice = Literal["best-arm", "dynamic"]


def solve(problem: Problem, choice: Choice | None) -> Callable[[int], Oracle]:
    """The oracle of a trial, from the key by which the trial draws its case types."""
    rises, falls = directions(problem)
    flat, typed = not (rises.any() or falls.any()), len(problem.case_shares) > 1
    if choice == "dynamic" and (problem.floored or typed):
        raise InputError(
            'oracle="dynamic" takes neither floors nor case types; leave it out to measure '
            "against the best fixed allocation"
        )
    if typed:
        return _by_case_type(problem, flat)
    linked = problem.shares_experience and not flat
    # Noise in a measured curve goes both ways, and an oracle should not profit from it.
    tiring = falls.any() and not (rises & falls).any()
    if choice == "dynamic" or (choice is None and (linked or tiring) and not problem.floored):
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
    free = problem.without_floors()
    alone = fixed.best_flat(free)[0] if flat else fixed.best_single_arm(free)
    if not problem.floored:
        return Oracle("the best single arm", alone, alone)
    totals, ranking = (
        _fair_linked(problem) if linked else (fixed.best_flat if flat else fixed.best_fair)(problem)
    )
    name = "the best fixed fair allocation" + ("" if convex and not linked else " with one leader")
    # Spreading cases can beat any single arm, and would be allowed without floors too.
    unfair = np.maximum(alone, totals)
    return Oracle(name, totals, unfair, tuple(ranking[: len(problem.rank_floors)].tolist()))


def _fair_linked(problem: Problem) -> tuple[Floats, Integers]:
    plan = coupled.plan(problem, flat=False)
    totals = [coupled.expected_totals(problem, allocation) for allocation in plan.allocations]
    return np.max(totals, axis=0), plan.leaders_first


def _by_case_type(problem: Problem, flat: bool) -> Callable[[int], Oracle]:
    free = problem.without_floors()
    plan = coupled.plan(problem, flat)
    free_plan = coupled.plan(free, flat) if problem.floored else plan
    name = f"the best fixed {'fair allocation' if problem.floored else 'arm'} for each case type"

    def oracle(key: int) -> Oracle:
        totals = coupled.realised_totals(problem, plan, key)
        unfair = coupled.realised_totals(free, free_plan, key) if problem.floored else totals
        return Oracle(name, totals, np.maximum(unfair, totals))

    return oracle
