"""Draws from Foresight's posterior: from the curves or the regressions, by their weights."""

import numpy as np

from upcurve._arrays import Floats
from upcurve._engine.protocol import Ask
from upcurve._model.families import without_offset
from upcurve._model.online.draws import Question, draw_curves, draw_regressions
from upcurve._model.priors import TUNING
from upcurve.policies._foresight.state import ForesightState


def draw_beliefs(
    state: ForesightState, ask: Ask, count: int, of_everyone: bool
) -> tuple[Floats, Floats, Floats]:
    """The same state gives the same draws."""
    model, cases, rng = state.model, state.cases, np.random.default_rng(0)
    left = state.horizon - ask.step
    left = left if left > 0 else max(ask.step, TUNING.least_lookahead)
    row = ask.context[0]
    question = Question(ask.case_type, row, ask.experience, float(left), of_everyone)
    is_ready, adjusts = (cases.fitted.status[name][0] for name in ("is_ready", "adjusts"))
    rival = cases.fitted.outcome.progress["rival"][0] if is_ready else 1.0
    # The curves allow only roughly for cases that differ much.
    rival /= 1 + (cases.fitted.status["effect_variance"][0] * adjusts / TUNING.case_spread) ** 2
    from_curves = round(count * float(rival))
    parts = [draw_curves(model, cases, question, from_curves, rng)] if from_curves else []
    if from_curves < count:
        parts.append(draw_regressions(cases, state.own, question, count - from_curves, rng))
    means = np.concatenate(parts, axis=1)
    if offset := row[-1] if state.adjusted and len(row) else 0.0:
        if model.binary:
            means = means / (means + (1 - means) * np.exp(-offset))
        else:
            means = without_offset(means, np.array(-offset), model.identity_link)
    now, plateau, remaining = means
    return now, plateau, remaining
