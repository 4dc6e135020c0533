"""One arm's posterior: candidate curves, weighted by their prior and their exact likelihood."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.lanes import greatest, lanes, summed, where
from upcurve._compile.records import Records
from upcurve._compile.separate_compilation import separate
from upcurve._engine.vector_math import Singles, at_least, at_most, quick_exp, quick_log
from upcurve._model.curves.candidates import (
    PLATEAU_FACTOR,
    SUM_G,
    SUM_GG,
    SUM_GY,
    Candidates,
    aim,
    lay_plateaus,
    lay_starts,
    repeat_rounds,
)
from upcurve._model.curves.evidence import Bin
from upcurve._model.curves.hyperprior import BELOW, PLATEAU, SHAPE, START
from upcurve._model.curves.scale import (
    BANDS,
    DENSITIES,
    EDGES,
    LEAST_NOISE,
    Scale,
    level_band,
    rate_band,
    worth,
)
from upcurve._model.curves.shape_table import FLAT_SLOTS, SLOTS, mean_progress
from upcurve._model.priors import NOISE_PRIOR_CASES


class KnownCurve(NamedTuple):
    """What is known of an arm beforehand. An end is in the model's units, or NaN if unknown."""

    table: Singles
    span: Integers
    start: float
    plateau: float


@kernel(inner=True)
def _progress_in_bin(known: KnownCurve, line: Bin, out: Singles) -> None:
    reach = 0.08 * line.experience
    mean_progress(known.table, known.span, line.experience - reach, 2 * reach + 1, out)


@routine(inner=True, vector=True)
def _gather(
    sums: Floats, digest: Records, known: KnownCurve, scale: Scale, progress: Singles
) -> tuple[float, float, float]:
    """Fill in `sums`, and return the arm's number of cases, their total and their noise."""
    for slot in lanes(sums.shape[1]):
        sums[SUM_G, slot] = sums[SUM_GG, slot] = sums[SUM_GY, slot] = 0
    cases = total = 0.0
    scatter, freedom = NOISE_PRIOR_CASES * scale.noise, NOISE_PRIOR_CASES
    for place in range(len(digest)):
        line = digest[place]
        bin_cases, bin_total = worth(line, scale)
        if bin_cases > 0:
            cases, total = cases + bin_cases, total + bin_total
            scatter += line.scatter / scale.unit**2
            freedom += max(line.cases - 1, 0.0)
            _progress_in_bin(known, line, progress)
            for slot in lanes(len(progress)):
                g = np.float64(progress[slot])
                sums[SUM_G, slot] += bin_cases * g
                sums[SUM_GG, slot] += bin_cases * g * g
                sums[SUM_GY, slot] += bin_total * g
    if not scale.binary:
        return cases, total, max(scatter / freedom, LEAST_NOISE)
    rate = (min(max(total, 0.0), cases) + scale.typical) / (cases + 1)
    return cases, total, rate * (1 - rate)


@kernel(inner=True)
def _moments(prior: Singles, edges: Singles) -> tuple[float, float]:
    mean = square = 0.0
    for band in range(BANDS):
        level = (float(edges[band]) + float(edges[band + 1])) / 2
        mean, square = mean + prior[band] * level, square + prior[band] * level**2
    return mean, max(square - mean**2, 1e-9)


@kernel(inner=True)
def flat_chance(prior: Singles) -> float32:
    return float32(prior[SHAPE, 0] * float32(FLAT_SLOTS))


