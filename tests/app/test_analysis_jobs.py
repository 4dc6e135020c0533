"""The queue of jobs, its caps, and what is kept, read without a browser."""

import contextlib
import html
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import upcurve as uc
from tests.app.browsing import HTML
from tests.live.driving import sql
from tests.live.test_erasure import bytes_while_open as stored_bytes
from tests.server.clients import client_of, serving, wait_until
from upcurve._limits import MAX_RUNNING_JOBS, MAX_WAITING_JOBS
from upcurve._server import gate
from upcurve._server.app.analysis import keeping, runner
from upcurve._server.app.analysis.keeping import Analyses
from upcurve._storage.store import Store

pytestmark = pytest.mark.slow

LOG = b"team,success\n" + b"north,yes\nsouth-secret,no\nnorth,no\nsouth-secret,yes\n" * 5
FIT = {"arm": 0, "outcome": 1, "lower_is_better": "higher"}


@pytest.fixture
def kept(store):
    with contextlib.closing(Store(store, create=True)) as opened:
        yield Analyses(opened)


@pytest.fixture
def app(file):
    with client_of(file) as client:
        yield client


@pytest.fixture
def endless_jobs(monkeypatch):
    monkeypatch.setattr(runner, "_COMMAND", [*runner._COMMAND[:2], "-c", "input()"])


def text(response, status=200):
    assert response.status_code == status, response.text[-2000:]
    main = response.text.partition("<main>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", main)).split())


def send_file(client, content=LOG, occasion="1", name="log.csv"):
    sent = {"data": {"occasion": occasion}, "files": {"file": (name, content)}}
    return client.post("/analyses", **sent, headers=HTML, follow_redirects=True)


def upload(client, *arguments, **keywords):
    return send_file(client, *arguments, **keywords).url.path.rpartition("/")[0]


def ended(client, address):
    wait_until(lambda: client.get(f"{address}/progress.json").json() is None, 300)
    return client.get(f"{address}/progress", headers=HTML, follow_redirects=True)


def submit(client, address, **fields):
    hidden = re.findall(r'name="(version|seen)" value="(\w*)"', client.get(address).text)
    sent = dict(hidden) | fields
    return client.post(address, data=sent, headers=HTML, follow_redirects=True)


def fitted(client):
    ended(client, address := upload(client))
    submit(client, f"{address}/columns", **FIT)
    assert "Who should get the next 100" in text(ended(client, address))
    return address


def jobs_of(pid=None):
    found = []
    for child in psutil.Process(pid).children():
        with contextlib.suppress(psutil.Error):
            found += [child] * ("-P" in child.cmdline())
    return found


@pytest.mark.parametrize("size", [0, 499_999, 500_000, 1_200_001])
def test_a_file_of_any_size_is_kept_whole_and_once(kept, size):
    content = (bytes(range(251)) * 5_000)[:size]
    first, again = (kept.add("C:\\logs\\a\x1b.csv", io.BytesIO(content), "1") for _ in range(2))
    assert [row.name for row in kept.newest_first()] == ["a .csv"]
    assert kept.content(first, "log") == kept.content(again, "log") == content


def test_workers_share_one_queue_and_take_over_from_a_silent_one(kept, monkeypatch):
    keys = [kept.add("log.csv", io.BytesIO(LOG), str(n)).row.key for n in range(4)]
    claimed = [kept.claim() for _ in range(MAX_RUNNING_JOBS + 1)]
    assert [each and each.row.key for each in claimed] == [*keys[:MAX_RUNNING_JOBS], None]
    for key in keys[1:]:
        kept.cancel(key)
    assert (kept.keep(claimed[0], "running"), kept.keep(claimed[1], "running")) == (True, False)
    monkeypatch.setattr(keeping, "_SILENT_SECONDS", -1)
    assert kept.claim().row.key == keys[0]
    assert not kept.keep(claimed[0], "running")
    assert (kept.claim().row.key, kept.claim()) == (keys[0], None)
    assert "stopped each time" in kept.open(keys[0]).detail.problem


