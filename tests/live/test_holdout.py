"""Holdouts, the gain over them, and who suits whom. All data are synthetic."""

import json
import math
from datetime import timedelta

import numpy as np
import pytest

import upcurve as uc
from tests.live.driving import play_at_once
from upcurve._engine.protocol import HOLDOUT_STEPS
from upcurve._model.cases import FINAL, Frame, Row
from upcurve._model.families import BERNOULLI
from upcurve._model.gain import over_holdout
from upcurve.policies import UCB, Foresight

START, DAY = 1_700_000_000, 86_400


def run(bandit, rates, cases, seed=1, silent=False):
    """A case each minute. With `silent`, only successes are reported."""
    for case, luck in enumerate(np.random.default_rng(seed).random(cases)):
        decision = bandit.decide(at=START + 60 * case)
        if luck < rates[decision.arm] or not silent:
            bandit.observe(decision.id, int(luck < rates[decision.arm]), at=START + 60 * case + 30)
    return START + 60 * cases


def test_a_share_of_cases_gets_an_eligible_arm_at_random(make):
    bandit = make(holdout=0.3)
    play_at_once(bandit, 1500, eligible=["A", "C"])
    cases = bandit.history()
    held = cases[cases["holdout"]]
    assert len(held) == pytest.approx(450, abs=45)
    assert held["arm"].value_counts(normalize=True).to_dict() == pytest.approx(
        {"A": 0.5, "C": 0.5}, abs=0.06
    )
    assert set(held["probability"]) == set(held["least_probability"]) == {0.5}
    with pytest.warns(UserWarning, match="was held out"):
        assert bandit.explain(held["id"].iloc[-1])["probability"].tolist() == [0.5, 0, 0.5]
    assert bandit.copy().history().equals(cases)


def test_a_segment_is_held_out_whole_and_gets_the_control(make):
    bandit = make(holdout=0.25, control="B")
    bandit.decide_table({"who": list(range(200)) * 2}, segment="who")
    cases = bandit.history()
    assert set(cases.groupby("segment")["holdout"].nunique()) == {1}
    assert cases["holdout"].mean() == pytest.approx(0.25, abs=0.08)
    assert set(cases[cases["holdout"]]["arm"]) == {"B"}
    held = cases[cases["holdout"]].iloc[0]
    assert bandit.decide(segment=held["segment"], eligible=["A", "C"]).probability == 0.5
    bandit.reassign(held["id"], "C")
    assert bandit.history().set_index("id").loc[held["id"], "holdout"]


def test_a_holdout_keeps_to_floors_and_caps():
    limits = {"floors": uc.Floors(arms={"A": 0.5}), "caps": uc.Caps(arms={"B": 0.1})}
    bandit = uc.Bandit(list("ABC"), UCB(), holdout=0.9, seed=1, **limits)
    play_at_once(bandit, 200)
    held = bandit.history().query("holdout").groupby("arm")["probability"].max()
    assert held.tolist() == pytest.approx([0.5, 0.1, 0.4])


def test_the_gain_is_the_difference_of_two_means_within_a_confidence_sequence():
    bandit = uc.Bandit([0, 1], holdout=0.2, seed=1)
    run(bandit, [0.2, 0.6], 3000)
    sides, gain = bandit.history().groupby("holdout")["outcome"], bandit.gain()
    assert gain.per_case == pytest.approx(sides.mean()[False] - sides.mean()[True])
    assert gain.total == pytest.approx(gain.per_case * sides.size()[False])
    # Waudby-Smith's boundary, with nρ² = 6 × 600 held out / 300.
    error = math.sqrt((sides.var(ddof=0) / sides.size()).sum())
    width = error * math.sqrt(13 / 12 * math.log(13 / 0.1**2))
    assert (gain.high - gain.low) / 2 == pytest.approx(width, rel=1e-3)
    assert (gain.method, 0.1 < gain.low < 0.2 < gain.high) == ("holdout", True)


