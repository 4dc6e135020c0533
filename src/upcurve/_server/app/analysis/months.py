"""An analysis from month to month: its name, a newer file, earlier reports, and its bandit."""

import io

import pandas as pd
from fastapi import Response
from markupsafe import Markup
from starlette.exceptions import HTTPException

from upcurve._arms import checked_name
from upcurve._descriptions import counted
from upcurve._errors import ConflictError
from upcurve._server.app.addresses import page_of
from upcurve._server.app.analysis.catching_up import CatchUp
from upcurve._server.app.analysis.records import Detail
from upcurve._server.app.analysis.shown import Shown, report_body
from upcurve._server.app.bandits.undoing import text_of
from upcurve._server.app.pages import Visit, page_router, refused_on

router = page_router("/analyses/{key}")


@router.get("/months")
def months_page(visit: Visit, key: str) -> Response:
    return Shown(visit, key).page("months")


@router.post("/months")
@refused_on(months_page)
def change(visit: Visit, key: str) -> Response:
    shown, action = Shown(visit, key), visit.field("action")

    def rename(detail: Detail) -> None:
        visit.require_unchanged(detail.title)
        detail.title = str(checked_name(visit.field("title"), "the name", "title"))

    def go_back(detail: Detail) -> None:
        visit.require_unchanged(detail.files.get("newer"))
        for file in "newer", "preview":
            detail.files.pop(file, None)
        detail.columns = detail.fitted or detail.columns

    if action == "rename":
        shown.analyses.edit(key, rename)
        return shown.go_to("months", "The analysis is renamed.")
    shown.summary()
    if action == "back":
        return shown.ask("fit", go_back)
    visit.require_unchanged(shown.version("log"))
    shown.analyses.add_newer(key, *visit.upload("file"))
    shown.runner.wake()
    return shown.go_to("progress")


@router.get("/earlier/{number}")
def earlier_page(visit: Visit, key: str, number: int) -> Response:
    shown = Shown(visit, key)
    if (file := f"report-{number}") not in shown.detail.files:
        raise HTTPException(404)
    content = shown.analyses.content(shown.analysis, file)
    if "download" in visit.query_params:
        headers = {"Content-Disposition": f"attachment; filename=report-{number + 1}.html"}
        return Response(content, 200, headers, "text/html")
    report, earlier = Markup(report_body(content)), shown.detail.earlier[number]
    return shown.page("earlier", report=report, earlier=earlier, number=number)


@router.get("/catch-up")
def catch_up_page(visit: Visit, key: str) -> Response:
    """Says what the bandit would take. Only its form changes anything."""
    shown = Shown(visit, key)
    return shown.page("catch_up", found=_catch_up(shown), bandit=page_of(shown.bandit_name))


@router.post("/catch-up")
@refused_on(catch_up_page)
def catch_up(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    found = _catch_up(shown)
    visit.require_unchanged(*found.counts)
    _, action = found.bandit.noted(found.apply)
    said = f"Added {counted(found.new, 'case')}, and {counted(found.outcomes, 'late outcome')}."
    return visit.redirect(page_of(shown.bandit_name, done=text_of(action)), said)


def _catch_up(shown: Shown) -> CatchUp:
    detail = shown.detail
    if not shown.can_catch_up or detail.fitted is None:
        raise ConflictError("this analysis has no bandit, or no newer file for it")
    if detail.live_columns and not detail.fitted.is_like(detail.live_columns):
        raise ConflictError(
            "the arms or the outcome have been changed under Columns since the bandit was made, "
            "so its cases and these would not be alike"
        )
    cases = pd.read_parquet(io.BytesIO(shown.analyses.content(shown.analysis, "cases")))
    return CatchUp(shown.visit.catalog.open(shown.bandit_name), cases)
