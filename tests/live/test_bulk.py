"""Tables and long replays go through columns. Each must match the same events one at a time."""

import random
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.live.driving import ARMS, sql
from upcurve._arrays import arrays_in
from upcurve._engine.stream import key_for, keys_for
from upcurve._live.learning import learner, replay
from upcurve._live.ledger.events import EVERY, CaseAssigned
from upcurve.policies import UCB, Foresight, LinUCB, Thompson

pytestmark = pytest.mark.filterwarnings("ignore:.*(does not choose by features|segment is blank)")

FEATURES = {"age": "number", "town": "category"}
SETTINGS = {
    "pooled": {"policy": Foresight(), "features": FEATURES, "pool_segments": True, "holdout": 0.3},
    "alone": {"policy": Foresight(), "features": FEATURES},
    "linear": {"policy": LinUCB(), "features": FEATURES, "holdout": 0.3, "control": "B"},
    "sampled": {"policy": Thompson(), "features": FEATURES, "floors": uc.Floors(each=0.1)},
}
START, COUNT = 1_700_000_000, 150


def rows_of(prefix, seed):
    pick = random.Random(seed).choice
    return pd.DataFrame(
        {
            "id": [f"{prefix}{row}" for row in range(COUNT)],
            "segment": [pick([None, "ann", 7, "7", 'o"\\']) for _ in range(COUNT)],
            "age": [pick([41, 0.5, None]) for _ in range(COUNT)],
            "town": [pick(["Zoë", 3, None]) for _ in range(COUNT)],
            "open": [pick([None, ("A", "B"), ("C",)]) for _ in range(COUNT)],
            "arm": [pick(ARMS) for _ in range(COUNT)],
            "outcome": [pick([0, 1, None]) for _ in range(COUNT)],
            "at": [START + 1e5 * seed + 60 * row for row in range(COUNT)],
        },
        dtype=object,
    ).assign(outcome_at=lambda it: it["at"] + 30)


def in_bulk(bandit, past, new):
    bandit.record_table(past.dropna(subset="outcome"), id="id", segment="segment", at="at")
    bandit.decide_table(new, id="id", segment="segment", at="at", eligible_column="open")
    bandit.observe_table(new.assign(outcome=new["outcome"][::-1].to_numpy())[::2], provisional=True)
    bandit.observe_table(new[::-1])


def one_by_one(bandit, past, new):
    def about(row):
        context = {"age": row.age, "town": row.town}
        return {"id": row.id, "segment": row.segment, "context": context, "at": row.at}

    for row in past.dropna(subset="outcome").itertuples():
        bandit.record(row.arm, row.outcome, outcome_at=row.outcome_at, **about(row))
    for row in new.itertuples():
        bandit.decide(eligible=row.open, **about(row))
    early = new.assign(outcome=new["outcome"][::-1].to_numpy())[::2]
    for table, provisional in (early, True), (new[::-1], False):
        for row in table.dropna(subset="outcome").itertuples():
            bandit.observe(row.id, row.outcome, provisional=provisional, at=row.outcome_at)


def events_of(bandit):
    def timeless(event):
        if isinstance(event, CaseAssigned):
            return event._replace(written=0)
        return event._replace(case=timeless(event.case), written=0)

    ledger = bandit._ledger
    return list(map(timeless, ledger.read(ledger.events, EVERY, 0, 10**6)))


def learned(bandit, names=(None, "ann", 7, "7")):
    """Every number of each segment's state, and what is noted of its cases."""

    def of(name):
        found = replay.learner_for(bandit._ledger, name)
        held = found.run.state, found.run.tally, found.books, found.non_binary
        numbers = [str(it.tolist()) for it in arrays_in(held, skip="cache")]
        return numbers, found.rederived_seqs.tolist(), bytes(found.rederived)

    return [bandit._ledger.read(of, name) for name in names]


