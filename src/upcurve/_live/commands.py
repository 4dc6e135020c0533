"""What each of a bandit's calls does to its ledger."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from upcurve._arms import Arm
from upcurve._arrays import Floats
from upcurve._descriptions import brief
from upcurve._errors import ConflictError
from upcurve._live.events import (
    CANCELLED,
    PENDING,
    Decision,
    Entry,
    Made,
    SegmentName,
    Settled,
    Standing,
)
from upcurve._live.ledger import Asked, Ledger
from upcurve._live.segment import NO_FEATURES, Segment


class Recorded(NamedTuple):
    """A checked case that the bandit did not choose."""

    id: str
    segment: SegmentName
    arm: int
    case_type: int
    features: Floats
    person: str | int | None
    at: float
    standing: Standing


def decide(
    ledger: Ledger,
    id: str | None,
    name: SegmentName,
    asked: Asked,
    person: str | int | None,
    at: float | None,
) -> Decision:
    with ledger.writing:
        if id is not None and (first := ledger.find(id)):
            return ledger.decision(first.case)
        earlier = None if person is None else ledger.last_case_of(name, person)
        eligible, case_type, context, threshold = asked or (None,) * 4
        if threshold is None and earlier and earlier.threshold is not None:
            threshold = earlier.threshold
            asked = eligible, case_type, context, threshold
        question = _, _, kind, matrix, level = ledger.question(asked)
        segment = ledger.segment(name, matrix.shape[1])
        segment.check_width(matrix.shape[1])
        id, number = id or ledger.unused_id(segment), segment.serial
        ledger.touch(segment)
        arm, pull, experience, mark, chance, least = segment.decide(
            question, earlier is None, ledger.extra_draws
        )
        made = Made(
            id=id,
            segment=segment.name,
            arm=arm,
            pull=pull,
            experience=experience,
            case_type=kind,
            features=matrix[arm].copy() if segment.features else NO_FEATURES,
            newcomer=earlier is None,
            mark=mark,
            chosen=True,
            probability=chance if ledger.knows_chances else None,
            least_probability=least if ledger.knows_chances else None,
            person=person,
            threshold=None if threshold is None else level,
            at=time.time() if at is None else at,
            number=number,
        )
        ledger.add_case(made)
        return ledger.decision(made)


def observe(ledger: Ledger, id: str, outcome: float, provisional: bool, replace: bool) -> None:
    with ledger.writing:
        after = Standing("provisional" if provisional else "final", outcome)
        _settle(ledger, ledger.entry(id), after, replace)


def cancel(ledger: Ledger, id: str) -> None:
    with ledger.writing:
        _settle(ledger, ledger.entry(id), CANCELLED)


def expire(ledger: Ledger, age: float, outcome: float) -> int:
    with ledger.writing:
        count, after = 0, Standing("expired", outcome)
        for page in ledger.open_cases(time.time() - age):
            for entry in page:
                _settle(ledger, entry, after)
            count += len(page)
        return count


def add_arm(ledger: Ledger, arm: Arm) -> None:
    with ledger.writing:
        roster = ledger.roster.adding(arm)
        # The policy may refuse the arm.
        Segment(roster, None, 0)
        ledger.add_arm_event(roster, roster.position(arm.name))
        ledger.change_roster(roster)


def retire_arm(ledger: Ledger, name: object) -> None:
    with ledger.writing:
        roster = ledger.roster.retiring(name)
        if roster.retired != ledger.roster.retired:
            ledger.add_arm_event(roster, roster.position(name))
            ledger.change_roster(roster)


def record(ledger: Ledger, cases: Sequence[Recorded]) -> int:
    """Add cases with distinct ids, and count the new ones. A known id reports its outcome."""
    known = {entry.case.id: entry for entry in ledger.find_all([case.id for case in cases])}
    by_segment = defaultdict(list)
    for case in cases:
        if (entry := known.get(case.id)) is None:
            by_segment[case.segment].append(case)
        elif (entry.case.arm, entry.case.segment) != (case.arm, case.segment):
            raise ConflictError(
                f"the id {brief(case.id)} is taken by a case of another arm or segment"
            )
        else:
            _settle(ledger, entry, case.standing)
    # Each segment is loaded once, however their cases are mixed.
    taken = {made.id: made for group in by_segment.values() for made in _take(ledger, group)}
    for case in cases:
        if made := taken.get(case.id):
            place = ledger.add_case(made)
            if case.standing != PENDING:
                ledger.add_standing(Entry(made, PENDING, place), case.standing)
    return len(taken)


def _settle(ledger: Ledger, entry: Entry, after: Standing, replace: bool = False) -> None:
    made = entry.case
    if _is_news(made.id, entry.standing, after, replace):
        # A segment that is not in memory learns of this when it is loaded. A user's policy is
        # asked now, since an outcome that it fails on would keep the segment from loading.
        if made.segment in ledger.segments.by_name or not ledger.is_built_in:
            segment = ledger.segment(made.segment, 0)
            ledger.touch(segment)
            segment.apply(Settled(made, entry.standing, after))
        ledger.add_standing(entry, after)


def _take(ledger: Ledger, cases: list[Recorded]) -> Iterator[Made]:
    """Give one segment its new cases."""
    name = cases[0].segment
    segment = ledger.segment(name, len(cases[0].features), len(cases))
    people = set()
    for id, _, arm, kind, features, person, at, standing in cases:
        segment.check_width(len(features))
        ledger.touch(segment, 1 if standing == PENDING else 2)
        newcomer = person is None or not (person in people or ledger.last_case_of(name, person))
        people.add(person)
        pull, experience, mark = segment.next_case(arm, kind, features, newcomer)
        case = arm, pull, experience, kind, features, newcomer, mark
        made = Made(id, name, *case, False, None, None, person, None, at, segment.serial)
        segment.apply(made)
        segment.apply(Settled(made, PENDING, standing))
        yield made


def _is_news(id: str, before: Standing, after: Standing, replace: bool) -> bool:
    """Whether a report changes where a case stands; raises if it contradicts that."""
    if after in (before, PENDING):
        return False
    if before == CANCELLED:
        raise ConflictError(f"decision {brief(id)} was cancelled, so it can have no outcome")
    if after.status in ("provisional", "expired"):
        return before.status in ("pending", "provisional")
    if before.status == "final" and after == CANCELLED:
        raise ConflictError(
            f"decision {brief(id)} has the outcome {before.outcome:g}, so its case happened; "
            "to correct it, observe it with the replace option"
        )
    if before.status == "final" and not replace:
        raise ConflictError(
            f"decision {brief(id)} already has the outcome {before.outcome!r}, not "
            f"{after.outcome!r}; to correct it, set the replace option"
        )
    return True
