"""Lazy indices choose exactly as the full scan does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import upcurve as uc
from tests.conformance import driving, variants
from upcurve import curves, worlds


def is_lazy(policy):
    return driving.player_for(driving.world_for(policy), policy, 10)[0].run.rules.lazy


index_policies = pytest.mark.parametrize(
    "policy", variants.cases(lambda policy: hasattr(policy, "_index"))
)


def scanning(run):
    return run._replace(rules=run.rules._replace(lazy=False))


@pytest.mark.slow
@index_policies
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    arms=st.sampled_from([1, 2, 3, 8, 9, 50, 257]),
    spread=st.sampled_from([0, 0.02, 0.9]),
    late=st.sampled_from([0, 0, 3, (0, 5, 400)]),
    accuracy=st.sampled_from([None, 0.7]),
    lower=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_in_simulation(policy, arms, spread, late, accuracy, lower, seed):
    rng, steps = np.random.default_rng(seed), 4000
    shapes = [
        curves.Hyperbolic(0.05 + spread * rng.random(), half_life=rng.choice([1, 20]), start=0.04)
        for _ in range(arms)
    ]
    world = worlds.Rising(
        shapes,
        family=driving.world_for(policy).family,
        bonus=tuple(rng.choice([0, 0.1], arms)) if "bonus" in policy.supports else 0,
        tell_shapes=bool(seed % 2),
    )
    options = {"delay": uc.Delay(late, accuracy), "seed": seed, "traced": steps}
    options["lower_is_better"] = lower and "lower_is_better" in policy.supports
    lazy, full = (driving.player_for(world, policy, steps, **options)[0] for _ in range(2))
    full.run = scanning(full.run)
    for player in (lazy, full):
        player.finish(lambda _: None)
    np.testing.assert_array_equal(lazy.track.trace, full.track.trace)


@index_policies
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_live_with_corrections_cancellations_and_eligibility(policy, seed):
    rng, names = np.random.default_rng(seed), list(range(9))
    # Floors too small to matter turn the lazy search off.
    lazy = uc.Bandit(names, policy=policy, horizon=300, seed=seed)
    full = uc.Bandit(names, policy=policy, horizon=300, seed=seed, floors=uc.Floors(each=1e-300))
    open_ids = []
    for step in range(150):
        arm, value = int(rng.integers(9)), driving.outcome(policy, rng)
        for bandit in (lazy, full):
            bandit.record(arm, value, id=f"case {step}", provisional=True)
        open_ids.append(f"case {step}")
        action, id = rng.random(), open_ids[rng.integers(len(open_ids))]
        for bandit in (lazy, full):
            if action < 0.2:
                bandit.cancel(id)
            elif action < 0.7:
                bandit.observe(id, 1 if action < 0.4 else 0)
        if action < 0.7:
            open_ids.remove(id)
        eligible = [name for name in names if name == arm or rng.random() < 0.7]
        np.testing.assert_allclose(
            lazy.probabilities(eligible=eligible), full.probabilities(eligible=eligible), atol=1e-12
        )


@pytest.mark.parametrize("kind", ["BMLE", "BayesUCB", "GPUCB", "KLUCB", "MOSS", "UCBTuned", "UCB"])
def test_the_policies_that_the_manual_calls_lazy_are(kind):
    assert is_lazy(uc.policies.Policy.from_dict(kind))
