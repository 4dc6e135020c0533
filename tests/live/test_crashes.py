"""Many processes on one bandit, killed or cut off at any moment.

UPCURVE_TEST_ROUNDS sets the rounds of SIGKILL; with -s the tests print what they counted.
"""

import contextlib
import gc
import os
import random
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
import sqlalchemy as sa

import upcurve as uc
from tests.live.driving import ARMS, FORK, ROUNDS, outcome_of, play, sql
from upcurve import StoreError
from upcurve.policies import Thompson

pytestmark = pytest.mark.slow

SETTINGS = {"arms": ARMS, "policy": Thompson(), "seed": 1, "log_probabilities": False}


@pytest.fixture(autouse=True)
def _loaded_before_the_fork(tmp_path):
    uc.Bandit(**SETTINGS, store=tmp_path / "warm.db").close()
    if os.environ.get("UPCURVE_TEST_POSTGRES"):
        sa.create_engine("postgresql+psycopg://").dispose()
    # Or the collector would copy all of this process's pages in each writer.
    gc.freeze()
    yield
    gc.unfreeze()


@contextlib.contextmanager
def running(work, count):
    writers = [FORK.Process(target=work, args=[number]) for number in range(count)]
    for writer in writers:
        writer.start()
    try:
        yield writers
    finally:
        for writer in writers:
            writer.kill()
        for writer in writers:
            writer.join()


class Receipts:
    """What the writers were told had been stored, in a file that outlives them."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def add(self, decision, outcome=""):
        with self.path.open("a") as file:
            file.write(f"{decision.id},{decision.arm},{outcome}\n")

    def read(self):
        return [line.split(",") for line in self.path.read_text().split("\n")[:-1]]

    def wait_for(self, more, writers):
        wanted, deadline = len(self.read()) + more, time.monotonic() + 120
        while len(self.read()) < wanted:
            assert time.monotonic() < deadline
            assert all(writer.is_alive() for writer in writers)
            time.sleep(0.01)

    def assert_honoured(self, store):
        """Each is in the ledger, and the ledger is what one writer alone would have made."""
        with uc.Bandit.open(store) as bandit:
            cases = {case.id: case for case in bandit.history().itertuples()}
            summary = bandit.summary()
        receipts = self.read()
        for id, arm, outcome in receipts:
            assert cases[id].arm == arm
            assert not outcome or cases[id].outcome == float(outcome)
        assert max(Counter(id for id, _, outcome in receipts if not outcome).values()) == 1
        alone = uc.Bandit(**SETTINGS)
        events = sql(store, "SELECT seq, kind, id, outcome FROM upcurve_events ORDER BY seq")
        for expected, (seq, kind, id, outcome) in enumerate(events, 1):
            assert seq == expected
            if kind == "decided":
                assert alone.decide(id=id).arm == cases[id].arm
            else:
                alone.observe(id, outcome)
        assert summary.equals(alone.summary())
        print(f"\n{len(receipts):,} events acknowledged, {len(events):,} stored, none lost")
        return len(receipts), len(events)


def test_eight_processes_create_one_bandit_and_make_400_decisions(store, tmp_path):
    receipts, start = Receipts(tmp_path / "receipts"), FORK.Barrier(8)

    def work(_):
        start.wait(120)
        with uc.Bandit(**SETTINGS, store=store) as bandit:
            for _ in range(50):
                receipts.add(bandit.decide())

    with running(work, 8) as writers:
        for writer in writers:
            writer.join(300)
        assert [writer.exitcode for writer in writers] == [0] * 8
    assert receipts.assert_honoured(store) == (400, 400)


def test_a_bandit_that_is_open_can_be_forked(store):
    with uc.Bandit(**SETTINGS, store=store) as bandit:
        play(bandit, 1)
        with running(lambda _: (play(bandit, 5), bandit.close()), 2) as writers:
            play(bandit, 5)
            for writer in writers:
                writer.join(120)
            assert [writer.exitcode for writer in writers] == [0, 0]
        assert bandit.summary().outcomes.sum() == 16


def test_killed_writers_lose_nothing_that_was_acknowledged(store, tmp_path):
    receipts, luck = Receipts(tmp_path / "receipts"), random.Random(1)

    def work(_):
        bandit = uc.Bandit(**SETTINGS, store=store)
        for _ in range(10_000):
            decision = bandit.decide()
            receipts.add(decision)
            bandit.observe(decision.id, outcome_of(decision))
            receipts.add(decision, outcome_of(decision))

    for _ in range(ROUNDS):
        with running(work, 2) as writers:
            receipts.wait_for(luck.randint(1, 10), writers)
            time.sleep(luck.random() / 100)
    acknowledged, stored = receipts.assert_honoured(store)
    assert ROUNDS <= acknowledged <= stored <= acknowledged + 2 * ROUNDS


@pytest.fixture
def own_server(postgres_server):
    """Its URL and its pg_ctl. Restarting the shared server would fail other tests."""
    script = 'echo "$UPCURVE_TEST_POSTGRES" "$UPCURVE_TEST_PG_CTL"; cat'
    command = [Path(__file__).parents[2] / ".ci" / "postgres", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield server.stdout.readline().decode().split()


def test_postgres_restarted_under_load_loses_nothing(own_server, tmp_path):
    (store, pg_ctl), receipts = own_server, Receipts(tmp_path / "receipts")
    errors, stop = FORK.Value("i"), FORK.Event()

    def retried(call, *arguments, **options):
        while True:
            try:
                return call(*arguments, **options)
            except StoreError:
                errors.value += 1
                time.sleep(0.05)

    def work(number):
        bandit = retried(uc.Bandit, **SETTINGS, store=store)
        for step in range(20_000):
            decision = retried(bandit.decide, id=f"{number}-{step}")
            receipts.add(decision)
            retried(bandit.observe, decision.id, outcome_of(decision))
            receipts.add(decision, outcome_of(decision))
            if stop.is_set():
                break

    restarts = max(ROUNDS // 20, 2)
    with running(work, 3) as writers:
        for restart in range(restarts):
            receipts.wait_for(30, writers)
            # An immediate stop is a crash: the server recovers from its log.
            mode = "fast" if restart % 2 else "immediate"
            subprocess.run([pg_ctl, "restart", "--mode", mode], check=True, timeout=120)
        receipts.wait_for(30, writers)
        stop.set()
        for writer in writers:
            writer.join(120)
    acknowledged, stored = receipts.assert_honoured(store)
    print(f"{restarts} restarts, {errors.value} calls failed and were retried")
    assert errors.value > 0
    assert acknowledged == stored
