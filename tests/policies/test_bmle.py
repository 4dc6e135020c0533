"""BMLE against the dissertation's formulas, written plainly."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import upcurve as uc
from tests.conformance.driving import player_for, state_of
from tests.policies.scoring import level_of, run_with, scores
from upcurve import worlds
from upcurve.policies import BMLE

# For each family: its settings, the log-partition function F, and the natural parameter of a mean.
FAMILIES = {
    "bernoulli": ({}, lambda eta: np.logaddexp(0, eta), special.logit),
    "binomial": (
        {"trials": 4},
        lambda eta: 4 * np.logaddexp(0, eta),
        lambda m: special.logit(m / 4),
    ),
    "gaussian": ({}, lambda eta: eta**2 / 2, lambda mean: mean),
    "exponential": ({}, lambda eta: -np.log(-eta), lambda mean: -1 / mean),
    "gamma": ({"shape": 3}, lambda eta: -3 * np.log(-eta), lambda mean: -3 / mean),
    "poisson": ({}, np.exp, np.log),
}


def general_index(family, mean, cases, bias):
    """Equation (2.11). A negative bias favours low means."""
    _, partition, natural = FAMILIES[family]
    plain, biased = natural(mean), natural(mean + bias / cases)
    return (
        (cases * mean + bias) * biased
        - cases * mean * plain
        - cases * (partition(biased) - partition(plain))
    )


def critical_ratio(family, better, worse, least):
    """Equation (2.22)."""
    target = FAMILIES[family][2](better)
    return optimize.brentq(lambda k: general_index(family, worse, k, 1) - target, least, 1e4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_the_index_is_the_mean_whose_natural_parameter_is_the_general_index(family, sign):
    cases, means = np.array([60, 200, 900, 30_000]), np.array([0.4, 0.7, 0.2, 0.55])
    bias = sign * 0.8 * math.log(cases.sum() + 1)
    found = scores(BMLE(family, bias=0.8, **FAMILIES[family][0]), cases, cases * means, sign=sign)
    expected = general_index(family, means, cases, bias) / bias
    np.testing.assert_allclose(FAMILIES[family][2](sign * found), expected, rtol=1e-9)


@pytest.mark.parametrize("shift", [0.01, 0.1, 0.149, 0.151, 0.3])
def test_the_series_and_the_closed_form_meet(shift):
    found = scores(BMLE(bias=shift * 100 / math.log(101)), [100], [30])
    expected = general_index("bernoulli", 0.3, 100, 100 * shift) / (100 * shift)
    assert found[0] == pytest.approx(special.expit(expected), rel=1e-13, abs=0)


def test_the_index_keeps_its_digits_after_a_trillion_cases():
    shift = math.log(1e12 + 1) / 1e12
    assert scores(BMLE(bias=1), [1e12], [7e11])[0] - 0.7 == pytest.approx(shift / 2, rel=1e-4)


def test_a_bernoulli_arm_whose_biased_mean_passes_1_is_tried_again():
    assert list(np.isinf(scores(BMLE(), [1, 20, 500], [0, 10, 350]))) == [True, True, False]
    assert np.isinf(scores(BMLE(), [20, 500], [10, 150], sign=-1.0)[0])


def test_the_usual_bias_is_log_t_to_the_power_one_and_a_half():
    run = run_with(BMLE("gaussian", scale=3), [500, 499], [100, 900])
    assert level_of(run) == pytest.approx(3 * math.log(1000) ** 1.5)


def confidence(width, means):
    return means[0] + width, (means[0] - width) - (means[1] + width)


def test_algorithm_1():
    cases, means, log_time = 50_000, np.array([0.45, 0.1]), math.log(100_001)
    upper, gap = confidence(math.sqrt(4 * log_time / cases), means)
    ratio = critical_ratio("bernoulli", upper - gap / 8, 1e-15, 1.0001)
    run = run_with(BMLE(growth=1000), [cases] * 2, cases * means)
    assert level_of(run) == pytest.approx(4 / (2 * (gap / 4) ** 2 * ratio) * log_time, rel=1e-8)


@pytest.mark.parametrize(("family", "worst"), [("exponential", 0.2), ("poisson", 1e-15)])
def test_algorithm_2(family, worst):
    cases, means, log_time = 50_000, np.array([3.0, 1.0]), math.log(100_001)
    rho, kappa, budget = 2, 1.5, 4 * log_time
    root = math.sqrt((kappa * budget) ** 2 + 2 * rho**2 * cases * budget)
    upper, gap = confidence((kappa * budget + root) / cases, means)
    ratio = critical_ratio(family, upper - gap / 8, worst, 1e-4)
    expected = 16 * (kappa * gap / 4 + 2 * rho**2) / ((gap / 4) ** 2 * ratio)
    policy = BMLE(family, growth=1e5, sub_exponential=(rho, kappa), worst_mean=worst)
    run = run_with(policy, [cases] * 2, cases * means)
    assert level_of(run) == pytest.approx(expected * log_time, rel=1e-8)


def test_with_no_least_duration_the_estimate_never_binds():
    run = run_with(BMLE("exponential", growth=1e5), [50_000] * 2, [150_000, 50_000])
    assert level_of(run) == pytest.approx(1e5 * math.log(100_001) ** 1.5)


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_algorithm_3(sign):
    log_time = math.log(201)
    gap = 1000 - 2 * 2 * math.sqrt(4 * log_time / 100)
    run = run_with(BMLE("gaussian", scale=2), [100, 100], [100_000, 0], sign=sign)
    assert level_of(run) == pytest.approx(256 * 4 / gap * log_time)


def test_the_shortcut_notices_when_the_means_move_apart():
    bandit = uc.Bandit([0, 1], policy=BMLE("gaussian"), seed=1)
    for _ in range(20):
        bandit.record(0, 0)
        bandit.record(1, 0)
    bandit.probabilities()
    for _ in range(20):
        bandit.record(1, 4000)
    run = run_with(bandit.policy, [0, 0], [0, 0])._replace(state=state_of(bandit))
    log_time = math.log(61)
    gap = 2000 - math.sqrt(4 * log_time / 20) - math.sqrt(4 * log_time / 40)
    assert level_of(run) == pytest.approx(256 / gap * log_time)


@pytest.mark.parametrize("family", ["gaussian", "exponential"])
def test_with_a_scale_the_unit_changes_no_choice(family):
    def shares(unit):
        means = [0.3 * unit, 0.5 * unit, 0.45 * unit]
        world = worlds.Gaussian(means, unit) if family == "gaussian" else worlds.Exponential(means)
        policy = BMLE(family, scale=unit)
        return uc.simulate(world, [policy], horizon=2000, trials=3, seed=1, workers=1).shares

    assert shares(1).equals(shares(1024))


@pytest.mark.parametrize(
    ("world", "reference"),
    [
        (worlds.Binomial([12], trials=40), stats.binom(40, 0.3)),
        (worlds.Gamma([6], shape=3), stats.gamma(3, scale=2)),
    ],
)
def test_the_binomial_and_gamma_worlds(world, reference):
    player, _ = player_for(world, BMLE("gaussian"), 20_000, traced=20_000)
    player.finish(lambda _: None)
    outcomes = player.track.trace[:, 2]
    assert outcomes.mean() == pytest.approx(reference.mean(), rel=0.008)
    assert outcomes.var() == pytest.approx(reference.var(), rel=0.03)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": "binomial"}, "needs trials"),
        ({"shape": 2}, "shape is for the gamma family"),
        ({"worst_mean": 2}, "worst_mean must be from 0 to 1"),
        ({"epsilon": 0.5}, "epsilon"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(uc.InputError, match=message):
        BMLE(**settings)
