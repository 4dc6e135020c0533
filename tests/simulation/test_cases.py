"""The loop for worlds of cases, watched by a policy in plain Python and checked by hand."""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import upcurve as uc
from tests.conformance.driving import player_for
from upcurve import worlds
from upcurve.policies import Policy

ALIKE = {"spread": 0, "by_features": 0, "by_taste": 0, "by_chance": 0}


class Watcher(Policy, abstract=True):
    """Takes the first eligible arm, and notes all that it is told. `own` names the segment."""

    supports = frozenset({"features", "pool_segments", "lower_is_better"})

    def start(self, setting):
        return SimpleNamespace(setting=setting, own=np.zeros(2), log=[], segments=0)

    @staticmethod
    def score(state, ask, scores, stream):
        scores[:] = -np.arange(len(scores))
        if not state.own[0]:
            state.own[0] = state.segments = state.segments + 1
        assert ask.step == ask.pulls.sum() == state.own[1]

    @staticmethod
    def _offered(state, eligible):
        state.log.append(("offered", eligible.copy()))

    @staticmethod
    def use(state, case, weight):
        state.own[1] += 1
        state.log.append(("use", state.own[0], case.arm, case.experience, *case.features))

    @staticmethod
    def learn(state, case, outcome, provisional, weight):
        facts = state.own[0], case.arm, case.experience, *case.features
        state.log.append(("provisional" if provisional else "learn", *facts, outcome, weight))

    @staticmethod
    def _leave(state, case, outcome, weight):
        state.log.append(("leave", state.own[0], case.arm, case.experience, outcome, weight))


def watched(world, horizon, **options):
    player, _ = player_for(world, Watcher(), horizon, traced=horizon, **options)
    player.finish(lambda _: None)
    return player, player.run.state.state


def entries(state, kind):
    return [entry[1:] for entry in state.log if entry[0] == kind]


@pytest.mark.parametrize("delay", [None, uc.Delay((0, 3, 90), accuracy=0.7)])
def test_outcomes_and_leaving_reach_the_customer_whose_case_it_was(delay):
    player, state = watched(worlds.Customers(3, rounds=6, pushy=1), 600, delay=delay)
    assert (state.setting.pooled, state.setting.horizon) == (True, 6)
    assert state.setting.feature_kinds == ("category", "category", "number")
    made, heard = entries(state, "use"), entries(state, "learn")
    assert len({(case[0], case[3:]) for case in made}) == 100
    assert {outcome[:-2] for outcome in heard} <= set(made)
    assert len(made) - len(heard) == player.track.pending[-1]
    assert sum(value[-1] for value in entries(state, "provisional")) == player.track.pending[-1]
    cases = Counter(case[0] for case in made)
    assert player.pulls.tolist() == [len(made), 0, 0]
    assert 30 < len(entries(state, "leave")) < 100
    for before, (kind, *facts) in zip(state.log, state.log[1:], strict=False):
        if kind == "leave":
            assert (before[0], *before[1:4], *before[-2:]) == ("learn", *facts)
            assert facts[2:] == [cases[facts[0]] - 1, 0, 1]


def test_customers_buy_tire_and_leave_at_the_stated_rates():
    world = worlds.Customers(
        1, rounds=3, mean=0.6, exposure=[0.5, 1], annoyance=(0.5, 0.5), irritation=1, **ALIKE
    )
    stay_first, stay_second = 1 - 0.7 * 0.2, 1 - 0.4 * 0.4
    each = 0.3 + stay_first * 0.6 + stay_first * stay_second * 0.6
    result = uc.simulate(world, ["Uniform"], horizon=30_000, trials=4, seed=1)
    assert result.oracle_totals["with_floors"].iloc[-1] == pytest.approx(10_000 * each, rel=0.003)
    assert not result.final_regret.any().any()


def test_the_oracle_is_pushy_only_when_nothing_is_left_to_lose():
    world = worlds.Customers(
        2, rounds=4, mean=0.4, exposure=[1], annoyance=(0, 0), pushy=1, pushy_lift=0.1, **ALIKE
    )
    result = uc.simulate(world, ["Uniform"], horizon=40, trials=1, seed=1)
    pushy = 1 / (1 + 1.5 * np.exp(-0.1))
    assert result.oracle_totals["with_floors"].iloc[-1] == pytest.approx(10 * (3 * 0.4 + pushy))


