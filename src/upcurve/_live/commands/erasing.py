"""Erasing the cases of an id, a segment or a person."""

from upcurve._descriptions import brief
from upcurve._errors import InputError, UnknownDecisionError
from upcurve._live.commands.deciding import slate_ids
from upcurve._live.commands.upkeep import CASES_AT_ONCE, prepare, still_fresh
from upcurve._live.learning.replay import adopt
from upcurve._live.ledger.base import LAST, Ledger
from upcurve._live.ledger.events import BanditChanged, Entry
from upcurve._live.ledger.memory import MemoryLedger
from upcurve._live.names import loosely
from upcurve._live.queries.cases import Cases
from upcurve._live.roster import bucket_of
from upcurve._warnings import warn


def erase(ledger: Ledger, kind: str, name: str | int) -> int:
    """Remove the cases, and count them. A repeat finishes what an earlier call could not."""
    count = 0
    while found := ledger.read(selected, ledger, kind, name):
        count += _erase_part(ledger, kind, name, found)
        ledger.give_way()
    if not isinstance(ledger, MemoryLedger):
        from upcurve._live.commands.uploads import scrub

        scrub(ledger, kind, name)
    others = ", ".join(map(ascii, lookalikes(ledger, kind, name)))
    if count and others:
        warn(
            f"Cases of the {kind} {others} remain, which is spelled or stored otherwise than "
            f"{name!a}. If it is the same one, erase that too."
        )
    if count:
        return count
    hint = f"; did you mean {others}?" * bool(others)
    if kind == "id":
        raise UnknownDecisionError(f"no decision has the id {brief(name)}{hint}", field=kind)
    message = f"there is nothing to erase: no case has the {kind} {brief(name)}{hint}"
    raise InputError(message, field=kind)


def lookalikes(ledger: Ledger, kind: str, name: str | int) -> list[str | int]:
    key = loosely(name)
    return [it for it in Cases(ledger).all_names(kind) if it != name and loosely(it) == key]


def selected(ledger: Ledger, kind: str, name: str | int, whole: bool = False) -> list[Entry]:
    """The cases that one transaction removes, or else all."""
    if kind == "person":
        return ledger.cases(person=name)
    if kind == "segment":
        # A pool would have to be replayed for each part.
        limit = LAST if whole or ledger.roster.pooled else CASES_AT_ONCE
        return ledger.cases(name, newest_first=True, limit=limit)
    found = ledger.cases(ids=[str(name)]) or ledger.cases(ids=slate_ids(str(name)))
    return [entry for entry in found if name in (entry.case.id, entry.case.slate)]


def _erase_part(ledger: Ledger, kind: str, name: str | int, expected: list[Entry]) -> int:
    def erasure(entries: list[Entry]) -> list[BanditChanged]:
        buckets = {bucket_of(entry.case.segment) for entry in entries}
        return [BanditChanged("cases_erased", tuple(sorted(buckets)))] if entries else []

    before, ids = ledger.latest(), {entry.case.id for entry in expected}
    emptied = [name] if kind == "segment" else []
    prepared = prepare(ledger, before, before.after(erasure(expected)), ids, emptied)

    def commit() -> int:
        entries, fresh = selected(ledger, kind, name), still_fresh(ledger, before, prepared)
        ledger.change(erasure(entries))
        ledger.remove(entries)
        for segment in {entry.case.segment for entry in entries}:
            ledger.learners.drop(ledger.roster.scope_of(segment))
        # They skipped the cases that were expected, so they hold only if just those have gone.
        for learner in fresh if ids == {entry.case.id for entry in entries} else []:
            adopt(ledger, learner)
        return len(entries)

    return ledger.write(commit)
