"""What Python and a live bandit's kernels hand each other in memory.

A compiled call pays for each argument and each result, which would cost more than most decisions.
"""

import struct

import numpy as np

from upcurve._model.online.records import Record, Records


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
    """The last that `kernels.update` heard of."""


def bytes_of(records: Records) -> memoryview:
    """For the layouts below. NumPy would describe every field at each use of the array itself."""
    return records.view(np.uint8).data


def _layout(kind: type[Record], fields: int | None = None) -> struct.Struct:
    return struct.Struct("".join(kind.dtype[name].char for name in kind.__annotations__)[:fields])


TERMS, CASE = _layout(Terms), _layout(CaseNumbers)
# What follows from the cases before it, and all that a policy is told of a case.
DERIVED, TOLD = _layout(CaseNumbers, 3), _layout(CaseNumbers, 7)
