"""Arrays whose entries have named fields. To compiled code a field is only an offset."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcurve._compile.extensions import record_dtype

Records = NDArray[Any]


class Record:
    """Declares an entry's fields. Compiled code reads `entry.name`, and Python `entry["name"]`."""

    @classmethod
    def zeros(cls, *shape: int) -> Records:
        return np.zeros(shape, record_dtype(cls.__annotations__))
