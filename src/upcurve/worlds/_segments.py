"""Independent copies of a bandit, side by side."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from upcurve._arms import Name
from upcurve._arrays import Integers
from upcurve._descriptions import CheckedAs, Pairs, Positive, listing
from upcurve._limits import MAX_CASE_TYPES
from upcurve.worlds._base import World

_Worlds = Annotated[Mapping[Name, World], Field(min_length=1, max_length=MAX_CASE_TYPES), Pairs]
_Shares = Annotated[Mapping[Name, Positive], Pairs]


class Segments(World):
    """A world for each segment, with a policy and experience of its own (Tang et al., EC.5.2).

    The segments' regrets are added up. A delay counts the decisions of its own segment.

    Parameters
    ----------
    worlds : mapping of name to World
        Each segment's world. All need the same arms.
    shares : mapping of name to float, optional
        The horizon's cases are dealt in proportion to these; equally by default.
    """

    worlds: Annotated[Mapping[Any, World], CheckedAs(_Worlds)]
    shares: Annotated[Mapping[Any, float], CheckedAs(_Shares)] | None = None

    def _check(self) -> None:
        if self.shares is not None and set(self.shares) != set(self.worlds):
            self._refuse(
                f"shares names {listing(self.shares) or 'none'}, but the segments are "
                + listing(self.worlds)
            )

    def _family(self) -> str:
        return next(iter(self.worlds.values()))._family()

    def _names(self) -> Sequence[str | int]:
        return next(iter(self.worlds.values()))._names()

    def _cases(self, totals: Integers) -> Integers:
        """Each segment's part of each of these totals, by D'Hondt's rule: no part ever shrinks."""
        weights = np.array([self.shares[name] if self.shares else 1.0 for name in self.worlds])
        # From just short of the quotas, so that rounding cannot overshoot.
        cases = (np.outer(totals, weights / weights.sum()) * (1 - 1e-12)).astype(np.int64)
        while len(short := np.flatnonzero(cases.sum(axis=1) < totals)):
            cases[short, ((cases[short] + 1) / weights).argmin(axis=1)] += 1
        return cases.T
