"""The list of analyses, adding one, following its job, and deleting it."""

import secrets
from importlib import resources

from fastapi import Response
from fastapi.responses import JSONResponse

from upcurve._descriptions import counted
from upcurve._server.app.addresses import page_of
from upcurve._server.app.analysis.keeping import Analysis
from upcurve._server.app.analysis.shown import Shown, runner_of
from upcurve._server.app.pages import Visit, page_router, paged, refused_on

_SAMPLE = "synthetic_cases.csv"
_ON_A_PAGE = 20

router = page_router("/analyses")


@router.get("")
def list_page(visit: Visit) -> Response:
    part = paged(visit, runner_of(visit).analyses.newest_first(), _ON_A_PAGE)
    listed = list(map(Analysis.of, part.items))
    return visit.page("analysis/list.html", listed=listed, part=part, occasion=secrets.token_hex(8))


@router.post("")
@refused_on(list_page)
def add(visit: Visit) -> Response:
    runner, occasion = runner_of(visit), visit.field("occasion")
    if visit.field("action") == "sample":
        with (resources.files(__package__) / _SAMPLE).open("rb") as content:
            analysis = runner.analyses.add(_SAMPLE, content, occasion)
    else:
        analysis = runner.analyses.add(*visit.upload("file"), occasion)
    runner.wake()
    return visit.redirect(analysis.address())


@router.get("/{key}")
def open_analysis(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    if shown.analysis.is_busy:
        return shown.go_to("progress")
    return shown.go_to("report" if shown.has_report else "columns")


@router.get("/{key}/progress")
def progress_page(visit: Visit, key: str) -> Response:
    """Once the job has ended, this leads to what it made, or back to its form."""
    shown = Shown(visit, key)
    detail = shown.detail
    if shown.analysis.is_busy:
        return shown.page("progress", **_progress(shown))
    if detail.problem or detail.job.kind == "read":
        return shown.go_to(shown.form)
    if detail.job.kind == "live":
        return visit.redirect(page_of(detail.bandit), "The bandit is ready for the next case.")
    return shown.go_to("report")


@router.get("/{key}/progress.json")
def progress(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    return JSONResponse(_progress(shown) if shown.analysis.is_busy else None)


@router.post("/{key}/cancel")
def cancel(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    shown.analyses.cancel(key)
    return shown.go_to("progress")


@router.get("/{key}/delete")
def delete_page(visit: Visit, key: str) -> Response:
    return Shown(visit, key).page("delete")


@router.post("/{key}/delete")
def delete(visit: Visit, key: str) -> Response:
    runner_of(visit).analyses.delete(key)
    return visit.redirect("/analyses", "The analysis is deleted.")


def _progress(shown: Shown) -> dict[str, object]:
    shown.runner.wake()  # The worker that had the job may be gone.
    if shown.analysis.row.state == "running":
        return {"stage": shown.detail.job.stage or "Starting", "share": shown.detail.job.share}
    ahead = shown.analyses.waiting_before(shown.analysis)
    behind = f", behind {counted(ahead, 'other')}" if ahead else ""
    return {"stage": f"Waiting for its turn{behind}", "share": None}
