"""BMLE's index for exponential families (Liu, sections 2.4.2 and 2.4.3).

Index (2.11) over α is the average of the natural parameter from the mean ν to ν + α/n, which is
also ξ(n/α; ν). Here that average is turned back into a mean. Arms rank as before, nothing cancels
when n is large, and the index is in the outcome's units.
"""

import math

from upcurve._compile.decorators import kernel, routine
from upcurve._engine.divergences import log_ratio
from upcurve._engine.families import BERNOULLI, BINOMIAL, GAUSSIAN, POISSON


@kernel
def _geometric_mean(middle: float, half: float) -> float:
    """Of all numbers within `half` of `middle`; it has 13 digits up to a fifth of `middle`."""
    x = (half / middle) ** 2
    xx = x * x
    near = 1 / 6 + x * (13 / 360) + xx * (737 / 45360 + x * (50801 / 5443200))
    far = 0.006087130676251047 + x * 0.004295206089274836 + xx * 0.0031982555620848965
    return middle - middle * x * (near + xx * xx * far)


@kernel
def biased_mean(family: int, trials: float, sign: float, mean: float, shift: float) -> float:
    """The index, times `sign`, for `shift` = α/n. `trials` is 1 but for a binomial.

    It is infinite where the shifted mean leaves the family's range: the biased likelihood then
    has no maximum.
    """
    if family == GAUSSIAN or shift <= 0:
        return sign * mean + shift / 2
    low = max(mean, 0.0) if sign > 0 else mean - shift
    if sign < 0 and low <= 0:
        return math.inf
    if family == BERNOULLI or family == BINOMIAL:  # noqa: SIM109
        room = trials - low - shift if sign > 0 else max(trials - mean, 0.0)
        if sign > 0 and room <= 0:
            return math.inf
        if 2 * shift < min(low, room):
            # The usual case, with no call to the C library.
            half = shift / 2
            successes = _geometric_mean(low + half, half)
            return sign * trials * successes / (successes + _geometric_mean(room + half, half))
        return sign * trials * _bounded_share(low, shift, room)
    return sign * _unbounded_mean(family, low, shift)


@routine
def _bounded_share(low: float, shift: float, room: float) -> float:
    failures = (room + shift) * math.exp(log_ratio(shift, room) - log_ratio(shift, low))
    return (low + shift) / (low + shift + failures)


@routine
def _unbounded_mean(family: int, low: float, shift: float) -> float:
    if family == POISSON:
        return (low + shift) * math.exp(log_ratio(shift, low) - 1)
    return low / log_ratio(shift, low) if low > 1e-300 * shift else 0.0


@routine
def critical_ratio(family: int, trials: float, sign: float, better: float, worse: float) -> float:
    """K* of (2.22): the n/α beyond which the index of the `worse` mean falls below `better`."""
    low = sign * (better - worse)
    if low <= 0:
        return math.inf
    high = 2 * low
    while biased_mean(family, trials, sign, worse, high) < sign * better:
        low, high = high, 2 * high
        if high > 1e200:
            return 0.0
    while high - low > 1e-14 * high:
        middle = (low + high) / 2
        if biased_mean(family, trials, sign, worse, middle) < sign * better:
            low = middle
        else:
            high = middle
    return 1 / high