@routine(inner=True, vector=True)
def _weigh_by_prior(found: Candidates, prior: Singles, binary: bool, rising: bool) -> None:
    start, gain, weight, bands = found.start, found.gain, found.weight, found.plateau_band
    if binary:
        for i in lanes(len(bands)):
            bands[i] = rate_band(start[i] + gain[i])
    else:
        for i in lanes(len(bands)):
            bands[i] = level_band(start[i] + gain[i])
    factor = found.by_candidate[PLATEAU_FACTOR]
    densities, flat = DENSITIES[int(binary)], flat_chance(prior)
    for i in lanes(len(bands)):
        is_flat = rising & (i % SLOTS < FLAT_SLOTS)
        as_flat = (flat + (1 - flat) * prior[BELOW, found.start_band[i]]) / FLAT_SLOTS
        density = prior[PLATEAU, bands[i]] * densities[bands[i]]
        gain[i] = where(is_flat, float32(0), gain[i])
        weight[i] *= where(is_flat, as_flat, factor[i] * density * prior[SHAPE, i % SLOTS])


@routine(inner=True, vector=True)
def _add_log_chance(
    found: Candidates, progress: Singles, count: float, at_0: float, at_1: float, out: Singles
) -> None:
    """Add `count` times the log of a straight line in the candidate's mean."""
    start, gain = found.start, found.gain
    times, base, slope = float32(count), float32(at_0), float32(at_1 - at_0)
    for i in lanes(len(out)):
        chance = base + slope * (start[i] + gain[i] * progress[i])
        out[i] += times * quick_log(at_least(chance, float32(1e-7)))


@routine(inner=True)
def _add_binary(
    found: Candidates,
    progress: Singles,
    cases: float,
    rate: float,
    ones: tuple[float, float],
    out: Singles,
) -> None:
    """`ones` are the chances of seeing a 1 where the outcome is 0, and where it is 1."""
    # Each chance is divided by the rate seen, which keeps the terms small enough for float32.
    for share, at_0, at_1 in ((rate, ones[0], ones[1]), (1 - rate, 1 - ones[0], 1 - ones[1])):
        if cases * share > 0:
            seen = max(share, 1e-4)
            _add_log_chance(found, progress, cases * share, at_0 / seen, at_1 / seen, out)


@routine(inner=True, vector=True)
def _add_misfit(
    found: Candidates, progress: Singles, cases: float, mean: float, out: Singles
) -> None:
    start, gain, times, seen = found.start, found.gain, float32(cases), float32(mean)
    for i in lanes(len(out)):
        gap = start[i] + gain[i] * progress[i] - seen
        out[i] += times * gap * gap


@routine(inner=True, vector=True)
def _misfit_to_log_likelihood(misfit: Singles, cases: float, scatter: float) -> None:
    """Normal errors with the variance integrated out, so that no arm is sure of its noise."""
    power, per_scatter = float32(-cases / 2), float32(1 / scatter)
    for i in lanes(len(misfit)):
        excess = at_most(misfit[i] * per_scatter, float32(1e30))
        small = excess < float32(1e-3)
        misfit[i] = power * where(small, excess, quick_log(float32(1) + excess))


@routine(inner=True, vector=True)
def _normalise(weight: Singles, log_likelihood: Singles) -> None:
    top, total = float32(-3e38), float32(0)
    for i in lanes(len(weight)):
        log_likelihood[i] += quick_log(at_least(weight[i], float32(1e-37)))
    for i in lanes(len(weight)):
        top = max(top, greatest(log_likelihood[i]))
    for i in lanes(len(weight)):
        weight[i] = quick_exp(log_likelihood[i] - top)
        total += summed(weight[i])
    for i in lanes(len(weight)):
        weight[i] /= total


