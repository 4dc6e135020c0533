"""What the charts read, however long the ledger is."""

import time
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._live.learning.replay import learner_for
from upcurve._live.ledger.events import Scope, SegmentName
from upcurve._live.queries import beliefs
from upcurve._live.queries.history import Row
from upcurve._service.bandit import ManagedBandit

_STRETCHES, _CASES_IN_A_STRETCH = 20, 300
_CURVE_POINTS = np.linspace(0, 1, 13) ** 2
_LEAST_CASES_AHEAD = 10


class Curves(NamedTuple):
    """Each arm's fitted mean outcome. Arms are on the last axis."""

    now: Floats
    experience: Floats
    levels: Floats
    """The low end, the middle and the high end of the 90% range, at each `experience`."""


def spread(bandit: ManagedBandit, scope: Scope) -> tuple[list[Row], bool]:
    """All cases that happened; or, if it says True, stretches of them from first to last."""
    cases, size = bandit.cases, _CASES_IN_A_STRETCH
    rows, more = cases.page(scope, 0, _STRETCHES * size)
    if more is not None:
        low, high = cases.page(scope, 0, 1)[1], cases.page(scope, None, size, True)[1]
        rows, after = [], 0
        for start in np.linspace((low or 1) - 1, (high or 1) - 1, _STRETCHES).astype(int).tolist():
            page, cursor = cases.page(scope, max(start, after), size)
            rows += page
            if cursor is None:
                break
            after = cursor
    return [row for row in rows if row.status != "cancelled"], more is not None


def curves(
    bandit: ManagedBandit,
    segment: SegmentName,
    case_type: object,
    furthest: float = 0,
    context: object = None,
) -> Curves:
    """From no experience to half as much again as each arm has, and at least to `furthest`."""
    ledger = bandit._ledger
    now = ledger.read(lambda: learner_for(ledger, segment).run.tally.experience.copy())
    reach = np.maximum(now + np.maximum(now / 2, _LEAST_CASES_AHEAD), furthest)
    experience = np.outer(_CURVE_POINTS, reach)
    count = int(np.clip(10_000 // len(now), 200, 1_000))
    found = beliefs.draws(ledger, segment, time.time(), context, case_type, experience, count)[1]
    levels = np.quantile(found.now[..., : len(now)], (0.05, 0.5, 0.95), axis=1)
    return Curves(now, experience, levels)
