"""What clients send. These check the JSON's form; the bandit checks what it means."""

import itertools
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from upcurve._arms import checked_name
from upcurve._descriptions import brief, from_pairs
from upcurve._errors import InputError
from upcurve._limits import (
    MAX_BATCH,
    MAX_HORIZON,
    MAX_MAGNITUDE,
    MAX_NAME_LENGTH,
    MAX_PAGE,
    MAX_SERVED_ARMS,
    MAX_SLATE,
    MAX_WINDOW_SECONDS,
)
from upcurve._live.values import checked_number, checked_time, time_in_text
from upcurve.policies import Policy

_MOST_KEYS = 50
_TEXT = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_LENGTH}
_NAME = {"anyOf": [_TEXT, {"type": "integer", "format": "int64"}]}
_NUMBER = {"type": "number", "minimum": -MAX_MAGNITUDE, "maximum": MAX_MAGNITUDE}
_ROW = {"type": "array", "items": _NUMBER}
_SHARE = {"type": "number", "minimum": 0, "maximum": 1}
_KIND = {"type": "string", "examples": sorted(kind.__name__ for kind in Policy._kinds.values())}


def _by_name(value: dict[str, Any]) -> dict[str, Any]:
    """JSON's keys are text, so arms that are numbers go in a list of [name, value] pairs."""
    pair = {"type": "array", "prefixItems": [_NAME, value], "minItems": 2, "maxItems": 2}
    as_object = {"type": "object", "additionalProperties": value}
    return {"anyOf": [as_object, {"type": "array", "items": pair}]}


def _described(kind: dict[str, Any]) -> WithJsonSchema:
    settings = {"type": "object", "properties": {"kind": kind}, "required": ["kind"]}
    return WithJsonSchema({"anyOf": [kind, settings]})


def _number(value: object) -> float:
    if isinstance(value, bool):
        raise InputError(f"it must be a number, not {str(value).lower()}")
    return checked_number(value, "it")


def _time(value: object) -> float:
    return checked_time(value if isinstance(value, str) else _number(value))


def _context(value: object) -> object:
    if isinstance(value, dict):
        return {
            key: _row(item, f"each value under {brief(key)}")
            if isinstance(item, list)
            else _cell(item)
            for key, item in value.items()
        }
    if not isinstance(value, list):
        raise InputError(f"it must be a list or an object, not {brief(value)}")
    if not all(isinstance(row, list) for row in value):
        return _row(value)
    if value and all(len(row) == 2 and isinstance(row[1], list) for row in value):
        return {checked_name(arm, "an arm's name"): _row(row) for arm, row in value}
    return [_row(row) for row in value]


def _row(values: list[object], what: str = "a feature") -> list[float]:
    """A float's size is left to the bandit, whose error names the row and column."""
    return [value if isinstance(value, float) else checked_number(value, what) for value in values]


def _cell(value: object) -> object:
    if isinstance(value, dict):
        raise InputError(
            f"a value must be a list of features, a number or text, not {brief(value)}"
        )
    return value


def _reachable(name: object) -> object:
    if name in (".", ".."):
        raise InputError(f"{name!r} cannot be part of a URL; choose another name")
    return checked_name(name, "it") if isinstance(name, str) else name


