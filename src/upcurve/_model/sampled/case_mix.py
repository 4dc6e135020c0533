"""How much harder or easier each case was than the log's average case.

A ridge-penalised GLM gives each column's effect on the link scale. It also holds a level and a
trend for every arm, a shared bend in experience and the calendar, so the effects come from
differences between one arm's cases, and neither skill, learning nor time is put down to the cases.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._model.case_mix import Effect
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.calendar import Calendar, find_steps, lay_out
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.customers import Customers, estimate_customers, steps_of
from upcurve._model.sampled.regression import (
    Design,
    Regression,
    broken_line,
    indicators,
    regress,
    score_and_information,
)
from upcurve._model.streaks import variance_factor

_CASES_PER_KNOT = 100
_MOST_DOUBTS = 6


@dataclass(frozen=True)
class Covariate:
    """Numbers (NaN for a blank), or with `labels`, positions in them (−1 for a blank)."""

    name: str
    values: Floats | Integers
    labels: Sequence[object] | None = None

    def take(self, which: Booleans | Integers) -> "Covariate":
        return Covariate(self.name, self.values[which], self.labels)

    @property
    def is_yes_or_no(self) -> bool:
        return self.labels is None and set(np.unique(self.values[~np.isnan(self.values)])) == {0, 1}


class FittedColumn(NamedTuple):
    """In the units of `Cases`. The arrays run over its points or labels, and then the blank."""

    column: Covariate
    points: Floats
    weights: Floats
    shares: Floats
    """How much of the log is at each."""
    covariance: Floats

    @property
    def effect(self) -> Effect:
        *effects, blank = self.weights.tolist()
        if self.column.labels is None:
            return Effect(self.points.tolist(), effects, blank=blank)
        levels = dict(zip(map(str, self.column.labels), effects, strict=True))
        return Effect(levels=levels, blank=blank)

    def at(self, values: Floats | Integers) -> Floats:
        if self.column.labels is None:
            return self.effect._at(values)
        return self.weights[values.astype(np.int64)]

    def draws(self, count: int) -> Floats:
        """Of the weights, with the log's average case held still."""
        noise = np.random.default_rng(5).standard_normal((count, len(self.weights)))
        errors = noise @ np.linalg.cholesky(self.covariance).T
        return np.asarray(self.weights + errors - (errors @ self.shares)[:, None])


@dataclass(frozen=True)
class CaseMix:
    columns: list[FittedColumn]
    offset: Floats
    """Each case's summed effects. A case at 0 goes as well as the log's cases do on average."""
    level: Floats
    """A rough estimate of the arm's link at each case, without the offset."""
    dispersion: float
    doubt: Floats
    """Arms × k: `doubt @ normal(k)` is the error in each arm's average offset."""
    trend: tuple[float, float]
    """The offset's change from an arm's first case to its last, on average, and its error."""
    calendar: Calendar
    customers: Customers | None = None
    """Their offsets are part of `offset`."""

    @property
    def customer_terms(self) -> int:
        return self.customers.doubt.shape[1] if self.customers else 0


def estimate_case_mix(cases: Cases, columns: Sequence[Covariate]) -> CaseMix:
    encoded = [_encode(column) for column in columns]
    calendar, fitted = _regress(cases, [block for _, block in encoded])
    mix = _of_columns(cases, columns, encoded, calendar, fitted)
    if cases.customer is None:
        return mix
    found = estimate_customers(cases, cases.customer, fitted)
    shift = _shift_to_average(cases, found.offset)
    found = found._replace(offset=found.offset + shift)
    return replace(
        mix,
        offset=mix.offset + found.offset,
        level=mix.level - found.surplus - shift,
        trend=(mix.trend[0] + float(first_to_last(cases) @ found.surplus), mix.trend[1]),
        customers=found,
    )


def _of_columns(
    cases: Cases,
    columns: Sequence[Covariate],
    encoded: list[tuple[Floats, sparse.csr_array]],
    calendar: Calendar,
    fitted: Regression,
) -> CaseMix:
    count = len(cases.arm)
    if not columns:
        doubt = np.zeros((cases.arms, 0))
        return CaseMix(
            [], np.zeros(count), fitted.links, fitted.dispersion, doubt, (0, 0), calendar
        )
    features = sparse.hstack([block for _, block in encoded], format="csr")
    width = features.shape[1]
    covariance = linalg.cho_solve(
        linalg.cho_factor(fitted.precision), np.eye(len(fitted.weights), width)
    )[:width]

    shares = features.sum(axis=0) / count
    edges = np.cumsum([0, *(block.shape[1] for _, block in encoded)])
    parts = [slice(*ends) for ends in itertools.pairwise(edges)]
    weights = fitted.weights[:width].copy()
    score = score_and_information(cases, fitted.links, fitted.dispersion)[0]
    for part, (_, block) in zip(parts, encoded, strict=True):
        widening = np.sqrt(_design_effect(cases, score * cases.within_arms(block @ weights[part])))
        covariance[part] *= widening
        covariance[:, part] *= widening
        weights[part] -= shares[part] @ weights[part]
        if shares[part][-1] == 0:
            weights[part][-1] = 0  # The log has no blank, so one counts as a usual case.
    weights += _shift_to_average(cases, features @ weights) / len(columns)
    offset = features @ weights
    effects = [
        FittedColumn(column, points, weights[part], shares[part], covariance[part, part])
        for column, (points, _), part in zip(columns, encoded, parts, strict=True)
    ]

    mixes = (indicators(cases.arm, cases.arms).T @ features).toarray()
    mixes = mixes / cases.by_arm().clip(1)[:, None] - shares
    mixes[cases.by_arm() == 0] = 0
    directions, sizes, _ = np.linalg.svd(mixes @ np.linalg.cholesky(covariance), False)
    doubt = (directions * sizes)[:, sizes > 1e-6][:, :_MOST_DOUBTS]
    moved = first_to_last(cases) @ features
    trend = float(moved @ weights), float(np.sqrt(max(moved @ covariance @ moved, 0)))
    return CaseMix(
        effects, offset, fitted.links - offset, fitted.dispersion, doubt, trend, calendar
    )


