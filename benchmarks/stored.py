"""What a store costs, on synthetic cases.

python benchmarks/stored.py decisions|reopen|segments|upkeep|retire [--postgres] [--size N]

With --postgres, run it under .ci/postgres. Times that are compared are taken in turn, call by call.
"""

import argparse
import multiprocessing
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import numpy as np
import sqlalchemy as sa

import upcurve as uc
from upcurve import policies
from upcurve._storage.sqlite import has_safe_wal

ARMS = [f"arm {number}" for number in range(10)]
RATES = dict(zip(ARMS, np.linspace(0.1, 0.6, len(ARMS)), strict=True))
RNG = np.random.default_rng(1)


class Stopwatch:
    def __init__(self):
        self.times = defaultdict(list)

    def run(self, label, call, *arguments, **options):
        wall, cpu = time.perf_counter(), time.process_time()
        result = call(*arguments, **options)
        self.times[label].append((time.perf_counter() - wall, time.process_time() - cpu))
        return result

    def step(self, label, bandit, **question):
        decision = self.run(f"decide, {label}", bandit.decide, **question)
        outcome = int(RNG.random() < RATES[decision.arm])
        self.run(f"observe, {label}", bandit.observe, decision.id, outcome)

    def report(self):
        """The ratio is of medians, to the first row's."""
        print(f"{'ms':<34}{'p50':>9}{'p99':>9}{'ratio':>7}{'CPU p50':>9}")
        first = None
        for label, times in self.times.items():
            wall, cpu = 1000 * np.array(times).T
            p50, p99 = np.percentile(wall, [50, 99])
            first = first or p50
            print(f"{label:<34}{p50:9.2f}{p99:9.2f}{p50 / first:7.2f}{np.median(cpu):9.2f}")
        self.times.clear()


def past_cases(count):
    arms = RNG.choice(ARMS, count)
    return {"arm": arms, "outcome": RNG.random(count) < [RATES[arm] for arm in arms]}


def bare_insert(store):
    """One small row in a transaction of its own, as durable as a bandit's events."""
    if store.startswith("postgresql:"):
        engine = sa.create_engine(store.replace(":", "+psycopg:", 1))
    else:
        engine = sa.create_engine(f"sqlite:///{store}-bare")
        mode = "WAL" if has_safe_wal(sqlite3.sqlite_version_info) else "DELETE"
        pragmas = f"PRAGMA journal_mode = {mode}; PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON"
        sa.event.listen(engine, "connect", lambda driver, _: driver.executescript(pragmas))
    columns = sa.Column("id", sa.Integer, primary_key=True), sa.Column("arm", sa.Text)
    table = sa.Table("bare", sa.MetaData(), *columns)
    table.create(engine)
    statement = table.insert().inline()

    def insert():
        with engine.begin() as connection:
            connection.execute(statement, {"arm": ARMS[0]})

    return insert


def decisions(store, size=1_000):
    insert, watch = bare_insert(store), Stopwatch()
    chosen = {"UCB": policies.UCB(), "Thompson": policies.Thompson(), "default policy": None}
    bandits = {name: uc.Bandit(ARMS, it, store=store, name=name) for name, it in chosen.items()}
    for _ in range(size):
        watch.run("bare insert", insert)
        for name, bandit in bandits.items():
            watch.step(name, bandit)
    watch.report()


