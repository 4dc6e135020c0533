import math

import numpy as np
import pytest
from matplotlib.figure import Figure

import upcurve as uc
from upcurve import Floors, InputError, bounds, curves, estimators, worlds
from upcurve.policies import LUCB

LOG = 8 * math.log(1000)
ZETA, DELAYED_ZETA = 4.761, 16.455
FOUR = worlds.Bernoulli([0.4, 0.9, 0.7, 0.8])


def test_theorem_1_and_its_corollary_on_example_1():
    world, policy = uc.study("example-1").world, LUCB("moments")
    # The quick arm's Cʷ is least after its first case, where g is 1/2.
    needed = LOG / (0.25 * 0.2**2)
    cases = bounds.lucb_cases(world, 1000, policy)
    assert cases == {"quick": pytest.approx(needed + 2 * ZETA, abs=0.01), "slow": 0}
    late = bounds.lucb(world, 1000, policy, delayed=True)
    assert late == pytest.approx(needed + 2 * DELAYED_ZETA, abs=0.01)
    # After two it is 2 / (4 + 9/4).
    warmed = bounds.lucb(world, 1000, LUCB("moments", warm_up=2))
    assert warmed == pytest.approx(LOG / (0.32 * 0.2**2) + 2 * ZETA, abs=0.01)
    lower = bounds.lucb_cases(world, 1000, LUCB(cw=1), lower_is_better=True)
    assert lower == {"quick": 0, "slow": pytest.approx(LOG / 0.04 + 2 * ZETA, abs=0.01)}


def test_theorem_2_by_hand():
    floors, policy = Floors(best=(0.5, 0.3)), LUCB("mean")
    from_best, from_second = 100 + 25 + 4, 100 + 6.25
    regret = LOG * (from_best + from_second) + 5 * 2 * ZETA
    assert bounds.flucb(FOUR, 1000, floors, policy) == pytest.approx(regret, abs=0.01)
    mistakes = LOG * (from_best + from_second + 100) + 6 * 3 * ZETA
    assert bounds.flucb_mistakes(FOUR, 1000, floors, policy) == pytest.approx(mistakes, abs=0.01)
    assert bounds.flucb(FOUR, 1000, Floors(each=0.1)) == pytest.approx(bounds.lucb(FOUR, 1000))


def test_case_types_add_up_and_a_tie_has_no_bound():
    kinds = [worlds.CaseType("a", [0.9, 0.4]), worlds.CaseType("b", [0.4, 0.9])]
    world = worlds.Rising([curves.Flat()] * 2, case_types=kinds)
    one = bounds.lucb(worlds.Bernoulli([0.9, 0.4]), 1000)
    assert bounds.lucb(world, 1000) == pytest.approx(2 * one)
    assert bounds.lucb(worlds.Bernoulli([0.5, 0.5]), 1) == math.inf


def test_the_simulated_cases_stay_under_the_bound():
    world = worlds.Rising(
        [curves.Hyperbolic(p, 1) for p in (0.9, 0.5)], experience=5, tell_shapes=True
    )
    policy = LUCB("moments")
    result = uc.simulate(world, policy, horizon=20_000, trials=10, seed=1, workers=1)
    cases, bound = 20_000 * result.shares["LUCB"][1], bounds.lucb_cases(world, 20_000, policy)[1]
    assert bound / 10 < cases < bound


def test_the_bias_of_example_2_falls_as_one_over_n():
    check = bounds.check_bias(
        estimators.MAP(weight=10), curves.Flat(0.95), cases=(30, 300), trials=300, seed=1
    )
    exact = 10 * (0.5 - 0.95) / (check.table.index + 10)
    assert (np.abs(check.table["bias"] - exact) < 4 * check.table["se"]).all()
    line = np.polyfit(np.log(check.table.index), np.log(-exact), 1)
    assert check.slope == pytest.approx(line[0], abs=0.05)
    assert check.holds
    # 4.5 / (n + 10) meets √(2 log n / n) / 10 at 180.
    assert 120 < check.warm_up < 210
    axes = Figure().subplots()
    check.plot(axes)
    assert f"slope {check.slope:.2f}" in axes.get_legend_handles_labels()[1]


@pytest.mark.parametrize("family", ["bernoulli", "gaussian", "exponential", "poisson"])
def test_noise_is_not_taken_for_bias(family):
    curve = curves.Hyperbolic(0.9, 20)
    check = bounds.check_bias("moments", curve, trials=100, family=family, seed=1)
    assert check.holds
    assert math.isnan(check.slope)
    assert check.warm_up == 10


def test_a_lasting_bias_fails():
    class Shrunk(estimators.Estimator):
        def estimate(self, outcomes, experience, curve):
            return 0.8 * outcomes.mean()

    check = bounds.check_bias(Shrunk(), curves.Flat(0.7), trials=100, seed=1)
    assert (check.holds, check.warm_up) == (False, None)
    assert check.slope == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.lucb(worlds.Gaussian([0, 1]), 10), "binary"),
        (lambda: bounds.lucb(uc.study("liver").world, 10), "world.draw"),
        (lambda: bounds.lucb(FOUR, 10, LUCB("discounted")), "falls as 1 / n"),
        (lambda: bounds.lucb(FOUR, 0), "horizon"),
        (lambda: bounds.flucb(FOUR, 10, Floors(each=0.5)), "add up"),
        (lambda: bounds.check_bias("mean", curves.Flat()), "needs its plateau"),
        (lambda: bounds.check_bias("mean", curves.Flat(90)), "curve's plateau is 90.*set family"),
        (lambda: bounds.check_bias("mean", curves.Flat(1), cases=(9, 3)), "must rise"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
