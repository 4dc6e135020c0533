"""The order of a log's cases, and their dates."""

import re
from typing import NamedTuple

import numpy as np

from upcurve._analysis.fit.exports import is_export
from upcurve._analysis.fit.roles import Roles
from upcurve._arrays import Floats, Integers
from upcurve._errors import option
from upcurve._tables import Table
from upcurve._tables.cells import header_key

DAY = 86_400.0
_DAY_WORDS = {"date", "day", "days"}
_PERIOD_WORDS = {"week", "month", "quarter", "year"}
# Numbers that are times of about this century: their range, those in a day, and their day 0.
_EPOCHS = (
    ("seconds since 1970", 3e8, 3.5e9, DAY, 0),
    ("seconds since 1582, as SPSS writes them", 1.25e10, 1.57e10, DAY, -141_428),
    ("milliseconds since 1970", 3e11, 3.5e12, 1000 * DAY, 0),
    ("days since 1900, as a spreadsheet counts them", 36_526, 55_000, 1, -25_569),
)
_UNEVEN_SHARE = 0.3
_ROWS_CHECKED_FOR_ORDER = 2000
_MOST_STEPS_BACK = 0.25  # A date of closing follows the order of the cases only roughly.
_MANY_TIES = 0.15  # The share of its arm's cases that the average case is tied with.
_STEPS_TO_SHOW_SORTING = 8


class Calendar(NamedTuple):
    """The column that says when each case was."""

    column: str
    time: Floats
    """Days since 1970 if `dated`; otherwise the column's own numbers."""
    dated: bool
    in_days: bool


def read_calendar(table: Table, roles: Roles, arm: Integers, rank: Integers) -> Calendar | None:
    """Dates, or numbers that the arms share. A count of cases is no calendar."""
    for column in (roles.order, *roles.adjust_for):
        if column is not None and table.holds_dates(column):
            time = table.order(column) / DAY
            # An adjusted date may be the case's own, or one such as a birthday.
            rows = np.lexsort([rank, arm])
            steps = np.diff(time[rows])[np.diff(arm[rows]) == 0]
            if column == roles.order or (steps < 0).sum() < _MOST_STEPS_BACK * (steps != 0).sum():
                return Calendar(column, time, True, True)
    if roles.order is None:
        return None
    words, time = set(re.findall(r"[a-z]+", header_key(roles.order))), table.order(roles.order)
    numbers_rows = len(np.unique(time)) == len(time) and np.ptp(time) < 1.5 * len(time)
    for what, low, high, unit, origin in _EPOCHS:
        if low < time.min() and time.max() < high and np.ptp(time) > unit and not numbers_rows:
            table.note(f"Column {roles.order!r}: read as dates, in {what}.")
            return Calendar(roles.order, time / unit + origin, True, True)
    first, rows = np.full(arm.max() + 1, np.inf), np.lexsort([time, arm])
    np.minimum.at(first, arm, time)
    steps, all_steps = np.diff(time[rows])[np.diff(arm[rows]) == 0], np.diff(np.sort(time))
    # Numbers that count each arm's cases, or all the rows, go up in even steps.
    is_shared = np.ptp(first) > 0 and min(map(_uneven, (steps, all_steps))) > _UNEVEN_SHARE
    # Where all arms start on "day" 1, it may as well be each one's own first day.
    is_named = "date" in words or bool(words & (_DAY_WORDS | _PERIOD_WORDS) and np.ptp(first) > 0)
    if is_shared or is_named:
        cause = "the arms start and go on at different values" if is_shared else "of its heading"
        table.note(
            f"Column {roles.order!r}: read as a calendar that all arms share, because {cause}."
        )
        return Calendar(roles.order, time, False, bool(words & _DAY_WORDS))
    return None


def _uneven(steps: Floats) -> float:
    return float(np.mean(steps != np.median(steps))) if len(steps) else 0.0


def sort_cases(
    table: Table, roles: Roles, rank: Integers, group: Integers, contents: list[Floats | Integers]
) -> Integers:
    """The rows by `rank`, where `group` is whose experience a case adds to.

    Ties get a fixed shuffle of their `contents`, the outcome first, whatever order the file has.
    Only where they are many does it matter, and then a file that is in order keeps its own.
    """
    _, tie, tied = np.unique(group * len(rank) + rank, return_inverse=True, return_counts=True)
    tied_share = np.mean((tied[tie] - 1) / np.bincount(group)[group])
    if roles.experience is None and tied_share > _MANY_TIES:
        direction = _direction_of_rows(rank, group, contents[0])
        advice = (
            f"Name a second column with {option('order', [roles.order, ...])}, such as the time"
        )
        many = f"Many of an arm's cases share a value of {roles.order!r}"
        if direction > 0 and is_export(table):
            return np.argsort(rank, kind="stable")
        if direction:
            rows = "top to bottom" if direction > 0 else "bottom to top"
            table.note(
                f"{many}, and were taken in the order of the rows, {rows}. {advice}, if that is "
                "not their order.",
                warn=True,
            )
            return np.lexsort([direction * np.arange(len(rank)), rank])
        table.note(
            f"{many}, and the rows do not show their order, so learning among those ties cannot "
            f"be seen. {advice}.",
            warn=True,
        )
    order = np.lexsort([*contents, rank])[np.random.default_rng(0).permutation(len(rank))]
    keys = [rank] if roles.experience is None else [contents[-1], rank]
    return order[np.lexsort([key[order] for key in keys])]


def _direction_of_rows(rank: Integers, group: Integers, outcome: Floats | Integers) -> int:
    """1 if the rows run oldest first, −1 if newest first, and 0 if they do not say."""
    rows = np.argsort(group, kind="stable")
    within, steps = np.diff(group[rows]) == 0, np.diff(rank[rows])
    # Ties that were sorted by their outcome would look like learning.
    changes = np.diff(outcome[rows])[within & (steps == 0)]
    if len(changes) >= _STEPS_TO_SHOW_SORTING and not ((changes > 0).any() and (changes < 0).any()):
        return 0
    steps = steps[within] if steps[within].any() else np.diff(rank)
    if (steps >= 0).all():
        return 1
    return -1 if (steps <= 0).all() else 0


def unsorted_dates(table: Table, arm: Integers) -> str | None:
    """A column of dates, if the rows follow none."""
    sample = np.arange(0, len(table), -(-len(table) // _ROWS_CHECKED_FOR_ORDER))
    sample = sample[np.argsort(arm[sample], kind="stable")]
    same_arm = np.diff(arm[sample]) == 0
    unsorted = None
    for name, times in table.take(sample).possible_dates():
        steps = np.diff(times)[same_arm]
        back, forward = (steps < 0).sum(), (steps > 0).sum()
        if back > _MOST_STEPS_BACK * (back + forward):
            unsorted = unsorted or name
        elif forward:
            return None
    return unsorted
