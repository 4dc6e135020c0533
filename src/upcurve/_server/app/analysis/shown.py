"""One analysis, as a request for one of its pages sees it."""

from collections.abc import Callable

from fastapi import Response

from upcurve._errors import ConflictError
from upcurve._server.app.addresses import page_of
from upcurve._server.app.analysis.records import Detail, Kind, Preview, Summary
from upcurve._server.app.analysis.runner import Runner
from upcurve._server.app.pages import Visit

_FORMS: dict[Kind, str] = {"read": "columns", "fit": "columns", "plan": "plan", "live": "live"}


def runner_of(visit: Visit) -> Runner:
    runner: Runner = visit.app.state.runner
    return runner


def report_body(saved: bytes) -> str:
    """A saved page, whose text was escaped when it was made, to go under another's heading."""
    body = saved.decode().partition("<main>")[2].rpartition("</main>")[0]
    return body.replace("<h1>", '<h2 class="first">', 1).replace("</h1>", "</h2>", 1)


class Shown:
    def __init__(self, visit: Visit, key: str) -> None:
        self.visit, self.runner = visit, runner_of(visit)
        self.analyses = self.runner.analyses
        self.analysis = self.analyses.open(key)
        self.detail = self.analysis.detail

    @property
    def form(self) -> str:
        """The page from which the latest job was asked for."""
        return _FORMS[self.detail.job.kind]

    @property
    def has_report(self) -> bool:
        return "summary" in self.detail.files

    @property
    def bandit_name(self) -> str:
        """Of the bandit that was made from it, if that is still there."""
        name = self.detail.bandit if self.detail.linked is None else self.detail.linked
        return name if name in self.visit.catalog.names() else ""

    @property
    def can_catch_up(self) -> bool:
        return "cases" in self.detail.files and bool(self.bandit_name)

    def preview(self) -> Preview:
        if "preview" not in self.detail.files:
            return Preview()
        return Preview.model_validate_json(self.analyses.content(self.analysis, "preview"))

    def summary(self) -> Summary:
        return Summary.model_validate_json(self.result("summary"))

    def result(self, file: str) -> bytes:
        if not self.has_report:
            raise ConflictError("this analysis has no report yet")
        return self.analyses.content(self.analysis, file)

    def version(self, file: str) -> str:
        return self.detail.files.get(file, "")

    def require_version(self, file: str) -> None:
        """Refuse a form that was made from another file of this name."""
        if self.visit.field("version") != self.version(file):
            self.visit.is_stale = True
            raise ConflictError("the analysis has changed since this form was opened; check it")

    def ask(self, kind: Kind, change: Callable[[Detail], None]) -> Response:
        self.analyses.ask(self.analysis.row.key, kind, change)
        self.runner.wake()
        return self.go_to("progress")

    def go_to(self, page: str, notice: str = "") -> Response:
        return self.visit.redirect(self.analysis.address(page), notice)

    def page(self, tab: str, **values: object) -> Response:
        is_here = tab == self.form and not self.visit.problem
        return self.visit.page(
            f"analysis/{tab}.html",
            shown=self,
            analysis=self.analysis,
            detail=self.detail,
            tab=tab,
            page_of=page_of,
            setback=self.detail.problem if is_here else "",
            **values,
        )
