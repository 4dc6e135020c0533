"""What Python and a live bandit's kernels hand each other in memory.

A compiled call pays for each argument and each result, which would cost more than most decisions.
"""

import struct

import numpy as np

from upcurve._compile.records import Record, Records


class Terms(Record):
    """How the next decisions are to be made."""

    eligible_count: int
    is_narrowed: bool
    case_type: int
    threshold: float
    newcomer: bool
    position: int
    extra_draws: int
    knows_chances: bool
    preview: bool
    timed: bool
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
    probability: float
    least_probability: float
    threshold: float
    at: float
    number: int
    seq: int
    outcome: float
    outcome_at: float
    """These two are of the last outcome that `kernels.update` was given."""
    timed: bool


def bytes_of(records: Records) -> memoryview:
    """For the layouts below. NumPy would describe every field at each use of the array itself."""
    return records.view(np.uint8).data


def _layout(kind: type[Record], fields: int | None = None) -> struct.Struct:
    codes = "".join(kind.dtype[name].char for name in kind.__annotations__)
    # The last code pads the end, as NumPy does.
    return struct.Struct(codes[:fields] + "0d")


TERMS, CASE = _layout(Terms, -1), _layout(CaseNumbers)
# What follows from the cases before it, and all that a policy is told of a case.
DERIVED, TOLD = _layout(CaseNumbers, 3), _layout(CaseNumbers, 7)
