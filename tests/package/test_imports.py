import pkgutil
import subprocess
import sys

import pytest

import upcurve

HEAVY = {"matplotlib", "numba", "numpy", "pandas", "pydantic", "sqlalchemy"}


def loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


@pytest.mark.parametrize(
    "arguments", [["-c", "import upcurve"], ["-m", "upcurve", "--help"]], ids=["import", "help"]
)
def test_starting_loads_no_heavy_library(arguments):
    loaded = loaded_by(*arguments)
    assert "upcurve" in loaded
    assert not loaded & HEAVY


def test_a_decision_from_the_command_line_loads_no_library_for_tables(tmp_path):
    upcurve.Bandit(["a", "b"], store=tmp_path / "cases.db").close()
    loaded = loaded_by("-m", "upcurve", "decide", "--store", tmp_path / "cases.db")
    assert loaded & HEAVY == HEAVY - {"matplotlib", "pandas"}


def test_every_module_is_private_or_exported():
    names = [module.name for module in pkgutil.walk_packages(upcurve.__path__, "upcurve.")]
    public = {name.removeprefix("upcurve.") for name in names if "._" not in name}
    assert public == {"bounds", "curves", "estimators", "policies", "worlds"}
    assert all(getattr(upcurve, name) for name in upcurve.__all__)
