"""Arrays whose entries have named fields. To compiled code a field is only an offset."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from upcurve._compile.extensions import record_dtype

Records = NDArray[Any]


class Record:
    """Declares an entry's fields. Compiled code reads `entry.name`, and Python `entry["name"]`."""

    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        cls.dtype = record_dtype(cls.__annotations__)

    @classmethod
    def zeros(cls, *shape: int) -> Records:
        return np.zeros(shape, cls.dtype)


class Heard(Record):
    """An outcome and its case."""

    arm: int
    pull: int
    case_type: int
    position: int
    experience: float
    value: float
    weight: float
    provisional: bool
    accuracy: float
    """The chance that the value is right."""
    offset: float
    """What a case mix adds to the log odds of a 1."""
    curve_mean: float
    """What the curves expected of the arm, in the outcome's units, or NaN."""
    age: float
    overtaken: int
    """How many more of the arm's outcomes came before it than would in order; 0 if pooled."""
    pending: int
    arm_pending: int
    """The other cases that have no value yet: all, and this arm's."""
