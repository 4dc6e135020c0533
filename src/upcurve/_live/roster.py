"""A bandit's arms and settings at one moment. Arms keep their positions, retired or not."""

import copy
import dataclasses
import math
import zlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, assert_never

import numpy as np

from upcurve._arms import Arm, position_of, positions, sharing_matrix
from upcurve._arrays import Booleans, Floats
from upcurve._descriptions import brief, is_ours
from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._limits import MAX_ARMS, MAX_MAGNITUDE
from upcurve._live.events import (
    EVERY,
    ArmAdded,
    ArmChanged,
    ArmRetired,
    BanditEvent,
    CasesErased,
    ColumnsNamed,
    Scope,
    SegmentName,
    SettingsChanged,
    Values,
    as_key,
)
from upcurve._live.features import Features, case_mix_of
from upcurve._live.spec import Spec
from upcurve.policies import Policy, Setting
from upcurve.policies._runtime import check_setting, reach_of, require

if TYPE_CHECKING:
    from upcurve._live.arguments import Question

# Extra draws from which a sampling policy's probabilities are estimated.
_LOGGED_DRAWS = 255
# Too few to tell who was erased, and enough that an erasure leaves most segments' state alone.
_BUCKETS = 4_096
_MOST_COLUMN_ORDERS = 16
_NO_ROW = np.empty(0)


def bucket_of(name: SegmentName) -> int:
    return _BUCKETS if name is None else zlib.crc32(as_key(name).encode()) % _BUCKETS


