"""A bandit as the service and the command line hold it."""

from collections.abc import Callable, Mapping
from typing import Any, Self

from upcurve._limits import DEFAULT_CACHE_BYTES
from upcurve._live import opening
from upcurve._live.bandit import Bandit
from upcurve._live.ledger.stored import StoredLedger
from upcurve._live.ledger.turns import Result
from upcurve._live.spec import Spec, spec_in
from upcurve._live.survey import Survey
from upcurve._live.view import View


class ManagedBandit(Bandit):
    """It has what those need beyond the public methods."""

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
    def survey(self) -> Survey:
        return Survey(self._ledger)

    @property
    def view(self) -> View:
        return View(self._ledger)

    @property
    def label(self) -> str:
        return self._ledger.label

    @property
    def spec(self) -> Spec:
        """The settings in force. Its `arms` are those that it started with."""
        return self._ledger.latest().spec

    @property
    def arm_names(self) -> list[str | int]:
        """Retired ones too."""
        return list(self._ledger.latest().names)

    def batch(self, calls: Callable[[], Result]) -> Result:
        """Make the calls in one transaction, which no other thread or process interrupts.

        The function may be cut off before it has changed anything, and then run again.
        """
        return self._ledger.write(calls)
