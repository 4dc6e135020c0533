"""The contextual MDP that Liu compares with (section 3.6). Studies can name it."""

import math
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._descriptions import PositiveCount
from upcurve._engine.protocol import Ask, Case
from upcurve._engine.samplers import Stream
from upcurve._limits import MAX_CELLS
from upcurve.policies._base import Feature, Policy, Setting


class ContextualMDPState(NamedTuple):
    used: Floats
    seen: Floats
    stayed: Floats
    """By cell and band of thresholds, the outcomes with which such a person would stay."""
    bins: int
    visits: int


class ContextualMDP(Policy):
    """Cuts features and thresholds from −1 to 1 into `bins` each, and learns every cell alone.

    A cell is an MDP with two states, staying and gone, learned by R-max: until it has had `visits`
    cases it is taken to keep people for ever, and then at the rate that was seen.
    """

    compiled: ClassVar[bool] = True
    supports: ClassVar[frozenset[Feature]] = frozenset({"context", "person", "threshold"})

    bins: Annotated[int, Field(ge=1, le=1000)] = 4
    visits: PositiveCount = 20

    def start(self, setting: Setting) -> ContextualMDPState:
        cells = self.bins**setting.features
        if cells * self.bins > MAX_CELLS:
            self._refuse(
                f"{self.bins} bins of {setting.features} features pass the limit of "
                f"{MAX_CELLS:,} cells"
            )
        stayed = np.zeros((cells, self.bins))
        return ContextualMDPState(np.zeros(cells), np.zeros(cells), stayed, self.bins, self.visits)

    @staticmethod
    def score(state: ContextualMDPState, ask: Ask, scores: Floats, stream: Stream) -> None:
        band = _bin(ask.threshold, state.bins)
        for arm in range(len(scores)):
            cell = _cell(ask.context[arm], state.bins)
            known = state.used[cell] >= state.visits and state.seen[cell] > 0
            scores[arm] = state.stayed[cell, band] / state.seen[cell] if known else math.inf

    @staticmethod
    def use(state: ContextualMDPState, case: Case, weight: float) -> None:
        state.used[_cell(case.features, state.bins)] += weight

    @staticmethod
    def learn(
        state: ContextualMDPState, case: Case, outcome: float, provisional: bool, weight: float
    ) -> None:
        cell = _cell(case.features, state.bins)
        state.seen[cell] += weight
        for band in range(state.bins):
            state.stayed[cell, band] += weight * (outcome >= (2 * band + 1) / state.bins - 1)

    def _needs_threshold(self) -> bool:
        return True


@kernel
def _bin(value: float, bins: int) -> int:
    return int(min(max((value + 1) / 2 * bins, 0.0), bins - 1.0))


@kernel
def _cell(features: Floats, bins: int) -> int:
    cell = 0
    for value in features:
        cell = cell * bins + _bin(value, bins)
    return cell
