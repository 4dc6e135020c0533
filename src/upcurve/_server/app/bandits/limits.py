"""Whether a bandit's floors and caps were kept, as far as its decisions can show."""

from collections import Counter
from typing import NamedTuple

from scipy.special import bdtr, bdtrc

from upcurve._live.ledger.events import BanditChanged, Scope
from upcurve._service.bandit import ManagedBandit

# How rarely luck alone must give a share before it counts as off its floor or cap.
_BY_LUCK = 0.001
# Enough decisions are read for the lowest floor to be owed this many, within these bounds.
_OWED, _FEWEST_READ, _MOST_READ = 20, 1_000, 20_000
NOT_CHECKED = "too few cases to check"


class Share(NamedTuple):
    """An arm's share of the recent decisions, against its limits."""

    share: float
    verdict: str
    tone: str


class Limits(NamedTuple):
    decisions: int
    shares: dict[str | int, Share]

    def having(self, *verdicts: str) -> int:
        return sum(share.verdict in verdicts for share in self.shares.values())


def checked(bandit: ManagedBandit, scope: Scope) -> Limits:
    """Over the newest decisions under today's floors, caps and arms; of a slate, the first."""
    ledger = bandit._ledger
    roster = ledger.latest()
    if not (roster.spec.floors or roster.spec.caps):
        return Limits(0, {})
    lowest = min(roster.floors[roster.active & (roster.floors > 0)], default=1.0)
    count = int(min(max(_OWED / lowest, _FEWEST_READ), _MOST_READ))
    changed = max((event.seq for event in roster.events if _moves_limits(event)), default=0)
    chosen = Counter(
        case.arm
        for case, *_ in ledger.read(lambda: ledger.cases(scope, newest_first=True, limit=count))
        if case.chosen and not (case.position or case.revision) and case.seq > changed
        # A control is outside the floors.
        if roster.control is None or not (case.holdout or 0) > 0
    )
    shares = {
        name: judged(chosen[arm], chosen.total(), roster.floors[arm], roster.caps[arm])
        for arm, name in enumerate(roster.names)
        if chosen and roster.active[arm]
    }
    return Limits(chosen.total(), shares)


def judged(count: int, cases: int, floor: float, cap: float) -> Share:
    """Floors and caps are chances at each decision, so luck alone can take a share past one."""
    share = count / cases
    if floor <= share <= cap:
        return Share(share, "kept", "good")
    if share < floor:
        found, worst, verdict = bdtr(count, cases, floor), (1 - floor) ** cases, "below floor"
    else:
        found, worst, verdict = bdtrc(count - 1, cases, cap), cap**cases, "above cap"
    if found < _BY_LUCK:
        return Share(share, verdict, "bad")
    return Share(share, "within luck" if worst < _BY_LUCK else NOT_CHECKED, "")


def _moves_limits(event: BanditChanged) -> bool:
    if event.kind == "settings_changed":
        return not {"floors", "caps"}.isdisjoint(event.detail)
    return event.kind in ("arm_added", "arm_retired", "arm_changed")
