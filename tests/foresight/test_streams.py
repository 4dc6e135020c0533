"""Foresight where outcomes move with more than practice. All streams are synthetic."""

import numpy as np
import pytest
from scipy.special import expit

import upcurve as uc
from tests.foresight.driving import evenly, favourite
from upcurve.policies import Foresight

pytestmark = pytest.mark.slow


def run(bandit, outcome_of, steps, asked=lambda step: {}):
    """`outcome_of(arm, step)` gives each outcome; returns the arms chosen."""
    chosen = []
    for step in range(steps):
        decision = bandit.decide(**asked(step))
        bandit.observe(decision.id, float(outcome_of(decision.arm, step)))
        chosen.append(decision.arm)
    return chosen


@pytest.mark.parametrize(("before", "after", "best"), [(0.3, 0.7, "b"), (0.7, 0.3, "a")])
def test_the_better_arm_gets_most_after_a_change(before, after, best):
    shares = []
    for seed in range(10):
        luck = np.random.default_rng(seed).random(4000)

        def outcome(arm, step, luck=luck):
            return luck[step] < (0.5 if arm == "a" else before if step < 2000 else after)

        chosen = run(uc.Bandit(["a", "b"], horizon=4000, seed=seed), outcome, 4000)
        shares.append(chosen[-1000:].count(best) / 1000)
    assert np.mean(shares) > 0.75


@pytest.mark.parametrize(("kind", "most_lost"), [("season", 0.2), ("switch", 0.3), ("wander", 0.2)])
def test_most_of_what_there_is_to_gain_is_gained_where_arms_move(kind, most_lost):
    study = uc.study(f"drift-{kind}")
    result = study.run(policies=[Foresight(), "Uniform"], trials=8, seed=1, workers=1)
    ours, random = result.final_regret.mean()
    assert ours < most_lost * random


def test_a_season_is_not_credited_to_the_arm_that_worked_in_it():
    rng, bandit = np.random.default_rng(1), uc.Bandit(["early", "late"], horizon=8000)
    for step in range(6000):
        # The better arm works mostly in the bad season.
        arm = "early" if rng.random() < (0.9 if step < 3000 else 0.1) else "late"
        season = -1.5 + 3 * min(max(step / 1000 - 2.5, 0), 1)
        bandit.record(arm, rng.random() < expit(season + 0.6 * (arm == "early")))
    assert favourite(bandit) == "early"


def test_mostly_zero_revenue_does_not_lock_on_the_worse_arm():
    locked = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        luck, orders = rng.random(4000), rng.lognormal(3, 2, 4000)

        def outcome(arm, step, luck=luck, orders=orders):
            return orders[step] * (luck[step] < (0.06 if arm == "a" else 0.03))

        bandit = uc.Bandit(["a", "b"], Foresight("gaussian"), horizon=4000, seed=seed)
        locked += run(bandit, outcome, 4000)[-1000:].count("a") < 100
    assert locked <= 1


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_rare_large_amounts_are_weighed_against_frequent_small_ones(sign, lower_is_better):
    rng = np.random.default_rng(1)
    bandit = uc.Bandit(["rare", "often"], Foresight("gaussian"), lower_is_better=lower_is_better)
    for rare, often in zip(evenly(0.05, 2000), evenly(0.2, 2000), strict=True):
        bandit.record("rare", sign * rare * 100 * rng.gamma(8, 1 / 8))
        bandit.record("often", sign * often * 10 * rng.gamma(8, 1 / 8))
    assert bandit.beliefs()["current"].tolist() == pytest.approx([5 * sign, 2 * sign], rel=0.2)
    assert favourite(bandit) == ("rare" if (sign > 0) != lower_is_better else "often")


@pytest.mark.parametrize("family", ["gaussian", "exponential"])
@pytest.mark.parametrize("when", [0, 5, 200])
def test_one_wild_duration_has_little_effect(family, when):
    noise = np.random.default_rng(1).gamma(9, 1 / 9, 600)
    bandit = uc.Bandit(["quick", "slow"], Foresight(family), lower_is_better=True, horizon=1000)
    for step, luck in enumerate(noise):
        minutes = luck * (10, 13)[step % 2] * (1000 if step == when else 1)
        bandit.record(("quick", "slow")[step % 2], minutes)
    beliefs = bandit.beliefs()
    assert beliefs["current"].tolist() == pytest.approx([10, 13], rel=0.08)
    # The slip may be real, and only then is an arm that it befalls the slower.
    assert beliefs.loc["quick", "p_best_now"] > (0.95 if when % 2 else 0.7)


def test_it_learns_who_is_good_at_what_in_any_units():
    rng = np.random.default_rng(1)
    ages, luck = rng.uniform(18, 80, 1500), rng.random(1500)

    def chance(arm, step):
        return expit((ages[step] - 49) / 12 * (1 if arm == "post" else -1))

    def choices(age_of):
        bandit = uc.Bandit(["post", "app"], features={"age": "number"}, horizon=1500, seed=1)
        asked = lambda step: {"context": {"age": age_of(step)}}  # noqa: E731
        return np.array(run(bandit, lambda *at: luck[at[1]] < chance(*at), 1500, asked))

    best = np.where(ages > 49, "post", "app")
    for age_of in (
        ages.item,
        lambda step: 1e9 + 1e-3 * ages[step],
        lambda step: 1e9 if step == 300 else None if step % 50 == 0 else ages[step],
    ):
        assert (choices(age_of) == best)[500:].mean() > 0.88


