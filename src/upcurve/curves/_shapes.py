"""The curves' descriptions, and their values for NumPy arrays."""

import dataclasses
import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar, overload

import numpy as np
from numpy.typing import ArrayLike

from upcurve._arrays import Floats
from upcurve._descriptions import Description, Number, Positive, brief


class Curve(Description):
    """The mean outcome at experience s: start + (plateau − start) · shape(s).

    A parameter left `None` is unknown, for a policy to learn. To add a curve, subclass this with
    its parameters as fields, and write `shape`.

    Parameters
    ----------
    plateau : float, optional
        The mean outcome with unlimited practice.
    start : float or None, default 0
        The mean outcome where the shape is 0.
    """

    _kinds: ClassVar[dict[str, type[Any]]] = {}

    plateau: Number | None = None
    _: KW_ONLY
    start: Number | None = 0

    def shape(self, experience: Floats) -> Floats:
        """The share of the way from start to plateau at each `experience`, from 0 to 1."""
        raise NotImplementedError(f"{type(self).__name__} must define shape(experience)")

    @overload
    def __call__(self, experience: float) -> float: ...
    @overload
    def __call__(self, experience: ArrayLike) -> Floats: ...
    def __call__(self, experience: ArrayLike) -> float | Floats:
        if self._unknown() or self.start is None or self.plateau is None:
            self._refuse(f"it has no value without its {' and '.join(self._unknown())}")
        try:
            cases = np.asarray(experience, dtype=float)
        except (TypeError, ValueError):
            cases = np.array(np.nan)
        if not (cases >= 0).all():
            self._refuse(f"experience must be a number from 0 up, not {brief(experience)}")
        means = self.start + (self.plateau - self.start) * np.asarray(self.shape(cases), float)
        return means if means.ndim else float(means)

    def _unknown(self) -> list[str]:
        """The names of the parameters that are left to learn."""
        return [f.name for f in dataclasses.fields(self) if getattr(self, f.name) is None]

    def _known(self, name: str) -> float:
        value: float | None = getattr(self, name)
        if value is None:
            self._refuse(f"it has no shape without its {name}")
        return value


class Sigmoid(Curve):
    """S-shaped: 1 / (1 + exp(−rate · (s − midpoint))).

    Parameters
    ----------
    plateau : float, optional
        The mean outcome with unlimited practice.
    midpoint : float, optional
        The experience at which it is halfway.
    rate : float or None, default 1
        How steep it is there.
    start : float or None, default 0
        The mean outcome where the shape is 0.

    Examples
    --------
    >>> Sigmoid(plateau=0.8, midpoint=10)(10)
    0.4
    """

    midpoint: Number | None = None
    rate: Positive | None = 1

    def shape(self, experience: Floats) -> Floats:
        exponent = self._known("rate") * (self._known("midpoint") - experience)
        return np.asarray(np.exp(-np.logaddexp(0, exponent)))


class Hyperbolic(Curve):
    """Diminishing, with a long tail: s / (s + half_life).

    Parameters
    ----------
    plateau : float, optional
        The mean outcome with unlimited practice.
    half_life : float, optional
        The experience at which it is halfway.
    start : float or None, default 0
        The mean outcome where the shape is 0.

    Examples
    --------
    >>> Hyperbolic(plateau=1, half_life=10)([0, 10, 30]).tolist()
    [0.0, 0.5, 0.75]
    """

    half_life: Positive | None = None

    def shape(self, experience: Floats) -> Floats:
        return experience / (experience + self._known("half_life"))


class Exponential(Curve):
    """Diminishing: every `half_life` cases close half of the gap that is left.

    Parameters
    ----------
    plateau : float, optional
        The mean outcome with unlimited practice.
    half_life : float, optional
        The cases that close half of the gap.
    start : float or None, default 0
        The mean outcome where the shape is 0.

    Examples
    --------
    >>> round(Exponential(start=120, plateau=80, half_life=10)(20))
    90
    """

    half_life: Positive | None = None

    def shape(self, experience: Floats) -> Floats:
        return -np.expm1(-math.log(2) * experience / self._known("half_life"))


class Power(Curve):
    """The power law of practice: 1 − (1 + s / scale)^(−exponent).

    Parameters
    ----------
    plateau : float, optional
        The mean outcome with unlimited practice.
    exponent : float, optional
        How quickly the gap closes.
    scale : float or None, default 1
        The cases that count as one unit of practice.
    start : float or None, default 0
        The mean outcome where the shape is 0.
    """

    exponent: Positive | None = None
    scale: Positive | None = 1

    def shape(self, experience: Floats) -> Floats:
        return -np.expm1(-self._known("exponent") * np.log1p(experience / self._known("scale")))


class Ramp(Curve):
    """A straight line that reaches the plateau after `length` cases.

    Parameters
    ----------
    plateau : float, optional
        The mean outcome with unlimited practice.
    length : float, optional
        The experience at which it levels off.
    start : float or None, default 0
        The mean outcome where the shape is 0.
    """

    length: Positive | None = None

    def shape(self, experience: Floats) -> Floats:
        return np.minimum(experience / self._known("length"), 1.0)


class Flat(Curve):
    """No learning: at the plateau from the first case.

    Parameters
    ----------
    plateau : float, optional
        The mean outcome.
    start : float or None, default 0
        It has no effect.
    """

    def shape(self, experience: Floats) -> Floats:
        return np.ones_like(experience, dtype=float)
