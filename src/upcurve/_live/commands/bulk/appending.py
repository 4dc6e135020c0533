"""What the commands on many rows share: finding their learners, and adding their events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from upcurve._arrays import Booleans, Integers
from upcurve._live.learning.columns import EventColumns, Objects, is_none, objects
from upcurve._live.learning.learner import Learner
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import SegmentName
from upcurve._live.roster import Roster


def earlier_cases(
    ledger: Ledger, names: Objects, people: Objects
) -> tuple[Booleans, Sequence[float | None]]:
    """Whether each row is its person's first case, and the threshold of their last one."""
    newcomers, thresholds = np.ones(len(names), bool), [None] * len(names)
    known: dict[tuple[SegmentName, SegmentName], Any] = {}
    for row in np.flatnonzero(~is_none(people)).tolist():
        newcomers[row] = False
        if (key := (names[row], people[row])) not in known:
            found = ledger.cases(key[0], person=key[1], limit=1)
            known[key], newcomers[row] = found[0].case.threshold if found else None, not found
        thresholds[row] = known[key]
    return newcomers, thresholds


def by_scope(roster: Roster, names: Objects) -> Iterator[tuple[SegmentName, Integers]]:
    """Each learner's rows and first segment, so that it is loaded once however they are mixed."""
    if roster.pooled or (names == names[0]).all():
        yield names[0], np.arange(len(names))
        return
    groups = defaultdict(list)
    for row, name in enumerate(names.tolist()):
        groups[name].append(row)
    yield from zip(groups, map(np.array, groups.values()), strict=True)


def number(ledger: Ledger, events: EventColumns) -> None:
    steps = events.steps
    steps["seq"] = ledger.size + 1 + np.arange(events.size)
    steps["case_seq"] = np.where(steps["is_case"], steps["seq"], steps["case_seq"])


def append(ledger: Ledger, events: EventColumns, learners: list[Learner]) -> None:
    """The learners have taken the events in, and count as unsound until the ledger has them."""
    ids, is_case = events.details["id"], events.steps["is_case"]
    if ids[0] is None:
        names, numbers = events.details["segment"][is_case], events.cases["number"][is_case]
        made = ledger.new_ids(names.tolist(), numbers.tolist())
        ids[:] = objects(made, len(made))[np.cumsum(is_case) - 1]
    ledger.append_columns(events)
    for learner in learners:
        learner.seq = ledger.size
