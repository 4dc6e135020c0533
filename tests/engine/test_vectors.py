import numpy as np
import pytest
from numba import njit

from upcurve._compile.vectors import flags, load, lowest_flag, sqrt, store


def reals(values, out):
    x = load(values, 1)
    store(out, 2, (1 - abs(x)) / sqrt(x * x + 2))
    return flags((x < 0.5) & (x >= -1))


def words(values, out):
    x = load(values, 0)
    store(out, 0, (x * np.uint64(2**63 + 5) + x ^ x >> np.uint64(7)) | np.uint64(1))


@pytest.mark.parametrize("prepare", [njit, lambda function: function])
def test_reals(prepare):
    values, out = np.array([9, -1, 0.5, np.nan, 0.25]), np.zeros(6)
    assert prepare(reals)(values, out) == 0b1001
    np.testing.assert_array_equal(out, [0, 0, 0, 0.5 / 1.5, np.nan, 0.75 / 2.0625**0.5])


@pytest.mark.parametrize("prepare", [njit, lambda function: function])
def test_words_wrap_around_and_shift_without_a_sign(prepare):
    values, out = [0, 3, 2**63, 2**64 - 1], np.zeros(4, np.uint64)
    prepare(words)(np.array(values, np.uint64), out)
    assert out.tolist() == [(x * (2**63 + 6) % 2**64 ^ x >> 7) | 1 for x in values]


def test_the_lowest_flag():
    compiled = njit(lambda bits: lowest_flag(bits))
    for bits, place in {1: 0, 0b10100: 2, 2**59: 59}.items():
        assert compiled(bits) == lowest_flag(bits) == place


@pytest.mark.parametrize(("given", "room"), [(4, 6), (5, 5)])
def test_bounds_checks_cover_the_last_lane(given, room):
    with pytest.raises(IndexError):
        njit(reals, boundscheck=True)(np.zeros(given), np.zeros(room))
