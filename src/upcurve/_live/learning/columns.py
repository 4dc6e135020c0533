"""Many events of cases, held as columns: how tables and long replays reach the compiled code."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from upcurve._arrays import Booleans, Integers
from upcurve._compile.records import Records
from upcurve._live.learning.records import (
    AFTER,
    BEFORE,
    IS_MOVED,
    CaseNumbers,
    StandingNumbers,
    Step,
)

Objects = NDArray[np.object_]


class EventColumns(NamedTuple):
    """An entry for each event. A change's `cases` and `details` are those of its case.

    The event that assigns a case leaves it pending, from a standing that counts as moved.
    """

    cases: Records
    steps: Records
    standings: Records
    details: dict[str, Objects]
    """By the names of `CaseAssigned`'s other fields. One that is left out is None for all."""

    @classmethod
    def of_cases(cls, count: int, **details: Iterable[Any]) -> Self:
        """Events that assign cases, with their numbers still to be filled in."""
        cases, steps = CaseNumbers.zeros(count), Step.zeros(count)
        cases["probability"] = cases["least_probability"] = cases["threshold"] = np.nan
        standings = StandingNumbers.zeros(count, 2)
        standings["outcome"] = standings["at"] = np.nan
        steps["is_case"], standings["status"][:, BEFORE] = True, IS_MOVED
        return cls(cases, steps, standings, {k: objects(it, count) for k, it in details.items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = (_concatenated([it[field] for it in parts]) for field in range(3))  # type: ignore[misc]
        names = {name for it in parts for name in it.details}
        details = {name: np.concatenate([it.detail(name) for it in parts]) for name in names}
        return cls(*arrays, details)  # type: ignore[call-arg]

    @property
    def size(self) -> int:
        return len(self.steps)

    @property
    def after(self) -> Records:
        return self.standings[:, AFTER]

    def detail(self, name: str) -> Objects:
        return self.details[name] if name in self.details else np.full(self.size, None)

    def take(self, rows: Integers | Booleans | slice) -> Self:
        places = np.arange(self.size)[rows]
        arrays = (it.take(places, axis=0) for it in self[:3])
        return type(self)(*arrays, {name: it[places] for name, it in self.details.items()})  # type: ignore[call-arg]

    def followed_by(self, after: Records) -> Self:
        """For each of these events, the change that would come next."""
        steps, standings = self.steps.copy(), np.empty_like(self.standings)
        steps["is_case"], steps["revision"] = False, steps["revision"] + 1
        standings[:, BEFORE], standings[:, AFTER] = self.after, after
        return self._replace(steps=steps, standings=standings)


def objects(values: Iterable[Any], count: int) -> Objects:
    """Unlike `np.array`, it takes a tuple for one value."""
    return np.fromiter(values, object, count)


def _concatenated(parts: Sequence[Records]) -> Records:
    """As bytes: NumPy would copy field by field, and could drop the padding."""
    whole = np.concatenate([it.view(f"V{it.itemsize}") for it in parts])
    return whole.view(parts[0].dtype)