@pytest.mark.usefixtures("endless_jobs")
def test_the_queue_is_bounded_and_cancelling_ends_the_process(app):
    first = [upload(app, occasion=f"running {n}") for n in range(MAX_RUNNING_JOBS)]
    wait_until(lambda: len(jobs_of()) == MAX_RUNNING_JOBS)
    running = set(jobs_of())
    waiting = [upload(app, occasion=str(n)) for n in range(MAX_WAITING_JOBS)]
    assert "behind 7 others" in text(app.get(waiting[-1]))
    assert "queue is full" in text(send_file(app, occasion="one more"), 409)
    assert "is at work" in text(submit(app, f"{first[0]}/columns", encoding="cp1251"), 409)
    app.post(f"{first[0]}/cancel")
    app.post(f"{first[1]}/delete")
    wait_until(lambda: len(jobs_of()) == MAX_RUNNING_JOBS and running.isdisjoint(jobs_of()))
    assert "cancelled" in text(app.get(first[0]))
    assert "Not found" in text(app.get(first[1], headers=HTML), 404)


@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [("MAX_JOB_BYTES", 30e6, "0.03 GB of memory"), ("MAX_JOB_SECONDS", 0.06, "0.001 minutes")],
)
def test_a_job_past_a_cap_is_stopped(app, monkeypatch, limit, value, said):
    monkeypatch.setattr(runner, limit, value)
    assert f"stopped at the cap of {said}" in text(ended(app, upload(app)))
    assert jobs_of() == []


def test_a_job_that_dies_is_reported(app, monkeypatch):
    monkeypatch.setattr(runner, "_COMMAND", [*runner._COMMAND[:2], "-c", "exit(3)"])
    assert "This failed" in text(ended(app, upload(app)))


def test_a_job_is_taken_up_again_after_a_stop(store, monkeypatch):
    with monkeypatch.context() as patch, client_of(store) as client:
        patch.setattr(runner, "_COMMAND", [*runner._COMMAND[:2], "-c", "input()"])
        address = upload(client)
        wait_until(jobs_of)
    assert jobs_of() == []
    with client_of(store) as client:
        wait_until(lambda: sql(store, "SELECT state FROM upcurve_analyses") == [("idle",)])
        assert "Read 20 rows" in text(client.get(address))


def test_a_job_does_not_outlive_a_killed_service_or_get_its_token(file):
    with serving(file, UPCURVE_TOKEN="secret") as service:
        service.client.headers["Authorization"] = "Bearer secret"
        upload(service.client, b"team,success\n" + b"north,yes\n" * 2_000_000)
        wait_until(lambda: jobs_of(service.process.pid))
        [job] = jobs_of(service.process.pid)
        assert "UPCURVE_TOKEN" not in job.environ()
        folder = Path(job.cmdline()[-1])
        service.process.kill()
        wait_until(lambda: not job.is_running() or job.status() == psutil.STATUS_ZOMBIE)
    assert not folder.exists()


def test_a_file_past_the_limit_is_refused_and_not_kept(app, monkeypatch):
    monkeypatch.setattr(gate, "MAX_UPLOAD_BYTES", 1_000)
    assert "1,000 bytes at most" in text(send_file(app, bytes(2_100_000)), 413)
    assert "log.csv" not in text(app.get("/analyses"))


def test_a_reading_token_changes_nothing(file):
    with client_of(file, "full", "reading") as client:
        client.headers["Authorization"] = "Bearer full"
        address = upload(client)
        client.headers["Authorization"] = "Bearer reading"
        assert "log.csv" in text(client.get("/analyses"))
        for page in "/analyses", *(f"{address}/{it}" for it in ("columns", "cancel", "delete")):
            assert client.post(page).status_code == 403
        del client.headers["Authorization"]
        assert client.get(f"{address}/downloads/plan.csv").status_code == 401


