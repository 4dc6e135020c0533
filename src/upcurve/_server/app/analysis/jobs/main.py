"""Do the job that a folder describes, and leave the results there."""

import atexit
import contextlib
import functools
import io
import json
import os
import shutil
import sys
import threading
import warnings
from pathlib import Path
from time import time

import psutil

from upcurve._analysis.fit.fit import Fit, fit
from upcurve._analysis.plan.export import as_json, report_bytes
from upcurve._analysis.plan.plan import Plan
from upcurve._analysis.plan.since import Earlier
from upcurve._analysis.plan.wording import Wording
from upcurve._descriptions import counted
from upcurve._errors import InputError, UpcurveError, option, worded
from upcurve._server.app.analysis.advice import as_label, field_asked
from upcurve._server.app.analysis.folder import Folder
from upcurve._server.app.analysis.jobs import going_live, preview, saved_fit
from upcurve._server.app.analysis.jobs.terms import carried_over
from upcurve._server.app.analysis.records import (
    ROSTER_FILE,
    Columns,
    Detail,
    EarlierReport,
    Preview,
    Summary,
    Terms,
)
from upcurve._tables import Table, read_table
from upcurve._tables.cells import listed, name_key
from upcurve._tables.redacting import READING

_STAGES = {"Fitting": "Fitting the curves", "Backtesting": "Checking the forecasts"}


class Task:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._name, detail = json.loads(folder.task.read_text())
        self._detail = Detail.model_validate(detail)

    def run(self) -> None:
        steps = {"read": self._read, "fit": self._fit, "plan": self._plan, "live": self._go_live}
        try:
            with worded(as_label, percent=True):
                steps[self._detail.job.kind]()
        except UpcurveError as error:
            self._detail.problem = str(error)
        self._folder.result.write_text(self._detail.model_dump_json(), "utf-8")

    def _read(self) -> None:
        self._folder.report("Reading the file")
        detail = self._detail
        found, detail.columns, detail.problem, detail.warnings = preview.read(
            self._latest_log(), detail.columns
        )
        self._folder.output("preview").write_text(found.model_dump_json(), "utf-8")

    def _fit(self) -> None:
        detail, folder = self._detail, self._folder
        detail.warnings, is_newer = [], "newer" in detail.files
        if "preview" not in detail.files:  # The file is a newer one, or has had an erasure.
            found = preview.read(self._latest_log(), detail.columns)[0]
            folder.output("preview").write_text(found.model_dump_json(), "utf-8")
            _ask_of_new_words(found, detail.columns)
        detail.earlier_cases |= {
            it.name: it.experience for it in detail.terms.roster if it.experience
        }
        fitted = self._fitted(self._latest_log(), detail.columns)
        is_same = detail.fitted is not None and detail.columns.is_like(detail.fitted)
        if is_newer and not detail.is_newer_checked:
            _ask_if_shorter(self._summary().cases, len(fitted._findings.log.arm))
        if detail.bandit:
            table = self._table(self._latest_log(), detail.columns)
            going_live.write_cases(fitted, table, detail.columns.reference, folder.path / "cases")
        if is_newer and is_same:
            earlier = as_json(_planned(self._earlier_fit(), detail.planned))
            folder.input("since").write_text(Earlier.model_validate(earlier).model_dump_json())
        elif not is_same:
            folder.input("since").unlink(missing_ok=True)
        terms, problem = detail.planned, ""
        if "summary" in detail.files:
            terms = carried_over(detail.terms, self._summary(), fitted, is_same)
        replaced = EarlierReport(file_name=self._name, headline=detail.headline, replaced=time())
        warned = list(filter(field_asked, fitted._findings.cautions + fitted._findings.log.notes))
        try:
            self._write_report(fitted, terms)
        except InputError as error:
            self._write_report(fitted, Terms())
            problem = f"The new report has the default terms, as these no longer fit. {error}"
        self._save(fitted)
        if detail.bandit:
            (folder.path / "cases").rename(folder.output("cases"))
        if is_newer:
            detail.files[f"report-{len(detail.earlier)}"] = detail.files["html"]
            detail.earlier.append(replaced)
            detail.files["log"], detail.file_name = detail.files["newer"], detail.newer_name
        for file in "newer", "since":
            detail.files.pop(file, None)
        if folder.input("since").exists():
            folder.input("since").rename(folder.output("since"))
        detail.fitted, detail.terms, detail.warnings = detail.columns, terms, warned
        if problem:
            detail.job.kind, detail.problem = "plan", problem

    def _plan(self) -> None:
        self._write_report(self._earlier_fit(), self._detail.terms)

    def _go_live(self) -> None:
        detail, fitted = self._detail, self._earlier_fit()
        self._folder.report("Handing the log to the bandit")
        assert detail.fitted is not None
        plan, table = _planned(fitted, detail.planned), self._table(self._log(), detail.fitted)
        going_live.write_bandit(fitted, plan, table, detail.fitted.reference, self._folder.bandit)
        detail.live_columns = detail.fitted

    def _summary(self) -> Summary:
        return Summary.model_validate_json(self._folder.input("summary").read_bytes())

    def _log(self) -> io.BytesIO:
        """The file that the report is of."""
        return _named(self._name, self._folder.input("log").read_bytes())

    def _latest_log(self) -> io.BytesIO:
        newer = self._folder.input("newer")
        return (
            _named(self._detail.newer_name, newer.read_bytes()) if newer.exists() else self._log()
        )

    def _table(self, log: io.BytesIO, columns: Columns) -> Table:
        named = [columns.arm, columns.outcome, *columns.order]
        return read_table(log, columns=named, **columns.model_dump(include=READING))

    def _fitted(self, log: io.BytesIO, columns: Columns) -> Fit:
        def report(stage: str, share: float) -> None:
            self._folder.report(_STAGES.get(stage, stage), share)

        self._folder.report("Reading the file")
        keywords, earlier = columns.keywords(), self._detail.earlier_cases
        if earlier and columns.arm and not (columns.experience or columns.prior_experience):
            rows = self._table(log, columns).where(columns.conditions())
            names = set(map(name_key, rows.names(columns.arm).labels))
            known = {name: it for name, it in earlier.items() if name_key(name) in names}
            keywords["prior_experience"] = known or None
            log.seek(0)
        fitted = fit(log, **keywords, progress=report)
        _ = fitted.backtest  # So that it is saved with the rest.
        return fitted

    def _earlier_fit(self) -> Fit:
        """One that another release saved is made again."""
        if (fitted := saved_fit.read(self._folder.input("fit"))) is None:
            assert self._detail.fitted is not None
            self._save(fitted := self._fitted(self._log(), self._detail.fitted))
        return fitted

    def _save(self, fitted: Fit) -> None:
        with self._folder.output("fit").open("wb") as file:
            saved_fit.write(fitted, file)

    def _write_report(self, fitted: Fit, terms: Terms) -> None:
        self._folder.report("Planning")
        since = self._folder.input("since")
        plan = _planned(fitted, terms, since if since.exists() else None)
        self._folder.report("Writing the report")
        made = {kind: report_bytes(plan, f".{kind}") for kind in ("html", "xlsx", "csv")}
        made["summary"] = going_live.summary(plan).model_dump_json().encode()
        for name, content in made.items():
            self._folder.output(name).write_bytes(content)
        self._detail.planned, self._detail.headline = terms, Wording(plan._proposal).headline()