def test_hard_cases_are_not_held_against_the_arm_that_gets_them():
    rng, bandit = (
        np.random.default_rng(1),
        uc.Bandit(["senior", "junior"], features={"w": "category"}),
    )
    for _ in range(3000):
        hard = rng.random() < 0.5
        arm = "senior" if rng.random() < (0.85 if hard else 0.15) else "junior"
        chance = expit(1 - 2.5 * hard + 0.7 * (arm == "senior"))
        bandit.record(arm, rng.random() < chance, context={"w": "hard" if hard else "easy"})
    summary, beliefs = bandit.history().groupby("arm")["outcome"].mean(), bandit.beliefs()
    assert summary["senior"] < summary["junior"]
    assert beliefs.loc["senior", "p_best_now"] > 0.95
    on_hard = bandit.beliefs(context={"w": "hard"})["current"]
    seen = bandit.history().query("w == 'hard'").groupby("arm")["outcome"].mean()
    assert on_hard.tolist() == pytest.approx(seen[["senior", "junior"]].tolist(), abs=0.03)


def test_a_rare_case_type_borrows_from_the_others():
    rng, rates = np.random.default_rng(1), np.linspace(0.3, 0.8, 6)
    bandit = uc.Bandit(range(6), case_types=list("wxyz"), horizon=3000)
    for step in range(2700):
        kind, arm = "wxy"[step // 6 % 3], step % 6
        bandit.record(arm, rng.random() < rates[arm], case_type=kind)
    beliefs = bandit.beliefs(case_type="z")
    assert beliefs["p_best_now"][5] > 0.4
    assert beliefs["p_best_now"][0] < 0.02


def test_a_low_position_is_not_held_against_an_arm():
    rng, odds = np.random.default_rng(1), {"a": 0.0, "b": -0.3, "c": -0.6, "d": -2.0}
    bandit = uc.Bandit(list(odds), horizon=6000, floors=uc.Floors(each=0.05), seed=1)
    for _ in range(2000):
        for position, decision in enumerate(bandit.slate(3)):
            bandit.observe(decision.id, rng.random() < expit(odds[decision.arm] - position))
    expected = expit(list(odds.values()))
    assert bandit.beliefs()["current"].tolist() == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(("cap", "best"), [(1, "slow"), (0.1, "quick")])
def test_a_cap_shortens_the_time_in_which_training_must_pay(cap, best):
    # The slow arm's total overtakes at 195 cases: Tang et al., Example 1.
    quick, slow = uc.curves.Hyperbolic(0.7, half_life=1), uc.curves.Hyperbolic(0.9, half_life=20)
    arms = [uc.Arm("quick", quick, experience=1), uc.Arm("slow", slow, experience=1)]
    chances = uc.Bandit(arms, horizon=1000, caps=uc.Caps(arms={"slow": cap})).probabilities()
    assert chances[best] == 1


def test_an_arm_that_is_seldom_eligible_has_less_time_to_repay_its_training():
    quick, slow = uc.curves.Flat(0.7), uc.curves.Hyperbolic(0.9, half_life=20)

    def choice(eligible_before):
        bandit = uc.Bandit([uc.Arm("quick", quick), uc.Arm("slow", slow)], horizon=1500)
        for _ in range(512):
            decision = bandit.decide(eligible=eligible_before)
            bandit.observe(decision.id, 1)
        return favourite(bandit)

    untouched = uc.Bandit([uc.Arm("quick", quick), uc.Arm("slow", slow)], horizon=1000)
    assert (favourite(untouched), choice(["quick"])) == ("slow", "quick")


def test_no_click_yet_counts_until_a_click_replaces_it():
    rng, rates = (
        np.random.default_rng(1),
        {("a", 0): 0.1, ("a", 1): 0.3, ("b", 0): 0.25, ("b", 1): 0.05},
    )
    bandit, clicks = uc.Bandit(["a", "b"], features={"x": "category"}), []
    for step in range(6000):
        arm, x = "ab"[step % 2], step // 2 % 2
        case = bandit.record(arm, 0, provisional=True, context={"x": x})
        clicks.append(case.id if rng.random() < rates[arm, x] else None)
        if step >= 100 and clicks[step - 100]:
            bandit.observe(clicks[step - 100], 1)
    for (arm, x), rate in rates.items():
        assert bandit.beliefs(context={"x": x}).loc[arm, "current"] == pytest.approx(rate, abs=0.04)


@pytest.mark.parametrize("family", ["bernoulli", "gaussian", "exponential"])
def test_corrections_lead_near_to_where_the_right_values_would_have(family):
    rng = np.random.default_rng(1)
    x = rng.normal(size=1200)
    means = expit(x * np.tile([0.8, -0.8], 600))
    values = rng.random(1200) < means if family == "bernoulli" else means * rng.gamma(4, 0.25, 1200)
    right, corrected = (
        uc.Bandit([0, 1], Foresight(family), features={"x": "number"}) for _ in "ab"
    )
    wrong = {}
    for step, value in enumerate(values.astype(float)):
        right.record(step % 2, value, context={"x": x[step]})
        typed = value if step % 10 else 1 - value if family == "bernoulli" else 3 * value
        wrong[corrected.record(step % 2, typed, context={"x": x[step]}).id] = value
    for id, value in wrong.items():
        corrected.observe(id, value, replace=True)
    expected, found = (it.beliefs(context={"x": 1})["current"] for it in (right, corrected))
    # Uncorrected, the first arm is off by 0.13 to 0.26.
    assert found.tolist() == pytest.approx(expected.tolist(), abs=0.01)


def test_a_workforce_is_routed_well():
    study = uc.study("workforce")
    chosen = {label: study.policies[label] for label in ("Foresight", "Uniform")}
    ours, random = study.run(policies=chosen, trials=2, seed=1, workers=1).final_regret.mean()
    assert ours < 0.15 * random
