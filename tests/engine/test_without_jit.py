"""With `NUMBA_DISABLE_JIT=1` the same code runs as plain Python."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import json, sys
import upcurve as uc

world = uc.worlds.Rising([uc.curves.Flat(0.3), uc.curves.Ramp(0.9, 5), uc.curves.Flat(0.5)])
found = {}
for name in sys.argv[1:]:
    result = uc.simulate(world, name, horizon=40, trials=1, seed=1, delay=2, workers=1)
    bandit = uc.Bandit(["a", "b"], policy=uc.policies.Policy.from_dict(name), seed=1)
    arms = ""
    for _ in range(20):
        decision = bandit.decide()
        bandit.observe(decision.id, int(decision.arm == "b"))
        arms += decision.arm
    found[name] = [round(result.final_regret.iloc[0, 0], 9), arms]
print(json.dumps(found))
"""


def run(policies, **settings):
    command = [sys.executable, "-W", "error", "-c", PROGRAM, *policies]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_it_makes_the_choices_of_compiled_code():
    policies = ["UCB", "Thompson", "BayesUCB"]
    assert run(policies, NUMBA_DISABLE_JIT="1") == run(policies)


@pytest.mark.slow
def test_the_default_policy_learns():
    """Its vector sums round in another order when compiled, so single choices may differ."""
    _, arms = run(["Foresight"], NUMBA_DISABLE_JIT="1")["Foresight"]
    assert arms.count("b") > 12
