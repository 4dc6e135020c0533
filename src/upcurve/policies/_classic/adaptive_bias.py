"""The estimate Ĉ(t) of how much bias BMLE needs (Liu, Algorithms 1 to 3)."""

import math
from typing import NamedTuple

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve.policies._classic.biased_likelihood import critical_ratio
from upcurve.policies._counts import Counts

BOUNDED, SUB_EXPONENTIAL, SUB_GAUSSIAN = 1, 2, 3


class Scheme(NamedTuple):
    """One of the three algorithms. Means are multiplied by the sign, so that higher is better."""

    algorithm: int
    rho: float
    """The outcomes' range, their ρ or their σ, by algorithm."""
    kappa: float
    epsilon: float
    worst: float
    best: float
    linear: float
    constant: float
    """A gap Δ takes (linear · Δ + constant) / Δ² cases for each unit of log t."""


def new_scheme(
    algorithm: int, arms: int, rho: float, kappa: float, epsilon: float, worst: float, best: float
) -> Scheme:
    linear, constant = {
        BOUNDED: (0.0, (arms + 2) * rho**2 / (2 * epsilon**2)),
        SUB_EXPONENTIAL: (16 * kappa / epsilon, 32 * rho**2 / epsilon**2),
        SUB_GAUSSIAN: (0.0, 256 * rho**2),
    }[algorithm]
    return Scheme(algorithm, rho, kappa, epsilon, worst, best, linear, constant)


@kernel
def surely_reaches(scheme: Scheme, spread: float, ceiling: float) -> bool:
    """Whether Ĉ is at least `ceiling` when no two means differ by more than `spread`.

    Δ̂ is at most the spread, and 1/K* is at least (1 − ε/2)·Δ̂, which is over Δ̂/2.
    """
    return (2 * ceiling - scheme.linear) * spread <= scheme.constant


@kernel
def _width(scheme: Scheme, cases: float, budget: float) -> float:
    if scheme.algorithm == SUB_EXPONENTIAL:
        heavy = scheme.kappa * budget
        return (heavy + math.sqrt(heavy**2 + 2 * scheme.rho**2 * cases * budget)) / cases
    return scheme.rho * math.sqrt(budget / cases)


@routine
def estimated_constant(
    scheme: Scheme,
    counts: Counts,
    case_type: int,
    family: int,
    trials: float,
    sign: float,
    log_time: float,
    extremes: Floats,
) -> float:
    """Ĉ(t), infinite until one arm is clearly best. Notes the least and the greatest mean."""
    arms = counts.seen.shape[1]
    least, greatest = math.inf, -math.inf
    top, its_lower, runner_up = -math.inf, -math.inf, -math.inf
    for arm in range(arms):
        seen, lower, upper = counts.seen[case_type, arm], scheme.worst, scheme.best
        if seen:
            mean = counts.total[case_type, arm] / seen
            least, greatest = min(least, mean), max(greatest, mean)
            mean, width = max(sign * mean, lower), _width(scheme, seen, (arms + 2) * log_time)
            lower, upper = max(mean - width, lower), min(mean + width, upper)
        if upper > top:
            top, its_lower, runner_up = upper, lower, top
        else:
            runner_up = max(runner_up, upper)
    extremes[0], extremes[1] = least, greatest
    gap = its_lower - runner_up
    if not 0 < gap < math.inf:
        return math.inf
    if scheme.algorithm == SUB_GAUSSIAN:
        return scheme.constant / gap
    if math.isinf(scheme.worst):
        return math.inf
    near_best = sign * (top - scheme.epsilon * gap / 2)
    ratio = critical_ratio(family, trials, sign, near_best, sign * scheme.worst)
    return (scheme.linear * gap + scheme.constant) / (gap * gap * ratio)
