import math

import numpy as np
import pytest

import upcurve as uc
from upcurve import curves
from upcurve.curves._packed import mean_at, pack, pack_tables


class Staircase(curves.Curve):
    stair: float = 2

    def shape(self, experience):
        return 1 - 0.5 ** (experience // self.stair)


BY_HAND = [
    (curves.Sigmoid(plateau=0.8, midpoint=6), 6, 0.4),
    (curves.Sigmoid(plateau=0.7, midpoint=400, rate=0.01), 100, 0.7 / (1 + math.e**3)),
    (curves.Sigmoid(plateau=1, midpoint=1e6), 0, 0),
    (curves.Hyperbolic(plateau=0.9, half_life=20), 60, 0.675),
    (curves.Exponential(plateau=10, half_life=5, start=50), 10, 20),
    (curves.Power(plateau=1, exponent=0.5, scale=2, start=0.4), 6, 0.7),
    (curves.Ramp(plateau=1, length=100, start=0.5), 10, 0.55),
    (curves.Ramp(plateau=1, length=100, start=0.5), 1000, 1),
    (curves.Flat(plateau=0.3), 0, 0.3),
    (Staircase(plateau=0.8), 5, 0.6),
]


@pytest.mark.parametrize(("curve", "experience", "mean"), BY_HAND)
def test_values_in_python_and_in_compiled_code(curve, experience, mean):
    assert curve(experience) == pytest.approx(mean)
    assert curve([experience] * 2) == pytest.approx([mean] * 2)
    assert mean_at(pack([curve], 10), 0, float(experience)) == pytest.approx(mean)


def test_a_table_is_interpolated_and_holds_its_last_value():
    packed = pack_tables(np.array([[0, 0, 0], [0.2, 0.4, 0.3]]))
    assert [mean_at(packed, 1, s) for s in (0.0, 0.5, 2.0, 2.5, 1e12)] == pytest.approx(
        [0.2, 0.3, 0.3, 0.3, 0.3]
    )


def test_a_curve_with_unknowns_or_a_bad_experience_has_no_value():
    with pytest.raises(uc.InputError, match="without its plateau"):
        curves.Sigmoid(midpoint=6)(1)
    with pytest.raises(uc.InputError, match="from 0 up, not -1"):
        curves.Flat(1)(-1)
