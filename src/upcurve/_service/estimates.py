"""A large bandit's estimates, kept while so few cases have come that they could hardly move."""

import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from upcurve._arrays import Floats
from upcurve._live.ledger.base import Ledger

_Found = TypeVar("_Found")
# With fewer events, a fit is quick.
_FEWEST_EVENTS = 100_000
# So many more cases move an estimate by about a hundredth of its 90% interval.
_GROWTH = 0.001
# Outcomes that are awaited say more as time passes.
_LONGEST_SECONDS = 600
_MOST_KEPT = 64


class _Stamp(NamedTuple):
    changes: int
    time: float
    counts: Floats


class Estimates:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._kept = ledger, dict[Hashable, tuple[_Stamp, Any]]()

    def of(self, key: Hashable, summary: pd.DataFrame, work_out: Callable[[], _Found]) -> _Found:
        """`summary` is of the cases that the estimate is about. Each arm's counts must hold."""
        size, roster = self._ledger.read(lambda: (self._ledger.size, self._ledger.roster))
        if size < _FEWEST_EVENTS:
            return work_out()
        by_arm = summary[["decisions", "outcomes", "provisional", "mean"]].fillna(0)
        now = _Stamp(len(roster.events), time.monotonic(), np.append(by_arm, size))
        then, found = self._kept.get(key, (None, None))
        if then is None or not _still_holds(then, now):
            found = work_out()
            # Threads share this, so it is replaced and never changed.
            self._kept = dict([*self._kept.items()][1 - _MOST_KEPT :]) | {key: (now, found)}
        return found  # type: ignore[return-value]


def _still_holds(then: _Stamp, now: _Stamp) -> bool:
    is_recent = then.changes == now.changes and now.time - then.time < _LONGEST_SECONDS
    return is_recent and np.allclose(now.counts, then.counts, _GROWTH, 0)
