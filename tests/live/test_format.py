"""What any version stored opens for ever."""

import contextlib
import math
import os
import shutil
import signal
import sqlite3
import struct
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
import sqlalchemy as sa
from alembic import op
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.operations import Operations

import upcurve as uc
from tests.live.driving import FORK, connect, play, sql
from upcurve import curves
from upcurve._live.ledger import descriptions
from upcurve._live.spec import Spec
from upcurve._model.case_mix import Effect
from upcurve._storage import schema
from upcurve._storage.migrations.versions import v1_ledger, v2_case_facts, v3_outcome_times
from upcurve._storage.store import Store
from upcurve.policies import UCB, LinUCB

FIXTURE = Path(__file__).parent / "fixtures" / "version-1.db"


@pytest.fixture
def old(store, tmp_path):
    return loaded(FIXTURE, [v1_ledger], store, tmp_path)


@pytest.fixture
def second(store, tmp_path):
    return loaded(FIXTURE.with_name("version-2.db"), [v1_ledger, v2_case_facts], store, tmp_path)


@pytest.fixture
def third(store, tmp_path):
    migrations = [v1_ledger, v2_case_facts, v3_outcome_times]
    return loaded(FIXTURE.with_name("version-3.db"), migrations, store, tmp_path)


def loaded(fixture, migrations, store, tmp_path):
    """The fixture itself, or its rows in PostgreSQL's tables of that version."""
    copy = str(shutil.copy(fixture, tmp_path / "cases.db"))
    if store == copy:
        return store
    engine = sa.create_engine(store.replace(":", "+psycopg:", 1), poolclass=sa.NullPool)
    with engine.begin() as target, contextlib.closing(connect(copy)) as source:
        with Operations.context(MigrationContext.configure(target)):
            for migration in migrations:
                migration.upgrade()
        schema.version.create(target)
        source.row_factory = sqlite3.Row
        tables = sa.MetaData()
        tables.reflect(target)
        for name, table in tables.tables.items():
            if rows := list(map(dict, source.execute(f"SELECT * FROM {name}"))):
                target.execute(table.insert(), rows)
    return store


def test_every_kind_of_event_reads_back(old):
    with uc.Bandit(
        ["north", 7, uc.Arm("7", curves.Sigmoid(midpoint=6), experience=12, bonus=0.125)],
        UCB(scale=2),
        horizon=500,
        floors=uc.Floors(each=0.05, arms={7: 0.1}, best=(0.2,)),
        lower_is_better=True,
        case_types=["easy", 2],
        shared_experience={"north": {7: 0.5}},
        store=old,
        name="cases",
    ) as bandit:
        history = bandit.history(all_segments=True).fillna({"outcome": -1, "probability": -1})
        columns = ["id", "segment", "arm", "status", "outcome", "probability", "experience"]
        assert history[[*columns, "case_type"]].values.tolist() == [
            ["final", None, "north", "final", 1, 1, 0, "easy"],
            ["corrected", None, "north", "final", 0.25, 1, 1, "easy"],
            ["provisional", None, "north", "final", 0, 1, 2, "easy"],
            ["cancelled", None, "north", "cancelled", -1, 1, 3, "easy"],
            ["expired", None, 7, "expired", 0, 1, 1.5, 2],
            ["late", None, 7, "final", 1, 1, 2.5, 2],
            ["pending", 7, "Zoë", "pending", -1, 1, 3, 2],
            ["recorded", "7", "7", "provisional", 0.75, -1, 12, 2],
        ]
        assert history["at"][0].isoformat() == "2025-01-01T00:00:00+00:00"
        assert (bandit.arms, bandit.seed) == ([7, "7", "Zoë"], 1)
        assert bandit.summary()["mean"].tolist()[:2] == [1.25 / 3, 0.5]
        bandit.observe("pending", 1)
        assert bandit.summary(segment=7).outcomes.tolist() == [0, 0, 0, 1]


def test_features_and_people_read_back(old):
    with uc.Bandit.open(old, "people") as bandit:
        # The outcomes were 2x for x from 0 to 5, and the ridge shrinks the slope by 6/7.
        means = bandit.predict([[2.5, 1], [6, 1]], threshold=0)["mean"]
        assert means.tolist() == pytest.approx([5, 11])
        bandit.decide(context=[[0, 1], [1, 1]], person="ann")
        assert bandit.history().threshold.tolist() == [-1] * 7


