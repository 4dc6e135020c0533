"""Every feature of Tang et al. at once: a live bandit must choose as the simulator does."""

import pytest
from scipy import stats

import upcurve as uc
from tests.policies.test_rising_policies import Median, Ratio, Root
from upcurve import Delay, Floors, curves, estimators, worlds
from upcurve._simulation import delay_queue
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.player import Player
from upcurve._simulation.trial import Trials
from upcurve.policies import LUCB

STEPS = 400
FLOORS = Floors(each=0.02, arms={"c": 0.1}, best=(0.4, 0.2))
WORLD = worlds.Rising(
    [curves.Sigmoid(midpoint=6), curves.Hyperbolic(half_life=4, start=0.2), Root(length=300)],
    names=["a", "b", "c"],
    case_types=[
        worlds.CaseType("adult", [0.9, 0.6, 0.5], share=2),
        worlds.CaseType("child", [0.4, 0.6, 0.9]),
    ],
    experience=[0, 3, 1],
    bonus=[0, 0.1, -0.05],
    shared_experience={"a": {"b": 0.25, "c": 0.5}},
    tell_shapes=True,
)
DELAYS = {
    "fixed": Delay(9),
    "random": Delay(stats.geom(0.05), accuracy=0.6),
    "scheduled": Delay({0: 30, 60: 100}, accuracy=0.85),
}
ESTIMATORS = {
    "likelihood": estimators.MaximumLikelihood(),
    "unknown-midpoint": estimators.MAP(unknown=["midpoint"], candidates=8),
    "moments": estimators.Moments(),
    "discounted": estimators.Discounted(),
    "own-sums": Ratio(),
    "own": Median(),
}


def follow_the_simulator(policy, delay, reopened=lambda bandit: bandit, **store):
    experiment = Experiment(WORLD, {"policy": policy}, STEPS, 1, 7, FLOORS, delay, False)
    player = Player(experiment, Trials(experiment).setup(0), policy, 0, STEPS)
    kinds = [kind.name for kind in WORLD.case_types]
    bandit = uc.Bandit(
        WORLD._arms(),
        policy,
        horizon=STEPS,
        floors=FLOORS,
        case_types=kinds,
        shared_experience=WORLD.shared_experience,
        seed=7,
        **store,
    )
    waiting = {}
    for step in range(STEPS):
        player.play(1)
        arm, kind, waiting[step] = player.track.trace[step]
        decision = bandit.decide(id=str(step), case_type=kinds[int(kind)])
        assert decision.arm == WORLD.names[int(arm)], f"at step {step}"
        pending = player.queue.pending[: player.queue.waiting[0]]
        estimates = dict(pending[:, [delay_queue._STEP, delay_queue._ESTIMATE]].tolist())
        if delay.accuracy is not None and step in estimates:
            bandit.observe(decision.id, estimates[step], provisional=True)
        for arrived in waiting.keys() - estimates.keys():
            bandit.observe(str(arrived), waiting.pop(arrived))
        if step % 90 == 89:
            bandit = reopened(bandit)
    with bandit:
        summary = bandit.summary()
    assert summary["pending"].sum() == player.track.pending[-1] > 0
    assert summary["experience"].tolist() == player.run.tally.experience.tolist()
    assert summary["floor"].tolist() == [0.02, 0.02, 0.1]
    assert (summary["share"] > summary["floor"]).all()


# An estimator sees only what arrives, and random delays bring every kind of arrival.
@pytest.mark.parametrize(
    ("estimator", "delay"),
    [*((it, "random") for it in ESTIMATORS), ("likelihood", "fixed"), ("likelihood", "scheduled")],
)
def test_in_memory(estimator, delay):
    follow_the_simulator(LUCB(ESTIMATORS[estimator], warm_up=2), DELAYS[delay])


@pytest.mark.slow
@pytest.mark.parametrize("estimator", ["unknown-midpoint", "own"])
def test_in_a_store_that_is_reopened(estimator, tmp_path):
    def reopened(bandit):
        bandit.close()
        return uc.Bandit.open(tmp_path / "cases.db")

    policy = LUCB(ESTIMATORS[estimator], warm_up=2)
    follow_the_simulator(policy, DELAYS["random"], reopened, store=tmp_path / "cases.db")


def test_segments_keep_their_own_experience_and_floors():
    arms = [uc.Arm(name, curves.Hyperbolic(half_life=1), experience=5) for name in "ab"]
    bandit = uc.Bandit(arms, LUCB(), floors=Floors(each=0.2), seed=1)
    for segment, winner, cases in [("east", "a", 30), ("west", "b", 40)]:
        for arm in "ab" * cases:
            bandit.record(arm, arm == winner, segment=segment)
    assert bandit.probabilities(segment="east").tolist() == pytest.approx([0.8, 0.2])
    assert bandit.probabilities(segment="west").tolist() == pytest.approx([0.2, 0.8])
    assert bandit.summary(segment="east")["experience"].tolist() == [35, 35]
    assert bandit.summary(segment="west")["experience"].tolist() == [45, 45]