def _design_effect(cases: Cases, evidence: Floats) -> float:
    """A streak can pass for the effect of a column that comes in runs, and so can a customer."""
    factor = variance_factor(evidence, cases.arm)
    if cases.customer is not None and evidence.any():
        sums = np.bincount(cases.customer, evidence)
        factor = max(factor, float(sums @ sums / (evidence @ evidence)))
    return factor


def _regress(cases: Cases, features: list[sparse.csr_array]) -> tuple[Calendar, Regression]:
    calendar, time = lay_out(cases), cases.time
    terms = [(block, FIT_PRIORS.effect_sd) for block in features] + _skill_terms(cases)
    if time is not None and calendar.width:
        place = (time - time.mean()) / np.ptp(time)
        terms.append((indicators(np.zeros_like(cases.arm), 1, place), FIT_PRIORS.effect_sd))
        terms.append((calendar.columns(time), FIT_PRIORS.knot_sd * cases.family.typical_gain))
    if cases.customer is not None:
        step = steps_of(cases.customer)
        terms.append((indicators(step, step.max() + 1), FIT_PRIORS.effect_sd))
    sizes = [np.full(block.shape[1], sd) for block, sd in terms]
    if (groups := cases.groups) is not None:
        terms.append((groups.columns(groups.code, groups.experience), 0))
        sizes.append(groups.priors(cases.family.typical_gain)[1][-1])
    design, prior_sd = Design([it for it, _ in terms]), np.concatenate(sizes)
    fitted = regress(cases, design, prior_sd)
    if time is not None and calendar.width:
        calendar = calendar._replace(steps=find_steps(cases, time, design, fitted))
        if len(calendar.steps):
            steps = calendar.step_columns(time)
            prior_sd = np.append(prior_sd, np.full(steps.shape[1], FIT_PRIORS.effect_sd))
            design = Design([*design.blocks, steps])
            fitted = regress(cases, design, prior_sd, fitted)
    return calendar, fitted


def first_to_last(cases: Cases) -> Floats:
    """Weights on the cases that give a straight line's rise over each arm's cases, on average."""
    first, last = np.full(cases.arms, np.inf), np.zeros(cases.arms)
    np.minimum.at(first, cases.arm, cases.experience)
    np.maximum.at(last, cases.arm, cases.experience)
    count = cases.by_arm()
    centred = cases.within_arms(cases.experience)
    scale = (last - first).clip(0) * count / cases.by_arm(centred**2).clip(1e-9)
    return np.asarray(centred * scale[cases.arm] / len(cases.arm))


def _shift_to_average(cases: Cases, offset: Floats) -> float:
    """Links are curved, so offsets that average 0 do not leave the average outcome as it is."""
    level, mean = np.array([cases.average_level()]), cases.family.mean
    reach = float(np.abs(offset).max()) + 1

    def excess(shift: float) -> float:
        return float(mean(level + shift + offset).mean() - mean(level)[0])

    return float(optimize.brentq(excess, -reach, reach))


def _encode(column: Covariate) -> tuple[Floats, sparse.csr_array]:
    """The column's points and its weights on them. The last weight marks a blank."""
    if column.labels is not None:
        width = len(column.labels) + 1
        return np.arange(width - 1.0), indicators(column.values.astype(np.int64) % width, width)
    return _broken_line(column.values.astype(np.float64))


def _broken_line(values: Floats) -> tuple[Floats, sparse.csr_array]:
    blank = np.isnan(values)
    known = values[~blank] if not blank.all() else np.zeros(1)
    pieces = int(np.clip(len(known) // _CASES_PER_KNOT, 1, 4))
    points = np.unique(np.quantile(known, np.linspace(0, 1, pieces + 1)))
    return points, broken_line(values, points)


def _skill_terms(cases: Cases) -> list[tuple[sparse.csr_array, float]]:
    return [
        (indicators(np.zeros_like(cases.arm), 1), FIT_PRIORS.intercept_sd),
        (indicators(cases.arm, cases.arms), max(FIT_PRIORS.arm_sd, 2 * float(cases.outcome.std()))),
        (indicators(cases.arm, cases.arms, cases.practice_within_arms()), FIT_PRIORS.trend_sd),
        (_broken_line(np.log1p(cases.experience))[1], FIT_PRIORS.effect_sd),
    ]
