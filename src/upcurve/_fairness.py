"""Floors (Tang et al., section 5) and caps: limits on each arm's probability at every decision."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Annotated, Any

import numpy as np

from upcurve._arms import Name, position_of, positions
from upcurve._arrays import Floats
from upcurve._descriptions import CheckedAs, Description, Pairs, Share, brief
from upcurve._errors import share

# Seven floors of 1/7 add up to a hair over 1.
_ROUNDING = 1e-9

# To a type checker a `dict[str, float]` is no `Mapping[str | int, float]`.
SharesByArm = Annotated[Mapping[Any, float], CheckedAs(Annotated[Mapping[Name, Share], Pairs])]


class Floors(Description):
    """The least probability that arms get at each decision, under any policy.

    An arm gets the largest floor that applies to it, and the best eligible arm all that is left.

    Parameters
    ----------
    each : float, default 0
        The floor of every arm.
    arms : mapping of name to float, optional
        Higher floors for the named arms (AA-fairness).
    best : sequence of float, optional
        Floors for whichever arms rank first, second and so on at the time (BK-fairness).

    Examples
    --------
    >>> Floors(each=0.05, best=[0.2, 0.1])
    Floors(each=0.05, best=(0.2, 0.1))
    """

    _field = "floors"

    each: Share = 0
    arms: SharesByArm = field(default_factory=dict)
    best: Sequence[Share] = ()

    def _check(self) -> None:
        unnamed = max(0, len(self.best) - len(self.arms))
        if self._worst_total(np.array([*self.arms.values(), *[0.0] * unnamed])) > 1 + _ROUNDING:
            total = sum(self.arms.values()) + sum(self.best)
            self._refuse(
                f"the floors add up to as much as {share(round(total, 6))}; the most is {share(1)}"
            )

    def __bool__(self) -> bool:
        return bool(self.each or any(self.arms.values()) or any(self.best))

    def _by_arm(self, names: Sequence[str | int], retired: Sequence[int] = ()) -> Floats:
        """Each arm's own floor, checked against the worst ranking of the arms in use."""
        known = positions(names, "arm")
        own = np.full(len(names), self.each)
        for name, floor in self.arms.items():
            own[position_of(name, known, "arm in floors")] = max(floor, self.each)
        in_use = np.delete(own, list(retired))
        total = self._worst_total(in_use)
        if total > 1 + _ROUNDING:
            self._refuse(
                f"with {len(in_use)} arms the floors add up to as much as "
                f"{share(round(total, 6))}; the most is {share(1)}"
            )
        return own

    def _worst_total(self, own: Floats) -> float:
        # The total is largest when the highest rank floors land on the lowest floors of arms.
        by_rank = np.zeros(len(own))
        by_rank[: len(self.best)] = sorted(self.best[: len(own)], reverse=True)
        return float(np.maximum(np.sort(own), by_rank).sum())


class Caps(Description):
    """The greatest probability that arms get at each decision, under any policy.

    An arm keeps to the smallest cap that applies to it, and what the best arm cannot take goes to
    the next best. Caps that total under 1, or that lie below a floor, are refused. They give way
    only where `eligible` leaves arms whose caps total under 1, and then all by the same factor.

    Parameters
    ----------
    each : float, default 1
        The cap of every arm.
    arms : mapping of name to float, optional
        Lower caps for the named arms.

    Examples
    --------
    >>> Caps(each=0.6, arms={"video": 0.2})
    Caps(each=0.6, arms={'video': 0.2})
    """

    _field = "caps"

    each: Share = 1
    arms: SharesByArm = field(default_factory=dict)

    def __bool__(self) -> bool:
        return min([self.each, *self.arms.values()]) < 1

    def _by_arm(
        self, names: Sequence[str | int], retired: Sequence[int] = (), floors: Floors | None = None
    ) -> Floats:
        """Each arm's cap, checked against the arms in use and their floors."""
        known = positions(names, "arm")
        own = np.full(len(names), self.each)
        for name, cap in self.arms.items():
            own[position_of(name, known, "arm in caps")] = min(cap, self.each)
        in_use = np.delete(np.arange(len(names)), list(retired))
        total = own[in_use].sum()
        if self and total < 1 - _ROUNDING:
            arms = "1 arm" if len(in_use) == 1 else f"{len(in_use)} arms"
            self._refuse(
                f"with {arms} the caps add up to {share(total)}; they must reach {share(1)}"
            )
        if floors:
            # Any arm may come to hold any rank.
            by_rank = max(floors.best[: len(in_use)], default=0)
            least = np.maximum(floors._by_arm(names, retired), by_rank)
            for arm in in_use[own[in_use] < least[in_use]]:
                which = "a floor that it may get by rank" if least[arm] == by_rank else "its floor"
                self._refuse(
                    f"the cap of {brief(names[arm])}, {share(own[arm])}, "
                    f"is below {which}, {share(least[arm])}"
                )
        return own
