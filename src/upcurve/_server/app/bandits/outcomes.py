"""Working through the cases that wait for an outcome, by hand or with a file."""

import contextlib
import io
import math
import time
from datetime import timedelta
from urllib.parse import unquote

from fastapi import Response

from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError, UpcurveError
from upcurve._server.app.addresses import NameInPage
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.pages import Visit, page_router, refused_on
from upcurve._server.app.wording import counted, figure
from upcurve._server.refusals import refusal_for
from upcurve._service.bandit import ManagedBandit
from upcurve._service.typed import number_in, outcome_in
from upcurve._warnings import collected

_ON_A_PAGE = 25
_OUTCOME_FIELD = "outcome:"

router = page_router("/bandits/{name}")


@router.get("/pending")
def pending_page(visit: Visit, name: NameInPage) -> Response:
    shown, after = Shown(visit, name), _place(visit.query_params.get("after"))
    cases, due = shown.bandit.cases, shown.overdue_before(time.time())
    rows, last = cases.waiting(after, _ON_A_PAGE)
    if after is not None and not rows:
        (rows, last), after = cases.waiting(None, _ON_A_PAGE), None
    return shown.page(
        "pending",
        "pending",
        rows=rows,
        count=shown.count_waiting(),
        overdue=shown.count_waiting(until=due),
        due=due,
        is_first=after is None,
        later=last and shown.link("pending", after=f"{last[0]!r}_{last[1]}"),
    )


@router.post("/pending")
@refused_on(pending_page)
def report(visit: Visit, name: NameInPage) -> Response:
    bandit, action = visit.catalog.open(name), visit.field("action")
    count = _upload(visit, bandit) if action == "upload" else _save_typed(visit, bandit)
    visit.metrics.count_outcomes(name, count)
    nothing = (
        "The file holds no new outcome." if action == "upload" else "No outcome was filled in."
    )
    saved = f"Saved {counted(count, 'outcome')}."
    return visit.redirect(visit.address, saved if count else nothing)


@router.get("/close")
def close_page(visit: Visit, name: NameInPage) -> Response:
    """Says what would be closed. Only its form closes."""
    shown, query = Shown(visit, name), visit.query_params
    try:
        days = number_in(query.get("days", ""), "the number of days")
        if not 0 <= days <= 100_000:
            raise InputError(f"the number of days must be from 0 to 100,000, not {days:g}")
        outcome, until = outcome_in(query.get("outcome", "")), time.time() - days * 86_400
    except InputError as error:
        visit.problem = refusal_for(error)
        return shown.page("close", "pending", count=0)
    values = {"count": shown.count_waiting(until), "outcome": outcome, "until": until}
    return shown.page("close", "pending", **values)


@router.post("/close")
@refused_on(close_page)
def close(visit: Visit, name: NameInPage) -> Response:
    """Only the cases that the page counted, however long it has been open."""
    shown, until = Shown(visit, name), number_in(visit.field("until"), "the time")
    outcome, now = outcome_in(visit.query_params.get("outcome", "")), time.time()
    count = shown.bandit.expire(timedelta(seconds=min(max(now - until, 0), 1e10)), outcome, at=now)
    return visit.redirect(shown.link("pending"), f"Closed {counted(count, 'case')}.")


def _place(text: str | None) -> tuple[float, int] | None:
    at, _, seq = (text or "").partition("_")
    with contextlib.suppress(ValueError):
        if math.isfinite(float(at)) and 0 <= int(seq) < 2**63:
            return float(at), int(seq)
    return None


def _save_typed(visit: Visit, bandit: ManagedBandit) -> int:
    outcomes = {
        id: outcome_in(visit.field(key), f"the outcome of {brief(id)}")
        for key in visit.fields
        if key.startswith(_OUTCOME_FIELD) and visit.field(key)
        for id in [unquote(key.removeprefix(_OUTCOME_FIELD))]
    }

    def observe_all() -> None:
        for id, outcome in outcomes.items():
            try:
                bandit.observe(id, outcome)
            except ConflictError:
                case = bandit.cases.one(id)
                state = f"already has the outcome {figure(case.outcome)}"
                state = "was cancelled" if case.status == "cancelled" else state
                raise ConflictError(f"{brief(id)}: the case {state}. Nothing was saved") from None
            except UpcurveError as error:
                raise InputError(f"{brief(id)}: {error}. Nothing was saved") from None

    bandit.batch(observe_all)
    return len(outcomes)


def _upload(visit: Visit, bandit: ManagedBandit) -> int:
    name, file = visit.upload("file")
    content = io.BytesIO(file.read())
    content.name = name
    with collected():
        return bandit.observe_table(
            content,
            id=visit.field("id") or "id",
            outcome=visit.field("outcome") or "outcome",
            replace=bool(visit.field("replace")),
            success=visit.field("success") or None,
            decimal=visit.field("decimal") or None,
        )
