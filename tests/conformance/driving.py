"""Running any policy, live or simulated, without knowing which it is."""

import numpy as np

import upcurve as uc
from upcurve import curves, worlds
from upcurve._compile.hooks import Interpreted
from upcurve._live.learning.replay import learner_for
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.player import Player
from upcurve._simulation.trial import Trials

NAMES = ["a", "b", "c", "d"]
SHAPES = [
    curves.Sigmoid(plateau=0.8, midpoint=4),
    curves.Hyperbolic(plateau=0.7, half_life=3, start=0.1),
    curves.Exponential(plateau=0.5, half_life=5, start=0.3),
    curves.Flat(plateau=0.4),
]
RENEGING = worlds.Reneging([0.6, 0.5], [0.5, 0.2], arms=4)


def world_for(policy):
    if policy._needs_context():
        return RENEGING
    family = getattr(policy, "family", None) or "bernoulli"
    family = {"binomial": "bernoulli", "gamma": "exponential"}.get(family, family)
    return worlds.Rising(SHAPES, family=family, names=NAMES, experience=1, tell_shapes=True)


def player_for(world, policy, horizon, *, seed=7, floors=None, delay=None, traced=0, **more):
    """The simulator's first trial, to be stepped by hand."""
    experiment = Experiment(
        world=world,
        policies={"policy": policy},
        horizon=horizon,
        trials=1,
        seed=seed,
        floors=floors or uc.Floors(),
        caps=more.get("caps", uc.Caps()),
        delay=delay,
        lower_is_better=more.get("lower_is_better", False),
    )
    setup = Trials(experiment).setup(0)
    return Player(experiment, setup, policy, 0, traced), setup


def bandit_for(policy, **options):
    arms = NAMES if policy._needs_context() else world_for(policy)._arms()
    return uc.Bandit(arms, policy=policy, **{"seed": 7, "horizon": 200, **options})


def question(policy, rng, arms=4):
    """The keywords that this policy's decisions need."""
    asked = {}
    if policy._needs_context():
        asked["context"] = rng.uniform(-0.7, 0.7, (arms, 2))
    if policy._needs_threshold():
        asked["threshold"] = rng.uniform(-1, 1)
    return asked


def outcome(policy, rng, mean=0.5):
    low, high = policy.outcome_range()
    if high < np.inf:
        return float(rng.random() < mean)
    if getattr(policy, "family", None) == "poisson":
        return float(rng.poisson(mean))
    return float(rng.exponential(mean) if low == 0 else rng.normal(mean, 0.3))


def play(bandit, steps, seed=0, means=None, **asked):
    """Decide and observe in turn; returns the arms chosen."""
    rng, chosen = np.random.default_rng(seed), []
    for _ in range(steps):
        arms = len(bandit.summary()) if bandit.policy._needs_context() else 0
        decision = bandit.decide(**question(bandit.policy, rng, arms), **asked)
        bandit.observe(
            decision.id, outcome(bandit.policy, rng, (means or {}).get(decision.arm, 0.5))
        )
        chosen.append(decision.arm)
    return chosen


def state_of(bandit):
    state = bandit._ledger.read(learner_for, bandit._ledger, None).run.state
    return state.state if isinstance(state, Interpreted) else state


def statistics(state, skipped=("cache", "fitted"), path="state"):
    """Copies of a state's arrays by their paths, but for the skipped fields."""
    if isinstance(state, np.ndarray):
        fields = state.dtype.names
        return (
            {f"{path}.{it}": state[it].copy() for it in fields} if fields else {path: state.copy()}
        )
    found = {}
    for name in getattr(state, "_fields", ()):
        if name not in skipped:
            found |= statistics(getattr(state, name), skipped, f"{path}.{name}")
    return found


def assert_same_statistics(one, other):
    one, other = statistics(state_of(one)), statistics(state_of(other))
    assert one.keys() == other.keys()
    for path, values in one.items():
        scale = np.abs(values[np.isfinite(values)]).max(initial=1)
        np.testing.assert_allclose(other[path], values, rtol=1e-6, atol=1e-9 * scale, err_msg=path)
