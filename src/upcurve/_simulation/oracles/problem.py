"""A world as an oracle sees it, and its arms' totals. Values are signed: higher is better."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.cache import entry
from upcurve._errors import InputError
from upcurve._limits import MAX_ORACLE_STEPS
from upcurve.curves._packed import CODE, FIRST, FLAT, PLATEAU, START, TABLE, Packed, shape_at

# Cases summed between two looks at whether the run was interrupted.
BLOCK = 2_000_000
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
    start, plateau = problem.curves.rows[curve, [START, PLATEAU]]
    means = start * counts + (plateau - start) * shapes
    return np.asarray(problem.sign * means + problem.bonus[arm] * counts)


def shape_totals(problem: Problem, arm: int, counts: Floats, gain: float) -> Floats:
    """The sum of an arm's shape, which all case types share, over these numbers of cases."""
    order = np.argsort(counts, axis=None, kind="stable")
    rising = np.maximum(counts.ravel()[order], 0.0)
    sums, progress = np.empty(counts.size), np.zeros(4)
    experience = float(problem.experience[arm])
    arguments = problem.curves, int(arm), experience, float(gain), rising, sums, progress
    add = entry(_add_shapes, *arguments, nogil=True)
    while not add(*arguments):
        problem.pause()
    sums[order] = sums.copy()
    return sums.reshape(counts.shape)


def _add_shapes(
    curves: Packed,
    curve: int,
    experience: float,
    gain: float,
    counts: Floats,
    sums: Floats,
    progress: Floats,
) -> bool:
    """Fill `sums` for one block of cases, carrying on from `progress`; True when done."""
    place, case, total, lost = int(progress[0]), progress[1], progress[2], progress[3]
    tabulated = curves.rows[curve, CODE] == TABLE
    for _ in range(BLOCK):
        practice = experience + gain * case
        shape = shape_at(curves, curve, practice)
        settled = practice >= curves.tables.shape[1] - 1 if tabulated else shape == 1
        while settled or counts[place] < case + 1:
            sums[place] = total + (counts[place] - case) * shape
            place += 1
            if place == len(counts):
                return True
        # Kahan's summation, as in the trial.
        following = total + (shape - lost)
        case, total, lost = case + 1, following, (following - total) - (shape - lost)
    progress[0], progress[1], progress[2], progress[3] = place, case, total, lost
    return False
