"""What a ledger holds. Learned state follows from these alone.

`Learner.apply` takes the events of cases, and `Roster.after` those of the bandit. Every event ends
with `seq`, its place in the ledger from 1; `written`, when it was added; and `actor`, who added it.
"""

import enum
from array import array
from collections.abc import Iterable
from contextvars import ContextVar
from json.encoder import encode_basestring
from typing import Any, Literal, NamedTuple, get_args

SegmentName = str | int | None
Status = Literal["pending", "provisional", "final", "expired", "cancelled"]
STATUSES: tuple[Status, ...] = get_args(Status)
OPEN_STATUSES = "pending", "provisional"
# The values of the named features, in their order; None is a missing one, and a vector is the
# bytes of its floats.
Values = tuple[str | int | float | bool | bytes | None, ...]
# The name of the token whose request is being served.
ACTOR: ContextVar[str | None] = ContextVar("actor", default=None)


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
    """A case was given to an arm. The fields up to `written` are those of `CaseNumbers`."""

    pull: int
    experience: float
    mark: int
    arm: int
    case_type: int
    position: int
    """In the slate, from 0."""
    newcomer: bool
    chosen: bool
    """False where the caller named the arm."""
    timed: bool
    """Whether the caller gave `at`."""
    probability: float | None
    least_probability: float | None
    threshold: float | None
    at: float
    number: int
    """How many cases its segment had before it."""
    written: float
    id: str
    segment: SegmentName
    explanation: bytes | None
    """How each arm stood, as `queries/explaining.py` reads it."""
    features: bytes | None
    """The arm's row of an array context. Named features are in `context`."""
    context: Values | None
    eligible: bytes | None
    """The arms that the caller allowed, as `Question.offered` gives them."""
    person: str | int | None
    slate: str | None
    revision: int
    """0, unless the case was reassigned."""
    reason: str | None
    holdout: int | None
    """As `holdout_of` gives it; None where the bandit had no holdout."""
    rank: int | None
    """How many of its slate were chosen before it, if that is not its `position`."""
    actor: str | None
    seq: int


# The fields from `features` to `actor`, which most cases lack. The garbage collector soon stops
# tracking a plain tuple of such values, but never a NamedTuple.
Details = tuple[Any, ...]
NO_DETAILS: Details = None, None, None, None, None, 0, None, None, None, None


class Standing(NamedTuple):
    """Where a case stands. One is "moved" only until the next event gives it its new arm."""

    status: Status | Literal["moved"]
    outcome: float | None = None
    left: bool | None = False
    """None in a report that does not say."""
    at: float | None = None
    """When the outcome happened, if that is known."""
    timed: bool = False
    """Whether the caller gave `at`."""

    def is_before(self, moment: float) -> bool:
        """A time that has been through a datetime has lost its last digits."""
        return self.at is not None and self.at < moment - 1e-3


PENDING, CANCELLED, MOVED = Standing("pending"), Standing("cancelled"), Standing("moved")


class OutcomeChanged(NamedTuple):
    case: CaseAssigned
    before: Standing
    after: Standing
    revision: int
    """Numbers the case's events from 0."""
    seq: int
    written: float
    actor: str | None


# What each kind holds in `detail`. docs/storage.md says what it means.
BanditEventKind = Literal[
    "arm_added",  # the Arm
    "arm_changed",  # the Arm
    "arm_retired",
    "settings_changed",  # the new settings, by name
    "columns_named",  # the names of an array context's columns
    "vectors_sized",  # the length of each vector that has had its first value, by name
    "cases_erased",  # `bucket_of` each segment
]


class BanditChanged(NamedTuple):
    kind: BanditEventKind
    detail: Any = None
    arm: int | None = None
    seq: int = 0
    written: float = 0
    actor: str | None = None


CaseEvent = CaseAssigned | OutcomeChanged
Event = CaseEvent | BanditChanged


class Entry(NamedTuple):
    """A case as a ledger holds it now."""

    case: CaseAssigned
    standing: Standing
    revision: int
    place: int
    """The `seq` of its first event, by which cases are in order."""


def rank_of(case: CaseAssigned) -> int:
    return case.position if case.rank is None else case.rank


def as_plain(names: Iterable[str], values: Values) -> dict[str, Any]:
    """A vector becomes a list."""
    pairs = zip(names, values, strict=True)
    return {name: array("d", it).tolist() if type(it) is bytes else it for name, it in pairs}


def case_of(event: CaseEvent) -> CaseAssigned:
    return event if isinstance(event, CaseAssigned) else event.case


def as_key(name: SegmentName) -> str:
    """A name as JSON, which keeps `7` and `"7"` apart."""
    if isinstance(name, str):
        return encode_basestring(name)
    return "null" if name is None else str(name)
