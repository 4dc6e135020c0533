"""Many segments under a memory bound."""

import gc
import tracemalloc
from datetime import timedelta

import pytest

import upcurve as uc
from tests.live.driving import ARMS, play, play_at_once, view
from upcurve.policies import Policy, Thompson

pytestmark = pytest.mark.usefixtures("seeded_ids")


def test_dropping_segments_from_memory_changes_no_choice(make):
    runs = []
    for cache_bytes in 0, 10**8:
        bandit = make(policy=Thompson(), cache_bytes=cache_bytes)
        burst = [bandit.decide(segment=number % 5) for number in range(30)]
        for decision in burst[::2]:
            bandit.observe(decision.id, 1)
        assert bandit.expire(timedelta(0), 0) == 15
        runs.append([play(bandit, 2, segment=number % 5) for number in range(15)])
        assert len(bandit._ledger.learners.by_key) == (5 if cache_bytes else 1)
    assert runs[0] == runs[1]


def test_the_memory_in_use_keeps_to_the_bound(sqlite):
    bound = 300_000
    with uc.Bandit(ARMS, Thompson(), store=sqlite, cache_bytes=bound) as bandit:
        play_at_once(bandit, 2, segment="warm")
        tracemalloc.start()
        try:
            rows = {"arm": ["A"] * 150, "outcome": [1] * 150, "who": range(150)}
            bandit.record_table(rows, segment="who")
            gc.collect()
            held = tracemalloc.get_traced_memory()[0]
            bandit._ledger.learners.clear()
            gc.collect()
            freed = held - tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
        assert bound / 2 < freed < bound
        assert bandit.summary(segment=0).outcomes.tolist() == [1, 0, 0]


def test_looking_at_an_unknown_segment_does_not_create_it(make):
    bandit = make()
    assert bandit.summary(segment="nobody").decisions.sum() == 0
    assert bandit.probabilities(segment="nobody").tolist() == [1 / 3] * 3
    assert bandit.history(segment="nobody").empty
    assert view(bandit).names("segment", None, 1) == []


class FailsOnZero(Policy):
    def start(self, setting):
        return None

    @staticmethod
    def score(state, ask, scores, stream):
        scores[:] = 0

    @staticmethod
    def learn(state, case, outcome, provisional, weight):
        return 1 / outcome


def test_an_outcome_that_a_users_policy_fails_on_is_not_kept(make):
    bandit = make(policy=FailsOnZero(), cache_bytes=0)
    id = bandit.decide(segment="north").id
    bandit.decide(segment="south")
    with pytest.raises(ZeroDivisionError):
        bandit.observe(id, 0)
    assert bandit.summary(segment="north").pending.sum() == 1
