"""The baseline that learns nothing."""

from dataclasses import field
from typing import ClassVar, NamedTuple

from upcurve._arrays import Floats
from upcurve._engine import families
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve.policies._base import Feature, Policy, Setting


class UniformState(NamedTuple):
    weight: float


class Uniform(Policy):
    """Gives every eligible arm the same chance.

    Parameters
    ----------
    warm_up : int, default 0
        The cases that every arm gets first.
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, optional
        The kind of outcome. It changes no choice, but `observe` checks it and `beliefs` uses it.
    """

    compiled: ClassVar[bool] = True
    output = "distribution"
    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    family: families.Family | None = field(default=None, kw_only=True)

    def outcome_range(self) -> tuple[float, float]:
        return families.outcome_range(self.family or "gaussian")

    def start(self, setting: Setting) -> UniformState:
        return UniformState(1.0)

    @staticmethod
    def score(state: UniformState, ask: Ask, scores: Floats, stream: Stream) -> None:
        scores[:] = state.weight
