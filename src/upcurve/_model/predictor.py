"""A fit as compiled code uses it until the next: each arm's normal posterior at the present.

An outcome that comes in its turn is added by one step of Kalman's filter. Nothing is ever taken
back: the next fit starts from the cases again.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.records import Record, Records
from upcurve._model import variances as v
from upcurve._model.bins import BIN_CENTRES, FIXED_BINS, among_centres
from upcurve._model.cases import Row
from upcurve._model.columns import Columns, dot, no_columns
from upcurve._model.evidence import LEAVING
from upcurve._model.label_slots import Slots, label_effect, slots_of, update_labels
from upcurve._model.links import KINDS
from upcurve._model.priors import PRIORS, TUNING
from upcurve._model.refit import Fit
from upcurve._model.regression import Regression
from upcurve._model.terms import POSITIONS, WALK_CASES, slopes_of

# The size of jump that is worth looking for, in the prior's standard deviations.
_JUMP_SDS = 1.5
_CLEAR_SDS = 2.5
_among_centres = kernel(inner=True)(among_centres)


class Shared(Record):
    """What all arms have in common in one regression."""

    kind: int
    centre: float
    scale: float
    calendar: float
    """Its move since the fit."""
    calendar_doubt: float
    calendar_drift: float
    drift: float
    """These two are variances for one case."""
    jump: float
    """A sudden change for the better."""
    extra: float
    """The effect of the regression's extra column."""
    typical: float
    """The link of the usual case."""
    updated: int


class Own(Record):
    doubt: float
    """The variance of the arm's link on the usual case, beside the other arms'."""
    noise: float
    labels: float
    """What the tables add to its link on the usual case."""
    updated: int
    """How many cases there were when `doubt` last held."""
    gain_odds: float
    """That it has suddenly become better by `jump`, over the prior rate of that in one case."""
    miss: float
    miss_variance: float
    """The fading sum of the arm's recent scores, and its variance if the fit still holds."""


@by_reference
class Predictor(NamedTuple):
    """The last five are by regression, in a fit's order.

    A case's row is a 1, and then what `encode` writes.
    """

    columns: Columns
    labels: Slots
    places: Integers
    """A slate's positions, from the one that is seen most."""
    usual: Floats
    """The usual case's row."""
    shared: Records
    arms: Records
    means: Floats
    covariances: Floats
    """Of the leading entries of `means`."""
    by_bin: Floats
    """For each arm, what each bin of experience adds, and then each position."""


def no_predictor() -> Predictor:
    numbers = (np.zeros((0,) * axes) for axes in (3, 4, 3))
    common = no_columns(), slots_of([[]]), np.arange(POSITIONS), np.ones(1)
    return Predictor(*common, Shared.zeros(0), Own.zeros(0, 0), *numbers)


def predictor_of(fit: Fit, cases: int, sign: float) -> Predictor:
    regressions, usual = list(fit.regressions.values()), np.append(1, fit.usual)
    shared, arms = Shared.zeros(len(regressions)), Own.zeros(len(regressions), fit.frame.arms)
    shared["updated"] = arms["updated"] = cases
    better = sign * np.sign(
        regressions[-1 - (LEAVING in fit.regressions)].part.scale if fit.is_two_part else 1
    )
    shared["jump"][0] = jump = better * _JUMP_SDS * PRIORS.jump[1] * fit.outcome.part.unit
    arms["gain_odds"][0] = fit.outcome.odds_of_jump(jump)
    parts = (_at_present(it, usual, shared[at], arms[at]) for at, it in enumerate(regressions))
    common = fit.columns, slots_of([it.tables for it in regressions]), _places(fit.outcome), usual
    return Predictor(*common, shared, arms, *map(np.array, zip(*parts, strict=True)))


def _places(found: Regression) -> Integers:
    """Earlier places are mostly seen more, so a later one goes ahead only on clear evidence."""
    at, order = found.layout.positions, list(range(POSITIONS))
    steps = np.tri(at.stop - at.start + 1, at.stop - at.start, -1) * found.found.spreads.shared[at]
    for place in range(1, len(steps)):
        gaps = steps[place] - steps[order[:place]]
        doubts = ((gaps @ found.found.shared_covariance[at, at]) * gaps).sum(axis=1)
        if (is_ahead := gaps @ found.found.shared[at] > _CLEAR_SDS * np.sqrt(doubts)).any():
            order.insert(int(is_ahead.argmax()), order.pop(place))
    return np.array(order)


