"""Foresight with a segment for each synthetic customer: pooling, tastes, priors and leaving."""

import numpy as np
import pytest

import upcurve as uc
from tests.foresight.driving import favourite
from upcurve.policies import Foresight

AVERAGE = [
    {"arm": arm, "experience": [0, 3, 8, 14], "mean": [mean] * 4, "cases": [50] * 4}
    for arm, mean in (("a", 0.5), ("b", 0.35))
]


def serve(bandit, react, people, rounds):
    """`react(person, arm, exposures)` gives an outcome and whether they left. Returns the total."""
    total = 0.0
    for person in range(people):
        seen = {}
        for _ in range(rounds):
            decision = bandit.decide(segment=person)
            outcome, left = react(person, decision.arm, seen.get(decision.arm, 0))
            bandit.observe(decision.id, float(outcome), left=bool(left))
            seen[decision.arm], total = seen.get(decision.arm, 0) + 1, total + outcome
            if left:
                break
    return total


@pytest.mark.parametrize("pooled", [False, True])
def test_a_customers_own_outcomes_overrule_a_prior(pooled):
    def rate(policy):
        rng = np.random.default_rng(1)

        def react(person, arm, _):
            return rng.random() < (0.8 if (person % 5 < 3) == (arm == "a") else 0.05), False

        bandit = uc.Bandit(["a", "b"], policy, horizon=15, pool_segments=pooled, seed=1)
        return serve(bandit, react, 200, 15) / 3000

    assert rate(Foresight(prior=AVERAGE)) > max(rate(Foresight()) - 0.015, 0.7)


def test_a_new_customer_starts_from_what_the_others_showed():
    rng, bandit = np.random.default_rng(1), uc.Bandit(list("abc"), horizon=3, pool_segments=True)
    serve(bandit, lambda _, arm, __: (rng.random() < (0.6 if arm == "b" else 0.2), False), 200, 3)
    assert favourite(bandit, segment="new") == "b"


def test_liking_one_arm_speaks_for_the_arm_that_goes_with_it():
    rng, bandit = np.random.default_rng(1), uc.Bandit(list("abcd"), horizon=9, pool_segments=True)
    for person in range(600):
        liked = "ab" if rng.random() < 0.5 else "cd"
        for arm in rng.permutation(list("abcdabcd")).tolist():
            bandit.record(arm, rng.random() < (0.8 if arm in liked else 0.2), segment=person)
    for _ in range(3):
        bandit.record("a", 1, segment="new")
    current = bandit.beliefs(segment="new")["current"]
    assert current["b"] > 0.6 > 0.45 > max(current["c"], current["d"])


def test_a_message_that_wears_out_is_rested():
    rng, bandit = np.random.default_rng(1), uc.Bandit(list("abc"), horizon=6, pool_segments=True)

    def react(_, arm, exposures):
        return rng.random() < (0.7 if arm == "a" else 0.5) * (1, 1, 0.2)[min(exposures, 2)], False

    serve(bandit, react, 400, 6)
    assert favourite(bandit, segment="new") == "a"
    for outcome in (1, 0):
        bandit.record("a", outcome, segment="new")
    assert favourite(bandit, segment="new") != "a"


def test_a_pushy_arm_is_kept_for_when_nothing_is_left_to_lose():
    rng = np.random.default_rng(1)
    bandit = uc.Bandit(["pushy", "gentle"], horizon=10, pool_segments=True, seed=1)

    def react(_, arm, __):
        bought = rng.random() < (0.5 if arm == "pushy" else 0.35)
        return bought, not bought and rng.random() < (0.5 if arm == "pushy" else 0.01)

    serve(bandit, react, 600, 10)
    assert favourite(bandit, segment="new") == "gentle"
    for outcome in (1, 0, 0) * 3:
        bandit.record("gentle", outcome, segment="new")
    assert favourite(bandit, segment="new") == "pushy"


def test_leaving_that_is_corrected_is_no_longer_held_against_an_arm():
    rng, leavers = np.random.default_rng(1), []
    bandit = uc.Bandit(["a", "b"], horizon=10, pool_segments=True, seed=1)
    for person in range(1200):
        arm = "ab"[person % 2]
        bought = float(rng.random() < (0.5 if arm == "a" else 0.35))
        case = bandit.record(arm, bought, segment=person, provisional=True)
        left = rng.random() < (0.3 if arm == "a" else 0.02)
        bandit.observe(case.id, bought, left=bool(left))
        leavers += [(case.id, bought)] * bool(left and arm == "a")
    assert favourite(bandit, segment="new") == "b"
    for id, bought in leavers:
        bandit.observe(id, bought, left=False, replace=True)
    assert favourite(bandit, segment="new") == "a"


@pytest.mark.parametrize("name", ["customers", "customers-pushy"])
def test_most_of_what_there_is_to_gain_is_gained(name):
    study = uc.study(name)
    chosen = {label: study.policies[label] for label in ("Foresight", "Uniform")}
    ours, random = study.run(policies=chosen, trials=2, seed=1, workers=1).final_regret.mean()
    assert ours < 0.5 * random


@pytest.mark.parametrize(("arms", "segments"), [(10, 7), (30, 2), (30, 7)])
def test_a_few_segments_with_many_cases_each_keep_sound_tastes(arms, segments):
    """Their tastes are so well known that a covariance slightly out of bounds would blow up."""
    bandit = uc.Bandit(range(arms), pool_segments=True, seed=1)
    for case in range(8000):
        bandit.observe(bandit.decide(segment=case % segments).id, case % 3 == 0)
    for segment in range(segments):
        most_used = bandit.summary(segment=segment)["decisions"].idxmax()
        current = bandit.beliefs(segment=segment)["current"][most_used]
        assert current == pytest.approx(1 / 3, abs=0.05)


@pytest.mark.parametrize("pooled", [False, True])
def test_leaving_costs_nothing_where_segments_always_come_back(pooled):
    rng, bandit = np.random.default_rng(1), uc.Bandit(["a", "b"], pool_segments=pooled, seed=1)
    for case in range(6000):
        id, arm, _ = bandit.decide(segment=case % 3)
        rate, leaving = {"a": (0.6, 0.08), "b": (0.3, 0.02)}[arm]
        bandit.observe(id, rng.random() < rate, left=bool(rng.random() < leaving))
    assert bandit.summary(all_segments=True)["share"]["a"] > 0.8
