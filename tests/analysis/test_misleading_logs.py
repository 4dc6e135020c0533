"""Synthetic logs that invite a confident wrong answer, each put through `upcurve plan`."""

import json

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow

MINUTES = ("--arm", "who", "--outcome", "minutes", "--order", "date", "--lower-is-better")


@pytest.fixture
def plan(run_plan, tmp_path):
    """The command's JSON for a log, with its arms as a frame."""

    def plan(log, *options):
        log.to_csv(tmp_path / "log.csv", index=False)
        code, out, err = run_plan(tmp_path / "log.csv", *options, "--json")
        assert code == 0, err
        found = json.loads(out)
        text = {"summary": " ".join(found["summary"]), "warnings": err}
        return found | text | {"arms": pd.DataFrame(found["arms"]).set_index("arm")}

    return plan


def cases(days):
    """A log from each arm's days of work, with `n` its earlier cases."""
    log = pd.DataFrame([(who, day) for who in days for day in days[who]], columns=["who", "day"])
    log["n"] = log.groupby("who").cumcount()
    log["date"] = pd.Timestamp("2023-01-02") + pd.to_timedelta(log["day"].round(), "D")
    return log.sort_values("day", kind="stable", ignore_index=True)


def noisy(means, spread=5):
    return np.random.default_rng(1).normal(means, spread).round()


def learning(log, plateau=60, gain=50, half_life=8):
    return plateau + gain * 0.5 ** (log["n"] / half_life)


def test_a_trend_of_the_calendar_is_not_practice(plan):
    log = cases({who: np.linspace(110 * n, 720, 40) for n, who in enumerate("ABCDEF")})
    found = plan(log.assign(minutes=noisy(120 - log["day"] / 18)), *MINUTES)
    assert found["learning_probability"] < 0.5
    assert "moved with the calendar" in found["details"][0]
    assert found["arms"]["current"].tolist() == pytest.approx([80] * 6, abs=4)


def test_the_headline_says_when_practice_and_calendar_move_in_step(plan):
    log = cases(dict.fromkeys("ABC", range(60)))
    found = plan(log.assign(minutes=noisy(100 - log["day"] / 3)), *MINUTES)
    assert "cannot tell practice from other changes over time" in found["headline"]
    assert "Still improving" not in found["summary"]


def test_streaks_are_not_learning(plan):
    log = cases(dict.fromkeys("ABCDEF", range(35)))
    form = np.random.default_rng(1).normal(0, 7, (35, 6))
    for day in range(1, 35):
        form[day] = 0.85 * form[day - 1] + (1 - 0.85**2) ** 0.5 * form[day]
    found = plan(log.assign(minutes=noisy(70 + form.ravel(), 2)), *MINUTES)
    assert found["learning_probability"] < 0.75
    assert "streaks" in found["details"][0]


def test_rare_large_sales_are_not_learning(plan):
    random = np.random.default_rng(306)
    sales = (random.random(1600) < 0.05) * random.lognormal(3, 1.5, 1600)
    log = pd.DataFrame({"who": [*"ABCD"] * 400, "sales": sales})
    assert plan(log, "--arm", "who", "--outcome", "sales")["learning_probability"] < 0.75


def test_who_has_got_worse_gets_fewer(plan):
    log = cases(dict.fromkeys("ABCD", range(100)))
    means = np.where(log["who"] == "A", np.where(log["n"] < 75, 60, 98), learning(log, 80, 35))
    found = plan(log.assign(minutes=noisy(means)), *MINUTES)
    assert "Got worse: A." in found["summary"]
    assert found["arms"].loc["A", "current"] == pytest.approx(98, abs=6)
    assert found["arms"].loc["A", "next_cases"] < 20


def test_a_setback_after_a_break_shows_now(plan):
    steady = np.linspace(0, 630, 68)
    log = cases({"A": [*np.linspace(0, 300, 60), *range(600, 632, 4)], "B": steady, "C": steady})
    means = np.where((log["who"] == "A") & (log["n"] >= 60), 95, learning(log))
    found = plan(log.assign(minutes=noisy(means)), *MINUTES)
    assert found["arms"].loc["A", "current"] > 80


