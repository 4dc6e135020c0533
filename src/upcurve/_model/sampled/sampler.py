"""Metropolis-within-Gibbs for the curve model, all chains and arms in one array.

The population moves in three ways: given the arms, which mixes when each arm has many cases;
carrying the arms with it, which mixes when they have few; and with each arm following as far as
its cases allow. Step directions are differences between states met while warming up (ter Braak
and Vrugt's DE-MCz), so nothing needs tuning.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.diagnostics import Diagnostics, diagnose
from upcurve._model.sampled.following import Following
from upcurve._model.sampled.model import (
    GAIN,
    GAIN_SPREAD,
    LEAN,
    LEVEL_SPREAD,
    PACE,
    PACE_SPREAD,
    TILT,
    ArmTerms,
    Guide,
    Model,
    SharedTerms,
    State,
    expected_gain,
    gain_density,
)
from upcurve._model.sampled.ridge import Ridge
from upcurve._model.shapes import FLAT, SHAPES

_STRANDED = 12.0  # How far below the best chain's log density.
_MANY_CELLS = 1000  # Beyond this a chain has a cost of its own, and fewer, longer ones do better.
_LONGEST_RUN = 150_000_000  # Cells × chains × sweeps: a minute or two.
_APART = 2.0  # Chains with such an R-hat are in different modes, which a longer run will not join.
_SWAP_CHANCE = 0.25
_WIDE_CHANCE, _WIDER = 0.7, 2.0
_SETTINGS_FROM, _SETBACKS_FROM = 0.45, 0.65  # Shares of the warm-up.

_RISING = np.array([shape for shape in range(len(SHAPES)) if shape != FLAT])
_ON_RIDGE = np.isin(np.arange(LEVEL_SPREAD + 1), (GAIN, PACE))
_CURVE_FIELDS = ("population", "shares", "shape", "log_gain", "log_half_life")
_Fields = TypeVar("_Fields", State, SharedTerms, ArmTerms)


class Effort(NamedTuple):
    """In sweeps. A run is lengthened by doubling, and thinned to `kept` sweeps."""

    warm_up: int = 90
    kept: int = 100
    doublings: int = 5
    chains: int = 16


class Draws(NamedTuple):
    """Every array's first axis is the draw."""

    state: State
    arms: ArmTerms
    shared: Floats


