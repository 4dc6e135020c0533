"""Whether the way that outcomes arrive, late or provisionally, would mislead the regressions."""

import math

from upcurve._compile.decorators import routine
from upcurve._model.online.case_model import Status
from upcurve._model.online.records import Heard
from upcurve._model.online.regression import Evidence
from upcurve._model.priors import TUNING

_MEMORY = 1000.0


@routine(inner=True)
def classify(status: Status, heard: Heard, given: Evidence, sd: float) -> None:
    """A value that replaces another comes straight after that one is taken back."""
    replaces = status.withdrawn_arm == heard.arm and status.withdrawn_pull == heard.pull
    is_first_final = not heard.provisional and not (replaces and status.withdrawn_was_final)
    given.revises, given.judges = replaces or heard.weight < 0, False
    given.is_provisional = heard.provisional or (replaces and not status.withdrawn_was_final)
    status.withdrawn_arm = heard.arm if heard.weight < 0 else -1
    status.withdrawn_pull, status.withdrawn_was_final = heard.pull, not heard.provisional
    if heard.weight < 0:
        status.withdrawn_seen = given.seen
        status.provisional -= heard.provisional
        return
    status.provisional += heard.provisional
    status.cases += not replaces
    status.recently_provisional = max(
        status.provisional, status.recently_provisional - (not replaces)
    )
    if is_first_final and replaces:
        status.replaced = min(status.replaced + 1, max(_MEMORY, status.recently_provisional))
        change = (given.seen - status.withdrawn_seen) / sd
        status.bias += (change - status.bias) / status.replaced
        status.change += (abs(change) - status.change) / status.replaced
    # While many values stand in that are all too low, as "no click yet" is, any hypothesis that
    # expects a change would seem right.
    standing_in = status.recently_provisional / min(max(status.cases, 1.0), 10 * _MEMORY)
    fair = TUNING.fair_bias * min(2 * status.change, 1.0)
    correlation = status.lateness / math.sqrt(max(status.lag_variance, 1.0))
    is_sorted = abs(correlation) > TUNING.fair_lateness * (1 + 150 / (status.timed + 1))
    status.is_biased = is_sorted or standing_in * abs(status.bias) > fair
    given.judges = is_first_final and not status.is_biased


@routine(inner=True)
def note_lateness(status: Status, overtaken: float, surprise: float) -> None:
    """Of a continuous outcome, in standard deviations: long calls are the last to be reported."""
    status.timed = min(status.timed + 1, _MEMORY)
    late = math.asinh(overtaken) - status.usual_lag
    status.usual_lag += late / status.timed
    status.lag_variance += (late * late - status.lag_variance) / status.timed
    status.lateness += (late * min(max(surprise, -3.0), 3.0) - status.lateness) / status.timed
