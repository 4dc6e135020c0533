"""R-ed-UCB (Metelli, Trovò, Pirola and Restelli, Stochastic Rising Bandits, 2022)."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from upcurve._arms import Arm
from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._descriptions import Positive
from upcurve._engine.protocol import Ask, Case
from upcurve._limits import MAX_TABLE_VALUES
from upcurve.estimators._exact import DIGITS, add, total
from upcurve.policies._base import Feature, Setting
from upcurve.policies._counts import Counts, count_outcome, count_use, mean_of, new_counts
from upcurve.policies._index import IndexPolicy

# Sums over the outcomes x of the cases l before an edge: of 1, l, x and l · x.
_COUNT, _PLACES, _TOTAL, _MOMENT = range(4)


class Windows(NamedTuple):
    """Every array's first index is the arm."""

    outcomes: Floats
    heard: Booleans
    edges: Integers
    """n − 2h, n − h and n, where case n is the latest with an outcome."""
    sums: Integers
    line: Floats
    """The estimate at round t is line[0] + line[1] · t."""


class RisingUCBState(NamedTuple):
    counts: Counts
    windows: Windows
    sign: float
    window: float
    width: float


@routine
def _enter(sums: Integers, pull: int, outcome: float, change: float) -> None:
    add(sums[_COUNT], change)
    add(sums[_PLACES], change * (pull + 1))
    add(sums[_TOTAL], change * outcome)
    add(sums[_MOMENT], change * (pull + 1) * outcome)


@routine
def _window(sums: Integers, edges: Integers, edge: np.int64) -> tuple[float, float]:
    """The means of x and l · x between two edges. A missing outcome counts as the others' mean."""
    before, after, size = sums[edge], sums[edge + 1], edges[edge + 1] - edges[edge]
    mean = (total(after[_TOTAL]) - total(before[_TOTAL])) / (
        total(after[_COUNT]) - total(before[_COUNT])
    )
    places = size * (edges[edge] + edges[edge + 1] + 1) / 2
    missing = places - (total(after[_PLACES]) - total(before[_PLACES]))
    return mean, (total(after[_MOMENT]) - total(before[_MOMENT]) + missing * mean) / size


@routine
def _note(
    windows: Windows, share: float, arm: int, pull: int, outcome: float, change: float
) -> None:
    outcomes, heard = windows.outcomes[arm], windows.heard[arm]
    edges, sums, line = windows.edges[arm], windows.sums[arm], windows.line[arm]
    outcomes[pull], heard[pull] = outcome if change > 0 else 0.0, change > 0
    latest = max(edges[2], pull + 1)
    while latest and not heard[latest - 1]:
        latest -= 1
    size = int(share * latest)
    for edge in range(3):
        if pull < edges[edge]:
            _enter(sums[edge], pull, outcome, change)
        target = latest - (2 - edge) * size
        for passed in range(min(target, edges[edge]), max(target, edges[edge])):
            if heard[passed]:
                _enter(sums[edge], passed, outcomes[passed], 1.0 if target > passed else -1.0)
        edges[edge] = target
    line[0] = line[1] = 0.0
    if size:
        line[0], recent_moment = _window(sums, edges, np.int64(1))
        earlier, earlier_moment = _window(sums, edges, np.int64(0))
        if math.isfinite(earlier):
            line[1] = (line[0] - earlier) / size
            line[0] -= (recent_moment - earlier_moment - size * earlier) / size


@kernel
def _learn(
    state: RisingUCBState, case: Case, outcome: float, provisional: bool, weight: float
) -> None:
    count_outcome(state, case, outcome, provisional, weight)
    _note(state.windows, state.window, case.arm, case.pull, outcome, weight)


class RisingUCB(IndexPolicy):
    """Extends each arm's recent trend to the present round. It needs no shapes.

    At round t, for an arm with n cases and h = ⌊window · n⌋, the index is the mean over its last
    h outcomes of x(l) + (t − l) · (x(l) − x(l − h)) / h, plus sd · (t − n + h − 1) ·
    √(10 log(1/δ) / h³), with δ = t^(−exponent).

    Parameters
    ----------
    sd : float, default 0.5
        The noise of one outcome.
    window : float, default 0.25
        The share of an arm's cases that count as recent, at most ½.
    exponent : float, default 2
        A larger one explores more.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Metelli, Trovò, Pirola and Restelli (2022). Stochastic Rising Bandits.
    """

    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "lower_is_better"})

    sd: Positive = 0.5
    window: Annotated[float, Field(gt=0, le=0.5)] = 0.25
    exponent: Positive = 2

    def start(self, setting: Setting) -> RisingUCBState:
        arms = len(setting.arms)
        if arms * setting.capacity > MAX_TABLE_VALUES:
            self._refuse(
                f"it keeps every outcome, and {arms:,} arms by {setting.capacity:,} cases pass "
                f"the limit of {MAX_TABLE_VALUES:,} values"
            )
        windows = Windows(
            outcomes=np.zeros((arms, setting.capacity)),
            heard=np.zeros((arms, setting.capacity), bool),
            edges=np.zeros((arms, 3), np.int64),
            sums=np.zeros((arms, 3, 4, DIGITS), np.int64),
            line=np.zeros((arms, 2)),
        )
        width = self.sd * math.sqrt(10 * self.exponent)
        return RisingUCBState(new_counts(setting), windows, setting.sign, self.window, width)

    @staticmethod
    def _level(state: RisingUCBState, ask: Ask) -> float:
        return ask.step + 1.0

    @staticmethod
    def _index(state: RisingUCBState, case_type: int, arm: int, level: float) -> float:
        used, windows = state.counts.used[0, arm], state.windows
        size = float(int(state.window * used))
        if size == 0:
            return math.inf
        trend: float = windows.line[arm, 0] + windows.line[arm, 1] * level
        if windows.edges[arm, 1] == windows.edges[arm, 2]:
            trend = mean_of(state.counts, case_type, arm)
        ahead: float = level - used + size - 1
        return state.sign * trend + state.width * ahead * math.sqrt(math.log(level) / size**3)

    use = staticmethod(count_use)
    learn = staticmethod(_learn)

    def _keeps_history(self, arms: Sequence[Arm]) -> bool:
        return True
