import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.case_logs import example_fit, overtaken_fit, three_arm_fit

pytestmark = pytest.mark.filterwarnings("error")


def split(plan):
    return plan.arms["next_cases"].to_dict()


def total(fit, shares, horizon):
    """Case by case, from the fitted curves."""
    now = fit.arms["experience"]
    return sum(
        fit.predict(name, now[name] + np.arange(round(share * horizon)))["mean"].sum()
        for name, share in shares.items()
    )


def test_a_long_horizon_pays_for_training():
    fit = three_arm_fit()
    assert split(fit.plan(20, horizon=20, cap=None)) == {"late": 0, "quick": 0, "steady": 20}
    # It has yet to pass the steady one, and gets cases by its chance of doing so.
    chance = fit.arms["p_best"]["late"]
    assert chance > 0.9
    long = split(fit.plan(horizon=5000, cap=None))
    assert (long["late"], long["quick"]) == pytest.approx((100 * chance, 0), abs=6)


def test_gains_and_the_price_are_differences_of_expected_totals():
    fit = overtaken_fit()
    plan = fit.plan(horizon=1200, floors=uc.Floors(each=0.1), cap=None)
    assert split(plan) == {"late": 80, "quick": 10, "steady": 10}
    fair = total(fit, {"late": 0.8, "quick": 0.1, "steady": 0.1}, 1200)
    even = total(fit, dict.fromkeys(fit.arms.index, 1 / 3), 1200)
    assert plan.price_of_fairness == pytest.approx(total(fit, {"late": 1}, 1200) - fair, rel=0.015)
    assert plan.gains["gain"].tolist() == pytest.approx([fair - even] * 2, rel=0.015)
    assert fit.plan().price_of_fairness == 0
    floors, prices = plan._proposal.prices()
    assert (np.diff(prices) > 0).all()
    assert np.interp(0.1, floors, prices) == pytest.approx(plan.price_of_fairness)


def test_by_default_no_arm_more_than_doubles_and_the_horizon_is_the_logs_length():
    plan = example_fit().plan(1000)
    arms = plan.arms
    assert plan.horizon == 1000
    assert arms["next_cases"].sum() == 1000
    assert (arms["next_cases"] <= np.maximum(2000 * arms["recent_share"], 167)).all()
    best = arms.loc["Team D"]  # All but surely, so it comes close to its cap.
    assert best["next_cases"] == pytest.approx(2000 * best["recent_share"], rel=0.02)
    assert example_fit().plan(4000).horizon == 4000


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cap": 0.45}, [45, 10, 45]),
        ({"cap": uc.Caps(each=0.6, arms={"late": 0.3})}, [30, 10, 60]),
        ({"cap": {"late": 0.9}}, [90, 0, 10]),
        ({"cap": {"late": 0, "steady": 0.1}}, [0, 90, 10]),
        ({"exclude": "late", "cap": None}, [0, 0, 100]),
        ({"cap": 1 / 3}, [34, 32, 34]),
        ({"cap": None, "floors": uc.Floors(each=0.051)}, [88, 6, 6]),
        ({"cap": None, "floors": uc.Floors(each=0.07, arms={"quick": 0.2})}, [73, 20, 7]),
        ({"cap": None, "floors": uc.Floors(best=(0.5, 0.3))}, [70, 0, 30]),
        ({"floors": uc.Floors(arms={"quick": 0.9})}, [10, 90, 0]),
        ({"eligible": ["QUICK", "steady"], "floors": uc.Floors(each=0.4)}, [0, 40, 60]),
        ({"eligible": "quick", "floors": uc.Floors(arms={"late": 0.5})}, [0, 100, 0]),
    ],
)
def test_floors_caps_and_eligibility(options, expected):
    assert list(split(overtaken_fit().plan(horizon=1000, **options)).values()) == expected


def test_floors_that_do_not_fit_whole_cases_are_rounded_with_a_warning():
    with pytest.warns(UserWarning, match="rounded down"):
        plan = three_arm_fit().plan(100, floors=uc.Floors(each=1 / 3))
    assert sorted(split(plan).values()) == [33, 33, 34]


def test_a_split_of_ones_own_is_valued_case_by_case():
    fit = overtaken_fit()
    plan = fit.plan(horizon=1200, cap=None, compare={"Steady": 30, "quick": 10})
    expected = total(fit, {"late": 1}, 1200) - total(fit, {"steady": 0.75, "quick": 0.25}, 1200)
    assert plan.gains.loc["your split", "gain"] == pytest.approx(expected, rel=0.015)
    same = plan.compare({"steady": 0.75, "quick": 0.25})
    pd.testing.assert_frame_equal(same, plan.gains.loc[["your split"]])
    assert plan.compare(split(plan))["gain"].item() == 0
    with pytest.warns(UserWarning, match="outside the plan's floors or caps for 'late'"):
        fit.plan(cap={"late": 0.5}, compare={"late": 60, "steady": 40})


