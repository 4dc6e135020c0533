"""Keen customers stay longest, which is not learning. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import upcurve as uc


def mailings(leaves_by, gain):
    random, shape = np.random.default_rng(1), (1500, 10)
    own = random.normal(0, 1.2, (shape[0], 1))
    bought = random.random(shape) < expit(own - 1 + gain * (1 - 0.6 ** np.arange(10)))
    chance = np.where(bought, 0.03, 0.3) if leaves_by == "outcome" else expit(-1.8 - own)
    leaves = random.random(shape) < chance
    who, mail = np.nonzero(np.cumsum(leaves, axis=1) == leaves)
    return pd.DataFrame({"arm": "mail", "who": who, "mail": mail, "bought": bought[who, mail]})


@pytest.mark.parametrize("leaves_by", ["outcome", "level"])
def test_who_stays_is_not_taken_for_learning(leaves_by):
    log = mailings(leaves_by, 0)
    rates = log.groupby("mail")["bought"].mean()
    assert rates[9] > rates[0] + 0.15
    fit = uc.fit(log, arm="arm", outcome="bought", segment="who")
    assert fit.learning_probability < 0.7
    assert fit.arms.loc["mail", "current"] == pytest.approx(log["bought"].mean(), abs=0.02)


def test_learning_is_still_found_among_them():
    fit = uc.fit(mailings("outcome", 1), arm="arm", outcome="bought", segment="who")
    assert fit.learning_probability > 0.95


def test_an_arm_that_is_repeated_for_those_whom_it_suits_has_not_learned():
    random, (week, who) = np.random.default_rng(1), np.divmod(np.arange(20_000), 5000)
    suits = random.integers(2, size=5000)[who]
    arm = np.where(week > 0, suits, random.integers(2, size=len(who)))
    bought = random.random(len(who)) < np.where(arm == suits, 0.3, 0.1)
    log = pd.DataFrame({"arm": arm, "who": who, "bought": bought})
    assert uc.fit(log, arm="arm", outcome="bought", segment="who").learning_probability < 0.8


def test_tiring_is_not_hidden_by_who_stays():
    log = mailings("outcome", -1)
    fit = uc.fit(log, arm="arm", outcome="bought", segment="who")
    change = fit.change["change"]
    assert change["other"] < -0.08
    assert change["case mix"] > 0.05
    assert change.drop("total").sum() == pytest.approx(change["total"])


def test_tiring_of_all_arms_alike_is_not_put_down_to_the_calendar():
    rng, shape = np.random.default_rng(1), (2000, 12)
    arm = rng.integers(3, size=shape)
    had = np.choose(arm, [(arm == each).cumsum(axis=1) - 1 for each in range(3)])
    bought = rng.random(shape) < expit(-1 + rng.normal(0, 1, (2000, 1)) - 0.8 * (1 - 0.7**had))
    who, mail = np.indices(shape)
    day = pd.Timestamp("2026-01-05") + pd.to_timedelta(7 * (mail + who % 6).ravel(), "D")
    log = {"arm": arm.ravel(), "who": who.ravel(), "day": day, "bought": bought.ravel()}
    fit = uc.fit(log, arm="arm", outcome="bought", order="day", segment="who")
    assert fit.arms["p_setback"].min() > 0.95
    assert abs(fit.change.loc["calendar", "change"]) < -0.1 * fit.change.loc["other", "change"]
