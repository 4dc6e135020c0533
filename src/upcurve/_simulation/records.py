"""What a finished trial hands back."""

from typing import NamedTuple

from upcurve._arrays import Floats, Integers
from upcurve._simulation.oracles import Oracle


class Run(NamedTuple):
    """One policy's trial."""

    regret: Floats
    pending: Integers
    pulls: Integers
    seconds: float
    used_shapes: bool
    withheld: str = ""
    """What the world has and the policy could not use, in words."""


class Trial(NamedTuple):
    names: tuple[str | int, ...]
    floors: Floats
    caps: Floats
    oracle: Oracle
    unit: str
    """What the horizon counts."""
    runs: list[Run]
