"""`simulate` under caps: its oracle against SciPy and brute force, and what it reports."""

import itertools
import json

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.stats import norm

import upcurve as uc
from tests.conformance.driving import player_for
from upcurve import Caps, Floors, InputError, curves, worlds
from upcurve.policies import UCB

THREE = worlds.Bernoulli([0.2, 0.9, 0.5], names=["a", "b", "c"])


def oracle(world, horizon, caps, floors=None, **more):
    return player_for(world, UCB(), horizon, caps=caps, floors=floors, **more)[1].oracle(1)


def rising(rng, arms):
    return [
        curves.Ramp(rng.uniform(0.5, 1), rng.uniform(2, 30), start=rng.random() / 2)
        for _ in range(arms)
    ]


def best_split(shapes, horizon, least, most):
    """The best total over every whole number of cases for each arm."""
    sums = [np.r_[0, shape(np.arange(horizon)).cumsum()] for shape in shapes]
    splits = np.array(list(itertools.product(*map(range, least, most + 1))))
    splits = splits[splits.sum(axis=1) == horizon]
    return sum(own[cases] for own, cases in zip(sums, splits.T, strict=True)).max()


@pytest.mark.parametrize("sign", [1, -1])
def test_flat_arms_against_the_linear_programme(sign):
    rng = np.random.default_rng(0)
    for arms in range(2, 12):
        means, floors = rng.random(arms), rng.uniform(0, 1 / arms, arms)
        caps = rng.uniform(1 / arms, min(2.5 / arms, 1), arms)
        limits = Caps(arms=dict(enumerate(caps))), Floors(arms=dict(enumerate(floors)))
        found = oracle(worlds.Bernoulli(means), 100, *limits, lower_is_better=sign < 0)
        best = linprog(-sign * means, A_eq=[np.ones(arms)], b_eq=[1], bounds=np.c_[floors, caps])
        assert found.totals[-1] == pytest.approx(-100 * best.fun)
        assert found.name == "the best fixed fair allocation within the caps"


@pytest.mark.parametrize("seed", range(20))
def test_rising_arms_against_every_split(seed):
    rng = np.random.default_rng(seed)
    shapes, least = rising(rng, 5), rng.integers(0, 2, 5) * (seed % 2)
    most = rng.integers(2, 7, 5) if seed % 4 < 2 else np.full(5, rng.integers(2, 7))
    limits = Caps(arms=dict(enumerate(most / 10))), Floors(arms=dict(enumerate(least / 10)))
    found = oracle(worlds.Rising(shapes), 20, *limits)
    assert found.name.endswith("allocation within the caps")
    for tens in (1, 2):
        best = best_split(shapes, 10 * tens, least * tens, most * tens)
        assert found.totals[10 * tens - 1] == pytest.approx(best)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_with_shared_experience_against_every_order(seed):
    rng = np.random.default_rng(seed)
    shapes, sharing = rising(rng, 4), np.eye(4) + rng.random((4, 4)) * (1 - np.eye(4))
    shared = {arm: dict(enumerate(row)) for arm, row in enumerate(sharing.tolist())}

    def total(shares):
        gains = np.array(shares) @ sharing
        used = [arm for arm in range(4) if shares[arm]]
        return sum(shapes[a](np.arange(20 * shares[a]) * gains[a] / shares[a]).sum() for a in used)

    found = oracle(worlds.Rising(shapes, shared_experience=shared), 20, Caps(0.4))
    assert found.totals[-1] == pytest.approx(
        max(map(total, itertools.permutations([0.4, 0.4, 0.2, 0])))
    )
    assert found.name.endswith("that a local search found")


def test_each_case_type_fills_its_own_best_arms():
    kinds = [worlds.CaseType("x", [0.9, 0.5, 0.1]), worlds.CaseType("y", [0.1, 0.5, 0.9])]
    flat = oracle(worlds.Rising([curves.Flat()] * 3, case_types=kinds), 100, Caps(0.6))
    assert flat.totals[-1] == pytest.approx(100 * (0.6 * 0.9 + 0.4 * 0.5))
    assert "search" not in flat.name
    quick = worlds.Rising([curves.Ramp(length=1)] * 3, case_types=kinds)
    found = oracle(quick, 1000, Caps(0.6))
    assert 737 < found.totals[-1] < 740
    assert "search" in found.name


