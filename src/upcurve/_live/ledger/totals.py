"""The cases of all segments, counted by arm and status as the ledger grows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from upcurve._live.events import Status


class Move(NamedTuple):
    """Events that took an arm's cases from one status to another, and their outcomes' sums."""

    arm: int
    before: Status | None
    after: Status
    cases: int
    sum_before: float
    sum_after: float


class Totals:
    """Immutable, and as of the event `seq`."""

    def __init__(self, seq: int = 0, erasures: int = 0) -> None:
        self.seq, self.erasures = seq, erasures
        self.counts: Counter[tuple[int, Status]] = Counter()
        self.sums: defaultdict[tuple[int, Status], float] = defaultdict(float)

    def after(self, moves: Iterable[Move], seq: int) -> "Totals":
        new = Totals(seq, self.erasures)
        new.counts.update(self.counts)
        new.sums.update(self.sums)
        for arm, before, after, cases, sum_before, sum_after in moves:
            new.counts[arm, after] += cases
            new.sums[arm, after] += sum_after
            if before is not None:
                new.counts[arm, before] -= cases
                new.sums[arm, before] -= sum_before
        return new
