"""What `beliefs` says, against answers worked out another way."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import upcurve as uc
from tests.foresight.driving import evenly, play
from upcurve import curves, policies
from upcurve._model.streaks import variance_factor


@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize("policy", [policies.Foresight(), policies.UCB(), policies.Thompson()])
def test_flat_arms_get_about_the_beta_posterior(policy, lower_is_better):
    arms = [uc.Arm(name, curves.Flat()) for name in "ab"]
    bandit = uc.Bandit(arms, policy, lower_is_better=lower_is_better)
    for a, b in zip(evenly(0.3, 1024), evenly(0.33, 1024), strict=True):
        bandit.record("a", a), bandit.record("b", b)
    beliefs, exact = bandit.beliefs(), [stats.beta(n + 1, 1025 - n) for n in (307, 338)]
    for end, level in (("_low", 0.05), ("", 0.5), ("_high", 0.95)):
        expected = [each.ppf(level) for each in exact]
        assert beliefs[f"current{end}"].tolist() == pytest.approx(expected, abs=0.006)
    ahead = stats.norm.cdf(
        (exact[1].mean() - exact[0].mean()) / np.hypot(*[e.std() for e in exact])
    )
    assert beliefs.loc["a" if lower_is_better else "b", "p_best_now"] == pytest.approx(
        ahead, abs=0.05
    )


def test_known_curves_are_reported_as_they_are():
    quick, slow = curves.Hyperbolic(0.7, half_life=1), curves.Hyperbolic(0.9, half_life=20)
    arms = [uc.Arm("quick", quick, experience=9), uc.Arm("slow", slow, experience=9)]
    beliefs = uc.Bandit(arms, horizon=50).beliefs()
    assert beliefs["current"].tolist() == pytest.approx([quick(9), slow(9)], abs=1e-3)
    assert beliefs["plateau"].tolist() == pytest.approx([0.7, 0.9], abs=1e-3)
    assert (beliefs["p_best_now"]["quick"], beliefs["p_best"]["slow"]) == (1, 1)
    ahead = np.arange(9, 59)
    assert beliefs["expected_loss"]["slow"] == pytest.approx(
        (quick(ahead) - slow(ahead)).mean(), abs=2e-3
    )


def test_an_arm_that_has_got_worse_is_reported_as_it_is_now():
    rng, bandit = np.random.default_rng(1), uc.Bandit(["a", "b"])
    for step in range(1500):
        bandit.record("a", rng.random() < (0.8 if step < 1000 else 0.3))
        bandit.record("b", rng.random() < 0.5)
    beliefs = bandit.beliefs()
    assert beliefs.loc["a", "current_low"] < 0.33 > beliefs.loc["a", "current_high"] - 0.15
    assert beliefs.loc["b", "p_best_now"] > 0.9


def streaky(rng, shape, share, fade):
    """Unit variance, of which this share is a first-order autoregression."""
    shocks = rng.normal(0, np.sqrt(share * (1 - fade**2)), shape)
    return signal.lfilter([1], [1, -fade], shocks) + rng.normal(0, np.sqrt(1 - share), shape)


@pytest.mark.parametrize(("share", "fade"), [(0, 0), (0.2, 0.8), (0.5, 0.8)])
def test_streaks_widen_the_variance_of_a_mean_as_the_formula_says(share, fade):
    residuals = streaky(np.random.default_rng(1), (4, 5000), share, fade).T.ravel()
    expected = 1 + 2 * share * fade / (1 - fade)
    found = variance_factor(residuals, np.tile(np.arange(4), 5000))
    assert found == pytest.approx(expected, rel=0.25 if share else 0.01)


def test_a_streak_is_not_taken_for_an_arm_s_level():
    rng, held = np.random.default_rng(1), []
    for _ in range(12):
        levels = rng.normal(50, 0.5, 6)
        outcomes = levels + streaky(rng, (6, 200), 0.5, 0.8).T
        bandit = uc.Bandit(range(6), policies.Foresight("gaussian"))
        bandit.record_table(pd.DataFrame({"arm": [*range(6)] * 200, "outcome": outcomes.ravel()}))
        beliefs = bandit.beliefs()
        held += list((beliefs["current_low"] < levels) & (levels < beliefs["current_high"]))
    assert np.mean(held) > 0.83


def test_an_outcome_that_may_be_a_typo_is_named_and_the_interval_allows_both():
    bandit = uc.Bandit(["a", "b"], policies.Foresight("gaussian"))
    for minutes in np.random.default_rng(1).normal(10, 1, 300):
        bandit.record("a", minutes)
    typo = bandit.record("a", 1040)
    with pytest.warns(UserWarning, match="in 1 case, such as 1,040"):
        found = bandit.beliefs().loc["a"]
    assert found["current"] == pytest.approx(10, abs=0.2)
    assert found["current_low"] < 10 < 10 + 1030 / 301 < found["current_high"] < 20
    bandit.observe(typo.id, 10.4, replace=True)
    with warnings.catch_warnings(action="error"):
        bandit.beliefs()


@pytest.mark.parametrize("family", ["bernoulli", "gaussian", "exponential", "poisson"])
@pytest.mark.parametrize("pooled", [False, True])
def test_asking_changes_no_choice_and_gets_the_same_answer(family, pooled):
    settings = {"features": {"x": "number"}, "pool_segments": pooled, "seed": 1, "horizon": 99}
    asked, alone = (uc.Bandit([0, 1, 2], policies.Foresight(family), **settings) for _ in "ab")
    for _ in range(6):
        beliefs = asked.beliefs(context={"x": 1})
        pd.testing.assert_frame_equal(beliefs, asked.beliefs(context={"x": 1}))
        assert np.isfinite(beliefs.to_numpy(float)).all()
        chosen = [play(it, lambda arm, s: s % 4 <= arm, 9) for it in (asked, alone)]
        assert chosen[0] == chosen[1]


def test_with_no_context_an_arm_that_suits_a_few_is_judged_by_its_average_outcome():
    rng = np.random.default_rng(5)
    cases = {"arm": rng.choice(["niche", "plain"], 8000), "age": rng.normal(size=8000)}
    niche = 1 / (1 + np.exp(2.5 + 3 * cases["age"]))  # 8% for the average case, 24% on average.
    cases["outcome"] = rng.random(8000) < np.where(cases["arm"] == "niche", niche, 0.15)
    bandit = uc.Bandit(["niche", "plain"], features={"age": "number"})
    bandit.record_table(cases, arm="arm", outcome="outcome")
    assert bandit.beliefs()["current"].tolist() == pytest.approx([niche.mean(), 0.15], abs=0.02)
    assert bandit.beliefs(context={"age": 0})["current"].idxmax() == "plain"


@pytest.mark.parametrize("sign", [1, -1])
def test_rare_large_outcomes_that_recur_count_in_full(sign):
    rng = np.random.default_rng(2)
    outcomes = rng.normal([10, 10 + sign], 1, (2000, 2))
    outcomes[100::200, 0] += sign * rng.uniform(500, 1500, 10)
    bandit = uc.Bandit(["rare", "steady"], policies.Foresight("gaussian"))
    bandit.record_table({"arm": ["rare", "steady"] * 2000, "outcome": outcomes.ravel()})
    found = bandit.beliefs()
    assert found["current"].tolist() == pytest.approx(outcomes.mean(axis=0), abs=1.5)
    assert found["p_best_now"].idxmax() == ("rare" if sign > 0 else "steady")
