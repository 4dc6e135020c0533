"""What must hold of every policy."""

import dataclasses
import json
import math
import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w

import upcurve as uc
from tests.conformance import driving, variants
from tests.conformance.driving import NAMES, bandit_for, outcome, play, question
from upcurve.policies import Policy, RisingUCB, Uniform

every_policy = pytest.mark.parametrize("policy", variants.cases())


def those_that(wanted):
    return pytest.mark.parametrize("policy", variants.cases(wanted))


def favours_good_arms(policy):
    """KGMin and KGMN only seek to identify the best arm, whatever that costs."""
    explores_only = isinstance(policy, Uniform) or getattr(policy, "variant", "") in ("min", "mn")
    return not policy._needs_context() and not explores_only


def pending(policy, count, **options):
    """A bandit with this many decisions and no outcome, and an outcome for each."""
    bandit, rng = bandit_for(policy, **options), np.random.default_rng(1)
    ids = [bandit.decide(**question(policy, rng)).id for _ in range(count)]
    return bandit, [(id, outcome(policy, rng)) for id in ids]


@every_policy
def test_the_description_round_trips(policy):
    assert Policy.from_dict(json.loads(json.dumps(policy.to_dict()))) == policy
    assert Policy.from_dict(tomllib.loads(tomli_w.dumps(policy.to_dict()))) == policy


@every_policy
def test_a_restarted_player_is_as_new(policy):
    world, late = driving.world_for(policy), uc.Delay((0, 3, 20))
    new, setup = driving.player_for(world, policy, 80, delay=late)
    used, _ = driving.player_for(world, policy, 80, delay=late)
    for trial in (1, 0):
        assert used.restart(setup, trial)
        used.finish(lambda _: None)
    new.finish(lambda _: None)
    assert used.track.totals.tolist() == new.track.totals.tolist()
    assert used.track.pending.tolist() == new.track.pending.tolist()
    assert used.pulls.tolist() == new.pulls.tolist()


@every_policy
def test_the_seed_decides_the_run(policy):
    def regret(seed, workers):
        world = driving.world_for(policy)
        return uc.simulate(world, [policy], horizon=60, trials=4, seed=seed, workers=workers).regret

    pd.testing.assert_frame_equal(regret(1, 1), regret(1, 2), check_exact=True)
    firsts = {
        bandit_for(policy, seed=seed).decide(**question(policy, np.random.default_rng(seed))).arm
        for seed in range(12)
    }
    assert len(firsts) > 1 or not regret(1, 1).equals(regret(2, 1))


@every_policy
@pytest.mark.parametrize(
    ("floors", "late"), [(None, 0), (uc.Floors(each=0.05, best=(0.3, 0.2)), 0), (None, 7)]
)
def test_live_equals_simulated_choice_for_choice(policy, floors, late):
    steps = 300
    world, delay = driving.world_for(policy), uc.Delay(late)
    player, setup = driving.player_for(
        world, policy, steps, floors=floors, delay=delay, traced=steps
    )
    arms = setup.setting.arms
    bandit = uc.Bandit(arms, policy=policy, horizon=steps, floors=floors, seed=7)
    made = []
    for step in range(steps):
        person = int(player.track.counters[0])
        player.play(1)
        arm, _, value = player.track.trace[step]
        asked = {"context": player.inputs.context} if policy._needs_context() else {}
        if "threshold" in policy.supports:
            asked |= {"threshold": player.inputs.person.threshold[0], "person": person}
        decision = bandit.decide(**asked)
        assert decision.arm == arms[int(arm)].name, f"at step {step}"
        made.append((decision.id, value))
        if step >= late:
            bandit.observe(*made[step - late])


@every_policy
def test_the_order_of_outcomes_does_not_matter(policy):
    (ordered, outcomes), (shuffled, _) = pending(policy, 60), pending(policy, 60)
    for id, value in outcomes:
        ordered.observe(id, value)
    for place in np.random.default_rng(2).permutation(60):
        shuffled.observe(*outcomes[place])
    driving.assert_same_statistics(ordered, shuffled)


