"""What must hold of every policy that takes named features, or pools segments."""

import math

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.conformance import driving, variants
from upcurve import policies

FEATURES = {"age": "number", "country": "category"}
ARMS = ["a", "b", "c"]


def able(policy, feature):
    is_unscaled = getattr(policy, "standardise", None) is False
    return feature in policy.supports and not (policy._needs_threshold() or is_unscaled)


def settings_of(policy):
    return {"features": FEATURES, "pool_segments": able(policy, "pool_segments")}


with_features = pytest.mark.parametrize("policy", variants.cases(lambda it: able(it, "features")))
pooling = pytest.mark.parametrize("policy", variants.cases(lambda it: able(it, "pool_segments")))


def new(policy, **options):
    return uc.Bandit(ARMS, policy, **{"seed": 7, "horizon": 40, **settings_of(policy), **options})


def asked(bandit, rng):
    age, country = rng.uniform(18, 80), ["uk", "fr", "jp", None][rng.integers(4)]
    segment = int(rng.integers(12)) if bandit._ledger.roster.pooled else None
    return {"context": {"age": None if age > 76 else age, "country": country}, "segment": segment}


def play(bandit, steps, seed=0):
    """Outcomes come late, and some are provisional first, corrected, cancelled or leavers'."""
    rng, chosen, waiting, policy = np.random.default_rng(seed), [], [], bandit.policy
    for step in range(steps):
        decision = bandit.decide(**asked(bandit, rng))
        chosen.append(decision.arm)
        waiting.append(decision.id)
        if step % 3 == 0:
            bandit.observe(decision.id, driving.outcome(policy, rng), provisional=True)
        if len(waiting) > 2:
            id, left = waiting.pop(0), step % 5 == 0 and "person" in policy.supports
            if step % 11 == 0:
                bandit.cancel(id)
                continue
            bandit.observe(id, driving.outcome(policy, rng), left=left)
            if step % 7 == 0:
                bandit.observe(id, driving.outcome(policy, rng), replace=True)
    return chosen


@with_features
def test_a_replay_makes_the_same_choices(policy):
    replayed, running = new(policy), new(policy)
    for turn in range(4):
        assert play(replayed, 50, turn) == play(running, 50, turn)
        replayed._ledger.learners.clear()


@with_features
@pytest.mark.slow
def test_a_restart_from_a_store_makes_the_same_choices(policy, tmp_path):
    running = new(policy)
    for turn in range(3):
        with new(policy, store=tmp_path / "cases.db") as stored:
            assert play(stored, 200, turn) == play(running, 200, turn)


@with_features
def test_previews_and_beliefs_change_no_choice(policy):
    watched, alone = new(policy), new(policy)
    for turn in range(6):
        watched.probabilities(context={"age": 1e6, "country": f"new {turn}"})
        if isinstance(policy, policies.Foresight):
            watched.beliefs(context={"age": -1e6, "country": f"other {turn}"})
        assert play(watched, 15, turn) == play(alone, 15, turn)


@with_features
def test_missing_new_and_extreme_values_leave_usable_scores(policy):
    bandit, rng = new(policy), np.random.default_rng(1)
    for step, age in enumerate([None, 5, 5, 1e15, -1e15, 1e-300, math.nan, 0] * 40):
        decision = bandit.decide(context={"age": age, "country": f"country {step}"})
        bandit.observe(decision.id, driving.outcome(policy, rng))
    assert bandit.probabilities().sum() == pytest.approx(1)


@with_features
def test_floors_caps_and_eligibility_hold(policy):
    bandit = new(policy, floors=uc.Floors(each=0.1), caps=uc.Caps(each=0.7))
    play(bandit, 60)
    chances = bandit.probabilities(eligible=["a", "c"], **asked(bandit, np.random.default_rng(1)))
    assert chances["b"] == 0
    assert chances[["a", "c"]].between(0.1 - 1e-9, 0.7 + 1e-9).all()


@with_features
def test_each_kind_of_case_gets_its_own_best_arm(policy):
    bandit, rng = new(policy, horizon=1500), np.random.default_rng(1)
    best = {"uk": "a", "fr": "c"}
    for step in range(1200):
        arm, country = ARMS[step % 3], ["uk", "fr"][rng.integers(2)]
        value = driving.outcome(policy, rng, 0.9 if arm == best[country] else 0.2)
        bandit.record(arm, value, context={"country": country, "age": rng.uniform(18, 80)})
    for country, arm in best.items():
        assert bandit.probabilities(context={"country": country, "age": 50}).idxmax() == arm


@pooling
def test_an_erased_segment_leaves_no_trace(policy):
    erased, clean, rng = new(policy), new(policy), np.random.default_rng(1)
    for step in range(150):
        case, value = asked(clean, rng), driving.outcome(policy, rng)
        for bandit in (erased, clean) if case["segment"] else (erased,):
            bandit.record(ARMS[step % 3], value, **case)
    erased.erase(segment=0)
    pd.testing.assert_frame_equal(erased.beliefs(segment=1), clean.beliefs(segment=1))


@pooling
def test_segments_keep_their_own_experience(policy):
    bandit = new(policy)
    for segment, arm in ["xa", "ya", "xa", "xb"]:
        bandit.record(arm, 1, segment=segment)
    assert bandit.summary(segment="x")["experience"].tolist() == [2, 1, 0]
    assert bandit.summary(segment="y")["experience"].tolist() == [1, 0, 0]


@pooling
def test_a_burst_over_many_segments_is_spread(policy):
    bandit = new(policy)
    chosen = pd.Series([bandit.decide(segment=segment).arm for segment in range(150)])
    assert chosen.value_counts().reindex(ARMS).min() >= 25
