"""Rows with labels as a stream of cases: an arm for each label, and 1 for the right one."""

import functools
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from upcurve._arms import checked_name
from upcurve._arrays import Floats, Integers
from upcurve._descriptions import CheckedAs, NonNegative, Share, brief, listing
from upcurve._limits import MAX_ARMS, MAX_FEATURES, MAX_MAGNITUDE
from upcurve.worlds._cases import ArmCount, CaseWorld, FeatureKinds, Turns

_ORACLE = "the right label, always"
# TOML has no null, and NaN is not equal to itself.
_MISSING = ""


def _cell(value: object) -> str | float:
    if value is None or (isinstance(value, numbers.Real) and value != value):
        return _MISSING
    if isinstance(value, str | bool | np.bool_):
        return str(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise ValueError(f"a cell is text, a number or missing, not {brief(value)}")


_Columns = Mapping[str, Sequence[Annotated[Any, BeforeValidator(_cell)]]]


class Labelled(CaseWorld):
    """A table with a label for each row. The policy sees a row's features and guesses its label.

    It hears only whether that guess was right, so regret counts its mistakes. Each trial shuffles
    the rows, and again whenever the horizon runs past them.

    Parameters
    ----------
    table : frame, or mapping of str to sequence
        The columns. A column of numbers is a "number" feature, in any units, and any other a
        "category". None, NaN and "" are missing values.
    label : str
        The column of labels, which become the arms.
    categories : sequence of str, optional
        Columns of numeric codes, to be taken as categories.

    Examples
    --------
    >>> import upcurve as uc
    >>> world = Labelled({"legs": [2, 4, 4, 2], "animal": ["hen", "cat", "cat", "hen"]}, "animal")
    >>> uc.simulate(world, ["Uniform"], horizon=40, trials=2, seed=1).shares.index.tolist()
    ['cat', 'hen']
    """

    _oracle: ClassVar[str] = _ORACLE

    table: Annotated[Any, CheckedAs(_Columns)]
    label: str
    _: KW_ONLY
    categories: Sequence[str] = ()

    def __post_init__(self) -> None:
        table = self.table
        if hasattr(table, "iloc") and hasattr(table, "columns"):
            names = list(map(str, table.columns))
            if len(set(names)) < len(names):
                self._refuse("two columns of the table have the same name")
            columns = [column for _, column in table.items()]
            coded = [str(column.name) for column in columns if column.dtype == "category"]
            if coded and isinstance(self.categories, list | tuple):
                object.__setattr__(
                    self, "categories", list(dict.fromkeys([*self.categories, *coded]))
                )
            cells = [column.astype(object).where(column.notna(), None) for column in columns]
            object.__setattr__(self, "table", dict(zip(names, map(list, cells), strict=True)))
        super().__post_init__()

    def __repr__(self) -> str:
        rows = len(self.table[self.label])
        return f"Labelled(<{rows:,} rows of {len(self.table):,} columns>, label={self.label!r})"

    def _check(self) -> None:
        for name in (self.label, *self.categories):
            if name not in self.table:
                self._refuse(f"there is no column {brief(name)}; it has {listing(self.table)}")
        lengths = sorted(set(map(len, self.table.values())))
        if len(lengths) > 1 or lengths[0] == 0:
            self._refuse(f"every column needs the same number of rows, at least 1, not {lengths}")
        if not 1 <= len(self.table) - 1 <= MAX_FEATURES:
            self._refuse(
                f"there are {len(self.table) - 1:,} columns beside the label; give 1 to "
                f"{MAX_FEATURES}"
            )
        if not 2 <= len(self._names()) <= MAX_ARMS:
            self._refuse(f"it needs 2 to {MAX_ARMS:,} different labels, not {len(self._names()):,}")
        for name, kind in self._feature_kinds().items():
            for row, cell in enumerate(self.table[name] if kind == "number" else ()):
                if cell != _MISSING and abs(cell) > MAX_MAGNITUDE:
                    self._refuse(
                        f"table[{brief(name)}][{row}] is {brief(cell)}; a number must be finite "
                        f"and within ±{MAX_MAGNITUDE:g}"
                    )

    @functools.cached_property
    def _labels(self) -> tuple[list[str | int], Integers]:
        """The labels in order, and each row's place among them."""
        cells = self.table[self.label]
        if _MISSING in cells:
            self._refuse(f"table[{brief(self.label)}][{cells.index(_MISSING)}] has no label")
        named = {
            cell: checked_name(
                int(cell) if isinstance(cell, float) and cell.is_integer() else cell,
                "Labelled: a label",
            )
            for cell in dict.fromkeys(cells)
        }
        ordered = sorted(named, key=lambda cell: (isinstance(cell, str), cell))
        places = {cell: place for place, cell in enumerate(ordered)}
        return [named[cell] for cell in ordered], np.array([places[cell] for cell in cells])

    @functools.cached_property
    def _kinds_by_column(self) -> FeatureKinds:
        return {
            name: "category"
            if name in self.categories or any(isinstance(cell, str) and cell for cell in cells)
            else "number"
            for name, cells in self.table.items()
            if name != self.label
        }

    @functools.cached_property
    def _rows(self) -> Floats:
        columns = []
        for name, kind in self._feature_kinds().items():
            cells = self.table[name]
            values = {
                cell: code if kind == "category" else cell
                for code, cell in enumerate(dict.fromkeys(cells))
            }
            values[_MISSING] = math.nan
            columns.append(np.array([values[cell] for cell in cells], float))
        return np.column_stack(columns)

    def _names(self) -> Sequence[str | int]:
        return self._labels[0]

    def _feature_kinds(self) -> FeatureKinds:
        return self._kinds_by_column

    def _turns(self, rng: np.random.Generator, horizon: int) -> Turns:
        names, labels = self._labels
        passes = np.tile(np.arange(len(labels)), (-(-horizon // len(labels)), 1))
        rows = rng.permuted(passes, axis=1).ravel()[:horizon]
        return _labelled_turns(self._rows[rows], labels[rows], len(names))


class Clusters(CaseWorld):
    """A synthetic labelled table, drawn anew each trial, and played as `Labelled` is.

    Each label has a centre, about which its rows' numbers are normal with a standard deviation
    of 1, and its own chances for each category's values. Each number then gets a unit and an
    origin of its own.

    Parameters
    ----------
    arms : int, default 5
        The number of labels, all equally likely.
    numbers, categories : int, default 8 and 2
        The features of each kind. A category has four values.
    separation : float, default 1
        The standard deviation of the centres, and of the log chances.
    missing : float, default 0
        The share of the cells that are missing.

    Examples
    --------
    >>> import upcurve as uc
    >>> uc.simulate(Clusters(3), ["Uniform"], horizon=50, trials=2, seed=1).oracle
    'the right label, always'
    """

    _oracle: ClassVar[str] = _ORACLE

    arms: ArmCount = 5
    _: KW_ONLY
    numbers: Annotated[int, Field(ge=0)] = 8
    categories: Annotated[int, Field(ge=0)] = 2
    separation: Annotated[NonNegative, Field(le=1e6)] = 1
    missing: Share = 0

    def _check(self) -> None:
        if not 1 <= (features := self.numbers + self.categories) <= MAX_FEATURES:
            self._refuse(f"numbers and categories total {features:,}; give 1 to {MAX_FEATURES}")

    def _names(self) -> Sequence[int]:
        return range(self.arms)

    def _feature_kinds(self) -> FeatureKinds:
        return {
            f"x{place}": "number" if place < self.numbers else "category"
            for place in range(self.numbers + self.categories)
        }

    def _turns(self, rng: np.random.Generator, horizon: int) -> Turns:
        labels = rng.integers(self.arms, size=horizon)
        centres = rng.normal(0, self.separation, (self.arms, self.numbers))
        origin, unit = rng.normal(0, 5, self.numbers), 10 ** rng.uniform(-2, 3, self.numbers)
        columns = [rng.normal(centres[labels] + origin) * unit]
        for _ in range(self.categories):
            log_chances = rng.normal(0, self.separation, (self.arms, 4))
            columns.append(rng.gumbel(log_chances[labels]).argmax(axis=1))
        features = np.column_stack(columns)
        features[rng.random(features.shape) < self.missing] = math.nan
        return _labelled_turns(features, labels, self.arms)


def _labelled_turns(features: Floats, labels: Integers, arms: int) -> Turns:
    seen, row = np.unique(labels, return_inverse=True)
    return Turns(levels=(seen[:, None] == np.arange(arms)) * 1.0, row=row, features=features)
