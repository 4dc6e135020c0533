"""A store that fails, and one that is not ours."""

import contextlib
import resource
import socket
import sqlite3
import traceback
from pathlib import Path

import pytest
import sqlalchemy as sa

import upcurve as uc
from tests.live.driving import (
    ARMS,
    FORK,
    assert_agrees_with_its_ledger,
    at_once,
    connect,
    play,
    sql,
    state,
)
from upcurve import InputError, StoreError, UpcurveError
from upcurve._storage.connection import Connection
from upcurve.policies import UCB

pytestmark = pytest.mark.usefixtures("seeded_ids")

BIG_TABLE = {"arm": ARMS * 200, "outcome": [1] * 600}


@contextlib.contextmanager
def full_disk(bandit, store):
    if store.startswith("postgresql://"):
        # The server's own error, raised when the transaction commits.
        refuse = "BEGIN RAISE disk_full USING MESSAGE = 'the disk is full'; END"
        sql(store, f"CREATE FUNCTION refuse() RETURNS trigger AS $${refuse}$$ LANGUAGE plpgsql")
        sql(
            store,
            "CREATE CONSTRAINT TRIGGER no_room AFTER INSERT ON upcurve_events "
            "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()",
        )
        yield
        sql(store, "DROP FUNCTION refuse CASCADE")
        return

    opened = bandit._ledger.store
    connect = opened.backend.connect

    def without_room(deadline):
        driver = connect(deadline)
        driver.execute("PRAGMA max_page_count = 1").close()
        return driver

    opened.disconnect()
    opened.backend.connect = without_room
    yield
    del opened.backend.connect
    opened.disconnect()


def test_a_full_disk_loses_nothing_and_work_goes_on_after_it(store):
    twin = uc.Bandit(ARMS, UCB(), seed=1)
    with uc.Bandit(ARMS, UCB(), seed=1, store=store) as bandit:
        made = [bandit.decide()]

        def decide_until_full():
            for _ in range(500):
                made.append(bandit.decide())

        with full_disk(bandit, store):
            with pytest.raises(StoreError, match=r"cannot write to .*disk is full"):
                decide_until_full()
            before = state(bandit)
            with pytest.raises(StoreError, match="disk is full"):
                bandit.record_table(BIG_TABLE)
            with pytest.raises(StoreError, match="disk is full"):
                at_once(bandit, lambda: (bandit.add_arm("D"), bandit.record_table(BIG_TABLE)))
            assert state(bandit) == before
            assert_agrees_with_its_ledger(bandit, store)
        assert made == [twin.decide() for _ in made]
        assert play(bandit, 5) == play(twin, 5)


def test_a_write_that_the_system_refuses_halfway_is_undone(sqlite):
    def write_past_the_limit():
        with uc.Bandit.open(sqlite) as bandit:
            before, limits = state(bandit), resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (Path(sqlite).stat().st_size, limits[1]))
            with pytest.raises(StoreError, match="cannot write"):
                bandit.record_table(BIG_TABLE)
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            assert state(bandit) == before
            play(bandit, 1)

    with uc.Bandit(ARMS, UCB(), store=sqlite) as bandit:
        bandit.record_table({"arm": ARMS, "outcome": [0] * 3})
    writer = FORK.Process(target=write_past_the_limit)
    writer.start()
    writer.join()
    assert writer.exitcode == 0
    assert sql(sqlite, "SELECT count(*) FROM upcurve_events") == [(8,)]
    assert sql(sqlite, "PRAGMA integrity_check") == [("ok",)]


def cut_connections(postgres):
    """Only those of this test, which have its schema as their name."""
    ended = sql(
        postgres,
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        "WHERE application_name = current_schema() AND pid <> pg_backend_pid()",
    )
    assert ended


def test_a_lost_connection_fails_only_the_call_that_was_using_it(postgres):
    twin = uc.Bandit(ARMS, UCB(), seed=1)
    with uc.Bandit(ARMS, UCB(), seed=1, store=postgres) as bandit:
        cut_connections(postgres)
        assert play(bandit, 3) == play(twin, 3)
        with pytest.raises(StoreError, match="cannot write"):
            at_once(bandit, lambda: (play(bandit, 3), cut_connections(postgres)))
        assert_agrees_with_its_ledger(bandit, postgres)
        assert play(bandit, 3) == play(twin, 3)


def test_a_commit_whose_answer_is_lost_can_be_retried(store, monkeypatch):
    commit = Connection.commit

    def commit_unheard(connection):
        commit(connection)
        raise sa.exc.OperationalError("COMMIT", None, OSError("the connection was lost"))

    with uc.Bandit(ARMS, UCB(), store=store) as bandit:
        play(bandit, 1)
        for call in lambda: bandit.decide(id="once"), lambda: bandit.observe("once", 1):
            with monkeypatch.context() as patch:
                patch.setattr(Connection, "commit", commit_unheard)
                with pytest.raises(StoreError, match="connection was lost"):
                    call()
            call()
        assert bandit.summary()[["decisions", "outcomes"]].sum().tolist() == [2, 2]
        assert_agrees_with_its_ledger(bandit, store)


def test_a_writer_that_never_lets_go_gives_an_error(sqlite):
    with uc.Bandit(ARMS, UCB(), store=f"sqlite:///{sqlite}?timeout=0.2") as bandit:
        with contextlib.closing(connect(sqlite)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="locked"):
                bandit.decide()
        bandit.decide()
        assert len(bandit.history()) == 1


