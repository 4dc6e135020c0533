"""Joint draws of the arms' mean outcomes from a fit.

The fit has one setting of its variances and delays. Draws are spread over many, so that the doubt
about those, and about whether a term is there at all, reaches the intervals.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._model import tastes as t
from upcurve._model import variances as v
from upcurve._model.evidence import AMOUNT, LEAVING, by_odds
from upcurve._model.families import BERNOULLI, GAUSSIAN
from upcurve._model.laplace import Gaussian, Sums, solve
from upcurve._model.priors import PRIORS
from upcurve._model.refit import Fit
from upcurve._model.regression import Regression, flattening
from upcurve._model.terms import WALK_CASES

# The settings that are tried, and the fewest, where each would take long.
_SETTINGS, _FEWEST_SETTINGS = 64, 8


class Question(NamedTuple):
    """Each *point* is the mean over some experiences."""

    experience: list[Floats]
    """For each point, by arm and experience."""
    ahead: list[float]
    """For each point, the cases over which it is a mean, in which arms may drift."""
    columns: Floats
    """By kind of case."""
    keys: list[Floats] | None
    """For each kind, the tables' keys of some such cases; None for the usual case."""
    offset: Floats
    """By kind of case."""
    sign: float
    """−1 where lower is better."""
    tastes: Floats | None
    """A customer's means and doubts, by arm. With None, the answer is of all customers."""
    cases: list[tuple[Floats, Floats]]
    """For each kind, the columns and keys of the cases whose outcomes are to be averaged."""


def draw_means(fit: Fit, question: Question, count: int) -> tuple[Floats, Floats | None]:
    """Outcomes, and chances of leaving if anyone has: by kind of case, point, draw and arm."""
    rng, outcome = np.random.default_rng(0), fit.outcome
    links = _draw_links(outcome, question, count, rng)
    offset = question.offset[:, None, None, None]
    if not fit.is_two_part:
        links += offset / (outcome.part.scale if outcome.family is GAUSSIAN else 1)
    doubts = t.variances_of(fit.tastes.loadings)
    if question.tastes is not None:
        links += rng.normal(question.tastes[0], np.sqrt(question.tastes[1]), links.shape[2:])
        doubts = 0 * doubts
    if outcome.family is BERNOULLI:
        means = BERNOULLI.mean(links * flattening(doubts))
    else:
        spread = doubts / 2 * (outcome.family is not GAUSSIAN)
        means = outcome.in_units(outcome.family.mean(links + spread))
    if fit.is_two_part:
        amount, usual = fit.regressions[AMOUNT], fit.evidence.usual
        sizes = _draw_links(amount, question, count, rng)
        if amount.family is fit.frame.family:
            sizes += offset / (amount.part.scale if amount.family is GAUSSIAN else 1)
        means = usual + means * (amount.in_units(amount.family.mean(sizes)) - usual)
    if LEAVING not in fit.regressions:
        return means, None
    promise = np.median(links, axis=2) - fit.usual_link
    leaving = _draw_links(fit.regressions[LEAVING], question, count, rng, promise)
    return means, BERNOULLI.mean(leaving)


