"""Knowledge gradients: how much more outcomes of one arm are expected to improve the best mean.

Each takes the arm's posterior and `rival`, the best posterior mean among the other arms. Such a
gain is the same whether higher or lower outcomes are better.
"""

import math

import numpy as np

from upcurve._compile.decorators import kernel, routine
from upcurve._engine.families import BERNOULLI, EXPONENTIAL, GAUSSIAN
from upcurve._engine.special import betainc

_ROOT_HALF, _PEAK = math.sqrt(0.5), 1 / math.sqrt(2 * math.pi)
# A normal's density underflows beyond this many standard deviations.
_FAR = 37.0
# z² − r² at KG*'s peak, as a ratio of polynomials in r², fitted to the exact root within 5e-5.
# The peak is flat, so the gain there has about nine digits.
_PEAK_ABOVE = (1.77568967, 23.7604667, 69.657399, 49.600542, 8.87570131, 0.374564988)
_PEAK_BELOW = (0.887849039, 14.5418244, 59.9782687, 66.2090893, 17.8448139, 1.0)
# From here on, the nearest whole batch is as good as the best one, to those digits.
_LARGE_BATCH = 1000.0


@kernel
def _normal_gain(distance: float, spread: float) -> float:
    """E(X − distance)⁺ for a normal X with mean 0."""
    if distance >= _FAR * spread:
        return 0.0
    z = distance / spread
    return spread * (_PEAK * math.exp(-z * z / 2) - z * math.erfc(z * _ROOT_HALF) / 2)


@routine
def _poisson_gain(shape: float, rate: float, rival: float) -> float:
    """The next count is negative binomial, and matters once it is beyond `needed`."""
    needed, mean = rival * (rate + 1) - shape, shape / rate
    if needed < 0:
        return 0.0
    count = math.floor(needed) + 1.0
    ways = math.lgamma(count + shape) - math.lgamma(count) - math.lgamma(shape)
    excess = math.exp(ways - (shape - 1) * math.log1p(1 / rate) - count * math.log1p(rate))
    if needed >= mean:
        tail = betainc(count, shape, 1 / (rate + 1), 0)
    else:
        tail = betainc(shape, count, rate / (rate + 1), 0)
    gain = (excess - abs(needed - mean) * tail) / (rate + 1)
    # The gain is at most half the posterior's deviation, whatever rounding does at huge counts.
    return min(gain, math.sqrt(shape) / rate / 2) if gain > 0 else 0.0


@kernel
def one_case_gain(family: int, first: float, second: float, scale: float, rival: float) -> float:
    """The exact gain from one more case (Ryzhov, Powell and Frazier, 2012)."""
    if family == BERNOULLI:
        mean, cases = first / (first + second), first + second + 1
        if mean <= rival:
            return mean * max((first + 1) / cases - rival, 0.0)
        return (1 - mean) * max(rival - first / cases, 0.0)
    if family == GAUSSIAN:
        return _normal_gain(abs(first - rival), second / math.sqrt(1 + (scale / second) ** 2))
    if family == EXPONENTIAL:
        # The next posterior mean is Pareto, from `least` up.
        least, mean = second / first, second / (first - 1)
        if rival <= least:
            return 0.0
        return max(rival * (least / rival) ** first / (first - 1) - max(mean - rival, 0.0), 0.0)
    return _poisson_gain(first, second, rival)


@kernel
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = 0.0
    for coefficient in coefficients:
        value = value * x + coefficient
    return value


@routine
def best_batch_gain(distance: float, deviation: float, weight: float, most: float) -> float:
    """KG*: the greatest gain for each case over batches of 1 to `most`, for a normal posterior.

    `weight` is the cases that the posterior is worth. The gain for each case has one peak (Frazier
    and Powell, 2010), where z²(2zR(z) − 1) = r², with R Mills' ratio, r the distance in
    deviations, and z = r·√(1 + weight / batch).
    """
    r = distance / deviation
    if not r < _FAR - 1:
        return 0.0
    square = r * r
    batch = weight * square * _polynomial(_PEAK_BELOW, square) / _polynomial(_PEAK_ABOVE, square)
    batch = min(max(batch, 1.0), most)
    fewer = np.floor(batch if batch < _LARGE_BATCH else batch + 0.5)
    best = _batch_gain(distance, deviation, weight, fewer)
    if fewer < batch < _LARGE_BATCH:
        return max(best, _batch_gain(distance, deviation, weight, fewer + 1))
    return best


@kernel
def _batch_gain(distance: float, deviation: float, weight: float, cases: float) -> float:
    return _normal_gain(distance, deviation * math.sqrt(cases / (cases + weight))) / cases


@kernel
def _mirrored(first: float, second: float, rival: float) -> tuple[float, float, float]:
    """A beta posterior and its rival, turned so that it takes successes to pass the rival."""
    if first <= rival * (first + second):
        return first, second, rival
    return second, first, 1 - rival


@kernel
def shortest_run(first: float, second: float, rival: float) -> float:
    """The fewest outcomes that could take a beta posterior's mean past the rival's."""
    first, second, rival = _mirrored(first, second, rival)
    level = (rival * (first + second) - first) / max(1 - rival, 1e-18)
    # A run that only draws level changes nothing, and rounding must not say otherwise.
    return math.floor(min(max(level, 0.0) * (1 + 1e-9) + 1e-9, 1e18)) + 1.0


@routine
def log_run_gain(first: float, second: float, rival: float) -> float:
    """The log of the exact gain for each case of a batch as long as `shortest_run`."""
    run = shortest_run(first, second, rival)
    first, second, rival = _mirrored(first, second, rival)
    weight = first + second
    log_chance = math.lgamma(first + run) - math.lgamma(first)
    log_chance -= math.lgamma(weight + run) - math.lgamma(weight)
    return log_chance + math.log(max((first + run) / (weight + run) - rival, 1e-18) / run)
