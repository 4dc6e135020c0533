"""What a fit to past cases hands to Foresight: curves to start from, and the case mix."""

import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from upcurve._arms import Name
from upcurve._arrays import Floats
from upcurve._descriptions import Description, NonNegative, Number, brief, listing
from upcurve._errors import InputError
from upcurve._limits import MAX_CURVE_POINTS, MAX_FORESIGHT_CURVES, MAX_MAGNITUDE
from upcurve.policies._foresight import evidence
from upcurve.policies._foresight.shapes import closest_slot

_POINTS_FOR_A_SHAPE = 3
_Points = Field(max_length=MAX_CURVE_POINTS)


class PriorCurve(Description):
    """An arm's curve as past cases: at each `experience`, a `mean` and the `cases` it is worth.

    `sd` is the noise of one continuous outcome.
    """

    arm: Name
    experience: Annotated[tuple[NonNegative, ...], _Points]
    mean: Annotated[tuple[Number, ...], _Points]
    cases: Annotated[tuple[NonNegative, ...], _Points]
    sd: NonNegative | None = None

    def _check(self) -> None:
        if not len(self.experience) == len(self.mean) == len(self.cases):
            self._refuse(f"experience, mean and cases of {brief(self.arm)} differ in length")

    def _add_to(self, sums: Floats) -> None:
        """`sums` are an arm's, by case type and bin."""
        for experience, mean, cases in zip(self.experience, self.mean, self.cases, strict=True):
            rows = sums[:, evidence.bin_of(experience)]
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
def shape_of(curve: PriorCurve, binary: bool, sign: float) -> int | None:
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


class Effect(Description):
    """How one column of a case moves its outcome away from the usual case's.

    A number's effect is read off the broken line through `points` and `effects`. A label's is in
    `levels`, or 0 for a label never seen. `blank` is the effect of a missing value.
    """

    points: Annotated[tuple[Number, ...], _Points] = ()
    effects: Annotated[tuple[Number, ...], _Points] = ()
    levels: Mapping[str, Number] | None = None
    blank: Number = 0

    def _check(self) -> None:
        if bool(self.points) == (self.levels is not None):
            self._refuse("give points and effects for a number, or levels for a label")
        if len(self.points) != len(self.effects) or (np.diff(self.points) <= 0).any():
            self._refuse("points must rise, and each needs one of effects")

    def _of(self, value: Any, column: str) -> float:
        if _is_blank(value):
            return self.blank
        if self.levels is not None:
            return self.levels.get(str(value), self._loosely(value))
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.inf
        if not abs(number) <= MAX_MAGNITUDE:
            raise InputError(f"the context's {brief(column)} must be a number, not {brief(value)}")
        return float(np.interp(number, self.points, self.effects))

    def _loosely(self, value: Any) -> float:
        """As in tables, case and spacing do not matter, and 2.0 is 2."""
        whole = isinstance(value, float) and value.is_integer()
        wanted = _plain(str(int(value) if whole else value))
        return next((e for label, e in (self.levels or {}).items() if _plain(label) == wanted), 0.0)


def _plain(label: str) -> str:
    return " ".join(label.split()).casefold()


def _is_blank(value: Any) -> bool:
    return value is None or str(value).strip() in ("", "nan", "<NA>", "NaT")


def case_offset(case_mix: Mapping[str, Effect], context: Any) -> float:
    """The sum of a case's effects. Without a context it is the usual case."""
    if context is None:
        return 0.0
    columns = context.to_dict() if hasattr(context, "to_dict") else context
    if not isinstance(columns, Mapping) or set(columns) != set(case_mix):
        raise InputError(
            f"the context must give the case's {listing(case_mix)} by name, with None for a "
            f"blank, not {brief(context)}"
        )
    return math.fsum(effect._of(columns[name], name) for name, effect in case_mix.items())
