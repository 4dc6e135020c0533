"""Bandit decisions for options that improve with practice.

Names load on first use, so that `import upcurve` stays instant.
"""

import importlib
import time
from typing import TYPE_CHECKING

from upcurve._errors import (
    ConflictError,
    InputError,
    StoreError,
    UnknownDecisionError,
    UpcurveError,
)

if TYPE_CHECKING:
    from upcurve import bounds, curves, estimators, policies, worlds
    from upcurve._analysis.evaluate.evaluate import evaluate
    from upcurve._analysis.evaluate.result import Evaluation
    from upcurve._analysis.fit.fit import Fit, fit
    from upcurve._analysis.plan.plan import Plan
    from upcurve._arms import Arm
    from upcurve._client.connect import connect, connect_async
    from upcurve._fairness import Caps, Floors
    from upcurve._live.bandit import Bandit
    from upcurve._live.ledger.events import Decision
    from upcurve._live.queries.history import Gain
    from upcurve._simulation.delay import Delay
    from upcurve._simulation.result import Result
    from upcurve._simulation.run import simulate
    from upcurve._simulation.study import Study, study

__version__ = "0.1.0"
# The cache of compiled code distrusts source files that changed after this.
_imported_at = time.time()

__all__ = [
    "Arm",
    "Bandit",
    "Caps",
    "ConflictError",
    "Decision",
    "Delay",
    "Evaluation",
    "Fit",
    "Floors",
    "Gain",
    "InputError",
    "Plan",
    "Result",
    "StoreError",
    "Study",
    "UnknownDecisionError",
    "UpcurveError",
    "bounds",
    "connect",
    "connect_async",
    "curves",
    "estimators",
    "evaluate",
    "fit",
    "policies",
    "simulate",
    "study",
    "worlds",
]

_HOMES = {
    "Arm": "_arms",
    "Bandit": "_live.bandit",
    "Caps": "_fairness",
    "Decision": "_live.ledger.events",
    "Delay": "_simulation.delay",
    "Evaluation": "_analysis.evaluate.result",
    "Fit": "_analysis.fit.fit",
    "Floors": "_fairness",
    "Gain": "_live.queries.history",
    "Plan": "_analysis.plan.plan",
    "Result": "_simulation.result",
    "Study": "_simulation.study",
    "connect": "_client.connect",
    "connect_async": "_client.connect",
    "fit": "_analysis.fit.fit",
    "evaluate": "_analysis.evaluate.evaluate",
    "simulate": "_simulation.run",
    "study": "_simulation.study",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'upcurve' has no attribute {name!r}")
        if name in _HOMES:
            value = getattr(importlib.import_module(f"upcurve.{_HOMES[name]}"), name)
        else:
            value = importlib.import_module(f"upcurve.{name}")
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
