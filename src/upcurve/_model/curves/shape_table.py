"""The shapes that an arm may have, tabulated as running totals over experience."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy import float32

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.lanes import lanes
from upcurve._engine.vector_math import Singles
from upcurve._errors import InputError
from upcurve._model.shapes import SHAPES, progress
from upcurve.curves import Curve
from upcurve.curves._packed import FORMULAS

# An arm has this many slots for shapes. The first few stand for "no learning".
SLOTS, FLAT_SLOTS = 64, 4
# (fastest, slowest, count). A steep shape needs closer half-lives to match any curve of its kind.
_HALF_LIVES = {
    "flat": (1.0, 1.0, FLAT_SLOTS),
    "power": (1.0, 32768.0, 16),
    "exponential": (1.0, 32768.0, 18),
    "sigmoid": (1.5, 8192.0, 26),
}
SLOT_SHAPES = np.repeat(np.arange(len(SHAPES)), [_HALF_LIVES[name][2] for name in SHAPES])
SLOT_HALF_LIVES = np.concatenate([np.geomspace(*_HALF_LIVES[name]) for name in SHAPES])

# Knots at each of the first cases, then five to a doubling, up to 270 million.
_SINGLE_KNOTS, _KNOTS_TO_A_DOUBLING, _DOUBLINGS = 16, 5, 24
_STEPS_TO_A_KNOT = 4


def _grid(to_a_doubling: int) -> Floats:
    doublings = np.arange(_DOUBLINGS * to_a_doubling + 1) / to_a_doubling
    return np.concatenate([np.arange(_SINGLE_KNOTS), _SINGLE_KNOTS * 2**doublings])


_KNOTS = _grid(_KNOTS_TO_A_DOUBLING)
_FINE = _grid(_KNOTS_TO_A_DOUBLING * _STEPS_TO_A_KNOT)

# The values tried for a parameter of a known shape that is left to learn.
_RANGES = {"exponent": (0.05, 3.0), "rate": (0.002, 4.0)}
_PACE_RANGE = (0.5, 3000.0)


def _running_total(shape: Callable[[Floats], Floats]) -> Singles:
    """At each knot, the sum of `shape` over the cases before it."""
    widths = np.diff(_FINE)
    totals = np.cumsum(shape(_FINE[:-1] + (widths - 1) / 2) * widths)
    totals = np.concatenate([[0.0], totals])
    at_knots = [totals[:_SINGLE_KNOTS], totals[_SINGLE_KNOTS::_STEPS_TO_A_KNOT]]
    return np.concatenate(at_knots).astype(float32)


@functools.cache
def _library() -> Singles:
    columns = [
        _running_total(functools.partial(progress, SHAPES[shape], half_life)) * bool(shape)
        for shape, half_life in zip(SLOT_SHAPES, SLOT_HALF_LIVES, strict=True)
    ]
    return np.column_stack(columns)


def closest_slot(experience: Floats, means: Floats, precisions: Floats) -> int:
    """The shape nearest to these points: flat unless they rise by more than their noise."""
    shapes = np.array(
        [
            progress(SHAPES[shape], half_life, experience)
            for shape, half_life in zip(SLOT_SHAPES, SLOT_HALF_LIVES, strict=True)
        ]
    )
    shapes -= np.average(shapes, axis=1, weights=precisions, keepdims=True)
    spreads = np.sqrt(shapes**2 @ precisions)
    # The slope of each shape's least-squares line, in standard errors.
    rises = shapes @ (precisions * means) / spreads.clip(1e-6 * math.sqrt(precisions.sum()))
    rises[:FLAT_SLOTS] = 0
    # Slot 0 would mean an unknown shape.
    return int(rises.argmax()) if rises.max() > 1 else FLAT_SLOTS - 1


def _variants(curve: Curve | None) -> list[Curve]:
    """One curve if its shape is known, one for each slot if part of it is, else none."""
    if curve is None:
        return []
    unknown = [name for name in curve._unknown() if name not in ("start", "plateau")]
    if not unknown:
        return [curve]
    if type(curve) not in FORMULAS:
        return []
    # Steps of the golden ratio spread a second parameter evenly against the first.
    rising = SLOTS - FLAT_SLOTS
    shares = np.arange(-FLAT_SLOTS, rising)[:, None] * [1 / rising, 0.6180339887] % 1
    ends = np.log([_RANGES.get(name, _PACE_RANGE) for name in unknown])
    values = np.exp(ends[:, 0] + shares[:, : len(unknown)] * (ends[:, 1] - ends[:, 0]))
    return [dataclasses.replace(curve, **dict(zip(unknown, row, strict=True))) for row in values]


def tabulate(curves: Sequence[Curve | None]) -> tuple[Singles, Integers]:
    """A table of knots by shapes, and each arm's first column and number of columns in it.

    Arms of unknown shape share the columns from 0.
    """
    blocks, columns = [_library()], SLOTS
    spans: dict[Curve | None, tuple[int, int]] = {}
    for curve in dict.fromkeys(curves):
        variants = _variants(curve)
        spans[curve] = (columns, len(variants)) if variants else (0, SLOTS)
        if variants:
            blocks.append(np.column_stack([_running_total(each.shape) for each in variants]))
            columns += len(variants)
            if not np.isfinite(blocks[-1]).all():
                raise InputError(f"the shape of {curve!r} is not a finite number everywhere")
    table = np.hstack(blocks) if blocks[1:] else blocks[0]
    table.flags.writeable = False
    return table, np.array([spans[curve] for curve in curves], np.int64)


@kernel(inner=True)
def _locate(experience: float) -> tuple[int, float]:
    """The knot below, and the share of the way to the next. The last step goes on for ever."""
    if experience < _SINGLE_KNOTS:
        knot = int(experience)
    else:
        beyond = int(_KNOTS_TO_A_DOUBLING * math.log2(experience / _SINGLE_KNOTS))
        knot = min(_SINGLE_KNOTS + beyond, len(_KNOTS) - 2)
    return knot, (experience - _KNOTS[knot]) / (_KNOTS[knot + 1] - _KNOTS[knot])


@routine(inner=True, vector=True)
def mean_progress(table: Singles, span: Integers, since: float, cases: float, out: Singles) -> None:
    """For each of an arm's slots, its shape's mean over `cases` cases from experience `since`."""
    if since > _KNOTS[-2]:
        since, cases = _KNOTS[-2], _KNOTS[-2]
    low, low_share = _locate(since)
    high, high_share = _locate(since + cases)
    first, width, per_case = np.uint64(span[0]), span[1], 1 / cases
    a, b, c, d = table[low], table[low + 1], table[high], table[high + 1]
    for slot in lanes(width):
        i = first + np.uint64(slot)
        between = np.float64(c[i] - a[i])
        out[slot] = (between + high_share * (d[i] - c[i]) - low_share * (b[i] - a[i])) * per_case
    only = out[0]
    for slot in range(width, len(out)):
        out[slot] = only
