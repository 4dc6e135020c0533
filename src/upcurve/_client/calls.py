"""`Bandit`'s methods as requests to the service, written once for both clients."""

import math
import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upcurve._arms import Arm, as_arm, checked_name
from upcurve._client.encoding import context_of, table_of
from upcurve._client.exchange import Service, Steps
from upcurve._descriptions import brief, checked
from upcurve._errors import ConflictError, InputError
from upcurve._fairness import Caps, Floors
from upcurve._limits import MAX_PAGE
from upcurve._live.ledger.events import Decision
from upcurve._live.queries.history import (
    TIME_COLUMNS,
    Change,
    Gain,
    Row,
    changes_frame,
    decisions_frame,
    history_frame,
)
from upcurve._live.values import (
    UNCHANGED,
    Unchanged,
    as_utc,
    changes_in,
    checked_age,
    checked_id,
    checked_left,
    checked_number,
    checked_reason,
    checked_segment,
    checked_time,
)
from upcurve._warnings import warn

if TYPE_CHECKING:
    import pandas as pd

    from upcurve._tables import Source
    from upcurve.policies import Policy

_Name = str | int
_Time = datetime | str | float


class Calls:
    def __init__(self, service: Service, name: str) -> None:
        self.service, self.name = service, name
        self._named: dict[str, str] = {}
        self._path = f"/v1/bandits/{_placed(name, 'bandit', self._named)}"

    def arms(self) -> Steps[list[_Name]]:
        return list((yield from self._ask("GET", ""))["arms"])

    def policy(self) -> "Steps[Policy]":
        from upcurve.policies import Policy

        return Policy.from_dict((yield from self._setting("policy")))

    def floors(self) -> Steps[Floors | None]:
        floors = yield from self._setting("floors")
        return None if floors is None else Floors.from_dict(floors)

    def caps(self) -> Steps[Caps | None]:
        caps = yield from self._setting("caps")
        return None if caps is None else Caps.from_dict(caps)

    def horizon(self) -> Steps[int | None]:
        horizon: int | None = yield from self._setting("horizon")
        return horizon

    def matures(self) -> Steps[timedelta | None]:
        seconds = yield from self._setting("matures")
        return None if seconds is None else timedelta(seconds=seconds)

    def default_outcome(self) -> Steps[float | None]:
        outcome: float | None = yield from self._setting("default_outcome")
        return outcome

    def holdout(self) -> Steps[float | None]:
        share: float | None = yield from self._setting("holdout")
        return share

    def control(self) -> Steps[_Name | None]:
        arm: _Name | None = yield from self._setting("control")
        return arm

    def seed(self) -> Steps[int]:
        return int((yield from self._setting("seed")))

    def decide(
        self,
        *,
        id: str | None = None,
        eligible: Iterable[_Name] | None = None,
        segment: _Name | None = None,
        case_type: _Name | None = None,
        context: Any = None,
        threshold: float | None = None,
        person: _Name | None = None,
        at: _Time | None = None,
    ) -> Steps[Decision]:
        body = _question(eligible, segment, case_type, context, threshold) | _case(id, person, at)
        return _decision((yield from self._ask("POST", "/decisions", body)))

    def slate(
        self,
        k: int,
        *,
        id: str | None = None,
        eligible: Iterable[_Name] | None = None,
        segment: _Name | None = None,
        case_type: _Name | None = None,
        context: Any = None,
        threshold: float | None = None,
        person: _Name | None = None,
        at: _Time | None = None,
    ) -> Steps[list[Decision]]:
        body = _question(eligible, segment, case_type, context, threshold) | _case(id, person, at)
        answer = yield from self._ask("POST", "/slates", body | {"k": k})
        return list(map(_decision, answer["decisions"]))

    def decide_table(
        self,
        /,
        table: "Source",
        *,
        id: str | None = None,
        eligible: Iterable[_Name] | None = None,
        capacity: Mapping[Any, int] | None = None,
        **options: Any,
    ) -> "Steps[pd.DataFrame]":
        body = options | table_of(table) | {"id": id, "eligible": _names(eligible)}
        body["capacity"] = list(capacity.items()) if hasattr(capacity, "items") else capacity  # type: ignore[union-attr]
        answer = yield from self._send_table("/tables/decisions", body)
        return decisions_frame(*(answer[name] for name in Decision._fields))

    def observe(
        self,
        id: str,
        outcome: float | timedelta,
        *,
        provisional: bool = False,
        replace: bool = False,
        left: bool | None = None,
        at: _Time | None = None,
    ) -> Steps[None]:
        body = _outcome(outcome, provisional, left) | {"replace": bool(replace)} | _when(at)
        yield from self._ask_of_case("PUT", id, "outcome", body)

    def observe_table(self, /, table: "Source", **options: Any) -> Steps[int]:
        # A repeat would do no harm, but its count would be wrong.
        body = options | table_of(table)
        return int(
            (yield from self._ask("POST", "/tables/outcomes", body, repeatable=False))["observed"]
        )

    def reassign(
        self,
        id: str,
        arm: _Name | None = None,
        *,
        eligible: Iterable[_Name] | None = None,
        reason: str | None = None,
        context: Any = None,
    ) -> Steps[Decision]:
        body = _question(eligible, None, None, context) | {
            "arm": arm,
            "reason": checked_reason(reason),
        }
        # Asked twice, the bandit would choose twice.
        moved = yield from self._ask_of_case(
            "POST", id, "reassign", body, repeatable=arm is not None
        )
        return _decision(moved)

    def record(
        self,
        arm: _Name,
        outcome: float | timedelta,
        *,
        id: str | None = None,
        provisional: bool = False,
        left: bool | None = None,
        segment: _Name | None = None,
        case_type: _Name | None = None,
        context: Any = None,
        person: _Name | None = None,
        at: _Time | None = None,
        outcome_at: _Time | None = None,
    ) -> Steps[Decision]:
        body = _question(None, segment, case_type, context) | _case(id, person, at) | {"arm": arm}
        body |= _outcome(outcome, provisional, left) | _when(outcome_at, "outcome_at")
        return _decision((yield from self._ask("POST", "/records", body)))

    def record_table(
        self,
        /,
        table: "Source",
        *,
        id: str | None = None,
        context: Sequence[str] | str = (),
        **options: Any,
    ) -> Steps[int]:
        columns = [context] if isinstance(context, str) else list(context)
        body = options | table_of(table) | {"id": id, "context": columns}
        return int((yield from self._send_table("/tables/records", body))["recorded"])

    def cancel(self, id: str) -> Steps[None]:
        yield from self._ask_of_case("POST", id, "cancel")

    def expire(
        self, older_than: timedelta, outcome: float | timedelta, *, at: _Time | None = None
    ) -> Steps[int]:
        age, value = checked_age(older_than), checked_number(outcome, "an outcome")
        body = {"older_than_seconds": age, "outcome": value} | _when(at)
        # A repeat would do no harm, but its count would be wrong.
        return int((yield from self._ask("POST", "/expire", body, repeatable=False))["expired"])

    def add_arm(self, arm: _Name | Arm) -> Steps[None]:
        new = as_arm(arm)
        try:
            answer = yield from self.service.ask(
                "POST", f"{self._path}/arms", new.to_dict(), self._named
            )
        except ConflictError as error:
            raise InputError(str(error), field=error.field) from None
        if answer.status == 200 and not answer.is_repeat:
            raise InputError(f"duplicate arm name {brief(new.name)}")

    def retire_arm(self, arm: _Name) -> Steps[None]:
        yield from self._ask("POST", "/arms/retire", {"name": arm})

    def update(
        self,
        *,
        floors: Floors | Unchanged | None = UNCHANGED,
        caps: Caps | Unchanged | None = UNCHANGED,
        horizon: int | Unchanged | None = UNCHANGED,
        policy: "Policy | Unchanged | None" = UNCHANGED,
        matures: timedelta | Unchanged | None = UNCHANGED,
        default_outcome: float | timedelta | Unchanged | None = UNCHANGED,
        holdout: float | Unchanged | None = UNCHANGED,
        control: _Name | Unchanged | None = UNCHANGED,
    ) -> Steps[None]:
        body = changes_in(floors, caps, horizon, policy, matures, default_outcome, holdout, control)
        yield from self._ask("PATCH", "", body)

    def erase(
        self, *, id: str | None = None, segment: _Name | None = None, person: _Name | None = None
    ) -> Steps[int]:
        body = {"id": id, "segment": segment, "person": person}
        return int((yield from self._ask("POST", "/erase", body, repeatable=False))["erased"])

    def copy(self, name: str) -> "Steps[Calls]":
        yield from self._ask("POST", "/copy", {"name": name}, repeatable=False)
        return Calls(self.service, name)

    def delete(self) -> Steps[None]:
        yield from self._ask("DELETE", "", repeatable=False)

    def probabilities(
        self,
        *,
        eligible: Iterable[_Name] | None = None,
        segment: _Name | None = None,
        case_type: _Name | None = None,
        context: Any = None,
        threshold: float | None = None,
        at: _Time | None = None,
    ) -> "Steps[pd.Series[float]]":
        body = _question(eligible, segment, case_type, context, threshold) | _when(at)
        return _by_arm((yield from self._ask("POST", "/probabilities", body)))["probability"]

    def predict(
        self, context: Any, threshold: float | None = None, *, segment: _Name | None = None
    ) -> "Steps[pd.DataFrame]":
        body = _question(None, segment, None, context, threshold)
        return _by_arm((yield from self._ask("POST", "/predict", body)))

    def beliefs(
        self,
        *,
        segment: _Name | None = None,
        context: Any = None,
        case_type: _Name | None = None,
        by: str | None = None,
        at: _Time | None = None,
    ) -> "Steps[pd.DataFrame]":
        body = _question(None, segment, case_type, context) | _when(at) | {"by": by}
        return _by_arm((yield from self._ask("POST", "/beliefs", body)), by)

    def gain(self, *, at: _Time | None = None) -> Steps[Gain]:
        found = yield from self._ask("GET", "/gain", query=_scope(None, None, at))
        unknown = Gain(math.nan, -math.inf, math.inf, math.nan, "")
        return unknown._replace(**{it: found[it] for it in Gain._fields if found[it] is not None})

    def summary(
        self,
        *,
        segment: _Name | None = None,
        all_segments: bool | None = None,
        at: _Time | None = None,
    ) -> "Steps[pd.DataFrame]":
        query = _scope(segment, all_segments, at)
        return _by_arm((yield from self._ask("GET", "/summary", query=query)))

    def history(
        self,
        *,
        segment: _Name | None = None,
        all_segments: bool | None = None,
        at: _Time | None = None,
    ) -> "Steps[pd.DataFrame]":
        query, rows = _scope(segment, all_segments, at) | {"limit": MAX_PAGE}, []
        while True:
            page = yield from self._ask("GET", "/decisions", query=query)
            for case in page["decisions"]:
                for name in TIME_COLUMNS:
                    case[name] = case[name] and datetime.fromisoformat(case[name]).timestamp()
                rows.append(Row(*map(case.get, Row._fields)))
            if page["next"] is None:
                return history_frame(rows, (yield from self._setting("features")) or {})
            query["after"] = page["next"]

    def explain(self, id: str) -> "Steps[pd.DataFrame]":
        return _by_arm((yield from self._ask_of_case("GET", id, "explanation")))

    def changes(self, id: str | None = None) -> "Steps[pd.DataFrame]":
        asking = (
            self._ask("GET", "/changes") if id is None else self._ask_of_case("GET", id, "changes")
        )
        found = [
            Change(**change | {"at": datetime.fromisoformat(change["at"]).timestamp()})
            for change in (yield from asking)["changes"]
        ]
        return changes_frame(found)

    def backup(self, file: str | os.PathLike[str]) -> Steps[None]:
        if os.path.lexists(path := Path(file).expanduser()):
            raise InputError(f"{file} is there already; name a new file", field="file")
        content = (yield from self.service.ask("POST", "/v1/backup")).body
        try:
            with tempfile.TemporaryDirectory(prefix=".upcurve-", dir=path.parent) as folder:
                (draft := Path(folder, "copy")).touch(0o600)
                draft.write_bytes(content)
                draft.replace(path)
        except OSError as error:
            raise InputError(f"cannot write {file}: {error.strerror}", field="file") from None

    def _ask_of_case(
        self, method: str, id: str, what: str, body: Any = None, **options: Any
    ) -> Steps[Any]:
        query: dict[str, str] = {}
        path = f"/decisions/{_placed(checked_id(id), 'id', query)}/{what}"
        return self._ask(method, path, body, query, **options)

    def _ask(
        self, method: str, path: str, body: Any = None, query: Any = None, **options: Any
    ) -> Steps[Any]:
        request = method, self._path + path, body, self._named | (query or {})
        body = (yield from self.service.ask(*request, **options)).body
        for message in (body or {}).get("warnings", ()):
            warn(message)
        return body

    def _setting(self, name: str) -> Steps[Any]:
        return (yield from self._ask("GET", ""))["description"].get(name)

    def _send_table(self, path: str, body: Mapping[str, Any]) -> Steps[Any]:
        return self._ask("POST", path, body, repeatable=body["id"] is not None)


