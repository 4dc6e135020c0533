"""Arguments that are easily misread."""

import time
import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.live.driving import ARMS
from upcurve._storage.store import _backend_for
from upcurve.policies import HRUCB, UCB, Thompson


def test_one_id_is_one_case(make):
    bandit = make(policy=HRUCB(threshold=0))
    typed = make(case_types=["easy", "hard"])
    first = {"id": "m", "segment": 1, "person": "ann", "context": [[1], [2], [3]]}
    assert bandit.decide(**first) == bandit.decide(**first) == bandit.decide(id="m", segment=1)
    for key, other in ("segment", None), ("segment", 2), ("segment", "1"), ("person", "bo"):
        with pytest.raises(uc.ConflictError, match=key):
            bandit.decide(**first | {key: other})
    typed.decide(id="m", case_type="easy")
    with pytest.raises(uc.ConflictError, match=r"case.type"):
        typed.decide(id="m", case_type="hard")


@pytest.fixture
def los_angeles(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "PST8PDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


def test_a_time_with_no_zone_is_local_however_it_is_given(los_angeles, tmp_path):
    bandit, text = uc.Bandit(ARMS, UCB()), "2025-07-01 12:00:00"
    for at in text, datetime.fromisoformat(text), pd.Timestamp(text), np.datetime64(text):
        bandit.decide(at=at)
    (tmp_path / "log.csv").write_text(f"arm,outcome,at\nA,1,{text}\n")
    bandit.record_table(tmp_path / "log.csv", at="at")
    bandit.record_table({"arm": ["A"], "outcome": [1], "at": pd.to_datetime([text])}, at="at")
    assert bandit.history()["at"].tolist() == [pd.Timestamp("2025-07-01T19:00Z")] * 6


def test_a_length_of_time_counts_in_seconds():
    bandit = uc.Bandit(ARMS, Thompson(family="gaussian"))
    minutes = np.timedelta64(5, "m")
    for outcome in minutes, minutes.astype("m8[ns]"), timedelta(minutes=5), pd.Timedelta(minutes):
        bandit.record("A", outcome)
    bandit.record_table({"arm": ["A"], "outcome": np.array([minutes])})
    assert bandit.history().outcome.tolist() == [300] * 5


def test_a_huge_argument_is_refused_in_little_memory():
    bandit, nothing = uc.Bandit(ARMS, UCB()), [None] * 390_000
    tracemalloc.start()
    try:
        with pytest.raises(uc.InputError, match="None"):
            bandit.decide(eligible=nothing)
        for arms, settings in (ARMS, {"case_types": range(10**9)}), (range(10**9), {}):
            with pytest.raises(uc.InputError, match=r"at most|more than"):
                uc.Bandit(arms, UCB(), **settings)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://h1:5432,h2:5433/db",
        "postgresql://ann@host/db?password=a+b",
        "postgresql://ann:a+b%2F@host/db?sslmode=require",
        "postgresql://%2Fvar%2Frun%2Fpostgresql/db",
        "postgresql://[::1]:5433/db",
    ],
)
def test_an_address_is_read_as_libpq_reads_it(url):
    conninfo = pytest.importorskip("psycopg.conninfo")
    assert _backend_for(url, False)._options.items() >= conninfo.conninfo_to_dict(url).items()


def test_a_sqlite_urls_options_are_no_part_of_its_name(tmp_path):
    uc.Bandit(ARMS, UCB(), store=f"sqlite:///{tmp_path}/a.db?timeout=30").close()
    assert [path.name for path in tmp_path.iterdir()] == ["a.db"]
    with pytest.raises(uc.InputError, match="timeout"):
        uc.Bandit(ARMS, UCB(), store=f"sqlite:///{tmp_path}/a.db?nolock=1")


def test_a_repeat_gets_its_first_answer_after_its_arm_was_retired(make):
    bandit = make(["a", "b"])
    first = bandit.decide(id="case", eligible=["a"])
    bandit.retire_arm("a")
    bandit.decide()
    assert bandit.decide(id="case", eligible=["a"]) == first


def test_lazy_arguments_may_read_the_bandit():
    class AllButTheFirst:
        def __iter__(self):
            return iter(bandit.arms[1:])

    bandit = uc.Bandit(["a", "b"], uc.policies.UCB())
    for _ in range(3):
        bandit.observe(bandit.decide(eligible=AllButTheFirst(), segment="s").id, 1)
    assert bandit.history(segment="s")["arm"].tolist() == ["b"] * 3
