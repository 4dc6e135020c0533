"""One trial's world, made ready for the loop that runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from upcurve._arms import Arm
from upcurve._arrays import Floats, Integers
from upcurve._engine.families import outcome_range
from upcurve._engine.protocol import PolicyRun
from upcurve._engine.stream import key_for, new_position
from upcurve._errors import InputError
from upcurve._simulation import oracles
from upcurve._simulation.arm_loop import ArmTrialInputs, run_arms
from upcurve._simulation.case_loop import run_cases
from upcurve._simulation.case_setup import CaseTrials, check_experiment
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.people_loop import PeopleArrays, PeopleTrialInputs, Person, run_people
from upcurve.policies import Policy, Setting
from upcurve.policies._runtime import reach_of
from upcurve.worlds import Reneging, World
from upcurve.worlds._base import ArmWorld
from upcurve.worlds._cases import CaseWorld


@dataclass(frozen=True)
class TrialSetup:
    """All that the trials of one world have in common."""

    world: World
    setting: Setting
    floors: Floats
    sharing: Floats
    outcome_range: tuple[float, float]
    tells_thresholds: bool
    loop: Callable[..., int]
    inputs: Callable[[int, int, Policy, PolicyRun], Any]
    """A trial's inputs, from the key of its luck and its number, for one running policy."""
    oracle: Callable[[int], oracles.Oracle] | str
    """A trial's oracle, from the same key; or the name of one that is played as a policy is."""
    unit: str = "decisions"
    """What the horizon counts."""
    adapted: Callable[[Policy], Setting] | None = None
    """A policy's own setting, where that depends on what it can use."""
    rekeyed: Callable[[Any, int], Any] | None = None
    """Turns one trial's inputs into those of another's luck, where only keys differ."""

    @property
    def sums_regret(self) -> bool:
        """Whether the loop sums regret itself, rather than expected outcomes."""
        return self.loop is run_people

    def setting_for(self, policy: Policy) -> Setting:
        return self.adapted(policy) if self.adapted else self.setting


def set_up(experiment: Experiment, world: World, pause: Callable[[], None]) -> TrialSetup:
    if isinstance(world, Reneging):
        return _people_setup(experiment, world)
    if isinstance(world, ArmWorld):
        return _arm_setup(experiment, world, pause)
    if isinstance(world, CaseWorld):
        return _case_setup(experiment, world)
    raise InputError(f"{type(experiment.world).__name__}.draw must return a built-in world")


def _setting_caps(caps: Floats) -> tuple[float, ...]:
    return tuple(caps.tolist()) if caps.min() < 1 else ()


def _arm_setup(experiment: Experiment, world: ArmWorld, pause: Callable[[], None]) -> TrialSetup:
    arms, sharing, sign = world._arms(), world._sharing(), experiment.sign
    names = [arm.name for arm in arms]
    floors = experiment.floors._by_arm(names)
    caps = experiment.caps._by_arm(names, floors=experiment.floors)
    reach = reach_of(arms, sharing, experiment.horizon)
    arrays = world._as_arrays(reach)
    bonus = np.array([arm.bonus for arm in arms], float)
    problem = oracles.Problem(
        curves=arrays.curves,
        case_shares=arrays.case_shares,
        experience=np.array([arm.experience for arm in arms], float),
        bonus=bonus,
        sharing=sharing,
        sign=sign,
        floors=floors,
        rank_floors=tuple(experiment.floors.best),
        caps=caps,
        checkpoints=experiment.checkpoints,
        pause=pause,
    )

    oracle = oracles.solve(problem, experiment.oracle)

    def inputs(luck: int, *_: object) -> ArmTrialInputs:
        keys, eligible = np.empty(len(arms), np.int64), np.ones(len(arms), bool)
        context = np.empty((len(arms), 0))
        blank = ArmTrialInputs(arrays, sign * bonus, keys, 0, new_position(), eligible, context)
        return _rekeyed(blank, luck)

    is_typed = len(arrays.case_shares) > 1

    setting = Setting(
        arms=arms,
        horizon=experiment.horizon,
        sign=sign,
        case_types=len(arrays.case_shares),
        capacity=experiment.horizon,
        reach=reach,
        caps=_setting_caps(caps),
    )
    return TrialSetup(
        world=world,
        setting=setting,
        floors=floors,
        sharing=sharing,
        outcome_range=world._outcome_range(),
        tells_thresholds=False,
        loop=run_arms,
        inputs=inputs,
        oracle=lambda luck: oracle(int(_keys(luck, 1)[0]) if is_typed else 0),
        rekeyed=_rekeyed,
    )


