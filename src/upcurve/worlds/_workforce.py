"""A call centre: agents who learn, take breaks, forget and are replaced."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from upcurve._arms import Arm
from upcurve._arrays import Booleans
from upcurve._descriptions import Count, NonNegative, Positive, PositiveCount, Share
from upcurve._limits import MAX_ARMS, MAX_CASE_TYPES
from upcurve.curves import Exponential
from upcurve.curves._packed import pack
from upcurve.worlds._cases import ArmCount, CaseWorld, FeatureKinds, Shifts, Turns

# A standard deviation of a logarithm, small enough that durations stay within the limits.
_LogSpread = Annotated[float, Field(ge=0, le=1)]
_Duration = Annotated[float, Field(gt=0, le=1e6)]
_WEEKDAYS = np.array([0.2, 0.05, 0, 0, -0.1])


class Workforce(CaseWorld):
    """Calls are routed to agents, who are drawn anew each trial. An outcome is a call's duration.

    Simulate it with `lower_is_better=True`, and give policies the family "exponential". An agent
    is eligible while employed, at work and under the daily cap; if all at work reach it, it starts
    again. Later hires are arms from the start, but not eligible. The features are "topic",
    "weekday" and "difficulty".

    The oracle takes the eligible agent who is quickest now. It trains nobody on purpose, so a
    policy can beat it.

    Parameters
    ----------
    agents : int, default 30
        The number employed at any time.
    calls_a_day, daily_cap : int, default 100 and 10
        The calls of all agents together, and the most for one.
    topics : sequence of float, default (300, 420, 240)
        For each topic, all equally likely, the mean duration for a typical practised agent.
    spread, by_topic, by_difficulty : float, default 0.18, 0.12 and 0.4
        Standard deviations of the log duration: among agents, among one agent's topics, and from
        a call's difficulty.
    season, period : float, default 0.25 and 100
        The amplitude of a wave in the log duration, and its length in days. It is no feature.
    slower, half_life : (float, float), default (0.4, 1) and (15, 80)
        Each agent draws on these ranges how much longer they take at first, as a share, and the
        calls that halve it.
    experience : sequence of float, default (0, 100, 600)
        The first agents' earlier calls, dealt in turn. Policies are told them.
    break_chance, break_days, forgetting : float, int, float, default 0.015, 10 and 0.15
        The chance each day of starting a break, its length, and the share of practice that is lost
        on each day of it. Policies are not told of the loss.
    replace_every : int or None, default 10
        The days after which one agent leaves and a novice is hired; None for never.
    shape : float, default 4
        Durations are gamma with this shape.

    Examples
    --------
    >>> import upcurve as uc
    >>> world = Workforce(agents=5, calls_a_day=20)
    >>> uc.simulate(world, ["Uniform"], horizon=200, trials=2, lower_is_better=True).oracle
    'the eligible agent who is quickest now'
    """

    _oracle: ClassVar[str] = "the eligible agent who is quickest now"
    _lower_is_better: ClassVar[bool | None] = True

    agents: ArmCount = 30
    _: KW_ONLY
    calls_a_day: PositiveCount = 100
    daily_cap: PositiveCount = 10
    topics: Annotated[Sequence[_Duration], Field(min_length=1, max_length=MAX_CASE_TYPES)] = (
        300,
        420,
        240,
    )
    spread: _LogSpread = 0.18
    by_topic: _LogSpread = 0.12
    by_difficulty: _LogSpread = 0.4
    season: _LogSpread = 0.25
    period: Annotated[float, Field(ge=2, allow_inf_nan=False)] = 100
    slower: tuple[Annotated[float, Field(ge=0)], Annotated[float, Field(le=100)]] = (0.4, 1)
    half_life: tuple[Positive, Positive] = (15, 80)
    experience: Annotated[Sequence[NonNegative], Field(min_length=1)] = (0, 100, 600)
    break_chance: Share = 0.015
    break_days: Count = 10
    forgetting: Share = 0.15
    replace_every: PositiveCount | None = 10
    shape: Positive = 4

    def _check(self) -> None:
        for name in ("slower", "half_life"):
            low, high = getattr(self, name)
            if not low <= high:
                self._refuse(f"{name} must be (lowest, highest), not {(low, high)}")
        if self.agents * self.daily_cap < self.calls_a_day:
            self._refuse(
                f"{self.agents:,} agents with a daily_cap of {self.daily_cap:,} cannot take "
                f"{self.calls_a_day:,} calls a day"
            )

    def _family(self) -> str:
        return "exponential"

    def _drawn_family(self) -> str:
        return "gamma"

    def _names(self) -> Sequence[int]:
        return range(self.agents)

    def _feature_kinds(self) -> FeatureKinds:
        return {"topic": "category", "weekday": "category", "difficulty": "number"}

    def _hiring_days(self, horizon: int) -> range:
        every = self.replace_every
        return range((every + 1) // 2, self._days(horizon), every) if every else range(0)

    def _days(self, horizon: int) -> int:
        return -(-horizon // self.calls_a_day)

    def _arms(self, horizon: int) -> tuple[Arm, ...]:
        ever = self.agents + len(self._hiring_days(horizon))
        if ever > MAX_ARMS:
            self._refuse(f"with its hires it has {ever:,} agents; the most is {MAX_ARMS:,}")
        before = np.resize(self.experience, self.agents).tolist() + [0] * (ever - self.agents)
        return tuple(Arm(agent, experience=calls) for agent, calls in enumerate(before))

    def _turns(self, rng: np.random.Generator, horizon: int) -> Turns:
        experience = np.array([arm.experience for arm in self._arms(horizon)], float)
        ever, topics = len(experience), len(self.topics)
        skill = rng.normal(0, self.spread, ever) + rng.normal(0, self.by_topic, (topics, ever))
        slower, half_life = rng.uniform(*self.slower, ever), rng.uniform(*self.half_life, ever)
        curves = [
            Exponential(1, half_life=calls, start=1 + extra)
            for extra, calls in zip(slower, half_life, strict=True)
        ]
        away = self._breaks(rng, self._days(horizon), ever)
        employed = self._staff(rng, horizon, ever)
        # Where everyone would be away, the breaks wait.
        away &= (employed & ~away).any(axis=1, keepdims=True)
        retained = np.where(away, 1.0 - self.forgetting, 1.0)
        day = np.arange(horizon) // self.calls_a_day
        weekday, topic = day % len(_WEEKDAYS), rng.integers(topics, size=horizon)
        difficulty = rng.normal(size=horizon)
        wave = self.season * np.sin(2 * math.pi * day / self.period)
        return Turns(
            levels=np.exp(skill) * np.array(self.topics)[:, None],
            row=topic,
            parameter=self.shape,
            scale=np.exp(self.by_difficulty * difficulty + _WEEKDAYS[weekday] + wave),
            features=np.column_stack([topic, weekday, difficulty]),
            curves=pack(curves, 0),
            experience=experience,
            shifts=Shifts(self.calls_a_day, self.daily_cap, employed & ~away, retained),
        )

    def _breaks(self, rng: np.random.Generator, days: int, ever: int) -> Booleans:
        day = np.arange(days)[:, None]
        starts = np.where(rng.random((days, ever)) < self.break_chance, day, -math.inf)
        return np.asarray(day - np.maximum.accumulate(starts) < self.break_days)

    def _staff(self, rng: np.random.Generator, horizon: int, ever: int) -> Booleans:
        days, desks = self._days(horizon), np.arange(self.agents)
        first, end = np.zeros(ever), np.full(ever, days)
        for hired, day in enumerate(self._hiring_days(horizon), self.agents):
            desk = rng.integers(self.agents)
            end[desks[desk]], first[hired], desks[desk] = day, day, hired
        each_day = np.arange(days)[:, None]
        return np.asarray((first <= each_day) & (each_day < end))
