"""Logs that plainly do not have one complete outcome in each row get a question, not a verdict."""

import contextlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

from upcurve._analysis.fit.roles import Roles
from upcurve._analysis.fit.timeline import DAY, Calendar
from upcurve._arrays import Floats, Integers
from upcurve._errors import InputError, option
from upcurve._tables import Table
from upcurve._tables.cells import header_key

_SAMPLE, _FEWEST_ROWS, _MOST_COLUMNS = 2000, 12, 60


def ask_if_unclear(
    table: Table, roles: Roles, outcome: Floats, arm: Integers, calendar: Calendar | None
) -> None:
    values = np.unique(outcome[~np.isnan(outcome)]).tolist()
    if values == [1, 2]:
        raise _question(
            f"{table.label}: the column {roles.outcome!r} holds only 1 and 2. Which is a success? "
            f"Name it with {option('success')}.",
            "success",
        )
    rows = np.flatnonzero(~np.isnan(outcome))
    rows = rows[:: len(rows) // _SAMPLE + 1]
    if len(rows) < _FEWEST_ROWS:
        return
    is_binary = set(values) <= {0, 1}
    is_totalled = _is_one_row_a_period(table, roles, arm)
    others = list(_other_columns(table.take(rows), roles))
    # With no order, the cases' times may be in any column of dates, or in the rows' order.
    times = [values for _, values, is_date in others if is_date][:2]
    times.append(rows.astype(np.float64))
    times = [calendar.time[rows]] if calendar else times
    for name, other, _ in others:
        if is_binary and any(_is_follow_up(other, outcome[rows], time) for time in times):
            raise _question(
                f"{table.label}: is {name!r} how long each case was followed? Later cases would "
                f"then have had less time for {roles.outcome!r}, which would look like a change. "
                f"If so, name it with {option('follow_up')}.",
                "follow_up",
            )
        if not is_binary and is_totalled and _is_out_of(other, outcome[rows]):
            raise _question(
                f"{table.label}: is each row a total, with {roles.outcome!r} out of {name!r}? If "
                f"so, name that column with {option('out_of')}, or with {option('exposure')} if it "
                "is a length of time.",
                "out_of",
            )


def _question(text: str, field: str) -> InputError:
    advice = f"To take each row for one case just as it is, give {option('family')}."
    return InputError(f"{text} {advice}", field=field)


def _other_columns(table: Table, roles: Roles) -> Iterator[tuple[str, Floats, bool]]:
    """Those of numbers, or of dates in days, that play no part."""
    used = {header_key(name) for name in roles.columns if name is not None}
    for name in [it for it in table.columns if header_key(it) not in used][:_MOST_COLUMNS]:
        with contextlib.suppress(InputError):
            if (found := table.peek(name)) is not None:
                yield name, found[0] / (DAY if found[1] else 1), found[1]


def _is_follow_up(other: Floats, outcome: Floats, time: Floats) -> bool:
    if np.isnan(time).any() or np.isnan(other).mean() > 0.2:
        return False
    are_dates = np.nanmin(other - time) >= 0 and np.nanmin(other) >= time.min() > 3000
    return any(runs_to_closing_date(other - time * are_dates, outcome, time, it) for it in (0, 1))


def runs_to_closing_date(days: Floats, outcome: Floats, time: Floats, kind: int) -> bool:
    """Whether cases of this outcome were followed to one date, and the others' times end sooner."""
    own, others = (outcome == kind) & ~np.isnan(days), (outcome == 1 - kind) & ~np.isnan(days)
    if own.sum() < _FEWEST_ROWS or others.sum() < 3:
        return False
    ranks = pd.DataFrame({"days": days[own], "time": time[own]}).corr("spearman")
    order = np.argsort(time[own], kind="stable")
    usual = np.interp(time[others], time[own][order], days[own][order])
    return bool(ranks.to_numpy()[0, 1] < -0.6 and np.mean(days[others] < usual) > 0.75)


def _is_one_row_a_period(table: Table, roles: Roles, arm: Integers) -> bool:
    """Totals have a row for each arm in each period, so the arms' rows are about as many."""
    if roles.order is not None:
        period = table.ranks([roles.order, *roles.then_by])
        pairs = len(np.unique(period * (arm.max() + 1) + arm))
        return bool(pairs == len(arm) and (period.max() + 1 < 0.7 * len(arm) or not arm.any()))
    counts = np.bincount(arm)
    return bool(len(counts) > 1 and np.mean(counts == counts.max()) >= 0.5)


def _is_out_of(sizes: Floats, outcome: Floats) -> bool:
    """Counts that never pass the sizes and grow with them, or rates that are whole over them."""
    if not (sizes == sizes.round()).all() or sizes.min() < 0 or outcome.min() < 0:
        return False
    if np.ptp(sizes) == 0 or np.ptp(outcome) == 0:
        return False
    if (outcome == outcome.round()).all():
        grows = pd.DataFrame([sizes, outcome]).T.corr("spearman").to_numpy()[0, 1] > 0.5
        return bool((outcome <= sizes).all() and (outcome < sizes).any() and grows)
    if outcome.max() <= 1 and np.median(sizes) >= 2 and 0.25 < np.mean(np.diff(sizes) < 0) < 0.75:
        return True  # Shares, beside whole numbers that go up and down as no counter does.
    events = outcome * sizes / (1 if outcome.max() <= 1 else 100)
    # A rate is written to three digits or so, which tells only where the sizes are small enough.
    is_whole = np.abs(events - events.round()) <= np.minimum(0.0006 * sizes, 0.3)
    return bool(outcome.max() <= 100 and np.median(sizes) >= 2 and is_whole.mean() > 0.95)
