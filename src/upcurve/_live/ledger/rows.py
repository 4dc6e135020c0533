"""Events as the rows of a store. What is written here must be read for ever."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, assert_never

import numpy as np

from upcurve._arms import Arm
from upcurve._live.arguments import NO_FEATURES
from upcurve._live.events import (
    PENDING,
    STATUSES,
    ArmAdded,
    ArmChanged,
    ArmRetired,
    BanditEvent,
    CaseAssigned,
    CasesErased,
    ColumnsNamed,
    Entry,
    Event,
    OutcomeChanged,
    SegmentName,
    SettingsChanged,
    Standing,
    Status,
    as_json,
    as_key,
)
from upcurve._live.ledger.descriptions import in_full, settings_in_full
from upcurve._live.spec import checked_settings

DECIDED, RECORDED = "decided", "recorded"
_FEATURE = np.dtype("<f8")
# From the columns `arm`, `detail` and `seq`.
_BANDIT_EVENTS: dict[str, Callable[[Any, Any, int], BanditEvent]] = {
    "arm_added": lambda arm, detail, seq: ArmAdded(arm, Arm.from_dict(detail), seq),
    "arm_changed": lambda arm, detail, seq: ArmChanged(arm, Arm.from_dict(detail), seq),
    "arm_retired": lambda arm, _, seq: ArmRetired(arm, seq),
    "settings_changed": lambda _, detail, seq: SettingsChanged(checked_settings(detail), seq),
    "columns_named": lambda _, detail, seq: ColumnsNamed(tuple(detail), seq),
    "cases_erased": lambda _, detail, seq: CasesErased(tuple(detail), seq),
}


def of_event(event: Event, features: Sequence[str]) -> dict[str, Any]:
    """The columns that are not null. `features` are the names of the bandit's."""
    match event:
        case CaseAssigned():
            return _of_case(event, features)
        case OutcomeChanged(case, _, (status, outcome, left, at, timed), revision):
            row: dict[str, Any] = {"kind": status, "segment": as_key(case.segment), "id": case.id}
            row |= {"revision": revision, "outcome": outcome, "has_left": left or None}
            return row | {"at": at, "timed": timed or None}
        case ArmAdded(position, arm):
            return {"kind": "arm_added", "arm": position, "detail": json.dumps(in_full(arm))}
        case ArmChanged(position, arm):
            return {"kind": "arm_changed", "arm": position, "detail": json.dumps(in_full(arm))}
        case ArmRetired(position):
            return {"kind": "arm_retired", "arm": position}
        case SettingsChanged(settings):
            return {"kind": "settings_changed", "detail": json.dumps(settings_in_full(settings))}
        case ColumnsNamed(names):
            return {"kind": "columns_named", "detail": json.dumps(names)}
        case CasesErased(buckets):
            return {"kind": "cases_erased", "detail": json.dumps(buckets)}
        case _:
            assert_never(event)


def event_in(row: Sequence[Any], features: Sequence[str]) -> Event:
    """From a row of `queries.EVENTS`."""
    seq, kind, _, _, revision = row[:5]
    if revision is None:
        return bandit_event_in(row[:4])
    case = _case(row[14:], features)
    if revision == 0:
        return case
    return OutcomeChanged(case, _standing(*row[9:14]), _standing(kind, *row[5:9]), revision, seq)


def bandit_event_in(row: Sequence[Any]) -> BanditEvent:
    seq, kind, arm, detail = row
    if kind not in _BANDIT_EVENTS:
        raise _unknown(kind)
    if arm is not None and arm < 0:
        raise ValueError(f"an event on the arm {arm}")
    return _BANDIT_EVENTS[kind](arm, detail and json.loads(detail), seq)


def entry_in(row: Sequence[Any], features: Sequence[str]) -> Entry:
    """From a row of `queries.CASES`."""
    return Entry(_case(row[6:], features), _standing(*row[1:6]), row[0])


@functools.lru_cache(maxsize=1024)
def name_in(key: str) -> SegmentName:
    name: SegmentName = json.loads(key)
    return name


def status_in(kind: str) -> Status:
    return _standing(kind, None, None, None, None).status


def _of_case(case: CaseAssigned, features: Sequence[str]) -> dict[str, Any]:
    row = case._asdict()
    row.update(
        kind=DECIDED if row.pop("chosen") else RECORDED,
        revision=0,
        timed=case.timed or None,
        segment=as_key(case.segment),
        person=None if case.person is None else as_key(case.person),
        features=case.features.astype(_FEATURE).tobytes() if len(case.features) else None,
        position=None if case.slate is None else case.position,
    )
    if case.context is not None:
        values = zip(features, case.context, strict=True)
        given = {name: value for name, value in values if value is not None}
        row["context"] = as_json(given)
    return row


def _case(columns: Sequence[Any], features: Sequence[str]) -> CaseAssigned:
    """The columns are `queries.CASE_FIELDS`, which are in the order of the event's fields."""
    id, segment, arm, pull, experience, case_type, row, newcomer, mark, kind = columns[:10]
    chance, least, person, threshold, at, number = columns[10:16]
    context, eligible, slate, place, seq, timed = columns[16:]
    if kind not in (DECIDED, RECORDED):
        raise _unknown(kind)
    return CaseAssigned(
        id=id,
        segment=name_in(segment),
        arm=arm,
        pull=pull,
        experience=experience,
        case_type=case_type,
        features=NO_FEATURES if row is None else np.frombuffer(row, _FEATURE).astype(float),
        newcomer=bool(newcomer),
        mark=mark,
        chosen=kind == DECIDED,
        probability=chance,
        least_probability=least,
        person=None if person is None else name_in(person),
        threshold=threshold,
        at=at,
        number=number,
        context=tuple(map(json.loads(context).get, features)) if features else None,
        eligible=eligible,
        slate=slate,
        position=place or 0,
        seq=seq,
        timed=bool(timed),
    )


def _standing(
    kind: Any, outcome: float | None, left: object, at: float | None, timed: object
) -> Standing:
    if kind in (DECIDED, RECORDED):
        return PENDING
    if kind not in STATUSES:
        raise _unknown(kind)
    return Standing(kind, outcome, bool(left), at, bool(timed))


def _unknown(kind: object) -> ValueError:
    return ValueError(f"an event of the unknown kind {kind!r}")
