"""LinUCB with one set of weights for all arms (Li, Chu, Langford and Schapire, 2010)."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.cache import entry
from upcurve._descriptions import NonNegative, Positive
from upcurve._engine.protocol import Ask, Case
from upcurve._engine.samplers import Stream
from upcurve.policies._base import Feature, Policy, Setting
from upcurve.policies._contextual.linear import (
    Regression,
    add_case,
    add_outcome,
    fit,
    new_regression,
)


class LinUCBState(NamedTuple):
    model: Regression
    sign: float
    width: float


class LinUCB(Policy):
    """Chooses the highest θᵀx + width · σ · √(xᵀV⁻¹x).

    With `standardise` it learns an intercept and the noise σ, and works in any units. Without,
    it is the textbook form: no intercept, σ = 1 and V = XᵀX + ridge · I.
    """

    compiled: ClassVar[bool] = True
    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "context", "lower_is_better"})

    width: NonNegative = 1
    ridge: Positive = 1
    standardise: bool = True

    def start(self, setting: Setting) -> LinUCBState:
        model = new_regression(setting, self.ridge, self.standardise)
        return LinUCBState(model, setting.sign, self.width)

    @staticmethod
    def score(state: LinUCBState, ask: Ask, scores: Floats, stream: Stream) -> None:
        fit(state.model, ask.context)
        cache = state.model.cache
        scale = state.width * (math.sqrt(cache.noise[0]) if state.model.standardised else 1.0)
        for arm in range(len(scores)):
            width = cache.widths[arm]
            scores[arm] = state.sign * cache.means[arm] + scale * width
            if width == math.inf:
                scores[arm] = math.inf

    @staticmethod
    def use(state: LinUCBState, case: Case, weight: float) -> None:
        add_case(state.model, case.features, weight)

    @staticmethod
    def learn(
        state: LinUCBState, case: Case, outcome: float, provisional: bool, weight: float
    ) -> None:
        add_outcome(state.model, case.features, outcome, weight)

    def _predict(self, state: Any, context: Floats, threshold: float) -> dict[str, Floats]:
        entry(_fit, state.model, context)(state.model, context)
        cache, known = state.model.cache, 1.0 if state.model.gram[0, 0] else np.nan
        return {"mean": known * cache.means, "variance": np.full(len(context), known * cache.noise)}


def _fit(model: Regression, context: Floats) -> None:
    fit(model, context)
