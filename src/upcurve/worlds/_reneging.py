"""The world of Liu's section 3: people who leave after one bad outcome."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Literal

from pydantic import Field

from upcurve._descriptions import Number, Positive, PositiveCount
from upcurve._limits import MAX_ARMS, MAX_FEATURES, MAX_LIFETIME
from upcurve.worlds._base import Numbers, World

Weights = Annotated[Numbers, Field(min_length=1, max_length=MAX_FEATURES)]


class Reneging(World):
    """People arrive in turn, and each stays until an outcome falls below their threshold.

    For each person and arm, features x are uniform in the unit ball, and an outcome is normal.
    The horizon counts people.

    Parameters
    ----------
    mean_weights : sequence of float
        An outcome's mean is `mean_weights`·x.
    variance_weights : sequence of float
        Its variance is `base_variance` + `variance_weights`·x.
    arms : int, default 20
        The number of arms.
    base_variance : float, default 2
        The variance where x is 0.
    thresholds : (float, float), default (-1, 1)
        People's thresholds are uniform on this range.
    tell_thresholds : bool, default True
        Whether policies and the oracle are told each person's.
    objective : {"lifetime", "total"}, default "lifetime"
        Regret is the expected lifetime lost, or the expected sum of outcomes lost.
    profiles : int, optional
        Limits people to this many sets of features, drawn anew each trial.
    feature_scale, feature_shift, outcome_scale, outcome_shift : float
        They change the units in which policies see features, outcomes and thresholds.
    """

    mean_weights: Weights
    variance_weights: Weights
    arms: Annotated[int, Field(ge=1, le=MAX_ARMS)] = 20
    _: KW_ONLY
    base_variance: Positive = 2
    thresholds: tuple[Number, Number] = (-1, 1)
    tell_thresholds: bool = True
    objective: Literal["lifetime", "total"] = "lifetime"
    profiles: PositiveCount | None = None
    feature_scale: Positive = 1
    feature_shift: Number = 0
    outcome_scale: Positive = 1
    outcome_shift: Number = 0

    def _check(self) -> None:
        if len(self.mean_weights) != len(self.variance_weights):
            self._refuse(
                f"there are {len(self.mean_weights)} mean_weights but "
                f"{len(self.variance_weights)} variance_weights"
            )
        if self.thresholds[0] > self.thresholds[1]:
            self._refuse(f"thresholds must be (lowest, highest), not {self.thresholds}")
        swing = math.hypot(*self.variance_weights)
        if swing >= self.base_variance:
            self._refuse(
                f"the variance would fall to 0 or below: base_variance ({self.base_variance:g}) "
                f"must exceed the length of variance_weights ({swing:g})"
            )
        margin = math.hypot(*self.mean_weights) - self.thresholds[0]
        least_risk = math.erfc(margin / math.sqrt(2 * (self.base_variance - swing))) / 2
        if least_risk * MAX_LIFETIME < 1:
            self._refuse(
                f"a person could stay for over {MAX_LIFETIME:,} rounds on average; raise the "
                "thresholds or the variance"
            )

    def _family(self) -> str:
        return "gaussian"

    def _names(self) -> Sequence[int]:
        return range(self.arms)
