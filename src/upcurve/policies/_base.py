"""What every policy provides."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from upcurve._arms import Arm
from upcurve._arrays import Booleans, Floats, Integers
from upcurve._descriptions import Count, Description
from upcurve._engine.protocol import Ask, Bounds, Case, Rules, Tally
from upcurve._engine.samplers import Stream
from upcurve._engine.stream import key_for
from upcurve._model.labels import name_key
from upcurve.policies._contexts import feature_matrix

Feature = Literal[
    "arm_features",
    "bonus",
    "case_types",
    "context",
    "features",
    "lower_is_better",
    "person",
    "pool_segments",
    "threshold",
]


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What a policy knows before its first case."""

    arms: tuple[Arm, ...]
    horizon: int | None = None
    """The decisions expected; more may come."""
    sign: float = 1.0
    """1 where higher outcomes are better, −1 where lower ones are."""
    case_types: int = 1
    features: int = 0
    feature_kinds: tuple[Literal["number", "category"], ...] = ()
    """With named features, the kind of each entry of a case's row, in which NaN is a missing
    value. A category comes as a whole number that stands for its label, of any size below 2⁵³."""
    vectors: tuple[range, ...] = ()
    """The places in that row of the numbers that make up each vector."""
    categories: Mapping[str, int] = field(default_factory=dict, compare=False)
    """The place in that row of each feature that is a category."""
    arm_features: Floats | None = field(default=None, compare=False)
    """With named features of arms, a row of standardised columns for each arm."""
    capacity: int = 0
    """For a policy that keeps its history: the most cases that this state will see."""
    reach: float = 0.0
    """The most experience that an arm can have within `capacity` cases."""
    caps: tuple[float, ...] = ()
    """Each arm's greatest probability at a decision, or empty for none. The engine keeps them."""
    pooled: bool = False
    """Whether one state serves all segments. Its field `own`, a flat array that starts at 0, then
    holds the numbers of the segment in hand."""
    segment: bool = False
    """Whether this state is one named segment's alone, such as a customer's."""
    matures: float | None = None
    """The age by which a case's outcome is complete: seconds, or decisions in a simulation."""
    default_outcome: float | None = None


@functools.lru_cache(maxsize=4096, typed=True)
def label_number(label: object) -> float:
    """A whole number that a float holds exactly. As in a table, "UK" is "uk" and 7 is "7"."""
    return float(key_for("label", name_key(label)) >> 10)


# From a state and the present, a state that is fitted anew if that is due, and has room for more
# cases. With no present it only makes room. The first state stays as it was.
Refit = Callable[[Any, float | None], Any]


