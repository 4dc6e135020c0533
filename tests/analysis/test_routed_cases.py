"""Logs in which arms get more and more of the cases that suit them, and nobody learns."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import upcurve as uc

pytestmark = pytest.mark.usefixtures("rough_fits")


def chance(arm, age):
    return expit(-0.5 + (age - 50) / 18 * np.array([-0.8, 0.8])[arm])


def test_better_matching_is_not_taken_for_practice(tmp_path):
    rng, count = np.random.default_rng(1), 6000
    age = rng.uniform(20, 80, count)
    is_matched = rng.random(count) < np.linspace(0, 0.95, count)
    arm = np.where(is_matched, age > 50, rng.integers(2, size=count))
    log = {"arm": arm, "age": age, "won": rng.random(count) < chance(arm, age)}
    fit = uc.fit(log, arm="arm", outcome="won", adjust_for="age")
    assert fit.learning_probability < 0.6
    assert fit.arms["current"].tolist() == pytest.approx([chance(0, age).mean()] * 2, abs=0.035)
    fit.plan(100).save(report := tmp_path / "plan.html")
    assert "arms suit different cases, by ‘age’" in report.read_text("utf-8")
    for at in 25, 75:
        found = [fit.predict(it, 3000, {"age": at})["mean"].item() for it in range(2)]
        assert found == pytest.approx(chance(np.arange(2), at), abs=0.06)


def test_a_bandits_export_is_read_by_customer_date_and_feature(tmp_path):
    rng, customers = np.random.default_rng(1), 800
    features = {"age": "number", "note": "vector", "plan": "category"}
    bandit = uc.Bandit([0, 1], features=features, pool_segments=True, seed=1)
    table = pd.DataFrame({"who": range(customers), "age": rng.integers(20, 80, customers)})
    table = table.assign(note=rng.random((customers, 2)).tolist(), plan="basic")
    for week in pd.date_range("2026-01-05", periods=8, freq="W"):
        made = bandit.decide_table(table.assign(at=week), segment="who", at="at")
        won = rng.random(customers) < chance(made["arm"].to_numpy(int), table["age"])
        bandit.observe_table(made.assign(outcome=won, outcome_at=week))
    export = bandit.history(all_segments=True).rename(columns=str.upper)
    export.iloc[:, ::-1].to_csv(tmp_path / "export.csv", index=False)
    fit = uc.fit(tmp_path / "export.csv", arm="arm", outcome="outcome")
    assert fit.learning_probability < 0.7
    roles = fit._findings.log.roles
    assert (roles.order, roles.segment, roles.adjusted) == ("at", "segment", ["AGE"])


def test_an_exports_unsettled_outcomes_count_as_pending():
    rng, start = np.random.default_rng(1), pd.Timestamp("2026-01-05")
    bandit = uc.Bandit(
        [0, 1], uc.policies.Uniform(), matures=pd.Timedelta(days=7), default_outcome=0
    )
    for week in range(4):
        at = start + pd.Timedelta(weeks=week)
        made = bandit.decide_table({"at": [at] * 1000}, at="at")
        bought = made[rng.random(1000) < 0.1]
        bandit.observe_table(bought.assign(outcome=1, outcome_at=at + pd.Timedelta(hours=1)))
    waiting = made["id"][~made["id"].isin(bought["id"])].tolist()
    bandit.observe(waiting[0], 0.5, provisional=True)
    bandit.cancel(waiting[1])
    export = bandit.history(at=at + pd.Timedelta(days=1))
    arms = uc.fit(export, arm="arm", outcome="outcome").arms
    assert arms[["cases", "pending"]].sum().tolist() == [3999, 999]
    assert arms["current"].tolist() == pytest.approx([0.1, 0.1], abs=0.02)
