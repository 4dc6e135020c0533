"""A plan as a page, a workbook, a CSV file or JSON."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from upcurve._analysis.plan import sections
from upcurve._analysis.plan.wording import Wording
from upcurve._errors import InputError
from upcurve._reports.page import write_report
from upcurve._tables.writer import write_csv

if TYPE_CHECKING:
    from upcurve._analysis.plan.plan import Plan

# A page saved under one of these would be taken for a damaged file.
_NOT_WRITTEN = (
    ".xls",
    ".xlsm",
    ".xlsb",
    ".ods",
    ".pdf",
    ".doc",
    ".docx",
    ".tsv",
    ".parquet",
    ".json",
    ".png",
)


def report_suffix(path: object) -> str:
    """The format that a file's name asks for."""
    suffix = Path(path).suffix.lower() if isinstance(path, str | os.PathLike) else ""
    if suffix in _NOT_WRITTEN:
        raise InputError(
            f"A report cannot be saved as {suffix}. End its name in .html (which a browser can "
            "print as a PDF), .xlsx or .csv."
        )
    return suffix if suffix in (".xlsx", ".csv") else ".html"


def save_report(plan: "Plan", path: str | os.PathLike[str]) -> None:
    write_report(path, report_bytes(plan, report_suffix(path)))


def report_bytes(plan: "Plan", suffix: str) -> bytes:
    if suffix == ".xlsx":
        from upcurve._reports.workbook import workbook_bytes

        front, percentages, key = _front(plan)
        sheets = {"Plan": front, "Notes": _notes(plan), "Key": key, **_sheets(plan)}
        return workbook_bytes(sheets, percentages)
    if suffix == ".csv":
        text, table = io.StringIO(), _flat(plan).reset_index()
        write_csv(text, table.columns.tolist(), table.itertuples(index=False))
        return text.getvalue().encode("utf-8-sig", errors="replace")  # Excel needs the mark.
    from upcurve._analysis.plan.report import report_html

    return report_html(plan._proposal).encode(errors="replace")


def as_json(plan: "Plan") -> dict[str, Any]:
    """Numbers that are not finite are left for the writer to turn into null."""
    proposal, findings = plan._proposal, plan._proposal.findings
    words, backtest, by_type = Wording(proposal), findings.backtest, plan.by_case_type
    return {
        "learning_probability": words.learning,
        "price_of_fairness": plan.price_of_fairness,
        "horizon": plan.horizon,
        "gains": _records(plan.gains),
        "arms": _records(plan.arms),
        "headline": words.headline(),
        "summary": words.summary(),
        "details": words.details(),
        "warnings": words.warnings(),
        "lower_is_better": findings.log.lower_is_better,
        "separable": findings.separable,
        "calendar_probability": findings.calendar_probability,
        "streak_probability": findings.streak_probability,
        "search_gap": proposal.gap,
        "change": _records(findings.change),
        "effects": _records(findings.effects),
        "skills": _records(findings.skills),
        "by_case_type": None
        if by_type is None
        else _records(by_type.melt(value_name="next_cases", ignore_index=False)),
        "competence": _records(plan.competence),
        "alarms": _records(plan.alarms),
        "backtest": backtest and backtest._asdict() | {"errors": backtest.errors.to_dict()},
        "diagnostics": findings.diagnostics._asdict(),
        "family": findings.log.family.name,
        "next_cases": plan.next_cases,
        "outcome": findings.log.roles.outcome,
        "matures": findings.log.matures,
        "survival": _records(findings.survival),
        "guardrail": findings.guardrail and _records(findings.guardrail.arms),
        "groups": _records(findings.groups),
        "carry_over": findings.carry_over and findings.carry_over._asdict(),
        "changes": _records(plan.changes),
    }


def _records(table: pd.DataFrame | None) -> list[dict[Any, Any]] | None:
    return None if table is None else _with_index(table).to_dict("records")


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    return table.reset_index(allow_duplicates=True) if any(table.index.names) else table