def test_an_oracle_that_may_not_be_the_best_says_so():
    tiring = worlds.Rising([curves.Ramp(0, 10, start=1), curves.Flat(0.45)])
    assert oracle(tiring, 100, Caps(0.9)).name.endswith("that fills arms in turn")
    rng = np.random.default_rng(0)
    many, unequal = worlds.Rising(rising(rng, 30)), dict(enumerate(rng.uniform(0.1, 0.2, 30)))
    assert "search" in oracle(many, 5, Caps(arms=unequal)).name
    assert "search" not in oracle(many, 5, Caps(0.15)).name
    with pytest.raises(InputError, match="nor caps"):
        uc.simulate(tiring, "UCB", horizon=10, caps=Caps(0.9), oracle="dynamic")


def test_caps_that_do_not_bind_leave_the_oracle_of_the_floors():
    world, floors = (
        worlds.Rising(rising(np.random.default_rng(1), 5)),
        Floors(0.05, best=(0.3, 0.2)),
    )
    capped, free = oracle(world, 100, Caps(0.9), floors), oracle(world, 100, Caps(), floors)
    assert capped.totals[-1] == pytest.approx(free.totals[-1])
    assert capped.ranking == free.ranking


def test_a_persons_oracle_against_the_linear_programme():
    world = worlds.Reneging([0.6, 0.5], [0.5, 0.2], arms=4)
    player, _ = player_for(world, UCB(), 5, caps=Caps(0.4))
    player.play(1)
    person, features = player.inputs.person, player.inputs.context
    risks = norm.cdf(person.threshold, features @ [0.6, 0.5], np.sqrt(2 + features @ [0.5, 0.2]))
    least = linprog(risks, A_eq=[np.ones(4)], b_eq=[1], bounds=(0, 0.4)).fun
    assert person.oracle_value[0] == pytest.approx(1 / least)


def test_the_result_shows_the_caps_and_their_price():
    caps = Caps(each=0.6, arms={"c": 0.3})
    result = uc.simulate(THREE, "UCB", horizon=20_000, trials=4, seed=1, caps=caps)
    kept = result.caps.set_index("arm")
    assert kept["cap"].to_dict() == {"a": 0.6, "b": 0.6, "c": 0.3}
    assert kept["achieved"].tolist() == pytest.approx([0.1, 0.6, 0.3], abs=0.004)
    assert (kept["highest"] > kept["achieved"]).all()
    assert result.price_of_fairness == pytest.approx(20_000 * (0.9 - 0.71))
    assert result.fairness.empty
    assert uc.simulate(THREE, "UCB", horizon=5, trials=1).caps.empty


def test_caps_in_a_study_file_and_on_the_command_line(command, tmp_path):
    study, page = tmp_path / "study.toml", tmp_path / "report.html"
    study.write_text(
        'horizon = 50\ntrials = 2\npolicies = ["UCB"]\ncaps = { each = 0.7 }\n'
        'world = { kind = "Bernoulli", means = [0.2, 0.9, 0.5] }\n'
    )
    code, out, _ = command("simulate", study, "--report", page)
    assert not code
    assert "at most" in out
    assert "without caps" in out
    assert "<th>Cap of</th>" in page.read_text()
    assert "70.00%" in page.read_text()
    out = command("simulate", study, "--cap", "60%", "--cap", "1=0.2", "--json", "--no-report")[1]
    assert {row["arm"]: row["cap"] for row in json.loads(out)["caps"]} == {0: 0.6, 1: 0.2, 2: 0.6}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["1%"], "must reach 1"),
        (["nobody=0.5"], "unknown arm in caps 'nobody'"),
        (["60"], "--cap takes a share"),
        (["0.5", "0.6"], "twice for every arm"),
    ],
)
def test_a_bad_cap_is_refused(command, options, message):
    code, _, error = command(
        "simulate", "quickstart", "--no-report", *(f"--cap={x}" for x in options)
    )
    assert code
    assert message in error
