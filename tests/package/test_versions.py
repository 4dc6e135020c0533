"""What the declared range of versions must hold; `.ci/lowest` runs these at its lower end."""

import tomllib
from importlib.metadata import version

from packaging.requirements import Requirement

from tests.package.manual import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
DECLARED = [*PROJECT["dependencies"], *EXTRAS["postgres"], *EXTRAS["server"]]
RANGES = {need.name: need.specifier for need in map(Requirement, DECLARED)}


def test_numba_whose_private_parts_we_use_stops_at_the_tested_minor_version():
    name = "numba"
    pins = dict(
        line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines()[1:]
    )
    major, minor, *_ = map(int, pins[name].split("."))
    assert pins[name] in RANGES[name]
    assert version(name) in RANGES[name]
    assert f"{major}.{minor + 1}" not in RANGES[name]


def test_a_missing_argument_is_a_usage_error(command):
    code, _, err = command("plan")
    assert code == 2
    assert "Missing argument" in err
