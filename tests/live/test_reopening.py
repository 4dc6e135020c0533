"""A stored bandit outlives its process, and shares its store."""

import dataclasses

import numpy as np
import pytest

import upcurve as uc
from tests.live.driving import (
    ARMS,
    assert_agrees_with_its_ledger,
    play,
    play_at_once,
    sql,
    state,
)
from upcurve import ConflictError, InputError, StoreError, curves
from upcurve._live import spec
from upcurve._live.learning import replay, snapshots
from upcurve._live.learning.learner import Learner
from upcurve._live.ledger import descriptions
from upcurve.policies import HRUCB, LUCB, UCB, Policy, Thompson

pytestmark = pytest.mark.usefixtures("seeded_ids")


def test_reopening_at_every_step_equals_no_restart(store):
    settings = {"floors": uc.Floors(each=0.1), "log_probabilities": True}
    with uc.Bandit(ARMS, Thompson(), store=store, **settings) as bandit:
        expected = play(uc.Bandit(ARMS, Thompson(), seed=bandit.seed, **settings), 100)
        decisions = play_at_once(bandit, 50)
    for _ in range(5):
        with uc.Bandit.open(store) as bandit:
            decisions += play(bandit, 1)
    with uc.Bandit(ARMS, Thompson(), store=store, **settings) as bandit:
        assert decisions + play_at_once(bandit, 45) == expected


@pytest.mark.parametrize(
    ("policy", "question"),
    [
        (UCB(), {}),
        pytest.param(LUCB(), {}, marks=pytest.mark.xdist_group("LUCB")),
        (HRUCB(-1, growth=1.5), {"context": np.arange(6).reshape(3, 2) ** 2, "person": 1}),
    ],
    ids=["UCB", "LUCB", "HRUCB"],
)
def test_a_snapshot_continues_as_memory_does(store, policy, question, replayed):
    memory = uc.Bandit(ARMS, policy, seed=1, log_probabilities=False)
    expected = play(memory, 300, **question)
    with uc.Bandit(ARMS, policy, seed=1, store=store, log_probabilities=False) as bandit:
        decisions = play_at_once(bandit, 250, **question) + play(bandit, 2, **question)
    replayed.clear()
    with uc.Bandit.open(store) as bandit:
        assert len(replayed) == 4
        assert decisions + play_at_once(bandit, 48, **question) == expected


@pytest.fixture
def replayed(monkeypatch):
    events, apply = [], Learner.apply
    monkeypatch.setattr(Learner, "apply", lambda self, it: (events.append(it), apply(self, it)))
    return events


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM upcurve_snapshots",
        "UPDATE upcurve_snapshots SET state = substr(state, 1, 60)",
        "UPDATE upcurve_snapshots SET state = 'not a snapshot'",
        "UPDATE upcurve_snapshots SET seq = seq - 2",
        "a new release",
    ],
)
def test_an_unusable_snapshot_is_rebuilt(store, damage, replayed, monkeypatch):
    monkeypatch.setattr(snapshots, "_LEAST_EVENTS", 20)
    monkeypatch.setattr(replay, "REPLAY_PAGE", 7)
    with uc.Bandit(ARMS, UCB(), store=store) as bandit:
        play_at_once(bandit, 20)
        before = state(bandit)
    if damage == "a new release":
        monkeypatch.setattr(snapshots, "code_digest", lambda: b"other code")
    else:
        sql(store, damage)
    for events in 40, 0:
        replayed.clear()
        with uc.Bandit.open(store) as bandit:
            assert (len(replayed), state(bandit)) == (events, before)


def test_a_ledger_that_was_put_back_is_followed(store):
    with uc.Bandit(ARMS, UCB(), store=store) as bandit:
        play_at_once(bandit, 150)
        sql(store, "DELETE FROM upcurve_events WHERE seq > 20")
        with uc.Bandit.open(store) as other:
            assert other.summary().decisions.sum() == 10
            other.record_table({"arm": ["A"] * 141, "outcome": [1] * 141})
        assert bandit.summary().decisions.sum() == 151
        assert_agrees_with_its_ledger(bandit, store)


@pytest.mark.parametrize("edit", ["arm = 99", "number = 5", "pull = -1", "case_type = 3"])
def test_an_edited_ledger_is_refused(store, edit):
    with uc.Bandit(ARMS, UCB(), store=store) as bandit:
        play(bandit, 2)
    sql(store, f"UPDATE upcurve_events SET {edit} WHERE seq = 3")
    with pytest.raises(StoreError, match="cannot read the ledger"):
        uc.Bandit.open(store)


def test_two_writers_in_turn_equal_one(store):
    alone = uc.Bandit(ARMS, Thompson(), seed=1, log_probabilities=True)
    with uc.Bandit(ARMS, Thompson(), seed=1, store=store) as one, uc.Bandit.open(store) as two:
        for step in range(18):
            first, second = (one, two) if step % 2 else (two, one)
            for bandit in (first, alone) if step == 6 else ():
                bandit.add_arm(uc.Arm("D", experience=3))
            for bandit in (first, alone) if step == 11 else ():
                bandit.retire_arm("A")
            segment = [None, "north", "south"][step % 3]
            decision = second.decide(segment=segment)
            assert decision == alone.decide(segment=segment)
            for bandit in first, alone:
                bandit.observe(decision.id, step % 2)
        assert state(one) == state(two)