def _flat(plan: "Plan") -> pd.DataFrame:
    """A row for each arm, with what a manager looks for first."""
    parts = [plan.arms[["next_cases", "status"]]]
    if (by_type := plan.by_case_type) is not None:
        parts.append(by_type.add_prefix("next_cases: "))
    parts.append(plan.arms.drop(columns=["next_cases", "status"]))
    if (competence := plan.competence) is not None:
        parts.append(competence)
    return pd.concat(parts, axis=1).rename_axis("arm").iloc[Wording(plan._proposal).ranking]


def _front(plan: "Plan") -> tuple[pd.DataFrame, set[str], pd.DataFrame]:
    """The plan alone, the headings that are percentages, and what each heading means."""
    words, by_type = Wording(plan._proposal), plan.by_case_type
    arms, level = plan.arms, f"The expected ‘{words.outcome}’ on an average case"
    columns: dict[str, tuple[Any, str]] = {
        "Next cases": (arms["next_cases"], f"How many of the next {plan.next_cases:,} to give."),
        "Share": (arms["next_cases"] / plan.next_cases, "The same, as a share."),
        **{
            f"Next cases: {kind}": (cases, "Those of this type.")
            for kind, cases in ({} if by_type is None else by_type).items()
        },
        "Cases so far": (arms["cases"], "In the log, with an outcome or without."),
        "Level now": (arms["current"], f"{level}. {words.better.capitalize()} is better."),
        "Lowest likely": (arms["current_low"], "There is a 5% chance that the level is lower."),
        "Highest likely": (arms["current_high"], "There is a 5% chance that it is higher."),
        "With full practice": (arms["plateau"], f"{level}, once practice has done all it can."),
        "Trend": (list(map(words.trend, range(len(arms)))), "Whether practice still helps."),
        "Chance of being best": (
            arms["p_best_eligible"],
            "With full practice, of those in the plan.",
        ),
        "Status": (
            arms["status"].mask(arms.index.isin(words.past_guardrail()), "past the guardrail"),
            "Eligible, a new hire, or why there are few cases or none.",
        ),
    }
    table = pd.DataFrame({name: values for name, (values, _) in columns.items()}, arms.index)
    levels = {"Level now", "Lowest likely", "Highest likely", "With full practice"}
    meanings = [(name, text) for name, (_, text) in columns.items()]
    return (
        _with_index(table.rename_axis(words.who).iloc[words.ranking]),
        {"Share", "Chance of being best", *(levels if words.is_rate else ())},
        pd.DataFrame(meanings, columns=["Heading in the plan", "Meaning"]),
    )


def _sheets(plan: "Plan") -> dict[str, pd.DataFrame]:
    findings = plan._proposal.findings
    backtest = findings.backtest
    tables = {
        "Figures": _flat(plan),
        "Changes": plan.changes,
        "Guardrail": findings.guardrail and findings.guardrail.arms,
        "Survival": findings.survival,
        "Groups": findings.groups,
        "Gains": plan.gains,
        "Skills": findings.skills,
        "Change": findings.change,
        "Effects": findings.effects,
        "Alarms": plan.alarms,
        "Backtest": backtest and backtest.errors.rename_axis("forecast").to_frame("rmse"),
    }
    return {
        name: _with_index(table)
        for name, table in tables.items()
        if table is not None and len(table)
    }


def _notes(plan: "Plan") -> pd.DataFrame:
    words = Wording(plan._proposal)
    topics = {
        "Finding": [words.headline(), *words.summary()],
        "Warning": words.warnings(),
        "Detail": words.details(),
        "Terms": [*words.terms(), words.price()],
        "Check": sections.checks(words),
        "Source": [f"The log is {words.log.label}.", *sections.reading(words)],
        "Use": [
            "Columns that end in _low and _high bound 90% intervals; the funnel's are 99.8% "
            "limits. This is decision support. It is not validated for clinical allocation."
        ],
    }
    rows = [(topic, text) for topic, texts in topics.items() for text in texts]
    return pd.DataFrame(rows, columns=["topic", "note"])
