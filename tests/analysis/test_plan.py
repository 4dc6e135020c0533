import itertools

import numpy as np
import pytest

import upcurve as uc
from tests.case_logs import example_fit, three_arm_fit, three_arms
from upcurve._analysis.plan.allocation import best_split

pytestmark = pytest.mark.filterwarnings("error")


def split(plan):
    return plan.arms["next_cases"].to_dict()


def total(fit, shares, horizon):
    """Case by case, from the fitted curves."""
    return sum(
        fit.predict(name, 100 + np.arange(round(share * horizon)))["mean"].sum()
        for name, share in shares.items()
    )


@pytest.mark.parametrize("seed", range(60))
def test_the_split_is_the_best_of_all_splits(seed):
    random = np.random.default_rng(seed)
    arms = random.integers(1, 6)
    least = random.integers(0, 3, arms)
    most = least + random.integers(0, 7, arms)
    cases = int(random.integers(least.sum(), most.sum() + 1))
    totals = np.pad(np.sort(random.normal(size=(arms, 9))).cumsum(axis=1), ((0, 0), (1, 0)))

    found = best_split(lambda arm, n: totals[arm, n.astype(int)], least, most, cases)
    assert found.sum() == cases
    assert ((least <= found) & (found <= most)).all()
    every = itertools.product(*map(range, least, most + 1))
    best = max(totals[range(arms), each].sum() for each in every if sum(each) == cases)
    assert totals[range(arms), found].sum() == pytest.approx(best)


def test_a_long_horizon_pays_for_training():
    fit = three_arm_fit()
    assert split(fit.plan(20, horizon=20, cap=None)) == {"late": 0, "quick": 0, "steady": 20}
    assert split(fit.plan(20, horizon=5000, cap=None)) == {"late": 20, "quick": 0, "steady": 0}


def test_gains_and_the_price_are_differences_of_expected_totals():
    fit = three_arm_fit()
    plan = fit.plan(horizon=1200, floors=uc.Floors(each=0.1), cap=None)
    assert split(plan) == {"late": 80, "quick": 10, "steady": 10}
    fair = total(fit, {"late": 0.8, "quick": 0.1, "steady": 0.1}, 1200)
    even = total(fit, dict.fromkeys(fit.arms.index, 1 / 3), 1200)
    assert plan.price_of_fairness == pytest.approx(total(fit, {"late": 1}, 1200) - fair, rel=0.03)
    assert plan.gains["gain"].tolist() == pytest.approx([fair - even] * 2, rel=0.03)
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
    assert arms.loc["Team D", "next_cases"] == int(2000 * arms.loc["Team D", "recent_share"])
    assert example_fit().plan(4000).horizon == 4000


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cap": 0.45}, [45, 10, 45]),
        ({"cap": 1 / 3}, [34, 32, 34]),
        ({"cap": None, "floors": uc.Floors(each=0.051)}, [88, 6, 6]),
        ({"cap": None, "floors": uc.Floors(each=0.07, arms={"quick": 0.2})}, [73, 20, 7]),
        ({"cap": None, "floors": uc.Floors(best=(0.5, 0.3))}, [70, 0, 30]),
        ({"floors": uc.Floors(arms={"quick": 0.9})}, [0, 90, 10]),
        ({"eligible": ["QUICK", "steady"], "floors": uc.Floors(each=0.4)}, [0, 40, 60]),
        ({"eligible": "quick", "floors": uc.Floors(arms={"late": 0.5})}, [0, 100, 0]),
    ],
)
def test_floors_caps_and_eligibility(options, expected):
    horizon = 1000 if expected[1] == 90 else 20_000
    assert list(split(three_arm_fit().plan(horizon=horizon, **options)).values()) == expected


def test_floors_that_do_not_fit_whole_cases_are_rounded_with_a_warning():
    with pytest.warns(UserWarning, match="rounded down"):
        plan = three_arm_fit().plan(100, floors=uc.Floors(each=1 / 3))
    assert sorted(split(plan).values()) == [33, 33, 34]


def test_an_arm_that_has_gone_quiet_raises_a_warning_until_it_is_left_out():
    log = three_arms(30).query("who != 'steady' or day < 20")
    fit = uc.fit(log, arm="who", outcome="score")
    with pytest.warns(UserWarning, match="last tenth of the log went to 'steady'"):
        assert split(fit.plan(99))["steady"] == 33
    assert split(fit.plan(eligible=["late", "quick"]))["steady"] == 0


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
        ({"eligible": []}, "No arm is eligible"),
        ({"eligible": ["lat"]}, "Its arms are 'late', 'quick', 'steady'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(uc.InputError, match=message):
        three_arm_fit().plan(**options)
