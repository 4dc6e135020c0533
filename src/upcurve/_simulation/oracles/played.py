"""The oracle of a world of cases: a policy that is shown what each arm is worth."""

from typing import ClassVar, NamedTuple

from upcurve._arrays import Floats
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve.policies._base import Feature, Policy, Setting


class ClairvoyantState(NamedTuple):
    arms: int


class Clairvoyant(Policy, abstract=True):
    """It runs as any policy does, so it keeps floors, caps and eligibility by the same rule."""

    compiled: ClassVar[bool] = True
    supports: ClassVar[frozenset[Feature]] = frozenset({"lower_is_better"})

    def start(self, setting: Setting) -> ClairvoyantState:
        return ClairvoyantState(len(setting.arms))

    @staticmethod
    def score(state: ClairvoyantState, ask: Ask, scores: Floats, stream: Stream) -> None:
        for arm in range(state.arms):
            scores[arm] = ask.context[0, arm]
