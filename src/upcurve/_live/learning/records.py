"""What Python and a live bandit's kernels hand each other in memory.

A compiled call pays for each argument and each result, which would cost more than most decisions.
"""

import math
import struct

from upcurve._compile.records import Record
from upcurve._live.ledger.events import CaseAssigned, Details, SegmentName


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


def _layout(kind: type[Record], fields: int | None = None) -> struct.Struct:
    codes = "".join(kind.dtype[name].char for name in kind.__annotations__)
    # The last code pads the end, as NumPy does.
    return struct.Struct(codes[:fields] + "0d")


TERMS, CASE = _layout(Terms), _layout(CaseNumbers)
# What follows from the cases before it, and all that a policy is told of a case.
DERIVED, TOLD = _layout(CaseNumbers, 3), _layout(CaseNumbers, 7)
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
