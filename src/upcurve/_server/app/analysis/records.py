"""What is kept of an analysis, as JSON. A key that a release adds needs a default."""

import io
from typing import Any, Literal

from pydantic import BaseModel

from upcurve._tables import write_csv

Kind = Literal["read", "fit", "plan", "live"]
ColumnKind = Literal["dates", "numbers", "yes or no", "words", "empty", "unclear"]
ROSTER_FILE = "roster.csv"
NOT_KEYWORDS = {"skip_undated", "reference", "known_words"}


class Columns(BaseModel):
    """The keywords of `fit`."""

    outcome: str | None = None
    arm: str | None = None
    lower_is_better: bool | None = None
    success: list[str] = []
    order: list[str] = []
    adjust_for: list[str] = []
    category: list[str] = []
    case_type: str | None = None
    segment: str | None = None
    experience: str | None = None
    prior_experience: str | None = None
    matures: float | None = None
    follow_up: str | None = None
    outcome_at: str | None = None
    out_of: str | None = None
    exposure: str | None = None
    group: str | None = None
    pending: list[str] = []
    family: str | None = None
    where: list[tuple[str, str, str]] = []
    """Column, operator and value."""
    sheet: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    header_row: int | None = None
    grades: list[str] = []
    guardrail: str | None = None
    skip_undated: bool = False
    reference: str | None = None
    """The column by which a live bandit knows each case."""
    known_words: list[str] = []
    """The outcome's words that were on the form. `fit` takes none of these last three."""

    def all_conditions(self) -> list[tuple[str, str, str]]:
        return self.where + [(name, "!=", "") for name in self.order[:1] if self.skip_undated]

    def conditions(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for column, operator, value in self.all_conditions():
            found.setdefault(column + operator * (operator != "="), []).append(value)
        return found

    def keywords(self) -> dict[str, Any]:
        # The page lists every word, so one that is not ticked is meant as a failure.
        words = {"success": self.success or None, "failure": "*", "pending": self.pending or None}
        more = {"where": self.conditions(), "grades": self.grades or None}
        return self.model_dump(exclude=NOT_KEYWORDS) | more | words

    def is_like(self, earlier: "Columns") -> bool:
        """Whether two logs' arms and outcomes are of one kind. The later may have more words."""
        parts = {"arm", "outcome", "lower_is_better", "grades", "family", "matures"}
        shared = set(self.known_words) & set(earlier.known_words) or {
            *self.success,
            *earlier.success,
        }
        is_judged_alike = shared & set(self.success) == shared & set(earlier.success)
        return is_judged_alike and self.model_dump(include=parts) == earlier.model_dump(
            include=parts
        )


class Place(BaseModel):
    """A row of the roster."""

    name: str
    available: bool = True
    least: int | None = None
    most: int | None = None
    experience: int | None = None


class Terms(BaseModel):
    """What `Fit.plan` is told."""

    next_cases: int = 100
    horizon: int | None = None
    floor: float | None = None
    cap: float | None = None
    target: float | None = None
    roster: list[Place] = []
    compare: dict[str, float] = {}
    set_aside: list[Place] = []
    """The places of arms that the log has had, and now lacks."""

    def roster_csv(self) -> bytes:
        text = io.StringIO(newline="")
        rows = [
            (it.name, "yes" if it.available else "no", it.least, it.most, it.experience)
            for it in self.roster
        ]
        write_csv(text, list(Place.model_fields), rows)
        return text.getvalue().encode("utf-8-sig")


class Job(BaseModel):
    kind: Kind
    claim: str = ""
    """New for each run, so that a run that was cancelled or taken over can tell."""
    tries: int = 0
    stage: str = ""
    share: float | None = None


class EarlierReport(BaseModel):
    file_name: str
    headline: str
    replaced: float


class Detail(BaseModel):
    title: str = ""
    file_name: str = ""
    """These two are the row's name unless they are given."""
    newer_name: str = ""
    """Of the file "newer", which becomes "log" once it has a report."""
    is_newer_checked: bool = False
    """Whether its columns have been looked at since it came."""
    earlier: list[EarlierReport] = []
    """Each is kept as the file "report-N", from 0."""
    edits: int = 0
    """How often the terms have been sent."""
    files: dict[str, str] = {}
    """The store's name for each file."""
    columns: Columns = Columns()
    terms: Terms = Terms()
    """These two are as last asked for, and so as the forms show them."""
    fitted: Columns | None = None
    planned: Terms = Terms()
    """These two are the report's."""
    headline: str = ""
    warnings: list[str] = []
    """About the columns."""
    bandit: str = ""
    earlier_bandits: list[str] = []
    live_segment: str | None = None
    """By these three, an erasure finds the file and its rows."""
    linked: str | None = None
    """The bandit that was last made; `bandit`, where that is None."""
    live_columns: Columns | None = None
    """As they were when it was."""
    zone: str = ""
    """The time zone of whoever made it, and so of the file's dates."""
    earlier_cases: dict[str, int] = {}
    """What the roster said of new hires, which still holds once they are in the log."""
    job: Job = Job(kind="read")
    """The latest."""
    problem: str = ""
    """Why that job did not finish."""


class Column(BaseModel):
    name: str
    kind: ColumnKind
    examples: list[str] = []
    distinct: int = 0
    blanks: int = 0
    values: list[str] = []
    """All of them, if they are few."""
    lower_is_better: bool | None = None
    """As far as its name tells."""


class Preview(BaseModel):
    sheet: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheets: list[str] = []
    rows: int = 0
    columns: list[Column] = []
    notes: list[str] = []


class PlannedArm(BaseModel):
    name: str
    in_log: bool
    eligible: bool
    next_cases: int
    floor: float = 0
    cap: float = 1
    """These two are its shares in a live bandit."""


class Summary(BaseModel):
    """What the forms need to know of the report."""

    arms: list[PlannedArm]
    is_rate: bool
    cases: int
    pending: int
    horizon: int
