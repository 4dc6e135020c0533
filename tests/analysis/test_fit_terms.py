"""The calendar, streaks, setbacks and skills in `fit`, and its checks on itself. All synthetic."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special
from statsmodels.formula.api import logit

import upcurve as uc
from upcurve._analysis.fit.backtest import _judged

pytestmark = pytest.mark.filterwarnings("error")


def staggered(arms=6, days=600, every=5):
    rows = [(arm, day) for arm in range(arms) for day in range(80 * arm, days, every)]
    log = pd.DataFrame(rows, columns=["who", "day"])
    log["n"] = log.groupby("who").cumcount()
    return log.assign(date=pd.Timestamp("2023-01-01") + pd.to_timedelta(log["day"], "D"))


@functools.cache
def opposed():
    """Practice adds up to 20, the calendar takes up to 30, and a hard case takes 10."""
    log, random = staggered(), np.random.default_rng(1)
    log["hard"] = random.random(len(log)) < 0.3
    log["practice"], log["calendar"] = 20 - 20 * 0.5 ** (log["n"] / 8), -log["day"] / 20
    log["score"] = random.normal(50 + log["practice"] + log["calendar"] - 10 * log["hard"], 4)
    heard = []
    columns = {"arm": "who", "outcome": "score", "order": "date", "adjust_for": "hard"}
    return log, uc.fit(log, **columns, progress=lambda *news: heard.append(news)), heard


def test_practice_is_found_under_a_calendar_that_hides_it():
    log, fit, _ = opposed()
    assert fit.separable
    assert min(fit.learning_probability, fit.calendar_probability) > 0.99
    by_arm = log.groupby("who")
    for cause in ("practice", "calendar"):
        truth = np.average(by_arm[cause].last() - by_arm[cause].first(), weights=by_arm.size())
        assert fit.change.loc[cause, "change"] == pytest.approx(truth, abs=1.5)
    assert fit.change["change"].iloc[:-1].sum() == pytest.approx(fit.change.loc["total", "change"])
    assert np.diff(fit.calendar["mean"].iloc[[0, -1]]) == pytest.approx(-30, abs=1.5)


def test_current_means_today():
    log, fit, _ = opposed()
    today = 50 + log.groupby("who")["practice"].last() - 30 - 10 * log["hard"].mean()
    assert fit.arms["current"].to_numpy() == pytest.approx(today, abs=2)


def test_the_backtests_rivals_are_the_plain_rules():
    log, fit, _ = opposed()
    log = fit._findings.log
    cases = pd.DataFrame({"who": log.arm, "score": log.outcome})
    early, late = cases[: -fit.backtest.cases], cases[-fit.backtest.cases :]
    assert len(late) == pytest.approx(len(cases) / 5, abs=1)
    for rule, count in (("arm's mean", len(cases)), ("last 20", 20)):
        means = early.groupby("who").tail(count).groupby("who")["score"].mean()
        error = np.sqrt(np.mean((late["score"] - late["who"].map(means)) ** 2))
        assert fit.backtest.errors[rule] == pytest.approx(error)
    assert fit.backtest.errors["model"] == pytest.approx(4, rel=0.2)
    assert fit.backtest.held >= 0.7
    assert "did better than" in fit.backtest.verdict


def test_the_backtest_owns_up_to_a_loss():
    errors = np.random.default_rng(1).normal(size=200)
    squares = {"model": (errors + 2) ** 2, "arm's mean": (errors + 2) ** 2, "last 20": errors**2}
    found = _judged(pd.DataFrame(squares), np.arange(200) // 10, np.arange(20) < 8)
    assert found.worse_than == "last 20"
    assert "worse than a simple rule" in found.verdict
    assert "held in 8 of 20 runs of cases, which is too few" in found.verdict


def test_progress_rises_to_the_end_and_does_not_stop_pickling():
    _, fit, heard = opposed()
    shares = [share for stage, share in heard if stage == "Fitting"]
    assert (shares[0], shares[-1], shares) == (0, 1, sorted(shares))
    assert len(shares) > 100
    assert pickle.loads(pickle.dumps(fit)).arms.equals(fit.arms)


def test_a_new_tool_is_a_step_in_the_calendar():
    log = staggered(4, 500, 6)
    log["minutes"] = np.random.default_rng(1).normal(np.where(log["day"] < 300, 90, 70), 6)
    fit = uc.fit(log, arm="who", outcome="minutes", order="date", lower_is_better=True)
    assert fit.learning_probability < 0.5
    level = fit.calendar["mean"]
    assert level[:"2023-10-15"].mean() - level["2023-11-15":].mean() == pytest.approx(20, abs=2)
    assert fit.arms["current"].to_numpy() == pytest.approx(70, abs=3)


def test_streaks_widen_the_interval_as_the_autoregression_says():
    random, form = np.random.default_rng(1), np.zeros(1001)
    for case in range(1, 1001):
        form[case] = 0.78 * form[case - 1] + random.normal()
    fit = uc.fit({"score": form[1:]}, outcome="score")
    assert fit.streak_probability > 0.99
    assert fit.calendar is None
    width = (fit.arms["current_high"] - fit.arms["current_low"]).item()
    # Independent cases would give a third of this.
    assert width == pytest.approx(2 * 1.645 / (1 - 0.78) / 1000**0.5, rel=0.35)


def test_each_arm_has_its_own_skill_at_each_type_of_case():
    random = np.random.default_rng(1)
    log = pd.DataFrame({"who": [*"abc"] * 200, "topic": random.choice(["bill", "fault"], 600)})
    expert = (log["who"] == "a") & (log["topic"] == "fault")
    log["score"] = random.normal(50 - 10 * (log["topic"] == "fault") + 6 * expert, 3)
    skills = uc.fit(log, arm="who", outcome="score", case_type="topic").skills
    plain = log.groupby(["who", "topic"])["score"].agg(["mean", "size"])
    assert skills["cases"].tolist() == plain["size"].tolist()
    assert skills["current"].to_numpy() == pytest.approx(plain["mean"], abs=0.3)
    assert skills.loc[("a", "fault"), "p_best_now"] > 0.99


def test_a_rare_amount_is_its_chance_times_its_size():
    random, who = np.random.default_rng(1), np.arange(12_000) % 2
    sales = (random.random(12_000) < np.where(who, 0.06, 0.03)) * random.lognormal(3, 1, 12_000)
    fit = uc.fit({"who": who, "sales": sales}, arm="who", outcome="sales")
    assert fit.learning_probability < 0.5
    assert fit.arms["current"].to_numpy() == pytest.approx(np.exp(3.5) * np.r_[0.03, 0.06], rel=0.2)
    assert fit.arms.loc[1, "p_best_now"] > 0.95


def test_effects_and_their_intervals_agree_with_statsmodels():
    random = np.random.default_rng(1)
    log = pd.DataFrame({"who": np.arange(4000) % 3, "ward": random.choice([*"eeenw"], 4000)})
    link = 0.3 * log["who"] + log["ward"].map({"e": 0, "n": -0.8, "w": 0.5})
    log["won"] = (random.random(4000) < special.expit(link)) * 1
    effects = uc.fit(log, arm="who", outcome="won", adjust_for="ward").effects.set_index("value")
    plain = logit("won ~ C(who) + ward", log).fit(disp=False)
    for ward in "nw":
        term = f"ward[T.{ward}]"
        expected = np.exp([plain.params[term], *plain.conf_int(0.1).loc[term]])
        found = effects.loc[ward, ["effect", "effect_low", "effect_high"]].tolist()
        assert found == pytest.approx(expected, rel=0.01)