def sample(
    model: Model,
    effort: Effort,
    watched: Callable[[Draws], Floats],
    report: Callable[[float], None],
) -> tuple[Draws, Diagnostics]:
    """Runs until the `watched` columns have converged, or the effort is spent.

    The same model gives the same draws. `report` hears the share of the work that is done.
    """
    cells = model.cells.cases.size
    if cells > _MANY_CELLS:
        effort = effort._replace(chains=effort.chains // 2, kept=effort.kept * 2)
    chains = _Chains(model, np.random.default_rng(0), effort.chains)
    warm_up, planned = effort.warm_up, effort.warm_up + effort.kept
    for sweep in range(warm_up):
        # A cool start lets each arm find its shape. The curves come first, and the other terms
        # join later. Those can take over from the curves in one step, whereas the way back would
        # need every arm to find its curve at once.
        model.heat = min(1.0, 0.02 ** (1 - 3 * sweep / warm_up))
        chains.warmth = sweep / warm_up
        chains.sweep()
        if sweep in (warm_up // 2, warm_up * 2 // 3, warm_up * 5 // 6):
            chains.rescue()
        chains.remember(adapt=sweep % 6 == 0 or sweep == warm_up - 1)
        report(_share_done(sweep / planned))

    chains.warmth = 1.0
    affordable = min(
        max(_LONGEST_RUN / (cells * effort.chains * effort.kept), 2), 2**effort.doublings
    )
    kept: list[tuple[State, ArmTerms, Floats]] = []
    every = 1
    while True:
        for sweep in range(every * len(kept), every * effort.kept):
            chains.sweep()
            if sweep % every == every - 1:
                kept.append((chains.state, chains.found, chains.shared.values))
            report(_share_done((warm_up + sweep) / planned))
        states, arms, shared = zip(*kept, strict=True)
        draws = Draws(_stacked(states), _stacked(arms), np.concatenate(shared))
        found = diagnose(watched(draws).reshape(len(kept), effort.chains, -1))
        if found.converged or 2 * every > affordable or (every > 1 and found.r_hat > _APART):
            return draws, found
        kept, every = kept[1::2], 2 * every
        chains.remember_draws(states[::2])


def _share_done(of_planned: float) -> float:
    """Leaves room for a run that proves too short."""
    return 0.8 * of_planned if of_planned < 1 else 1 - 0.2 / of_planned


class _Chains:
    def __init__(self, model: Model, random: np.random.Generator, count: int) -> None:
        self.model = model
        self.count = count
        self.random = random
        self.ridge = Ridge(model)
        self.warmth = 0.0
        """The share of the warm-up that is done."""
        self.size = (self.count, len(model.doubt))
        self.state = self._from_prior(width=0.5)  # The prior's tails are slow to leave.
        self.shared, self.found = model.evaluate(self.state)
        self._recent: deque[State] = deque(maxlen=24)
        self.remember(adapt=True)

    def remember(self, adapt: bool) -> None:
        self._recent.append(self.state)
        if adapt:
            self.remember_draws(self._recent)

    def remember_draws(self, states: Sequence[State]) -> None:
        """Steps, and the settings that are proposed, follow these states from now on."""
        self._past = past = _stacked(states)
        self._firmness, self._rise_error = self.ridge.firmness(past)
        self._following = Following(self.model, past)
        commonest = past.shares[:, _RISING].argmax(axis=1)
        by_shape = [past.population[commonest == shape] for shape in range(len(_RISING))]
        self._by_shape = np.array(
            [(rows if len(rows) else past.population).mean(axis=0) for rows in by_shape]
        )
        self._proposals = {}
        for field, prior in (
            ("streaks", self.model.streaks.prior),
            ("calendar", self.model.calendar_prior),
            *[("groups", self.model.groups_prior)] * (len(self.model.groups_prior) > 1),
            *[("wear", self.model.wear_prior)] * (len(self.model.wear_prior) > 1),
        ):
            met = np.bincount(getattr(past, field), minlength=len(prior)) / len(past.learning)
            self._proposals[field] = 0.5 * met + 0.3 * prior / prior.sum() + 0.2 / len(prior)

    def rescue(self) -> None:
        """Precise outcomes can strand an arm in a shape that fits badly: give it a better chain's.

        This is no Metropolis step, so it is for the warm-up alone.
        """
        state, found = self.state, self.found
        stranded = found.density < found.density.max(axis=0) - _STRANDED
        # Donors are drawn from all the others, so that every shape that fits well survives.
        donor = (self.random.random((self.count, *self.size)) * ~stranded).argmax(axis=1)

        def mended(values: NDArray[Any]) -> NDArray[Any]:
            return np.where(stranded, np.take_along_axis(values, donor, axis=0), values)

        leaning = state.population[:, LEAN, None] * self.model.standing(mended(found.level))
        self.state = state._replace(
            shape=mended(state.shape),
            log_gain=mended(state.log_gain + leaning) - leaning,
            log_half_life=mended(state.log_half_life),
            setback=mended(state.setback),
            setback_size=mended(state.setback_size),
            residual=mended(state.residual),
        )
        self.found = self.model.evaluate_arms(self.state, self.shared, self.model.guide(self.state))

    def sweep(self) -> None:
        self._update_population_given_arms()
        may_switch = self.warmth > _SETBACKS_FROM
        is_large = self.model.cells.cases.size > _MANY_CELLS
        if may_switch and (not self._past.learning.all() or self.random.random() < 0.3):
            self._switch_learning()
        else:
            self._move_population()
        if self.warmth > _SETTINGS_FROM:
            self._move_settings()
        self._move_population_partly()
        self._slide_population()
        for _ in range(2 * is_large):
            self._move_along_axis()
        # These leave `shared_residual` behind; the next sweep settles it first.
        self._move_setbacks_and_levels()
        self._step_or_slide_curves()
        for _ in range(1 + is_large):
            self._jump_curves()

    def _from_prior(self, width: float = 1.0) -> State:
        model, random = self.model, self.random
        noise = random.standard_normal((self.count, len(model.prior_sd)))
        population = model.prior_mean + width * model.prior_sd * noise
        shares = self._draw_shares(np.zeros((self.count, len(SHAPES)), dtype=np.int64))
        return State(
            np.ones(self.count, dtype=bool),
            population,
            shares,
            np.zeros(self.count, dtype=np.int64),
            np.zeros(self.count, dtype=np.int64),
            np.full(self.count, len(model.groups_prior) - 1),
            np.zeros(self.count, dtype=np.int64),
            np.zeros((self.count, model.first_calendar_term + model.cells.shared.shape[2])),
            *self._draw_curves(population, shares),
            np.zeros(self.size, dtype=np.int64),
            np.full(self.size, model.setbacks.mean),
            np.zeros(self.size),
        )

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
        pace = population[:, PACE, None] + np.exp(population[:, PACE_SPREAD, None]) * noise[1]
        apart = np.exp(population[:, GAIN_SPREAD, None]) * noise[0]
        return shape, expected_gain(population, pace) + apart, pace

    def _accepts(self, log_ratio: Floats) -> Booleans:
        return -self.random.standard_exponential(log_ratio.shape) < log_ratio

    def _try_arms(
        self, proposal: State, correction: Floats | float = 0.0, guide: Guide | None = None
    ) -> None:
        found = self.model.evaluate_arms(proposal, self.shared, guide or self.model.guide(proposal))
        taken = self._accepts(found.density - self.found.density + correction)
        self.state = _choose(taken, proposal, self.state)
        self.found = _choose(taken, found, self.found)

    def _try_chains(self, proposal: State, correction: Floats | float = 0.0) -> None:
        model, state = self.model, self.state
        shared, found = model.evaluate(proposal)
        log_ratio = (found.density - self.found.density).sum(axis=1) + correction
        log_ratio += shared.density - self.shared.density
        log_ratio += model.population_density(proposal) - model.population_density(state)
        taken = self._accepts(log_ratio)
        self.state = _choose(taken, proposal, state)
        self.shared = _choose(taken, shared, self.shared)
        self.found = _choose(taken, found, self.found)

    def _past_pair(self) -> Integers:
        return self.random.integers(len(self._past.learning), size=(2, self.count))

    def _refreshed(self, residual: Floats, angle: Floats) -> tuple[Floats, Floats]:
        """A step that leaves a standard normal as it is, and the correction for taking it."""
        new = np.cos(angle) * residual + np.sin(angle) * self.random.standard_normal(residual.shape)
        return new, 0.5 * (new**2 - residual**2)

    def _new_settings(
        self, state: State, chance: float, fields: Sequence[str] = ()
    ) -> tuple[State, Floats]:
        """The state with each setting drawn anew at this chance, and the correction for that."""
        correction = np.zeros(self.count)
        for field in fields or self._proposals:
            odds = self._proposals[field]
            old, (pick, redraw) = getattr(state, field), self.random.random((2, self.count))
            new = np.where(redraw < chance, np.searchsorted(odds.cumsum()[:-1], pick), old)
            correction += np.log(odds[old] / odds[new])
            state = state._replace(**{field: new})
        return state, correction

    def _move_settings(self) -> None:
        state, correction = self._new_settings(self.state, 0.6)
        angle = np.minimum(self.random.uniform(0, 2.2, (self.count, 1)), np.pi / 2)
        residual, more = self._refreshed(state.shared_residual, angle)
        self._try_chains(state._replace(shared_residual=residual), correction + more.sum(axis=1))

    def _move_setbacks_and_levels(self) -> None:
        """Draw both from the normal guess at their posterior."""
        model, state, random = self.model, self.state, self.random
        guide = model.guide(state)
        odds, mean, sd = model.setback_guess(state, self.shared, guide)
        # Odds are bounded below, lest a poor guess hold an arm where it is.
        odds = np.maximum(odds - odds.max(axis=2, keepdims=True), model.setbacks.log_prior - 3)
        edges = np.exp(odds).cumsum(axis=2)
        chosen = (edges < random.random((*self.size, 1)) * edges[..., -1:]).sum(axis=2)
        both = (
            np.arange(self.count)[:, None],
            np.arange(self.size[1]),
            np.array([state.setback, chosen]),
        )
        odds, mean, sd = odds[both], mean[both], sd[both]
        angle = np.minimum(random.uniform(0, 3, (2, *self.size)), np.pi / 2)
        old = np.array([(state.setback_size - mean[0]) / sd[0], state.residual])
        (size, residual), correction = self._refreshed(old, angle)
        proposal = state._replace(
            setback=chosen, setback_size=mean[1] + sd[1] * size, residual=residual
        )
        setback = model.setback_in_cells(proposal)
        guide = guide._replace(
            setback=setback, unexplained=guide.unexplained + guide.setback - setback
        )
        correction = correction.sum(axis=0) + odds[0] - odds[1] + np.log(sd[1] / sd[0])
        if self.warmth < 1:  # A change for the better would stand in for a curve not yet found.
            is_better = model.direction * proposal.setback_size > 0
            correction[(chosen > 0) & (is_better | (self.warmth <= _SETBACKS_FROM))] = -np.inf
        self._try_arms(proposal, correction, guide)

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

    def _firm(self, old: State, new: State) -> Booleans:
        """A random choice of the arms whose gain is to follow the ridge."""
        rising = old.rising & (new.shape != FLAT)
        return np.asarray(rising & (self.random.random(self.size) < self._firmness))

    def _step_or_slide_curves(self) -> None:
        state, random = self.state, self.random
        stepped = self._stepped()
        spread = np.exp(state.population[:, PACE_SPREAD, None] + random.uniform(-2, 1, self.size))
        pace = state.log_half_life + spread * random.standard_normal(self.size)
        firm = self._firm(state, state) & (random.random(self.size) < 0.75)
        proposal = stepped._replace(log_half_life=np.where(firm, pace, stepped.log_half_life))
        nudge = self._rise_error * random.standard_normal(self.size)
        log_gain, jacobian = self.ridge.follow(state, proposal, firm, nudge)
        self._try_arms(proposal._replace(log_gain=log_gain), jacobian)

    def _jump_curves(self) -> None:
        """Draw a new shape and pace from the population, and a gain from there or the ridge.

        A firm arm's cases can outweigh the population, so its draws are wider.
        """
        state, random, population = self.state, self.random, self.state.population
        if random.random() < 0.25:
            shape = self._draw_curves(population, state.shares)[0]
            self._try_arms(self._stepped()._replace(shape=shape))
            return
        is_wide = random.random(self.size) < self._firmness * _WIDE_CHANCE
        shape, log_gain, pace = self._draw_curves(population, state.shares)
        shape = np.where(is_wide, random.integers(len(SHAPES), size=self.size), shape)
        old_pace, pace = (it - population[:, PACE, None] for it in (state.log_half_life, pace))
        slower = is_wide * (_WIDER - 1) * pace
        proposal = state._replace(
            shape=shape,
            log_gain=log_gain + population[:, TILT, None] * slower,
            log_half_life=population[:, PACE, None] + pace + slower,
        )
        firm = self._firm(state, proposal)
        log_gain, correction = self.ridge.follow(state, proposal, firm)
        correction += ~firm * (gain_density(state) - gain_density(proposal))
        old_pace = old_pace / np.where(is_wide, _WIDER, 1)
        correction += (pace**2 - old_pace**2) / 2 * np.exp(-2 * population[:, PACE_SPREAD, None])
        old_share, share = (np.take_along_axis(state.shares, it, 1) for it in (state.shape, shape))
        correction += is_wide * np.log(share.clip(1e-300) / old_share.clip(1e-300))
        self._try_arms(proposal._replace(log_gain=log_gain), correction)

    def _carried(self, step: Floats) -> tuple[State, Floats]:
        """The population moved, each arm keeping its standing within it; and the log Jacobian."""
        state, old = self.state, self.state.population
        new = old + step

        stretch = np.exp(step[..., None])
        pace = (
            new[:, PACE, None]
            + (state.log_half_life - old[:, PACE, None]) * stretch[:, PACE_SPREAD]
        )
        apart = (state.log_gain - expected_gain(old, state.log_half_life)) * stretch[:, GAIN_SPREAD]
        proposal = state._replace(
            population=new, log_gain=expected_gain(new, pace) + apart, log_half_life=pace
        )
        return proposal, self.size[1] * (step[:, GAIN_SPREAD] + step[:, PACE_SPREAD])

    def _population_step(self) -> Floats:
        first, second = self._past_pair()
        step = self._past.population[first] - self._past.population[second]
        return np.asarray(step * np.exp(self.random.uniform(-1.5, 0.3, (self.count, 1))))

    def _move_population(self) -> None:
        """Move some of its parameters, or swap its commonest rising shape for another."""
        state, random, chain = self.state, self.random, np.arange(self.count)
        step = self._population_step()
        moving = random.random(step.shape) < 0.3
        step *= moving

        # The prior treats the rising shapes alike. Each has its own likely gains and paces.
        swapping = random.random(self.count) < _SWAP_CHANCE
        old = state.shares[:, _RISING].argmax(axis=1)
        new = (old + swapping * random.integers(1, len(_RISING), self.count)) % len(_RISING)
        labels = np.tile(np.arange(len(SHAPES)), (self.count, 1))
        labels[chain, _RISING[old]], labels[chain, _RISING[new]] = _RISING[new], _RISING[old]
        step[swapping] *= 0.3
        step += self._by_shape[new] - self._by_shape[old]
        proposal, jacobian = self._carried(step)

        # The centre's posterior may have a longer tail than its guess.
        shared_residual = state.shared_residual.copy()
        shared_residual[:, 0] += (
            2 * random.standard_normal(self.count) * (random.random(self.count) < 0.2)
        )
        proposal = proposal._replace(
            shared_residual=shared_residual,
            shares=state.shares[chain[:, None], labels],
            shape=labels[chain[:, None], state.shape],
        )
        self._try_chains(proposal, jacobian)

    def _move_population_partly(self) -> None:
        step = self._population_step()
        step[:, LEVEL_SPREAD] = 0
        self._try_chains(*self._following.moved(self.state, self.state.population + step))

    def _move_along_axis(self) -> None:
        """The more arms, the less the other moves can hand from the curves to the calendar."""
        chance = 0.7 * (self.warmth > _SETTINGS_FROM)
        state, correction = self._new_settings(self.state, chance, ["calendar"])
        distance = self.random.standard_normal((self.count, 1))
        state, jacobian = self._following.along_axis(state, distance)
        self._try_chains(state, correction + jacobian)

    def _slide_population(self) -> None:
        """Move its pace. The firm arms' gains follow the ridge, and the others' follow theirs."""
        state, random = self.state, self.random
        step = np.zeros_like(state.population)
        size = np.exp(random.uniform(-2.3, 0, (2, self.count))) * random.standard_normal(
            (2, self.count)
        )
        step[:, PACE] = size[0]
        step[:, PACE_SPREAD] = size[1] * (random.random(self.count) < 0.4)
        straight = random.random((self.count, 1)) > 2 * self._firmness.mean()
        step = np.where(straight, self._population_step() * _ON_RIDGE, step)
        proposal, jacobian = self._carried(step)
        firm = self._firm(state, state) & ~straight
        log_gain, own_jacobians = self.ridge.follow(state, proposal, firm)
        moved = (log_gain - proposal.log_gain).sum(axis=1) / firm.sum(axis=1).clip(1)
        proposal.population[:, GAIN] += moved
        proposal = proposal._replace(log_gain=log_gain + ~firm * moved[:, None])
        self._try_chains(proposal, jacobian + own_jacobians.sum(axis=1))

    def _switch_learning(self) -> None:
        """What the curves explained may have to go to the calendar or the streaks."""
        state, correction = self._new_settings(self.state, 0.35)
        # Not always: where the data say nothing, chains would just alternate in step.
        learning = state.learning ^ (self.random.random(self.count) < 0.8)
        self._try_chains(state._replace(learning=learning), correction)

    def _update_population_given_arms(self) -> None:
        state, model, level = self.state, self.model, self.found.level
        population = state.population.copy()
        standing = model.standing(level)
        gains = state.whole_log_gain(standing)
        slower = state.log_half_life - population[:, PACE, None]
        self._regress(population, gains, [standing, slower], GAIN, GAIN_SPREAD)
        # The mean gain follows the mean pace, so that only its prior has a say.
        new = population.copy()
        self._regress(new, state.log_half_life, [], PACE, PACE_SPREAD)
        new[:, GAIN] += new[:, TILT] * (new - population)[:, PACE]
        was, now = ((it - model.prior_mean) / model.prior_sd for it in (population, new))
        population = np.where(self._accepts((was**2 - now**2)[:, [GAIN]] / 2), new, population)
        self._move_spread(population, level - self.shared.level, LEVEL_SPREAD)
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
            curves = {name: getattr(fresh, name) for name in _CURVE_FIELDS}
            state = _choose(state.learning, state, state._replace(**curves))
        self.state, self.shared, self.found = model.settle(state, self.shared.standard, level)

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
        self._move_spread(population, values - (design @ slopes)[:, :, 0], spread)

    def _move_spread(self, population: Floats, deviations: Floats, spread: int) -> None:
        model, random = self.model, self.random
        arms, squares = self.size[1], (deviations**2).sum(axis=1)
        old = population[:, spread]
        both = np.array([old, old + random.standard_normal(self.count) * 2 / np.sqrt(2 * arms + 2)])
        surprise = (both - model.prior_mean[spread]) / model.prior_sd[spread]
        density = -arms * both - 0.5 * (squares * np.exp(-2 * both) + surprise**2)
        population[:, spread] = np.where(self._accepts(density[1] - density[0]), both[1], old)


def _choose(taken: Booleans, new: _Fields, old: _Fields) -> _Fields:
    """`new` where taken and `old` elsewhere, by chain or by chain and arm."""
    by_field = {taken.ndim + n: taken.reshape(taken.shape + (1,) * n) for n in range(3)}
    fields: list[Any] = [
        before if after is before else np.where(by_field[before.ndim], after, before)
        for after, before in zip(new, old, strict=True)
    ]
    return type(old)(*fields)


def _stacked(records: Sequence[_Fields]) -> _Fields:
    return type(records[0])(*map(np.concatenate, zip(*records, strict=True)))