def test_only_mature_cases_count_and_lower_can_be_better():
    settings = {"matures": timedelta(days=1), "default_outcome": 0, "lower_is_better": True}
    bandit = uc.Bandit([0, 1], holdout=0.3, seed=1, **settings)
    now = run(bandit, [0.1, 0.5], 4000, silent=True)
    cases = bandit.history(at=now).iloc[: 4000 - 1440 + 1]
    means, gain = cases.groupby("holdout")["outcome"].mean(), bandit.gain(at=now)
    assert gain.per_case == pytest.approx(means[True] - means[False])
    assert gain.low > 0
    early = bandit.gain(at=START + DAY / 2)
    assert (math.isnan(early.per_case), early.low, early.high) == (True, -math.inf, math.inf)


def test_purchases_alone_are_not_taken_for_a_rate_of_1():
    bandit = uc.Bandit([0, 1], holdout=0.3, seed=1)
    now = run(bandit, [0.1, 0.5], 3000, silent=True)
    with pytest.warns(UserWarning, match="have no outcome"):
        gain = bandit.gain(at=now)
    assert 0.05 < gain.low < 0.2 < gain.high


def test_a_change_of_share_in_a_better_season_shows_no_gain():
    bandit = uc.Bandit([0, 1], UCB(), holdout=0.5, seed=1)
    run(bandit, [0.1, 0.1], 2000)
    bandit.update(holdout=0.1)
    run(bandit, [0.7, 0.7], 2000, seed=2)
    means, gain = bandit.history().groupby("holdout")["outcome"].mean(), bandit.gain()
    assert means[False] - means[True] > 0.25
    assert gain.low < 0 < gain.high < 0.15


@pytest.mark.parametrize(("rate", "customers"), [(0.3, 0), (0.01, 0), (0.3, 60)])
def test_reading_again_and_again_seldom_finds_a_gain_that_is_not_there(rate, customers):
    rng, rows, claims = np.random.default_rng(1), Row.zeros(6000), 0
    rows["status"], rows["at"], steps = FINAL, np.arange(6000), HOLDOUT_STEPS // 10
    for _ in range(150):
        unit = rng.integers(customers, size=6000) if customers else np.arange(6000)
        rows["segment"] = unit if customers else -1
        rows["holdout"] = np.where(rng.random(6000) < 0.1, steps, -steps)[unit]
        season, liking = 1 + np.sin(rows["at"] / 500) / 2, rng.uniform(0, 2, 6000)[unit]
        rows["outcome"] = rng.random(6000) < rate * season * liking
        found = (over_holdout(Frame(BERNOULLI, 2), rows[:n], 0) for n in range(200, 6001, 200))
        claims += any(not it.low <= 0 <= it.high for it in found)
    assert claims <= 15


def test_without_a_holdout_the_model_compares_with_an_even_split():
    bandit, rng = uc.Bandit([0, 1], features={"age": "number"}, seed=1), np.random.default_rng(1)
    assert math.isnan(bandit.gain().per_case)
    gains = []
    for age, luck in zip(rng.uniform(20, 60, 3000), rng.random(3000), strict=True):
        decision, rates = bandit.decide(context={"age": age}), [age / 80, 1 - age / 80]
        bandit.observe(decision.id, int(luck < rates[decision.arm]))
        gains.append(rates[decision.arm] - 0.5)
    gain = bandit.gain()
    assert 0.03 < gain.low < np.mean(gains) < gain.high < 0.25
    assert gain.method == "model, against an even split"
    assert "model's estimate" in str(gain)


@pytest.mark.parametrize("policy", [None, "Thompson"])
def test_the_even_split_is_among_the_arms_that_were_eligible(policy):
    rates, rng, gains = [0.8, 0.6, 0.1, 0.1], np.random.default_rng(1), []
    bandit = uc.Bandit(range(4), policy, floors=uc.Floors(each=0.15), seed=1)
    for case, luck in enumerate(rng.random(3000)):
        eligible = [0, 1] if case % 4 else [2, 3]
        decision = bandit.decide(eligible=eligible)
        bandit.observe(decision.id, int(luck < rates[decision.arm]))
        gains.append(rates[decision.arm] - np.mean([rates[arm] for arm in eligible]))
    # Against all four arms, the gain would be about 0.2.
    gain = bandit.gain()
    assert gain.low < np.mean(gains) < gain.high < 0.15
    bandit.add_arm(4)
    assert bandit.gain().per_case == pytest.approx(gain.per_case, abs=0.002)


