"""What Foresight chooses, where the right choice is plain."""

from collections import Counter

import numpy as np
import pytest

import upcurve as uc
from tests.conformance.driving import state_of
from tests.foresight.driving import belief, evenly, favourite, fed, play
from upcurve import curves, worlds
from upcurve._arrays import arrays_in
from upcurve.policies import Foresight, Thompson

QUICK = curves.Hyperbolic(plateau=0.7, half_life=1)
SLOW = curves.Hyperbolic(plateau=0.9, half_life=20)


def regrets(world, *policies, horizon=1000, trials=20, **options):
    result = uc.simulate(
        world, policies, horizon=horizon, trials=trials, seed=1, workers=1, **options
    )
    return result.final_regret.mean().tolist()


def test_it_is_the_default():
    assert uc.Bandit(["a", "b"]).policy == Foresight()


@pytest.mark.parametrize(("horizon", "best"), [(150, "quick"), (250, "slow")])
def test_the_horizon_decides_between_known_curves(horizon, best):
    # The slow arm's total overtakes at 195: Tang et al., Example 1.
    arms = [uc.Arm("quick", QUICK, experience=1), uc.Arm("slow", SLOW, experience=1)]
    assert set(play(uc.Bandit(arms, horizon=horizon, seed=1), lambda *_: 1, horizon)) == {best}


def test_prior_experience_counts():
    arms = [uc.Arm("novice", SLOW), uc.Arm("veteran", SLOW, experience=200)]
    assert favourite(uc.Bandit(arms, horizon=100)) == "veteran"


def test_the_same_record_promises_more_in_a_novice():
    record = dict.fromkeys(["novice", "veteran"], evenly(0.5, 16))
    bandit = fed(record, arms=["novice", uc.Arm("veteran", experience=5000)], horizon=3000)
    assert favourite(bandit) == "novice"


def test_shapes_can_be_ignored():
    def choices(arms, policy):
        luck = {"a": evenly(0.6, 200), "b": evenly(0.5, 200)}
        return play(uc.Bandit(arms, policy, horizon=200, seed=1), lambda a, s: luck[a][s], 200)

    shaped = [uc.Arm("a", SLOW), uc.Arm("b", curves.Hyperbolic(half_life=1))]
    assert choices(shaped, Foresight(use_shapes=False)) == choices(["a", "b"], Foresight())
    assert choices(shaped, Foresight()) != choices(["a", "b"], Foresight())


def test_a_shape_with_a_part_left_open_is_learned():
    outcomes = np.r_[np.zeros(20), evenly(0.8, 108)]
    found = belief(fed({"a": outcomes}, arms=[uc.Arm("a", curves.Sigmoid())]), "a")
    assert np.average(found.plateau, weights=found.weight) == pytest.approx(0.8, abs=0.015)


def test_it_finds_the_slow_learner_that_thompson_misses():
    world = worlds.Rising([QUICK, SLOW], experience=1)
    ours, theirs = regrets(world, Foresight(), Thompson(), horizon=3000)
    assert ours < 0.2 * theirs


@pytest.mark.parametrize("horizon", [None, 20])
def test_without_a_horizon_or_past_it_no_arm_is_dropped_for_good(horizon):
    bandit = fed({"unlucky": np.zeros(8), "fair": evenly(0.9, 24)}, horizon=horizon)
    luck = evenly(0.9, 7000)
    chosen = play(bandit, lambda arm, s: s >= 8 if arm == "unlucky" else luck[s], 6000)
    assert Counter(chosen[-500:])["unlucky"] > 480


@pytest.mark.parametrize("family", ["gaussian", "exponential", "poisson"])
@pytest.mark.parametrize("factor", [2.0**-30, 2.0**30])
def test_the_unit_of_a_continuous_outcome_changes_no_choice(family, factor):
    noise = np.random.default_rng(1).gamma(4, size=(3, 300))

    def choices(factor):
        bandit = uc.Bandit([0, 1, 2], Foresight(family), horizon=300, seed=1)
        return play(bandit, lambda arm, s: factor * (noise[arm, s] + arm * s / (s + 9)), 300)

    assert choices(factor) == choices(1)
    assert Counter(choices(1)).most_common(1)[0][0] == 2


@pytest.mark.parametrize("offset", [-1e9, 1e9])
def test_a_small_gap_is_found_far_from_zero(offset):
    flat = [curves.Flat(offset + gap, start=offset) for gap in (0, 0.01, 0.02)]
    world = worlds.Rising(flat, family="gaussian", sd=0.01)
    assert regrets(world, Foresight("gaussian"))[0] < 0.05 * 0.02 * 1000


@pytest.mark.parametrize(("family", "mirror"), [("bernoulli", 1), ("gaussian", 0)])
def test_lower_is_better_mirrors_the_choices(family, mirror):
    luck = np.random.default_rng(2).random((3, 256))

    def outcome(arm, s):
        return float(luck[arm, s] < 0.3 + 0.25 * arm * s / (s + 5))

    up = uc.Bandit([0, 1, 2], Foresight(family), horizon=256, seed=1)
    down = uc.Bandit([0, 1, 2], Foresight(family), horizon=256, seed=1, lower_is_better=True)
    assert play(up, outcome, 256) == play(down, lambda arm, s: mirror - outcome(arm, s), 256)


@pytest.mark.parametrize("rates", [(0.001, 0.003), (0.997, 0.999), (0.49, 0.51)])
@pytest.mark.slow
def test_close_rates_are_told_apart_over_many_cases(rates):
    world = worlds.Bernoulli(rates)
    result = uc.simulate(world, Foresight(), horizon=200_000, trials=5, seed=1, workers=1)
    assert result.shares.iloc[1, 0] > 0.75


