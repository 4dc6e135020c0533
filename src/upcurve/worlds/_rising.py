"""Worlds whose arms change with practice."""

import dataclasses
from collections.abc import Sequence
from dataclasses import KW_ONLY

import numpy as np

from upcurve._arms import Name, positions
from upcurve._arrays import Floats
from upcurve._descriptions import Description, NonNegative, Number, Positive
from upcurve._engine.families import Family
from upcurve._limits import MAX_CASE_TYPES, MAX_CELLS
from upcurve.curves import Curve
from upcurve.curves._packed import PLATEAU, Packed, pack, pack_tables
from upcurve.worlds._base import ArmWorld
from upcurve.worlds._segments import Segments


class CaseType(Description):
    """A kind of case, with each arm's plateau for it; by default the curves' own.

    It comes with a probability in proportion to `share`.
    """

    name: Name
    plateaus: tuple[Number, ...] | None = None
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
    """Each arm's mean follows its curve. `sd` is the noise of a Gaussian `family`.

    With `case_types`, an arm has a plateau for each, and one experience from them all.
    """

    curves: tuple[Curve, ...]
    _: KW_ONLY
    case_types: tuple[CaseType, ...] = ()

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

    def _plateaus(self, kind: CaseType) -> Sequence[float | None]:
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


class Tabulated(Changing):
    """`means[arm][s]` is the mean at experience s. Past its row's end an arm keeps its last."""

    means: tuple[tuple[Number, ...], ...]

    def _check(self) -> None:
        super()._check()
        lengths = sorted({len(row) for row in self.means})
        if len(lengths) > 1 or lengths[0] == 0:
            self._refuse(f"every arm needs the same number of means, at least 1, not {lengths}")
        self._check_means(np.array(self.means), "a mean")

    def _curves(self) -> Sequence[None]:
        return [None] * len(self.means)

    def _packed(self, reach: float) -> Packed:
        return pack_tables(np.array(self.means))
