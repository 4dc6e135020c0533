"""What moves an outcome besides practice: the case, the calendar, drift and the segment's tastes.

There are three regressions: of the outcome, of the size of an amount that is mostly 0, and of
leaving. They are filters, so all that they learn is `fitted`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.by_reference import by_reference
from upcurve._model.families import BERNOULLI, COUNTS, DURATIONS, Family
from upcurve._model.online.early_outcomes import EarlyOutcomes, new_early_outcomes
from upcurve._model.online.features import Encoder, capacity_of, new_encoder
from upcurve._model.online.forecast import Forecast
from upcurve._model.online.gauge import Gauge, new_gauge
from upcurve._model.online.records import Heard, Record, Records
from upcurve._model.online.regression import Design, Regression, new_design, new_regression
from upcurve._model.online.tastes import Tastes, TasteWork, new_tastes
from upcurve._model.priors import TUNING

# The rows of `Scratch.forecasts`.
OUTCOME, SIZE, LEAVING = range(3)
# Columns past this many, or past what the features are likely to need, are taken as independent.
_MOST_JOINT_COLUMNS, _USUAL_LABELS = 136, 10


class Status(Record):
    binary: bool
    durations: bool
    sign: float
    is_on: bool
    """False where the curves are wholly known, and nothing else was asked for."""
    is_ready: bool
    """Whether the outcome's regression has its link."""
    adjusts: bool
    """Whether cases differ in a way that the curves do not see."""
    direction: float
    """The sign of amounts that are mostly 0, or 0 until there is one."""
    rows: float
    usual_effect: float
    effect_variance: float
    cases: float
    provisional: float
    """The cases that have had a value, and those whose value is provisional."""
    recently_provisional: float
    """The most that were, less the cases since."""
    replaced: float
    bias: float
    """By how many standard deviations final outcomes exceed the values that they replace."""
    change: float
    """By how many they differ, either way."""
    timed: float
    usual_lag: float
    lag_variance: float
    lateness: float
    """The covariance of outcomes with how far out of turn they come, over so many."""
    sorted_until: float
    """Until there are so many cases, the regression of leaving has heard leavers out of turn."""
    is_biased: bool
    """Whether lateness, or provisional values, have lately misled the regressions."""
    withdrawn_seen: float
    withdrawn_arm: int
    withdrawn_pull: int
    withdrawn_was_final: bool
    """These four describe the outcome that was just taken back; the arm is −1 if none was."""


class Leavers(Record):
    count: float
    stays: float
    """The outcomes before anyone left."""
    is_held: bool
    """Whether the latest outcome waits to hear if its person left."""
    takes_back_a_leaver: bool
    returns: float
    """The departures after which the same segment had another case."""
    are_one_segment: bool
    """Whether all cases are one named segment's."""
    absences: float
    """Its departures since its last case. A pooled segment has these as its last own number."""


class Usual(Record):
    """The cases of one type that an arm has had."""

    cases: float
    effect: float


class Sizes(Record):
    """How far an arm's amounts exceed what a log-normal distribution would give."""

    count: float
    excess: float


@by_reference
class Learned(NamedTuple):
    outcome: Regression
    size: Regression
    leaving: Regression
    encoder: Encoder
    gauge: Gauge
    tastes: Tastes
    early: EarlyOutcomes
    status: Records
    leavers: Records
    departures: Floats
    """Each arm's counts of those who stayed, and who left."""
    held: Records
    held_columns: Floats
    """These two are the latest outcome, as evidence of leaving."""
    usual: Records
    usual_columns: Floats
    sizes: Records
    priors: Floats
    """Each arm's prior curve at the bank's knots, in the regression's units; or no rows."""


@by_reference
class Scratch(NamedTuple):
    design: Design
    heard: Records
    features: Floats
    """The named features of the case in hand."""
    row: Floats
    forecasts: Records
    taste_work: TasteWork
    taste_variances: Floats


@by_reference
class CaseModel(NamedTuple):
    fitted: Learned
    cache: Scratch
    prior_means: Floats
    """`Learned.priors` in the outcome's units."""


def new_case_model(
    family: Family,
    sign: float,
    shape: tuple[int, int],
    feature_kinds: Sequence[str],
    pooled: bool,
    is_segment: bool,
    prior_means: Floats,
) -> tuple[CaseModel, Floats]:
    """`shape` is case types by arms. Also return the numbers of a new segment."""
    types, arms = shape
    kinds = [*feature_kinds, *["category"] * (types > 1)]
    encoder, binary = new_encoder(kinds), family is BERNOULLI
    columns = capacity_of(encoder) - 1
    likely = len(feature_kinds) + _USUAL_LABELS * feature_kinds.count("category")
    joint = min(columns, likely + 2 + types * (types > 1), _MOST_JOINT_COLUMNS)
    few = min(joint, 2 * _USUAL_LABELS)
    status, design = Status.zeros(1), new_design(arms, columns)
    status["binary"], status["durations"], status["sign"] = binary, family is DURATIONS, sign
    status["adjusts"] = bool(feature_kinds)
    status["is_on"], status["withdrawn_arm"] = True, -1
    tastes, taste_work, own = new_tastes(arms * pooled)
    own, leavers = np.zeros(len(own) + pooled), Leavers.zeros(1)
    leavers["are_one_segment"] = is_segment
    mostly_zero = TUNING.mostly_zero_counts if family is COUNTS else TUNING.mostly_zero
    amounts = (0, 0, 0, False) if binary else (arms, columns, few, pooled)
    learned = Learned(
        outcome=new_regression(arms, columns, joint, pooled, TUNING.position_sd, True),
        size=new_regression(*amounts, TUNING.position_sd, False),
        leaving=new_regression(arms, columns, few, pooled, TUNING.leaving_effect_sd, False),
        encoder=encoder,
        gauge=new_gauge(len(feature_kinds), not binary, mostly_zero),
        tastes=tastes,
        early=new_early_outcomes(
            arms, len(feature_kinds), pooled or ((bool(kinds) or not binary) and not is_segment)
        ),
        status=status,
        leavers=leavers,
        departures=np.zeros((arms, 2)),
        held=design.evidence.copy(),
        held_columns=design.columns.copy(),
        usual=Usual.zeros(types, arms),
        usual_columns=design.columns.copy(),
        sizes=Sizes.zeros(amounts[0]),
        priors=np.zeros(prior_means.shape),
    )
    forecasts = Forecast.zeros(3, arms)
    scratch = Scratch(
        design,
        Heard.zeros(1),
        np.zeros(len(feature_kinds)),
        np.zeros(len(kinds)),
        forecasts,
        taste_work,
        np.zeros(arms),
    )
    return CaseModel(learned, scratch, prior_means), own
