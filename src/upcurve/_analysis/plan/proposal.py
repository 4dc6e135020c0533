"""A split of the next cases, with what it is expected to gain and what fairness costs."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from upcurve._analysis.fit.findings import Findings, with_interval
from upcurve._analysis.plan.competence import Competence
from upcurve._analysis.plan.limits import (
    checked_floors,
    floor_shares,
    real_number,
    recent_shares,
    whole_caps,
    whole_limits,
)
from upcurve._analysis.plan.monitoring import Monitoring
from upcurve._analysis.plan.outlook import Forecast, Outlook
from upcurve._analysis.plan.roster import Roster
from upcurve._analysis.plan.shares import best_bet, weighed_shares, with_floors
from upcurve._analysis.plan.ties import whole_cases
from upcurve._arrays import Floats, Integers
from upcurve._descriptions import counted
from upcurve._errors import InputError, option
from upcurve._limits import MAX_PLANNED_CELLS
from upcurve._tables.cells import listed, shown

OWN_SPLIT = "your split"

_PRICE_STEPS = 10
_UNLIMITED = 1e12  # Cases of practice, for a new hire's plateau.


class Proposal:
    """`split`, `by_type` and `limits` run over the eligible arms, and `arms` over all."""

    def __init__(
        self,
        findings: Findings,
        roster: Roster,
        next_cases: int,
        horizon: int,
        floors: object,
        cap: object,
        target: object,
        own_split: object,
    ) -> None:
        self.findings, self.roster, self.next_cases = findings, roster, next_cases
        self.eligible, self.cautions = roster.eligible, list(roster.cautions)
        self.changes: pd.DataFrame | None = None
        self.forecast = Forecast(findings, roster)
        self.monitoring = Monitoring(findings)
        self.competence = (
            None if target is None else Competence(self.forecast, self.monitoring, target)
        )
        recent = recent_shares(findings.log, roster)
        self.ceilings = whole_caps(cap, roster, recent, next_cases)

        self.case_types, past = self._past_cases()
        self.mix: Floats = past.sum(axis=0) / past.sum()
        self.outlook = Outlook(self.forecast, horizon, len(self.case_types) or None)
        self.ranking = self.outlook.ranking(self.ceilings.cases / next_cases, self.mix)
        shares = floor_shares(roster, checked_floors(floors), self.ranking, next_cases)
        self.floors = shares
        self.limits = whole_limits(roster, shares, self.ceilings, next_cases)
        self._needed = whole_cases(self.mix * next_cases, next_cases)
        self._contracted = roster.least[self.eligible].astype(np.int64)
        self.has_floors = bool((shares * next_cases > self._contracted + 1e-6).any())

        free = weighed_shares(
            self.outlook, np.zeros_like(self._contracted), self.limits.caps, self._needed
        )
        found = with_floors(self.outlook, free, self.limits.least, self.limits.most)
        self.by_type, self.split, self.gap = found.cases, found.by_arm, found.gap
        self._values = self.outlook.values(self.by_type / next_cases)
        self.price_of_fairness = 0.0
        if self.has_floors:
            unfair = with_floors(self.outlook, free, self._contracted, self.limits.caps)
            self.price_of_fairness = max(
                0.0, unfair.value(self.outlook) - found.value(self.outlook)
            )

        even = np.ones((len(self.eligible), len(self.mix)))
        past = past[self.eligible]
        rivals = {"split so far": np.where(past.any(axis=0), past, even), "even split": even}
        so_far = rivals["split so far"] / rivals["split so far"].sum(axis=0) @ self.mix * next_cases
        self.breaks_limits = bool(
            ((so_far <= self.limits.least - 1) | (so_far >= self.limits.most + 1)).any()
        )
        self.own_split = None if own_split is None else self.read_split(own_split)
        if self.own_split is not None:
            rivals[OWN_SPLIT] = self.own_split[:, None] * even
        self.gains = self.gains_over(rivals)
        self.arms = self._arms(recent)
        self._add_cautions()

    def read_split(self, given: object) -> Floats:
        """The user's own split as shares of the eligible arms."""
        if isinstance(given, pd.Series):
            given = given.to_dict()
        if not isinstance(given, Mapping):
            raise InputError(
                f"The split to compare is {given!r}; give a mapping from arm to cases."
            )
        split = np.full(len(self.roster.names), np.nan)
        for name, cases in given.items():
            arm = self.roster.position(name, "an arm of the split to compare")
            if not real_number(cases) >= 0:
                raise InputError(
                    f"The split to compare gives {shown(name)} {cases!r}; give a number of cases."
                )
            if not np.isnan(split[arm]):
                raise InputError(f"The split to compare names {shown(name)} twice.")
            if cases and (reason := self.roster.absence[arm]):
                raise InputError(
                    f"The split to compare gives cases to {shown(name)}, who is out of this plan "
                    f"({reason}). Make that arm eligible, or leave it out of the split."
                )
            split[arm] = cases
        split = np.nan_to_num(split)[self.eligible]
        if not split.any():
            raise InputError("The split to compare gives no case to any arm.")
        return np.asarray(split / split.sum())

    def gains_over(self, rivals: Mapping[str, Floats]) -> pd.DataFrame:
        """Each rival is arms × case types, in any unit; it meets the same cases as the plan."""
        mix = self._needed / self.next_cases
        values = [self.outlook.values(each / each.sum(axis=0) * mix) for each in rivals.values()]
        gains = self._values[:, None] - np.transpose(values)
        gains[np.abs(gains) <= 1e-12 * np.abs(self._values[:, None])] = 0
        return pd.DataFrame(
            {
                **with_interval("gain", gains),
                "gain": gains.mean(axis=0),
                "p_better": (gains > 0).mean(axis=0),
            },
            index=pd.Index(list(rivals), name="over"),
        )

    @cached_property
    def price_of_caution(self) -> float:
        """How much more the split with the best expected total promises, within the same limits."""
        bet = best_bet(self.outlook, self.limits.least, self.limits.most, self._needed)
        return max(0.0, float((self.outlook.values(bet) - self._values).mean()))

    def prices(self) -> tuple[Floats, Floats]:
        """Floors from none to an even share, and what each would cost under these caps."""
        arms = len(self.eligible)
        finer = -(-_PRICE_STEPS * arms // self.next_cases)  # Room for every step in whole units.
        units = finer * self.next_cases
        most = finer * self.limits.caps
        free = weighed_shares(self.outlook, np.zeros_like(most), most, finer * self._needed, False)
        values = {}
        for floor in np.linspace(0, units // arms, _PRICE_STEPS + 1).round().astype(np.int64):
            least = np.clip(floor, finer * self._contracted, most)
            if least.sum() <= units:
                values[floor / units] = with_floors(self.outlook, free, least, most, False).value(
                    self.outlook
                )
        return np.array(list(values)), (values[0] - np.array(list(values.values()))).clip(0)

    def _past_cases(self) -> tuple[list[object], Integers]:
        """The case types that are planned for, if any, and the log's cases by arm and type."""
        log, arms = self.findings.log, len(self.roster.names)
        kinds = [] if log.case_type is None else list(log.case_type.labels or [])
        if len(kinds) * len(self.eligible) > MAX_PLANNED_CELLS:
            self.cautions.append(
                f"The plan is not split by case type: {len(kinds):,} types for each of "
                f"{len(self.eligible):,} arms is past the limit of {MAX_PLANNED_CELLS:,} in all."
            )
        elif log.case_type is not None and len(kinds) > 1:
            typed = log.case_type.values >= 0
            cells = log.arm[typed] * len(kinds) + log.case_type.values[typed].astype(np.int64)
            return kinds, np.bincount(cells, minlength=arms * len(kinds)).reshape(arms, -1)
        return [], np.bincount(log.arm, minlength=arms)[:, None]

    def _arms(self, recent: Floats) -> pd.DataFrame:
        findings, forecast, names = self.findings, self.forecast, self.roster.names
        plateaus = np.hstack(
            [forecast.ahead(arm, np.array([_UNLIMITED])) for arm in range(len(names))]
        )
        arms = findings.arms
        if hires := range(forecast.known, len(names)):
            now = np.hstack([forecast.ahead(arm, np.zeros(1)) for arm in hires])
            new = pd.DataFrame(
                {
                    "cases": 0,
                    "pending": 0,
                    "experience": self.roster.new_experience,
                    **with_interval("current", now),
                    **with_interval("plateau", plateaus[:, forecast.known :]),
                },
                index=pd.Index(names[forecast.known :], name="arm"),
            )
            arms = pd.concat([arms, new])
        if len(among := self.contenders) == len(names) == forecast.known:
            p_best = arms["p_best"].to_numpy()
        else:
            best = among[(findings.direction * plateaus[:, among]).argmax(axis=1)]
            p_best = np.bincount(best, minlength=len(names)) / len(best)
        status = [
            reason or ("new hire" if arm >= forecast.known else "eligible")
            for arm, reason in enumerate(self.roster.absence)
        ]
        return arms.assign(
            eligible=np.isin(np.arange(len(names)), self.eligible),
            recent_share=recent,
            next_cases=np.bincount(self.eligible, self.split, len(names)).astype(np.int64),
            status=status,
            p_best_eligible=p_best,
        )

    @property
    def contenders(self) -> Integers:
        """The eligible arms that are not past the guardrail, unless all are."""
        guardrail = self.findings.guardrail
        within = np.setdiff1d(self.eligible, np.flatnonzero(guardrail.is_past) if guardrail else [])
        return within if len(within) else self.eligible

    def _add_cautions(self) -> None:
        if self.findings.log.recent is None:
            self.cautions.append(
                "The rows are grouped by arm, so they do not show who is still active, and shares "
                "of the whole log stand in for recent ones. Name a date column with "
                f"{option('order')} to use it."
            )
        if not self.limits.floors_met:
            self.cautions.append(
                f"Not every floor can be met in {counted(self.next_cases, 'whole case')}, so some "
                "were rounded down. Plan more cases at once to meet them all."
            )
        if self.own_split is not None:
            cases = self.own_split * self.next_cases
            outside = (cases <= self.limits.least - 1) | (cases >= self.limits.most + 1)
            if outside.any():
                names = [self.roster.names[arm] for arm in self.eligible[outside]]
                self.cautions.append(
                    f"Your split is outside the plan's floors or caps for {listed(names)}, so "
                    "the two are not compared on equal terms."
                )