def reopen(store, size=1_000_000):
    watch = Stopwatch()
    with uc.Bandit(ARMS, policies.Thompson(), store=store, name="old") as old:
        watch.run(f"record {size:,} events", old.record_table, past_cases(size // 2))
        # As many events as there can be since the last snapshot.
        for _ in range(127):
            old.observe(old.decide().id, 0)
    watch.report()
    for _ in range(50):
        watch.run("open", uc.Bandit.open, store, "old").close()
    watch.report()
    program = "import sys, time, upcurve; upcurve.Bandit.open(input(), 'old').decide(); "
    program += "print(f'a new process, to its first decision: {time.process_time():.2f} s of CPU')"
    sys.stdout.flush()
    subprocess.run([sys.executable, "-c", program], input=store, text=True, check=True)
    old = uc.Bandit.open(store, "old")
    new = uc.Bandit(ARMS, policies.Thompson(), store=store, name="new")
    for _ in range(500):
        watch.step("new ledger", new)
        watch.step("long ledger", old)
    watch.report()
    old._ledger.store.transact(lambda it: it.cursor.execute("DELETE FROM upcurve_snapshots"), 0)
    watch.run("open with no snapshot", uc.Bandit.open, store, "old").close()
    watch.report()


def segments(store, size=100_000, bound=32_000_000):
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000

    watch, part = Stopwatch(), size // 20
    bandit = uc.Bandit(ARMS, policies.Thompson(), store=store, cache_bytes=bound)
    bandit.record_table({**past_cases(1), "customer": ["first"]}, segment="customer")
    print(f"bound {bound / 1e6:.0f} MB; peak memory with one segment {peak():.0f} MB")
    for start in range(0, size, part):
        table = {**past_cases(part), "customer": range(start, start + part)}
        bandit.record_table(table, segment="customer")
        if (start + part) % (size // 4) == 0:
            print(f"  with {start + part:,} segments {peak():.0f} MB", flush=True)
    held = len(bandit._ledger.learners.by_key)
    print(f"{held:,} segments in memory")
    for customer in RNG.choice(size - held, min(500, size - held), replace=False).tolist():
        watch.step("segment in memory", bandit, segment=size - 1)
        watch.step("segment loaded on demand", bandit, segment=customer)
    watch.report()


def keep_writing(store, name, commands):
    """Decide without a pause; when asked, send back the longest call since the last asking."""
    longest = 0.0
    with uc.Bandit(ARMS, policies.Thompson(), store=store, name=name) as bandit:
        while True:
            start = time.perf_counter()
            bandit.decide(segment="the other writer's")
            longest = max(longest, time.perf_counter() - start)
            if commands.poll(0.01):
                if not commands.recv():
                    return
                commands.send(longest)
                longest = 0.0


def upkeep(store, size=1_000_000):
    """A fifth of the cases are pending, and a tenth are in the segment that is erased."""
    table = past_cases(size)
    table["outcome"] = np.where(RNG.random(size) < 0.2, np.nan, table["outcome"])
    table["customer"] = np.where(RNG.random(size) < 0.1, "gone", None)
    bandit = uc.Bandit(ARMS, policies.Thompson(), store=store, name="long")
    bandit.record_table(table, segment="customer")
    uc.Bandit(ARMS, policies.UCB()).decide()
    spawn = multiprocessing.get_context("spawn")
    pipes = {name: spawn.Pipe() for name in ("long", "other")}
    for name, (_, theirs) in pipes.items():
        spawn.Process(target=keep_writing, args=(store, name, theirs), daemon=True).start()

    def longest_calls():
        return [ours.send(True) or ours.recv() for ours, _ in pipes.values()]

    print(f"{'seconds':<24}{'it takes':>10}{'longest wait: same bandit':>28}{'another':>10}")
    for label, call in {
        "no upkeep": lambda: time.sleep(5),
        "add_arm": lambda: bandit.add_arm("new"),
        "update(policy=)": lambda: bandit.update(policy=policies.Thompson(prior=2)),
        "an idle expire": lambda: bandit.expire(timedelta(days=1), 0),
        "erase a segment": lambda: bandit.erase(segment="gone"),
    }.items():
        longest_calls()
        start = time.perf_counter()
        call()
        bandit.decide()
        took = time.perf_counter() - start
        time.sleep(0.5)
        same, another = longest_calls()
        print(f"{label:<24}{took:10.3f}{same:28.3f}{another:10.3f}", flush=True)
    for ours, _ in pipes.values():
        ours.send(False)


def retire(store, size=10_000):
    """The first hundred retirements of a tenth of the arms, against the last hundred."""
    bandit, watch = uc.Bandit(range(size), policies.UCB(), store=store), Stopwatch()
    for arm in range(size // 10):
        part = "first" if arm < 100 else "last" if arm >= size // 10 - 100 else "between"
        watch.run(f"retire, {part}", bandit.retire_arm, arm)
    watch.report()


def main():
    benchmarks = {run.__name__: run for run in (decisions, reopen, segments, upkeep, retire)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--size", type=int, help="decisions, events, segments, cases or arms")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "cases.db"
        store = os.environ["UPCURVE_TEST_POSTGRES"] if given.postgres else str(file)
        benchmarks[given.benchmark](store, *[given.size] if given.size else [])
        if not given.postgres:
            print(f"SQLite {sqlite3.sqlite_version}, {file.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
