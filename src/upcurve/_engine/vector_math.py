"""A logarithm, an exponential and bounds in single precision that loops can vectorise.

The C library's versions are calls, which keep a loop scalar and ten times slower.
"""

from typing import Any

import numpy as np
from numpy import float32, int32
from numpy.typing import NDArray

from upcurve._compile.decorators import kernel
from upcurve._compile.extensions import reinterpreting

Singles = NDArray[np.float32]

_ROOT_HALF_BITS = 0x3F3504F3
_MANTISSA_BITS = 23
_LOG_2 = 0.6931471805599453


_bits_of = reinterpreting(float32, int32)
_from_bits = reinterpreting(int32, float32)


@kernel(python=np.maximum)
def at_least(x: Any, low: Any) -> Any:
    """One instruction, where `np.maximum` takes five. A NaN in `x` stays."""
    return low if low > x else x


@kernel(python=np.minimum)
def at_most(x: Any, high: Any) -> Any:
    return high if high < x else x


@kernel
def quick_log(x: float32) -> float32:
    """For a positive, normal number: x = 2ᵉ·m with m near 1, and a series in (m − 1)/(m + 1)."""
    bits = _bits_of(x)
    exponent = int32(int32(bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS)
    m = _from_bits(int32(bits - (exponent << _MANTISSA_BITS)))
    t = (m - float32(1)) / (m + float32(1))
    q = t * t
    series = float32(2) + q * (float32(2 / 3) + q * (float32(2 / 5) + q * float32(0.2957)))
    return float32(float32(exponent) * float32(_LOG_2) + t * series)


@kernel
def quick_exp(x: float32) -> float32:
    """For x up to 80. Below −40 it stays at e⁻⁴⁰, so that products of it remain normal numbers."""
    doublings = at_least(x, float32(-40)) * float32(1 / _LOG_2)
    whole = np.floor(doublings + float32(0.5))
    r = (doublings - whole) * float32(_LOG_2)
    tail = float32(1 / 6) + r * (float32(1 / 24) + r * float32(1 / 120))
    series = float32(1) + r * (float32(1) + r * (float32(1 / 2) + r * tail))
    return float32(_from_bits(int32((int32(whole) + 127) << _MANTISSA_BITS)) * series)
