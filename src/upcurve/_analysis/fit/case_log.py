"""A table read as a log of cases: who had each one, in what order, and how it went."""

import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from upcurve._analysis.fit import outcomes as o
from upcurve._analysis.fit.exports import is_export, settled_outcomes, without_cancelled
from upcurve._analysis.fit.questions import ask_if_unclear
from upcurve._analysis.fit.roles import PriorExperience, Roles
from upcurve._analysis.fit.survival import FollowUp, within_window
from upcurve._analysis.fit.timeline import Calendar, read_calendar, sort_cases, unsorted_dates
from upcurve._arrays import Floats, Integers
from upcurve._descriptions import counted
from upcurve._errors import InputError, option
from upcurve._limits import (
    MAX_ADJUSTED_CATEGORIES,
    MAX_FITTED_ARMS,
    MAX_FITTED_GROUPS,
    MAX_HORIZON,
    MAX_MAGNITUDE,
)
from upcurve._model.families import BERNOULLI, COUNTS, FAMILIES, GAUSSIAN, Family, guess_family
from upcurve._model.sampled.case_mix import Covariate
from upcurve._model.sampled.groups import Groups
from upcurve._tables import Names, Table
from upcurve._tables.cells import as_list, header_key, listed, name_key, shown


@dataclass(frozen=True)
class CaseLog:
    """The arrays hold one entry a case, oldest first."""

    label: str
    roles: Roles
    family: Family
    lower_is_better: bool
    names: list[str | int]
    rows: Integers
    """Row numbers in the user's table."""
    arm: Integers
    experience: Floats
    outcome: Floats
    """NaN while pending."""
    adjust_for: list[Covariate]
    recent: NDArray[np.bool_] | None
    """The log's last tenth; None if the rows are grouped by arm and so do not show it."""
    notes: list[str]
    unsorted_dates: str | None
    """Without an order column: a column of dates, if the rows follow none."""
    successes: list[str]
    """The values that the user named as counting 1."""
    calendar: Calendar | None
    segments: Names | None
    matures: float | None
    """The days after which an outcome is complete. Younger cases are pending."""
    follow_up: FollowUp | None = None
    groups: Groups | None = None
    group_names: Sequence[str | int] = ()

    @property
    def arm_column(self) -> Covariate:
        return Covariate(str(self.roles.arm), self.arm, self.names)

    @property
    def time(self) -> Floats | None:
        return None if self.calendar is None else self.calendar.time

    @property
    def dated(self) -> bool:
        return self.calendar is not None and self.calendar.dated

    @property
    def segment(self) -> Integers | None:
        return None if self.segments is None else self.segments.codes

    @property
    def segment_count(self) -> int:
        return 1 if self.segments is None else len(self.segments.labels)

    @property
    def case_type(self) -> Covariate | None:
        key = header_key(self.roles.case_type)
        named = [column for column in self.adjust_for if header_key(column.name) == key]
        return None if self.roles.case_type is None else named[0]

    @property
    def case_mix(self) -> list[Covariate]:
        """The adjusted columns but for the date, which the calendar stands for."""
        date = None if self.calendar is None else header_key(self.calendar.column)
        return [c for c in self.adjust_for if c.labels is not None or header_key(c.name) != date]

    @property
    def repeats(self) -> bool:
        """Whether many of an arm's cases share an experience, as customers' exposures do."""
        return self.segments is not None or bool(
            self.pace() @ self.cases_by_arm() < len(self.arm) / 2
        )

    def pace(self) -> Floats:
        """The experience that one more case adds to each arm, or to its average segment."""
        if self.segment is not None:
            pairs = np.unique(self.segment * len(self.names) + self.arm)
            return 1 / np.bincount(pairs % len(self.names))
        first = np.full(len(self.names), np.inf)
        np.minimum.at(first, self.arm, self.experience)
        rate = (self.experience_now() - first) / self.cases_by_arm()
        return np.where(rate < 0.5, rate, 1.0)

    def cases_by_arm(self) -> Integers:
        return np.bincount(self.arm, minlength=len(self.names))

    def experience_now(self) -> Floats:
        """Each arm's experience at its next case; with segments, that of its average segment."""
        if self.segment is not None:
            pairs, pair = np.unique(self.segment * len(self.names) + self.arm, return_inverse=True)
            reached = np.zeros(len(pairs))
            np.maximum.at(reached, pair, self.experience + 1)
            arm = pairs % len(self.names)
            return np.asarray((np.bincount(arm, reached) / np.bincount(arm)).round())
        last = np.zeros(len(self.names))
        np.maximum.at(last, self.arm, self.experience)
        return last + 1

    def position(self, name: object, given_as: str) -> int:
        return _position(self.names, name, given_as)