class Policy(Description):
    """A way of choosing arms, and the base class of every policy.

    To add one, subclass this with its settings as fields, and write `start`, `score` and `learn`.
    The simulator and a live `Bandit` call the same functions. Ties, `eligible`, warm-up, floors
    and caps are applied to the scores afterwards, so a policy need not handle them.

    A compiled policy's state is a NamedTuple of arrays and numbers. Two field names are special.
    `cache` holds what can be lost without changing a choice, and is all that `score` may write
    to. `fitted` holds what depends on the order of events, such as a scheduled refit. The rest
    must not depend on the order in which outcomes arrive.

    Parameters
    ----------
    warm_up : int, default 0
        Every arm gets this many cases first, in turn, as far as floors and caps allow.

    Attributes
    ----------
    compiled : bool
        Set it on the class to have Numba compile `score`, `use` and `learn`.
    output : {"index", "sample", "distribution"}
        What `score` gives: values to rank, random values to rank, or weights to draw by.
    supports : frozenset of str
        What the policy can use, such as "context". A bandit or a simulation refuses the rest.

    Examples
    --------
    >>> from upcurve.policies import Policy
    >>> Policy.from_dict({"kind": "UCB", "warm_up": 2})
    UCB(warm_up=2)
    """

    _kinds: ClassVar[dict[str, type[Any]]] = {}

    compiled: ClassVar[bool] = False
    output: ClassVar[Literal["index", "sample", "distribution"]] = "index"
    supports: ClassVar[frozenset[Feature]] = frozenset()
    # How many of estimate, practice, doubt and leaving it can give.
    _keeps_features: ClassVar[bool] = False
    """Whether `learn` and `_leave` can do without `case.features`."""
    _score_parts: ClassVar[int] = 1

    _: KW_ONLY
    warm_up: Count = 0

    def start(self, setting: Setting) -> Any:
        """Return the state before any case."""
        raise NotImplementedError(f"{type(self).__name__} must define start(setting)")

    @staticmethod
    def score(state: Any, ask: Ask, scores: Floats, stream: Stream) -> None:
        """Fill in `scores` for every eligible arm. The highest wins, and infinity means untried."""
        raise NotImplementedError("a policy must define score(state, ask, scores, stream)")

    @staticmethod
    def use(state: Any, case: Case, weight: float) -> None:
        """Hear that an arm was given a case (`weight` 1), or that it was cancelled (−1)."""

    @staticmethod
    def learn(state: Any, case: Case, outcome: float, provisional: bool, weight: float) -> None:
        """Count an outcome (`weight` 1), or take it back exactly (−1)."""

    def outcome_range(self) -> tuple[float, float]:
        """The least and the greatest outcome that `learn` takes."""
        return -math.inf, math.inf

    @staticmethod
    def _mark(state: Any, case: Case) -> int:
        """A note on a new case, which is stored with it and comes back as `case.mark`."""
        return 0

    @staticmethod
    def _offered(state: Any, eligible: Booleans) -> None:
        """Hear which arms could have had a case, before `use`. All are, unless some were named."""

    @staticmethod
    def _leave(state: Any, case: Case, outcome: float, weight: float) -> None:
        """Hear that someone left, after `learn` counts that outcome or before it takes it back."""

    @staticmethod
    def _stamp(state: Any, at: float, flags: int) -> None:
        """Note the time of the next `use` or `learn`. The flags are in `_engine/protocol.py`."""

    @staticmethod
    def _is_due(state: Any, at: float, deciding: bool) -> bool:
        """Whether the state must go through `_refitter` before its next case."""
        return False

    def _refitter(self, setting: Setting) -> Refit | None:
        """None for a policy that keeps no cases."""
        return None

    @staticmethod
    def _merits(state: Any, ask: Ask, merits: Floats) -> bool:
        """After a `score` that gives weights: rank the arms for what caps leave, or say False."""
        return False

    @staticmethod
    def _explain(state: Any, ask: Ask, first: int, parts: Any) -> None:
        """After `score`: from column 1, fill in the `_score_parts` of each arm from `first`."""

    @staticmethod
    def _leaders(
        state: Any, tally: Tally, rules: Rules, bounds: Bounds, ask: Ask, tied: Integers
    ) -> int:
        """Find the best arms without scoring them all; called only where `_is_lazy`."""
        return 0

    def _runner(self) -> "Policy":
        """The policy whose state and kernels run: another, where a setting holds a user's code."""
        return self

    def _is_lazy(self, setting: Setting) -> bool:
        return False

    def _is_sampling(self) -> bool:
        """Whether the scores are random, so that probabilities can only be estimated."""
        return self.output == "sample"

    def _keeps_history(self, arms: Sequence[Arm]) -> bool:
        """Whether the state's size follows `Setting.capacity` or `Setting.reach`."""
        return False

    def _places(self, state: Any, size: int) -> list[int]:
        """A slate's positions, from the one that is seen most."""
        return list(range(size))

    def _uses_shapes(self, arms: Sequence[Arm]) -> bool:
        """Whether the policy draws on what these arms' curves tell it."""
        return False

    def _needs_context(self) -> bool:
        return "context" in self.supports

    def _needs_threshold(self) -> bool:
        return False

    def _features(self, context: Any, names: Sequence[str | int], eligible: Booleans) -> Floats:
        """A user's context, or None, as a new C-ordered float array of arms by features."""
        if context is None:
            return np.empty((len(names), 0))
        return feature_matrix(context, names, eligible)

    def _predict(self, state: Any, context: Floats, threshold: float) -> dict[str, Floats] | None:
        """The columns of `Bandit.predict`, or None if the policy has no model of contexts."""
        return None