def _readings(found: Regression, count: int, rng: np.random.Generator) -> list[Sums]:
    """The sums under draws of what pending cases say."""
    silence, tails = found.part.silence, found.tails
    if tails is not None:
        half = rng.multivariate_normal(np.zeros(4), tails.covariance, count // 2)
        expects = [found.by_tails(tails, tails.mode + away) for away in (*half, *-half)]
    elif silence is not None and len(found.open):
        # In order of what they say, so that even steps cover their range.
        order = np.argsort(
            silence.log_odds.clip(-2, 2)
            @ np.bincount(silence.states, None, silence.log_odds.shape[1])
        )
        places = np.searchsorted(
            np.cumsum(silence.weights[order]), (np.arange(count) + 0.5) / count
        )
        expects = [by_odds(found.part.odds_given(silence.log_odds[at])) for at in order[places]]
    else:
        return [found.sums]
    return [found.newton(found.found.spreads, 0.02, expect)[1] for expect in expects]


def _posteriors(
    found: Regression, better: float, count: int, rng: np.random.Generator
) -> Iterator[tuple[Gaussian, float, int]]:
    """Normal posteriors, each with the variance of its drift and its share of `count` draws."""
    layout, unit = found.layout, found.part.unit
    settings = int(
        np.clip(
            3e8 // (found.sums.cross.size * len(found.sums.shared)), _FEWEST_SETTINGS, _SETTINGS
        )
    )
    values, logs = v.drawn(found.variances, settings, rng)
    # Practice is expected to help, which matters for how far an arm may yet go.
    expected = np.zeros(len(found.sums.shared))
    expected[layout.practice.stop - 1] = PRIORS.practice_helps * better * (not layout.pooled)
    logs += [
        solve(
            found.sums, found.with_jumps(found.spreads(each), found.jumps > 0.5), expected
        ).log_evidence()
        for each in values
    ]
    weights = np.exp(logs - logs.max())
    # Ionides' truncation keeps one lucky setting from taking all the weight.
    weights = np.minimum(weights, weights.mean() * np.sqrt(settings))
    chosen = np.searchsorted(
        np.cumsum(weights), (np.arange(settings) + 0.5) / settings * weights.sum()
    )
    readings = _readings(found, int(np.clip(2e6 // (len(found.links) + 1), 4, 32)), rng)
    shares = np.diff(np.linspace(0, count, settings + 1).astype(int))
    points = (np.argsort(rng.random((settings, len(found.jumps))), axis=0) + 0.5) / settings
    for turn, setting in enumerate(rng.permutation(chosen)):
        jumps = np.diff(
            np.cumsum(found.jumps, axis=1) > points[turn, :, None], axis=1, prepend=False
        )
        spreads = found.with_jumps(found.spreads(values[setting]), jumps)
        sums = readings[turn * len(readings) // settings]
        yield (
            solve(sums, spreads, expected),
            unit**2 * values[setting, v.DRIFT] / WALK_CASES,
            shares[turn],
        )


def present_rows(
    found: Regression, experience: list[Floats], columns: Floats, extra: Floats | None = None
) -> tuple[Floats, Floats]:
    """The shared and the own rows of each arm now: for each kind of case, a row for each point."""
    layout, arms, kinds, points = found.layout, found.frame.arms, len(columns), len(experience)
    shared = np.zeros((arms, kinds, points, layout.effects.stop))
    own = np.zeros((arms, kinds, points, layout.own_effects.stop))
    practice = np.stack([layout.practice_columns(it).mean(axis=1) for it in experience], 1)
    shared[..., 0] = own[..., 0] = 1
    own[..., layout.drift] = layout.present_drift
    shared[..., layout.practice] = own[..., layout.practice] = practice[:, None]
    shared[..., layout.effects][..., : columns.shape[1]] = columns[:, None]
    own[..., layout.own_effects] = columns[:, None, : len(found.rows.own)]
    if extra is not None:
        shared[..., -1] = extra.transpose(2, 0, 1)
    return shared.reshape(arms, kinds * points, -1), own.reshape(arms, kinds * points, -1)


def _draw_links(
    found: Regression,
    question: Question,
    count: int,
    rng: np.random.Generator,
    extra: Floats | None = None,
) -> Floats:
    arms, kinds, points = found.frame.arms, len(question.columns), len(question.ahead)
    shared, own = present_rows(found, question.experience, question.columns, extra)
    ahead, parts = np.tile(question.ahead, kinds)[:, None], []
    for posterior, drift, share in _posteriors(
        found, question.sign * (found.part.scale > 0) * (extra is None), count, rng
    ):
        links = draw_contrasts(posterior, shared, own, share, rng)
        parts.append(links + rng.normal(size=links.shape) * np.sqrt(drift * ahead / 3))
    links = rng.permutation(np.concatenate(parts, axis=2), axis=2)
    links = links.reshape(arms, kinds, points, -1).transpose(1, 2, 3, 0)
    if found.tables:
        means, doubts = found.label_effects(question.keys)[:, :, None, None]
        links += means + np.sqrt(doubts) * rng.normal(size=links.shape[2:])
    for point, experience in enumerate(question.experience):
        links[:, point] += found.baseline_at(experience)
    return np.ascontiguousarray(links + averaging_shifts(found, question)[:, None, None])


def averaging_shifts(found: Regression, question: Question) -> Floats:
    """By kind and arm: from the link of the average case to that of the average outcome.

    Links are curved, so an arm that suits some cases very well does better than it would if all
    were average.
    """
    shifts, layout = np.zeros((len(question.cases), found.frame.arms)), found.layout
    (shared, own), experience = found.found.coefficients[:2], question.experience[0]
    for kind, (columns, keys) in enumerate(question.cases):
        if len(columns) > 1 and found.family is not GAUSSIAN:
            centre = columns.mean(axis=0)
            for_all, for_each = (it[:, 0] for it in present_rows(found, [experience], centre[None]))
            level = for_all @ shared[: for_all.shape[1]] + (for_each * own).sum(axis=1)
            away = columns - centre
            links = away[:, : len(found.rows.own)] @ own[:, layout.own_effects].T
            links += (away @ shared[layout.effects][: len(centre)])[:, None]
            links += level + found.baseline_at(experience)
            links += found.label_effects(list(keys[:, None]))[0] if found.tables else 0
            shifts[kind] = found.family.link(found.family.mean(links).mean(axis=0)) - links.mean(0)
    return shifts


def draw_contrasts(
    posterior: Gaussian, shared: Floats, own: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """By arm, row and draw."""
    means, within, loadings = posterior.contrasts(shared, own)
    luck = _root(posterior.shared_covariance) @ rng.normal(size=(loadings.shape[-1], count))
    links = means[..., None] + loadings @ luck
    return np.asarray(links + _root(within) @ rng.normal(size=links.shape))


def _root(covariance: Floats) -> Floats:
    """The symmetric root, which has no arbitrary signs, so near fits give near draws."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(variances.clip(0))[..., None, :] @ axes.mT)
