"""The compiled entry points of a live bandit. They take the same steps as the simulator's loop.

Each is given the handle of a learner's state pointer: its run, its sums, its books and the arms on
offer.
"""

import math
from typing import Any

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile import hooks
from upcurve._compile.decorators import kernel, shared
from upcurve._compile.state_pointer import dereference
from upcurve._engine.protocol import NO_ARM, SERIAL, Case
from upcurve._engine.steps import asking, choose, hear, next_case, take, withdraw
from upcurve._engine.stream import subkey

# What `update` can do to a case.
TAKE, WITHDRAW, HEAR, HEAR_PROVISIONAL, HEAR_LEAVING = range(5)
# The columns of a segment's books.
FINAL_COUNT, FINAL_TOTAL = range(2)

# What follows for a case from those before it: its pull, experience and mark.
Derived = tuple[int, float, int]
# The arm, and what is derived; the chance that it had, and the least that any had.
Choice = tuple[int, int, float, int, float, float]


@kernel
def _add_chances(sums: Floats, chances: Floats, tied: Integers, ties: int) -> None:
    for place in range(ties):
        sums[tied[place]] += 1 / ties
    if ties == 0:
        for arm in range(len(sums)):
            sums[arm] += chances[arm]


@kernel
def _least(chances: Floats, eligible: Booleans) -> float:
    least = math.inf
    for arm in range(len(chances)):
        if eligible[arm]:
            least = min(least, chances[arm])
    return least


@shared(inline=False)
def decide(
    handle: Any,
    key: int,
    eligible: Booleans,
    eligible_count: int,
    is_narrowed: bool,
    case_type: int,
    context: Floats,
    threshold: float,
    newcomer: bool,
    position: int,
    extra_draws: int,
    preview: bool,
) -> Choice:
    """Choose an arm and, unless this is a preview, give it the case.

    With extra draws, or in a preview, `sums` is left holding every arm's chance summed over the
    draws. The real draw is one of them, so the chosen arm's chance is never 0.
    """
    run, sums, _, on_offer = dereference(handle)
    work, serial = run.work, run.tally.clock[SERIAL]
    ask = asking(run.tally, eligible, case_type, context, threshold)
    summing = preview or extra_draws > 0
    if summing:
        sums[:] = 0
    arm = ties = 0
    for draw in range(extra_draws, -1, -1):
        arm, ties = choose(run, ask, subkey(key, draw) if draw else key, serial)
        if arm == NO_ARM:
            return NO_ARM, 0, 0.0, 0, 0.0, 0.0
        if summing:
            _add_chances(sums, work.chances, work.tied, ties)
    if preview:
        return int(arm), 0, 0.0, 0, 0.0, 0.0
    if extra_draws:
        chance = sums[arm] / (extra_draws + 1)
        # An arm that no draw picked still had some chance: count it as one draw.
        least = min((_least(sums, eligible) or 1.0) / (extra_draws + 1), chance)
    elif ties:
        chance, least = 1 / ties, 1 / ties if ties == eligible_count else 0.0
    else:
        chance, least = work.chances[arm], _least(work.chances, eligible)
    if position == 0:
        hooks.offered(run.state, eligible if is_narrowed else on_offer)
    row = context[min(arm, len(context) - 1)]
    case = next_case(run, arm, case_type, row, newcomer, position)
    take(run, case)
    return int(arm), int(case.pull), float(case.experience), case.mark, float(chance), float(least)


def decide_many(
    handle: Any,
    eligible: Booleans,
    eligible_count: int,
    is_narrowed: bool,
    threshold: float,
    extra_draws: int,
    case_types: Integers,
    contexts: Floats,
    slots: Integers,
    keys: Integers,
    in_hand: tuple[Any, ...],
    kept: Any,
    whole: Integers,
    real: Floats,
) -> int:
    """Decide each row in turn, and count those that got an arm.

    A row's slot is its segment's place in `keys` and in `kept`. In a pool, `kept` has each
    segment's bytes, which `in_hand` hold while its row is decided. `whole` gets each row's arm,
    pull, mark and number, and `real` its experience and two chances.
    """
    clock = dereference(handle)[0].tally.clock
    for row in range(len(slots)):
        slot, context = slots[row], contexts[min(row, len(contexts) - 1)]
        _exchange(in_hand, kept[slot], True)
        number = clock[SERIAL]
        # fmt: off
        arm, pull, experience, mark, chance, least = decide(
            handle, keys[slot], eligible, eligible_count, is_narrowed, case_types[row], context,
            threshold, True, 0, extra_draws, False,
        )
        # fmt: on
        if arm == NO_ARM:
            return row
        _exchange(in_hand, kept[slot], False)
        whole[0, row], whole[1, row], whole[2, row], whole[3, row] = arm, pull, mark, number
        real[0, row], real[1, row], real[2, row] = experience, chance, least
    return len(slots)


@kernel
def _exchange(parts: tuple[Any, ...], kept: Any, loading: bool) -> None:
    start = 0
    for part in parts:
        there = kept[start : start + len(part)]
        source, target = (there, part) if loading else (part, there)
        for place in range(len(part)):
            target[place] = source[place]
        start += len(part)


def update(
    handle: Any,
    action: int,
    arm: int,
    pull: int,
    experience: float,
    mark: int,
    case_type: int,
    features: Floats,
    newcomer: bool,
    position: int,
    outcome: float,
    weight: float,
) -> Derived:
    """Do one thing to one case. `TAKE` works out the pull, experience and mark anew."""
    run, _, books, on_offer = dereference(handle)
    case = Case(arm, pull, experience, case_type, features, newcomer, mark, position)
    if action == TAKE:
        if position == 0:
            hooks.offered(run.state, on_offer)
        case = next_case(run, arm, case_type, features, newcomer, position)
        take(run, case)
    elif action == WITHDRAW:
        withdraw(run, case)
    else:
        if action == HEAR_LEAVING and weight < 0:
            hooks.leave(run.state, case, outcome, weight)
        hear(run, case, outcome, action == HEAR_PROVISIONAL, weight)
        if action == HEAR_LEAVING and weight > 0:
            hooks.leave(run.state, case, outcome, weight)
        if action != HEAR_PROVISIONAL:
            books[arm, FINAL_COUNT] += weight
            books[arm, FINAL_TOTAL] += weight * outcome
    return int(case.pull), float(case.experience), case.mark
