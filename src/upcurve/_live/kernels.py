"""The compiled entry points of a live bandit. They take the same steps as the simulator's loop.

Each is given the handle of a learner's state pointer: its run, its sums, its books, the arms on
offer and its `Terms`. A case is an entry of an array of `CaseNumbers`.
"""

import math
from typing import Any

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile import hooks
from upcurve._compile.decorators import kernel, shared
from upcurve._compile.records import Records
from upcurve._compile.state_pointer import dereference
from upcurve._engine.protocol import DUE, NAMELESS, NO_ARM, SERIAL, TIMED, Case
from upcurve._engine.steps import asking, choose, hear, next_case, take, withdraw
from upcurve._engine.stream import subkey

# What `update` can do to a case.
TAKE, TAKE_DECIDED, WITHDRAW, HEAR, HEAR_PROVISIONAL, HEAR_LEAVING = range(6)
# The columns of a segment's books.
FINAL_COUNT, FINAL_TOTAL = range(2)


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
    context: Floats,
    cases: Records,
    index: int,
    seq: int,
    at: float,
) -> tuple[int, float]:
    """Choose an arm and, unless this is a preview, give it the case. Return it and its chance.

    With extra draws, or in a preview, `sums` is left holding every arm's chance summed over the
    draws. The real draw is one of them, so the chosen arm's chance is never 0.
    """
    run, sums, _, on_offer, held = dereference(handle)
    terms, work, serial = held[0], run.work, run.tally.clock[SERIAL]
    case_type, position = int(terms["case_type"]), int(terms["position"])
    if hooks.is_due(run.state, at, position == 0):
        return DUE, 0.0
    extra_draws = int(terms["extra_draws"])
    ask = asking(run.tally, eligible, case_type, context, float(terms["threshold"]))
    summing = terms["preview"] or extra_draws > 0
    if summing:
        sums[:] = 0
    arm = ties = 0
    for draw in range(extra_draws, -1, -1):
        arm, ties = choose(run, ask, subkey(key, draw) if draw else key, serial)
        if arm == NO_ARM:
            return NO_ARM, 0.0
        if summing:
            _add_chances(sums, work.chances, work.tied, ties)
    if terms["preview"]:
        return int(arm), 0.0
    if not terms["knows_chances"]:
        chance = least = math.nan
    elif extra_draws:
        chance = sums[arm] / (extra_draws + 1)
        # An arm that no draw picked still had some chance: count it as one draw.
        least = min((_least(sums, eligible) or 1.0) / (extra_draws + 1), chance)
    elif ties:
        chance, least = 1 / ties, 1 / ties if ties == terms["eligible_count"] else 0.0
    else:
        chance, least = work.chances[arm], _least(work.chances, eligible)
    if position == 0:
        hooks.offered(run.state, eligible if terms["is_narrowed"] else on_offer)
    row = context[min(arm, len(context) - 1)]
    hooks.stamp(run.state, at, TIMED * terms["timed"] + NAMELESS * (key == terms["nameless_key"]))
    case = next_case(run, arm, case_type, row, bool(terms["newcomer"]), position)
    take(run, case)
    made = cases[index]
    made["pull"], made["experience"], made["mark"] = case.pull, case.experience, case.mark
    made["arm"], made["case_type"], made["position"] = arm, case_type, position
    made["newcomer"], made["chosen"], made["threshold"] = case.newcomer, True, ask.threshold
    made["probability"], made["least_probability"] = chance, least
    made["at"], made["timed"], made["number"], made["seq"] = at, terms["timed"], serial, seq
    return int(arm), float(chance)


def decide_many(
    handle: Any,
    eligible: Booleans,
    case_types: Integers,
    contexts: Floats,
    slots: Integers,
    keys: Integers,
    times: Floats,
    in_hand: tuple[Any, ...],
    kept: Any,
    cases: Records,
    first: int,
) -> tuple[int, int]:
    """Decide each row from `first`. Return the row that stopped it, with `decide`'s reason.

    A row's slot is its segment's place in `keys` and in `kept`. In a pool, `kept` has each
    segment's bytes, which `in_hand` hold while its row is decided.
    """
    terms = dereference(handle)[4][0]
    for row in range(first, len(slots)):
        slot, context = slots[row], contexts[min(row, len(contexts) - 1)]
        terms["case_type"] = case_types[row]
        _exchange(in_hand, kept[slot], True)
        arm = decide(handle, keys[slot], eligible, context, cases, row, 0, times[row])[0]
        if arm < 0:
            return row, arm
        _exchange(in_hand, kept[slot], False)
    return len(slots), 0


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
    cases: Records,
    index: int,
    features: Floats,
    outcome: float,
    weight: float,
    at: float,
    flags: int,
) -> bool:
    """Do one thing to one case, or return False if the policy must be refitted first.

    Taking a case works out its pull, experience and mark anew.
    """
    run, _, books, on_offer, _ = dereference(handle)
    its = cases[index]
    arm, kind, position = int(its["arm"]), int(its["case_type"]), int(its["position"])
    pull, experience, mark = int(its["pull"]), float(its["experience"]), int(its["mark"])
    case = Case(arm, pull, experience, kind, features, bool(its["newcomer"]), mark, position)
    hooks.stamp(run.state, at, flags)
    if action <= TAKE_DECIDED:
        if hooks.is_due(run.state, at, action == TAKE_DECIDED and position == 0):
            return False
        if position == 0:
            hooks.offered(run.state, on_offer)
        case = next_case(run, arm, kind, features, case.newcomer, position)
        take(run, case)
        its["pull"], its["experience"], its["mark"] = case.pull, case.experience, case.mark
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
        its["outcome"], its["outcome_at"] = outcome, at
    return True
