"""An arm's score, taken apart in the outcome's units. Doubt is what the other parts leave over."""

import math
from typing import Any

from upcurve._compile.separate_compilation import separate
from upcurve._engine.protocol import Ask
from upcurve._model.links import link_of
from upcurve._model.predictor import link_for
from upcurve.policies._foresight.counting import case_effect
from upcurve.policies._foresight.scoring import uses_regression
from upcurve.policies._foresight.state import CachedIndex, ForesightState, Value, Verdict
from upcurve.policies._foresight.valuation import in_units


def explain(state: ForesightState, ask: Ask, arm: int, parts: Any) -> None:
    parts[0] = math.nan
    if ask.eligible[arm]:
        found = score_parts(state, int(ask.case_type), int(arm), float(ask.experience[arm]))
        parts[0], parts[1], parts[2], parts[3] = found


@separate
def score_parts(
    state: ForesightState, kind: int, arm: int, experience: float
) -> tuple[float, float, float, float]:
    """Estimate, practice, doubt and leaving."""
    model, sign = state.fitted.predictor, state.fitted.curves.sign
    verdict: Verdict = state.fitted.verdict[0]
    value: Value = state.cache.values[arm]
    entry: CachedIndex = state.cache.indices[kind, arm]
    trust, estimate, practice, leaving = verdict.trust, math.nan, math.nan, 0.0
    if trust + verdict.training > 0:
        estimate, practice = entry.now, sign * entry.ahead - entry.now
    if uses_regression(state):
        shared, leaving = model.shared[0], 0 - sign * value.loss
        now = in_units(shared, value.link, value.taste_doubt)
        rise = in_units(shared, value.link + value.rise, value.taste_doubt) - now
        if verdict.has_amounts:
            link = link_for(model, 1, arm, state.cache.row, experience)
            size = in_units(model.shared[1], link, 0.0) - verdict.usual
            now, rise = verdict.usual + now * size, rise * size
        if verdict.training and verdict.training * sign * practice > sign * rise:
            rise = verdict.training * practice
        if trust:
            usual = link_of(shared.kind, (estimate - shared.centre) / shared.scale)
            moved = in_units(shared, usual + case_effect(state, arm), 0.0)
            now += trust * (estimate + moved - in_units(shared, usual, 0.0) - now)
            rise += trust * (practice - rise)
        estimate, practice = now, rise
    if not state.fitted.curves.binary and not state.fitted.clock[0].outcomes:
        # With no outcome yet there is no scale.
        return math.nan, math.nan, sign * math.inf, leaving
    return estimate, practice, sign * value.total - estimate - practice - leaving, leaving
