"""Worlds whose cases differ from one another: by their date, their features or their customer."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from upcurve._arms import Arm
from upcurve._arrays import Booleans, Floats, Integers
from upcurve._engine import families
from upcurve._limits import MAX_ARMS, MAX_WORLD_CELLS
from upcurve.curves._packed import Packed, pack_tables
from upcurve.worlds._base import World

ArmCount = Annotated[int, Field(ge=1, le=MAX_ARMS)]
FeatureKinds = Mapping[str, Literal["number", "category"]]


class Shifts(NamedTuple):
    """Who can take a case. The turns fall into days of equal length."""

    day_length: int
    daily_cap: int
    present: Booleans
    """By day and arm."""
    retained: Floats
    """By day and arm, the share of its practice that an arm keeps as the day begins."""
    are_matched: bool = False
    """Whether a day's turns are matched to the places jointly."""


class Leaving(NamedTuple):
    """A segment may leave for good after an outcome of 0."""

    risks: Floats
    """By segment and arm, at the first case."""
    growth: float
    """What each earlier case of that arm adds to the risk, as a share of it."""
    stakes: Floats
    """For each turn, what the oracle reckons that the segment's later turns are worth."""


class CaseArrays(NamedTuple):
    """One trial's turns, as the simulator's loop reads them.

    A mean is the product of a level, the turn's scale, and the arm's curve at its practice.
    """

    family: int
    parameter: float
    """That of `families.draw_outcome`."""
    row: Integers
    """For each turn, its row of `levels`."""
    levels: Floats
    scale: Floats
    features: Floats
    """For each turn, as a policy sees named features."""
    curves: Packed
    practice: Floats
    """By segment and arm. The loop counts it up."""
    segment: Integers
    """For each turn."""
    shifts: Shifts
    leaving: Leaving


@dataclasses.dataclass(frozen=True, kw_only=True)
class Turns:
    """What a world draws for one trial. It leaves out the parts that it does not have."""

    levels: Floats
    row: Integers
    parameter: float = 1.0
    scale: Floats | None = None
    features: Floats | None = None
    curves: Packed | None = None
    experience: Floats | None = None
    segment: Integers | None = None
    shifts: Shifts | None = None
    leaving: Leaving | None = None

    def as_arrays(self, family: str) -> CaseArrays:
        turns, arms = len(self.row), self.levels.shape[1]
        segment = np.zeros(turns, np.int64) if self.segment is None else self.segment
        practice = np.zeros((segment.max() + 1, arms))
        practice += 0 if self.experience is None else self.experience
        always = Shifts(turns, turns, np.ones((1, arms), bool), np.ones((1, arms)))
        return CaseArrays(
            family=families.CODES[family],
            parameter=self.parameter,
            row=self.row,
            levels=np.ascontiguousarray(self.levels),
            scale=np.ones(turns) if self.scale is None else self.scale,
            features=np.empty((turns, 0)) if self.features is None else self.features,
            curves=self.curves or pack_tables(np.ones((arms, 1))),
            practice=practice,
            segment=segment,
            shifts=self.shifts or always,
            leaving=self.leaving or Leaving(np.empty((0, 0)), 0.0, np.empty(0)),
        )


class CaseWorld(World, abstract=True):
    """A world that draws all of a trial's turns beforehand. Its oracle is played, turn by turn."""

    _oracle: ClassVar[str]
    _unit: ClassVar[str] = "decisions"
    _lower_is_better: ClassVar[bool | None] = False
    """None where either direction makes sense."""

    def _turns(self, rng: np.random.Generator, horizon: int) -> Turns:
        raise NotImplementedError

    def _names(self) -> Sequence[str | int]:
        raise NotImplementedError

    def _family(self) -> str:
        return "bernoulli"

    def _drawn_family(self) -> str:
        """The outcomes' own family, where policies know only a wider one."""
        return self._family()

    def _feature_kinds(self) -> FeatureKinds:
        return {}

    def _arm_features(self, arms: int) -> Floats | None:
        """Numbers, by arm."""
        return None

    def _segment_horizon(self) -> int | None:
        """The turns that each segment has; None without segments."""
        return None

    def _arms(self, horizon: int) -> tuple[Arm, ...]:
        """The arms as policies know them."""
        return tuple(map(Arm, self._names()))

    def _check_size(self, turns: int, arms: int) -> None:
        width = max(arms, len(self._feature_kinds()), 8)
        if turns * width > MAX_WORLD_CELLS:
            self._refuse(
                f"a trial's cases are held in memory, so the horizon may be "
                f"{MAX_WORLD_CELLS // width:,} at most with these arms and features, not {turns:,}"
            )
