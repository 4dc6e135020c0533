"""A stored bandit as the routes, the pages and the commands hold it."""

import functools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from upcurve._arms import Arm, checked_name
from upcurve._descriptions import brief
from upcurve._errors import InputError
from upcurve._limits import DEFAULT_CACHE_BYTES, MAX_ARMS
from upcurve._live.arguments import checked_case_type, checked_facts
from upcurve._live.bandit import Bandit
from upcurve._live.commands import erasing, outcomes, undoing
from upcurve._live.learning.replay import load_ahead
from upcurve._live.ledger import opening
from upcurve._live.ledger.base import Result
from upcurve._live.ledger.events import CANCELLED, PENDING, Scope, SegmentName, as_plain
from upcurve._live.ledger.stored import StoredLedger
from upcurve._live.ledger.transactions import SPANS
from upcurve._live.names import meant
from upcurve._live.queries.cases import Cases
from upcurve._live.queries.history import Row
from upcurve._live.spec import Spec, spec_in
from upcurve._live.values import checked_id, checked_reason, present
from upcurve._service.typed import number_in, vector_in
from upcurve._storage import queries
from upcurve.policies import Policy

if TYPE_CHECKING:
    from upcurve._live.tables import observing
    from upcurve._live.tables.deciding import Batch, Columns
    from upcurve._service.estimates import Estimates
    from upcurve._tables import Table


class Waiting(NamedTuple):
    total: int
    part: Callable[[int, int], list[Row]]
    """Reads those after so many, up to a limit."""


