"""The bounds against values worked by hand, and against simulated regret."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import upcurve as uc
from tests.policies.test_bmle import critical_ratio
from upcurve import bounds, worlds
from upcurve.policies import BMLE, HRUCB

LOG_T = math.log(1000)


def bernoulli_divergence(mean, other):
    return stats.entropy([mean, 1 - mean], [other, 1 - other])


@pytest.mark.parametrize(
    ("world", "constant"),
    [
        (worlds.Bernoulli([0.5, 0.75, 0.75]), 0.25 / (math.log(4 / 3) / 2)),
        (worlds.Binomial([2, 3], trials=4), 1 / (4 * math.log(4 / 3) / 2)),
        (worlds.Gaussian([0, 0.5, 1], sd=(1, 2, 9)), 2 + 16),
        (worlds.Exponential([1, 2]), 1 / (math.log(2) - 0.5)),
        (worlds.Gamma([1, 2], shape=3), 1 / (3 * (math.log(2) - 0.5))),
        (worlds.Poisson([1, 2]), 1 / (1 - math.log(2))),
        (worlds.Bernoulli([0.5, 1]), 0),
    ],
)
def test_lai_robbins(world, constant):
    assert bounds.lai_robbins(world, 1000) == pytest.approx(constant * LOG_T)


def test_lai_robbins_where_lower_is_better():
    found = bounds.lai_robbins(worlds.Exponential([1, 2]), 1000, lower_is_better=True)
    assert found == pytest.approx(LOG_T / (1 - math.log(2)))


def test_proposition_2():
    world = worlds.Bernoulli([0.4, 0.2])
    bias = 4 / bernoulli_divergence(0.375, 0.4) / critical_ratio("bernoulli", 0.375, 1e-15, 1.0001)
    assert bounds.bmle_bias(world) == pytest.approx(bias)
    explored = bias * critical_ratio("bernoulli", 0.375, 0.225, 1.3)
    cases = max(4 / bernoulli_divergence(0.225, 0.2), explored)
    assert bounds.bmle(world, 1000) == pytest.approx(0.2 * (cases * LOG_T + 1 + math.pi**2 / 3))


def test_propositions_3_and_4():
    world = worlds.Gaussian([1, 0.5, 0], sd=2)
    assert bounds.bmle(world, 1000) == pytest.approx(2 * 2 * 2048 * LOG_T + math.pi**2)
    coins, policy = worlds.Bernoulli([0.75, 0.25]), BMLE("gaussian", scale=0.5, bias=300)
    assert bounds.bmle_bias(coins, policy) == 256
    assert bounds.bmle(coins, 1000, policy) == pytest.approx(300 * LOG_T + math.pi**2 / 3)


def test_proposition_5():
    world, policy = worlds.Exponential([2, 1]), BMLE("gaussian", sub_exponential=(4, 4))
    # For the Gaussian index K* is one over twice the difference of the means.
    bias = 16 * (1 + 32) / 0.25**2 * (2 * 1.875)
    assert bounds.bmle_bias(world, policy) == pytest.approx(bias)
    expected = bias / (2 * 0.75) * LOG_T + 1 + math.pi**2 / 3
    assert bounds.bmle(world, 1000, policy) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("world", "settings"),
    [
        (worlds.Gaussian([2, 0]), {"family": "gaussian"}),
        (worlds.Bernoulli([0.7, 0.1]), {"epsilon": 0.45}),
        (worlds.Exponential([3, 1]), {"family": "exponential", "worst_mean": 1, "epsilon": 0.45}),
    ],
)
def test_simulated_regret_lies_between_the_bounds(world, settings):
    policy = BMLE(**settings, bias=bounds.bmle_bias(world, BMLE(**settings)))
    result = uc.simulate(world, [policy], horizon=200_000, trials=3, seed=1, workers=1)
    regret, most = result.final_regret.mean().iloc[0], bounds.bmle(world, 200_000, policy)
    assert bounds.lai_robbins(world, 200_000) < regret < most < 5 * regret


RENEGING = {"mean_weights": [0.6, 0.5], "variance_weights": [0.5, 0.2]}
THEORETICAL = {"link": (0.5, 2), "growth": 2, "constants": (5, 7, 3, 11), "ridge": 9}


def test_theorem_3():
    # d = 2, L = 4, σ²max = 4, and 2,000 cases in the sample.
    def mean_radius(delta):
        return 4 * math.sqrt(2 * math.log(2009 / (9 * delta))) + 3

    third = 0.1 / 2000**2 / 3
    squares = math.sqrt(2 * 2 * 16 * ((math.log(5 / third) / 7) ** 2 + 1))
    crossed = math.sqrt(2 * 2 * 4 * math.log(2 / third))
    rho = (mean_radius(third) * (mean_radius(third) + 2 * crossed) + squares) / 0.5 + 16 * 3
    width = 3 * mean_radius(0.1) + 11 * rho
    expected = math.sqrt(8 * width**2 * 1000 * 2 * math.log(1018 / 18))
    found = bounds.hrucb(worlds.Reneging(**RENEGING), 1000, HRUCB(**THEORETICAL))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("world", "policy", "message"),
    [
        ({}, {"constants": None}, "link, constants and growth"),
        ({}, {"constants": (1, 1, 0, 0)}, "constants above 0"),
        ({}, {"delta": 0.4}, "delta below"),
        ({}, {"objective": "total"}, "lifetime objective"),
        ({"objective": "total"}, {}, "lifetime objective"),
        ({}, {"link": (1, 0.6)}, "intercept is 2"),
        ({}, {"weight_bound": 1}, "weight_bound of 1.07703 or more"),
        ({"outcome_scale": 1000}, {}, "without scales"),
        ({"tell_thresholds": False}, {}, "tells its thresholds"),
        ({"mean_weights": [1, 1]}, {}, "no longer than 1"),
    ],
)
def test_theorem_3_is_refused_where_it_does_not_hold(world, policy, message):
    with pytest.raises(uc.InputError, match=message):
        bounds.hrucb(worlds.Reneging(**RENEGING | world), 1000, HRUCB(**THEORETICAL | policy))


@pytest.mark.parametrize(
    ("world", "arms", "kappa"),
    [
        (worlds.Bernoulli([0.1, 0.98]), [stats.bernoulli(0.1), stats.bernoulli(0.98)], 0.1),
        (worlds.Bernoulli([0.1, 0.5]), [stats.bernoulli(0.1), stats.bernoulli(0.5)], 0.1),
        (worlds.Binomial([1, 9], trials=10), [stats.binom(10, 0.1), stats.binom(10, 0.9)], 1),
        (worlds.Poisson([1, 2]), [stats.poisson(1), stats.poisson(2)], 1),
        (worlds.Gamma([1, 3], shape=3), [stats.gamma(3, scale=1 / 3), stats.gamma(3)], 2),
    ],
)
def test_proposition_5_needs_a_true_rho(world, arms, kappa):
    def cumulant(arm, tilt):
        if hasattr(arm, "pmf"):
            outcomes = np.arange(40)
            return math.log(arm.pmf(outcomes) @ np.exp(tilt * (outcomes - arm.mean())))
        outcomes = np.linspace(0, 100, 10_001)
        weighted = arm.pdf(outcomes) * np.exp(tilt * (outcomes - arm.mean()))
        return math.log(integrate.trapezoid(weighted, outcomes))

    tilts = np.linspace(-1 / kappa, 1 / kappa, 60)
    rho = max(math.sqrt(2 * cumulant(arm, tilt)) / abs(tilt) for arm in arms for tilt in tilts)
    assert bounds.bmle(world, 1000, BMLE("gaussian", sub_exponential=(1.01 * rho, kappa))) > 0
    with pytest.raises(uc.InputError, match="needs a ρ of"):
        bounds.bmle(world, 1000, BMLE("gaussian", sub_exponential=(0.99 * rho, kappa)))


def test_the_bias_that_an_error_quotes_is_accepted():
    world = worlds.Gaussian([3, 0])
    with pytest.raises(uc.InputError, match=r"at least 85\.3333,"):
        bounds.bmle(world, 1000, BMLE("gaussian", bias=1))
    found = bounds.bmle(world, 1000, BMLE("gaussian", bias=85.3333))
    assert found == pytest.approx(bounds.bmle(world, 1000))


@pytest.mark.parametrize(
    ("world", "policy", "message"),
    [
        (worlds.Gaussian([1, 0]), BMLE("gaussian", bias=1), "at least 256, not 1"),
        (worlds.Gaussian([1, 0], sd=2), BMLE("gaussian"), "scale of 2 or more"),
        (worlds.Exponential([1, 2]), None, "worst_mean above 0"),
        (worlds.Exponential([1, 2]), BMLE("gaussian"), "not sub-Gaussian"),
        (worlds.Exponential([1, 2]), BMLE("gaussian", sub_exponential=(9, 2)), "κ as small as 2"),
        (worlds.Poisson([1, 2]), BMLE("gaussian", sub_exponential=(9, 0)), "κ as small as 0"),
        (worlds.Exponential([0.1, 0.2]), BMLE(sub_exponential=(4, 4)), "index can take"),
        (worlds.Poisson([1, 2]), BMLE(), "own family"),
        (worlds.Bernoulli([0.5, 0.5]), None, "one alone"),
        (worlds.Rising([uc.curves.Flat(0.5)]), None, "do not learn"),
    ],
)
def test_a_bound_that_does_not_hold_is_refused(world, policy, message):
    with pytest.raises(uc.InputError, match=message):
        bounds.bmle(world, 1000, policy)
