"""One policy in one trial at a time, played in chunks that Ctrl-C can come between."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from upcurve._arrays import Integers, arrays_in
from upcurve._compile.cache import entry
from upcurve._compile.hooks import Interpreted
from upcurve._descriptions import is_ours
from upcurve._engine.protocol import NO_ARM, SERIAL
from upcurve._engine.stream import key_for
from upcurve._errors import InputError
from upcurve._simulation.cache_padding import padded
from upcurve._simulation.case_loop import CaseTrialInputs
from upcurve._simulation.delay_queue import new_queue, with_room
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.shift_matching import match_shift
from upcurve._simulation.track import DONE, new_track
from upcurve._simulation.trial_setup import TrialSetup
from upcurve.policies import Policy
from upcurve.policies._runtime import decision_key, refitter_of, start_run, unusable_scores

_CHUNK_SECONDS = 0.05
_FIRST_CHUNK = 16
_GREATEST_GROWTH = 32
# A larger state is not worth keeping twice: its trials take far longer than starting it does.
_RESTARTABLE_BYTES = 4_000_000

# Told how much of the horizon a chunk covered; raises to stop the run.
Report = Callable[[int], None]


class Player:
    """Starting a policy is Python, which holds the GIL. Restarting one only copies memory."""

    inputs: Any

    def __init__(
        self, experiment: Experiment, setup: TrialSetup, policy: Policy, trial: int, traced: int = 0
    ) -> None:
        check_fit(policy, setup)
        self.policy, self._experiment, self._setup = policy, experiment, setup
        setting = setup.setting_for(policy)
        if (delay := experiment.delay) is not None:
            setting = replace(setting, matures=delay.matures, default_outcome=delay.default_outcome)
        self._refit = refitter_of(policy, setting)
        self.run = start_run(policy, setting, setup.floors, experiment.floors.best, setup.sharing)
        self.queue = new_queue(experiment.delay, setting.features, 0)
        self.track = new_track(experiment.checkpoints, traced)
        self._is_ours = is_ours(type(policy)) and not isinstance(self.run.state, Interpreted)
        if self._is_ours:
            self.run, self.queue, self.track = padded((self.run, self.queue, self.track))
        state, tally, _, work = self._first_run = self.run
        written = list(arrays_in((state, tally, work, self.queue.waiting, self.track[1:])))
        size = sum(array.nbytes for array in written)
        self.can_restart = self._is_ours and size <= _RESTARTABLE_BYTES
        self._at_start = [(it, it.copy()) for it in written if self.can_restart and it.size]
        self._first_chunk = _FIRST_CHUNK
        self._bind(setup, trial)
        self._begin(trial)

    def restart(self, setup: TrialSetup, trial: int) -> bool:
        """Stand at the start of another trial; False if that takes a new player."""
        is_same = setup is self._setup
        if not (self.can_restart and (is_same or self._suits(setup))):
            return False
        for array, values in self._at_start:
            array[...] = values
        self.run = self._first_run
        if is_same and setup.rekeyed:
            self.inputs = setup.rekeyed(self.inputs, luck_of(self._experiment, trial))
        else:
            check_fit(self.policy, setup)
            self._bind(setup, trial)
        self._begin(trial)
        return True

    @property
    def pulls(self) -> Integers:
        """The run's own tally is that of one segment, where they are pooled."""
        return (self.inputs if isinstance(self.inputs, CaseTrialInputs) else self.run.tally).pulls

    def play(self, steps: int) -> None:
        if self.queue.delayed:
            self.queue = with_room(self.queue)
        while steps := self.loop(self.run, self.inputs, self.queue, self.track, self.key, steps):
            if steps == NO_ARM:
                raise unusable_scores(self.policy)
            if self._refit is not None:
                at = float(self._cases * self.queue.timed)
                self.run = self.run._replace(state=self._refit(self.run.state, at))
            matched, turn = getattr(self.inputs, "matched", ()), self._steps_played
            if len(matched) and matched[turn] < 0:
                match_shift(self.run, self.inputs, self.key, turn)

    def finish(self, report: Report) -> None:
        counters, steps = self.track.counters, self._first_chunk
        while (done := counters[DONE]) < self.track.checkpoints[-1]:
            before, started = self._steps_played, time.thread_time()
            self.play(steps)
            seconds = time.thread_time() - started
            self.seconds += seconds
            growth = min(_CHUNK_SECONDS / max(seconds, 1e-9), _GREATEST_GROWTH)
            steps = max(1, int((self._steps_played - before) * growth))
            report(int(counters[DONE] - done))
        # Each chunk has to win the GIL back, so a trial that is known to be short gets only one.
        self._first_chunk = self._steps_played if self.seconds < _CHUNK_SECONDS else _FIRST_CHUNK

    @property
    def _cases(self) -> int:
        by_turns = isinstance(self.inputs, CaseTrialInputs)
        return int(self.inputs.decisions[0] if by_turns else self.run.tally.clock[SERIAL])

    @property
    def _steps_played(self) -> int:
        by_turns = isinstance(self.inputs, CaseTrialInputs)
        return int(self.track.counters[DONE] if by_turns else self.run.tally.clock[SERIAL])

    def _suits(self, setup: TrialSetup) -> bool:
        """Whether the policy would start the same in this other world."""
        old = self._setup
        return (
            setup.setting_for(self.policy) == old.setting_for(self.policy)
            and np.array_equal(setup.floors, old.floors)
            and np.array_equal(setup.sharing, old.sharing)
        )

    def _bind(self, setup: TrialSetup, trial: int) -> None:
        inputs = setup.inputs(luck_of(self._experiment, trial), trial, self.policy, self.run)
        self._setup, self.inputs = setup, padded(inputs) if self._is_ours else inputs
        example = self.run, self.inputs, self.queue, self.track, 0, 0
        self.loop = entry(setup.loop, *example, state=self.run.state, nogil=True)

    def _begin(self, trial: int) -> None:
        self.key, self.seconds = decision_key(self._experiment.seed, trial), 0.0
        if self.queue.delayed:
            key = key_for(luck_of(self._experiment, trial), "delays")
            self.queue = self.queue._replace(key=key)


def luck_of(experiment: Experiment, trial: int) -> int:
    return key_for(experiment.seed, "luck", trial)


def check_fit(policy: Policy, setup: TrialSetup) -> None:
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
