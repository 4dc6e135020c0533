"""The hierarchical model, evaluated for many chains at once.

On the link scale a cell is its arm's curve, plus the calendar, the arm's setback and its streaks.
A curve has a shape, a half-life, a gain from start to plateau, and a level: its average over the
log's typical experience. Over arms, with level and gain on the link scale:

    shape ~ the shapes' shares        log half-life ~ Normal(pace, spread)
    level ~ Normal(centre, spread)
    log gain ~ Normal(gain + lean · standing + tilt · (log half-life − pace), spread)

`standing` is the standardised level, so `lean` lets the log say whether better arms gain more.
`tilt` does the same for slower ones. Among arms of one level those have further to go, and without
it many precise arms would bend the calendar to hide that.
With `learning` off, every arm is flat. Pooling the level, not the plateau, matters: otherwise
unseen gains could explain any odd spread of levels, and that would count as evidence of learning.

The shared terms (the centre, the case mix's errors, the calendar and any groups) and the levels are
held as residuals about a normal guess at their conditional posterior. Any other parameter can then
move, and they follow so that the model still passes through the data. That is what lets a chain
hand a trend from practice to the calendar in one step. Streaks are integrated out by Laplace's
method; without them the likelihood is exact.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._model.families import BERNOULLI
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.case_mix import CaseMix
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.cells import Cells
from upcurve._model.sampled.setbacks import Setbacks, shared_wear_priors
from upcurve._model.sampled.streaks import Streaks
from upcurve._model.shapes import FLAT, SHAPES, progress

# Columns of State.population. Spreads are logarithms.
GAIN, LEAN, TILT, GAIN_SPREAD, PACE, PACE_SPREAD, LEVEL_SPREAD = range(7)

# Progress depends on experience / half-life alone, so one table over its logarithm serves all.
_STEP = 0.002
_REACH = 24.0
_MIDDLE = round(2 * _REACH / _STEP)
_RATIOS = np.exp(_STEP * np.arange(-_MIDDLE, _MIDDLE + 1))
_HALF_LIVES = _RATIOS[_MIDDLE // 2 : -(_MIDDLE // 2)]
_PROGRESS = np.concatenate([progress(shape, 1.0, _RATIOS) for shape in SHAPES])


class State(NamedTuple):
    """The first axis is the chain. From `shape` on, the fields are chains × arms."""

    learning: Booleans
    population: Floats
    shares: Floats
    streaks: Integers
    calendar: Integers
    groups: Integers
    wear: Integers
    """These four are settings of their priors."""
    shared_residual: Floats
    shape: Integers
    log_gain: Floats
    """Less the part that comes with the arm's standing."""
    log_half_life: Floats
    setback: Integers
    setback_size: Floats
    residual: Floats

    @property
    def rising(self) -> Booleans:
        return np.asarray(self.learning[:, None] & (self.shape != FLAT))

    def whole_log_gain(self, standing: Floats) -> Floats:
        return self.log_gain + self.population[:, LEAN, None] * standing


class SharedTerms(NamedTuple):
    standard: Floats
    """The terms in units of their prior."""
    values: Floats
    """The centre less its prior mean, the case mix's errors, and the `Cells.shared` columns."""
    cells: Floats
    """What they add to each cell."""
    level: Floats
    """The level that they lead one to expect of each arm."""
    density: Floats


class ArmTerms(NamedTuple):
    """Chains × arms, on the link scale."""

    level: Floats
    gain: Floats
    """Signed; 0 for a flat arm."""
    plateau: Floats
    drift: Floats
    """With a last axis of two: its expected value at the arm's first case, and at its next."""
    density: Floats
    """The arm's terms of the log posterior."""


class Guide(NamedTuple):
    """What follows from a state, before the shared terms and the levels are known."""

    done: Floats
    typically_done: Floats
    sign: Floats
    setback: Floats
    unexplained: Floats
    """By cell: what is left for the shared terms and the level."""
    level_variance: Floats


