"""What the ledger keeps of a case: its features as given, and whether someone left."""

import math

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.live.driving import ARMS, play, state
from upcurve.policies import UCB, LinUCB

FEATURES = {"age": "number", "town": "category"}


def test_values_come_back_as_given(make):
    bandit = make(policy=LinUCB(), features=FEATURES)
    contexts = [{"age": 41, "town": "Zoë"}, {"town": 7, "age": np.float32(0.5)}, {"town": "7"}]
    for context in *contexts, {"age": math.nan, "town": None}, None:
        play(bandit, 1, context=context)
    history = bandit.history()
    assert history.age.fillna(-1).tolist() == [41, 0.5, -1, -1, -1]
    assert history.town.tolist() == ["Zoë", 7, "7", None, None]
    successor = make(policy=LinUCB(), features=FEATURES)
    successor.record_table(history)
    assert successor.history()[["age", "town"]].equals(history[["age", "town"]])
    assert successor.predict(contexts[0]).equals(bandit.predict(contexts[0]))


def test_a_bad_context_names_its_cause_and_changes_nothing(make):
    bandit = make(policy=LinUCB(), features=FEATURES)
    before = state(bandit)
    for context, cause in [
        ({"aeg": 41}, "unknown feature 'aeg'"),
        ({"age": "old"}, "'age' must be a finite number"),
        ({"age": math.inf}, "'age' must be a finite number"),
        ({"town": ["a"]}, "'town'"),
        ([41, "Leeds"], "must map|not 'Leeds'"),
    ]:
        with pytest.raises(uc.InputError, match=cause):
            bandit.decide(context=context)
    assert state(bandit) == before


def test_a_policy_that_ignores_features_says_so_and_the_next_one_can_use_them():
    with pytest.warns(UserWarning, match="UCB does not choose by features"):
        bandit = uc.Bandit(["A", "B"], UCB(), features=FEATURES)
    table = {"arm": list("ABAB") * 30, "town": list("xxyy") * 30, "outcome": [1, 0, 0, 1] * 30}
    bandit.record_table({**table, "age": [40] * 120})
    bandit.update(policy=LinUCB())
    assert [bandit.decide(context={"town": town}).arm for town in "xy"] == ["A", "B"]


def test_leaving_is_kept_until_it_is_taken_back(make):
    bandit = make()
    for id in "corrected", "estimated", "clicked", "mistaken":
        bandit.decide(id=id, segment="ann")
    bandit.observe("corrected", 0, left=True)
    bandit.observe("corrected", 1, replace=True)
    bandit.observe("estimated", 0, left=True, provisional=True)
    bandit.observe("estimated", 1)
    for left in None, True, None, False:
        bandit.observe("clicked", 1, left=left)
    bandit.observe("mistaken", 1, left=True)
    bandit.observe("mistaken", 1, left=False, replace=True)
    assert bandit.history()["left"].tolist() == [True, True, True, False]
    assert bandit.summary()["outcomes"].sum() == 4


def test_the_columns_of_an_array_context_are_matched_by_name(make):
    bandit = make(policy=LinUCB())
    frame = pd.DataFrame({"price": [1.0, 2, 3], "size": [9.0, 1, 4]}, index=ARMS)
    play(bandit, 6, context=frame)
    assert bandit.predict(frame[["size", "price"]]).equals(bandit.predict(frame))


def test_the_same_features_for_every_arm_get_a_warning(make):
    with pytest.warns(UserWarning, match="features=") as caught:
        make(policy=LinUCB()).decide(context=[[1.0, 2.0]] * 3)
    assert caught[0].filename == __file__


def test_a_cancelled_first_decision_does_not_fix_the_width(make):
    bandit = make(policy=LinUCB())
    bandit.cancel(bandit.decide(context=[[1], [2], [3]]).id)
    play(bandit, 2, context=[[1, 0], [2, 0], [3, 1]])
    with pytest.raises(uc.InputError, match="1 features, but earlier ones had 2"):
        bandit.decide(context=[[1], [2], [3]])