@every_policy
def test_values_that_were_replaced_leave_no_trace(policy):
    (direct, outcomes), (revised, _) = pending(policy, 40), pending(policy, 40)
    rng = np.random.default_rng(3)
    for id, value in outcomes:
        direct.observe(id, value)
        revised.observe(id, 0.8, provisional=True)
    for id, value in outcomes[::2]:
        revised.observe(id, value + 1 if value == 0 else outcome(policy, rng))
    for id, value in outcomes:
        revised.observe(id, value, replace=True)
    driving.assert_same_statistics(direct, revised)


@every_policy
def test_a_cancelled_decision_leaves_no_trace(policy):
    (plain, outcomes), (cancelling, _) = pending(policy, 20), pending(policy, 20)
    extra = cancelling.decide(**question(policy, np.random.default_rng(4)))
    cancelling.observe(extra.id, 1, provisional=True)
    cancelling.cancel(extra.id)
    for id, value in outcomes:
        plain.observe(id, value)
        cancelling.observe(id, value)
    driving.assert_same_statistics(plain, cancelling)
    pd.testing.assert_frame_equal(plain.summary(), cancelling.summary())


@every_policy
def test_floors_and_eligibility_hold(policy):
    floors = uc.Floors(each=0.1, arms={"d": 0.25}, best=(0.3, 0.15))
    bandit, rng = bandit_for(policy, floors=floors), np.random.default_rng(5)
    for eligible in (NAMES, ["a", "d"], ["b", "c", "d"], ["c"]):
        assert set(play(bandit, 25, means={"a": 0.9, "d": 0.1}, eligible=eligible)) <= set(eligible)
        chances = bandit.probabilities(eligible=eligible, **question(policy, rng))
        assert chances.sum() == pytest.approx(1)
        assert (chances.drop(eligible) == 0).all()
        for arm in eligible:
            assert chances[arm] >= floors.arms.get(arm, floors.each) - 1e-9


@every_policy
def test_caps_and_floors_hold_at_every_decision(policy):
    caps, floors = uc.Caps(each=0.5, arms={0: 0.2}), uc.Floors(each=0.05, best=(0.2, 0.1))
    world = driving.world_for(policy)
    world = world if policy._needs_context() else dataclasses.replace(world, names=None)
    player, _ = driving.player_for(world, policy, 150, floors=floors, caps=caps, traced=150)
    for step in range(150):
        player.play(1)
        chances = player.run.work.chances
        assert chances.sum() == pytest.approx(1)
        assert (chances >= 0.05).all()
        assert (chances <= np.array([0.2, 0.5, 0.5, 0.5]) + 1e-12).all(), f"at step {step}"
    assert np.bincount(player.track.trace[:, 0].astype(int)).max() < 100


@those_that(favours_good_arms)
def test_an_arm_with_a_cap_of_0_holds_up_no_other(policy):
    world, steps = driving.world_for(policy), 120
    capped, _ = driving.player_for(world, policy, steps, caps=uc.Caps(arms={"a": 0}))
    for _ in range(steps):
        capped.play(1)
    assert capped.run.tally.pulls[0] == 0
    assert capped.run.tally.pulls[1:].min() > 0


@every_policy
def test_an_ineligible_arm_is_never_chosen_without_floors(policy):
    bandit = bandit_for(policy)
    play(bandit, 40, means={"a": 0.95})
    assert set(play(bandit, 30, eligible=["c", "d"])) <= {"c", "d"}
    bandit.retire_arm("c")
    assert "c" not in play(bandit, 30)


@every_policy
def test_a_bad_outcome_is_refused_and_changes_nothing(policy):
    bandit, outcomes = pending(policy, 5)
    before, history = driving.statistics(driving.state_of(bandit), skipped=()), bandit.history()
    low, high = policy.outcome_range()
    for bad in (math.nan, math.inf, -math.inf, "1", None, [1], low - 1, high + 1, 1e300):
        with pytest.raises(uc.InputError, match="outcome"):
            bandit.observe(outcomes[0][0], bad)
    after = driving.statistics(driving.state_of(bandit), skipped=())
    np.testing.assert_equal(after, before)
    pd.testing.assert_frame_equal(bandit.history(), history)


@every_policy
def test_previews_change_no_choice(policy):
    watched, alone = bandit_for(policy), bandit_for(policy)
    for step in range(6):
        watched.probabilities(**question(policy, np.random.default_rng(step)))
        assert play(watched, 5, seed=step) == play(alone, 5, seed=step)


