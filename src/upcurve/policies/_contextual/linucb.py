"""LinUCB (Li, Chu, Langford and Schapire, 2010), and LinBMLE, which has another bonus."""

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.cache import entry
from upcurve._compile.decorators import kernel
from upcurve._descriptions import NonNegative, Positive
from upcurve._engine.protocol import Ask, Case
from upcurve._engine.samplers import Stream
from upcurve.policies._base import Feature, Setting
from upcurve.policies._contextual import hybrid, linear
from upcurve.policies._contextual.base import LinearPolicy, has_outcomes
from upcurve.policies._contextual.hybrid import Hybrid
from upcurve.policies._contextual.linear import Regression


class LinUCBState(NamedTuple):
    model: Regression | None
    named: Hybrid | None
    sign: float
    width: float
    bias: float


class _LinearIndex(LinearPolicy, abstract=True):
    compiled: ClassVar[bool] = True
    supports: ClassVar[frozenset[Feature]] = frozenset(
        {"arm_features", "bonus", "context", "features", "lower_is_better"}
    )

    def _start(
        self, setting: Setting, ridge: float, standardise: bool, width: float, bias: float
    ) -> LinUCBState:
        if not setting.feature_kinds and setting.arm_features is None:
            model = linear.new_regression(setting, ridge, standardise)
            return LinUCBState(model, None, setting.sign, width, bias)
        if not standardise:
            self._refuse("named features are always standardised; leave out standardise=False")
        return LinUCBState(None, hybrid.new_hybrid(setting, ridge), setting.sign, width, bias)

    @staticmethod
    def score(state: LinUCBState, ask: Ask, scores: Floats, stream: Stream) -> None:
        _score(state, state.model, state.named, ask, scores)

    @staticmethod
    def use(state: LinUCBState, case: Case, weight: float) -> None:
        _use(state.model, state.named, case, weight)

    @staticmethod
    def learn(
        state: LinUCBState, case: Case, outcome: float, provisional: bool, weight: float
    ) -> None:
        _learn(state.model, state.named, case, outcome, weight)

    def _predict(self, state: Any, context: Floats, threshold: float) -> dict[str, Floats]:
        arguments = state.model, state.named, context
        entry(_fit, *arguments)(*arguments)
        cache, known = (state.model or state.named).cache, 1.0 if has_outcomes(state) else np.nan
        variances = np.full(len(cache.means), known * cache.noise)
        return {"mean": known * cache.means, "variance": variances}


class LinUCB(_LinearIndex):
    """Chooses the highest θᵀx + width · σ · √(xᵀV⁻¹x).

    In a bandit with `features=`, θ is the sum of weights that the arms share and weights of each
    arm's own. With `arm_features=`, the shared weights follow an arm's features.
    With a context that has a row for each arm, one θ serves them all.

    Parameters
    ----------
    width : float, default 1
        The standard errors that are added to each arm's mean.
    ridge : float, default 1
        How strongly the weights are drawn towards 0.
    standardise : bool, default True
        Learn an intercept and the noise σ, and work in any units. Without it, this is the
        textbook form: no intercept, σ = 1 and V = XᵀX + ridge · I. Named features need it.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Li, Chu, Langford and Schapire (2010). A contextual-bandit approach to personalized news
    article recommendation.

    Examples
    --------
    >>> import upcurve as uc
    >>> bandit = uc.Bandit(["cheap", "dear"], uc.policies.LinUCB(), seed=1)
    >>> for price, sales in [(1, 9), (2, 7), (4, 3), (5, 1)]:
    ...     _ = bandit.record("cheap", sales, context=[price])
    >>> bandit.decide(context={"cheap": [2], "dear": [4]}).arm
    'cheap'
    """

    width: NonNegative = 1
    ridge: Positive = 1
    standardise: bool = True

    def start(self, setting: Setting) -> LinUCBState:
        return self._start(setting, self.ridge, self.standardise, self.width, 0.0)


class LinBMLE(_LinearIndex):
    """Chooses the highest θᵀx + ½ α(t) xᵀV⁻¹x, with α(t) = bias · σ · √t after t cases.

    That is the arm whose likelihood gains most from a bias towards better means: the contextual
    BMLE that Liu's section 2.7 proposes. Its model is `LinUCB`'s.

    Parameters
    ----------
    bias : float, default 1
        The factor of α(t).
    ridge, standardise, warm_up
        As for `LinUCB`.

    References
    ----------
    Hung, Hsieh, Liu and Kumar (2021). Reward-biased maximum likelihood estimation for linear
    stochastic bandits.

    Examples
    --------
    >>> import upcurve as uc
    >>> bandit = uc.Bandit(["cheap", "dear"], uc.policies.LinBMLE(), seed=1)
    >>> for price, sales in [(1, 9), (2, 7), (4, 3), (5, 1)]:
    ...     _ = bandit.record("cheap", sales, context=[price])
    >>> bandit.decide(context={"cheap": [2], "dear": [4]}).arm
    'cheap'
    """

    bias: NonNegative = 1
    ridge: Positive = 1
    standardise: bool = True

    def start(self, setting: Setting) -> LinUCBState:
        return self._start(setting, self.ridge, self.standardise, 0.0, self.bias)


def _fit(model: Regression | None, named: Hybrid | None, context: Floats) -> None:
    if model is not None:
        linear.fit(model, context)
    if named is not None:
        hybrid.fit(named, context[0])


@kernel
def _score(
    state: LinUCBState,
    model: Regression | None,
    named: Hybrid | None,
    ask: Ask,
    scores: Floats,
) -> None:
    context, bias = ask.context, state.bias * math.sqrt(ask.step)
    if model is not None:
        linear.fit(model, context)
        sd = math.sqrt(model.cache.noise[0]) if model.standardised else 1.0
        _set_scores(state, model.cache.means, model.cache.widths, sd, bias, scores)
    if named is not None:
        hybrid.fit(named, context[0])
        sd = math.sqrt(named.cache.noise[0])
        _set_scores(state, named.cache.means, named.cache.widths, sd, bias, scores)


@kernel
def _set_scores(
    state: LinUCBState, means: Floats, widths: Floats, sd: float, bias: float, scores: Floats
) -> None:
    for arm in range(len(scores)):
        scores[arm] = (
            state.sign * means[arm] + (state.width + bias * widths[arm] / 2) * sd * widths[arm]
        )
        if widths[arm] == math.inf:
            scores[arm] = math.inf


@kernel
def _use(model: Regression | None, named: Hybrid | None, case: Case, weight: float) -> None:
    if model is not None:
        linear.add_case(model, case.features, weight)
    if named is not None:
        hybrid.add_case(named, case.arm, case.features, weight)


@kernel
def _learn(
    model: Regression | None, named: Hybrid | None, case: Case, outcome: float, weight: float
) -> None:
    if model is not None:
        linear.add_outcome(model, case.features, outcome, weight)
    if named is not None:
        hybrid.add_outcome(named, case.arm, case.features, outcome, weight)
