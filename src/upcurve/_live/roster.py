"""The arms of a bandit at one moment. Arms keep their positions, retired or not."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from upcurve._arms import Arm, position_of, positions, sharing_matrix
from upcurve._arrays import Booleans
from upcurve._descriptions import brief
from upcurve._errors import InputError
from upcurve._fairness import Floors
from upcurve._limits import MAX_ARMS
from upcurve._live.spec import Spec
from upcurve.policies import Setting
from upcurve.policies._runtime import check_setting, reach_of


class Roster:
    """Immutable, and checked against the floors and the policy when it is made."""

    def __init__(
        self, spec: Spec, arms: tuple[Arm, ...], retired: frozenset[int] = frozenset()
    ) -> None:
        self.spec, self.arms, self.retired = spec, arms, retired
        self.names = [arm.name for arm in arms]
        self.positions = positions(self.names, "arm")
        self.active = np.array([arm not in retired for arm in range(len(arms))])
        self.active_count = len(arms) - len(retired)
        self.floors = (spec.floors or Floors())._by_arm(self.names, sorted(retired))
        self.rank_floors = spec.floors.best if spec.floors else ()
        self.sharing = sharing_matrix(spec.shared_experience, self.names)
        self.no_context = np.empty((len(arms), 0))
        check_setting(spec.policy, self.setting(features=0, capacity=0))

    def setting(self, features: int, capacity: int) -> Setting:
        return Setting(
            arms=self.arms,
            horizon=self.spec.horizon,
            sign=-1.0 if self.spec.lower_is_better else 1.0,
            case_types=max(len(self.spec.case_types), 1),
            features=features,
            capacity=capacity,
            reach=reach_of(self.arms, self.sharing, capacity),
        )

    def position(self, name: Any) -> int:
        return position_of(name, self.positions)

    def eligible(self, names: Any) -> Booleans:
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise InputError(f"eligible must be a list of arms' names, not {brief(names)}")
        eligible = np.zeros(len(self.arms), bool)
        eligible[[self.position(name) for name in names]] = True
        for arm in self.retired:
            if eligible[arm]:
                raise InputError(f"arm {brief(self.names[arm])} is retired and cannot be eligible")
        if not eligible.any():
            raise InputError("eligible is empty; name at least one arm")
        return eligible

    def adding(self, arm: Arm) -> "Roster":
        """With one more arm, or with a retired one back."""
        position = self.positions.get(arm.name)
        if position is None:
            if len(self.arms) == MAX_ARMS:
                raise InputError(f"the bandit has {MAX_ARMS:,} arms, which is the limit")
            return Roster(self.spec, (*self.arms, arm), self.retired)
        if position not in self.retired:
            raise InputError(f"duplicate arm name {brief(arm.name)}; each needs its own")
        if arm not in (self.arms[position], Arm(arm.name)):
            raise InputError(
                f"arm {brief(arm.name)} was retired as {self.arms[position]!r}; "
                "give its name alone to bring it back"
            )
        return Roster(self.spec, self.arms, self.retired - {position})

    def retiring(self, name: Any) -> "Roster":
        retired = self.retired | {self.position(name)}
        if len(retired) == len(self.arms):
            raise InputError(f"arm {brief(name)} is the last one in use; add another first")
        return Roster(self.spec, self.arms, retired)
