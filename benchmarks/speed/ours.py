"""upcurve's runs. Each is compiled before it is timed."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from customers import FEATURES
from work import HORIZON, coin_tosses, contexts_of, means_of, visits

import upcurve as uc
from upcurve import policies, worlds
from upcurve._engine.samplers import uniform
from upcurve._engine.stream import new_position, seek
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.player import Player
from upcurve._simulation.trial import Trials


@numba.njit(nogil=True)
def _draw_and_count(means, position, successes, steps):
    arm = 0
    for step in range(steps):
        seek(position, arm, step)
        successes[arm] += uniform(position) < means[arm]
        arm = arm + 1 if arm + 1 < len(means) else 0
    return steps


def limit(arms):
    arguments = means_of(arms), new_position(), np.zeros(arms)
    _draw_and_count(*arguments, 1)
    return lambda: _draw_and_count(*arguments, 100 * HORIZON)


def bare_threads(workers, steps=2000 * HORIZON):
    def half(_):
        # The padding keeps the threads' arrays on different cache lines.
        position, successes = np.zeros(64, np.uint64)[32:33], np.zeros(128)[64:74]
        return _draw_and_count(means_of(10), position, successes, steps)

    def run():
        with ThreadPoolExecutor(workers) as threads:
            return sum(threads.map(half, range(2)))

    limit(10)
    return run


def simulated(kind, arms, trials=None, workers=1, horizon=HORIZON):
    """The whole call of `simulate` is timed, its set-up and oracle included."""
    world, policy = worlds.Bernoulli(means_of(arms)), getattr(policies, kind)()
    trials = trials or max(1, 200 // arms)

    def run(horizon=horizon):
        uc.simulate(world, [policy], horizon=horizon, trials=trials, seed=1, workers=workers)
        return trials * horizon

    run(1)
    return run


def scanned(kind, arms, horizon, lazy):
    """One trial, with or without lazy indices."""
    world, policy = worlds.Bernoulli(means_of(arms)), getattr(policies, kind)()
    experiment = Experiment(world, {kind: policy}, horizon, 1, 1, uc.Floors(), None, False)
    trials = Trials(experiment)
    trials.prepare()

    def run():
        player = Player(experiment, trials.setup(0), policy, 0)
        player.run = player.run._replace(rules=player.run.rules._replace(lazy=lazy))
        player.finish(lambda _: None)
        return horizon

    return run


def live(kind, arms):
    means, draws = coin_tosses(arms)

    def run(draws=draws):
        bandit = uc.Bandit(range(arms), getattr(policies, kind)(), seed=1)
        for draw in draws:
            decision = bandit.decide()
            bandit.observe(decision.id, float(draw < means[decision.arm]))
        return len(draws)

    run(draws[:2])
    return run


def contextual(kind, shape):
    steps = contexts_of(shape)
    policy = policies.HRUCB(threshold=-1) if kind == "HRUCB" else policies.LinUCB()

    def run(steps=steps):
        bandit = uc.Bandit(range(shape[0]), policy, seed=1)
        for context, outcomes in steps:
            decision = bandit.decide(context=context)
            bandit.observe(decision.id, outcomes[decision.arm])
        return len(steps)

    run(steps[:2])
    return run


def with_features(kind):
    steps = visits()

    def run(steps=steps):
        bandit = uc.Bandit(range(8), getattr(policies, kind)(), features=FEATURES, seed=1)
        for context, outcomes in steps:
            decision = bandit.decide(context=context)
            bandit.observe(decision.id, outcomes[decision.arm])
        return len(steps)

    run(steps[:2])
    return run
