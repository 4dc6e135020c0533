"""The temporary folder through which a job and its worker talk."""

import json
from pathlib import Path


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.task, self.result = path / "task.json", path / "result.json"
        self.bandit = path / "bandit.db"
        self._progress = path / "progress.json"

    def input(self, name: str) -> Path:
        return self.path / f"in-{name}"

    def output(self, name: str) -> Path:
        return self.path / f"out-{name}"

    def outputs(self) -> dict[str, Path]:
        return {path.name.removeprefix("out-"): path for path in self.path.glob("out-*")}

    def report(self, stage: str, share: float | None = None) -> None:
        self._progress.write_text(json.dumps([stage, share]))

    def progress(self) -> tuple[str, float | None] | None:
        """None before the first report, and while one is being written."""
        try:
            stage, share = json.loads(self._progress.read_text())
        except (OSError, ValueError):
            return None
        return stage, share
