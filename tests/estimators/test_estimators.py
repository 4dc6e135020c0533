import math

import numpy as np
import pytest
from scipy import optimize, special

from upcurve import InputError, curves, estimators

EXPERIENCE = np.arange(400.0)


def binary(curve, seed=1, experience=EXPERIENCE):
    return (np.random.default_rng(seed).random(len(experience)) < curve(experience)).astype(float)


def loss(outcomes, means):
    means = np.clip(means, 1e-300, 1 - 1e-16)
    return -(special.xlogy(outcomes, means) + special.xlog1py(1 - outcomes, -means)).sum()


def test_means_by_hand():
    outcomes = [1, 0, 0, 1]
    assert estimators.Mean().estimate(outcomes) == 0.5
    assert estimators.Reweighted().estimate([0, 0, 1, 1]) == pytest.approx(7 / 10)
    assert estimators.Discounted(0.5).estimate(outcomes) == pytest.approx(1.125 / 1.875)
    assert math.isnan(estimators.Mean().estimate([]))


@pytest.mark.parametrize("discount", [1e-20, 0.3, 0.9, 0.999])
def test_discounting_across_blocks(discount):
    outcomes = np.random.default_rng(1).random(1060)
    weights = discount ** np.arange(1060.0)[::-1]
    estimator = estimators.Discounted(discount)
    assert estimator.estimate(outcomes) == pytest.approx(np.average(outcomes, weights=weights))
    worth = weights.sum() ** 2 / (weights**2).sum()
    assert estimator.cw(range(1060)) == pytest.approx(worth / 1060)


def test_moments_drop_the_case_without_shape_and_remove_the_offset():
    # g is 0, 1/2 and 2/3, and f is 0.2 (1 − g).
    curve = curves.Hyperbolic(half_life=1, start=0.2)
    expected = ((1 - 0.1) * 2 + (0 - 0.2 / 3) * 1.5) / 2
    assert estimators.Moments().estimate([1, 1, 0], curve=curve) == pytest.approx(expected)
    assert math.isnan(estimators.Moments().estimate([1], curve=curve))


def test_cw():
    # Section 4.3 works this one out.
    cases, curve = np.arange(1.0, 51), curves.Hyperbolic(half_life=1)
    expected = 50 / (50 + 2 * (1 / cases).sum() + (1 / cases**2).sum())
    assert estimators.Moments().cw(cases, curve) == pytest.approx(expected)
    mean_shape = (cases / (cases + 1)).mean()
    assert estimators.MaximumLikelihood().cw(cases, curve) == pytest.approx(mean_shape**2)
    assert estimators.Reweighted().cw(cases) == pytest.approx(3 * 51 / (2 * 101))
    assert estimators.Mean().cw(cases) == 1


@pytest.mark.parametrize(
    ("kind", "plateau", "shape"),
    [
        (curves.Sigmoid, 0.7, {"midpoint": 14}),
        (curves.Sigmoid, 0.5, {"midpoint": 200, "rate": 0.01}),
        (curves.Hyperbolic, 0.9, {"half_life": 20}),
        (curves.Exponential, 0.8, {"half_life": 50, "start": 0.4}),
        (curves.Exponential, 0.1, {"half_life": 50, "start": 0.6}),
        (curves.Ramp, 0.02, {"length": 30}),
        (curves.Power, 1.0, {"exponent": 0.5}),
    ],
)
def test_the_most_likely_plateau_is_scipys(kind, plateau, shape):
    outcomes = binary(kind(plateau, **shape))
    best = optimize.minimize_scalar(
        lambda value: loss(outcomes, kind(value, **shape)(EXPERIENCE)), bounds=(0, 1)
    )
    found = estimators.MaximumLikelihood().estimate(outcomes, curve=kind(**shape))
    assert found == pytest.approx(best.x, abs=5e-4)


