"""HR-UCB: keep people for as long as possible (Liu, section 3.4)."""

import math
from collections.abc import Sequence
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
from upcurve.policies._base import Feature, Setting
from upcurve.policies._contextual import heteroscedastic, hybrid, hybrid_variance, linear
from upcurve.policies._contextual.base import LinearPolicy, has_outcomes
from upcurve.policies._contextual.heteroscedastic import VarianceModel
from upcurve.policies._contextual.hybrid import Hybrid
from upcurve.policies._contextual.hybrid_variance import HybridVariance
from upcurve.policies._contextual.lifetimes import (
    Theory,
    log_lifetime,
    theoretical_width,
    threshold_points,
)
from upcurve.policies._contextual.linear import Regression

# With a link that reaches 0, the least variance is this share of the greatest.
_LEAST_VARIANCE = 1e-3


class Estimates(NamedTuple):
    means: Floats
    variances: Floats
    widths: Floats


class HRUCBState(NamedTuple):
    model: Regression | None
    named: Hybrid | None
    spread: VarianceModel | HybridVariance
    cache: Estimates
    sampled: Floats
    """The number of cases that joined the sample."""
    people: Floats
    thresholds: Floats
    sign: float
    growth: float
    counts_total: bool
    width: float
    theoretical: bool
    theory: Theory


class HRUCB(LinearPolicy):
    """Chooses the arm with which a person can hope to stay longest.

    Outcomes are normal, with a mean and a variance that are both linear in the features. A person
    leaves at the first outcome that is worse than their threshold. In a bandit with `features=`,
    both have weights that the arms share and weights of each arm's own.

    Parameters
    ----------
    threshold : float or sequence of float, optional
        For decisions that give none: a number, or a sample of people's thresholds.
    objective : {"lifetime", "total"}, default "lifetime"
        "total" aims at the sum of a person's outcomes.
    width : float, default 0.5
        An arm's mean is raised by width · √log n standard errors.
    ridge : float, default 1
        How strongly the weights are drawn towards 0.
    growth : float, optional
        Learn from at most this many cases for each person so far: Γ(t) = K·t.
    link : (float, float), optional
        (slope, intercept) gives the dissertation's estimators, for a context in the unit ball and
        a variance of slope · φᵀx + intercept. Without it the model has intercepts and works in
        any units, which named features need.
    weight_bound : float, optional
        With `link`, the bound on |φ|; by default intercept / slope.
    constants : (float, float, float, float), optional
        With `link`, (C1, C2, C3, C4) gives the theoretical width in place of `width`.
    delta : float, default 0.1
        The δ of the theoretical width.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Liu (2020), dissertation, section 3.4.

    Examples
    --------
    The bold arm has the better mean, but it drives people off.

    >>> import upcurve as uc
    >>> bandit = uc.Bandit(["safe", "bold"], uc.policies.HRUCB(threshold=5), seed=1)
    >>> for swing in [-1, 1] * 50:
    ...     _ = bandit.record("safe", 7 + swing / 2, context=[0])
    ...     _ = bandit.record("bold", 8 + swing * 4, context=[1])
    >>> bandit.decide(context={"safe": [0], "bold": [1]}).arm
    'safe'
    """

    compiled: ClassVar[bool] = True
    supports: ClassVar[frozenset[Feature]] = frozenset(
        {"context", "features", "lower_is_better", "person", "threshold"}
    )

    threshold: Number | Annotated[Sequence[Number], Field(min_length=1)] | None = None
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
            *self._models(setting, (slope, intercept), self._limits(least, most)),
            cache=Estimates(*(np.zeros(len(setting.arms)) for _ in Estimates._fields)),
            sampled=np.zeros(1),
            people=np.zeros(1),
            thresholds=threshold_points(self.threshold),
            sign=setting.sign,
            growth=self.growth or math.inf,
            counts_total=self.objective == "total",
            width=self.width,
            theoretical=self.constants is not None,
            theory=Theory(setting.features, self.ridge, self.delta, slope, bound, most, *constants),
        )

    def _models(
        self, setting: Setting, link: tuple[float, float], limits: tuple[float, float]
    ) -> tuple[Regression | None, Hybrid | None, VarianceModel | HybridVariance]:
        if not setting.feature_kinds:
            model = linear.new_regression(setting, self.ridge, standardised=self.link is None)
            return model, None, heteroscedastic.new_variance_model(setting, link, limits)
        if self.link is not None:
            self._refuse("link is for a context in the unit ball, not for named features")
        named = hybrid.new_hybrid(setting, self.ridge)
        return None, named, hybrid_variance.new_hybrid_variance(setting, self.ridge, named)

    def _limits(self, least: float, most: float) -> tuple[float, float]:
        return least, most

    @staticmethod
    def score(state: HRUCBState, ask: Ask, scores: Floats, stream: Stream) -> None:
        """The index (3.20), through a rising function that keeps long lifetimes finite."""
        _estimate(state, ask.context)
        cache, cases = state.cache, state.sampled[0]
        optimism = state.width * math.sqrt(math.log(cases + 2))
        if state.theoretical:
            optimism = theoretical_width(state.theory, max(cases, 1.0))
        for arm in range(len(scores)):
            mean, sd = state.sign * cache.means[arm], math.sqrt(cache.variances[arm])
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
        return 1 if state.sampled[0] < state.growth * people else 0

    @staticmethod
    def use(state: HRUCBState, case: Case, weight: float) -> None:
        state.people[0] += weight * case.newcomer
        if case.mark:
            state.sampled[0] += weight
            _use(state.model, state.named, state.spread, case, weight)

    @staticmethod
    def learn(
        state: HRUCBState, case: Case, outcome: float, provisional: bool, weight: float
    ) -> None:
        if case.mark:
            _learn(state.model, state.named, state.spread, case, outcome, weight)

    def _needs_threshold(self) -> bool:
        return self.threshold is None

    def _predict(self, state: Any, context: Floats, threshold: float) -> dict[str, Floats]:
        columns = np.full((4, len(state.cache.means)), np.nan)
        if state.named is not None:
            hybrid_variance.warn_of_left_out(state.spread, state.named.encoder.fitted.used[0])
        if has_outcomes(state):
            arguments = state, context, threshold, columns
            entry(_predict, *arguments, state=state)(*arguments)
        return dict(zip(("mean", "variance", "risk", "lifetime"), columns, strict=True))


