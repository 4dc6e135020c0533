"""Recording a table of past cases."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from upcurve._arms import checked_name
from upcurve._arrays import Floats
from upcurve._descriptions import listing
from upcurve._engine.stream import key_for
from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE
from upcurve._live import arguments, commands
from upcurve._live.commands import Recorded
from upcurve._live.events import CANCELLED, PENDING, STATUSES, Standing
from upcurve._live.ledger import Ledger
from upcurve._live.roster import Roster
from upcurve._live.view import EXPORTED_COLUMNS, View
from upcurve._tables import Table
from upcurve._tables.cells import name_key
from upcurve._tables.names import Names
from upcurve.policies._runtime import require

# Cases are held as objects this many at a time.
_ROWS_AT_ONCE = 250_000


class Columns(NamedTuple):
    """The names of a table's columns, by what they hold."""

    arm: str
    outcome: str
    id: str | None
    order: str | None
    at: str | None
    segment: str | None
    case_type: str | None
    person: str | None
    status: str | None
    context: tuple[str, ...]


def record_table(ledger: Ledger, table: Table, columns: Columns, success: object) -> int:
    if all(map(table.has, EXPORTED_COLUMNS)):
        columns = _with_exported(columns, ledger)
    table = table.drop_blank(columns.arm)
    if columns.order is not None:
        table = table.take(np.argsort(table.order(columns.order), kind="stable"))
    # As much as can be is read before other writers are made to wait.
    standings = _standings(table, columns, success, ledger)
    times = _times(table, columns.at)
    ids = None if columns.id is None else _ids(table, columns.id)
    segments = _segments(table, columns.segment, View(ledger))
    people = _exact_names(table, columns.person, "person")
    if columns.person is not None:
        require(ledger.spec.policy, "person", "person")
    if columns.case_type is None:
        case_types = [arguments.checked_case_type(None, ledger.spec)] * len(table)
    else:
        case_types = _positions(table, columns.case_type, ledger.spec.case_types, "case types")
    with ledger.reading:
        roster = ledger.roster
    arms = _positions(table, columns.arm, roster.names, "arms")
    features = _features(table, columns.context, roster, arms)
    with ledger.writing:
        fields = ids or _new_ids(ledger, len(table)), segments, arms, case_types, features, people
        cases = map(Recorded, *fields, times, standings)
        count = 0
        while part := list(itertools.islice(cases, _ROWS_AT_ONCE)):
            count += commands.record(ledger, part)
        return count


def _with_exported(columns: Columns, ledger: Ledger) -> Columns:
    """A bandit's own history reads back with no column named."""
    return columns._replace(
        id=columns.id or "id",
        at=columns.at or "at",
        segment=columns.segment or "segment",
        status=columns.status or "status",
        case_type=columns.case_type or ("case_type" if ledger.spec.case_types else None),
    )


def _standings(table: Table, columns: Columns, success: object, ledger: Ledger) -> list[Standing]:
    outcomes = table.outcomes(columns.outcome, success=success)
    policy, blank = ledger.spec.policy, np.isnan(outcomes)
    low, high = np.clip(policy.outcome_range(), -MAX_MAGNITUDE, MAX_MAGNITUDE)
    table.require(
        columns.outcome,
        blank | ((low <= outcomes) & (outcomes <= high)),
        f"{type(policy).__name__} takes outcomes from {low:g} to {high:g}"
        + ("; for others, set its family" if hasattr(policy, "family") else ""),
    )
    if columns.status is None:
        statuses = np.where(blank, "pending", "final").tolist()
    else:
        statuses = [STATUSES[at] for at in _positions(table, columns.status, STATUSES, "statuses")]
        table.require(
            columns.status,
            blank == np.isin(statuses, [PENDING.status, CANCELLED.status]),
            "a pending or cancelled case has a blank outcome, and no other case has",
        )
    return [
        Standing(status, None if math.isnan(outcome) else outcome)
        for status, outcome in zip(statuses, outcomes.tolist(), strict=True)
    ]


