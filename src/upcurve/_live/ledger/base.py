"""A bandit's events, wherever they are kept, and the learners that are built from them."""

import abc
import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from upcurve._descriptions import brief
from upcurve._errors import StoreError, UnknownDecisionError
from upcurve._live.arguments import Asked, other_width
from upcurve._live.events import (
    EVERY,
    BanditEvent,
    CaseAssigned,
    CaseEvent,
    Decision,
    Entry,
    Event,
    Scope,
    SegmentName,
    Status,
    case_of,
)
from upcurve._live.learner import Learner
from upcurve._live.learner_cache import key_of
from upcurve._live.ledger.totals import Move, Totals
from upcurve._live.ledger.turns import Turns
from upcurve._live.roster import Roster
from upcurve._live.spec import Spec

# The cases that one turn reads, and the events that one turn replays.
PAGE, REPLAY_PAGE = 5_000, 1_000
# A segment with this many cases takes long enough to replay that it is done ahead of a change.
LONG = 2_000


class Ledger(Turns):
    """Unless it says otherwise, a method is for use inside `read` or `write`."""

    label = "the bandit"

    def __init__(self, spec: Spec, cache_bytes: int) -> None:
        super().__init__(Roster(spec), cache_bytes)
        self.first_roster, self.totals = self.roster, Totals()
        self._compiled: set[object] = set()
        # Set in a turn after which a snapshot would be out of date at once.
        self.skips_snapshots = False

    def decide_quickly(self, id: str | None, name: SegmentName, asked: Asked) -> Decision | None:
        """A shortcut that takes its own turn; None if it does not apply and did nothing."""
        return None

    def observe_quickly(self, id: str, outcome: float) -> bool:
        """A shortcut that takes its own turn; False if it does not apply and did nothing."""
        return False

    def latest(self) -> Roster:
        """The roster now. This takes its own turn."""
        return self.read(lambda: self.roster)

    def entry(self, id: str) -> Entry:
        entry = self.find(id)
        if entry is None:
            raise UnknownDecisionError(f"no decision has the id {brief(id)}")
        return entry

    def decision(self, case: CaseAssigned) -> Decision:
        return Decision(case.id, self.roster.names[case.arm], case.probability)

    def find_all(self, ids: Collection[str]) -> list[Entry]:
        return [entry for id in ids if (entry := self.find(id))]

    def append(self, event: Event) -> None:
        """Add an event, whose `seq` is past `size`. Its learner and the roster are not told."""
        self._changes += 1
        self._append(event)

    def change(self, events: Iterable[BanditEvent]) -> None:
        numbered = [event._replace(seq=seq) for seq, event in enumerate(events, self.size + 1)]
        if numbered:
            roster = self.roster.after(numbered)
            for event in numbered:
                self.append(event)
            self.roster = roster

    def take_copy(self, events: Sequence[Event], roster: Roster) -> None:
        """Add another ledger's next events. `roster` is the one that its last event leads to."""
        for event in events:
            self.append(event)
        self.roster = roster

    def touch(self, learner: Learner, events: int = 1) -> None:
        """Call this before changing a learner."""
        self._changes += 1
        self._keep(learner)
        learner.unsaved += events

    def learner(
        self,
        name: SegmentName,
        width: int | None = None,
        room: int = 1,
        roster: Roster | None = None,
    ) -> Learner:
        """The segment's learner, up to date, with room for more cases with contexts this wide."""
        roster = roster or self.roster
        scope = roster.scope_of(name)
        learner = self._cached(roster, scope)
        if learner is None or learner.serial + room > learner.capacity:
            learner = self._start(roster, scope, width, room)
        learner = self._replayed(learner, room)
        if learner.misfits:
            learner = self._anew(roster, scope, next(reversed(learner.misfits.values())), room)
        if roster.width is None and width not in (None, learner.width):
            if learner.run.tally.pulls.any() or (learner.pool and learner.pool.nbytes):
                raise other_width(width or 0, learner.width)
            learner = self._anew(roster, scope, width or 0, room)
        if learner.serial or learner.pool:
            self._keep(learner)
        learner.enter(name)
        return learner

    def loaded(self, name: SegmentName) -> Learner | None:
        """The segment's learner, if it is at hand and up to date. Others catch up when used."""
        scope = self.roster.scope_of(name)
        learner = self._cached(self.roster, scope)
        return learner if learner is not None and learner.seq >= self._last_seq(scope) else None

    def replay(
        self, learner: Learner, is_erased: Callable[[CaseAssigned], bool] | None = None
    ) -> bool:
        """Take in a page of events, and say whether there are no more."""
        if learner.seq >= self._last_seq(learner.scope):
            return True
        page = self.events(learner.scope, learner.seq, REPLAY_PAGE)
        is_whole = not (is_erased or learner.roster.erasures(learner.scope) or learner.pool)
        learner.is_sound = False
        for event in page:
            if not isinstance(event, CaseEvent) or (is_erased and is_erased(case_of(event))):
                learner.seq = event.seq
                continue
            if isinstance(event, CaseAssigned):
                if learner.serial >= learner.capacity:
                    break
                if is_whole and event.number != learner.serial:
                    raise self.out_of_order(event)
            learner.apply(event)
            learner.unsaved += 1
        else:
            if len(page) < REPLAY_PAGE:
                learner.seq = self.size
        learner.is_sound = True
        return learner.seq >= self.size

    def new_learner(self, roster: Roster, scope: Scope, room: int = 1) -> Learner:
        """One that has taken in nothing yet, sized for the cases that it will."""
        return self._start(roster, scope, None, room, saved=False)

    def adopt(self, learner: Learner) -> None:
        """Use a learner that was made ahead of the change that it is for."""
        if learner.is_sound and learner.edition == self.roster.edition_of(learner.scope):
            learner.follow(self.roster)
            self.touch(learner, 0)
            self._save_with_turn(self.learner(learner.name))

    def out_of_order(self, case: CaseAssigned) -> StoreError:
        return self.damaged(f"the case {case.id!r} does not follow from the events before it")

    def damaged(self, reason: str) -> StoreError:
        return StoreError(f"cannot read the ledger of {self.label}: {reason}")

    def _cached(self, roster: Roster, scope: Scope) -> Learner | None:
        key = key_of(roster, scope)
        learner = self.learners.use(key)
        if learner is None:
            return None
        if not learner.is_sound or learner.edition != roster.edition_of(scope):
            self.learners.drop(key)
            return None
        self._used.add(key)
        if learner.roster is not roster:
            learner.follow(roster)
        return learner

    def _keep(self, learner: Learner) -> None:
        self._used.add(key_of(learner.roster, learner.scope))
        self.learners.keep(learner)

    def _start(
        self, roster: Roster, scope: Scope, width: int | None, room: int, saved: bool = True
    ) -> Learner:
        newest = self.newest_cases(scope, 1)
        if newest:
            last = newest[0].case
            width, room = len(last.features), last.number + 1 + room
        learner = self._build(roster, scope, width or 0, room)
        if not newest:
            learner.seq = self.size
        elif saved:
            self._restore(learner)
        return learner

    def _anew(self, roster: Roster, scope: Scope, width: int, room: int) -> Learner:
        """For contexts of another width, which is fine if the cases that had one were cancelled."""
        learner = self._replayed(self._build(roster, scope, width, room), room)
        if learner.misfits:
            raise self.damaged("its contexts differ in width, so some do not follow from the rest")
        return learner

    def _build(self, roster: Roster, scope: Scope, width: int, room: int) -> Learner:
        width = width if roster.width is None else roster.width
        kind = roster.edition_of(EVERY)[0], roster.shadow_family, scope is None
        if kind not in self._compiled:
            self._compiled.add(kind)
            self._postpone(functools.partial(Learner, roster, scope, width))
        return Learner(roster, scope, width, room)

    def _replayed(self, learner: Learner, room: int) -> Learner:
        while not self.replay(learner) or learner.serial + room > learner.capacity:
            if learner.serial + room > learner.capacity:
                more = 2 * learner.serial + room
                learner = self._build(learner.roster, learner.scope, learner.width, more)
            else:
                self._postpone(functools.partial(self._load, learner))
        return learner

    def _load(self, learner: Learner) -> None:
        """Replay a page a turn, so that a long replay holds up no one else."""

        def step() -> bool:
            nonlocal learner
            roster, scope = learner.roster, learner.scope
            if not learner.is_sound or learner.edition != self.roster.edition_of(scope):
                return True
            # Another thread may be loading the same one.
            rival = self.learners.by_key.get(key_of(roster, scope))
            if rival and rival.is_sound and rival.edition == learner.edition:
                is_alike = (rival.width, rival.capacity) == (learner.width, learner.capacity)
                learner = rival if is_alike and rival.seq > learner.seq else learner
            self._keep(learner)
            return self.replay(learner) or learner.serial >= learner.capacity

        while not self.read(step):
            self.give_way()

    def _last_seq(self, scope: Scope) -> int:
        """No event of this scope comes later."""
        return self.size

    def _restore(self, learner: Learner) -> None:
        """Fill a new learner from a snapshot, if there is one."""

    def _save_with_turn(self, learner: Learner) -> None:
        """Leave a snapshot for other processes."""

    def scrub(self) -> None:
        """Remove the traces of erased cases from the store's files. This takes no turn."""

    @abc.abstractmethod
    def find(self, id: str) -> Entry | None: ...

    @abc.abstractmethod
    def last_case_of(self, name: SegmentName, person: str | int) -> CaseAssigned | None: ...

    @abc.abstractmethod
    def cases_of(self, person: str | int) -> list[Entry]:
        """In all segments."""

    @abc.abstractmethod
    def cases(self, scope: Scope, after: int, limit: int) -> list[Entry]:
        """The first cases whose `seq` is after this one."""

    @abc.abstractmethod
    def newest_cases(self, scope: Scope, limit: int) -> list[Entry]:
        """The last cases, oldest first."""

    @abc.abstractmethod
    def due_cases(self, until: float, limit: int) -> list[Entry]:
        """The earliest cases up to this time that await an outcome. The caller closes them."""

    @abc.abstractmethod
    def count_open(self, scope: Scope, until: float) -> Counter[tuple[int, Status]]:
        """The cases up to this time that await an outcome, by arm and status."""

    @abc.abstractmethod
    def events(self, scope: Scope, after: int, limit: int) -> Sequence[Event]:
        """For `EVERY`, those of the bandit too."""

    @abc.abstractmethod
    def segment_names(self, after: SegmentName, limit: int) -> list[str | int]:
        """Named segments that have cases, in the order of their names as JSON."""

    @abc.abstractmethod
    def moves(self, after: int, until: int) -> Iterable[Move]: ...

    @abc.abstractmethod
    def saved_scopes(self) -> list[Scope]:
        """Where learned state is kept that a change would outdate. All long segments are here."""

    @abc.abstractmethod
    def remove(self, entries: Sequence[Entry]) -> None:
        """Remove these cases' events, after the `CasesErased` that tells of it."""

    @abc.abstractmethod
    def _append(self, event: Event) -> None: ...
