"""`Plan`: who gets the next cases."""

import numbers
import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._analysis.fit.findings import Findings
from upcurve._analysis.plan.limits import floor_shares, recent_shares, whole_caps, whole_limits
from upcurve._analysis.plan.outlook import Outlook
from upcurve._analysis.plan.proposal import Proposal
from upcurve._arrays import Integers
from upcurve._errors import InputError
from upcurve._limits import MAX_HORIZON, MAX_PLANNED_CASES

if TYPE_CHECKING:
    from upcurve._fairness import Floors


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
    next_cases, horizon : int
        The settings used, given or not.
    """

    def __init__(self, proposal: Proposal) -> None:
        self._proposal = proposal

    @property
    def arms(self) -> pd.DataFrame:
        """`Fit.arms`, with `eligible`, `recent_share` and `next_cases`."""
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
    def next_cases(self) -> int:
        return self._proposal.next_cases

    @property
    def horizon(self) -> int:
        return self._proposal.outlook.horizon

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report: one HTML page that needs no other file and no network.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        from upcurve._analysis.plan.report import save_report  # Loads Matplotlib.

        save_report(self._proposal, path)

    def __repr__(self) -> str:
        shown = self.arms[["cases", "current", "plateau", "p_best", "next_cases"]]
        return f"Plan(next_cases={self.next_cases}, horizon={self.horizon})\n{shown.round(3)}"


def make_plan(
    findings: Findings,
    next_cases: int,
    horizon: int | None,
    floors: "Floors | None",
    cap: object,
    eligible: Iterable[str | int] | None,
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
    chosen = _eligible(log, eligible)
    outlook = Outlook(findings, chosen, horizon)
    caps = whole_caps(cap, recent_shares(log)[chosen], next_cases)
    shares = floor_shares(log, floors, chosen, outlook.ranking(caps / next_cases))
    limits = whole_limits(shares, cap, caps, next_cases)
    proposal = Proposal(findings, chosen, outlook, limits, next_cases, cap)
    for caution in proposal.cautions:
        warnings.warn(caution, stacklevel=3)
    return Plan(proposal)


def _count(value: object, what: str, most: int) -> int:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        in_range = not value < 1 and value <= most
        if in_range and float(value).is_integer():
            return int(float(value))
    raise InputError(f"The {what} is {value!r}; it must be a whole number from 1 to {most:,}.")


def _eligible(log: CaseLog, names: Iterable[str | int] | None) -> Integers:
    if names is None:
        return np.arange(len(log.names))
    given = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not given:
        raise InputError("No arm is eligible; name at least one, or leave eligible out for all.")
    return np.unique([log.position(name, "eligible") for name in given])
