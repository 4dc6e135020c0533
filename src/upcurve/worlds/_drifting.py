"""Arms that change with the calendar, and not with practice."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from upcurve._arrays import Floats
from upcurve._descriptions import NonNegative, Number, Positive, PositiveCount
from upcurve._engine.families import Family, outcome_range
from upcurve._limits import MAX_MAGNITUDE
from upcurve.worlds._cases import ArmCount, CaseWorld, Turns


class Drifting(CaseWorld):
    """Arms that do not learn, but move with the calendar. Each trial draws them anew.

    The oracle takes the best arm at each decision. All sizes but `mean` are on the link scale:
    log odds for "bernoulli", the outcome itself for "gaussian", and otherwise its logarithm.

    Parameters
    ----------
    arms : int, default 5
        The number of arms.
    mean : float, default 0.27
        The mean outcome of a typical arm.
    spread : float, default 0.25
        The standard deviation of the arms' levels.
    season, period : float, default 0 and 3000
        The amplitude of a wave that moves all arms together, and its length in decisions.
    trend : float, default 0
        How far all arms move together over the horizon, up or down with equal chance.
    switch_every : int, optional
        The arms' levels are drawn afresh after this many decisions.
    wander : float, default 0
        The standard deviation of each arm's own random step at each decision.
    family, sd
        As in `Rising`.

    Examples
    --------
    >>> import upcurve as uc
    >>> world = Drifting(arms=3, switch_every=100)
    >>> uc.simulate(world, ["Uniform"], horizon=400, trials=2, seed=1).oracle
    'the best arm at each decision'
    """

    _oracle: ClassVar[str] = "the best arm at each decision"
    _lower_is_better: ClassVar[bool | None] = None

    arms: ArmCount = 5
    _: KW_ONLY
    mean: Number = 0.27
    spread: NonNegative = 0.25
    season: NonNegative = 0
    period: Positive = 3000
    trend: NonNegative = 0
    switch_every: PositiveCount | None = None
    wander: NonNegative = 0
    family: Family = "bernoulli"
    sd: NonNegative = 1

    def _check(self) -> None:
        low, high = outcome_range(self.family)
        if not low < self.mean < high:
            allowed = "between 0 and 1" if high == 1 else "above 0"
            self._refuse(f"mean is {self.mean:g}, but here a {self.family} mean is {allowed}")
        if self.period < 2:
            self._refuse(f"period counts decisions, so it is 2 or more, not {self.period:g}")

    def _family(self) -> str:
        return self.family

    def _names(self) -> Sequence[int]:
        return range(self.arms)

    def _turns(self, rng: np.random.Generator, horizon: int) -> Turns:
        turn = np.arange(horizon)
        phase, direction = rng.uniform(0, 2 * math.pi), rng.choice([-1, 1])
        calendar = self.season * np.sin(2 * math.pi * turn / self.period + phase)
        calendar += direction * self.trend * (turn / horizon - 0.5)
        era = turn // (self.switch_every or horizon)
        shifts = rng.normal(0, self.spread, (era[-1] + 1, self.arms))[era]
        shifts += calendar[:, None]
        if self.wander:
            shifts += rng.normal(0, self.wander, shifts.shape).cumsum(axis=0)
        return Turns(levels=self._means(shifts), row=turn, parameter=self.sd)

    def _means(self, shifts: Floats) -> Floats:
        if self.family == "gaussian":
            return np.clip(self.mean + shifts, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        if self.family == "bernoulli":
            log_odds = math.log(self.mean / (1 - self.mean)) + shifts
            return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
        return np.exp(np.minimum(math.log(self.mean) + shifts, math.log(MAX_MAGNITUDE)))
