"""The order of a log's cases, and their dates."""

import re
from typing import NamedTuple

import numpy as np

from upcurve._analysis.fit.roles import Roles
from upcurve._arrays import Floats, Integers
from upcurve._errors import option
from upcurve._tables import Table
from upcurve._tables.cells import header_key

DAY = 86_400.0
_DAY_WORDS = {"date", "day", "days"}
_PERIOD_WORDS = {"week", "month", "quarter", "year"}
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
    """Dates, or numbers under a name such as "week". A count of cases is no calendar."""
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
    first = np.full(arm.max() + 1, np.inf)
    np.minimum.at(first, arm, time)
    # Where all arms start on "day" 1, it may as well be each one's own first day.
    if "date" in words or (words & (_DAY_WORDS | _PERIOD_WORDS) and np.ptp(first) > 0):
        return Calendar(roles.order, time, False, bool(words & _DAY_WORDS))
    return None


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
