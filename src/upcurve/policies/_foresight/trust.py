"""How far a score rests on the curves, and not on the regressions."""

from typing import NamedTuple

from upcurve._compile.decorators import kernel, routine
from upcurve._model.online import bank as b
from upcurve._model.online.case_model import CaseModel
from upcurve._model.priors import TUNING


class Trust(NamedTuple):
    """Each is from 0 to 1."""

    level: float
    """How well the curves have predicted, beside the regression."""
    practice: float
    """Whether the regression leaves room for practice."""
    stillness: float
    """Whether the calendar is still. The curves would take its moves for practice."""


@kernel(inner=True)
def _ramp(value: float, ends: tuple[float, float]) -> float:
    return min(max((value - ends[0]) / (ends[1] - ends[0]), 0.0), 1.0)


@routine(inner=True)
def trust_in_curves(cases: CaseModel) -> Trust:
    if not cases.fitted.status[0].is_ready:
        return Trust(1.0, 1.0, 1.0)
    bank, progress = cases.fitted.outcome.bank, cases.fitted.outcome.progress[0]
    flat = moving = 0.0
    for h in range(b.HYPOTHESES):
        flat += bank.weights[h] * (bank.hypotheses[b.SHARED_GAIN, h] == 0)
        moving += bank.weights[h] * (bank.hypotheses[b.CALENDAR_DRIFT, h] > 0)
    is_told = progress.rival_chance >= TUNING.known_curves_chance
    return Trust(
        _ramp(progress.rival, (TUNING.curves_ignored_below, TUNING.curves_alone_above)),
        1.0 if is_told else 1 - _ramp(flat, (TUNING.flat_from, TUNING.flat_until)),
        1 - _ramp(moving, (TUNING.moving_from, TUNING.moving_until)),
    )


@kernel(inner=True)
def may_learn(trust: Trust, cases: float) -> float:
    """The curves go on suspecting a late rise in a well-tried arm for longer than it pays."""
    return max(trust.practice, 1 - _ramp(cases, (TUNING.tried_from, TUNING.tried_until)))
