"""The largest bandits that may be described over HTTP, which share a worker's memory and time."""

from collections.abc import Sequence

from upcurve._arms import Arm
from upcurve._errors import InputError
from upcurve._limits import (
    MAX_SERVED_ARMS,
    MAX_SERVED_BANDITS,
    MAX_SERVED_CANDIDATES,
    MAX_SERVED_FORESIGHT_CURVES,
)
from upcurve.estimators import Moments
from upcurve.estimators._built_in import BuiltIn
from upcurve.policies import LUCB, Foresight, LThompson, Policy


class TooLargeError(InputError):
    """Past one of these limits."""


def check_room(bandits: int) -> None:
    """Refuse one more bandit in a store that has this many."""
    if bandits >= MAX_SERVED_BANDITS:
        raise TooLargeError(
            f"the store has {bandits:,} bandits and the limit is {MAX_SERVED_BANDITS:,}; "
            "for a copy for each customer, use one bandit's segments",
        )


def check_size(policy: Policy, in_use: Sequence[Arm], case_types: int) -> None:
    kinds = max(case_types, 1)
    _at_most(MAX_SERVED_ARMS, len(in_use), "arms in use")
    if isinstance(policy, Foresight):
        _at_most(MAX_SERVED_FORESIGHT_CURVES, len(in_use) * kinds, "curves (arms × case types)")
    elif isinstance(policy, LUCB | LThompson):
        estimator = policy.estimator if isinstance(policy, LUCB) else Moments()
        if isinstance(estimator, BuiltIn):
            candidates = sum(map(estimator._count, in_use)) * kinds
            _at_most(MAX_SERVED_CANDIDATES, candidates, "candidate curves over all case types")


def _at_most(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(
            f"the bandit would have {count:,} {what}, and the limit for one described over HTTP is "
            f"{limit:,}; make it smaller, or make it with `upcurve init` or from Python",
        )
