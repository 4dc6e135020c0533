"""Customers with attributes and tastes, who tire of an arm and can be driven away."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from upcurve._arrays import Floats
from upcurve._descriptions import Count, NonNegative, Number, PositiveCount, Share
from upcurve.curves._packed import pack_tables
from upcurve.worlds._cases import ArmCount, CaseWorld, FeatureKinds, Leaving, Turns

_WEAR_OUT = 0.55, 0.8, 1, 1, 0.9, 0.75, 0.6, 0.48, 0.38, 0.3, 0.24, 0.2, 0.17, 0.15, 0.13
_COUNTRIES, _TASTES = 4, 2


class Customers(CaseWorld):
    """Each customer is a segment, and is sent one arm a round. An outcome is a purchase, 0 or 1.

    The horizon counts turns, so there are `horizon / rounds` customers, drawn anew each trial.
    The turns of one who has left pass unused. The features are "country", "device" and "age".
    A policy that cannot pool segments takes all customers for one.

    The oracle knows every customer's means and risks. It takes the arm that sells best now, less
    the chance of losing the customer times what their later rounds could bring. It does not plan
    the order of exposures, so a policy can beat it.

    Parameters
    ----------
    arms : int, default 8
        The number of arms, such as styles of message.
    rounds : int, default 15
        Each customer's turns, and the horizon that a policy which pools is told.
    mean : float, default 0.17
        The chance of a purchase for a typical customer and arm, where `exposure` is 1.
    spread, by_features, by_taste, by_chance : float, default 0.4, 0.45, 0.65 and 0.3
        Standard deviations in log odds: of the arms' levels, of each arm's effect of a feature,
        of its effect of each of two hidden tastes, and of what is left for a customer and arm.
    exposure : sequence of float
        The share of that chance after 0, 1, 2... earlier cases of the same arm; the last holds
        on. By default it rises to 1 at the third case and wears out to 0.13.
    annoyance : (float, float), default (0.005, 0.05)
        Each arm draws a number on this range. After no purchase, a customer leaves with that
        chance times 1 less their liking, and `irritation` of it more for each earlier case.
    irritation : float, default 0.3
        See `annoyance`.
    pushy, pushy_lift, pushy_annoyance : int, float, float, default 0, 0.9 and 0.3
        So many arms sell more, by this in log odds, and have this annoyance.

    Examples
    --------
    >>> import upcurve as uc
    >>> world = Customers(arms=4, rounds=5, pushy=1)
    >>> uc.simulate(world, ["Uniform"], horizon=500, trials=2, seed=1).regret.index[-1].item()
    500
    """

    _oracle: ClassVar[str] = "each customer's best arm now, allowing for the risk of losing them"
    _unit: ClassVar[str] = "turns"

    arms: ArmCount = 8
    _: KW_ONLY
    rounds: PositiveCount = 15
    mean: Annotated[float, Field(gt=0, lt=1)] = 0.17
    spread: NonNegative = 0.4
    by_features: NonNegative = 0.45
    by_taste: NonNegative = 0.65
    by_chance: NonNegative = 0.3
    exposure: Annotated[Sequence[Share], Field(min_length=1)] = _WEAR_OUT
    annoyance: tuple[Share, Share] = (0.005, 0.05)
    irritation: NonNegative = 0.3
    pushy: Count = 0
    pushy_lift: Number = 0.9
    pushy_annoyance: Share = 0.3

    def _check(self) -> None:
        if self.pushy > self.arms:
            self._refuse(f"pushy is {self.pushy}, but there are only {self.arms} arms")
        if self.annoyance[0] > self.annoyance[1]:
            self._refuse(f"annoyance must be (lowest, highest), not {self.annoyance}")

    def _names(self) -> Sequence[int]:
        return range(self.arms)

    def _feature_kinds(self) -> FeatureKinds:
        return {"country": "category", "device": "category", "age": "number"}

    def _segment_horizon(self) -> int:
        return self.rounds

    def _turns(self, rng: np.random.Generator, horizon: int) -> Turns:
        if horizon < self.rounds:
            self._refuse(
                f"the horizon counts all customers' turns, so it is {self.rounds:,} (the rounds) "
                f"or more, not {horizon:,}"
            )
        people = -(-horizon // self.rounds)
        features, liking = self._people(rng, people)
        annoyance = rng.uniform(*self.annoyance, self.arms)
        annoyance[: self.pushy] = self.pushy_annoyance
        everyone = np.tile(np.arange(people), (self.rounds, 1))
        customer = rng.permuted(everyone, axis=1).ravel()[:horizon]
        rounds_left = np.bincount(customer)[customer] - 1 - np.arange(horizon) // people
        exposure = np.array(self.exposure[: self.rounds], float)
        stakes = rounds_left * self._worth_of_a_round(liking, exposure)[customer]
        return Turns(
            levels=liking,
            row=customer,
            features=features[customer],
            curves=pack_tables(np.tile(exposure, (self.arms, 1))),
            segment=customer,
            leaving=Leaving(annoyance * (1 - liking), float(self.irritation), stakes),
        )

    def _people(self, rng: np.random.Generator, people: int) -> tuple[Floats, Floats]:
        """Each customer's features, and their chance of buying from each arm at its best."""
        country, device = rng.integers(_COUNTRIES, size=people), rng.integers(2, size=people)
        age, tastes = rng.normal(size=people), rng.normal(size=(people, _TASTES))
        by_country = rng.normal(0, self.by_features, (_COUNTRIES, self.arms))
        by_country[0] = 0
        by_device, by_age = rng.normal(0, self.by_features, (2, self.arms))
        log_odds = rng.normal(math.log(self.mean / (1 - self.mean)), self.spread, self.arms)
        log_odds[: self.pushy] += self.pushy_lift
        log_odds = log_odds + rng.normal(0, self.by_chance, (people, self.arms))
        log_odds += by_country[country] + np.outer(device, by_device) + np.outer(age, by_age)
        log_odds += tastes @ rng.normal(0, self.by_taste, (_TASTES, self.arms))
        features = np.column_stack([country, device, 40 + 12 * age])
        return features, (1 + np.tanh(log_odds / 2)) / 2

    def _worth_of_a_round(self, liking: Floats, exposure: Floats) -> Floats:
        """For each customer, the mean of their best pairs of arm and exposure, one a round."""
        by_case = np.pad(exposure, (0, self.rounds - len(exposure)), "edge")
        means = (liking[:, :, None] * by_case).reshape(len(liking), -1)
        return np.asarray(np.partition(means, -self.rounds)[:, -self.rounds :].mean(axis=1))
