"""Worlds that draw their arms anew each trial."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from upcurve._arms import Name, positions
from upcurve._descriptions import Description, NonNegative, Number
from upcurve._engine.families import Family
from upcurve._limits import MAX_ARMS
from upcurve.curves import Curve
from upcurve.worlds._base import World
from upcurve.worlds._rising import Rising


class Between(Description):
    """A uniform draw, for a parameter of a `Drawn` world.

    Parameters
    ----------
    low, high : float
        The least and the greatest value.
    scale : {"linear", "log", "whole"}, default "linear"
        Uniform in the value, in its logarithm, or among the whole numbers.
    """

    low: Number
    high: Number
    scale: Literal["linear", "log", "whole"] = "linear"

    def _check(self) -> None:
        if self.low > self.high:
            self._refuse(f"low ({self.low:g}) is above high ({self.high:g})")
        if self.scale == "log" and self.low <= 0:
            self._refuse(f"on a log scale low must be above 0, not {self.low:g}")
        if self.scale == "whole" and (self.low % 1 or self.high % 1):
            self._refuse(f"{self.low:g} and {self.high:g} must be whole numbers")

    def _draw(self, rng: np.random.Generator) -> float:
        if self.scale == "whole":
            return float(rng.integers(int(self.low), int(self.high), endpoint=True))
        return self._at(rng.random())

    def _at(self, share: float) -> float:
        if self.scale == "log":
            low, high = math.log(self.low), math.log(self.high)
            return math.exp(low + (high - low) * share)
        return self.low + (self.high - self.low) * share


class Drawn(World):
    """A `Rising` world whose arms are drawn anew each trial.

    Parameters
    ----------
    curve : Curve
        The curve that every arm copies.
    arms : int
        The number of arms.
    ranges : mapping of str to Between
        The curve's parameters that each arm draws.
    names, family, sd, experience, tell_shapes
        As in `Rising`.
    """

    curve: Curve
    arms: Annotated[int, Field(ge=1, le=MAX_ARMS)]
    ranges: Mapping[str, Between]
    _: KW_ONLY
    names: Sequence[Name] | None = None
    family: Family = "bernoulli"
    sd: NonNegative = 1
    experience: NonNegative = 0
    tell_shapes: bool = False

    def _check(self) -> None:
        if self.names is not None and len(positions(self.names, "arm")) != self.arms:
            self._refuse(f"names has {len(self.names)} entries for {self.arms} arms")
        self._world(1, lambda between: between.low)
        self._world(1, lambda between: between.high)

    def draw(self, rng: np.random.Generator) -> World:
        if any(between.scale == "whole" for between in self.ranges.values()):
            return self._world(self.arms, lambda between: between._draw(rng))
        # The same numbers in one call: each call hands the GIL to another thread.
        shares = iter(rng.random(self.arms * len(self.ranges)).tolist())
        return self._world(self.arms, lambda between: between._at(next(shares)))

    def _world(self, arms: int, value: Callable[[Between], Any]) -> Rising:
        ranges = sorted(self.ranges.items())
        curves = tuple(
            dataclasses.replace(self.curve, **{name: value(between) for name, between in ranges})
            for _ in range(arms)
        )
        return Rising(
            curves,
            names=self.names and self.names[:arms],
            family=self.family,
            sd=self.sd,
            experience=self.experience,
            tell_shapes=self.tell_shapes,
        )


class OneOf(World):
    """Each trial runs in one of these worlds, picked at random.

    Parameters
    ----------
    worlds : sequence of World
        They are equally likely.
    """

    worlds: Annotated[Sequence[World], Field(min_length=1)]

    def draw(self, rng: np.random.Generator) -> World:
        return self.worlds[int(rng.integers(len(self.worlds)))].draw(rng)
