"""The hierarchical model, evaluated for many chains at once.

An arm's curve has a shape, a half-life, a gain from start to plateau, and a level: its average
over the log's typical experience. Over arms, with level and gain on the link scale:

    shape ~ the shapes' shares        log half-life ~ Normal(pace, spread)
    level ~ Normal(centre, spread)    log gain ~ Normal(gain + lean · standing, spread)

`standing` is the standardised level, so `lean` lets the log say whether better arms gain more.
With `learning` off, every arm is flat. Pooling the level, not the plateau, matters: otherwise
unseen gains could explain any odd spread of levels, and that would count as evidence of learning.

The level is held as a residual about a Gaussian guess at its conditional posterior. Any other
parameter can then move, and the level follows so that the curve still passes through the data.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import FIT_PRIORS, NOISE_PRIOR_CASES
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.cells import Cells
from upcurve._model.shapes import FLAT, SHAPES, progress

# Columns of State.population. Spreads are logarithms. The case mix's errors follow CENTRE.
GAIN, LEAN, GAIN_SPREAD, PACE, PACE_SPREAD, LEVEL_SPREAD, CENTRE = range(7)

_LARGEST_GAIN = 25.0

# Progress depends on experience / half-life alone, so one table over its logarithm serves all.
_STEP = 0.002
_REACH = 24.0
_MIDDLE = round(2 * _REACH / _STEP)
_RATIOS = np.exp(_STEP * np.arange(-_MIDDLE, _MIDDLE + 1))
_HALF_LIVES = _RATIOS[_MIDDLE // 2 : -(_MIDDLE // 2)]
_PROGRESS = np.concatenate([progress(shape, 1.0, _RATIOS) for shape in SHAPES])


class State(NamedTuple):
    """The first axis is the chain. The last four fields are chains × arms."""

    learning: NDArray[np.bool_]
    population: Floats
    shares: Floats
    shape: Integers
    log_gain: Floats
    """Less the part that comes with the arm's standing."""
    log_half_life: Floats
    residual: Floats


class ArmTerms(NamedTuple):
    """Chains × arms, on the link scale."""

    implied: Floats
    """The level that the arm's own average suggests."""
    level: Floats
    gain: Floats
    """Signed; 0 for a flat arm."""
    plateau: Floats
    density: Floats
    """The arm's terms of the log posterior."""


class _Guide(NamedTuple):
    """What follows from a state's shapes, paces and gains, before the levels are known."""

    done: Floats
    typically_done: Floats
    sign: Floats
    implied: Floats


