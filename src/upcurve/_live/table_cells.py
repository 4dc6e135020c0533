"""Reading a table's cells as a bandit's names and contexts."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from upcurve._arms import checked_name
from upcurve._arrays import Floats
from upcurve._descriptions import brief, listing
from upcurve._errors import InputError
from upcurve._live.arguments import CaseFacts, checked_facts
from upcurve._live.roster import Roster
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
    for row, name in enumerate(names):
        if name is not None:
            _at_row(table, row, column, checked_name, name, what)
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


def contexts_in(
    table: Table, columns: Sequence[str], roster: Roster, arms: list[int]
) -> list[CaseFacts]:
    policy = roster.spec.policy
    if roster.features:
        return _named_features(table, columns, roster)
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


def _named_features(table: Table, asked: Sequence[str], roster: Roster) -> list[CaseFacts]:
    kinds, cells = roster.spec.features or {}, {}
    for name in asked:
        if name not in kinds:
            raise InputError(f"unknown feature {brief(name)}; the bandit's are {listing(kinds)}")
    for name, apart in feature_columns(roster).items():
        if asked and name not in asked:
            continue
        column = apart if table.has(apart) else name
        if not asked and not table.has(column):
            table.note(
                f"{table.label} has no column {name!r}, so that feature is missing.", warn=True
            )
        elif kinds[name] == "number":
            cells[name] = _cells(_numbers(table, column), whole=True)
        else:
            cells[name] = exact_names(table, column, "a category")
    facts = []
    for row in range(len(table)):
        try:
            facts.append(checked_facts(roster, 0, {name: it[row] for name, it in cells.items()}))
        except InputError as error:
            raise InputError(f"{table.label}, row {table.rows[row]}: {error}") from None
    return facts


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
