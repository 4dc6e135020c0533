import json
import math

import numpy as np
import pytest
from scipy import integrate, stats

import upcurve as uc
from tests.policies.driving import Driver, leaves
from upcurve import curves, estimators, worlds
from upcurve.policies import LUCB, UCB, LThompson, Policy, RisingUCB

LATE = curves.Sigmoid(midpoint=30)
POLICIES = [
    LUCB(),
    LUCB(estimators.Moments()),
    LUCB(estimators.MAP()),
    LUCB(estimators.Mean()),
    LUCB(estimators.Reweighted()),
    LUCB(estimators.Discounted(0.5)),
    LUCB(family="gaussian"),
    RisingUCB(),
]


class Root(curves.Curve):
    length: float | None = None

    def shape(self, experience):
        return np.sqrt(np.minimum(experience / self.length, 1))


class Ratio(estimators.Summed):
    def terms(self, outcome, experience, curve):
        return outcome, curve.shape(experience)

    def from_sums(self, sums):
        return sums[0] / sums[1] if sums[1] else math.nan


class Median(estimators.Estimator):
    def estimate(self, outcomes, experience, curve):
        return np.median(outcomes)

    def cw(self, experience, curve):
        return 0.5


def test_the_index_by_hand():
    # g is 0, 1/2 and 2/3, and the first case is dropped.
    curve, outcomes = curves.Hyperbolic(half_life=1), [0, 1, 0]

    def index(policy):
        return Driver(policy, [curve]).feed(0, outcomes).index(0, 10)

    level = 2 * math.log(10)
    assert index(LUCB("moments")) == pytest.approx(1 + math.sqrt(level * (4 + 2.25)) / 2)
    assert index(LUCB("moments", cw=0.5, scale=3)) == pytest.approx(1 + 3 * math.sqrt(level / 1.5))
    # α/2 · (1 − 2α/3) peaks at 3/4.
    assert index(LUCB()) == pytest.approx(0.75 + math.sqrt(level * 3) / (7 / 6), abs=1e-3)
    assert index(LUCB(Ratio())) == pytest.approx(6 / 7 + math.sqrt(level / 3))
    assert index(LUCB(Median())) == pytest.approx(math.sqrt(level / 1.5))


def test_each_arm_gets_the_method_that_its_curve_allows():
    driver = Driver(LUCB(cw=1), [None, curves.Flat(), curves.Sigmoid(0.9, 5)])
    for arm in range(3):
        driver.feed(arm, [0, 0, 1, 1])
    assert [driver.index(arm, 1) for arm in range(3)] == pytest.approx([0.7, 0.5, 0.9], abs=1e-3)
    assert driver.index(2, 1000) == 0.9


@pytest.mark.parametrize("policy", POLICIES, ids=repr)
@pytest.mark.slow
def test_order_and_take_backs_leave_no_trace(policy):
    rng = np.random.default_rng(1)
    outcomes, arms = rng.integers(0, 9, (2, 100)) / 8, [LATE, curves.Exponential(start=0.3)]
    plain, muddled = Driver(policy, arms), Driver(policy, arms)
    for arm in range(2):
        plain.feed(arm, outcomes[arm])
        for pull in range(200):
            muddled.use(arm, pull)
            muddled.learn(arm, pull, 1)
        for pull in rng.permutation(200).tolist():
            muddled.learn(arm, pull, 1, -1.0)
            if pull < 100:
                muddled.learn(arm, pull, outcomes[arm, pull])
            else:
                muddled.use(arm, pull, -1.0)
    assert leaves(muddled.state) == leaves(plain.state)


@pytest.mark.parametrize("policy", [*POLICIES, LUCB(Median())], ids=repr)
def test_pending_cases_narrow_the_width(policy):
    driver = Driver(policy, [curves.Hyperbolic(half_life=5)]).feed(0, [0, 1] * 50)
    before = driver.index(0, 200)
    for pull in range(100, 104):
        driver.use(0, pull)
    assert driver.index(0, 200) < before


@pytest.mark.parametrize("cases", [4, 7, 50, 203])
def test_rising_ucb_is_its_formula(cases):
    x = np.concatenate([[math.nan], np.random.default_rng(cases).random(cases)])
    h, t = cases // 4, 300
    recent = range(cases - h + 1, cases + 1)
    trend = np.mean([x[case] + (t - case) * (x[case] - x[case - h]) / h for case in recent])
    width = 0.3 * (t - cases + h - 1) * math.sqrt(10 * math.log(t**3) / h**3)
    driver = Driver(RisingUCB(sd=0.3, exponent=3), [None]).feed(0, x[1:])
    assert driver.index(0, t) == pytest.approx(trend + width)


