"""What one outcome does to a normal belief about its link, in the regression's own units.

A step is a slope and a curvature: the mean moves by the variance times the first, and the variance
falls by its square times the second. A negative weight takes an outcome back.
"""

import math

from upcurve._compile.decorators import kernel, routine, shared
from upcurve._model.online.records import Record
from upcurve._model.priors import TUNING

BINARY, NORMAL, GAMMA, LOG_NORMAL = range(4)

_LARGEST_LINK = 30.0
# Past this variance nothing is left of an outcome to take back.
_FORGOTTEN = 4.0
# The degrees of freedom of the errors by which hypotheses are compared.
_FREEDOM = 8.0


class Link(Record):
    """The link is `unit` times the regression's value, from `centre`; higher values are better."""

    kind: int
    centre: float
    unit: float
    noise: float
    """The variance of a continuous outcome, in the regression's units."""


@kernel(inner=True)
def logistic(value: float) -> float:
    return 1 / (1 + math.exp(-min(max(value, -_LARGEST_LINK), _LARGEST_LINK)))


@shared
def flattening(variance: float) -> float:
    """How doubt about log odds pulls the chance towards a half (MacKay, 1992)."""
    return 1 / math.sqrt(1 + math.pi / 8 * variance)


@routine(inner=True)
def to_value(link: Link, outcome: float) -> float:
    """A continuous outcome, or mean, in the regression's units. A 0 counts as a thousandth."""
    if link.kind == NORMAL:
        return (outcome - link.centre) / link.unit
    return math.log(max(outcome / link.centre, 1e-3 if outcome == 0 else 1e-300)) / link.unit


@routine(inner=True)
def to_mean(link: Link, value: float) -> float:
    """The mean outcome at a value; for binary outcomes, the chance of the better one."""
    if link.kind == BINARY:
        return logistic(value)
    if link.kind == NORMAL:
        return link.centre + link.unit * value
    spread = link.unit**2 * link.noise / 2 if link.kind == LOG_NORMAL else 0.0
    return link.centre * math.exp(min(link.unit * value + spread, 300.0))


@kernel(inner=True)
def noise_at(link: Link, value: float) -> float:
    if link.kind != BINARY:
        return link.noise
    chance = logistic(value)
    return 1 / (chance * (1 - chance))


@routine(inner=True)
def miss(link: Link, seen: float, mean: float, variance: float) -> float:
    """How far a continuous outcome lies from the mean, with a bound on what a wild one can do."""
    bound = TUNING.wild_sds * math.sqrt(link.noise + variance)
    if link.kind != GAMMA:
        return min(max(seen - mean, -bound), bound)
    ratio, size = math.exp(min(link.unit * (seen - mean), 300.0)), abs(link.unit)
    return (min(ratio, (1 + size * bound) * math.exp(size * math.sqrt(variance))) - 1) / link.unit


@routine(inner=True)
def fit(link: Link, seen: float, mean: float, variance: float) -> float:
    """The likelihood of an outcome, up to a factor that is free of the belief."""
    if link.kind == BINARY:
        chance = logistic(flattening(variance) * mean)
        if seen * (1 - seen) == 0:
            return chance if seen else 1 - chance
        return math.exp(seen * math.log(chance) + (1 - seen) * math.log(1 - chance))
    deviance, spread = (seen - mean) ** 2, link.noise + variance
    if link.kind == GAMMA:
        gap = min(link.unit * (seen - mean), 300.0)
        deviance = 2 * (math.expm1(gap) - gap) / link.unit**2
    tail = 1 + min(deviance / spread, 2 * TUNING.wild_sds**2) / _FREEDOM
    return 1 / (tail**4 * math.sqrt(tail * spread))


@routine(inner=True)
def step(
    link: Link, seen: float, mean: float, variance: float, weight: float
) -> tuple[float, float]:
    """The slope and the curvature."""
    if weight < 0 and variance > _FORGOTTEN:
        return 0.0, 0.0
    if link.kind == BINARY:
        flat = flattening(variance)
        chance = logistic(flat * mean)
        return weight * flat * (seen - chance), weight * flat * flat * chance * (1 - chance)
    precision = max(weight / link.noise, -0.5 / variance)
    after = 1 / (1 / variance + precision)
    move = precision * after * miss(link, seen, mean, variance)
    if link.kind == GAMMA:
        move = math.log(max(1 + link.unit * move, 0.1 if weight > 0 else 0.5)) / link.unit
    return move / variance, (variance - after) / variance**2


@routine(inner=True)
def counted_step(
    seen: float, mean: float, variance: float, weight: float, noise: float
) -> tuple[float, float]:
    """The step of a beta distribution, whose counts stay right however far revisions move the mean.

    `noise` is the variance of what the case adds to the log odds.
    """
    if weight < 0 and variance > _FORGOTTEN:
        return 0.0, 0.0
    flat = flattening(noise)
    mean, variance = flat * mean, flat * flat * variance
    ones, zeros = 1 / (variance * logistic(-mean)), 1 / (variance * logistic(mean))
    ones, zeros = max(ones + weight * seen, ones / 2), max(zeros + weight * (1 - seen), zeros / 2)
    move, after = math.log(ones / zeros) - mean, 1 / ones + 1 / zeros
    return flat * move / variance, flat * flat * (variance - after) / variance**2