def test_an_old_snapshot_is_replaced(old):
    [(before,)] = sql(old, "SELECT state FROM upcurve_snapshots")
    with uc.Bandit.open(old, "snapshot") as bandit:
        assert bandit.summary()[["outcomes", "mean"]].values.tolist() == [[65, 1], [65, 0]]
        assert play(bandit, 1)[0].arm == "A"
    assert sql(old, "SELECT state FROM upcurve_snapshots") != [(before,)]


def test_every_policy_and_curve_keeps_its_name_and_its_settings(tmp_path):
    copy = str(shutil.copy(FIXTURE, tmp_path))
    stored = dict(sql(copy, "SELECT name, description FROM upcurve_bandits"))
    specs = {name: descriptions.read(text).spec for name, text in stored.items()}
    kinds = {name for name in specs if name[0].isupper()}
    assert len(kinds) >= 17
    assert all(type(specs[kind].policy).__name__ == kind for kind in kinds)
    assert all(type(arm.curve).__name__ == arm.name for arm in specs["curves"].arms)


def test_the_migrations_lead_to_the_schema_that_the_queries_use(store):
    Store(store, create=True).close()
    url = store.replace(":", "+psycopg:", 1) if "://" in store else f"sqlite:///{store}"
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as reading:
        assert compare_metadata(MigrationContext.configure(reading), schema.metadata) == []


def test_the_pending_cases_of_version_1_can_expire(old):
    with uc.Bandit.open(old, "cases") as bandit:
        assert bandit.expire(timedelta(0), 0) == 2
        assert "pending" not in bandit.history(all_segments=True).status.values


def test_a_migration_that_is_killed_leaves_version_1_whole(old):
    def everything():
        tables = "version", "bandits", "events", "snapshots"
        return [sorted(sql(old, f"SELECT * FROM upcurve_{it}"), key=repr) for it in tables]

    def die_after_the_last_step():
        execute = op.execute
        op.execute = lambda statement: (execute(statement), os.kill(os.getpid(), signal.SIGKILL))
        uc.Bandit.open(old, "cases")

    before, child = everything(), FORK.Process(target=die_after_the_last_step)
    child.start()
    child.join(120)
    assert child.exitcode == -signal.SIGKILL
    assert everything() == before
    assert before[0] == [("1",)]
    with uc.Bandit.open(old, "cases") as bandit:
        assert len(bandit.history(all_segments=True)) == 8


def test_an_event_of_an_unknown_kind_is_an_error(old):
    sql(old, "UPDATE upcurve_events SET kind = 'no_such_kind' WHERE kind = 'arm_retired'")
    with pytest.raises(uc.StoreError, match="unknown kind 'no_such_kind'"):
        uc.Bandit.open(old, "cases")


def test_version_2_keeps_features_leaving_slates_updates_and_erasure(second):
    with uc.Bandit.open(second, "features") as bandit:
        cases = bandit.history(all_segments=True).set_index("id")
        assert list(cases.index) == ["left", "kept", "page:1", "page:2"]
        assert list(cases["left"]) == [True, False, False, False]
        assert (list(cases["town"][:2]), cases["age"]["left"]) == (["Zoë", 7], 41)
        assert cases[["slate", "position"]][2:].values.tolist() == [["page", 1], ["page", 2]]
        assert (bandit.policy, bandit.horizon) == (LinUCB(width=2), 15)
        assert (bandit.floors, bandit.caps) == (uc.Floors(each=0.1), uc.Caps(arms={"video": 0.2}))
        assert bandit.summary(segment="ann")["experience"]["photo"] == 2
        bandit.observe("page:2", 0)
        assert 0.1 <= bandit.probabilities(context={"age": 3})["video"] <= 0.2


def test_version_2_keeps_veterans_column_names_and_pools(second):
    with uc.Bandit.open(second, "veteran") as bandit:
        assert bandit.summary(segment="ann")["experience"]["photo"] == 501
    with uc.Bandit.open(second, "columns") as bandit:
        context = pd.DataFrame({"price": [1, 2], "size": [9, 1]}, index=["A", "B"])
        assert bandit.predict(context[["size", "price"]]).equals(bandit.predict(context))
    with uc.Bandit.open(second, "pooled") as bandit:
        now = bandit.beliefs(segment="a stranger")["current"]
        assert now["A"] > now["B"]


