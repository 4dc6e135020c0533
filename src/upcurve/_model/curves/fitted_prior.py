"""Curves to start from, such as a fit hands over, counted as if they were past cases."""

import functools
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from upcurve._arms import Name
from upcurve._descriptions import Description, NonNegative, Number, brief
from upcurve._limits import MAX_CURVE_POINTS, MAX_FORESIGHT_CURVES
from upcurve._model.cases import Frame
from upcurve._model.curves.evidence import Points
from upcurve._model.curves.shape_table import closest_slot
from upcurve._model.curves.state import KnownCurves
from upcurve._model.families import BERNOULLI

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


def take_priors(
    priors: Sequence[PriorCurve | None], known: KnownCurves, frame: Frame, sign: float
) -> Points | None:
    """Note the arms' shapes in `known`, and return their points for every case type."""
    binary, parts = frame.family is BERNOULLI, []
    for arm, curve in enumerate(priors):
        if curve is None:
            continue
        known.has_level[arm], slot = True, _shape_of(curve, binary, sign)
        if slot and known.spans[arm, 0] == 0:
            known.spans[arm] = slot, 1
        experience, cases = np.array(curve.experience, float), np.array(curve.cases, float)
        means = sign * np.array(curve.mean) + (binary and sign < 0)
        # A point's mean accounts for one of its cases, and the noise for the others.
        scatter = (curve.sd or 0) ** 2 * (cases - 1).clip(0)
        for kind in range(frame.case_types):
            whose = np.full(len(cases), kind * frame.arms + arm)
            parts.append((whose, experience, cases, means, scatter, 0 * cases))
    return Points(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
