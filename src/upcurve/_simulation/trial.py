"""Running trials: every policy against the same luck, in chunks that Ctrl-C can come between."""

import dataclasses
import time
from collections.abc import Callable

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.cache import entry
from upcurve._descriptions import is_ours
from upcurve._engine.protocol import SERIAL
from upcurve._engine.stream import key_for
from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._simulation.cache_padding import padded
from upcurve._simulation.case_loop import CaseTrialInputs
from upcurve._simulation.case_setup import withheld_from
from upcurve._simulation.delay_queue import new_queue, with_room
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.oracles import Oracle
from upcurve._simulation.oracles.played import Clairvoyant
from upcurve._simulation.records import Run, Trial
from upcurve._simulation.segments import Part, added_up, parts_of
from upcurve._simulation.track import DONE, new_track
from upcurve._simulation.trial_setup import TrialSetup, set_up
from upcurve.policies import Policy
from upcurve.policies._runtime import decision_key, start_run, unusable_scores
from upcurve.worlds import Segments, World
from upcurve.worlds._cases import CaseWorld

_CHUNK_SECONDS = 0.05
_FIRST_CHUNK = 16
_GREATEST_GROWTH = 32
# A gap this small, relative to the totals, is rounding.
_ROUNDING = 1e-12

# Told how much of the horizon a chunk covered; raises to stop the run.
Report = Callable[[int], None]


class Player:
    """One policy, part of the way through one trial."""

    def __init__(
        self, experiment: Experiment, setup: TrialSetup, policy: Policy, trial: int, traced: int = 0
    ) -> None:
        _check_fit(policy, setup)
        luck = _luck(experiment, trial)
        self.policy = policy
        self.key = decision_key(experiment.seed, trial)
        setting = setup.setting_for(policy)
        self.run = start_run(policy, setting, setup.floors, experiment.floors.best, setup.sharing)
        self.inputs = setup.inputs(luck, trial, policy, self.run)
        self.queue = new_queue(experiment.delay, setting.features, key_for(luck, "delays"))
        self.track = new_track(experiment.checkpoints, traced)
        if is_ours(type(policy)):
            own = self.run, self.inputs, self.queue, self.track
            self.run, self.inputs, self.queue, self.track = padded(own)
        example = self.run, self.inputs, self.queue, self.track, self.key, 0
        self.loop = entry(setup.loop, *example, state=self.run.state, nogil=True)
        self.seconds = 0.0

    @property
    def pulls(self) -> Integers:
        """The run's own tally is that of one segment, where they are pooled."""
        return (self.inputs if isinstance(self.inputs, CaseTrialInputs) else self.run.tally).pulls

    @property
    def _steps_played(self) -> int:
        by_turns = isinstance(self.inputs, CaseTrialInputs)
        return int(self.track.counters[DONE] if by_turns else self.run.tally.clock[SERIAL])

    def play(self, steps: int) -> None:
        if self.queue.delayed:
            self.queue = with_room(self.queue)
        if not self.loop(self.run, self.inputs, self.queue, self.track, self.key, steps):
            raise unusable_scores(self.policy)

    def finish(self, report: Report) -> None:
        counters, steps = self.track.counters, _FIRST_CHUNK
        while (done := counters[DONE]) < self.track.checkpoints[-1]:
            before, started = self._steps_played, time.thread_time()
            self.play(steps)
            seconds = time.thread_time() - started
            self.seconds += seconds
            growth = min(_CHUNK_SECONDS / max(seconds, 1e-9), _GREATEST_GROWTH)
            steps = max(1, int((self._steps_played - before) * growth))
            report(int(counters[DONE] - done))


class Trials:
    """Runs an experiment's trials, in any order and on any thread."""

    def __init__(self, experiment: Experiment, report: Report = lambda _: None) -> None:
        self.experiment = experiment
        self.report = report
        self._latest: TrialSetup | None = None
        self._split: tuple[World, list[Part], list[Trials]] | None = None

    def setup(self, trial: int) -> TrialSetup:
        return self._setup(self._world(trial))

    def _world(self, trial: int) -> World:
        rng = np.random.default_rng(key_for(self.experiment.seed, "world", trial))
        return self.experiment.world.draw(rng)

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
            _check_fit(policy, setup)
        for policy in self.experiment.policies.values():
            Player(self.experiment, setup, policy, 0)

    def run(self, trial: int) -> Trial:
        world = self._world(trial)
        if isinstance(world, Segments):
            parts, segments = self._segments(world)
            return added_up(parts, [segment.run(trial) for segment in segments])
        setup, policies = self._setup(world), self.experiment.policies.values()
        oracle = self._oracle(setup, trial)
        runs = [self._run(setup, oracle, policy, trial) for policy in policies]
        names = tuple(arm.name for arm in setup.setting.arms)
        return Trial(names, setup.floors, np.array(setup.setting.caps), oracle, setup.unit, runs)

    def _oracle(self, setup: TrialSetup, trial: int) -> Oracle:
        if not isinstance(setup.oracle, str):
            return setup.oracle(_luck(self.experiment, trial))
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

    def _run(self, setup: TrialSetup, oracle: Oracle, policy: Policy, trial: int) -> Run:
        player = Player(self.experiment, setup, policy, trial)
        player.finish(self.report)
        regret = player.track.totals
        if not setup.sums_regret:
            regret = oracle.totals - self.experiment.sign * regret
            regret[np.abs(regret) <= _ROUNDING * np.abs(oracle.totals)] = 0
        used_shapes = policy._uses_shapes(setup.setting.arms)
        withheld = withheld_from(policy, setup.world) if isinstance(setup.world, CaseWorld) else ""
        pending = player.track.pending
        return Run(regret, pending, player.pulls, player.seconds, used_shapes, withheld)


def _luck(experiment: Experiment, trial: int) -> int:
    return key_for(experiment.seed, "luck", trial)


def _check_fit(policy: Policy, setup: TrialSetup) -> None:
    name, world = type(policy).__name__, type(setup.world).__name__
    (low, high), (least, most) = policy.outcome_range(), setup.outcome_range
    if least < low or most > high:
        raise InputError(
            f"{name} takes outcomes from {low:g} to {high:g}, but {world} gives them from "
            f"{least:g} to {most:g}; give the policy the world's family"
        )
    if policy._needs_context() and not setup.setting_for(policy).features:
        raise InputError(
            f"{name} needs contexts, and {world} has none that it can use; try worlds.Reneging"
        )
    if policy._needs_threshold() and not setup.tells_thresholds:
        raise InputError(f"{world} tells no thresholds, so {name} needs a threshold of its own")
    if setup.sums_regret and policy._keeps_history(setup.setting.arms):
        raise InputError(f"{name} keeps its history, and in {world} the rounds have no limit")
