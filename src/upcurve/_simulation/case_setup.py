"""A world of cases, made ready for its loop. Each policy is told as much as it can use."""

import dataclasses
import threading
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.hooks import Interpreted
from upcurve._engine.pool import new_segment
from upcurve._engine.protocol import PolicyRun
from upcurve._engine.stream import key_for, new_position
from upcurve._errors import InputError
from upcurve._model.traits import traits_of
from upcurve._simulation.case_loop import STAYING, CaseTrialInputs, Pool
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.oracles.played import Clairvoyant
from upcurve.policies import Policy, Setting
from upcurve.policies._runtime import decision_key
from upcurve.worlds._cases import CaseArrays, CaseWorld


class Told(NamedTuple):
    features: bool
    segments: bool
    arm_features: bool


def told_to(policy: Policy, world: CaseWorld) -> Told:
    return Told(
        features=bool(world._feature_kinds()) and "features" in policy.supports,
        segments=world._segment_horizon() is not None and "pool_segments" in policy.supports,
        arm_features=world._arm_features(1) is not None and "arm_features" in policy.supports,
    )


def withheld_from(policy: Policy, world: CaseWorld) -> str:
    """What the world has and the policy cannot use, in words."""
    told = told_to(policy, world)
    features = bool(world._feature_kinds()) and not told.features
    features |= world._arm_features(1) is not None and not told.arm_features
    segments = world._segment_horizon() is not None and not told.segments
    return " or ".join(["the features"] * features + ["who each customer is"] * segments)


def check_experiment(experiment: Experiment, world: CaseWorld) -> None:
    name = type(world).__name__
    if experiment.oracle is not None:
        raise InputError(f"{name} has an oracle of its own; leave out oracle={experiment.oracle!r}")
    if world._lower_is_better and not experiment.lower_is_better:
        raise InputError(f"{name} gives durations, so it needs lower_is_better=True")
    if world._lower_is_better is False and experiment.lower_is_better:
        raise InputError(f"in {name} an outcome of 1 is a success, so lower cannot be better")


class CaseTrials:
    """Settings and inputs for the trials of one world."""

    def __init__(self, experiment: Experiment, world: CaseWorld, setting: Setting) -> None:
        self._experiment, self._world, self._setting = experiment, world, setting
        self._latest, self._traits = threading.local(), world._arm_features(len(setting.arms))
        if self._traits is not None:
            self._traits = traits_of(self._traits, ("number",) * self._traits.shape[1], ())

    def setting_for(self, policy: Policy) -> Setting:
        setting, told = self._setting, told_to(policy, self._world)
        if told.features:
            kinds = tuple(self._world._feature_kinds().values())
            setting = dataclasses.replace(setting, features=len(kinds), feature_kinds=kinds)
        if told.arm_features:
            setting = dataclasses.replace(setting, arm_features=self._traits)
        if told.segments:
            horizon = self._world._segment_horizon()
            setting = dataclasses.replace(setting, horizon=horizon, pooled=True)
        return setting

    def inputs(self, luck: int, trial: int, policy: Policy, run: PolicyRun) -> CaseTrialInputs:
        cases, told = self._drawn(luck), told_to(policy, self._world)
        segments, arms = cases.practice.shape
        is_oracle = isinstance(policy, Clairvoyant)
        width = arms if is_oracle else cases.features.shape[1] * told.features
        return CaseTrialInputs(
            cases=cases._replace(practice=cases.practice.copy()),
            outcome_key=key_for(luck, "outcomes"),
            position=new_position(),
            eligible=np.ones(arms, bool),
            context=np.zeros((1 if width else arms, width)),
            is_oracle=is_oracle,
            sign=self._experiment.sign,
            pool=self._pool(policy, run, trial, segments * told.segments),
            load=np.zeros(arms, np.int64),
            pulls=np.zeros(arms, np.int64),
            decisions=np.zeros(1, np.int64),
            segment_of=np.zeros(len(cases.row), np.int64),
            left_after=np.full(segments, STAYING, np.int64),
            matched=np.full(len(cases.row) * cases.shifts.are_matched, -1),
        )

    def _drawn(self, luck: int) -> CaseArrays:
        """A trial's policies run on one thread, and share one draw of its turns."""
        latest = self._latest
        if getattr(latest, "luck", None) != luck:
            turns = self._world._turns(np.random.default_rng(luck), self._experiment.horizon)
            latest.cases, latest.luck = turns.as_arrays(self._world._drawn_family()), luck
        cases: CaseArrays = latest.cases
        return cases

    def _pool(self, policy: Policy, run: PolicyRun, trial: int, segments: int) -> Pool:
        own = _own_of(policy, run) if segments else np.empty(0)
        # In the first trial a segment draws as it would in a live bandit with the same seed.
        seed = key_for(self._experiment.seed, trial) if trial else self._experiment.seed
        keys = np.array([decision_key(seed, (name,)) for name in range(segments)], np.int64)
        rows = np.tile(new_segment(run.tally, own), (segments, 1))
        return Pool(rows, keys, own, np.zeros(1, np.int64))


def _own_of(policy: Policy, run: PolicyRun) -> Floats:
    state = run.state.state if isinstance(run.state, Interpreted) else run.state
    own = getattr(state, "own", None)
    if not (isinstance(own, np.ndarray) and own.ndim == 1 and own.dtype == float):
        raise InputError(
            f"{type(policy).__name__} pools segments, so its state needs a field `own`: a flat "
            "array of floats"
        )
    return own