def test_three_cases_stand_beside_a_hundred_thousand():
    def against_a_veteran(rate, horizon):
        veteran = {"arm": "old", "experience": [5e4], "mean": [rate], "cases": [1e5]}
        arms = [uc.Arm("old", experience=100_000), "new"]
        bandit = fed({"new": [1, 0, 1]}, Foresight(prior=[veteran]), arms=arms, horizon=horizon)
        assert belief(bandit, "old").index == pytest.approx(rate, abs=0.004)
        return favourite(bandit)

    assert against_a_veteran(0.8, 5000) == "new"
    assert against_a_veteran(0.8, 4) == "old"


def test_a_burst_is_shared_evenly_among_like_arms():
    bandit = uc.Bandit(list("abcde"), horizon=5000, seed=1)
    counts = Counter(bandit.decide().arm for _ in range(200))
    assert min(counts[arm] for arm in "abcde") >= 35


def test_a_burst_goes_to_the_contenders():
    records = {"a": evenly(0.7, 64), "b": evenly(0.69, 64), "poor": evenly(0.05, 256)}
    bandit = fed(records, horizon=2000)
    counts = Counter(bandit.decide().arm for _ in range(300))
    assert min(counts["a"], counts["b"]) > 120
    assert counts["poor"] == 0


def test_floors_and_delay_leave_it_ahead_of_thompson():
    world = worlds.Rising([QUICK, SLOW, curves.Flat(0.4)], experience=1)
    late = {"floors": uc.Floors(each=0.01), "delay": uc.Delay(100, accuracy=0.8), "trials": 8}
    ours, theirs = regrets(world, Foresight(accuracy=0.8), Thompson(), horizon=3000, **late)
    assert ours < 0.6 * theirs


def test_a_corrected_typo_is_forgotten():
    noise = np.random.default_rng(3).normal(size=(2, 32))
    records = {"a": 10 + noise[0], "b": 11 + noise[1]}
    clean, typed = (fed(records, Foresight("gaussian"), horizon=500) for _ in range(2))
    clean.observe(clean.record("a", 9).id, 10, replace=True)
    typed.observe(typed.record("a", 1e12).id, 10, replace=True)
    for arm in records:
        assert belief(typed, arm).index == pytest.approx(belief(clean, arm).index, rel=1e-6)
    assert favourite(typed) == "b"


@pytest.mark.parametrize("ending", ["final", "provisional", "cancel"])
@pytest.mark.parametrize("typos", [[1e9], [-1e9], [1e9, 1.1e9]])
def test_a_provisional_typo_is_forgotten_once_it_is_taken_back(typos, ending):
    noise = np.random.default_rng(3).normal(size=(2, 130))
    records = {"a": 10 + noise[0], "b": 12 + noise[1]}
    arms = [uc.Arm(name, curves.Flat()) for name in records]
    bandit = fed(records, Foresight("gaussian"), arms=arms, horizon=500)
    for case in [bandit.record("a", typo, provisional=True) for typo in typos]:
        if ending == "cancel":
            bandit.cancel(case.id)
        else:
            bandit.observe(case.id, 10, provisional=ending == "provisional")
    assert belief(bandit, "a").index == pytest.approx(10, abs=0.15)
    assert belief(bandit, "b").index == pytest.approx(12, abs=0.15)


def test_cancelled_cases_take_their_provisional_values_with_them():
    bandit = fed({"a": evenly(0.8, 64), "b": evenly(0.5, 64)}, horizon=1000)
    cases = [bandit.record("a", 0, provisional=True) for _ in range(200)]
    assert favourite(bandit) == "b"
    for case in cases:
        bandit.cancel(case.id)
    assert favourite(bandit) == "a"


@pytest.mark.parametrize("tiny", [1e-170, 5e-324])
def test_outcomes_too_small_to_square_stop_nothing(tiny):
    bandit = uc.Bandit(["a", "b"], Foresight("gaussian"), horizon=200, seed=1)
    play(bandit, lambda arm, experience: tiny * (1 + experience), 6)
    assert play(bandit, lambda arm, _: 1 + (arm == "b"), 100)[-20:] == ["b"] * 20


def test_without_a_horizon_a_rare_case_type_is_not_spent_on_second_looks():
    bandit, rare = uc.Bandit(range(10), case_types=["usual", "rare"], seed=1), []
    for step in range(6000):
        decision = bandit.decide(case_type="usual" if step % 100 else "rare")
        bandit.observe(decision.id, float(decision.arm == 3))
        if step % 100 == 0:
            rare.append(decision.arm)
    assert rare.count(3) > 0.8 * len(rare)


def test_case_types_share_experience_but_not_plateaus():
    kinds = [worlds.CaseType("x", (0.9, 0.3)), worlds.CaseType("y", (0.3, 0.9))]
    world = worlds.Rising([curves.Hyperbolic(half_life=5)] * 2, case_types=kinds)
    # Either arm alone would lose 0.6 on half of the cases.
    assert regrets(world, Foresight())[0] < 0.2 * 0.3 * 1000


def test_memory_is_small_and_ignores_the_horizon():
    def size(arms, horizon):
        state = state_of(uc.Bandit(range(arms), horizon=horizon))
        return sum(array.nbytes for array in arrays_in(state))

    assert size(2, 10) == size(2, 10**9) < 2 * 100_000
    assert size(200, 1000) < 200 * 15_000
