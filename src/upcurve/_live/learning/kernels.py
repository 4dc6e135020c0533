"""The compiled entry points of a live bandit. They take the same steps as the simulator's loop.

Each is given the handle of a learner's state pointer, which leads to its `Held`. One call works
through all of the `Rows` there: a table's, a page of the ledger's, or the one of a single call.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile import hooks
from upcurve._compile.decorators import kernel
from upcurve._compile.records import Records
from upcurve._compile.state_pointer import dereference
from upcurve._engine.protocol import (
    DUE,
    EXPIRING,
    FOLLOWS,
    HOLDOUT_BIT,
    NAMELESS,
    NO_ARM,
    RECORDED,
    SERIAL,
    TIMED,
    Case,
    PolicyRun,
)
from upcurve._engine.steps import asking, choose, hear, next_case, score_all, take, withdraw
from upcurve._engine.stream import subkey
from upcurve._live.learning.records import (
    AFTER,
    BEFORE,
    IS_CANCELLED,
    IS_EXPIRED,
    IS_PROVISIONAL,
)

# How `update` ends.
DONE, NEEDS_ROOM, NEEDS_FIT = range(3)
# The columns of a segment's books.
FINAL_COUNT, FINAL_TOTAL = range(2)
Bytes = NDArray[np.uint8]


class Rows(NamedTuple):
    """Decisions to make, or events to take in. The first five arrays have an entry for each."""

    cases: Records
    terms: Records
    steps: Records
    standings: Records
    """`BEFORE` and `AFTER` a change."""
    explanations: Any
    """A row for each arm, or one for the chosen arm: its chance, and then `Policy._explain`'s."""
    on_offer: Booleans
    """Sets of eligible arms. The first has them all."""
    sums: Floats
    """Sets of chances. The first is scratch space."""
    order: Integers
    """The rows that are this learner's."""
    start: Integers
    """The place in `order` from which to go on."""
    slots: Integers
    """For a pool: by place in `order`, the segment's row of the next two. The first is in hand."""
    own: Bytes
    counts: Bytes


class Held(NamedTuple):
    run: PolicyRun
    rows: Rows
    books: Floats
    non_binary: Integers
    outcome_range: tuple[float, float]
    in_hand: tuple[Bytes, Bytes]
    """A pool's `own` and `counts`."""


@kernel(python=np.copyto)
def _copy(target: Bytes, source: Bytes) -> None:
    for place in range(len(target)):
        target[place] = source[place]


@kernel
def _turn_from(place: int, rows: Rows, in_hand: tuple[Bytes, Bytes]) -> None:
    """Take the next row's segment in hand."""
    old, new = rows.slots[place], rows.slots[place + 1]
    if old != new:
        _copy(rows.own[old], in_hand[0])
        _copy(rows.counts[old], in_hand[1])
        _copy(in_hand[0], rows.own[new])
        _copy(in_hand[1], rows.counts[new])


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


@kernel
def _chances(
    terms: Any, arm: int, ties: int, sums: Floats, chances: Floats, eligible: Booleans
) -> tuple[float, float]:
    """The chosen arm's, and the least among the eligible arms."""
    if terms["given"] >= 0:
        return sums[arm], sums[arm] if math.isnan(sums[arm]) else _least(sums, eligible)
    if not terms["knows_chances"]:
        return math.nan, math.nan
    if terms["extra_draws"]:
        draws = terms["extra_draws"] + 1
        # An arm that no draw picked still had some chance: count it as one draw.
        return sums[arm] / draws, min(_least(sums, eligible) or 1.0, sums[arm]) / draws
    if ties:
        return 1 / ties, 1 / ties if ties == terms["eligible_count"] else 0.0
    return chances[arm], _least(chances, eligible)


