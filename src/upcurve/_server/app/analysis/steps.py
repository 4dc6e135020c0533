"""An analysis's steps: its columns, the report, the plan's terms, downloads, and going live."""

import operator
from pathlib import PurePath
from urllib.parse import quote

from fastapi import Response
from markupsafe import Markup
from starlette.exceptions import HTTPException

from upcurve._arms import checked_name
from upcurve._descriptions import brief, counted
from upcurve._errors import ConflictError
from upcurve._server.app.analysis import fields
from upcurve._server.app.analysis.advice import LABELS, field_asked
from upcurve._server.app.analysis.command import command_for
from upcurve._server.app.analysis.records import ROSTER_FILE, Detail, Terms
from upcurve._server.app.analysis.shown import Shown, report_body
from upcurve._server.app.bandits.fields import FAMILIES, as_percent
from upcurve._server.app.pages import Visit, page_router, refused_on
from upcurve._service.sizes import check_room
from upcurve._tables.conditions import OPERATORS

_DOWNLOADS = {
    "report.html": "text/html",
    "plan.xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "plan.csv": "text/csv",
}

router = page_router("/analyses/{key}")


@router.get("/columns")
def columns_page(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    detail, preview = shown.detail, shown.preview()
    blocking = field_asked(detail.problem) if shown.form == "columns" else None
    questions: dict[str | None, list[str]] = {}
    for message in [detail.problem] * bool(blocking) + detail.warnings:
        questions.setdefault(field_asked(message), []).append(message)
    order = next((it for it in preview.columns if [it.name] == detail.columns.order[:1]), None)
    if order and order.blanks and not detail.columns.skip_undated:
        text = f"‘{order.name}’ is blank in {counted(order.blanks, 'row')}, which can be left out."
        questions["skip_undated"] = [text]
    return shown.page(
        "columns",
        preview=preview,
        notes=preview.notes,
        places={column.name: place for place, column in enumerate(preview.columns)},
        questions=questions,
        blocking=blocking,
        labels=LABELS,
        families=FAMILIES,
        encodings=fields.ENCODINGS,
        operators=OPERATORS,
        conditions=min(len(detail.columns.where) + 1, fields.MOST_CONDITIONS),
    )


@router.post("/columns")
@refused_on(columns_page)
def choose_columns(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    shown.require_version("preview")
    if "log" not in shown.detail.files:
        raise ConflictError("the upload was cut off; delete this analysis, and upload again")
    preview = shown.preview()
    columns = fields.reading_in(visit, preview)
    how = operator.attrgetter("sheet", "encoding", "header_row")
    if can_fit := how(columns) == how(preview) and bool(preview.columns):
        columns = fields.columns_in(visit, preview)

    def change(detail: Detail) -> None:
        if detail.columns != columns:
            visit.require_unchanged(detail.columns)
        detail.columns, detail.is_newer_checked = columns, True

    return shown.ask("fit" if can_fit else "read", change)


@router.get("/report")
def report_page(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    if not shown.has_report:
        return shown.go_to("progress")
    body = report_body(shown.result("html"))
    doubts = set(map(field_asked, shown.detail.warnings))
    return shown.page("report", report=Markup(body), doubts=len(doubts))


@router.get("/plan")
def plan_page(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    summary, terms = shown.summary(), shown.detail.terms
    listed = {arm.name for arm in summary.arms}
    return shown.page(
        "plan",
        summary=summary,
        terms=terms,
        roster={place.name: place for place in terms.roster},
        # Those whom a plan that failed would have added.
        hires=[place.name for place in terms.roster if place.name not in listed],
        new_rows=fields.NEW_HIRES_AT_ONCE,
        as_percent=as_percent,
        who=fields.who,
    )


@router.post("/plan")
@refused_on(plan_page)
def change_plan(visit: Visit, key: str) -> Response:
    shown, terms = Shown(visit, key), Terms()
    summary = shown.summary()
    if not visit.field("reset"):
        fields.follow_names(visit, summary)
        terms = fields.terms_in(visit, summary, bool(shown.detail.planned.roster))
        terms.set_aside = shown.detail.terms.set_aside

    def change(detail: Detail) -> None:
        if detail.terms != terms:
            visit.require_unchanged(detail.edits)
            detail.terms, detail.edits = terms, detail.edits + 1

    return shown.ask("plan", change)


@router.get("/reset")
def reset_page(visit: Visit, key: str) -> Response:
    return Shown(visit, key).page("reset")


@router.get("/downloads")
def downloads_page(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    if (columns := shown.detail.fitted) is None:
        return shown.go_to("progress")
    command = command_for(shown.analysis.file_name, columns, shown.detail.planned)
    return shown.page("downloads", command=command)


@router.get("/downloads/{file}")
def download(visit: Visit, key: str, file: str) -> Response:
    shown = Shown(visit, key)
    if file == ROSTER_FILE and shown.detail.planned.roster:
        name, content = file, shown.detail.planned.roster_csv()
    elif file in _DOWNLOADS:
        name = f"{PurePath(shown.analysis.file_name).stem}-{file}"
        content = shown.result(file.partition(".")[2])
    else:
        raise HTTPException(404)
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return Response(
        content, 200, {"Content-Disposition": disposition}, _DOWNLOADS.get(file, "text/csv")
    )


@router.get("/live")
def live_page(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    suggested = shown.detail.bandit or shown.detail.title or PurePath(shown.analysis.title).stem
    return shown.page("live", summary=shown.summary(), suggested=suggested)


@router.post("/live")
@refused_on(live_page)
def go_live(visit: Visit, key: str) -> Response:
    shown = Shown(visit, key)
    shown.require_version("summary")
    shown.summary()
    name, names = str(checked_name(visit.field("name"), "the name")), visit.catalog.names()
    if name in names:
        detail = shown.detail
        if (shown.form, detail.bandit, detail.problem) == ("live", name, ""):
            return shown.go_to("progress")  # The form was sent twice.
        raise ConflictError(
            f"there is a bandit {brief(name)} already; give another name", field="name"
        )
    check_room(len(names))

    def change(detail: Detail) -> None:
        detail.linked, detail.zone = shown.bandit_name, str(visit.zone)
        detail.earlier_bandits = sorted({*detail.earlier_bandits, detail.bandit} - {"", name})
        detail.bandit = name
        detail.live_segment = (detail.fitted and detail.fitted.segment) or detail.live_segment

    return shown.ask("live", change)