@every_policy
def test_a_replay_of_the_ledger_makes_the_same_choices(policy):
    replayed, running = bandit_for(policy), bandit_for(policy)
    for step in range(12):
        assert play(replayed, 9, seed=step) == play(running, 9, seed=step)
        replayed._ledger.learners.clear()


@every_policy
@pytest.mark.parametrize("value", [0, 1])
def test_identical_outcomes_leave_usable_scores(policy, value):
    bandit, rng = bandit_for(policy, horizon=10), np.random.default_rng(6)
    for _ in range(30):
        bandit.observe(bandit.decide(**question(policy, rng)).id, value)
    assert bandit.probabilities(**question(policy, rng)).sum() == pytest.approx(1)


@every_policy
def test_a_burst_without_outcomes_is_spread(policy):
    bandit, _ = pending(policy, 200, horizon=2000)
    assert bandit.summary()["decisions"].min() >= 10


@every_policy
def test_an_added_arm_is_tried_and_the_others_keep_their_counts(policy):
    bandit = bandit_for(policy, horizon=5000)
    play(bandit, 60, means=dict.fromkeys(NAMES, 0.3))
    before = bandit.summary()
    bandit.add_arm("e")
    pd.testing.assert_frame_equal(bandit.summary().loc[NAMES], before)
    assert "e" in play(bandit, 150, means=dict.fromkeys(NAMES, 0.3))


@those_that(favours_good_arms)
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_it_finds_the_better_arm(policy, lower_is_better):
    if lower_is_better and "lower_is_better" not in policy.supports:
        with pytest.raises(uc.InputError, match="lower_is_better"):
            bandit_for(policy, lower_is_better=True)
        return
    family = driving.world_for(policy).family
    world = uc.worlds.Rising([uc.curves.Flat(0.1), uc.curves.Flat(0.9)], family=family, sd=0.3)
    # RisingUCB's published width stays above this gap for thousands of cases.
    horizon = 100_000 if isinstance(policy, RisingUCB) else 3000
    settings = {"horizon": horizon, "trials": 3, "seed": 1, "workers": 1}
    result = uc.simulate(world, [policy], lower_is_better=lower_is_better, **settings)
    assert result.shares.iloc[0 if lower_is_better else 1, 0] > 0.6


@those_that(lambda policy: favours_good_arms(policy) and "case_types" in policy.supports)
def test_each_case_type_has_its_own_best_arm(policy):
    bandit = uc.Bandit(["a", "b"], policy=policy, case_types=["x", "y"], horizon=2000, seed=1)
    rng = np.random.default_rng(7)
    for _ in range(150):
        for kind, arm, mean in (("x", "a", 0.9), ("x", "b", 0.1), ("y", "a", 0.1), ("y", "b", 0.9)):
            bandit.record(arm, outcome(policy, rng, mean), case_type=kind)
    assert bandit.probabilities(case_type="x")["a"] > 0.8
    assert bandit.probabilities(case_type="y")["b"] > 0.8


@those_that(lambda policy: not policy._needs_context() and not isinstance(policy, Uniform))
def test_a_large_bonus_wins_or_is_refused(policy):
    arms = ["a", uc.Arm("b", bonus=1000)]
    if "bonus" not in policy.supports:
        with pytest.raises(uc.InputError, match="bonus"):
            uc.Bandit(arms, policy=policy)
        return
    bandit, rng = uc.Bandit(arms, policy=policy, horizon=2000, seed=1), np.random.default_rng(8)
    for _ in range(300):
        bandit.record("a", outcome(policy, rng, 0.9))
        bandit.record("b", outcome(policy, rng, 0.2))
    assert bandit.probabilities()["b"] > 0.9


@every_policy
def test_what_it_cannot_use_is_refused(policy):
    bandit, asked = bandit_for(policy), question(policy, np.random.default_rng(9))
    for name, value in {"context": np.ones((4, 2)), "threshold": 0.0, "person": "p"}.items():
        if name not in policy.supports:
            with pytest.raises(uc.InputError, match=name):
                bandit.decide(**{**asked, name: value})
    with pytest.raises(uc.InputError, match=r"case.type"):
        bandit.decide(case_type="x", **asked)
    assert bandit.history().empty
