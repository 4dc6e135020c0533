"""What the tests of live bandits share."""

import contextlib
import multiprocessing
import os
import sqlite3
import zlib

import upcurve as uc
from upcurve._service.bandit import ManagedBandit

ARMS = ["A", "B", "C"]
RATES = {"A": 0.2, "B": 0.5, "C": 0.8}
# Of kills, forks and interrupts. With -s the tests print what they counted.
ROUNDS = int(os.environ.get("UPCURVE_TEST_ROUNDS", "4"))
# A forked writer starts with its policy already compiled.
FORK = multiprocessing.get_context("fork")


def outcome_of(decision):
    return int(zlib.crc32(decision.id.encode()) / 2**32 < RATES.get(decision.arm, 0.5))


def play(bandit, steps, **question):
    decisions = []
    for _ in range(steps):
        decisions.append(bandit.decide(**question))
        bandit.observe(decisions[-1].id, outcome_of(decisions[-1]))
    return decisions


def play_as_told(bandit, steps, **question):
    """The same with ids of our own, since outcomes follow from ids and a client's are random."""
    return [play(bandit, 1, id=f"told-{step}", **question)[0] for step in range(steps)]


def play_at_once(bandit, steps, **question):
    """The same, with one wait for the disk."""
    return at_once(bandit, lambda: play(bandit, steps, **question))


def at_once(bandit, calls):
    if not isinstance(bandit, uc.Bandit):
        return calls()
    return ManagedBandit._on(bandit._ledger).batch(calls)


def view(bandit):
    return ManagedBandit._on(bandit._ledger).cases


def arms_of(decisions):
    return [decision.arm for decision in decisions]


def state(bandit):
    """All that a user can see of it."""
    return bandit.summary().to_csv(), bandit.history(all_segments=True).to_csv()


def assert_agrees_with_its_ledger(bandit, store):
    with uc.Bandit.open(store) as reopened:
        assert state(reopened) == state(bandit)
        assert reopened.probabilities().equals(bandit.probabilities())


def connect(store):
    if store.startswith("postgresql://"):
        import psycopg

        return psycopg.connect(store, autocommit=True)
    return sqlite3.connect(store, isolation_level=None)


def sql(store, statement, *values):
    """Run a statement behind upcurve's back."""
    with contextlib.closing(connect(store)) as connection:
        if not isinstance(connection, sqlite3.Connection):
            statement = statement.replace("?", "%s")
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else None
