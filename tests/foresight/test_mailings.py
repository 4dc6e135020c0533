"""Synthetic mailings, whose clicks come in before their silences."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import upcurve as uc

pytestmark = pytest.mark.slow

RATES, SLOPES = np.array([0.05, 0.1, 0.2]), np.array([0.8, 0, -0.5])


def mailed(bandit, rng, day, pooled, featured, stands_in, size):
    cases = []
    for row in range(size):
        arm, x = row % 3, rng.normal() * featured
        segment, context = f"{day}-{row}" if pooled else None, {"x": x} if featured else None
        id = bandit.decide(eligible=[arm], segment=segment, context=context).id
        cases.append((id, int(rng.random() < expit(logit(RATES[arm]) + x * SLOPES[arm]))))
        if stands_in:
            bandit.observe(id, 0, provisional=True)
    return pd.DataFrame(cases, columns=["id", "click"]).sample(frac=1, random_state=day)


@pytest.mark.parametrize("stands_in", [False, True])
@pytest.mark.parametrize("featured", [False, True])
@pytest.mark.parametrize("pooled", [False, True])
def test_clicks_that_come_first_are_no_change_of_the_calendar(pooled, featured, stands_in):
    rng, features = np.random.default_rng(1), {"x": "number"} if featured else None
    bandit = uc.Bandit([0, 1, 2], features=features, pool_segments=pooled, seed=1)
    for day in range(2):
        cases = mailed(bandit, rng, day, pooled, featured, stands_in, 3000)
        for id in cases.id[cases.click == 1]:
            bandit.observe(id, 1)
        for id in cases.id[cases.click == 0].sort_index():
            bandit.observe(id, 0)
        found = bandit.beliefs(context={"x": 1} if featured else None)["current"]
        truth = expit(logit(RATES) + featured * SLOPES).tolist()
        assert found.tolist() == pytest.approx(truth, abs=0.03)


def test_more_clicks_than_can_be_kept_are_all_counted():
    rng, bandit = np.random.default_rng(1), uc.Bandit([0, 1, 2], pool_segments=True, seed=1)
    cases = mailed(bandit, rng, 0, True, False, False, 24_000)
    for id, click in cases.sort_values("click", ascending=False, kind="stable").values:
        bandit.observe(id, click)
    seen = bandit.summary(all_segments=True)["mean"]
    assert bandit.beliefs()["current"].tolist() == pytest.approx(seen.tolist(), abs=0.01)


def test_a_run_that_outlasts_the_backlog_is_a_real_change():
    rng, bandit, ids = np.random.default_rng(1), uc.Bandit([0], features={"x": "number"}), []
    for step in range(1500):
        ids.append(bandit.decide(context={"x": rng.normal()}).id)
        if step >= 30:
            bandit.observe(ids[step - 30], int(step < 1200 and rng.random() < 0.5))
    assert bandit.beliefs().loc[0, "current"] < 0.1


def weekly(bandit, rng, outcomes_of, weeks=3, size=2000):
    """Whatever happens is reported at once, in no order. The rest expire. Returns the last arms."""
    for week in range(weeks):
        customers = [f"{week}-{row}" for row in range(size)]
        made = bandit.decide_table({"customer": customers}, segment="customer")
        outcomes, early, left = outcomes_of(made["arm"].to_numpy(int))
        for row in rng.permutation(np.flatnonzero(early)):
            bandit.observe(made["id"][row], float(outcomes[row]), left=bool(left[row]))
        bandit.expire(timedelta(0), 0)
    return made["arm"].to_numpy(int)


@pytest.mark.parametrize("seed", range(3))
def test_unsubscribes_among_the_clicks_mislead_neither_rates_nor_leaving(seed):
    rng, rates = np.random.default_rng(seed), np.array([0.06, 0.13, 0.16])

    def outcomes_of(arms):
        clicked = rng.random(len(arms)) < rates[arms]
        left = ~clicked & (rng.random(len(arms)) < np.array([0.02, 0.02, 0.25])[arms])
        return clicked, clicked | left, left

    bandit = uc.Bandit([0, 1, 2], pool_segments=True, horizon=8, seed=seed)
    assert np.mean(weekly(bandit, rng, outcomes_of) == 2) < 0.1
    assert bandit.beliefs()["current"].tolist() == pytest.approx(rates.tolist(), abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_purchases_that_come_before_their_zeros_are_not_forgotten(seed):
    rng, sizes = np.random.default_rng(seed), np.array([40, 80, 30])

    def outcomes_of(arms):
        spent = (rng.random(len(arms)) < 0.05) * sizes[arms] * rng.gamma(2, 0.5, len(arms))
        return spent, spent > 0, np.zeros(len(arms))

    bandit = uc.Bandit([0, 1, 2], uc.policies.Foresight("gaussian"), pool_segments=True, seed=seed)
    weekly(bandit, rng, outcomes_of)
    assert bandit.beliefs().loc[1, "current"] == pytest.approx(0.05 * 80, rel=0.35)


def test_long_calls_that_are_reported_last_are_no_sign_of_learning():
    rng, due = np.random.default_rng(1), []
    policy, features = uc.policies.Foresight("exponential"), {"x": "number"}
    bandit = uc.Bandit([0], policy, features=features, lower_is_better=True)
    for step in range(600):
        seconds = rng.gamma(4, 100)
        due.append((step + seconds / 2, bandit.decide(context={"x": rng.normal()}).id, seconds))
    for _, id, seconds in sorted(due):
        bandit.observe(id, seconds)
    found = bandit.beliefs().loc[0, ["current", "plateau"]]
    assert found.tolist() == pytest.approx([400, 400], rel=0.25)


@pytest.mark.parametrize("provisional", [0, 0.1, 1])
@pytest.mark.parametrize(("segments", "featured"), [(0, False), (0, True), (3, False), (500, True)])
def test_old_cases_that_expire_together_count_like_any_others(segments, featured, provisional):
    rng, features = np.random.default_rng(2), {"x": "number"} if featured else None
    bandit = uc.Bandit([0, 1], features=features, pool_segments=segments > 0, seed=1)
    for case in range(4000):
        context = {"x": rng.normal()} if featured else None
        id, arm, _ = bandit.decide(segment=case % segments if segments else None, context=context)
        outcome = int(rng.random() < (0.3, 0.6)[arm])
        if rng.random() < provisional:
            bandit.observe(id, outcome, provisional=True)
        if rng.random() > 0.1:
            bandit.observe(id, outcome)
    bandit.expire(older_than=timedelta(0), outcome=0)
    asked = {"segment": 0 if segments == 3 else None, "context": {"x": 0} if featured else None}
    assert bandit.beliefs(**asked)["current"][1] == pytest.approx(0.9 * 0.6, abs=0.06)


@pytest.mark.parametrize("family", ["exponential", "gaussian"])
def test_a_default_duration_for_old_cases_is_no_sudden_change(family):
    rng, policy = np.random.default_rng(1), uc.policies.Foresight(family)
    bandit = uc.Bandit([0, 1], policy, lower_is_better=True, pool_segments=True, seed=1)
    for case in range(4000):
        id, arm, _ = bandit.decide(segment=case % 3)
        if rng.random() > 0.05:
            bandit.observe(id, rng.gamma(4, (300, 150)[arm] / 4))
    bandit.expire(older_than=timedelta(0), outcome=600)
    expected = 0.95 * 150 + 0.05 * 600
    assert bandit.beliefs(segment=0)["current"][1] == pytest.approx(expected, rel=0.15)
