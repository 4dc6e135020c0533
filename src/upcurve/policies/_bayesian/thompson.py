"""Thompson sampling with conjugate priors (Liu, section 2.6.4)."""

import math
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._descriptions import Positive
from upcurve._engine import families
from upcurve._engine.families import BERNOULLI, EXPONENTIAL, GAUSSIAN, Family
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream, gammas, normal
from upcurve._engine.stream import Position
from upcurve.policies._base import Feature, Policy, Setting
from upcurve.policies._counts import Counts, count_outcome, new_counts


class ThompsonState(NamedTuple):
    counts: Counts
    family: int
    sign: float
    scale: float
    prior: float
    cache: Floats
    """Room for the shapes of Gamma draws, and for the draws."""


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
        code, room = families.CODES[self.family], np.zeros((2, 2 * len(setting.arms)))
        return ThompsonState(new_counts(setting), code, setting.sign, self.scale, self.prior, room)

    @staticmethod
    def score(state: ThompsonState, ask: Ask, scores: Floats, stream: Stream) -> None:
        seen, total = state.counts.seen[ask.case_type], state.counts.total[ask.case_type]
        prior, scale, position, arms = state.prior, state.scale, stream.position, len(scores)
        shapes, draws = state.cache[0], state.cache[1]
        if state.family == GAUSSIAN:
            for arm in range(arms):
                noise = scale * math.sqrt(prior + seen[arm]) * normal(position)
                scores[arm] = state.sign * (total[arm] + noise) / (prior + seen[arm])
        elif state.family == BERNOULLI:
            _sample_rates(state, seen, total, scores, position)
        else:
            of_rate = state.family == EXPONENTIAL
            for arm in range(arms):
                shapes[arm] = prior + (seen[arm] if of_rate else max(total[arm], 0.0))
            gammas(position, shapes[:arms], draws)
            for arm in range(arms):
                if of_rate:
                    mean = (prior * scale + max(total[arm], 0.0)) / draws[arm]
                else:
                    mean = draws[arm] / (prior / scale + seen[arm])
                scores[arm] = state.sign * mean

    learn = staticmethod(count_outcome)


@kernel
def _sample_rates(
    state: ThompsonState, seen: Floats, total: Floats, scores: Floats, position: Position
) -> None:
    """A Beta draw is one Gamma draw's share of two."""
    shapes, draws, arms = state.cache[0], state.cache[1], len(scores)
    of_failures, failures = shapes[arms:], draws[arms:]
    for arm in range(arms):
        shapes[arm] = state.prior + max(total[arm], 0.0)
        of_failures[arm] = state.prior + max(seen[arm] - total[arm], 0.0)
    gammas(position, shapes, draws)
    for arm in range(arms):
        scores[arm] = state.sign * draws[arm] / (draws[arm] + failures[arm])