class Model:
    def __init__(self, cases: Cases, cells: Cells, doubt: Floats, lower_is_better: bool) -> None:
        self.family = family = cases.family
        self.cells = cells
        self.doubt = doubt
        self.direction = -1.0 if lower_is_better else 1.0
        self.heat = 1.0
        """The power on the likelihood: below 1 only while the chains warm up."""

        weight = cells.weight.sum(axis=1)
        self._share = cells.weight / weight.clip(1e-12)[:, None]
        average = (self._share * cells.adjusted).sum(axis=1)
        self._average = family.inside(average if cells.odds is None else average.clip(0, 1), weight)
        self._information = weight * family.information(self._average)
        self._cell_position = _position(np.log(cells.experience.clip(1e-300))) + _MIDDLE
        typical = np.quantile(cases.experience, (np.arange(16) + 0.5) / 16)[:, None]
        self._typically_done = np.array(
            [progress(shape, _HALF_LIVES, typical).mean(axis=0) for shape in SHAPES]
        )
        if family.learns_noise:
            self._information /= cells.dispersion
            best = family.loss(cells.outcome, family.inside(cells.outcome, cells.cases))
            # Twice the loss, plus this, is the arm's deviance plus the prior's share.
            self._noise_base = NOISE_PRIOR_CASES * cells.dispersion + cells.scatter
            self._noise_base -= 2 * (cells.weight * best).sum(axis=1)
            self._noise_power = (NOISE_PRIOR_CASES + weight) / 2

        levels = family.link(self._average)[weight > 0]
        self._usual_level = float(np.median(levels))
        self._usual_spread = float(
            np.hypot(levels.std(), family.typical_gain / FIT_PRIORS.gain_to_level_spread)
        )
        self._own_standing = self.standing(family.link(self._average))
        self.prior_mean, self.prior_sd = self._population_prior(cases.by_arm())

    def _population_prior(self, count: Floats) -> tuple[Floats, Floats]:
        span = np.exp(np.average(np.log(count.clip(8)), weights=count))
        fastest, slowest = np.log(2), np.log(2 * span)
        rows = [
            (np.log(self.family.typical_gain), FIT_PRIORS.gain_sd),
            FIT_PRIORS.lean,
            FIT_PRIORS.log_gain_spread,
            ((fastest + slowest) / 2, (slowest - fastest) / FIT_PRIORS.pace_range_sds),
            FIT_PRIORS.log_pace_spread,
            (
                np.log(self.family.typical_gain / FIT_PRIORS.gain_to_level_spread),
                FIT_PRIORS.level_spread_sd,
            ),
            (self._usual_level, FIT_PRIORS.centre_sd + self._usual_spread),
            *[(0.0, 1.0)] * self.doubt.shape[1],
        ]
        mean, sd = np.array(rows).T
        return mean, sd

    def population_density(self, population: Floats) -> Floats:
        return np.asarray(-0.5 * (((population - self.prior_mean) / self.prior_sd) ** 2).sum(-1))

    def standing(self, level: Floats) -> Floats:
        return ((level - self._usual_level) * (self.direction / self._usual_spread)).clip(-3, 3)

    def case_mix_error(self, population: Floats) -> Floats:
        """The part of each arm's apparent level that is an error in the case-mix effects."""
        return population[:, CENTRE + 1 :] @ self.doubt.T

    def evaluate(self, state: State, leaving: tuple[State, ArmTerms] | None = None) -> ArmTerms:
        """With `leaving`, first shift the state's centre, in place, as far as the arms move."""
        guide = self._guide(state)
        if leaving is not None:
            old, found = leaving
            # The reverse move has the same weights, so it shifts back by as much.
            variance = np.exp(state.population[:, LEVEL_SPREAD] + old.population[:, LEVEL_SPREAD])
            weight = self._information / (1 + variance[:, None] * self._information)
            shift = (weight * (guide.implied - found.implied)).sum(axis=1) / weight.sum(axis=1)
            state.population[:, CENTRE] += shift
        guess, guess_sd = self._guess(state.population, guide.implied)
        return self._evaluate_at(state, guide, guess + guess_sd * state.residual, guess_sd)

    def settle(self, state: State, level: Floats) -> tuple[State, ArmTerms]:
        """The state with the residuals that give these levels."""
        guide = self._guide(state)
        guess, guess_sd = self._guess(state.population, guide.implied)
        state = state._replace(residual=(level - guess) / guess_sd)
        return state, self._evaluate_at(state, guide, level, guess_sd)

    def _guide(self, state: State) -> _Guide:
        family = self.family
        shape = np.where(state.learning[:, None], state.shape, FLAT)
        position = _position(half_life_logs(state))
        done = _PROGRESS.take((shape * len(_RATIOS) - position)[:, :, None] + self._cell_position)
        typically_done = self._typically_done[shape, position + _MIDDLE // 2]
        sign = (shape != FLAT) * self.direction
        gain = sign * _gain(state, self._own_standing)
        plateau = family.plateau(self._average, np.einsum("cak,ak->ca", done, self._share), gain)
        start = family.mean(plateau - gain)
        implied = family.link(start + (family.mean(plateau) - start) * typically_done)
        return _Guide(done, typically_done, sign, implied)

    def _expected_level(self, population: Floats) -> Floats:
        centre = population[:, CENTRE, None]
        return centre + self.case_mix_error(population) if self.doubt.size else centre

    def _guess(self, population: Floats, implied: Floats) -> tuple[Floats, Floats]:
        information = self.heat * self._information
        variance = 1 / (np.exp(-2 * population[:, LEVEL_SPREAD, None]) + information)
        expected = self._expected_level(population)
        return expected + (implied - expected) * information * variance, np.sqrt(variance)

    def _evaluate_at(
        self, state: State, guide: _Guide, level: Floats, guess_sd: Floats
    ) -> ArmTerms:
        population = state.population
        gain = guide.sign * _gain(state, self.standing(level))
        plateau = self.family.plateau(self.family.mean(level), guide.typically_done, gain)
        density = self.heat * self._log_likelihood(plateau, gain, guide.done) + np.log(guess_sd)
        density += _normal(level - self._expected_level(population), population[:, LEVEL_SPREAD])
        density += curve_density(state)
        return ArmTerms(guide.implied, level, gain, plateau, density)

    def _log_likelihood(self, plateau: Floats, gain: Floats, done: Floats) -> Floats:
        family, cells = self.family, self.cells
        start = family.mean(plateau - gain)
        mean = start[:, :, None] + (family.mean(plateau) - start)[:, :, None] * done
        if cells.odds is not None:
            mean = family.mean(cells.odds[0] + cells.odds[1] * family.link(mean))
        loss: Floats = np.einsum("cak,ak->ca", family.loss(cells.outcome, mean), cells.weight)
        if not family.learns_noise:
            return -loss
        # The arm's own dispersion is integrated out.
        least = NOISE_PRIOR_CASES * cells.dispersion / 2
        deviance = (self._noise_base + 2 * loss).clip(least)
        return np.asarray(-self._noise_power * np.log(deviance))


def curve_density(state: State) -> Floats:
    """The log density of each arm's gain and half-life within its population."""
    population = state.population
    gains = _normal(state.log_gain - population[:, GAIN, None], population[:, GAIN_SPREAD])
    paces = _normal(state.log_half_life - population[:, PACE, None], population[:, PACE_SPREAD])
    return gains + paces


def half_life_logs(state: State) -> Floats:
    """No half-life is under one case: a quicker curve could fit one freak first outcome."""
    return np.maximum(state.log_half_life, 0)


def _normal(deviations: Floats, log_sd: Floats) -> Floats:
    return -0.5 * (deviations * np.exp(-log_sd)[:, None]) ** 2 - log_sd[:, None]


def _gain(state: State, standing: Floats) -> Floats:
    log_gain = state.log_gain + state.population[:, LEAN, None] * standing
    return np.minimum(np.exp(log_gain), _LARGEST_GAIN)


def _position(logarithm: Floats) -> Integers:
    return np.asarray(np.rint(logarithm.clip(-_REACH, _REACH) / _STEP), dtype=np.int64)
