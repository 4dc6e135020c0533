"""Copying a bandit's ledger or its whole store, and deleting it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import EVERY, Event
from upcurve._live.ledger.memory import MemoryLedger
from upcurve._live.roster import Roster

if TYPE_CHECKING:
    from upcurve._live.ledger.stored import StoredLedger
    from upcurve._storage.store import Store

_EVENTS_AT_ONCE = 2_000
_TRIES = 3


def copy(source: Ledger, location: object, name: object) -> Ledger:
    cache_bytes = source.learners.most_bytes
    if location is None and name is None:
        for _ in range(_TRIES):
            target = MemoryLedger(source.first_roster.spec, cache_bytes)
            if _fill(target, source):
                return target
        raise _overtaken()
    from upcurve._live.ledger import opening
    from upcurve._live.ledger.stored import StoredLedger

    if location is None:
        if not isinstance(source, StoredLedger):
            raise InputError(f"name={brief(name)} names a bandit in a store; give store= as well")
        location = source.store
    key = opening.checked_bandit_name(name)
    with opening.connected(location, create=True) as store:
        _copy_to(store, key, source)
        ledger = opening.existing(store, key, cache_bytes)
        ledger.owns_store = store is not location or (
            isinstance(source, StoredLedger) and source.owns_store
        )
        return ledger


def stored(ledger: Ledger, purpose: str) -> "StoredLedger":
    if isinstance(ledger, MemoryLedger):
        raise InputError(f"this bandit is in memory, so there is no store to {purpose}")
    return cast("StoredLedger", ledger)


def delete(ledger: Ledger) -> None:
    from upcurve._storage import directory

    ledger = stored(ledger, "delete it from")
    ledger.hide()
    ledger.is_deleted = True
    ledger.learners.clear()
    directory.purge(ledger.store)
    ledger.store.backend.scrub()


def _copy_to(store: "Store", name: str, source: Ledger) -> None:
    """The copy has no name until it is whole."""
    from upcurve._live.ledger import descriptions
    from upcurve._live.ledger.stored import StoredLedger
    from upcurve._storage import directory

    spec = source.first_roster.spec
    is_stored = isinstance(source, StoredLedger)
    text = (
        cast(StoredLedger, source).stored.description if is_stored else descriptions.written(spec)
    )
    taken = ConflictError(f"{store.label} already has a bandit {brief(name)}; give a new name")
    if directory.find(store, name):
        raise taken
    for _ in range(_TRIES):
        hidden, is_named = directory.add_hidden(store, text), False
        target = StoredLedger(spec, 0, store, hidden, owns_store=False)
        try:
            if _fill(target, source):
                if not (is_named := directory.reveal(store, hidden, name)):
                    raise taken
                return
        finally:
            if not is_named:
                target.hide()
                directory.purge(store)
    raise _overtaken()


def _fill(target: Ledger, source: Ledger) -> bool:
    """False if cases were erased meanwhile, as the copy may hold them."""

    def page(after: int) -> tuple[Sequence[Event], Roster]:
        return source.events(EVERY, after, _EVENTS_AT_ONCE), source.roster

    after, erasures = 0, source.latest().erasures(EVERY)
    while True:
        events, roster = source.read(page, after)
        if roster.erasures(EVERY) != erasures:
            return False
        target.write(target.extend, events, roster)
        if len(events) < _EVENTS_AT_ONCE:
            return True
        after = events[-1].seq
        target.give_way()


def _overtaken() -> ConflictError:
    return ConflictError("cases were erased again and again during the copy; try it later")
