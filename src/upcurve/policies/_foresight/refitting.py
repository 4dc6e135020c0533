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
from upcurve._model.refit import COLD, QUICK, Fit, Start, fitted_or_none
from upcurve._model.tastes import new_tastes
from upcurve._model.threads import one_thread
from upcurve.policies import _refits as refits
from upcurve.policies._foresight import counting
from upcurve.policies._foresight.starting import Told, may_use_curves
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


@one_thread()
def _refitted(state: ForesightState, told: Told, now: float) -> ForesightState:
    old, (rows, features) = state.fitted, in_use(state.fitted.cases)
    terms = list(map(tuple, old.terms.tolist())), int(old.verdict["screened"][0])
    start = Start(old.notes[: len(rows)], old.variances, old.tastes.loadings, *terms)
    # The sizes of features' effects take several rounds to get far from their prior.
    is_cold = not len(old.predictor.shared) and old.clock["outcomes"][0] > 4 * TUNING.first_fit
    is_cold &= bool(told.frame.feature_kinds) or told.frame.traits is not None
    fit = fitted_or_none(told.frame, rows, features, now, COLD if is_cold else QUICK, start)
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
    verdict["screened"], verdict["keeps_curves"] = fit.screened, suits_curves(fit, told)
    verdict["has_amounts"], verdict["usual"] = fit.is_two_part, evidence.usual
    verdict["lowest"], verdict["highest"] = evidence.limits
    verdict["takes_provisional"] = evidence.takes_provisional
    if LEAVING in fit.regressions:
        verdict["leaving"], verdict["lost"] = len(fit.regressions) - 1, fit.share_lost_by_leaving()
    # Where something moves, doubt grows and arms are tried again in any case.
    still = fit.outcome.variances.chances[[v.CALENDAR, v.DRIFT], 0].min()
    verdict["retests"] = TUNING.retests * still / frame.arms**2
    curves = new_curves(frame, told.sign, told.known, evidence.ones_if)
    new = old._replace(
        notes=notes,
        clock=clock,
        type_shares=old.type_shares.copy(),
        availability=old.availability.copy(),
        curves=curves,
        predictor=predictor_of(fit, count, told.sign),
        tastes=tastes,
        variances=variances,
        terms=np.array(fit.terms, np.int64).reshape(-1, 3),
        verdict=verdict,
    )
    if suits_curves(fit, told):
        effects = from_fit.case_effects(fit)
        curves.sums[:] = from_fit.bins_of(fit, effects, told.sign, told.prior)
    link(counting.digest_all, new)(new)
    if suits_curves(fit, told):
        behind, given = curves_behind(curves, fit, told, effects), old.tallies["given"].sum(axis=0)
        # The curves would take a calendar or a drift for practice.
        moving = 1 - 2 * still if behind > 0 else 0.0
        learns = 1.0 if told.knows_shapes else _may_learn(curves, moving, given)
        verdict["trust"] = learns * trust_for(behind)
        verdict["training"] = learns * fit.outcome.variances.chances[v.CALENDAR, 0]
    return new


def suits_curves(fit: Fit, told: Told) -> bool:
    """What holds of all customers may be far from true of one, and curves are slow to say so."""
    frame = told.frame
    return may_use_curves(frame) and not (fit.is_two_part or (frame.one_segment and told.prior))


def curves_behind(curves: Curves, fit: Fit, told: Told, effects: Floats) -> float:
    """In log likelihood. Given shapes get the benefit of the doubt, and given plateaus all."""
    advantage = from_fit.advantage(fit, effects, curves)
    if not np.isnan(told.known.plateaus).any():
        return 0.0
    return -advantage / (1 + told.knows_shapes) if math.isfinite(advantage) else math.inf


def trust_for(behind: float) -> float:
    """The curves explore better, so they give way only where they are clearly wrong."""
    return 1 - _ramp(behind, *TUNING.curves_behind)


def _ramp(value: float, zero: float, one: float) -> float:
    return min(max((value - zero) / (one - zero), 0.0), 1.0)


def _may_learn(curves: Curves, moving: float, given: Integers) -> float:
    """Once all arms are well tried, the curves suspect a late rise for longer than it pays.

    This is one number for all arms: the leader must not lose its hopes while rivals keep theirs.
    """
    flat = max(chance_of_no_learning(curves.cache.log_posteriors), moving)
    tried = len(given) / (1 / (given + 1)).sum()
    return 1 - min(_ramp(flat, *TUNING.flat), _ramp(tried, *TUNING.well_tried))
