import sys

import pytest

from upcurve._cli.main import main


@pytest.fixture
def run_plan(monkeypatch, capsys):
    """`upcurve plan` in this process: its exit code, its output and its errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["upcurve", "plan", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run