def test_rising_ucb_fills_a_missing_outcome_with_its_windows_mean():
    outcomes = [0] * 6 + [0.1, 0.2, 0.3, 0.7, 0.8, 0.9]
    whole, holed = (Driver(RisingUCB(), [None]).feed(0, outcomes) for _ in range(2))
    holed.learn(0, 7, 0.2, -1.0)
    holed.learn(0, 10, 0.8, -1.0)
    assert holed.index(0, 40) == pytest.approx(whole.index(0, 40))


@pytest.mark.parametrize(
    ("outcomes", "posterior"),
    # The second would have had a negative parameter.
    [([0, 1, 0, 0], (2 + 2, 2 + 1)), ([0, 1, 1, 1], (2 + 3, 2))],
)
def test_l_thompson_draws_from_its_beta(outcomes, posterior):
    arms = [uc.Arm("new", curves.Hyperbolic(half_life=1)), "flat"]
    bandit = uc.Bandit(arms, LThompson(), seed=1)
    for outcome in outcomes:
        bandit.record("new", outcome)
        bandit.record("flat", outcome)
    flat = stats.beta(2 + sum(outcomes), 6 - sum(outcomes))
    expected = integrate.quad(lambda x: stats.beta.pdf(x, *posterior) * flat.cdf(x), 0, 1)[0]
    assert bandit.probabilities()["new"] == pytest.approx(expected, abs=0.015)


def test_with_the_plain_mean_it_is_ucb():
    class Average(estimators.Summed):
        def terms(self, outcome, experience, curve):
            return outcome, 1

        def from_sums(self, sums):
            return sums[0] / sums[1]

    policies = {"UCB": UCB(), "built in": LUCB("mean"), "own": LUCB(Average())}
    world = worlds.Bernoulli([0.3, 0.5, 0.6])
    regret = uc.simulate(world, policies, horizon=300, trials=3, seed=1, workers=1).final_regret
    assert regret["built in"].tolist() == regret["UCB"].tolist() == regret["own"].tolist()


def test_a_curve_of_ones_own_on_a_live_bandit():
    truth = {"quick": Root(0.5, 2), "slow": Root(0.9, 150)}
    policy = LUCB(estimators.MaximumLikelihood(ranges={"length": (1, 500)}, candidates=16))
    bandit = uc.Bandit([uc.Arm("quick", Root(length=2)), uc.Arm("slow", Root())], policy, seed=1)
    rng, cases = np.random.default_rng(1), dict.fromkeys(truth, 0)
    for _ in range(1200):
        decision = bandit.decide()
        bandit.observe(decision.id, rng.random() < truth[decision.arm](cases[decision.arm]))
        cases[decision.arm] += 1
    assert cases["slow"] > 1000


def test_warm_up_comes_first():
    bandit = uc.Bandit(["a", "b", "c"], LUCB(warm_up=4), seed=1)
    for _ in range(12):
        decision = bandit.decide()
        bandit.observe(decision.id, decision.arm == "a")
    assert bandit.summary()["decisions"].tolist() == [4, 4, 4]


@pytest.mark.parametrize(
    "estimator", [estimators.Reweighted(), estimators.MAP(ranges={"rate": (1, 2)})]
)
def test_round_trip_with_estimators_that_the_conformance_suite_lacks(estimator):
    policy = LUCB(estimator)
    assert Policy.from_dict(json.loads(json.dumps(policy.to_dict()))) == policy


def test_a_broken_estimator_is_named():
    class Wordy(estimators.Estimator):
        def estimate(self, outcomes, experience, curve):
            return "high"

    with pytest.raises(uc.InputError, match=r"Wordy.*'high'"):
        Driver(LUCB(Wordy()), [None]).feed(0, [1]).index(0, 2)


@pytest.mark.parametrize("policy", ["LUCB", "LThompson"])
def test_a_curve_needs_its_start_where_lower_is_better(policy, tmp_path):
    unstarted = uc.Arm("new", uc.curves.Exponential(half_life=20))
    arms = [
        uc.Arm("a", uc.curves.Exponential(half_life=20, start=0.5)),
        uc.Arm("b", uc.curves.Flat()),
    ]
    started = uc.Bandit(arms, policy, lower_is_better=True)
    other = uc.Bandit([unstarted], "UCB", lower_is_better=True)
    for refused in [
        lambda: uc.Bandit([unstarted], policy, lower_is_better=True),
        lambda: uc.Bandit([unstarted], policy, lower_is_better=True, store=tmp_path / "a.db"),
        lambda: started.add_arm(unstarted),
        lambda: other.update(policy=policy),
    ]:
        with pytest.raises(uc.InputError, match="the curve of 'new' starts at 0"):
            refused()
    assert started.arms == ["a", "b"]
