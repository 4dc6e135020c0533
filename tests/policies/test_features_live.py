"""LinUCB and HRUCB on a bandit that is made with `features=`."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import upcurve as uc
from upcurve.policies import HRUCB, LinUCB

pytestmark = pytest.mark.xdist_group("HRUCB")
FEATURES = {"age": "number", "country": "category"}
either = pytest.mark.parametrize("policy", [LinUCB(), HRUCB(0)], ids=repr)


def test_linucb_labels_unscaled_digits():
    digits = load_digits()
    features = dict.fromkeys(digits.feature_names, "number")
    bandit, right = uc.Bandit(range(10), LinUCB(), features=features, seed=0), []
    for row in np.random.default_rng(0).permutation(len(digits.data)):
        decision = bandit.decide(context=dict(zip(features, digits.data[row], strict=True)))
        right.append(decision.arm == digits.target[row])
        bandit.observe(decision.id, int(right[-1]))
    assert np.mean(right) >= 0.83


def play(bandit, cases, seed):
    """Synthetic: age helps every arm, and each arm gains 3 in the country of its own name."""
    rng, right = np.random.default_rng(seed), []
    for _ in range(cases):
        age, country = rng.uniform(20, 70), str(rng.choice(["uk", "fr", "de"]))
        decision = bandit.decide(context={"age": age, "country": country})
        right.append(decision.arm == country)
        bandit.observe(decision.id, rng.normal(age / 10 + 3 * right[-1]))
    return right


@either
def test_an_added_arm_starts_from_the_shared_weights_and_learns_its_own(policy):
    bandit = uc.Bandit(["uk", "fr"], policy, features=FEATURES, seed=1)
    play(bandit, 300, 1)
    bandit.add_arm("de")
    young, old = (bandit.predict({"age": age})["mean"]["de"] for age in (25, 65))
    # Two arms with ridges of √2/2 pull toward their effect of 4, and a ridge of 2 toward 0.
    assert old - young == pytest.approx(4 * 2**0.5 / (2**0.5 + 2), abs=0.05)
    assert np.mean(play(bandit, 400, 2)[200:]) > 0.9


@either
def test_a_reopened_bandit_makes_the_choices_of_one_in_memory(policy, tmp_path):
    settings = {"arms": ["uk", "fr", "de"], "policy": policy, "features": FEATURES, "seed": 1}
    kept = uc.Bandit(**settings)
    for seed in range(3):
        with uc.Bandit(**settings, store=tmp_path / "cases.db") as stored:
            assert play(stored, 20, seed) == play(kept, 20, seed)
            assert stored.predict({"age": 30}).equals(kept.predict({"age": 30}))


def test_100_features_are_taken_with_1000_arms():
    features = {f"x{number}": "number" for number in range(100)}
    bandit = uc.Bandit(range(1000), LinUCB(), features=features, seed=1)
    for arm, row in enumerate(np.random.default_rng(1).normal(size=(300, 100))):
        bandit.record(arm, 10 * row[-1], context=dict(zip(features, row, strict=True)))
    low, high = (bandit.predict({"x99": value})["mean"][999] for value in (-1, 1))
    # Each case weighs 1 / (2 + 100/5) against the shared ridge of 100.
    assert (high - low) / 2 == pytest.approx(10 * 300 / (300 + 2_200), abs=0.2)
