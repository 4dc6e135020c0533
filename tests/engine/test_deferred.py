"""A deferred function is compiled only where it is linked."""

import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from upcurve._compile.cache import entry
from upcurve._compile.separate_compilation import deferred, link

pytestmark = pytest.mark.slow


class Sums(NamedTuple):
    values: np.ndarray
    scale: float


@deferred
def add(sums: Sums, amount: float, twice: bool) -> None:
    sums.values[0] += amount * sums.scale * (1 + twice)


@deferred
def ends(values: np.ndarray) -> tuple[float, int]:
    return values[0], len(values)


def caller(sums, part):
    if part == 1:
        add(sums, 2, True)
    if part == 2:
        return ends(sums.values[:2])
    if part == 3:
        return ends(sums.values[::2])
    return 0.0, 0


def test_a_caller_runs_before_it_is_linked_and_finds_it_afterwards():
    sums = Sums(np.zeros(3), 1.5)
    call = entry(caller, sums, 0)
    assert call(sums, 0) == (0, 0)
    with pytest.raises(RuntimeError, match="add was not linked"):
        call(sums, 1)
    link(add, sums, 0.0, False)
    link(ends, sums.values)
    call(sums, 1)
    assert call(sums, 2) == (6, 2)
    with pytest.raises(RuntimeError, match="ends was not linked for"):
        call(sums, 3)


def test_a_caller_from_the_disk_finds_it_in_another_process(tmp_path):
    script = (
        "import numpy as np, pathlib, sys; from numba import njit, typeof\n"
        "from tests.engine.test_deferred import Sums, add, caller, link\n"
        "from upcurve._compile.code_files import kept\n"
        "sums = Sums(np.zeros(3), 1.5); types = typeof(sums), typeof(0)\n"
        "def build(): print('built'); return njit(types, _nrt=False)(caller).overloads[types]\n"
        "call = kept(pathlib.Path(sys.argv[1]), build).entry_point\n"
        "link(add, sums, 0.0, False); call(sums, 1); print(sums.values[0])"
    )
    command = [sys.executable, "-c", script, tmp_path / "caller.code"]
    outputs = [subprocess.check_output(command, text=True) for _ in range(2)]
    assert outputs == ["built\n6.0\n", "6.0\n"]
