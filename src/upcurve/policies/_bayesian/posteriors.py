"""The conjugate posteriors that the Bayesian policies share (Liu, section 2.6.4)."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, NamedTuple

from pydantic import Field

from upcurve._compile.decorators import kernel
from upcurve._descriptions import Positive
from upcurve._engine import families
from upcurve._engine.families import BERNOULLI, EXPONENTIAL, GAUSSIAN, Family
from upcurve.policies._base import Policy
from upcurve.policies._counts import Counts, mean_of

PriorWeight = Annotated[float, Field(ge=1e-6, le=1e9)]


class Prior(NamedTuple):
    family: int
    weight: float
    scale: float


class ConjugatePolicy(Policy, abstract=True):
    """A policy with the priors of `Thompson`."""

    family: Family = "bernoulli"
    _: KW_ONLY
    scale: Positive = 1
    prior: PriorWeight = 1

    def outcome_range(self) -> tuple[float, float]:
        return families.outcome_range(self.family)

    def _prior(self) -> Prior:
        return Prior(families.CODES[self.family], self.prior, self.scale)


@kernel
def posterior(prior: Prior, counts: Counts, case_type: int, arm: int) -> tuple[float, float]:
    """A beta's two shapes, a normal's mean and standard deviation, or a gamma's shape and rate.

    The gamma is of an exponential's rate or of a Poisson's mean. A pending case counts as one that
    gave the arm's mean outcome, which narrows the posterior and so spreads a burst.
    """
    used, total = counts.used[case_type, arm], counts.total[case_type, arm]
    if used != counts.seen[case_type, arm]:
        total = used * mean_of(counts, case_type, arm)
    weight = prior.weight
    if prior.family == BERNOULLI:
        return weight + max(total, 0.0), weight + max(used - total, 0.0)
    if prior.family == GAUSSIAN:
        return total / (weight + used), prior.scale / math.sqrt(weight + used)
    if prior.family == EXPONENTIAL:
        return weight + used, weight * prior.scale + max(total, 0.0)
    return weight + max(total, 0.0), weight / prior.scale + used


@kernel
def posterior_mean(family: int, first: float, second: float) -> float:
    """The expected mean outcome of an arm that has had a case."""
    if family == BERNOULLI:
        return first / (first + second)
    if family == GAUSSIAN:
        return first
    return second / (first - 1) if family == EXPONENTIAL else first / second
