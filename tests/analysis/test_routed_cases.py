"""Logs in which arms get more and more of the cases that suit them, and nobody learns."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import upcurve as uc

pytestmark = pytest.mark.usefixtures("rough_fits")


def chance(arm, age):
    return expit(-0.5 + (age - 50) / 18 * np.array([-0.8, 0.8])[arm])


def test_better_matching_is_not_taken_for_practice():
    rng, count = np.random.default_rng(1), 6000
    age = rng.uniform(20, 80, count)
    is_matched = rng.random(count) < np.linspace(0, 0.95, count)
    arm = np.where(is_matched, age > 50, rng.integers(2, size=count))
    log = {"arm": arm, "age": age, "won": rng.random(count) < chance(arm, age)}
    fit = uc.fit(log, arm="arm", outcome="won", adjust_for="age")
    assert fit.learning_probability < 0.6
    assert fit.arms["current"].tolist() == pytest.approx([chance(0, age).mean()] * 2, abs=0.035)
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
    bandit.history(all_segments=True).to_csv(tmp_path / "export.csv", index=False)
    fit = uc.fit(tmp_path / "export.csv", arm="arm", outcome="outcome")
    assert fit.learning_probability < 0.7
    roles = fit._findings.log.roles
    assert (roles.order, roles.segment, roles.adjusted) == ("at", "segment", ["age"])
