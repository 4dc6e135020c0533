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
