"""Tables that are matched to places. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import upcurve as uc
from tests.live.driving import state
from upcurve._engine.matching import Places, match
from upcurve.policies import UCB, EpsilonGreedy, Foresight, Thompson

MINUTES = {"A": {"easy": 10, "hard": 12}, "B": {"easy": 11, "hard": 30}}


def rows(count, **columns):
    return {"id": [f"r{row}" for row in range(count)], **columns}


def taught(make, policy=None, **settings):
    """A is the best, then B, then C."""
    bandit = make(policy=policy, **settings)
    outcomes = np.arange(300) % 10 < np.repeat([9, 5, 1], 100)
    bandit.record_table({"arm": np.repeat(list("ABC"), 100), "outcome": outcomes * 1})
    return bandit


@pytest.mark.parametrize(("count", "spare", "least"), [(60, 1, 0), (60, 2, 7), (2000, 1.5, 150)])
def test_the_matching_is_the_best_or_within_a_hair_of_it(count, spare, least):
    rng = np.random.default_rng(1)
    scores, eligible = rng.normal(size=(count, 6)) + np.arange(6), rng.random((count, 6)) < 0.8
    eligible[:, 3] |= ~eligible.any(axis=1)
    places = Places(np.full(6, least), np.full(6, round(spare * count / 6)))
    chosen = match(scores, eligible, places, rng)
    assert eligible[np.arange(count), chosen].all()
    assert least <= np.bincount(chosen, minlength=6).min()
    assert np.bincount(chosen).max() <= places.most[0]
    # A transport problem, whose optimum is in whole numbers without being asked to be.
    of_row = sparse.kron(sparse.eye(count), np.ones((1, 6)))
    of_arm = sparse.kron(np.ones((1, count)), sparse.eye(6))
    limits = [(of_row, 1, 1), (of_arm, least, places.most[0])]
    bounds = optimize.Bounds(0, eligible.ravel())
    best = -optimize.milp(-scores.ravel(), constraints=limits, bounds=bounds).fun / count
    found = scores[np.arange(count), chosen].mean()
    assert found == pytest.approx(best, abs=1e-6 if count < 500 else 0.0005)


def test_the_arm_that_is_best_at_all_takes_what_others_do_worst(make):
    features = {"topic": "category"}
    bandit = make(list("AB"), Foresight("exponential"), features=features, lower_is_better=True)
    rng = np.random.default_rng(2)
    arm, topic = rng.choice(list("AB"), 400), rng.choice(["easy", "hard"], 400)
    means = [MINUTES[who][what] for who, what in zip(arm, topic, strict=True)]
    bandit.record_table({"arm": arm, "topic": topic, "outcome": means * rng.gamma(9, 1 / 9, 400)})
    table = rows(6, topic=["easy"] * 3 + ["hard"] * 3)
    made = bandit.decide_table(table, id="id", capacity={"A": 3, "B": 3})
    assert made["arm"].tolist() == list("BBBAAA")
    assert made["probability"].isna().all()
    assert bandit.decide_table(table, id="id", capacity={"A": 3, "B": 3}).equals(made)
    assert bandit.explain("r0")["estimate"].tolist() == pytest.approx([10, 11], rel=0.1)


def test_rows_that_were_decided_before_use_up_places(make):
    bandit = taught(make)
    bandit.decide_table(rows(2), id="id", capacity={"A": 2})
    made = bandit.decide_table(rows(4), id="id", capacity={"A": 3, "B": 9})
    assert sorted(made["arm"]) == list("AAAB")


@pytest.mark.parametrize("policy", [UCB(), Thompson(), EpsilonGreedy()], ids=repr)
def test_floors_and_caps_hold_over_the_batch(make, policy):
    bandit = taught(make, policy, floors=uc.Floors(each=0.2), caps=uc.Caps(arms={"A": 0.5}))
    counts = bandit.decide_table(rows(100), capacity=dict.fromkeys("ABC", 100))[
        "arm"
    ].value_counts()
    assert counts["A"] == 50
    assert min(counts["B"], counts["C"]) >= 20


@pytest.mark.parametrize("seed", range(6))
def test_caps_give_way_only_as_far_as_the_rows_need(make, seed):
    bandit = taught(make, UCB(), caps=uc.Caps(each=0.4), seed=seed)
    table, capacity = rows(5, who=["A", "A", "A", "", ""]), dict.fromkeys("ABC", 5)
    made = bandit.decide_table(table, eligible_column="who", capacity=capacity)
    assert made["arm"].tolist() == list("AAABB")
    assert set(bandit.decide_table(rows(4), capacity={"C": 4})["arm"]) == {"C"}


def test_a_cancelled_row_is_not_given_back_to_an_arm_with_no_places(make):
    bandit = taught(make)
    bandit.decide_table(rows(1), id="id", capacity={"A": 1})
    bandit.cancel("r0")
    with pytest.raises(uc.ConflictError, match="use reassign"):
        bandit.decide_table(rows(2), id="id", capacity={"B": 2})


def test_a_control_that_could_not_take_every_row_proves_no_gain(make):
    bandit = taught(make, holdout=0.2, control="C")
    with pytest.raises(uc.InputError, match="the control 'C' has 10 places for 30 rows"):
        bandit.decide_table(rows(30), capacity=dict.fromkeys("ABC", 10))
    assert len(bandit.decide_table(rows(30), capacity={"A": 10, "C": 30})) == 30


def test_a_floor_holds_on_average_in_small_batches():
    bandit = uc.Bandit(list("AB"), UCB(), floors=uc.Floors(each=0.1), seed=1)
    bandit.record_table({"arm": list("AB") * 2000, "outcome": [1, 0] * 2000})
    made = [bandit.decide_table(rows(3), capacity={"A": 3, "B": 3}) for _ in range(300)]
    assert (pd.concat(made)["arm"] == "B").mean() == pytest.approx(0.1, abs=0.025)


def test_an_untried_arm_gets_a_case(make):
    bandit = taught(make)
    bandit.add_arm("new")
    assert "new" in set(bandit.decide_table(rows(2), capacity={"A": 2, "new": 2})["arm"])


@pytest.mark.parametrize("capacity", [None, {"A": 9, "B": 9, "C": 9}])
def test_each_row_keeps_to_its_own_arms(make, capacity):
    table = rows(6, who=["b, C", ["C"], "C;B", None, '["C"]', "B|A"])
    made = taught(make).decide_table(table, eligible_column="who", capacity=capacity)
    assert made["arm"].tolist() == list("BCBACA")


def test_a_holdout_gets_places_at_random_and_not_the_worst():
    bandit = uc.Bandit(list("AB"), UCB(), holdout=0.2, seed=1)
    bandit.record_table({"arm": list("AB") * 200, "outcome": [1, 0] * 200})
    bandit.decide_table(rows(2000), capacity={"A": 1500, "B": 1500})
    cases = bandit.history().iloc[400:]
    shares = (cases["arm"] == "A").groupby(cases["holdout"]).mean()
    assert cases["holdout"].mean() == pytest.approx(0.2, abs=0.03)
    assert shares[True] == pytest.approx(0.5, abs=0.06)
    assert (cases["arm"] == "A").sum() == 1500


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"capacity": {"A": 1, "B": 2}}, "4 rows to decide and only 3 places"),
        ({"capacity": {"A": 4, "Z": 1}}, "unknown arm 'Z'"),
        ({"capacity": {"A": -1}}, "the capacity of 'A'"),
        ({"capacity": {"A": 4.5}}, "the capacity of 'A'"),
        ({"capacity": 4}, "must map arms"),
        (
            {"capacity": {"A": 1, "B": 1, "C": 9}, "eligible_column": "who"},
            r"3 rows \(0, 1, 3\) can go only to 'A', 'B', and there are 2 places",
        ),
        ({"eligible_column": "typo"}, "row 1, column 'typo': unknown arm 'Q'"),
    ],
)
def test_bad_input_changes_nothing(make, asked, message):
    bandit = taught(make)
    before, table = state(bandit), rows(4, who=["A", "A,B", "C", "B"], typo=["A", "A,Q", "C", "B"])
    with pytest.raises(uc.InputError, match=message):
        bandit.decide_table(table, **asked)
    assert state(bandit) == before


def test_on_the_command_line(command, sqlite, tmp_path):
    (file := tmp_path / "rows.csv").write_text('id,who\n1,\n2,"A, B"\n3,B\n4,\n')
    assert not command("init", "--store", sqlite, "--arm", "A", "--arm", "B", "--policy", "UCB")[0]
    options = "--capacity", "B=1", "--capacity", 3, "--eligible-column", "who", "--id", "id"
    out = command("decide-table", file, "--store", sqlite, *options)[1]
    assert out.split()[1:] == ["1,A,", "2,A,", "3,B,", "4,A,"]