def _at_present(
    found: Regression, usual: Floats, common: Records, arms: Records
) -> tuple[Floats, ...]:
    layout, part, count, width = found.layout, found.part, found.frame.arms, len(found.rows.own)
    (shared, own), design = found.found.coefficients, found.design
    slopes = slopes_of(layout, shared, own)
    means = np.column_stack(
        [
            shared[0] + own[:, 0] + own[:, layout.drift] @ layout.present_drift,
            slopes[:, : len(usual) - 1],
        ]
    )
    by_bin = np.zeros((count, FIXED_BINS + POSITIONS))
    practice = shared[layout.practice] + own[:, layout.practice]
    by_bin[:, :FIXED_BINS] = practice @ layout.practice_columns(BIN_CENTRES).T
    by_bin[:, :FIXED_BINS] += 0 if found.baseline is None else found.baseline
    places = np.zeros(POSITIONS)
    places[1 : 1 + len(shared[layout.positions])] = shared[layout.positions]
    by_bin[:, FIXED_BINS:] = np.cumsum(places)

    # Doubts are of an arm at its present experience, or of a customer's usual exposure.
    weights = found.counts + 1e-9
    if layout.pooled:
        experience = np.full(
            count, np.average(found.experience, weights=weights) if len(weights) else 0
        )
    else:
        experience = np.zeros(count)
        np.maximum.at(experience, design.arm, found.experience)
    rows = [
        np.zeros((count, 1 + width, term.stop)) for term in (layout.effects, layout.own_effects)
    ]
    for row, effects in zip(rows, (layout.effects, layout.own_effects), strict=True):
        row[:, 0, 0], row[:, 0, layout.practice] = 1, layout.practice_columns(experience)
        row[:, 1:, effects.start : effects.start + width] = np.eye(width)
    rows[1][:, 0, layout.drift] = layout.present_drift
    _, within, loadings = found.found.contrasts(*rows)
    # What moves all arms alike changes no choice, so doubts are measured from the arms in use.
    recent = np.bincount(design.arm, weights / (1 + design.step[design.cell]) ** 2, count) + 1e-9
    centre = np.tensordot(recent / recent.sum(), loadings, 1)
    apart = loadings - centre
    covariances = within + apart @ found.found.shared_covariance @ apart.mT
    leading = usual[: 1 + width]
    arms["doubt"], arms["noise"] = covariances @ leading @ leading, found.noise
    arms["labels"] = found.label_effects()[0, 0]
    values, unit = found.variances.values / WALK_CASES, part.unit**2
    common["kind"], common["centre"], common["scale"] = KINDS[found.family], part.centre, part.scale
    common["calendar_doubt"] = leading @ centre @ found.found.shared_covariance @ (leading @ centre)
    common["calendar_drift"] = unit * values[v.CALENDAR]
    common["drift"] = unit * (values[v.DRIFT] + v.jump_rate(layout.cases) * PRIORS.jump[1] ** 2)
    common["extra"] = slopes[0, len(usual) - 1 :].sum()
    common["typical"] = np.average(found.links, weights=weights) if len(weights) else 0
    return means, covariances, by_bin


@kernel(inner=True)
def of_labels(model: Predictor, part: int, arm: int, row: Floats) -> tuple[float, float, float]:
    if not len(model.columns.tables):
        return 0.0, 0.0, 0.0
    return label_effect(model.labels, part, arm, row[len(model.usual) :])


@kernel(inner=True)
def practice_effect(model: Predictor, part: int, arm: int, experience: float) -> float:
    place, by_bin = _among_centres(experience), model.by_bin[part, arm]
    below = int(place)
    return float(by_bin[below] + (place - below) * (by_bin[below + 1] - by_bin[below]))


@kernel(inner=True)
def link_for(model: Predictor, part: int, arm: int, row: Floats, experience: float) -> float:
    """In a slate's first place, and without taste."""
    moved = model.shared[part].calendar + practice_effect(model, part, arm, experience)
    return float(dot(model.means[part, arm], row) + moved + of_labels(model, part, arm, row)[0])


@kernel(inner=True)
def position_effect(model: Predictor, part: int, case: Row) -> float:
    place = FIXED_BINS + min(int(case.position), POSITIONS - 1)
    return float(model.by_bin[part, int(case.arm), place])


@routine(inner=True)
def doubts_for(
    model: Predictor, part: int, arm: int, row: Floats, cases: int
) -> tuple[float, float]:
    """The variance of the arm's link on the usual case, and what this case's features add."""
    own, covariance, total = model.arms[part, arm], model.covariances[part, arm], 0.0
    for i in range(len(covariance)):
        if row[i]:
            total += row[i] * dot(covariance[i], row)
    drift = model.shared[part].drift * (cases - own.updated)
    of_features = max(total - float(own.doubt), 0.0) + of_labels(model, part, arm, row)[2]
    return float(own.doubt + drift), of_features


@routine(inner=True, vector=True)
def update(
    model: Predictor,
    part: int,
    arm: int,
    row: Floats,
    cases: int,
    score: float,
    information: float,
    reach: Floats,
) -> bool:
    """Add an outcome, and say whether the arm has moved further than the fit allows."""
    shared, own, covariance = (
        model.shared[part],
        model.arms[part, arm],
        model.covariances[part, arm],
    )
    shared.calendar_doubt += shared.calendar_drift * (cases - shared.updated)
    drift = shared.drift * (cases - own.updated)
    covariance[0, 0], own.doubt = covariance[0, 0] + drift, own.doubt + drift
    _, of_label, of_cell = of_labels(model, part, arm, row)
    size, variance, usual = len(covariance), shared.calendar_doubt + of_label + of_cell, 0.0
    for i in range(size):
        reach[i] = dot(covariance[i], row)
        variance, usual = variance + reach[i] * row[i], usual + reach[i] * model.usual[i]
    share = 1 / (1 + information * variance)
    step, shrink = score * share, information * share
    for i in range(size):
        model.means[part, arm, i] += reach[i] * step
        for j in range(size):
            covariance[i, j] -= reach[i] * shrink * reach[j]
    update_labels(model.labels, part, arm, row[len(model.usual) :], step, shrink)
    own.doubt = max(own.doubt - usual * usual * shrink, 0.0)
    shared.calendar += shared.calendar_doubt * step
    shared.calendar_doubt *= 1 - shared.calendar_doubt * shrink
    evidence = math.exp(min(shared.jump * (step - shared.jump * shrink / 2), 30.0))
    own.gain_odds = min((own.gain_odds + cases - own.updated) * evidence, 1e12)
    shared.updated = own.updated = cases
    memory, limit = TUNING.surprise
    fading = math.exp(-1 / memory)
    own.miss, own.miss_variance = fading * own.miss + step, fading**2 * own.miss_variance + shrink
    return bool(own.miss**2 > limit**2 * own.miss_variance + step**2)
