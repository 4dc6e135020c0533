"""An arm's score, taken apart in the outcome's units. Doubt is what the other parts leave over."""

import math
from typing import Any

from upcurve._compile.decorators import kernel
from upcurve._compile.separate_compilation import separate
from upcurve._engine.protocol import Ask
from upcurve._model.links import link_of
from upcurve._model.predictor import link_for
from upcurve.policies._foresight.counting import case_effect
from upcurve.policies._foresight.scoring import Offer, offer_of, uses_regression
from upcurve.policies._foresight.state import CachedIndex, ForesightState, Value, Verdict
from upcurve.policies._foresight.valuation import in_units


def explain(state: ForesightState, ask: Ask, first: int, parts: Any) -> None:
    offset = float(ask.context[0, -1]) if state.adjusted else 0.0
    explain_offer(state, offer_of(state, ask), offset, int(first), parts)


@separate
def explain_offer(state: ForesightState, ask: Offer, offset: float, first: int, parts: Any) -> None:
    for row in range(len(parts)):
        arm, parts[row, 1] = first + row, math.nan
        if ask.eligible[arm]:
            found = _parts(state, ask.case_type, arm, ask.experience[arm], offset)
            parts[row, 1], parts[row, 2], parts[row, 3], parts[row, 4] = found


@kernel(inner=True)
def _parts(
    state: ForesightState, kind: int, arm: int, experience: float, offset: float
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
        now, rise = sign * value.plain, 0.0
        if value.rise:
            rise = in_units(shared, value.link + value.rise, value.taste_doubt) - now
        if verdict.has_amounts:
            link = link_for(model, 1, arm, state.cache.row, experience)
            size = in_units(model.shared[1], link, 0.0) - verdict.usual
            now, rise = verdict.usual + now * size, rise * size
        if verdict.training and verdict.training * sign * practice > sign * rise:
            rise = verdict.training * practice
        if trust:
            effect = case_effect(state, arm)
            if effect:
                usual = link_of(shared.kind, (estimate - shared.centre) / shared.scale)
                estimate += in_units(shared, usual + effect, 0.0) - in_units(shared, usual, 0.0)
            now += trust * (estimate - now)
            rise += trust * (practice - rise)
        estimate, practice = now, rise
    if math.isnan(estimate) or not (state.fitted.curves.binary or state.fitted.clock[0].outcomes):
        # There is no fit yet, or no scale.
        return math.nan, math.nan, sign * math.inf, leaving
    first, score = _on_case(state, estimate, offset), _on_case(state, sign * value.total, offset)
    practised = _on_case(state, estimate + practice, offset)
    return first, practised - first, score - practised - leaving, leaving


@kernel(inner=True)
def _on_case(state: ForesightState, mean: float, offset: float) -> float:
    """A case mix moves all arms alike, so scores leave it out."""
    curves = state.fitted.curves
    if not offset or (curves.binary and not 0 < mean < 1):
        return mean
    if curves.binary:
        return mean / (mean + (1 - mean) * math.exp(-offset))
    return mean + offset if curves.identity_link else mean * math.exp(offset)
