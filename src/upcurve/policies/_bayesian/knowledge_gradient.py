"""The online knowledge gradient and its variants (Liu, section 2.6.3.2)."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar, Literal, NamedTuple, get_args

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._engine.families import BERNOULLI
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve._engine.special import link
from upcurve.policies._base import Feature, Setting
from upcurve.policies._bayesian.gains import (
    best_batch_gain,
    log_run_gain,
    one_case_gain,
    shortest_run,
)
from upcurve.policies._bayesian.posteriors import ConjugatePolicy, Prior, posterior, posterior_mean
from upcurve.policies._counts import Counts, count_outcome, count_use, new_counts

Variant = Literal["plain", "star", "min", "mn"]

_PLAIN, _STAR, _MIN, _MN = range(4)
_FAMILIES = {"star": ("gaussian", "bernoulli"), "min": ("bernoulli",), "mn": ("bernoulli",)}


class KnowledgeGradientState(NamedTuple):
    counts: Counts
    prior: Prior
    sign: float
    variant: int
    horizon: int


@kernel(inner=True)
def _value(
    state: KnowledgeGradientState, first: float, second: float, rival: float, left: float
) -> float:
    if state.variant == _MIN:
        return log_run_gain(first, second, rival)
    if state.variant == _MN:
        return -shortest_run(first, second, rival)
    family, _, scale = state.prior
    mean = posterior_mean(family, first, second)
    if state.variant == _PLAIN:
        return state.sign * mean + left * one_case_gain(family, first, second, scale, rival)
    deviation, weight = second, (scale / second) ** 2
    if family == BERNOULLI:
        weight = first + second
        deviation = math.sqrt(first * second / (weight + 1)) / weight
    gain = best_batch_gain(abs(mean - rival), deviation, weight, max(left, 1.0))
    return state.sign * mean + left * gain


class KnowledgeGradient(ConjugatePolicy):
    """Chooses the highest posterior mean + cases left · what trying the arm adds to the best mean.

    Without a horizon, or past it, as many cases are taken to be left as have gone.

    Parameters
    ----------
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, default "bernoulli"
        The distribution of an outcome.
    scale : float, default 1
        A Gaussian's standard deviation, or a typical exponential or Poisson outcome.
    prior : float, default 1
        The prior's weight, as for `Thompson`.
    variant : {"plain", "star", "min", "mn"}, default "plain"
        "plain" looks one case ahead, and can stop exploring too soon. "star" (KG*) takes the
        batch that gains most for each case, by a normal approximation for a Bernoulli mean. The
        other two are for Bernoulli outcomes, and seek only to find the best arm, whatever that
        costs. Both look at the shortest run of outcomes that would change which arm seems best:
        "min" (KGMin) chooses the most gain for each case of that run, and "mn" (KGMN) the
        minimal number of cases.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Liu (2020). Optimality, Scalability, and Reneging in Bandit Learning, section 2.6.3.2.
    """

    compiled: ClassVar[bool] = True
    supports: ClassVar[frozenset[Feature]] = frozenset({"case_types", "lower_is_better"})

    _: KW_ONLY
    variant: Variant = "plain"

    def _check(self) -> None:
        suited = _FAMILIES.get(self.variant, (self.family,))
        if self.family not in suited:
            self._refuse(
                f"the {self.variant!r} variant is for the {' or '.join(suited)} family, "
                f"not the {self.family}"
            )

    def start(self, setting: Setting) -> KnowledgeGradientState:
        link()
        variant, horizon = get_args(Variant).index(self.variant), setting.horizon or 0
        return KnowledgeGradientState(
            new_counts(setting), self._prior(), setting.sign, variant, horizon
        )

    @staticmethod
    def score(state: KnowledgeGradientState, ask: Ask, scores: Floats, stream: Stream) -> None:
        prior, sign, best, runner_up = state.prior, state.sign, -math.inf, -math.inf
        for arm in range(len(scores)):
            scores[arm] = math.inf
            if ask.eligible[arm] and state.counts.used[ask.case_type, arm]:
                first, second = posterior(prior, state.counts, ask.case_type, arm)
                scores[arm] = sign * posterior_mean(prior.family, first, second)
                runner_up = max(runner_up, min(best, scores[arm]))
                best = max(best, scores[arm])
        left = float(state.horizon - ask.step - 1 if ask.step < state.horizon else ask.step)
        if runner_up == -math.inf:
            return
        for arm in range(len(scores)):
            if scores[arm] < math.inf:
                first, second = posterior(prior, state.counts, ask.case_type, arm)
                rival = sign * (runner_up if scores[arm] == best else best)
                scores[arm] = _value(state, first, second, rival, left)

    use = staticmethod(count_use)
    learn = staticmethod(count_outcome)
