"""A thread reuses its players, which must leave no trace of one trial in the next."""

import pytest

import upcurve as uc
from upcurve import curves, worlds
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.trial import Trials
from upcurve.policies import UCB, Foresight

RANGES = {"plateau": worlds.Between(0.5, 0.9), "half_life": worlds.Between(3, 40, "log")}
RAMPS = [curves.Ramp(0.9, length=30), curves.Flat(0.6)]
WORLDS = {
    "drawn": worlds.Drawn(curves.Exponential(), 4, RANGES),
    "drawn-and-told": worlds.Drawn(curves.Exponential(), 4, RANGES, tell_shapes=True),
    "other-arms": worlds.OneOf([worlds.Bernoulli([0.2, 0.6]), worlds.Bernoulli([0.7, 0.1, 0.4])]),
    "other-sharing": worlds.OneOf(
        [worlds.Rising(RAMPS, shared_experience={1: {0: gain}}) for gain in (0.1, 0.9)]
    ),
    "case-types": worlds.Rising(
        RAMPS, case_types=[worlds.CaseType("a"), worlds.CaseType("b", [0.3, 0.8])]
    ),
    "customers": worlds.Customers(),
}


@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_a_trial_is_the_same_alone_as_after_others(world):
    policies = {"ucb": UCB(), "foresight": Foresight()}
    experiment = Experiment(world, policies, 60, 5, 1, uc.Floors(), uc.Delay((0, 9)), False)

    def numbers(trial):
        return [(run.regret.tolist(), run.pulls.tolist()) for run in trial.runs]

    in_turn = list(map(Trials(experiment).run, range(5)))
    # The first trial comes after no other.
    alone = [Trials(experiment).run(trial) for trial in range(1, 5)]
    assert list(map(numbers, in_turn[1:])) == list(map(numbers, alone))
    assert numbers(alone[0]) != numbers(alone[1])


def test_the_oracle_is_the_same_however_many_arms_are_summed_at_once():
    """The best of 1,500 arms is the last, and its total is 0.9 · (0 + 0.1 + … + 0.9 + 190)."""
    world = worlds.Rising([curves.Ramp(0.5, length=10)] * 1499 + [curves.Ramp(0.9, length=10)])
    for floors, least in ((uc.Floors(), 0), (uc.Floors(arms={700: 0.5}), 100)):
        experiment = Experiment(world, {}, 200, 1, 1, floors, None, False)
        expected = 0.9 * (194.5 - least) + (0.5 * (least - 5.5) if least else 0)
        assert Trials(experiment).setup(0).oracle(1).totals[-1] == pytest.approx(expected)
