"""No call on a few cases reads the whole ledger. The database's own counters tell."""

import functools
import sqlite3
from datetime import timedelta

import numpy as np
import pytest

import upcurve as uc
from tests.live.driving import at_once, play, sql, view
from upcurve._live.commands import uploads
from upcurve._live.ledger.events import EVERY
from upcurve._live.roster import LONG
from upcurve.policies import Policy, Thompson
from upcurve.policies._foresight import refitting

# A ledger that is longer than a page is replayed outside the lock, where nothing is counted.
CASES = 4_000
ROWS_READ = (
    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
    "WHERE relnamespace = current_schema()::regnamespace"
)


class Personal(Policy):
    supports = frozenset({"person"})

    def start(self, setting):
        return None

    @staticmethod
    def score(state, ask, scores, stream):
        scores[:] = 0


def rows_read(bandit, call):
    def counted():
        cursor = bandit._ledger.connection.cursor
        if isinstance(cursor, sqlite3.Cursor):
            # A scan takes at least three of SQLite's instructions a row.
            ticks = []
            cursor.connection.set_progress_handler(lambda: ticks.append(None), 3)
            call()
            bandit._ledger.query(None)
            cursor.connection.set_progress_handler(None, 0)
            return len(ticks)
        before = cursor.execute(ROWS_READ).fetchone()[0]
        call()
        bandit._ledger.query(None)
        return cursor.execute(ROWS_READ).fetchone()[0] - before

    return at_once(bandit, counted)


def read_a_page(ledger, scope):
    assert ledger.columns(scope, 100, ledger.span(scope, 100, 10), True).size == 10


@pytest.mark.parametrize("analysed", [False, True])
@pytest.mark.slow
def test_a_call_reads_only_what_it_needs(store, analysed, monkeypatch):
    table = {"arm": ["A"] * CASES, "outcome": np.ones(CASES), "who": ["ann"] * CASES}
    with (
        uc.Bandit(["A"], Thompson(), store=store, cache_bytes=0) as bandit,
        uc.Bandit(["A"], Personal(), store=store, name="people") as people,
        uc.Bandit(["A"], Thompson(), store=store, name="waiting") as waiting,
    ):
        play(bandit, 1, segment="early")
        bandit.record_table(table)
        people.record_table(table, person="who")
        waiting.record_table(table | {"outcome": [1] + [None] * (CASES - 1)})
        # Each test has one transaction, within which the store's files cannot be scrubbed.
        monkeypatch.setattr(uploads, "scrub", lambda *_: None)
        if analysed:
            sql(store, "ANALYZE" if store.endswith(".db") else "ANALYZE upcurve_events")
        # After ten uses, PostgreSQL may keep one plan for all values.
        for number in range(12):
            for call in [
                lambda n: play(bandit, 1),
                lambda n: play(bandit, 1, segment=n),
                lambda n: bandit.history(segment="early"),
                lambda n: bandit.summary(segment="early"),
                lambda n: view(bandit).page(None, 2 * CASES, 1_000),
                lambda n: view(bandit).names("segment", None, 2),
                lambda n: read_a_page(bandit._ledger, None),
                lambda n: read_a_page(bandit._ledger, EVERY),
                lambda n: bandit._ledger.last_events(["0", "z"], True),
                lambda n: bandit._ledger.cases(ids=["0", "z"]),
                lambda n: waiting.expire(timedelta(days=1), 0),
                lambda n: bandit.erase(segment=n),
                lambda n: people.decide(person=n),
                lambda n: people.decide(person="ann"),
                lambda n: people.erase(person=n),
            ]:
                used = {"bandit": bandit, "people": people, "waiting": waiting}
                [name] = call.__code__.co_freevars
                assert rows_read(used[name], functools.partial(call, number)) <= CASES, number
        ids = [f"unknown {n}" for n in range(200)]
        assert rows_read(bandit, lambda: bandit._ledger.cases(ids=ids)) <= CASES
        bandit.add_arm("B")

        def as_on_opening():
            bandit._ledger.stamp = None
            bandit._ledger._catch_up()

        assert rows_read(bandit, as_on_opening) <= CASES


@pytest.mark.parametrize("change", ["erase", "update", "add_arm", "upgrade"])
def test_a_long_ledger_is_fitted_once_after_a_change(store, change, monkeypatch):
    monkeypatch.setattr("upcurve._live.learning.replay._MOST_CASES_REFITTED", LONG)
    with uc.Bandit(["A", "B"], store=store, seed=1) as bandit:

        def decide_many():
            for number in range(LONG + 1):
                made = bandit.decide(id=f"case {number}")
                bandit.observe(made.id, int(number % 5 < (3 if made.arm == "A" else 1)))

        at_once(bandit, decide_many)
        fits, fitted = [], refitting._refitted
        monkeypatch.setattr(refitting, "_refitted", lambda *it: fits.append(1) or fitted(*it))
        {
            "erase": lambda: bandit.erase(id="case 7"),
            "update": lambda: bandit.update(horizon=9000),
            "add_arm": lambda: bandit.add_arm("C"),
            "upgrade": lambda: sql(store, "DELETE FROM upcurve_snapshots"),
        }[change]()
    with uc.Bandit.open(store) as bandit:
        why = bandit.explain(bandit.decide().id)
        assert why["estimate"]["A"] == pytest.approx(0.6, abs=0.015)
        assert len(fits) == 1
        with uc.Bandit.open(store) as other:
            assert other.probabilities().equals(bandit.probabilities())
