"""The bandits of one store, sharing its connections."""

from collections.abc import Mapping
from typing import Any

from upcurve._forks import new_lock
from upcurve._limits import DEFAULT_CACHE_BYTES
from upcurve._live.ledger import opening
from upcurve._live.ledger.base import closed
from upcurve._live.ledger.stored import StoredLedger
from upcurve._live.spec import spec_in
from upcurve._service.bandit import ManagedBandit
from upcurve._service.sizes import check_room, check_size
from upcurve._storage import directory
from upcurve._storage.backend import UnknownBanditError
from upcurve._storage.store import Store

__all__ = ["Catalog", "UnknownBanditError"]


class Catalog:
    """Thread-safe. The bandits that it gives are its own to close.

    Each stands for a name: once that bandit is deleted, it is whichever takes the name next.
    """

    def __init__(
        self, store: object, *, create: bool = True, cache_bytes: int = DEFAULT_CACHE_BYTES
    ) -> None:
        self.store, self._cache_bytes = Store(store, create=create), cache_bytes
        self.label, self.is_closed = self.store.label, False
        self._ledgers: dict[str, StoredLedger] = {}
        self._bandits: dict[str, ManagedBandit] = {}
        self._opening = new_lock()

    def names(self) -> list[str]:
        return directory.names(self.store)

    def open(self, name: str | None = None) -> ManagedBandit:
        key = opening.only_name(self.store) if name is None else name
        if self.is_closed:
            raise closed()
        if (bandit := self._held(key)) is None:
            ledger = opening.existing(self.store, key, self._cache_bytes, load=False)
            with self._opening:
                bandit = self._held(key) or self._hold(ledger)
        return bandit

    def load(self, name: str) -> None:
        """Compile and replay now, so that no request waits for that."""
        opening.loaded(self.open(name)._ledger)

    def create(
        self, name: str | None, description: Mapping[str, Any]
    ) -> tuple[ManagedBandit, bool]:
        """The bandit, and whether it is new. One that is there already must match."""
        spec, unset = spec_in(description)
        if name not in (names := self.names()):
            check_room(len(names))
            check_size(spec.policy, spec.arms, len(spec.case_types))
        ledger, is_new = opening.matching(self.store, name, spec, unset, self._cache_bytes)
        return (self._hold(ledger) if is_new else self.open(ledger.stored.name)), is_new

    def copy(self, name: str, new_name: str) -> ManagedBandit:
        check_room(len(self.names()))
        self.open(name).copy(name=new_name).close()
        return self.open(new_name)

    def close(self) -> None:
        self.is_closed = True
        for bandit in list(self._bandits.values()):
            bandit.close()
        self.store.close()

    def _held(self, name: str) -> ManagedBandit | None:
        ledger = self._ledgers.get(name)
        if ledger is not None and ledger.is_deleted:
            self._ledgers.pop(name, None)
            self._bandits.pop(name, None)
        return self._bandits.get(name)

    def _hold(self, ledger: StoredLedger) -> ManagedBandit:
        ledger.read_spec = lambda stored: opening.kept_in(stored, self.store).spec
        bandit, name = ManagedBandit._on(ledger), ledger.stored.name
        self._ledgers[name], self._bandits[name] = ledger, bandit
        return bandit
