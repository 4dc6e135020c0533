"""HR-UCB: keep people for as long as possible (Liu, section 3.4)."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from upcurve._arrays import Floats
from upcurve._compile.cache import entry
from upcurve._compile.decorators import kernel, routine
from upcurve._descriptions import NonNegative, Number, Positive
from upcurve._engine.protocol import Ask, Case
from upcurve._engine.samplers import Stream
from upcurve.policies._base import Feature, Policy, Setting
from upcurve.policies._contextual.heteroscedastic import (
    VarianceModel,
    add_residual_terms,
    fit_variances,
    new_variance_model,
)
from upcurve.policies._contextual.lifetimes import (
    Theory,
    log_lifetime,
    theoretical_width,
    threshold_points,
)
from upcurve.policies._contextual.linear import (
    Regression,
    add_case,
    add_outcome,
    fit,
    new_regression,
)

# With a link that reaches 0, the least variance is this share of the greatest.
_LEAST_VARIANCE = 1e-3


class HRUCBState(NamedTuple):
    model: Regression
    spread: VarianceModel
    people: Floats
    thresholds: Floats
    sign: float
    growth: float
    counts_total: bool
    width: float
    theoretical: bool
    theory: Theory


class HRUCB(Policy):
    """Chooses the arm with which a person can hope to stay longest.

    Outcomes are normal, with a mean and a variance that are both linear in the context. A person
    leaves at the first outcome that is worse than their threshold. `threshold` serves where a
    decision gives none: a number, or a sample of people's thresholds. `objective="total"` aims at
    the sum of a person's outcomes instead. `growth` keeps at most that many cases for each person
    so far: Γ(t) = K·t.

    By default the model has intercepts and works in any units, and an arm's mean is raised by
    `width` · √log n standard errors. `link=(slope, intercept)` gives the dissertation's estimators
    instead, for features in the unit ball and a variance of slope · φᵀx + intercept with
    |φ| ≤ `weight_bound`. With a link, `constants=(C1, C2, C3, C4)` gives its theoretical width.
    """

    compiled: ClassVar[bool] = True
    supports: ClassVar[frozenset[Feature]] = frozenset(
        {"context", "lower_is_better", "person", "threshold"}
    )

    threshold: Number | Annotated[tuple[Number, ...], Field(min_length=1)] | None = None
    _: KW_ONLY
    objective: Literal["lifetime", "total"] = "lifetime"
    width: NonNegative = 0.5
    ridge: Positive = 1
    growth: Annotated[Positive, Field(ge=1)] | None = None
    link: tuple[Positive, Positive] | None = None
    weight_bound: Positive | None = None
    constants: tuple[Positive, Positive, NonNegative, NonNegative] | None = None
    delta: Annotated[float, Field(gt=0, lt=1)] = 0.1

    def _check(self) -> None:
        for name in ("constants", "weight_bound"):
            if getattr(self, name) is not None and self.link is None:
                self._refuse(f"{name} needs link=(slope, intercept)")

    def start(self, setting: Setting) -> HRUCBState:
        slope, intercept = self.link or (1.0, 0.0)
        # By default, the largest bound for which no variance is negative.
        bound = self.weight_bound or intercept / slope
        most = intercept + slope * bound
        least = max(intercept - slope * bound, _LEAST_VARIANCE * most)
        constants = self.constants or (1.0, 1.0, 0.0, 0.0)
        return HRUCBState(
            model=new_regression(setting, self.ridge, standardised=self.link is None),
            spread=new_variance_model(setting, (slope, intercept), self._limits(least, most)),
            people=np.zeros(1),
            thresholds=threshold_points(self.threshold),
            sign=setting.sign,
            growth=self.growth or math.inf,
            counts_total=self.objective == "total",
            width=self.width,
            theoretical=self.constants is not None,
            theory=Theory(setting.features, self.ridge, self.delta, slope, bound, most, *constants),
        )

    def _limits(self, least: float, most: float) -> tuple[float, float]:
        return least, most

    @staticmethod
    def score(state: HRUCBState, ask: Ask, scores: Floats, stream: Stream) -> None:
        """The index (3.20), through a rising function that keeps long lifetimes finite."""
        _estimate(state, ask.context)
        cache, cases = state.model.cache, state.model.decided[0, 0]
        optimism = state.width * math.sqrt(math.log(cases + 2))
        if state.theoretical:
            optimism = theoretical_width(state.theory, max(cases, 1.0))
        for arm in range(len(scores)):
            mean, sd = state.sign * cache.means[arm], math.sqrt(state.spread.cache.variances[arm])
            bonus = optimism * cache.widths[arm]
            if not state.theoretical:
                mean += bonus * sd
            lifetime = log_lifetime(mean, sd, state.sign, ask.threshold, state.thresholds)
            gain = mean if state.counts_total else 1.0
            if state.theoretical:
                gain += bonus * math.exp(-lifetime)
            if cache.widths[arm] == math.inf:
                scores[arm] = math.inf
            elif state.counts_total or state.theoretical:
                scores[arm] = math.copysign(_softplus(lifetime + math.log(abs(gain))), gain)
            else:
                scores[arm] = lifetime

    @staticmethod
    def _mark(state: HRUCBState, case: Case) -> int:
        """1 if the case joins the sample."""
        people = max(state.people[0] + case.newcomer, 1.0)
        return 1 if state.model.decided[0, 0] < state.growth * people else 0

    @staticmethod
    def use(state: HRUCBState, case: Case, weight: float) -> None:
        state.people[0] += weight * case.newcomer
        if case.mark:
            add_case(state.model, case.features, weight)

    @staticmethod
    def learn(
        state: HRUCBState, case: Case, outcome: float, provisional: bool, weight: float
    ) -> None:
        if case.mark:
            add_outcome(state.model, case.features, outcome, weight)
            add_residual_terms(state.spread, state.model.cache.row, outcome, weight)

    def _needs_threshold(self) -> bool:
        return self.threshold is None

    def _predict(self, state: Any, context: Floats, threshold: float) -> dict[str, Floats]:
        columns = np.full((4, len(context)), np.nan)
        if state.model.gram[0, 0]:
            arguments = state, context, threshold, columns
            entry(_predict, *arguments, state=state)(*arguments)
        return dict(zip(("mean", "variance", "risk", "lifetime"), columns, strict=True))


class SigmaMaxUCB(HRUCB):
    """The rival of section 3.6 that takes every variance to be the greatest possible."""

    link: tuple[Positive, Positive] = (1, 2)

    def _limits(self, least: float, most: float) -> tuple[float, float]:
        return most, most


@kernel
def _softplus(value: float) -> float:
    return max(value, 0.0) + math.log1p(math.exp(-abs(value)))


@routine
def _estimate(state: HRUCBState, context: Floats) -> None:
    fit(state.model, context)
    fit_variances(state.spread, state.model)


def _predict(state: HRUCBState, context: Floats, threshold: float, columns: Floats) -> None:
    _estimate(state, context)
    points = state.thresholds
    for arm in range(len(context)):
        mean, variance = state.model.cache.means[arm], state.spread.cache.variances[arm]
        signed, sd = state.sign * mean, math.sqrt(variance)
        lifetime = log_lifetime(signed, sd, state.sign, threshold, points)
        risk = math.exp(-lifetime)
        if math.isnan(threshold):
            risk = 0.0
            for point in points:
                risk += math.exp(-log_lifetime(signed, sd, state.sign, point, points)) / len(points)
        columns[0, arm], columns[1, arm] = mean, variance
        columns[2, arm], columns[3, arm] = risk, math.exp(lifetime)
