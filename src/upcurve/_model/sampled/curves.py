"""Equally likely draws of every term of the model, for one outcome, on its link scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._model.sampled.carry_over import Transfer, estimate_transfer
from upcurve._model.sampled.case_mix import CaseMix, Covariate, estimate_case_mix, first_to_last
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.cells import gather
from upcurve._model.sampled.diagnostics import Diagnostics
from upcurve._model.sampled.model import (
    GAIN_SPREAD,
    LEAN,
    LEVEL_SPREAD,
    PACE,
    PACE_SPREAD,
    Model,
    expected_gain,
    half_life_logs,
)
from upcurve._model.sampled.sampler import Draws, Effort, sample
from upcurve._model.sampled.setbacks import share_of_setback, shared_wear
from upcurve._model.sampled.skills import Skills, estimate_skills
from upcurve._model.sampled.streaks import variance_of_mean
from upcurve._model.sampled.suitability import Suitability, estimate_suitability
from upcurve._model.shapes import FLAT, SHAPES, progress

_ENDLESS = 1e15  # Cases: any curve is at its plateau.
_FEW_DRAWS, _TRIFLE = 200, 0.01


class Curves:
    """Arrays are draws × arms unless they say otherwise. `every` thins the draws."""

    diagnostics: Diagnostics

    def __init__(
        self,
        cases: Cases,
        mix: CaseMix,
        model: Model,
        draws: Draws,
        now: Floats,
        skills: Skills | None = None,
        transfer: Transfer | None = None,
        suitability: Sequence[Suitability] = (),
    ) -> None:
        self.transfer, self._suitability = transfer, suitability
        self.cases, self.case_mix, self.now, self.skills = cases, mix, now, skills
        self.dispersion = model.cells.dispersion
        self.direction = model.direction
        self.stretch = np.ones((len(draws.shared), 1))
        """For an outcome fitted by its logarithm: its mean over its geometric mean."""
        state, found, shared = draws
        arms, first = np.arange(cases.arms), model.first_calendar_term
        shared, self._wear = np.hsplit(shared, [model.first_wear_term])
        shared_mean, wear_mean = np.split(model.cells.shared_mean, [model.first_wear_term - first])
        # The sampler measures wear from the log's average, and the curves are without any.
        unworn = -self._wear @ wear_mean
        plateau = found.plateau - shared[:, 1:first] @ mix.doubt.T + unworn[:, None]
        self.shape: Integers = np.where(found.gain == 0, FLAT, state.shape)
        self.half_life = np.exp(half_life_logs(state))
        self._start, self._plateau = (
            cases.family.mean(plateau - found.gain),
            cases.family.mean(plateau),
        )

        self._onset = model.setbacks.onset[arms, state.setback]
        self._length = model.setbacks.length[arms, state.setback]
        self._own_setback = np.where(state.setback > 0, state.setback_size, 0)
        self.setback = self._own_setback + self._wear.sum(axis=1, keepdims=True)
        """In the long run, with the wear that all arms share."""
        streaks = model.streaks
        noise = np.random.default_rng(0).standard_normal(found.drift.shape)
        ends = found.drift + streaks.ends_sd[state.streaks] * noise
        self.first_drift, self.drift = ends[..., 0], ends[..., 1]
        self.has_streaks = state.streaks > 0
        self._fading = streaks.length[state.streaks, None]
        self._streak_variance = streaks.variance[state.streaks]
        self._lasting = streaks.lasting[state.streaks, None]
        self.noise = (
            streaks.noise[state.streaks]
            if cases.family.learns_noise
            else np.full_like(plateau, self.dispersion)
        )
        """The dispersion of one outcome, apart from streaks."""

        self.has_calendar, self.groups_learn = state.calendar > 0, state.groups > 0
        ends = [mix.calendar.width, len(shared_mean) - mix.customer_terms]
        self.calendar_weights, self._group_weights, self.selection = np.hsplit(
            shared[:, first:], ends
        )
        self._calendar_mean, self._group_mean, _ = np.split(shared_mean, ends)
        self.group_now = self._group_plateau = np.zeros_like(plateau)
        """What the arm's group adds now."""
        if (groups := cases.groups) is not None:
            self.group_now = self.group(groups.of_arm, groups.now[groups.of_arm])
            self._group_plateau = self.group(groups.of_arm, np.full(cases.arms, np.inf))
        self.today = self.calendar(np.array([cases.today]))
        """Draws × 1: the calendar now."""
        # An arm's level is fitted to its own mix of cases.
        self._to_average_mix = np.zeros_like(plateau)
        by_band: list[Skills | Suitability] = [*suitability, *filter(None, [skills])]
        for each in by_band:
            for arm in range(cases.arms):
                self._to_average_mix[:, arm] += each.draws(arm, len(noise)) @ each.shares

        self._population, self._shares, self._learning = (
            state.population,
            state.shares,
            state.learning,
        )
        self._centre = model.centre + shared[:, 0] + unworn
        self._standing, self._typical = model.standing, model.typical_experience

    def add_to_levels(self, links: Floats) -> None:
        self._to_average_mix += links

    def matched_columns(self) -> list[str]:
        """Those by which arms surely had cases that suit them, more than by a trifle."""
        shares, found = self.cases.by_arm() / len(self.cases.arm), []
        for each in self._suitability:
            others = (each.draws(arm, _FEW_DRAWS) @ each.shares for arm in range(len(shares)))
            gain = -self.direction * shares @ np.array(list(others))
            if np.quantile(gain, 0.05) > _TRIFLE * self.cases.family.typical_gain:
                found.append(self.case_mix.columns[each.column].column.name)
        return found

    def practice(self, arm: int, experience: Floats, every: int = 1) -> Floats:
        """Draws × experience: the curve alone, for the average case and date."""
        own = slice(None, None, every), slice(arm, arm + 1)
        done = _progress(self.shape[::every, arm], self.half_life[own], experience)
        means = self._plateau[own] - (self._plateau[own] - self._start[own]) * (1 - done)
        link = self.cases.family.link(means) + self._to_average_mix[own]
        return link + self._transferred(arm, experience, every)

    def _transferred(
        self, arm: int, experience: Floats, every: int, kind: int | None = None
    ) -> Floats | float:
        """What its practice at this type of case adds, or at each type in the log's mix."""
        if (transfer := self.transfer) is None:
            return 0.0
        mix = dict(enumerate(transfer.mix)) if kind is None else {kind: 1.0}
        found = sum(share * transfer.effects(arm, it, experience) for it, share in mix.items())
        return np.asarray(found)[np.arange(len(self.shape))[::every] % len(transfer.shares)]

    def own_change(self, arm: int, experience: Floats, every: int = 1) -> Floats:
        """Draws × experience: the setback, and the drift, which fades either side of now."""
        own = slice(None, None, every), slice(arm, arm + 1)
        setback = self._own_setback[own] * share_of_setback(
            self._onset[own], self._length[own], experience
        )
        setback += self._wear[::every] @ shared_wear(self.cases, experience).T
        fade = np.exp(-np.abs(experience - self.now[arm]) / self._fading[::every])
        return np.asarray(setback + self.drift[own] * fade)

    def calendar(self, time: Floats) -> Floats:
        """Draws × time, from the log's average."""
        if not self.case_mix.calendar.width:
            return np.zeros((len(self.shape), len(time)))
        columns = self.case_mix.calendar.columns(time).toarray() - self._calendar_mean
        return np.asarray(self.calendar_weights @ columns.T)

    def mean_calendar(self, time: Floats) -> Floats:
        if not self.case_mix.calendar.width:
            return np.zeros(len(time))
        weights = self.calendar_weights.mean(axis=0)
        return np.asarray(
            self.case_mix.calendar.columns(time) @ weights - self._calendar_mean @ weights
        )

    def group(self, code: Integers, experience: Floats) -> Floats:
        """Draws × cases, from the log's average."""
        assert self.cases.groups is not None
        columns = self.cases.groups.columns(code, experience).toarray() - self._group_mean
        return np.asarray(self._group_weights @ columns.T)

    def mean_group(self, code: Integers, experience: Floats) -> Floats:
        assert self.cases.groups is not None
        columns, weights = self.cases.groups.columns(code, experience), self._group_weights.mean(0)
        return np.asarray(columns @ weights - self._group_mean @ weights)

    def links(self, arm: int, experience: Floats, every: int = 1) -> Floats:
        """Draws × experience, for the average case today."""
        own = self.practice(arm, experience, every) + self.own_change(arm, experience, every)
        return np.asarray(own + self.today[::every] + self.group_now[::every, [arm]])

    def current(self) -> Floats:
        return np.hstack([self.links(arm, self.now[[arm]]) for arm in range(self.cases.arms)])

    def plateau(self) -> Floats:
        plateau = self.cases.family.link(self._plateau) + self._to_average_mix
        plateau += self._transferred(0, np.array([_ENDLESS]), 1)
        return np.asarray(plateau + self.setback + self.today + self._group_plateau)

    def skill(self, arm: int, kind: int, experience: Floats, every: int = 1) -> Floats:
        """Draws × experience: at this type of case, from its level for the average mix of them."""
        assert self.skills is not None
        own = self.skills.draws(arm, len(self.shape))
        own = own[:, [kind]] - own @ self.skills.shares[:, None]
        at = arm, experience, every
        own = own[::every] + np.zeros(len(experience))
        return np.asarray(own + self._transferred(*at, kind) - self._transferred(*at))

    def suited(self, arm: int, values: Sequence[Floats | Integers], mean: bool = False) -> Floats:
        """Draws × cases, or their mean: what these values of the columns add for this arm alone."""
        found = np.zeros((1, 1))
        for each in self._suitability:
            draws = each.mean()[[arm]] if mean else each.draws(arm, len(self.shape))
            # A kind of case that the log lacks counts as an average one.
            draws = (draws - draws @ each.shares[:, None]) * (each.shares > 0)
            found = found + draws[:, each.bands.at(values[each.column])]
        return found

    def streak_sd(self, arm: int, first: float, count: int) -> Floats:
        """By draw: what streaks and new drift add to the mean of cases from the `first` ahead."""
        fading = self._fading[:, 0]
        known = self._lasting[:, 0] * np.exp(-(2 * first + count) / fading)
        share = variance_of_mean(np.array(float(count)), fading) - known
        return np.asarray(np.sqrt(self._streak_variance[:, arm] * share.clip(0)))

    def newcomer(self, experience: Floats, random: np.random.Generator) -> Floats:
        """Draws × experience, for an arm that is drawn from the population."""
        family, population = self.cases.family, self._population
        noise = random.standard_normal((3, len(population)))
        shape = (random.random((len(population), 1)) > self._shares.cumsum(axis=1)[:, :-1]).sum(
            axis=1
        )
        shape = np.where(self._learning, shape, FLAT)
        level = self._centre + np.exp(population[:, LEVEL_SPREAD]) * noise[0]
        pace = population[:, PACE] + np.exp(population[:, PACE_SPREAD]) * noise[2]
        log_gain = expected_gain(population, pace[:, None])[:, 0]
        log_gain += np.exp(population[:, GAIN_SPREAD]) * noise[1]
        log_gain += population[:, LEAN] * self._standing(level)
        gain = ((shape != FLAT) * self.direction * np.exp(log_gain.clip(max=3)))[:, None]
        half_life = np.exp(pace.clip(0))[:, None]
        typically_done = _progress(shape, half_life, self._typical).mean(axis=1, keepdims=True)
        plateau = family.plateau(family.mean(level[:, None]), typically_done, gain)
        done = _progress(shape, half_life, experience)
        means = done * family.mean(plateau) + (1 - done) * family.mean(plateau - gain)
        group = random.integers(self.cases.arms, size=(len(means), 1))
        worn = family.link(means) + self._wear @ shared_wear(self.cases, experience).T
        return np.asarray(worn + self.today + np.take_along_axis(self.group_now, group, 1))

    def offset(self, columns: Sequence[Covariate]) -> Floats | float:
        """The case mix of other cases, with the columns that this was fitted to."""
        pairs = zip(self.case_mix.columns, columns, strict=True)
        return sum((fitted.at(column.values) for fitted, column in pairs), 0.0)


