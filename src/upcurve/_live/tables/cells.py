"""Reading a table's cells as a bandit's names and contexts."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from upcurve._arms import checked_name
from upcurve._arrays import Floats
from upcurve._compile.records import Records
from upcurve._descriptions import brief, listing
from upcurve._errors import InputError
from upcurve._limits import MAX_MAGNITUDE, MAX_NAME_LENGTH
from upcurve._live.arguments import checked_case_type, checked_facts
from upcurve._live.features import checked_vector
from upcurve._live.learning.records import IS_FINAL, IS_PENDING, StandingNumbers
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import Values
from upcurve._live.names import loosely, matcher
from upcurve._live.queries.cases import Cases
from upcurve._live.queries.history import columns_of
from upcurve._live.roster import Roster
from upcurve._live.values import EARLIEST, LATEST
from upcurve._tables import Table
from upcurve._tables.cells import as_cell
from upcurve._tables.names import Names
from upcurve.policies._runtime import require

_PADDED_SAMPLE, _NUMERIC = 1_000, re.compile(r"[0-9][0-9.,' ]*")


def exact_names(table: Table, column: str | None, what: str) -> list[str | int | None]:
    """Unlike the names of arms, these are machine-made, so `aB` is not `Ab`."""
    if column is None:
        return [None] * len(table)
    names = table.exact_names(column)
    texts = [name for name in names if type(name) is str]
    # All together, texts are checked far more quickly. Where that fails, the culprit is sought.
    with contextlib.suppress(InputError):
        checked_name("".join(texts) or "none", longest=sys.maxsize)
        if all(map(str.strip, texts)) and max(map(len, texts), default=0) <= MAX_NAME_LENGTH:
            texts = []
    doubtful: list[Any] = [*texts, *(name for name in names if type(name) is int)]
    for name in dict.fromkeys(doubtful):
        try:
            checked_name(name, what)
        except InputError as error:
            raise InputError(f"{table.place(names.index(name), column)}: {error}") from None
    return names


def matches(table: Table, column: str, known: Sequence[str | int]) -> list[int]:
    """Each cell's position among these names; −1 for none. A frame tells 7 from "7"."""
    names, match = table.exact_names(column), matcher(known)
    places: dict[object, int] = {name: position for position, name in enumerate(known)}
    # In a file, nothing says which of the two is meant.
    twins = {str(it) for it in known if table.is_file and type(it) is int and str(it) in places}
    found = {
        name: places.get(name if name in places else match(str(name)), -1)
        for name in set(names) - twins - {None}
    }
    return [found.get(name, -1) for name in names]


def positions_in(table: Table, column: str, known: Sequence[str | int], what: str) -> list[int]:
    positions = matches(table, column, known)
    rule = f"it must name one of the bandit's {what}: {listing(known) or 'it has none'}"
    table.require(column, np.array(positions) >= 0, rule)
    return positions


def times_in(table: Table, column: str, blanks: bool = False) -> Floats:
    times = table.times(column)
    in_range = ((times >= EARLIEST) & (times <= LATEST)) | (np.isnan(times) & blanks)
    table.require(column, in_range, "each case needs a date, in the years 1679 to 2261")
    return times


def ids_in(table: Table, column: str, ledger: Ledger) -> list[str]:
    names = exact_names(table, column, "an id")
    if None in names:
        table.require(column, [name is not None for name in names], "each case needs an id", "id")
    if len(set(ids := list(map(str, names)))) < len(ids):
        first: dict[str, int] = {}
        unique = [first.setdefault(id, row) == row for row, id in enumerate(ids)]
        rule = "an earlier row has this id, and each case needs its own"
        table.require(column, unique, rule, "id")
    refuse_respelled(table, column, ids, Cases(ledger))
    return ids


def padded_widths(cases: Cases, kind: str) -> set[int]:
    """0, and the lengths of the known ids or segments that are numbers with leading zeros."""
    # They come first among those that start with a digit.
    names = (str(it) for it in cases.names(kind, "/~", _PADDED_SAMPLE))
    return {0} | {len(it) for it in names if it.isdecimal() and it[0] == "0"}


def refuse_respelled(table: Table, column: str, ids: list[str], cases: Cases) -> None:
    """A spreadsheet makes 123 of 00123, and pandas 123.0. Each would be taken for a new case."""
    numeric = filter(_NUMERIC.fullmatch, ids)
    plain = {id: key for id in numeric if (key := loosely(id)).isdecimal()}
    if not plain:
        return
    widths, listed = padded_widths(cases, "id"), set(ids)
    others = {key.zfill(width): id for id, key in plain.items() for width in widths}
    meant = {others[it.case.id]: it.case.id for it in cases.with_ids(list(others.keys() - listed))}
    for entry in cases.with_ids(list(meant)):
        del meant[entry.case.id]
    rule = (
        f"the bandit has the id {next((meant[id] for id in ids if id in meant), '')!r}, and a "
        "spreadsheet may have changed it. Save the ids as text, or give new cases other ids"
    )
    table.require(column, [id not in meant for id in ids], rule, "id")


def people_in(table: Table, column: str | None, ledger: Ledger) -> list[str | int | None]:
    if column is not None:
        require(ledger.roster.spec.policy, "person", "person")
    names = exact_names(table, column, "person")
    texts = [it for it in set(names) if isinstance(it, str) and table.is_file]
    meant: dict[Any, str | int] = dict(Cases(ledger).called("person", texts).items())
    return [meant.get(name, name) for name in names]