def test_names_keep_their_types_and_their_text(store):
    arms = [0, 1, "007", "0", "'); DROP TABLE upcurve_events; --", "Zoë 李 🙂"]
    floors = uc.Floors(arms={0: 0.1, "0": 0.2})
    with uc.Bandit(arms, UCB(), floors=floors, store=store, name="a'b") as bandit:
        for arm in arms:
            bandit.record(arm, 0.1 + 0.2, segment=arm, id=repr(arm))
    with uc.Bandit.open(store, "a'b") as bandit:
        history = bandit.history(all_segments=True)
        assert bandit.arms == history.arm.tolist() == history.segment.tolist() == arms
        assert set(history.outcome) == {0.1 + 0.2}
        assert bandit.summary().floor.tolist() == [0.1, 0, 0, 0.2, 0, 0]


def test_bandits_in_one_store_are_apart(store):
    with pytest.raises(InputError, match=r"no store|no bandits"):
        uc.Bandit.open(store)
    for name, steps in ("one", 1), ("two", 2):
        with uc.Bandit(ARMS, UCB(), store=store, name=name, seed=1) as bandit:
            play(bandit, steps)
            assert len(bandit.history()) == steps
    for name in None, "three":
        with pytest.raises(InputError, match="holds 'one', 'two'"):
            uc.Bandit.open(store, name)


def test_another_description_is_refused_with_what_differs(store):
    same = {"arms": ARMS, "policy": UCB(scale=2), "horizon": 100, "store": store}
    with uc.Bandit(**same, seed=1) as bandit:
        for change, cause in [
            ({"arms": ["A", "B"]}, "its arms are 'A', 'B', 'C', not 'A', 'B'"),
            (
                {"arms": ["A", "B", uc.Arm("C", experience=3)]},
                r"arms\[2\].experience is 0.0, not 3",
            ),
            ({"policy": UCB()}, "policy.scale is 2.0, not 1.0"),
            ({"policy": Thompson()}, "policy is 'UCB', not 'Thompson'"),
            ({"horizon": None}, "horizon is 100, not None"),
            ({"floors": uc.Floors(each=0.1)}, "floors is None"),
            ({"lower_is_better": True}, "lower_is_better is False, not True"),
            ({"seed": 0}, "seed is 1, not 0"),
        ]:
            with pytest.raises(ConflictError, match=cause):
                uc.Bandit(**same | change)
        bandit.add_arm("D")
        bandit.retire_arm("A")
    for arms in ARMS, ["B", "C", "D"]:
        with uc.Bandit(**same | {"arms": arms}) as bandit:
            assert (bandit.arms, bandit.seed) == (["B", "C", "D"], 1)


def release(**defaults):
    """The policy `Evolving`, with these settings, as some release defines it."""
    fields = {"__annotations__": dict.fromkeys(defaults, float | None), **defaults}
    kernels = {"start": lambda *_: None, "score": staticmethod(lambda *given: given[2].fill(0))}
    return type("Evolving", (Policy,), fields | kernels | {"__module__": __name__})


def test_a_later_change_of_defaults_changes_no_stored_bandit(store):
    uc.Bandit(ARMS, release(width=1, cap=None, rate=1)(rate=5), store=store).close()
    later = release(width=2, cap=10, rate=1, added=3)
    for bandit in uc.Bandit.open(store), uc.Bandit(ARMS, later(rate=5), store=store):
        with bandit:
            assert bandit.policy == later(width=1, cap=None, rate=5, added=3)
    uc.Bandit(ARMS, later(width=1, cap=None, rate=5), store=store).close()
    with pytest.raises(ConflictError, match=r"policy\.rate is 5\.0, not 1\.0"):
        uc.Bandit(ARMS, later(), store=store)
    release(width=1)
    with pytest.raises(StoreError, match=r"unknown key 'cap'.*upgrade upcurve"):
        uc.Bandit.open(store)


def test_a_later_default_policy_changes_no_stored_bandit(store, monkeypatch):
    for default in UCB, Thompson:
        for module in spec, descriptions:
            monkeypatch.setattr(module, "default_policy", default)
        with uc.Bandit(ARMS, store=store) as bandit:
            assert bandit.policy == UCB()


def test_a_curves_unknown_parameters_are_stored_as_unknown(store):
    curve = curves.Sigmoid(midpoint=6, rate=None)
    with uc.Bandit(["A"], UCB(), store=store) as bandit:
        bandit.add_arm(uc.Arm("B", curve))
    [(detail,)] = sql(store, "SELECT detail FROM upcurve_events")
    assert all(f'"{field.name}": ' in detail for field in dataclasses.fields(curve))
    with uc.Bandit.open(store) as bandit:
        assert bandit._ledger.roster.arms[1].curve == curve
