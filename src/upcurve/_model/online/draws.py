"""Joint draws of each arm's mean outcome: now, at its plateau, and over the cases that remain.

Every result has those three along its first axis, then draws, then arms.
"""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.separate_compilation import link
from upcurve._model.families import BERNOULLI
from upcurve._model.online import bank as b
from upcurve._model.online import tastes
from upcurve._model.online.amounts import draw_size_factors
from upcurve._model.online.case_columns import encode_row
from upcurve._model.online.case_model import CaseModel
from upcurve._model.online.curve_means import summarise_arm, write_progress
from upcurve._model.online.gauge import TWO_PARTS
from upcurve._model.online.likelihoods import BINARY, GAMMA, LOG_NORMAL, NORMAL, flattening
from upcurve._model.online.own_effects import CONSTANT, FIRST_FEATURE, exposure_columns
from upcurve._model.online.regression import Regression
from upcurve._model.online.shape_table import SLOTS
from upcurve._model.online.state import OnlineModel

# The cases that remain are averaged at this many evenly spread points.
_POINTS = 16


class Question(NamedTuple):
    case_type: int
    features: Floats
    experience: Floats
    remaining: float
    of_everyone: bool
    """Whether to average over the tastes of pooled segments."""


def draw_curves(
    model: OnlineModel, cases: CaseModel, question: Question, count: int, rng: np.random.Generator
) -> Floats:
    summarise, progress = link(summarise_arm, model, 0, 0), link(write_progress, model, 0, 0.0, 0.0)
    found, kind = model.cache.candidates, question.case_type
    means = np.empty((3, count, len(question.experience)))
    for arm, experience in enumerate(question.experience.tolist()):
        centre, unit, _ = summarise(model, kind, arm)
        weights = found.weight.astype(float)
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        start, gain = found.start[chosen].astype(float), found.gain[chosen].astype(float)
        means[1, :, arm] = centre + unit * (start + gain)
        for part, length in ((0, 1.0), (2, question.remaining)):
            progress(model, arm, experience, length)
            means[part, :, arm] = centre + unit * (start + gain * found.by_slot[0, chosen % SLOTS])
    means = model.sign * means + (model.binary and model.sign < 0)
    status = cases.fitted.status[0]
    if status["is_ready"] and status["adjusts"]:
        means = _for_the_case(means, cases, question, rng)
    if model.binary:
        return means.clip(0, 1)
    return means if model.identity_link else means.clip(0)


def draw_regressions(
    cases: CaseModel, own: Floats, question: Question, count: int, rng: np.random.Generator
) -> Floats:
    fitted, columns = cases.fitted, _columns(cases, question)
    status = fitted.status[0]
    values = _draw_values(fitted.outcome, columns, fitted.priors, question, count, rng)
    if len(own):
        work = fitted.tastes, cases.cache.taste_work, own * (not question.of_everyone)
        met, taste = link(tastes.factorise, *work)(*work), link(tastes.taste, *work, 0, 0)
        mean, variance = np.array([taste(*work, met, arm) for arm in range(values.shape[2])]).T
        kind, _, unit, _ = fitted.outcome.links[0].tolist()
        if not question.of_everyone:
            values += rng.normal(mean, np.sqrt(variance), values.shape[1:])
        elif kind == BINARY:
            values *= list(map(flattening, variance))
        elif kind != NORMAL:
            values += unit * variance / 2
    if fitted.gauge.readings["mode"][0] != TWO_PARTS:
        return _to_means(fitted.outcome, status["sign"], values)
    if not status["direction"]:
        return np.zeros(values.shape)
    sizes = _draw_values(fitted.size, columns, fitted.priors[:0], question, count, rng)
    chances = BERNOULLI.mean(status["sign"] * status["direction"] * values)
    factors = draw_size_factors(fitted.size.links[0], fitted.sizes, count, rng)
    return np.asarray(chances * _to_means(fitted.size, 1.0, sizes) * factors)


def _columns(cases: CaseModel, question: Question) -> Floats:
    """A question with no features at all is about the usual case."""
    fitted, design, row = cases.fitted, cases.cache.design, cases.cache.row
    named = len(cases.cache.features)
    design.columns[CONSTANT] = 1
    if len(row):
        row[:named], row[named:] = question.features[:named], question.case_type
        link(encode_row, fitted.encoder, design, row, True)(fitted.encoder, design, row, False)
    columns = design.columns[: CONSTANT + fitted.encoder.fitted.used[0]].copy()
    if np.isnan(question.features[:named]).all():
        feature = fitted.encoder.fitted.feature[: len(columns) - CONSTANT]
        places = CONSTANT + np.flatnonzero((feature >= 0) & (feature < named))
        columns[places] = fitted.usual_columns[places]
    return columns


