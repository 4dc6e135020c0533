"""A mailing list of synthetic customers, pooled in one bandit."""

import contextlib
import os
import sqlite3
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import upcurve as uc

ARMS = [f"mail {number}" for number in range(8)]
FEATURES = {"age": "number", "spent": "number", "country": "category"}
COUNTRIES = ["de", "fr", "uk", "us"]


def mailing_list(count, first=0):
    rng, numbers = np.random.default_rng(first), np.arange(first, first + count).astype(str)
    return pd.DataFrame(
        {
            "id": np.char.add("mail-", numbers),
            "customer": np.char.add("customer-", numbers),
            "age": rng.integers(18, 80, count),
            "spent": rng.lognormal(3, 1, count).round(2),
            "country": rng.choice(COUNTRIES, count),
        }
    )


def answered(made, table):
    rates = 0.05 + 0.02 * made["arm"].map(ARMS.index) * (table["age"] > 45)
    clicked = np.random.default_rng(1).random(len(made)) < rates
    return made[["id"]].assign(outcome=clicked.astype(int))


def started(store=None):
    """It has learned from a first mailing, so that its choices take their full work."""
    bandit = uc.Bandit(ARMS, features=FEATURES, pool_segments=True, horizon=15, seed=1, store=store)
    table = mailing_list(1000, first=10**7)
    made = bandit.decide_table(table, id="id", segment="customer")
    bandit.observe_table(answered(made, table))
    return bandit


def seconds(call, *arguments, **options):
    before = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - before, result


def bare_insert(path, rows):
    """One durable transaction, into a table whose only index is its key."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA synchronous = EXTRA")
        columns = "id TEXT PRIMARY KEY, customer, age, spent, country, arm, probability"
        database.execute(f"CREATE TABLE mails ({columns})")
        database.executemany("INSERT INTO mails VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        database.commit()


def bare_copy(url, rows):
    import psycopg

    with psycopg.connect(url) as database:
        columns = "customer text, age int, spent float8, country text, arm text, probability float8"
        database.execute(f"CREATE TABLE mails (id text PRIMARY KEY, {columns})")
        with database.cursor().copy("COPY mails FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def stored(count, postgres=False):
    """Wall seconds, by what is timed, each with those of the bare call that it is set against."""
    table = mailing_list(count)
    with tempfile.TemporaryDirectory() as folder:
        store = os.environ["UPCURVE_TEST_POSTGRES"] if postgres else str(Path(folder, "mail.db"))
        with started(store) as bandit:
            deciding, made = seconds(bandit.decide_table, table, id="id", segment="customer")
            observing, _ = seconds(bandit.observe_table, answered(made, table))
        rows = table.assign(arm=made["arm"], probability=made["probability"]).to_numpy().tolist()
        bare = (bare_copy, store) if postgres else (bare_insert, Path(folder, "bare.db"))
        writing = seconds(*bare, rows)[0]
        found = {"`decide_table`": (deciding, writing), "`observe_table`": (observing, writing)}
        return found if postgres else found | _without_snapshots(store)


def _without_snapshots(store):
    with contextlib.closing(sqlite3.connect(store)) as database:
        database.executescript("DELETE FROM upcurve_snapshots")
        reading = seconds(lambda: database.execute("SELECT * FROM upcurve_events").fetchall())[0]
    opening, bandit = seconds(uc.Bandit.open, store)
    with bandit:
        opening += seconds(bandit.decide, segment="new")[0]
        erasing = seconds(bandit.erase, segment="customer-7")[0]
        erasing += seconds(bandit.decide, segment="new")[0]
    return {"Open and decide": (opening, reading), "Erase one and decide": (erasing, reading)}


def footprint(count, store, part=20_000):
    """In a new process: seconds, and the growth of its memory in bytes."""
    bandit, total = started(store), 0.0
    before = psutil.Process().memory_info().rss
    for first in range(0, count, part):
        table = mailing_list(min(part, count - first), first)
        total += seconds(bandit.decide_table, table, id="id", segment="customer")[0]
    return total, psutil.Process().memory_info().rss - before