def decide(
    handle: Any, call_key: int, call_eligible: Booleans, contexts: Floats, now: float
) -> tuple[int, float]:
    """For each row, choose an arm and, unless it is a preview, give it the case.

    Return the last arm and its chance. `contexts` holds the rows' matrices, one above another.

    Where chances are known, `sums` is left holding every arm's, summed over the draws. The real
    draw is one of them, so the chosen arm's chance is never 0. With a given arm, `sums` comes
    with the chances, and the policy is asked only so that the decision can be explained.
    """
    run, rows, books, _, _, in_hand = dereference(handle)
    work, height, arm, chance = run.work, len(contexts) // len(rows.cases), 0, 0.0
    for place in range(rows.start[0], len(rows.order)):
        row = rows.order[place]
        terms, explanation, serial = (
            rows.terms[row],
            rows.explanations[row],
            run.tally.clock[SERIAL],
        )
        key, sums = terms["key"] or call_key, rows.sums[terms["sums"]]
        eligible = rows.on_offer[terms["offered"]] if terms["offered"] else call_eligible
        context = contexts[row * height : (row + 1) * height]
        case_type, position = int(terms["case_type"]), int(terms["position"])
        at = now if math.isnan(terms["at"]) else float(terms["at"])
        if hooks.is_due(run.state, at, bool(terms["may_fit"])):
            rows.start[0] = place
            return DUE, 0.0
        extra_draws, ties = int(terms["extra_draws"]), 0
        ask = asking(run.tally, eligible, case_type, context, float(terms["threshold"]))
        # Among many arms, a lazy index must not pay for them all.
        is_whole = len(explanation) == len(sums)
        summing = terms["preview"] or extra_draws > 0 or (is_whole and terms["knows_chances"])
        is_given = terms["given"] >= 0
        if summing and not is_given:
            sums[:] = 0
        for draw in range(extra_draws, -1, -1):
            arm, ties = choose(run, ask, subkey(key, draw) if draw else key, serial)
            if arm == NO_ARM:
                return NO_ARM, 0.0
            if summing and not is_given:
                _add_chances(sums, work.chances, work.tied, ties)
        if terms["preview"]:
            break
        if is_given:
            arm, summing = int(terms["given"]), True
        chance, least = _chances(terms, arm, ties, sums, work.chances, eligible)
        first = 0 if is_whole else arm
        for line in range(len(explanation)):
            each, count = first + line, books[first + line, FINAL_COUNT]
            explanation[line, 0] = sums[each] / (extra_draws + 1) if summing else chance
            explanation[line, 1] = books[each, FINAL_TOTAL] / count if count else math.nan
            for column in range(2, explanation.shape[1]):
                explanation[line, column] = math.nan
        hooks.explain(run.state, ask, first, explanation)
        if not terms["follows"]:
            hooks.offered(run.state, eligible if terms["is_narrowed"] else rows.on_offer[0])
        features = context[min(arm, height - 1)]
        flags = TIMED * terms["timed"] + NAMELESS * (key == terms["nameless_key"])
        flags += FOLLOWS * terms["follows"] + (int(terms["holdout"]) << HOLDOUT_BIT)
        hooks.stamp(run.state, at, flags)
        case = next_case(run, arm, case_type, features, bool(terms["newcomer"]), position)
        take(run, case)
        made = rows.cases[row]
        made["pull"], made["experience"], made["mark"] = case.pull, case.experience, case.mark
        made["arm"], made["case_type"], made["position"] = arm, case_type, position
        made["newcomer"], made["chosen"], made["threshold"] = case.newcomer, True, ask.threshold
        made["probability"], made["least_probability"] = chance, least
        made["at"], made["timed"], made["number"], made["written"] = at, terms["timed"], serial, now
        if place + 1 < len(rows.slots):
            _turn_from(place, rows, in_hand)
    return int(arm), float(chance)


