"""A world as an oracle sees it, and its arms' totals. Values are signed: higher is better."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.cache import entry
from upcurve._errors import InputError
from upcurve._limits import MAX_ORACLE_STEPS
from upcurve.curves._packed import CODE, FIRST, FLAT, PLATEAU, START, TABLE, Packed, shape_at

# Cases summed between two looks at whether the run was interrupted.
BLOCK = 2_000_000
# Totals worked out together.
_CELLS = 100_000
# A step in a table that is this small is rounding.
_WOBBLE = 1e-12


class Problem(NamedTuple):
    curves: Packed
    """One for each case type and arm, at `case_type * arms + arm`."""
    case_shares: Floats
    experience: Floats
    bonus: Floats
    sharing: Floats
    sign: float
    floors: Floats
    rank_floors: tuple[float, ...]
    caps: Floats
    checkpoints: Integers
    pause: Callable[[], None]
    """Called between blocks of work; raises if the run was interrupted."""

    @property
    def arms(self) -> int:
        return len(self.floors)

    @property
    def floored(self) -> bool:
        return bool(self.floors.any() or any(self.rank_floors))

    @property
    def capped(self) -> bool:
        return bool(self.caps.min() < 1)

    @property
    def limited(self) -> bool:
        return self.floored or self.capped

    @property
    def shares_experience(self) -> bool:
        return bool(np.count_nonzero(self.sharing) > np.count_nonzero(self.sharing.diagonal()))

    def own_gain(self, arm: int) -> float:
        """The experience that an arm gains from a case of its own."""
        return float(self.sharing[arm, arm]) if len(self.sharing) else 1.0

    def without_caps(self) -> "Problem":
        return self._replace(caps=np.ones(self.arms))

    def without_limits(self) -> "Problem":
        return self.without_caps()._replace(floors=np.zeros(self.arms), rank_floors=())


class Oracle(NamedTuple):
    name: str
    totals: Floats
    """The best total with each checkpoint as the horizon."""
    unlimited_totals: Floats
    """The totals without floors or caps."""
    ranking: tuple[int, ...] = ()
    """The arms that hold the floors of the best at the horizon, where there is one ranking."""


def directions(problem: Problem) -> tuple[Booleans, Booleans]:
    """Whether each curve ever gets better, and whether it ever gets worse."""
    rows, tables = problem.curves
    span = problem.sign * (rows[:, PLATEAU] - rows[:, START]) * (rows[:, CODE] != FLAT)
    rises, falls = span > 0, span < 0
    for curve in np.flatnonzero(rows[:, CODE] == TABLE):
        steps = np.sign(span[curve]) * np.diff(tables[int(rows[curve, FIRST])])
        rises[curve], falls[curve] = (steps > _WOBBLE).any(), (steps < -_WOBBLE).any()
    return rises, falls


def check_size(steps: float, what: str, remedy: str) -> None:
    if steps > MAX_ORACLE_STEPS:
        raise InputError(
            f"the oracle for {what} would take over {MAX_ORACLE_STEPS:,} steps, which is the "
            f"limit; {remedy}"
        )


def totals(problem: Problem, curve: int, counts: Floats, gain: float | None = None) -> Floats:
    """A curve's expected total over each of these numbers of cases, whole or not.

    `gain` is the experience that the arm gains from one of its cases to the next.
    """
    arm = curve % problem.arms
    shapes = shape_totals(problem, arm, counts, problem.own_gain(arm) if gain is None else gain)
    return _worth(problem, curve, counts, shapes)


def arms_totals(problem: Problem, shares: Floats) -> Iterator[Floats]:
    """Each arm's totals at the checkpoints, with these shares of one kind of case.

    `shares` is by arm, alternative and checkpoint, or has one entry for all checkpoints. The totals
    come for many arms at a time, so that little of the work holds the GIL.
    """
    gains = problem.sharing.diagonal() if len(problem.sharing) else np.ones(problem.arms)
    size = max(_CELLS // (shares.shape[1] * len(problem.checkpoints)), 1)
    for first in range(0, problem.arms, size):
        arms = np.arange(first, min(first + size, problem.arms))
        counts = shares[arms] * problem.checkpoints
        sums = _shape_sums(problem, arms, counts.reshape(len(arms), -1), gains[arms])
        yield _worth(problem, arms[:, None, None], counts, sums.reshape(counts.shape))


def shape_totals(problem: Problem, arm: int, counts: Floats, gain: float) -> Floats:
    """The sum of an arm's shape, which all case types share, over these numbers of cases."""
    sums = _shape_sums(problem, np.array([arm]), counts.reshape(1, -1), np.array([gain]))
    return sums.reshape(counts.shape)


def _worth(problem: Problem, curves: int | Integers, counts: Floats, shapes: Floats) -> Floats:
    start, plateau = problem.curves.rows[curves, START], problem.curves.rows[curves, PLATEAU]
    means = start * counts + (plateau - start) * shapes
    return np.asarray(problem.sign * means + problem.bonus[curves % problem.arms] * counts)


def _shape_sums(problem: Problem, arms: Integers, counts: Floats, gains: Floats) -> Floats:
    counts = np.ascontiguousarray(counts, float)
    order, sums = np.argsort(counts, kind="stable"), np.empty(counts.shape)
    given = arms.astype(np.int64), problem.experience, gains.astype(float), counts, order
    arguments = problem.curves, *given, sums, np.zeros(5)
    add = entry(_add_shapes, *arguments, nogil=True)
    while not add(*arguments):
        problem.pause()
    return sums


def _add_shapes(
    curves: Packed,
    arms: Integers,
    experience: Floats,
    gains: Floats,
    counts: Floats,
    order: Integers,
    sums: Floats,
    progress: Floats,
) -> bool:
    """Fill `sums` for one block of cases, carrying on from `progress`; True when done."""
    row, rank = int(progress[0]), int(progress[1])
    case, total, lost = progress[2], progress[3], progress[4]
    for _ in range(BLOCK):
        arm = arms[row]
        practice = experience[arm] + gains[row] * case
        shape, tabulated = shape_at(curves, arm, practice), curves.rows[arm, CODE] == TABLE
        settled = practice >= curves.tables.shape[1] - 1 if tabulated else shape == 1
        while rank < order.shape[1] and (settled or counts[row, order[row, rank]] < case + 1):
            place = order[row, rank]
            sums[row, place] = total + (max(counts[row, place], 0.0) - case) * shape
            rank += 1
        if rank < order.shape[1]:
            # Kahan's summation, as in the trial.
            following = total + (shape - lost)
            case, total, lost = case + 1, following, (following - total) - (shape - lost)
        elif row == len(arms) - 1:
            return True
        else:
            row, rank, case, total, lost = row + 1, 0, 0.0, 0.0, 0.0
    progress[0], progress[1], progress[2], progress[3], progress[4] = row, rank, case, total, lost
    return False
