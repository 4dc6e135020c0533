"""Whether a new policy can learn from the cases that a bandit already holds."""

import functools

from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError
from upcurve._live.arguments import range_of
from upcurve._live.events import (
    CANCELLED,
    EVERY,
    CaseAssigned,
    CaseEvent,
    Entry,
    SegmentName,
    Standing,
    case_of,
)
from upcurve._live.features import case_mix_of
from upcurve._live.learner import Learner
from upcurve._live.ledger.base import PAGE, Ledger
from upcurve._live.roster import Roster
from upcurve._live.view import View


class Audit:
    """`run` takes turns of its own. `finish` covers what came since, in the turn of the change."""

    def __init__(self, ledger: Ledger, before: Roster, after: Roster) -> None:
        self._ledger, self._before, self._after = ledger, before, after
        self._seq = 0
        old, new = before.spec.policy, after.spec.policy
        # An array context is stored as the old policy read it.
        self._rows_differ = before.width is not None or case_mix_of(old) != case_mix_of(new)
        is_narrower = after.lowest > before.lowest or after.highest < before.highest
        self._is_needed = is_narrower or (after.width is None and self._rows_differ)

    def run(self) -> None:
        ledger, after = self._ledger, 0
        self._seq = ledger.read(lambda: ledger.size)
        while self._is_needed and (
            page := ledger.read(functools.partial(ledger.cases, EVERY, after, PAGE))
        ):
            self._check_all(page)
            after = page[-1].case.seq if len(page) == PAGE else 2**62
            ledger.give_way()
        if not self._after.is_built_in and self._after.spec.policy != self._before.spec.policy:
            self._try_out()
        while self._is_needed and ledger.read(self._check_news):
            ledger.give_way()

    def finish(self) -> None:
        if self._ledger.roster.spec.policy not in (
            self._before.spec.policy,
            self._after.spec.policy,
        ):
            raise ConflictError("someone else changed the policy meanwhile; look, and try again")
        while self._is_needed and self._check_news():
            pass

    def _check_news(self) -> bool:
        """Whether there may be more."""
        events = self._ledger.events(EVERY, self._seq, PAGE)
        ids = {case_of(event).id for event in events if isinstance(event, CaseEvent)}
        self._check_all(self._ledger.find_all(ids))
        self._seq = events[-1].seq if events else self._seq
        return len(events) == PAGE

    def _check_all(self, entries: list[Entry]) -> None:
        for case, standing, _ in entries:
            if standing != CANCELLED:
                self._check(case, standing)

    def _check(self, case: CaseAssigned, standing: Standing) -> None:
        after, outcome = self._after, standing.outcome
        name = type(after.spec.policy).__name__
        if outcome is not None and not after.lowest <= outcome <= after.highest:
            hint = "; set its family" if hasattr(after.spec.policy, "family") else ""
            raise InputError(
                f"{name} takes outcomes {range_of(after)}, but the case {brief(case.id)} has "
                f"{outcome:g}{hint}"
            )
        if after.width is None and self._rows_differ:
            is_array = after.spec.policy._needs_context() and not case_mix_of(
                self._before.spec.policy
            )
            if not (is_array and len(case.features)):
                raise InputError(
                    f"{name} needs each case's context, and the case {brief(case.id)} was stored "
                    "without one that it can read"
                )

    def _try_out(self) -> None:
        """A user's policy that failed on a stored case would leave its segment unusable."""
        ledger, after = self._ledger, self._after

        def step(learner: Learner) -> bool:
            is_overtaken = len(ledger.roster.arms) != len(after.arms)
            return is_overtaken or learner.serial >= learner.capacity or ledger.replay(learner)

        names: list[SegmentName] = [None]
        while not after.pooled and (more := View(ledger).segments(names[-1], PAGE)):
            names += more
        for scope in map(after.scope_of, names):
            learner = ledger.read(functools.partial(ledger.new_learner, after, scope))
            while not ledger.read(functools.partial(step, learner)):
                ledger.give_way()