def test_a_deleted_file_is_not_written_to_or_made_anew(sqlite):
    with uc.Bandit(ARMS, UCB(), store=sqlite) as bandit:
        bandit.decide()
        Path(sqlite).unlink()
        for _ in range(2):
            with pytest.raises(StoreError, match="cannot write"):
                bandit.decide()
    assert not Path(sqlite).exists()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def ways_to_open(store):
    return lambda: uc.Bandit.open(store), lambda: uc.Bandit(ARMS, UCB(), store=store, name="new")


def test_a_newer_store_is_refused_untouched(store, tmp_path):
    uc.Bandit(ARMS, UCB(), store=store).close()
    sql(store, "UPDATE upcurve_version SET version_num = '999'")
    before = contents(tmp_path)
    for attempt in ways_to_open(store):
        with pytest.raises(StoreError, match=r"version 999.*upgrade upcurve"):
            attempt()
    assert contents(tmp_path) == before
    assert sql(store, "SELECT name FROM upcurve_bandits") == [("default",)]


@pytest.mark.parametrize("kind", ["one byte", "csv", "database", "database in use", "cut short"])
def test_a_foreign_file_is_refused_untouched(sqlite, tmp_path, kind):
    with contextlib.closing(sqlite3.connect(sqlite, isolation_level=None)) as owner:
        if kind.startswith("database"):
            owner.execute(f"PRAGMA journal_mode = {'WAL' if 'use' in kind else 'DELETE'}")
            owner.execute("CREATE TABLE patients (name)")
        elif kind == "cut short":
            uc.Bandit(ARMS, UCB(), store=sqlite).close()
            Path(sqlite).write_bytes(Path(sqlite).read_bytes()[:5000])
        else:
            Path(sqlite).write_text("\n" if kind == "one byte" else "arm,outcome\n" + "A,1\n" * 200)
        before = contents(tmp_path)
        for attempt in ways_to_open(sqlite):
            with pytest.raises(StoreError, match=r"not an upcurve store|malformed"):
                attempt()
        after = contents(tmp_path)
        if kind == "cut short":
            # To find the damage, SQLite must open the log of a file that has one.
            assert not after.pop("cases.db-wal", b"")
            after.pop("cases.db-shm", None)
        assert after == before


def test_other_tables_in_postgres_are_left_alone(postgres):
    sql(postgres, "CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
    sql(postgres, "CREATE TABLE upcurve_events (theirs int)")
    with pytest.raises(StoreError, match="not an upcurve store"):
        uc.Bandit(ARMS, UCB(), store=postgres)
    sql(postgres, "DROP TABLE upcurve_events")
    uc.Bandit(ARMS, UCB(), store=postgres.replace("postgresql:", "postgres:")).close()
    assert sql(postgres, "SELECT * FROM alembic_version") == [("theirs",)]


def test_a_place_that_is_no_store_is_refused(tmp_path):
    for store, cause in [
        (tmp_path, "is not a file"),
        (tmp_path / "missing" / "cases.db", "folder does not exist"),
        (":memory:", "leave it out"),
        (7, "not a int"),
    ]:
        with pytest.raises(InputError, match=cause):
            uc.Bandit(ARMS, UCB(), store=store)
    with pytest.raises(InputError, match="no store at"):
        uc.Bandit.open(tmp_path / "typo.db")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(("version", "safe"), [("3.40.1", 0), ("3.44.6", 1), ("3.51.2", 0)])
def test_the_write_ahead_log_is_used_only_where_it_is_safe(sqlite, monkeypatch, version, safe):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", tuple(map(int, version.split("."))))
    with uc.Bandit(ARMS, UCB(), store=sqlite) as bandit:
        play(bandit, 2)
        assert_agrees_with_its_ledger(bandit, sqlite)
    assert sql(sqlite, "PRAGMA journal_mode") == [("wal" if safe else "delete",)]


def assert_fails_without_telling(secret, store, caplog):
    with caplog.at_level("DEBUG"), pytest.raises(UpcurveError) as failure:
        uc.Bandit(ARMS, UCB(), store=store)
    assert secret not in "".join(traceback.format_exception(failure.value)) + caplog.text


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:{secret}@{host}/db",
        "postgres://me:a@{secret}@{host}/db",
        "postgresql://me:a/{secret}@{host}/db",
        "postgresql://me:a?{secret}@{host}/db",
        "postgresql://me:a#{secret}@{host}/db",
        "postgresql://me:%ZZ{secret}@{host}/db",
        "postgresql://{host}/db?password={secret}",
        "postgresql://{host}/db?password=a&{secret}=b",
        "postgresql://me:{secret}@{host}/db?sslmode=nonsense",
        "postgresql://me:{secret}@{host}x/db",
        "postgresql:/me:{secret}@{host}/db",
        "mysql://me:{secret}@{host}/db",
        "me:{secret}@{host}/db",
        "hostaddr={host} password={secret}",
    ],
)
def test_no_message_holds_the_password(form, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A port of our own that takes no connections.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        store = form.format(secret="hunter2", host=f"127.0.0.1:{closed.getsockname()[1]}")
        assert_fails_without_telling("hunter2", store, caplog)
    assert contents(tmp_path) == {}


def test_a_refused_password_is_not_repeated(postgres_server, caplog):
    url = sa.make_url(postgres_server).set(password="hunter2")
    assert_fails_without_telling("hunter2", url, caplog)
