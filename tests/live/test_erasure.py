"""Erased cases leave no trace, in the files or in any later choice."""

import contextlib
import os
import random
import sqlite3
from pathlib import Path

import pytest

import upcurve as uc
from tests.live.driving import (
    ARMS,
    ROUNDS,
    arms_of,
    at_once,
    play,
    play_as_told,
    play_at_once,
    sql,
    state,
)
from upcurve.policies import HRUCB, UCB, LinUCB, Thompson


def stored_bytes(store):
    if store.startswith("postgresql://"):
        tables = "events", "snapshots", "pending", "bandits", "analyses", "files"
        return repr([sql(store, f"SELECT * FROM upcurve_{table}") for table in tables]).encode()
    # Only when closed: reading the file would drop this process's locks on it.
    return b"".join(path.read_bytes() for path in Path(store).parent.glob(f"{Path(store).name}*"))


def bytes_while_open(store):
    if store.startswith("postgresql://"):
        return stored_bytes(store)
    with os.popen(f"cat {store}* | tr -cd '[:alnum:]-'") as files:
        return files.read().encode()


def test_the_write_ahead_log_is_there_when_it_is_promised(sqlite):
    uc.Bandit(ARMS, UCB(), store=sqlite).close()
    if not os.environ.get("UPCURVE_TEST_WAL"):
        pytest.skip("only .ci/newest promises a write-ahead log")
    assert sql(sqlite, "PRAGMA journal_mode") == [("wal",)], sqlite3.sqlite_version


def test_no_byte_of_a_name_an_id_or_a_feature_stays(any_store):
    luck, customers = random.Random(1), [f"customer-{number:04}-" for number in range(60)]
    features = {"street": "category"}
    with uc.Bandit(ARMS, LinUCB(), features=features, store=any_store, seed=1) as bandit:

        def visits():
            # In any order, so that rows move between pages.
            for number in range(1_500):
                name = customers[0] if number % 5 == 0 else luck.choice(customers)
                question = {"segment": name, "context": {"street": f"{name}street"}}
                bandit.observe(bandit.decide(id=f"{name}order-{number}", **question).id, 1)

        at_once(bandit, visits)
        for name in customers[: min(ROUNDS, 50)]:
            assert name.encode() in bytes_while_open(any_store)
            assert bandit.erase(segment=name) > 0
            assert name.encode() not in bytes_while_open(any_store)
    assert customers[-1].encode() in stored_bytes(any_store)
    assert customers[0].encode() not in stored_bytes(any_store)


@pytest.mark.parametrize("mode", ["NONE", "FULL", "INCREMENTAL"])
def test_erasing_leaves_a_sound_file_whatever_its_auto_vacuum(sqlite, mode):
    with uc.Bandit(ARMS, UCB(), store=sqlite) as bandit:
        customers = [f"customer-{row % 7}-" for row in range(6_000)]
        bandit.decide_table({"customer": customers}, segment="customer")
    with contextlib.closing(sqlite3.connect(sqlite)) as database:
        database.executescript(f"PRAGMA auto_vacuum = {mode}; VACUUM")
    with uc.Bandit.open(sqlite) as bandit:
        assert bandit.erase(segment="customer-3-") == 857
    assert sql(sqlite, "PRAGMA integrity_check") == [("ok",)]
    assert b"customer-3-" not in stored_bytes(sqlite)


def test_a_deleted_bandit_leaves_no_byte_and_frees_its_name(any_store):
    with uc.Bandit(ARMS, UCB(), store=any_store, name="kept") as kept:
        play(kept, 2, segment="someone-else")
        before = state(kept)
        with uc.Bandit(["secret-arm"], UCB(), store=any_store, name="secret-name") as bandit:
            play_at_once(bandit, 300, segment="secret-customer")
            bandit.delete()
            with pytest.raises(uc.UpcurveError, match="deleted"):
                bandit.decide()
        assert b"secret" not in bytes_while_open(any_store)
        assert state(kept) == before
    with uc.Bandit(ARMS, UCB(), store=any_store, name="secret-name") as again:
        assert again.history(all_segments=True).empty


