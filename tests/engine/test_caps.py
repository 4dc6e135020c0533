"""Caps at one decision, against shares worked by hand and SciPy's linear programme."""

import numpy as np
import pytest
from scipy.optimize import linprog

import upcurve as uc
from tests.conformance.driving import player_for
from upcurve._engine.protocol import NO_ARM
from upcurve._engine.steps import asking, choose
from upcurve.policies import Policy, Setting
from upcurve.policies._runtime import start_run


class GivenScores(Policy, abstract=True):
    values: tuple[float, ...] = ()

    def start(self, setting):
        return self.values

    @staticmethod
    def score(state, ask, scores, stream):
        scores[:] = state


class GivenWeights(GivenScores, abstract=True):
    output = "distribution"


def chances(policy, caps, floors=0.0, best=(), eligible=True, pulls=0):
    count = len(policy.values)
    setting = Setting(
        arms=tuple(map(uc.Arm, range(count))), caps=tuple(np.broadcast_to(caps, count))
    )
    run = start_run(policy, setting, np.full(count, floors), best, np.empty((0, 0)))
    run.tally.pulls[:] = pulls
    ask = asking(run.tally, np.full(count, eligible, bool), 0, np.empty((count, 0)), np.nan)
    arm, ties = choose(run, ask, 1, 0)
    if arm == NO_ARM:
        return None
    assert ties == 0
    assert run.work.chances[arm] > 0
    return run.work.chances


@pytest.mark.parametrize(
    ("policy", "given", "expected"),
    [
        (GivenScores((1, 3, 2)), {"caps": 0.6}, [0, 0.6, 0.4]),
        (GivenScores((1, 3, 2)), {"caps": 0.6, "floors": 0.1}, [0.1, 0.6, 0.3]),
        (GivenScores((1, 3, 2)), {"caps": 0.6, "best": (0, 0, 0.25)}, [0.25, 0.6, 0.15]),
        (GivenScores((2, 2, 2, 1)), {"caps": (0.1, 0.4, 1, 1)}, [0.1, 0.4, 0.5, 0]),
        (GivenScores((3, -np.inf, -np.inf)), {"caps": 0.5}, [0.5, 0.25, 0.25]),
        (GivenScores((1, 3, 2), warm_up=1), {"caps": 0.6, "pulls": (0, 1, 1)}, [0.6, 0.4, 0]),
        (GivenScores(range(11)), {"caps": 0.1}, [0, *[0.1] * 10]),
        (GivenWeights((6, 3, 1)), {"caps": 0.7}, [0.6, 0.3, 0.1]),
        (GivenWeights((6, 3, 1)), {"caps": (0.2, 1, 1)}, [0.2, 0.6, 0.2]),
        (GivenWeights((6, 3, 1)), {"caps": 0.4}, [0.4, 0.4, 0.2]),
        (GivenWeights((1, 0, 0)), {"caps": 0.6}, [0.6, 0.2, 0.2]),
        (
            GivenWeights((0, 3, 1), warm_up=1),
            {"caps": (0.2, 1, 1), "pulls": (0, 1, 1)},
            [0.2, 0.6, 0.2],
        ),
        (GivenScores((1, 3, 2)), {"caps": (0.6, 0.2, 1), "eligible": (1, 1, 0)}, [0.75, 0.25, 0]),
        (GivenScores((1, 3, 2)), {"caps": (0.6, 0, 1), "eligible": (1, 1, 0)}, [1, 0, 0]),
        (GivenScores((1, 3, 2)), {"caps": (0, 0, 1), "eligible": (1, 1, 0)}, [0.5, 0.5, 0]),
    ],
)
def test_shares_worked_by_hand(policy, given, expected):
    assert chances(policy, **given) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    "policy", [GivenScores((1, np.nan)), GivenWeights((2, -1)), GivenWeights((0, 0))]
)
def test_unusable_scores_choose_no_arm(policy):
    assert chances(policy, 0.6) is None


def test_ranked_shares_solve_the_linear_programme():
    random = np.random.default_rng(0)
    for _ in range(100):
        count = random.integers(2, 30)
        values = random.normal(size=count).round(1)
        floors = random.uniform(0, 1 / count, count)
        caps = random.uniform(1 / count, min(3 / count, 1), count)
        found = chances(GivenScores(values), caps, floors)
        best = linprog(-values, A_eq=[np.ones(count)], b_eq=[1], bounds=np.c_[floors, caps])
        assert found @ values == pytest.approx(-best.fun)
        assert found.sum() == pytest.approx(1)
        assert np.all((floors <= found) & (found <= caps))


def test_an_arm_keeps_to_its_smallest_cap():
    caps = uc.Caps(each=0.6, arms={"b": 0.2, 7: 0.9})
    assert caps._by_arm(["a", "b", 7]).tolist() == [0.6, 0.2, 0.6]
    assert uc.Caps.from_dict(caps.to_dict()) == caps
    assert caps
    assert not uc.Caps()
    assert not uc.Caps(arms={"a": 1})


@pytest.mark.parametrize(
    ("caps", "retired", "floors", "message"),
    [
        (uc.Caps(arms={"z": 0.5}), (), None, "unknown arm in caps 'z'"),
        (uc.Caps(0.3), (), None, "with 3 arms the caps add up to 0.9;"),
        (uc.Caps(0.4), (1,), None, "with 2 arms the caps add up to 0.8;"),
        (uc.Caps(0.4), (), uc.Floors(arms={"b": 0.5}), "'b', 0.4, is below its floor, 0.5"),
        (uc.Caps(arms={"c": 0.1}), (), uc.Floors(best=(0.2,)), "'c', 0.1, is below .* by rank"),
    ],
)
def test_impossible_caps_are_refused(caps, retired, floors, message):
    with pytest.raises(uc.InputError, match=message):
        caps._by_arm(["a", "b", "c"], retired, floors)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        # 0.025 each for exploring, and the leader's excess of 0.325 to the second.
        (uc.policies.EpsilonGreedy(0.1), [0.025, 0.35, 0.6, 0.025]),
        (uc.policies.IDS("gaussian", scale=0.01), [0, 0.4, 0.6, 0]),
    ],
)
def test_a_policy_that_gives_weights_passes_the_excess_to_its_next_best(policy, expected):
    world = uc.worlds.Gaussian([1, 3, 4, 2], sd=0)
    player, _ = player_for(world, policy, 50, caps=uc.Caps(0.6))
    player.play(50)
    assert player.run.work.chances == pytest.approx(expected, abs=1e-6)


def test_a_policy_does_not_wait_to_try_an_arm_that_is_capped_at_0():
    world = uc.worlds.Gaussian([9, 3, 4, 2], sd=0)
    player, _ = player_for(world, uc.policies.EpsilonGreedy(0.3), 50, caps=uc.Caps(arms={0: 0}))
    player.play(50)
    assert player.run.work.chances == pytest.approx([0, 0.1, 0.8, 0.1])
