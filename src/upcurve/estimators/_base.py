"""What every estimator provides."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._descriptions import Description, brief
from upcurve._engine.families import Family
from upcurve.curves import Curve


class Estimator(Description):
    """A way of estimating an arm's plateau from its cases.

    To add one, subclass this with its settings as fields, and write `estimate`. It runs in plain
    Python on all of an arm's cases each time they change; `Summed` has a cost that does not grow.
    """

    _kinds: ClassVar[dict[str, type[Any]]] = {}

    def estimate(self, outcomes: Floats, experience: Floats, curve: Curve | None) -> float:
        """The plateau, or NaN if the cases do not tell yet.

        Parameters
        ----------
        outcomes, experience : array
            Of each case, in the order in which they were made.
        curve : Curve or None
            What is known of the arm's curve.
        """
        raise NotImplementedError(
            f"{type(self).__name__} must define estimate(outcomes, experience, curve)"
        )

    def cw(self, experience: Floats, curve: Curve | None) -> float:
        """Cʷ: what one of these cases is worth beside one in a plain mean, from 0 to 1.

        Parameters
        ----------
        experience : array
            Of each case.
        curve : Curve or None
            What is known of the arm's curve.
        """
        return 1.0

    def _path(
        self, outcomes: Floats, experience: Floats, curve: Curve, sizes: Integers, family: Family
    ) -> Floats:
        """The estimate from the first cases, for each of these rising numbers of them."""
        estimates = (self.estimate(outcomes[:size], experience[:size], curve) for size in sizes)
        return np.array([self._checked_estimate(value) for value in estimates])

    def _cw_path(self, experience: Floats, curve: Curve | None, sizes: Integers) -> Floats:
        return np.array([self._checked_cw(experience[:size], curve) for size in sizes])

    def _checked_estimate(self, value: Any) -> float:
        if not isinstance(value, int | float | np.number) or math.isinf(value):
            self._refuse(f"an estimate must be a finite number or NaN, not {brief(value)}")
        return float(value)

    def _checked_cw(self, experience: Floats, curve: Curve | None) -> float:
        value: Any = self.cw(experience, curve)
        if not isinstance(value, int | float | np.number) or not 0 <= value < math.inf:
            self._refuse(f"cw must give a finite number from 0 up, not {brief(value)}")
        return float(value)


class Summed(Estimator, abstract=True):
    """An estimator that needs only sums over the cases. Write `terms` and `from_sums`.

    In `LUCB` it keeps no cases, so its Cʷ is `LUCB(cw=...)`, or else 1.
    """

    def terms(self, outcome: float, experience: float, curve: Curve | None) -> Sequence[float]:
        """What a case with this `outcome` and `experience` adds to each sum, given the `curve`."""
        raise NotImplementedError(
            f"{type(self).__name__} must define terms(outcome, experience, curve)"
        )

    def from_sums(self, sums: Sequence[float]) -> float:
        """The plateau from the `sums` of `terms`, or NaN if the cases do not tell yet."""
        raise NotImplementedError(f"{type(self).__name__} must define from_sums(sums)")

    def estimate(self, outcomes: Floats, experience: Floats, curve: Curve | None) -> float:
        terms = [self.terms(*case, curve) for case in zip(outcomes, experience, strict=True)]
        sums = [math.fsum(column) for column in zip(*terms, strict=True)]
        return self.from_sums(sums) if terms else math.nan
