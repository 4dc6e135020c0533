import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import upcurve as uc
from upcurve import Delay, Floors, InputError, curves, worlds
from upcurve._cli.main import main
from upcurve._reports.regret import _draw_spread
from upcurve.policies import LUCB, UCB, Policy

HEARD = []
KINDS = [worlds.CaseType("adult", [0.9, 0.5], share=3), worlds.CaseType("child", [0.5, 0.9])]
TYPED = worlds.Rising([curves.Ramp(length=10)] * 2, case_types=KINDS, tell_shapes=True)


class Listener(Policy):
    """Takes the arms in turn, and notes each outcome with the number of decisions before it."""

    def start(self, setting):
        HEARD.clear()
        return [0]

    @staticmethod
    def score(state, ask, scores, stream):
        scores[:] = np.arange(len(scores)) == ask.step % len(scores)
        state[0] += 1

    @staticmethod
    def learn(state, case, outcome, provisional, weight):
        HEARD.append((state[0], case.pull, case.experience, outcome, provisional, weight))


def run(world, policy, horizon, **settings):
    return uc.simulate(
        world, policy, horizon=horizon, seed=1, workers=1, **{"trials": 1} | settings
    )


def heard(horizon, delay=None, world=None):
    run(world or worlds.Bernoulli([0.8]), Listener(), horizon, delay=delay)
    return np.array(HEARD, float)


def lateness(events):
    return events[:, 0] - 1 - events[:, 1]


def test_fixed_and_scheduled_delays():
    assert lateness(heard(50, Delay(7))).tolist() == [7] * 43
    events = heard(100, Delay({10: 30, 20: 5}))
    by_case = dict(zip(events[:, 1], lateness(events), strict=True))
    assert [by_case[case] for case in range(95)] == [0] * 10 + [30] * 10 + [5] * 75


def test_random_delays_follow_their_distribution_and_change_no_outcome():
    events, prompt = heard(3000, Delay(stats.poisson(20))), heard(3000)
    assert lateness(events).mean() == pytest.approx(20, abs=0.3)
    assert lateness(events).var() == pytest.approx(20, rel=0.1)
    assert (events[:, 3] == prompt[events[:, 1].astype(int), 3]).all()


def test_provisional_values_are_as_accurate_as_asked_and_are_taken_back():
    events = heard(4000, Delay(1500, accuracy=0.6))
    early, back, final = (
        events[(events[:, 4] == provisional) & (events[:, 5] == weight)]
        for provisional, weight in [(1, 1), (1, -1), (0, 1)]
    )
    assert not lateness(early).any()
    assert (back[:, 1:4] == early[:2500, 1:4]).all()
    assert (final[:, 3] == early[:2500, 3]).mean() == pytest.approx(0.6, abs=0.03)


def test_the_rollout_is_figure_10():
    delay = Delay({0: 300, 600: 1000}, accuracy=0.6)
    result = run(worlds.Bernoulli([0.5, 0.6]), UCB(), 3600, delay=delay)
    arrivals, t = result.arrivals, result.arrivals.index.to_numpy()
    waiting = np.where(t <= 900, np.minimum(t, 300), np.minimum(1000, t - 600))
    assert arrivals["provisional"].tolist() == waiting.tolist()
    assert arrivals["final"].tolist() == (t - waiting).tolist()
    axes = Figure().subplots()
    result.plot_arrivals(axes)
    assert axes.get_legend_handles_labels()[1] == ["final", "provisional"]
    silent = run(worlds.Bernoulli([0.5]), UCB(), 100, delay=10).arrivals.iloc[-1]
    assert silent.to_dict() == {"final": 90, "provisional": 0, "pending": 10}


def test_shared_experience_live_and_simulated():
    shared = {0: {1: 0.5}, 1: {1: 2}}
    events = heard(6, world=worlds.Bernoulli([0.5, 0.5], shared_experience=shared))
    assert events[:, 2].tolist() == [0, 0.5, 1, 3, 2, 5.5]
    bandit = uc.Bandit([0, 1], Listener(), shared_experience=shared)
    decisions = [bandit.decide() for _ in range(6)]
    assert bandit.summary()["experience"].tolist() == [3, 7.5]
    bandit.cancel(decisions[4].id)
    assert bandit.summary()["experience"].tolist() == [2, 7]


def test_a_bonus_counts_in_the_choice_and_in_the_regret():
    for lower, best in [(False, 0), (True, 1)]:
        world = worlds.Bernoulli([0.3, 0.6], bonus=[0.5 * (arm == best) for arm in range(2)])
        result = run(world, UCB(), 5000, lower_is_better=lower)
        assert result.shares["UCB"][best] > 0.9
        lost = 5000 * result.shares["UCB"][1 - best] * 0.2
        assert result.final_regret["UCB"][0] == pytest.approx(lost)


def test_case_types_share_experience_and_segments_do_not():
    # A ramp of 10 loses 5.5 plateaus, once for each start.
    alone = worlds.Rising(
        [curves.Ramp(1, 10)], case_types=[worlds.CaseType("a", share=3), worlds.CaseType("b")]
    )
    for world, starts in [(alone, 1), (alone.as_segments(), 2)]:
        result = run(world, UCB(), 1001)
        assert result.oracle_totals["with_floors"].iloc[-1] == pytest.approx(1001 - 5.5 * starts)
        assert (result.regret == 0).all(axis=None)


