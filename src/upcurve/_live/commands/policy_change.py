"""Whether a new policy can learn from the cases that a bandit already holds."""

from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError
from upcurve._live.arguments import range_of
from upcurve._live.learning.learner import Learner
from upcurve._live.learning.replay import new_learner, replay
from upcurve._live.ledger.base import PAGE, Ledger
from upcurve._live.ledger.events import CANCELLED, EVERY, CaseEvent, Entry, case_of
from upcurve._live.queries.cases import Cases
from upcurve._live.roster import Roster


class Audit:
    """`run` takes transactions of its own. `finish` covers what came since, in the change's."""

    def __init__(self, ledger: Ledger, before: Roster, after: Roster) -> None:
        self._ledger, self._before, self._after, self._seq = ledger, before, after, 0
        self._needs_rows = after.width is None and before.width is not None
        is_narrower = after.lowest > before.lowest or after.highest < before.highest
        self._is_needed = is_narrower or self._needs_rows

    def run(self) -> None:
        while self._is_needed and self._ledger.read(self._check_more):
            self._ledger.give_way()
        if not self._after.is_built_in and self._after.spec.policy != self._before.spec.policy:
            self._try_out()

    def finish(self) -> None:
        expected = self._before.spec.policy, self._after.spec.policy
        if self._ledger.roster.spec.policy not in expected:
            raise ConflictError("someone else changed the policy meanwhile; look, and try again")
        while self._is_needed and self._check_more():
            pass

    def _check_more(self) -> bool:
        """The cases of the next events, as they stand now. Says whether there may be more."""
        events = self._ledger.events(EVERY, self._seq, PAGE)
        ids = dict.fromkeys(case_of(it).id for it in events if isinstance(it, CaseEvent))
        for entry in self._ledger.cases(ids=ids):
            self._check(entry)
        self._seq = events[-1].seq if events else self._seq
        return len(events) == PAGE

    def _check(self, entry: Entry) -> None:
        after, id, outcome = self._after, brief(entry.case.id), entry.standing.outcome
        name = type(after.spec.policy).__name__
        if outcome is not None and not after.lowest <= outcome <= after.highest:
            hint = "; set its family" if hasattr(after.spec.policy, "family") else ""
            raise InputError(
                f"{name} takes outcomes {range_of(after)}, but the case {id} has {outcome:g}{hint}",
                field="policy",
            )
        # The one number that an early case mix left is no context.
        has_row = entry.case.features and entry.case.context is None
        if self._needs_rows and entry.standing != CANCELLED and not has_row:
            raise InputError(
                f"{name} needs each case's context, and the case {id} was stored without one that "
                "it can read",
                field="policy",
            )

    def _try_out(self) -> None:
        """A user's policy that failed on a stored case would leave its segment unusable."""
        ledger, after = self._ledger, self._after

        def step(learner: Learner) -> bool:
            is_overtaken = len(ledger.roster.arms) != len(after.arms)
            return is_overtaken or learner.serial >= learner.capacity or replay(ledger, learner)

        for name in (None, *(() if after.pooled else Cases(ledger).all_names("segment"))):
            learner = ledger.read(new_learner, ledger, after, after.scope_of(name), None, 1)
            while not ledger.read(step, learner):
                ledger.give_way()
