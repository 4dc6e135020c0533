"""What an action did to many cases, and taking it back."""

import re
from collections import Counter

from fastapi import Response

from upcurve._descriptions import counted
from upcurve._errors import InputError
from upcurve._live.commands.undoing import Action
from upcurve._server.app.addresses import NameInPage
from upcurve._server.app.bandits.downloads import as_download
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.pages import Visit, page_router, refused_on

_ON_A_PAGE = 50

router = page_router("/bandits/{name}")


def text_of(action: Action) -> str | None:
    """For an address; None if it did nothing."""
    times = int(1_000 * action.started), int(1_000 * action.ended) + 1
    return "_".join(f"{a}-{b}" for a, b in (times, *action.spans)) if action.spans else None


def _action_in(visit: Visit) -> Action:
    text = visit.query_params.get("done", "")
    if not re.fullmatch(r"[0-9]{1,15}-[0-9]{1,15}(_[0-9]{1,15}-[0-9]{1,15})+", text):
        raise InputError("this address names nothing that was done")
    (started, ended), *spans = ((int(a), int(b)) for a, b in re.findall(r"(\d+)-(\d+)", text))
    return Action(spans, started / 1_000, ended / 1_000)


@router.get("/done")
def done_page(visit: Visit, name: NameInPage) -> Response:
    shown = Shown(visit, name)
    steps, cases = shown.bandit.steps_of(_action_in(visit)), shown.bandit.cases
    return shown.page(
        "done",
        "cases",
        count=len(steps),
        latest=sum(step.is_latest for step in steps),
        by_arm=Counter(shown.arm_names[step.entry.case.arm] for step in steps).most_common(100),
        rows=[(cases.row(step.entry), step) for step in steps[:_ON_A_PAGE]],
    )


@router.post("/done")
@refused_on(done_page)
def undo(visit: Visit, name: NameInPage) -> Response:
    count = visit.catalog.open(name).undo(_action_in(visit))
    return visit.redirect(visit.address, f"Undone for {counted(count, 'case')}.")


@router.get("/done.csv")
def export(visit: Visit, name: NameInPage) -> Response:
    bandit, header = visit.catalog.open(name), ("id", "segment", "arm", "status", "outcome")
    rows = (bandit.cases.row(step.entry) for step in bandit.steps_of(_action_in(visit)))
    return as_download(name, header, ([getattr(row, it) for it in header] for row in rows))