@pytest.mark.parametrize("world", [TYPED, TYPED.as_segments()], ids=["types", "segments"])
def test_l_ucb_finds_each_case_types_best_arm(world):
    assert worlds.World.from_dict(json.loads(json.dumps(world.to_dict()))) == world
    result = run(world, LUCB(), 10_000, trials=3)
    assert result.shares["LUCB"].tolist() == pytest.approx([0.75, 0.25], abs=0.01)
    # Any one arm for both types loses 1,000 or more.
    assert 0 < result.final_regret["LUCB"].max() < 150


def test_segments_are_dealt_whole_cases_that_never_shrink():
    world = worlds.Segments(dict.fromkeys("abc", TYPED), {"a": 0.1, "b": 0.2, "c": 0.7})
    cases = world._cases(np.arange(1, 101))
    assert cases.sum(axis=0).tolist() == list(range(1, 101))
    assert np.diff(cases).min() == 0
    assert cases[:, -1].tolist() == [10, 20, 70]


def test_reports_show_promises_and_their_price(tmp_path, capsys, monkeypatch):
    study, page = tmp_path / "fair.toml", tmp_path / "fair.html"
    study.write_text(
        'horizon = 20000\ntrials = 2\npolicies = ["UCB"]\ndelay = { steps = 5 }\n'
        'floors = { arms = { "<c>" = 0.1 }, best = [0.5, 0.3] }\n'
        'world = { kind = "Bernoulli", means = [0.9, 0.5, 0.1], names = ["a", "b", "<c>"] }\n'
    )

    def printed(*options):
        monkeypatch.setattr("sys.argv", ["upcurve", "simulate", str(study), *options])
        with pytest.raises(SystemExit, match="0"):
            main()
        return capsys.readouterr().out

    found = json.loads(printed("--json", "--no-report"))
    assert found["price_of_fairness"] == pytest.approx(20_000 * (0.3 * 0.4 + 0.1 * 0.8))
    assert found["price_of_fairness_share"] == pytest.approx(0.2 / 0.9)
    rows = found["fairness"]
    promised = [(row["arm"], row["rank"], row["promised"]) for row in rows]
    assert promised == [(None, 1, 0.5), (None, 2, 0.3), ("<c>", None, 0.1)]
    assert [row["achieved"] for row in rows] == pytest.approx([0.6, 0.3, 0.1], abs=0.01)
    for text in printed("--report", str(page)), page.read_text():
        for part in "4,000, or 22.22%", "30.00%", f"{rows[2]['achieved']:.2%}":
            assert part in text
    assert "<c>" not in text
    assert "Late outcomes" in text


def test_without_floors_nothing_is_promised_or_paid():
    result = run(worlds.Bernoulli([0, 0]), UCB(), 10)
    assert result.fairness.empty
    assert result.price_of_fairness == result.price_of_fairness_share == 0


FLAT = worlds.Bernoulli([0.5, 0.5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: worlds.Rising([curves.Flat()], case_types=KINDS), "2 plateaus for 1 arms"),
        (lambda: worlds.Rising([curves.Flat()] * 2, case_types=KINDS * 2), "duplicate case type"),
        (lambda: worlds.Rising([curves.Flat()], case_types=[{"name": "a"}]), "needs its plateau"),
        (
            lambda: worlds.Rising([curves.Flat()], case_types=[worlds.CaseType("a", [2])]),
            "'a' the plateau of arm 0 is 2",
        ),
        (lambda: worlds.Segments({"a": FLAT}, {"b": 1}), "shares names 'b'"),
        (lambda: run(worlds.Segments({1: FLAT, 2: worlds.Bernoulli([1])}), UCB(), 9), "same arms"),
        (lambda: run(FLAT, UCB(), 9, oracle="best"), "'best-arm' or 'dynamic'"),
        (lambda: run(FLAT, UCB(), 9, floors=Floors(each=0.6)), "add up to"),
        (lambda: Floors(arms={"a": 0.5}, best=(0.6,))._by_arm(["a", "b"]), "add up to"),
        (lambda: Delay(-1), "greater than or equal to 0"),
        (lambda: Delay(3, accuracy=60), "less than or equal to 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_whiskers_reach_the_percentiles_of_the_table():
    axes = Figure().subplots()
    _draw_spread(axes, pd.DataFrame({"UCB": [0.0, 10, 20]}))
    drawn = np.concatenate([line.get_xdata() for line in axes.lines])
    assert np.unique(drawn) == pytest.approx([1, 5, 10, 15, 19])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (stats.geom, "needs valid parameters"),
        (stats.geom(5), "needs valid parameters"),
        (stats.norm(5, 10), "as low as -28"),
    ],
)
def test_a_distribution_that_gives_no_delays_is_refused(steps, message):
    with pytest.raises(InputError, match=message):
        uc.Delay(steps)
