"""Feeding a live Foresight, and reading what it believes."""

from typing import NamedTuple

import numpy as np

import upcurve as uc
from tests.conformance.driving import state_of
from upcurve.policies import Foresight


class Belief(NamedTuple):
    start: np.ndarray
    plateau: np.ndarray
    weight: np.ndarray
    prior: np.ndarray
    index: float


def fed(outcomes, policy=None, *, arms=None, **options):
    """A bandit that has seen each arm's outcomes, all of them by the time it is asked."""
    bandit = uc.Bandit(arms or list(outcomes), policy or Foresight(), seed=1, **options)
    cases = [
        (bandit.record(arm, 0, provisional=True).id, value)
        for arm, values in outcomes.items()
        for value in values
    ]
    for id, value in cases:
        bandit.observe(id, float(value))
    return bandit


def belief(bandit, arm):
    if bandit.history().empty:
        # A segment without events is not kept in memory.
        bandit.cancel(bandit.decide().id)
    bandit.probabilities()
    state = state_of(bandit)
    cache, indices = state.model.cache, state.cache.indices
    indices[...] = 0
    bandit.probabilities(eligible=[arm])
    found, place = cache.candidates, list(bandit.summary().index).index(arm)
    parts = found.start, found.start + found.gain, found.weight, cache.prior
    return Belief(*(part.astype(float) for part in parts), indices[0, place]["index"])


def favourite(bandit, **asked):
    return bandit.probabilities(**asked).idxmax()


def evenly(rate, cases):
    """Binary outcomes at exactly this rate, with no trend."""
    return np.diff(np.floor(rate * np.arange(cases + 1) + 0.5))


def play(bandit, outcome_of, steps):
    """`outcome_of(arm, experience)` gives each outcome; returns the arms chosen."""
    chosen, experience = [], bandit.summary()["experience"].astype(int).to_dict()
    for _ in range(steps):
        decision = bandit.decide()
        bandit.observe(decision.id, float(outcome_of(decision.arm, experience[decision.arm])))
        experience[decision.arm] += 1
        chosen.append(decision.arm)
    return chosen
