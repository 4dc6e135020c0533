"""Many events of cases, held as columns: how tables and long replays reach the compiled code."""

from collections.abc import Iterable
from typing import Any, NamedTuple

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
    def of_cases(cls, count: int, **details: Iterable[Any]) -> "EventColumns":
        """Events that assign cases, with their numbers still to be filled in."""
        cases, steps = CaseNumbers.zeros(count), Step.zeros(count)
        cases["probability"] = cases["least_probability"] = cases["threshold"] = np.nan
        standings = StandingNumbers.zeros(count, 2)
        standings["outcome"] = standings["at"] = np.nan
        steps["is_case"], standings["status"][:, BEFORE] = True, IS_MOVED
        return cls(cases, steps, standings, {k: objects(it, count) for k, it in details.items()})

    @property
    def size(self) -> int:
        return len(self.steps)

    @property
    def after(self) -> Records:
        return self.standings[:, AFTER]

    def detail(self, name: str) -> Objects:
        return self.details[name] if name in self.details else np.full(self.size, None)

    def take(self, rows: Integers | Booleans | slice) -> "EventColumns":
        """Where that is all of them, it is no copy."""
        places = np.arange(*rows.indices(self.size)) if isinstance(rows, slice) else rows
        if places.dtype == bool and len(places := np.flatnonzero(places)) == self.size:
            return self
        arrays = (it.take(places, axis=0) for it in self[:3])
        return EventColumns._make(
            (*arrays, {name: it[places] for name, it in self.details.items()})
        )

    def merged(self, other: "EventColumns") -> "EventColumns":
        """Both, in the order of their `seq`."""
        if not (self.size and other.size):
            return (self if self.size else other)._in_order()
        arrays = (
            # As bytes: NumPy would go field by field, and drop the padding.
            np.concatenate([it.view(f"V{it.itemsize}") for it in pair]).view(pair[0].dtype)
            for pair in zip(self[:3], other[:3], strict=True)
        )
        names = self.details.keys() | other.details.keys()
        details = {it: np.concatenate([self.detail(it), other.detail(it)]) for it in names}
        return EventColumns._make((*arrays, details))._in_order()

    def _in_order(self) -> "EventColumns":
        seqs = self.steps["seq"]
        return self if (seqs[1:] > seqs[:-1]).all() else self.take(np.argsort(seqs, kind="stable"))

    def followed_by(self, after: Records) -> "EventColumns":
        """For each of these events, the change that would come next."""
        steps, standings = self.steps.copy(), self.standings.copy()
        steps["is_case"], steps["revision"] = False, steps["revision"] + 1
        standings[:, BEFORE], standings[:, AFTER] = self.after, after
        return self._replace(steps=steps, standings=standings)


def objects(values: Iterable[Any], count: int) -> Objects:
    """Unlike `np.array`, it takes a tuple for one value."""
    return np.fromiter(values, object, count)


def is_none(values: Objects) -> Booleans:
    return np.asarray(values == np.array(None))


def or_none(is_kept: Booleans, values: Any) -> list[Any]:
    found: list[Any] = np.where(is_kept, values, np.array(None)).tolist()
    return found
