"""The fit against statsmodels, lifelines and plain linear algebra, on synthetic cases."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit
from threadpoolctl import threadpool_info, threadpool_limits

import upcurve as uc
from upcurve._model.laplace import Spreads, Sums, solve
from upcurve._model.late.clock import relation_of
from upcurve._model.late.delays import Bins, Counts, draw_curves
from upcurve._model.threads import one_thread
from upcurve.policies import Foresight

START = 1_700_000_000.0
GLMS = {
    "bernoulli": sm.families.Binomial(),
    "gaussian": sm.families.Gaussian(),
    "exponential": sm.families.Gamma(sm.families.links.Log()),
    "poisson": sm.families.Poisson(),
}


def test_eliminating_each_arm_gives_the_whole_posterior_and_its_evidence():
    rng, arms = np.random.default_rng(1), np.arange(60) % 3
    shared, own, y = rng.normal(size=(60, 4)), rng.normal(size=(60, 2)), rng.normal(size=60)
    spreads = Spreads(np.array([2, 0.5, 0, 1]), rng.uniform(0.2, 1, (3, 2)))
    by_arm = [
        np.array([own[arms == arm].T @ other[arms == arm] for arm in range(3)])
        for other in (own, shared, y)
    ]
    found = solve(Sums(shared.T @ shared, shared.T @ y, *by_arm), spreads)

    whole = np.hstack([shared, *(own * (arms == arm)[:, None] for arm in range(3))])
    prior = np.diag(np.append(*spreads) ** 2)
    outcomes = whole @ prior @ whole.T + np.eye(60)
    assert np.append(*found.coefficients) == pytest.approx(
        prior @ whole.T @ np.linalg.solve(outcomes, y)
    )
    evidence = stats.multivariate_normal(cov=outcomes).logpdf(y) - stats.norm.logpdf(y).sum()
    assert found.log_evidence() == pytest.approx(evidence)


@pytest.mark.parametrize("family", GLMS)
def test_a_plain_regression_agrees_with_statsmodels(family):
    rng, arms = np.random.default_rng(1), np.arange(12_000) % 3
    x = rng.uniform(-1.5, 1.5, len(arms))
    links = np.array([-0.6, 0, 0.6])[arms] + np.array([0.8, -0.5, 0.2])[arms] * x
    y = {
        "bernoulli": lambda: rng.random(len(x)) < expit(links),
        "gaussian": lambda: rng.normal(links),
        "exponential": lambda: rng.gamma(3, np.exp(links) / 3),
        "poisson": lambda: rng.poisson(np.exp(links)),
    }[family]().astype(float)
    bandit = uc.Bandit(range(3), Foresight(family), features={"x": "number"})
    bandit.record_table({"arm": arms, "outcome": y, "x": x})
    design = np.hstack([np.eye(3)[arms], np.eye(3)[arms] * x[:, None]])
    theirs = sm.GLM(y, design, GLMS[family]).fit().get_prediction(np.hstack([np.eye(3)] * 2))
    ours, (low, high) = bandit.beliefs(context={"x": 1}), theirs.conf_int(alpha=0.1).T
    assert (abs(ours["current"] - theirs.predicted) < 0.15 * (high - low)).all()
    # Ours is a little wider, as it allows that something may have moved.
    assert ((ours["current_high"] - ours["current_low"]) / (high - low)).between(0.9, 1.35).all()


@pytest.mark.parametrize("shape", ["Weibull", "LogNormal"])
def test_censored_durations_agree_with_lifelines(shape):
    lifelines = pytest.importorskip("lifelines", reason="lifelines comes with the dev extra")
    rng, arms = np.random.default_rng(1), np.arange(6000) % 2
    noise = rng.weibull(1.5, 6000) if shape == "Weibull" else rng.lognormal(0, 0.7, 6000)
    lengths, ages = np.array([200, 320])[arms] * noise, np.linspace(900, 1, 6000)
    ended = lengths < ages
    assert 0.25 < 1 - ended.mean() < 0.4
    bandit = uc.Bandit([0, 1], Foresight("exponential"), lower_is_better=True)
    for arm, length, age in zip(arms.tolist(), lengths, ages, strict=True):
        id = bandit.decide(eligible=[arm], at=START - age).id
        if length < age:
            bandit.observe(id, length, at=START - age + length)
    table = pd.DataFrame({"arm": arms, "time": np.minimum(lengths, ages), "ended": ended})
    fitter = getattr(lifelines, f"{shape}AFTFitter")().fit(table, "time", "ended")
    theirs = fitter.predict_expectation(pd.DataFrame({"arm": [0, 1]})).tolist()
    assert bandit.beliefs(at=START)["current"].tolist() == pytest.approx(theirs, rel=0.03)


@pytest.mark.parametrize(
    "delays",
    [
        lambda rng, size: rng.lognormal(3, 1, size),
        lambda rng, size: rng.uniform(0, 100, size),
        lambda rng, size: np.where(rng.random(size) < 0.4, 0.5, rng.exponential(40, size)),
        lambda rng, size: rng.choice([10.0, 80.0], size),
    ],
    ids=["log-normal", "uniform", "at once or slow", "two days"],
)
def test_any_shape_of_delay_is_learned_from_truncated_delays(delays):
    rng = np.random.default_rng(1)
    every, ages = delays(rng, 4000), rng.uniform(0, 300, 4000)
    seen, their_ages = every[every <= ages], ages[every <= ages]
    bins = Bins.of([seen, ages], 300, np.inf)
    counts = Counts.of(bins, np.zeros(len(seen), int), 1, seen, bins.complete(their_ages))
    found = draw_curves(bins, counts, seen, 48, rng).mean(axis=0)[0]
    assert found == pytest.approx((every[:, None] <= bins.edges).mean(axis=0), abs=0.025)


def test_overlapping_fits_use_one_thread_and_then_leave_the_callers_number():
    def counts():
        return {it["num_threads"] for it in threadpool_info() if it["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = one_thread(), one_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert 1 in counts()
        second.__exit__(None, None, None)
        assert counts() == {2}


@pytest.mark.parametrize("slope", [0, 0.3])
def test_delays_that_grow_while_outcomes_improve_do_not_seem_to_follow_them(slope):
    rng, times = np.random.default_rng(1), np.linspace(0, 1, 4000)
    outcomes = 1.0 * (rng.random(4000) < 0.1 + 0.8 * times)
    logs = 5 * times + slope * outcomes + rng.normal(0, 0.1, 4000)
    found = relation_of(outcomes, logs, rng.integers(5, size=4000), 20 - times)
    assert found == pytest.approx((slope, float(slope > 0)), abs=0.05)