@routine(inner=True)
def _weigh_by_data(
    found: Candidates, digest: Records, known: KnownCurve, scale: Scale, noise: float
) -> None:
    by_slot, progress, fit = found.by_slot[0], found.by_candidate[0], found.by_candidate[1]
    for i in lanes(len(fit)):
        fit[i] = 0
    cases = freedom = NOISE_PRIOR_CASES
    for place in range(len(digest)):
        line = digest[place]
        if line.cases + line.provisional_cases == 0:
            continue
        _progress_in_bin(known, line, by_slot)
        repeat_rounds(by_slot, progress)
        if scale.binary:
            _add_binary(found, progress, line.cases, line.mean, (0.0, 1.0), fit)
            ones = scale.one_if_0, scale.one_if_1
            _add_binary(found, progress, line.provisional_cases, line.provisional_mean, ones, fit)
        else:
            _add_misfit(found, progress, line.cases, (line.mean - scale.centre) / scale.unit, fit)
            cases, freedom = cases + line.cases, freedom + max(line.cases - 1, 0.0)
    if not scale.binary:
        _misfit_to_log_likelihood(fit, cases, noise * freedom)
    _normalise(found.weight, fit)


@separate
def infer(
    found: Candidates,
    digest: Records,
    known: KnownCurve,
    scale: Scale,
    prior: Singles,
    shift: float,
) -> float:
    """Leave the posterior in `found`, and return the variance of one of the arm's outcomes.

    `shift` moves the points that the candidates are laid from.
    """
    edges, densities = EDGES[int(scale.binary)], DENSITIES[int(scale.binary)]
    if known.span[0]:
        # A given shape owes nothing to the other arms' shapes.
        for slot in range(SLOTS):
            prior[SHAPE, slot] = 1e-9 if slot < FLAT_SLOTS else 1 / (SLOTS - FLAT_SLOTS)
    cases, total, noise = _gather(found.sums, digest, known, scale, found.by_slot[0])
    plateau, doubt = _moments(prior[PLATEAU], edges)
    plateau_prior = (plateau, 1.5 * doubt) if math.isnan(known.plateau) else (known.plateau, 1e-12)
    anywhere = scale.typical, 2.0 if scale.binary else 128.0
    aim(found, cases, total, noise, plateau_prior, anywhere, edges)
    free_start = math.isnan(known.start)
    if free_start:
        lay_starts(found, prior[START], edges, densities, shift)
    else:
        for i in lanes(len(found.start)):
            found.start[i], found.weight[i] = known.start, 1
    if math.isnan(known.plateau):
        lay_plateaus(found, free_start, edges, 0.7548777 * shift)
        _weigh_by_prior(found, prior, scale.binary, free_start)
    else:
        for i in lanes(len(found.start)):
            found.gain[i] = known.plateau - found.start[i]
    _weigh_by_data(found, digest, known, scale, noise)
    return noise


@routine(inner=True)
def write_likelihoods(found: Candidates, prior: Singles, rising: bool, out: Singles) -> None:
    """How well each band of start, band of plateau and shape explains the arm.

    That is the posterior over the prior, but a flat arm also speaks for plateaus below its level.
    """
    for row in range(len(out)):
        for band in range(BANDS):
            out[row, band] = 0
    for i in range(len(found.weight)):
        weight = found.weight[i]
        out[START, found.start_band[i]] += weight
        if rising and i % SLOTS < FLAT_SLOTS:
            out[BELOW, found.start_band[i]] += weight
        else:
            out[PLATEAU, found.plateau_band[i]] += weight
            out[SHAPE, i % SLOTS] += weight
    flat, if_flat, if_capped, above = flat_chance(prior), 0.0, 0.0, 0.0
    for band in range(BANDS):
        out[BELOW, band] /= flat + (1 - flat) * prior[BELOW, band]
        if_flat += out[BELOW, band]
        if_capped += out[BELOW, band] * prior[BELOW, band]
    for band in range(BANDS - 1, -1, -1):
        as_flat = flat * if_flat + (1 - flat) * (above + out[BELOW, band] / 2)
        out[START, band] /= prior[START, band]
        out[PLATEAU, band] = out[PLATEAU, band] / prior[PLATEAU, band] + as_flat
        above += out[BELOW, band]
    for slot in range(SLOTS):
        as_rising = out[SHAPE, slot] / prior[SHAPE, slot] + if_capped
        out[SHAPE, slot] = if_flat if slot < FLAT_SLOTS else as_rising
