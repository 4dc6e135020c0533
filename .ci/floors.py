"""Print a pip constraint for each dependency, at the lowest version that the project declares."""

import re
import tomllib
from pathlib import Path

TOOLS = ("dev", "test")

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [needs for name, needs in project["optional-dependencies"].items() if name not in TOOLS]
for needs in [project["dependencies"], *extras]:
    for requirement in needs:
        floor = re.match(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)
        if floor is None:
            raise SystemExit(f"{requirement} declares no lowest version")
        print(f"{floor[1]}=={floor[2]}")
