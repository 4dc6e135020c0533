"""Working through the cases that wait for an outcome, by hand or with a file."""

import contextlib
import io
import math
import time
import unicodedata
from datetime import timedelta
from urllib.parse import unquote

import numpy as np
from fastapi import Response

from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError, UpcurveError
from upcurve._limits import MAX_UPLOADED_OUTCOMES
from upcurve._live.history import Row
from upcurve._live.managed import ManagedBandit
from upcurve._live.typed import number_in
from upcurve._server.app.addresses import NameInPage
from upcurve._server.app.bandits import fields
from upcurve._server.app.bandits.assessment import OVERDUE_DAYS
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.pages import Visit, page_router, refused_on
from upcurve._server.app.wording import counted, figure
from upcurve._tables import Table, read_table
from upcurve._tables.cells import listed
from upcurve._warnings import collected

_ON_A_PAGE = 25
_OUTCOME_FIELD = "outcome:"
# A case's id, its outcome, whether its segment or person left, and what to call it in an error.
_Report = tuple[str, float, bool, str]

router = page_router("/bandits/{name}")


@router.get("/pending")
def pending_page(visit: Visit, name: NameInPage) -> Response:
    shown, after = Shown(visit, name), _place(visit.query_params.get("after"))
    survey, due = shown.bandit.survey, time.time() - OVERDUE_DAYS * 86_400
    rows, last = survey.waiting(after, _ON_A_PAGE)
    if after is not None and not rows:
        (rows, last), after = survey.waiting(None, _ON_A_PAGE), None
    return shown.page(
        "pending",
        "pending",
        rows=rows,
        count=survey.count_waiting(),
        overdue=survey.count_waiting(until=due),
        due=due,
        is_first=after is None,
        later=last and shown.link("pending", after=f"{last[0]!r}_{last[1]}"),
    )


@router.post("/pending")
@refused_on(pending_page)
def report(visit: Visit, name: NameInPage) -> Response:
    bandit, action = visit.catalog.open(name), visit.field("action")
    if action == "expire":
        days = number_in(visit.field("days"), "the number of days")
        if not 0 <= days <= 100_000:
            raise InputError(f"the number of days must be from 0 to 100,000, not {days:g}")
        count = bandit.expire(timedelta(days=days), fields.outcome_in(visit.field("outcome")))
        return visit.redirect(visit.address, f"Closed {counted(count, 'case')}.")
    if action == "upload":
        reports, replace = _uploaded(visit, bandit), bool(visit.field("replace"))
    else:
        reports, replace = _typed(visit, bandit), False
    bandit.batch(lambda: _observe_all(bandit, reports, replace))
    visit.metrics.count_outcomes(name, len(reports))
    nothing = (
        "The file holds no new outcome." if action == "upload" else "No outcome was filled in."
    )
    saved = f"Saved {counted(len(reports), 'outcome')}."
    return visit.redirect(visit.address, saved if reports else nothing)


def _place(text: str | None) -> tuple[float, int] | None:
    at, _, seq = (text or "").partition("_")
    with contextlib.suppress(ValueError):
        if math.isfinite(float(at)) and 0 <= int(seq) < 2**63:
            return float(at), int(seq)
    return None


def _typed(visit: Visit, bandit: ManagedBandit) -> list[_Report]:
    filled = {
        unquote(key.removeprefix(_OUTCOME_FIELD)): visit.field(key)
        for key in visit.fields
        if key.startswith(_OUTCOME_FIELD) and visit.field(key)
    }
    # The form does not ask who left, so what came with an estimate stays.
    gone = {id for id, case in bandit.survey.find(filled).items() if case.left}
    return [
        (id, fields.outcome_in(text, f"the outcome of {brief(id)}"), id in gone, brief(id))
        for id, text in filled.items()
    ]


def _observe_all(bandit: ManagedBandit, reports: list[_Report], replace: bool) -> None:
    for id, outcome, left, place in reports:
        try:
            bandit.observe(id, outcome, replace=replace, left=left)
        except ConflictError:
            case = bandit.view.case(id)
            state = f"already has the outcome {figure(case.outcome)}"
            state = "was cancelled" if case.status == "cancelled" else state
            raise ConflictError(f"{place}: the case {state}. Nothing was saved") from None
        except UpcurveError as error:
            raise InputError(f"{place}: {error}. Nothing was saved") from None


def _uploaded(visit: Visit, bandit: ManagedBandit) -> list[_Report]:
    """The rows that say something new. They are found before other writers are made to wait."""
    id, outcome = visit.field("id") or "id", visit.field("outcome") or "outcome"
    table = _table(visit, [id, outcome])
    values = _outcomes(table, outcome, visit.field("success"))
    ids = table.text(id)
    filled = [row for row, value in enumerate(values) if not math.isnan(value)]
    known = _cases_called(bandit, {each for row in filled if (each := ids[row])})
    table.require(
        id,
        [math.isnan(value) or each in known for each, value in zip(ids, values, strict=True)],
        "this bandit has no case with that id",
    )
    statuses = table.text("status") if table.has("status") else ["final"] * len(table)
    reports: list[_Report] = []
    given: dict[str, float] = {}
    for row in filled:
        case, value = known[ids[row] or ""], values[row]
        if given.setdefault(case.id, value) != value:
            raise InputError(f"{table.place(row, outcome)}: an earlier row gave this case another")
        # In an export, an estimate or a default is not to be taken for the final outcome.
        if case.outcome != value or case.status not in ("final", statuses[row]):
            reports.append((case.id, value, bool(case.left), table.place(row, outcome)))
        if len(reports) > MAX_UPLOADED_OUTCOMES:
            raise InputError(f"a file may give {MAX_UPLOADED_OUTCOMES:,} new outcomes; split it")
    return reports


def _outcomes(table: Table, column: str, success: str) -> list[float]:
    """Of several other words, one may be a typo or mean that the case is still open."""
    try:
        with collected():
            values = table.outcomes(column, success=success or None)
    except InputError as error:
        advice = "with --success (success= in Python)"
        raise InputError(str(error).replace(advice, "under ‘The word for 1’")) from None
    if (
        success
        and len(failures := table.take(np.flatnonzero(values == 0)).names(column).labels) > 1
    ):
        raise InputError(
            f"the column {brief(column)} holds {listed(failures)} besides the word for 1. Use one "
            "word for 0, and leave the outcome blank where it is not known. Nothing was saved"
        )
    return list(values.tolist())


def _cases_called(bandit: ManagedBandit, ids: set[str]) -> dict[str, Row]:
    """Some systems save an accent apart from its letter."""
    composed = {id: unicodedata.normalize("NFC", id) for id in ids}
    found = bandit.survey.find({*ids, *composed.values()})
    return {id: case for id in ids if (case := found.get(id) or found.get(composed[id]))}


def _table(visit: Visit, columns: list[str]) -> Table:
    name, file = visit.upload("file")
    content = io.BytesIO(file.read())
    content.name = name
    decimal = visit.field("decimal") or None
    return read_table(content, columns=[*columns, "status"], decimal=decimal)
