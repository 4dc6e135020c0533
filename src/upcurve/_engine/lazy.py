"""Lazy indices: the full scan's choice, from a few evaluations.

A resting arm's index depends on one number that all arms share, the level (log t, for UCB). It is
monotone or convex in that level, so its values at the two ends of a window bound it inside. The
bounds sit in a max-tree. The incumbent, which changes with every pull, stays out of the tree and is
computed exactly; only rivals whose bound reaches the best value so far are opened. A bound carries
its arm's number in its last bits, so a branch names its best arm without a descent.
"""

import math
from typing import Any

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile import hooks
from upcurve._compile.decorators import kernel, routine, shared
from upcurve._engine.protocol import Ask, Bounds, Rules, Tally
from upcurve._engine.selection import ranked
from upcurve._limits import MAX_ARMS

# Entries of `Bounds.window` and of `Bounds.marks`.
_LOW, _HIGH, _SPAN = range(3)
_INCUMBENT, _STALE_COUNT, _WASTED = range(3)
# Rounding can bend a monotone index by a few digits, and the arm's number moves a bound by 3e-11.
_RELATIVE_SLACK, _ABSOLUTE_SLACK = 2e-10, 1e-12
_ARM_BITS = (1 << MAX_ARMS.bit_length()) - 1
# Opening an arm costs about as much as bounding this many in a row.
_OPENING_COST = 4
_HUGE, _UNBOUNDED = 1e300, 1e308
# Unsigned positions spare Numba its test for negative indices.
_ONE = np.uint64(1)
_LEAST_SPAN, _FIRST_SPAN, _GREATEST_SPAN = 1e-12, 1e-3, 0.05


def new_bounds(arms: int) -> Bounds:
    leaves = 1 << max(arms - 1, 1).bit_length()
    return Bounds(
        tree=np.full(2 * leaves, -math.inf),
        window=np.array([math.nan, math.nan, _FIRST_SPAN]),
        marks=np.zeros(3, np.int64),
        stale=np.zeros(leaves + 1, np.int64),
    )


@kernel
def touch(bounds: Bounds, arm: int) -> None:
    """Note that an arm's record has changed."""
    if arm != bounds.marks[_INCUMBENT]:
        count = bounds.marks[_STALE_COUNT]
        if count < len(bounds.stale):
            bounds.stale[count] = arm
            bounds.marks[_STALE_COUNT] = count + 1
        else:
            bounds.window[_LOW] = math.nan


@kernel
def _naming(bound: float, arm: int) -> float:
    bits = np.float64(bound).view(np.int64)
    return float(np.int64(bits & ~_ARM_BITS | arm).view(np.float64))


@kernel
def _arm_named(bound: float) -> int:
    return int(np.float64(bound).view(np.int64) & _ARM_BITS)


@kernel
def _set_leaf(tree: Floats, arm: int, bound: float) -> None:
    node = np.uint64(len(tree) // 2 + arm)
    while node:
        tree[node] = bound
        sibling = tree[node ^ _ONE]
        bound = sibling if sibling > bound else bound
        node >>= _ONE


@routine
def _fill_branches(tree: Floats) -> None:
    width = len(tree) // 4
    while width:
        above, below = tree[width:], tree[2 * width :]
        for node in range(width):
            left, right = below[2 * node], below[2 * node + 1]
            above[node] = left if left > right else right
        width //= 2


@kernel
def promote(bounds: Bounds, arm: int) -> None:
    """Make the arm that has just been given a case the incumbent."""
    former = bounds.marks[_INCUMBENT]
    if arm != former:
        bounds.marks[_INCUMBENT] = arm
        _set_leaf(bounds.tree, arm, -math.inf)
        touch(bounds, former)


@shared
def _exact(state: Any, tally: Tally, rules: Rules, arm: int, level: float) -> float:
    value = hooks.index(state, 0, arm, level)
    return ranked(value, rules.bonus[arm], tally.pulls[arm], rules.warm_up)


@shared
def _bound(state: Any, tally: Tally, rules: Rules, start: float, end: float, arm: int) -> float:
    low = _exact(state, tally, rules, arm, start)
    high = _exact(state, tally, rules, arm, end)
    bound = max(low, high, -_HUGE)
    # Until it has an outcome of its own, an arm may borrow from the others.
    borrows = (tally.pulls[arm] > 0) & (tally.outcomes[arm] == 0)
    unknown = borrows | math.isnan(low) | math.isnan(high)
    bound += abs(bound) * _RELATIVE_SLACK + _ABSOLUTE_SLACK
    return _naming(_UNBOUNDED if unknown else min(bound, _UNBOUNDED), arm)


@shared(inline=False)
def _start_window(state: Any, tally: Tally, rules: Rules, bounds: Bounds, level: float) -> None:
    """Bound every arm afresh, over a window sized to balance this work with needless opening."""
    tree, window, marks = bounds.tree, bounds.window, bounds.marks
    arms, leaves = len(tally.pulls), len(tree) // 2
    span = window[_SPAN] * (0.7 if marks[_WASTED] > arms // _OPENING_COST else 1.2)
    window[_SPAN] = min(max(span, _LEAST_SPAN), _GREATEST_SPAN)
    window[_LOW], window[_HIGH] = level, level + abs(level) * window[_SPAN]
    marks[_STALE_COUNT] = marks[_WASTED] = 0
    below, low, high = tree[leaves:], window[_LOW], window[_HIGH]
    for arm in range(arms):
        below[arm] = _bound(state, tally, rules, low, high, arm)
    below[marks[_INCUMBENT]] = -math.inf
    _fill_branches(tree)


def leaders(
    state: Any, tally: Tally, rules: Rules, bounds: Bounds, ask: Ask, tied: Integers
) -> int:
    """Put the best eligible arms in `tied` and count them; 0 if an index is NaN."""
    tree, window, marks = bounds.tree, bounds.window, bounds.marks
    arms, leaves = len(tally.pulls), len(tree) // 2
    level = hooks.level(state, ask)
    if not window[_LOW] <= level <= window[_HIGH] or marks[_WASTED] > 4 * arms:
        _start_window(state, tally, rules, bounds, level)
    incumbent = marks[_INCUMBENT]
    while marks[_STALE_COUNT]:
        marks[_STALE_COUNT] -= 1
        arm = bounds.stale[marks[_STALE_COUNT]]
        if arm != incumbent:
            _set_leaf(tree, arm, _bound(state, tally, rules, window[_LOW], window[_HIGH], arm))

    best, count = -math.inf, 0
    if ask.eligible[incumbent]:
        best, count, tied[0] = _exact(state, tally, rules, incumbent, level), 1, incumbent
        if best > tree[1]:
            return 1
    # The list of stale arms is empty now, and serves as the stack of branches to search.
    branches, waiting, opened = bounds.stale, 1, 0
    branches[0] = 1
    while waiting:
        waiting -= 1
        top = np.uint64(branches[waiting])
        if not tree[top] >= best or tree[top] == -math.inf:
            continue
        arm = _arm_named(tree[top])
        node = np.uint64(leaves + arm)
        if ask.eligible[arm]:
            value = _exact(state, tally, rules, arm, level)
            opened += 1
            if value > best or math.isnan(value):
                best, count = value, 0
            if value == best:
                tied[count] = arm
                count += 1
        while node != top:
            branches[waiting] = node ^ _ONE
            waiting += tree[node ^ _ONE] >= best
            node >>= _ONE
    if math.isnan(best):
        return 0
    marks[_WASTED] += max(opened - count, 0)
    return count
