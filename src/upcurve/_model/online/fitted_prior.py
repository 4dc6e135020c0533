"""Curves to start from, such as a fit hands over, counted as if they were past cases."""

import functools
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from upcurve._arms import Name
from upcurve._arrays import Floats
from upcurve._descriptions import Description, NonNegative, Number, brief
from upcurve._limits import MAX_CURVE_POINTS, MAX_FORESIGHT_CURVES
from upcurve._model.bins import fixed_bin
from upcurve._model.online import evidence
from upcurve._model.online.shape_table import closest_slot
from upcurve._model.online.state import OnlineModel

_POINTS_FOR_A_SHAPE = 3
_Points = Field(max_length=MAX_CURVE_POINTS)


class PriorCurve(Description):
    """An arm's curve as past cases: at each `experience`, a `mean` and the `cases` it is worth.

    `sd` is the noise of one continuous outcome.
    """

    arm: Name
    experience: Annotated[Sequence[NonNegative], _Points]
    mean: Annotated[Sequence[Number], _Points]
    cases: Annotated[Sequence[NonNegative], _Points]
    sd: NonNegative | None = None

    def _check(self) -> None:
        if not len(self.experience) == len(self.mean) == len(self.cases):
            self._refuse(f"experience, mean and cases of {brief(self.arm)} differ in length")

    def _add_to(self, sums: Floats) -> None:
        """`sums` are an arm's, by case type and bin."""
        for experience, mean, cases in zip(self.experience, self.mean, self.cases, strict=True):
            rows = sums[:, fixed_bin(experience)]
            rows[:, [evidence.COUNT, evidence.WEIGHT]] += cases
            rows[:, evidence.PRACTICE] += cases * experience
            rows[:, evidence.TOTAL] += cases * mean
            rows[:, evidence.SQUARES] += cases * mean**2
        # A bin's mean accounts for one of its cases, and the noise for the others.
        if self.sd:
            sums[..., evidence.SQUARES] += self.sd**2 * np.maximum(
                sums[..., evidence.WEIGHT] - 1, 0
            )


@functools.lru_cache(maxsize=MAX_FORESIGHT_CURVES)
def _shape_of(curve: PriorCurve, binary: bool, sign: float) -> int | None:
    """The slot of the shape that the curve's points show, or None if they are too few.

    Were the shape left free, a segment's bad outcomes would pass for a slow start, and the
    prior's later points would keep promising a recovery.
    """
    cases, means = np.array(curve.cases), np.array(curve.mean)
    if len(set(np.array(curve.experience)[cases > 0])) < _POINTS_FOR_A_SHAPE:
        return None
    mean = np.average(means, weights=cases)
    noise = mean * (1 - mean) if binary else (curve.sd or 0) ** 2
    precisions = cases / max(noise, (1e-6 * np.ptp(means)) ** 2, 1e-100)
    return closest_slot(np.array(curve.experience), sign * (means - mean), precisions)


def add_prior(model: OnlineModel, arm: int, curve: PriorCurve) -> None:
    """The posterior sees it once the model is next digested."""
    curve._add_to(model.sums[:, arm])
    model.known.has_level[arm] = True
    slot = _shape_of(curve, model.binary, model.sign)
    if slot and model.known.spans[arm, 0] == 0:
        model.known.spans[arm] = slot, 1
