"""Metropolis-within-Gibbs for the curve model, all chains and arms in one array.

The population moves in two ways: given the arms, which mixes when each arm has many cases, and
carrying the arms with it, which mixes when they have few. Step directions are differences between
states met while warming up (ter Braak and Vrugt's DE-MCz), so nothing needs tuning.
"""

from collections import deque
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.model import (
    CENTRE,
    GAIN,
    GAIN_SPREAD,
    LEAN,
    LEVEL_SPREAD,
    PACE,
    PACE_SPREAD,
    ArmTerms,
    Model,
    State,
    curve_density,
)
from upcurve._model.shapes import FLAT, SHAPES

CHAINS = 24
WARM_UP = 160
KEPT = 160
_RESCUES = (80, 110, 140)  # Sweeps of the warm-up, all at full heat.
_STRANDED = 12.0  # How far below the best chain's log density.

_RISING = np.array([shape for shape in range(len(SHAPES)) if shape != FLAT])
_Fields = TypeVar("_Fields", State, ArmTerms)


def sample(model: Model, seed: int = 0) -> list[tuple[State, ArmTerms]]:
    """The chains' states after warming up. The same model gives the same states."""
    chains = _Chains(model, np.random.default_rng(seed))
    for sweep in range(WARM_UP):
        # A cool start lets each arm find its shape. Learning stays on until the chains have had
        # time to find a lone learner, which a jump from the flat model would seldom hit.
        model.heat = min(1.0, 0.02 ** (1 - 3 * sweep / WARM_UP))
        chains.sweep(may_switch=sweep > WARM_UP // 2)
        if sweep in _RESCUES:
            chains.rescue()
        if sweep % 4 == 0:
            chains.remember()
    kept = []
    for _ in range(KEPT):
        chains.sweep(may_switch=True)
        kept.append((chains.state, chains.found))
    return kept


class _Chains:
    def __init__(self, model: Model, random: np.random.Generator) -> None:
        self.model = model
        self.random = random
        self.size = (CHAINS, len(model.doubt))
        self.state = self._from_prior(width=0.5)  # The prior's tails are slow to leave.
        self.state.population[:, CENTRE] = model.prior_mean[CENTRE]
        self.found = model.evaluate(self.state)
        self._recent: deque[State] = deque(maxlen=8)
        self.remember()

    def remember(self) -> None:
        self._recent.append(self.state)
        self._past = State(*map(np.concatenate, zip(*self._recent, strict=True)))

    def rescue(self) -> None:
        """Precise outcomes can strand an arm in a shape that fits badly: give it a better chain's.

        This is no Metropolis step, so it is for the warm-up alone.
        """
        state, found = self.state, self.found
        stranded = found.density < found.density.max(axis=0) - _STRANDED
        # Donors are drawn from all the others, so that every shape that fits well survives.
        donor = (self.random.random((CHAINS, *self.size)) * ~stranded).argmax(axis=1)

        def mended(values: NDArray[Any]) -> NDArray[Any]:
            return np.where(stranded, np.take_along_axis(values, donor, axis=0), values)

        leaning = state.population[:, LEAN, None] * self.model.standing(mended(found.level))
        state = state._replace(
            shape=mended(state.shape),
            log_gain=mended(state.log_gain + leaning) - leaning,
            log_half_life=mended(state.log_half_life),
        )
        self.state, self.found = self.model.settle(state, mended(found.level))

    def sweep(self, may_switch: bool) -> None:
        self._update_population_given_arms()
        if may_switch:
            self._switch_learning()
        self._move_levels()
        self._try_arms(self._stepped())
        self._jump_curves()
        self._move_population(along_ridge=False)
        self._move_population(along_ridge=True)

    def _from_prior(self, width: float = 1.0) -> State:
        model, random = self.model, self.random
        noise = random.standard_normal((CHAINS, len(model.prior_sd)))
        population = model.prior_mean + width * model.prior_sd * noise
        shares = self._draw_shares(np.zeros((CHAINS, len(SHAPES)), dtype=np.int64))
        curves = self._draw_curves(population, shares)
        return State(np.ones(CHAINS, dtype=bool), population, shares, *curves, np.zeros(self.size))

    def _draw_shares(self, counts: Integers) -> Floats:
        flat, rising = counts[:, FLAT], counts[:, _RISING]
        shares = np.empty(counts.shape)
        for_flat, for_rising = FIT_PRIORS.flat_share
        shares[:, FLAT] = self.random.beta(for_flat + flat, for_rising + rising.sum(axis=1))
        split = self.random.standard_gamma(1.0 + rising)
        shares[:, _RISING] = split / split.sum(axis=1, keepdims=True) * (1 - shares[:, [FLAT]])
        return shares

    def _draw_curves(self, population: Floats, shares: Floats) -> tuple[Integers, Floats, Floats]:
        edges = shares.cumsum(axis=1)[:, None, :-1]
        shape = (self.random.random((*self.size, 1)) > edges).sum(axis=2)
        noise = self.random.standard_normal((2, *self.size))
        return (
            shape,
            population[:, GAIN, None] + np.exp(population[:, GAIN_SPREAD, None]) * noise[0],
            population[:, PACE, None] + np.exp(population[:, PACE_SPREAD, None]) * noise[1],
        )

    def _accepts(self, log_ratio: Floats) -> NDArray[np.bool_]:
        return -self.random.standard_exponential(log_ratio.shape) < log_ratio

    def _try_arms(self, proposal: State, correction: Floats | float = 0.0) -> None:
        found = self.model.evaluate(proposal)
        taken = self._accepts(found.density - self.found.density + correction)
        self.state = _choose(taken, proposal, self.state)
        self.found = _choose(taken, found, self.found)

    def _try_chains(self, proposal: State, correction: Floats | float = 0.0) -> None:
        model, state = self.model, self.state
        found = model.evaluate(proposal, leaving=(state, self.found))
        log_ratio = (found.density - self.found.density).sum(axis=1) + correction
        log_ratio += model.population_density(proposal.population)
        log_ratio -= model.population_density(state.population)
        taken = self._accepts(log_ratio)
        self.state = _choose(taken, proposal, state)
        self.found = _choose(taken, found, self.found)

    def _past_pair(self) -> Integers:
        return self.random.integers(len(self._past.learning), size=(2, CHAINS))

    def _move_levels(self) -> None:
        step = 2 * self.random.standard_normal(self.size)
        self._try_arms(self.state._replace(residual=self.state.residual + step))

    def _stepped(self) -> State:
        """The state with a step in each arm's gain and pace."""
        first, second = self._past_pair()
        state, past = self.state, self._past
        scale = np.exp(self.random.uniform(-1.8, 0.4, self.size))
        gain, pace = 0.01 * self.random.standard_normal((2, *self.size))
        gain += past.log_gain[first] - past.log_gain[second]
        pace += past.log_half_life[first] - past.log_half_life[second]
        return state._replace(
            log_gain=state.log_gain + scale * gain, log_half_life=state.log_half_life + scale * pace
        )

    def _jump_curves(self) -> None:
        """Draw a new shape from the population, with a new gain and pace or a step from the old."""
        state = self.state
        shape, log_gain, log_half_life = self._draw_curves(state.population, state.shares)
        if self.random.random() < 0.5:
            self._try_arms(self._stepped()._replace(shape=shape))
        else:
            proposal = state._replace(shape=shape, log_gain=log_gain, log_half_life=log_half_life)
            self._try_arms(proposal, curve_density(state) - curve_density(proposal))

    def _move_population(self, along_ridge: bool) -> None:
        """Move some of the population's parameters; each arm keeps its standing within it.

        The ridge is gain against pace: a large slow gain looks like a small quick one at first.
        """
        state, random, old = self.state, self.random, self.state.population
        first, second = self._past_pair()
        step = self._past.population[first] - self._past.population[second]
        step[:, CENTRE] = np.exp(self._past.population[first, LEVEL_SPREAD]) + 0.1
        step[:, CENTRE] *= random.standard_normal(CHAINS) / np.sqrt(self.size[1])
        moving = random.random(old.shape) < 0.3
        if along_ridge:
            moving[:] = False
            moving[:, [GAIN, PACE]] = True
        step *= moving * np.exp(random.uniform(-1.5, 0.3, (CHAINS, 1)))
        new = old + step

        def carried(values: Floats, mean: int, spread: int) -> Floats:
            stretch = np.exp(step[:, spread, None])
            return np.asarray(new[:, mean, None] + (values - old[:, mean, None]) * stretch)

        # Sometimes relabel the rising shapes too: the prior treats them alike.
        labels = np.tile(np.arange(len(SHAPES)), (CHAINS, 1))
        relabelled = np.flatnonzero(random.random(CHAINS) < 0.15)[:, None]
        labels[relabelled, _RISING] = random.permuted(labels[relabelled, _RISING], axis=1)
        chain = np.arange(CHAINS)[:, None]
        proposal = state._replace(
            population=new,
            shares=state.shares[chain, labels.argsort(axis=1)],
            shape=labels[chain, state.shape],
            log_gain=carried(state.log_gain, GAIN, GAIN_SPREAD),
            log_half_life=carried(state.log_half_life, PACE, PACE_SPREAD),
        )
        self._try_chains(proposal, self.size[1] * (step[:, GAIN_SPREAD] + step[:, PACE_SPREAD]))

    def _switch_learning(self) -> None:
        state = self.state
        population = state.population.copy()  # Evaluating shifts its centre.
        # Not always: where the data say nothing, chains would just alternate in step.
        learning = state.learning ^ (self.random.random(CHAINS) < 0.8)
        self._try_chains(state._replace(learning=learning, population=population))

    def _update_population_given_arms(self) -> None:
        state, model, level = self.state, self.model, self.found.level
        population = state.population.copy()
        standing = model.standing(level)
        gains = state.log_gain + population[:, LEAN, None] * standing
        self._regress(population, gains, [standing], GAIN, GAIN_SPREAD)
        self._regress(population, state.log_half_life, [], PACE, PACE_SPREAD)
        self._regress(population, level, list(model.doubt.T), CENTRE, LEVEL_SPREAD)
        counts = (state.shape[:, :, None] == np.arange(len(SHAPES))).sum(axis=1)
        state = state._replace(
            population=population,
            shares=self._draw_shares(counts),
            log_gain=gains - population[:, LEAN, None] * standing,
        )
        if not state.learning.all():
            # With learning off the outcomes say nothing of the curves, so those follow the prior.
            fresh = self._from_prior()
            fresh.population[:, LEVEL_SPREAD:] = population[:, LEVEL_SPREAD:]
            state = _choose(state.learning, state, fresh)._replace(learning=state.learning)
        self.state, self.found = model.settle(state, level)

    def _regress(
        self, population: Floats, values: Floats, predictors: list[Floats], mean: int, spread: int
    ) -> None:
        """Update in place a mean, the predictors' slopes that follow it, and the spread."""
        model, random = self.model, self.random
        columns = slice(mean, mean + 1 + len(predictors))
        design = np.ones((*self.size, 1 + len(predictors)))
        for position, predictor in enumerate(predictors, start=1):
            design[:, :, position] = predictor
        weighted = design.swapaxes(1, 2) * np.exp(-2 * population[:, spread, None, None])
        prior = model.prior_sd[columns] ** -2
        precision = weighted @ design + np.diag(prior)
        pull = weighted @ values[:, :, None] + (prior * model.prior_mean[columns])[:, None]
        pull += np.linalg.cholesky(precision) @ random.standard_normal(pull.shape)
        slopes = np.linalg.solve(precision, pull)
        population[:, columns] = slopes[:, :, 0]

        arms, squares = self.size[1], ((values - (design @ slopes)[:, :, 0]) ** 2).sum(axis=1)
        old = population[:, spread]
        both = np.array([old, old + random.standard_normal(CHAINS) * 2 / np.sqrt(2 * arms + 2)])
        surprise = (both - model.prior_mean[spread]) / model.prior_sd[spread]
        density = -arms * both - 0.5 * (squares * np.exp(-2 * both) + surprise**2)
        population[:, spread] = np.where(self._accepts(density[1] - density[0]), both[1], old)


def _choose(taken: NDArray[np.bool_], new: _Fields, old: _Fields) -> _Fields:
    """`new` where taken and `old` elsewhere, by chain or by chain and arm."""
    by_field = {taken.ndim: taken, taken.ndim + 1: taken[..., None]}
    fields: list[Any] = [
        before if after is before else np.where(by_field[before.ndim], after, before)
        for after, before in zip(new, old, strict=True)
    ]
    return type(old)(*fields)
