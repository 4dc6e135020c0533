"""Information-directed sampling against its definition, on a very fine plain grid."""

import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

import upcurve as uc
from tests.policies.scoring import run_with, scores_of
from upcurve.policies import IDS

RECORDS = {
    "early": ([1, 2, 3, 5, 2], [1, 0, 2, 1, 1]),
    "late": ([90_000, 2500, 300, 40, 9000], [63_000, 1700, 195, 22, 6230]),
    "rare": ([50_000, 9000, 700, 150], [500, 80, 4, 1]),
}


def posterior(family, cases, total):
    return {
        "bernoulli": stats.beta(1 + total, 1 + cases - total),
        "gaussian": stats.norm(total / (1 + cases), (1 + cases) ** -0.5),
        "exponential": stats.invgamma(1 + cases, scale=1 + total),
        "poisson": stats.gamma(1 + total, scale=1 / (1 + cases)),
    }[family]


def reference(family, by_variance, sign, cases, totals):
    """Each arm's chance of being best, regret and gain (Russo and Van Roy, Algorithms 2 and 3)."""
    arms = [posterior(family, *arm) for arm in zip(cases, totals, strict=True)]
    levels = special.expit(np.linspace(-24, 24, 4001))
    grid = np.unique([arm.ppf(levels) for arm in arms])[:: int(sign)]
    densities, values = np.array([arm.pdf(grid) for arm in arms]), sign * grid
    below = np.array([arm.cdf(grid) if sign > 0 else arm.sf(grid) for arm in arms])
    partial = integrate.cumulative_trapezoid(values * densities, values, initial=0)
    reached = integrate.cumulative_trapezoid(densities, values, initial=0)
    chances, given = np.zeros(len(arms)), np.zeros((len(arms), len(arms)))
    for best in range(len(arms)):
        weight = densities[best] * np.delete(below, best, axis=0).prod(axis=0)
        chances[best] = np.trapezoid(weight, values)
        conditional = partial / np.maximum(reached, 1e-300)
        conditional[best] = values
        given[best] = np.trapezoid(weight * conditional, values) / max(chances[best], 1e-300)
    means = chances @ given / chances.sum()
    regret = chances @ (np.diag(given)[:, None] - given)
    if by_variance:
        return chances, regret, chances @ (given - means) ** 2
    moved, mean = np.abs(given), np.abs(means)
    information = special.rel_entr(moved, mean) + special.rel_entr(1 - moved, 1 - mean)
    return chances, regret, chances @ information


@pytest.mark.parametrize("record", RECORDS)
@pytest.mark.parametrize("sign", [1.0, -1.0])
@pytest.mark.parametrize(
    "policy", [IDS(), IDS(gain="variance"), IDS("gaussian"), IDS("exponential"), IDS("poisson")]
)
@pytest.mark.slow
def test_regret_gain_and_mixture(policy, sign, record):
    run = run_with(policy, *RECORDS[record], sign=sign)
    mixture, cache = scores_of(run), run.state.cache
    chances, regret, gain = reference(policy.family, policy != IDS(), sign, *RECORDS[record])
    contenders = gain > 1e-4 * gain.max()
    # The grid cuts off tails of exp(−16), which shows where all doubt is smaller than that.
    tolerance = 3e-3 if np.sort(chances)[-2] > np.exp(-16) else 2e-2
    np.testing.assert_allclose(cache.regret[contenders], regret[contenders], rtol=3e-3, atol=1e-10)
    np.testing.assert_allclose(cache.gain[contenders], gain[contenders], rtol=tolerance)

    shares = np.r_[0, np.geomspace(1e-7, 1, 3000)]
    least = min(
        (
            (regret[a] + shares * (regret[b] - regret[a])) ** 2
            / (gain[a] + shares * (gain[b] - gain[a]))
        ).min()
        for a, b in itertools.permutations(np.flatnonzero(gain > 1e-12 * gain.max()), 2)
    )
    assert mixture.sum() == pytest.approx(1)
    assert (mixture @ regret) ** 2 / (mixture @ gain) <= least * 1.001


@pytest.mark.slow
def test_the_tables_are_only_a_cache():
    rng, (cases, totals) = np.random.default_rng(1), np.array(RECORDS["early"], float)
    running = run_with(IDS(), cases, totals)
    for _ in range(300):
        arm, batch = rng.integers(5), rng.choice([1, 1, 1, 60])
        cases[arm] += batch
        totals[arm] += rng.binomial(batch, 0.5 + 0.05 * arm)
        counts = running.state.counts
        counts.used[0], counts.seen[0], counts.total[0] = cases, cases, totals
        assert list(scores_of(running)) == list(scores_of(run_with(IDS(), cases, totals)))


def test_arms_with_one_record_have_one_chance():
    mixture = scores_of(run_with(IDS(), [9, 9, 9, 40], [6, 6, 6, 3]))
    assert list(mixture) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])


def test_too_many_arms_are_refused():
    with pytest.raises(uc.InputError, match="takes 2,000, not 2,001"):
        uc.simulate(uc.worlds.Bernoulli([0.5] * 2001), [IDS()], horizon=1, trials=1, workers=1)
