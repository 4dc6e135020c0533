import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import upcurve as uc
from tests.case_logs import CURVES, example_fit, three_arm_fit, three_arms, true_mean

DATA = Path(__file__).parents[3] / "shared" / "data"

pytestmark = pytest.mark.filterwarnings("error")


def test_known_curves_are_found():
    fit = three_arm_fit()
    assert fit.learning_probability > 0.99
    for name, row in fit.arms.iterrows():
        assert row["current"] == pytest.approx(true_mean(name, 100), abs=1.5)
        assert row["plateau_low"] - 0.5 < CURVES[name][1] < row["plateau_high"] + 0.5
    assert fit.arms["current"].idxmin() == fit.arms["p_best"].idxmax() == "late"
    assert fit.arms.loc["steady", "p_learning"] < 0.5 < fit.arms.loc["quick", "p_learning"]
    assert fit.arms.loc["quick", "cases_to_plateau"] == 0
    late = fit.arms.loc["late"]
    assert late["cases_to_plateau_low"] < 120 * np.log2(10) - 100 < late["cases_to_plateau_high"]
    # No chain is stranded on a curve that has already levelled off.
    assert late["plateau_low"] > late["current_high"] + 5
    early = fit.predict("quick", [0, 5, 10])
    assert early["mean"].to_numpy() == pytest.approx([40, 50, 55], abs=2.5)


def test_lower_is_better_mirrors_the_fit_in_any_units_and_row_order():
    log = three_arms().sample(frac=1, random_state=1)
    log["score"] = -1000 * log["score"]
    mirrored = uc.fit(log, arm="who", outcome="score", order="day", lower_is_better=True)
    arms = three_arm_fit().arms
    assert mirrored.arms["current"].to_numpy() == pytest.approx(-1000 * arms["current"], rel=0.003)
    assert mirrored.arms["p_best"].idxmax() == "late"
    assert mirrored.plan(cap=None, horizon=5000).arms.loc["late", "next_cases"] >= 80
    assert (mirrored.plan().gains["gain"] > 0).all()


def test_flat_arms_get_the_textbook_interval_and_pending_cases_are_no_failures():
    random = np.random.default_rng(1)
    who = np.tile(["a", "b", "new"], 2000)
    won = np.where(random.random(6000) < np.where(who == "a", 0.02, 0.7), "yes", "no")
    won = np.where((who == "new") | (np.arange(6000) % 4 == 0), "", won)
    with pytest.warns(UserWarning, match="No outcome has come in yet for 'new'"):
        fit = uc.fit({"who": who, "won": won}, arm="who", outcome="won")
    assert fit.learning_probability < 0.5
    assert fit.arms["pending"].tolist() == [500, 500, 2000]
    assert fit.arms["experience"].tolist() == [2000] * 3
    for name in "ab":
        row, wins = fit.arms.loc[name], (won[who == name] == "yes").sum()
        low, high = stats.beta(wins + 0.5, 1500.5 - wins).interval(0.9)
        assert row["observed"] == wins / 1500
        interval = [row["current_low"], row["current_high"]]
        assert interval == pytest.approx([low, high], abs=(high - low) / 4)
    assert fit.arms.loc["new", "current_high"] - fit.arms.loc["new", "current_low"] > 0.9


