import functools

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.case_logs import overtaken_fit, three_arm_fit

pytestmark = pytest.mark.filterwarnings("error")


def split(plan):
    return plan.arms["next_cases"].to_dict()


@functools.cache
def with_a_leaver():
    """Gone was by far the quickest, and had no case in the second half."""
    who = np.array(["Gone", "B", "C"] * 25 + ["B", "C"] * 37)
    minutes = np.random.default_rng(1).normal(np.where(who == "Gone", 40, 60), 4)
    log = {"who": who, "minutes": minutes, "date": pd.date_range("2023-01-02", periods=len(who))}
    return uc.fit(log, arm="who", outcome="minutes", order="date", lower_is_better=True)


def test_a_leaver_is_left_out_with_a_note_on_bringing_them_back():
    with pytest.warns(UserWarning, match="having gone: 'Gone'.*eligible="):
        arms = with_a_leaver().plan().arms
    assert arms.loc["Gone", ["next_cases", "status", "p_best_eligible"]].tolist() == [0, "left", 0]
    assert arms["p_best_eligible"].sum() == pytest.approx(1)
    assert split(with_a_leaver().plan(exclude="gone")) == arms["next_cases"].to_dict()


@pytest.mark.parametrize(
    "options",
    [
        {"eligible": ["Gone", "B", "C"]},
        {"roster": {"name": ["Gone", "B", "C"]}},
        {"floors": uc.Floors(arms={"Gone": 0.1})},
    ],
)
def test_naming_a_leaver_brings_them_back(options):
    assert split(with_a_leaver().plan(**options))["Gone"] == 34


@pytest.mark.usefixtures("rough_fits")
def test_a_gap_that_chance_explains_is_no_leaving():
    who = np.where(np.isin(np.arange(100), [5, 40, 80]), "rare", "usual")
    fit = uc.fit({"who": who, "won": [0, 1] * 50}, arm="who", outcome="won")
    with pytest.warns(UserWarning, match="went to 'rare', which may be chance"):
        assert fit.plan().arms["eligible"].all()


def test_a_roster_as_a_spreadsheet_saves_it(tmp_path):
    (path := tmp_path / "rota.csv").write_text(
        "Rota for May\n\nWho;Available;Least;Most\nLATE ;yes;;70\nquick;Y;12;\nsteady;yes;;\n",
        encoding="utf-8-sig",
    )
    plan = overtaken_fit().plan(roster=path)
    assert split(plan) == {"late": 70, "quick": 12, "steady": 18}
    assert plan.price_of_fairness == 0


def test_who_is_away_or_unlisted_gets_nothing_whatever_the_floor():
    roster = {"name": ["late", "quick"], "available": [False, True]}
    plan = three_arm_fit().plan(roster=roster, floors=uc.Floors(each=0.2))
    assert split(plan) == {"late": 0, "quick": 100, "steady": 0}
    assert plan.arms["status"].tolist() == ["not available", "eligible", "not on the roster"]
    part_time = {"name": ["late", "quick", "steady"], "most": [None, 5, None]}
    assert split(three_arm_fit().plan(roster=part_time, floors=uc.Floors(each=0.2)))["quick"] == 5


def test_new_hires_are_like_the_others_at_their_experience():
    who, experience = np.tile([*"abcdef"], 50), np.arange(300) // 6
    score = np.random.default_rng(1).normal(80 + np.tile(np.arange(6) - 2.5, 50), 3)
    log = {"who": who, "score": score - 30 * 0.5 ** (experience / 8)}
    roster = {"who": [*"abcdef", "novice", "veteran"], "experience": [None] * 7 + [200]}
    arms = uc.fit(log, arm="who", outcome="score").plan(horizon=100, roster=roster).arms
    hires = arms[arms["status"] == "new hire"]
    assert hires["current"].to_dict() == pytest.approx({"novice": 50, "veteran": 80}, abs=2.5)
    assert hires["next_cases"]["novice"] == 0 < hires["next_cases"]["veteran"]
    assert arms["next_cases"].sum() == 100


@pytest.mark.parametrize(
    ("roster", "message"),
    [
        ({"who": ["late", "quick", "stedy"]}, "new hires: 'stedy'.*left out: 'steady'"),
        ({"who": ["late", "quick", "steady", "láte"]}, "looks like 'late'"),
        ({"who": ["late", "quick"], "at most": [5, 99]}, "'at most' was not used"),
    ],
)
def test_likely_slips_raise_a_warning(roster, message):
    with pytest.warns(UserWarning, match=message):
        three_arm_fit().plan(roster=roster)


@pytest.mark.parametrize(
    ("roster", "message"),
    [
        ({"person": ["late"]}, "needs a column of names"),
        ({"who": ["late", "Late"]}, "listed earlier"),
        ({"who": ["late"], "available": ["maybe"]}, "'maybe'; expected yes or no"),
        ({"who": ["late", "quick"], "available": ["yes", None]}, "a blank; expected yes or no"),
        ({"who": ["late"], "most": [0.3]}, "whole number of cases"),
        ({"who": ["late"], "experience": [-1]}, "whole number of cases"),
        ({"who": ["late"], "least": [9], "most": [8]}, "more than the row's most"),
        ({"who": ["late", "quick"], "least": [60, 60]}, "add up to 120"),
        ({"who": ["late", "quick"], "most": [40, 40]}, "can take 80 of the next 100"),
        ({"who": ["late"], "available": ["no"]}, "No arm is eligible"),
        ({"who": [f"n{number}" for number in range(1001)]}, "limit is 1,000 new hires"),
    ],
)
def test_a_bad_roster_is_refused(roster, message):
    with pytest.raises(uc.InputError, match=message):
        three_arm_fit().plan(roster=roster)
