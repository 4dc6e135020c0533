"""A bandit's arms and settings at one moment. Arms keep their positions, retired or not."""

import copy
import dataclasses
import functools
import math
import zlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from upcurve._arms import Arm, position_of, positions, sharing_matrix
from upcurve._arrays import Booleans, Floats
from upcurve._descriptions import brief, is_ours
from upcurve._errors import InputError, option
from upcurve._fairness import Caps, Floors
from upcurve._limits import MAX_ARMS, MAX_MAGNITUDE
from upcurve._live.features import Features
from upcurve._live.ledger.events import EVERY, BanditChanged, Scope, SegmentName, Values, as_key
from upcurve._live.spec import Spec
from upcurve._model.traits import traits_of
from upcurve.policies import Policy, Setting
from upcurve.policies._runtime import check_setting, decision_key, reach_of, require

if TYPE_CHECKING:
    from upcurve._live.arguments import Question

# Extra draws from which a sampling policy's probabilities are estimated.
_LOGGED_DRAWS = 255
# Too few to tell who was erased, and enough that an erasure leaves most segments' state alone.
_BUCKETS = 4_096
_MOST_COLUMN_ORDERS = 16
NO_ROW = np.empty(0)
# Up to this many events are quick to learn again exactly as they came, with every fit.
LONG = 2_000


def bucket_of(name: SegmentName) -> int:
    return _BUCKETS if name is None else zlib.crc32(as_key(name).encode()) % _BUCKETS


