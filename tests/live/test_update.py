"""Changing a running bandit's settings."""

import pytest

import upcurve as uc
from tests.live.driving import ARMS, arms_of, play, play_as_told, play_at_once, state
from upcurve.policies import UCB, LinUCB, Thompson


def test_floors_and_caps_hold_from_the_next_decision(make):
    bandit = make()
    bandit.record_table({"arm": ARMS * 50, "outcome": [0, 0.5, 1] * 50})
    before = bandit.history()
    assert bandit.probabilities().tolist() == [0, 0, 1]
    bandit.update(floors=uc.Floors(each=0.1))
    assert bandit.probabilities().tolist() == pytest.approx([0.1, 0.1, 0.8])
    # What the best cannot take goes to the next best.
    bandit.update(caps=uc.Caps(each=0.6))
    assert bandit.probabilities().tolist() == pytest.approx([0.1, 0.3, 0.6])
    bandit.update(floors=None)
    assert bandit.probabilities().tolist() == pytest.approx([0, 0.4, 0.6])
    assert (bandit.floors, bandit.caps) == (None, uc.Caps(each=0.6))
    assert bandit.history().equals(before)


def test_caps_give_way_only_where_too_few_arms_are_eligible(make):
    bandit = make(caps=uc.Caps(each=0.4))
    bandit.record_table({"arm": ARMS * 50, "outcome": [0, 0.5, 1] * 50})
    assert bandit.probabilities().tolist() == pytest.approx([0.2, 0.4, 0.4])
    assert bandit.probabilities(eligible=["A"]).tolist() == [1, 0, 0]
    assert bandit.probabilities(eligible=["A", "B"]).sum() == pytest.approx(1)


def test_a_new_policy_learns_from_all_the_cases(make):
    bandit, fresh = make(), uc.Bandit(ARMS, Thompson(), seed=1)
    for decision in play_at_once(bandit, 40, segment="ann"):
        fresh.decide(id=decision.id, eligible=[decision.arm], segment="ann")
    for case in bandit.history(segment="ann").itertuples():
        fresh.observe(case.id, case.outcome)
    bandit.update(policy=Thompson())
    assert bandit.policy == Thompson()
    ours, theirs = (arms_of(play_as_told(it, 10, segment="ann")) for it in (bandit, fresh))
    assert ours == theirs


def test_every_handle_follows_and_the_first_call_still_opens_it(store):
    with uc.Bandit(ARMS, UCB(), store=store) as one, uc.Bandit.open(store) as other:
        play(other, 3)
        one.update(policy=Thompson(), horizon=40, floors=uc.Floors(each=0.2))
        assert other.probabilities().min() >= 0.2
        assert (other.policy, other.horizon) == (Thompson(), 40)
    for policy in UCB(), Thompson():
        with uc.Bandit(ARMS, policy, store=store) as bandit:
            assert (bandit.policy, bandit.floors) == (Thompson(), uc.Floors(each=0.2))
    with pytest.raises(uc.ConflictError, match="update changes"):
        uc.Bandit(ARMS, UCB(scale=3), store=store)


def test_a_bad_update_names_its_cause_and_changes_nothing(make):
    bandit = make(policy=Thompson(family="gaussian"), floors=uc.Floors(each=0.2))
    bandit.record("A", 37.5, id="long one")
    before = state(bandit), bandit.policy, bandit.floors, bandit.caps, bandit.horizon
    for settings, cause in [
        ({}, "nothing to update"),
        ({"caps": uc.Caps(arms={"A": 0.1})}, "'A'.*floor"),
        ({"caps": uc.Caps(each=0.3)}, "caps"),
        ({"caps": uc.Caps(arms={"D": 0.5})}, "'D'"),
        ({"floors": uc.Floors(each=0.4)}, "floors"),
        ({"horizon": 0}, "horizon"),
        ({"policy": Thompson(family="bernoulli"), "horizon": 9}, "'long one' has 37.5"),
        ({"policy": LinUCB()}, "context"),
    ]:
        with pytest.raises(uc.InputError, match=cause):
            bandit.update(**settings)
    assert (state(bandit), bandit.policy, bandit.floors, bandit.caps, bandit.horizon) == before


@pytest.mark.parametrize("name", ["floors", "caps", "horizon", "policy", "lower_is_better"])
def test_assigning_to_a_setting_points_to_update(name):
    with pytest.raises(AttributeError, match="update"):
        setattr(uc.Bandit(ARMS, UCB()), name, None)
