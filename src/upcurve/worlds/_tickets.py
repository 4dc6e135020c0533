"""A help desk whose tickets are shared out a batch at a time."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from upcurve._descriptions import Positive
from upcurve._limits import MAX_CASE_TYPES
from upcurve.worlds._cases import CaseWorld, FeatureKinds, Shifts, Turns

_LogSpread = Annotated[float, Field(ge=0, le=1)]


class TicketShifts(CaseWorld):
    """In each shift, just enough tickets wait to fill every agent's places. Outcomes are minutes.

    Simulate it with `lower_is_better=True`, and give policies the family "exponential". The one
    feature is "topic". A shift's tickets are matched to the places jointly, on the policy's scores,
    as `decide_table(capacity=)` does. The oracle does the same with the true means.

    Parameters
    ----------
    agents : int, default 12
        Their skills are drawn anew each trial.
    places : int, default 3
        The tickets that each takes in a shift.
    topics : int, default 4
        All are equally likely.
    spread, by_topic, between_topics : float, default 0.15, 0.25 and 0.4
        Standard deviations of the log duration: among agents, among one agent's topics, and among
        topics.
    shape : float, default 4
        Durations are gamma with this shape, about a typical mean of 20.

    Examples
    --------
    >>> import upcurve as uc
    >>> uc.simulate(TicketShifts(), ["Uniform"], horizon=72, trials=2, lower_is_better=True).oracle
    "each shift's best matching"
    """

    _oracle: ClassVar[str] = "each shift's best matching"
    _lower_is_better: ClassVar[bool | None] = True

    agents: Annotated[int, Field(ge=1, le=1000)] = 12
    _: KW_ONLY
    places: Annotated[int, Field(ge=1, le=100)] = 3
    topics: Annotated[int, Field(ge=1, le=MAX_CASE_TYPES)] = 4
    spread: _LogSpread = 0.15
    by_topic: _LogSpread = 0.25
    between_topics: _LogSpread = 0.4
    shape: Positive = 4

    def _family(self) -> str:
        return "exponential"

    def _drawn_family(self) -> str:
        return "gamma"

    def _names(self) -> Sequence[int]:
        return range(self.agents)

    def _feature_kinds(self) -> FeatureKinds:
        return {"topic": "category"}

    def _turns(self, rng: np.random.Generator, horizon: int) -> Turns:
        logs = rng.normal(0, self.by_topic, (self.topics, self.agents))
        logs += rng.normal(0, self.spread, self.agents)
        logs += rng.normal(0, self.between_topics, (self.topics, 1))
        topic, length = rng.integers(self.topics, size=horizon), self.agents * self.places
        present = np.ones((-(-horizon // length), self.agents), bool)
        return Turns(
            levels=20 * np.exp(logs),
            row=topic,
            parameter=self.shape,
            features=topic[:, None].astype(float),
            shifts=Shifts(length, self.places, present, present * 1.0, True),
        )