@pytest.mark.parametrize("kind", SETTINGS)
def test_tables_leave_the_events_and_the_state_that_single_calls_do(make, kind, monkeypatch):
    monkeypatch.setattr(learner, "_MOST_GATHERED_BYTES", 10_000)
    bulk, single = make(**SETTINGS[kind]), make(**SETTINGS[kind])
    for turn in 1, 3:
        tables = rows_of(f"past {turn}-", turn), rows_of(f"new {turn}-", turn + 1)
        in_bulk(bulk, *tables)
        one_by_one(single, *tables)
    assert events_of(bulk) == events_of(single)
    assert learned(bulk) == learned(single)
    waiting = [it.history(all_segments=True).query("status != 'final'") for it in (bulk, single)]
    assert bulk.expire(timedelta(0), 0) == len(waiting[0]) == len(waiting[1]) > 0


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_replay_by_columns_is_the_replay_one_by_one(make, kind, monkeypatch):
    bandit, new = make(**SETTINGS[kind]), rows_of("new ", 2)
    in_bulk(bandit, rows_of("past ", 1), new)
    waiting = bandit.history(all_segments=True).query("status != 'final'")["id"].tolist()
    for id in new.dropna(subset="outcome")["id"][:6]:
        bandit.observe(id, 1, replace=True, left=True)
        bandit.observe(id, 0, replace=True, left=False)
    bandit.add_arm("D")
    for id in waiting[:6]:
        bandit.reassign(id, "D")
        bandit.observe(id, 1)
    for id in waiting[6:12]:
        bandit.cancel(id)
    bandit.slate(2, segment="ann", at=START + 1e6)
    bandit.erase(id=new["id"][3])
    bandit.expire(timedelta(0), 0)
    bandit.decide(segment="ann", at=START + 2e6)

    def replayed(few, page):
        monkeypatch.setattr(replay, "_FEW_EVENTS", few)
        monkeypatch.setattr(replay, "REPLAY_PAGE", page)
        monkeypatch.setattr(bandit._ledger, "restore", lambda _: None)
        bandit._ledger.learners.clear()
        return learned(bandit)

    expected = replayed(10**6, 10**6)
    assert any(rederived for _, rederived, _ in expected)
    assert replayed(0, 10**6) == expected
    assert replayed(0, 37) == expected


def test_contexts_that_are_arrays_are_replayed_by_columns(make, monkeypatch):
    bandit, rng = make(policy=LinUCB()), np.random.default_rng(1)
    bandit.cancel(bandit.decide(context=rng.random((3, 5))).id)
    ids = [bandit.decide(context=rng.random((3, 2))).id for _ in range(40)]
    bandit.observe_table({"id": ids, "outcome": rng.random(40)})
    probe = rng.random((3, 2))
    expected = bandit.probabilities(context=probe), learned(bandit, [None])[0][0]
    monkeypatch.setattr(replay, "_FEW_EVENTS", 0)
    bandit._ledger.learners.clear()
    assert bandit.probabilities(context=probe).equals(expected[0])
    assert learned(bandit, [None])[0][0] == expected[1]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE upcurve_events SET arm = 3 WHERE seq = 41",
        "UPDATE upcurve_events SET arm = NULL WHERE seq = 41",
        "UPDATE upcurve_events SET number = 7 WHERE seq = 41",
        "UPDATE upcurve_events SET kind = 'other' WHERE seq = 42",
        "DELETE FROM upcurve_events WHERE seq = 99",
    ],
)
def test_a_damaged_event_is_refused_in_a_long_page(store, damage):
    with uc.Bandit(ARMS, UCB(), store=store) as bandit:
        bandit.record_table({"arm": ["A"] * 50, "outcome": [1] * 50})
    sql(store, damage)
    with pytest.raises(uc.StoreError, match="cannot read the ledger"):
        uc.Bandit.open(store).decide()


def test_keys_in_bulk_are_the_keys_one_by_one():
    names = ["ann", 7, "7", "it's", 'a"b\\', "Zoë", -1]
    assert keys_for((5, "x"), names).tolist() == [key_for(5, "x", (name,)) for name in names]
