"""`Delay` where the wait depends on the outcome."""

import pytest

import upcurve as uc
from upcurve import worlds

HORIZON = 1000


def pending(world, delay):
    result = uc.simulate(world, ["Uniform"], horizon=HORIZON, trials=40, seed=1, delay=delay)
    return result.arrivals.loc[HORIZON, "pending"]


@pytest.mark.parametrize(
    ("delay", "expected"),
    [
        (uc.Delay(100, zeros=500), 0.3 * 100 + 0.7 * 500),
        (uc.Delay(100, zeros="never"), 0.3 * 100 + 0.7 * HORIZON),
        (uc.Delay(zeros=200), 0.7 * 200),
    ],
)
def test_each_kind_waits_its_own_time(delay, expected):
    assert pending(worlds.Bernoulli([0.3, 0.3]), delay) == pytest.approx(expected, rel=0.008)


def test_open_durations_follow_littles_law():
    world = worlds.Gaussian([50, 50], sd=5)
    assert pending(world, uc.Delay(per_unit=2)) == pytest.approx(100, rel=0.005)


def test_thompson_is_not_misled_by_silent_failures_once_it_is_told():
    def regret(delay):
        world = worlds.Bernoulli([0.4, 0.55])
        found = uc.simulate(world, ["Thompson"], horizon=3000, trials=6, seed=1, delay=delay)
        return found.final_regret.to_numpy().mean()

    told = regret(uc.Delay(50, matures=200, default_outcome=0))
    assert told < regret(uc.Delay(50, zeros="never")) / 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["late-conversions", "late-transplants", "late-tickets"])
def test_the_default_wins_most_of_what_there_is_on_the_bundled_studies(name):
    study = uc.study(name)
    chosen = {label: study.policies[label] for label in ("Foresight", "Uniform")}
    ours, chance = study.run(policies=chosen, trials=8).final_regret.mean()
    assert ours < 0.4 * chance
