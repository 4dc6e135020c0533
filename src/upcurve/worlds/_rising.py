"""Worlds whose arms change with practice."""

import dataclasses
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Protocol, cast

import numpy as np

from upcurve._arms import Name, positions
from upcurve._arrays import Floats
from upcurve._descriptions import CheckedAs, Description, NonNegative, Number, Positive
from upcurve._engine.families import Family
from upcurve._limits import MAX_CASE_TYPES, MAX_CELLS
from upcurve.curves import Curve
from upcurve.curves._packed import PLATEAU, Packed, pack, pack_tables
from upcurve.worlds._base import ArmWorld, Numbers
from upcurve.worlds._segments import Segments


class CaseType(Description):
    """A kind of case in a `Rising` world.

    Parameters
    ----------
    name : str or int
        What it is called.
    plateaus : sequence of float, optional
        Each arm's plateau for it; by default the curves' own.
    share : float, default 1
        It comes with a probability in proportion to this.
    """

    name: Name
    plateaus: Numbers | None = None
    share: Positive = 1


class Changing(ArmWorld, abstract=True):
    _: KW_ONLY
    family: Family = "bernoulli"
    sd: NonNegative = 1

    def _family(self) -> str:
        return self.family

    def _parameters(self) -> Floats:
        return self._for_each_arm(self.sd)


class Rising(Changing):
    """Each arm's mean follows its curve.

    Parameters
    ----------
    curves : sequence of Curve
        One for each arm, with every parameter given.
    case_types : sequence of CaseType, optional
        An arm has a plateau for each, and one experience from them all.
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, default "bernoulli"
        The distribution of the outcomes about their mean.
    sd : float, default 1
        The standard deviation of Gaussian outcomes.
    names : sequence of str or int, optional
        The arms' names; 0, 1, 2 and so on by default.
    experience : float or sequence of float, default 0
        What the arms have before the first case.
    bonus : float or sequence of float, default 0
        Added to the arms' values, as in `Arm`.
    shared_experience : mapping, optional
        `{practised: {other: gain}}`: what the other arm gains from each of those cases.
    tell_shapes : bool, default False
        Whether policies are told each curve's shape. They are never told its plateau.

    Examples
    --------
    >>> from upcurve import curves
    >>> world = Rising([curves.Flat(0.6), curves.Ramp(0.9, length=50)], names=["old", "new"])
    >>> world.curves[1](25)
    0.45
    """

    curves: Sequence[Curve]
    _: KW_ONLY
    case_types: Sequence[CaseType] = ()

    def as_segments(self) -> Segments:
        """The same world with independent case types: each has its own policy and experience."""
        if not self.case_types:
            self._refuse("it has no case types to make segments of")
        worlds = {
            kind.name: dataclasses.replace(self, curves=self._curves_for(kind), case_types=())
            for kind in self.case_types
        }
        return Segments(worlds, {kind.name: kind.share for kind in self.case_types})

    def _curves_for(self, kind: CaseType) -> tuple[Curve, ...]:
        pairs = zip(self.curves, self._plateaus(kind), strict=True)
        return tuple(dataclasses.replace(curve, plateau=plateau) for curve, plateau in pairs)

    def _plateaus(self, kind: CaseType) -> Sequence[float | None] | Floats:
        return [curve.plateau for curve in self.curves] if kind.plateaus is None else kind.plateaus

    def _check(self) -> None:
        super()._check()
        self._check_case_types()
        given = self.case_types and all(kind.plateaus for kind in self.case_types)
        for name, curve in zip(self._names(), self.curves, strict=True):
            if unknown := [part for part in curve._unknown() if not (given and part == "plateau")]:
                self._refuse(f"the curve of arm {name!r} needs its {' and '.join(unknown)}")
        ends = np.array([(curve.start, curve.plateau) for curve in self.curves], float)
        self._check_means(ends, "the start or plateau")

    def _check_case_types(self) -> None:
        kinds, arms = len(self.case_types), self._count()
        if kinds > MAX_CASE_TYPES or kinds * arms > MAX_CELLS:
            self._refuse(
                f"there are {kinds:,} case types; the most is {MAX_CASE_TYPES:,}, and "
                f"{MAX_CELLS:,} for arms times case types"
            )
        positions([kind.name for kind in self.case_types], "case type")
        for kind in self.case_types:
            plateaus = np.array(self._plateaus(kind), float)
            if len(plateaus) != arms:
                self._refuse(
                    f"case type {kind.name!r} has {len(plateaus)} plateaus for {arms} arms"
                )
            self._check_means(plateaus, f"for case type {kind.name!r} the plateau")

    def _case_shares(self) -> Floats:
        shares = np.array([kind.share for kind in self.case_types] or [1], float)
        return np.asarray(shares / shares.sum())

    def _curves(self) -> Sequence[Curve]:
        return self.curves

    def _packed(self, reach: float) -> Packed:
        rows, tables = pack(self.curves, reach)
        if self.case_types:
            rows = np.tile(rows, (len(self.case_types), 1))
            rows[:, PLATEAU] = np.ravel(np.array(list(map(self._plateaus, self.case_types)), float))
        return Packed(rows, tables)


class _Frame(Protocol):
    """A pandas frame, without importing pandas."""

    def __len__(self) -> int: ...
    def to_numpy(self) -> Any: ...


class Tabulated(Changing):
    """Each arm's mean is read from a table.

    Parameters
    ----------
    means : sequence of sequences of float, array or frame
        `means[arm][s]` is the mean at experience s. Past its row's end an arm keeps its last.
    family, sd, names, experience, bonus, shared_experience, tell_shapes
        As in `Rising`.
    """

    means: Annotated[Sequence[Numbers] | Floats | _Frame, CheckedAs(Sequence[Sequence[Number]])]

    def _check(self) -> None:
        super()._check()
        lengths = sorted({len(row) for row in cast(Any, self.means)})
        if len(lengths) > 1 or lengths[0] == 0:
            self._refuse(f"every arm needs the same number of means, at least 1, not {lengths}")
        self._check_means(np.array(self.means), "a mean")

    def _curves(self) -> Sequence[None]:
        return [None] * len(self.means)

    def _packed(self, reach: float) -> Packed:
        return pack_tables(np.array(self.means))
