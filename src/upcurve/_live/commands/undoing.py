"""Taking back what one action did to many cases. The ledger keeps a record of both."""

from collections.abc import Sequence
from typing import NamedTuple

from upcurve._live.commands import outcomes
from upcurve._live.commands.upkeep import CASES_AT_ONCE
from upcurve._live.learning.replay import load_ahead
from upcurve._live.ledger.base import PAGE, Ledger
from upcurve._live.ledger.events import (
    CANCELLED,
    EVERY,
    CaseAssigned,
    CaseEvent,
    Entry,
    Standing,
    Values,
    case_of,
)
from upcurve._live.queries.cases import Cases


class Action(NamedTuple):
    spans: Sequence[tuple[int, int]]
    """The ledger's size before and after each of its transactions."""
    started: float
    ended: float
    """After a backup is restored, other events come to have the same numbers."""


class Step(NamedTuple):
    """What the action did to one case."""

    entry: Entry
    before: Standing
    """A new case counts as having been cancelled."""
    features: Values | None
    revision: int

    @property
    def is_latest(self) -> bool:
        return self.entry.revision == self.revision


def steps_of(ledger: Ledger, action: Action) -> list[Step]:
    found: dict[str, tuple[Standing, Values | None, int]] = {}
    for after, last in action.spans:
        while after < last and (
            page := ledger.read(ledger.events, EVERY, after, min(last - after, PAGE))
        ):
            for event in page:
                is_its = event.seq <= last and action.started <= event.written <= action.ended
                if is_its and isinstance(event, CaseEvent):
                    before = CANCELLED if isinstance(event, CaseAssigned) else event.before
                    case = case_of(event)
                    first = found.get(case.id, (before, case.context))
                    found[case.id] = first[0], first[1], event.revision
            after = page[-1].seq
    return [Step(entry, *found[entry.case.id]) for entry in Cases(ledger).with_ids(list(found))]


def undo(ledger: Ledger, action: Action) -> int:
    """Returns the number of cases that went back. One that has changed since stays as it is."""

    def put_back(steps: list[Step]) -> int:
        load_ahead(ledger, (step.entry.case.segment for step in steps))
        now = {it.case.id: it for it in ledger.cases(ids=[it.entry.case.id for it in steps])}
        steps = [it for it in steps if now.get(it.entry.case.id) == it.entry and it.is_latest]
        for entry, before, features, _ in steps:
            if before != CANCELLED and (
                entry.standing == CANCELLED or features != entry.case.context
            ):
                outcomes.restate(ledger, entry, before, features, outcomes.UNDONE)
            else:
                outcomes.append_change(ledger, entry, before)
        return len(steps)

    steps, count = steps_of(ledger, action), 0
    for start in range(0, len(steps), CASES_AT_ONCE):
        count += ledger.write(put_back, steps[start : start + CASES_AT_ONCE])
        ledger.give_way()
    return count
