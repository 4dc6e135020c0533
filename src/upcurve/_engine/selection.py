"""From scores to a choice: the one rule for ties, untried arms and floors."""

import math

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._engine.stream import Position, ahead, mix

# Above every finite score that outcomes within the limits can give.
_UNTRIED = 1e300


@kernel
def ranked(score: float, bonus: float, pulls: int, warm_up: int) -> float:
    """The value that arms are ranked by. Among infinite scores the least used arm is first."""
    if score == math.inf or pulls < warm_up:
        return _UNTRIED / (1 + pulls)
    return score + bonus


@kernel
def rank_all(scores: Floats, bonus: Floats, pulls: Integers, warm_up: int) -> None:
    # Most decisions have no untried arm, and need none of the divisions in `ranked`.
    untried = False
    for arm in range(len(scores)):
        scores[arm] += bonus[arm]
        untried |= scores[arm] == math.inf
    for arm in range(len(scores) if untried or warm_up else 0):
        scores[arm] = ranked(scores[arm], 0.0, pulls[arm], warm_up)


@kernel
def is_warming_up(pulls: Integers, eligible: Booleans, warm_up: int) -> bool:
    if warm_up:
        for arm in range(len(pulls)):
            if eligible[arm] and pulls[arm] < warm_up:
                return True
    return False


@kernel
def find_best(values: Floats, eligible: Booleans, tied: Integers) -> int:
    """Put the best eligible arms in `tied` and count them; 0 if a value is NaN."""
    best, count = -math.inf, 0
    for arm in range(len(values)):
        value = values[arm]
        if not value < best and eligible[arm]:
            if math.isnan(value):
                return 0
            count = count if value == best else 0
            best, tied[count] = value, arm
            count += 1
    return count


@kernel
def break_tie(tied: Integers, count: int, position: Position) -> int:
    """Each arm draws a lot of its own, so the order in which they were found does not matter."""
    winner, highest = tied[0], np.uint64(0)
    for place in range(count if count > 1 else 0):
        lot = mix(ahead(position[0], tied[place] + 1))
        if lot > highest:
            winner, highest = tied[place], lot
    return int(winner)


@routine
def _raise_to_rank_floors(
    values: Floats, eligible: Booleans, rank_floors: Floats, chances: Floats
) -> None:
    """Arms that tie share their ranks evenly."""
    rank, ceiling = 0, math.inf
    while rank < len(rank_floors):
        value, count = -math.inf, 0
        for arm in range(len(values)):
            if eligible[arm] and values[arm] < ceiling and values[arm] >= value:
                count = count + 1 if values[arm] == value else 1
                value = values[arm]
        if count == 0:
            return
        for arm in range(len(values)):
            if eligible[arm] and values[arm] == value:
                own = chances[arm]
                for place in range(rank, min(rank + count, len(rank_floors))):
                    chances[arm] += max(rank_floors[place] - own, 0.0) / count
        rank, ceiling = rank + count, value


@kernel
def give_floors(
    values: Floats, eligible: Booleans, floors: Floats, rank_floors: Floats, chances: Floats
) -> float:
    """Give each eligible arm the larger of its floors, and return the probability that is left."""
    for arm in range(len(values)):
        chances[arm] = floors[arm] if eligible[arm] else 0.0
    _raise_to_rank_floors(values, eligible, rank_floors, chances)
    left = 1.0
    for arm in range(len(values)):
        left -= chances[arm]
    return max(left, 0.0)


@routine
def allocate(
    values: Floats,
    eligible: Booleans,
    floors: Floats,
    rank_floors: Floats,
    are_weights: bool,
    tied: Integers,
    chances: Floats,
) -> bool:
    """Solve the fair linear programme in closed form (Tang et al., EC.11); False if it has none.

    Each eligible arm gets the larger of its floors. What is left goes to the best arms, or, if
    the values are weights, to all in proportion.
    """
    count = find_best(values, eligible, tied)
    left = give_floors(values, eligible, floors, rank_floors, chances)
    if are_weights:
        weight = 0.0
        for arm in range(len(values)):
            if eligible[arm]:
                weight += values[arm] if values[arm] >= 0 else math.nan
        for arm in range(len(values)):
            if eligible[arm]:
                chances[arm] += left * values[arm] / weight
        return 0 < weight < math.inf
    for place in range(count):
        chances[tied[place]] += left / count
    return count > 0


@kernel
def pick(chances: Floats, draw: float) -> int:
    """The arm at which the running total passes `draw`; never one with no chance."""
    last = 0
    for arm in range(len(chances)):
        if chances[arm] > 0:
            last, draw = arm, draw - chances[arm]
            if draw < 0:
                break
    return last
