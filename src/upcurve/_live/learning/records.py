"""What Python and a live bandit's kernels hand each other in memory.

A compiled call pays for each argument and each result, which would cost more than most decisions.
"""

import math
import struct
from typing import Any

from upcurve._compile.records import Record
from upcurve._live.ledger.events import (
    STATUSES,
    CaseAssigned,
    Details,
    SegmentName,
    Standing,
)

# A standing's `status` is its place among these. The first two are open, the last two withdrawn.
STATES: tuple[Any, ...] = (*STATUSES, "moved")
IS_PENDING, IS_PROVISIONAL, IS_FINAL, IS_EXPIRED, IS_CANCELLED, IS_MOVED = range(len(STATES))
CODES = {status: code for code, status in enumerate(STATES)}
BEFORE, AFTER = range(2)


class Terms(Record):
    """How the next decisions are to be made. The first ten are a question's `terms`."""

    eligible_count: int
    is_narrowed: bool
    case_type: int
    threshold: float
    newcomer: bool
    position: int
    at: float
    """NaN for now."""
    timed: bool
    may_fit: bool
    follows: bool
    holdout: int
    given: int
    """The arm, if it is settled; else −1."""
    extra_draws: int
    knows_chances: bool
    preview: bool
    nameless_key: int
    """The key of the unnamed segment's draws."""
    key: int
    """The last three are 0 for a single decision, whose key and arms come with the call."""
    offered: int
    """Its row of `Rows.on_offer`."""
    sums: int
    """Its row of `Rows.sums`."""


class CaseNumbers(Record):
    """The numbers of a `CaseAssigned`. NaN stands for None."""

    pull: int
    experience: float
    mark: int
    arm: int
    case_type: int
    position: int
    newcomer: bool
    chosen: bool
    timed: bool
    probability: float
    least_probability: float
    threshold: float
    at: float
    number: int
    written: float


class StandingNumbers(Record):
    """The numbers of a `Standing`. NaN stands for None."""

    status: int
    outcome: float
    left: int
    """−1 in a report that does not say."""
    at: float
    timed: bool


class Step(Record):
    """The rest of what the kernels need to know of an event."""

    origin: int
    """For a change, 1 plus the row in which its case is taken, if that is in the same call."""
    is_case: bool
    is_nameless: bool
    seq: int
    assigned: int
    """The case's revision."""
    rank: int
    holdout: int
    offered: int
    """Its row of `Rows.on_offer`."""
    case_seq: int
    revision: int


def _codes(kind: type[Record], fields: int | None = None) -> str:
    codes = "".join(kind.dtype[name].char for name in kind.__annotations__)
    # The last code pads the end, as NumPy does.
    return codes[:fields] + "0d"


TERMS, CASE = struct.Struct(_codes(Terms, -3)), struct.Struct(_codes(CaseNumbers))
# What follows from the cases before it, and all that a policy is told of a case.
DERIVED, TOLD = struct.Struct(_codes(CaseNumbers, 3)), struct.Struct(_codes(CaseNumbers, 7))
# An event's two standings, and then as much of its step as a change needs.
CHANGE = struct.Struct(2 * _codes(StandingNumbers) + _codes(Step, 2))
STEP, STANDINGS_SIZE = struct.Struct(_codes(Step, -2)), 2 * StandingNumbers.dtype.itemsize
# The last three numbers.
TIMES = struct.Struct("dqd")
_COUNT = len(CaseNumbers.__annotations__)


def case_in(
    record: bytearray, id: str, name: SegmentName, details: Details, seq: int
) -> CaseAssigned:
    """A record is a case's numbers, followed by its explanation."""
    numbers = [None if it != it else it for it in CASE.unpack_from(record)]
    return CaseAssigned._make((*numbers, id, name, bytes(record[CASE.size :]), *details, seq))


def record_of(case: CaseAssigned) -> tuple[bytearray, Details]:
    numbers = CASE.pack(*(math.nan if it is None else it for it in case[:_COUNT]))
    return bytearray(numbers + (case.explanation or b"")), case[_COUNT + 3 : -1]


def numbers_of(standing: Standing) -> tuple[int, float, int, float, bool]:
    status, outcome, left, at, timed = standing
    outcome, at = math.nan if outcome is None else outcome, math.nan if at is None else at
    return CODES[status], outcome, -1 if left is None else left, at, timed


def standing_of(status: int, outcome: float, left: int, at: float, timed: bool) -> Standing:
    said = None if outcome != outcome else outcome, None if left < 0 else bool(left)
    return Standing(STATES[status], *said, None if at != at else at, timed)