def test_planning_again_needs_no_log_and_deleting_leaves_no_trace(app, file):
    address = fitted(app)
    for fields, said in [
        ({"next": "1.5"}, "whole number from 1 to 100,000"),
        ({"floor": "120"}, "percentage from 0 to 100"),
        ({"least-0": 9, "most-0": 3}, "more than the most"),
        ({"name-2": "NORTH"}, "on the roster already"),
        ({"least-2": 5}, "numbers but no name"),
        ({"own-1": 5}, "only if available"),
        ({"own-0": "1e999"}, "past the limit"),
        ({"available-0": ""}, "at least one arm"),
    ]:
        assert said in text(submit(app, f"{address}/plan", **{"available-0": "on"} | fields), 422)
    stale = {"seen": "old", "next": 9, "available-0": "on"}
    assert "changed after you opened" in text(submit(app, f"{address}/plan", **stale), 409)

    [(files,)] = sql(file, "SELECT count(DISTINCT file) FROM upcurve_files")
    log = app.app.state.runner.analyses.open(address.rpartition("/")[2]).detail.files["log"]
    sql(file, f"UPDATE upcurve_files SET content = x'00' WHERE file = '{log}'")
    for _ in range(2):
        assert submit(app, f"{address}/plan", next=7, **{"available-1": "on"}).status_code == 200
    assert "give 7 to south-secret" in text(ended(app, address))
    wait_until(lambda: sql(file, "SELECT count(DISTINCT file) FROM upcurve_files") == [(files,)])

    app.post(f"{address}/delete")
    assert sql(file, "SELECT count(*) FROM upcurve_files") == [(0,)]
    assert not any(b"south-secret" in path.read_bytes() for path in Path(file).parent.iterdir())


def test_a_fit_that_fails_leaves_the_report_and_a_bandit_is_made_once(app):
    address = fitted(app)
    submit(app, f"{address}/columns", **FIT, matures=30)
    assert "name a column of dates with the field ‘When it was’." in text(ended(app, address))
    assert "Who should get" in text(app.get(address))
    assert "--matures" not in text(app.get(f"{address}/downloads"))

    app.post("/v1/bandits", json={"name": "taken", "arms": ["a"], "policy": "Uniform"})
    assert "already; give another name" in text(submit(app, f"{address}/live", name="taken"), 409)
    for _ in range(2):
        assert submit(app, f"{address}/live", name="a/b").status_code == 200
    assert ended(app, address).url.raw_path == b"/bandits/~a%252Fb"
    assert submit(app, f"{address}/live", name="a/b").url.raw_path == b"/bandits/~a%252Fb"
    assert len(app.get("/v1/bandits/a%2Fb/decisions").json()["decisions"]) == 20


def test_a_bandit_keeps_the_logs_references_and_dates(app, file):
    lines = [f"C-{n},{'ab'[n % 2]},2025-03-{n // 2 + 1:02},{n % 3 % 2}" for n in range(40)]
    content = "\n".join(["Case ref,team,date,success", *lines[::-1]]).encode()
    ended(app, address := upload(app, content))
    submit(app, f"{address}/columns", **FIT | {"arm": 1, "outcome": 3, "order": 2})
    ended(app, address)
    submit(app, f"{address}/live", name="kept")
    ended(app, address)
    with uc.Bandit.open(file, "kept") as bandit:
        case = bandit.history().set_index("id").loc["C-7"]
    assert (case["arm"], case["outcome"], f"{case['at']:%F}") == ("b", 1, "2025-03-04")


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_an_erasure_reaches_the_analysis_that_a_bandit_was_made_from(store, kind):
    def go_live(name):
        submit(client, f"{address}/live", name=name)
        ended(client, address)
        with uc.Bandit.open(store, name) as bandit:
            return bandit.history()

    names = [f"customer-{number % 6}-" for number in range(60)]
    log = pd.DataFrame(
        {"team": ["north", "south"] * 30, "score": np.arange(60) % 7 / 8, "who": names}
    )
    log["note"] = [f"note-{number}-" for number in range(60)]
    content = io.BytesIO()
    getattr(log, {"xlsx": "to_excel"}.get(kind, f"to_{kind}"))(content, index=False)
    with client_of(store) as client:
        ended(client, address := upload(client, content.getvalue(), name=f"log.{kind}"))
        submit(client, f"{address}/columns", **FIT, segment=2)
        ended(client, address)
        cases = go_live("first").set_index("segment")
        with uc.Bandit.open(store, "first") as bandit:
            assert bandit.erase(segment=names[0]) == 10
            assert bandit.erase(id=cases["id"][names[1]].iloc[2]) == 1
        assert [it in stored_bytes(store) for it in (b"customer-0-", b"note-13-")] == [False] * 2
        assert all(it in stored_bytes(store) for it in (b"note-7-", b"note-14-", b"note-19-"))
        assert "Who should get the next 100" in text(ended(client, address))
        assert "customer-0-" not in text(client.get(f"{address}/columns"))
        kept = log.drop(13).query("who != 'customer-0-'")
        again = go_live("second")
        assert (
            again[["segment", "outcome"]].values.tolist() == kept[["who", "score"]].values.tolist()
        )
