"""The classic indices against their formulas and SciPy."""

import decimal
import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import upcurve as uc
from tests.policies.scoring import run_with, scores, scores_of
from upcurve import policies
from upcurve._engine.divergences import bernoulli_limit, ratio_limit

CASES = np.array([1, 4, 30, 299, 700, 2500, 100_000])
TOTALS = np.array([0, 4, 9, 200, 320, 40, 70_000])
MEANS, TIME = TOTALS / CASES, CASES.sum() + 1
both_ways = pytest.mark.parametrize("sign", [1.0, -1.0])

DIVERGENCES = {
    "bernoulli": lambda p, q: special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q),
    "gaussian": lambda p, q: (p - q) ** 2 / (2 * 3**2),
    "exponential": lambda p, q: p / q - 1 - math.log(p / q),
    "poisson": special.kl_div,
}


@both_ways
def test_ucb_tuned(sign):
    run = run_with(policies.UCBTuned(scale=2), CASES, 2 * TOTALS, sign=sign)
    run.state.squares[0] = 4 * TOTALS
    variance = np.minimum(0.25, MEANS * (1 - MEANS) + np.sqrt(2 * math.log(TIME) / CASES))
    expected = sign * MEANS + np.sqrt(variance * math.log(TIME) / CASES)
    np.testing.assert_allclose(scores_of(run), 2 * expected)


@pytest.mark.parametrize(("horizon", "used"), [(500_000, 500_000), (None, TIME), (10, TIME)])
def test_moss(horizon, used):
    expected = MEANS + np.sqrt(np.maximum(np.log(used / (7 * CASES)), 0) / CASES)
    np.testing.assert_allclose(scores(policies.MOSS(), CASES, TOTALS, horizon=horizon), expected)


@pytest.mark.parametrize(
    ("policy", "beta"),
    [
        (policies.GPUCB(delta=0.01), 2 * math.log(7 * TIME**2 * math.pi**2 / 0.06)),
        (policies.GPUCB(tuning=0.9), 0.9 * math.log(TIME)),
    ],
)
def test_gp_ucb(policy, beta):
    expected = TOTALS / (CASES + 1) + np.sqrt(beta / (CASES + 1))
    np.testing.assert_allclose(scores(policy, CASES, TOTALS), expected)


@both_ways
@pytest.mark.parametrize("family", DIVERGENCES)
def test_kl_ucb(family, sign):
    totals = TOTALS + 0.5 if family == "exponential" else TOTALS
    budget = math.log(TIME) + 0.5 * math.log(math.log(TIME))
    ends = {"bernoulli": (1e-30, 1 - 1e-16), "gaussian": (-99, 99)}.get(family, (1e-30, 1e9))
    end = ends[int(sign > 0)]

    def limit(mean, cases):
        if abs(mean - end) < 1e-15:
            return mean
        return optimize.brentq(
            lambda q: cases * DIVERGENCES[family](mean, q) - budget, mean, end, xtol=1e-15
        )

    found = scores(policies.KLUCB(family, scale=3, log_log=0.5), CASES, totals, sign=sign)
    expected = [limit(*arm) for arm in zip(totals / CASES, CASES, strict=True)]
    np.testing.assert_allclose(sign * found, expected, rtol=1e-10, atol=1e-13)


def exact_root(excess, near, far):
    """Bisection in 40 digits."""
    with decimal.localcontext(prec=40):
        near, far = decimal.Decimal(near), decimal.Decimal(far)
        for _ in range(75):
            middle = (near + far) / 2
            near, far = (middle, far) if excess(middle) < 0 else (near, middle)
        return float(near)


@pytest.mark.parametrize(
    "divergence", [1e-12, 1e-7, 1.9e-4, 3e-4, 3e-3, 6.5e-3, 7.8e-3, 0.02, 0.06, 0.4, 1.9, 2.1, 15]
)
def test_the_limits_have_twelve_digits(divergence):
    budget = decimal.Decimal(divergence)
    for mean in (1e-6, 0.01, 0.3, 0.5, 0.7, 0.98, 1 - 1e-6):
        p = decimal.Decimal(mean)
        expected = exact_root(
            lambda q, p=p: p * (p / q).ln() + (1 - p) * ((1 - p) / (1 - q)).ln() - budget, mean, 1
        )
        assert bernoulli_limit(mean, divergence) == pytest.approx(expected, rel=1e-12, abs=0)
    for side, far in ((1.0, 30), (-1.0, 0)):
        expected = exact_root(lambda y: y - 1 - y.ln() - budget, 1, far)
        assert ratio_limit(divergence, side) == pytest.approx(expected, rel=1e-12, abs=0)


@both_ways
@pytest.mark.parametrize("family", DIVERGENCES)
def test_bayes_ucb(family, sign):
    posterior = {
        "bernoulli": stats.beta(2 + TOTALS, 2 + CASES - TOTALS),
        "gaussian": stats.norm(TOTALS / (2 + CASES), 3 / np.sqrt(2 + CASES)),
        "exponential": stats.invgamma(2 + CASES, scale=6 + TOTALS),
        "poisson": stats.gamma(2 + TOTALS, scale=1 / (2 / 3 + CASES)),
    }[family]
    tail = 1 / (TIME * math.log(500_000))
    expected = posterior.isf(tail) if sign > 0 else posterior.ppf(tail)
    policy = policies.BayesUCB(family, scale=3, prior=2, log_log=1)
    found = sign * scores(policy, CASES, TOTALS, sign=sign, horizon=500_000)
    assert (np.abs(found - expected) < 1e-4 * posterior.std()).all()


def test_epsilon_greedy_gives_exact_chances():
    bandit = uc.Bandit(list("abcd"), policy=policies.EpsilonGreedy(0.12))
    for arm, outcome in zip("abc", (1, 0, 1), strict=True):
        bandit.record(arm, outcome)
    assert list(bandit.probabilities()) == pytest.approx([0.03, 0.03, 0.03, 0.91])
    assert list(bandit.probabilities(eligible=list("abc"))) == pytest.approx([0.48, 0.04, 0.48, 0])


def test_explore_then_commit_keeps_to_its_choice():
    bandit, chosen = uc.Bandit(["a", "b"], policy=policies.ExploreThenCommit(3), seed=1), []
    for step in range(30):
        decision = bandit.decide()
        bandit.observe(decision.id, 0.5 if decision.arm == "a" else float(step < 6))
        chosen.append(decision.arm)
    assert sorted(chosen[:6]) == list("aaabbb")
    assert set(chosen[6:]) == {"b"}
