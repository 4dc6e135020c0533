"""What the cases say of each arm. It rests on a fit of its own, and so on the cases alone."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.records import Records
from upcurve._compile.separate_compilation import link
from upcurve._errors import UpcurveError
from upcurve._model import tastes as t
from upcurve._model.cases import NOBODY, in_use
from upcurve._model.curves import from_fit
from upcurve._model.curves.draws import draw_curves
from upcurve._model.curves.hyperprior import chance_of_no_learning
from upcurve._model.curves.state import digest_population, new_curves
from upcurve._model.draws import Question, averaging_shifts, draw_means
from upcurve._model.evidence import LEAVING
from upcurve._model.families import BERNOULLI
from upcurve._model.priors import TUNING
from upcurve._model.refit import THOROUGH, Fit, fitted_or_none
from upcurve._model.threads import one_thread
from upcurve.policies._foresight.practice import Practice, typical_experience
from upcurve.policies._foresight.refitting import curves_behind, suits_curves, trust_for
from upcurve.policies._foresight.starting import Told
from upcurve.policies._foresight.state import FIRST_PAIR, SEGMENT, ForesightState
from upcurve.policies._foresight.valuation import stake_of

# The cases that remain are averaged at this many evenly spread points.
_POINTS = 16
# Where arms may be learning, the curves' hopes for a plateau widen the regression's interval.
_CURVES_SHARE = 0.3
# Outcomes are averaged over at most this many cases, and this many cases × arms.
_SAMPLE, _MOST_CELLS = 2_000, 200_000


class Seen(NamedTuple):
    """A copy of all that beliefs need of a running policy, for one segment."""

    rows: Records
    features: Floats
    own: Floats
    left: float
    """The cases that remain to it."""
    practice: Practice


class Draws(NamedTuple):
    """Joint draws, by arms, of mean outcomes."""

    now: Floats
    """By row of the experience that was asked about."""
    plateau: Floats
    remaining: Floats
    """Over the cases that remain, if the arm took them all."""
    leaving: Floats
    """The chance that a case is someone's last."""
    stake: float
    """What is lost when it is."""
    unexplained: float
    """The share of cases that are overdue, where the data cannot say what they were."""


def seen_by(state: ForesightState, step: int) -> Seen:
    rows, features = in_use(state.fitted.cases)
    left = state.horizon - step * (not len(state.own) or state.own[SEGMENT] != NOBODY)
    left = left if left > 0 else max(step, TUNING.least_lookahead)
    practice = Practice(*(it.copy() for it in state.fitted.practice))
    return Seen(rows.copy(), features.copy(), state.own.copy(), float(left), practice)


@one_thread()
def fitted(told: Told, seen: Seen, now: float) -> Fit:
    fit = fitted_or_none(told.frame, seen.rows, seen.features, now, THOROUGH)
    if fit is None:
        raise UpcurveError("the model cannot be fitted to these outcomes; decisions go on")
    return fit


@one_thread()
def draw_beliefs(
    told: Told,
    seen: Seen,
    fit: Fit,
    groups: list[Floats] | Floats,
    kinds: list[int],
    experience: Floats,
    count: int,
) -> list[Draws]:
    """Averaged over each group of rows of features, and over these case types.

    One row stands for a group of its own. If it has no features, it stands for all the cases.
    """
    if not len(seen.practice.labels):
        return _drawn(told, seen, fit, groups, kinds, experience, count)
    found = []
    for group in [[it] for it in groups] if isinstance(groups, list) else [groups]:
        cases = np.atleast_2d(group[0] if isinstance(group, list) else group)
        practised = typical_experience(seen.practice, cases, experience)
        found += _drawn(told, seen, fit, group, kinds, practised, count)
    return found


