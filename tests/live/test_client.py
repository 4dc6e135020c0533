"""`connect` and `connect_async` against a real service: the live contract, and then trouble."""

import asyncio
import contextlib
import inspect
import io
import itertools
import random
import socket
import subprocess
import sys
import threading
import uuid
from datetime import datetime, timedelta

import httpx
import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.live import (
    test_audit,
    test_contract,
    test_copies,
    test_decide_table,
    test_erasure,
    test_maturing,
    test_named_features,
    test_observe_table,
    test_slates,
    test_update,
)
from tests.live.driving import ARMS, play
from tests.live.services import losing_answers, serving
from upcurve._client import exchange
from upcurve.policies import UCB

# These need what only a bandit in this process has.
IN_PROCESS = {
    "test_an_interrupted_batch_is_undone",
    "test_a_copy_in_memory",
    "test_a_copy_in_another_store",
    "test_the_columns_of_an_array_context_are_matched_by_name",
    "test_the_same_features_for_every_arm_get_a_warning",
}
MODULES = test_contract, test_copies, test_decide_table, test_erasure, test_named_features
CONTRACT = [
    test
    for module in (
        *MODULES,
        test_audit,
        test_maturing,
        test_observe_table,
        test_slates,
        test_update,
    )
    for name, test in vars(module).items()
    if name.startswith("test_") and name not in IN_PROCESS
    if list(inspect.signature(test).parameters) == ["make"]
]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    store = str(tmp_path_factory.mktemp("service") / "cases.db")
    with serving(store) as url:
        yield store, url, itertools.count()


class Awaited:
    """The asyncio client behind blocking methods."""

    def __init__(self, bandit, loop):
        self._bandit, self._loop = bandit, loop

    def __getattr__(self, name):
        found = getattr(self._bandit, name)
        if inspect.isawaitable(found):
            return self._wait(found)
        return lambda *given, **named: self._wait(found(*given, **named))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _wait(self, call):
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()


@pytest.fixture
def loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request, loop):
    def connect(*given, **named):
        if request.param == "blocking":
            return stack.enter_context(uc.connect(*given, **named))
        return stack.enter_context(Awaited(uc.connect_async(*given, **named), loop))

    with contextlib.ExitStack() as stack:
        yield connect


def made(service, arms=ARMS, policy=None, *, seed=1, **settings):
    store, _, numbers = service
    name = f"bandit/{next(numbers)}"
    uc.Bandit(arms, policy or UCB(), seed=seed, store=store, name=name, **settings).close()
    return name


@pytest.mark.parametrize("test", CONTRACT, ids=lambda test: test.__name__)
@pytest.mark.slow
def test_the_live_contract(service, connect, test, monkeypatch):
    # Outcomes follow from ids, so the ones that the client makes up are seeded.
    bits = random.Random(1).getrandbits
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(int=bits(128), version=4))
    test(lambda *given, **named: connect(service[1], made(service, *given, **named)))


def test_the_client_has_each_method_of_a_bandit_with_its_arguments():
    remote = uc.connect("http://127.0.0.1:1", "unused")
    for name in set(dir(uc.Bandit)) - {"open"}:
        assert name.startswith("_") or name in dir(remote)
        if not name.startswith("_") and name != "copy" and callable(getattr(uc.Bandit, name)):
            ours = set(inspect.signature(getattr(type(remote), name)).parameters)
            theirs = set(inspect.signature(getattr(uc.Bandit, name)).parameters)
            assert ours == theirs or ("options" in ours and ours - {"options"} < theirs)


def test_frames_are_those_of_the_bandit_itself(service, connect):
    name = made(service, ["A", 7], case_types=["easy", 2])
    remote = connect(service[1], name)
    for id in "..", "a/b?c#d", "100%":
        remote.observe(remote.decide(id=id, case_type=2, at=datetime(2025, 1, 2)).id, 1, left=True)
    remote.slate(2, case_type="easy", segment=7)
    with uc.Bandit.open(service[0], name) as local:
        for scope in {}, {"segment": 7}, {"segment": "7"}, {"all_segments": True}:
            pd.testing.assert_frame_equal(remote.history(**scope), local.history(**scope))
            pd.testing.assert_frame_equal(remote.summary(**scope), local.summary(**scope))
        assert remote.probabilities(case_type=2).equals(local.probabilities(case_type=2))


def test_a_file_is_read_as_the_bandit_would_read_it(service, connect, tmp_path):
    remote, file = connect(service[1], made(service, ["Zoë", "B"])), tmp_path / "log.csv"
    file.write_text("Last year\n\nwho;score\nZoë;0,5\nB;1\n", encoding="utf-16")
    assert remote.record_table(file, arm="who", outcome="score") == 2
    assert remote.summary()["mean"].tolist() == [0.5, 1]
    with pytest.raises(uc.InputError, match="row 2"):
        remote.record_table(io.StringIO("arm,outcome\nnobody,1\n"))
    with pytest.raises(uc.InputError, match="cannot read"):
        remote.record_table(tmp_path / "absent.csv")


