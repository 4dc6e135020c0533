import numpy as np
import pytest
from numba import njit

from upcurve._compile.lanes import LANES, get_row, set_row, total


def combine(rows, factor):
    set_row(rows, 2, get_row(rows, 0) * get_row(rows, 1) - factor * get_row(rows, 0) + 1)
    return total(get_row(rows, 2))


def test_compiled_rows_agree_with_numpy_to_the_last_bit():
    rows = np.random.default_rng(1).normal(size=(3, LANES))
    expected, plain = rows[0] * rows[1] - 0.3 * rows[0] + 1, rows.copy()
    assert njit(combine)(rows, 0.3) == combine(plain, 0.3) == pytest.approx(expected.sum())
    assert rows[2].tolist() == plain[2].tolist() == expected.tolist()
