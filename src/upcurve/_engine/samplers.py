"""Exact samplers on an addressed stream. A NumPy generator cannot be repositioned cheaply."""

import math
from typing import Any, NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.extensions import compile_method
from upcurve._engine.stream import Position, bits, unit

# The ziggurat of Marsaglia and Tsang (2000): 256 layers of equal area under exp(−x²/2).
_LAYERS = 256
_TAIL = 3.6541528853610088
# Below this many trials or expected events, counting one by one is the faster way.
_FEW = 30


def _layer_edges() -> Floats:
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    return np.array([*edges, 0.0])


_EDGES = _layer_edges()
_HEIGHTS = np.exp(-(_EDGES**2) / 2)


@kernel
def uniform(position: Position) -> float:
    return float(unit(bits(position)))


@kernel
def exponential(position: Position) -> float:
    return -math.log(uniform(position))


@routine
def _beyond_the_core(position: Position, layer: int, point: float) -> float:
    """Settle a point that fell in the tail or in a layer's wedge; NaN rejects it."""
    if layer == 0:
        while True:
            excess = exponential(position) / _TAIL
            if 2 * exponential(position) > excess * excess:
                return math.copysign(_TAIL + excess, point)
    height = _HEIGHTS[layer] + uniform(position) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
    return point if height < math.exp(-point * point / 2) else math.nan


@kernel
def layer_of(word: np.uint64) -> tuple[float, float]:
    """A random layer's edge, and that of its core, which is under the curve."""
    layer = word & np.uint64(_LAYERS - 1)
    return _EDGES[layer], _EDGES[layer + np.uint64(1)]


@kernel
def point_in(word: Any, edge: Any) -> Any:
    return (2 * unit(word) - 1) * edge


@kernel
def normal(position: Position) -> float:
    while True:
        word = bits(position)
        outer, inner = layer_of(word)
        point: float = point_in(word, outer)
        if abs(point) < inner:
            return point
        point = _beyond_the_core(position, int(word & np.uint64(_LAYERS - 1)), point)
        if not math.isnan(point):
            return point


@kernel
def gamma_trial(centre: Any, step: Any, chance: Any) -> tuple[Any, Any]:
    """A candidate over `centre`, and whether it is accepted without a logarithm; for vectors too.

    With the step t = deviate / √(9·centre), the log of the acceptance rate is
    3·centre·(log(1 + t) − t + t²/2 − t³/3), which is at least −¾·centre·t⁴ / min(1, 1 + t).
    """
    root, square = 1 + step, step * step
    room, loss = 1 - chance, 0.75 * centre * square * square
    return root * root * root, (loss < room) & (loss < room * root)


@kernel
def gamma(position: Position, shape: float) -> float:
    """Marsaglia and Tsang's method (2000), at scale 1."""
    factor = 1.0
    if shape < 1:
        factor = uniform(position) ** (1 / shape)
        shape += 1
    centre = shape - 1 / 3
    while True:
        deviate, chance = normal(position), uniform(position)
        cube, sure = gamma_trial(centre, deviate / math.sqrt(9 * centre), chance)
        if sure or (
            cube > 0
            and math.log(chance) < deviate * deviate / 2 + centre * (1 - cube + math.log(cube))
        ):
            return float(factor * centre * cube)


@kernel
def beta(position: Position, successes: float, failures: float) -> float:
    first, second = gamma_once(position, successes), gamma_once(position, failures)
    if first + second == 0:
        # Both underflowed, so the shapes are tiny and all the mass is at the two ends.
        return 1.0 if uniform(position) * (successes + failures) < successes else 0.0
    return first / (first + second)


@routine
def gamma_once(position: Position, shape: float) -> float:
    """`gamma` for places that are not hot enough to carry a copy of it."""
    return gamma(position, shape)


@routine
def binomial(position: Position, trials: int, chance: float) -> int:
    """Halves the trials at their median order statistic until few are left."""
    count = 0
    while trials > _FEW:
        rank = (trials + 1) // 2
        below = gamma_once(position, float(rank))
        median = below / (below + gamma_once(position, float(trials + 1 - rank)))
        if median < chance:
            count, trials, chance = count + rank, trials - rank, (chance - median) / (1 - median)
        else:
            trials, chance = rank - 1, chance / median
    for _ in range(trials):
        count += uniform(position) < chance
    return count


@routine
def poisson(position: Position, mean: float) -> int:
    """Jumps many arrivals at a time, then counts the last few."""
    count = 0
    while mean > _FEW:
        arrivals = int(0.875 * mean)
        elapsed = gamma_once(position, float(arrivals))
        if elapsed >= mean:
            return count + binomial(position, arrivals - 1, mean / elapsed)
        count, mean = count + arrivals, mean - elapsed
    product, limit = uniform(position), math.exp(-mean)
    while product > limit:
        count, product = count + 1, product * uniform(position)
    return count


class Stream(NamedTuple):
    """A policy's source of randomness, the same in compiled code and in plain Python."""

    position: Position

    def uniform(self) -> float:
        """A uniform draw, strictly between 0 and 1."""
        return uniform(self.position)

    def normal(self) -> float:
        """A standard normal draw."""
        return normal(self.position)

    def gamma(self, shape: float) -> float:
        """A gamma draw with this `shape`, above 0, and a scale of 1."""
        return gamma(self.position, shape)

    def beta(self, successes: float, failures: float) -> float:
        """A beta draw; `successes` and `failures` are its two parameters, both above 0."""
        return beta(self.position, successes, failures)


for _method in (Stream.uniform, Stream.normal, Stream.gamma, Stream.beta):
    compile_method(Stream, _method)
