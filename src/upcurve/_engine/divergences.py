"""Kullback–Leibler divergences between means, and the means that lie a given divergence away."""

import math

from upcurve._compile.decorators import kernel, routine

# A step of Halley's method cubes the error, so one this small leaves about 1e-13.
_SETTLED = 5e-5
_MOST_STEPS = 100


@kernel
def log_ratio(part: float, whole: float) -> float:
    """log(1 + x) / x at x = part / whole, with its limits at 0 and at infinity."""
    if abs(part) < 0.1 * whole:
        # The series of atanh, several times quicker than the C library.
        inverse = 1 / (2 * whole + part)
        u = (part * inverse) ** 2
        series = 1 + u * (1 / 3 + u / 5) + u * u * u * (1 / 7 + u * (1 / 9 + u * (1 / 11)))
        return 2 * whole * inverse * series
    if whole <= 1e-300 * part:
        return 0.0
    return math.log1p(part / whole) * whole / part


@kernel
def bernoulli_divergence(mean: float, other: float) -> float:
    """The divergence from `mean` to `other`, which lies strictly between 0 and 1."""
    if mean >= 1:
        return -math.log(other)
    if mean <= 0:
        return -math.log1p(-other)
    step = other - mean
    return step * (log_ratio(-step, 1 - mean) - log_ratio(step, mean))


@routine
def _far_bernoulli_limit(mean: float, divergence: float) -> float:
    """Newton's method on depth = −log((1 − limit) / (1 − mean)), from above: it is convex."""
    rest = 1 - mean
    if rest <= 0:
        return 1.0
    if mean <= 0 or divergence <= 0:
        return mean - math.expm1(-divergence)
    depth = (divergence - mean * math.log(mean)) / rest
    step = divergence + math.sqrt(divergence * (divergence + 2 * mean))
    if step < rest:
        depth = min(depth, -math.log1p(-step / rest))
    for _ in range(_MOST_STEPS):
        step = -rest * math.expm1(-depth)
        change = (rest * depth - step * log_ratio(step, mean) - divergence) * (mean + step) / step
        depth -= change
        if change < 1e-7 * depth:
            break
    return mean - rest * math.expm1(-depth)


@kernel
def _inverse_series(a: float, b: float) -> float:
    """Nine orders of y / r, where y·y′ = r(1 + skew·y − variance·y²) says how the limit moves.

    `a` is skew · r and `b` is variance · r². For r under ¼ the limit has twelve digits.
    """
    aa, bb = a * a, b * b
    even = ((1 - b * (1 / 4)) + bb * (5 / 96 - b * (1 / 128) + bb * (79 / 92160))) + aa * (
        (1 / 36 - b * (1 / 240) - bb * (1 / 67200 + b * (47 / 2419200)))
        + aa * (1 / 4320 - b * (53 / 201600) + bb * (733 / 43545600))
        - aa * aa * (139 / 5443200 + b * (1 / 13063680) + aa * (571 / 2351462400))
    )
    odd = (1 / 3 - b * (1 / 10) + bb * (11 / 630 - b * (1 / 504))) + aa * (
        (b * (1 / 945) - 1 / 270 + bb * (1 / 22680))
        + aa * (1 / 17010 + b * (1 / 22680) + aa * (1 / 204120))
    )
    return even + a * odd


@kernel
def bernoulli_limit(mean: float, divergence: float) -> float:
    """The mean above `mean` that is this divergence from it."""
    rest = 1 - mean
    variance, skew = mean * rest, rest - mean
    if not 0 < divergence < 0.25 * variance:
        return _far_bernoulli_limit(mean, divergence)
    root = math.sqrt(2 * divergence / variance)
    step = variance * root * _inverse_series(skew * root, 2 * divergence)
    return mean + (step if root < 0.25 else _refined_step(mean, divergence, step))


@routine
def _refined_step(mean: float, divergence: float, step: float) -> float:
    """Halley's method, from so close that one round is usually enough."""
    rest = 1 - mean
    variance = mean * rest
    for _ in range(_MOST_STEPS):
        excess = log_ratio(-step, rest) - log_ratio(step, mean) - divergence / step
        spread = (mean + step) * (rest - step)
        change = excess * spread * step / (step - 0.5 * excess * (variance + step * step))
        step -= change
        if abs(change) < _SETTLED * step:
            break
    return step


@routine
def ratio_limit(divergence: float, side: float) -> float:
    """The y above 1 (`side` 1) or below it (−1) at which y − 1 − log y is this divergence.

    That is the divergence between exponential means in the ratio y, and between Poisson means for
    each expected event.
    """
    if divergence < 2:
        root = side * math.sqrt(2 * divergence)
        power = root * (1 - root * (1 / 6 - root * (1 / 36 - root * (1 / 270 - root / 4320))))
        if divergence < 2e-4:
            return math.exp(power)
    else:
        power = math.log(1 + divergence + math.log1p(divergence)) if side > 0 else -1 - divergence
    for _ in range(_MOST_STEPS):
        slope = math.expm1(power)
        newton = (slope - power - divergence) / slope
        change = newton / (1 - 0.5 * newton * (slope + 1) / slope)
        power -= change
        if abs(change) < _SETTLED * min(abs(power), 1.0):
            break
    return math.exp(power)
