"""How each arm's gain and pace follow the population, when its own cases say something too.

An arm's likelihood is taken to be normal in (log gain, log half-life), with precision Λ and pull h.
Under a population Normal(μ, Σ) its posterior is then normal:

    precision = Λ + Σ⁻¹ = L Lᵀ        mean = precision⁻¹ (h + Σ⁻¹ μ)

A move of the population keeps Lᵀ (value − mean). That is the partly non-centred form of
Papaspiliopoulos, Roberts and Sköld (2007). Any Λ and h are valid; good ones allow long moves.

That treats the arms as independent. Where the calendar can stand in for practice they all move
together, and further. Along the main axis of the population's past states, each arm therefore also
moves by its regression on that axis, which is a shear and has Jacobian 1.
"""

import numpy as np

from upcurve._arrays import Booleans, Floats
from upcurve._model.sampled.model import (
    GAIN,
    GAIN_SPREAD,
    LEAN,
    LEVEL_SPREAD,
    PACE,
    PACE_SPREAD,
    TILT,
    Model,
    State,
)


class Following:
    """Λ and h are by arm, and are what the `past` states show beyond their population."""

    def __init__(self, model: Model, past: State) -> None:
        self._standing = model.own_standing
        mean, precision = self._population(past.population)
        sd = precision**-0.5
        apart = self._values(past) - mean
        apart[..., 0] -= past.population[:, TILT, None] * apart[..., 1]
        standard = apart / sd
        rising = past.rising[..., None]
        count = rising.sum(axis=0) + 2.0
        centre = (standard * rising).sum(axis=0) / count
        apart = (standard - centre) * rising
        scatter = np.einsum("dai,daj->aij", apart, apart) + 2 * np.eye(2)
        variances, axes = np.linalg.eigh(scatter / count[..., None])
        extra = axes * (1 / variances - 1).clip(0)[:, None] @ axes.swapaxes(1, 2)
        mean, sd = mean.mean(axis=0), np.exp(np.log(sd).mean(axis=0))
        whiten = np.array([[1, -past.population[:, TILT].mean()], [0, 1]]) / sd[0, :, None]
        self._precision = whiten.T @ extra @ whiten
        self._pull = (centre + np.einsum("aij,aj->ai", extra, centre + mean @ whiten.T)) @ whiten

        means = past.population - past.population.mean(axis=0)
        place = np.linalg.svd((means / means.std(axis=0))[:, :LEVEL_SPREAD], False)[0][:, 0]
        beyond = self._values(past) - self._posterior(past.population, rising[..., 0])[0]
        beyond -= (beyond * rising).sum(axis=0) / rising.sum(axis=0).clip(1)
        place /= np.sqrt(len(place))
        self._axis, self._shift = place @ means, np.tensordot(place, beyond * rising, 1)

    def along_axis(self, state: State, distance: Floats) -> tuple[State, Floats]:
        """As `moved`, by this many standard deviations along the population's main axis."""
        proposal, jacobian = self.moved(state, state.population + distance * self._axis)
        distance = distance * state.rising
        return proposal._replace(
            log_gain=proposal.log_gain + distance * self._shift[:, 0],
            log_half_life=proposal.log_half_life + distance * self._shift[:, 1],
        ), jacobian

    def moved(self, state: State, population: Floats) -> tuple[State, Floats]:
        """The state under another population, and the log Jacobian of that change."""
        (old, (a, b, c)), (new, (d, e, f)) = (
            self._posterior(each, state.rising) for each in (state.population, population)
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
        gain = state.whole_log_gain(self._standing)
        return np.stack([gain, state.log_half_life], axis=2)

    def _population(self, population: Floats) -> tuple[Floats, Floats]:
        """μ by arm, and the precisions of the gain given the pace, and of the pace."""
        lean = population[:, LEAN, None, None] * self._standing[:, None] * [1, 0]
        spreads = population[:, None, [GAIN_SPREAD, PACE_SPREAD]]
        return population[:, None, [GAIN, PACE]] + lean, np.exp(-2 * spreads)

    def _posterior(self, population: Floats, rising: Booleans) -> tuple[Floats, tuple[Floats, ...]]:
        """The mean, and L's three entries."""
        mean, prior = self._population(population)
        gain, both, pace = (rising * self._precision[:, i, j] for i, j in ((0, 0), (0, 1), (1, 1)))
        tilt = population[:, TILT, None]
        gain, both = gain + prior[..., 0], both - tilt * prior[..., 0]
        pace = pace + prior[..., 1] + tilt**2 * prior[..., 0]
        pull = prior[..., 0] * (mean[..., 0] - tilt * mean[..., 1])
        first = rising * self._pull[:, 0] + pull
        second = rising * self._pull[:, 1] + prior[..., 1] * mean[..., 1] - tilt * pull
        determinant = gain * pace - both**2
        mean = np.stack([pace * first - both * second, gain * second - both * first], axis=2)
        root = np.sqrt(gain)
        return mean / determinant[..., None], (root, both / root, np.sqrt(determinant) / root)