def _ask_of_new_words(found: Preview, columns: Columns) -> None:
    """A word that was not on the form would count as a failure, though nobody said so."""
    words = next((it.values for it in found.columns if it.name == columns.outcome), [])
    known = set(map(name_key, columns.known_words))
    if columns.success and known and (new := [it for it in words if name_key(it) not in known]):
        raise InputError(
            f"This file has a new outcome, {listed(new)}. Tick it under {option('success')} if it "
            "is good, or below if it is not yet known; otherwise it counts as bad."
        )


def _ask_if_shorter(before: int, now: int) -> None:
    if now < before:
        raise InputError(
            f"This file has {counted(now, 'case')}, and the earlier one had {before:,}. It should "
            "hold the whole log. If it is the right file, make the report again."
        )


def _planned(fitted: Fit, terms: Terms, since: Path | None = None) -> Plan:
    floors = None
    if terms.floor:
        from upcurve._fairness import Floors  # Loads Numba.

        floors = Floors(each=terms.floor)
    plan = functools.partial(
        fitted.plan,
        terms.next_cases,
        horizon=terms.horizon,
        floors=floors,
        cap="auto" if terms.cap is None else terms.cap,
        roster=_named(ROSTER_FILE, terms.roster_csv()) if terms.roster else None,
        target=terms.target,
        compare=terms.compare or None,
    )
    try:
        return plan(since=since)
    except InputError as error:
        if error.field != "since":
            raise
        return plan()  # The outcomes are no longer of a kind that can be compared.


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
