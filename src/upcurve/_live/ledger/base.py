"""A bandit's events, wherever they are kept: they can be appended, read and erased."""

import abc
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from upcurve._descriptions import brief
from upcurve._errors import StoreError, UnknownDecisionError, UpcurveError
from upcurve._forks import new_lock
from upcurve._live.learning.cache import LearnerCache
from upcurve._live.learning.columns import EventColumns
from upcurve._live.learning.learner import Learner
from upcurve._live.learning.records import case_in
from upcurve._live.ledger.events import (
    ACTOR,
    EVERY,
    BanditChanged,
    CaseAssigned,
    Decision,
    Details,
    Entry,
    Event,
    Scope,
    SegmentName,
)
from upcurve._live.roster import Roster
from upcurve._live.spec import Spec

Result = TypeVar("Result")
# Where a case stands among those that await an outcome: its `at` and its `seq`.
Waiting = tuple[float, int]
# At most how many events a page has, and the `seq` up to which it has them all.
Span = tuple[int, int]
# The cases that one transaction reads.
PAGE, LAST = 5_000, 2**62
FIRST: Waiting = -LAST, 0


class Move(NamedTuple):
    """Events that took an arm's cases from one status to another, and their outcomes' sums."""

    arm: int
    before: str | None
    after: str
    cases: int
    sum_before: float
    sum_after: float


