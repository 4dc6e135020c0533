"""The cases of all segments, counted by arm and status as the ledger grows."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from upcurve._live.ledger.base import Ledger, Move
from upcurve._live.ledger.events import EVERY, Scope
from upcurve._live.roster import Roster

# The events that one transaction adds to the totals.
_EVENTS_AT_ONCE = 20_000


class Totals(NamedTuple):
    """As of the event `seq`."""

    seq: int
    erasures: int
    counts: Counter[tuple[int, str]]
    sums: Any

    def after(self, moves: Iterable[Move], seq: int) -> "Totals":
        counts, sums = self.counts.copy(), self.sums.copy()
        for arm, before, after, cases, sum_before, sum_after in moves:
            counts[arm, after] += cases
            sums[arm, after] += sum_after
            if before is not None:
                counts[arm, before] -= cases
                sums[arm, before] -= sum_before
        return Totals(seq, self.erasures, counts, sums)


def totals_at(ledger: Ledger, now: float) -> tuple[Roster, Totals]:
    """Only the events since the last call are read."""

    def more() -> tuple[Roster, Totals] | None:
        totals, erasures = ledger.totals, ledger.roster.erasures(EVERY)
        if totals is None or totals.erasures != erasures:
            totals = Totals(0, erasures, Counter(), Counter())
        until = min(totals.seq + _EVENTS_AT_ONCE, ledger.size)
        if until > totals.seq:
            totals = totals.after(ledger.moves(totals.seq, until), until)
        ledger.totals = totals
        if until < ledger.size:
            return None
        return ledger.roster, totals.after(matured(ledger, EVERY, now), until)

    while (found := ledger.read(more)) is None:
        ledger.give_way()
    return found


def matured(ledger: Ledger, scope: Scope, now: float) -> list[Move]:
    """What time has done to cases, with no event to say so."""
    until, default = ledger.roster.matured_by(now), ledger.roster.spec.default_outcome
    found = ledger.count_waiting(scope, until) if until > -math.inf else {}
    return [Move(*key, "expired", n, 0, n * (default or 0)) for key, n in found.items()]
