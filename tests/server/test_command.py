"""`upcurve serve` as a process, on loopback."""

import contextlib
import errno
import os
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import upcurve as uc
from tests.server.clients import TEAMS, answer, client_of, make, serving, start, wait_until
from upcurve._service.catalog import Catalog

pytestmark = pytest.mark.slow

# Every request then opens a connection, which any worker may accept.
CLOSE = {"connection": "close"}


def samples(client, name):
    families = text_string_to_metric_families(client.get("/metrics", headers=CLOSE).text)
    return [sample for family in families for sample in family.samples if sample.name == name]


def refused(*arguments, **variables):
    process = start(*arguments, **variables)
    output, errors = process.communicate(timeout=60)
    assert "Traceback" not in errors
    assert not output
    return process.returncode, errors


def test_two_workers_share_the_ledger_and_the_metrics_and_stop_cleanly(store, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    variables = {"UPCURVE_TOKEN": "open-sesame", "TMPDIR": str(scratch)}
    with serving(store, "--workers", 2, "--access-log", **variables) as (process, _, client):
        assert client.get("/metrics").status_code == 401
        client.headers["authorization"] = "Bearer open-sesame"
        make(client)

        def both_have_answered():
            client.get("/healthz", headers=CLOSE)
            return len(list(scratch.glob("*/counter_*"))) == 2

        def decide(number):
            body = {"id": number // 2}
            return answer(client.post(f"{TEAMS}/decisions", json=body, headers=CLOSE))

        wait_until(both_have_answered)
        with ThreadPoolExecutor(8) as threads:
            decisions = list(threads.map(decide, range(100)))
        assert decisions[::2] == decisions[1::2]
        for _ in range(4):
            (count,) = samples(client, "upcurve_decisions_total")
            assert (count.labels, count.value) == ({"bandit": "teams"}, 100)
        process.terminate()
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (0, "")
    assert output.count(f"POST {TEAMS}/decisions") == 100
    assert "open-sesame" not in output
    assert not any(scratch.iterdir())
    with uc.Bandit.open(store, name="teams") as bandit:
        assert bandit.summary()["decisions"].sum() == 50


def test_metrics_come_back_after_their_folder_is_removed(file, tmp_path):
    with serving(file, "--workers", 2, TMPDIR=str(tmp_path)) as (_, _, client):
        make(client)
        wait_until(lambda: len(list(tmp_path.glob("*/histogram_*"))) == 2)
        shutil.rmtree(next(tmp_path.glob("upcurve-metrics-*")))
        assert samples(client, "upcurve_http_requests_total")
        for _ in range(20):
            answer(client.post(f"{TEAMS}/decisions", headers=CLOSE))
        assert [each.value for each in samples(client, "upcurve_decisions_total")] == [20]


def test_a_request_under_way_is_finished_before_stopping(file):
    with serving(file) as (process, url, client):
        make(client)
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as connection:
            head = f"POST {TEAMS}/decisions HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
            connection.sendall(
                f"{head}Content-Type: application/json\r\nContent-Length: 2\r\n\r\n".encode()
            )
            assert b"100 Continue" in connection.recv(1000)
            process.send_signal(signal.SIGINT)
            wait_until(lambda: not is_up(client))
            connection.sendall(b"{}")
            assert b"200 OK" in connection.recv(1000)
        assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 0
    with uc.Bandit.open(file, name="teams") as bandit:
        assert len(bandit.history()) == 1


def test_a_dead_worker_is_replaced_and_workers_end_with_their_supervisor(file, tmp_path):
    def workers_that_answered():
        is_up(client)
        return [int(path.stem.partition("_")[2]) for path in tmp_path.glob("*/counter_*")]

    with serving(file, "--workers", 2, TMPDIR=str(tmp_path)) as (process, _, client):
        wait_until(workers_that_answered)
        os.kill(workers_that_answered()[0], signal.SIGKILL)
        wait_until(lambda: len(workers_that_answered()) == 3, seconds=100)
        process.kill()
        process.communicate(timeout=60)  # The pipes close when the last worker has gone.
        assert not is_up(client)


def is_up(client):
    with contextlib.suppress(httpx.TransportError):
        return client.get("/healthz", headers=CLOSE).is_success
    return False


def test_a_port_in_use(file):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, message = refused("--store", file, "--port", taken.getsockname()[1])
    assert status == 2
    assert "in use" in message


def test_a_database_that_is_down_is_reported_without_its_password():
    with socket.socket() as nobody_listens:
        nobody_listens.bind(("127.0.0.1", 0))
        port = nobody_listens.getsockname()[1]
        url = f"postgresql://ann:hunter2@127.0.0.1:{port}/cases?password=hunter3"
        status, message = refused("--port", 0, UPCURVE_STORE=url)
    assert status == 1
    assert str(port) in message
    assert "hunter" not in message


def test_metrics_name_routes_not_what_clients_typed(client):
    make(client)
    client.post(f"{TEAMS}/batch/decisions", json={"decisions": [{"id": "a"}, {"id": "b"}]})
    for id in "abc":
        client.put(f"{TEAMS}/decisions/{id}/outcome", json={"outcome": 1})
    client.request("BREW", "/coffee")
    counts = {
        (each.labels["method"], each.labels["route"], each.labels["status"]): each.value
        for each in samples(client, "upcurve_http_requests_total")
    }
    assert counts == {
        ("POST", "/v1/bandits", "201"): 1,
        ("POST", "/v1/bandits/{name}/batch/decisions", "200"): 1,
        ("PUT", "/v1/bandits/{name}/decisions/{id}/outcome", "200"): 2,
        ("PUT", "/v1/bandits/{name}/decisions/{id}/outcome", "404"): 1,
        ("other", "none", "404"): 1,
    }
    for name in ("upcurve_decisions_total", "upcurve_outcomes_total"):
        assert [each.value for each in samples(client, name)] == [2]


def test_a_worker_answers_at_once_and_is_ready_when_its_bandits_are_loaded(file, monkeypatch):
    for name in ("first", "second"):
        uc.Bandit(["north"], uc.policies.UCB(), store=file, name=name).close()
    loaded, may_load = [], threading.Event()
    monkeypatch.setattr(Catalog, "load", lambda _, name: may_load.wait(60) and loaded.append(name))
    with client_of(file) as client:
        assert client.get("/healthz").status_code == 503
        may_load.set()
        wait_until(lambda: client.get("/healthz").is_success)
        assert loaded == ["first", "second"]


def test_it_stops_without_waiting_for_the_compiler(file, tmp_path):
    uc.Bandit(["north"], store=file).close()
    cache = tmp_path / "empty cache"
    with start("--store", file, "--port", 0, UPCURVE_CACHE_DIR=str(cache)) as process:
        url = process.stderr.readline().split()[-1]
        assert httpx.get(f"{url}/healthz", timeout=120, trust_env=False).status_code == 503
        process.terminate()
        assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 0
    assert not list(cache.glob("decide-*.code"))


def test_two_workers_that_are_stopping_refuse_new_connections(file, tmp_path):
    def is_refused():
        with socket.socket() as probe:
            return probe.connect_ex(address) == errno.ECONNREFUSED

    with serving(file, "--workers", 2, TMPDIR=str(tmp_path)) as (process, url, client):
        address = "127.0.0.1", httpx.URL(url).port
        wait_until(lambda: is_up(client) and len(list(tmp_path.glob("*/counter_*"))) == 2)
        with socket.create_connection(address) as unfinished:
            head = "POST /v1/bandits HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
            unfinished.sendall(f"{head}Content-Length: 2\r\n\r\n".encode())
            assert b"100 Continue" in unfinished.recv(1000)
            process.terminate()
            wait_until(is_refused, seconds=20)
            assert process.poll() is None
        assert process.wait(60) == 0


def test_a_removed_token_stops_on_every_worker(store, tmp_path, command):
    tokens = [command("token", "add", name, "--store", store)[1].strip() for name in "ab"]
    with serving(store, "--workers", 2, TMPDIR=str(tmp_path)) as (_, _, client):
        wait_until(lambda: is_up(client) and len(list(tmp_path.glob("*/counter_*"))) == 2)

        def statuses(token):
            headers = CLOSE | {"authorization": f"Bearer {token}"}
            return {client.get("/v1/bandits", headers=headers).status_code for _ in range(20)}

        assert list(map(statuses, tokens)) == [{200}, {200}]
        assert command("token", "remove", "a", "--store", store)[0] == 0
        assert list(map(statuses, tokens)) == [{401}, {200}]
