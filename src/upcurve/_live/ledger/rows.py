"""Events as the rows of a store. What is written here must be read for ever."""

import json
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from upcurve._arms import Arm
from upcurve._live.ledger.descriptions import in_full, settings_in_full
from upcurve._live.ledger.events import (
    PENDING,
    STATUSES,
    BanditChanged,
    CaseAssigned,
    Event,
    OutcomeChanged,
    SegmentName,
    Standing,
    as_key,
    as_plain,
)
from upcurve._live.spec import checked_settings

DECIDED, RECORDED = "decided", "recorded"
# How each kind's `detail` becomes plain data, and comes back.
_DETAILS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "arm_added": (in_full, Arm.from_dict),
    "arm_changed": (in_full, Arm.from_dict),
    "arm_retired": (bool, bool),
    "settings_changed": (settings_in_full, checked_settings),
    "columns_named": (list, tuple),
    "vectors_sized": (dict, dict),
    "cases_erased": (list, tuple),
}


def of_event(event: Event, features: Sequence[str]) -> tuple[str, tuple[Any, ...]]:
    """Which of `queries.COLUMNS` it has, and their values. `features` are the bandit's."""
    if isinstance(event, CaseAssigned):
        row: list[Any] = list(event)
        row[5] = None if event.slate is None else event.position
        row[7:9] = DECIDED if event.chosen else RECORDED, event.timed or None
        row[16:18] = as_key(event.segment), event.explanation or None
        if event.context is not None:
            values = as_plain(features, event.context).items()
            row[19] = to_json({name: it for name, it in values if it is not None}).decode()
        row[21] = None if event.person is None else as_key(event.person)
        return "case", tuple(row)
    if isinstance(event, OutcomeChanged):
        case, (status, outcome, left, at, timed) = event.case, event.after
        standing = status, outcome, left or None, at, timed or None
        return "outcome", (
            *standing,
            *event[3:],
            case.id,
            as_key(case.segment),
            case.revision or None,
        )
    kind, detail, *rest = event
    return "bandit", (
        kind,
        None if detail is None else json.dumps(_DETAILS[kind][0](detail)),
        *rest,
    )


def event_in(row: Sequence[Any], features: Sequence[str]) -> Event:
    """From a row of `queries.EVENTS`."""
    kind, _, _, seq, written, actor, revision = row[:7]
    if revision is None:
        return bandit_event_in(row[:6])
    case = case_in(row[16:], features)
    if revision == case.revision:
        return case
    before, after = standing_in(*row[11:16]), standing_in(kind, *row[7:11])
    return OutcomeChanged(case, before, after, revision, seq, written, actor)


def bandit_event_in(row: Sequence[Any]) -> BanditChanged:
    kind, detail, arm, *rest = row
    if kind not in _DETAILS:
        raise _unknown(kind)
    if arm is not None and arm < 0:
        raise ValueError(f"an event on the arm {arm}")
    return BanditChanged(kind, detail and _DETAILS[kind][1](json.loads(detail)), arm, *rest)


def case_in(columns: Sequence[Any], features: Sequence[str]) -> CaseAssigned:
    """The columns are in the order of the event's fields."""
    row = list(columns)
    if row[7] not in (DECIDED, RECORDED):
        raise _unknown(row[7])
    row[5:9] = row[5] or 0, bool(row[6]), row[7] == DECIDED, bool(row[8])
    row[16], row[21] = name_in(row[16]), row[21] and name_in(row[21])
    values = map(from_json(row[19] or "{}").get, features)
    row[19] = tuple(array("d", it).tobytes() if type(it) is list else it for it in values) or None
    return CaseAssigned._make(row)


def standing_in(
    kind: Any, outcome: float | None, left: object, at: float | None, timed: object
) -> Standing:
    if kind in (DECIDED, RECORDED):
        return PENDING
    if kind not in STATUSES and kind != "moved":
        raise _unknown(kind)
    return Standing(kind, outcome, bool(left), at, bool(timed))


def status_in(kind: str) -> str:
    return standing_in(kind, None, None, None, None).status


def name_in(key: str) -> SegmentName:
    name: SegmentName = from_json(key)
    return name


def _unknown(kind: object) -> ValueError:
    return ValueError(f"an event of the unknown kind {kind!r}")
