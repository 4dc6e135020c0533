"""Finding or creating a stored bandit's ledger."""

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Iterator

from upcurve._arms import checked_name
from upcurve._descriptions import brief, listing
from upcurve._errors import ConflictError, InputError, StoreError
from upcurve._live.arguments import require_starts
from upcurve._live.learning.learner import try_policy
from upcurve._live.learning.replay import learner_for
from upcurve._live.ledger import descriptions
from upcurve._live.ledger.descriptions import Kept
from upcurve._live.ledger.stored import StoredLedger
from upcurve._live.roster import Roster
from upcurve._live.spec import Spec, differences
from upcurve._storage import directory
from upcurve._storage.backend import UnknownBanditError
from upcurve._storage.directory import StoredBandit
from upcurve._storage.store import Store

DEFAULT_NAME = "default"
_MOST_DIFFERENCES = 8


def existing(location: object, name: object, cache_bytes: int, load: bool = True) -> StoredLedger:
    with connected(location, create=False) as store:
        key = only_name(store) if name is None else checked_bandit_name(name)
        stored = directory.find(store, key)
        if stored is None:
            held = listing(directory.names(store)) or "none"
            raise UnknownBanditError(f"the store has no bandit {brief(key)}; it holds {held}")
        spec = kept_in(stored, store).spec
        ledger = StoredLedger(spec, cache_bytes, store, stored, store is not location)
        return loaded(ledger) if load else ledger


def only_name(store: Store) -> str:
    """The bandit that no name means: the one with the default name, or else the only one."""
    names = directory.names(store)
    name = names[0] if len(names) == 1 else DEFAULT_NAME
    if names and name not in names:
        raise InputError(f"{store.label} holds {listing(names)}; name the one to open")
    return name


def matching(
    location: object, name: object, spec: Spec, unset: Collection[str], cache_bytes: int
) -> tuple[StoredLedger, bool]:
    """The ledger of this description, and whether it is new. `unset` keys match anything."""
    key, text = checked_bandit_name(name), descriptions.written(spec)
    # Before anything is stored that the policy would refuse.
    try_policy(Roster(spec))
    with connected(location, create=True) as store:
        found = directory.find(store, key)
        require_starts(spec, () if found else spec.arms)
        stored, is_new = (found, False) if found else directory.add(store, key, text)
        kept = kept_in(stored, store)
        running = kept.spec
        if "log_probabilities" not in unset:
            # It changes no choice, so each process may have its own way.
            running = dataclasses.replace(running, log_probabilities=spec.log_probabilities)
        ledger = StoredLedger(running, cache_bytes, store, stored, store is not location)
        unlike = _unlike(ledger.latest(), running, kept, spec, unset)
        if shown := list(itertools.islice(unlike, _MOST_DIFFERENCES)):
            raise ConflictError(
                f"the bandit {brief(key)} is stored with another description: {'; '.join(shown)}. "
                "Open it as it is, or give a new name; update changes floors, caps, the horizon, "
                "the policy, matures and default_outcome"
            )
        return loaded(ledger), is_new


def loaded(ledger: StoredLedger) -> StoredLedger:
    ledger.read(learner_for, ledger, None)
    return ledger


def _unlike(
    roster: Roster, first: Spec, kept: Kept, spec: Spec, unset: Collection[str]
) -> Iterator[str]:
    """Arms and settings may be given as they were at the start, or as they are now."""
    in_use = tuple(itertools.compress(roster.arms, roster.active))
    at_first, stored, given = first.to_dict(), roster.spec.to_dict(), spec.to_dict()
    if spec.arms not in (first.arms, roster.arms, in_use) and not kept.was_given_as(spec, "arms"):
        names, given_names = ([arm.name for arm in arms] for arms in (in_use, spec.arms))
        if names != given_names:
            yield f"its arms are {listing(names)}, not {listing(given_names)}"
        else:
            yield from differences([arm.to_dict() for arm in in_use], given["arms"], "arms")
    for key in stored | given:
        if key in ("arms", *unset) or given.get(key) in (stored.get(key), at_first.get(key)):
            continue
        is_none = not getattr(spec, key) and not (getattr(first, key) and getattr(roster.spec, key))
        if not is_none and not kept.was_given_as(spec, key):
            yield from differences(stored.get(key), given.get(key), key)


def kept_in(stored: StoredBandit, store: Store) -> Kept:
    try:
        return descriptions.read(stored.description)
    except (KeyError, TypeError, ValueError) as error:
        raise StoreError(
            f"cannot read the description of {brief(stored.name)} in {store.label}: {error}. "
            "Import your own policy or curve first; for a built-in one, upgrade upcurve"
        ) from None


def checked_bandit_name(name: object) -> str:
    return DEFAULT_NAME if name is None else str(checked_name(name, "a bandit's name"))


@contextlib.contextmanager
def connected(location: object, create: bool) -> Iterator[Store]:
    """The store, which is closed on an error if it was opened here."""
    store = location if isinstance(location, Store) else Store(location, create=create)
    try:
        yield store
    except BaseException:
        if store is not location:
            store.close()
        raise
