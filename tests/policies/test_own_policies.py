"""A user's own policy, compiled and in plain Python."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from upcurve import policies, worlds

pytestmark = pytest.mark.xdist_group("own policies")
WORLD = worlds.Bernoulli([0.3, 0.6, 0.5])


class Sums(NamedTuple):
    counts: np.ndarray
    totals: np.ndarray


class Jittered(policies.Policy):
    output = "sample"
    noise: float = 1

    def start(self, setting):
        return Sums(np.ones(len(setting.arms)), np.zeros(len(setting.arms)))

    @staticmethod
    def score(state, ask, scores, stream):
        means = state.totals / state.counts
        for arm in range(len(scores)):
            scores[arm] = means[arm] + stream.normal() / math.sqrt(state.counts[arm])

    @staticmethod
    def learn(state, case, outcome, provisional, weight):
        state.counts[case.arm] += weight
        state.totals[case.arm] += weight * outcome


class CompiledJittered(Jittered):
    compiled = True


class Always(policies.Policy):
    arm: int = 0
    value: float = 1

    def start(self, setting):
        return {"arm": self.arm, "value": self.value}

    @staticmethod
    def score(state, ask, scores, stream):
        scores[:] = 0
        scores[state["arm"]] = state["value"]


@pytest.mark.slow
def test_compiled_and_plain_give_the_same_run():
    options = {"floors": uc.Floors(each=0.02), "delay": uc.Delay(5, accuracy=0.8)}
    both = {"plain": Jittered(), "compiled": CompiledJittered()}
    regret = uc.simulate(WORLD, both, horizon=300, trials=3, seed=1, **options).regret
    pd.testing.assert_series_equal(regret["plain"], regret["compiled"], check_names=False)
    assert 0 < regret["plain"].iloc[-1] < 35


@pytest.mark.slow
def test_compiled_and_plain_decide_alike_live():
    def run(policy):
        bandit = uc.Bandit(["a", "b"], policy=policy, seed=1)
        for step in range(60):
            decision = bandit.decide()
            bandit.observe(decision.id, float(decision.arm == "b"))
            if step == 30:
                bandit.add_arm("c")
        return list(bandit.history()["arm"])

    chosen = run(Jittered())
    assert chosen == run(CompiledJittered())
    assert chosen.count("b") > 35


def test_regret_is_0_for_the_oracle_and_the_gap_for_another_arm():
    fixed = {"best": Always(1), "worst": Always(0)}
    regret = uc.simulate(WORLD, fixed, horizon=1000, trials=2).final_regret
    assert (regret["best"] == 0).all()
    assert regret["worst"].tolist() == pytest.approx([300, 300])


def test_a_nan_score_is_an_error_and_changes_nothing():
    bandit = uc.Bandit(["a", "b"], policy=Always(value=math.nan))
    with pytest.raises(uc.UpcurveError, match="Always gave an eligible arm a score of NaN"):
        bandit.decide()
    assert bandit.history().empty
    with pytest.raises(uc.UpcurveError, match="NaN"):
        uc.simulate(WORLD, [Always(value=math.nan)], horizon=5, trials=4)


def test_a_description_of_ones_own_is_checked_and_round_trips():
    assert policies.Policy.from_dict(Jittered(noise=2).to_dict()) == Jittered(noise=2)
    with pytest.raises(uc.InputError, match="noise"):
        Jittered(noise="loud")


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(uc.InputError, match="built-in"):
        type("UCB", (policies.Policy,), {})


def test_a_compiled_policy_needs_a_named_tuple():
    class CompiledAlways(Always):
        compiled = True

    with pytest.raises(uc.InputError, match="must return a NamedTuple"):
        uc.Bandit(["a"], policy=CompiledAlways())
