"""The disk cache, seen from fresh processes that run a copy of the package."""

import os
import shutil
import subprocess
import sys
import time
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
def test_neither_a_date_in_the_future_nor_a_count_of_threads_compiles_again(
    package, tmp_path, monkeypatch
):
    os.utime(package / "_probe.py", (time.time() + 86_400,) * 2)
    assert finish(start(package, tmp_path / "cache")) == "42 compiled"
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert finish(start(package, tmp_path / "cache")) == "42 loaded"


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

    doubled.compiled.compile((numba.int64,))
    [alone] = doubled.compiled.overloads.values()
    assert alone.library.get_pointer_to_function(alone.fndesc.llvm_func_name) == 0
    assert numba.njit(lambda x: doubled(x) + 1)(20) == 41


@pytest.mark.slow
def test_saving_removes_only_our_own_long_unused_files(package, tmp_path):
    cache = tmp_path / "cache"
    cache.mkdir()
    ages = {f"old-{'0' * 24}.code": 31, f"used-{'0' * 24}.code": 29, "notes.code": 31}
    for name, days in ages.items():
        (cache / name).touch()
        os.utime(cache / name, (time.time() - days * 86_400,) * 2)
    assert finish(start(package, cache)) == "42 compiled"
    assert [(cache / name).exists() for name in ages] == [False, True, True]


@pytest.mark.slow
def test_after_the_compile_command_a_bandit_compiles_nothing(command):
    assert command("compile", "UCB")[0] == 0
    program = """
import numba.core.event, upcurve as uc
with numba.core.event.install_recorder("numba:compile") as compiles:
    for bandit in [
        uc.Bandit("a b c".split(), uc.policies.UCB(), floors=uc.Floors(best=[0.2, 0.1])),
        uc.Bandit("a b c".split(), caps=uc.Caps(each=0.5)),
        uc.Bandit("a b c".split(), features={"x": "number"}, pool_segments=True),
        uc.Bandit("a b c".split(), uc.policies.Foresight("exponential")),
    ]:
        bandit.observe(bandit.decide().id, 1)
        bandit.decide_table({"x": [1, 2]})
        bandit.beliefs()
print(len(compiles.buffer))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "0"


def test_compiling_into_a_folder_that_cannot_be_written_is_refused(command, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("UPCURVE_CACHE_DIR", str(tmp_path / "file" / "cache"))
    code, _, err = command("compile")
    assert code == 2
    assert "set UPCURVE_CACHE_DIR" in err
