"""The dashboard's route: it gathers what the page shows."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

import pandas as pd
from fastapi import Query
from fastapi.responses import HTMLResponse

from upcurve._arms import checked_name
from upcurve._descriptions import brief
from upcurve._errors import InputError, StoreError
from upcurve._live.events import SegmentName
from upcurve._live.managed import ManagedBandit as Bandit
from upcurve._live.view import Row
from upcurve._server.api import requests
from upcurve._server.refusals import refusal_for
from upcurve._server.routing import Call, new_router

if TYPE_CHECKING:
    from upcurve._reports.dashboard import Shown

_NEWEST_CASES = 10_000
_SEGMENTS_LINKED = 20
_HEADERS = {"Content-Security-Policy": "frame-ancestors 'none'; form-action 'self'"}

router = new_router("dashboard")


class Choice(requests.InSegment, extra="ignore"):
    bandit: str | None = None
    find: str | None = None


@router.get("/", include_in_schema=False)
def dashboard(call: Call, choice: Annotated[Choice, Query()]) -> HTMLResponse:
    # Matplotlib is slow to import, and a worker may never need it.
    from upcurve._reports.dashboard import Link, render

    names = sorted(call.catalog.names())
    name = choice.bandit or next(iter(names), None)
    links = [Link(each, _address(each, None), each == name) for each in names]
    shown, problem, status = None, "", 200
    if name is not None:
        try:
            bandit = call.catalog.open(name)
            segment = choice.chosen if choice.find is None else _found(bandit, choice.find)
            shown = _shown(name, bandit, segment)
        except (InputError, StoreError) as error:
            refusal = refusal_for(error)
            problem, status = refusal.detail, refusal.status
    return HTMLResponse(render(links, shown, datetime.now(UTC), problem), status, _HEADERS)


def _found(bandit: Bandit, typed: str) -> SegmentName:
    """The segment that someone typed: text if there is such a one, or else a number."""
    readings: list[str | int] = [checked_name(typed, "a segment's name"), typed.strip()]
    if typed.strip().removeprefix("-").isdecimal() and abs(int(typed)) < 2**63:
        readings.append(int(typed))
    for segment in readings:
        if bandit.view.newest(segment, 1):
            return segment
    raise InputError(f"no segment named {brief(typed)} has had a case")


def _shown(name: str, bandit: Bandit, segment: SegmentName) -> "Shown":
    from upcurve._reports.dashboard import Link, Shown, label

    view = bandit.view
    segments: list[SegmentName] = [*view.segments(None, _SEGMENTS_LINKED)]
    if not segments or view.newest(None, 1):
        segments.insert(0, None)
    elif segment is None:
        # Every case has a segment, and an empty page would say that the bandit has had none.
        segment = segments[0]
    description, rows = view.description(), view.newest(segment, _NEWEST_CASES + 1)
    if segment not in segments:
        segments.append(segment)
    links = [
        Link("no segment" if each is None else label(each), _address(name, each), each == segment)
        for each in segments
    ]
    cases = pd.DataFrame(rows[-_NEWEST_CASES:], columns=list(Row._fields), dtype=object)
    return Shown(
        name=name,
        policy=repr(bandit.policy),
        lower_is_better=description["lower_is_better"],
        rank_floors=(description.get("floors") or {}).get("best", ()),
        segments=[] if segments == [None] else links,
        summary=bandit.summary(segment=segment),
        cases=cases.astype({"at": float, "experience": float, "outcome": float}),
        has_older_cases=len(rows) > _NEWEST_CASES,
    )


def _address(name: str, segment: SegmentName) -> str:
    key = "segment_number" if isinstance(segment, int) else "segment"
    return "?" + urlencode({"bandit": name} if segment is None else {"bandit": name, key: segment})
