"""Floors, caps and a roster's limits, turned into whole numbers of the next cases."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._analysis.plan.roster import Roster
from upcurve._arrays import Floats, Integers
from upcurve._descriptions import counted
from upcurve._errors import InputError, option
from upcurve._limits import MAX_MAGNITUDE
from upcurve._tables.cells import shown

if TYPE_CHECKING:
    from upcurve._fairness import Floors

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Ceilings:
    """The most for each eligible arm, before floors."""

    cases: Integers
    given: Floats
    """The share that the user set; infinite where the default or no cap applies."""
    by_default: bool
    """Whether some arm has the default cap."""


@dataclass(frozen=True)
class Limits:
    """Cases for each eligible arm."""

    least: Integers
    most: Integers
    caps: Integers
    """The most there would be without floors."""
    floors_met: bool


def recent_shares(log: CaseLog, roster: Roster) -> Floats:
    arm = log.arm if log.recent is None else log.arm[log.recent]
    return np.bincount(arm, minlength=len(roster.names)) / len(arm)


def checked_floors(floors: object) -> "Floors | None":
    if floors is None:
        return None
    from upcurve._fairness import Floors

    if not isinstance(floors, Floors):
        raise InputError(f"floors is {floors!r}; give Floors, such as Floors(each=0.05).")
    return floors


def floor_shares(roster: Roster, floors: "Floors | None", ranking: Integers, cases: int) -> Floats:
    """Each eligible arm's floor, where `ranking` orders them for `Floors.best`."""
    own = np.zeros(len(roster.names))
    if floors is not None:
        own += floors.each
        for name, floor in floors.arms.items():
            position = roster.position(name, "an arm with a floor")
            own[position] = max(own[position], floor)
        for arm, floor in zip(roster.eligible[ranking], floors.best, strict=False):
            own[arm] = max(own[arm], floor)
    # Someone who is in for only a few cases cannot be held to everyone's floor.
    shares = np.clip(own, roster.least / cases, roster.most / cases)[roster.eligible]
    if (least := int(roster.least[roster.eligible].sum())) > cases:
        raise InputError(
            f"The roster's least cases add up to {least:,}, and the plan has {cases:,}. Lower "
            f"them, or plan more cases with {option('next_cases')}.",
            field="next_cases",
        )
    if shares.sum() > 1 + _ROUNDING:
        raise InputError(
            f"With {counted(len(shares), 'eligible arm')} the floors add up to {shares.sum():.6g}, "
            f"and the most is 1. An even share is {1 / len(shares):.4g}."
        )
    return np.asarray(shares)


def whole_caps(cap: object, roster: Roster, recent: Floats, cases: int) -> Ceilings:
    """Caps are rounded down, unless some case would then find no arm."""
    each, by_arm = _parts(cap)
    eligible = roster.eligible
    even = -(-cases // len(eligible))
    if isinstance(each, float) and each * len(eligible) < 1 - _ROUNDING:
        raise InputError(
            f"A cap of {each:g} leaves cases over: with {counted(len(eligible), 'eligible arm')} "
            f"it must be at least 1/{len(eligible)}."
        )
    general = each if isinstance(each, float) else np.inf
    own = roster.most / cases
    for name, share in by_arm.items():
        position = roster.position(name, "an arm with a cap")
        own[position] = min(own[position], _share(share, f"The cap of {shown(name)}", zero=True))
    own, given = own[eligible], np.minimum(own, general)[eligible]
    if given.sum() < 1 - _ROUNDING:
        raise InputError(
            f"The caps leave cases over: the eligible arms can take {given.sum() * cases:,.6g} of "
            f"the next {cases:,}. Raise a cap, or plan fewer cases with {option('next_cases')}.",
            field="next_cases",
        )
    caps = np.minimum(_down(min(general, 1) * cases).clip(even), _down(own.clip(max=1) * cases))
    by_default = np.isinf(given) & (each == "auto")
    if by_default.any():
        usual = _down(2 * recent[eligible] * cases).clip(even, cases)
        rest = cases - caps[~by_default].sum()
        caps = np.where(by_default, usual.clip(-(-rest // by_default.sum())), caps)
    if caps.sum() < cases:
        caps = np.maximum(caps, -_down(-given.clip(max=1) * cases))
    return Ceilings(caps, given, bool(by_default.any()))


def whole_limits(roster: Roster, floors: Floats, ceilings: Ceilings, cases: int) -> Limits:
    """Floors are rounded up if they all can be. They lift the default caps, but not a given one."""
    for arm in np.flatnonzero(floors > ceilings.given + _ROUNDING):
        raise InputError(
            f"A floor of {floors[arm]:g} is above the cap of {ceilings.given[arm]:g} for "
            f"{shown(roster.names[roster.eligible[arm]])}; lower it."
        )
    least = -_down(-floors * cases)
    caps = np.maximum(ceilings.cases, least)
    if least.sum() <= cases:
        return Limits(least, caps, caps, floors_met=True)
    return Limits(_down(floors * cases), least, caps, floors_met=False)


def _parts(cap: object) -> tuple[float | str | None, Mapping[object, object]]:
    """The cap of every arm, and those of named arms."""
    if cap is None or (isinstance(cap, str) and cap == "auto"):
        return cap, {}
    if isinstance(cap, Mapping):
        return "auto", cap
    if not isinstance(cap, numbers.Real | str):
        from upcurve._fairness import Caps

        if isinstance(cap, Caps):
            return float(cap.each) if cap.each < 1 else None, dict(cap.arms.items())
    return _share(cap, "The cap", zero=False), {}


def _share(value: object, what: str, zero: bool) -> float:
    share = real_number(value)
    if 0 < share <= 1 or (zero and share == 0):
        return share
    span = "from 0 to 1, such as 0.3" if zero else "above 0 and at most 1, such as 0.3, or none"
    raise InputError(f"{what} is {value!r}; give a share {span}.")


def real_number(value: object) -> float:
    """NaN, which fails every check of a range, for what is no number of a usable size."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        return np.nan
    return float(value) if value <= MAX_MAGNITUDE and not value < -MAX_MAGNITUDE else np.nan


def _down(values: Floats | float) -> Integers:
    return np.floor(np.add(values, _ROUNDING)).astype(np.int64)
