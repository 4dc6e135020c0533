"""Bringing learners up to date with their ledger. All but `_load` run inside a transaction."""

import functools
from collections.abc import Collection, Iterable

import numpy as np

from upcurve._collector import uncollected
from upcurve._live.arguments import other_width
from upcurve._live.learning.batches import EventBatch
from upcurve._live.learning.cache import key_of
from upcurve._live.learning.columns import EventColumns
from upcurve._live.learning.learner import UNSOUND, Learner, width_of
from upcurve._live.learning.snapshots import suits
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import (
    EVERY,
    CaseAssigned,
    CaseEvent,
    Event,
    Scope,
    SegmentName,
    case_of,
)
from upcurve._live.roster import LONG, Roster

# The events that one transaction replays.
REPLAY_PAGE = 8_000
# Up to this many, events take less time one by one than laid out as columns.
_FEW_EVENTS = 24
# With no snapshot, more cases than this are fitted once, and not each time that they were at first.
_MOST_CASES_REFITTED = 20_000
# A fit to more than this would take longer in plain Python than the wait for the compiler.
_MOST_EVENTS_IN_PYTHON = 20_000


def learner_for(
    ledger: Ledger,
    name: SegmentName,
    width: int | None = None,
    room: int = 0,
    roster: Roster | None = None,
) -> Learner:
    """The segment's learner, up to date, with room for more cases with contexts this wide."""
    roster = roster or ledger.roster
    scope, needed, learner = roster.scope_of(name), room or 1, _in_hand(ledger, roster)
    if learner and learner.pool and learner.width == roster.width:
        learner.enter(name)
        if learner.serial + needed <= learner.capacity:
            return learner
    learner = _cached(ledger, roster, scope)
    if learner is None or learner.serial + needed > learner.capacity:
        learner = new_learner(ledger, roster, scope, width, needed)
        if learner.seq < ledger.size:
            ledger.restore(learner)
        # Other processes will go on from this one's snapshot, and so agree with it.
        if not learner.seq and suits(learner) and is_long(ledger, scope, _MOST_CASES_REFITTED):
            learner.fits_from = ledger.size
    if learner.seq < ledger.last_seq(scope):
        learner = _replayed(ledger, learner, needed)
    if learner.misfits:
        learner = _anew(ledger, learner, next(reversed(learner.misfits.values())), needed)
    if roster.width is None and width not in (None, learner.width):
        if learner.run.tally.pulls.any() or (learner.pool and learner.pool.nbytes):
            raise other_width(width or 0, learner.width)
        learner = _anew(ledger, learner, width or 0, needed)
    learner.seq = ledger.size
    if room or learner.serial or learner.pool:
        ledger.keep(learner)
        ledger.learners.in_hand = learner
    learner.enter(name)
    return learner


def loaded(ledger: Ledger, name: SegmentName) -> Learner | None:
    """The segment's learner, if it is in memory and up to date. Others catch up when used."""
    scope, learner = ledger.roster.scope_of(name), _in_hand(ledger, ledger.roster)
    if learner and learner.scope == scope:
        return learner
    learner = _cached(ledger, ledger.roster, scope)
    if learner is None or learner.seq < ledger.last_seq(scope):
        return None
    ledger.keep(learner)
    ledger.learners.in_hand = learner
    return learner


def load_ahead(ledger: Ledger, names: Iterable[SegmentName]) -> None:
    """Before a transaction's first change, a long replay can still be done outside it."""
    for scope in [EVERY] if ledger.roster.pooled else set(names):
        learner = _cached(ledger, ledger.roster, scope)
        if (not learner or ledger.size - learner.seq > REPLAY_PAGE) and is_long(ledger, scope):
            learner_for(ledger, None if scope is EVERY else scope)


def is_long(ledger: Ledger, scope: Scope, cases: int = LONG) -> bool:
    """Whether it takes long enough to learn again that this is done ahead of a change."""
    newest = ledger.size >= cases and ledger.cases(scope, newest_first=True, limit=1)
    return bool(newest and (scope is EVERY or newest[0].case.number >= cases))


def new_learner(
    ledger: Ledger, roster: Roster, scope: Scope, width: int | None, room: int
) -> Learner:
    """One that has taken in nothing yet, sized for the cases that it will."""
    for case, *_ in (newest := ledger.cases(scope, newest_first=True, limit=1)):
        width, room = width_of(case), case.number + 1 + room
    learner = _build(ledger, roster, scope, width or 0, room)
    learner.seq = 0 if newest else ledger.size
    return learner


