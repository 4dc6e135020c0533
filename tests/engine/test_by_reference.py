"""NamedTuples that compiled code reads through an address."""

import copy
from typing import NamedTuple

import numba
import numpy as np

from upcurve._compile.by_reference import by_reference


class Plain(NamedTuple):
    table: np.ndarray
    count: int


@by_reference
class Inner(NamedTuple):
    plain: Plain
    rate: float


@by_reference
class Outer(NamedTuple):
    is_on: bool
    inner: Inner
    out: np.ndarray


@numba.njit
def fill(outer):
    plain = outer.inner.plain
    outer.out[0] = plain.table[1, 2] * outer.inner.rate + plain.count + 100 * outer.is_on


def test_every_kind_of_field_is_read_and_a_copy_has_arrays_of_its_own():
    table = np.arange(12, dtype=np.float32).reshape(3, 4)
    outer = Outer(True, Inner(Plain(table, -3), 0.5), np.zeros(1))
    fill(outer)
    twin = copy.deepcopy(outer)
    twin.inner.plain.table[1, 2] = 8
    fill(twin)
    assert (outer.out[0], twin.out[0]) == (100, 101)
