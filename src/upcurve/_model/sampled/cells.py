"""Each arm's cases gathered by experience, so that sampling costs the same for any log length."""

from dataclasses import dataclass

import numpy as np

from upcurve._arrays import Floats
from upcurve._model.bins import fitted_bins
from upcurve._model.families import BERNOULLI, COUNTS, DURATIONS, GAUSSIAN, without_offset
from upcurve._model.sampled.case_mix import CaseMix
from upcurve._model.sampled.cases import Cases


@dataclass(frozen=True)
class Cells:
    """Arrays of arms × cells, unless they say otherwise. An empty cell has weight 0."""

    cases: Floats
    experience: Floats
    weight: Floats
    """The cases, each counted by how much it tells."""
    outcome: Floats
    """The average outcome: for the average case mix, except with `odds`."""
    odds: tuple[Floats, Floats] | None
    """For adjusted rates: a cell's logit is odds[0] + odds[1] × the logit for the average mix."""
    adjusted: Floats
    """The average outcome, always for the average case mix."""
    scatter: Floats
    """By arm: the scaled squares within its cells."""
    dispersion: float
    """One outcome's variance over the family's, for the typical arm."""


def gather(cases: Cases, mix: CaseMix) -> Cells:
    family = cases.family
    bins, width = fitted_bins(cases.arms, cases.arm, cases.experience)
    cell = cases.arm * width + bins

    def total(values: Floats | None = None) -> Floats:
        return np.bincount(cell, values, cases.arms * width).reshape(-1, width).astype(np.float64)

    count = total()
    outcome, exposure = _for_average_case(cases, mix)
    weight = total(exposure)
    average = total(outcome * exposure) / np.where(count > 0, weight, 1)
    scatter, dispersion, odds, adjusted = np.zeros(cases.arms), 1.0, None, average
    if family is BERNOULLI and mix.effects:
        level = total(mix.level) / count.clip(1)
        rate = family.mean(level.ravel()[cell] + mix.offset)
        own = np.where(count > 0, total(rate) / count.clip(1), 0.5)
        own_slope = np.where(count > 0, total(rate * (1 - rate)) / count.clip(1), 0.25)
        own_slope /= own * (1 - own)
        usual, usual_slope = _over_all_cases(level, mix.offset)
        stretch = own_slope / usual_slope
        odds = (family.link(own) - stretch * usual, stretch)
        weight = count / own_slope  # Unlike cases vary less in total than like ones.
        # The average's distance from the expected, carried over to the average mix.
        expected = family.mean(usual)
        adjusted = expected + (average - own) * family.slope(expected) / family.slope(own) / stretch
    elif family is not BERNOULLI:
        local = average.ravel()[cell]
        squares = exposure * (outcome - local) ** 2 / family.variance(local).clip(1e-12)
        scatter = cases.by_arm(squares)
        dispersion = _dispersion(cases, outcome, exposure)
        if family is COUNTS:
            dispersion = max(dispersion, 1.0)
            weight = weight / dispersion
        elif family is DURATIONS and scatter.any():
            # A huge outcome lifts its own cell's average, which hides how long the tail is.
            scatter *= max(1.0, dispersion * (count - 1).clip(0).sum() / scatter.sum())
    experience = total(cases.experience) / count.clip(1)
    return Cells(count, experience, weight, average, odds, adjusted, scatter, dispersion)


def _for_average_case(cases: Cases, mix: CaseMix) -> tuple[Floats, Floats]:
    """Outcomes with the case's effect taken out, and each one's weight. Rates stay as they are."""
    equal = np.ones(len(cases.arm))
    if cases.family is BERNOULLI:
        return cases.outcome, equal
    outcome = without_offset(cases.outcome, mix.offset, cases.family is GAUSSIAN)
    return outcome, np.exp(mix.offset) if cases.family is COUNTS else equal


def _over_all_cases(level: Floats, offset: Floats) -> tuple[Floats, Floats]:
    """The logit of the rate that each level would give over the whole log, and its slope."""
    sample = np.quantile(offset, (np.arange(1000) + 0.5) / 1000)
    grid = np.linspace(level.min() - 0.1, level.max() + 0.1, 200)
    rates = BERNOULLI.mean(grid[:, None] + sample)
    rate = rates.mean(axis=1)
    slope = BERNOULLI.slope(rates).mean(axis=1) / BERNOULLI.slope(rate)
    return np.interp(level, grid, BERNOULLI.link(rate)), np.interp(level, grid, slope)


def _dispersion(cases: Cases, outcome: Floats, exposure: Floats) -> float:
    """From the steps between an arm's successive cases, which a slow trend hardly touches."""
    order = np.lexsort((cases.experience, cases.arm))
    arm, outcome, exposure = cases.arm[order], outcome[order], exposure[order]
    same = arm[1:] == arm[:-1]
    if not same.any():
        return 1.0
    steps = (np.diff(outcome) ** 2 / (1 / exposure[1:] + 1 / exposure[:-1]))[same]
    # The product of two outcomes estimates the square of their mean, even when they are skewed.
    sizes = {
        "gaussian": np.ones(len(same)),
        "poisson": outcome[1:],
        "exponential": outcome[1:] * outcome[:-1],
    }[cases.family.name][same]
    own = arm[1:][same]
    scale = cases.family.variance(np.bincount(arm, outcome)[own] / np.bincount(arm)[own])
    scale = scale.clip(1e-12)
    size = float(np.sum(sizes / scale))
    return max(float(np.sum(steps / scale)) / size, 1e-4) if size > 0 else 1.0