def score(
    handle: Any, key: int, eligible: Booleans, context: Floats, at: float, row: int, out: Floats
) -> bool:
    """Score the arms for this row of a batch, or return False if a refit is due first."""
    run, rows, _, _, _, _ = dereference(handle)
    terms = rows.terms[0]
    if hooks.is_due(run.state, at, True):
        return False
    ask = asking(run.tally, eligible, int(terms["case_type"]), context, float(terms["threshold"]))
    score_all(run, ask, subkey(key, -1 - row), run.tally.clock[SERIAL], out)
    return True


def update(handle: Any, all_features: Floats, fits_from: float) -> int:
    """Take in each row's event, or stop at a case for which the policy must be refitted first.

    Taking a case works out its pull, experience, mark and number anew. A fit is due only where it
    was when the case was decided, and only after the event `fits_from`.
    """
    run, rows, books, non_binary, outcome_range, in_hand = dereference(handle)
    width = len(all_features) // len(rows.cases)
    for place in range(rows.start[0], len(rows.order)):
        row = rows.order[place]
        its, step = rows.cases[row], rows.steps[row]
        features, newcomer = all_features[row * width : (row + 1) * width], bool(its["newcomer"])
        arm, kind, position = int(its["arm"]), int(its["case_type"]), int(its["position"])
        taken = rows.cases[step["origin"] - 1 if step["origin"] else row]
        pull, experience, mark = int(taken["pull"]), float(taken["experience"]), int(taken["mark"])
        case = Case(arm, pull, experience, kind, features, newcomer, mark, position)
        if step["is_case"]:
            is_first, follows, at = step["assigned"] == 0, step["rank"] > 0, float(its["at"])
            flags = TIMED * its["timed"] + RECORDED * (is_first and not its["chosen"])
            flags += NAMELESS * step["is_nameless"] + FOLLOWS * follows
            hooks.stamp(run.state, at, int(flags) + (int(step["holdout"]) << HOLDOUT_BIT))
            may_fit = bool(its["chosen"] and is_first and not follows and step["seq"] > fits_from)
            if hooks.is_due(run.state, at, may_fit):
                rows.start[0] = place
                return NEEDS_FIT if may_fit else NEEDS_ROOM
            if not follows:
                hooks.offered(run.state, rows.on_offer[step["offered"]])
            case = next_case(run, arm, kind, features, newcomer, position)
            # A case that is entered again keeps the experience that it comes with.
            if not is_first and experience >= 0:
                case = Case(
                    arm, case.pull, experience, kind, features, newcomer, case.mark, position
                )
            its["pull"], its["experience"], its["mark"] = case.pull, case.experience, case.mark
            its["number"] = run.tally.clock[SERIAL]
            take(run, case)
        else:
            standings = rows.standings[row]
            for side in range(2):
                said, weight = standings[side], 1.0 if side == AFTER else -1.0
                outcome, is_early = float(said["outcome"]), bool(said["status"] == IS_PROVISIONAL)
                if outcome != 0 and outcome != 1 and not math.isnan(outcome):
                    non_binary[0] += int(weight)
                # An earlier policy may have taken a value, since corrected, that this one cannot.
                if not outcome_range[0] <= outcome <= outcome_range[1]:
                    continue
                flags = TIMED * said["timed"] + EXPIRING * (said["status"] == IS_EXPIRED)
                hooks.stamp(run.state, float(said["at"]), int(flags))
                if said["left"] > 0 and side == BEFORE:
                    hooks.leave(run.state, case, outcome, weight)
                hear(run, case, outcome, is_early, weight)
                if said["left"] > 0 and side == AFTER:
                    hooks.leave(run.state, case, outcome, weight)
                if not is_early:
                    books[arm, FINAL_COUNT] += weight
                    books[arm, FINAL_TOTAL] += weight * outcome
            was, now = standings[BEFORE]["status"], standings[AFTER]["status"]
            if now >= IS_CANCELLED and was != IS_CANCELLED:
                hooks.stamp(run.state, 0.0, 0)
                withdraw(run, case)
        if place + 1 < len(rows.slots):
            _turn_from(place, rows, in_hand)
    return DONE
