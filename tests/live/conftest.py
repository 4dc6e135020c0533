import functools
import os
import secrets
import sqlite3

import pytest

import upcurve as uc
from tests.live.driving import ARMS, sql
from upcurve import policies
from upcurve._live.ledger.stored import StoredLedger
from upcurve._storage import sqlite as backend


@pytest.fixture
def postgres_server():
    url = os.environ.get("UPCURVE_TEST_POSTGRES")
    if not url:
        pytest.skip("no PostgreSQL server; run the tests under .ci/postgres")
    return own_database(url)


@functools.cache
def own_database(url):
    """Writers' locks are shared by a whole database, so workers in one would hold each other up."""
    name = f"test_{secrets.token_hex(8)}"
    sql(url, f"CREATE DATABASE {name}")
    return f"{url.rpartition('/')[0]}/{name}"


@pytest.fixture
def postgres(postgres_server):
    schema = f"test_{secrets.token_hex(8)}"
    sql(postgres_server, f"CREATE SCHEMA {schema}")
    yield f"{postgres_server}?options=-csearch_path%3D{schema}&application_name={schema}"
    sql(postgres_server, f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def sqlite(tmp_path):
    return str(tmp_path / "cases.db")


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["rollback journal", "write-ahead log"])
def journalled(request):
    return _journalled(request)


def _journalled(request):
    """A SQLite file that will get this kind of journal."""
    is_logged = request.param == "write-ahead log"
    if is_logged and not backend.has_safe_wal(sqlite3.sqlite_version_info):
        pytest.skip("this SQLite gets no write-ahead log")
    request.getfixturevalue("monkeypatch").setattr(backend, "has_safe_wal", lambda _: is_logged)
    return request.getfixturevalue("sqlite")


@pytest.fixture(params=["rollback journal", "write-ahead log", "postgres"])
def any_store(request):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    return _journalled(request)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def make(request):
    """Makes bandits in memory or in a store. In the end each must equal its own replay."""
    store = None if request.param == "memory" else request.getfixturevalue(request.param)
    made = []

    def make(arms=ARMS, policy=None, *, seed=1, **settings):
        place = {} if store is None else {"store": store, "name": f"bandit {len(made)}"}
        made.append(uc.Bandit(arms, policy or policies.UCB(), seed=seed, **place, **settings))
        return made[-1]

    yield make
    for bandit in made:
        if not bandit._ledger.closed:
            before = bandit.summary()
            bandit._ledger.learners.clear()
            assert bandit.summary().equals(before)
            bandit.close()


@pytest.fixture
def seeded_ids(monkeypatch):
    """The ids of a bandit in memory, for a stored one that is compared with a twin."""

    def new_id(ledger, learner):
        id = f"{learner.key:016x}-{learner.serial}"
        return id + "+" * bool(ledger.find(id))

    monkeypatch.setattr(StoredLedger, "new_id", new_id)
