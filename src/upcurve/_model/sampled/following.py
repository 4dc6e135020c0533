"""How each arm's gain and pace follow the population, when its own cases say something too.

An arm's likelihood is taken to be normal in (log gain, log half-life), with precision Λ and pull h.
Under a population Normal(μ, Σ) its posterior is then normal:

    precision = Λ + Σ⁻¹ = L Lᵀ        mean = precision⁻¹ (h + Σ⁻¹ μ)

A move of the population keeps Lᵀ (value − mean). That is the partly non-centred form of
Papaspiliopoulos, Roberts and Sköld (2007). Any Λ and h are valid; good ones allow long moves.
"""

import numpy as np

from upcurve._arrays import Booleans, Floats
from upcurve._model.sampled.model import (
    GAIN,
    GAIN_SPREAD,
    LEAN,
    PACE,
    PACE_SPREAD,
    Model,
    State,
)
from upcurve._model.shapes import FLAT


class Following:
    """Λ and h are by arm, and are what the `past` states show beyond their population."""

    def __init__(self, model: Model, past: State) -> None:
        self._standing = model.own_standing
        mean, precision = self._population(past.population)
        sd = precision**-0.5
        standard = (self._values(past) - mean) / sd
        rising = (past.learning[:, None] & (past.shape != FLAT))[..., None]
        count = rising.sum(axis=0) + 2.0
        centre = (standard * rising).sum(axis=0) / count
        apart = (standard - centre) * rising
        scatter = np.einsum("dai,daj->aij", apart, apart) + 2 * np.eye(2)
        variances, axes = np.linalg.eigh(scatter / count[..., None])
        extra = axes * (1 / variances - 1).clip(0)[:, None] @ axes.swapaxes(1, 2)
        mean, sd = mean.mean(axis=0), np.exp(np.log(sd).mean(axis=0))
        self._precision = extra / sd[:, :, None] / sd[:, None]
        self._pull = (centre + np.einsum("aij,aj->ai", extra, centre + mean / sd)) / sd

    def moved(self, state: State, population: Floats) -> tuple[State, Floats]:
        """The state under another population, and the log Jacobian of that change."""
        rising = (state.shape != FLAT) & state.learning[:, None]
        (old, (a, b, c)), (new, (d, e, f)) = (
            self._posterior(each, rising) for each in (state.population, population)
        )
        gain, pace = np.moveaxis(self._values(state) - old, 2, 0)
        new_pace = c * pace / f
        new_gain = (a * gain + b * pace - e * new_pace) / d
        proposal = state._replace(
            population=population,
            log_gain=new[..., 0] + new_gain - population[:, LEAN, None] * self._standing,
            log_half_life=new[..., 1] + new_pace,
        )
        return proposal, np.log(a * c / (d * f)).sum(axis=1)

    def _values(self, state: State) -> Floats:
        gain = state.log_gain + state.population[:, LEAN, None] * self._standing
        return np.stack([gain, state.log_half_life], axis=2)

    def _population(self, population: Floats) -> tuple[Floats, Floats]:
        """μ by arm, and the diagonal of Σ⁻¹."""
        lean = population[:, LEAN, None, None] * self._standing[:, None] * [1, 0]
        spreads = population[:, None, [GAIN_SPREAD, PACE_SPREAD]]
        return population[:, None, [GAIN, PACE]] + lean, np.exp(-2 * spreads)

    def _posterior(self, population: Floats, rising: Booleans) -> tuple[Floats, tuple[Floats, ...]]:
        """The mean, and L's three entries."""
        mean, prior = self._population(population)
        gain, both, pace = (rising * self._precision[:, i, j] for i, j in ((0, 0), (0, 1), (1, 1)))
        gain, pace = gain + prior[..., 0], pace + prior[..., 1]
        first, second = np.moveaxis(rising[..., None] * self._pull + prior * mean, 2, 0)
        determinant = gain * pace - both**2
        mean = np.stack([pace * first - both * second, gain * second - both * first], axis=2)
        root = np.sqrt(gain)
        return mean / determinant[..., None], (root, both / root, np.sqrt(determinant) / root)
