"""What a ledger holds. Learned state follows from these alone."""

import enum
import json
from typing import Literal, NamedTuple, get_args

from upcurve._arrays import Floats

SegmentName = str | int | None
Status = Literal["pending", "provisional", "final", "expired", "cancelled"]
STATUSES: tuple[Status, ...] = get_args(Status)


class Every(enum.Enum):
    """In place of a segment's name: all of them."""

    SEGMENT = enum.auto()


EVERY = Every.SEGMENT


class Decision(NamedTuple):
    """A case that has been given to an arm. Pass its `id` to `observe`."""

    id: str
    arm: str | int
    probability: float | None
    """The chance that this arm had; None where it was not worked out."""


class Made(NamedTuple):
    """A case was given to an arm. The fields from `arm` to `mark` are the engine's `Case`."""

    id: str
    segment: SegmentName
    arm: int
    pull: int
    experience: float
    case_type: int
    features: Floats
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
    """Numbers the segment's cases from 0."""


class Standing(NamedTuple):
    """Where a case stands."""

    status: Status
    outcome: float | None = None


PENDING = Standing("pending")
CANCELLED = Standing("cancelled")


class Settled(NamedTuple):
    """A case's standing changed."""

    case: Made
    before: Standing
    after: Standing


class Entry(NamedTuple):
    """A case as a ledger holds it now."""

    case: Made
    standing: Standing
    place: int
    """Where the case is in its ledger; later cases have greater places, and none has 0."""
    revision: int = 0
    """How often its standing has changed, where the ledger needs to know."""


def as_key(name: SegmentName) -> str:
    """A name as JSON, which keeps `7` and `"7"` apart."""
    return "null" if name is None else json.dumps(name, ensure_ascii=False)