class Standing(NamedTuple):
    """Turns a level into standard units, in which more is better."""

    usual: float
    scale: float

    def __call__(self, level: Floats) -> Floats:
        return ((level - self.usual) * self.scale).clip(-3, 3)


class Model:
    def __init__(
        self, cases: Cases, cells: Cells, mix: CaseMix, direction: float, learning_chance: float
    ) -> None:
        self.family = family = cases.family
        self.cells = cells
        self.doubt = mix.doubt
        self.direction = direction
        self.learning_odds = np.log(learning_chance / (1 - learning_chance))
        self.streaks = Streaks(cases, cells)
        self.setbacks = Setbacks(cases, cells, direction)
        self.heat = 1.0
        """The power on the likelihood: below 1 only while the chains warm up."""

        weight = cells.weight.sum(axis=1)
        self._arms = np.arange(cases.arms)
        self.cell_shares = cells.weight / weight.clip(1e-12)[:, None]
        average = (self.cell_shares * cells.adjusted).sum(axis=1)
        self.average = family.inside(average if cells.odds is None else average.clip(0, 1), weight)
        self._cell_position = _position(np.log(cells.experience.clip(1e-300))) + _MIDDLE
        self.typical_experience = np.quantile(cases.experience, (np.arange(16) + 0.5) / 16)
        typical = self.typical_experience[:, None]
        self._typically_done = np.array(
            [progress(shape, _HALF_LIVES, typical).mean(axis=0) for shape in SHAPES]
        )
        self._per_information = (cells.cases > 0) / cells.information.clip(1e-300)
        best = family.loss(cells.outcome, family.inside(cells.outcome, cells.cases))
        self._least_loss = (cells.weight * best).sum(axis=1)
        self._noise_power = (self.streaks.freedom + (cells.cases > 0).sum(axis=1)) / 2

        levels = family.link(self.average)[weight > 0]
        usual = float(np.median(levels))
        spread = float(
            np.hypot(levels.std(), family.typical_gain / FIT_PRIORS.gain_to_level_spread)
        )
        self.standing = Standing(usual, direction / spread)
        self.own_standing = self.standing(family.link(self.average))
        self.prior_mean, self.prior_sd = self._population_prior(cases.typical_length())
        self.centre, self.centre_sd = usual, FIT_PRIORS.centre_sd + spread
        if family is BERNOULLI:
            pull, self.centre_sd = FIT_PRIORS.rate_centre
            self.centre -= float(np.clip(self.centre, -pull, pull))
        self._lay_out_shared_terms(cases, mix)

    def _population_prior(self, span: float) -> tuple[Floats, Floats]:
        fastest, slowest = np.log(2), np.log(2 * span)
        rows = [
            (np.log(self.family.typical_gain), FIT_PRIORS.gain_sd),
            FIT_PRIORS.lean,
            FIT_PRIORS.tilt,
            FIT_PRIORS.log_gain_spread,
            ((fastest + slowest) / 2, (slowest - fastest) / FIT_PRIORS.pace_range_sds),
            FIT_PRIORS.log_pace_spread,
            (
                np.log(self.family.typical_gain / FIT_PRIORS.gain_to_level_spread),
                FIT_PRIORS.level_spread_sd,
            ),
        ]
        mean, sd = np.array(rows).T
        return mean, sd

    def _lay_out_shared_terms(self, cases: Cases, mix: CaseMix) -> None:
        self._on_levels = np.c_[np.ones(len(self.doubt)), self.doubt]
        self.first_calendar_term = self._on_levels.shape[1]
        on_cells = self._on_levels[:, None].repeat(self.cells.cases.shape[1], axis=1)
        design = np.concatenate([on_cells, self.cells.shared], axis=2)
        self._design = design.reshape(-1, design.shape[2])
        self.calendar_prior, roots = mix.calendar.priors(self.family.typical_gain)
        others = np.diag([self.centre_sd, *[1.0] * self.doubt.shape[1]])
        self._roots = np.array([linalg.block_diag(others, root) for root in roots])
        self.groups_prior, self._group_sds = np.ones(1), np.zeros((1, 0))
        if cases.groups is not None:
            self.groups_prior, self._group_sds = cases.groups.priors(self.family.typical_gain)
        self._group_sds = np.pad(
            self._group_sds, [(0, 0), (0, mix.customer_terms)], constant_values=1
        )
        self.wear_prior, self._wear_sds = shared_wear_priors(cases)
        self.first_wear_term = design.shape[2] - self._wear_sds.shape[1]

        # By setting of the streaks: the precisions of the levels, the shared terms and setbacks.
        precision, setbacks = self.streaks.precision, self.setbacks.columns
        self._level_weights = precision.sum(axis=3)
        self._level_precision = self._level_weights.sum(axis=2)
        self._level_with_shared = np.einsum("sak,akp->sap", self._level_weights, design)
        self._shared_precision = np.array(
            [self._design.T @ (each @ design).reshape(self._design.shape) for each in precision]
        )
        self._level_with_setback = np.einsum("sak,ajk->saj", self._level_weights, setbacks)
        self._setback_precision = np.array(
            [np.einsum("ajk,ajk->aj", setbacks @ each, setbacks) for each in precision]
        )

    def population_density(self, state: State) -> Floats:
        standard = (state.population - self.prior_mean) / self.prior_sd
        settings = self.streaks.prior[state.streaks] * self.calendar_prior[state.calendar]
        settings *= self.groups_prior[state.groups] * self.wear_prior[state.wear]
        density = np.log(settings) + self.learning_odds * state.learning
        return np.asarray(density - 0.5 * (standard**2).sum(axis=1))

    def evaluate(self, state: State) -> tuple[SharedTerms, ArmTerms]:
        guide = self.guide(state)
        precision, pull = self._shared_guess(state, guide)
        factor = np.asarray(np.linalg.cholesky(precision), np.float64)
        standard = np.linalg.solve(precision, pull + factor @ state.shared_residual[..., None])
        shared = self._shared_terms(state, np.asarray(standard[..., 0], np.float64), factor)
        return shared, self.evaluate_arms(state, shared, guide)

    def evaluate_arms(self, state: State, shared: SharedTerms, guide: Guide) -> ArmTerms:
        """With the shared terms held where they are."""
        guess = self._level_guess(state, shared, guide)
        level = guess + np.sqrt(guide.level_variance) * state.residual
        return self._arm_terms(state, shared, guide, level)

    def settle(
        self, state: State, standard: Floats, level: Floats
    ) -> tuple[State, SharedTerms, ArmTerms]:
        """The state with the residuals that give these shared terms and levels."""
        guide = self.guide(state)
        precision, pull = self._shared_guess(state, guide)
        factor = np.asarray(np.linalg.cholesky(precision), np.float64)
        shared = self._shared_terms(state, standard, factor)
        residual = level - self._level_guess(state, shared, guide)
        state = state._replace(
            shared_residual=np.asarray(
                np.linalg.solve(factor, precision @ standard[..., None] - pull)[..., 0], np.float64
            ),
            residual=residual / np.sqrt(guide.level_variance),
        )
        return state, shared, self._arm_terms(state, shared, guide, level)

    def guide(self, state: State) -> Guide:
        family = self.family
        shape = np.where(state.learning[:, None], state.shape, FLAT)
        position = _position(half_life_logs(state))
        done = _PROGRESS.take((shape * len(_RATIOS) - position)[:, :, None] + self._cell_position)
        typically_done = self._typically_done[shape, position + _MIDDLE // 2]
        sign = np.where(state.rising, self.direction, 0.0)
        gain = sign * self.gain(state, self.own_standing)
        plateau = family.plateau(
            self.average, np.einsum("cak,ak->ca", done, self.cell_shares), gain
        )
        start = family.mean(plateau - gain)
        rise = family.mean(plateau) - start
        level = family.link(start + rise * typically_done)
        unexplained = self.cells.working - family.link(start[..., None] + rise[..., None] * done)
        unexplained += (level - self.centre)[..., None]
        precision = np.exp(-2 * state.population[:, LEVEL_SPREAD, None])
        variance = 1 / (precision + self.heat * self._level_precision[state.streaks])
        setback = self.setback_in_cells(state)
        return Guide(done, typically_done, sign, setback, unexplained - setback, variance)

    def gain(self, state: State, standing: Floats) -> Floats:
        gain = np.exp(state.whole_log_gain(standing).clip(max=100))
        return np.asarray(np.minimum(gain, self.family.largest_gain))

    def setback_in_cells(self, state: State) -> Floats:
        columns = self.setbacks.columns[self._arms, state.setback]
        return np.asarray(columns * state.setback_size[..., None])

    def setback_guess(
        self, state: State, shared: SharedTerms, guide: Guide
    ) -> tuple[Floats, Floats, Floats]:
        """Chains × arms × candidates: the log odds of each, and its size's mean and deviation."""
        setbacks, heat = self.setbacks, self.heat
        left = guide.unexplained + guide.setback - shared.cells
        weighted = heat * self.streaks.weighted(state.streaks, left)
        overlap = heat * self._level_with_setback[state.streaks]
        share = overlap * guide.level_variance[..., None]
        pull = (weighted.swapaxes(0, 1) @ setbacks.columns.swapaxes(1, 2)).swapaxes(0, 1)
        pull += setbacks.mean / setbacks.sd**2 - share * weighted.sum(axis=2, keepdims=True)
        precision = heat * self._setback_precision[state.streaks] - share * overlap
        variance = 1 / (precision.clip(0) + setbacks.sd**-2)
        odds = setbacks.log_prior + 0.5 * (pull**2 * variance + np.log(variance))
        return odds, pull * variance, np.sqrt(variance)

    def setback_density(self, state: State) -> Floats:
        setbacks = self.setbacks
        surprise = (state.setback_size - setbacks.mean) / setbacks.sd
        return np.asarray(setbacks.log_prior[self._arms, state.setback] - 0.5 * surprise**2)

    def _shared_guess(self, state: State, guide: Guide) -> tuple[Floats, Floats]:
        """The standardised terms' precision, and its product with their mean.

        The levels are integrated out.
        """
        weighted = self.heat * self.streaks.weighted(state.streaks, guide.unexplained)
        overlap = self.heat * self._level_with_shared[state.streaks]
        share = (overlap * guide.level_variance[..., None]).swapaxes(1, 2)
        pull = (weighted.reshape(len(weighted), -1) @ self._design)[..., None]
        pull -= share @ weighted.sum(axis=2, keepdims=True)
        precision = self.heat * self._shared_precision[state.streaks] - share @ overlap
        root = self._root(state)
        return root @ precision @ root + np.eye(root.shape[1]), root @ pull

    def _root(self, state: State) -> Floats:
        """By chain: a square root of the shared terms' prior covariance."""
        root = self._roots[state.calendar]
        sds = np.hstack([self._group_sds[state.groups], self._wear_sds[state.wear]])
        if sds.size:
            places = root.shape[1] + np.arange(sds.shape[1])
            root = np.pad(root, [(0, 0), (0, len(places)), (0, len(places))])
            root[:, places, places] = sds
        return np.asarray(root)

    def _shared_terms(self, state: State, standard: Floats, factor: Floats) -> SharedTerms:
        values = np.einsum("cpq,cq->cp", self._root(state), standard)
        cells = (values @ self._design.T).reshape(len(values), *self.cells.cases.shape)
        level = self.centre + values[:, : self.first_calendar_term] @ self._on_levels.T
        density = -(0.5 * standard**2 + np.log(factor.diagonal(axis1=1, axis2=2))).sum(axis=1)
        density[self.direction * values[:, self.first_wear_term :].sum(axis=1) > 0] = -np.inf
        return SharedTerms(standard, values, cells, level, density)

    def _level_guess(self, state: State, shared: SharedTerms, guide: Guide) -> Floats:
        weights = self._level_weights[state.streaks]
        pull = np.einsum("cak,cak->ca", weights, guide.unexplained - shared.cells)
        return np.asarray(shared.level + self.heat * pull * guide.level_variance)

    def _arm_terms(
        self, state: State, shared: SharedTerms, guide: Guide, level: Floats
    ) -> ArmTerms:
        family = self.family
        gain = guide.sign * self.gain(state, self.standing(level))
        plateau = family.plateau(family.mean(level), guide.typically_done, gain)
        start = family.mean(plateau - gain)
        links = family.link(
            start[..., None] + (family.mean(plateau) - start)[..., None] * guide.done
        )
        links += shared.cells + guide.setback - shared.level[..., None] + self.centre
        likelihood, drift = self._log_likelihood(state.streaks, links)
        density = self.heat * likelihood + 0.5 * np.log(guide.level_variance)
        density += _normal(level - shared.level, state.population[:, LEVEL_SPREAD])
        slower = state.log_half_life - state.population[:, PACE, None]
        density += _normal(slower, state.population[:, PACE_SPREAD])
        density += gain_density(state) + self.setback_density(state)
        return ArmTerms(level, gain, plateau, drift, density)

    def _log_likelihood(self, settings: Integers, links: Floats) -> tuple[Floats, Floats]:
        """Each arm's, and its expected drift."""
        family, cells, streaks = self.family, self.cells, self.streaks
        noise, residuals = streaks.noise[settings], cells.working - links
        weighted = streaks.weighted(settings, residuals)
        likeliest = residuals - weighted * self._per_information * noise[..., None]
        links = links + likeliest
        if cells.odds is not None:
            links = cells.odds[0] + cells.odds[1] * links
        loss = np.einsum("cak,ak->ca", family.loss(cells.outcome, family.mean(links)), cells.weight)
        deviance = 2 * (loss - self._least_loss) / noise
        deviance += np.einsum("cak,cak->ca", weighted, likeliest)
        drift = (weighted[:, :, None] @ streaks.with_ends[settings])[:, :, 0]
        if not family.learns_noise:
            return streaks.log_norm[settings] - deviance / 2, drift
        # The arm's own dispersion is integrated out.
        misfit = np.log1p((deviance / streaks.freedom).clip(-0.5))
        return streaks.log_norm[settings] - self._noise_power * misfit, drift


def expected_gain(population: Floats, log_half_life: Floats) -> Floats:
    """The mean of `State.log_gain` among arms of this pace."""
    slower = log_half_life - population[:, PACE, None]
    return population[:, GAIN, None] + population[:, TILT, None] * slower


def gain_density(state: State) -> Floats:
    """The log density of each arm's gain within its population, given its pace."""
    expected = expected_gain(state.population, state.log_half_life)
    return _normal(state.log_gain - expected, state.population[:, GAIN_SPREAD])


def half_life_logs(state: State) -> Floats:
    """No half-life is under one case: a quicker curve could fit one freak first outcome."""
    return np.maximum(state.log_half_life, 0)


def _normal(deviations: Floats, log_sd: Floats) -> Floats:
    return -0.5 * (deviations * np.exp(-log_sd)[:, None]) ** 2 - log_sd[:, None]


def _position(logarithm: Floats) -> Integers:
    return np.asarray(np.rint(logarithm.clip(-_REACH, _REACH) / _STEP), dtype=np.int64)