@pytest.mark.parametrize("family", ["bernoulli", "gaussian", "exponential", "poisson"])
@pytest.mark.slow
def test_equal_arms_with_very_different_cases_come_out_equal(family):
    random = np.random.default_rng(1)
    hard = np.arange(8000) % 2
    risk = random.gamma(2 + 4 * hard)
    ward = np.where(random.random(8000) < 0.2 + 0.6 * hard, "urgent", "planned")
    link = 3 - 1.2 * np.sqrt(risk) - 0.5 * (ward == "urgent")
    mean = {"bernoulli": special.expit(link), "gaussian": 10 + link}.get(family, np.exp(link))
    outcome = {
        "bernoulli": lambda: random.binomial(1, mean),
        "gaussian": lambda: random.normal(mean),
        "exponential": lambda: random.exponential(mean).round(1),  # Some are 0.
        "poisson": lambda: random.poisson(mean),
    }[family]()
    log = {"who": hard, "y": outcome, "risk": np.where(np.arange(8000) < 20, np.nan, risk)}
    fit = uc.fit(log | {"ward": ward}, arm="who", outcome="y", adjust_for=["risk", "ward"])
    assert fit.family == family
    gap = abs(np.diff(fit.arms["observed"])[0])
    assert abs(np.diff(fit.arms["current"])[0]) < gap / 10
    assert fit.arms["current"].to_numpy() == pytest.approx(mean.mean(), abs=gap / 10)
    assert fit.arms["current_low"].max() < fit.arms["current_high"].min()
    for_hard = fit.predict(1, [4000] * 400, {"risk": risk[1:800:2], "ward": ward[1:800:2]})
    assert for_hard["mean"].mean() == pytest.approx(mean[1:800:2].mean(), abs=gap / 10)


def test_one_case_tells_nothing():
    fit = uc.fit({"who": ["a"], "won": [1]}, arm="who", outcome="won")
    assert fit.learning_probability == pytest.approx(0.5 / 1.4, abs=0.03)  # The prior's.
    assert fit.arms.loc["a", "current_low"] < 0.5
    assert fit.plan(3).arms["next_cases"].tolist() == [3]


def test_an_uneven_spread_of_levels_is_not_learning():
    who = np.arange(3000) % 20
    won = np.random.default_rng(1).random(3000) < np.where(who < 10, 0.2, 0.9)
    assert uc.fit({"who": who, "won": won}, arm="who", outcome="won").learning_probability < 0.5


def test_the_wrong_direction_is_pointed_out():
    with pytest.warns(UserWarning, match="'score' rises with experience.*leave out `lower_is"):
        uc.fit(three_arms(30), arm="who", outcome="score", lower_is_better=True)


@pytest.mark.usefixtures("rough_fits")
def test_newest_first_is_not_mistaken_for_the_wrong_direction():
    log = three_arms(30)
    log["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(log["day"], unit="D")
    with pytest.warns(UserWarning, match="the dates in 'date' run in another order") as caught:
        uc.fit(log[::-1], arm="who", outcome="score")
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("outcome", "lower", "message"),
    [
        (lambda rise: 60 - 50 * rise, True, "never below 0.*family='exponential'"),
        (lambda rise: 0.45 + 0.45 * rise, False, "never above 1,"),
        (lambda rise: np.round(1.5 + 3.5 * rise).clip(1, 5), False, "never above 5,"),
    ],
)
@pytest.mark.slow
def test_a_plateau_beyond_the_end_of_the_scale_is_pointed_out(outcome, lower, message):
    rise = np.linspace(0, 1, 120) + np.random.default_rng(1).normal(0, 0.05, 120)
    log = {"who": [*"abc"] * 40, "result": outcome(rise)}
    with pytest.warns(UserWarning, match=message):
        uc.fit(log, arm="who", outcome="result", lower_is_better=lower)


@pytest.mark.usefixtures("rough_fits")
def test_adjusting_for_a_trait_of_the_arm_is_pointed_out():
    log = three_arms(10).assign(site=lambda log: np.where(log["who"] == "late", "north", "south"))
    with pytest.warns(UserWarning, match="'site' is the same for all of an arm's cases"):
        uc.fit(log, arm="who", outcome="score", adjust_for="site")


@pytest.mark.usefixtures("rough_fits")
def test_a_column_of_ticks_and_blanks_is_pointed_out():
    with pytest.warns(UserWarning, match="'won' holds only yes .1. and blanks"):
        uc.fit(
            {"who": [*"ab"] * 6, "won": ["x", "", ""] * 4}, arm="who", outcome="won", success="x"
        )


def test_a_declining_arm_is_pointed_out():
    log = three_arms()
    log.loc[log["who"] == "steady", "score"] -= log["day"] / 10
    with pytest.warns(UserWarning, match=r"getting worse for 'steady'\."):
        uc.fit(log, arm="who", outcome="score")