def test_equal_arms_share_equally_and_a_floor_that_is_met_anyway_is_free():
    scores = np.random.default_rng(0).normal(size=400) - np.tile([0, 0, 0, 1], 100)
    fit = uc.fit({"who": [*"abcd"] * 100, "score": scores}, arm="who", outcome="score")
    plan = fit.plan(99, cap=None)
    assert list(split(plan).values()) == pytest.approx([33, 33, 33, 0], abs=8)
    assert split(plan)["d"] == 0
    floored = fit.plan(99, cap=None, floors=uc.Floors(arms={"a": 0.2}))
    assert (split(floored), floored.price_of_fairness) == (split(plan), 0)


@pytest.fixture(scope="module")
def specialists():
    """Al is quick at bills and Bo at faults; Cy is slow at both. A quarter are faults."""
    log = pd.DataFrame(
        {"who": ["Al", "Bo", "Cy"] * 160, "topic": ["bill"] * 9 * 40 + ["fault"] * 120}
    )
    log = log.sample(frac=1, random_state=1)
    means = {"Albill": 10, "Alfault": 26, "Bobill": 14, "Bofault": 20, "Cybill": 16, "Cyfault": 29}
    log["minutes"] = np.random.default_rng(1).normal((log["who"] + log["topic"]).map(means), 1)
    columns = {"arm": "who", "outcome": "minutes", "case_type": "topic"}
    return uc.fit(log, **columns, lower_is_better=True, family="gaussian")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cap": None}, [[75, 0], [0, 25], [0, 0]]),
        ({"cap": 0.6}, [[60, 0], [15, 25], [0, 0]]),
        ({"cap": None, "floors": uc.Floors(each=0.1)}, [[65, 0], [0, 25], [10, 0]]),
    ],
)
def test_each_kind_of_case_goes_to_who_is_best_at_it(specialists, options, expected):
    plan = specialists.plan(**options)
    assert plan.by_case_type.to_numpy().tolist() == expected
    assert plan.by_case_type.sum(axis=1).to_dict() == split(plan)
    even = 0.75 * (10 + 14 + 16) / 3 + 0.25 * (26 + 20 + 29) / 3
    planned = np.sum(np.multiply(expected, [[10, 26], [14, 20], [16, 29]])) / 100
    assert plan.gains.loc["even split", "gain"] == pytest.approx(480 * (even - planned), rel=0.03)
    assert three_arm_fit().plan().by_case_type is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"next_cases": 0}, "whole number from 1"),
        ({"next_cases": 2.5}, "whole number from 1"),
        ({"next_cases": True}, "whole number from 1"),
        ({"next_cases": 10**400}, "to 100,000"),
        ({"horizon": float("nan")}, "horizon is nan"),
        ({"horizon": 99}, "includes the next 100"),
        ({"floors": 0.1}, r"Floors\(each"),
        ({"floors": uc.Floors(each=0.4)}, "add up to 1.2"),
        ({"floors": uc.Floors(arms={"nobody": 0.1})}, "'nobody'.*not in the log"),
        ({"floors": uc.Floors(arms={"late": 0.6}), "cap": 0.5}, "above the cap"),
        ({"cap": 0.3}, "at least 1/3"),
        ({"cap": 30}, "at most 1"),
        ({"cap": {"late": 2}}, "cap of 'late' is 2"),
        ({"cap": {"nobody": 0.5}}, "'nobody', given as an arm with a cap"),
        ({"cap": uc.Caps(each=0.4, arms={"late": 0.1})}, "can take 90 of the next 100"),
        ({"exclude": ["late", "quick", "steady"]}, "No arm is eligible"),
        ({"compare": [1, 2]}, "give a mapping"),
        ({"compare": {"late": -1}}, "give a number of cases"),
        ({"compare": {"late": 0}}, "gives no case"),
        ({"compare": {"late": 1, "LATE": 2}}, "twice"),
        ({"compare": {"late": 1}, "exclude": "late"}, r"out of this plan \(excluded"),
        ({"target": "high"}, "The target is 'high'"),
        ({"eligible": []}, "No arm is eligible"),
        ({"eligible": ["lat"]}, "Its arms are 'late', 'quick', 'steady'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(uc.InputError, match=message):
        three_arm_fit().plan(**options)
