"""Changes to a bandit as a whole. Each takes as many short turns as it needs.

A change that outdates learned state is prepared first: the long segments are replayed as they will
be after it, a page a turn. The turn that makes the change then only catches up.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from upcurve._arms import Arm
from upcurve._descriptions import brief
from upcurve._errors import InputError, UnknownDecisionError
from upcurve._limits import MAX_SLATE
from upcurve._live import arguments, commands
from upcurve._live.events import (
    EVERY,
    BanditEvent,
    CaseAssigned,
    CasesErased,
    Entry,
    Scope,
    SettingsChanged,
    Standing,
)
from upcurve._live.learner import Learner, try_policy
from upcurve._live.ledger.base import LONG, Ledger
from upcurve._live.policy_change import Audit
from upcurve._live.roster import Roster, bucket_of
from upcurve._warnings import warn

_CASES_AT_ONCE = 2_000
_Filter = Callable[[CaseAssigned], bool]


def expire(ledger: Ledger, age: float, outcome: object, now: float) -> int:
    until = now - age

    def some() -> int:
        value = arguments.checked_outcome(outcome, ledger.roster)
        due = ledger.due_cases(until, _CASES_AT_ONCE)
        for entry in due:
            commands.settle(ledger, entry, Standing("expired", value, entry.standing.left))
        return len(due)

    count = 0
    while (more := ledger.write(some)) == _CASES_AT_ONCE:
        count += more
        ledger.give_way()
    return count + more


def add_arm(ledger: Ledger, arm: Arm) -> None:
    change(ledger, lambda: [ledger.roster.adding(arm)])


def retire_arm(ledger: Ledger, name: object) -> None:
    def retire() -> None:
        event = ledger.roster.retiring(name)
        ledger.change([] if event is None else [event])

    ledger.write(retire)


def update(ledger: Ledger, settings: Mapping[str, Any]) -> None:
    def plan() -> list[BanditEvent]:
        spec = ledger.roster.spec
        new = {key: value for key, value in settings.items() if getattr(spec, key) != value}
        return [SettingsChanged(new)] if new else []

    before = ledger.latest()
    if "policy" not in settings:
        change(ledger, plan)
        return
    audit = Audit(ledger, before, before.after([SettingsChanged(settings)]))
    audit.run()
    change(ledger, plan, also=audit.finish)


def erase(ledger: Ledger, kind: str, name: str | int) -> int:
    """Remove the cases with this id, segment or person, and count them."""
    find, is_erased = selection(ledger, kind, name)
    count = 0
    while found := ledger.read(find):
        count += _erase_part(ledger, find, is_erased, found, [name] if kind == "segment" else [])
        ledger.give_way()
    # Also on a repeat, which finishes what an earlier call could not.
    ledger.scrub()
    if count:
        _warn_of_lookalikes(ledger, kind, name)
        return count
    if kind == "id":
        raise UnknownDecisionError(f"no decision has the id {brief(name)}")
    raise InputError(f"there is nothing to erase: no case has the {kind} {brief(name)}")


def _warn_of_lookalikes(ledger: Ledger, kind: str, name: str | int) -> None:
    """A file holds 7 as text, and some systems save an accent apart from its letter."""
    text = str(name)
    others: set[str | int] = {unicodedata.normalize(form, text) for form in ("NFC", "NFD")}
    if re.fullmatch(r"-?[1-9][0-9]{0,17}|0", text) and kind != "id":
        others.add(int(text))
    for other in others - {name}:
        if ledger.read(selection(ledger, kind, other)[0]):
            warn(
                f"Cases of the {kind} {other!a} remain, which is spelled or stored otherwise "
                f"than {name!a}. If it is the same one, erase that too."
            )


def change(
    ledger: Ledger,
    plan: Callable[[], Sequence[BanditEvent]],
    also: Callable[[], None] | None = None,
) -> None:
    """Add the events that `plan` gives in the turn that makes the change. `also` may refuse."""
    before, events = ledger.read(lambda: (ledger.roster, plan()))
    after = before.after(events)
    try_policy(after)
    prepared = _prepare(ledger, before, after)

    def commit() -> None:
        if also:
            also()
        fresh = _still_fresh(ledger, before, prepared)
        ledger.change(plan())
        if ledger.roster.edition_of(EVERY) != after.edition_of(EVERY):
            try_policy(ledger.roster)
        for learner in fresh:
            ledger.adopt(learner)

    ledger.write(commit)


def selection(
    ledger: Ledger, kind: str, name: str | int
) -> tuple[Callable[[], list[Entry]], _Filter]:
    def of_id() -> list[Entry]:
        id = str(name)
        found = ledger.find_all([id]) or ledger.find_all(commands.slate_ids(id, MAX_SLATE))
        return [entry for entry in found if id in (entry.case.id, entry.case.slate)]

    def of_segment() -> list[Entry]:
        # A pool would have to be replayed for each part.
        return ledger.newest_cases(name, ledger.size if ledger.roster.pooled else _CASES_AT_ONCE)

    if kind == "segment":
        return of_segment, lambda case: case.segment == name
    if kind == "person":
        return functools.partial(ledger.cases_of, name), lambda case: case.person == name
    return of_id, lambda case: name in (case.id, case.slate)


def _erase_part(
    ledger: Ledger,
    find: Callable[[], list[Entry]],
    is_erased: _Filter,
    expected: list[Entry],
    emptied: Sequence[Scope],
) -> int:
    def erasure(entries: list[Entry]) -> list[BanditEvent]:
        buckets = {bucket_of(entry.case.segment) for entry in entries}
        return [CasesErased(tuple(sorted(buckets)))] if entries else []

    before = ledger.latest()
    after = before.after(erasure(expected))
    prepared = _prepare(ledger, before, after, is_erased, emptied)

    def commit() -> int:
        entries, fresh = find(), _still_fresh(ledger, before, prepared)
        ledger.change(erasure(entries))
        ledger.remove(entries)
        for name in {entry.case.segment for entry in entries}:
            ledger.learners.drop(ledger.roster.scope_of(name))
        # One that skipped more than this turn removes would be ahead of the ledger.
        for learner in [] if find() else fresh:
            ledger.adopt(learner)
        return len(entries)

    return ledger.write(commit)


def _still_fresh(ledger: Ledger, before: Roster, prepared: list[Learner]) -> list[Learner]:
    """Those that no one else's change has overtaken."""
    now = ledger.roster
    return [it for it in prepared if now.edition_of(it.scope) == before.edition_of(it.scope)]


def _prepare(
    ledger: Ledger,
    before: Roster,
    after: Roster,
    is_erased: _Filter | None = None,
    emptied: Sequence[Scope] = (),
) -> list[Learner]:
    def is_long(scope: Scope) -> bool:
        newest = ledger.newest_cases(scope, 1)
        return bool(newest) and (ledger.size if scope is EVERY else newest[0].case.number) >= LONG

    def step(learner: Learner) -> bool:
        if not _still_fresh(ledger, before, [learner]) or learner.serial >= learner.capacity:
            learner.is_sound = False
        return not learner.is_sound or ledger.replay(learner, is_erased)

    if ledger.in_turn:
        return []
    learners = [
        ledger.read(functools.partial(ledger.new_learner, after, scope, LONG))
        for scope in ledger.read(ledger.saved_scopes)
        if after.edition_of(scope) != before.edition_of(scope)
        and scope not in emptied
        and ledger.read(functools.partial(is_long, scope))
    ]
    # The second round takes in what came during the first.
    for learner in learners * 2:
        while not ledger.read(functools.partial(step, learner)):
            ledger.give_way()
    return learners
