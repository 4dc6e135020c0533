"""Floors and caps, turned from shares into whole numbers of the next cases."""

import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._arrays import Floats, Integers
from upcurve._errors import InputError
from upcurve._tables.cells import counted

if TYPE_CHECKING:
    from upcurve._fairness import Floors

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Limits:
    """Cases for each eligible arm."""

    least: Integers
    most: Integers
    caps: Integers
    """The most there would be without floors."""
    floors_met: bool


def recent_shares(log: CaseLog) -> Floats:
    arm = log.arm if log.recent is None else log.arm[log.recent]
    return np.bincount(arm, minlength=len(log.names)) / len(arm)


def floor_shares(
    log: CaseLog, floors: "Floors | None", eligible: Integers, ranking: Integers
) -> Floats:
    """Each eligible arm's floor, where `ranking` orders them for `Floors.best`."""
    if floors is None:
        return np.zeros(len(eligible))
    from upcurve._fairness import Floors  # Loads Numba, which a plan does not otherwise need.

    if not isinstance(floors, Floors):
        raise InputError(f"floors is {floors!r}; give Floors, such as Floors(each=0.05).")
    own = np.full(len(log.names), float(floors.each))
    for name, floor in floors.arms.items():
        position = log.position(name, "an arm with a floor")
        own[position] = max(own[position], floor)
    shares = own[eligible]
    for arm, floor in zip(ranking, floors.best, strict=False):
        shares[arm] = max(shares[arm], floor)
    if shares.sum() > 1 + _ROUNDING:
        raise InputError(
            f"With {counted(len(shares), 'eligible arm')} the floors add up to {shares.sum():.6g}, "
            f"and the most is 1. An even share is {1 / len(shares):.4g}."
        )
    return shares


def whole_caps(cap: object, recent: Floats, cases: int) -> Integers:
    """Rounded down, but never below an even share rounded up, so that every case finds an arm."""
    arms = len(recent)
    even = -(-cases // arms)
    if cap is None:
        return np.full(arms, cases)
    if isinstance(cap, str) and cap == "auto":
        return _down(2 * recent * cases).clip(even, cases)
    if isinstance(cap, bool) or not isinstance(cap, numbers.Real) or not 0 < float(cap) <= 1:
        raise InputError(
            f"The cap is {cap!r}; give a share above 0 and at most 1, such as 0.3, or none."
        )
    if float(cap) * arms < 1 - _ROUNDING:
        raise InputError(
            f"A cap of {float(cap):g} leaves cases over: with {counted(arms, 'eligible arm')} "
            f"it must be at least 1/{arms}."
        )
    return np.full(arms, max(int(float(cap) * cases + _ROUNDING), even))


def whole_limits(floors: Floats, cap: object, caps: Integers, cases: int) -> Limits:
    """Floors are rounded up if they all can be. They lift the default caps, but not a given one."""
    if isinstance(cap, numbers.Real) and floors.max() > float(cap) + _ROUNDING:
        raise InputError(
            f"A floor of {floors.max():g} is above the cap of {float(cap):g}; lower it."
        )
    least = -_down(-floors * cases)
    caps = np.maximum(caps, least)
    if least.sum() <= cases:
        return Limits(least, caps, caps, floors_met=True)
    return Limits(_down(floors * cases), least, caps, floors_met=False)


def _down(values: Floats) -> Integers:
    return np.floor(values + _ROUNDING).astype(np.int64)
