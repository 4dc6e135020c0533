import numpy as np
import pytest
from scipy import stats

import upcurve as uc
from upcurve import policies, worlds

pytestmark = pytest.mark.xdist_group("HRUCB")
MEAN, VARIANCE = np.array([0.6, 0.5, 0.5, 0.3]), np.array([0.5, 0.2, 0.8, 0.9])


@pytest.mark.parametrize("objective", ["lifetime", "total"])
def test_the_regret_of_random_choices_equals_a_plain_calculation(objective):
    rng = np.random.default_rng(1)
    features = rng.uniform(-1, 1, (2_000_000, 4))
    features = features[(features**2).sum(axis=1) <= 1][:600_000].reshape(-1, 5, 4)
    thresholds = rng.uniform(-1, 1, (len(features), 1))
    risk = stats.norm.cdf(thresholds, features @ MEAN, np.sqrt(2 + features @ VARIANCE))
    gain = features @ MEAN if objective == "total" else np.ones_like(risk)
    expected = ((gain / risk).max(axis=1) - gain.mean(axis=1) / risk.mean(axis=1)).mean()
    world = worlds.Reneging(MEAN, VARIANCE, arms=5, objective=objective)
    result = uc.simulate(world, [policies.Uniform()], horizon=20_000, trials=5, seed=1)
    assert result.final_regret["Uniform"].mean() / 20_000 == pytest.approx(expected, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["reneging", "reneging-rescaled"])
def test_hrucb_has_under_half_of_linucbs_regret_and_its_regret_slows(name):
    regret = uc.study(name).run(policies=["HRUCB", "LinUCB"], trials=4).regret
    assert regret["HRUCB"][30_000] < regret["LinUCB"][30_000] / 2
    assert regret["HRUCB"][30_000] < 1.5 * regret["HRUCB"][15_000]
    assert regret["LinUCB"][30_000] > 1.7 * regret["LinUCB"][15_000]


def test_untold_thresholds_need_a_policy_that_has_its_own():
    world = worlds.Reneging(MEAN, VARIANCE, tell_thresholds=False)
    with pytest.raises(uc.InputError, match="tells no thresholds"):
        uc.simulate(world, [policies.HRUCB()], horizon=10)
    rivals = [policies.HRUCB(np.linspace(-1, 1, 9)), policies.Uniform()]
    result = uc.simulate(world, rivals, horizon=2000, trials=2, seed=1)
    assert "not told" in result.oracle
    assert result.summary()["mean"]["HRUCB"] < result.summary()["mean"]["Uniform"] / 5
