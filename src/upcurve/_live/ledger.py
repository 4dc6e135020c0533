"""A bandit's events, wherever they are kept, and the segments that are built from them."""

import abc
import contextlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from typing import Any

from upcurve._descriptions import brief, is_ours
from upcurve._errors import StoreError, UnknownDecisionError, UpcurveError
from upcurve._forks import new_lock
from upcurve._live import arguments
from upcurve._live.events import (
    Decision,
    Entry,
    Every,
    Made,
    SegmentName,
    Standing,
    Status,
)
from upcurve._live.roster import Roster
from upcurve._live.segment import Question, Segment, Segments
from upcurve._live.spec import Spec

# Extra draws from which a sampling policy's probabilities are estimated.
_LOGGED_DRAWS = 255
PAGE = 5_000

# A caller's eligible arms, case type, context and threshold, not yet checked; None for none.
Asked = tuple[Any, Any, Any, Any] | None


class Ledger(abc.ABC):
    """Use it only inside `reading` or `writing`.

    A change reaches its segment first and the ledger second. If anything then fails, the segment
    is dropped, to be rebuilt from the events.
    """

    def __init__(self, spec: Spec, cache_bytes: int) -> None:
        self.spec, self.roster = spec, Roster(spec, spec.arms)
        self.segments = Segments(cache_bytes)
        self.closed = False
        sampling = spec.policy._is_sampling()
        self.extra_draws = _LOGGED_DRAWS if sampling and spec.log_probabilities else 0
        self.knows_chances = spec.log_probabilities or not sampling
        self.is_built_in = is_ours(type(spec.policy)) and spec.policy._runner() is spec.policy
        self.lock = new_lock()
        # The question of a decision with no arguments, once it has been checked.
        self.plain: Question | None = None
        self._in_transaction = self._spoiled = False
        self._touched: set[SegmentName] = set()

    @property
    def reading(self) -> AbstractContextManager[None]:
        return self._turn(writing=False)

    @property
    def writing(self) -> AbstractContextManager[None]:
        """All that is done inside happens, or none of it."""
        return self._turn(writing=True)

    def decide_quickly(self, id: str | None, name: SegmentName, asked: Asked) -> Decision | None:
        """A shortcut that takes its own turn; None if it does not apply and did nothing."""
        return None

    def observe_quickly(self, id: str, outcome: float) -> bool:
        """A shortcut that takes its own turn; False if it does not apply and did nothing."""
        return False

    def close(self) -> None:
        with self.lock:
            self.closed = True

    def question(self, asked: Asked) -> Question:
        if asked is not None:
            return arguments.checked_question(self.roster, *asked)
        if self.plain is None:
            self.plain = arguments.checked_question(self.roster, None, None, None, None)
        return self.plain

    def segment(self, name: SegmentName, features: int, room: int = 1) -> Segment:
        """The segment, with room for more cases. `features` counts only if it has no case."""
        segment = self.segments.use(name)
        if segment is None or segment.serial + room > segment.capacity:
            segment = self._rebuild(name, features, room)
            if segment.serial:
                self.segments.keep(segment)
        return segment

    def forget(self, name: SegmentName) -> None:
        self.segments.drop(name)

    def entry(self, id: str) -> Entry:
        entry = self.find(id)
        if entry is None:
            raise UnknownDecisionError(f"no decision has the id {brief(id)}")
        return entry

    def decision(self, made: Made) -> Decision:
        return Decision(made.id, self.roster.names[made.arm], made.probability)

    def unused_id(self, segment: Segment) -> str:
        id = f"{segment.id_prefix}{segment.serial}"
        while self.find(id):
            id += "+"
        return id

    def find_all(self, ids: Collection[str]) -> list[Entry]:
        return [entry for id in ids if (entry := self.find(id))]

    def touch(self, segment: Segment, events: int = 1) -> None:
        self._touched.add(segment.name)
        self.segments.keep(segment)
        segment.unsaved += events

    def change_roster(self, roster: Roster) -> None:
        if len(roster.arms) != len(self.roster.arms):
            self.segments.clear()
        self.roster, self.plain = roster, None

    @contextlib.contextmanager
    def _turn(self, writing: bool) -> Iterator[None]:
        with self.lock:
            if self.closed and writing:
                raise closed()
            if self._in_transaction:
                yield from self._inner_turn()
                return
            try:
                self._in_transaction, self._spoiled = True, False
                with self._transaction(writing):
                    yield
                    if self._spoiled:
                        raise UpcurveError("a call of the batch failed halfway, so none is kept")
            except BaseException:
                self._drop_touched()
                raise
            finally:
                self._in_transaction = False
                self._touched.clear()

    def _inner_turn(self) -> Iterator[None]:
        size = self.size
        try:
            yield
        except BaseException as error:
            self._spoiled |= self.size != size or isinstance(error, StoreError)
            self._drop_touched()
            raise

    def _drop_touched(self) -> None:
        for name in self._touched:
            self.forget(name)

    @property
    @abc.abstractmethod
    def size(self) -> int:
        """The number of events."""

    @abc.abstractmethod
    def find(self, id: str) -> Entry | None: ...

    @abc.abstractmethod
    def last_case_of(self, name: SegmentName, person: str | int) -> Made | None: ...

    @abc.abstractmethod
    def cases(self, name: SegmentName | Every, after: int, limit: int) -> list[Entry]:
        """The first cases whose place is after this one."""

    @abc.abstractmethod
    def newest_cases(self, name: SegmentName | Every, limit: int) -> list[Entry]:
        """The last cases, oldest first."""

    @abc.abstractmethod
    def segment_names(self, after: SegmentName, limit: int) -> list[str | int]:
        """Named segments that have cases, in the order of their names as JSON."""

    @abc.abstractmethod
    def totals(self) -> Counter[tuple[int, Status]]:
        """The cases of all segments, by arm and status."""

    @abc.abstractmethod
    def _transaction(self, writing: bool) -> AbstractContextManager[None]:
        """On an error, take back the events that were added, and any change of roster."""

    @abc.abstractmethod
    def _rebuild(self, name: SegmentName, features: int, room: int) -> Segment: ...

    @abc.abstractmethod
    def open_cases(self, until: float) -> Iterator[list[Entry]]:
        """Pages of the cases made by this time that await an outcome. The caller closes them."""

    @abc.abstractmethod
    def add_case(self, made: Made) -> int:
        """Append a case, and return its place."""

    @abc.abstractmethod
    def add_standing(self, entry: Entry, after: Standing) -> None: ...

    @abc.abstractmethod
    def add_arm_event(self, roster: Roster, arm: int) -> None:
        """Append that this arm joined or retired, which leads to this roster."""


def closed() -> UpcurveError:
    return UpcurveError("the bandit is closed")
