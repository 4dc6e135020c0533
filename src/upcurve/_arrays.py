"""The arrays that kernels take: their types, and finding them in a state."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]


def arrays_in(value: Any, skip: str = "") -> Iterator[Any]:
    """The writable arrays in nested tuples, but for those under a field named `skip`."""
    if isinstance(value, np.ndarray):
        if value.flags.writeable:
            yield value
    elif isinstance(value, tuple):
        for field, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            if field != skip:
                yield from arrays_in(item, skip)
