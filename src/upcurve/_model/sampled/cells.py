"""Each arm's cases gathered by experience, so that sampling costs the same for any log length."""

from dataclasses import dataclass

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._model.bins import fitted_bins
from upcurve._model.families import BERNOULLI, COUNTS, DURATIONS, GAUSSIAN, Family, without_offset
from upcurve._model.sampled.case_mix import CaseMix
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.regression import indicators
from upcurve._model.sampled.setbacks import shared_wear

_MOST_BINS = 22
_LATEST = (0.015, 0.04, 0.1)  # Shares of an arm's cases: finer cells show it as it is now.
_LEAST_LATEST = 3
_EXPOSURE_BINS = 12
_PERIODS = 4
# A break is this many of the arm's usual gaps, and this share of the log's time.
_BREAK_GAPS, _BREAK_SHARE = 10, 0.08
_MOST_BREAKS = 2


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
    first: Floats
    """The least experience in the cell."""
    after_break: Booleans
    shared: Floats
    """Arms × cells × the columns of the calendar, groups, customers and wear, less their means."""
    shared_mean: Floats
    working: Floats
    """The link that the cell suggests, were its likelihood normal."""
    information: Floats
    """The precision of `working`, at dispersion 1 where the family learns its noise."""


def gather(cases: Cases, mix: CaseMix) -> Cells:
    family = cases.family
    order = np.lexsort((cases.experience, cases.arm))
    breaks = _breaks(cases, order)
    bins = _exposure_cells(cases) if cases.repeats else _run_cells(cases, order, breaks, mix)
    width = int(bins.max()) + 1
    cell = cases.arm * width + bins

    def total(values: Floats | None = None) -> Floats:
        return np.bincount(cell, values, cases.arms * width).reshape(-1, width).astype(np.float64)

    count = total()
    outcome, exposure = _for_average_case(cases, mix)
    weight = total(exposure)
    average = total(outcome * exposure) / np.where(count > 0, weight, 1)
    scatter, dispersion, odds, adjusted = np.zeros(cases.arms), 1.0, None, average
    level = total(mix.level) / count.clip(1)
    if family is BERNOULLI and (mix.columns or mix.customers):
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
        dispersion = _dispersion(cases, order, outcome, exposure)
        if family is COUNTS:
            dispersion = max(dispersion, 1.0)
            weight = weight / dispersion
        elif family is DURATIONS and scatter.any():
            # A huge outcome lifts its own cell's average, which hides how long the tail is.
            scatter *= max(1.0, dispersion * (count - 1).clip(0).sum() / scatter.sum())
    first = np.full(count.size, cases.experience.max())
    np.minimum.at(first, cell, cases.experience)
    totals, by_cell = [np.zeros((count.size, 0))], indicators(cell, count.size).T
    if cases.time is not None and mix.calendar.width:
        totals.append((by_cell @ mix.calendar.columns(cases.time)).toarray())
    if (groups := cases.groups) is not None:
        totals.append((by_cell @ groups.columns(groups.code, groups.experience)).toarray())
    if mix.customers:
        totals.append(by_cell @ mix.customers.doubt)
    if cases.repeats:
        totals.append(by_cell @ shared_wear(cases, cases.experience))
    shared_mean = np.hstack(totals).sum(axis=0) / len(cell)
    shared = np.hstack(totals) / count.clip(1).reshape(-1, 1) - shared_mean
    noise = dispersion if family.learns_noise else 1.0
    return Cells(
        count,
        total(cases.experience) / count.clip(1),
        weight,
        average,
        odds,
        adjusted,
        scatter,
        dispersion,
        first.reshape(count.shape),
        total(breaks.astype(np.float64)) > 0,
        shared.reshape(*count.shape, len(shared_mean)),
        shared_mean,
        *_linearised(family, level, average, weight, noise, odds),
    )


def _breaks(cases: Cases, order: Integers) -> Booleans:
    """The cases with which an arm came back from its longest absences."""
    found = np.zeros(len(order), dtype=bool)
    if cases.time is None or cases.repeats:
        return found
    for own in np.split(order, cases.by_arm().cumsum().astype(np.int64)[:-1]):
        gaps = np.diff(cases.time[own])
        if (gaps > 0).any():
            least = max(_BREAK_GAPS * np.median(gaps[gaps > 0]), _BREAK_SHARE * np.ptp(cases.time))
            longest = np.argsort(gaps)[-_MOST_BREAKS:]
            found[own[longest[gaps[longest] > least] + 1]] = True
    return found


def _run_cells(cases: Cases, order: Integers, breaks: Booleans, mix: CaseMix) -> Integers:
    """Runs of an arm's successive cases, cut also at its breaks and at the calendar's steps."""
    arm, count = cases.arm[order], cases.by_arm()
    keys = [fitted_bins(cases.arms, cases.arm, cases.experience, _MOST_BINS)[order]]
    to_end = count.cumsum()[arm] - np.arange(len(arm))
    for share in _LATEST:
        keys.append(to_end <= np.where(share * count < _LEAST_LATEST, 0, share * count)[arm])
    if cases.time is not None:
        for step in mix.calendar.steps:
            keys.append(np.maximum.accumulate(2 * arm + (cases.time[order] >= step)))
    cuts = np.append(False, np.any([key[1:] != key[:-1] for key in keys], axis=0))
    runs = np.cumsum(cuts | breaks[order])
    bins = np.empty_like(runs)
    bins[order] = runs - runs[np.searchsorted(arm, arm)]
    return bins


def _exposure_cells(cases: Cases) -> Integers:
    """An exposure recurs all through the log, so its cases are split by period as well."""
    bins = fitted_bins(cases.arms, cases.arm, cases.experience, _EXPOSURE_BINS)
    if cases.time is not None:
        edges = np.quantile(cases.time, np.arange(1, _PERIODS) / _PERIODS)
        bins = bins * _PERIODS + np.searchsorted(edges, cases.time)
    return np.unique(bins, return_inverse=True)[1]


def _linearised(
    family: Family,
    level: Floats,
    outcome: Floats,
    weight: Floats,
    noise: float,
    odds: tuple[Floats, Floats] | None,
) -> tuple[Floats, Floats]:
    """Expands each cell's likelihood about its own average, drawn towards a smooth `level`."""
    shift, stretch = odds or (0.0, 1.0)
    smooth = family.mean(shift + stretch * level)
    evidence = weight * family.information(smooth) / noise * (family.typical_gain / 3) ** 2
    mean = smooth + (outcome - smooth) * np.minimum(evidence / (1 + evidence), 0.99)
    working = (family.link(mean) + (outcome - mean) / family.slope(mean) - shift) / stretch
    return np.where(weight > 0, working, 0), weight * family.information(mean) * stretch**2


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


def _dispersion(cases: Cases, order: Integers, outcome: Floats, exposure: Floats) -> float:
    """From the steps between an arm's successive cases, which a slow trend hardly touches."""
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
