"""What `Bandit` promises, in memory and on each database."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.live.driving import ARMS, arms_of, at_once, play, play_as_told, play_at_once, state
from upcurve import ConflictError, InputError, UnknownDecisionError, UpcurveError
from upcurve.policies import HRUCB, UCB, LinUCB, Thompson

LONG_AGO = datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)


def standing(bandit, id):
    row = bandit.history(all_segments=True).set_index("id").loc[id]
    return row.status, None if math.isnan(row.outcome) else row.outcome


def test_experience_advances_at_the_decision(make):
    bandit = make(["A", uc.Arm("B", experience=12)])
    first, _ = [bandit.decide(eligible=["B"]) for _ in range(2)]
    bandit.observe(first.id, 1)
    row = bandit.summary().loc["B"]
    assert row[["decisions", "outcomes", "pending", "experience"]].tolist() == [2, 1, 1, 14]
    assert bandit.history().experience.tolist() == [12, 13]


def test_a_repeated_id_returns_the_first_decision(make):
    bandit = make()
    first = bandit.decide(id="order 1")
    play(bandit, 3)
    before = state(bandit)
    assert bandit.decide(id="order 1") == first
    assert state(bandit) == before


def test_a_made_up_id_avoids_a_given_one(make):
    taken = play(make(), 2)[1].id
    bandit = make()
    assert bandit.decide(id=taken).id != bandit.decide().id
    assert len(bandit.history()) == 2


def test_an_outcome_counts_once_and_changes_only_on_request(make):
    bandit = make(["A"])
    id = bandit.decide().id
    bandit.observe(id, 1)
    bandit.observe(id, 1.0)
    with pytest.raises(ConflictError, match=r"already has the outcome 1, not 0.*replace"):
        bandit.observe(id, 0)
    assert bandit.summary().loc["A", ["outcomes", "mean"]].tolist() == [1, 1]
    bandit.observe(id, 0.25, replace=True)
    assert bandit.summary().loc["A", ["outcomes", "mean"]].tolist() == [1, 0.25]


def test_a_provisional_value_gives_way_to_the_final_one(make):
    bandit = make(["A"])
    id = bandit.decide().id
    bandit.observe(id, 0.25, provisional=True)
    bandit.observe(id, 0.75, provisional=True)
    assert standing(bandit, id) == ("provisional", 0.75)
    assert bandit.summary().loc["A", ["outcomes", "pending", "provisional"]].tolist() == [0, 1, 1]
    bandit.observe(id, 1)
    bandit.observe(id, 0.5, provisional=True)
    assert standing(bandit, id) == ("final", 1)


def test_outcomes_in_reverse_order_give_the_same_state(make):
    seen = []
    for direction in 1, -1:
        bandit = make()
        cases = [(bandit.decide().id, number / 8) for number in range(9)]
        for id, outcome in cases[::direction]:
            bandit.observe(id, outcome)
        seen.append((bandit.summary().to_csv(), arms_of(play_as_told(bandit, 5))))
    assert seen[0] == seen[1]


def test_a_cancelled_decision_gives_back_its_experience(make):
    bandit = make(["A"])
    gone, done = bandit.decide().id, bandit.decide().id
    bandit.observe(gone, 1, provisional=True)
    bandit.observe(done, 0)
    bandit.cancel(gone)
    bandit.cancel(gone)
    row = bandit.summary().loc["A"]
    assert row[["decisions", "provisional", "experience", "mean"]].tolist() == [1, 0, 1, 0]
    with pytest.raises(ConflictError, match="was cancelled"):
        bandit.observe(gone, 1)
    with pytest.raises(ConflictError, match="its case happened"):
        bandit.cancel(done)


def test_expire_closes_old_cases_and_a_late_outcome_replaces_it(make):
    bandit = make(["A"])
    for id in "silent", "late", "clicked", "guessed", "cancelled":
        bandit.decide(id=id, at=LONG_AGO)
    bandit.decide(id="new", at=datetime.now(UTC) - timedelta(days=1))
    bandit.decide(id="elsewhere", at=LONG_AGO.isoformat(), segment="north")
    bandit.observe("clicked", 1)
    bandit.observe("guessed", 0.5, provisional=True)
    bandit.cancel("cancelled")
    assert bandit.expire(older_than=timedelta(days=7), outcome=0) == 4
    assert bandit.expire(older_than=timedelta(days=7), outcome=0) == 0
    bandit.observe("late", 1)
    statuses = ["expired", "final", "final", "expired", "cancelled", "pending", "expired"]
    assert bandit.history(all_segments=True).status.tolist() == statuses
    assert bandit.summary().loc["A", ["outcomes", "mean"]].tolist() == [5, 0.4]
    assert bandit.expire(timedelta(hours=1), 0) == 1
    assert bandit.history()["at"][0] == LONG_AGO


def test_a_recorded_case_counts_but_has_no_probability(make):
    bandit = make()
    for _ in range(2):
        assert bandit.record("B", 1, id="old") == ("old", "B", None)
    assert bandit.summary().outcomes.tolist() == [0, 1, 0]
    assert bandit.history().recorded.tolist() == [True]
    assert bandit.history().probability.isna().all()
    with pytest.raises(ConflictError, match="another arm"):
        bandit.record("A", 1, id="old")


def test_an_arm_without_history_and_a_neglected_one_are_tried(make):
    bandit = make(["A", "B"])
    bandit.record("A", 1)
    assert bandit.probabilities()["B"] == 1
    bandit.record("B", 0)
    assert bandit.probabilities()["B"] == 0
    # With 7 cases, B's index √(2 log 8) = 2.04 passes A's 1 + √(2 log 8 / 6) = 1.83.
    bandit.record_table({"arm": ["A"] * 5, "outcome": [1] * 5})
    assert bandit.decide().arm == "B"


def test_the_seed_decides_the_draws_also_after_an_arm_is_added(make):
    runs = []
    for seed in 1, 1, 2:
        bandit = make(policy=Thompson(), seed=seed)
        before = arms_of(bandit.decide() for _ in range(15))
        bandit.add_arm("D")
        runs.append((before, arms_of(bandit.decide() for _ in range(15))))
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[2][0]
    assert runs[0][1] != runs[2][1]


def test_a_new_arm_wipes_nothing(make):
    bandit = make(["A", "B"])
    play_at_once(bandit, 100)
    before = bandit.summary()
    bandit.add_arm("C")
    pd.testing.assert_frame_equal(bandit.summary().loc[["A", "B"]], before)
    assert bandit.decide().arm == "C"


def test_a_retired_arm_leaves_the_others_their_history_and_floors(make):
    bandit = make(floors=uc.Floors(arms={"B": 0.25}))
    bandit.record_table({"arm": ["B", "C"] * 4, "outcome": [0, 1] * 4})
    late = bandit.decide(eligible=["A"])
    bandit.retire_arm("A")
    bandit.observe(late.id, 1)
    assert bandit.arms == ["B", "C"]
    assert bandit.probabilities().tolist() == [0, 0.25, 0.75]
    assert bandit.summary().outcomes.tolist() == [1, 4, 4]
    assert "A" not in arms_of(play_at_once(bandit, 20))
    bandit.add_arm("A")
    assert bandit.arms == ARMS
    assert bandit.summary().outcomes["A"] == 1


def test_floors_are_exact_and_checked_when_an_arm_is_added(make):
    bandit = make(floors=uc.Floors(each=0.2))
    bandit.record_table({"arm": ARMS * 5, "outcome": [1, 0, 0] * 5})
    assert bandit.probabilities().tolist() == pytest.approx([0.6, 0.2, 0.2])
    decision = bandit.decide()
    assert decision.probability == pytest.approx(0.6 if decision.arm == "A" else 0.2)
    assert bandit.history().least_probability.iloc[-1] == pytest.approx(0.2)
    full = make(range(7), floors=uc.Floors(each=1 / 7))
    with pytest.raises(InputError, match="with 8 arms the floors"):
        full.add_arm(7)
    assert full.probabilities().tolist() == pytest.approx([1 / 7] * 7)


def test_ties_share_the_probability(make):
    bandit = make()
    assert [bandit.decide().probability for _ in ARMS] == [1 / 3, 1 / 2, 1]
    assert bandit.history().least_probability.tolist() == [1 / 3, 0, 0]


def test_a_sampling_policys_probability_is_estimated_without_changing_its_choice(make):
    logged, unlogged = (make(["A", "B"], Thompson(), log_probabilities=on) for on in (1, 0))
    first, second = [], []
    for bandit, decisions in (logged, first), (unlogged, second):
        bandit.record("A", 1)
        decisions += [bandit.decide() for _ in range(40)]
    assert arms_of(first) == arms_of(second)
    assert {decision.probability for decision in second} == {None}
    # Beta(2, 1) beats Beta(1, 1) two times in three.
    of_a = [it.probability if it.arm == "A" else 1 - it.probability for it in first]
    assert np.mean(of_a) == pytest.approx(2 / 3, abs=0.02)


def test_segments_and_case_types_keep_their_own_records(make):
    bandit = make(["A", "B"], case_types=["easy", 2])
    for segment, good, bad in (7, "A", "B"), ("7", "B", "A"):
        for case_type, best, worst in ("easy", good, bad), (2, bad, good):
            bandit.record(best, 1, segment=segment, case_type=case_type)
            bandit.record(worst, 0, segment=segment, case_type=case_type)
    chosen = [bandit.decide(segment=s, case_type=t).arm for s in (7, "7") for t in ("easy", 2)]
    assert chosen == ["A", "B", "B", "A"]
    assert bandit.summary(all_segments=False).decisions.sum() == 0
    assert bandit.history(segment=7).case_type.tolist() == ["easy", "easy", 2, 2, "easy", 2]


def test_contexts_are_learned_and_predicted(make):
    bandit = make(["A", "B"], LinUCB(standardise=False, width=0))
    bandit.record("A", 4, context=[1, 0])
    context = np.array([[0.0, 1], [0, 1]])
    decision = bandit.decide(context=context)
    context[:] = 99  # The caller's array is not kept.
    bandit.observe(decision.id, -2)
    # With ridge 1, each weight is half its one outcome.
    assert bandit.predict({"B": [0, 1], "A": [2, 0]})["mean"].tolist() == pytest.approx([4, -1])
    before = state(bandit)
    for bad, cause in [
        (None, "needs a context"),
        ([[1, 2], [3]], "ragged"),
        (np.array([[1, math.nan], [0, 0]]), "row 0, column 1"),
        (np.ones((2, 3)), "3 features, but earlier ones had 2"),
        (np.ones((3, 2)), "3 rows"),
        ({"A": [1, 2]}, "no features for 'B'"),
    ]:
        with pytest.raises(InputError, match=cause):
            bandit.decide(context=bad)
    assert state(bandit) == before
    assert bandit.decide(context=np.zeros((2, 2), np.float32)).probability == 0.5


def test_a_persons_threshold_carries_over(make):
    bandit, context = make(["A", "B"], HRUCB()), np.eye(2)
    bandit.decide(context=context, person="ann", threshold=-1)
    bandit.decide(context=context, person="ann")
    with pytest.raises(InputError, match="needs a threshold"):
        bandit.decide(context=context, person="bob")
    assert bandit.history()[["person", "threshold"]].values.tolist() == [["ann", -1]] * 2


def test_a_bad_call_names_its_cause_and_changes_nothing(make):
    bandit, twin = make(policy=Thompson()), make(policy=Thompson())
    id = bandit.decide().id
    twin.decide()
    before = state(bandit)
    for outcome in math.nan, math.inf, "1", None, [1], 10**400, pd.NA:
        with pytest.raises(InputError, match="finite number"):
            bandit.observe(id, outcome)
    for call, cause in [
        (lambda: bandit.observe(id, 2), "from 0 to 1, not 2"),
        (lambda: bandit.record("A", -1), "from 0 to 1, not -1"),
        (lambda: bandit.record("Z", 1), "unknown arm 'Z'"),
        (lambda: bandit.observe(None, 1), "a decision's id"),
        (lambda: bandit.decide(id="a\0b"), "without NUL"),
        (lambda: bandit.decide(id="x" * 257), "1 to 256 characters"),
        (lambda: bandit.decide(id="x "), "end with a space"),
        (lambda: bandit.decide(eligible=[]), "eligible is empty"),
        (lambda: bandit.decide(eligible="A"), "must be a list"),
        (lambda: bandit.decide(segment=1.5), "segment must be"),
        (lambda: bandit.decide(case_type="easy"), "no case types"),
        (lambda: bandit.decide(context=np.eye(3)), "cannot use a context"),
        (lambda: bandit.decide(threshold=1), "cannot use a threshold"),
        (lambda: bandit.decide(person="ann"), "cannot use person"),
        (lambda: bandit.decide(at="yesterday"), "ISO 8601"),
        (lambda: bandit.expire(7, 0), "timedelta"),
        (lambda: bandit.expire(timedelta(0), 2), "from 0 to 1"),
        (lambda: bandit.add_arm("A"), "duplicate arm"),
        (lambda: bandit.retire_arm("Z"), "unknown arm"),
        (lambda: bandit.predict(None), "cannot predict|context is missing"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    for call in lambda: bandit.observe("nobody", 1), lambda: bandit.cancel("nobody"):
        with pytest.raises(UnknownDecisionError, match="'nobody'"):
            call()
    bandit.probabilities()
    assert state(bandit) == before
    assert play_as_told(bandit, 5) == play_as_told(twin, 5)


def test_the_family_decides_which_outcomes_are_taken(make):
    for family, outcome in [
        ("exponential", 0),
        ("gaussian", Decimal("-2.5")),
        ("poisson", np.int32(3)),
        ("bernoulli", np.True_),
    ]:
        bandit = make(["A"], Thompson(family))
        bandit.observe(bandit.decide().id, outcome)
        assert bandit.summary()["mean"]["A"] == float(outcome)


def test_threads_lose_and_double_nothing(make):
    bandit = make()
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: play(bandit, 10), range(4)))
        shared = set(pool.map(lambda _: bandit.decide(id="shared", segment="x"), range(4)))
    decisions = [decision for run in runs for decision in run]
    assert len({decision.id for decision in decisions}) == 40
    assert bandit.summary().outcomes.to_dict() == Counter(arms_of(decisions))
    assert len(shared) == len(bandit.history(segment="x")) == 1


def test_an_interrupted_batch_is_undone(make):
    bandit, twin = make(), make()
    pending, _ = bandit.decide().id, twin.decide()
    before = state(bandit)

    def interrupted():
        bandit.observe(pending, 1)
        play(bandit, 3)
        bandit.add_arm("D")
        play(bandit, 3, segment="north")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        at_once(bandit, interrupted)
    assert state(bandit) == before
    assert play_as_told(bandit, 5) == play_as_told(twin, 5)


def test_a_closed_bandit_takes_no_changes(make):
    with make() as bandit:
        id = bandit.decide().id
    for call in bandit.decide, lambda: bandit.observe(id, 1):
        with pytest.raises(UpcurveError, match="closed"):
            call()
    bandit.close()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"arms": []}, "no arms"),
        ({"arms": "AB"}, "must be a list"),
        ({"arms": ["A", "A"]}, "duplicate arm name 'A'"),
        ({"policy": "UBC"}, "unknown policy 'UBC'"),
        ({"horizon": 0}, "horizon"),
        ({"floors": uc.Floors(each=0.4)}, "add up to"),
        ({"floors": uc.Floors(arms={"Z": 0.1})}, "unknown arm in floors"),
        ({"prior": {"A": 1}}, "result of upcurve.fit"),
        ({"cache_bytes": -1}, "cache_bytes"),
    ],
)
def test_a_bad_description_is_refused_before_any_file_is_made(tmp_path, settings, cause):
    for store in None, tmp_path / "cases.db":
        with pytest.raises(InputError, match=cause):
            uc.Bandit(**{"arms": ARMS, "policy": UCB(), **settings}, store=store)
    assert not list(tmp_path.iterdir())
