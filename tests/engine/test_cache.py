"""The disk cache, seen from fresh processes that run a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import upcurve
from upcurve._compile.decorators import routine

PROBE = """
from upcurve._compile.decorators import kernel
from upcurve._probe_constant import FACTOR

@kernel
def scaled(value):
    return FACTOR * value
"""
ENTRY = """
from upcurve._probe import scaled

def run(value):
    return scaled(value)
"""
PROGRAM = """
import numba.core.event
from upcurve._compile.cache import entry
from upcurve._probe_entry import run
with numba.core.event.install_recorder("numba:compile") as compiles:
    print(entry(run, 1)(21), "compiled" if compiles.buffer else "loaded")
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "site" / "upcurve"
    shutil.copytree(Path(upcurve.__file__).parent, copy)
    (copy / "_probe.py").write_text(PROBE)
    (copy / "_probe_entry.py").write_text(ENTRY)
    (copy / "_probe_constant.py").write_text("FACTOR = 2")
    return copy


def start(package, cache):
    settings = {"PYTHONPATH": str(package.parent), "UPCURVE_CACHE_DIR": str(cache)}
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE, text=True)


def finish(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return output.strip()


@pytest.mark.slow
def test_racing_processes_compile_once_and_an_edit_two_imports_away_is_seen(package, tmp_path):
    racers = [start(package, tmp_path / "cache") for _ in range(3)]
    assert sorted(map(finish, racers)) == ["42 compiled", "42 loaded", "42 loaded"]
    (package / "_probe_constant.py").write_text("FACTOR = 3")
    assert finish(start(package, tmp_path / "cache")) == "63 compiled"


@pytest.mark.slow
def test_a_damaged_cache_is_replaced(package, tmp_path):
    finish(start(package, tmp_path / "cache"))
    (damaged,) = (tmp_path / "cache").glob("*.code")
    content = bytearray(damaged.read_bytes())
    content[1000] ^= 1
    damaged.write_bytes(content)
    assert finish(start(package, tmp_path / "cache")) == "42 compiled"
    assert finish(start(package, tmp_path / "cache")) == "42 loaded"


@pytest.mark.slow
def test_with_nowhere_to_write_it_compiles_and_leaves_nothing(package, tmp_path):
    (tmp_path / "file").touch()
    assert finish(start(package, tmp_path / "file" / "cache")) == "42 compiled"
    assert not list(tmp_path.rglob("*.code"))


def test_an_inner_function_exists_only_as_its_callers_optimised_copy():
    @routine(inner=True)
    def doubled(x):
        return 2 * x

    doubled.compile((numba.int64,))
    [alone] = doubled.overloads.values()
    assert alone.library.get_pointer_to_function(alone.fndesc.llvm_func_name) == 0
    assert numba.njit(lambda x: doubled(x) + 1)(20) == 41
