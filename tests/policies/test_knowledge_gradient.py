"""The knowledge gradients against sums and integrals over every outcome."""

import numpy as np
import pytest
from scipy import stats

import upcurve as uc
from tests.policies.scoring import scores
from upcurve.policies import KnowledgeGradient
from upcurve.policies._bayesian.gains import best_batch_gain

CASES, TOTALS = np.array([2, 5, 12, 40, 7]), np.array([1, 3, 7, 23, 3])
LEFT = 1000 - CASES.sum() - 1
both_ways = pytest.mark.parametrize("sign", [1.0, -1.0])


def rivals(means):
    return [np.delete(means, arm).max() for arm in range(len(means))]


def next_mean(family, cases, total):
    """The next outcome's distribution, and the posterior mean as a function of it."""
    if family == "bernoulli":
        return stats.bernoulli((total + 1) / (cases + 2)), lambda x: (total + 1 + x) / (cases + 3)
    if family == "gaussian":
        outcome = stats.norm(total / (cases + 1), np.sqrt(1 + 1 / (cases + 1)))
        return outcome, lambda x: (total + x) / (cases + 2)
    if family == "exponential":
        return stats.lomax(cases + 1, scale=total + 1), lambda x: (total + 1 + x) / (cases + 1)
    return stats.nbinom(
        total + 1, (cases + 1) / (cases + 2)
    ), lambda x: (total + 1 + x) / (cases + 2)


@both_ways
@pytest.mark.parametrize("family", ["bernoulli", "gaussian", "exponential", "poisson"])
def test_one_case_ahead(family, sign):
    arms = [next_mean(family, *arm) for arm in zip(CASES, TOTALS, strict=True)]
    means = np.array([sign * update(outcome.mean()) for outcome, update in arms])
    expected = []
    for (outcome, update), mean, rival in zip(arms, means, rivals(means), strict=True):
        # The mean moves in a straight line, so the better of the two changes at one outcome.
        turn = (sign * rival - update(0)) / (update(1) - update(0))
        if family in ("bernoulli", "poisson"):
            counts = np.arange(200)
            beyond = outcome.pmf(counts) @ np.maximum(counts - turn, 0)
        else:
            beyond = outcome.expect(lambda x, turn=turn: x - turn, lb=max(turn, outcome.ppf(0)))
        gain = (beyond - max(outcome.mean() - turn, 0)) * (update(1) - update(0))
        expected.append(mean + LEFT * gain)
    found = scores(KnowledgeGradient(family), CASES, TOTALS, sign=sign, horizon=1000)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert (found > means + 0.1).any()


def searched_gain(distance, deviation, weight, most):
    batches = np.arange(1, most + 1)
    spread = deviation * np.sqrt(batches / (batches + weight))
    z = distance / spread
    return (spread * (stats.norm.pdf(z) - z * stats.norm.sf(z)) / batches).max()


@pytest.mark.parametrize("distance", [0, 1e-6, 0.02, 0.3, 0.7, 1, 2, 5, 12, 30])
def test_the_best_batch_is_that_of_a_full_search(distance):
    for weight in (1.0, 7.0, 300.0, 20_000.0):
        for most in (1.0, 50.0, 60_000.0):
            expected = searched_gain(distance, 1, weight, most)
            found = best_batch_gain(float(distance), 1.0, weight, most)
            assert found == pytest.approx(expected, rel=1e-7, abs=1e-290)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_kg_star(family):
    posterior, weights = stats.norm(TOTALS / (CASES + 1), (CASES + 1) ** -0.5), CASES + 1
    if family == "bernoulli":
        posterior, weights = stats.beta(TOTALS + 1, CASES - TOTALS + 1), CASES + 2
    means = posterior.mean()
    arms = zip(np.abs(means - rivals(means)), posterior.std(), weights, strict=True)
    expected = means + LEFT * np.array([searched_gain(*arm, LEFT) for arm in arms])
    found = scores(KnowledgeGradient(family, variant="star"), CASES, TOTALS, horizon=1000)
    np.testing.assert_allclose(found, expected)


@both_ways
def test_the_shortest_run_variants(sign):
    cases, totals = np.array([20, 50, 120, 400, 70]), np.array([10, 31, 70, 233, 20])
    means, runs, gains = sign * (totals + 1) / (cases + 2), [], []
    for count, total, rival, mean in zip(cases, totals, rivals(means), means, strict=True):
        for run in range(1, 1000):
            wins = np.arange(run + 1)
            after = sign * (total + 1 + wins) / (count + 2 + run)
            change = np.maximum((after - rival) * (1 if mean < rival else -1), 0)
            if change.max() > 1e-12:
                break
        runs.append(run)
        gains.append(stats.betabinom(run, total + 1, count - total + 1).pmf(wins) @ change / run)
    assert list(-scores(KnowledgeGradient(variant="mn"), cases, totals, sign=sign)) == runs
    found = scores(KnowledgeGradient(variant="min"), cases, totals, sign=sign)
    np.testing.assert_allclose(found, np.log(gains))


def test_a_variant_needs_its_family():
    with pytest.raises(uc.InputError, match="'min' variant is for the bernoulli family"):
        KnowledgeGradient("gaussian", variant="min")
