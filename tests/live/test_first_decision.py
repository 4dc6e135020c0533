"""A bandit runs as plain Python until its code is compiled, and makes the same choices."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest

import upcurve as uc
from tests.server.clients import wait_until
from upcurve._compile.background import Compiler
from upcurve._compile.cache import NotCachedError
from upcurve._live.learning import learner
from upcurve.policies import Policy

PROGRAM = """
import json, os, sys, time, numba.core.event, upcurve as uc
sys.executable = os.environ.get("OTHER", sys.executable)
with numba.core.event.install_recorder("numba:compile") as compiles:
    bandit, arms = uc.Bandit("a b c".split(), uc.policies.UCB(), seed=1), ""
    def step():
        decision = bandit.decide()
        bandit.observe(decision.id, (len(arms) % 3 == 0) * (decision.arm != "a"))
        return decision.arm
    is_compiled = lambda: bandit._ledger.learners.in_hand.compiler is None
    arms += step()
    at_first = is_compiled()
    while len(arms) < int(sys.argv[1]) or (sys.argv[2:] and not is_compiled()):
        arms += step()
        time.sleep(0 if is_compiled() else 0.01)
print(json.dumps([at_first, len(compiles.buffer) > 0, arms]))
"""


def run(cache, *arguments, **settings):
    inherited = {key: it for key, it in os.environ.items() if key != "UPCURVE_WAIT_FOR_COMPILER"}
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", PROGRAM, *map(str, arguments)],
        env=inherited | {"UPCURVE_CACHE_DIR": str(cache)} | settings,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.slow
def test_a_short_script_leaves_the_compiler_at_work_and_a_long_one_changes_over(tmp_path):
    assert run(tmp_path, 1)[:2] == [False, False]
    compiler = Compiler(tmp_path / "compiler.lock")
    compiler._looked -= 1
    assert not compiler.has_ended()
    *how, arms = run(tmp_path, 50, "until it is compiled")
    assert how == [False, False]
    wait_until(compiler.has_ended)
    assert run(tmp_path, len(arms)) == [True, False, arms]


@pytest.mark.slow
def test_if_the_other_process_fails_it_compiles_for_itself(tmp_path):
    (broken := tmp_path / "python").symlink_to(shutil.which("false"))
    assert run(tmp_path, 1, "until it is compiled", OTHER=str(broken))[1]


@pytest.fixture
def slow_compiler(monkeypatch):
    """It ends when this list is emptied."""
    running = [True]

    @contextlib.contextmanager
    def cached_only():
        if running:
            raise NotCachedError(None)
        yield

    class Other:
        def has_ended(self):
            return not running

    monkeypatch.setattr(learner, "cached_only", cached_only)
    monkeypatch.setattr(learner, "start_compiler", lambda *_: Other())
    return running


def play(policy, settings, at_half=lambda: None):
    bandit = uc.Bandit(["a", "b", "c"], policy, seed=1, horizon=100, **settings)
    rng, made = np.random.default_rng(1), []
    for step, kind in zip(range(40), itertools.cycle("xy")):
        asked = {"context": {"age": rng.normal(), "kind": kind}} if "features" in settings else {}
        if not asked and policy._needs_context():
            asked = {"context": rng.uniform(0, 0.5, (3, 2))}
        asked |= {"threshold": 0.0} if "threshold" in policy.supports else {}
        made.append(bandit.decide(segment=step % 2, at=1e9 + 3600 * step, **asked))
        won = rng.random() < 0.3 + 0.3 * (made[-1].arm == "b")
        if step % 5:
            bandit.observe(made[-1].id, float(won), at=1e9 + 3600 * step + 60)
        if step == 29:
            beliefs = bandit.beliefs(segment=0, at=1.1e9) if "caps" in settings else None
            at_half()
    return [it.arm for it in made], beliefs


FEATURES = {"features": {"age": "number", "kind": "category"}}
LATE = {"matures": timedelta(hours=5), "default_outcome": 0}
BUILT_IN = [name for name, kind in Policy._kinds.items() if kind.__module__.startswith("upcurve")]
SETTINGS = [
    (name, FEATURES if "features" in Policy.from_dict(name).supports else {}) for name in BUILT_IN
]
SETTINGS += [
    ("Foresight", FEATURES | LATE | {"caps": uc.Caps(each=0.8)}),
    ("Foresight", FEATURES | {"pool_segments": True, "floors": uc.Floors(each=0.1)}),
    ("UCB", LATE | {"caps": uc.Caps(each=0.8)}),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_the_choices_are_those_of_compiled_code(name, settings, slow_compiler):
    policy = Policy.from_dict(name)
    arms, beliefs = play(policy, settings, slow_compiler.clear)
    compiled = play(policy, settings)
    assert arms == compiled[0]
    assert beliefs is None or np.allclose(beliefs, compiled[1], atol=0.01)
