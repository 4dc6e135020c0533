"""Keeping one thread's arrays off the cache lines of another's.

NumPy hands out small blocks side by side, whichever thread asks. Two loops that write to
neighbouring blocks take turns at the line, and run no faster than one.
"""

from typing import Any, TypeVar, cast

import numpy as np

from upcurve._arrays import arrays_in, with_arrays

_Value = TypeVar("_Value")
# Processors fetch lines in pairs.
_MARGIN_BYTES = 128
# A larger array shares too few of its lines to matter.
_SMALL_BYTES = 4096


def padded(value: _Value) -> _Value:
    """Nested tuples, with each small array that nothing else looks into moved between margins."""
    arrays = {id(array): array for array in arrays_in(value)}
    viewed = {id(array.base) for array in arrays.values()}
    moved = {
        key: _between_margins(array)
        for key, array in arrays.items()
        if 0 < array.nbytes <= _SMALL_BYTES and array.flags.carray and array.base is None
        if key not in viewed
    }
    return cast(_Value, with_arrays(value, lambda array: moved.get(id(array), array)))


def _between_margins(array: Any) -> Any:
    room = np.empty(array.nbytes + 2 * _MARGIN_BYTES, np.uint8)
    copy: Any = np.ndarray(array.shape, array.dtype, room, _MARGIN_BYTES)
    copy[...] = array
    return copy