def _own_effects(model: Regression, columns: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each arm's own effect, given a row of columns for each arm."""
    own, used = model.own, columns.shape[1]
    if not len(own.spreads):
        return np.zeros(len(columns)), np.zeros(len(columns))
    joint = min(used, own.covariances.shape[1])
    leading = columns[:, :joint]
    variance = np.einsum("ai,aij,aj->a", leading, own.covariances[:, :joint, :joint], leading)
    variance += (own.variances[:, joint:used] * columns[:, joint:] ** 2).sum(axis=1)
    return (own.means[:, :used] * columns).sum(axis=1), variance.clip(0)


def _draw_bank(bank: b.Bank, hypotheses: Integers, rng: np.random.Generator) -> Floats:
    """A draw of every coordinate under each of these hypotheses."""
    drawn, joint = rng.normal(size=(len(hypotheses), len(bank.means))), bank.joint
    lower = np.tril_indices(joint)
    for h in np.unique(hypotheses):
        rows, square = hypotheses == h, np.zeros((joint, joint))
        square[lower] = bank.covariances[: len(lower[0]), h]
        variances, axes = np.linalg.eigh(square)
        drawn[rows, :joint] = (drawn[rows, :joint] * np.sqrt(variances.clip(0))) @ axes.T
        drawn[rows, joint:] *= np.sqrt(bank.covariances[len(lower[0]) :, h].clip(0))
        drawn[rows] += bank.means[:, h]
    return drawn


def _draw_values(
    model: Regression,
    columns: Floats,
    priors: Floats,
    question: Question,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """In the regression's units."""
    bank, experience = model.bank, question.experience
    arms, knots = len(experience), bank.curve[b.KNOT]
    chosen = rng.choice(b.HYPOTHESES, (count,), p=bank.weights / bank.weights.sum())
    drawn, features = _draw_bank(bank, chosen, rng), columns[FIRST_FEATURE:]
    shared = drawn[:, bank.first_feature : bank.first_feature + len(features)] @ features
    levels = (drawn[:, b.CALENDAR] + shared)[:, None] + drawn[:, bank.first_level :][:, :arms]
    ahead = (np.arange(_POINTS) + 0.5) / _POINTS * (question.remaining - 1)
    own_luck, gain_luck = rng.normal(size=(2, count, arms))
    gain_luck *= bank.hypotheses[b.OWN_GAIN, chosen][:, None]
    # The arm's own curve is known as far as its last outcome.
    known = np.where(model.arms["practised"] < 0, b.practised(experience), model.arms["practised"])
    values = np.empty((3, count, arms))
    plateau = np.maximum(experience, 1e9 if not model.pooled else knots[-1])
    for part, points in enumerate(
        (experience[:, None], plateau[:, None], experience[:, None] + ahead)
    ):
        weights = np.array(
            [np.interp(points, knots, knot).mean(axis=1) for knot in np.eye(b.KNOTS)]
        )
        by_arm = np.tile(columns, (arms, 1))
        by_arm[:, :CONSTANT] = np.mean(exposure_columns(points), axis=2).T * model.pooled
        mean, variance = _own_effects(model, by_arm)
        mean += (priors * weights.T).sum(axis=1) if len(priors) else 0
        unknown = (b.practised(points).mean(axis=1) - known).clip(0)
        values[part] = levels + drawn[:, b.CURVE : b.EXTRA] @ weights + mean
        values[part] += own_luck * np.sqrt(variance) + gain_luck * np.sqrt(unknown)
    drift = bank.hypotheses[b.ARM_DRIFT, chosen][:, None] * question.remaining / 3
    values[2] += rng.normal(size=(count, arms)) * np.sqrt(drift)
    return values


def _to_means(model: Regression, sign: float, values: Floats) -> Floats:
    kind, centre, unit, noise = model.links[0].tolist()
    if kind == BINARY:
        return BERNOULLI.mean(sign * values)
    if kind == NORMAL:
        return np.asarray(centre + unit * values)
    spread = unit**2 * noise / 2 if kind == LOG_NORMAL else 0.0
    return np.asarray(centre * np.exp(np.minimum(unit * values + spread, 300.0)))


def _for_the_case(
    means: Floats, cases: CaseModel, question: Question, rng: np.random.Generator
) -> Floats:
    """Move the curves, which are of each arm's usual case, to this one."""
    fitted, (_, count, arms) = cases.fitted, means.shape
    model, status, columns = fitted.outcome, fitted.status[0], _columns(cases, question)
    bank, features = model.bank, columns[FIRST_FEATURE:]
    columns[:CONSTANT] = 0
    chosen = rng.choice(b.HYPOTHESES, (count,), p=bank.weights / bank.weights.sum())
    places = slice(bank.first_feature, bank.first_feature + len(features))
    average = bank.means[places] @ bank.weights
    away = columns - fitted.usual_columns[: len(columns)]
    away[:FIRST_FEATURE] = 0
    usual = fitted.usual[question.case_type]
    move = _own_effects(model, np.tile(columns, (arms, 1)))[0] + average @ features
    move -= np.where(usual["cases"] > 0, usual["effect"], status["usual_effect"])
    move = rng.normal(
        move, np.sqrt(_own_effects(model, np.tile(away, (arms, 1)))[1]), (count, arms)
    )
    move += ((_draw_bank(bank, chosen, rng)[:, places] - average) @ away[FIRST_FEATURE:])[:, None]
    kind, _, unit, _ = model.links[0].tolist()
    if kind == BINARY:
        rates = means.clip(0, 1)
        return np.asarray(rates / (rates + (1 - rates) * np.exp(-status["sign"] * move)))
    return np.asarray(means * np.exp(unit * move) if kind == GAMMA else means + unit * move)
