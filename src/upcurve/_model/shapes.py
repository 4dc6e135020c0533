"""Normalised shapes: mean(s) = start + (plateau − start) · progress(s).

A rising shape goes from 0 at experience 0 towards 1, and is at ½ at its half-life. Given the shape
the mean is linear in start and plateau, both in the outcome's own units. The plateau is never
worse than the start.
"""

import numpy as np
from numpy.typing import ArrayLike

from upcurve._arrays import Floats

SHAPES = ("flat", "power", "exponential", "sigmoid")
FLAT = SHAPES.index("flat")


def progress(shape: str, half_life: ArrayLike, experience: ArrayLike) -> Floats:
    """The share of the way from start to plateau. The arrays broadcast; a flat curve is at 1."""
    x = np.asarray(experience, dtype=np.float64) / np.asarray(half_life, dtype=np.float64)
    if shape == "flat":
        return np.ones_like(x)
    if shape == "power":
        return np.asarray(1 - (1 + 3 * x) ** -0.5)
    if shape == "exponential":
        return np.asarray(1 - np.exp2(-x))
    if shape == "sigmoid":
        return np.asarray(1 - 1 / (1 + x**4))
    raise ValueError(f"unknown shape {shape!r}: expected one of {SHAPES}")
