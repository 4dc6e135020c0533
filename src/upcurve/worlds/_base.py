"""What every world provides."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np

from upcurve._arms import Arm, Name, SharedExperience, positions, sharing_matrix
from upcurve._arrays import Floats
from upcurve._descriptions import CheckedAs, Description, NonNegative, Number
from upcurve._engine import families
from upcurve._limits import MAX_ARMS
from upcurve.curves import Curve
from upcurve.curves._packed import Packed

Numbers = Annotated[Sequence[float] | Floats, CheckedAs(Sequence[Number])]
NonNegatives = Annotated[Sequence[float] | Floats, CheckedAs(Sequence[NonNegative])]


class World(Description):
    """A simulated source of outcomes.

    For arms that are drawn anew each trial, subclass this and write `draw`.
    """

    _kinds: ClassVar[dict[str, type[Any]]] = {}

    def draw(self, rng: np.random.Generator) -> "World":
        """The world of one trial.

        Parameters
        ----------
        rng : numpy.random.Generator
            The trial's own generator. Draw from no other, so that the seed fixes the run.
        """
        return self

    def _family(self) -> str:
        return self.draw(np.random.default_rng(0))._family()

    def _names(self) -> Sequence[str | int]:
        return self.draw(np.random.default_rng(0))._names()


class WorldArrays(NamedTuple):
    """A world of arms as the simulator's loop reads it."""

    family: int
    parameters: Floats
    """For each arm, the parameter of `families.draw_outcome`."""
    curves: Packed
    """One for each case type and arm, at `case_type * arms + arm`."""
    case_shares: Floats


class ArmWorld(World, abstract=True):
    """A world in which an outcome depends on the arm and its experience.

    `experience` is what the arms have before the first case. With `tell_shapes`, policies are
    told each curve's shape, but never its plateau.
    """

    _: KW_ONLY
    names: Sequence[Name] | None = None
    experience: NonNegative | NonNegatives = 0
    bonus: Number | Numbers = 0
    shared_experience: SharedExperience | None = None
    tell_shapes: bool = False

    def _curves(self) -> Sequence[Curve | None]:
        """Each arm's curve, or None where it has no formula."""
        raise NotImplementedError

    def _family(self) -> str:
        raise NotImplementedError

    def _packed(self, reach: float) -> Packed:
        raise NotImplementedError

    def _count(self) -> int:
        return len(self._curves())

    def _parameters(self) -> Floats:
        return np.ones(self._count())

    def _case_shares(self) -> Floats:
        return np.ones(1)

    def _outcome_range(self) -> tuple[float, float]:
        return families.outcome_range(self._family(), self._parameters().max())

    def _check(self) -> None:
        if not 1 <= self._count() <= MAX_ARMS:
            self._refuse(f"there are {self._count() or 'no'} arms; give 1 to {MAX_ARMS:,}")
        for name in ("names", "experience", "bonus"):
            self._check_one_for_each_arm(name)
        positions(self._names(), "arm")
        self._sharing()

    def _check_one_for_each_arm(self, name: str) -> None:
        values = getattr(self, name)
        if isinstance(values, tuple) and len(values) != self._count():
            self._refuse(f"{name} has {len(values)} entries for {self._count()} arms")

    def _check_means(self, means: Floats, what: str) -> None:
        """`means` has a row for each arm."""
        low, high = self._outcome_range()
        for place in np.argwhere((means < low) | (means > high))[:1]:
            allowed = f"from {low:g} to {high:g}" if high < np.inf else f"{low:g} or more"
            self._refuse(
                f"{what} of arm {self._names()[place[0]]!r} is {means[tuple(place)]:g}, but a "
                f"{self._family()} mean is {allowed}"
            )

    def _for_each_arm(self, values: float | Sequence[float] | Floats) -> Floats:
        return np.full(self._count(), values, float)

    def _names(self) -> Sequence[str | int]:
        return self.names or range(self._count())

    def _sharing(self) -> Floats:
        return sharing_matrix(self.shared_experience, self._names())

    def _arms(self) -> tuple[Arm, ...]:
        """The arms as policies know them."""
        told = [
            dataclasses.replace(curve, plateau=None) if curve and self.tell_shapes else None
            for curve in self._curves()
        ]
        experience, bonus = self._for_each_arm(self.experience), self._for_each_arm(self.bonus)
        if any(told):
            return tuple(map(Arm, self._names(), told, experience, bonus))
        return _untold_arms(tuple(self._names()), tuple(experience), tuple(bonus))

    def _as_arrays(self, reach: float) -> WorldArrays:
        """The world for experience up to `reach`."""
        code = families.CODES[self._family()]
        return WorldArrays(code, self._parameters(), self._packed(reach), self._case_shares())


@functools.lru_cache(maxsize=4)
def _untold_arms(
    names: tuple[str | int, ...], experience: tuple[float, ...], bonus: tuple[float, ...]
) -> tuple[Arm, ...]:
    """A world that is drawn anew each trial has the same ones every time."""
    return tuple(map(Arm, names, [None] * len(names), experience, bonus))
