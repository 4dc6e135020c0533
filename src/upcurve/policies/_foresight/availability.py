"""The share of cases that each arm can take, which is how long it has to repay its training."""

from upcurve._arrays import Booleans
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.records import Records
from upcurve._model.cases import note_eligible
from upcurve.policies._foresight.state import Availability, Clock, ForesightState

# Shares are averaged over this many decisions, and start as if every arm had been open to a few.
_MEMORY, _LEAD = 1000, 20
_LEAST_SHARE = 0.01


@kernel(inner=True)
def _gain(clock: Clock) -> float:
    return 1 / min(clock.decisions + _LEAD, _MEMORY)


def offered(state: ForesightState, eligible: Booleans) -> None:
    note_eligible(state.fitted.cases, eligible)
    gain = _gain(state.fitted.clock[0])
    for arm in range(len(eligible)):
        own: Availability = state.fitted.availability[arm]
        own.offered = max(own.offered + gain * (eligible[arm] - own.offered), _LEAST_SHARE)


@kernel(inner=True)
def note_choice(own: Availability, clock: Clock) -> None:
    clock.scarcity += _gain(clock) * (1 / own.offered - clock.scarcity)
    clock.decisions += 1


@routine(inner=True)
def settle_shares(availability: Records, clock: Clock) -> None:
    """A seldom chosen arm is never full, but would be as often as others if it were the best."""
    for arm in range(len(availability)):
        own: Availability = availability[arm]
        own.share = min(own.cap, own.offered, 1 / clock.scarcity)
