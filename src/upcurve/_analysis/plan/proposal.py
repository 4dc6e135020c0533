"""A split of the next cases, with what it is expected to gain and what fairness costs."""

import numpy as np
import pandas as pd

from upcurve._analysis.fit.findings import Findings, with_interval
from upcurve._analysis.plan.allocation import best_split
from upcurve._analysis.plan.limits import Limits, recent_shares
from upcurve._analysis.plan.outlook import Outlook
from upcurve._arrays import Floats, Integers
from upcurve._tables.cells import counted, listed

_PRICE_STEPS = 10


class Proposal:
    """`split` and `limits` run over the eligible arms."""

    def __init__(
        self,
        findings: Findings,
        eligible: Integers,
        outlook: Outlook,
        limits: Limits,
        next_cases: int,
        cap: object,
    ) -> None:
        self.findings = findings
        self.eligible = eligible
        self.outlook = outlook
        self.limits = limits
        self.next_cases = next_cases
        self.cap = cap
        self.split = self._best(limits.least, limits.most, next_cases)
        shares = self.split / next_cases
        unfair = self._best(np.zeros_like(limits.least), limits.caps, next_cases) / next_cases
        self.price_of_fairness = max(0.0, outlook.value(unfair) - outlook.value(shares))

        past = findings.log.cases_by_arm()[eligible]
        even = np.full(len(eligible), 1 / len(eligible))
        totals = outlook.draws(np.array([shares, past / past.sum(), even]))
        gains = totals[:, :1] - totals[:, 1:]
        self.gains = pd.DataFrame(
            {
                **with_interval("gain", gains),
                "gain": gains.mean(axis=0),
                "p_better": (gains > 0).mean(axis=0),
            },
            index=pd.Index(["split so far", "even split"], name="over"),
        )

        self.arms = findings.arms.assign(
            eligible=np.isin(np.arange(len(findings.arms)), eligible),
            recent_share=recent_shares(findings.log),
            next_cases=np.bincount(eligible, self.split, len(findings.arms)).astype(np.int64),
        )
        self.cautions = self._cautions()

    def prices(self) -> tuple[Floats, Floats]:
        """Floors from none to an even share, and what each would cost under these caps."""
        arms = len(self.eligible)
        finer = -(-_PRICE_STEPS * arms // self.next_cases)  # Room for every step in whole units.
        units = finer * self.next_cases
        floors = np.linspace(0, units // arms, _PRICE_STEPS + 1).round().astype(np.int64)
        values = []
        for floor in floors:
            least = np.full(arms, floor)
            split = self._best(least, np.maximum(finer * self.limits.caps, least), units)
            values.append(self.outlook.value(split / units))
        return floors / units, (values[0] - np.array(values)).clip(0)

    def _best(self, least: Integers, most: Integers, units: int) -> Integers:
        return best_split(lambda arm, n: self.outlook.total(arm, n / units), least, most, units)

    def _cautions(self) -> list[str]:
        found = []
        absent = self.arms.index[self.arms["eligible"] & (self.arms["recent_share"] == 0)]
        if self.findings.log.recent is None:
            found.append(
                "The rows are grouped by arm, so they do not show who is still active, and shares "
                "of the whole log stand in for recent ones. Name a date column with --order "
                "(order= in Python) to use it."
            )
        elif len(absent):
            found.append(
                f"No case in the last tenth of the log went to {listed(absent.tolist(), 20)}. If "
                "some have left, name those who remain with --eligible (eligible= in Python)."
            )
        if not self.limits.floors_met:
            found.append(
                f"Not every floor can be met in {counted(self.next_cases, 'whole case')}, so some "
                "were rounded down. Plan more cases at once to meet them all."
            )
        return found
