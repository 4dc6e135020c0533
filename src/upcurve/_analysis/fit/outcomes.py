"""What each row of a log says happened: one outcome, a total of many, or a time to an event."""

import math
import numbers
import re
from typing import NamedTuple

import numpy as np

from upcurve._analysis.fit.questions import runs_to_closing_date
from upcurve._analysis.fit.roles import Roles
from upcurve._analysis.fit.survival import FollowUp
from upcurve._analysis.fit.timeline import DAY, Calendar
from upcurve._arrays import Floats, Integers
from upcurve._descriptions import counted
from upcurve._errors import InputError, option
from upcurve._limits import MAX_TOTALLED_CASES
from upcurve._tables import Table
from upcurve._tables.cells import NO_VALUE, as_list, listed
from upcurve._tables.words import word_key

EVERY_OTHER_WORD = "*"
# Exposure is cut into units, of which the usual row has at least this many.
_UNITS_IN_A_ROW = 5
_MOST_GRADES = 12
_RATE_WORDS = {"rate", "pct", "percent", "percentage", "%"}
_DAYS_IN = {"weeks": 7, "months": 365.25 / 12, "years": 365.25}
_SURELY_REACHED = 0.97


class Words(NamedTuple):
    """What the user says that the outcome's words mean."""

    success: object = None
    failure: object = None
    pending: object = None
    grades: object = None


class Totals(NamedTuple):
    """By row."""

    cases: Integers
    events: Floats
    are_counts: bool

    def spread(self, order: Integers) -> tuple[Integers, Floats]:
        """Each case's row and outcome, with the rows in this order. Within a row it is random."""
        cases, events, random = self.cases[order], self.events[order], np.random.default_rng(0)
        row, starts = np.repeat(np.arange(len(order)), cases), np.cumsum(cases) - cases
        if self.are_counts:
            of_event = np.repeat(np.arange(len(order)), np.nan_to_num(events).astype(np.int64))
            places = starts[of_event] + random.integers(cases[of_event])
            outcome = np.bincount(places, minlength=len(row))
        else:
            shuffled = np.argsort(row + random.random(len(row)), kind="stable")
            outcome = 1 * (shuffled - starts[row] < events[row])
        return order[row], np.where(np.isnan(events[row]), np.nan, outcome)


def read_outcomes(table: Table, column: str, words: Words) -> Floats:
    """NaN while pending."""
    outcomes, known = np.full(len(table), np.nan), np.arange(len(table))
    if words.pending is not None:
        waiting = set(map(word_key, as_list(words.pending)))
        names = table.names(column)
        is_waiting = np.array([*(word_key(label) in waiting for label in names.labels), False])
        known = known[~is_waiting[names.codes]]
        table = table.take(known)
    if words.grades is not None:
        outcomes[known] = _grades(table, column, words)
    else:
        if words.success is not None:
            _require_meanings(table, column, words)
        try:
            outcomes[known] = table.outcomes(column, success=words.success, failure=words.failure)
        except InputError as error:
            if words.success is not None or len(labels := table.names(column).labels) < 2:
                raise
            hint = ""
            if table.holds_dates(column, blanks=True):
                hint = f" If they say when a yes came, use {option('outcome_at')}."
            elif 2 < len(labels) <= _MOST_GRADES:
                hint = (
                    f" If they are ordered grades, list them worst first with {option('grades')}."
                )
            raise InputError(f"{error}{hint}", field=error.field) from None
    return outcomes


def _grades(table: Table, column: str, words: Words) -> Floats:
    grades = words.grades.split(",") if isinstance(words.grades, str) else as_list(words.grades)
    scores = {word_key(grade): float(place) for place, grade in enumerate(grades)}
    if len(scores) < max(len(grades), 2) or words.success is not None:
        raise InputError(
            f"{option('grades')} takes two or more different grades, worst first, in place of "
            f"{option('success')}.",
            field="grades",
        )
    names = table.names(column)
    keys = [*map(word_key, names.labels), ""]
    is_known = np.array([key in scores or key in NO_VALUE for key in keys])[names.codes]
    advice = f"Name a word for no result yet with {option('pending')}"
    table.require(column, is_known, f"the grades are {listed(grades, 20)}. {advice}", "grades")
    table.note(
        f"The grades of {column!r} are scored in equal steps, from 0 for {grades[0]!r} to "
        f"{len(grades) - 1} for {grades[-1]!r}. A level is the mean score."
    )
    return np.array([scores.get(key, np.nan) for key in keys])[names.codes]


