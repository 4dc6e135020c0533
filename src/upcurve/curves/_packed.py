"""Curves as arrays, for compiled code. A user's own curve is packed as a table of its values."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel, routine
from upcurve._errors import InputError
from upcurve._limits import MAX_TABLE_VALUES
from upcurve.curves._shapes import Curve, Exponential, Flat, Hyperbolic, Power, Ramp, Sigmoid

FLAT, TABLE, SIGMOID, HYPERBOLIC, EXPONENTIAL, POWER, RAMP = range(7)
# Each built-in curve's code, and the parameters of its shape.
FORMULAS: dict[type[Curve], tuple[int, tuple[str, ...]]] = {
    Flat: (FLAT, ()),
    Sigmoid: (SIGMOID, ("midpoint", "rate")),
    Hyperbolic: (HYPERBOLIC, ("half_life",)),
    Exponential: (EXPONENTIAL, ("half_life",)),
    Power: (POWER, ("exponent", "scale")),
    Ramp: (RAMP, ("length",)),
}
# The columns of `Packed.rows`. For a table, FIRST is its row in `Packed.tables`.
CODE, START, PLATEAU, FIRST, SECOND = range(5)


class Packed(NamedTuple):
    rows: Floats
    tables: Floats


def needs_table(curve: Curve | None) -> bool:
    return curve is not None and type(curve) not in FORMULAS


def pack(curves: Sequence[Curve], reach: float) -> Packed:
    """Pack curves for experience up to `reach`. An unknown parameter becomes NaN."""
    own = sum(map(needs_table, curves))
    length = math.ceil(reach) + 2 if own else 0
    if own * length > MAX_TABLE_VALUES:
        raise InputError(
            f"curves of your own are tabulated, and {own:,} of them up to experience "
            f"{reach:,.0f} pass the limit of {MAX_TABLE_VALUES:,} values"
        )
    packed, table = Packed(np.zeros((len(curves), 5)), np.empty((own, length))), 0
    for row, curve in zip(packed.rows, curves, strict=True):
        code, names = FORMULAS.get(type(curve), (TABLE, ()))
        values = [code, curve.start, curve.plateau, *(getattr(curve, name) for name in names)]
        row[: len(values)] = [math.nan if value is None else value for value in values]
        if code == TABLE:
            packed.tables[table] = curve.shape(np.arange(length, dtype=float))
            if not np.isfinite(packed.tables[table]).all():
                raise InputError(f"the shape of {curve!r} is not a finite number everywhere")
            row[FIRST], table = table, table + 1
    return packed


def pack_tables(means: Floats) -> Packed:
    """Pack means given for every experience, a row an arm."""
    rows = np.zeros((len(means), 5))
    rows[:, CODE], rows[:, PLATEAU], rows[:, FIRST] = TABLE, 1, np.arange(len(means))
    return Packed(rows, np.array(means, float, order="C"))


@routine
def formula(code: int, first: float, second: float, experience: float) -> float:
    """The shape of a built-in curve."""
    if code == SIGMOID:
        return 1 / (1 + math.exp(second * (first - experience)))
    if code == HYPERBOLIC:
        return experience / (experience + first)
    if code == EXPONENTIAL:
        return -math.expm1(-math.log(2) * experience / first)
    if code == POWER:
        return -math.expm1(-first * math.log1p(experience / second))
    return min(experience / first, 1.0) if code == RAMP else 1.0


@kernel
def shape_at(packed: Packed, curve: int, experience: float) -> float:
    """A table is read along straight lines between its entries, and holds its last value."""
    rows, tables = packed
    code = int(rows[curve, CODE])
    if code == FLAT:
        return 1.0
    if code != TABLE:
        return formula(code, rows[curve, FIRST], rows[curve, SECOND], experience)
    table, last = int(rows[curve, FIRST]), tables.shape[1] - 1
    below = int(min(experience, last))
    low: float = tables[table, below]
    high: float = tables[table, min(below + 1, last)]
    return low + (experience - below) * (high - low)


@kernel
def mean_at(packed: Packed, curve: int, experience: float) -> float:
    start: float = packed.rows[curve, START]
    plateau: float = packed.rows[curve, PLATEAU]
    return start + (plateau - start) * shape_at(packed, curve, experience)