def fit_curves(
    cases: Cases,
    columns: Sequence[Covariate],
    case_type: int | None,
    now: Floats,
    direction: float,
    learning_chance: float,
    effort: Effort,
    report: Callable[[float], None],
) -> Curves:
    """`case_type` is a position among the columns, and `now` each arm's experience."""
    mix = estimate_case_mix(cases, columns)
    suitability, added = estimate_suitability(cases, mix, columns, case_type)
    if suitability:
        mix = replace(mix, trend=(mix.trend[0] + float(first_to_last(cases) @ added), mix.trend[1]))
    with_skill = suited = replace(mix, offset=mix.offset + added)
    skills = transfer = None
    if case_type is not None:
        kind, kinds = columns[case_type].values.astype(np.int64), len(mix.columns[case_type].shares)
        skills = estimate_skills(cases, suited, kind, kinds)
        if not cases.repeats:
            transfer, added = estimate_transfer(cases, suited, kind, kinds, skills.spread)
            with_skill = replace(mix, offset=suited.offset + added)
            skills = estimate_skills(cases, with_skill, kind, kinds)
        with_skill = replace(mix, offset=with_skill.offset + skills.mean()[cases.arm, kind])
    model = Model(cases, gather(cases, with_skill), mix, direction, learning_chance)

    def watched(draws: Draws) -> Floats:
        curves = Curves(cases, mix, model, draws, now)
        learning = (curves.shape != FLAT).any(axis=1)
        return np.column_stack([curves.current(), curves.plateau(), learning])

    draws, diagnostics = sample(model, effort, watched, report)
    curves = Curves(cases, mix, model, draws, now, skills, transfer, suitability)
    curves.diagnostics = diagnostics
    return curves


def _progress(shapes: Integers, half_life: Floats, experience: Floats) -> Floats:
    done = np.empty((len(shapes), len(experience)))
    for code, name in enumerate(SHAPES):
        done[shapes == code] = progress(name, half_life[shapes == code], experience)
    return done
