"""Censored times, totals, grades and second learners. All data are synthetic."""

import json

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from upcurve._analysis.plan import export

pytestmark = pytest.mark.filterwarnings("ignore:Experience grew in step")
START = pd.Timestamp("2020-01-01")
TIMED = {"arm": "centre", "outcome": "died", "order": "date", "lower_is_better": True}


def followed(count=900):
    """Nobody learns, and New, which joins late, has twice the hazard."""
    rng = np.random.default_rng(1)
    day, risk = np.sort(rng.integers(2000, size=count)), rng.normal(size=count)
    centre = np.where(
        (day > 1200) & (rng.random(count) < 0.5), "New", rng.choice(["A", "B"], count)
    )
    days = np.ceil(rng.exponential(2500 / (1 + (centre == "New")) * np.exp(-0.4 * risk)))
    log = {"date": START + pd.to_timedelta(day, "D"), "centre": centre, "risk": risk}
    return pd.DataFrame(log | {"days": np.minimum(days, 2000 - day), "died": days <= 2000 - day})


def monthly():
    rng, rates = np.random.default_rng(2), {"Big": 0.7, "Mid": 0.8, "Small": 0.9}
    rows = [
        {
            "month": month,
            "centre": name,
            "n": (n := rng.poisson(size)),
            "won": rng.binomial(n, rate),
        }
        for month in pd.date_range(START, periods=24, freq="MS")
        for (name, rate), size in zip(rates.items(), (120, 50, 20), strict=True)
    ]
    return pd.DataFrame(rows)


def test_short_follow_up_is_not_learning_and_agrees_with_lifelines(tmp_path):
    lifelines = pytest.importorskip("lifelines", reason="lifelines comes with the dev extra")
    log = followed()
    fit = uc.fit(log, **TIMED, follow_up="days", adjust_for="risk", matures=365)
    assert fit.learning_probability < 0.6
    assert fit.arms["current"].idxmax() == "New"
    found = fit.effects.set_index("value")[["effect", "effect_low", "effect_high"]]
    others = pd.get_dummies(log["centre"]).drop(columns=fit.effects["against"][0])
    cox = lifelines.CoxPHFitter(alpha=0.1)
    cox.fit(others.join(log[["risk", "days", "died"]]), "days", "died")
    expected = np.exp(np.c_[cox.params_, cox.confidence_intervals_])
    np.testing.assert_allclose(found, expected, rtol=5e-4)
    for name, own in log.groupby("centre"):
        curve = lifelines.KaplanMeierFitter().fit(own["days"], own["died"])
        assert fit.survival["kaplan_meier"][name] == pytest.approx(1 - curve.predict(365))
    assert fit.survival["expected"].sum() == pytest.approx(log["died"].sum())
    fit.plan().save(page := tmp_path / "plan.html")
    assert "The Kaplan–Meier curve of New" in page.read_text()


@pytest.mark.usefixtures("rough_fits")
def test_follow_up_may_be_a_date_and_a_late_event_reaches_the_live_bandit():
    log = followed(300)
    log["seen"] = log["date"] + pd.to_timedelta(log["days"], "D")
    fit = uc.fit(log, **TIMED, follow_up="seen", matures=365)
    assert fit.arms.equals(uc.fit(log, **TIMED, follow_up="days", matures=365).arms)
    bandit = fit.bandit()
    for row in log.index[~log["died"] & (log["days"] < 365)]:
        bandit.observe(f"row-{row}", 1)
    assert bandit.history()["outcome"].sum() == (log["days"] < 365 + log["died"]).sum()


def test_a_yes_that_may_yet_come_is_not_a_no():
    rng, day = np.random.default_rng(3), np.linspace(0, 200, 3000)
    bought = np.where(rng.random(3000) < 0.3, day + rng.uniform(0, 60, 3000), np.inf)
    at = pd.to_timedelta(np.where(bought < 200, bought, np.nan), "D")
    log = {"shown": START + pd.to_timedelta(day, "D"), "bought": START + at}
    found = uc.fit(log, outcome_at="bought", order="shown", matures=60).arms.iloc[0]
    assert found["current"] == pytest.approx(np.isfinite(bought).mean(), abs=0.012)