class SigmaMaxUCB(HRUCB):
    """The rival of section 3.6 that takes every variance to be the greatest possible."""

    supports: ClassVar[frozenset[Feature]] = HRUCB.supports - {"features"}

    link: tuple[Positive, Positive] = (1, 2)

    def _limits(self, least: float, most: float) -> tuple[float, float]:
        return most, most


@kernel
def _softplus(value: float) -> float:
    return max(value, 0.0) + math.log1p(math.exp(-abs(value)))


@routine
def _estimate(state: HRUCBState, context: Floats) -> None:
    _fit(state.model, state.named, state, context)


@kernel
def _fit(model: Regression | None, named: Hybrid | None, state: Any, context: Floats) -> None:
    if model is not None:
        linear.fit(model, context)
        heteroscedastic.fit_variances(state.spread, model)
        _keep(state.cache, model.cache.means, state.spread.cache.variances, model.cache.widths)
    if named is not None:
        hybrid.fit(named, context[0])
        hybrid_variance.fit_variances(state.spread, named)
        _keep(state.cache, named.cache.means, state.spread.cache.variances, named.cache.widths)


@kernel
def _keep(estimates: Estimates, means: Floats, variances: Floats, widths: Floats) -> None:
    for arm in range(len(means)):
        estimates.means[arm], estimates.variances[arm] = means[arm], variances[arm]
        estimates.widths[arm] = widths[arm]


@kernel
def _use(
    model: Regression | None, named: Hybrid | None, spread: Any, case: Case, weight: float
) -> None:
    if model is not None:
        linear.add_case(model, case.features, weight)
    if named is not None:
        hybrid_variance.add_case(spread, named, case.arm, case.features, weight)


@kernel
def _learn(
    model: Regression | None,
    named: Hybrid | None,
    spread: Any,
    case: Case,
    outcome: float,
    weight: float,
) -> None:
    if model is not None:
        linear.add_outcome(model, case.features, outcome, weight)
        heteroscedastic.add_residual_terms(spread, model.cache.row, outcome, weight)
    if named is not None:
        hybrid.add_outcome(named, case.arm, case.features, outcome, weight)
        hybrid_variance.add_residual_terms(spread, named, case.arm, outcome, weight)


def _predict(state: HRUCBState, context: Floats, threshold: float, columns: Floats) -> None:
    _estimate(state, context)
    points = state.thresholds
    for arm in range(len(state.cache.means)):
        mean, variance = state.cache.means[arm], state.cache.variances[arm]
        signed, sd = state.sign * mean, math.sqrt(variance)
        lifetime = log_lifetime(signed, sd, state.sign, threshold, points)
        risk = math.exp(-lifetime)
        if math.isnan(threshold):
            risk = 0.0
            for point in points:
                risk += math.exp(-log_lifetime(signed, sd, state.sign, point, points)) / len(points)
        columns[0, arm], columns[1, arm] = mean, variance
        columns[2, arm], columns[3, arm] = risk, math.exp(lifetime)