def test_a_call_whose_answer_is_lost_counts_once(service, connect, monkeypatch):
    monkeypatch.setattr(exchange, "_FIRST_PAUSE", 0.001)
    name, losses = made(service), itertools.cycle([True, False])
    with losing_answers(service[1], losses.__next__) as url:
        remote = connect(url, name)
        play(remote, 3)
        remote.record("A", 1)
        remote.slate(2)
        remote.add_arm("D")
        assert len(remote.decide_table({"id": ["x", "y"]}, id="id")) == 2
        totals = remote.summary()[["decisions", "outcomes"]].sum().tolist()
        assert (totals, remote.arms) == ([8, 4], [*ARMS, "D"])


def test_a_call_that_cannot_be_repeated_says_that_it_may_have_happened(service, connect):
    name = made(service)
    with losing_answers(service[1], lambda: True) as url:
        remote = connect(url, name, retries=1)
        for call in (
            lambda: remote.record_table({"arm": ["A"], "outcome": [1]}),
            lambda: remote.decide_table({"row": [1]}),
            lambda: remote.expire(timedelta(0), 0),
            remote.decide,
        ):
            with pytest.raises(uc.StoreError, match="may have been carried out"):
                call()
    assert connect(service[1], name).history().status.tolist() == ["final", "expired", "pending"]


def test_a_service_that_is_away_gives_a_store_error_with_no_doubt(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        remote = connect(f"http://127.0.0.1:{unused.getsockname()[1]}", "any", retries=2)
        with pytest.raises(uc.StoreError, match=r"cannot use the service at .*ConnectError.*\)$"):
            remote.erase(id="a")


def test_tokens_copies_and_deletion(sqlite, connect):
    uc.Bandit(ARMS, UCB(), store=sqlite, name="one").close()
    full, reading = "f" * 32, "r" * 32
    with serving(sqlite, full, reading) as url:
        with pytest.raises(uc.InputError, match="token"):
            connect(url, "one").decide()
        with pytest.raises(uc.InputError, match="only read"):
            connect(url, "one", token=reading).decide_table({"row": [1]})
        with uc.connect(url, "one", token=full) as one, one.copy(name="two") as two:
            one.delete()
            two.decide()
            assert full not in repr(two)
            with pytest.raises(uc.InputError, match="no bandit 'one'"):
                one.decide()
            with pytest.raises(AttributeError, match="update"):
                two.floors = None
        assert len(connect(url, "two", token=reading).history()) == 1


def test_it_loads_neither_numba_nor_sqlalchemy(service):
    program = """if True:
        import sys, upcurve as uc
        bandit = uc.connect(*sys.argv[1:])
        bandit.update(floors=uc.Floors(each=0.1))
        bandit.add_arm(uc.Arm("D", experience=3))
        bandit.observe(bandit.decide().id, 1)
        assert len(bandit.history()) == 1 and bandit.floors.each == 0.1
        assert not {"numba", "sqlalchemy"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", program, service[1], made(service)], check=True)


def test_a_silent_service_gets_one_timeout_and_not_one_for_each_try():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = uc.connect(f"http://127.0.0.1:{silent.getsockname()[1]}", "any", timeout=0.3)
        with pytest.raises(uc.StoreError, match="Timeout"):
            client.decide()
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_the_default_retries_outlast_an_outage_of_six_seconds():
    steps, pauses = uc.connect("http://127.0.0.1:1", "any")._calls.arms(), []

    def refuse_all():
        step = next(steps)
        while True:
            pauses.append(step if isinstance(step, float) else 0)
            step = steps.send(httpx.Response(503))

    with pytest.raises(uc.StoreError, match="503"):
        refuse_all()
    assert 6 < sum(pauses) < 8


def test_the_async_client_outlives_its_event_loop_and_sends_any_float(service):
    store, url, _ = service
    uc.Bandit(ARMS, features={"x": "number"}, store=store, name="a/ b").close()
    client = uc.connect_async(url, "a/ b")
    for number in range(3):
        asyncio.run(client.decide(id=f"../{number}", context={"x": np.longdouble(0.5)}))
        asyncio.run(client.observe(f"../{number}", 1))
    assert asyncio.run(client.history())[["x", "outcome"]].values.tolist() == [[0.5, 1]] * 3


def test_a_backup_comes_through_the_client(service, connect, tmp_path):
    store, url, _ = service
    uc.Bandit(ARMS, UCB(), store=store, name="backed up").close()
    client = connect(url, "backed up")
    play(client, 3)
    client.backup(tmp_path / "copy.db")
    with uc.Bandit.open(tmp_path / "copy.db", "backed up") as copy:
        assert copy.history().equals(client.history())
    with pytest.raises(uc.InputError, match="already"):
        client.backup(tmp_path / "copy.db")