def test_totals_give_the_fit_of_their_cases():
    log, columns = monthly(), {"arm": "centre", "order": "month"}
    fit = uc.fit(log, **columns, outcome="won", out_of="n")
    assert fit.arms["current"].tolist() == pytest.approx([0.7, 0.8, 0.9], abs=0.025)
    cases = log.loc[log.index.repeat(log["n"])]
    cases = cases.assign(won=cases.groupby(level=0).cumcount() < cases["won"])
    listed = uc.fit(cases.sample(frac=1, random_state=1), **columns, outcome="won").arms
    assert listed["cases"].equals(fit.arms["cases"])
    ends = ["current", "current_low", "current_high"]
    np.testing.assert_allclose(fit.arms[ends], listed[ends], atol=0.006)
    assert len(fit.bandit().history()) == log["n"].sum()


@pytest.mark.usefixtures("rough_fits")
def test_totals_may_come_as_rates_and_their_months_as_serial_numbers():
    log, columns = monthly(), {"arm": "centre", "order": "month"}
    fit = uc.fit(log, **columns, outcome="won", out_of="n")
    rates = uc.fit(log.assign(rate=log["won"] / log["n"]), **columns, outcome="rate", out_of="n")
    assert rates.arms.equals(fit.arms)
    serial = log.assign(month=(log["month"] - pd.Timestamp("1899-12-30")).dt.days)
    assert uc.fit(serial, **columns, outcome="won", out_of="n").arms.equals(fit.arms)


def test_events_are_set_against_their_exposure():
    rng, days = np.random.default_rng(4), np.tile([40, 10], 60)
    log = {"ward": ["big", "small"] * 60, "days": days}
    log["falls"] = rng.poisson(days * np.tile([0.2, 0.4], 60))
    fit = uc.fit(log, arm="ward", outcome="falls", exposure="days", lower_is_better=True)
    assert fit.arms["current"].tolist() == pytest.approx([0.2, 0.4], rel=0.08)


@pytest.mark.usefixtures("rough_fits")
def test_grades_and_words():
    log = {"who": ["a", "b"] * 30, "grade": ["none", "severe", "mild", "mild", "open", "none"] * 10}
    fit = uc.fit(log, arm="who", outcome="grade", grades="severe,mild,none", pending="open")
    assert fit.arms[["observed", "pending"]].to_numpy().tolist() == [[1.5, 10], [1, 0]]
    words = {"success": "none", "failure": ["mild", "severe"], "pending": "open"}
    found = uc.fit(log, arm="who", outcome="grade", **words).arms["observed"]
    assert found.tolist() == pytest.approx([1 / 2, 1 / 3])


@pytest.mark.parametrize(
    ("log", "columns", "field"),
    [
        (followed(), TIMED, "follow_up"),
        (followed().sort_values("centre"), {"arm": "centre", "outcome": "died"}, "follow_up"),
        (monthly(), {"arm": "centre", "outcome": "won", "order": "month"}, "out_of"),
        ({"ok": [1, 2, 2] * 9}, {"outcome": "ok"}, "success"),
        ({"ok": ["Fixed", "Open", "Broken"]}, {"outcome": "ok", "success": "Fixed"}, "failure"),
        ({"a": [1], "b": [2]}, {"outcome": ["a", "b"]}, "outcome"),
        (followed(), {**TIMED, "follow_up": "days", "matures": 9000}, "matures"),
        (
            followed().assign(at=lambda it: it["centre"]),
            {**TIMED, "follow_up": "days", "group": "at"},
            "group",
        ),
        (monthly(), {"outcome": "won", "out_of": "n", "exposure": "n"}, "exposure"),
        (monthly(), {"outcome": "won", "guardrail": "n"}, "guardrail"),
    ],
)
def test_a_log_that_could_mean_two_things_gets_a_question(log, columns, field):
    with pytest.raises(uc.InputError) as refusal:
        uc.fit(log, **columns)
    assert refusal.value.field == field


def test_a_heading_does_not_decide_what_is_a_calendar():
    rng = np.random.default_rng(5)
    unit = np.repeat(np.arange(5), 60)
    day = rng.integers(100 * unit, 700)
    log = {"unit": unit, "minutes": rng.normal(130 - day / 20, 8), "day": day, "entry": day}
    first, second = (
        uc.fit(log, arm="unit", outcome="minutes", order=it, lower_is_better=True)
        for it in ("day", "entry")
    )
    assert first.learning_probability == second.learning_probability < 0.5


