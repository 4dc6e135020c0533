"""What the worlds of cases draw, against their descriptions."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest
import tomli_w
from scipy import stats
from scipy.special import logit

import upcurve as uc
from upcurve.worlds import Clusters, Customers, Drifting, Labelled, Workforce, World

FRAME = pd.DataFrame(
    {
        "age": [41, np.nan, 3.5, 70],
        "town": ["Ely", "Rye", None, "Ely"],
        "code": pd.Categorical([7, 9, 7, 8]),
        "member": [True, False, True, True],
        "visits": pd.array([1, None, 3, 4], "Int64"),
        "choice": [2.0, 1.0, 2.0, 10.0],
    }
)


def turns_of(world, horizon, seed=0):
    return world._turns(np.random.default_rng(seed), horizon)


@pytest.mark.parametrize(
    "world",
    [
        Drifting(3, switch_every=5),
        Customers(pushy=2),
        Workforce(replace_every=None),
        Clusters(missing=0.1),
        Labelled(FRAME, "choice"),
    ],
    ids=repr,
)
def test_the_description_round_trips(world):
    assert World.from_dict(json.loads(json.dumps(world.to_dict(), allow_nan=False))) == world
    assert World.from_dict(tomllib.loads(tomli_w.dumps(world.to_dict()))) == world


def test_a_season_and_a_trend_move_all_arms_together():
    odds = logit(turns_of(Drifting(3, season=0.8, period=100, trend=1.5), 1000).levels)
    np.testing.assert_allclose(np.ptp(odds - odds[:, :1], axis=0), 0, atol=1e-9)
    step = np.arange(1000)
    terms = np.c_[step**0, step / 1000, np.sin(step * np.pi / 50), np.cos(step * np.pi / 50)]
    _, trend, *wave = np.linalg.lstsq(terms, odds[:, 0])[0]
    assert (abs(trend), np.hypot(*wave)) == pytest.approx((1.5, 0.8))


@pytest.mark.parametrize(
    ("family", "link"), [("bernoulli", logit), ("gaussian", np.asarray), ("poisson", np.log)]
)
def test_levels_switch_and_wander_on_the_link_scale(family, link):
    world = Drifting(2000, mean=0.3, spread=0.5, switch_every=4, family=family)
    levels = link(turns_of(world, 10).levels)
    assert np.flatnonzero(np.diff(levels, axis=0).any(axis=1)).tolist() == [3, 7]
    assert stats.kstest(levels[4], "norm", (link(0.3), 0.5)).pvalue > 0.01
    steps = np.diff(link(turns_of(Drifting(wander=0.01, family=family), 500).levels), axis=0)
    assert stats.kstest(steps.ravel(), "norm", (0, 0.01)).pvalue > 0.01


def test_each_customer_has_one_turn_a_round_and_keeps_their_features():
    turns = turns_of(Customers(rounds=4), 200)
    rounds = turns.segment.reshape(4, 50)
    assert (np.sort(rounds) == np.arange(50)).all()
    assert (rounds[0] != rounds[1]).any()
    assert len(np.unique(np.c_[turns.segment, turns.features], axis=0)) == 50


def test_features_and_tastes_are_what_set_customers_apart():
    def unexplained(**sizes):
        turns = turns_of(Customers(rounds=1, by_chance=0, **sizes), 300)
        country, device, age = turns.features.T
        terms = np.c_[np.eye(4)[country.astype(int)], device, age]
        odds = logit(turns.levels[turns.row])
        return np.linalg.matrix_rank(odds - terms @ np.linalg.lstsq(terms, odds)[0], tol=1e-6)

    assert (unexplained(by_taste=0), unexplained()) == (0, 2)


def test_pushy_arms_sell_more_and_annoy_more():
    alike = {"spread": 0, "by_features": 0, "by_taste": 0, "by_chance": 0}
    world = Customers(2, rounds=3, mean=0.5, exposure=[1, 0.5], annoyance=(0.1, 0.1), **alike)
    pushy = Customers.from_dict(world.to_dict() | {"pushy": 1, "pushy_lift": np.log(3)})
    turns = turns_of(pushy, 3)
    np.testing.assert_allclose(turns.levels, [[0.75, 0.5]])
    np.testing.assert_allclose(turns.leaving.risks, [[0.3 * 0.25, 0.1 * 0.5]])
    np.testing.assert_allclose(turns.leaving.stakes, np.array([2, 1, 0]) * (0.75 + 0.5 + 0.375) / 3)


def test_a_hire_replaces_one_agent_and_starts_without_experience():
    world = Workforce(4, calls_a_day=10, break_chance=0)
    present = turns_of(world, 300).shifts.present
    assert (present.sum(axis=1) == 4).all()
    assert present.argmax(axis=0).tolist() == [0, 0, 0, 0, 5, 15, 25]
    assert [arm.experience for arm in world._arms(300)] == [0, 100, 600, 0, 0, 0, 0]


def test_breaks_last_and_cost_practice():
    shifts = turns_of(Workforce(200, calls_a_day=1, replace_every=None), 400).shifts
    assert shifts.present[10:].mean() == pytest.approx(0.985**10, abs=0.015)
    np.testing.assert_array_equal(shifts.retained, np.where(shifts.present, 1, 0.85))
    assert turns_of(Workforce(1, calls_a_day=1, break_chance=1), 30).shifts.present.any(1).all()


def test_a_frame_is_read_by_its_columns_kinds():
    world = Labelled(FRAME, "choice")
    kinds = ["number", "category", "category", "category", "number"]
    assert world._feature_kinds() == dict(zip(FRAME.columns[:5], kinds, strict=True))
    assert world._names() == [1, 2, 10]
    expected = [
        [41, 0, 0, 0, 1],
        [np.nan, 1, 1, 1, np.nan],
        [3.5, np.nan, 0, 0, 3],
        [70, 0, 2, 0, 4],
    ]
    np.testing.assert_array_equal(world._rows, expected)


def test_each_pass_has_every_row_once_with_its_own_label():
    world = Labelled({"x": range(20), "y": np.arange(20) % 3}, "y")
    turns = turns_of(world, 50)
    rows = turns.features[:, 0]
    assert sorted(rows[:20]) == sorted(rows[20:40]) == list(range(20)) != rows[:20].tolist()
    np.testing.assert_array_equal(turns.levels[turns.row], np.eye(3)[rows.astype(int) % 3])


def test_clusters_are_as_far_apart_as_stated():
    turns = turns_of(Clusters(200, numbers=3, categories=1, separation=2, missing=0.1), 20_000)
    assert np.isnan(turns.features).mean() == pytest.approx(0.1, abs=0.005)
    by_label = pd.DataFrame(turns.features[:, :3]).groupby(turns.row)
    np.testing.assert_allclose(by_label.mean().std() / by_label.std().mean(), 2, rtol=0.15)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Drifting(mean=1), "a bernoulli mean is between 0 and 1"),
        (lambda: Drifting(mean=0, family="poisson"), "above 0"),
        (lambda: Drifting(period=1e-320), "2 or more"),
        (lambda: Customers(2, pushy=3), "only 2 arms"),
        (lambda: Customers(annoyance=(0.2, 0.1)), "lowest, highest"),
        (lambda: Customers(exposure=[1.5]), r"exposure\[0\]"),
        (lambda: Workforce(3), "cannot take 100 calls"),
        (lambda: Workforce(slower=(1, 0)), "lowest, highest"),
        (lambda: Clusters(numbers=0, categories=0), "total 0"),
        (lambda: Labelled(FRAME, "chioce"), "no column 'chioce'; it has 'age'"),
        (lambda: Labelled(FRAME, "town"), r"\['town'\]\[2\] has no label"),
        (lambda: Labelled(FRAME.fillna({"age": 1}), "age"), "text or a whole number, not 3.5"),
        (lambda: Labelled(FRAME[["choice"]], "choice"), "0 columns beside"),
        (lambda: Labelled(FRAME[["age", "age", "choice"]], "choice"), "the same name"),
        (lambda: Labelled({"x": [1], "y": [1, 2]}, "y"), "same number of rows"),
        (lambda: Labelled({"x": [1, 2], "y": [1, 1]}, "y"), "different labels, not 1"),
        (lambda: Labelled({"x": [1, np.inf], "y": [1, 2]}, "y"), r"\['x'\]\[1\] is inf"),
        (lambda: Labelled({"x": [1, [2]], "y": [1, 2]}, "y"), r"\['x'\]\[1\]: a cell is"),
        (lambda: Labelled("table.csv", "y"), "table must be"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(uc.InputError, match=message):
        build()


@pytest.mark.parametrize(
    ("world", "arguments", "message"),
    [
        (Workforce(), {}, "needs lower_is_better=True"),
        (Customers(), {"lower_is_better": True}, "lower cannot be better"),
        (Customers(), {"horizon": 10}, "15 .the rounds. or more"),
        (Drifting(), {"oracle": "dynamic"}, "an oracle of its own"),
        (Drifting(100), {"horizon": 10**9}, "may be 500,000 at most"),
        (Workforce(), {"horizon": 10**10, "lower_is_better": True}, "the most is 100,000"),
    ],
)
def test_a_run_that_does_not_suit_the_world_is_refused(world, arguments, message):
    with pytest.raises(uc.InputError, match=message):
        uc.simulate(world, ["Uniform"], **{"horizon": 100, **arguments})