class ManagedBandit(Bandit):
    """Each method that ends in `_called` finds what a piece of typed text names."""

    _ledger: StoredLedger

    @classmethod
    def described(
        cls, store: object, name: str | None, description: Mapping[str, Any]
    ) -> tuple[Self, bool]:
        """The bandit, and whether it is new. One that is there already must match."""
        ledger, is_new = opening.matching(store, name, *spec_in(description), DEFAULT_CACHE_BYTES)
        return cls._on(ledger), is_new

    @property
    def name(self) -> str:
        return self._ledger.stored.name

    @property
    def label(self) -> str:
        return self._ledger.label

    @property
    def cases(self) -> Cases:
        return Cases(self._ledger)

    @functools.cached_property
    def estimates(self) -> "Estimates":
        from upcurve._service.estimates import Estimates  # Loads pandas.

        return Estimates(self._ledger)

    @property
    def spec(self) -> Spec:
        """The settings in force. Its `arms` are those that it started with."""
        return self._ledger.latest().spec

    @property
    def all_arms(self) -> tuple[Arm, ...]:
        """Retired ones too."""
        return self._ledger.latest().arms

    @property
    def arm_names(self) -> list[str | int]:
        return [arm.name for arm in self.all_arms]

    def policies(self) -> list[Policy]:
        """All that it has had, oldest first."""
        roster = self._ledger.latest()
        changes = [it.detail for it in roster.events if it.kind == "settings_changed"]
        later = [it["policy"] for it in changes if "policy" in it]
        return [self._ledger.first_roster.spec.policy, *later, roster.spec.policy]

    def description(self) -> dict[str, Any]:
        roster = self._ledger.latest()
        return {
            **roster.spec.to_dict(),
            "arms": [arm.to_dict() for arm in roster.arms],
            "retired": [roster.names[arm] for arm in np.flatnonzero(~roster.active)],
        }

    def batch(self, calls: Callable[[], Result], segments: Sequence[SegmentName] = ()) -> Result:
        """Make the calls in one transaction, after loading the segments that they decide for.

        The function may be cut off before it has changed anything, and then run again.
        """

        def loaded_first() -> Result:
            load_ahead(self._ledger, segments)
            return calls()

        return self._ledger.write(loaded_first)

    def arms_called(self, texts: Iterable[str] | None) -> list[str | int] | None:
        names = self.arm_names
        return [meant(text, names) for text in texts] if texts else None

    def case_type_called(self, text: str | None) -> str | int | None:
        return None if text is None else meant(text, self.spec.case_types)

    def called(self, kind: str, text: str | None, existing: bool = False) -> str | int | None:
        """An id, a segment or a person. For a reader, an unknown one is most likely a slip."""
        if text is None or kind == "id":
            return text
        name = self.cases.called(kind, [str(checked_name(text, kind, kind))])[text]
        if existing and not self.cases.exist(kind, [name]):
            raise InputError(f"the {kind} {brief(text)} has no cases", field=kind)
        return name

    def features_called(
        self, texts: Mapping[str, str], kinds: Mapping[str, str] | None = None
    ) -> dict[str, Any]:
        """A blank is a missing value. The `kinds` are those of a case's features by default."""
        kinds = self.spec.features or {} if kinds is None else kinds
        readers = {"number": number_in, "vector": vector_in}
        return {
            name: readers[kinds[name]](text, name, "context")
            if kinds.get(name) in readers
            else text
            for name, text in texts.items()
            if text.strip() or name not in kinds
        }

    def record_pending(self, arm: str | int, id: str, at: float, **facts: Any) -> None:
        """A case that the bandit did not choose, whose outcome is still to come."""
        kind, context = facts.get("case_type"), facts.get("context")
        ledger, key, name = self._ledger, checked_id(id), facts.get("segment")

        def add() -> None:
            roster = ledger.roster
            position, kind_at = roster.position(arm), checked_case_type(kind, roster.spec)
            known = checked_facts(roster, position, context)
            case = outcomes.new_case(key, name, position, kind_at, known, None, present(at), True)
            outcomes.record(ledger, case, PENDING, known.columns)

        ledger.write(add)

    def correct_features(self, id: str, context: Mapping[str, Any], reason: str | None) -> bool:
        """Lay these values over a case's own. Returns whether any differed."""
        ledger, why = self._ledger, checked_reason(reason)

        def correct() -> bool:
            entry, features = ledger.entry(checked_id(id)), ledger.roster.features
            if features is None or entry.standing == CANCELLED:
                raise InputError("this case has no features to correct")
            known = as_plain(features.names, entry.case.context or features.missing)
            values = features.checked({**known, **context})
            if values == entry.case.context:
                return False
            outcomes.size_vectors(ledger, [values])
            outcomes.restate(ledger, entry, entry.standing, values, why)
            return True

        return ledger.write(correct)

    def noted(self, act: Callable[[], Result]) -> tuple[Result, undoing.Action]:
        """The result of some calls, and what `undo` needs to take them back."""
        spans, started = list[tuple[int, int]](), time.time()
        token = SPANS.set(spans)
        try:
            result = act()
        finally:
            SPANS.reset(token)
        joined = spans[:1]
        for after, last in spans[1:]:
            joined.append((joined.pop()[0] if joined[-1][1] == after else after, last))
        return result, undoing.Action(joined, started, time.time())

    def steps_of(self, action: undoing.Action) -> list[undoing.Step]:
        return undoing.steps_of(self._ledger, action)

    def undo(self, action: undoing.Action) -> int:
        return undoing.undo(self._ledger, action)

    def list_to_assign(self, table: "Table", columns: "Columns", places: Any) -> "Batch":
        from upcurve._live.tables.deciding import Batch

        return Batch(self._ledger, table, columns, None, places, revives=True)

    def find_waiting(self, now: float, until: float, arm: int | None, text: str) -> Waiting:
        """The cases that await an outcome, up to this time, oldest first.

        They are this arm's, and have this text in their id or their segment.
        """
        given = {
            "like": "%" + re.sub(r"[%_/]", r"/\g<0>", text) + "%",
            "lowest": arm or 0,
            "highest": MAX_ARMS if arm is None else arm,
            "since": max(self._ledger.latest().matured_by(now), -1e300),
            "until": until,
        }

        def run(statement: Any, **more: int) -> list[Any]:
            rows = self._ledger.read(lambda: self._ledger.query(statement, **given, **more))
            return [value for (value,) in rows]

        def part(skip: int, limit: int) -> list[Row]:
            ids, cases = run(queries.FIND_WAITING, skip=skip, limit=limit), self.cases
            return list(map(cases.row, cases.with_ids(ids)))

        if arm is None and not text:
            return Waiting(self.count_waiting(now, until), part)
        return Waiting(run(queries.COUNT_FOUND)[0], part)

    def outcomes_to_report(
        self, table: "Table", columns: "observing.Columns", success: str | None, replace: bool
    ) -> "observing.News":
        from upcurve._live.tables.observing import News

        return News(self._ledger, table, columns, success, "final", replace)

    def count_erasable(self, kind: str, name: str | int) -> int:
        return len(self._ledger.read(erasing.selected, self._ledger, kind, name, True))

    def lookalikes(self, kind: str, name: str | int) -> list[str | int]:
        return erasing.lookalikes(self._ledger, kind, name)

    def count_waiting(self, now: float, until: float) -> int:
        """The cases up to this time, in all segments, that await an outcome."""
        ledger = self._ledger

        def count() -> int:
            bounds = until, min(until, ledger.roster.matured_by(now))
            due, matured = (ledger.query(queries.COUNT_DUE, until=it)[0][0] for it in bounds)
            return int(due - matured)

        return ledger.read(count)

    def export(
        self, scope: Scope, cancelled: bool, now: float | None = None, zone: tzinfo = UTC
    ) -> tuple[list[str], Iterator[Sequence[object]]]:
        from upcurve._live.tables import exporting

        return exporting.table(self._ledger, scope, cancelled, now, zone)
