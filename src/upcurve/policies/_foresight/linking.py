"""The parts of Foresight that are compiled apart, and the arguments that each one takes."""

from collections.abc import Iterator

import numpy as np

from upcurve._compile.separate_compilation import Example, link_together
from upcurve._model.online import case_updates, regression, tastes
from upcurve._model.online.case_columns import encode_row
from upcurve._model.online.case_model import OUTCOME
from upcurve._model.online.curve_means import summarise_arm
from upcurve._model.online.forecast import forecast
from upcurve._model.online.leaving import settle_held
from upcurve._model.online.pooling import pool_arms
from upcurve._model.online.posterior import KnownCurve, infer
from upcurve._model.online.scale import Scale
from upcurve.policies._foresight import outcomes, schedule, scoring
from upcurve.policies._foresight.index import IndexInputs, break_even
from upcurve.policies._foresight.state import ForesightState
from upcurve.policies._foresight.valuation import value_arms


def link_parts(state: ForesightState) -> None:
    """Compile or load those that this state can need."""
    link_together([*_of_curves(state), *_of_schedule(state), *_of_regressions(state)])


def _of_curves(state: ForesightState) -> Iterator[Example]:
    model, found = state.model, state.model.cache.candidates
    known = KnownCurve(model.known.shapes, model.known.spans[0], 0.0, 0.0)
    scale = Scale(True, 1.0, 0.0, 1.0, 0.0, 1.0)
    yield infer, found, model.fitted.own[0, 0], known, scale, model.cache.prior, 0.0
    yield pool_arms, model, 0
    yield summarise_arm, model, 0, 0
    yield break_even, found, known, IndexInputs(0.0, 0.0, 0.0, 0.0, 0.0, True)
    yield scoring.refresh, state, 0, 0, 0.0, 0


def _of_schedule(state: ForesightState) -> Iterator[Example]:
    numbers = state.cache.values
    yield schedule.learn_laid, state
    if not state.model.binary:
        yield outcomes.screen_laid, state
    yield schedule.digest_all, state
    yield schedule.digest_one, state.model, 0, 0
    yield scoring.score_laid, state, scoring.Offer(0, 0, np.ones(1, bool), numbers), numbers


def _of_regressions(state: ForesightState) -> Iterator[Example]:
    cases, own, numbers = state.cases, state.own, state.cache.values
    fitted, design, work = cases.fitted, cases.cache.design, cases.cache.taste_work
    features, offer = fitted.encoder.fitted.feature, (np.ones(1, bool), numbers)
    if len(cases.cache.row):
        yield encode_row, fitted.encoder, design, cases.cache.row, True
    if len(own):
        yield tastes.factorise, fitted.tastes, work, own
        yield tastes.taste, fitted.tastes, work, own, 0, 0
        yield tastes.absorb_taste, fitted.tastes, work, own, 0, 0, 0.0, 0.0, True
    held = fitted.leavers, fitted.held, fitted.held_columns
    yield settle_held, fitted.leaving, design, features, *held, 0, True
    yield case_updates.start_regression, cases
    yield regression.reset, fitted.outcome, 0, 0.0, 0.0, 0.0
    yield forecast, fitted.outcome, design, *offer, fitted.priors, cases.cache.forecasts[OUTCOME]
    yield value_arms, cases, own, 0, *offer, state.fitted.availability, 0, 0, numbers
    yield case_updates.hear_early_outcomes, cases, 0, 0
    yield case_updates.hear_outcome, cases, own
    yield regression.update, fitted.outcome, design, features