def read_log(
    table: Table,
    roles: Roles,
    words: o.Words,
    family: str | None,
    lower_is_better: bool,
    matures: float | None = None,
    asks: bool = True,
) -> CaseLog:
    table = without_cancelled(table) if is_export(table) else table
    for column in (roles.arm, roles.segment, roles.group):
        table = table if column is None else table.drop_blank(column)
    is_timed = bool(roles.follow_up or roles.outcome_at)
    if roles.outcome == roles.outcome_at:
        outcome = 1.0 * ~np.isnan(table.order(roles.outcome, blanks=True))
    else:
        outcome = o.read_outcomes(table, roles.outcome, words)
    if is_export(table) and header_key(roles.outcome) == "outcome" and not is_timed:
        outcome = settled_outcomes(table, outcome)
    if roles.arm is None and not is_timed:
        table, outcome = _attempts(table, roles.outcome, outcome)
    totals = o.read_totals(table, roles, outcome)
    if totals is not None:
        filled = totals.cases > 0
        table, outcome = table.take(filled), totals.events[filled]
        totals = totals._replace(cases=totals.cases[filled], events=outcome)
        family = (COUNTS if totals.are_counts else BERNOULLI).name
    names, arm = _arms(table, roles.arm)
    segments = None if roles.segment is None else table.names(roles.segment)
    group = arm
    if segments is not None:
        group = np.unique(segments.codes * len(names) + arm, return_inverse=True)[1]
    order = np.arange(len(table))
    rank = order if roles.order is None else table.ranks([roles.order, *roles.then_by])
    calendar, follow_up = read_calendar(table, roles, arm, rank), None
    if is_timed:
        follow_up = o.read_follow_up(table, roles, outcome, calendar, matures)
        family, matures = BERNOULLI.name, follow_up.window
    elif matures is not None:
        outcome = _matured(table, outcome, calendar, matures)
    if words.grades is not None:
        family = family or GAUSSIAN.name
    if asks and family is None:
        ask_if_unclear(table, roles, outcome, arm, calendar)
    chosen = _family(table, roles.outcome, outcome.clip(max=1) if totals else outcome, family)
    columns = [_covariate(table, name, roles.is_category(name)) for name in roles.adjusted]
    stated = None if roles.experience is None else _experience(table, roles.experience, False)

    if roles.order is not None:
        contents = [outcome, *(column.values for column in columns), arm]
        contents += [] if stated is None else [stated]
        order = sort_cases(table, roles, rank, group, contents)
    if totals is None:
        outcome = outcome[order]
    else:
        order, outcome = totals._replace(events=outcome).spread(order)
    if stated is None:
        experience = earlier_cases(group[order])
        experience += _prior_experience(table, roles.prior_experience, names, arm)[arm[order]]
    else:
        experience = stated[order] + (earlier_cases(order) if totals else 0)
    arm, rank = arm[order], rank[order]
    grouped = roles.order is None and 1 < len(names) == 1 + np.count_nonzero(np.diff(arm))
    log = CaseLog(
        table.label,
        roles,
        chosen,
        lower_is_better,
        names,
        table.rows[order],
        arm,
        experience,
        outcome,
        [column.take(order) for column in columns],
        recent=None if grouped else rank >= rank[len(rank) * 9 // 10],
        notes=table.notes,
        unsorted_dates=unsorted_dates(table, group) if roles.order is None else None,
        successes=[] if words.success is None else list(map(str, as_list(words.success))),
        calendar=calendar and calendar._replace(time=calendar.time[order]),
        segments=None if segments is None else Names(segments.codes[order], segments.labels),
        matures=matures,
        follow_up=follow_up and follow_up.take(order),
    )
    if roles.group is not None:
        _note_lookalikes(table, roles.group, groups := table.names(roles.group))
        log = _with_groups(log, groups, order)
    if log.follow_up is None:
        return log
    others = [*log.case_mix, Covariate("experience", np.log1p(experience))]
    return replace(log, outcome=within_window(log.follow_up, log.arm_column, others))


def _with_groups(log: CaseLog, found: Names, order: Integers) -> CaseLog:
    names, code = _sorted(found)
    code, of_arm, problem = code[order], np.zeros(len(log.names), np.int64), None
    if len(names) > MAX_FITTED_GROUPS:
        problem = f"has {len(names):,} groups, and the limit is {MAX_FITTED_GROUPS}"
    elif len(np.unique(code * len(log.names) + log.arm)) == len(names):
        problem = "has one arm in each group, so their practice cannot be told apart"
    elif log.recent is None:
        problem = f"needs the cases in the order of time; name a date with {option('order')}"
    if problem:
        raise InputError(f"{log.label}: the column {log.roles.group!r} {problem}.", field="group")
    of_arm[log.arm], counts = code, np.bincount(code).astype(np.float64)
    groups = Groups(code, earlier_cases(code), counts, of_arm, float(np.median(counts[code])))
    return replace(log, groups=groups, group_names=names)


def _attempts(table: Table, column: str, outcome: Floats) -> tuple[Table, Floats]:
    """In one learner's logbook, a procedure's column is blank for the cases that had none.

    Pending cases gather at one end of a log, and these blanks run all through it.
    """
    is_blank = np.isnan(outcome)
    halves = np.array_split(is_blank, 2) if len(outcome) >= 20 else [np.zeros(1)]
    if min(half.mean() for half in halves) < 0.25 or len(np.unique(outcome[~is_blank])) < 2:
        return table, outcome
    table.note(
        f"{column!r} is blank in {counted(int(is_blank.sum()), 'row')} all through the log. They "
        "were taken for cases with no attempt, which give no experience.",
        warn=True,
    )
    return table.take(~is_blank), outcome[~is_blank]


def _arms(table: Table, column: str | None) -> tuple[list[str | int], Integers]:
    if column is None:
        return ["all"], np.zeros(len(table), dtype=np.int64)
    found = table.names(column)
    if len(found.labels) > MAX_FITTED_ARMS:
        raise InputError(
            f"{table.label}: the column {column!r} holds {len(found.labels):,} different names, "
            f"and the limit is {MAX_FITTED_ARMS:,} arms. Is it the column of who had each case?"
        )
    _note_lookalikes(table, column, found)
    return _sorted(found)


def _matured(table: Table, outcome: Floats, calendar: Calendar | None, days: float) -> Floats:
    """Outcomes that are known early are not a fair sample, so young cases count as pending."""
    days, time = o.checked_days(days), o.days_of(calendar)
    young = time > time.max() - days
    if np.isnan(outcome[~young]).all():
        raise InputError(
            f"{table.label}: no case with an outcome is {days:g} days older than the log's last "
            "date, so none has matured."
        )
    table.note(
        f"An outcome is complete after {days:g} days, counted to the log's last date. That leaves "
        f"{counted(int(young.sum()), 'younger case')} pending, and sets aside "
        f"{counted(int((young & ~np.isnan(outcome)).sum()), 'early outcome')}."
    )
    return np.where(young, np.nan, outcome)


def _sorted(found: Names) -> tuple[list[str | int], Integers]:
    """The labels in natural order (2 before 10), so that the order of the rows plays no part."""

    def key(code: int) -> list[tuple[int, str]]:
        parts = re.split(r"([0-9]+)", name_key(found.labels[code]))
        return [(len(part) if index % 2 else 0, part) for index, part in enumerate(parts)]

    order = sorted(range(len(found.labels)), key=key)
    recode = np.append(np.argsort(order), -1).astype(np.int64)
    return [found.labels[code] for code in order], recode[found.codes]


def _note_lookalikes(table: Table, column: str, names: Names) -> None:
    if sets := [" and ".join(map(shown, labels[:5])) for labels in names.lookalikes()]:
        more = f"; and {len(sets) - 8:,} more" if len(sets) > 8 else ""
        table.note(
            f"Column {column!r}: these look alike but were kept apart: {'; '.join(sets[:8])}"
            f"{more}. If they are the same, spell them the same.",
            warn=True,
        )


def _position(names: Sequence[str | int], name: object, given_as: str) -> int:
    keys = [name_key(known) for known in names]
    if name_key(name) not in keys:
        raise InputError(
            f"{name!r}, given as {given_as}, is not in the log. Its arms are {listed(names, 20)}."
        )
    return keys.index(name_key(name))


def _family(table: Table, column: str, outcome: Floats, name: str | None) -> Family:
    pending = np.isnan(outcome)
    if pending.all():
        raise InputError(f"{table.label}: the column {column!r} has no outcome yet, only blanks.")
    table.require(
        column, pending | (np.abs(outcome) <= MAX_MAGNITUDE), f"the limit is ±{MAX_MAGNITUDE:g}"
    )
    if name is None:
        return guess_family(outcome[~pending])
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"There is no family {name!r}. Choose from {listed(FAMILIES)}.")
    family = FAMILIES[name]
    if family is BERNOULLI:
        table.require(column, pending | np.isin(outcome, (0, 1)), "a bernoulli outcome is 0 or 1")
    elif family is not GAUSSIAN:
        table.require(column, pending | (outcome >= 0), f"{name} outcomes are never negative")
    return family


