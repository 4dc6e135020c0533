"""The first page: every bandit and what needs attention. And the form for a new one."""

from typing import Any, NamedTuple

from fastapi import Response

from upcurve._arms import checked_name
from upcurve._descriptions import brief
from upcurve._errors import InputError, UpcurveError
from upcurve._server.api import operations
from upcurve._server.app.addresses import page_of, request_to_copy
from upcurve._server.app.bandits import fields
from upcurve._server.app.bandits.assessment import Alert, Assessment
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.pages import Visit, page_router, paged, refused_on
from upcurve._server.refusals import refusal_for

_ON_A_PAGE = 20
_EXAMPLE = {"name": "teams", "arms": ["north", "south"], "floors": {"each": 0.1}}

router = page_router()


class _Listed(NamedTuple):
    name: str
    link: str
    assessment: Assessment | None
    alerts: list[Alert]


@router.get("/")
def overview(visit: Visit) -> Response:
    every = [_listed(visit, name) for name in sorted(visit.catalog.names())]
    part = paged(visit, sorted(every, key=lambda it: not it.alerts), _ON_A_PAGE)
    listed, troubled = list(map(_fitted, part.items)), sum(bool(it.alerts) for it in every)
    request = request_to_copy(visit, "POST", "/v1/bandits", _EXAMPLE)
    is_file = visit.catalog.store.backend.dialect.name == "sqlite"
    return visit.page(
        "bandits/overview.html",
        listed=listed,
        troubled=troubled,
        part=part,
        request=request,
        is_file=is_file,
    )


@router.post("/backup")
@refused_on(overview)
def backup(visit: Visit) -> Response:
    return operations.backup(visit)


@router.get("/new")
def new_page(visit: Visit) -> Response:
    return visit.page("bandits/new.html", families=fields.FAMILIES, policies=fields.POLICIES)


@router.post("/new")
@refused_on(new_page)
def create(visit: Visit) -> Response:
    name, arms = visit.field("name"), fields.lines_in(visit, "arms")
    if not name or not arms:
        raise InputError("give the bandit a name, and at least one arm")
    if len(arms) == 1 and "," in arms[0]:
        raise InputError("put each arm on a line of its own; commas do not part them", field="arms")
    for arm in arms:
        checked_name(arm, "an arm's name", "arms")
    numbers, categories = (fields.lines_in(visit, key) for key in ("numbers", "categories"))
    if both := set(numbers) & set(categories):
        raise InputError(f"{brief(min(both))} is listed as a number and as a category")
    floor, cap = (fields.share_in(visit, key, f"the {key}") for key in ("floor", "cap"))
    description: dict[str, Any] = {
        "arms": arms,
        "policy": fields.policy_in(visit),
        "lower_is_better": visit.field("better") == "lower",
        "horizon": fields.optional_number(visit, "horizon", "the horizon"),
        "floors": {"each": floor} if floor else None,
        "caps": None if cap is None else {"each": cap},
        "case_types": fields.lines_in(visit, "case_types"),
        "features": dict.fromkeys(numbers, "number") | dict.fromkeys(categories, "category")
        or None,
        "pool_segments": bool(visit.field("pool_segments")),
        **fields.lateness_in(visit),
    }
    _, is_new = visit.catalog.create(name, description)
    notice = "The bandit is ready for its first case." if is_new else "It was there already."
    return visit.redirect(page_of(name), notice)


def _listed(visit: Visit, name: str) -> _Listed:
    try:
        shown = Shown(visit, name)
        assessment = Assessment(shown, shown.whole)
        return _Listed(name, page_of(name), assessment, assessment.alerts)
    except UpcurveError as error:  # One that cannot be read must not hide the others.
        return _unreadable(name, error)


def _fitted(listed: _Listed) -> _Listed:
    try:
        _ = listed.assessment and listed.assessment.leader
    except UpcurveError as error:
        return _unreadable(listed.name, error)
    return listed


def _unreadable(name: str, error: UpcurveError) -> _Listed:
    link = page_of(name)
    return _Listed(name, link, None, [Alert(f"Cannot be read: {refusal_for(error)}", link)])