class Roster:
    """Immutable, and checked against the floors, the caps and the policy when it is made."""

    def __init__(self, spec: Spec) -> None:
        self.seq = 0
        # Counts the events after which all learned state must be rebuilt.
        self._edition = 0
        self._erasures: dict[int | None, int] = {}
        self._column_orders: dict[frozenset[str], tuple[str, ...]] = {}
        # Of a policy that only watches another's cases, for `beliefs`.
        self.shadow_family = ""
        self._describe(spec, spec.arms, np.ones(len(spec.arms), bool))

    def _describe(self, spec: Spec, arms: tuple[Arm, ...], active: Booleans) -> None:
        self.spec, self.arms, policy = spec, arms, spec.policy
        self.names = [arm.name for arm in arms]
        self.positions = positions(self.names, "arm")
        retired = np.flatnonzero(~active).tolist()
        self.floors = (spec.floors or Floors())._by_arm(self.names, retired)
        self.rank_floors = spec.floors.best if spec.floors else ()
        self.caps = (spec.caps or Caps())._by_arm(self.names, retired, spec.floors)
        self.sharing = sharing_matrix(spec.shared_experience, self.names)
        self._set_active(active)

        self.features = Features(spec.features, policy) if spec.features else None
        self.uses_features = bool(self.features) and "features" in policy.supports
        if self.features and policy._needs_context():
            require(policy, "features", "named features")
        # The length of a case's row; None where the first case sets it.
        self.width: int | None = 0
        if self.features and self.uses_features:
            self.width = self.features.width
        elif policy._needs_context() or case_mix_of(policy):
            self.width = None
        self.pooled = spec.pool_segments
        if self.pooled:
            require(policy, "pool_segments", "pool_segments")

        low, high = policy.outcome_range()
        self.lowest, self.highest = max(low, -MAX_MAGNITUDE), min(high, MAX_MAGNITUDE)
        sampling = policy._is_sampling()
        self.extra_draws = _LOGGED_DRAWS if sampling and spec.log_probabilities else 0
        self.knows_chances = spec.log_probabilities or not sampling
        self.is_built_in = is_ours(type(policy)) and policy._runner() is policy
        check_setting(policy, self.setting(None, self.width or 0, capacity=0))

    def _set_active(self, active: Booleans) -> None:
        self.active, self.active_count = active, int(np.count_nonzero(active))
        # The question of a decision with no arguments, once it has been checked.
        self.plain: Question | None = None

    def after(self, events: Sequence[BanditEvent]) -> "Roster":
        """Raises `InputError` if the events lead to settings that do not go together."""
        new = copy.copy(self)
        spec, added, active = self.spec, dict[int, Arm](), self.active.copy()
        count, is_described = len(active), True
        for event in events:
            new.seq = event.seq
            match event:
                case ArmRetired(position):
                    active[position] = False
                case ArmAdded(position, arm):
                    is_described = False
                    if position == count:
                        added[position], count = arm, count + 1
                        active = np.resize(active, 2 * count) if count > len(active) else active
                        new._edition += 1
                    active[:count][position] = True
                case ArmChanged(position, arm):
                    added[range(count)[position]], is_described = arm, False
                    new._edition += 1
                case SettingsChanged(settings):
                    spec, is_described = dataclasses.replace(spec, **settings), False
                    # Floors are laid over the scores, and leave no mark on a policy's state.
                    new._edition += bool(set(settings) - {"floors"})
                case ColumnsNamed(names):
                    new._column_orders = {frozenset(names): names} | new._column_orders
                case CasesErased(buckets):
                    if new._erasures is self._erasures:
                        new._erasures = dict(self._erasures)
                    for bucket in (*buckets, None):
                        new._erasures[bucket] = new._erasures.get(bucket, 0) + 1
                case _:
                    assert_never(event)
        active = active[:count]
        if is_described and self.caps[active].sum() >= 1:
            new._set_active(active)
        else:
            arms = (added.get(position) or self.arms[position] for position in range(count))
            new._describe(spec, tuple(arms), active)
        return new

    def shadowed_by(self, policy: Policy, family: str) -> "Roster":
        new = copy.copy(self)
        new.shadow_family = family
        new._describe(dataclasses.replace(self.spec, policy=policy), self.arms, self.active)
        return new

    def scope_of(self, name: SegmentName) -> Scope:
        """The cases from which the segment's policy learns."""
        return EVERY if self.pooled else name

    def erasures(self, scope: Scope) -> int:
        """How many erasures may have touched these cases."""
        if not self._erasures:
            return 0
        return self._erasures.get(None if scope is EVERY else bucket_of(scope), 0)

    def edition_of(self, scope: Scope) -> tuple[int, int]:
        """Learned state holds for as long as this stays the same."""
        return self._edition, self.erasures(scope)

    def setting(self, scope: Scope, width: int, capacity: int) -> Setting:
        return Setting(
            arms=self.arms,
            horizon=self.spec.horizon,
            sign=-1.0 if self.spec.lower_is_better else 1.0,
            case_types=max(len(self.spec.case_types), 1),
            features=width,
            feature_kinds=self.features.kinds if self.features and self.uses_features else (),
            capacity=capacity,
            reach=reach_of(self.arms, self.sharing, capacity),
            caps=tuple(self.caps.tolist()) if self.spec.caps else (),
            pooled=self.pooled,
            segment=not self.pooled and scope is not None,
            matures=self.spec.matures,
            default_outcome=self.spec.default_outcome,
        )

    def matured_by(self, now: float) -> float:
        """Cases up to this time have the default outcome, unless they have a final one."""
        matures, default = self.spec.matures, self.spec.default_outcome
        return -math.inf if matures is None or default is None else now - matures

    def row_of(self, values: Values) -> Floats:
        return self.features.row(values) if self.features and self.uses_features else _NO_ROW

    def column_order(
        self, names: tuple[str, ...]
    ) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
        """The order that these columns had before, or else the names if they are to be noted."""
        known = frozenset(names)
        if len(known) < len(names):
            return None, None
        if known in self._column_orders:
            return self._column_orders[known], None
        return None, names if len(self._column_orders) < _MOST_COLUMN_ORDERS else None

    def naming(self, columns: tuple[str, ...]) -> "Roster":
        return self.after([ColumnsNamed(columns)])

    def position(self, name: Any) -> int:
        return position_of(name, self.positions)

    def eligible(self, names: Any) -> Booleans:
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise InputError(f"eligible must be a list of arms' names, not {brief(names)}")
        eligible = np.zeros(len(self.arms), bool)
        eligible[[self.position(name) for name in names]] = True
        if self.active_count < len(self.arms):
            for arm in np.flatnonzero(eligible & ~self.active):
                raise InputError(f"arm {brief(self.names[arm])} is retired and cannot be eligible")
        if not eligible.any():
            raise InputError("eligible is empty; name at least one arm")
        return eligible

    def adding(self, arm: Arm) -> ArmAdded:
        """One more arm, or a retired one back."""
        position = self.positions.get(arm.name)
        if position is None:
            if len(self.arms) >= MAX_ARMS:
                raise InputError(f"the bandit has {MAX_ARMS:,} arms, which is the limit")
            return ArmAdded(len(self.arms), arm)
        if self.active[position]:
            raise InputError(f"duplicate arm name {brief(arm.name)}; each needs its own")
        if arm not in (self.arms[position], Arm(arm.name)):
            raise InputError(
                f"arm {brief(arm.name)} was retired as {self.arms[position]!r}; "
                "give its name alone to bring it back"
            )
        return ArmAdded(position, self.arms[position])

    def retiring(self, name: Any) -> ArmRetired | None:
        position = self.position(name)
        if not self.active[position]:
            return None
        if self.active_count == 1:
            raise InputError(f"arm {brief(name)} is the last one in use; add another first")
        return ArmRetired(position)
