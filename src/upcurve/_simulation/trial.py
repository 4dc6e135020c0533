"""Running trials: every policy against the same luck."""

import dataclasses
import threading

import numpy as np

from upcurve._arrays import Floats
from upcurve._engine.stream import key_for
from upcurve._fairness import Caps, Floors
from upcurve._simulation.case_setup import withheld_from
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.oracles import Oracle
from upcurve._simulation.oracles.played import Clairvoyant
from upcurve._simulation.player import Player, Report, check_fit, luck_of
from upcurve._simulation.records import Run, Trial
from upcurve._simulation.segments import Part, added_up, parts_of
from upcurve._simulation.trial_setup import TrialSetup, set_up
from upcurve.worlds import Segments, World
from upcurve.worlds._cases import CaseWorld

# A gap this small, relative to the totals, is rounding.
_ROUNDING = 1e-12


class Trials:
    """Runs an experiment's trials, in any order and on any thread."""

    def __init__(self, experiment: Experiment, report: Report = lambda _: None) -> None:
        self.experiment = experiment
        self.report = report
        self._latest: TrialSetup | None = None
        self._split: tuple[World, list[Part], list[Trials]] | None = None
        # Each thread's players from its last trial, by the policy's label.
        self._players = threading.local()

    def setup(self, trial: int) -> TrialSetup:
        return self._setup(self._world(trial))

    def _world(self, trial: int) -> World:
        world = self.experiment.world
        if type(world).draw is World.draw:
            return world
        return world.draw(np.random.default_rng(key_for(self.experiment.seed, "world", trial)))

    def _segments(self, world: Segments) -> tuple[list[Part], list["Trials"]]:
        split = self._split
        if split is None or split[0] is not world:
            parts = parts_of(self.experiment, world)
            split = self._split = world, parts, [Trials(own, self.report) for own, _ in parts]
        return split[1:]

    def _setup(self, world: World) -> TrialSetup:
        setup = self._latest
        if setup is None or setup.world is not world:
            setup = self._latest = set_up(self.experiment, world, lambda: self.report(0))
        return setup

    def prepare(self) -> None:
        """Check and compile every policy before any of them runs."""
        world = self._world(0)
        if isinstance(world, Segments):
            for segment in self._segments(world)[1]:
                segment.prepare()
            return
        setup = self._setup(world)
        for policy in self.experiment.policies.values():
            check_fit(policy, setup)
        for policy in self.experiment.policies.values():
            Player(self.experiment, setup, policy, 0)

    def run(self, trial: int) -> Trial:
        world = self._world(trial)
        if isinstance(world, Segments):
            parts, segments = self._segments(world)
            return added_up(parts, [segment.run(trial) for segment in segments])
        setup = self._setup(world)
        oracle = self._oracle(setup, trial)
        runs = [self._run(setup, oracle, label, trial) for label in self.experiment.policies]
        names = tuple(arm.name for arm in setup.setting.arms)
        return Trial(names, setup.floors, np.array(setup.setting.caps), oracle, setup.unit, runs)

    def _oracle(self, setup: TrialSetup, trial: int) -> Oracle:
        if not isinstance(setup.oracle, str):
            return setup.oracle(luck_of(self.experiment, trial))
        prompt = dataclasses.replace(self.experiment, delay=None)
        totals = unlimited = self._oracle_totals(prompt, setup, trial)
        if prompt.limits:
            free = dataclasses.replace(prompt, floors=Floors(), caps=Caps())
            setting = dataclasses.replace(setup.setting, caps=())
            unbound = dataclasses.replace(
                setup, floors=0 * setup.floors, setting=setting, adapted=None
            )
            unlimited = np.maximum(self._oracle_totals(free, unbound, trial), totals)
        return Oracle(setup.oracle, totals, unlimited)

    def _oracle_totals(self, experiment: Experiment, setup: TrialSetup, trial: int) -> Floats:
        player = Player(experiment, setup, Clairvoyant(), trial)
        player.finish(lambda _: self.report(0))
        return experiment.sign * player.track.totals

    def _run(self, setup: TrialSetup, oracle: Oracle, label: str, trial: int) -> Run:
        policy, players = self.experiment.policies[label], vars(self._players)
        player = players.pop(label, None)
        if player is None or not player.restart(setup, trial):
            player = Player(self.experiment, setup, policy, trial)
        player.finish(self.report)
        if player.can_restart:
            players[label] = player
        regret = player.track.totals.copy()
        if not setup.sums_regret:
            regret = oracle.totals - self.experiment.sign * regret
            regret[np.abs(regret) <= _ROUNDING * np.abs(oracle.totals)] = 0
        used_shapes = policy._uses_shapes(setup.setting.arms)
        withheld = withheld_from(policy, setup.world) if isinstance(setup.world, CaseWorld) else ""
        pending, pulls = player.track.pending.copy(), player.pulls.copy()
        return Run(regret, pending, pulls, player.seconds, used_shapes, withheld)
