import numpy as np
import pytest

from upcurve._model.shapes import SHAPES, progress


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_a_shape_rises_from_zero_through_a_half_towards_one(shape):
    for half_life in np.geomspace(1, 32768, 26):
        done = progress(shape, half_life, half_life * np.array([0, 0.5, 1, 2, 1e8]))
        assert done[[0, 2, 4]] == pytest.approx([0, 0.5, 1], abs=1e-4)
        assert (np.diff(done) > 0).all()


def test_an_exponential_halves_what_is_left_and_a_flat_curve_has_arrived():
    assert progress("exponential", 10, [0, 10, 20]) == pytest.approx([0, 0.5, 0.75])
    assert progress("flat", 1, [0, 10]) == pytest.approx([1, 1])
