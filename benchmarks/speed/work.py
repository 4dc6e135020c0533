"""The work that every library gets. A run is a function that returns the steps that it made."""

import math
import time

import numpy as np
from customers import FEATURES, mailing_list

HORIZON = 100_000
ROUNDS = 3


def means_of(arms):
    return np.random.default_rng(1).uniform(0.1, 0.9, arms)


def coin_tosses(arms):
    """Each arm's mean, and a draw for each step: the outcome is 1 where the draw is below it."""
    return means_of(arms).tolist(), np.random.default_rng(2).random(HORIZON).tolist()


def contexts_of(shape, steps=20_000):
    """For each step, a context and the outcome that each arm would give."""
    rng, features = np.random.default_rng(3), shape[1]
    contexts = rng.uniform(-1, 1, (500, *shape)) / math.sqrt(features)
    means = contexts @ rng.uniform(-1, 1, features)
    return [(contexts[step % 500], rng.normal(means[step % 500]).tolist()) for step in range(steps)]


def visits(steps=20_000):
    """For each step, three named features and the outcome that each of eight arms would give."""
    table = mailing_list(steps)
    rates = 0.05 + 0.02 * np.outer(table["age"] > 45, range(8))
    outcomes = (np.random.default_rng(4).random(rates.shape) < rates).astype(float)
    return list(zip(table[list(FEATURES)].to_dict("records"), outcomes.tolist(), strict=True))


def least_times(*runs, clock=time.process_time, rounds=ROUNDS):
    """µs a step for each run. They take turns, so a slow spell of the machine hits them all."""
    times = np.empty((rounds, len(runs)))
    for round, place in np.ndindex(times.shape):
        started = clock()
        steps = runs[place]()
        times[round, place] = (clock() - started) / steps * 1e6
    return times.min(axis=0).tolist()
