"""A live bandit that keeps to a plan's roster, floors and caps."""

import contextlib
import math
from pathlib import Path

import numpy as np
import pandas as pd

from upcurve._analysis.fit.fit import Fit
from upcurve._analysis.plan.plan import Plan
from upcurve._arrays import Floats
from upcurve._errors import InputError, option
from upcurve._live.values import checked_id
from upcurve._server.app.analysis.records import PlannedArm, Summary
from upcurve._tables import Table
from upcurve._tables.dates import DAY
from upcurve._tables.redacting import is_reference


def summary(plan: Plan) -> Summary:
    proposal, log = plan._proposal, plan._proposal.findings.log
    arms = [
        PlannedArm(
            name=str(name),
            in_log=place < len(log.names),
            eligible=row["eligible"],
            next_cases=row["next_cases"],
        )
        for place, (name, row) in enumerate(plan.arms.iterrows())
    ]
    for place, floor, cap in zip(proposal.eligible, proposal.floors, _caps(plan), strict=True):
        arms[place].floor, arms[place].cap = float(floor), float(max(floor, cap))
    return Summary(
        arms=arms,
        is_rate=log.family.name == "bernoulli",
        cases=len(log.arm),
        pending=int(np.isnan(log.outcome).sum()),
        horizon=plan.horizon,
    )


def write_bandit(fit: Fit, plan: Plan, table: Table, reference: str | None, store: Path) -> None:
    from upcurve._analysis.fit.handover import continued
    from upcurve._arms import Arm  # These load Numba.
    from upcurve._fairness import Caps, Floors

    arms, roster = summary(plan).arms, plan._proposal.roster
    hires = [arm for arm in arms if not arm.in_log]
    floors = {arm.name: arm.floor for arm in arms if arm.eligible}
    caps = {arm.name: arm.cap for arm in arms if arm.eligible}
    # What all have in common also holds for an arm that joins later.
    least, most = min(floors.values()), max(caps.values())
    horizon = math.ceil(plan.horizon / plan._proposal.findings.log.segment_count)
    settings = {"horizon": horizon, "store": store}
    with continued(fit._findings, None, settings, *_identities(fit, table, reference)) as bandit:
        for arm, experience in zip(hires, roster.new_experience, strict=True):
            bandit.add_arm(Arm(arm.name, experience=float(experience)))
        for arm in arms:
            if not arm.eligible:
                bandit.retire_arm(arm.name)
        bandit.update(
            floors=Floors(each=least, arms={k: v for k, v in floors.items() if v > least}) or None,
            caps=Caps(each=most, arms={k: v for k, v in caps.items() if v < most}) or None,
        )


def write_cases(fit: Fit, table: Table, reference: str | None, path: Path) -> None:
    """For a bandit that was made from an earlier file."""
    from upcurve._analysis.fit.handover import cases_table

    references, times = _identities(fit, table, reference)
    cases, keywords = cases_table(fit._findings.log, references, times)
    cases = cases.astype(dict.fromkeys(cases.select_dtypes([object, "category", str]), "str"))
    cases.attrs = {"keywords": keywords, "by_row": references is None}
    cases.to_parquet(path)


def _identities(
    fit: Fit, table: Table, reference: str | None
) -> tuple[list[str] | None, Floats | None]:
    """Each case's reference and time, where the file has them. A time with no zone is local."""
    log = fit._findings.log
    cases, times = table.take(np.searchsorted(table.rows, log.rows)), None
    if log.dated and log.time is not None:
        is_dates = log.roles.order and cases.holds_dates(log.roles.order)
        times = cases.times(log.roles.order or "") if is_dates else DAY * log.time
    if reference is not None and not (log.roles.out_of or log.roles.exposure):
        ids = cases.text(reference)
        is_first = ~pd.Series(ids).duplicated() & pd.notna(ids)
        rule = f"each case needs a reference of its own; mend that, or clear {option('reference')}"
        cases.require(reference, is_first.to_numpy(), rule)
        return list(map(checked_id, ids)), times
    for column in filter(is_reference, table.columns):
        with contextlib.suppress(InputError):
            if len(set(found := list(map(checked_id, cases.text(column))))) == len(found):
                return found, times
    return None, times


def _caps(plan: Plan) -> Floats:
    """Those that were given need no rounding to whole cases here."""
    proposal = plan._proposal
    if proposal.ceilings.by_default:
        return proposal.limits.caps / plan.next_cases
    return proposal.ceilings.given.clip(max=1)
