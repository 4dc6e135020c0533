"""Moving a case, why it went where it did, and who changed what."""

import enum
from datetime import timedelta

import numpy as np
import pytest

import upcurve as uc
from tests.live.driving import ARMS, play, state
from upcurve.policies import UCB, Foresight, LinUCB


def test_a_moved_case_keeps_its_id_and_its_place_and_takes_its_experience_along(make):
    bandit = make(features={"age": "number"}, policy=LinUCB())
    bandit.decide(id="first", eligible=["A", "B"], context={"age": 41}, at=0)
    bandit.decide(id="second", eligible=["C"])
    [was] = bandit.history()["arm"][:1]
    [other] = {"A", "B"} - {was}
    bandit.observe("first", 1, provisional=True)
    assert bandit.reassign("first", reason="=off sick") == ("first", other, 1)
    assert bandit.reassign("first", "C") == bandit.reassign("first", "C") == ("first", "C", None)
    assert bandit.decide(id="first").arm == "C"
    bandit.observe("first", 0)
    assert bandit.summary()[["experience", "outcomes"]].values.tolist() == [[0, 0], [0, 0], [2, 1]]
    first = bandit.history().iloc[0]
    assert (first["id"], first["age"], first["at"].timestamp()) == ("first", 41, 0)
    assert bandit.changes("first")[["what", "before", "after", "reason"]].values.tolist() == [
        ["outcome", None, 0, None],
        ["reassigned", other, "C", None],
        ["reassigned", was, other, "=off sick"],
        ["provisional", None, 1, None],
        ["decided", None, was, None],
    ]


def test_a_cancelled_case_does_not_go_back_to_an_arm_that_cannot_take_it(make):
    bandit = make()
    bandit.cancel(bandit.decide(id="order", eligible=["A"]).id)
    with pytest.raises(uc.ConflictError, match="reassign"):
        bandit.decide(id="order", eligible=["B"])
    assert bandit.reassign("order", eligible=["B"]).arm == "B"
    assert bandit.summary()["pending"].tolist() == [0, 1, 0]
    assert bandit.expire(timedelta(0), 0) == 1


def test_a_bad_move_names_its_cause_and_changes_nothing(make):
    bandit = make()
    [done], [gone] = play(bandit, 1), bandit.slate(1)
    bandit.observe(gone.id, 0, provisional=True, left=True)
    bandit.decide(id="open", eligible=["A"])
    page = bandit.slate(2, eligible=["A", "B"])
    bandit.retire_arm("C")
    before = state(bandit)
    for arguments, options, cause, field in [
        ([done.id], {}, "final outcome", "id"),
        ([gone.id], {}, "someone's last", "id"),
        (["nothing"], {}, "no decision", "id"),
        (["open"], {}, "no other arm", "eligible"),
        (["open", "Z"], {}, "unknown arm", "arm"),
        (["open", "C"], {}, "retired", "arm"),
        (["open", "B"], {"eligible": ["B"]}, "not both", "eligible"),
        (["open", "B"], {"reason": "x" * 2_001}, "2,000", "reason"),
        ([page[0].id, page[1].arm], {}, "must differ", "arm"),
    ]:
        with pytest.raises(uc.UpcurveError, match=cause) as refusal:
            bandit.reassign(*arguments, **options)
        assert refusal.value.field == field
    assert state(bandit) == before


def test_a_case_with_an_array_context_needs_it_again_to_move(make):
    bandit, twin, rows = make(policy=LinUCB()), make(policy=LinUCB()), [[1, 0], [0, 2], [3, 1]]
    bandit.decide(id="case", eligible=["A"], context=rows)
    with pytest.raises(uc.InputError, match="context"):
        bandit.reassign("case", "B")
    bandit.observe(bandit.reassign("case", "B", context=rows).id, 1)
    twin.record("B", 1, context=rows)
    assert bandit.predict(rows).equals(twin.predict(rows))