Name = Annotated[
    str | int, PlainValidator(lambda name: checked_name(name, "it")), WithJsonSchema(_NAME)
]
Names = Annotated[list[Name], Field(fail_fast=True)]
Id = Annotated[str, PlainValidator(lambda id: str(checked_name(id, "it"))), WithJsonSchema(_NAME)]
Number = Annotated[float, PlainValidator(_number), WithJsonSchema(_NUMBER)]
OutcomeValue = Annotated[
    float,
    PlainValidator(lambda value: checked_number(value, "it")),
    WithJsonSchema({"anyOf": [_NUMBER, {"type": "boolean"}]}),
]
Time = Annotated[
    float,
    PlainValidator(_time),
    WithJsonSchema(
        {"anyOf": [{"type": "string"}, _NUMBER], "description": "ISO 8601, or Unix seconds."}
    ),
]
Context = Annotated[
    Any,
    PlainValidator(_context),
    WithJsonSchema(
        {
            "description": "The values of the bandit's `features`, or of a case mix, by name. "
            "Or features by arm, as rows, an object or [name, features] pairs.",
            "anyOf": [
                {"type": "array", "items": _ROW},
                _ROW,
                *_by_name(_ROW)["anyOf"],
                {"type": "object"},
            ],
        }
    ),
]
FloorsDescription = Annotated[
    dict[str, Any],
    WithJsonSchema(
        {
            "type": "object",
            "properties": {
                "each": _SHARE,
                "arms": _by_name(_SHARE),
                "best": {"type": "array", "items": _SHARE},
            },
        }
    ),
]
CapsDescription = Annotated[
    dict[str, Any],
    WithJsonSchema({"type": "object", "properties": {"each": _SHARE, "arms": _by_name(_SHARE)}}),
]
FeatureKinds = Annotated[
    dict[str, Any],
    WithJsonSchema(
        {"type": "object", "additionalProperties": {"enum": ["number", "category", "vector"]}}
    ),
]
Capacity = Annotated[
    dict[Any, Any],
    BeforeValidator(from_pairs),
    WithJsonSchema(_by_name({"type": "integer", "minimum": 0})),
]
BanditName = Annotated[str, BeforeValidator(_reachable), WithJsonSchema(_TEXT)]
PolicyDescription = Annotated[Any, _described(_KIND)]
Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON)]
Window = Annotated[
    float,
    Field(
        gt=0,
        le=MAX_WINDOW_SECONDS,
        description="Seconds after its case by which an outcome is complete.",
    ),
]


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _few_keys(cls, given: object) -> object:
        """Each unknown key would cost an error. More keys than fields must include one."""
        if isinstance(given, dict) and len(given) > _MOST_KEYS:
            return dict(itertools.islice(given.items(), _MOST_KEYS))
        return given


class NewArm(Body):
    name: Name
    curve: Annotated[Any, _described({"type": "string", "examples": ["Sigmoid"]})] | None = None
    experience: Number = Field(0, description="The cases that it has already had.")
    bonus: Number = 0
    features: dict[str, Any] | None = Field(None, description="Its `arm_features`, by name.")


def _as_arm(given: object) -> object:
    return given if isinstance(given, dict) else {"name": given}


class NewBandit(Body):
    """The keywords of `Bandit`. A policy is its kind, or an object of its kind and settings."""

    name: BanditName
    arms: list[
        Annotated[NewArm, BeforeValidator(_as_arm, json_schema_input_type=Name | NewArm)]
    ] = Field(min_length=1, max_length=MAX_SERVED_ARMS, fail_fast=True)
    policy: PolicyDescription | None = None
    horizon: Horizon | None = None
    floors: FloorsDescription | None = None
    lower_is_better: bool = False
    case_types: Names = []
    shared_experience: Annotated[Any, WithJsonSchema(_by_name(_by_name(_NUMBER)))] | None = None
    log_probabilities: bool | None = None
    seed: int | None = None
    caps: CapsDescription | None = None
    features: FeatureKinds | None = None
    arm_features: FeatureKinds | None = None
    pool_segments: bool = False
    matures: Window | None = None
    default_outcome: OutcomeValue | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = None
    control: Name | None = None


class Update(Body):
    """A key that is left out keeps its setting. Null removes it, or asks for the default policy."""

    floors: FloorsDescription | None = None
    caps: CapsDescription | None = None
    horizon: Horizon | None = None
    policy: PolicyDescription | None = None
    matures: Window | None = None
    default_outcome: OutcomeValue | None = None
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = None
    control: Name | None = None


