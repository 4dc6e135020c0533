"""The arrays that kernels take: their types, and finding them in a state."""

from collections.abc import Callable, Iterator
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


def with_arrays(value: Any, change: Callable[[Any], Any], skip: str = "") -> Any:
    """The same tuples, with `change` applied to each array that `arrays_in` gives."""
    if isinstance(value, np.ndarray):
        return change(value) if value.flags.writeable else value
    if not isinstance(value, tuple):
        return value
    fields = zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    items = [it if field == skip else with_arrays(it, change, skip) for field, it in fields]
    return tuple.__new__(type(value), items)
