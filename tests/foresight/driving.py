"""Feeding a live Foresight, and reading what it believes."""

import time
from typing import NamedTuple

import numpy as np

import upcurve as uc
from upcurve._compile.separate_compilation import link
from upcurve._live.learning.replay import learner_for
from upcurve.policies import Foresight
from upcurve.policies._foresight import scoring


class Belief(NamedTuple):
    start: np.ndarray
    plateau: np.ndarray
    weight: np.ndarray
    prior: np.ndarray
    index: float


def fed(outcomes, policy=None, *, arms=None, **options):
    """A bandit that has recorded each arm's outcomes."""
    bandit = uc.Bandit(arms or list(outcomes), policy or Foresight(), seed=1, **options)
    for arm, values in outcomes.items():
        for value in values:
            bandit.record(arm, float(value))
    return bandit


def belief(bandit, arm):
    """An arm's candidate curves and its index, after a fit."""
    learner = bandit._ledger.read(learner_for, bandit._ledger, None)
    schedule = learner.run.state.fitted.schedule
    schedule["is_stale"], schedule["fitted_cases"] = True, 0
    state, summary = learner._refit(learner.run.state, time.time()), bandit.summary()
    cache, found = state.fitted.curves.cache, state.fitted.curves.cache.candidates
    place, remaining = summary.index.get_loc(arm), state.horizon - summary["decisions"].sum()
    # A choice may not ask the curves at all, so the index is worked out here.
    experience = float(summary["experience"].iloc[place])
    link(scoring.refresh)(state, 0, place, experience, int(remaining) if state.horizon else 1000)
    parts = found.start, found.start + found.gain, found.weight, cache.prior
    return Belief(*(part.astype(float) for part in parts), state.cache.indices[0, place]["index"])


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
