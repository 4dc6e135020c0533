"""A new arm starts from arms like it. All data are synthetic."""

import numpy as np
import pytest
from scipy.special import expit

import upcurve as uc
from upcurve._model.laplace import Spreads, Sums, Ties, solve
from upcurve._model.traits import tied
from upcurve.policies import Foresight, LinBMLE, LinUCB

KINDS = {"price": "number", "brand": "category"}


def shop(policy, **settings):
    """Cheap items sell to the young, dear ones to the old, and brand x sells better."""
    rng = np.random.default_rng(1)
    prices, brands = rng.uniform(10, 90, 40), np.arange(40) % 2
    arms = [uc.Arm(it, features={"price": prices[it], "brand": "yx"[it % 2]}) for it in range(40)]
    bandit = uc.Bandit(arms, policy, arm_features=KINDS, features={"age": "number"}, **settings)
    arm, age = rng.integers(40, size=6000), rng.uniform(20, 70, 6000)
    rates = expit(-1 + brands[arm] + (prices[arm] - 50) * (age - 45) / 600)
    bandit.record_table({"arm": arm, "age": age, "outcome": rng.binomial(1, rates)})
    for name, price, brand in ("cheap x", 15, "x"), ("dear x", 85, "x"), ("dear y", 85, "y"):
        bandit.add_arm(uc.Arm(name, features={"price": price, "brand": brand}))
    for old in range(40):
        bandit.retire_arm(old)
    return bandit


@pytest.mark.parametrize("policy", [Foresight(), LinUCB(), LinBMLE()], ids=repr)
def test_retired_arms_teach_whom_a_new_one_suits(policy):
    bandit = shop(policy, horizon=6500)
    # An untried arm is owed a first case.
    for arm in bandit.arms:
        bandit.record(arm, 0, context={"age": 45})
    assert bandit.decide(context={"age": 22}).arm == "cheap x"
    assert bandit.decide(context={"age": 68}).arm == "dear x"


def test_beliefs_about_an_untried_arm_hold_its_truth():
    found = shop(None).beliefs(context={"age": 65}).loc[["cheap x", "dear x", "dear y"]]
    truth = expit([-35 * 20 / 600, 35 * 20 / 600, 35 * 20 / 600 - 1])
    assert ((found["current_low"] < truth) & (truth < found["current_high"])).all()
    assert found["current"].tolist() == pytest.approx(truth, abs=0.06)


def test_a_new_arm_is_expected_to_learn_as_those_like_it_did():
    rng = np.random.default_rng(2)
    arms = [uc.Arm(it, features={"trainee": it % 2}) for it in range(22)]
    bandit = uc.Bandit(arms, Foresight("gaussian"), arm_features={"trainee": "number"})
    arm, practice = np.tile(np.arange(20), 80), np.repeat(np.arange(80), 20)
    means = 10 - 4 * (arm % 2) * 0.5 ** (practice / 10)
    bandit.record_table({"arm": arm, "outcome": rng.normal(means)})
    found = bandit.beliefs().loc[[20, 21]]
    assert found["current"].tolist() == pytest.approx([10, 6], abs=0.7)
    rises = found["plateau"] - found["current"]
    assert abs(rises[20]) < 1 < 3 < rises[21]


def test_ties_equal_a_regression_with_the_products_as_columns():
    rng = np.random.default_rng(3)
    arm, shared, own = rng.integers(4, size=60), rng.normal(size=(60, 2)), rng.normal(size=(60, 3))
    ties, outcomes = Ties(rng.normal(size=(4, 3)), np.array([0, 2, 0])), rng.normal(size=60)
    each = [(own[arm == it], shared[arm == it], outcomes[arm == it]) for it in range(4)]
    by_arm = map(np.array, zip(*((o.T @ o, o.T @ s, o.T @ y) for o, s, y in each), strict=True))
    sums = tied(Sums(shared.T @ shared, shared.T @ outcomes, *by_arm), ties)
    found = solve(sums, Spreads(np.full(5, 0.5), np.full((4, 3), 0.5))).coefficients
    apart = (np.eye(4)[arm][:, :, None] * own[:, None]).reshape(60, -1)
    design = np.hstack([shared, ties.values[arm] * own[:, ties.places], apart])
    plain = design @ np.linalg.solve(design.T @ design + 4 * np.eye(17), design.T @ outcomes)
    assert shared @ found[0][:2] + (own * found[1][arm]).sum(axis=1) == pytest.approx(plain)


def test_linucb_with_arm_features_is_a_ridge_regression_on_the_products():
    rng, sizes = np.random.default_rng(4), [1.0, 2, 4, 7]
    arms = [uc.Arm(it, features={"size": size}) for it, size in enumerate(sizes)]
    bandit = uc.Bandit(arms, LinUCB(), arm_features={"size": "number"})
    arm, outcomes = rng.integers(3, size=50), rng.normal(size=50)
    bandit.record_table({"arm": arm, "outcome": outcomes + arm})
    trait = (sizes - np.mean(sizes)) / np.std(sizes)
    rows = np.column_stack([np.ones(4), trait, np.eye(4)])
    ridges = np.diag([0, 2, *[30] * 4])
    weights = np.linalg.solve(rows[arm].T @ rows[arm] + ridges, (outcomes + arm) @ rows[arm])
    assert bandit.predict(None)["mean"].tolist() == pytest.approx(rows @ weights)


def test_a_stored_shop_reopens_and_chooses_alike(tmp_path):
    bandit = shop(None, store=tmp_path / "shop.db", seed=1)
    bandit.observe(bandit.decide(context={"age": 30}).id, 1)
    with bandit, uc.Bandit.open(tmp_path / "shop.db") as other:
        for each in other, bandit.copy():
            made = [it.explain(it.decide(id="x", context={"age": 50}).id) for it in (each, bandit)]
            assert made[0].equals(made[1])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"colour": "red"}, "arm 'new': unknown arm feature 'colour'; the bandit's are 'price'"),
        ({"price": "dear"}, "arm 'new': the feature 'price' must be a finite number"),
        ({"price": np.inf}, "must be a finite number"),
        ({"look": [1, 2, 3]}, "has 3 numbers, but earlier ones had 2"),
        ({"price": {}}, "must be a number, text or a list"),
    ],
)
def test_bad_arm_features_change_nothing(features, message):
    first = uc.Arm("old", features={"price": np.int64(3), "look": np.ones(2)})
    bandit = uc.Bandit([first], arm_features={"price": "number", "look": "vector"})
    with pytest.raises(uc.InputError, match=message):
        bandit.add_arm(uc.Arm("new", features=features))
    assert bandit.arms == ["old"]


def test_features_of_an_arm_need_their_kinds():
    with pytest.raises(uc.InputError, match="none; name them in arm_features"):
        uc.Bandit([uc.Arm("a", features={"price": 1})])
    with pytest.warns(UserWarning, match="UCB does not choose by arm_features"):
        uc.Bandit(["a"], uc.policies.UCB(), arm_features=KINDS)