def _covariate(table: Table, name: str, is_category: bool) -> Covariate:
    found = table.names(name) if is_category else table.covariate(name)
    if not isinstance(found, Names):
        table.require(name, ~(np.abs(found) > MAX_MAGNITUDE), f"the limit is ±{MAX_MAGNITUDE:g}")
        return Covariate(name, found)
    if len(found.labels) > MAX_ADJUSTED_CATEGORIES:
        raise InputError(
            f"{table.label}: cannot adjust for {name!r}, which has {len(found.labels):,} "
            f"categories; the limit is {MAX_ADJUSTED_CATEGORIES}. Group them into fewer."
        )
    _note_lookalikes(table, name, found)
    labels, codes = _sorted(found)
    return Covariate(name, codes, labels)


def _experience(table: Table, column: str, blank: bool) -> Floats:
    values = table.numbers(column, blank=blank)
    table.require(
        column,
        ~((values < 0) | (values > MAX_HORIZON)),
        f"experience is a number of earlier cases, from 0 to {MAX_HORIZON:,}",
    )
    return values


def earlier_cases(arm: Integers) -> Floats:
    order = np.argsort(arm, kind="stable")
    earlier = np.empty(len(arm))
    earlier[order] = np.arange(len(arm)) - np.searchsorted(arm[order], arm[order])
    return earlier


def _prior_experience(
    table: Table, given: PriorExperience, names: list[str | int], arm: Integers
) -> Floats:
    prior = np.zeros(len(names))
    if isinstance(given, str):
        values = _experience(table, given, blank=True)
        filled = np.flatnonzero(~np.isnan(values))
        stating, first = np.unique(arm[filled], return_index=True)
        prior[stating] = values[filled[first]]
        table.require(
            given,
            np.isnan(values) | (values == prior[arm]),
            "prior experience is one number for each arm, and an earlier row gives another. "
            f"For a running count, use {option('experience')}",
        )
    elif isinstance(given, Mapping):
        for name, value in given.items():
            if not isinstance(value, numbers.Real) or not 0 <= float(value) <= MAX_HORIZON:
                raise InputError(
                    f"The prior experience of {name!r} is {value!r}; "
                    f"it must be a number of cases from 0 to {MAX_HORIZON:,}."
                )
            prior[_position(names, name, "an arm with prior experience")] = value
    elif given is not None:
        raise InputError(
            f"prior_experience is {given!r}; give a column's name or a mapping from arm to cases."
        )
    return prior