def _keys(luck: int, count: int) -> Integers:
    return (np.random.PCG64(luck).random_raw(count) >> np.uint64(1)).view(np.int64)


def _rekeyed(inputs: ArmTrialInputs, luck: int) -> ArmTrialInputs:
    keys = _keys(luck, len(inputs.arm_keys) + 1)
    inputs.arm_keys[:] = keys[1:]
    return inputs._replace(case_type_key=int(keys[0]))


def _case_setup(experiment: Experiment, world: CaseWorld) -> TrialSetup:
    check_experiment(experiment, world)
    arms, sharing = world._arms(experiment.horizon), np.empty((0, 0))
    world._check_size(experiment.horizon, len(arms))
    names = [arm.name for arm in arms]
    setting = Setting(
        arms=arms,
        horizon=experiment.horizon,
        sign=experiment.sign,
        capacity=experiment.horizon,
        reach=reach_of(arms, sharing, experiment.horizon),
        caps=_setting_caps(experiment.caps._by_arm(names, floors=experiment.floors)),
    )
    trials = CaseTrials(experiment, world, setting)
    return TrialSetup(
        world=world,
        setting=setting,
        floors=experiment.floors._by_arm(names),
        sharing=sharing,
        outcome_range=outcome_range(world._family()),
        tells_thresholds=False,
        loop=run_cases,
        inputs=trials.inputs,
        oracle=world._oracle + (f", within the {experiment.limits}" if experiment.limits else ""),
        unit=world._unit,
        adapted=trials.setting_for,
    )


def _people_setup(experiment: Experiment, world: Reneging) -> TrialSetup:
    if experiment.lower_is_better:
        raise InputError("in Reneging people leave after a low outcome, so lower cannot be better")
    if experiment.oracle == "dynamic":
        raise InputError('Reneging has an oracle of its own; leave out oracle="dynamic"')
    count, features = world.arms, len(world.mean_weights)
    population = PeopleArrays(
        mean_weights=np.array(world.mean_weights, float),
        variance_weights=np.array(world.variance_weights, float),
        base_variance=world.base_variance,
        lowest=world.thresholds[0],
        highest=world.thresholds[1],
        told=world.tell_thresholds,
        counts_total=world.objective == "total",
        profiles=world.profiles or 0,
        feature_scale=world.feature_scale,
        feature_shift=world.feature_shift,
        outcome_scale=world.outcome_scale,
        outcome_shift=world.outcome_shift,
    )

    def inputs(key: int, *_: object) -> PeopleTrialInputs:
        return PeopleTrialInputs(
            population=population,
            person_key=key_for(key, "people"),
            profile_key=key_for(key, "profiles"),
            outcome_key=key_for(key, "outcomes"),
            position=new_position(),
            eligible=np.ones(count, bool),
            context=np.zeros((count, features)),
            person=Person(*np.zeros((2, 1)), *np.zeros((6, count))),
            tied=np.zeros(count + 1, np.int64),
        )

    arms = tuple(map(Arm, range(count)))
    caps = _setting_caps(experiment.caps._by_arm(range(count), floors=experiment.floors))
    best = "fair allocation" if experiment.floors else "arm"
    if caps:
        best = f"arms in turn, within the {experiment.limits}"
    hidden = "" if world.tell_thresholds else ", not told their threshold"
    unknown = np.full(len(experiment.checkpoints), np.nan)
    return TrialSetup(
        world=world,
        setting=Setting(arms=arms, horizon=experiment.horizon, features=features, caps=caps),
        floors=experiment.floors._by_arm(range(count)),
        sharing=np.empty((0, 0)),
        outcome_range=(-np.inf, np.inf),
        tells_thresholds=world.tell_thresholds,
        loop=run_people,
        inputs=inputs,
        oracle=lambda _: oracles.Oracle(f"each person's best {best}{hidden}", unknown, unknown),
        unit="people",
    )
