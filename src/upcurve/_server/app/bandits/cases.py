"""Assigning a case, looking one up, and moving it or changing its outcome."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

from fastapi import Response

from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError, UnknownDecisionError
from upcurve._live.ledger.events import EVERY, OPEN_STATUSES
from upcurve._server.api import paging
from upcurve._server.app.addresses import NameInPage, page_of
from upcurve._server.app.bandits import fields
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.bandits.undoing import text_of
from upcurve._server.app.pages import Visit, page_router, refused_on
from upcurve._server.refusals import refusal_for
from upcurve._service.bandit import ManagedBandit
from upcurve._service.typed import outcome_in
from upcurve._warnings import collected

_ON_A_PAGE = 50

router = page_router("/bandits/{name}")


@router.get("/assign")
def assign_page(visit: Visit, name: NameInPage) -> Response:
    shown, id = Shown(visit, name), visit.query_params.get("id")
    policy = shown.spec.policy
    last = None if id is None or visit.problem else shown.bandit.cases.one(id)
    return shown.page(
        "assign",
        "assign",
        last=last,
        # The case's id is made with the form, so that sending the form twice assigns it once.
        new_id=f"{datetime.now(UTC):%y%m%d}-{secrets.token_hex(5)}",
        arms=shown.arms_in_use(),
        features=shown.spec.features or {},
        needs_rows=policy._needs_context() and not shown.spec.features,
        segments=[] if shown.spec.pool_segments else shown.bandit.cases.names("segment", None, 200),
        needs_threshold=policy._needs_threshold(),
    )


@router.post("/assign")
@refused_on(assign_page)
def assign(visit: Visit, name: NameInPage) -> Response:
    shown, case = Shown(visit, name), dict[str, Any]()
    bandit, kinds = shown.bandit, shown.spec.case_types
    if segment := visit.field("segment"):
        case["segment"] = bandit.called("segment", segment)
        _confirm_if_new(shown, case["segment"])
    if kinds:
        case["case_type"] = fields.option_at(visit.field("case_type"), kinds, "a case type")
    if away := visit.fields.getlist("away"):
        excluded = {fields.option_at(place, shown.arm_names, "an arm") for place in away}
        case["eligible"] = [arm for arm in bandit.arms if arm not in excluded]
        if not case["eligible"]:
            raise InputError("every arm is marked as unable to take the case")
    if features := shown.spec.features:
        typed = {name: visit.field(f"feature-{place}") for place, name in enumerate(features)}
        case["context"] = bandit.features_called(typed)
    id = visit.field("id") or visit.field("new_id")
    if visit.field("arm") or visit.field("at"):
        _record(shown, id, case)
        return visit.redirect(shown.link("case", id=id), "The past case is entered.")
    threshold = fields.optional_number(visit, "threshold", "the threshold")
    is_known = bool(visit.field("id")) and any(bandit.cases.with_ids([id]))
    decision = bandit.decide(id=id, threshold=threshold, **case)
    visit.metrics.count_decisions(name)
    notice = "This reference was assigned before, so nothing has changed." * is_known
    return visit.redirect(shown.link("assign", id=decision.id), notice)


def _confirm_if_new(shown: Shown, segment: str | int) -> None:
    """Where segments learn alone, a slip of the finger would start again from nothing."""
    bandit = shown.bandit
    if shown.spec.pool_segments or shown.visit.field("new_segment") == str(segment):
        return
    if not bandit.cases.exist("segment", [segment]):
        like = "".join(
            f" Did you mean {brief(it)}?" for it in bandit.lookalikes("segment", segment)[:1]
        )
        raise InputError(
            f"the segment {brief(segment)} is new, so it will start from nothing.{like} To go "
            "ahead, send the form again",
            field="segment",
        )


def _record(shown: Shown, id: str, case: dict[str, Any]) -> None:
    """It is pending, like any other."""
    visit = shown.visit
    arm = fields.option_at(visit.field("arm"), shown.arm_names, "the arm that had the past case")
    try:
        at = datetime.fromisoformat(visit.field("at")).replace(tzinfo=visit.zone).timestamp()
    except (ValueError, OverflowError):
        raise InputError("give the date and time of the past case", field="at") from None
    if at > time.time():
        raise InputError("a past case cannot be in the future", field="at")
    if any(shown.bandit.cases.with_ids([id])):
        raise ConflictError(f"there is a case {brief(id)} already", field="id")
    shown.bandit.record_pending(arm, id, at, **case)


@router.get("/cases")
def cases(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    if id := visit.query_params.get("find", "").strip():
        try:
            return visit.redirect(shown.link("case", id=shown.bandit.cases.one(id).id))
        except (InputError, UnknownDecisionError) as error:
            if like := shown.bandit.lookalikes("id", id):
                return visit.redirect(shown.link("case", id=like[0]))
            visit.problem = refusal_for(error)
    scope, before = shown.scope(), paging.position(visit.query_params.get("before"), int)
    rows, last = shown.bandit.cases.page(scope, before, _ON_A_PAGE, newest_first=True)
    scope = EVERY if scope == shown.whole else scope
    older = last and shown.link("cases", scope, before=paging.cursor(last))
    values = {"scope": scope, "is_all": scope is EVERY, "is_first": before is None}
    return shown.page("cases", "cases", rows=rows, older=older, **values)


@router.get("/case")
def case_page(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    case = shown.bandit.cases.one(visit.query_params.get("id", ""))
    with collected() as notes:
        why = shown.bandit.explain(case.id)
    is_shown = why["eligible"] | (len(why) <= _ON_A_PAGE)
    ranked = why[is_shown].sort_values("probability", ascending=False, kind="stable")
    return shown.page(
        "case",
        "cases",
        case=case,
        is_open=case.status in OPEN_STATUSES,
        why=ranked.head(_ON_A_PAGE).reset_index().to_dict("records"),
        notes=notes,
        values=_as_typed(case.context),
        changes=list(shown.bandit.changes(case.id).itertuples()),
        others=[
            (place, shown.arm(arm))
            for place, arm in shown.arms_in_use()
            if arm != case.arm or case.status == "cancelled"
        ],
    )


@router.post("/case")
@refused_on(case_page)
def change_case(visit: Visit, name: NameInPage) -> Response:
    bandit, id = visit.catalog.open(name), visit.query_params.get("id", "")

    def change() -> str:
        visit.require_unchanged(len(bandit.changes(id)))
        if visit.field("action") == "cancel":
            bandit.cancel(id)
            return "The case is cancelled."
        if visit.field("action") == "features":
            names = list(bandit.spec.features or ())
            typed = {it: visit.field(f"feature-{place}") for place, it in enumerate(names)}
            values = dict.fromkeys(names) | bandit.features_called(typed)
            # What was left as the page showed it keeps its type and all its digits.
            shown_as = _as_typed(bandit.cases.one(id).context)
            values = {it: values[it] for it in names if typed[it] != shown_as[it]}
            is_new = bandit.correct_features(id, values, visit.field("reason"))
            return "The case is corrected." if is_new else "Nothing was different."
        if visit.field("action") == "reassign":
            place = visit.field("arm")
            arm = fields.option_at(place, bandit.arm_names, "an arm") if place else None
            bandit.reassign(id, arm, reason=visit.field("reason"))
            return "The case is moved."
        _observe(visit, bandit, id)
        return "The outcome is saved."

    notice, action = bandit.noted(lambda: bandit.batch(change))
    done = text_of(action) if visit.field("action") == "cancel" else None
    visit.metrics.count_outcomes(name, int(not visit.field("action")))
    return visit.redirect(page_of(name, "case", id=id, done=done), notice)


def _as_typed(context: dict[str, Any] | None) -> dict[str, str]:
    return {
        name: "" if it is None else str(int(it) if type(it) is bool else it)
        for name, it in (context or {}).items()
    }


def _observe(visit: Visit, bandit: ManagedBandit, id: str) -> None:
    outcome = outcome_in(visit.field("outcome"))
    flags: dict[str, Any] = {key: bool(visit.field(key)) for key in ("provisional", "replace")}
    if visit.field("left") or visit.field("had_left"):
        flags["left"] = bool(visit.field("left"))
    try:
        bandit.observe(id, outcome, **flags)
    except ConflictError:
        raise ConflictError("the case was changed meanwhile; it now stands as below") from None
