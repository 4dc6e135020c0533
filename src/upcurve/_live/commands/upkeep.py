"""Changes to a bandit as a whole. Each takes as many short transactions as it needs.

A change that outdates learned state is prepared first: the long segments are replayed as they will
be after it, a page at a time. The transaction that makes the change then only catches up.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from upcurve._arms import Arm
from upcurve._collector import uncollected
from upcurve._descriptions import listing
from upcurve._errors import InputError
from upcurve._live import arguments
from upcurve._live.commands import outcomes
from upcurve._live.commands.policy_change import Audit
from upcurve._live.features import case_mix_of
from upcurve._live.learning.learner import UNSOUND, Learner, try_policy
from upcurve._live.learning.replay import adopt, is_long, new_learner, replay
from upcurve._live.ledger.base import FIRST, Ledger
from upcurve._live.ledger.events import EVERY, BanditChanged, Scope, Standing
from upcurve._live.roster import LONG, Roster

CASES_AT_ONCE = 2_000


def expire(ledger: Ledger, age: float, outcome: object, now: float) -> int:
    def some() -> int:
        news = Standing("expired", arguments.checked_outcome(outcome, ledger.roster), None)
        due = ledger.cases(waiting=(FIRST, now - age), limit=CASES_AT_ONCE)
        return sum(outcomes.report(ledger, entry, news) for entry in due)

    count = 0
    while (more := ledger.write(some)) == CASES_AT_ONCE:
        count += more
        ledger.give_way()
    return count + more


def add_arm(ledger: Ledger, arm: Arm) -> None:
    arguments.require_starts(ledger.latest().spec, [arm])
    _change(ledger, lambda: [ledger.roster.adding(arm)])


def update(ledger: Ledger, settings: Mapping[str, Any]) -> None:
    def plan() -> list[BanditChanged]:
        spec = ledger.roster.spec
        new = {key: value for key, value in settings.items() if getattr(spec, key) != value}
        return [BanditChanged("settings_changed", new)] if new else []

    before = ledger.latest()
    if "policy" not in settings:
        _change(ledger, plan)
        return
    if (adjusted := case_mix_of(settings["policy"])) and not before.features:
        message = f"the policy adjusts for {listing(adjusted)}, and the bandit has no features"
        raise InputError(message, field="policy")
    after = before.after([BanditChanged("settings_changed", settings)])
    arguments.require_starts(after.spec, after.arms)
    audit = Audit(ledger, before, after)
    audit.run()
    _change(ledger, plan, also=audit.finish)


def _change(
    ledger: Ledger, plan: Callable[[], list[BanditChanged]], also: Callable[[], None] | None = None
) -> None:
    """Add the events that `plan` gives in the transaction of the change. `also` may refuse."""
    before, events = ledger.read(lambda: (ledger.roster, plan()))
    after = before.after(events)
    try_policy(after)
    prepared = prepare(ledger, before, after)

    def commit() -> None:
        if also:
            also()
        fresh = still_fresh(ledger, before, prepared)
        ledger.change(plan())
        if ledger.roster.edition_of(EVERY) != after.edition_of(EVERY):
            try_policy(ledger.roster)
        for learner in fresh:
            adopt(ledger, learner)

    ledger.write(commit)


def still_fresh(ledger: Ledger, before: Roster, prepared: list[Learner]) -> list[Learner]:
    """Those that no one else's change has overtaken."""
    now = ledger.roster
    return [it for it in prepared if now.edition_of(it.scope) == before.edition_of(it.scope)]


@uncollected()
def prepare(
    ledger: Ledger,
    before: Roster,
    after: Roster,
    erased: Collection[str] = (),
    emptied: Sequence[Scope] = (),
) -> list[Learner]:
    def step(learner: Learner) -> bool:
        if not still_fresh(ledger, before, [learner]) or learner.serial >= learner.capacity:
            learner.seq = UNSOUND
        return learner.seq == UNSOUND or replay(ledger, learner, erased)

    if ledger.in_transaction:
        return []
    learners = [
        ledger.read(new_learner, ledger, after, scope, None, LONG)
        for scope in ledger.read(ledger.saved_scopes)
        if after.edition_of(scope) != before.edition_of(scope)
        and scope not in emptied
        and ledger.read(is_long, ledger, scope)
    ]
    # The second round takes in what came during the first.
    for learner in learners * 2:
        while not ledger.read(step, learner):
            ledger.give_way()
    return learners
