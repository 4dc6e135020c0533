"""Reading a decision's context."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from upcurve._arms import position_of, positions
from upcurve._arrays import Booleans, Floats
from upcurve._descriptions import brief, listing
from upcurve._errors import InputError
from upcurve._limits import MAX_FEATURES, MAX_MAGNITUDE


def feature_matrix(context: Any, names: Sequence[str | int], eligible: Booleans) -> Floats:
    """An arms × features array, from such an array or from a mapping of names to features.

    A mapping may leave out arms that are not eligible. An array has a row for every arm ever
    added, or for the eligible ones alone.
    """
    if not isinstance(context, np.ndarray):
        context = _rows_by_name(context, names)
    if isinstance(context, Mapping):
        known = positions(names, "arm")
        rows = [position_of(name, known, "arm in the context") for name in context]
        if missing := sorted(set(np.flatnonzero(eligible).tolist()) - set(rows)):
            raise InputError(
                f"the context has no features for {listing(names[a] for a in missing)}"
            )
        given = _numbers(list(context.values()))
    else:
        given = _numbers(context)
        if len(given) == len(names):
            return given
        rows = np.flatnonzero(eligible).tolist()
        if len(given) != len(rows):
            raise InputError(
                f"the context has {len(given)} rows, but needs one for each of {len(names)} arms"
            )
    matrix = np.zeros((len(names), given.shape[1]))
    matrix[rows] = given
    return matrix


def _rows_by_name(context: Any, names: Sequence[str | int]) -> Any:
    """A frame indexed by arm is read by name, not by position."""
    if hasattr(context, "iloc") and context.index.is_unique and set(context.index) <= set(names):
        return dict(zip(context.index, context.to_numpy(), strict=True))
    return context


def _numbers(rows: Any) -> Floats:
    try:
        matrix = np.array(rows, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            "the context is ragged or not numeric: every arm needs the same number of features, "
            f"all numbers, not {brief(rows)}"
        ) from None
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(
            f"the context must have a row of features for each arm, not the shape {matrix.shape}"
        )
    if matrix.shape[1] > MAX_FEATURES:
        raise InputError(
            f"the context has {matrix.shape[1]:,} features; the limit is {MAX_FEATURES}"
        )
    # One quick test clears nearly every context.
    if not np.vdot(matrix, matrix) <= MAX_MAGNITUDE**2:
        for row, column in np.argwhere(~(np.abs(matrix) <= MAX_MAGNITUDE)):
            raise InputError(
                f"the context holds {matrix[row, column]} in row {row}, column {column}; "
                f"features must be finite and within ±{MAX_MAGNITUDE:g}"
            )
    return matrix
