"""Reading a table's cells as a bandit's names and contexts."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from upcurve._arms import checked_name
from upcurve._arrays import Floats
from upcurve._descriptions import brief, listing
from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE
from upcurve._live.arguments import NO_FEATURES, CaseFacts, checked_case_type, checked_facts
from upcurve._live.features import CheckedValues
from upcurve._live.roster import Roster
from upcurve._live.values import EARLIEST, LATEST
from upcurve._live.view import feature_columns
from upcurve._model.labels import name_key
from upcurve._tables import Table
from upcurve._tables.names import Names
from upcurve.policies._runtime import require


def exact_names(table: Table, column: str | None, what: str) -> list[str | int | None]:
    """Unlike the names of arms, these are machine-made, so `aB` is not `Ab`."""
    if column is None:
        return [None] * len(table)
    names = table.exact_names(column)
    for name in dict.fromkeys(names):
        try:
            if name is not None:
                checked_name(name, what)
        except InputError as error:
            raise InputError(f"{table.place(names.index(name), column)}: {error}") from None
    return names


def matches(table: Table, column: str, known: Sequence[str | int]) -> list[int]:
    """A cell names what it spells exactly, or else the one name that it resembles; −1 for none."""
    exact: dict[str | int | None, int] = {}
    similar: dict[str, int] = {}
    for position, name in enumerate(known):
        exact[str(name)] = -1 if str(name) in exact else position
        similar[name_key(name)] = -1 if name_key(name) in similar else position
    if not table.is_file:
        exact |= {name: position for position, name in enumerate(known)}
    names = table.exact_names(column)
    for other in set(names) - set(exact):
        text = "" if other is None else str(other)
        exact[other] = exact.get(text, similar.get(name_key(text), -1))
    return [exact[name] for name in names]


def positions_in(table: Table, column: str, known: Sequence[str | int], what: str) -> list[int]:
    positions = matches(table, column, known)
    rule = f"it must name one of the bandit's {what}: {listing(known) or 'it has none'}"
    table.require(column, np.array(positions) >= 0, rule)
    return positions


def times_in(table: Table, column: str | None) -> list[float]:
    if column is None:
        return [time.time()] * len(table)
    times = table.times(column)
    in_range = (times >= EARLIEST) & (times <= LATEST)
    table.require(column, in_range, "each case needs a date, in the years 1679 to 2261")
    return list(times.tolist())


def times_or_blanks(table: Table, column: str) -> Floats:
    times = table.times(column)
    in_range = ~((times < EARLIEST) | (times > LATEST))
    table.require(column, in_range, "a date must be in the years 1679 to 2261")
    return times


def ids_in(table: Table, column: str) -> list[str]:
    names = exact_names(table, column, "an id")
    table.require(column, [name is not None for name in names], "each case needs an id")
    first: dict[str, int] = {}
    unique = [first.setdefault(str(name), row) == row for row, name in enumerate(names)]
    table.require(column, unique, "an earlier row has this id, and each case needs its own")
    return list(first)


def people_in(table: Table, column: str | None, roster: Roster) -> list[str | int | None]:
    if column is not None:
        require(roster.spec.policy, "person", "person")
    return exact_names(table, column, "person")


def case_types_in(table: Table, column: str | None, roster: Roster) -> list[int]:
    if column is None:
        return [checked_case_type(None, roster.spec)] * len(table)
    return positions_in(table, column, roster.spec.case_types, "case types")


def contexts_in(
    table: Table, columns: Sequence[str], roster: Roster, arms: list[int]
) -> list[CaseFacts]:
    policy = roster.spec.policy
    if roster.features:
        return [CaseFacts(NO_FEATURES, it, None) for it in values_in(table, columns, roster)]
    if not columns:
        by_arm = {arm: checked_facts(roster, arm, None) for arm in set(arms)}
        return [by_arm[arm] for arm in arms]
    require(policy, "context", "a context")
    contexts: Iterator[Any]
    new = None
    if policy._needs_context():
        order, new = roster.column_order(tuple(columns))
        contexts = iter(np.column_stack([table.numbers(column) for column in order or columns]))
    else:
        cells = zip(*(_cells(table.covariate(column)) for column in columns), strict=True)
        contexts = (dict(zip(columns, row, strict=True)) for row in cells)
    return [
        _at_row(table, row, columns[0], checked_facts, roster, arm, context)._replace(columns=new)
        for row, (arm, context) in enumerate(zip(arms, contexts, strict=True))
    ]


def warn_of_missing_features(table: Table, roster: Roster) -> None:
    for name, apart in feature_columns(roster).items():
        if not (table.has(apart) or table.has(name)):
            note = f"{table.label} has no column {name!r}, so that feature is missing."
            table.note(note, warn=True)


def values_in(table: Table, asked: Sequence[str], roster: Roster) -> list[CheckedValues]:
    """Each row's named features: those asked for, or else all."""
    kinds, cells = roster.spec.features or {}, {}
    for name in asked:
        if name not in kinds:
            raise InputError(f"unknown feature {brief(name)}; the bandit's are {listing(kinds)}")
    for name, apart in feature_columns(roster).items():
        if asked and name not in asked:
            continue
        column = apart if table.has(apart) else name
        if not asked and not table.has(column):
            continue
        if kinds[name] == "number":
            numbers = _numbers(table, column)
            rule = f"a feature must be a finite number within ±{MAX_MAGNITUDE:g}"
            table.require(column, ~(np.abs(numbers) > MAX_MAGNITUDE), rule)
            cells[name] = _cells(numbers, whole=True)
        else:
            cells[name] = exact_names(table, column, "a category")
    missing = [None] * len(table)
    return list(map(CheckedValues, zip(*(cells.get(name, missing) for name in kinds), strict=True)))


def _numbers(table: Table, column: str) -> Floats:
    """Yes and no count as 1 and 0. Any other word is refused as no number."""
    try:
        return table.numbers(column, blank=True)
    except InputError as not_numbers:
        try:
            return table.outcomes(column)
        except InputError:
            raise not_numbers from None


def _cells(values: Floats | Names, whole: bool = False) -> Sequence[Any]:
    if isinstance(values, Names):
        return values.values()
    return [
        None if math.isnan(value) else int(value) if whole and value.is_integer() else value
        for value in values.tolist()
    ]


def _at_row(table: Table, row: int, column: str, check: Callable[..., Any], *given: Any) -> Any:
    try:
        return check(*given)
    except InputError as error:
        raise InputError(f"{table.place(row, column)}: {error}") from None
