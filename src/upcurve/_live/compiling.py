"""Filling the cache of compiled code, by starting each kind of bandit that needs its own."""

import contextlib
from typing import Any

from upcurve._errors import InputError
from upcurve._fairness import Caps, Floors
from upcurve._live.bandit import Bandit
from upcurve._warnings import collected
from upcurve.policies import Policy

_FURTHER_SETTINGS: list[dict[str, Any]] = [
    {"features": {"number": "number", "label": "category"}},
    {"floors": Floors(each=0.1)},
    {"caps": Caps(each=0.9)},
    {"pool_segments": True},
]


def compile_for(policy: Policy | None) -> None:
    Bandit([0, 1], policy)
    for settings in _FURTHER_SETTINGS:
        # Not every policy takes them.
        with collected(), contextlib.suppress(InputError):
            Bandit([0, 1], policy, **settings)
    if policy is None:
        # Some parts are first needed by a fit, or by beliefs.
        for pooled in (False, True):
            bandit = Bandit([0, 1], features={"x": "number"}, pool_segments=pooled)
            for case in range(40):
                bandit.observe(bandit.decide(segment=0, context={"x": case}).id, case % 2)
            bandit.beliefs(segment=0)
