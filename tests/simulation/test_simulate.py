import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import upcurve as uc
from tests.conformance import driving
from upcurve import curves, worlds
from upcurve.policies import UCB, Thompson, Uniform

WORLD = worlds.Bernoulli([0.3, 0.5, 0.6])
DRAWN = worlds.Drawn(curves.Flat(0.5), 4, {"plateau": worlds.Between(0.2, 0.8)})


def final_regret(policies, world=DRAWN, **options):
    options = {"horizon": 500, "trials": 9, "seed": 1, **options}
    return uc.simulate(world, policies, **options).final_regret


def test_numbers_depend_on_the_seed_alone():
    both = final_regret([UCB(), Thompson()], workers=1)
    pd.testing.assert_frame_equal(both, final_regret([UCB(), Thompson()], workers=4))
    pd.testing.assert_series_equal(both["Thompson"], final_regret([Thompson()])["Thompson"])
    pd.testing.assert_frame_equal(both.head(3), final_regret([UCB(), Thompson()], trials=3))
    assert not both.equals(final_regret([UCB(), Thompson()], seed=2))


def test_an_unset_seed_is_drawn_once_and_can_be_used_again():
    result = uc.simulate(WORLD, [UCB()], horizon=200, trials=9)
    again = final_regret([UCB()], WORLD, horizon=200, seed=result.seed)
    pd.testing.assert_frame_equal(result.final_regret, again)


def test_every_policy_gets_the_same_outcome_from_an_arms_nth_pull():
    def outcomes(policy, arm):
        player = driving.player_for(worlds.Gaussian([0, 0.1]), policy, 400, traced=400)[0]
        player.finish(lambda _: None)
        arms, _, values = player.track.trace.T
        return values[arms == arm][:20]

    for arm in (0, 1):
        assert len(set(outcomes(Uniform(), arm))) == 20
        np.testing.assert_array_equal(outcomes(Uniform(), arm), outcomes(UCB(warm_up=20), arm))


@pytest.mark.parametrize(("lower", "gap"), [(False, (0.3 + 0.1) / 3), (True, (0.2 + 0.3) / 3)])
def test_random_choices_lose_the_mean_gap(lower, gap):
    regret = final_regret([Uniform()], WORLD, trials=200, lower_is_better=lower)["Uniform"]
    assert regret.mean() == pytest.approx(500 * gap, abs=4 * regret.sem())


def test_the_summary_agrees_with_scipy():
    result = uc.simulate(WORLD, [Uniform(), Thompson()], horizon=300, trials=25, seed=1)
    final, row = result.final_regret, result.summary().loc["Uniform"]
    interval = stats.ttest_rel(final["Uniform"], final["Thompson"]).confidence_interval(0.9)
    assert (row["behind_best_low"], row["behind_best_high"]) == pytest.approx(tuple(interval))
    assert row["se"] == pytest.approx(stats.sem(final["Uniform"]))
    assert row["p95"] == pytest.approx(np.percentile(final["Uniform"], 95))
    assert result.regret.loc[300, "Uniform"] == pytest.approx(row["mean"])
    assert result.summary().loc["Thompson", "behind_best"] == 0


def test_what_a_trial_holds_does_not_grow_with_the_horizon():
    def size(value):
        if isinstance(value, tuple):
            return sum(map(size, value))
        return getattr(value, "nbytes", 0)

    def held(horizon):
        player = driving.player_for(WORLD, UCB(), horizon)[0]
        return size((player.run, player.inputs, player.queue, player.track))

    assert 0 < held(1000) == held(10**10)


def test_the_report_stands_alone_and_labels_stay_text(tmp_path):
    label = "<script>$x_$</script>"
    result = uc.simulate(WORLD, {label: UCB()}, horizon=50, trials=1, seed=1)
    result.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;$x_$" in page
    assert '<svg role="img"' in page
    assert not any(part in page for part in ("<script", "stylesheet", "src="))


def test_the_progress_bar_goes_to_standard_error(capsys):
    final_regret([UCB()], progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "100%" in err


ENDLESS = """
import contextlib, signal, sys, upcurve as uc
from upcurve._simulation import run

signal.signal(signal.SIGINT, signal.default_int_handler)
run.progress_bar = lambda *_: contextlib.nullcontext(lambda done: done and print(flush=True))
world = uc.worlds.Bernoulli([0.5, 0.6])
uc.simulate(world, "UCB", horizon=10**10, trials=1000, workers=int(sys.argv[1]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
def test_ctrl_c_stops_a_run_that_would_take_days(workers):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS, workers], **pipes) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon must be greater than or equal to 1, not 0"),
        ({"horizon": 2.5}, "horizon must be a valid integer"),
        ({"trials": 10**9}, "trials must be less than or equal to 100000"),
        ({"workers": 0}, "workers must be greater"),
        ({"seed": -1.5}, "seed"),
        ({"policies": []}, "there are no policies"),
        ({"policies": ["UBC"]}, "unknown policy 'UBC'"),
        ({"policies": [UCB(), UCB()]}, "duplicate policy"),
        ({"policies": ["LinUCB"]}, "LinUCB needs contexts"),
        ({"policies": [Thompson()], "world": worlds.Gaussian([0, 1])}, "the world's family"),
        ({"floors": uc.Floors(each=0.4)}, "1.2|120%"),
        ({"executor": 2}, "executor must be"),
    ],
)
def test_bad_input(options, message):
    options = {"world": WORLD, "policies": [UCB()], "horizon": 10, **options}
    with pytest.raises(uc.InputError, match=message):
        uc.simulate(**options)
