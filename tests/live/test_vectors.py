"""Features that are lists of numbers."""

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.live.driving import state
from upcurve.policies import Foresight, LinUCB

KINDS = {"text": "vector", "age": "number"}


@pytest.mark.parametrize("policy", [Foresight(), LinUCB()], ids=repr)
def test_a_vector_is_kept_exactly_and_learned_from(make, policy):
    bandit, rng = make(["A", "B"], policy, features=KINDS), np.random.default_rng(1)
    bandit.observe(bandit.decide(context={"age": 3}).id, 1)
    vectors, arm = rng.normal(size=(300, 3)), rng.integers(2, size=300)
    outcomes = (vectors[:, 2] > 0) == arm
    table = {"arm": np.array(["A", "B"])[arm], "text": list(vectors), "age": 0 * arm}
    bandit.record_table(table | {"outcome": outcomes})
    assert bandit.history()["text"].tolist() == [None, *vectors.tolist()]
    for each in bandit.copy(), bandit:
        assert [each.decide(context={"text": (0, 0, it)}).arm for it in (-2, 2)] == ["A", "B"]
    assert bandit.reassign(bandit.history()["id"].iloc[-1]).arm == "A"


def test_vectors_come_back_from_an_export_and_from_parquet(command, sqlite, tmp_path):
    command("init", "--store", sqlite, "--arm", "A", "--feature", "text=vector")
    command("decide", "--store", sqlite, "--feature", "text=[0.1, -2e-9, 3]")
    command("export", "--store", sqlite, "--output", tmp_path / "cases.csv")
    bandit = uc.Bandit(["A"], features={"text": "vector"})
    bandit.record_table(tmp_path / "cases.csv")
    pd.DataFrame({"text": [[1.5, 2, 3], None]}).to_parquet(tmp_path / "rows.parquet")
    bandit.decide_table(tmp_path / "rows.parquet")
    assert bandit.history()["text"].tolist() == [[0.1, -2e-9, 3], [1.5, 2, 3], None]


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ([1, 2, 3], "has 3 numbers, but earlier ones had 2"),
        ([1, np.inf], "has inf at index 1"),
        ([np.nan, 1], "has nan at index 0"),
        (np.zeros(4097), "1 to 4,096 numbers, but has 4,097"),
        ([[1, 2]], "must be a list"),
        (["1", "2"], "must be a list"),
        (5, "must be a list"),
    ],
)
def test_a_bad_vector_changes_nothing(make, vector, message):
    bandit = make(policy=Foresight(), features={"text": "vector"})
    bandit.slate(2, context={"text": [1, 2]})
    before = state(bandit)
    for call in (
        lambda: bandit.decide(context={"text": vector}),
        lambda: bandit.record("A", 1, context={"text": vector}),
        lambda: bandit.decide_table({"text": [[0, 1], vector]}),
    ):
        with pytest.raises(uc.InputError, match=message):
            call()
    assert state(bandit) == before


def test_a_refused_first_vector_sets_no_length(make):
    bandit = make(policy=Foresight(), features={"text": "vector"})
    with pytest.raises(uc.InputError, match="unknown arm"):
        bandit.decide(context={"text": [1, 2, 3]}, eligible=["Z"])
    bandit.probabilities(context={"text": [1, 2, 3]})
    assert bandit.decide(context={"text": [1, 2]})
