"""Whatever stops a call, it leaves no lock and waits no longer than it says."""

import contextlib
import gc
import os
import random
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import upcurve as uc
from tests.live.driving import (
    ARMS,
    FORK,
    ROUNDS,
    assert_agrees_with_its_ledger,
    connect,
    play,
    sql,
)
from upcurve._storage.connection import Connection
from upcurve.policies import UCB


def assert_unlocked(store):
    if store.startswith("postgresql://"):
        held = """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
            WHERE locktype = 'advisory'
            AND application_name = current_setting('application_name')"""
        # The server frees a closed connection's locks a moment later.
        assert any(sql(store, held) == [(0,)] or time.sleep(0.05) for _ in range(200))
    else:
        with contextlib.closing(connect(store)) as other:
            other.execute("PRAGMA busy_timeout = 0")
            other.execute("BEGIN EXCLUSIVE")


def interrupt_writes(store):
    def interrupt(*_):
        raise KeyboardInterrupt

    luck, decided, observed = random.Random(1), [], []
    signal.signal(signal.SIGALRM, interrupt)
    # A collection would free a lock that had been left behind.
    gc.disable()
    with uc.Bandit(ARMS, UCB(), store=store) as bandit:
        play(bandit, 1)
        for _ in range(5 * ROUNDS):
            # Connect again first, or on PostgreSQL most interrupts would fall in that.
            decided.append(bandit.decide().id)
            try:
                signal.setitimer(signal.ITIMER_REAL, luck.uniform(0.0001, 0.012), 1)
                while True:
                    decided.append(bandit.decide().id)
                    bandit.observe(decided[-1], 1)
                    observed.append(decided[-1])
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
                assert_unlocked(store)
        with ThreadPoolExecutor(1) as other_thread:
            other_thread.submit(play, bandit, 1).result(60)
        assert_agrees_with_its_ledger(bandit, store)
        statuses = bandit.history().set_index("id").status
    assert set(decided) <= set(statuses.index)
    assert (statuses[observed] == "final").all()
    print(f"\n{5 * ROUNDS} interrupts, {len(decided + observed):,} events acknowledged, none lost")


def test_a_caught_interrupt_loses_nothing_and_leaves_no_lock(any_store):
    uc.Bandit(ARMS, UCB()).decide()
    child = FORK.Process(target=interrupt_writes, args=[any_store])
    child.start()
    child.join(600)
    child.kill()
    assert child.exitcode == 0


def test_threads_that_wait_share_one_deadline(sqlite):
    """All are refused though the lock is freed before a second wait could have ended."""
    with (
        uc.Bandit(ARMS, UCB(), store=f"sqlite:///{sqlite}?timeout=1.5") as bandit,
        contextlib.closing(connect(sqlite)) as holder,
        ThreadPoolExecutor(3) as threads,
    ):
        play(bandit, 1)
        holder.execute("BEGIN IMMEDIATE")
        start = threading.Barrier(3)
        calls = [threads.submit(lambda: (start.wait(), bandit.decide())) for _ in range(3)]
        while not any(call.done() for call in calls):
            time.sleep(0.01)
        time.sleep(1)
        holder.execute("ROLLBACK")
        assert [type(call.exception()) for call in calls] == [uc.StoreError] * 3


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_store_in_a_read_only_folder_opens_or_the_message_gives_the_way_out(journal):
    def read(store):
        if os.getuid() == 0:
            os.setuid(65_534)
        if journal == "wal":
            with pytest.raises(uc.StoreError, match=r"folder is read-only.*Copy it"):
                uc.Bandit.open(store)
        else:
            assert len(uc.Bandit.open(store).history()) == 2

    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/cases.db"
        with uc.Bandit(ARMS, UCB(), store=store) as bandit:
            play(bandit, 2)
            bandit.history()
        uc.Bandit.open(store).close()
        sql(store, f"PRAGMA journal_mode = {journal}")
        Path(folder).chmod(0o555)
        child = FORK.Process(target=read, args=[store])
        child.start()
        child.join(120)
        child.kill()
        assert child.exitcode == 0


def test_a_driver_that_fails_after_an_interrupt_does_not_hide_it(any_store, monkeypatch):
    def fail(*_):
        raise bandit._ledger.store.backend.driver_error("busy")

    def interrupt_and_fail(*_):
        try:
            raise KeyboardInterrupt
        finally:
            fail()

    with uc.Bandit(ARMS, UCB(), store=any_store) as bandit:
        with monkeypatch.context() as patch:
            patch.setattr(Connection, "run_many", interrupt_and_fail)
            with pytest.raises(KeyboardInterrupt):
                bandit.decide()
            # An interrupt that the caller is already handling is not raised again.
            patch.setattr(Connection, "run_many", fail)
            try:
                raise KeyboardInterrupt
            except KeyboardInterrupt:
                with pytest.raises(uc.StoreError, match="busy"):
                    bandit.decide()
        assert_unlocked(any_store)
        assert bandit.history().empty
