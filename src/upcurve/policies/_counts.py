"""Counts and sums of outcomes by case type and arm: all that most classic policies keep."""

from typing import Any, NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._engine.protocol import Case
from upcurve.policies._base import Setting


class Counts(NamedTuple):
    used: Floats
    """Cases, pending ones included. Widths shrink with these, which spreads a burst."""
    seen: Floats
    total: Floats
    pooled: Floats
    """The count and the sum of all arms' outcomes."""


def new_counts(setting: Setting) -> Counts:
    cells = setting.case_types, len(setting.arms)
    return Counts(np.zeros(cells), np.zeros(cells), np.zeros(cells), np.zeros(2))


@kernel
def count_use(state: Any, case: Case, weight: float) -> None:
    """`Policy.use` for a state with `counts`."""
    state.counts.used[case.case_type, case.arm] += weight


@kernel
def count_outcome(state: Any, case: Case, outcome: float, provisional: bool, weight: float) -> None:
    """`Policy.learn` for a state with `counts`."""
    counts = state.counts
    counts.seen[case.case_type, case.arm] += weight
    counts.total[case.case_type, case.arm] += weight * outcome
    counts.pooled[0] += weight
    counts.pooled[1] += weight * outcome


@kernel
def mean_of(counts: Counts, case_type: int, arm: int) -> float:
    """The arm's mean outcome. While it has none, all arms' mean stands in, or else ½."""
    seen: float = counts.seen[case_type, arm]
    total: float = counts.total[case_type, arm]
    # Read whether needed or not, so that a scan of all arms vectorises.
    all_seen: float = counts.pooled[0]
    all_total: float = counts.pooled[1]
    mean = (total if seen else all_total) / (seen if seen else all_seen)
    return mean if all_seen else 0.5
