"""What the service answers. A number that is unknown or infinite is null."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from upcurve._live.ledger.events import Status

Name = str | int
Next = Annotated[
    str | None, Field(description="Pass it as `after` for the next page; null on the last one.")
]


# An arm that must be tried has an infinite score, which is no unknown one.
Score = float | Literal["Infinity", "-Infinity"] | None


def rows_of(by_arm: pd.DataFrame) -> list[Any]:
    return by_arm.reset_index().to_dict("records")


class Decision(BaseModel):
    id: str
    arm: Name
    probability: float | None = Field(description="The chance that this arm had, where known.")


class Decisions(BaseModel):
    decisions: list[Decision]


class DecidedTable(BaseModel):
    """Columns, with a row for each of the table's."""

    id: list[str]
    arm: list[Name]
    probability: list[float | None]
    warnings: list[str]


class RecordedTable(BaseModel):
    recorded: int = Field(description="How many cases were new.")
    warnings: list[str]


class ObservedTable(BaseModel):
    observed: int = Field(description="How many outcomes were new.")
    warnings: list[str]


class Records(BaseModel):
    records: list[Decision]


class Outcome(BaseModel):
    """Where a decision stands after the call."""

    id: str
    status: Status
    outcome: float | None


class Outcomes(BaseModel):
    outcomes: list[Outcome]


class Case(Decision):
    """A row of `Bandit.history`."""

    at: datetime
    segment: Name | None
    outcome: float | None
    status: Status
    least_probability: float | None
    experience: float
    case_type: Name | None
    person: Name | None
    threshold: float | None
    recorded: bool
    left: bool
    slate: str | None
    position: int | None = Field(description="Its place in the slate, from 1.")
    context: dict[str, Any] | None = Field(description="The named features, as they were given.")
    outcome_at: datetime | None
    holdout: bool


class History(BaseModel):
    decisions: list[Case]
    next: Next


class Expired(BaseModel):
    expired: int


class Erased(BaseModel):
    erased: int = Field(description="How many cases.")
    warnings: list[str] | None = Field(
        default=None, description="Of a lookalike that remains, if any."
    )


class Bandit(BaseModel):
    name: str
    arms: list[Name] = Field(description="The arms in use.")
    retired_arms: list[Name]
    description: dict[str, Any] = Field(
        description="What makes this bandit, with every arm it has had."
    )


class ListedBandit(BaseModel):
    name: str


class Bandits(BaseModel):
    bandits: list[ListedBandit]
    next: Next


class Segments(BaseModel):
    segments: list[Name]
    next: Next


class ArmSummary(BaseModel):
    """A row of `Bandit.summary`."""

    arm: Name
    decisions: int
    outcomes: int
    pending: int
    provisional: int
    experience: float
    mean: float | None
    share: float | None
    floor: float
    retired: bool
    cap: float


class Summary(BaseModel):
    arms: list[ArmSummary]


class ArmBeliefs(BaseModel):
    """A row of `Bandit.beliefs`. Each range holds 90%."""

    band: str | None = Field(default=None, description="With `by`, the category or the band.")
    arm: Name
    current: float | None
    current_low: float | None
    current_high: float | None
    plateau: float | None
    plateau_low: float | None
    plateau_high: float | None
    p_best: float | None = Field(description="The chance that its plateau is the best.")
    p_best_now: float | None
    expected_loss: float | None = Field(description="If this arm took all the cases that remain.")
    leaving: float | None = Field(description="The chance that a case is someone's last.")


class Beliefs(BaseModel):
    arms: list[ArmBeliefs]
    warnings: list[str]


class Gain(BaseModel):
    """As `Bandit.gain` gives it. The numbers are null until there are outcomes to compare."""

    per_case: float | None
    low: float | None
    high: float | None
    total: float | None
    method: str
    warnings: list[str]


class ArmProbability(BaseModel):
    arm: Name
    probability: float


class Probabilities(BaseModel):
    arms: list[ArmProbability]


class ArmPrediction(BaseModel, extra="allow"):
    """A row of `Bandit.predict`, whose columns depend on the policy."""

    arm: Name


class Predictions(BaseModel):
    arms: list[ArmPrediction]


class ArmExplanation(BaseModel):
    """A row of `Bandit.explain`. The last four are Foresight's."""

    arm: Name
    eligible: bool
    probability: float | None
    estimate: float | None
    floor: float
    cap: float
    practice: float | None = None
    doubt: Score = None
    leaving: float | None = None
    score: Score = None


class Explanation(BaseModel):
    arms: list[ArmExplanation]
    warnings: list[str]

    @classmethod
    def of(cls, by_arm: pd.DataFrame, warnings: list[str]) -> Self:
        worded = by_arm.astype(object).replace({np.inf: "Infinity", -np.inf: "-Infinity"})
        return cls(arms=rows_of(worded), warnings=warnings)


class Change(BaseModel):
    """A row of `Bandit.changes`."""

    at: datetime
    actor: str | None = Field(description="The name of the token that was used.")
    what: str
    before: Any
    after: Any
    reason: str | None


class Changes(BaseModel):
    changes: list[Change]

    @classmethod
    def of(cls, changes: pd.DataFrame) -> Self:
        return cls.model_validate({"changes": changes.to_dict("records")})


class Health(BaseModel):
    status: str