def _require_meanings(table: Table, column: str, words: Words) -> None:
    failures = [] if words.failure is None else as_list(words.failure)
    told = {*map(word_key, [*as_list(words.success), *failures]), *NO_VALUE}
    labels = table.names(column).labels
    others = [label for label in labels if word_key(label) not in told]
    has_success = not set(map(word_key, as_list(words.success))).isdisjoint(map(word_key, labels))
    if has_success and len(others) > (not failures) and EVERY_OTHER_WORD not in failures:
        raise InputError(
            f"{table.label}: what {'do' if others[1:] else 'does'} {listed(others, 20)} in the "
            f"column {column!r} mean? Name each word for a failure with {option('failure')}, or "
            f"{EVERY_OTHER_WORD!r} for all, and each word for no result yet with "
            f"{option('pending')}.",
            field="failure",
        )


def read_totals(table: Table, roles: Roles, outcome: Floats) -> Totals | None:
    column = roles.out_of or roles.exposure
    if column is None:
        return None
    sizes, is_blank = table.numbers(column, blank=True), np.isnan(outcome)
    table.require(column, (sizes >= 0) | (np.isnan(sizes) & is_blank), "it must be 0 or more")
    sizes, is_whole = np.nan_to_num(sizes), is_blank | (outcome == outcome.round())
    table.require(roles.outcome, ~(outcome < 0), "it must be 0 or more")
    if roles.exposure is not None:
        table.require(roles.outcome, is_whole, "it must be a number of events")
        table.require(column, (sizes > 0) | ~(outcome > 0), "events need some exposure")
        sizes = _in_units(table, column, sizes)
    else:
        table.require(column, sizes == sizes.round(), "it must be a number of cases")
        if not is_whole.all():
            outcome = _counts_from_rates(table, roles.outcome, outcome, sizes)
        elif _words(roles.outcome) & _RATE_WORDS and 1 < np.nanmax(outcome) <= 100:
            raise InputError(
                f"{table.label}: does {roles.outcome!r} hold percentages or numbers of cases? "
                "Write percentages with a % sign, or give counts another heading.",
                field="outcome",
            )
        table.require(roles.outcome, ~(outcome > sizes), f"that is more than {column!r}")
    if not 0 < max(sizes.sum(), np.nansum(outcome)) <= MAX_TOTALLED_CASES:
        raise InputError(
            f"{table.label}: the rows add up to {max(sizes.sum(), np.nansum(outcome)):,.0f} cases "
            f"or events, and there must be from 1 to {MAX_TOTALLED_CASES:,}. Keep a recent part "
            f"with {option('where')}."
        )
    table.note(f"The rows are totals of {counted(int(sizes.sum()), 'case')}.")
    return Totals(sizes.astype(np.int64), outcome, roles.exposure is not None)


def _words(heading: str) -> set[str]:
    return set(re.findall(r"[a-z]+|%", heading.lower()))


def _counts_from_rates(table: Table, column: str, rates: Floats, sizes: Floats) -> Floats:
    """Rates up to 1 may be small percentages. Only then are they whole cases in a hundred."""
    known = (rates > 0) & (sizes > 0)
    step = next((10.0**-n for n in range(9) if (rates.round(n) == rates)[known].all()), 1e-9)
    cases = rates[known] * sizes[known] / 100
    slack = step * sizes[known] / 100
    # The chance that rates out of 1 would all come so near to whole cases.
    by_luck = np.prod(slack.clip(max=1))
    is_small = by_luck < 0.001 and (np.abs(cases - cases.round()) <= slack / 2 + 1e-9).all()
    scale = 100 if is_small or np.nanmax(rates) > 1 else 1
    table.note(
        f"{column!r} was read as a rate out of {scale}.",
        warn=bool(is_small and rates[known].max() <= 1),
    )
    return np.asarray((rates / scale * sizes).round())


def _in_units(table: Table, column: str, sizes: Floats) -> Floats:
    usual = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    unit = 10.0 ** math.floor(math.log10(usual / _UNITS_IN_A_ROW))
    table.note(
        f"A case is {unit:g} of {column!r}, so levels are events for each {unit:g}.", warn=unit != 1
    )
    return np.where(sizes > 0, (sizes / unit).round().clip(1), 0)


