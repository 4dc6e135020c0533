"""The distributions that outcomes follow, by the codes that kernels know them by."""

import math
from typing import Literal

from upcurve._compile.decorators import kernel, routine
from upcurve._engine.samplers import binomial, gamma_once, normal, poisson, uniform
from upcurve._engine.stream import Position

Family = Literal["bernoulli", "gaussian", "exponential", "poisson"]

BERNOULLI, GAUSSIAN, EXPONENTIAL, POISSON, BINOMIAL, GAMMA = range(6)
CODES = {
    "bernoulli": BERNOULLI,
    "gaussian": GAUSSIAN,
    "exponential": EXPONENTIAL,
    "poisson": POISSON,
    "binomial": BINOMIAL,
    "gamma": GAMMA,
}


def outcome_range(family: str, trials: float = 1) -> tuple[float, float]:
    """The least and the greatest outcome; `trials` is a binomial's."""
    if family == "gaussian":
        return -math.inf, math.inf
    return 0.0, {"bernoulli": 1.0, "binomial": float(trials)}.get(family, math.inf)


@routine
def _draw_other(position: Position, family: int, mean: float, parameter: float) -> float:
    if family == GAUSSIAN:
        return mean + parameter * normal(position)
    if family == EXPONENTIAL:
        return -mean * math.log(uniform(position))
    if family == POISSON:
        return float(poisson(position, mean))
    if family == BINOMIAL:
        return float(binomial(position, int(parameter), mean / parameter))
    return mean * gamma_once(position, parameter) / parameter


@kernel
def draw_outcome(position: Position, family: int, mean: float, parameter: float) -> float:
    """`parameter` is a Gaussian's standard deviation, a binomial's trials or a gamma's shape."""
    if family == BERNOULLI:
        return 1.0 if uniform(position) < mean else 0.0
    return _draw_other(position, family, mean, parameter)
