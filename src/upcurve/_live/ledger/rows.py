"""Events as the rows of a store. What is written here must be read for ever."""

import itertools
import json
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from upcurve._arms import Arm
from upcurve._compile.records import Records
from upcurve._live.learning.columns import EventColumns, or_none
from upcurve._live.learning.records import CASE, STATES, CaseNumbers
from upcurve._live.ledger.descriptions import in_full, settings_in_full
from upcurve._live.ledger.events import (
    PENDING,
    STATUSES,
    BanditChanged,
    CaseAssigned,
    Details,
    Event,
    OutcomeChanged,
    SegmentName,
    Standing,
    Values,
    as_key,
    as_plain,
)
from upcurve._live.spec import checked_settings

DECIDED, RECORDED = "decided", "recorded"
# A case's record, id, segment, details and `seq`.
Packed = tuple[bytes, str, SegmentName, Details, int]
DETAILS = CaseAssigned._fields[len(CaseNumbers.__annotations__) :]
_new_tuple = tuple.__new__
# How each kind's `detail` becomes plain data, and comes back.
_PLAIN_FORMS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "arm_added": (in_full, Arm.from_dict),
    "arm_changed": (in_full, Arm.from_dict),
    "arm_retired": (bool, bool),
    "settings_changed": (settings_in_full, checked_settings),
    "columns_named": (list, tuple),
    "vectors_sized": (dict, dict),
    "cases_erased": (list, tuple),
}


def unpacked(cases: Sequence[Packed]) -> tuple[Records, dict[str, Sequence[Any]]]:
    """As `of_cases` takes them."""
    records, ids, names, details, seqs = zip(*cases, strict=True)
    numbers = np.frombuffer(b"".join([it[: CASE.size] for it in records]), CaseNumbers.dtype)
    explanations = [it[CASE.size :] or None for it in records]
    columns = ids, names, explanations, *zip(*details, strict=True), seqs
    return numbers, dict(zip(DETAILS, columns, strict=True))


def of_cases(
    bandit: int, numbers: Records, details: dict[str, Sequence[Any]], features: Sequence[str]
) -> list[Sequence[Any]]:
    """A column for the bandit, and one for each of `queries.COLUMNS["case"]`.

    `details` has a column for each of the other fields of `CaseAssigned`.
    """
    found: dict[str, Any] = {name: numbers[name].tolist() for name in CaseNumbers.__annotations__}
    found |= {name: details[name] for name in DETAILS}
    for name in "probability", "least_probability", "threshold":
        found[name] = [None if it != it else it for it in found[name]]
    found["position"] = [a and b for a, b in zip(found["slate"], found["position"], strict=True)]
    found["chosen"] = [DECIDED if it else RECORDED for it in found["chosen"]]
    found["timed"] = [it or None for it in found["timed"]]
    found["segment"] = list(map(as_key, found["segment"]))
    found["context"] = _as_json(features, found["context"])
    found["person"] = [it if it is None else as_key(it) for it in found["person"]]
    return [[bandit] * len(numbers), *found.values()]


def _as_json(features: Sequence[str], contexts: Sequence[Values | None]) -> list[str | None]:
    """An object for each case, of the features that it has."""
    given = list(filter(None, contexts))
    kinds = set(map(type, itertools.chain.from_iterable(given)))
    named: Iterable[Any] = map(dict, map(zip, itertools.repeat(features), given))
    if bytes in kinds:
        named = (as_plain(features, it) for it in given)
    if type(None) in kinds:
        named = ({name: it for name, it in each.items() if it is not None} for each in named)
    texts = map(bytes.decode, map(to_json, named))
    return [next(texts) if it else None for it in contexts]


def of_changes(bandit: int, changes: EventColumns, written: float, actor: str | None) -> list[Any]:
    """A column for the bandit, and one for each of `queries.COLUMNS["outcome"]`."""
    after, steps, count = changes.after, changes.steps, changes.size
    return [
        [bandit] * count,
        np.array(STATES, object)[after["status"]].tolist(),
        or_none(~np.isnan(after["outcome"]), after["outcome"]),
        or_none(after["left"] > 0, True),
        or_none(~np.isnan(after["at"]), after["at"]),
        or_none(after["timed"], True),
        *(steps["revision"].tolist(), steps["seq"].tolist(), [written] * count, [actor] * count),
        changes.details["id"].tolist(),
        list(map(as_key, changes.details["segment"].tolist())),
        [it or None for it in steps["assigned"].tolist()],
    ]


def of_event(event: OutcomeChanged | BanditChanged) -> tuple[str, tuple[Any, ...]]:
    """Which of `queries.COLUMNS` it has, and their values."""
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
        None if detail is None else json.dumps(_PLAIN_FORMS[kind][0](detail)),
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
    return _new_tuple(OutcomeChanged, (case, before, after, revision, seq, written, actor))


def bandit_event_in(row: Sequence[Any]) -> BanditChanged:
    kind, detail, arm, *rest = row
    if kind not in _PLAIN_FORMS:
        raise _unknown(kind)
    if arm is not None and arm < 0:
        raise ValueError(f"an event on the arm {arm}")
    return BanditChanged(kind, detail and _PLAIN_FORMS[kind][1](json.loads(detail)), arm, *rest)


def case_in(columns: Sequence[Any], features: Sequence[str]) -> CaseAssigned:
    """The columns are in the order of the event's fields."""
    row = list(columns)
    if row[7] not in (DECIDED, RECORDED):
        raise _unknown(row[7])
    row[5:9] = row[5] or 0, bool(row[6]), row[7] == DECIDED, bool(row[8])
    row[16], row[21] = from_json(row[16]), row[21] and from_json(row[21])
    row[19] = values_in(row[19], features) if features else None
    return _new_tuple(CaseAssigned, row)


def values_in(text: str | None, features: Sequence[str]) -> Values:
    values = tuple(map(from_json(text or "{}").get, features))
    if text and "[" in text:
        return tuple(array("d", it).tobytes() if type(it) is list else it for it in values)
    return values


def standing_in(
    kind: Any, outcome: float | None, left: object, at: float | None, timed: object
) -> Standing:
    if kind in (DECIDED, RECORDED):
        return PENDING
    if kind not in STATUSES and kind != "moved":
        raise _unknown(kind)
    return _new_tuple(Standing, (kind, outcome, bool(left), at, bool(timed)))


def status_in(kind: str) -> str:
    return standing_in(kind, None, None, None, None).status


def name_in(key: str) -> SegmentName:
    name: SegmentName = from_json(key)
    return name


def _unknown(kind: object) -> ValueError:
    return ValueError(f"an event of the unknown kind {kind!r}")