class Copy(Body):
    name: BanditName = Field(description="The copy's name, in the same store.")


class Erasure(Body):
    """Give exactly one."""

    id: Id | None = None
    segment: Name | None = None
    person: Name | None = None


class Retirement(Body):
    name: Name


class Preview(Body):
    eligible: Names | None = Field(default=None, description="The arms that may take this case.")
    segment: Name | None = None
    case_type: Name | None = None
    context: Context | None = None
    threshold: Number | None = None
    at: Time | None = None


class NewDecision(Preview):
    id: Id | None = Field(
        default=None, description="Your own id. Repeating it gives the first decision."
    )
    person: Name | None = None


class NewSlate(NewDecision):
    k: int = Field(ge=1, le=MAX_SLATE, description="How many arms to choose.")


class Reassignment(Body):
    """The keywords of `Bandit.reassign`."""

    arm: Name | None = None
    eligible: Names | None = None
    reason: str | None = None
    context: Context | None = None


class NewOutcome(Body):
    outcome: OutcomeValue
    provisional: bool = Field(False, description="An estimate that the final outcome replaces.")
    replace: bool = Field(False, description="Correct an earlier final outcome.")
    left: bool | None = Field(None, description="The segment or the person left after this case.")
    at: Time | None = None


class BatchOutcome(NewOutcome):
    id: Id


class NewRecord(Body):
    arm: Name
    outcome: OutcomeValue
    id: Id | None = Field(
        default=None, description="Your own id. With one, repeating the call is safe."
    )
    provisional: bool = False
    left: bool | None = None
    segment: Name | None = None
    case_type: Name | None = None
    context: Context | None = None
    person: Name | None = None
    at: Time | None = None
    outcome_at: Time | None = None


class NewDecisions(Body):
    decisions: list[NewDecision] = Field(max_length=MAX_BATCH, fail_fast=True)


class NewOutcomes(Body):
    outcomes: list[BatchOutcome] = Field(max_length=MAX_BATCH, fail_fast=True)


class NewRecords(Body):
    records: list[NewRecord] = Field(max_length=MAX_BATCH, fail_fast=True)


class Expiry(Body):
    older_than_seconds: float = Field(ge=0, le=1e10, allow_inf_nan=False)
    outcome: OutcomeValue
    at: Time | None = None


class PredictionCase(Body):
    context: Context
    threshold: Number | None = None
    segment: Name | None = None


class BeliefsCase(Body):
    segment: Name | None = None
    case_type: Name | None = None
    context: Context | None = None
    by: str | None = Field(None, description="A feature, for a row in each of its bands.")
    at: Time | None = None


class InSegment(BaseModel):
    """A query string has only text, so a segment that is a number has a key of its own."""

    model_config = ConfigDict(extra="forbid")

    segment: str | None = Field(default=None, description="A segment whose name is text.")
    segment_number: int | None = Field(
        default=None, description="A segment whose name is a number."
    )

    @model_validator(mode="after")
    def _one_at_most(self) -> Self:
        if self.segment is not None and self.segment_number is not None:
            raise InputError("give segment or segment_number, not both")
        if self.chosen is not None:
            checked_name(self.chosen, "a segment's name")
        return self

    @property
    def chosen(self) -> str | int | None:
        return self.segment_number if self.segment is None else self.segment


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: str | None = Field(default=None, description="The `next` of the page before.")
    limit: int = Field(100, ge=1, le=MAX_PAGE)


class InSegments(InSegment):
    all_segments: bool | None = Field(None, description="False leaves out all named segments.")


class Present(BaseModel):
    model_config = ConfigDict(extra="forbid")

    at: Annotated[Time, BeforeValidator(time_in_text)] | None = None


class InSegmentAt(InSegment, Present):
    by: str | None = Field(None, description="A feature, for a row in each of its bands.")


class InSegmentsAt(InSegments, Present):
    pass


class PagingInSegments(Paging, InSegmentsAt):
    pass