class Roster:
    """Immutable, and checked against the floors, the caps and the policy when it is made."""

    def __init__(self, spec: Spec) -> None:
        self.events: tuple[BanditChanged, ...] = ()
        self.nameless_key = decision_key(spec.seed, 0)
        # Counts the events after which all learned state must be rebuilt.
        self._edition = 0
        self._fits_from, self._lengths = 0.0, dict[str, int]()
        # By bucket: how many there have been, and the `fits_from` that the last one set.
        self._erasures: dict[int | None, tuple[int, float]] = {}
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

        self.features = Features(spec.features, self._lengths, policy) if spec.features else None
        self.uses_features = bool(self.features) and "features" in policy.supports
        if self.features and policy._needs_context():
            require(policy, "features", "named features")
        # The length of a case's row; None where the first case sets it.
        self.width: int | None = 0
        if self.features and self.uses_features:
            self.width = self.features.width
        elif policy._needs_context() and not spec.arm_features:
            self.width = None
        self.has_vectors = bool(self.features and self.features.vectors)
        self._describe_arms()
        self.pooled = spec.pool_segments
        if self.pooled:
            require(policy, "pool_segments", "pool_segments")

        low, high = policy.outcome_range()
        self.lowest, self.highest = max(low, -MAX_MAGNITUDE), min(high, MAX_MAGNITUDE)
        sampling = policy._is_sampling()
        self.extra_draws = _LOGGED_DRAWS if sampling and spec.log_probabilities else 0
        self.knows_chances = spec.log_probabilities or not sampling
        self.is_built_in = is_ours(type(policy)) and policy._runner() is policy
        check_setting(policy, self._setting(None, self.width or 0, capacity=0))

    def _describe_arms(self) -> None:
        spec, kinds = self.spec, self.spec.arm_features or {}
        self.uses_arm_features = bool(kinds) and "arm_features" in spec.policy.supports
        if kinds and spec.policy._needs_context():
            require(spec.policy, "arm_features", "arm_features")
        described, values = Features(kinds, {}, None), []
        for arm in self.arms:
            try:
                values.append(described.checked(arm.features))
                if described.vectors and (new := described.new_lengths(values[-1:])):
                    described = Features(kinds, {**described.lengths, **new}, None)
            except InputError as error:
                advice = "none; name them in arm_features" * (not kinds)
                raise InputError(f"arm {brief(arm.name)}: {error}{advice}", field="arm") from None
        self._traits = _Traits(described, values)

    @property
    def control(self) -> int | None:
        return None if self.spec.control is None else self.position(self.spec.control, "control")

    def _check_control(self) -> None:
        if (arm := self.control) is None:
            return
        if not self.spec.holdout:
            problem = f"is what a holdout gets; give {option('holdout')} too, or no control"
        elif not self.active[arm]:
            problem = "cannot be retired; choose another control first"
        elif self.caps[arm] < 1:
            problem = "gets every held-out case, so it cannot have a cap"
        else:
            return
        raise InputError(f"the control, {brief(self.names[arm])}, {problem}", field="control")

    def _set_active(self, active: Booleans) -> None:
        self.active, self.active_count = active, int(np.count_nonzero(active))
        self._check_control()
        # The question of a decision with no arguments, once it has been checked.
        self.plain: Question | None = None
        self._last_eligible: tuple[object, Booleans] = NO_ROW, active

    def after(self, events: Sequence[BanditChanged]) -> "Roster":
        """Raises `InputError` if the events lead to settings that do not go together."""
        new = copy.copy(self)
        new.events, new._erasures = (*self.events, *events), dict(self._erasures)
        spec, added, active = self.spec, dict[int, Arm](), self.active.copy()
        count, is_described = len(active), True
        for kind, detail, arm, seq, *_ in events:
            position = count if arm is None else arm
            # An event that is only planned has no number yet, and will come after all.
            at = seq or math.inf
            if_long = at if at > LONG else 0.0
            if kind == "arm_retired":
                active[position] = False
            elif kind == "arm_added":
                if position == count:
                    added[position], count = detail, count + 1
                    active = np.resize(active, 2 * count) if count > len(active) else active
                    new._outdate(at)
                active[:count][position], is_described = True, False
            elif kind == "arm_changed":
                added[range(count)[position]], is_described = detail, False
                new._outdate(if_long)
            elif kind == "settings_changed":
                spec, is_described = dataclasses.replace(spec, **detail), False
                # These are laid over the scores, and leave no mark on a policy's state.
                if set(detail) - {"floors", "holdout", "control"}:
                    new._outdate(if_long)
            elif kind == "vectors_sized":
                new._lengths, is_described = new._lengths | detail, False
                new._outdate(at)
            elif kind == "columns_named":
                new._column_orders = {frozenset(detail): detail} | new._column_orders
            else:
                for bucket in (*detail, None):
                    new._erasures[bucket] = new._erasures.get(bucket, (0,))[0] + 1, if_long
        active = active[:count]
        if is_described and self.caps[active].sum() >= 1:
            new._set_active(active)
        else:
            arms = (added.get(position) or self.arms[position] for position in range(count))
            new._describe(spec, tuple(arms), active)
        return new

    def _outdate(self, fits_from: float) -> None:
        self._edition, self._fits_from = self._edition + 1, max(self._fits_from, fits_from)

    def shadowed_by(self, policy: Policy, family: str, pooled: bool) -> "Roster":
        new, spec = copy.copy(self), dataclasses.replace(self.spec, policy=policy)
        new.shadow_family = family
        new._describe(dataclasses.replace(spec, pool_segments=pooled), self.arms, self.active)
        return new

    def scope_of(self, name: SegmentName) -> Scope:
        """The cases from which the segment's policy learns."""
        return EVERY if self.pooled else name

    def key_of(self, name: SegmentName) -> int:
        """Of the segment's draws. The unnamed one draws as a simulation's first trial does."""
        return self.nameless_key if name is None else decision_key(self.spec.seed, (name,))

    @property
    def has_own_features(self) -> bool:
        """Whether the policy keeps its cases' features, and so needs none with an outcome."""
        return self.spec.policy._keeps_features and is_ours(type(self.spec.policy))

    def erasures(self, scope: Scope) -> int:
        """How many erasures may have touched these cases."""
        return self._erased(scope)[0]

    def fits_from(self, scope: Scope) -> float:
        """The model starts afresh from one fit after this event, so earlier cases need none."""
        return max(self._fits_from, self._erased(scope)[1])

    def _erased(self, scope: Scope) -> tuple[int, float]:
        if not self._erasures:
            return 0, 0.0
        return self._erasures.get(None if scope is EVERY else bucket_of(scope), (0, 0.0))

    def edition_of(self, scope: Scope) -> tuple[int, int]:
        """Learned state holds for as long as this stays the same."""
        return self._edition, self.erasures(scope)

    def setting(self, scope: Scope, width: int, capacity: int) -> Setting:
        traits = self._traits.rows if self.uses_arm_features else None
        return dataclasses.replace(self._setting(scope, width, capacity), arm_features=traits)

    def _setting(self, scope: Scope, width: int, capacity: int) -> Setting:
        features = self.features if self.uses_features else None
        return Setting(
            arms=self.arms,
            horizon=self.spec.horizon,
            sign=-1.0 if self.spec.lower_is_better else 1.0,
            case_types=max(len(self.spec.case_types), 1),
            features=width,
            feature_kinds=features.entry_kinds if features else (),
            vectors=features.vectors if features else (),
            categories=features.categories if features else {},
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

    def row_of(self, values: Values, offset: bytes | None = None) -> Floats:
        """A case from format version 1 holds its case mix's offset, in place of the values."""
        if not (self.features and self.uses_features):
            return NO_ROW
        row = self.features.row(values)
        is_adjusted = offset and len(row) > len(self.features.entry_kinds)
        return np.append(row[:-1], np.frombuffer(offset or b"")) if is_adjusted else row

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
        return self.after([BanditChanged("columns_named", columns)])

    def position(self, name: Any, field: str = "arm") -> int:
        return position_of(name, self.positions, field=field)

    def eligible(self, names: Any) -> Booleans:
        # The rows of a table share one tuple.
        if (last := self._last_eligible)[0] is names:
            return last[1]
        if isinstance(names, str | bytes) or not isinstance(names, Iterable):
            raise _not_eligible(f"eligible must be a list of arms' names, not {brief(names)}")
        eligible = np.zeros(len(self.arms), bool)
        eligible[[self.position(name, "eligible") for name in names]] = True
        if self.active_count < len(self.arms):
            for arm in np.flatnonzero(eligible & ~self.active):
                raise _not_eligible(
                    f"arm {brief(self.names[arm])} is retired and cannot be eligible"
                )
        if not eligible.any():
            raise _not_eligible("eligible is empty; name at least one arm")
        if type(names) is tuple:
            self._last_eligible = names, eligible
        return eligible

    def adding(self, arm: Arm) -> BanditChanged:
        """One more arm, or a retired one back."""
        position = self.positions.get(arm.name)
        if position is None:
            if len(self.arms) >= MAX_ARMS:
                raise InputError(f"the bandit has {MAX_ARMS:,} arms, which is the limit")
            return BanditChanged("arm_added", arm, len(self.arms))
        if self.active[position]:
            fixed = ", and an arm's features cannot be changed" * bool(arm.features)
            raise InputError(
                f"duplicate arm name {brief(arm.name)}; each needs its own{fixed}", field="arm"
            )
        if arm not in (self.arms[position], Arm(arm.name)):
            raise InputError(
                f"arm {brief(arm.name)} was retired with other settings; "
                "give its name alone to bring it back",
                field="arm",
            )
        return BanditChanged("arm_added", self.arms[position], position)

    def retiring(self, name: Any) -> list[BanditChanged]:
        position = self.position(name)
        if self.active[position] and self.active_count == 1:
            raise InputError(f"arm {brief(name)} is the last one in use; add another first")
        return [BanditChanged("arm_retired", None, position)] if self.active[position] else []


@dataclasses.dataclass
class _Traits:
    described: Features
    values: list[Values]

    @functools.cached_property
    def rows(self) -> Floats:
        rows = np.array([self.described.row(each) for each in self.values])
        return traits_of(rows, self.described.entry_kinds, self.described.vectors)


def _not_eligible(message: str) -> InputError:
    return InputError(message, field="eligible")
