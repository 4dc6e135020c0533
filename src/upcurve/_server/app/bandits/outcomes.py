"""Working through the cases that wait for an outcome, by hand or with a file."""

import math
import time
from collections.abc import Callable
from datetime import timedelta
from urllib.parse import unquote

from fastapi import Response

from upcurve._descriptions import brief, counted
from upcurve._errors import ConflictError, InputError, UpcurveError
from upcurve._live.tables.observing import Columns
from upcurve._reports.labels import printable
from upcurve._server.app.addresses import NameInPage
from upcurve._server.app.bandits import fields
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.bandits.undoing import text_of
from upcurve._server.app.pages import Visit, page_router, paged, refused_on, with_query
from upcurve._server.app.wording import figure
from upcurve._server.refusals import refusal_for
from upcurve._service.bandit import ManagedBandit
from upcurve._service.typed import number_in, outcome_in
from upcurve._tables import read_table
from upcurve._tables.cells import listed
from upcurve._warnings import collected

_ON_A_PAGE = 25
_OUTCOME_FIELD = "outcome:"

router = page_router("/bandits/{name}")


@router.get("/pending")
def pending_page(visit: Visit, name: NameInPage) -> Response:
    shown, query, now = Shown(visit, name), visit.query_params, time.time()
    due, text = shown.overdue_before(now), printable(query.get("find", "")).strip()
    places = range(len(shown.arm_names))
    arm = fields.option_at(query["arm"], places, "an arm") if query.get("arm") else None
    found = shown.bandit.find_waiting(now, due if query.get("overdue") else math.inf, arm, text)
    part = paged(visit, range(found.total), _ON_A_PAGE)
    return shown.page(
        "pending",
        "pending",
        rows=found.part(part.first - 1, _ON_A_PAGE),
        part=part,
        is_filtered=bool(text or arm is not None or query.get("overdue")),
        count=shown.count_waiting(),
        overdue=shown.count_waiting(until=due),
        due=due,
    )


@router.post("/pending")
@refused_on(pending_page)
def report(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    if visit.field("action") == "upload":
        return _upload(shown)
    return _saved(shown, lambda: _save_typed(visit, shown.bandit), "No outcome was filled in.")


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
    age = timedelta(seconds=min(max(now - until, 0), 1e10))
    count, action = shown.bandit.noted(lambda: shown.bandit.expire(age, outcome, at=now))
    address = shown.link("pending", done=text_of(action))
    return visit.redirect(address, f"Closed {counted(count, 'case')}.")


def _saved(shown: Shown, save: Callable[[], int], nothing: str) -> Response:
    visit, (count, action) = shown.visit, shown.bandit.noted(save)
    visit.metrics.count_outcomes(shown.name, count)
    kept = {key: visit.query_params.get(key) for key in ("find", "arm", "overdue", "page")}
    address = with_query(shown.link("pending"), **kept, done=text_of(action))
    return visit.redirect(address, f"Saved {counted(count, 'outcome')}." if count else nothing)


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


def _upload(shown: Shown) -> Response:
    """Says what it would save, until that is confirmed."""
    visit, cases = shown.visit, shown.bandit.cases
    columns = Columns(visit.field("id") or "id", visit.field("outcome") or "outcome", None, None)
    success, replace = visit.field("success") or None, bool(visit.field("replace"))
    with collected() as warnings:
        decimal = visit.field("decimal") or None
        table = read_table(visit.file("file"), columns=columns, decimal=decimal)
        news = shown.bandit.outcomes_to_report(table, columns, success, replace)
    if success is not None:
        warnings.append(
            f"Only ‘{success}’ counts as 1, of {listed(table.names(columns.outcome).labels)}"
        )
    if (changed := news.cases) and not visit.confirms([case[:2] for case in changed]):
        said = {id: outcome for id, _, _, outcome in changed[:_ON_A_PAGE]}
        return shown.page(
            "upload",
            "pending",
            count=len(changed),
            corrections=sum(is_corrected for _, _, is_corrected, _ in changed),
            rows=[(cases.row(it), said[it.case.id]) for it in cases.with_ids(list(said))],
            warnings=warnings,
        )
    nothing = "The file holds no new outcome."
    return _saved(shown, news.store, nothing)
