"""How a bandit stands: who leads, and what needs attention."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from upcurve._descriptions import counted
from upcurve._errors import InputError
from upcurve._live.ledger.events import EVERY, Scope, SegmentName
from upcurve._server.app.bandits import limits
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.wording import chance, waited
from upcurve._warnings import collected
from upcurve.policies import LUCB, Foresight, LThompson

SURE, LIKELY = 0.95, 0.7
_Found = TypeVar("_Found")


class Alert(NamedTuple):
    text: str
    link: str


class Assessment:
    """The model is fitted only when `beliefs` or the `arms` are first asked for."""

    def __init__(
        self,
        shown: Shown,
        scope: Scope,
        case_type: str | int | None = None,
        context: dict[str, Any] | None = None,
    ) -> None:
        self.shown, self.scope, bandit = shown, scope, shown.bandit
        self.segment: SegmentName = None if scope is EVERY else scope
        self.case_type, self.context = case_type, context
        self.summary = bandit.summary(segment=self.segment, all_segments=scope is EVERY)
        self.totals = {
            key: int(self.summary[key].sum()) for key in ("decisions", "outcomes", "pending")
        }
        self.has_outcomes = bool(self.totals["outcomes"] or self.summary["provisional"].any())
        self.limits = limits.checked(bandit, scope)
        # A customer seldom sees an arm often enough for its plateau to matter, and the other
        # policies take arms to stay the same.
        expects_practice = isinstance(shown.spec.policy, Foresight | LUCB | LThompson)
        self.by_today = shown.spec.pool_segments or scope is EVERY or not expects_practice
        self.why_no_beliefs = ""
        self.doubts: list[str] = []

    @property
    def asked(self) -> dict[str, Any]:
        return {"segment": self.segment, "case_type": self.case_type, "context": self.context}

    def estimate(self, what: str, work_out: Callable[[], _Found]) -> _Found:
        key = what, self.scope, repr(self.asked)
        return self.shown.bandit.estimates.of(key, self.summary, work_out)

    @cached_property
    def beliefs(self) -> pd.DataFrame | None:
        if not self.has_outcomes:
            return None

        def work_out() -> tuple[pd.DataFrame, list[str]]:
            with collected() as doubts:
                return self.shown.bandit.beliefs(**self.asked), doubts

        try:
            found, self.doubts = self.estimate("beliefs", work_out)
        except InputError as error:
            self.why_no_beliefs = str(error)
            return None
        return found.assign(p_best=found["p_best_now"]) if self.by_today else found

    @cached_property
    def arms(self) -> list[dict[str, Any]]:
        """The leader, then the others by level. Those with no case, or retired, come last."""
        table, level = self.summary, "mean"
        if self.beliefs is not None:
            table, level = table.join(self.beliefs), "current" if self.by_today else "plateau"
        keys = pd.DataFrame({"retired": table["retired"], "untried": table["decisions"] == 0})
        if self.beliefs is not None:
            running = table["p_best"].where(~keys.any(axis=1), -1)
            keys["trails"] = running < running.max()
        keys["worse"] = table[level] * (1 if self.shown.spec.lower_is_better else -1)
        order = keys.reset_index(drop=True).sort_values([*keys.columns], kind="stable").index
        rows: list[Any] = table.iloc[order].reset_index().to_dict("records")
        return rows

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
        if sure >= LIKELY:
            return (
                f"{name} is {'very likely' if sure >= SURE else 'probably'} the best{self._for()}"
            )
        return f"{name} leads{self._for()}, but it is too early to call"

    def _for(self) -> str:
        """Where cases differ, no arm need be the best for all of them."""
        spec = self.shown.spec
        if self.context:
            return " for such a case"
        is_mixed = spec.features or (spec.case_types and self.case_type is None)
        return " on average" * bool(is_mixed or self.scope is EVERY)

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

    @cached_property
    def alerts(self) -> list[Alert]:
        shown, cases, alerts = self.shown, self.shown.bandit.cases, []
        if overdue := shown.count_waiting(until=shown.overdue_before(time.time())):
            oldest = "".join(f", for up to {waited(case.at)}" for case in cases.waiting(None, 1)[0])
            where = "" if self.scope == shown.whole else " in all segments"
            text = f"{counted(overdue, 'outcome')} overdue{where}{oldest}"
            alerts.append(Alert(text, shown.link("pending")))
        for verdict, limit in ("below floor", "below the floor"), ("above cap", "above the cap"):
            if count := self.limits.having(verdict):
                link = shown.link(scope=EVERY if self.scope == shown.whole else self.scope)
                alerts.append(Alert(f"{counted(count, 'arm')} {limit}", f"{link}#limits"))
        horizon = shown.spec.horizon
        if self.scope is not EVERY and horizon and self.totals["decisions"] > horizon:
            alerts.append(Alert(f"Past its horizon of {horizon:,} cases", shown.link("settings")))
        return alerts