@pytest.mark.parametrize("policy", [UCB(), Thompson()])
def test_every_handle_chooses_as_if_the_case_had_never_been(store, policy):
    outcomes = [("A", 1), ("B", 0), ("A", 1), ("C", 1), ("B", 1), ("A", 0)]
    with uc.Bandit(ARMS, policy, store=store, seed=1) as one, uc.Bandit.open(store) as other:
        never = uc.Bandit(ARMS, policy, seed=1)
        for number, (arm, outcome) in enumerate(outcomes):
            for bandit in (one,) if number == 2 else (one, never):
                bandit.record(arm, outcome, id=str(number))
        other.probabilities()
        assert one.erase(id="2") == 1
        assert other.summary().equals(never.summary())
        for step in range(8):
            decision = (one, other)[step % 2].decide(id=f"new {step}")
            assert decision.arm == never.decide(id=decision.id).arm
        with pytest.raises(uc.UnknownDecisionError):
            other.observe("2", 1)


def test_an_erased_segment_starts_again(make):
    bandit = make(policy=Thompson())
    first = arms_of(play_as_told(bandit, 12, segment=7))
    play(bandit, 2, segment="7")
    assert bandit.erase(segment=7) == 12
    assert bandit.history(all_segments=True).segment.tolist() == ["7", "7"]
    assert arms_of(play_as_told(bandit, 12, segment=7)) == first


def test_a_person_goes_from_every_segment_with_their_threshold(make):
    bandit, context = make(policy=HRUCB()), [[1.0], [2.0], [3.0]]
    for segment, person in (None, "ann"), ("north", "ann"), ("north", "bo"):
        play(bandit, 2, segment=segment, person=person, context=context, threshold=0.5)
    assert bandit.erase(person="ann") == 4
    assert bandit.history(all_segments=True).person.tolist() == ["bo", "bo"]
    with pytest.raises(uc.InputError, match="threshold"):
        bandit.decide(person="ann", context=context)


def test_erasing_what_is_not_there_names_it_and_changes_nothing(make):
    bandit = make()
    play(bandit, 2, segment=7)
    before = state(bandit)
    for what, cause in [
        ({"id": "nope"}, "'nope'"),
        ({"segment": "7"}, "segment '7'"),
        ({"person": "ann"}, "person 'ann'"),
        ({}, "exactly one"),
        ({"id": "a", "segment": 7}, "exactly one"),
    ]:
        with pytest.raises(uc.UpcurveError, match=cause):
            bandit.erase(**what)
    assert state(bandit) == before


def test_a_lookalike_that_remains_is_warned_of(make):
    bandit = make()
    for name, twin in (7, "7"), ("8", 8), ("Jos\u00e9", "Jose\u0301"):
        bandit.decide(segment=name), bandit.decide(segment=twin)
        with pytest.warns(UserWarning, match="erase that too"):
            assert bandit.erase(segment=name) == 1


@pytest.mark.parametrize(("name", "other"), [("Beta Co", "beta  co"), ("00123", 123), ("7", "7.0")])
def test_every_other_spelling_is_named(make, name, other):
    bandit = make()
    for segment in name, other, "another":
        bandit.decide(segment=segment)
    with pytest.warns(UserWarning, match=f"segment {other!r} remain"):
        assert bandit.erase(segment=name) == 1


@pytest.mark.parametrize("mode", ["NONE", "FULL", "INCREMENTAL"])
def test_no_reason_and_no_sample_of_an_index_keeps_a_name(journalled, mode):
    with uc.Bandit(ARMS, UCB(), store=journalled) as bandit:
        names = [f"customer-{number % 3}-" for number in range(900)]
        ids = [f"{name}{number}" for number, name in enumerate(names)]
        bandit.decide_table({"id": ids, "who": names}, id="id", segment="who")
        bandit.reassign(ids[1], reason=f"{names[1]} asked for it")
    with contextlib.closing(sqlite3.connect(journalled, isolation_level=None)) as connection:
        connection.executescript(f"PRAGMA auto_vacuum = {mode}; VACUUM; ANALYZE")
        if ("ENABLE_STAT4",) not in connection.execute("PRAGMA compile_options").fetchall():
            # As a build that takes samples would have left it.
            connection.executescript(
                "PRAGMA writable_schema = ON;"
                "CREATE TABLE sqlite_stat4 (tbl, idx, neq, nlt, ndlt, sample);"
                f"INSERT INTO sqlite_stat4 (tbl, sample) VALUES ('upcurve_events', '{names[1]}')"
            )
    with uc.Bandit.open(journalled) as bandit:
        assert bandit.erase(segment=names[1]) == 300
    assert [name.encode() in stored_bytes(journalled) for name in names[:3]] == [True, False, True]
    assert sql(journalled, "PRAGMA integrity_check") == [("ok",)]
