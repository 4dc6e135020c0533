"""What the service does while a bandit is held up or its database is away."""

import contextlib
import logging
import sqlite3
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

import upcurve as uc
from tests.live.driving import sql
from tests.server.clients import TEAMS, answer, client_of, make, refusal, wait_until
from tests.server.stores import POSTGRES, administer, needs_postgres
from upcurve import StoreError
from upcurve._live.learning.batches import EventBatch
from upcurve._live.learning.replay import REPLAY_PAGE


def arrivals(client, monkeypatch, way="write"):
    """A list that grows by one for each request that starts to wait in a queue."""
    arrived = []

    def counted(wait):
        return lambda *arguments: arrived.append(1) or wait(*arguments)

    queues = client.app.state.queues
    monkeypatch.setattr(queues, way, counted(getattr(queues, way)))
    return arrived


@pytest.mark.parametrize(
    ("route", "body"), [("/decisions", {}), ("/batch/decisions", {"decisions": [{}]})]
)
def test_a_bandit_that_is_held_up_holds_up_nothing_else(file, monkeypatch, route, body):
    crowd = 60  # more than the worker has threads
    with client_of(file) as client, ThreadPoolExecutor(crowd + 1) as threads:
        other = make(client, "other")
        make(client)
        arrived = arrivals(client, monkeypatch, "alone" if body else "write")
        with client.app.state.catalog.open("teams")._ledger.lock:
            held = [threads.submit(client.post, TEAMS + route, json=body) for _ in range(crowd)]
            wait_until(lambda: len(arrived) == crowd)
            for path in ("/healthz", "/metrics", f"{other}/summary"):
                assert threads.submit(client.get, path).result(60).status_code == 200
            assert not any(request.done() for request in held)
        assert len({str(answer(request.result())) for request in held}) == crowd


@pytest.mark.parametrize("fault", [None, RuntimeError, StoreError])
def test_writes_that_wait_share_a_commit_but_not_each_others_faults(file, monkeypatch, fault):
    with client_of(file) as client, ThreadPoolExecutor(6) as threads:
        make(client)
        bandit = client.app.state.catalog.open("teams")
        batch, decide, commits = bandit.batch, bandit.decide, []
        monkeypatch.setattr(bandit, "batch", lambda *given: commits.append(given) or batch(*given))

        def faulty(**asked):
            decision = decide(**asked)
            if fault and asked["id"] == "d":
                raise fault("after the event was added")
            return decision

        monkeypatch.setattr(bandit, "decide", faulty)
        arrived, sent = arrivals(client, monkeypatch), []
        bodies = [{"id": "a"}, {"id": "b"}, {"eligible": ["nobody"]}, {"id": "d"}, {"id": "b"}]
        with bandit._ledger.lock:
            for body in bodies:
                sent.append(threads.submit(client.post, f"{TEAMS}/decisions", json=body))
                wait_until(lambda: len(arrived) == len(sent))
        statuses, kept = {
            None: ([200, 200, 422, 200, 200], "abd"),
            RuntimeError: ([200, 200, 422, 500, 200], "ab"),
            StoreError: ([200, 503, 503, 503, 503], "a"),
        }[fault]
        assert [request.result().status_code for request in sent] == statuses
        assert len(commits) == (6 if fault is RuntimeError else 2)
        assert bandit.history()["id"].tolist() == list(kept)


@needs_postgres
def test_an_outage_gives_503_shows_no_password_and_passes(caplog):
    caplog.set_level(logging.INFO)
    user = f"service_{uuid.uuid4().hex}"
    url = sa.make_url(POSTGRES).set(username=user, password="hunter@2/hunter")
    administer(f"CREATE ROLE {user} LOGIN PASSWORD '{url.password}'")
    administer(f"CREATE SCHEMA AUTHORIZATION {user}")
    try:
        with client_of(url.render_as_string(hide_password=False)) as client:
            make(client)
            first = answer(client.post(f"{TEAMS}/decisions", json={"id": "a"}))
            administer(f"ALTER ROLE {user} PASSWORD 'changed'")
            administer(
                "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
                f"WHERE usename = '{user}'"
            )
            for method, path in [("POST", f"{TEAMS}/decisions"), ("GET", "/healthz"), ("GET", "/")]:
                response = client.request(method, path)
                assert "hunter" not in refusal(response, 503, "store_unavailable")
                assert response.headers["retry-after"] == "1"
            assert 'status="503"' in client.get("/metrics").text
            administer(f"ALTER ROLE {user} PASSWORD '{url.password}'")
            assert answer(client.post(f"{TEAMS}/decisions", json={"id": "a"})) == first
            assert len(answer(client.get(f"{TEAMS}/decisions"))["decisions"]) == 1
    finally:
        administer(f"DROP SCHEMA {user} CASCADE; DROP ROLE {user}")
    assert "password authentication failed" in caplog.text
    assert "hunter" not in caplog.text


@pytest.mark.parametrize(
    ("route", "body"), [("/decisions", {}), ("/batch/decisions", {"decisions": [{}]})]
)
def test_requests_that_wait_for_a_held_lock_share_one_timeout(file, monkeypatch, route, body):
    """All are refused though the lock is freed before a second wait could have ended."""
    with client_of(f"sqlite:///{file}?timeout=1") as client, ThreadPoolExecutor(6) as threads:
        make(client)
        with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            sent = [threads.submit(client.post, TEAMS + route, json=body) for _ in range(6)]
            wait_until(lambda: any(request.done() for request in sent))
            time.sleep(0.75)
        assert [request.result().status_code for request in sent] == [503] * 6
        assert answer(client.get(f"{TEAMS}/decisions"))["decisions"] == []


def test_the_service_is_unhealthy_only_while_a_lock_is_held(file):
    with client_of(f"sqlite:///{file}?timeout=0.5") as client:
        make(client)
        with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            assert client.get("/healthz").status_code == 503
        assert client.get("/healthz").status_code == 200


def test_a_long_segment_is_replayed_outside_a_batchs_transaction(file, monkeypatch):
    with uc.Bandit(["a"], uc.policies.UCB(), store=file, name="teams") as bandit:
        bandit.record_table(
            {"arm": ["a"] * 5_000, "outcome": [1] * 5_000, "s": ["long"] * 5_000}, segment="s"
        )
    sql(file, "DELETE FROM upcurve_snapshots")
    under_lock, apply = [], EventBatch.replay
    with client_of(file) as client:
        ledger = client.app.state.catalog.open("teams")._ledger

        def counted(page, learner):
            under_lock.extend([ledger._is_writing] * page.events.size)
            apply(page, learner)

        monkeypatch.setattr(EventBatch, "replay", counted)
        batch = {"decisions": [{"segment": "new"}, {"segment": "long"}]}
        answer(client.post(f"{TEAMS}/batch/decisions", json=batch))
    assert (len(under_lock), sum(under_lock)) == (10_000, REPLAY_PAGE)