def test_an_explanation_stays_as_things_stood(make):
    bandit = make(floors=uc.Floors(each=0.1), caps=uc.Caps(arms={"B": 0.7}))
    for arm, outcome in ("A", 0), ("A", 1), ("B", 1), ("C", 0):
        last = bandit.record(arm, outcome)
    bandit.decide(id="case", eligible=["A", "B"])
    bandit.update(floors=None, caps=None)
    bandit.add_arm("D")
    bandit.erase(id=last.id)
    play(bandit, 10)
    assert bandit.explain("case").to_dict("list") == {
        "eligible": [True, True, False],
        "probability": [pytest.approx(0.3), pytest.approx(0.7), 0],
        "estimate": [0.5, 1, 0],
        "floor": [0.1] * 3,
        "cap": [1, 0.7, 1],
    }


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("features", [None, {"x": "number"}])
def test_foresights_score_is_taken_apart_in_the_outcomes_units(sign, features):
    rng, context = np.random.default_rng(1), features and {"x": 1}
    bandit = uc.Bandit(
        [uc.Arm("veteran", experience=5_000), "novice"],
        Foresight("gaussian"),
        lower_is_better=sign < 0,
        features=features,
        horizon=3_000,
        seed=1,
    )
    assert bandit.explain(bandit.decide().id)["doubt"].tolist() == [sign * np.inf] * 2
    for case in range(300):
        x = features and {"x": case % 2}
        bandit.record("veteran", rng.normal(100 + 20 * (case % 2) * bool(x), 2), context=x)
        if case % 10 == 0:
            level = 100 - sign * 30 * np.exp(-case / 400)
            bandit.record("novice", rng.normal(level + 20 * bool(x), 2), context=context)
    decision = bandit.decide(context=context)
    found, level = bandit.explain(decision.id), 120 if features else 100
    assert (sign * found["score"]).idxmax() == decision.arm
    assert found["estimate"].tolist() == pytest.approx([level, level - sign * 14.2], abs=3)
    assert abs(found["practice"]["veteran"]) < 1 < sign * found["practice"]["novice"]
    assert found["leaving"].tolist() == [0, 0]


def test_an_arm_that_drives_people_off_shows_what_that_costs():
    rng, bandit = np.random.default_rng(1), uc.Bandit(["calm", "pushy"], pool_segments=True, seed=1)
    for case in range(600):
        arm = ["calm", "pushy"][case % 2]
        left = arm == "pushy" and rng.random() < 0.3
        bandit.record(arm, rng.random() < 0.5, segment=case, left=left)
    cost = bandit.explain(bandit.decide(segment="new").id)["leaving"]
    assert cost["pushy"] < 5 * cost["calm"] < 0


def test_among_many_arms_the_chosen_one_is_explained():
    bandit = uc.Bandit(range(101), UCB(), floors=uc.Floors(each=0.001), seed=1)
    decision = bandit.decide()
    with pytest.warns(UserWarning, match="over 100 arms"):
        chances = bandit.explain(decision.id)["probability"]
    assert chances.dropna().to_dict() == {decision.arm: decision.probability}


def test_changes_lists_settings_and_arms_newest_first(make):
    bandit = make(floors=uc.Floors(each=0.1))
    assert bandit.changes().empty
    bandit.update(floors=uc.Floors(each=0.2), horizon=50)
    bandit.update(horizon=50)
    bandit.add_arm("D")
    bandit.retire_arm("A")
    bandit.update(policy=UCB(scale=3))
    found = bandit.changes()
    assert list(found) == ["at", "actor", "what", "before", "after", "reason"]
    assert found["at"].is_monotonic_decreasing
    assert found[["what", "before", "after"]].values.tolist() == [
        ["policy", {"kind": "UCB"}, {"kind": "UCB", "scale": 3}],
        ["arm retired", "A", None],
        ["arm added", None, "D"],
        ["horizon", None, 50],
        ["floors", {"each": 0.1}, {"each": 0.2}],
    ]


def test_readers_cover_every_case_unless_a_segment_is_named(make):
    bandit, outcomes = make(ARMS[:2]), np.arange(400) % 10 < [8, 3] * 200
    table = {"arm": ARMS[:2] * 200, "outcome": outcomes, "who": np.arange(400) // 4}
    bandit.record_table(table, segment="who")
    assert (bandit.summary()["decisions"].sum(), len(bandit.history())) == (400, 400)
    assert bandit.history(all_segments=False).empty
    beliefs = bandit.beliefs()
    assert beliefs["p_best_now"]["A"] > 0.99
    assert beliefs["current"].tolist() == pytest.approx([0.8, 0.2], abs=0.02)


def test_members_of_an_enum_are_their_values(make):
    class Team(str, enum.Enum):  # noqa: UP042
        NORTH, SOUTH = "north", "south"

    bandit = make(list(Team))
    bandit.decide(eligible=[Team.SOUTH], segment=Team.NORTH, id=Team.SOUTH)
    bandit.record_table({"arm": [Team.NORTH], "outcome": [1], "who": [Team.SOUTH]}, segment="who")
    assert bandit.history()[["arm", "segment"]].to_csv(index=False, header=False).split() == [
        "south,north",
        "north,south",
    ]
    assert (bandit.arms, bandit.history()["id"][0]) == (["north", "south"], "south")
