"""Several arms for one occasion."""

from collections import Counter

import pytest

import upcurve as uc
from tests.live.driving import ARMS, arms_of, state
from upcurve.policies import UCB, Uniform


def test_a_slate_is_best_first_and_each_case_has_its_own_outcome(make):
    bandit = make()
    bandit.record_table({"arm": ARMS * 50, "outcome": [0.5, 0, 1] * 50})
    slate = bandit.slate(3, id="page")
    assert slate == [("page:1", "C", 1), ("page:2", "A", 1), ("page:3", "B", 1)]
    assert bandit.slate(3, id="page") == slate
    bandit.observe("page:2", 1)
    rows = bandit.history().tail(3)[["slate", "position", "status"]].values.tolist()
    assert rows == [["page", 1, "pending"], ["page", 2, "final"], ["page", 3, "pending"]]
    assert bandit.erase(id="page") == 3


def test_each_probability_is_given_the_arms_before_it():
    bandit = uc.Bandit(["A", "B", "C", "D"], Uniform(), log_probabilities=True, seed=1)
    slates = [bandit.slate(2) for _ in range(2_400)]
    assert [it.probability for it in slates[0]] == pytest.approx([1 / 4, 1 / 3])
    counts = Counter(tuple(arms_of(slate)) for slate in slates)
    # Each of 12 ordered pairs comes 200 ± 13.5 times.
    assert len(counts) == 12
    assert 155 < min(counts.values()) <= max(counts.values()) < 245


def test_a_bad_slate_names_its_cause_and_changes_nothing(make):
    bandit = make()
    bandit.slate(2, id="page")
    bandit.decide(id="other:2")
    before = state(bandit)
    for size, question, cause in [
        (4, {}, "only 3 can take it"),
        (2, {"eligible": ["A"]}, "only 1 can take it"),
        (0, {}, "size|k must"),
        (3, {"id": "page"}, "'page'"),
        (2, {"id": "page", "segment": 7}, "segment"),
        (2, {"id": "other"}, "'other"),
    ]:
        with pytest.raises(uc.UpcurveError, match=cause):
            bandit.slate(size, **question)
    assert state(bandit) == before


def test_a_history_keeps_its_slates():
    bandit, successor = uc.Bandit(ARMS, UCB()), uc.Bandit(ARMS, UCB())
    bandit.observe(bandit.slate(2, id="page")[1].id, 0, left=True)
    successor.record_table(bandit.history())
    columns = ["id", "arm", "slate", "position", "left"]
    assert successor.history()[columns].equals(bandit.history()[columns])
