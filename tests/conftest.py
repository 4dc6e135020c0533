import gc
import os
import sys

import pytest

from upcurve._cli.main import main

# Test processes already fill the cores, and BLAS threads that wait for one another there crawl.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Plain Python is slow. tests/live/test_first_decision.py tests the change to compiled code.
os.environ["UPCURVE_WAIT_FOR_COMPILER"] = "1"


def pytest_collection_finish():
    # Or each full collection spends 0.4 s on the modules and the tests themselves.
    gc.freeze()


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `upcurve` in this process; gives its exit code, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["upcurve", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def rough_fits(monkeypatch):
    """A short run of the sampler that counts as settled, for tests that need no exact posterior.

    The fits in `case_logs` are shared with other tests, so do not use them together with this.
    """
    from upcurve._analysis.fit import findings, guardrail
    from upcurve._model.sampled.diagnostics import Diagnostics
    from upcurve._model.sampled.sampler import Effort

    for module in findings, guardrail:
        monkeypatch.setattr(module, "Effort", lambda: Effort(warm_up=24, kept=16, chains=4))
    monkeypatch.setattr(Diagnostics, "converged", True)