def _drawn(
    told: Told,
    seen: Seen,
    fit: Fit,
    groups: list[Floats] | Floats,
    kinds: list[int],
    experience: Floats,
    count: int,
) -> list[Draws]:
    stake = 0.0
    with np.errstate(all="ignore"):
        question = _question(fit, told.sign, seen, groups, kinds, experience)
        means, leaving = draw_means(fit, question, count)
        every_kind = kinds * (len(means) // len(kinds))
        if len(seen.rows) + told.knows_shapes and suits_curves(fit, told):
            _take_from_curves(means, fit, told, question, every_kind, experience, seen.left)
    means += fit.evidence.extremes.draws(count, told.frame.arms)
    chances = 0 * means[:, 0] if leaving is None else leaving[:, 0]
    means, chances = (it.reshape(-1, len(kinds), *it.shape[1:]).mean(1) for it in (means, chances))
    if leaving is not None:
        found = fit.regressions[LEAVING]
        hazard = np.average(found.fractions.means, weights=found.counts)
        given = np.bincount(fit.evidence.arms, None, told.frame.arms)
        usual = np.average(np.median(means[:, 0], axis=(0, 1)), weights=given)
        stake = stake_of(usual, hazard, fit.share_lost_by_leaving(), seen.left)
    return [
        Draws(its[:-2], its[-2], its[-1], risks, stake, fit.evidence.unexplained())
        for its, risks in zip(means, chances, strict=True)
    ]


def _question(
    fit: Fit,
    sign: float,
    seen: Seen,
    groups: list[Floats] | Floats,
    kinds: list[int],
    experience: Floats,
) -> Question:
    frame, named = fit.frame, fit.columns.is_named > 0
    is_usual = not isinstance(groups, list) and np.isnan(groups[: len(frame.feature_kinds)]).all()
    groups = groups if isinstance(groups, list) else [groups[None].copy()]
    cases = [(rows, np.full(len(rows), kind)) for rows in groups for kind in kinds]
    encoded = [fit.columns.encoded(*it, np.arange(len(it[0]))) for it in cases]
    columns = np.array([its.mean(axis=0) for its, _ in encoded])
    if is_usual:
        columns[:, named] = fit.usual[named]
    keys = None if is_usual else [its for _, its in encoded]
    ahead = experience[0, :, None] + (np.arange(_POINTS) + 0.5) / _POINTS * (seen.left - 1)
    points = [*experience[:, :, None], np.full((frame.arms, 1), 1e9), ahead]
    tastes = None
    if len(seen.own) and seen.own[SEGMENT] > 0:
        tastes = t.tastes_of(fit.tastes, seen.own[FIRST_PAIR:].astype(np.int64) - 1)
    offsets = np.array([rows[:, -1].mean() if frame.has_offset else 0.0 for rows, _ in cases])
    cases_ahead = [0.0] * (len(points) - 1) + [seen.left]
    if is_usual and frame.feature_kinds and len(fit.numbers):
        size = max(_MOST_CELLS // frame.arms, 200)
        some = fit.numbers[:: len(fit.numbers) // min(size, _SAMPLE) + 1]
        encoded = [fit.columns.encoded(seen.features, np.full(len(some), it), some) for it in kinds]
    return Question(points, cases_ahead, columns, keys, offsets, sign, tastes, encoded)


def _take_from_curves(
    means: Floats,
    fit: Fit,
    told: Told,
    question: Question,
    kinds: list[int],
    experience: Floats,
    left: float,
) -> None:
    """The curves take a share of the draws: all, where they know the arms' shapes and fit."""
    found, effects = fit.outcome, from_fit.case_effects(fit)
    curves = new_curves(told.frame, told.sign, told.known, fit.evidence.ones_if)
    curves.sums[:] = from_fit.bins_of(fit, effects, told.sign, told.prior)
    link(digest_population, curves)(curves)
    share = trust_for(curves_behind(curves, fit, told, effects))
    if not told.knows_shapes:
        share *= _CURVES_SHARE * (1 - chance_of_no_learning(curves.cache.log_posteriors))
    count = round(means.shape[2] * share)
    averaging = averaging_shifts(found, question)
    for place, kind in enumerate(kinds if count else ()):
        if not (told.knows_shapes or curves.sums["cases"][kind].any()):
            continue
        drawn = draw_curves(curves, kind, experience, left, count)
        shift = from_fit.draw_case_effects(
            fit, question.columns[place], question.keys[place] if question.keys else None, count
        )
        shift = shift + averaging[place]
        if found.family is BERNOULLI:
            drawn = drawn.clip(0, 1)
            drawn = drawn / (drawn + (1 - drawn) * np.exp(-shift - question.offset[place]))
        elif curves.identity_link:
            drawn = drawn + found.part.scale * shift + question.offset[place]
        else:
            drawn = drawn.clip(0) * np.exp(shift + question.offset[place])
        means[place, :, :count] = drawn
