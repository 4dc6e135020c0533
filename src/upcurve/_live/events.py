"""What a ledger holds. Learned state follows from these alone.

`Learner.apply` takes the events of cases, and `Roster.after` those of the bandit.
"""

import enum
import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

from upcurve._arms import Arm
from upcurve._arrays import Floats

SegmentName = str | int | None
Status = Literal["pending", "provisional", "final", "expired", "cancelled"]
STATUSES: tuple[Status, ...] = get_args(Status)
OPEN_STATUSES = "pending", "provisional"
# The values of the named features, in their order; None is a missing one.
Values = tuple[str | int | float | bool | None, ...]


class Every(enum.Enum):
    """In place of a segment's name: all of them."""

    SEGMENT = enum.auto()


EVERY = Every.SEGMENT
Scope = SegmentName | Every


class Decision(NamedTuple):
    """A case that has been given to an arm. Pass its `id` to `observe`.

    Attributes
    ----------
    id : str
        The case's id: the caller's own, or one that the bandit made up.
    arm : str or int
        The arm that takes it.
    probability : float or None
        The chance that this arm had; None where it was not worked out.
    """

    id: str
    arm: str | int
    probability: float | None


class CaseAssigned(NamedTuple):
    """A case was given to an arm."""

    id: str
    segment: SegmentName
    arm: int
    pull: int
    experience: float
    case_type: int
    features: Floats
    """The arm's row of an array context. Named features are in `context`."""
    newcomer: bool
    mark: int
    chosen: bool
    """False for a recorded case."""
    probability: float | None
    least_probability: float | None
    person: str | int | None
    threshold: float | None
    at: float
    number: int
    """How many cases its segment had before it."""
    context: Values | None
    eligible: bytes | None
    """The arms that the caller allowed, as `Question.offered` gives them."""
    slate: str | None
    position: int
    """In the slate, from 0."""
    seq: int
    """An event's place in its ledger, from 1."""
    timed: bool = False
    """Whether the caller gave `at`."""


class Standing(NamedTuple):
    """Where a case stands."""

    status: Status
    outcome: float | None = None
    left: bool = False
    at: float | None = None
    """When the outcome happened, if that is known."""
    timed: bool = False
    """Whether the caller gave `at`."""

    def says_the_same(self, other: "Standing") -> bool:
        return self[:3] == other[:3]

    def is_before(self, moment: float) -> bool:
        """A time that has been through a datetime has lost its last digits."""
        return self.at is not None and self.at < moment - 1e-3


PENDING = Standing("pending")
CANCELLED = Standing("cancelled")


class OutcomeChanged(NamedTuple):
    case: CaseAssigned
    before: Standing
    after: Standing
    revision: int
    """Numbers the case's changes from 1."""
    seq: int


class ArmAdded(NamedTuple):
    """A new arm took the next position, or a retired one came back to its own."""

    position: int
    arm: Arm
    seq: int = 0


class ArmChanged(NamedTuple):
    """An imported history showed that an arm started with experience."""

    position: int
    arm: Arm
    seq: int = 0


class ArmRetired(NamedTuple):
    position: int
    seq: int = 0


class SettingsChanged(NamedTuple):
    settings: Mapping[str, Any]
    seq: int = 0


class ColumnsNamed(NamedTuple):
    """An array context came with these column names, whose order later ones are put in."""

    names: tuple[str, ...]
    seq: int = 0


class CasesErased(NamedTuple):
    """Cases were removed. It names no segment, only `bucket_of` each."""

    buckets: tuple[int, ...]
    seq: int = 0


CaseEvent = CaseAssigned | OutcomeChanged
BanditEvent = ArmAdded | ArmChanged | ArmRetired | SettingsChanged | ColumnsNamed | CasesErased
Event = CaseEvent | BanditEvent


class Entry(NamedTuple):
    """A case as a ledger holds it now."""

    case: CaseAssigned
    standing: Standing
    revision: int


def case_of(event: CaseEvent) -> CaseAssigned:
    return event if isinstance(event, CaseAssigned) else event.case


# `json.dumps` would make an encoder at every call.
as_json = json.JSONEncoder(ensure_ascii=False).encode


def as_key(name: SegmentName) -> str:
    """A name as JSON, which keeps `7` and `"7"` apart."""
    return "null" if name is None else as_json(name)
