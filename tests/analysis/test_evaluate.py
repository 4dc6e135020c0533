"""Estimates against figures worked by hand, known truths and the Open Bandit data."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import upcurve as uc
from upcurve import InputError, policies
from upcurve._cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore:The effective sample size")

DATA = Path(__file__).parents[3] / "shared" / "data"
MEANS = np.array([0.2, 0.5, 0.8])
SMALL = {"arm": list("ABAB"), "outcome": [1, 0, 0, 1], "probability": [0.5, 0.25, 0.8, 0.4]}
ESTIMATORS = ["replay", "ips", "snips", "doubly_robust"]


def synthetic_log(cases, seed, shares=(0.6, 0.3, 0.1)):
    rng = np.random.default_rng(seed)
    arms = rng.choice(3, size=cases, p=shares)
    outcomes = (rng.random(cases) < MEANS[arms]).astype(int)
    return pd.DataFrame({"arm": arms, "outcome": outcomes, "probability": np.take(shares, arms)})


def run(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["upcurve", "evaluate", *map(str, arguments)])
    with pytest.raises(SystemExit) as exit_:
        main()
    return exit_.value.code, *capsys.readouterr()


def test_ips_divides_by_all_the_cases():
    log = {"arm": ["A", "B"], "outcome": [1, 0], "probability": [0.5, 0.5]}
    assert uc.evaluate(log, "A").estimates.loc["ips", "estimate"] == 1


@pytest.mark.parametrize(
    ("target", "weights"),
    [
        ({"target": "a"}, [2, 0, 1.25, 0]),
        ({}, [1, 2, 0.625, 1.25]),
        ({"target": "uniform"}, [1, 2, 0.625, 1.25]),
        ({"target": policies.Uniform()}, [1, 2, 0.625, 1.25]),
        ({"target": {"A": 0.2, "B": 0.8, "C": 0}}, [0.4, 3.2, 0.25, 2]),
        ({"target_arm": "other"}, [2, 0, 0, 2.5]),
        ({"target_probability": "chance"}, [0.2, 2, 1.25, 0.5]),
    ],
)
def test_by_hand(target, weights):
    log = SMALL | {"other": list("AABB"), "chance": [0.1, 0.5, 1, 0.2]}
    result = uc.evaluate(log, **target)
    earned = weights[0] + weights[3]
    # Four cases are too few to fit on, so every prediction is the mean, 0.5.
    robust = 0.5 + (earned - 0.5 * sum(weights)) / 4
    assert result.estimates.estimate.tolist()[1:] == pytest.approx(
        [earned / 4, earned / sum(weights), robust, 0.5]
    )
    assert result.effective_sample_size == pytest.approx(
        sum(weights) ** 2 / sum(w * w for w in weights)
    )


def test_replay_on_a_uniform_log_is_the_mean_of_the_matches():
    log = synthetic_log(300, 1, shares=[1 / 3] * 3)
    result, matches = uc.evaluate(log, 2), log.outcome[log.arm == 2]
    assert result.replayed_cases == len(matches)
    assert result.estimates.loc["replay", "estimate"] == pytest.approx(matches.mean())


def test_intervals_cover_the_truth_and_the_estimates_are_unbiased():
    # Replay is unbiased over its own draws too, so each log gets new ones.
    runs = [uc.evaluate(synthetic_log(400, seed), seed=seed).estimates for seed in range(150)]
    for name in ESTIMATORS:
        rows = pd.DataFrame([estimates.loc[name] for estimates in runs])
        assert 0.85 <= ((rows.low <= 0.5) & (rows.high >= 0.5)).mean() <= 0.98, name
        assert abs(rows.estimate.mean() - 0.5) < 3 * rows.estimate.sem(), name


def test_with_equal_weights_the_interval_is_close_to_the_exact_one():
    log = {"arm": ["A"] * 200, "outcome": [1] * 30 + [0] * 170, "probability": [1] * 200}
    exact = stats.binomtest(30, 200).proportion_ci(0.9)
    for name in ESTIMATORS[:3]:
        row = uc.evaluate(log).estimates.loc[name]
        assert (row.low, row.high) == pytest.approx(exact, abs=0.004)


@pytest.mark.parametrize("outcome", [0, 1])
def test_all_alike_outcomes_leave_doubt(outcome):
    estimates = uc.evaluate(synthetic_log(30, 2).assign(outcome=outcome)).estimates
    assert (estimates.high - estimates.low > 0.05).all()
    assert ((estimates.low <= estimates.estimate) & (estimates.estimate <= estimates.high)).all()


@pytest.mark.parametrize("target", [{"target": 2}, {"target_arm": "two"}])
def test_case_mix_sharpens_the_doubly_robust_estimate(target):
    log, rng = synthetic_log(4000, 3), np.random.default_rng(4)
    log = log.assign(risk=rng.normal(size=4000), ward=rng.choice(["x", "y"], size=4000), two=2)
    mix = 10 * log.risk + 20 * (log.ward == "x")
    log["outcome"] = 1000 + 5 * log.arm + mix + rng.normal(size=4000)
    plain = uc.evaluate(log, **target).estimates.loc["doubly_robust"]
    sharp = uc.evaluate(log, **target, adjust_for=["risk", "ward"]).estimates.loc["doubly_robust"]
    assert sharp.low < 1010 + mix.mean() < sharp.high
    assert sharp.high - sharp.low < 0.65 * (plain.high - plain.low)


def test_doubly_robust_survives_wrong_probabilities():
    log = synthetic_log(20_000, 5).assign(probability=1 / 3)
    with pytest.warns(UserWarning, match="weights average 0.3.* should average 1"):
        estimates = uc.evaluate(log, 2).estimates.estimate
    assert estimates.ips < 0.3
    assert estimates.doubly_robust == pytest.approx(0.8, abs=0.04)


def test_an_order_column_undoes_a_shuffle():
    log = synthetic_log(300, 6).assign(day=range(300))
    shuffled = uc.evaluate(log.sample(frac=1, random_state=1), order="day")
    pd.testing.assert_frame_equal(shuffled.estimates, uc.evaluate(log).estimates)


def test_warns_of_a_small_effective_sample_only():
    assert uc.evaluate(synthetic_log(2000, 7)).warnings == ()
    with pytest.warns(UserWarning, match=r"effective sample size is only \d\d\.0, from 500"):
        uc.evaluate(synthetic_log(500, 7), 2)


def test_pending_and_recorded_cases_are_skipped_and_counted():
    more = pd.DataFrame({"arm": ["A", "B"], "outcome": [None, 1], "probability": [0.5, None]})
    log = pd.concat([pd.DataFrame(SMALL), more], ignore_index=True)
    log["status"] = ["final", "expired", "final", "provisional", "pending", "final"]
    with pytest.warns(UserWarning, match="Skipped|provisional|effective"):
        result = uc.evaluate(log)
    pd.testing.assert_frame_equal(result.estimates, uc.evaluate(SMALL).estimates)
    said = " ".join(result.warnings + result.notes)
    for words in "1 case with no probability", "1 pending case", "1 provisional", "1 expired":
        assert words in said


@pytest.mark.parametrize("probability", [-0.69, 0, 45, 1e-300, "high"])
def test_a_probability_in_wrong_units_names_its_row(tmp_path, probability):
    (path := tmp_path / "log.csv").write_text(f"arm,outcome,probability\nA,1,.5\nB,0,{probability}")
    with pytest.raises(InputError, match=r"log\.csv, row 3, column 'probability'"):
        uc.evaluate(path)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"least_probability": [0.1, 0, 0.1, 0]}, {}, r"row 1.*no chance.*Floors.*row 3"),
        ({"least": [0, 0, 0, 0]}, {"least_probability": "least"}, "Floors"),
        ({"probability": [1, 1, 1, 1]}, {}, "no chance.*Floors"),
        ({"probability": [None] * 4}, {}, "log_probabilities"),
        ({"outcome": [None] * 4}, {}, "no decision has an outcome"),
        ({"outcome": [1, 0, 1e300, 1]}, {}, "row 2.*limit"),
        ({}, {"probability": "p"}, "no column 'p'.*`probability=`"),
        ({}, {"target": "C"}, "'C' has no case.*'A', 'B'"),
        ({}, {"target": {"A": 0.5, "B": 0.6}}, "add up to 1.1"),
        ({}, {"target": {"A": -1, "B": 2}}, "share for 'A'"),
        ({}, {"target": ["A"]}, "must be an arm's name"),
        ({}, {"target": "A", "target_arm": "arm"}, "only one"),
        ({}, {"target": "A", "floors": uc.Floors(each=0.1)}, "only where the target is a policy"),
        ({}, {"target": "A", "segment": "north"}, "where="),
        ({}, {"segment": "north"}, "where="),
        ({}, {"adjust_for": "Outcome"}, "Cannot adjust"),
        ({"other": list("BABA")}, {"target_arm": "other"}, "never chooses"),
        ({"other": list("ABCA")}, {"target_arm": "other"}, "row 2.*'C'"),
        ({"chance": [0, 1, 2, 1]}, {"target_probability": "chance"}, "row 2.*from 0 to 1"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(InputError, match=message):
        uc.evaluate(SMALL | change, **options)


@pytest.mark.skipif(not DATA.exists(), reason="the Open Bandit sample is not in ../shared/data")
def test_open_bandit():
    columns = {"arm": "item_id", "outcome": "click", "probability": "propensity_score"}
    result = uc.evaluate(DATA / "open_bandit_bts.csv", **columns)
    assert result.estimates.estimate.ips == pytest.approx(0.0030086, abs=5e-8)
    assert result.estimates.estimate.snips == pytest.approx(0.0031894, abs=5e-8)
    assert result.effective_sample_size == pytest.approx(655.7, abs=0.05)
    assert "too small for so rare an outcome" in result.warnings[0]
    truth = uc.evaluate(DATA / "open_bandit_random.csv", **columns).estimates.estimate
    assert truth[["replay", "ips", "snips", "logged"]].tolist() == pytest.approx([0.0046] * 4)
    ends = result.estimates.loc[ESTIMATORS]
    assert ((ends.low < 0.0046) & (ends.high > 0.0046)).all()


def test_command(tmp_path, monkeypatch, capsys):
    synthetic_log(2000, 8).to_csv(path := tmp_path / "log.csv", index=False)
    expected = uc.evaluate(path, {0: 0.25, 2: 0.75}).estimates
    shares = "--share", "0=25%", "--share", "2=0.75"
    code, out, _ = run(monkeypatch, capsys, path, *shares, "--json")
    assert (code, json.loads(out)["estimates"]) == (0, expected.to_dict("index"))
    code, out, _ = run(monkeypatch, capsys, path, *shares)
    assert f"{expected.estimate.snips:.5g}" in out
    assert "do not hold for arms that learn" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--share", "A"], "ARM=SHARE"),
        (["--share", "A=most"], "--share takes a share"),
        (["--always", "A", "--policy", "UCB"], "only one"),
        (["--policy", "best"], "unknown policy"),
        (["--policy", "{kind"], "not valid JSON"),
        (["--where", "arm=C"], "No row"),
    ],
)
def test_command_refusals(tmp_path, monkeypatch, capsys, arguments, message):
    pd.DataFrame(SMALL).to_csv(path := tmp_path / "log.csv", index=False)
    code, out, error = run(monkeypatch, capsys, path, *arguments)
    assert (code, out) == (2, "")
    assert message in error


def test_a_floor_can_be_a_percentage(tmp_path, command):
    synthetic_log(2000, 8).to_csv(path := tmp_path / "log.csv", index=False)
    code, out, _ = command("evaluate", path, "--policy", "UCB", "--floor", "5%")
    assert (code, "Floors(each=0.05)" in out) == (0, True)
