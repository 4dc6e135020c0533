"""Each arm's probability where arms have caps as well as floors."""

import math

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._engine.protocol import Rules
from upcurve._engine.selection import find_best, give_floors

# Ten caps of 0.1 leave a hair of probability, which is no reason to give an eleventh arm any.
_ROUNDING = 1e-12


@routine(inner=True)
def _pour(
    left: float, arms: Integers, weights: Floats, evenly: bool, caps: Floats, chances: Floats
) -> float:
    """Share `left` among `arms`, evenly or by weight, up to their caps. Return what is over."""
    while left > _ROUNDING:
        total = 0.0
        for arm in arms:
            if chances[arm] < caps[arm]:
                total += 1.0 if evenly else weights[arm]
        if total == 0:
            break
        # Only arms that would overflow are filled, so that the others' shares stay in proportion.
        poured, filled = left, False
        for arm in arms:
            room = caps[arm] - chances[arm]
            if 0 < room <= poured * ((1.0 if evenly else weights[arm]) / total):
                chances[arm], left, filled = caps[arm], left - room, True
        if not filled:
            for arm in arms:
                if chances[arm] < caps[arm]:
                    chances[arm] += poured * ((1.0 if evenly else weights[arm]) / total)
            return 0.0
    return left


@kernel(inner=True)
def _sift(heap: Integers, size: int, node: int, values: Floats) -> None:
    arm, child = heap[node], 2 * node + 1
    while child < size:
        if child + 1 < size and values[heap[child + 1]] > values[heap[child]]:
            child += 1
        if values[heap[child]] <= values[arm]:
            break
        heap[node], node, child = heap[child], child, 2 * child + 1
    heap[node] = arm


@routine(inner=True)
def _pour_by_rank(
    left: float, arms: Integers, values: Floats, caps: Floats, chances: Floats
) -> float:
    """Fill the best of `arms` first, and those that tie evenly. Return what is over."""
    size = len(arms)
    for node in range(size // 2 - 1, -1, -1):
        _sift(arms, size, node, values)
    while size and left > _ROUNDING:
        best, end = values[arms[0]], size
        while size and not values[arms[0]] < best:
            size -= 1
            arms[0], arms[size] = arms[size], arms[0]
            _sift(arms, size, 0, values)
        left = _pour(left, arms[size:end], values, True, caps, chances)
    return left


@routine
def find_open_arms(eligible: Booleans, caps: Floats, open_arms: Booleans) -> bool:
    """Leave out the arms with a cap of 0, which a policy might wait for ever to try."""
    found = False
    for arm in range(len(caps)):
        open_arms[arm] = eligible[arm] and caps[arm] > 0
        found |= open_arms[arm]
    return found


@routine
def allocate_within_caps(
    values: Floats,
    merits: Floats,
    eligible: Booleans,
    rules: Rules,
    pulls: Integers,
    are_weights: bool,
    scratch: Integers,
    chances: Floats,
) -> bool:
    """`selection.allocate` under caps; False if the values are unusable.

    What an arm cannot take goes to the next in rank. Where the values are weights, arms that are
    warming up are filled first and the rest in proportion. Their excess goes down the ranks of
    `merits`. If that is empty it goes by weight, and then evenly to the arms of weight 0.

    If the eligible arms' caps total under 1, all of them give way by the same factor.
    """
    if find_best(values, eligible, scratch) == 0:
        return False
    caps, count, ranked, room = rules.caps, 0, 0, 0.0
    for arm in range(len(values)):
        if eligible[arm]:
            scratch[count] = arm
            if not are_weights or pulls[arm] < rules.warm_up:
                scratch[count], scratch[ranked] = scratch[ranked], arm
                ranked += 1
            count, room = count + 1, room + caps[arm]
    if room < 1:
        for arm in range(len(values)):
            chances[arm] = (caps[arm] / room if room else 1 / count) if eligible[arm] else 0.0
        return True
    left = give_floors(values, eligible, rules.floors, rules.rank_floors, chances)
    left = _pour_by_rank(left, scratch[:ranked], values, caps, chances)
    weighted, weight = scratch[ranked:count], 0.0
    for arm in weighted:
        weight += values[arm] if values[arm] >= 0 else math.nan
    if not weight < math.inf or (weight == 0 and ranked == 0):
        return False
    if len(merits):
        poured = left if weight > 0 else 0.0
        for arm in weighted if poured > _ROUNDING else weighted[:0]:
            before = chances[arm]
            chances[arm] = min(before + poured * (values[arm] / weight), caps[arm])
            left -= chances[arm] - before
        _pour_by_rank(left, weighted, merits, caps, chances)
    else:
        left = _pour(left, weighted, values, False, caps, chances)
        _pour(left, weighted, values, True, caps, chances)
    return True