def test_an_old_outcome_has_the_time_at_which_it_was_first_written(old):
    first = "SELECT id, MIN(written) FROM upcurve_events WHERE kind = 'final' GROUP BY id"
    written = dict(sql(old, first))
    with uc.Bandit.open(old, "cases") as bandit:
        times = bandit.history(all_segments=True).set_index("id")["outcome_at"]
    for id in "final", "corrected", "late":
        assert times[id].timestamp() == pytest.approx(written[id], abs=1e-5)
    assert times[["pending", "expired", "cancelled"]].isna().all()


def test_a_decision_of_version_2_is_explained_as_far_as_it_was_stored(second):
    with uc.Bandit.open(second, "features") as bandit:
        first = bandit.history().set_index("id")["arm"]["page:1"]
        with pytest.warns(UserWarning, match="earlier release"):
            found = bandit.explain("page:2")
        # The floors and caps were changed afterwards.
        assert found[["floor", "cap"]].values.tolist() == [[0, 0.9]] * 3
        [only] = {"plain", "video"} - {first}
        assert found.query("eligible")["probability"].to_dict() == {only: 1}
        assert (found["probability"].sum(), found["estimate"].count()) == (1, 0)
        assert list(bandit.changes()["what"]) == ["policy", "horizon", "caps", "floors", "erased"]
        assert bandit.reassign("page:2", "photo").arm == "photo"


def test_a_case_mix_that_stood_in_for_features_becomes_them(old):
    """Its cases hold their offsets alone. Here B got only hard ones, and is the better arm."""
    case_mix = {"risk": Effect((0, 1), (0, -3)), "ward": Effect(levels={"east": 0})}
    spec = Spec(arms=["A", "B"], policy=uc.policies.Foresight(case_mix=case_mix), seed=1)
    add = (
        "INSERT INTO upcurve_bandits (bandit, name, description, written) VALUES (99, 'mix', ?, 0)"
    )
    sql(old, add, descriptions.written(spec))
    columns = "bandit, seq, written, kind, segment, id, revision, outcome, arm, pull, experience, "
    columns += "case_type, features, mark, at, number"
    with contextlib.closing(connect(old)) as connection:
        mark = "%s" if "://" in old else "?"
        add = f"INSERT INTO upcurve_events ({columns}) VALUES (99, {', '.join([mark] * 15)})"
        connection.execute("BEGIN")
        for n in range(400):
            arm, pull, outcome = n % 2, n // 2, float(n // 2 % (4 if n % 2 else 2) == 0)
            case = arm, pull, pull, 0, struct.pack("<d", -3 * arm), n, 0, n
            connection.execute(add, (2 * n + 1, 0, "recorded", "null", str(n), 0, None, *case))
            connection.execute(
                add, (2 * n + 2, 0, "final", "null", str(n), 1, outcome, *[None] * 8)
            )
        connection.execute("COMMIT")
    with uc.Bandit(["A", "B"], spec.policy, store=old, name="mix") as bandit:
        assert list(bandit.history())[-4:] == ["risk", "ward", "outcome_at", "holdout"]
        now = bandit.beliefs(context={"risk": 0})["current"]
        assert now.tolist() == pytest.approx([0.5, 1 / (1 + 3 * math.exp(-3))], abs=0.02)
        assert bandit.decide(context={"risk": 1, "ward": "east"}).arm == "B"


def test_version_3_keeps_moves_explanations_actors_times_and_tokens(third, command):
    with uc.Bandit.open(third, "moves") as bandit:
        cases = bandit.history(at=100).set_index("id")
        assert cases[["arm", "status", "left"]].values.tolist() == [
            ["south", "final", True],
            ["north", "final", False],
            ["west", "pending", False],
        ]
        assert cases["outcome_at"]["moved"].timestamp() == 60
        assert bandit.history()["status"][2] == "expired"
        assert bandit.changes("moved").iloc[:, 1:].values.tolist()[2:] == [
            ["ann", "reassigned", "west", "south", None],
            ["ann", "reassigned", "north", "west", "off sick"],
            [None, "decided", None, "north", None],
        ]
        found = bandit.explain("waiting")
        assert found["probability"].tolist() == pytest.approx([0.1, 0, 0.9])
        assert found["estimate"].isna().tolist() == [False, True, False]
        assert bandit.changes()["actor"].tolist() == ["ann"]
    assert command("token", "list", "--store", third)[1].split()[3:5] == ["ann", "read-only"]