def test_agents_keep_their_cap_learn_and_forget():
    world = worlds.Workforce(5, calls_a_day=12, daily_cap=3, break_chance=0.1, break_days=3)
    player, state = watched(world, 720, lower_is_better=True)
    cases = player.inputs.cases
    practice = np.array([arm.experience for arm in state.setting.arms])
    means, overtime = [], 0
    for turn, (eligible,) in enumerate(entries(state, "offered")):
        present = cases.shifts.present[turn // 12]
        if turn % 12 == 0:
            load = np.zeros(len(practice))
            practice *= cases.shifts.retained[turn // 12]
        if not (present & (load < 3)).any():
            load, overtime = 0 * load, overtime + 1
        np.testing.assert_array_equal(eligible, present & (load < 3))
        agent = eligible.argmax()
        _, start, _, half_life, _ = cases.curves.rows[agent]
        slower = 1 + (start - 1) * 0.5 ** (practice[agent] / half_life)
        means.append(cases.levels[cases.row[turn], agent] * cases.scale[turn] * slower)
        load[agent] += 1
        practice[agent] += 1
    assert overtime > 0
    assert player.track.totals[-1] == pytest.approx(sum(means))
    assert stats.kstest(player.track.trace[:, 2] / means, "gamma", (4, 0, 0.25)).pvalue > 0.01


@pytest.mark.parametrize("lower", [False, True])
def test_under_drift_the_oracle_takes_the_best_arms_that_the_caps_allow(lower):
    world, arguments = worlds.Drifting(3, wander=0.05), {"lower_is_better": lower}
    levels = watched(world, 2000, seed=1, **arguments)[0].inputs.cases.levels
    best, second, _ = np.sort(levels)[:, :: 1 if lower else -1].sum(axis=0)
    arguments |= {"horizon": 2000, "trials": 1, "seed": 1}
    result = uc.simulate(world, [Watcher()], **arguments)
    assert result.final_regret.iloc[0, 0] == pytest.approx(abs(best - levels[:, 0].sum()))
    capped = uc.simulate(world, ["Uniform"], caps=uc.Caps(0.7), **arguments)
    assert capped.oracle == "the best arm at each decision, within the caps"
    assert capped.oracle_totals["without_floors"].iloc[-1] == pytest.approx(best)
    assert capped.price_of_fairness == pytest.approx(0.3 * abs(best - second), rel=0.15)


def test_on_a_labelled_table_regret_counts_mistakes():
    world = worlds.Labelled({"x": range(10), "y": list("aaabbbbbcc")}, "y")
    result = uc.simulate(world, [Watcher()], horizon=20, trials=2, seed=1)
    assert result.final_regret.to_numpy().tolist() == [[14], [14]]


def test_the_result_says_what_a_policy_was_not_told(tmp_path):
    result = uc.simulate(worlds.Customers(), [Watcher(), "Uniform"], horizon=60, trials=2, delay=2)
    told = "the features or who each customer is (Uniform)"
    assert repr(result).endswith(f"\nNot told {told}")
    result.save(tmp_path / "report.html")
    assert told in (tmp_path / "report.html").read_text()
    assert "Not told" not in repr(uc.simulate(worlds.Drifting(), ["Uniform"], horizon=9, trials=2))


def test_the_numbers_depend_on_the_seed_alone():
    def regret(policies, **arguments):
        world = worlds.Customers(pushy=1)
        return uc.simulate(world, policies, horizon=300, trials=6, seed=1, **arguments).regret

    together = regret([Watcher(), "Uniform"], workers=2)[["Uniform"]]
    pd.testing.assert_frame_equal(together, regret(["Uniform"], workers=1), check_exact=True)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        *[
            (f"drift-{kind}", "best arm at each")
            for kind in ("steady", "season", "switch", "wander")
        ],
        ("customers", "each customer's best arm"),
        ("customers-pushy", "each customer's best arm"),
        ("workforce", "quickest now"),
        ("labelled", "the right label"),
    ],
)
def test_each_study_names_its_oracle(name, oracle):
    result = uc.study(name).run(policies=["Uniform"], horizon=600, trials=2)
    assert oracle in result.oracle
    assert (result.final_regret > 0).all().all()


def test_the_command_plays_a_labelled_table(command, tmp_path):
    rows = [f"{size};{size % 2 + 1};{'odd' if size % 2 else 'even'}" for size in range(200)]
    (path := tmp_path / "rows.csv").write_text("\n".join(["Size;Code;Kind", *rows, "1,5;;"]))
    options = "--label", "kind", "--category", "code", "--policy", "LinUCB", "--no-report"
    code, out, _ = command("simulate", path, *options, "--json")
    found = json.loads(out)
    assert (code, found["horizon"]) == (0, 200)
    assert found["policies"][0]["mean"] < 10
    for wrong, message in [
        (("quickstart", "--label", "kind"), "--label is for a table"),
        ((path, "--category", "code"), "name its labels with --label"),
        ((path, "--label", "sort"), "'sort'"),
    ]:
        code, _, error = command("simulate", *wrong, "--no-report")
        assert code != 0
        assert message in error
