"""Thompson sampling with conjugate priors (Liu, section 2.6.4)."""

import math
from typing import Annotated, ClassVar, NamedTuple

from pydantic import Field

from upcurve._arrays import Floats
from upcurve._descriptions import Positive
from upcurve._engine import families
from upcurve._engine.families import BERNOULLI, EXPONENTIAL, GAUSSIAN, Family
from upcurve._engine.gamma_batch import GammaBatch, draw_gammas, new_batch
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream, normal
from upcurve.policies._base import Feature, Policy, Setting
from upcurve.policies._counts import Counts, count_outcome, new_counts


class ThompsonState(NamedTuple):
    counts: Counts
    family: int
    sign: float
    scale: float
    prior: float
    cache: GammaBatch


class Thompson(Policy):
    """Draws a mean for each arm from its posterior, and chooses the best draw.

    The priors are Beta(w, w) for a Bernoulli mean, N(0, scale²/w) for a Gaussian mean,
    Gamma(w, rate w · scale) for an exponential rate, and Gamma(w, rate w / scale) for a Poisson
    mean.

    Parameters
    ----------
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, default "bernoulli"
        The distribution of an outcome.
    scale : float, default 1
        A Gaussian's standard deviation, or a typical exponential or Poisson outcome.
    prior : float, default 1
        The prior's weight w, from 0.1 up.
    warm_up : int, default 0
        The cases that every arm gets first.

    Examples
    --------
    >>> import upcurve as uc
    >>> bandit = uc.Bandit(["a", "b"], uc.policies.Thompson(), seed=1)
    >>> for arm, outcome in [("a", 1), ("b", 0)] * 10:
    ...     _ = bandit.record(arm, outcome)
    >>> bandit.probabilities().round(2).tolist()
    [1.0, 0.0]
    """

    compiled: ClassVar[bool] = True
    output = "sample"
    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    family: Family = "bernoulli"
    scale: Positive = 1
    prior: Annotated[Positive, Field(ge=0.1)] = 1

    def outcome_range(self) -> tuple[float, float]:
        return families.outcome_range(self.family)

    def start(self, setting: Setting) -> ThompsonState:
        code, room = families.CODES[self.family], new_batch(2 * len(setting.arms))
        return ThompsonState(new_counts(setting), code, setting.sign, self.scale, self.prior, room)

    @staticmethod
    def score(state: ThompsonState, ask: Ask, scores: Floats, stream: Stream) -> None:
        seen, total = state.counts.seen[ask.case_type], state.counts.total[ask.case_type]
        prior, scale, position, arms = state.prior, state.scale, stream.position, len(scores)
        if state.family == GAUSSIAN:
            for arm in range(arms):
                noise = scale * math.sqrt(prior + seen[arm]) * normal(position)
                scores[arm] = state.sign * (total[arm] + noise) / (prior + seen[arm])
            return
        # A Beta draw is one Gamma draw's share of two.
        is_beta, of_rate = state.family == BERNOULLI, state.family == EXPONENTIAL
        shapes, draws = state.cache.shapes, state.cache.draws
        of_failures, failures = shapes[arms:], draws[arms:]
        for arm in range(arms):
            count, outcomes = seen[arm], total[arm]
            shapes[arm] = prior + (count if of_rate else max(outcomes, 0.0))
            of_failures[arm] = prior + max(count - outcomes, 0.0)
        draw_gammas(position, state.cache, 2 * arms if is_beta else arms)
        for arm in range(arms):
            if is_beta:
                scores[arm] = state.sign * draws[arm] / (draws[arm] + failures[arm])
            elif of_rate:
                scores[arm] = state.sign * (prior * scale + max(total[arm], 0.0)) / draws[arm]
            else:
                scores[arm] = state.sign * draws[arm] / (prior / scale + seen[arm])

    learn = staticmethod(count_outcome)
