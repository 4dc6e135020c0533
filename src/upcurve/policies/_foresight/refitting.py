"""Fitting the model again, and starting afresh from the fit. The old state is left as it was."""

import math

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.separate_compilation import link
from upcurve._model import variances as v
from upcurve._model.cases import FINAL, doubled, in_use, with_room
from upcurve._model.curves import from_fit
from upcurve._model.curves.hyperprior import chance_of_no_learning
from upcurve._model.curves.state import Curves, new_curves
from upcurve._model.evidence import LEAVING
from upcurve._model.predictor import predictor_of
from upcurve._model.priors import TUNING
from upcurve._model.refit import QUICK, Fit, Start, fitted_or_none
from upcurve._model.tastes import new_tastes
from upcurve.policies import _refits as refits
from upcurve.policies._foresight import counting
from upcurve.policies._foresight.starting import Told
from upcurve.policies._foresight.state import ForesightState, Learned, Verdict, new_cache


def refit(told: Told, state: ForesightState, at: float | None) -> ForesightState:
    state, fitted = _with_more_room(state), state.fitted
    is_due = at is not None and refits.is_fit_due(fitted.schedule, fitted.cases, at)
    return _refitted(state, told, at) if at is not None and is_due else state


def _with_more_room(state: ForesightState) -> ForesightState:
    fitted, cases = state.fitted, with_room(state.fitted.cases)
    if cases is fitted.cases:
        return state
    tastes = fitted.tastes._replace(pairs=doubled(fitted.tastes.pairs))
    return state._replace(
        fitted=fitted._replace(cases=cases, notes=doubled(fitted.notes), tastes=tastes)
    )


def _refitted(state: ForesightState, told: Told, now: float) -> ForesightState:
    old, (rows, features) = state.fitted, in_use(state.fitted.cases)
    start = Start(old.notes[: len(rows)], old.variances, old.tastes.loadings)
    fit = fitted_or_none(told.frame, rows, features, now, QUICK, start)
    has_open = fit is None or bool(fit.evidence.is_open.any())
    schedule = refits.after_fit(old.schedule, old.cases, now, has_open)
    fitted = old._replace(schedule=schedule, tallies=old.tallies.copy())
    fitted.tallies["uncounted"] = 0
    if fit is not None:
        with np.errstate(all="ignore"):
            fitted = _from_fit(fitted, told, fit)
    return state._replace(fitted=fitted, cache=new_cache(told.frame))


def _from_fit(old: Learned, told: Told, fit: Fit) -> Learned:
    frame, evidence, count = told.frame, fit.evidence, int(old.cases.head["count"][0])
    notes, variances = old.notes.copy(), old.variances.copy()
    notes[:count, :3] = np.nan
    for which, found in fit.regressions.items():
        notes[fit.numbers[found.part.places], which] = found.links[found.groups.member]
        variances[which] = found.variances.values
    tastes = new_tastes(frame.arms, len(old.tastes.pairs))
    tastes.loadings[:], tastes.pairs[:count] = fit.tastes.loadings, fit.tastes.pairs
    curve = fit.rows["case_type"].astype(np.int64) * frame.arms + evidence.arms
    signal = np.ptp(evidence.ones_if)
    awaited = evidence.awaited * (1 - signal**2 * (evidence.early > 0))
    for name, each in ("awaited", awaited), ("counted", fit.rows["status"] >= FINAL):
        old.tallies[name] = np.bincount(curve, each, old.tallies.size).reshape(old.tallies.shape)
    clock, verdict = old.clock.copy(), Verdict.zeros(1)
    clock["outcomes"] = max(clock["outcomes"][0], old.tallies["counted"].sum())
    verdict["has_amounts"], verdict["usual"] = fit.is_two_part, evidence.usual
    verdict["lowest"], verdict["highest"] = evidence.limits
    verdict["takes_provisional"] = evidence.takes_provisional
    if LEAVING in fit.regressions:
        verdict["leaving"], verdict["lost"] = len(fit.regressions) - 1, fit.share_lost_by_leaving()
    curves = new_curves(frame, told.sign, told.known, evidence.ones_if)
    new = old._replace(
        notes=notes,
        clock=clock,
        type_shares=old.type_shares.copy(),
        availability=old.availability.copy(),
        curves=curves,
        predictor=predictor_of(fit, count),
        tastes=tastes,
        variances=variances,
        verdict=verdict,
    )
    if suits_curves(fit, told):
        effects = from_fit.case_effects(fit)
        curves.sums[:] = from_fit.bins_of(fit, effects, told.sign, told.prior)
    link(counting.digest_all, new)(new)
    if suits_curves(fit, told):
        trust = trust_in(curves, fit, told, effects)
        absent, given = fit.outcome.variances.chances[:, 0], old.tallies["given"].sum(axis=0)
        still = min(absent[v.CALENDAR], absent[v.DRIFT])
        learns = 1.0 if told.knows_shapes else _may_learn(curves, still, given)
        verdict["trust"], verdict["training"] = learns * trust, learns * absent[v.CALENDAR]
    return new


def suits_curves(fit: Fit, told: Told) -> bool:
    """What holds of all customers may be far from true of one, and curves are slow to say so."""
    frame = told.frame
    return not (frame.pooled or fit.is_two_part or (frame.one_segment and told.prior))


def trust_in(curves: Curves, fit: Fit, told: Told, effects: Floats) -> float:
    """The curves explore better, so they give way only where they are clearly wrong."""
    behind = -from_fit.advantage(fit, effects, curves) / (1 + told.knows_shapes)
    return _ramp(behind, *TUNING.curves_behind[::-1]) if math.isfinite(behind) else 0.0


def _ramp(value: float, zero: float, one: float) -> float:
    return min(max((value - zero) / (one - zero), 0.0), 1.0)


def _may_learn(curves: Curves, still: float, given: Integers) -> float:
    """Once all arms are well tried, the curves suspect a late rise for longer than it pays.

    This is one number for all arms: the leader must not lose its hopes while rivals keep theirs.
    The curves would take a calendar or a drift for practice; `still` is the chance of neither.
    """
    flat = max(chance_of_no_learning(curves.cache.log_posteriors), 1 - 2 * still)
    tried = len(given) / (1 / (given + 1)).sum()
    return 1 - min(_ramp(flat, *TUNING.flat), _ramp(tried, *TUNING.well_tried))
