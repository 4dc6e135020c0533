"""The rows of the queries that read many events for a learner, as columns."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic_core import from_json

from upcurve._arrays import Booleans
from upcurve._compile.records import Records
from upcurve._live.learning.columns import EventColumns, objects
from upcurve._live.learning.records import AFTER, BEFORE, CODES, IS_CANCELLED
from upcurve._live.ledger import rows

_TOLD = "pull", "experience", "mark", "arm", "case_type", "position", "newcomer"
_NUMBERS: dict[type, type] = {int: np.int64, float: np.float64, bool: np.bool_}


def as_records(statement: Any, found: Sequence[Any]) -> Records:
    """With a field for each of the query's columns. NULL becomes NaN, False or None."""
    return np.array(found, _dtype_of(statement))


@functools.cache
def _dtype_of(statement: Any) -> np.dtype[Any]:
    columns = statement.selected_columns.items()
    return np.dtype([(name, _NUMBERS.get(it.type.python_type, object)) for name, it in columns])


def cases_in(found: Records, features: Sequence[str]) -> EventColumns:
    """From `queries.PAGE_CASES`."""
    events = _about_cases(found, features, np.ones(len(found), bool))
    for name in "timed", "at", "number":
        events.cases[name] = found[name]
    events.cases["chosen"], steps = found["kind"] == rows.DECIDED, events.steps
    steps["seq"] = steps["case_seq"] = found["seq"]
    steps["revision"] = steps["assigned"] = found["revision"]
    steps["rank"], steps["holdout"] = found["rank"], found["holdout"]
    events.details["eligible"] = found["eligible"]
    return events


def changes_in(found: Records, features: Sequence[str], all_contexts: bool) -> EventColumns:
    """From `queries.PAGE_CHANGES`."""
    events = _about_cases(found, features, all_contexts | (_codes(found["kind"]) >= IS_CANCELLED))
    _read_standings(events.standings[:, BEFORE], found, "old_")
    _read_standings(events.standings[:, AFTER], found)
    steps = events.steps
    steps["is_case"], steps["seq"], steps["case_seq"] = False, found["seq"], found["case_seq"]
    return events


def last_events_in(found: Records, features: Sequence[str], all_contexts: bool) -> EventColumns:
    """From `queries.HISTORIES`."""
    is_case = (found["kind"] == rows.DECIDED) | (found["kind"] == rows.RECORDED)
    ends = np.flatnonzero(np.append(found["id"][1:] != found["id"][:-1], len(found) > 0))
    places = np.maximum.accumulate(np.arange(len(found)) * is_case)[ends]
    cases, last = (found if len(ends) == len(found) else found[it] for it in (places, ends))
    if not (is_case[places].all() and (cases["id"] == last["id"]).all()):
        raise ValueError("an outcome has no case")
    events = _about_cases(cases, features, np.full(len(cases), all_contexts))
    _read_standings(events.after, last)
    events.after["at"][is_case[ends]], events.after["timed"][is_case[ends]] = np.nan, False
    events.cases["at"], steps = cases["at"], events.steps
    steps["is_case"], steps["seq"], steps["revision"] = is_case[ends], last["seq"], last["revision"]
    steps["case_seq"], steps["assigned"] = cases["seq"], cases["revision"]
    people = (it and rows.name_in(it) for it in cases["person"].tolist())
    events.details["person"] = objects(people, len(cases))
    return events


def _about_cases(found: Records, features: Sequence[str], with_context: Booleans) -> EventColumns:
    events = EventColumns.of_cases(len(found), segment=map(from_json, found["segment"].tolist()))
    events.details.update(id=found["id"], features=found["features"])
    for name in _TOLD:
        events.cases[name] = found[name]
    if features:
        texts = found["context"][with_context].tolist()
        contexts = events.details["context"] = np.full(len(found), None)
        contexts[with_context] = objects((rows.values_in(it, features) for it in texts), len(texts))
    return events


def _read_standings(standings: Records, found: Records, prefix: str = "") -> None:
    standings["status"], standings["left"] = (
        _codes(found[f"{prefix}kind"]),
        found[f"{prefix}has_left"],
    )
    for name in "outcome", "at", "timed":
        standings[name] = found[prefix + name]


def _codes(kinds: Any) -> Any:
    kinds = kinds.tolist()
    codes = {kind: CODES[rows.status_in(kind)] for kind in set(kinds)}
    return np.fromiter(map(codes.__getitem__, kinds), np.int64, len(kinds))
