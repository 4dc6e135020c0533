"""Functions that are linked together are compiled by two processes, or by one if it must be."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import upcurve

pytestmark = pytest.mark.slow

PARTS = """
from upcurve._compile.separate_compilation import separate

@separate
def first(x: float) -> float:
    return last(x) + 1

@separate
def second(x: float) -> float:
    return 2 * first(x)

@separate
def third(x: float) -> float:
    return second(x) + 3

@separate
def last(x: float) -> float:
    return x * x
"""
# Such small functions would be done before another process had started, so the first one waits.
PROGRAM = """
import json, os, subprocess, sys
import numba.core.event
from upcurve import _parts as parts
from upcurve._compile import second_process
from upcurve._compile.separate_compilation import link, link_together

started, start = [], second_process._start
def watched(*given):
    started.append(start(*given))
    if sys.argv[1] == "waits":
        started[0].wait()
    if sys.argv[1] == "killed":
        started[0].kill()
    return started[0]
second_process._start = watched
second_process.available_cores = lambda: 1 if sys.argv[1] == "one core" else 2
if sys.argv[1] == "embedded":
    sys.executable = "/usr/bin/uwsgi"
if sys.argv[1] == "gone":
    sys.executable = "/nowhere/python"
with numba.core.event.install_recorder("numba:compile") as compiles:
    link_together([(it, 0.0) for it in (parts.third, parts.first, parts.second, parts.last)])
ended = [process.returncode is not None for process in started]
print(json.dumps([link(parts.third)(3.0), bool(compiles.buffer), ended]))
"""


@pytest.fixture
def run(tmp_path):
    copy = tmp_path / "site" / "upcurve"
    shutil.copytree(Path(upcurve.__file__).parent, copy)
    (copy / "_parts.py").write_text(PARTS)

    def run(how, cache=tmp_path / "cache"):
        settings = {"PYTHONPATH": str(copy.parent), "UPCURVE_CACHE_DIR": str(cache)}
        command = [sys.executable, "-B", "-c", PROGRAM, how]
        return json.loads(subprocess.check_output(command, env=os.environ | settings, timeout=300))

    return run


def test_the_first_process_loads_what_the_second_compiled_and_a_full_cache_starts_none(run):
    assert run("waits") == [23, False, [True]]
    assert run("waits") == [23, False, []]


def test_the_second_process_ends_with_the_work(run):
    value, _, ended = run("races")
    assert (value, ended) == (23, [True])


def test_the_work_of_a_killed_process_is_done_by_the_first(run):
    assert run("killed") == [23, True, [True]]


@pytest.mark.parametrize("how", ["one core", "embedded", "gone"])
def test_where_no_second_process_can_help_the_first_does_it_all(run, how):
    assert run(how) == [23, True, []]


def test_none_starts_where_the_cache_cannot_be_written(run, tmp_path):
    (tmp_path / "file").touch()
    assert run("waits", tmp_path / "file" / "cache") == [23, True, []]
