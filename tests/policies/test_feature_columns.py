"""Named features as columns, against pandas and NumPy."""

import numpy as np
import pandas as pd
import pytest

from upcurve.policies._contextual.features import (
    MAX_LABELS,
    capacity_of,
    count_row,
    encode,
    new_encoder,
    raw_columns,
    to_raw_weights,
)

pytestmark = pytest.mark.xdist_group("features")
NAN = np.nan


def counted(kinds, rows):
    encoder = new_encoder(kinds)
    for row in np.array(rows, float):
        count_row(encoder, row, 1.0)
    return encoder


def columns(encoder, rows, fill=encode):
    out = np.zeros((len(rows), capacity_of(encoder)))
    for row, target in zip(np.array(rows, float), out, strict=True):
        fill(encoder, row, target)
    return out[:, : encoder.fitted.used[0]]


def spread_of(values):
    deviations = values - values.mean()
    return np.sqrt((deviations**4).mean() / (deviations**2).mean())


def test_labels_get_a_column_each_and_missing_is_one():
    labels = [2.0**53 - 1, 0, NAN, 2.0**53 - 2, 0, NAN]
    encoder = counted(["category"], np.c_[labels])
    expected = np.eye(4)[pd.factorize(np.array(labels), use_na_sentinel=False)[0]]
    assert (columns(encoder, np.c_[labels]) == np.c_[np.ones(6), expected]).all()
    assert columns(encoder, [[7]]).tolist() == [[1, 0, 0, 0, 0]]


def test_labels_past_the_limit_share_a_column():
    encoder = counted(["category"], np.c_[:1000])
    found = columns(encoder, np.c_[:2000])
    assert (found[:, 1:] == np.eye(MAX_LABELS + 1)[np.minimum(np.arange(2000), MAX_LABELS)]).all()


def test_many_wide_categories_stay_within_the_capacity():
    rows = np.random.default_rng(1).integers(0, 500, (300, 100))
    encoder = counted(["category"] * 100, rows)
    assert encoder.fitted.used[0] == capacity_of(encoder)
    assert (columns(encoder, rows).sum(axis=1) == 101).all()


def test_the_scale_follows_a_drifting_number():
    values = np.random.default_rng(2).normal(np.linspace(50, 90, 2000), 3)
    found = columns(counted(["number"], np.c_[values]), np.c_[values])[:, 1]
    assert np.corrcoef(found, values)[0, 1] == pytest.approx(1)
    assert abs(found.mean()) <= 0.25
    assert spread_of(found) == pytest.approx(1, abs=0.25)


def test_units_and_offsets_change_nothing():
    rows = np.random.default_rng(3).lognormal(size=(200, 2))
    rows[::7, 0] = NAN
    moved = rows * [1e-6, 1e4] + [3, 1.8e9]
    plain = columns(counted(["number"] * 2, rows), rows)
    np.testing.assert_allclose(columns(counted(["number"] * 2, moved), moved), plain, atol=1e-7)


@pytest.mark.parametrize("values", [[NAN, 10, 30], [10, 30, NAN]])
def test_a_missing_number_is_at_the_mean_and_marked(values):
    encoder = counted(["number"], np.c_[values])
    middle, missing, high = columns(encoder, [[20], [NAN], [30]])
    assert sorted(missing - middle) == [0, 0, 1]
    assert sorted(high - middle) == [0, 0, 1]
    assert (missing != high).sum() == 2


def test_a_constant_number_is_left_out():
    assert columns(counted(["number"], [[0.1]] * 50), [[0.1], [9]]).tolist() == [[1, 0]] * 2


def test_a_wild_value_that_is_taken_back_leaves_the_scale_right():
    values = np.random.default_rng(4).normal(40, 10, 100)
    encoder = counted(["number"], np.c_[[*values, 1e12]])
    assert count_row(encoder, np.array([1e12]), -1.0)
    expected = (values - values.mean()) / spread_of(values)
    np.testing.assert_allclose(columns(encoder, np.c_[values])[:, 1], expected, atol=1e-9)


def test_raw_weights_give_the_same_means():
    rng = np.random.default_rng(5)
    rows = np.c_[rng.normal(40, 10, 50), rng.integers(0, 3, 50), rng.normal(size=50)]
    rows[rng.random(rows.shape) < 0.2] = NAN
    encoder = counted(["number", "category", "number"], rows)
    weights = rng.normal(size=encoder.fitted.used[0])
    expected = columns(encoder, rows) @ weights
    to_raw_weights(encoder.fitted, weights)
    np.testing.assert_allclose(columns(encoder, rows, raw_columns) @ weights, expected)