def read_follow_up(
    table: Table, roles: Roles, outcome: Floats, calendar: Calendar | None, window: float | None
) -> FollowUp:
    column = roles.follow_up or str(roles.outcome_at)
    table.require(
        roles.outcome,
        ~(outcome * (1 - outcome) != 0) | np.isnan(outcome),
        "with a time to an event, it says whether that happened",
    )
    if roles.follow_up is not None and not table.holds_dates(column, blanks=True):
        days = np.where(np.isnan(outcome), np.nan, table.numbers(column, blank=True))
        if units := [it for it in _DAYS_IN if {it, it[:-1]} & _words(column)]:
            table.note(f"{column!r} was read as {units[0]}, by its heading.", warn=True)
            days *= _DAYS_IN[units[0]]
    else:
        starts = days_of(calendar)
        ends = table.order(column, blanks=True) / (DAY if calendar and calendar.dated else 1)
        if roles.follow_up is None:
            is_dated = ~np.isnan(ends) | (outcome != 1)
            table.require(column, is_dated, f"each yes in {roles.outcome!r} needs its date")
            # Follow-up may be cut at any date that the log surely reaches. The very last could be
            # a slip, which would make everyone look followed for far longer.
            dated = np.append(ends[outcome == 1], starts.min())
            last = max(starts.max(), np.quantile(dated, _SURELY_REACHED, method="lower"))
            outcome = 1.0 * ((outcome == 1) & (np.floor(ends) <= last))
            ends = np.where(outcome == 1, ends, last)
            table.note(
                f"Cases count as followed until {last - starts.max():,.0f} days after the last one."
            )
        # A date alone, on the case's own day, is no earlier than the case.
        days = np.where(np.isnan(outcome), np.nan, ends - starts)
        days[(days < 0) & (ends == np.floor(starts))] = 0
    table.require(column, ~(days < 0), "it cannot be before the case")
    table.require(
        column,
        np.isnan(outcome) | ~np.isnan(days),
        "a case with an outcome needs its follow-up. If the column is filled in only when the "
        f"event has happened, name it with {option('outcome_at')} instead",
    )
    if calendar and runs_to_closing_date(days, outcome, calendar.time, 1):
        raise InputError(
            f"{table.label}: the cases with a yes in {roles.outcome!r} were followed to the log's "
            "end, so that looks like the absence of an event. Name the event itself, such as a "
            f"death, with {option('success')}, and give {option('lower_is_better', True)}.",
            field="success",
        )
    happened, window = (outcome == 1) & ~np.isnan(days), _window(days, outcome, window)
    if not (happened & (days <= window)).any() or window > np.nanmax(days):
        cause = (
            "was followed for"
            if happened.any() and window > np.nanmax(days)
            else "had the event within"
        )
        raise InputError(
            f"{table.label}: no case {cause} {window:g} days. Choose another length of time with "
            f"{option('matures')}.",
            field="matures",
        )
    short = int(np.count_nonzero(~happened & (days < window)))
    table.note(
        f"A level is the chance of {roles.outcome!r} within {window:g} days, which "
        f"{option('matures')} sets. {counted(short, 'case')} were followed for less without it. "
        "Together they count for as much as their follow-up shows, and the rest are pending."
    )
    return FollowUp(days, happened, window)


def _window(days: Floats, outcome: Floats, given: float | None) -> float:
    """By default, the time for which half of those without the event were followed."""
    if given is not None:
        return checked_days(given)
    followed = days[(outcome == 0) & ~np.isnan(days)]
    followed = followed if len(followed) else np.nan_to_num(days)
    return float(np.quantile(followed, 0.5, method="lower"))


def checked_days(days: object) -> float:
    if (
        isinstance(days, bool)
        or not isinstance(days, numbers.Real)
        or not 0 <= float(days) < np.inf
    ):
        raise InputError(f"matures is {days!r}; it must be a number of days, 0 or more.")
    return float(days)


def days_of(calendar: Calendar | None) -> Floats:
    if calendar is None or not calendar.in_days:
        raise InputError(
            f"To tell how old each case is, name a column of dates with {option('order')}.",
            field="order",
        )
    return calendar.time
