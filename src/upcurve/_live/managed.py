"""A bandit as the service and the command line hold it."""

from collections.abc import Callable

from upcurve._live.bandit import Bandit
from upcurve._live.ledger.turns import Result
from upcurve._live.spec import Spec
from upcurve._live.view import View


class ManagedBandit(Bandit):
    """It has what those need beyond the public methods."""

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
