"""Choosing the arms of a table's rows together, where the arms have only so many places."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._descriptions import Count, brief, checked, counted, listing
from upcurve._engine import matching
from upcurve._engine.stream import key_for
from upcurve._errors import InputError
from upcurve._limits import MAX_MATCHED_CELLS
from upcurve._live.arguments import Asked, Question, checked_question
from upcurve._live.holdout import holdout_of
from upcurve._live.learning.learner import Learner
from upcurve._live.learning.replay import learner_for
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import Scope, SegmentName
from upcurve._live.roster import Roster
from upcurve._tables.cells import listed

# Other calls get the lock after this many scores.
_SCORES_AT_ONCE = 400_000


def checked_capacity(capacity: Any, roster: Roster) -> Integers:
    """An arm that is not named has no places."""
    if not hasattr(capacity, "items"):
        raise InputError(
            f"capacity must map arms to their numbers of places, not be {brief(capacity)}; "
            "for the same number each, give dict.fromkeys(bandit.arms, number)",
            field="capacity",
        )
    places = np.zeros(len(roster.arms), np.int64)
    for name, count in capacity.items():
        arm = roster.position(name, "capacity")
        places[arm] = checked(count, Count, f"the capacity of {brief(name)}", "capacity")
        if places[arm] and not roster.active[arm]:
            raise InputError(f"arm {brief(name)} is retired and has no places", field="capacity")
    return places


def matched(
    ledger: Ledger,
    roster: Roster,
    cases: Sequence[tuple[SegmentName, Asked, float | None]],
    rows: Integers,
    capacity: Integers,
) -> tuple[Integers, Integers]:
    """Each case's arm and holdout. Nothing is stored. `rows` are the numbers that the user sees."""
    arms = np.flatnonzero(capacity)
    if capacity.sum(dtype=float) < len(cases):
        raise InputError(
            f"there are {counted(len(cases), 'row')} to decide and only "
            f"{counted(capacity.sum(), 'place')}; raise the capacity, or send fewer rows",
            field="capacity",
        )
    if len(cases) * len(arms) > MAX_MATCHED_CELLS:
        raise InputError(
            f"rows times arms with places may be {MAX_MATCHED_CELLS:,} at most; split the table",
            field="capacity",
        )
    if roster.spec.holdout and roster.spec.control is not None:
        _check_control(roster, int(capacity[roster.control].sum()), len(cases))
    eligible, scores, serials = _scored(ledger, roster, cases, arms)
    rng = np.random.default_rng(key_for(roster.spec.seed, "matching", serials[0], len(cases)))
    if roster.spec.policy.output == "distribution":
        scores = matching.as_scores(scores, rng)
    floors = matching.with_rank_floors(
        roster.floors[arms], np.array(roster.rank_floors), scores, eligible
    )
    room = np.minimum(capacity[arms], len(cases))
    holdouts = np.zeros(len(cases), np.int64)
    if roster.spec.holdout:
        holdouts[:] = [holdout_of(roster, it[0], n) for it, n in zip(cases, serials, strict=True)]
    try:
        places = matching.places_within(room, floors, roster.caps[arms], eligible, rng)
        _place_holdout(holdouts > 0, arms == roster.control, eligible, places, rng)
        chosen = arms[matching.match(scores, eligible, places, rng)]
    except matching.NoRoomError as error:
        names = listing([roster.names[arm] for arm in arms[error.arms]]) or "arms with no places"
        raise InputError(
            f"{counted(len(error.rows), 'row')} ({listed(rows[error.rows].tolist())}) can go only "
            f"to {names}, and there are {counted(room[error.arms].sum(), 'place')} there",
            field="capacity",
        ) from None
    return chosen, holdouts


def _check_control(roster: Roster, places: int, rows: int) -> None:
    """Held-out rows would use up a poor control's few places, and so fake a gain for the rest."""
    if places < rows:
        raise InputError(
            f"the control {brief(roster.spec.control)} has {counted(places, 'place')} for "
            f"{counted(rows, 'row')}, so sending them all to it is nothing to compare with; remove "
            "the control, and held-out rows get a place at random",
            field="capacity",
        )


def _place_holdout(
    is_held: Booleans,
    is_control: Booleans,
    eligible: Booleans,
    places: matching.Places,
    rng: np.random.Generator,
) -> None:
    """Leave each held-out row one arm. Given what others left over, they would flatter the gain."""
    if is_held.any():
        wishes = np.outer(is_held, is_control).astype(float) if is_control.any() else None
        chosen = matching.match(wishes, eligible, places, rng)
        eligible[is_held] = chosen[is_held, None] == np.arange(len(is_control))


def _scored(
    ledger: Ledger,
    roster: Roster,
    cases: Sequence[tuple[SegmentName, Asked, float | None]],
    arms: Integers,
) -> tuple[Booleans, Floats, list[int]]:
    """By case and each of `arms`; and for each case, the number that it will have."""
    if ("scores", edition := roster.edition_of(None)[0]) not in ledger.compiled:
        # So that nobody waits for the compiler.
        Learner(roster, roster.scope_of(None), roster.width or 0).scores([], arms, 0.0)
        ledger.compiled.add(("scores", edition))
    eligible, scores = np.empty((len(cases), len(arms)), bool), np.empty((len(cases), len(arms)))
    serials, by_scope = [0] * len(cases), dict[Scope, list[int]]()
    for row, (name, _, _) in enumerate(cases):
        by_scope.setdefault(roster.scope_of(name), []).append(row)
    now = min((at for _, _, at in cases if at is not None), default=time.time())

    def score(rows: list[int], asked: Mapping[int, Question], skipped: int) -> None:
        if ledger.roster.edition_of(None)[0] != edition:
            raise InputError("the bandit was changed while the table was read; try again")
        learner = learner_for(ledger, cases[rows[0]][0], asked[rows[0]].matrix.shape[1])
        named = [(cases[row][0], asked[row], row) for row in rows]
        scores[rows] = learner.scores(named, arms, now)
        nameless = [row for row in rows if cases[row][0] is None]
        learner.enter(None if nameless else learner.name)
        for row in rows:
            serials[row] = learner.serial
        for place, row in enumerate(nameless, skipped):
            serials[row] += place

    size = math.ceil(_SCORES_AT_ONCE / len(roster.arms))
    for rows in by_scope.values():
        nameless = 0
        for part in (rows[start : start + size] for start in range(0, len(rows), size)):
            asked = {row: checked_question(roster, cases[row][1]) for row in part}
            eligible[part] = [asked[row].eligible[arms] for row in part]
            ledger.read(score, part, asked, nameless)
            nameless += sum(cases[row][0] is None for row in part)
    return eligible, scores, serials