@pytest.mark.parametrize("own_gain", [0, 0.6])
def test_a_hospital_s_practice_is_not_its_surgeons(own_gain):
    rng, case = np.random.default_rng(6), np.arange(600)
    hospital, is_second = case % 3, (case > 240) & (rng.random(600) < 0.5)
    surgeon = pd.Series(2 * hospital + is_second)
    own = 1 + own_gain * 0.5 ** (surgeon.groupby(surgeon).cumcount() / 12)
    minutes = (100 + 80 * 0.5 ** (case // 3 / 25)) * own * rng.gamma(50, 1 / 50, 600)
    log = {"hospital": hospital, "surgeon": surgeon, "minutes": minutes}
    fit = uc.fit(log, arm="surgeon", outcome="minutes", group="hospital", lower_is_better=True)
    assert fit.learning_probability > 0.98 if own_gain else fit.learning_probability < 0.3
    assert fit.arms["current"].mean() == pytest.approx(101, abs=2.5)
    assert fit.arms["plateau_low"].mean() < 100 < fit.arms["plateau_high"].mean()
    assert fit.change["change_high"]["group"] < -36
    assert (fit.groups["start"] / fit.groups["plateau"]).mean() == pytest.approx(1.8, abs=0.2)
    assert "each hospital gains experience" in export.as_json(fit.plan())["summary"][0]
    assert "hospital" not in fit.bandit().history()


@pytest.mark.usefixtures("rough_fits")
def test_the_group_is_a_fact_about_each_case_where_arms_move_between_groups():
    case = np.arange(120)
    log = {"arm": case % 3, "site": case % 2, "won": case % 5 > 1}
    bandit = uc.fit(log, arm="arm", outcome="won", group="site").bandit()
    assert bandit.history()["site"].tolist() == log["site"].tolist()


@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_how_much_practice_carries_to_another_type(share):
    rng, arm = np.random.default_rng(7), pd.Series(np.tile(np.arange(10), 150))
    earlier = arm.groupby(arm).cumcount()
    kind = (earlier > 10 + 6 * arm) & (rng.random(1500) < 0.8)
    same = arm.groupby([arm, kind]).cumcount()
    usual = 50 + 10 * kind + 40 * 0.5 ** ((same + share * (earlier - same)) / 20)
    log = {"arm": arm, "kind": np.where(kind, "hard", "easy"), "minutes": rng.normal(usual, 6)}
    fit = uc.fit(log, arm="arm", outcome="minutes", case_type="kind", lower_is_better=True)
    assert list(fit.carry_over) == pytest.approx([share] * 3, abs=0.17)


def test_an_expert_at_one_type_is_a_beginner_at_another_that_it_does_not_carry_to():
    rng, arm = np.random.default_rng(3), pd.Series(np.tile(np.arange(8), 150))
    earlier = arm.groupby(arm).cumcount()
    is_hard = (earlier >= 15 * arm) & (arm < 7) & (rng.random(1200) < 0.8)
    usual = 50 + 40 * 0.5 ** (arm.groupby([arm, is_hard]).cumcount() / 15)
    log = {"arm": arm, "kind": np.where(is_hard, "hard", "easy"), "minutes": rng.normal(usual, 4)}
    fit = uc.fit(
        log, arm="arm", outcome="minutes", case_type="kind", lower_is_better=True, family="gaussian"
    )
    # Arm 7 has had 150 easy cases and no hard one.
    assert fit.skills.loc[7, "current"].to_dict() == pytest.approx({"easy": 50, "hard": 90}, abs=3)
    assert fit.predict(7, 400, {"kind": "hard"})["mean"].item() == pytest.approx(50, abs=3)
    assert fit.plan(10, horizon=10).by_case_type.loc[7, "hard"] == 0
    bandit = fit.bandit(horizon=1, seed=1)
    for kind, truth in ("easy", 50), ("hard", 90):
        assert bandit.beliefs(context={"kind": kind}).loc[7, "current"] == pytest.approx(
            truth, abs=6
        )
    made = bandit.decide(context={"kind": "hard"}, eligible=[0, 7])
    assert made.arm == 0
    assert bandit.explain(made.id).loc[7, "estimate"] == pytest.approx(90, abs=9)
    for _ in range(75):
        bandit.record(7, 55, context={"kind": "hard"})
    assert bandit.beliefs(context={"kind": "hard"}).loc[7, "current"] < 60


@pytest.mark.usefixtures("rough_fits")
def test_the_quickest_is_not_chosen_at_the_cost_of_complications():
    rng, is_fast = np.random.default_rng(8), np.arange(400) % 2 == 0
    log = {
        "who": np.where(is_fast, "Fast", "Careful"),
        "minutes": rng.normal(110 - 20 * is_fast, 9),
    }
    log["harm"] = rng.random(400) < np.where(is_fast, 0.25, 0.02)
    fit = uc.fit(log, arm="who", outcome="minutes", lower_is_better=True, guardrail="harm<=5%")
    with pytest.warns(UserWarning, match="'harm' is probably over 5% for 'Fast'"):
        plan = fit.plan(floors=uc.Floors(each=0.1))
    assert plan.arms["next_cases"].to_dict() == {"Careful": 90, "Fast": 10}
    with pytest.warns(UserWarning, match="Capped at their floors, .*'Fast'"):
        bandit = fit.bandit(floors=uc.Floors(each=0.1))
    assert bandit.probabilities().to_dict() == pytest.approx({"Careful": 0.9, "Fast": 0.1})


def test_what_changed_since_an_earlier_plan(tmp_path):
    rng, who = np.random.default_rng(9), np.array(["a", "b"] * 100 + ["a", "b", "c"] * 60)
    score = rng.normal(50 - 20 * ((who == "b") & (np.arange(380) >= 200)), 5)
    log = pd.DataFrame({"who": who, "score": score})
    earlier = export.as_json(uc.fit(log[:200], arm="who", outcome="score").plan())
    (path := tmp_path / "earlier.json").write_text(json.dumps(earlier))
    fit = uc.fit(log, arm="who", outcome="score")
    found = fit.plan(since=path).changes
    assert found["change"].to_dict() == {"a": "no clear change", "b": "worse", "c": "new"}
    assert found["new_cases"].tolist() == [60, 60, 60]
    with pytest.raises(uc.InputError, match="must be the JSON that"):
        fit.plan(since={"arms": 3})


@pytest.mark.usefixtures("rough_fits")
def test_a_column_for_each_arm():
    wide = {"attempt": [1, 2, 3], "A": [3, 4, 5], "B": [10, 20, None]}
    found = uc.fit(wide, arm_column=["A", "B"], order="attempt").arms
    assert found[["cases", "observed"]].to_numpy().tolist() == [[3, 4], [2, 15]]


@pytest.mark.usefixtures("rough_fits")
def test_blanks_all_through_a_logbook_are_not_attempts():
    attempts = [value for won in [0] * 8 + [1] * 22 for value in (None, None, won)]
    with pytest.warns(UserWarning, match="cases with no attempt"):
        assert uc.fit({"won": attempts}, outcome="won").arms["experience"].tolist() == [30]


@pytest.mark.usefixtures("rough_fits")
def test_someone_with_one_case_long_ago_gets_none():
    log = {"who": ["stand-in"] + ["a", "b", "c"] * 100, "won": [1] + [1, 1, 0, 1] * 75}
    with pytest.warns(UserWarning, match="Left out as having gone: 'stand-in'"):
        plan = uc.fit(log, arm="who", outcome="won").plan()
    assert plan.arms["next_cases"]["stand-in"] == 0


@pytest.mark.usefixtures("rough_fits")
def test_one_mistyped_date_does_not_lengthen_everyone_s_follow_up():
    log = followed()
    log["on"] = (log["date"] + pd.to_timedelta(log["days"], "D")).where(log["died"])
    columns = {**TIMED, "outcome_at": "on", "matures": 365}
    clean = uc.fit(log, **columns).survival["kaplan_meier"]
    log.loc[log["on"].idxmin(), "on"] += pd.Timedelta(days=7300)
    assert uc.fit(log, **columns).survival["kaplan_meier"].tolist() == pytest.approx(
        clean.tolist(), abs=0.006
    )


@pytest.mark.usefixtures("rough_fits")
def test_small_percentages_and_months_are_read_as_such():
    log = monthly().assign(n=lambda it: it["n"] + 200, errors=[1, 2, 0] * 24)
    log["pct"] = (100 * log["errors"] / log["n"]).round(2)
    with pytest.warns(UserWarning, match="a rate out of 100"):
        found = uc.fit(log, arm="centre", outcome="pct", out_of="n", lower_is_better=True).arms
    assert (found["observed"] * found["cases"]).round().tolist() == [24, 48, 0]
    log = followed(300).assign(months=lambda it: it["days"] * 12 / 365.25)
    with pytest.warns(UserWarning, match="read as months"):
        found = uc.fit(log, **TIMED, follow_up="months", matures=365.5).survival
    pd.testing.assert_frame_equal(
        found, uc.fit(log, **TIMED, follow_up="days", matures=365.5).survival
    )


@pytest.mark.parametrize(
    ("log", "columns", "message"),
    [
        (
            followed().assign(days=lambda it: it["days"].where(it["died"])),
            {},
            "needs its follow-up",
        ),
        (followed().assign(died=lambda it: ~it["died"]), {}, "the absence of an event"),
        (followed(), {"guardrail": ["risk<=1", "days>=2"]}, "give one column"),
        (
            monthly().assign(rate=[70, 80, 90] * 24, n=120),
            {"outcome": "rate", "out_of": "n"},
            "percentages or",
        ),
        (
            monthly().eval("rate = won / n").round({"rate": 2}).drop(columns="won"),
            {"outcome": "rate"},
            "a total",
        ),
    ],
)
def test_what_would_give_a_wrong_level_is_refused(log, columns, message):
    usual = {**TIMED, "follow_up": "days"} if "died" in log else {"arm": "centre", "order": "month"}
    with pytest.raises(uc.InputError, match=message):
        uc.fit(log, **usual | columns)


@pytest.mark.usefixtures("rough_fits")
def test_an_earlier_plan_must_measure_the_same():
    first, second = (
        uc.fit(followed(300), **TIMED, follow_up="days", matures=it) for it in (365, 700)
    )
    with pytest.raises(uc.InputError, match=r"within 365\.0 days"):
        second.plan(since=export.as_json(first.plan()))


def shifting_mix(seed):
    """Five surgeons who start together, with skills of their own, and mixes that flip halfway."""
    rng = np.random.default_rng(seed)
    arm = pd.Series(rng.integers(5, size=1200))
    chance = np.array([0.15, 0.5, 0.85, 0.5, 0.5])[arm]
    kind = (rng.random(1200) < np.where(arm.index < 600, chance, 1 - chance)).astype(int)
    plateaus = np.array([[60, 90], [66, 120], [85, 92], [80, 120], [48, 72]])
    same, earlier = arm.groupby([arm, kind]).cumcount(), arm.groupby(arm).cumcount()
    usual = plateaus[arm, kind] * (1 + 0.8 * np.exp(-(same + 0.3 * (earlier - same)) / 40))
    log = pd.DataFrame({"arm": arm, "kind": np.array(["a", "b"])[kind], "day": arm.index})
    log["minutes"], log["site"] = usual * rng.gamma(40, 1 / 40, 1200), np.array(list("NNSSN"))[arm]
    log["harmed"] = rng.random(1200) < np.where(arm == 4, 0.2, 0.02)
    counts = pd.crosstab(arm, kind).to_numpy()
    return log, plateaus * (1 + 0.8 * np.exp(-(counts + 0.3 * counts[:, ::-1]) / 40))


SURGEONS = {"arm": "arm", "outcome": "minutes", "order": "day", "lower_is_better": True}


@pytest.mark.slow
def test_a_shift_to_an_arm_s_better_type_is_taken_for_neither_practice_nor_carry_over():
    log, truth = shifting_mix(1)
    fit = uc.fit(log, case_type="kind", **SURGEONS)
    assert fit.carry_over.low < 0.3 < fit.carry_over.high
    assert fit.skills["current"].to_numpy() == pytest.approx(truth.ravel(), rel=0.06)


def test_surgeons_who_stay_in_one_hospital_and_start_together():
    log, truth = shifting_mix(2)
    fit = uc.fit(log, case_type="kind", group="site", guardrail="harmed<=8%", **SURGEONS)
    plan = export.as_json(fit.plan(floors=uc.Floors(each=0.05)))
    assert plan["headline"].startswith("This log cannot tell practice")
    assert "The log does not show whether each site improves as a whole." in plan["summary"]
    assert "Leaving out arm 4, probably past the limit on ‘harmed’" in " ".join(plan["summary"])
    with pytest.warns(UserWarning, match="Capped"):
        live = fit.bandit(seed=1).beliefs(context={"kind": "b"})
    assert live["current"].to_numpy() == pytest.approx(truth[:, 1], rel=0.09)
