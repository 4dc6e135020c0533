"""Matching a shift's cases to the arms' places before any of them is played."""

import numpy as np

from upcurve._compile.cache import entry
from upcurve._engine import matching
from upcurve._engine.protocol import PolicyRun
from upcurve._engine.stream import key_for
from upcurve._errors import InputError
from upcurve._simulation.case_loop import CaseTrialInputs, score_turns


def match_shift(run: PolicyRun, inputs: CaseTrialInputs, key: int, turn: int) -> None:
    shifts, rules = inputs.cases.shifts, run.rules
    scores = np.empty((min(shifts.day_length, len(inputs.matched) - turn), len(inputs.load)))
    given = run, inputs, key, turn, scores
    entry(score_turns, *given, state=run.state, nogil=True)(*given)
    rng = np.random.default_rng(key_for(key, "matching", turn))
    scores = matching.as_scores(scores, rng) if rules.gives_distribution else scores
    eligible = np.tile(shifts.present[turn // shifts.day_length], (len(scores), 1))
    floors = matching.with_rank_floors(rules.floors, rules.rank_floors, scores, eligible)
    caps = rules.caps if len(rules.caps) else np.ones(len(floors))
    places = matching.places_within(eligible[0] * shifts.daily_cap, floors, caps, eligible, rng)
    try:
        inputs.matched[turn : turn + len(scores)] = matching.match(scores, eligible, places, rng)
    except matching.NoRoomError:
        raise InputError("the caps leave too few places for a shift's cases") from None
