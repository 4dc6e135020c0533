"""Real PostgreSQL when it stalls, has a standby or is behind PgBouncer; and nginx."""

import contextlib
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest
import sqlalchemy as sa

import upcurve as uc
from tests.live.driving import ARMS, assert_agrees_with_its_ledger, at_once, play, sql
from tests.live.services import serving
from tests.server.clients import client_of, wait_until
from upcurve.policies import UCB

pytestmark = pytest.mark.slow

# Neither server runs as root.
AS_OWNER = {"user": "postgres"} if os.geteuid() == 0 else {}


def program(name):
    places = os.pathsep.join(["/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    return shutil.which(name, path=places) or pytest.skip(f"{name} is not installed")


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as path:
        if AS_OWNER:
            shutil.chown(path, **AS_OWNER)
        yield Path(path)


@pytest.fixture
def database(postgres_server):
    sql(postgres_server, f"CREATE DATABASE {(name := f'test_{secrets.token_hex(8)}')}")
    yield f"{postgres_server.rpartition('/')[0]}/{name}"
    sql(postgres_server, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def running(port, *command, **options):
    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, **options) as process:
        try:
            wait_until(listens)
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def paused(postgres):
    """Only this test's backends, which have its schema as their name."""
    own = "SELECT pid FROM pg_stat_activity WHERE application_name = current_schema()"
    backends = [pid for (pid,) in sql(postgres, f"{own} AND pid <> pg_backend_pid()")]
    assert backends

    def send(number):
        for pid in backends:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def test_a_paused_backend_fails_the_call_and_the_next_one_works(postgres):
    store = f"{postgres}&timeout=1"
    with uc.Bandit(ARMS, UCB(), store=store) as bandit, contextlib.ExitStack() as stack:
        for call in bandit.decide, bandit.summary:
            play(bandit, 1)
            with paused(postgres), pytest.raises(uc.StoreError, match="did not answer"):
                call()
        with pytest.raises(uc.StoreError, match="did not answer"):
            at_once(bandit, lambda: (bandit.decide(), stack.enter_context(paused(postgres))))
        # That backend still holds the bandit's lock.
        with pytest.raises(uc.StoreError, match=r"lock timeout|did not answer"):
            bandit.decide()
        stack.close()
        play(bandit, 1)
        assert_agrees_with_its_ledger(bandit, postgres)
        assert bandit.summary()["decisions"].sum() == 3
    with client_of(store) as client:
        assert client.get("/healthz").status_code == 200
        with paused(postgres):
            assert client.get("/healthz").status_code == 503


def test_a_server_that_takes_connections_and_says_nothing_fails_the_call():
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(uc.StoreError, match="timeout"),
    ):
        uc.Bandit.open(f"postgresql://127.0.0.1:{silent.getsockname()[1]}/cases?timeout=2")


def test_a_standby_is_passed_over_and_alone_is_not_healthy(postgres, postgres_server, folder, port):
    uc.Bandit(ARMS, UCB(), store=postgres).close()
    copy = "-D", folder / "data", "-R", "--checkpoint=fast", "--no-sync", "-d", postgres_server
    subprocess.run([program("pg_basebackup"), *copy], check=True, cwd=folder, **AS_OWNER)
    primary, standby = f"127.0.0.1:{sa.make_url(postgres).port}", f"127.0.0.1:{port}"
    command = program("postgres"), "-D", folder / "data", "-p", str(port)
    with running(port, *command, cwd=folder, **AS_OWNER):
        alone = postgres.replace(primary, standby)
        wait_until(lambda: subprocess.run([program("pg_isready"), "-qd", alone]).returncode == 0)
        with uc.Bandit.open(postgres.replace(primary, f"{standby},{primary}")) as bandit:
            play(bandit, 2)
        with client_of(alone) as client:
            assert client.get("/v1/bandits").status_code == 200
            assert client.get("/healthz").status_code == 503


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_behind_pgbouncer_it_works_and_leaves_no_setting(database, folder, port, mode):
    url = sa.make_url(database)
    (folder / "users").write_text(f'"{url.username}" "{url.password}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\ncases = host=127.0.0.1 port={url.port} dbname={url.database}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\n"
        f"default_pool_size = {1 if mode == 'transaction' else 10}\n"
    )
    store = f"postgresql://{url.username}:{url.password}@127.0.0.1:{port}/cases"
    settings = "SELECT current_setting('enable_seqscan'), current_setting('lock_timeout')"
    with (
        running(port, program("pgbouncer"), "-q", "pgbouncer.ini", cwd=folder, **AS_OWNER),
        uc.Bandit(ARMS, UCB(), store=store) as bandit,
        uc.Bandit.open(store) as other,
    ):
        for _ in range(15):
            play(bandit, 1), play(other, 1)
        assert sql(store, settings) == [("on", "0")]
        assert_agrees_with_its_ledger(bandit, database)
        assert other.summary()["outcomes"].sum() == 30


def test_pages_and_routes_work_behind_nginx_with_a_prefix(sqlite, tmp_path, port):
    uc.Bandit(ARMS, UCB(), store=sqlite, name="north/east").close()
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    with serving(sqlite, "secret") as service:
        (tmp_path / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; events {} http { access_log off; "
            + "".join(f"{kind}_temp_path {tmp_path}; " for kind in kinds)
            + f"server {{ listen 127.0.0.1:{port}; "
            + f"location /a/b/ {{ proxy_pass {service}/; }} }} }}"
        )
        command = program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"
        root, headers = f"http://127.0.0.1:{port}/a/b/", {"accept": "text/html"}
        with (
            running(port, *command),
            uc.connect(root, "north/east", token="secret") as client,
            httpx.Client(headers=headers, follow_redirects=True, trust_env=False) as browser,
        ):
            for id in "2026/7", "a//b", "../c", "50%2F", "é ?#":
                client.observe(client.reassign(client.decide(id=id).id).id, 1)
                assert client.explain(id)["eligible"].sum() == 2
            assert client.summary()["outcomes"].sum() == 5
            client.decide(id="pending")
            sign_in = browser.get(f"{root}new")
            page = browser.post(sign_in.url, data={"token": "secret"})
            assert page.url == f"{root}new"
            # Every address that any page gives leads somewhere under the prefix.
            seen, waiting = set(), [str(page.url)]
            while waiting:
                page = browser.get(address := waiting.pop())
                assert page.status_code == 200, address
                for kind, link in re.findall(r' (href|src|action)="([^"#]+)', page.text):
                    found = urljoin(str(page.url), link.replace("&amp;", "&"))
                    assert found.startswith((root, "data:")), found
                    if found.startswith(root) and kind != "action" and found not in seen:
                        seen.add(found), waiting.append(found)
            assert len(seen) > 20
