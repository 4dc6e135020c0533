"""The effects of a case's columns, which `fit` and Foresight read alike, and of its customer."""

import functools
import warnings

import numpy as np
import pytest
from scipy import signal

import upcurve as uc
from upcurve._model.case_mix import Effect
from upcurve._model.families import GAUSSIAN
from upcurve._model.sampled.case_mix import Covariate, estimate_case_mix
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.customers import _selection
from upcurve._model.sampled.regression import Regression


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
    assert offset == pytest.approx(effect, abs=0.1)
    # A prediction also has the arm's own skill at a known category, which here is next to none.
    expected = pytest.approx(offset, rel=1e-3, abs=1e-6)
    assert predicted - fit.predict(0, 200)["mean"].item() == expected
    assert [("'annex'" in str(each.message), each.filename) for each in caught] == [
        (True, __file__)
    ] * is_new


def test_a_number_is_read_off_the_broken_line_and_held_at_its_ends():
    effect = Effect(points=[0, 10, 20], effects=[0, -2, -1], blank=3)
    assert effect._at([-5, 5, 15, 99, np.nan]) == pytest.approx([0, -1, -1.5, -1, 3])


def one_arm(outcome, experience, customer=None):
    arm = np.zeros(len(outcome), np.int64)
    return Cases(GAUSSIAN, 1, arm, experience.astype(float), outcome, customer=customer)


def error_of_contrast(cases, column):
    [found] = estimate_case_mix(cases, [Covariate("shift", column, ["day", "night"])]).columns
    return np.sqrt([1, -1, 0] @ found.covariance @ [1, -1, 0])


@pytest.mark.parametrize("run", [1, 12])
def test_an_effect_s_error_allows_for_streaks_where_its_column_comes_in_runs(run):
    random, count, lags = np.random.default_rng(1), 12_000, np.arange(1, run)
    streaks = signal.lfilter([1], [1, -0.8], random.normal(0, 0.6, count))
    cases = one_arm(streaks + random.normal(size=count), np.arange(count))
    # Both parts have variance 1, and cases k apart are in one run with the chance 1 − k / run.
    variance = 2 + 2 * 0.8**lags @ (1 - lags / run)
    error = error_of_contrast(cases, random.integers(2, size=count // run).repeat(run))
    assert error == pytest.approx(np.sqrt(4 * variance / count), rel=0.15)


def test_an_effect_of_a_fact_about_customers_rests_on_their_number():
    random, (exposure, customer) = np.random.default_rng(1), np.divmod(np.arange(4000), 400)
    cases = one_arm(
        random.normal(size=400)[customer] + random.normal(size=4000), exposure, customer
    )
    expected = np.sqrt(4 * (1 + 1 / 10) / 400)
    assert error_of_contrast(cases, customer % 2) == pytest.approx(expected, rel=0.1)


def test_the_surplus_of_those_who_stay_is_their_true_mean_level():
    """Each leaves after an outcome below −1."""
    random = np.random.default_rng(1)
    level = random.normal(size=5000)
    outcome = level + random.normal(size=(6, 5000))
    exposure, customer = np.nonzero(np.cumsum(outcome < -1, axis=0) == (outcome < -1))
    cases = one_arm(outcome[exposure, customer], exposure, customer)
    means = np.bincount(exposure, cases.outcome) / np.bincount(exposure)
    seen = _selection(cases, customer, Regression(None, None, means[exposure], 2.0))[1]
    truth = np.bincount(exposure, level[customer]) / np.bincount(exposure) - level.mean()
    assert truth[-1] > 0.7
    assert seen == pytest.approx(truth[exposure], abs=0.04)
