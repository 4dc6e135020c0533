"""Measurements that need a process of their own: an empty cache, or another checkout's code."""

import json
import os
import subprocess
import sys
import tempfile
import time

BARE_NUMBA = """
import numba, numpy
@numba.njit
def total(values):
    result = 0.0
    for value in values:
        result += value
    return result
total(numpy.ones(3))
"""
FIRST_DECISION = "import upcurve; upcurve.Bandit(['a', 'b', 'c']{}).decide()"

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
    upcurve.simulate(world, [policy], horizon=horizon, trials=trials, seed=1, workers=1)
    print((time.process_time() - before) / horizon / trials * 1e6, flush=True)
"""


def wall_seconds(program, cache):
    before, environment = time.perf_counter(), os.environ | {"UPCURVE_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)
    return time.perf_counter() - before


def first_calls(policy):
    """Wall seconds of whole programs: bare Numba, and upcurve from an empty and a warm cache."""
    program = FIRST_DECISION.format(f", upcurve.policies.{policy}()" if policy else "")
    with tempfile.TemporaryDirectory() as cache:
        bare = min(wall_seconds(BARE_NUMBA, cache) for _ in range(3))
        return bare, wall_seconds(program, cache), wall_seconds(program, cache)


def simulator(source):
    environment = os.environ | ({"PYTHONPATH": source} if source else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", STEPS], env=environment, **pipes)


def step_time(process, *work):
    """µs a step, as the process measured it."""
    print(json.dumps(work), file=process.stdin, flush=True)
    return float(process.stdout.readline())