@pytest.mark.usefixtures("rough_fits")
def test_a_code_for_a_missing_outcome_is_pointed_out(tmp_path):
    log = three_arms(10)
    log.loc[15, "score"] = -999
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.warns(UserWarning, match="far from all the others in row 17, such as -999"):
        arms = uc.fit(tmp_path / "log.csv", arm="who", outcome="score").arms
    found = arms.loc[log["who"][15]]
    assert found["current_low"] < found["observed"] < 0.5 * found["current"] - 5


@pytest.mark.usefixtures("rough_fits")
def test_rare_large_outcomes_that_recur_count_in_full():
    rng = np.random.default_rng(2)
    outcomes = rng.normal([10, 11], 1, (2000, 2))
    outcomes[100::200, 0] += rng.uniform(500, 1500, 10)
    log = {"arm": ["rare", "steady"] * 2000, "profit": outcomes.ravel()}
    with pytest.warns(UserWarning, match="took them as they are"):
        arms = uc.fit(log, arm="arm", outcome="profit", family="gaussian").arms
    assert (arms["current_low"] < [15, 11]).all()
    assert (arms["current_high"] > [15, 11]).all()
    assert arms["p_best_now"].idxmax() == "rare"


@pytest.mark.usefixtures("rough_fits")
@pytest.mark.parametrize("takers", [[1], [0, 1]])
def test_large_orders_count_for_the_arms_that_get_them(takers):
    rng = np.random.default_rng(1)
    sales = (rng.random((10_000, 2)) < [0.1, 0.08]) * rng.lognormal(3.5, 0.5, (10_000, 2))
    sales[250::500, takers] = rng.uniform(2000, 6000, (20, len(takers)))
    with warnings.catch_warnings(action="ignore"):
        arms = uc.fit({"arm": [0, 1] * 10_000, "y": sales.ravel()}, arm="arm", outcome="y").arms
    truth = np.exp(3.625) * np.array([0.1, 0.08]) + 8 * np.isin([0, 1], takers)
    assert ((arms["current_low"] < truth) & (truth < arms["current_high"])).all()
    assert arms["current"].tolist() == pytest.approx(truth, rel=0.2)


def test_the_example_shows_what_its_maker_put_in():
    arms = example_fit().arms
    assert arms["p_best"].idxmax() == "Team D"
    assert arms.loc["Team B", "observed"] < arms.loc["Team A", "observed"]
    assert arms.loc["Team B", "current"] > arms.loc["Team A", "current"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("Team Z", 1), "not in the log"),
        (("Team A", -1), "from 0 to"),
        (("Team A", "x"), "give numbers"),
        (("Team A", 1, {"age": 3}), "adjusts for: 'risk'"),
        (("Team A", [1, 2, 3], {"risk": [1, 2]}), "give 1, or 3"),
    ],
)
def test_predict_names_bad_input(arguments, message):
    with pytest.raises(uc.InputError, match=message):
        example_fit().predict(*arguments)


@pytest.mark.skipif(not DATA.exists(), reason="the public logs are not beside this repository")
@pytest.mark.slow
def test_real_logs():
    dogs = pd.read_csv(DATA / "avoidance_learning.csv")
    assert uc.fit(dogs, arm="dog", outcome="avoided").learning_probability > 0.95
    dogs["avoided"] = dogs.groupby("dog")["avoided"].transform(np.random.default_rng(1).permutation)
    assert uc.fit(dogs, arm="dog", outcome="avoided").learning_probability < 0.5
    typing = uc.fit(DATA / "typing.csv", arm="subject", outcome="time_ms", lower_is_better=True)
    assert typing.diagnostics.r_hat < 1.2
    assert typing.learning_probability > 0.95
    columns = {"arm": "surgeon", "outcome": "survived_30d", "order": "date"}
    surgery = uc.fit(DATA / "cardiac_surgery.csv", **columns, adjust_for="Parsonnet")
    assert surgery.learning_probability < 0.5