def test_evaluate_uses_the_holdout_or_says_to_set_one():
    with_one, without = (uc.Bandit([0, 1], holdout=share, seed=1) for share in (0.4, None))
    for bandit in with_one, without:
        run(bandit, [0.2, 0.6], 2500)
    found = uc.evaluate(with_one.history(), 0)
    assert found.cases == with_one.history()["holdout"].sum()
    assert found.estimates.loc["snips", "estimate"] == pytest.approx(0.2, abs=0.035)
    with pytest.raises(uc.InputError, match="Give the bandit a holdout"):
        uc.evaluate(without.history(), 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"holdout": 1.5}, "holdout"),
        ({"holdout": -0.1}, "holdout"),
        ({"holdout": math.nan}, "holdout"),
        ({"holdout": 0.1, "control": "Z"}, "unknown arm 'Z'"),
        ({"control": "A"}, "give `holdout=` too"),
        ({"holdout": 0.1, "control": "A", "caps": uc.Caps(each=0.5)}, "cannot have a cap"),
    ],
)
def test_bad_settings_change_nothing(make, settings, message):
    bandit = make()
    with pytest.raises(uc.InputError, match=message):
        bandit.update(**settings)
    assert (bandit.holdout, bandit.control, len(bandit.changes())) == (None, None, 0)
    with pytest.raises(uc.InputError, match=message):
        make(**settings)


def test_the_control_cannot_be_retired(make):
    with pytest.raises(uc.InputError, match="cannot be retired"):
        make(holdout=0.1, control="A").retire_arm("A")


def who_suits_whom(**place):
    rng, kinds = np.random.default_rng(1), {"age": "number", "land": "category"}
    arm, age, land = (
        rng.integers(2, size=4000),
        rng.integers(20, 70, 4000),
        rng.integers(2, size=4000),
    )
    rates = np.where(arm, age / 100, 0.9 - age / 100) + 0.1 * land
    bandit = uc.Bandit(["video", "letter"], Foresight(), features=kinds, **place)
    cases = {"arm": np.array(bandit.arms)[arm], "age": age, "land": np.array(["UK", "de"])[land]}
    bandit.record_table(cases | {"outcome": rng.binomial(1, rates)})
    return bandit


def test_beliefs_by_a_feature_say_who_suits_whom():
    bandit = who_suits_whom()
    by_age = bandit.beliefs(by="age")
    assert by_age.index.names == ["age", "arm"]
    best = by_age["p_best_now"].unstack(sort=False)
    assert best.index[[0, -1]].str.match(r"under (29|30)$|(59|60) and over$").all()
    assert best.idxmax(axis=1).iloc[[0, 1, 3, 4]].tolist() == ["video"] * 2 + ["letter"] * 2
    old = bandit.beliefs(by="land", context={"age": 60})["current"].unstack(sort=False)
    assert old.loc[["UK", "de"]].to_numpy().ravel() == pytest.approx([0.3, 0.6, 0.4, 0.7], abs=0.04)
    with pytest.raises(uc.InputError, match="not by 'height'; the bandit has 'age', 'land'"):
        bandit.beliefs(by="height")


def test_on_the_command_line(command, sqlite):
    who_suits_whom(store=sqlite).close()
    store = "--store", sqlite
    bands = json.loads(command("status", *store, "--by", "land", "--json")[1])["beliefs"]
    assert [row["band"] for row in bands] == ["UK", "UK", "de", "de"]
    assert "holdout: 0.1" in command("update", *store, "--holdout", "10%", "--control", "VIDEO")[2]
    assert "A holdout of 10% gets video." in command("status", *store, "--no-beliefs")[1]
    assert "too few outcomes" in command("gain", *store)[1]
    assert json.loads(command("gain", *store, "--json")[1])["per_case"] is None
    assert not command("add-arm", "call", *store)[0]
    assert not command("retire-arm", "letter", *store)[0]
    with uc.Bandit.open(sqlite) as bandit:
        assert bandit.arms == ["video", "call"]
