"""`Plan`: who gets the next cases."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from upcurve._analysis.fit.findings import Findings
from upcurve._analysis.plan.limits import checked_floors, real_number
from upcurve._analysis.plan.proposal import OWN_SPLIT, Proposal
from upcurve._analysis.plan.roster import hold_to_floors, make_roster
from upcurve._analysis.plan.since import changes, read_earlier
from upcurve._errors import InputError
from upcurve._limits import MAX_HORIZON, MAX_PLANNED_CASES
from upcurve._tables import Source

if TYPE_CHECKING:
    from upcurve._fairness import Floors

Split = Mapping[str, float] | Mapping[int, float]


class Plan:
    """Whole numbers of the next cases for each arm. Made by `Fit.plan`.

    Gains and prices are totals over the horizon in the outcome's units, with this split kept up
    throughout. A positive gain is always an improvement, also where lower is better.

    Attributes
    ----------
    arms : DataFrame
        `Fit.arms`, with each arm's `next_cases`.
    gains : DataFrame
        The expected gain over the split so far and over an even split.
    price_of_fairness : float
        What the floors are expected to cost.
    by_case_type, competence, alarms : DataFrame
        The next cases by type, cases to the target, and the control charts' signals.
    next_cases, horizon : int
        The settings used, given or not.
    """

    def __init__(self, proposal: Proposal) -> None:
        self._proposal = proposal

    @property
    def arms(self) -> pd.DataFrame:
        """`Fit.arms` and any new hires, with the plan.

        `eligible`, `recent_share`, `next_cases`; `status` (eligible, a new hire, or why it is left
        out); `p_best_eligible` (the chance of the best plateau among the eligible that meet
        any guardrail).
        """
        return self._proposal.arms.copy()

    @property
    def gains(self) -> pd.DataFrame:
        """Over the "split so far" and an "even split": `gain`, its 90% interval, `p_better`."""
        return self._proposal.gains.copy()

    @property
    def price_of_fairness(self) -> float:
        """How much better the best plan without floors, under the same caps, is expected to do."""
        return self._proposal.price_of_fairness

    @property
    def by_case_type(self) -> pd.DataFrame | None:
        """The next cases, with a column for each case type; None if the fit has no case types."""
        proposal = self._proposal
        if not proposal.case_types:
            return None
        names = proposal.arms.index
        columns = pd.Index(proposal.case_types, name="case_type")
        cases = pd.DataFrame(proposal.by_type, names[proposal.eligible], columns)
        return cases.reindex(names, fill_value=0)

    @property
    def competence(self) -> pd.DataFrame | None:
        """When each arm reached the target or will; None without a target.

        `p_competent` (now) and `p_reached` (now or with practice); `cases_to_target` (from no
        experience) and `cases_to_go`, with 90% intervals and infinite for never; `signal_at`, the
        arm's outcome at which the LC-CUSUM showed competence.
        """
        competence = self._proposal.competence
        return None if competence is None else competence.table.copy()

    @property
    def alarms(self) -> pd.DataFrame:
        """The funnel plot and the risk-adjusted CUSUM, by arm.

        `outcomes` and their `adjusted` mean; the 99.8% limits `funnel_low` and `funnel_high`, and
        `funnel`: "within", "better" or "worse"; `cusum` (now), `cusum_limit`, and `alarm_at`, the
        arm's outcome at which it first passed that limit.
        """
        return self._proposal.monitoring.table.copy()

    @property
    def changes(self) -> pd.DataFrame | None:
        """By arm, what has changed `since` an earlier plan; None without one.

        `change` ("better", "worse", "no clear change", "new" or "gone"); `new_cases`;
        `current_then` and `current`; `share_then` and `share`, of the next cases.
        """
        found = self._proposal.changes
        return None if found is None else found.copy()

    @property
    def next_cases(self) -> int:
        """The number of cases that are split."""
        return self._proposal.next_cases

    @property
    def horizon(self) -> int:
        """The cases that gains are totals over, the next ones included."""
        return self._proposal.outlook.horizon

    def compare(self, split: Split) -> pd.DataFrame:
        """This plan's gain over a split of your own, as a row like those of `gains`.

        Parameters
        ----------
        split : mapping
            Cases or shares by arm; only their proportions count. An arm left out gets none.

        Examples
        --------
        >>> import upcurve as uc
        >>> log = {"who": ["Al", "Bo"] * 60, "won": [1, 0, 1, 1, 0, 0] * 20}
        >>> plan = uc.fit(log, arm="who", outcome="won").plan()
        >>> bool(plan.compare({"Al": 30, "Bo": 70})["gain"].item() > 0)
        True
        """
        proposal = self._proposal
        shares = np.outer(proposal.read_split(split), np.ones(len(proposal.mix)))
        return proposal.gains_over({OWN_SPLIT: shares})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report.

        Parameters
        ----------
        path : str or path
            A name that ends in .xlsx gives a workbook, and .csv the table of arms. Any other gives
            one HTML page that needs no other file and no network.
        """
        from upcurve._analysis.plan.export import save_report

        save_report(self, path)

    def __repr__(self) -> str:
        shown = self.arms[["cases", "current", "plateau", "p_best", "next_cases"]]
        return f"Plan(next_cases={self.next_cases}, horizon={self.horizon})\n{shown.round(3)}"


def make_plan(
    findings: Findings,
    next_cases: int,
    *,
    horizon: int | None,
    floors: "Floors | None",
    cap: object,
    eligible: Iterable[str | int] | None,
    exclude: Iterable[str | int] | None,
    roster: Source | None,
    target: float | None,
    compare: Split | None,
    since: object = None,
) -> Plan:
    log = findings.log
    next_cases = _count(next_cases, "number of next cases", MAX_PLANNED_CASES)
    if horizon is None:
        horizon = max(len(log.arm), next_cases)
    elif (horizon := _count(horizon, "horizon", MAX_HORIZON)) < next_cases:
        raise InputError(
            f"The horizon of {horizon:,} includes the next {next_cases:,} cases, "
            "so it must be at least as large."
        )
    floors = checked_floors(floors)
    wanted = [] if floors is None else [name for name, floor in floors.arms.items() if floor]
    staff = make_roster(log, roster, eligible, exclude, wanted)
    earlier = None if since is None else read_earlier(since)
    if findings.guardrail is not None:
        shares = np.full(len(staff.names), floors.each if floors else 0.0)
        for name in wanted if floors else ():
            arm = staff.position(name, "an arm with a floor")
            shares[arm] = max(shares[arm], floors.arms[name] if floors else 0)
        hold_to_floors(staff, findings.guardrail, np.ceil(shares * next_cases - 1e-9))
    proposal = Proposal(findings, staff, next_cases, horizon, floors, cap, target, compare)
    if earlier is not None:
        proposal.changes = changes(earlier, proposal.arms, log)
    for caution in proposal.cautions:
        warnings.warn(caution, stacklevel=3)
    return Plan(proposal)


def _count(value: object, what: str, most: int) -> int:
    if 1 <= (count := real_number(value)) <= most and count.is_integer():
        return int(count)
    raise InputError(f"The {what} is {value!r}; it must be a whole number from 1 to {most:,}.")
