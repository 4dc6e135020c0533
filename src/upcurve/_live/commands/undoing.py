"""Taking back what one action did to many cases. The ledger keeps a record of both."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from upcurve._errors import InputError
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
    Event,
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

    def was_during(self, event: Event) -> bool:
        return self.started <= event.written <= self.ended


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


def _events_of(ledger: Ledger, action: Action) -> Iterator[Event]:
    for after, last in action.spans:
        while after < last and (
            page := ledger.read(ledger.events, EVERY, after, min(last - after, PAGE))
        ):
            yield from (it for it in page if it.seq <= last and action.was_during(it))
            after = page[-1].seq


def steps_of(ledger: Ledger, action: Action) -> list[Step]:
    found: dict[str, tuple[Standing, Values | None, int]] = {}
    for event in _events_of(ledger, action):
        if isinstance(event, CaseEvent):
            before, case = (
                CANCELLED if isinstance(event, CaseAssigned) else event.before,
                case_of(event),
            )
            first = found.get(case.id, (before, case.context))
            found[case.id] = first[0], first[1], event.revision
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
    _retire_added_arms(ledger, action)
    return count


def _retire_added_arms(ledger: Ledger, action: Action) -> None:
    """An arm cannot be removed. One that has other cases by now stays in use."""
    from upcurve._live.queries.summary import summary  # Loads pandas.

    for event in ledger.latest().events:
        is_its = any(after < event.seq <= last for after, last in action.spans)
        if is_its and action.was_during(event) and event.kind == "arm_added":
            name = event.detail.name
            if not summary(ledger, EVERY, time.time())["decisions"].loc[name]:
                # Caps that were set since may need it.
                with contextlib.suppress(InputError):
                    ledger.write(lambda it: ledger.change(ledger.roster.retiring(it)), name)