def _placed(name: str, key: str, query: dict[str, str]) -> str:
    """A name's part of the path. One that a proxy might change goes in the query instead."""
    if re.fullmatch(r"\w[\w:.-]*", name, re.ASCII):
        return name
    query[key] = name
    return "-"


def _names(eligible: Any) -> tuple[Any, ...] | None:
    return None if eligible is None else checked(eligible, tuple[Any, ...], "eligible")


def _question(
    eligible: Any, segment: Any, case_type: Any, context: Any, threshold: Any = None
) -> dict[str, Any]:
    body = {
        "eligible": _names(eligible),
        "segment": checked_segment(segment),
        "case_type": case_type,
        "context": context_of(context),
        "threshold": threshold,
    }
    return {key: value for key, value in body.items() if value is not None}


def _case(id: Any, person: Any, at: Any) -> dict[str, Any]:
    """Every case gets an id here, so that a retry cannot make a second one."""
    return {
        "id": uuid.uuid4().hex if id is None else checked_id(id),
        "person": None if person is None else checked_name(person, "person"),
        "at": None if at is None else checked_time(at),
    }


def _when(at: Any, key: str = "at") -> dict[str, Any]:
    return {} if at is None else {key: checked_time(at)}


def _outcome(outcome: Any, provisional: bool, left: bool | None) -> dict[str, Any]:
    value, has_left = checked_number(outcome, "an outcome", "outcome"), checked_left(left)
    return {"outcome": value, "provisional": bool(provisional), "left": has_left}


def _scope(segment: Any, all_segments: bool | None, at: Any) -> dict[str, Any]:
    name = checked_segment(segment)
    named = {} if name is None else {"segment" if isinstance(name, str) else "segment_number": name}
    scope = {} if all_segments is None else {"all_segments": bool(all_segments)}
    return named | scope | {key: as_utc(it).isoformat() for key, it in _when(at).items()}


def _decision(body: Mapping[str, Any]) -> Decision:
    return Decision(body["id"], body["arm"], body["probability"])


def _by_arm(body: Mapping[str, Any], by: str | None = None) -> "pd.DataFrame":
    import pandas as pd

    index = ["arm"] if by is None else ["band", "arm"]
    frame = pd.DataFrame(body["arms"] or {key: [] for key in index}).set_index(index)
    frame.index.names = [by, "arm"][-len(index) :]
    return frame.astype(dict.fromkeys(frame.columns[frame.dtypes == "object"], float))
