"""`matures`, `default_outcome`, and the times of outcomes."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.live.driving import ARMS, state
from tests.policies.test_own_policies import CompiledJittered, Jittered
from upcurve.policies import UCB, Foresight, Thompson

START, DAY = 1_700_000_000.0, 86_400.0
WEEK = {"matures": timedelta(days=7), "default_outcome": 0}


def test_a_case_takes_the_default_when_it_matures_and_later_news_replaces_it(make):
    bandit = make(**WEEK)
    for day in range(4):
        bandit.decide(id=f"day {day}", eligible=["A"], at=START + day * DAY)
    bandit.observe("day 0", 1, at=START + DAY)
    bandit.observe("day 1", 1, provisional=True, at=START + DAY)

    def counts(day, **scope):
        row = bandit.summary(at=START + day * DAY, **scope).loc["A"]
        return row[["outcomes", "pending", "provisional", "mean"]].tolist()

    assert counts(7.5) == [1, 3, 1, 1]
    assert counts(9) == counts(9, all_segments=True) == [3, 1, 0, 1 / 3]
    assert bandit.history()["status"].tolist() == ["final", "expired", "expired", "expired"]
    assert bandit.history()["outcome"].tolist() == [1, 0, 0, 0]
    bandit.observe("day 2", 1, at=START + 20 * DAY)
    assert counts(30) == [4, 0, 0, 0.5]


def test_update_changes_both_for_the_cases_so_far(make):
    bandit = make()
    bandit.decide(eligible=["A"], at=START)
    assert (bandit.matures, bandit.default_outcome) == (None, None)
    bandit.update(matures=timedelta(days=365), default_outcome=1)
    assert (bandit.matures, bandit.default_outcome) == (timedelta(days=365), 1)
    assert bandit.summary()["mean"]["A"] == 1
    bandit.update(matures=None)
    assert bandit.summary()["pending"]["A"] == 1


def test_an_outcome_keeps_its_time_through_a_correction_and_an_export(make):
    bandit, copy, moment = make(), uc.Bandit(ARMS, UCB()), datetime(2024, 5, 6, 7, tzinfo=UTC)
    for id in "timed", "stamped", "pending":
        bandit.decide(id=id, at=START)
    bandit.observe("timed", 1, at=moment)
    bandit.observe("timed", 0, replace=True)
    before = datetime.now(UTC)
    bandit.observe("stamped", 1)
    bandit.record("A", 1, id="untimed", at=START)
    bandit.record("A", 1, id="recorded", at=START, outcome_at=moment)
    times = bandit.history().set_index("id")["outcome_at"]
    assert times[["timed", "recorded"]].tolist() == [moment, moment]
    assert before <= times["stamped"] <= datetime.now(UTC)
    assert times[["pending", "untimed"]].isna().all()
    copy.record_table(bandit.history())
    pd.testing.assert_series_equal(copy.history().set_index("id")["outcome_at"], times)


def test_expire_takes_the_present(make):
    bandit = make()
    for day in range(5):
        bandit.decide(at=START + day * DAY)
    assert bandit.expire(timedelta(days=2), 0, at=START + 4.5 * DAY) == 3


def test_bad_times_and_defaults_are_named_and_change_nothing(make):
    bandit = make(policy=Thompson())
    bandit.decide(id="case", at=START)
    before = state(bandit)
    table = {"arm": ["A"], "outcome": [1], "at": ["2024-01-02"], "came": ["2024-01-01"]}
    for call, cause in [
        (lambda: bandit.observe("case", 1, at=START - 60), "before its case"),
        (lambda: bandit.observe("case", 1, at="soon"), "at must be"),
        (lambda: bandit.record("A", 1, at=START, outcome_at=START - 60), "before its case"),
        (lambda: bandit.record_table(table, at="at", outcome_at="came"), "before its case"),
        (lambda: bandit.update(default_outcome=2), "default_outcome is 2.*from 0 to 1"),
        (lambda: bandit.update(default_outcome=math.nan), "default_outcome must be a finite"),
        (lambda: bandit.update(matures=timedelta(0)), "matures must be a timedelta above 0"),
        (lambda: bandit.update(matures=7), "matures must be a timedelta"),
    ]:
        with pytest.raises(uc.InputError, match=cause):
            call()
    assert state(bandit) == before
    assert (bandit.matures, bandit.default_outcome) == (None, None)


def visits(bandit, first, last, reopened=lambda bandit, step: bandit):
    """Purchases alone are reported, 30 visits later."""
    arms, luck = [], np.random.default_rng(1).random(1000)
    for step in range(first, last):
        now, bandit = START + step * DAY / 20, reopened(bandit, step)
        arms.append(bandit.decide(id=str(step), at=now).arm)
        if step >= first + 30 and luck[step] < 0.2 + 0.2 * ARMS.index(arms[-31]):
            bandit.observe(str(step - 30), 1, at=now)
    return arms


@pytest.mark.parametrize("policy", [Foresight(), UCB()])
def test_a_restart_or_a_preview_changes_no_choice(policy, sqlite):
    def reopened(bandit, step):
        if step % 7 == 0:
            bandit.probabilities(at=START + step * DAY)
        if step % 90 == 89:
            bandit.close()
            return uc.Bandit.open(sqlite)
        return bandit

    stored, alone = (uc.Bandit(ARMS, policy, seed=1, store=it, **WEEK) for it in (sqlite, None))
    assert visits(stored, 0, 600, reopened) == visits(alone, 0, 600)


@pytest.mark.parametrize("policy", [Jittered(), CompiledJittered()])
@pytest.mark.slow
def test_a_policy_of_ones_own_is_told_of_silence_too(policy):
    bandit = uc.Bandit(ARMS, policy, seed=1, **WEEK)
    assert visits(bandit, 0, 900)[-200:].count("C") > 140


def test_a_tables_times_are_read_without_being_named():
    bandit = uc.Bandit(["A"])
    times = {"at": ["2026-06-01T00:00Z"] * 2, "outcome_at": ["2026-06-03T00:00Z", None]}
    bandit.record_table({"arm": ["A", "A"], "outcome": [1, None], **times})
    cases = bandit.history()
    assert cases["at"].tolist() == [datetime(2026, 6, 1, tzinfo=UTC)] * 2
    assert cases["outcome_at"][0] == datetime(2026, 6, 3, tzinfo=UTC)


def test_the_outcome_of_a_case_that_is_dated_ahead_has_no_time_and_reads_back():
    bandit, other = uc.Bandit(["A"]), uc.Bandit(["A"])
    bandit.observe(bandit.decide(at=datetime.now(UTC) + timedelta(days=9)).id, 1)
    assert bandit.history()["outcome_at"].isna().all()
    assert other.record_table(bandit.history()) == 1
