"""Reading a whole ledger in order. Each outcome's case is remembered, which spares two joins."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from upcurve._live.ledger import rows
from upcurve._live.ledger.events import (
    OPEN_STATUSES,
    PENDING,
    CaseAssigned,
    Event,
    OutcomeChanged,
    Standing,
)
from upcurve._storage.queries import COLUMNS, SCANNED

_CASE_COLUMNS = len(COLUMNS["case"])
_KIND, _ID, _REVISION, _SEQ = map(SCANNED.index, ("kind", "id", "revision", "seq"))
_new_tuple = tuple.__new__


def _getter(*names: str) -> Callable[[Sequence[Any]], Any]:
    return operator.itemgetter(*map(SCANNED.index, names))


_standing = _getter("kind", "outcome", "has_left", "at", "timed")
_stamp, _of_bandit = _getter("revision", "seq", "written", "actor"), _getter(*COLUMNS["bandit"])


class Scan:
    """`after` is the last event that it has read."""

    def __init__(self, features: Sequence[str]) -> None:
        self.after, self._features = 0, features
        self._unsettled: dict[str, tuple[CaseAssigned, Standing]] = {}

    def events(self, page: Sequence[Any], look_up: Callable[[int], Event]) -> list[Event]:
        """`look_up` gives an event of a case that was settled, such as a correction."""
        found, unsettled = list[Event](), self._unsettled
        for row in page:
            event: Any
            if row[_KIND] in (rows.DECIDED, rows.RECORDED):
                event = rows.case_in(row[:_CASE_COLUMNS], self._features)
                unsettled[event.id] = event, PENDING
            elif row[_REVISION] is None:
                event = rows.bandit_event_in(_of_bandit(row))
            elif known := unsettled.pop(row[_ID], None):
                after = rows.standing_in(*_standing(row))
                event = _new_tuple(OutcomeChanged, (*known, after, *_stamp(row)))
                if after.status in OPEN_STATUSES:
                    unsettled[row[_ID]] = known[0], after
            else:
                event = look_up(row[_SEQ])
            found.append(event)
        self.after = page[-1][_SEQ] if page else self.after
        return found