def test_early_bad_news_does_not_mark_down_a_newcomer(plan):
    years = np.linspace(0, 1095, 100)
    log = cases({"A": years, "B": years, "New": np.linspace(640, 1095, 100)})
    alive = log["n"] % 7 != 3
    log["alive"] = alive.astype(float).mask(alive & (log["day"] > 730))
    options = "--arm", "who", "--outcome", "alive", "--order", "date"
    assert "--matures" in plan(log, *options)["warnings"]
    found = plan(log, *options, "--matures", 365)
    assert found["arms"].loc["New", "current"] == pytest.approx(0.85, abs=0.06)


def test_who_has_gone_is_in_neither_plan_nor_summary(plan):
    log = cases({"Gone": range(0, 400, 20), "B": range(7, 1040, 16), "C": range(14, 1040, 16)})
    found = plan(log.assign(minutes=noisy(np.where(log["who"] == "Gone", 38, 60))), *MINUTES)
    assert found["arms"].loc["Gone", "next_cases"] == 0
    assert "Gone" not in found["headline"] + found["summary"]
    assert "To bring someone back" in found["warnings"]


def test_codes_are_not_amounts(plan):
    log = cases({"A": range(0, 200, 2), "B": range(1, 200, 2)})
    random, times = np.random.default_rng(1), {44950: 60, 44970: 180, 47562: 60, 60220: 170}
    slow = random.random(200) < np.where(log["who"] == "A", 0.85, 0.15)
    log["code"] = np.array(list(times))[slow + 2 * random.integers(2, size=200)]
    log["minutes"] = noisy(log["code"].map(times))
    assert "--category" in plan(log, *MINUTES, "--adjust-for", "code")["warnings"]
    found = plan(log, *MINUTES, "--category", "code")
    assert found["arms"]["next_cases"].tolist() == pytest.approx([50, 50], abs=12)


def test_learning_within_one_day_is_not_shuffled_away(plan):
    log = cases({who: [day] * 25 for day, who in enumerate("ABCD")})
    found = plan(log.assign(minutes=noisy(learning(log, 60, 110, 4))), *MINUTES)
    assert found["learning_probability"] > 0.9 or "--order" in found["warnings"]


def test_a_second_order_settles_ties(plan):
    log = cases(dict.fromkeys("AB", np.repeat(range(30), 3)))
    log = log.assign(hour=8 + log["n"] % 3 * 4, minutes=noisy(learning(log, 60, 70, 15)))
    found = plan(log.sample(frac=1, random_state=1), *MINUTES, "--order", "hour")
    assert found["arms"]["current"].tolist() == pytest.approx([61, 61], abs=3)


def test_none_in_ten_is_not_proof_of_none(plan):
    log = pd.DataFrame({"who": "A", "complication": [0] * 10})
    found = plan(log, "--arm", "who", "--outcome", "complication", "--lower-is-better")
    assert found["arms"].loc["A", "current_high"] >= 0.17


def test_more_deaths_are_not_quietly_taken_as_better(plan):
    log = pd.DataFrame({"who": [*"AB"] * 40, "died": ["no", "yes", "no", "no"] * 20})
    found = plan(log, "--arm", "who", "--outcome", "died")
    assert "--lower-is-better" in found["warnings"]
    assert "higher ‘died’ counts as better" in found["headline"]


def test_one_trainee_needs_no_arm(plan):
    log = pd.DataFrame({"success": [0, 0, 0, 0, 1, 0, 0, 1, 0, 1] + [1, 1, 1, 0] * 2 + [1] * 32})
    found = plan(log, "--outcome", "success", "--target", "75%")
    assert found["learning_probability"] > 0.9
    assert 8 < found["competence"][0]["cases_to_target"] < 35
    assert "give" not in found["summary"]


def test_where_compares(plan):
    log = pd.DataFrame({"who": [*"ABC"] * 10, "minutes": np.arange(30) % 5})
    options = "--arm", "who", "--outcome", "minutes", "--where", "who!=A", "--where", "minutes>0"
    assert plan(log, *options)["arms"]["cases"].to_dict() == {"B": 8, "C": 8}


def test_exposure_is_counted_within_each_customer(plan):
    log = pd.DataFrame({"who": "mail", "customer": np.repeat(range(500), 4)})
    log["bought"] = np.random.default_rng(1).random(2000) < np.tile([0.1, 0.3, 0.5, 0.5], 500)
    found = plan(log, "--arm", "who", "--outcome", "bought", "--segment", "customer")
    assert found["learning_probability"] > 0.99
    assert found["arms"].loc["mail", "current"] == pytest.approx(0.52, abs=0.07)
    assert found["warnings"] == ""