def test_the_likelihood_reaches_both_ends():
    estimator, flat = estimators.MaximumLikelihood(), curves.Flat()
    assert estimator.estimate([0] * 9, curve=flat) == 0
    assert estimator.estimate([1] * 9, curve=flat) == 1


def test_map_is_example_2():
    # Beta(3, 5) with 7 successes in 10.
    found = estimators.MAP(mean=1 / 3, weight=6).estimate([1] * 7 + [0] * 3, curve=curves.Flat())
    assert found == pytest.approx((7 + 3 - 1) / (10 + 3 + 5 - 2), abs=2e-4)


def test_plateau_and_midpoint_together_are_scipys():
    experience = np.arange(1500.0)
    outcomes = binary(curves.Sigmoid(0.7, 400, 0.01), experience=experience)
    best = optimize.minimize(
        lambda p: loss(outcomes, p[0] * special.expit(0.01 * experience - p[1])),
        [0.5, 3],
        method="Nelder-Mead",
    )
    found = estimators.MaximumLikelihood().estimate(outcomes, curve=curves.Sigmoid(rate=0.01))
    assert found == pytest.approx(best.x[0], abs=0.001)


def test_least_squares_for_other_outcomes():
    rng = np.random.default_rng(1)
    outcomes = curves.Exponential(60, 40, start=90)(EXPERIENCE) + rng.normal(0, 3, 400)

    def found(estimator, **known):
        return estimator.estimate(outcomes, curve=curves.Exponential(**known), family="gaussian")

    shape = 1 - 2 ** (-EXPERIENCE / 40)
    exact = np.linalg.lstsq(shape[:, None], outcomes - 90 * (1 - shape))[0][0]
    assert found(estimators.MaximumLikelihood(), half_life=40, start=90) == pytest.approx(exact)

    best, _ = optimize.curve_fit(
        lambda s, plateau, start, life: plateau + (start - plateau) * 2 ** (-s / life),
        EXPERIENCE,
        outcomes,
        [50, 80, 30],
    )
    estimator = estimators.MaximumLikelihood(ranges={"start": (50, 120)}, candidates=1024)
    assert found(estimator, start=None) == pytest.approx(best[0], abs=0.1)
    assert found(estimators.Moments(), start=90) == pytest.approx(60, abs=0.6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: estimators.Discounted(1), "less than 1"),
        (lambda: estimators.Mean().estimate([2]), "from 0 to 1"),
        (lambda: estimators.Mean().estimate([1, 0], [0]), "2 outcomes"),
        (lambda: estimators.MAP(mean=3).estimate([1]), "from 0 to 1"),
        (lambda: estimators.Moments(ranges={"midpoint": (5, 1)}), "must rise"),
        (lambda: estimators.Moments().cw([1], curves.Sigmoid()), "midpoint"),
        (lambda: estimators.Moments().estimate([1], curve=curves.Flat(start=4)), "family"),
        (
            lambda: estimators.Moments().estimate(
                [1], curve=curves.Ramp(length=3, start=None), family="gaussian"
            ),
            "ranges=",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_ranges_that_could_not_be_used_are_refused():
    with pytest.raises(InputError, match="prior on the plateau"):
        estimators.MaximumLikelihood(ranges={"plateau": (0.3, 0.9)})
    percents = estimators.MaximumLikelihood(ranges={"start": (10, 50)})
    with pytest.raises(InputError, match="from 0 to 1, not from 10 to 50"):
        percents.estimate([1, 0], curve=curves.Ramp(length=5, start=None))


@pytest.mark.parametrize("successes", [*range(12), 20, 200, 5000, 9995])
def test_the_likelihoods_grid_is_as_close_as_documented(successes):
    outcomes = (np.arange(10_000) < successes).astype(float)
    found = estimators.MaximumLikelihood().estimate(outcomes, curve=curves.Flat())
    assert found == pytest.approx(successes / 10_000, abs=0.0006)