class Ledger(abc.ABC):
    """Unless it says otherwise, a method is for use inside `read` or `write`."""

    label, in_transaction, pause_seconds = "the bandit", False, 0.0005

    def __init__(self, spec: Spec, cache_bytes: int) -> None:
        self.first_roster = self.roster = Roster(spec)
        self.lock, self.closed = new_lock(), False
        # The last event's `seq`.
        self.size = 0
        # What follows from the events, and is kept only to save time.
        self.learners, self.compiled = LearnerCache(cache_bytes), set[Hashable]()
        self.totals: Any = None
        # Set in a transaction after which a snapshot would be out of date at once.
        self.skips_snapshots = False

    @abc.abstractmethod
    def read(self, act: Callable[..., Result], *given: Any) -> Result:
        """Call a function on the ledger as it is at one moment."""

    @abc.abstractmethod
    def write(self, act: Callable[..., Result], *given: Any) -> Result:
        """Call a function in a transaction: all that it does happens, or none of it.

        It is a function because a Ctrl-C can cut a `with` block off on its way in or out.
        """

    @abc.abstractmethod
    def append(self, event: Event) -> None:
        """Add an event, whose `seq` is past `size`. Its learner and the roster are not told."""

    @abc.abstractmethod
    def remove(self, entries: Sequence[Entry]) -> None:
        """Erase these cases' events, after the `cases_erased` that tells of it."""

    @abc.abstractmethod
    def events(self, scope: Scope, after: int, limit: int, id: str | None = None) -> list[Event]:
        """Those of a segment, or of one case. For `EVERY`, those of the bandit too."""

    @abc.abstractmethod
    def cases(
        self,
        scope: Scope = EVERY,
        *,
        ids: Collection[str] | None = None,
        person: SegmentName = None,
        waiting: tuple[Waiting, float] | None = None,
        past: int | None = None,
        newest_first: bool = False,
        limit: int = LAST,
    ) -> list[Entry]:
        """One of four selections.

        The cases with these `ids`; a `person`'s, newest first; those `waiting` for an outcome,
        after one of them and up to a time, oldest first; or a segment's, in order, `past` a place.
        """

    @abc.abstractmethod
    def names(self, kind: str, after: SegmentName, limit: int) -> list[str | int]:
        """The ids, segments or people that have cases. The last two are in the order of JSON."""

    # The same, for many events at once.

    @abc.abstractmethod
    def append_columns(self, events: EventColumns) -> None:
        """Add new cases and changes. They are numbered on from `size`, and stamped alike."""

    @abc.abstractmethod
    def span(self, scope: Scope, after: int, limit: int) -> Span:
        """Of the next page of these events."""

    @abc.abstractmethod
    def columns(self, scope: Scope, after: int, span: Span, all_contexts: bool) -> EventColumns:
        """What a learner needs of that page.

        Without `all_contexts`, a change may lack its case's, unless it withdraws the case.
        """

    @abc.abstractmethod
    def last_events(self, ids: Collection[str], all_contexts: bool) -> EventColumns:
        """Of those cases that exist, in any order, and with no standing `BEFORE`."""

    def latest(self) -> Roster:
        """The roster now. Call this outside a transaction."""
        return self.read(lambda: self.roster)

    def close(self) -> None:
        with self.lock:
            self.closed = True

    def give_way(self) -> None:
        """Let others write, between the transactions of a long job."""
        if not self.in_transaction:
            time.sleep(self.pause_seconds)

    def find(self, id: str) -> Entry | None:
        return next(iter(self.cases(ids=[id])), None)

    def entry(self, id: str) -> Entry:
        if (entry := self.find(id)) is None:
            raise UnknownDecisionError(f"no decision has the id {brief(id)}", field="id")
        return entry

    def decision(self, case: CaseAssigned) -> Decision:
        return Decision(case.id, self.roster.names[case.arm], case.probability)

    def change(self, events: Iterable[BanditChanged]) -> None:
        numbered = [
            event._replace(seq=seq, written=time.time(), actor=ACTOR.get())
            for seq, event in enumerate(events, self.size + 1)
        ]
        if numbered:
            self.extend(numbered, self.roster.after(numbered))

    def extend(self, events: Sequence[Event], roster: Roster) -> None:
        """`roster` is the one that the events lead to."""
        for event in events:
            self.append(event)
        self.roster = roster

    def out_of_order(self, id: str) -> StoreError:
        return self.damaged(f"the case {id!r} does not follow from the events before it")

    def damaged(self, reason: str) -> StoreError:
        return StoreError(f"cannot read the ledger of {self.label}: {reason}")

    def roll_back(self, size: int, roster: Roster) -> None:
        """Forget what followed from the events after this one."""
        if self.roster is not roster:
            self.learners.clear()
        self.learners.clear(after=size)
        self.size, self.roster, self.totals = size, roster, None

    # The rest are shortcuts. Each ledger has a quicker way for some of them.

    @abc.abstractmethod
    def new_ids(self, names: Sequence[SegmentName], numbers: Sequence[int]) -> list[str]:
        """For cases with these segments and numbers, ids that no case has had."""

    def new_id(self, learner: Learner) -> str:
        return self.new_ids([learner.name], [learner.serial])[0]

    def append_case(self, record: bytearray, id: str, name: SegmentName, details: Details) -> None:
        self.append(case_in(record, id, name, (*details[:-1], ACTOR.get()), self.size + 1))

    def observe_quickly(self, id: str, outcome: float) -> bool:
        """Outside a transaction, take a case's first report. False if nothing was done."""
        return False

    def last_seq(self, scope: Scope) -> int:
        """No event of this scope comes later."""
        return self.size

    def moves(self, after: int, until: int) -> Iterable[Move]:
        for event in self.events(EVERY, after, until - after):
            if event.seq <= until and isinstance(event, CaseAssigned):
                yield Move(event.arm, None, "pending", 1, 0, 0)
            elif event.seq <= until and not isinstance(event, BanditChanged | CaseAssigned):
                (was, old, *_), (now, new, *_) = event.before, event.after
                yield Move(event.case.arm, was, now, 1, old or 0, new or 0)

    def count_waiting(self, scope: Scope, until: float) -> Counter[tuple[int, str]]:
        """The cases up to this time that await an outcome, by arm and status."""
        found = self.cases(waiting=(FIRST, until)) if scope is EVERY else self.cases(scope)
        return Counter(
            (case.arm, standing.status)
            for case, standing, *_ in found
            if case.at <= until and standing.status in ("pending", "provisional")
        )

    def saved_scopes(self) -> list[Scope]:
        """Where learned state is kept that a change would outdate. All long segments are here."""
        return [key for key in self.learners.by_key if not isinstance(key, tuple)]

    def keep(self, learner: Learner) -> None:
        self.learners.keep(learner)

    def restore(self, learner: Learner) -> None:  # noqa: B027
        """Fill a new learner from a snapshot, if there is one."""

    def save(self, learner: Learner) -> None:  # noqa: B027
        """Leave a snapshot for other processes."""

    def postpone(self, key: Hashable, prepare: Callable[[], object]) -> None:  # noqa: B027
        """Do this outside the transaction and start again, if others would otherwise wait."""


def closed() -> UpcurveError:
    return UpcurveError("the bandit is closed")
