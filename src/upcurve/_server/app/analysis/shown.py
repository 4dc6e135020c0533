"""One analysis, as a request for one of its pages sees it."""

from collections.abc import Callable

from fastapi import Response

from upcurve._errors import ConflictError
from upcurve._server.app.analysis.records import Detail, Kind, Preview, Summary
from upcurve._server.app.analysis.runner import Runner
from upcurve._server.app.pages import Visit

_FORMS: dict[Kind, str] = {"read": "columns", "fit": "columns", "plan": "plan", "live": "live"}


def runner_of(visit: Visit) -> Runner:
    runner: Runner = visit.app.state.runner
    return runner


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
        """Forms name columns and arms by position, in the file that they were made from."""
        if self.visit.field("version") != self.version(file):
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
            setback=self.detail.problem if is_here else "",
            **values,
        )
