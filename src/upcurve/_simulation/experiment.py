"""A simulation's arguments, checked."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from upcurve._arrays import Integers
from upcurve._descriptions import brief, checked
from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._limits import MAX_HORIZON, MAX_POLICIES, MAX_TRIALS
from upcurve._simulation.delay import Delay
from upcurve._simulation.oracles import Choice
from upcurve._simulation.track import checkpoints_for
from upcurve.policies import Policy
from upcurve.worlds import World

Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON)]
Trials = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
# A number alone is a delay's steps.
Lateness = Annotated[
    Delay | None,
    BeforeValidator(lambda given: {"steps": given} if isinstance(given, int | float) else given),
]


@dataclass(frozen=True)
class Experiment:
    world: World
    policies: dict[str, Policy]
    horizon: int
    trials: int
    seed: int
    floors: Floors
    delay: Delay | None
    lower_is_better: bool
    oracle: Choice | None = None
    marks: tuple[int, ...] | None = None
    """The checkpoints, where they are not the usual ones."""
    caps: Caps = field(default_factory=Caps)

    @property
    def sign(self) -> float:
        return -1.0 if self.lower_is_better else 1.0

    @property
    def limits(self) -> str:
        """What the oracle has to keep, in words; empty for nothing."""
        return " and ".join(["floors"] * bool(self.floors) + ["caps"] * bool(self.caps))

    @functools.cached_property
    def checkpoints(self) -> Integers:
        return (
            checkpoints_for(self.horizon) if self.marks is None else np.array(self.marks, np.int64)
        )


def labelled(policies: Any) -> dict[str, Policy]:
    """Policies by label. In a list each is known by its kind, or in full if that is shared."""
    if isinstance(policies, Policy | str):
        policies = [policies]
    if not isinstance(policies, Iterable):
        raise InputError(f"policies must be a list or a mapping of policies, not {brief(policies)}")
    if isinstance(policies, Mapping):
        found = dict(checked(policies, Mapping[str, Policy], "policies"))
    else:
        listed = checked(list(policies), tuple[Policy, ...], "policies")
        kinds = [type(policy).__name__ for policy in listed]
        found = {}
        for kind, policy in zip(kinds, listed, strict=True):
            label = kind if kinds.count(kind) == 1 else repr(policy)
            if label in found:
                raise InputError(f"duplicate policy {label}; to run it twice, give each a label")
            found[label] = policy
    if not 1 <= len(found) <= MAX_POLICIES:
        raise InputError(f"there are {len(found) or 'no'} policies; give 1 to {MAX_POLICIES}")
    return found