def _times(table: Table, column: str | None) -> list[float]:
    if column is None:
        return [time.time()] * len(table)
    times = table.times(column)
    in_range = (times >= arguments.EARLIEST) & (times <= arguments.LATEST)
    table.require(column, in_range, "each case needs a date, in the years 1679 to 2261")
    return list(times.tolist())


def _ids(table: Table, column: str) -> list[str]:
    names = _exact_names(table, column, "an id")
    table.require(column, [name is not None for name in names], "each case needs an id")
    first: dict[str, int] = {}
    unique = [first.setdefault(str(name), row) == row for row, name in enumerate(names)]
    table.require(column, unique, "an earlier row has this id, and each case needs its own")
    return list(first)


def _new_ids(ledger: Ledger, count: int) -> list[str]:
    for attempt in itertools.count():
        prefix = f"{key_for(ledger.spec.seed, 'table', ledger.size, attempt):016x}"
        ids = [f"{prefix}-{row}" for row in range(count)]
        if not ledger.find_all(ids):
            break
    return ids


def _segments(table: Table, column: str | None, view: View) -> list[str | int | None]:
    names = _exact_names(table, column, "a segment")
    if not table._sheet.is_file:
        return names
    meant = {name: view.segment_called(name) for name in set(names) if isinstance(name, str)}
    return [meant.get(name) if isinstance(name, str) else name for name in names]


def _exact_names(table: Table, column: str | None, what: str) -> list[str | int | None]:
    """Unlike the names of arms, these are machine-made, so `aB` is not `Ab`."""
    if column is None:
        return [None] * len(table)
    names = _as_given(table, column)
    for row, name in enumerate(names):
        if name is not None:
            _at_row(table, row, column, checked_name, name, what)
    return names


def _as_given(table: Table, column: str) -> list[str | int | None]:
    """A file holds only text, but a frame tells 7 from "7"."""
    texts = table.text(column)
    if table._sheet.is_file:
        return list(texts)
    codes, cells = table._column(column).distinct
    given = (cells[code] for code in codes[table._positions].tolist())
    return [cell if type(cell) is int else text for cell, text in zip(given, texts, strict=True)]


def _positions(table: Table, column: str, known: Sequence[str | int], what: str) -> list[int]:
    """A cell names what it spells exactly, or else the one name that it resembles."""
    exact: dict[str | int | None, int] = {}
    similar: dict[str, int] = {}
    for position, name in enumerate(known):
        exact[str(name)] = -1 if str(name) in exact else position
        similar[name_key(name)] = -1 if name_key(name) in similar else position
    if not table._sheet.is_file:
        exact |= {name: position for position, name in enumerate(known)}
    names = _as_given(table, column)
    for other in set(names) - set(exact):
        text = "" if other is None else str(other)
        exact[other] = exact.get(text, similar.get(name_key(text), -1))
    positions = [exact[name] for name in names]
    rule = f"it must name one of the bandit's {what}: {listing(known) or 'it has none'}"
    table.require(column, np.array(positions) >= 0, rule)
    return positions


def _features(
    table: Table, columns: Sequence[str], roster: Roster, arms: list[int]
) -> list[Floats]:
    policy = roster.spec.policy
    if not columns:
        by_arm = {arm: arguments.checked_features(roster, arm, None) for arm in set(arms)}
        return [by_arm[arm] for arm in arms]
    require(policy, "context", "a context")
    contexts: Iterator[Any]
    if policy._needs_context():
        contexts = iter(np.column_stack([table.numbers(column) for column in columns]))
    else:
        cells = zip(*(_cells(table.covariate(column)) for column in columns), strict=True)
        contexts = (dict(zip(columns, row, strict=True)) for row in cells)
    return [
        _at_row(table, row, columns[0], arguments.checked_features, roster, arm, context)
        for row, (arm, context) in enumerate(zip(arms, contexts, strict=True))
    ]


def _cells(values: Floats | Names) -> Sequence[Any]:
    if isinstance(values, Names):
        return values.values()
    return [None if math.isnan(value) else value for value in values.tolist()]


def _at_row(table: Table, row: int, column: str, check: Callable[..., Any], *given: Any) -> Any:
    try:
        return check(*given)
    except InputError as error:
        raise InputError(f"{table.place(row, column)}: {error}") from None