def standings_in(
    table: Table, roster: Roster, column: str, success: object, left: str | None, at: str | None
) -> Records:
    """Final outcomes, or pending where they are blank."""
    outcomes = table.outcomes(column, success=success)
    policy, blank, low, high = roster.spec.policy, np.isnan(outcomes), roster.lowest, roster.highest
    table.require(
        column,
        blank | ((low <= outcomes) & (outcomes <= high)),
        f"{type(policy).__name__} takes outcomes from {low:g} to {high:g}"
        + ("; for others, set its family" if hasattr(policy, "family") else ""),
        "outcome",
    )
    has_left = times = np.full(len(table), np.nan)
    if left is not None:
        has_left = table.outcomes(left)
        is_sound = np.isnan(has_left) | (has_left == 0) | (has_left == 1)
        table.require(left, is_sound, "it must be yes or no", "left")
        rule = f"give the outcome of their last case too, in {column!r}, such as 0 for no purchase"
        table.require(left, (has_left != 1) | ~blank, rule, "left")
    if at is not None:
        times = np.where(blank, np.nan, times_in(table, at, blanks=True))
    said = StandingNumbers.zeros(len(table))
    said["status"], said["outcome"] = np.where(blank, IS_PENDING, IS_FINAL), outcomes
    said["left"], said["at"], said["timed"] = (
        np.nan_to_num(has_left, nan=-1),
        times,
        ~np.isnan(times),
    )
    return said


def case_types_in(table: Table, column: str | None, roster: Roster) -> list[int]:
    if column is None:
        return [checked_case_type(None, roster.spec)] * len(table)
    return positions_in(table, column, roster.spec.case_types, "case types")


def contexts_in(
    table: Table, columns: Sequence[str], roster: Roster, arms: list[int]
) -> tuple[Sequence[bytes | None], Sequence[Values | None], tuple[str, ...] | None]:
    """As `CaseFacts`, with a column for each of the first two."""
    policy, nothing = roster.spec.policy, [None] * len(table)
    if roster.features:
        return nothing, values_in(table, columns, roster), None
    if not columns:
        by_arm = {arm: checked_facts(roster, arm, None).features for arm in set(arms)}
        return list(map(by_arm.__getitem__, arms)), nothing, None
    require(policy, "context", "a context")
    contexts: Iterator[Any]
    new = None
    if policy._needs_context():
        order, new = roster.column_order(tuple(columns))
        contexts = iter(np.column_stack([table.numbers(column) for column in order or columns]))
    else:
        cells = zip(*(_cells(table.covariate(column)) for column in columns), strict=True)
        contexts = (dict(zip(columns, row, strict=True)) for row in cells)
    rows = [
        _at_row(table, row, columns[0], checked_facts, roster, arm, context).features
        for row, (arm, context) in enumerate(zip(arms, contexts, strict=True))
    ]
    return rows, nothing, new


def warn_of_missing_features(table: Table, roster: Roster) -> None:
    for name, apart in columns_of(roster.spec.features or ()).items():
        if not (table.has(apart) or table.has(name)):
            note = f"{table.label} has no column {name!r}, so that feature is missing."
            table.note(note, warn=True)


def values_in(table: Table, asked: Sequence[str], roster: Roster) -> list[Values]:
    """Each row's named features: those asked for, or else all."""
    kinds, cells = roster.spec.features or {}, {}
    for name in asked:
        if name not in kinds:
            raise InputError(f"unknown feature {brief(name)}; the bandit's are {listing(kinds)}")
    for name, apart in columns_of(roster.spec.features or ()).items():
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
        elif kinds[name] == "vector":
            cells[name] = _vectors(table, column, name, roster)
        else:
            cells[name] = exact_names(table, column, "a category")
    missing = [None] * len(table)
    return list(zip(*(cells.get(name, missing) for name in kinds), strict=True))


def _vectors(table: Table, column: str, name: str, roster: Roster) -> list[bytes | None]:
    cells, length = table.lists(column), roster.features and roster.features.lengths.get(name)
    for row, cell in enumerate(cells):
        if cell is not None:
            cells[row] = _at_row(table, row, column, checked_vector, cell, name, length)
            length = len(cells[row]) // 8
    return cells


def eligible_in(table: Table, column: str, roster: Roster, among: Any) -> list[Any]:
    """Each row's arms: a list, or names between commas, semicolons or bars. A blank is all."""
    match, allowed = matcher(roster.names), None if among is None else roster.eligible(among)
    known: dict[Any, tuple[Any, ...]] = {}

    def arms_in(cell: Any) -> tuple[Any, ...]:
        names = cell if isinstance(cell, tuple) else [cell]
        if isinstance(cell, str) and match(cell) is None:
            names = re.split(r"[;|\n]" if re.search(r"[;|]", cell) else r"[,\n]", cell)
            names = [name.strip() for name in names if name.strip()]
        is_exact = [type(it) in (str, int) and it in roster.positions for it in names]
        found = [it if exact else match(str(it)) for it, exact in zip(names, is_exact, strict=True)]
        open_to = roster.eligible([names[at] if it is None else it for at, it in enumerate(found)])
        open_to = open_to if allowed is None else open_to & allowed
        if not open_to.any():
            raise InputError("none of its arms is among those that are eligible for the table")
        return tuple(roster.names[arm] for arm in np.flatnonzero(open_to))

    cells = table.lists(column)
    for row, cell in enumerate(cells):
        if not isinstance(cell, str | int | float | None):
            cell = tuple(map(as_cell, cell))
        if cell is not None and cell not in known:
            known[cell] = _at_row(table, row, column, arms_in, cell)
        cells[row] = among if cell is None else known[cell]
    return cells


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
        None if value != value else int(value) if whole and value.is_integer() else value
        for value in values.tolist()
    ]


def _at_row(table: Table, row: int, column: str, check: Callable[..., Any], *given: Any) -> Any:
    try:
        return check(*given)
    except InputError as error:
        raise InputError(f"{table.place(row, column)}: {error}") from None
