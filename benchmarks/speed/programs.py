"""Measurements that need a process of their own: an empty cache, or another checkout's code."""

import json
import os
import subprocess
import sys
import tempfile
import time

BARE_NUMBA = """
import time, numba, numpy
@numba.njit
def total(values):
    result = 0.0
    for value in values:
        result += value
    return result
total(numpy.ones(3))
print(time.time())
"""
FIRST_DECISIONS = """
import sys, time, upcurve
bandit = upcurve.Bandit("a b c".split(), {policy})
decision = bandit.decide()
first, longest = time.time(), 0
# The pauses spread the steps over the change to compiled code.
for step in range(100):
    before = time.time()
    bandit.observe(decision.id, step % 3 == 0)
    decision = bandit.decide()
    longest = max(longest, time.time() - before)
    time.sleep({pause})
print(first, longest)
"""

STEPS = """
import json, sys, time, numpy, upcurve
from upcurve import curves, policies, worlds
ranges = {"plateau": (0.5, 0.95), "start": (0.2, 0.5), "half_life": (7, 200)}
ranges = {name: worlds.Between(*ends) for name, ends in ranges.items()}
for line in sys.stdin:
    kind, arms, horizon, trials = json.loads(line)
    world = worlds.Bernoulli(numpy.random.default_rng(1).uniform(0.1, 0.9, arms))
    if kind == "Foresight":
        world = worlds.Drawn(curves.Exponential(), arms, ranges)
    policy, before = getattr(policies, kind)(), time.process_time()
    if trials:
        upcurve.simulate(world, [policy], horizon=horizon, trials=trials, seed=1, workers=1)
    else:
        bandit = upcurve.Bandit(range(arms), policy, seed=1)
        for step in range(horizon):
            bandit.observe(bandit.decide().id, step % 3 % 2)
    print((time.process_time() - before) / horizon / (trials or 1) * 1e6, flush=True)
"""


def _run(program, cache):
    """The time at which it was started, and its output."""
    inherited = {key: it for key, it in os.environ.items() if key != "UPCURVE_WAIT_FOR_COMPILER"}
    before, environment = time.time(), inherited | {"UPCURVE_CACHE_DIR": cache}
    return before, subprocess.check_output([sys.executable, "-c", program], env=environment)


def first_calls(policy):
    """Wall seconds: bare Numba, an empty cache's first decision and longest step, a full one's."""

    def until_printed(program):
        started, output = _run(program, cache)
        first, *rest = map(float, output.split())
        return first - started, *rest

    policy = policy and f"upcurve.policies.{policy}()"
    with tempfile.TemporaryDirectory() as cache:
        bare = min(until_printed(BARE_NUMBA) for _ in range(3))
        cold = until_printed(FIRST_DECISIONS.format(policy=policy, pause=0.4))
        return *bare, *cold, until_printed(FIRST_DECISIONS.format(policy=policy, pause=0))[0]


def simulator(source):
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", STEPS], env=environment, **pipes)


def step_time(process, *work):
    """µs a step, as the process measured it."""
    print(json.dumps(work), file=process.stdin, flush=True)
    return float(process.stdout.readline())
