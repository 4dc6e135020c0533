"""Feeding a live Foresight, and reading what it believes."""

from typing import NamedTuple

import numpy as np

import upcurve as uc
from tests.conformance.driving import state_of
from upcurve._compile.separate_compilation import link
from upcurve.policies import Foresight
from upcurve.policies._foresight import scoring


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
    found, summary = cache.candidates, bandit.summary()
    place, remaining = summary.index.get_loc(arm), state.horizon - summary["decisions"].sum()
    # A choice may not ask the curves at all, so the index is worked out here.
    indices[...], experience = 0, float(summary["experience"].iloc[place])
    link(scoring.refresh)(state, 0, place, experience, int(remaining) if state.horizon else 1000)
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
