from typing import NamedTuple

import numpy as np

from upcurve._simulation.cache_padding import padded


class Pair(NamedTuple):
    first: object
    second: object


def test_small_arrays_get_cache_lines_of_their_own_and_keep_their_values():
    moved = padded(Pair(np.arange(3), Pair(np.ones((2, 2)), 7)))
    one, other = moved.first, moved.second.first
    assert (one.tolist(), other.tolist(), moved.second.second) == ([0, 1, 2], [[1, 1]] * 2, 7)
    assert abs(one.ctypes.data - other.ctypes.data) >= 256


def test_arrays_that_shared_memory_still_do():
    twice, whole = np.zeros(2), np.zeros(4)
    same, viewed = padded((Pair(twice, twice), Pair(whole, whole[2:])))
    assert same.first is same.second
    assert np.shares_memory(*viewed)
