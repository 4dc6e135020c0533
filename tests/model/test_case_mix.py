"""`fit` and Foresight read a case's columns alike."""

import functools
import warnings

import numpy as np
import pytest

import upcurve as uc
from upcurve._model.case_mix import Effect


@functools.cache
def fitted():
    """Synthetic scores: 50, and 6 more in ward "Café" and 6 fewer in ward "2"."""
    random = np.random.default_rng(1)
    cafe = np.arange(400) // 2 % 2
    score = random.normal(44 + 12 * cafe)
    log = {"who": np.arange(400) % 2, "ward": np.where(cafe, "Café", "2"), "score": score}
    return uc.fit(log, arm="who", outcome="score", adjust_for="ward")


@pytest.mark.parametrize(
    ("ward", "effect", "is_new"),
    [
        ("Café", 6, False),
        (" CAFE\u0301\u200b", 6, False),
        (2.0, -6, False),
        ("2.0", -6, False),
        (None, 0, False),
        (np.nan, 0, False),
        ("annex", 0, True),
    ],
)
def test_a_category_has_one_effect_in_predictions_and_in_choices(ward, effect, is_new):
    fit = fitted()
    with warnings.catch_warnings(record=True, action="always") as caught:
        predicted = fit.predict(0, 200, {"ward": ward})["mean"].item()
    offset = fit._as_prior(None).case_mix["ward"]._of(ward, "ward")
    assert offset == pytest.approx(effect, abs=0.2)
    assert predicted - fit.predict(0, 200)["mean"].item() == pytest.approx(offset, abs=1e-6)
    assert [("'annex'" in str(each.message), each.filename) for each in caught] == [
        (True, __file__)
    ] * is_new


def test_a_number_is_read_off_the_broken_line_and_held_at_its_ends():
    effect = Effect(points=[0, 10, 20], effects=[0, -2, -1], blank=3)
    assert effect._at([-5, 5, 15, 99, np.nan]) == pytest.approx([0, -1, -1.5, -1, 3])
