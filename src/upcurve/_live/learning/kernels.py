"""The compiled entry points of a live bandit. They take the same steps as the simulator's loop.

Each is given the handle of a learner's state pointer, which leads to its `Held`.
"""

import math
from typing import Any, NamedTuple

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile import hooks
from upcurve._compile.decorators import kernel
from upcurve._compile.records import Records
from upcurve._compile.state_pointer import dereference
from upcurve._engine.protocol import (
    DUE,
    FOLLOWS,
    HOLDOUT_BIT,
    NAMELESS,
    NO_ARM,
    SERIAL,
    TIMED,
    Case,
    PolicyRun,
)
from upcurve._engine.steps import asking, choose, hear, next_case, score_all, take, withdraw
from upcurve._engine.stream import subkey

# What `update` can do to a case.
TAKE, TAKE_DECIDED, WITHDRAW, LEARN, LEARN_PROVISIONAL = range(5)
# Flags for `update`, beside those of the protocol: someone left after this case; and it is entered
# again, so it keeps the experience that it comes with.
LEFT, AGAIN = 64, 128
# The columns of a segment's books.
FINAL_COUNT, FINAL_TOTAL = range(2)


class Held(NamedTuple):
    run: PolicyRun
    sums: Floats
    books: Floats
    on_offer: Booleans
    terms: Records
    case: Records
    explanation: Any
    """A row for each arm, or one for the chosen arm: its chance, and then `Policy._explain`'s."""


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


def decide(
    handle: Any, key: int, eligible: Booleans, context: Floats, now: float
) -> tuple[int, float]:
    """Choose an arm and, unless this is a preview, give it the case. Return it and its chance.

    Where chances are known, `sums` is left holding every arm's, summed over the draws. The real
    draw is one of them, so the chosen arm's chance is never 0. With a given arm, `sums` comes
    with the chances, and the policy is asked only so that the decision can be explained.
    """
    run, sums, books, on_offer, all_terms, cases, explanation = dereference(handle)
    terms, work, serial = all_terms[0], run.work, run.tally.clock[SERIAL]
    case_type, position = int(terms["case_type"]), int(terms["position"])
    at = now if math.isnan(terms["at"]) else float(terms["at"])
    if hooks.is_due(run.state, at, bool(terms["may_fit"])):
        return DUE, 0.0
    extra_draws = int(terms["extra_draws"])
    ask = asking(run.tally, eligible, case_type, context, float(terms["threshold"]))
    # Among many arms, a lazy index must not pay for them all.
    is_whole = len(explanation) == len(sums)
    summing = terms["preview"] or extra_draws > 0 or (is_whole and terms["knows_chances"])
    is_given = terms["given"] >= 0
    if summing and not is_given:
        sums[:] = 0
    arm = ties = 0
    for draw in range(extra_draws, -1, -1):
        arm, ties = choose(run, ask, subkey(key, draw) if draw else key, serial)
        if arm == NO_ARM:
            return NO_ARM, 0.0
        if summing and not is_given:
            _add_chances(sums, work.chances, work.tied, ties)
    if terms["preview"]:
        return int(arm), 0.0
    if is_given:
        arm, summing = int(terms["given"]), True
        chance = sums[arm]
        least = chance if math.isnan(chance) else _least(sums, eligible)
    elif not terms["knows_chances"]:
        chance = least = math.nan
    elif extra_draws:
        chance = sums[arm] / (extra_draws + 1)
        # An arm that no draw picked still had some chance: count it as one draw.
        least = min((_least(sums, eligible) or 1.0) / (extra_draws + 1), chance)
    elif ties:
        chance, least = 1 / ties, 1 / ties if ties == terms["eligible_count"] else 0.0
    else:
        chance, least = work.chances[arm], _least(work.chances, eligible)
    first = 0 if is_whole else arm
    for place in range(len(explanation)):
        each, count = first + place, books[first + place, FINAL_COUNT]
        explanation[place, 0] = sums[each] / (extra_draws + 1) if summing else chance
        explanation[place, 1] = books[each, FINAL_TOTAL] / count if count else math.nan
        for column in range(2, explanation.shape[1]):
            explanation[place, column] = math.nan
    hooks.explain(run.state, ask, first, explanation)
    if not terms["follows"]:
        hooks.offered(run.state, eligible if terms["is_narrowed"] else on_offer)
    row = context[min(arm, len(context) - 1)]
    flags = TIMED * terms["timed"] + NAMELESS * (key == terms["nameless_key"])
    flags += FOLLOWS * terms["follows"] + (int(terms["holdout"]) << HOLDOUT_BIT)
    hooks.stamp(run.state, at, flags)
    case = next_case(run, arm, case_type, row, bool(terms["newcomer"]), position)
    take(run, case)
    made = cases[0]
    made["pull"], made["experience"], made["mark"] = case.pull, case.experience, case.mark
    made["arm"], made["case_type"], made["position"] = arm, case_type, position
    made["newcomer"], made["chosen"], made["threshold"] = case.newcomer, True, ask.threshold
    made["probability"], made["least_probability"] = chance, least
    made["at"], made["timed"], made["number"], made["written"] = at, terms["timed"], serial, now
    return int(arm), float(chance)


def score(
    handle: Any, key: int, eligible: Booleans, context: Floats, at: float, row: int, out: Floats
) -> bool:
    """Score the arms for this row of a batch, or return False if a refit is due first."""
    run, _, _, _, all_terms, _, _ = dereference(handle)
    terms = all_terms[0]
    if hooks.is_due(run.state, at, True):
        return False
    ask = asking(run.tally, eligible, int(terms["case_type"]), context, float(terms["threshold"]))
    score_all(run, ask, subkey(key, -1 - row), run.tally.clock[SERIAL], out)
    return True


def update(
    handle: Any, action: int, features: Floats, outcome: float, weight: float, at: float, flags: int
) -> bool:
    """Do one thing to the case in hand, or return False if the policy must be refitted first.

    Taking a case works out its pull, experience and mark anew.
    """
    run, _, books, on_offer, _, cases, _ = dereference(handle)
    its = cases[0]
    arm, kind, position = int(its["arm"]), int(its["case_type"]), int(its["position"])
    pull, experience, mark = int(its["pull"]), float(its["experience"]), int(its["mark"])
    case = Case(arm, pull, experience, kind, features, bool(its["newcomer"]), mark, position)
    hooks.stamp(run.state, at, flags & ~(LEFT | AGAIN))
    if action <= TAKE_DECIDED:
        if hooks.is_due(run.state, at, action == TAKE_DECIDED):
            return False
        if not flags & FOLLOWS:
            hooks.offered(run.state, on_offer)
        case = next_case(run, arm, kind, features, case.newcomer, position)
        if flags & AGAIN:
            case = Case(
                arm, case.pull, experience, kind, features, case.newcomer, case.mark, position
            )
        take(run, case)
        its["pull"], its["experience"], its["mark"] = case.pull, case.experience, case.mark
    elif action == WITHDRAW:
        withdraw(run, case)
    else:
        if flags & LEFT and weight < 0:
            hooks.leave(run.state, case, outcome, weight)
        hear(run, case, outcome, action == LEARN_PROVISIONAL, weight)
        if flags & LEFT and weight > 0:
            hooks.leave(run.state, case, outcome, weight)
        if action == LEARN:
            books[arm, FINAL_COUNT] += weight
            books[arm, FINAL_TOTAL] += weight * outcome
    return True
