"""UCB, Thompson and Uniform against plain references."""

import numpy as np
import pytest
from scipy import integrate, stats

import upcurve as uc
from upcurve import policies


def with_history(policy, history, **options):
    bandit = uc.Bandit(list(history), policy=policy, seed=1, **options)
    for arm, outcomes in history.items():
        for outcome in outcomes:
            bandit.record(arm, outcome)
    return bandit


@pytest.mark.xdist_group("UCB")
class TestUCB:
    def test_it_chooses_as_the_formula_does(self):
        rng, means = np.random.default_rng(1), np.array([0.2, 0.5, 0.45, 0.4])
        bandit = uc.Bandit(range(4), policy=policies.UCB(scale=0.5))
        counts, totals = np.zeros(4), np.zeros(4)
        for step in range(1, 500):
            decision = bandit.decide()
            if counts.all():
                index = totals / counts + 0.5 * np.sqrt(2 * np.log(step) / counts)
                assert (decision.arm, decision.probability) == (index.argmax(), 1)
            else:
                assert (counts[decision.arm], decision.probability) == (0, 1 / (counts == 0).sum())
            outcome = rng.normal(means[decision.arm], 0.3)
            bandit.observe(decision.id, outcome)
            counts[decision.arm] += 1
            totals[decision.arm] += outcome

    def test_a_resting_arm_is_tried_again(self):
        bandit = with_history(policies.UCB(), {"a": [1] * 5, "b": [0] * 3})
        assert bandit.probabilities()["b"] == 0
        for _ in range(50):
            bandit.record("a", 1)
        assert bandit.probabilities()["b"] == 1

    def test_an_arm_without_history_is_tried(self):
        assert with_history(policies.UCB(), {"a": [1] * 50, "b": []}).decide().arm == "b"

    def test_a_new_arm_whose_outcomes_are_late_does_not_take_every_case(self):
        bandit = with_history(policies.UCB(), {"a": [1, 0] * 20, "b": []})
        assert 80 < [bandit.decide().arm for _ in range(200)].count("b") < 130


@pytest.mark.xdist_group("Thompson")
@pytest.mark.parametrize(
    ("policy", "history", "first", "second"),
    [
        (policies.Thompson(), ([1, 1, 0], [1, 0, 0, 0]), stats.beta(3, 2), stats.beta(2, 4)),
        (policies.Thompson(prior=0.5), ([1], [0.5]), stats.beta(1.5, 0.5), stats.beta(1, 1)),
        (
            policies.Thompson(),
            ([1] * 70 + [0] * 30, [1] * 20 + [0] * 12),
            stats.beta(71, 31),
            stats.beta(21, 13),
        ),
        (
            policies.Thompson("gaussian", scale=2),
            ([3, 1, 0], [-1]),
            stats.norm(1, 1),
            stats.norm(-0.5, 2**0.5),
        ),
        (
            policies.Thompson("exponential"),
            ([2, 3], [1, 0, 2]),
            stats.invgamma(3, scale=6),
            stats.invgamma(4, scale=4),
        ),
        (
            policies.Thompson("poisson"),
            ([2, 3], [1]),
            stats.gamma(6, scale=1 / 3),
            stats.gamma(2, scale=1 / 2),
        ),
    ],
)
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_thompson_chooses_by_the_posterior(policy, history, first, second, lower_is_better):
    higher = integrate.quad(lambda share: second.cdf(first.ppf(share)), 0, 1)[0]
    bandit = with_history(policy, dict(enumerate(history)), lower_is_better=lower_is_better)
    assert bandit.probabilities()[int(lower_is_better)] == pytest.approx(higher, abs=0.02)


@pytest.mark.xdist_group("Uniform")
def test_uniform_is_even_over_the_eligible_arms():
    bandit = with_history(policies.Uniform(), {"a": [1] * 9, "b": [0], "c": [], "d": []})
    chosen = [bandit.decide(eligible=["a", "b", "d"]) for _ in range(3000)]
    assert {decision.probability for decision in chosen} == {1 / 3}
    counts = np.unique([decision.arm for decision in chosen], return_counts=True)[1]
    assert stats.chisquare(counts).pvalue > 1e-4
