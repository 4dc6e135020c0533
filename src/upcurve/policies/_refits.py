"""When the model is fitted again. It follows from the ledger alone, so every process agrees.

Between fits, outcomes are counted only in the order of their cases, and counting stops at the first
pending case. Which outcomes come first then cannot bias anything. Those that are left waiting make
a fit due once they are a share of all, so the work for each case does not grow.
"""

import math

import numpy as np

from upcurve._compile.cache import entry
from upcurve._compile.decorators import kernel
from upcurve._compile.records import Record, Records
from upcurve._compile.separate_compilation import link
from upcurve._model.cases import Cases, Frame, in_use
from upcurve._model.columns import Column, no_columns
from upcurve._model.families import FAMILIES
from upcurve._model.label_slots import Slot, fill
from upcurve._model.late.clock import SCRIPT_SECONDS
from upcurve._model.priors import TUNING
from upcurve._model.tastes import new_tastes, predict_in_turn
from upcurve.policies._base import Setting


class Schedule(Record):
    cursor: int
    """The first case that neither the last fit nor the counting since has taken in."""
    events: int
    """Cases and reports since the last fit."""
    reports: int
    uncounted: int
    """Reports that wait for the next fit."""
    is_stale: bool
    """Whether a fit is wanted for another reason."""
    fitted_cases: int
    had_open: bool
    fitted_at: float
    due_at: float
    matures: float
    has_default: bool


def frame_of(setting: Setting, family: str) -> Frame:
    return Frame(
        FAMILIES[family],
        len(setting.arms),
        setting.case_types,
        setting.feature_kinds,
        setting.vectors,
        setting.arm_features,
        pooled=setting.pooled,
        one_segment=setting.segment,
        matures=math.inf if setting.matures is None else setting.matures,
        default=math.nan if setting.default_outcome is None else setting.default_outcome,
    )


def new_schedule(frame: Frame) -> Records:
    schedule = Schedule.zeros(1)
    schedule["matures"], schedule["has_default"] = frame.matures, not math.isnan(frame.default)
    schedule["fitted_at"] = schedule["due_at"] = math.inf
    return schedule


def after_fit(schedule: Records, cases: Cases, now: float, has_open: bool) -> Records:
    new, rows = schedule.copy(), in_use(cases)[0]
    new["cursor"] = new["fitted_cases"] = len(rows)
    new["events"] = new["uncounted"] = new["is_stale"] = 0
    new["had_open"], new["fitted_at"] = has_open, now
    if len(rows):
        soonest = rows["at"][0] + min(schedule["matures"][0], SCRIPT_SECONDS)
        soonest = -math.inf if rows["timed"].any() else soonest
        age = max(now - rows["at"][len(rows) // 2], 0)
        new["due_at"] = max(np.nextafter(now + 3 * TUNING.late_growth * age, math.inf), soonest)
    return new


@kernel
def note_case(schedules: Records, cases: Cases) -> None:
    schedule: Schedule = schedules[0]
    schedule.events += 1
    if schedule.due_at == math.inf:
        schedule.due_at = cases.head[0].at + min(schedule.matures, SCRIPT_SECONDS)


@kernel
def note_report(schedules: Records, place: int, is_final: bool, weight: float) -> None:
    """A correction of what was counted must not wait for others."""
    schedule: Schedule = schedules[0]
    schedule.events += weight > 0
    if weight > 0:
        schedule.reports, schedule.uncounted = schedule.reports + 1, schedule.uncounted + 1
    schedule.is_stale |= weight < 0 and is_final and place < schedule.cursor


@kernel
def is_due(schedules: Records, cases: Cases, at: float) -> bool:
    schedule: Schedule = schedules[0]
    waiting = cases.head[0].count - schedule.cursor
    is_open = (waiting > 0 or schedule.had_open) and (schedule.reports > 0 or schedule.has_default)
    if is_open and at >= schedule.due_at:
        return True
    if schedule.events < schedule.fitted_cases * TUNING.least_growth:
        return False
    return bool(
        schedule.is_stale
        or schedule.uncounted > TUNING.late_growth * (schedule.reports + 20)
        or (is_open and waiting > 2 * TUNING.late_growth * (schedule.fitted_cases + 100))
        or (is_open and at >= schedule.fitted_at + schedule.matures / 2)
    )


def _ask_if_due(schedules: Records, cases: Cases, at: float) -> bool:
    return is_due(schedules, cases, at)


def is_fit_due(schedules: Records, cases: Cases, at: float) -> bool:
    """For Python, by way of the cache of compiled code."""
    return bool(entry(_ask_if_due, schedules, cases, 0.0)(schedules, cases, at))


def link_fit(frame: Frame, cases: Cases, schedule: Records) -> None:
    """Compile what fits need now, so that none waits for the compiler while it holds a lock."""
    is_fit_due(schedule, cases, 0.0)
    one = np.zeros(1, np.int64)
    if frame.feature_kinds or frame.case_types > 1:
        no_columns(Column.zeros(1)).encoded(np.zeros((1, 1)), one, one)
    if "category" in frame.feature_kinds:
        link(fill, Slot.zeros(0), Slot.zeros(0))
    if frame.pooled:
        predict_in_turn(new_tastes(1, 1), 0, np.zeros((0, 4), np.int64), one, np.zeros((4, 1)))


@kernel
def is_full(cases: Cases) -> bool:
    return bool(cases.head[0].count == len(cases.rows))
