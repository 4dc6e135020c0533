"""How far a score rests on the curves, and not on the regressions."""

from upcurve._arrays import Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._model.online import bank as b
from upcurve._model.online.case_model import CaseModel
from upcurve._model.priors import TUNING


@kernel(inner=True)
def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)


@kernel(inner=True)
def _may_learn(flat: float, given: Integers) -> float:
    """Once all arms are well tried, the curves suspect a late rise for longer than it pays.

    This is one number for all arms: the leader must not lose its hopes while rivals keep theirs.
    """
    rarity = 0.0
    for cases in given:
        rarity += 1 / (cases + 1)
    tried = len(given) / rarity
    flat /= flat + (1 - flat) * min(TUNING.well_tried / tried, 1.0)
    is_flat = _ramp(flat, TUNING.flat_from, TUNING.flat_until)
    return 1 - min(is_flat, _ramp(tried, TUNING.tried_from, TUNING.tried_until))


@routine(inner=True)
def trust_in_curves(cases: CaseModel, given: Integers) -> tuple[float, float]:
    """The curves' share of a score, and of what they would pay for training where they lose it."""
    if not cases.fitted.status[0].is_ready:
        return 1.0, 1.0
    bank, progress = cases.fitted.outcome.bank, cases.fitted.outcome.progress[0]
    flat = moving = 0.0
    for h in range(b.HYPOTHESES):
        flat += bank.weights[h] * (bank.hypotheses[b.SHARED_GAIN, h] == 0)
        moving += bank.weights[h] * (bank.hypotheses[b.CALENDAR_DRIFT, h] > 0)
    is_told = progress.rival_chance >= TUNING.known_curves_chance
    learns = 1.0 if is_told or cases.fitted.status[0].is_biased else _may_learn(flat, given)
    predicts = _ramp(progress.rival, TUNING.curves_ignored_below, TUNING.curves_alone_above)
    # The curves would take a moving calendar for practice.
    return learns * predicts, learns * (1 - _ramp(moving, TUNING.moving_from, TUNING.moving_until))
