"""Do the job that a folder describes, and leave the results there."""

import atexit
import contextlib
import io
import json
import os
import shutil
import sys
import threading
import warnings
from pathlib import Path

import psutil

from upcurve._analysis.fit.fit import Fit, fit
from upcurve._analysis.plan.export import report_bytes
from upcurve._analysis.plan.plan import Plan
from upcurve._analysis.plan.wording import Wording
from upcurve._errors import UpcurveError, worded
from upcurve._server.app.analysis.advice import as_label, field_asked
from upcurve._server.app.analysis.folder import Folder
from upcurve._server.app.analysis.jobs import going_live, preview, saved_fit
from upcurve._server.app.analysis.records import ROSTER_FILE, Columns, Detail, Terms
from upcurve._tables import read_table

_STAGES = {"Fitting": "Fitting the curves", "Backtesting": "Checking the forecasts"}


class Task:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._name, detail = json.loads(folder.task.read_text())
        self._detail = Detail.model_validate(detail)

    def run(self) -> None:
        steps = {"read": self._read, "fit": self._fit, "plan": self._plan, "live": self._go_live}
        try:
            with worded(as_label):
                steps[self._detail.job.kind]()
        except UpcurveError as error:
            self._detail.problem = str(error)
        self._folder.result.write_text(self._detail.model_dump_json(), "utf-8")

    def _read(self) -> None:
        self._folder.report("Reading the file")
        detail = self._detail
        found, detail.columns, detail.problem, detail.warnings = preview.read(
            self._log(), detail.columns
        )
        self._folder.output("preview").write_text(found.model_dump_json(), "utf-8")

    def _fit(self) -> None:
        detail = self._detail
        detail.warnings = []
        if "preview" not in detail.files:  # An erasure took it.
            found = preview.read(self._log(), detail.columns)[0]
            self._folder.output("preview").write_text(found.model_dump_json(), "utf-8")
        fitted = self._fitted(detail.columns)
        keeps_terms = detail.fitted and detail.fitted.has_arms_and_outcome_of(detail.columns)
        terms = detail.planned if keeps_terms else Terms()
        warned = list(filter(field_asked, fitted._findings.cautions + fitted._findings.log.notes))
        with self._folder.path.joinpath("fit").open("wb") as file:
            saved_fit.write(fitted, file)
        self._write_report(fitted, terms)
        self._folder.path.joinpath("fit").rename(self._folder.output("fit"))
        detail.fitted, detail.terms, detail.warnings = detail.columns, terms, warned

    def _plan(self) -> None:
        self._write_report(self._earlier_fit(), self._detail.terms)

    def _go_live(self) -> None:
        fitted, terms = self._earlier_fit(), self._detail.planned
        self._folder.report("Handing the log to the bandit")
        assert self._detail.fitted is not None
        reading = self._detail.fitted.model_dump(
            include={"sheet", "encoding", "decimal", "day_first"}
        )
        table = read_table(self._log(), **reading)
        going_live.write_bandit(fitted, _planned(fitted, terms), table, self._folder.bandit)

    def _log(self) -> io.BytesIO:
        return _named(self._name, self._folder.input("log").read_bytes())

    def _fitted(self, columns: Columns) -> Fit:
        def report(stage: str, share: float) -> None:
            self._folder.report(_STAGES.get(stage, stage), share)

        self._folder.report("Reading the file")
        fitted = fit(self._log(), **columns.keywords(), progress=report)
        _ = fitted.backtest  # So that it is saved with the rest.
        return fitted

    def _earlier_fit(self) -> Fit:
        """One that another release saved is made again."""
        if (fitted := saved_fit.read(self._folder.input("fit"))) is None:
            assert self._detail.fitted is not None
            fitted = self._fitted(self._detail.fitted)
            with self._folder.output("fit").open("wb") as file:
                saved_fit.write(fitted, file)
        return fitted

    def _write_report(self, fitted: Fit, terms: Terms) -> None:
        self._folder.report("Planning")
        plan = _planned(fitted, terms)
        self._folder.report("Writing the report")
        made = {kind: report_bytes(plan, f".{kind}") for kind in ("html", "xlsx", "csv")}
        made["summary"] = going_live.summary(plan).model_dump_json().encode()
        for name, content in made.items():
            self._folder.output(name).write_bytes(content)
        self._detail.planned, self._detail.headline = terms, Wording(plan._proposal).headline()


def _planned(fitted: Fit, terms: Terms) -> Plan:
    floors = None
    if terms.floor:
        from upcurve._fairness import Floors  # Loads Numba.

        floors = Floors(each=terms.floor)
    return fitted.plan(
        terms.next_cases,
        horizon=terms.horizon,
        floors=floors,
        cap="auto" if terms.cap is None else terms.cap,
        roster=_named(ROSTER_FILE, terms.roster_csv()) if terms.roster else None,
        target=terms.target,
        compare=terms.compare or None,
    )


def _named(name: str, content: bytes) -> io.BytesIO:
    file = io.BytesIO(content)
    file.name = name
    return file


def _end_with_the_worker(removing: "threading.Lock") -> None:
    """It was killed, and so cannot remove the folder with the user's data."""
    os.read(0, 1)
    removing.acquire()
    # The task may write another file meanwhile.
    for _ in range(3):
        shutil.rmtree(sys.argv[1], ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    removing = threading.Lock()
    threading.Thread(target=_end_with_the_worker, args=[removing], daemon=True).start()
    # A task that fails for want of its files must not end the process while they are removed.
    atexit.register(removing.acquire)
    with contextlib.suppress(psutil.Error):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    warnings.simplefilter("ignore")  # They are in the report.
    Task(Folder(Path(sys.argv[1]))).run()
