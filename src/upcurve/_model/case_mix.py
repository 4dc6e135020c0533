"""The case mix: what a case's columns add to its mean, on the link scale."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from upcurve._arrays import Floats
from upcurve._descriptions import Description, Number, brief
from upcurve._errors import InputError
from upcurve._limits import MAX_CURVE_POINTS, MAX_MAGNITUDE
from upcurve._model.labels import name_key

_Points = Field(max_length=MAX_CURVE_POINTS)


class Effect(Description):
    """How one column of a case moves its outcome away from the usual case's.

    A number's effect is read off the broken line through `points` and `effects`. A label's is in
    `levels`, or 0 for a label never seen. `blank` is the effect of a missing value.
    """

    points: Annotated[Sequence[Number], _Points] = ()
    effects: Annotated[Sequence[Number], _Points] = ()
    levels: Mapping[str, Number] | None = None
    blank: Number = 0

    def _check(self) -> None:
        if bool(self.points) == (self.levels is not None):
            self._refuse("give points and effects for a number, or levels for a label")
        if len(self.points) != len(self.effects) or (np.diff(self.points) <= 0).any():
            self._refuse("points must rise, and each needs one of effects")

    def _at(self, numbers: ArrayLike) -> Floats:
        """The effects of numbers, where NaN is a blank."""
        values = np.asarray(numbers, np.float64)
        return np.where(np.isnan(values), self.blank, np.interp(values, self.points, self.effects))

    def _of(self, value: Any, column: str) -> float:
        if _is_blank(value):
            return self.blank
        if self.levels is not None:
            return self.levels.get(str(value), self._by_key.get(name_key(value), 0.0))
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.inf
        if not abs(number) <= MAX_MAGNITUDE:
            raise InputError(f"the context's {brief(column)} must be a number, not {brief(value)}")
        return float(self._at(number))

    def _is_new(self, label: object) -> bool:
        return not _is_blank(label) and name_key(label) not in self._by_key

    @functools.cached_property
    def _by_key(self) -> dict[str, float]:
        """Where two labels are spelt alike, the first counts."""
        return {name_key(label): e for label, e in reversed(list((self.levels or {}).items()))}


def _is_blank(value: Any) -> bool:
    return value is None or str(value).strip() in ("", "nan", "<NA>", "NaT")
