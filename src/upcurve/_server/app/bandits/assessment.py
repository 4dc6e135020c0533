"""How a bandit stands: who leads, whether its shares are kept, and what needs attention."""

import time
from collections import Counter
from typing import Any, NamedTuple

import pandas as pd
from scipy.special import bdtr, bdtrc

from upcurve._errors import InputError
from upcurve._live.ledger.events import EVERY, Scope, SegmentName
from upcurve._server.app.bandits.samples import chosen_since_change
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.wording import chance, counted, waited

OVERDUE_DAYS = 7
_RECENT_CASES = 1_000
# How rarely luck alone must give a share before it counts as off its floor or cap.
_BY_LUCK = 0.001
_SURE, _LIKELY = 0.95, 0.7


class Alert(NamedTuple):
    text: str
    link: str


class Share(NamedTuple):
    """An arm's share of the recent decisions, against its limits."""

    share: float
    verdict: str
    tone: str


class Assessment:
    def __init__(self, shown: Shown, scope: Scope, case_type: str | int | None = None) -> None:
        self.shown, self.scope, bandit = shown, scope, shown.bandit
        self.segment: SegmentName = None if scope is EVERY else scope
        self.case_type = case_type
        self.summary = bandit.summary(segment=self.segment, all_segments=scope is EVERY)
        self.totals = {
            key: int(self.summary[key].sum()) for key in ("decisions", "outcomes", "pending")
        }
        self.has_outcomes = bool(self.totals["outcomes"] or self.summary["provisional"].any())
        # Segments that learn alone have no model in common.
        self.has_model = scope is not EVERY or shown.spec.pool_segments
        self.beliefs: pd.DataFrame | None = None
        self.why_no_beliefs = ""
        if self.has_model and self.has_outcomes:
            try:
                self.beliefs = bandit.beliefs(segment=self.segment, case_type=case_type)
            except InputError as error:
                self.why_no_beliefs = str(error)
        # A customer seldom sees an arm often enough for its plateau to matter.
        self.by_today = shown.spec.pool_segments
        if self.beliefs is not None and self.by_today:
            self.beliefs["p_best"] = self.beliefs["p_best_now"]
        self.arms = self._ranked()
        recent = chosen_since_change(bandit, scope, _RECENT_CASES)
        self.recent_cases = len(recent)
        counts = Counter(recent)
        self.shares = {
            arm["arm"]: judged(counts[arm["arm"]], len(recent), arm["floor"], arm["cap"])
            for arm in self.arms
            if recent and not arm["retired"]
        }

    @property
    def leader(self) -> dict[str, Any] | None:
        return None if self.beliefs is None else self.arms[0]

    def headline(self) -> str:
        if self.leader is None:
            return ""
        name, sure = self.shown.arm(self.leader["arm"]), self.leader["p_best"]
        name = f"Arm {name}" if name.isdigit() else name
        if sum(not arm["retired"] for arm in self.arms) == 1:
            return f"{name} is the only arm in use"
        if sure >= _LIKELY:
            return f"{name} is {'very likely' if sure >= _SURE else 'probably'} the best"
        return f"{name} leads, but it is too early to call"

    def certainty(self) -> str:
        in_use = [arm for arm in self.arms if not arm["retired"]]
        if self.leader is None or len(in_use) == 1:
            return ""
        if self.by_today:
            return f"The chance that it is the best today is {chance(self.leader['p_best'])}."
        now = max(in_use, key=lambda arm: arm["p_best_now"])
        who = "it" if now is self.leader else self.shown.arm(now["arm"])
        return (
            f"The chance that it levels off best is {chance(self.leader['p_best'])}. "
            f"Today {who} is the likeliest to be best, at {chance(now['p_best_now'])}."
        )

    def alerts(self) -> list[Alert]:
        shown, cases, alerts = self.shown, self.shown.bandit.cases, []
        if overdue := shown.count_waiting(until=time.time() - OVERDUE_DAYS * 86_400):
            oldest = "".join(f", for up to {waited(case.at)}" for case in cases.waiting(None, 1)[0])
            where = "" if self.scope == shown.whole else " in all segments"
            text = f"{counted(overdue, 'outcome')} overdue{where}{oldest}"
            alerts.append(Alert(text, shown.link("pending")))
        for verdict, limit in ("below floor", "below the floor"), ("above cap", "above the cap"):
            if count := sum(share.verdict == verdict for share in self.shares.values()):
                link = shown.link(scope=EVERY if self.scope == shown.whole else self.scope)
                alerts.append(Alert(f"{counted(count, 'arm')} {limit}", f"{link}#limits"))
        horizon = shown.spec.horizon
        if self.scope is not EVERY and horizon and self.totals["decisions"] > horizon:
            alerts.append(Alert(f"Past its horizon of {horizon:,} cases", shown.link("settings")))
        return alerts

    def _ranked(self) -> list[dict[str, Any]]:
        """The best first, and retired arms last."""
        table = self.summary
        merit = table["mean"] * (-1 if self.shown.spec.lower_is_better else 1)
        keys = ["retired", "merit"]
        if self.beliefs is not None:
            table, keys = table.join(self.beliefs), ["retired", "p_best", "merit"]
            level = table["current" if self.by_today else "plateau"]
            merit = level * (-1 if self.shown.spec.lower_is_better else 1)
        order = [key == "retired" for key in keys]
        table = table.assign(merit=merit).sort_values(keys, ascending=order, kind="stable")
        rows: list[Any] = table.reset_index().to_dict("records")
        return rows


def judged(count: int, cases: int, floor: float, cap: float) -> Share:
    """Floors and caps are chances at each decision, so luck alone can take a share past one."""
    share = count / cases
    if share < floor and bdtr(count, cases, floor) < _BY_LUCK:
        return Share(share, "below floor", "bad")
    if share > cap and bdtrc(count - 1, cases, cap) < _BY_LUCK:
        return Share(share, "above cap", "bad")
    return (
        Share(share, "kept", "good") if floor <= share <= cap else Share(share, "within luck", "")
    )