def replay(ledger: Ledger, learner: Learner, erased: Collection[str] = ()) -> bool:
    """Take in a page of events, but for those with `erased` ids. Say whether there are no more."""
    scope, after = learner.scope, learner.seq
    if after >= ledger.last_seq(scope):
        return True
    count, until = ledger.size - after, ledger.size
    if count > _FEW_EVENTS:
        count, until = ledger.span(scope, after, REPLAY_PAGE)
    is_whole = not (erased or learner.roster.erasures(scope) or learner.pool)
    if count > _FEW_EVENTS:
        page = ledger.columns(scope, after, (count, until), learner.unread is None)
        until = _replay_columns(ledger, learner, page, erased, is_whole) or until
    elif count:
        events = ledger.events(scope, after, count)
        until = _replay_each(ledger, learner, events, erased, is_whole) or until
    learner.seq = until
    return until >= ledger.size


def _replay_each(
    ledger: Ledger, learner: Learner, events: list[Event], erased: Collection[str], is_whole: bool
) -> int | None:
    """Return where it stopped, if that was for lack of room."""
    for event in events:
        if isinstance(event, CaseEvent) and case_of(event).id not in erased:
            if isinstance(event, CaseAssigned):
                if learner.serial >= learner.capacity:
                    return event.seq - 1
                if is_whole and event.number != learner.serial:
                    raise ledger.out_of_order(event.id)
            learner.apply(event)
    return None


def _replay_columns(
    ledger: Ledger, learner: Learner, page: EventColumns, erased: Collection[str], is_whole: bool
) -> int | None:
    if erased:
        page = page.take(np.array([id not in erased for id in page.details["id"]], bool))
    cases, stop = np.flatnonzero(page.steps["is_case"]), None
    if (room := learner.capacity - learner.serial) < len(cases):
        stop = int(page.steps["seq"][cases[room]]) - 1
        page, cases = page.take(slice(cases[room])), cases[:room]
    is_astray = page.cases["number"][cases] != learner.serial + np.arange(len(cases))
    if is_whole and is_astray.any():
        raise ledger.out_of_order(page.details["id"][cases[is_astray][0]])
    if page.size:
        EventBatch(page).replay(learner)
    return stop


def adopt(ledger: Ledger, learner: Learner) -> None:
    """Use a learner that was made ahead of the change that it is for."""
    if _is_usable(learner, ledger.roster):
        ledger.keep(learner)
        ledger.save(learner_for(ledger, learner.name))


def _in_hand(ledger: Ledger, roster: Roster) -> Learner | None:
    """The one that was used last, if it is still up to date."""
    learner = ledger.learners.in_hand
    return learner if learner and learner.seq == ledger.size and learner.roster is roster else None


def _is_usable(learner: Learner, roster: Roster) -> bool:
    return learner.seq != UNSOUND and (
        learner.roster is roster or learner.edition == roster.edition_of(learner.scope)
    )


def _cached(ledger: Ledger, roster: Roster, scope: Scope) -> Learner | None:
    learner = ledger.learners.use(key := key_of(roster, scope))
    if learner is not None and not _is_usable(learner, roster):
        ledger.learners.drop(key)
        return None
    if learner is not None and learner.roster is not roster:
        learner.follow(roster)
    return learner


def _anew(ledger: Ledger, old: Learner, width: int, room: int) -> Learner:
    """For contexts of another width, which is fine if the cases that had one were cancelled."""
    learner = _replayed(ledger, _build(ledger, old.roster, old.scope, width, room), room)
    if learner.misfits:
        raise ledger.damaged("its contexts differ in width, so some do not follow from the rest")
    return learner


def _build(ledger: Ledger, roster: Roster, scope: Scope, width: int, room: int) -> Learner:
    width = width if roster.width is None else roster.width
    kind = roster.edition_of(EVERY)[0], roster.shadow_family, roster.pooled, scope is None
    is_long = ledger.size > _MOST_EVENTS_IN_PYTHON
    if kind not in ledger.compiled:
        ledger.compiled.add(kind)
        ledger.postpone(kind, functools.partial(Learner, roster, scope, width, 1, is_long))
    return Learner(roster, scope, width, room, is_long)


def _replayed(ledger: Ledger, learner: Learner, room: int) -> Learner:
    while not replay(ledger, learner) or learner.serial + room > learner.capacity:
        if learner.serial + room > learner.capacity:
            more = 2 * learner.serial + room
            learner = _build(ledger, learner.roster, learner.scope, learner.width, more)
        else:
            key = key_of(learner.roster, learner.scope)
            ledger.postpone(key, functools.partial(_load, ledger, learner))
    return learner


@uncollected()
def _load(ledger: Ledger, learner: Learner) -> None:
    """Replay a page in each transaction, so that a long replay holds up no one else."""

    def step() -> bool:
        nonlocal learner
        if not _is_usable(learner, ledger.roster):
            return True
        # Another thread may be loading the same one.
        rival = ledger.learners.by_key.get(key_of(learner.roster, learner.scope))
        if rival and rival.edition == learner.edition and rival.seq > learner.seq:
            is_alike = (rival.width, rival.capacity) == (learner.width, learner.capacity)
            learner = rival if is_alike else learner
        ledger.keep(learner)
        return replay(ledger, learner) or learner.serial >= learner.capacity

    while not ledger.read(step):
        ledger.give_way()
