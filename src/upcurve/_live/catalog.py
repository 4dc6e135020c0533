"""The bandits of one store, sharing its connections."""

from collections.abc import Mapping
from typing import Any

from upcurve._forks import new_lock
from upcurve._limits import DEFAULT_CACHE_BYTES
from upcurve._live import opening
from upcurve._live.bandit import Bandit
from upcurve._live.spec import spec_in
from upcurve._storage.backend import UnknownBanditError
from upcurve._storage.store import Store

__all__ = ["Catalog", "UnknownBanditError"]


class Catalog:
    """Thread-safe. The bandits that it gives are its own to close."""

    def __init__(
        self, store: object, *, create: bool = True, cache_bytes: int = DEFAULT_CACHE_BYTES
    ) -> None:
        self._store, self._cache_bytes = Store(store, create=create), cache_bytes
        self.label = self._store.label
        self._bandits: dict[str, Bandit] = {}
        self._opening = new_lock()

    def names(self) -> list[str]:
        return self._store.names()

    def ping(self) -> None:
        self._store.ping()

    def open(self, name: str) -> Bandit:
        if name not in self._bandits:
            with self._opening:
                if name not in self._bandits:
                    self._bandits[name] = Bandit._on(
                        opening.existing(self._store, name, self._cache_bytes)
                    )
        return self._bandits[name]

    def create(self, name: str, description: Mapping[str, Any]) -> tuple[Bandit, bool]:
        """The bandit, and whether it is new. One that is there already must match."""
        spec, unset = spec_in(description)
        ledger, is_new = opening.matching(self._store, name, spec, unset, self._cache_bytes)
        if is_new:
            self._bandits.setdefault(name, Bandit._on(ledger))
        return self.open(name), is_new

    def close(self) -> None:
        for bandit in list(self._bandits.values()):
            bandit.close()
        self._store.close()
