"""The weighted candidates and the index, against quadrature and dynamic programming."""

import numpy as np
import pytest
from scipy import stats

import upcurve as uc
from tests.foresight.driving import belief, evenly, fed
from upcurve import curves
from upcurve._model.curves.hyperprior import PLATEAU, SHAPE, START
from upcurve._model.curves.scale import EDGES
from upcurve._model.curves.shape_table import SLOT_HALF_LIVES, SLOT_SHAPES
from upcurve._model.shapes import SHAPES, progress
from upcurve.policies import Foresight


def grid(points):
    """Rates, this many to each band of the prior."""
    edges = EDGES[1].astype(float)
    return (edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(points) + 0.5) / points).ravel()


def moments(values, weights):
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


def exact_plateaus(found, log_likelihood, points=200):
    rates = grid(points)
    fit = log_likelihood(rates)
    return rates, np.repeat(found.prior[PLATEAU], points) * np.exp(fit - fit.max())


def assert_same_plateau(found, log_likelihood):
    mean, sd = moments(*exact_plateaus(found, log_likelihood))
    our_mean, our_sd = moments(found.plateau, found.weight)
    assert our_mean == pytest.approx(mean, abs=0.1 * sd)
    assert our_sd == pytest.approx(sd, rel=0.04)


@pytest.mark.parametrize(
    ("rate", "cases"), [(0, 3), (1, 3), (0.3, 40), (0.001, 10_000), (0.999, 10_000), (0.5, 10_000)]
)
def test_a_flat_arms_plateau(rate, cases):
    outcomes = evenly(rate, cases)
    found = belief(fed({"a": outcomes}, arms=[uc.Arm("a", curves.Flat())]), "a")
    assert_same_plateau(found, lambda rates: stats.binom.logpmf(outcomes.sum(), cases, rates))


@pytest.mark.parametrize("experience", [0, 25])
def test_the_plateau_of_a_known_shape_counts_prior_experience(experience):
    shape = curves.Hyperbolic(plateau=1, half_life=20)(experience + 1 + np.arange(64))
    outcomes = np.random.default_rng(1).random(64) < 0.7 * shape
    arm = uc.Arm("a", curves.Hyperbolic(half_life=20), experience=experience + 1)
    assert_same_plateau(
        belief(fed({"a": outcomes}, arms=[arm]), "a"),
        lambda rates: stats.bernoulli.logpmf(outcomes, rates[:, None] * shape).sum(axis=1),
    )


@pytest.mark.parametrize("accuracy", [None, 0.2, 0.5, 0.6, 0.85])
def test_provisional_values_count_by_their_exact_likelihood(accuracy):
    bandit = uc.Bandit([uc.Arm("a", curves.Flat())], Foresight(accuracy=accuracy), seed=1)
    for value in evenly(0.75, 8):
        bandit.record("a", value)
    for value in evenly(0.55, 120):
        bandit.record("a", value, provisional=True)
    right = accuracy or 1
    assert_same_plateau(
        belief(bandit, "a"),
        lambda rates: (
            stats.binom.logpmf(6, 8, rates)
            + stats.binom.logpmf(66, 120, right * rates + (1 - right) * (1 - rates))
        ),
    )


@pytest.mark.parametrize("cases", [4, 16, 64])
def test_an_unknown_curve_against_a_full_grid(cases):
    truth = curves.Exponential(plateau=0.85, start=0.2, half_life=12)(np.arange(cases))
    outcomes = np.random.default_rng(2).random(cases) < truth
    found = belief(fed({"a": outcomes, "b": evenly(0.6, 32)}), "a")
    start, drawn = np.meshgrid(grid(1), grid(2), indexing="ij")
    prior = np.outer(found.prior[START], np.repeat(found.prior[PLATEAU], 2))
    plateaus, weights = [], []
    for shape, half_life, share in zip(
        SLOT_SHAPES, SLOT_HALF_LIVES, found.prior[SHAPE], strict=True
    ):
        plateau = np.maximum(drawn, start) if shape else start
        done = progress(SHAPES[shape], half_life, np.arange(cases))
        means = start[..., None] + (plateau - start)[..., None] * done
        plateaus.append(plateau)
        weights.append(share * prior * np.where(outcomes, means, 1 - means).prod(axis=-1))
    for ours, exact in ((found.plateau, plateaus), (found.start, [start] * len(weights))):
        mean, sd = moments(np.array(exact), np.array(weights))
        our_mean, our_sd = moments(ours, found.weight)
        assert our_mean == pytest.approx(mean, abs=0.25 * sd)
        assert our_sd == pytest.approx(sd, rel=0.08)


def exact_index(rates, weights, horizon):
    """The steady rate that is worth as much as this arm with the best stopping rule."""
    chances = []
    for cases in range(horizon):
        wins = np.arange(cases + 1)[:, None]
        after = weights * rates**wins * (1 - rates) ** (cases - wins)
        chances.append(after @ rates / after.sum(axis=1))
    low, high = 0, 1
    for _ in range(20):
        steady, value = (low + high) / 2, np.zeros(horizon + 1)
        for chance in reversed(chances):
            value = np.maximum(chance - steady + chance * value[1:] + (1 - chance) * value[:-1], 0)
        low, high = (steady, high) if value[0] > 0 else (low, steady)
    return low


@pytest.mark.parametrize("cases", [4, 16])
def test_the_index_of_a_flat_arm_follows_the_exact_one(cases):
    outcomes, indices = evenly(0.5, cases), []
    for remaining in (1, 12, 48, 192):
        bandit = fed({"a": outcomes}, arms=[uc.Arm("a", curves.Flat())], horizon=cases + remaining)
        found = belief(bandit, "a")
        rates, weights = exact_plateaus(
            found, lambda rates: stats.binom.logpmf(cases / 2, cases, rates), 8
        )
        mean, sd = moments(rates, weights)
        exact = exact_index(rates, weights, remaining)
        # The index leans towards trying an arm, by design; with one case left it is the mean.
        assert exact - 0.1 * sd < found.index < exact + (0.7 if remaining > 1 else 0.1) * sd
        indices.append(found.index)
    assert indices == sorted(indices)
    assert indices[-1] > mean + sd


@pytest.mark.parametrize("horizon", [16, 256, 4096])
def test_the_index_of_a_known_curve_is_its_mean_over_the_horizon(horizon):
    curve = curves.Sigmoid(plateau=0.9, start=0.1, midpoint=40, rate=0.1)
    found = belief(uc.Bandit([uc.Arm("a", curve, experience=8)], horizon=horizon), "a")
    assert found.index == pytest.approx(curve(8 + np.arange(horizon)).mean(), abs=0.0005)


def test_what_the_others_show_informs_an_untried_arm():
    def start_of_newcomer(rate):
        found = belief(fed({**dict.fromkeys("abcdef", evenly(rate, 64)), "new": []}), "new")
        return np.average(found.start, weights=found.weight)

    assert start_of_newcomer(0.1) == pytest.approx(0.1, abs=0.015)
    assert start_of_newcomer(0.8) == pytest.approx(0.8, abs=0.05)


def test_a_newcomer_is_expected_to_learn_only_if_the_others_did():
    def gain_of_newcomer(outcomes):
        found = belief(fed({**dict.fromkeys("abcdef", outcomes), "new": []}), "new")
        return np.average(found.plateau - found.start, weights=found.weight)

    assert gain_of_newcomer(np.r_[evenly(0.2, 16), evenly(0.8, 240)]) > 0.5
    assert gain_of_newcomer(evenly(0.5, 256)) < 0.08
