"""Sums that come out the same in any order, and from which a term can be taken back exactly.

Weights such as 1 / g(s)² span thirty orders of magnitude, so a running float would keep the
rounding of a term long after it was taken back. Here a sum is a row of integers, each counting
units 2³⁰ times smaller than the one before.
"""

import numpy as np

from upcurve._arrays import Integers
from upcurve._compile.decorators import routine

DIGITS = 8
_UNITS = 2.0 ** np.arange(90, 90 - 30 * DIGITS, -30)
_INVERSES = 1 / _UNITS


@routine
def add(digits: Integers, term: float) -> None:
    """Add a term below 2¹²⁰. What it has below 2⁻¹²⁰ is dropped."""
    for place in range(DIGITS):
        if abs(term) >= _UNITS[place]:
            part = int(term * _INVERSES[place])
            digits[place] += part
            term -= part * _UNITS[place]


@routine
def total(digits: Integers) -> float:
    value = 0.0
    for place in range(DIGITS):
        value += digits[place] * _UNITS[place]
    return value
