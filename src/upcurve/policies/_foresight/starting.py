"""Foresight before any case, with what is known of the arms beforehand."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.separate_compilation import link
from upcurve._model import variances
from upcurve._model.bins import BIN_CENTRES
from upcurve._model.cases import Frame, new_cases
from upcurve._model.curves.curve_means import summarise_arm, write_means
from upcurve._model.curves.evidence import Points, binned
from upcurve._model.curves.fitted_prior import PriorCurve
from upcurve._model.curves.pooling import pool_arms
from upcurve._model.curves.posterior import KnownCurve, infer
from upcurve._model.curves.scale import Scale
from upcurve._model.curves.state import Curves, KnownCurves, digest_population, new_curves
from upcurve._model.predictor import no_predictor
from upcurve._model.tastes import new_tastes
from upcurve.curves import Curve
from upcurve.policies._base import Setting
from upcurve.policies._foresight import counting, scoring
from upcurve.policies._foresight import state as s
from upcurve.policies._foresight.explaining import explain_offer
from upcurve.policies._foresight.index import IndexInputs, break_even
from upcurve.policies._foresight.practice import Practice
from upcurve.policies._foresight.valuation import value_arms
from upcurve.policies._refits import link_fit, new_schedule


class Told(NamedTuple):
    """All that a policy and its setting say before any case."""

    frame: Frame
    sign: float
    known: KnownCurves
    prior: Points | None
    knows_shapes: bool


def baseline_of(
    priors: Sequence[PriorCurve | None], curves: Sequence[Curve | None]
) -> Floats | None:
    """Each arm's mean in each bin of experience; for an unknown arm, the mean of the others'."""
    known = {}
    for arm, (prior, curve) in enumerate(zip(priors, curves, strict=True)):
        if curve is not None and not curve._unknown():
            known[arm] = curve(BIN_CENTRES)
        elif prior is not None:
            points = sorted(zip(prior.experience, prior.mean, prior.cases, strict=True))
            known[arm] = np.interp(BIN_CENTRES, *np.array([it[:2] for it in points if it[2]]).T)
    if not known:
        return None
    usual = np.mean(list(known.values()), axis=0)
    return np.array([known.get(arm, usual) for arm in range(len(curves))])


def may_use_curves(frame: Frame) -> bool:
    """They know nothing of customers' tastes or of arms' features."""
    return not frame.pooled and frame.traits is None


def new_state(told: Told, setting: Setting, practice: Practice) -> s.ForesightState:
    frame, kinds, arms = told.frame, told.frame.case_types, told.frame.arms
    curves = new_curves(frame, told.sign, told.known)
    if told.prior:
        curves.sums[:] = binned(told.prior, kinds, arms)
    clock, availability, verdict = s.Clock.zeros(1), s.Availability.zeros(arms), s.Verdict.zeros(1)
    availability["cap"] = availability["share"] = setting.caps or 1
    availability["offered"] = clock["scarcity"] = verdict["takes_provisional"] = 1
    verdict["trust"] = verdict["training"] = verdict["keeps_curves"] = may_use_curves(frame)
    verdict["lowest"], verdict["highest"] = -math.inf, math.inf
    cases, schedule = new_cases(setting.features), new_schedule(frame)
    # What is known of all customers is of use only through a regression.
    schedule["is_stale"] = frame.baseline is not None and (
        frame.one_segment or not may_use_curves(frame)
    )
    fitted = s.Learned(
        cases=cases,
        notes=np.zeros((len(cases.rows), s.NOTES)),
        schedule=schedule,
        clock=clock,
        tallies=s.Tallies.zeros(kinds, arms),
        type_shares=np.full(kinds, 1 / kinds),
        availability=availability,
        curves=curves,
        predictor=no_predictor(),
        tastes=new_tastes(arms, len(cases.rows) * frame.pooled),
        variances=np.full((3, variances.OWN_EFFECTS + len(frame.feature_kinds) + 1), np.nan),
        terms=np.zeros((0, 3), np.int64),
        verdict=verdict,
        practice=practice,
    )
    own = np.zeros((s.FIRST_PAIR + arms) * frame.pooled)
    state = s.ForesightState(
        fitted, own, s.new_cache(frame), setting.horizon or 0, frame.has_offset
    )
    _link_parts(state)
    link_fit(frame, cases, schedule)
    if told.prior:
        link(counting.digest_all, fitted)(fitted)
    return state


def _link_curves(curves: Curves) -> None:
    """Compile or load the parts that are compiled apart, each before those that call it."""
    known = KnownCurve(curves.known.shapes, curves.known.spans[0], 0.0, 0.0)
    scale, found = Scale(True, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0), curves.cache.candidates
    link(infer, found, curves.digests.own[0, 0], known, scale, curves.cache.prior, 0.0)
    link(digest_population, curves)
    link(pool_arms, curves, 0)
    link(summarise_arm, curves, 0, 0)
    link(write_means, curves, np.zeros((1, 1, 1)))
    link(break_even, found, known, IndexInputs(0.0, 0.0, 0.0, 0.0, 0.0, True))


def _link_parts(state: s.ForesightState) -> None:
    offer = np.ones(1, bool), np.zeros(1)
    _link_curves(state.fitted.curves)
    link(counting.digest_all, state.fitted)
    link(counting.count_in_turn, state, 0)
    link(value_arms, state, 0, *offer, 0, 0)
    link(scoring.refresh, state, 0, 0, 0.0, 0)
    link(explain_offer, state, scoring.Offer(0, 0, *offer), 0.0, 0, np.zeros((1, 5), np.float32))
    link(scoring.score_offer, state, scoring.Offer(0, 0, *offer), offer[1])
