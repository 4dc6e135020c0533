"""Outcomes, and cases whose arm the caller names. Each function runs in a transaction."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError, option
from upcurve._live.arguments import CaseFacts, other_width
from upcurve._live.learning.learner import width_of
from upcurve._live.learning.replay import learner_for, load_ahead, loaded
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import (
    ACTOR,
    CANCELLED,
    MOVED,
    OPEN_STATUSES,
    PENDING,
    BanditChanged,
    CaseAssigned,
    CaseEvent,
    Entry,
    OutcomeChanged,
    SegmentName,
    Standing,
    Values,
)
from upcurve._live.values import as_utc

# A case that the bandit did not choose, and where it stands.
Recorded = tuple[CaseAssigned, Standing]


def new_case(
    id: str | None,
    name: SegmentName,
    arm: int,
    case_type: int,
    facts: CaseFacts,
    person: SegmentName,
    at: float,
    timed: bool,
    slate: str | None = None,
    position: int = 0,
) -> CaseAssigned:
    """What follows from the cases before it is filled in when it is appended."""
    numbers = 0, 0.0, 0, arm, case_type, position, True, False, timed, None, None, None, at, 0, 0.0
    details = facts.features, facts.values, None, person, slate, 0, None, None, None, None
    return CaseAssigned._make((*numbers, id or "", name, None, *details, 0))


def report(ledger: Ledger, entry: Entry, news: Standing, replace: bool = False) -> bool:
    """Whether it was news."""
    after = standing_after(entry, news, replace)
    if is_news := after != entry.standing:
        append_change(ledger, entry, after)
    return is_news


def standing_after(entry: Entry, news: Standing, replace: bool) -> Standing:
    """Where a report leaves a case. Raises if it contradicts what is known."""
    id, before = entry.case.id, entry.standing
    if news.status == "pending" or news == before == CANCELLED:
        return before
    if before == CANCELLED:
        raise ConflictError(f"decision {brief(id)} was cancelled, so it can have no outcome")
    is_settled = before.status == "final" and not replace
    if is_settled and news.status in ("final", "cancelled") and news.outcome != before.outcome:
        other = "so its case happened" if news == CANCELLED else f"not {news.outcome:.15g}"
        raise ConflictError(
            f"decision {brief(id)} already has the outcome {before.outcome:.15g}, {other}; "
            f"to correct it, report it with {option('replace', True)}",
            field="replace",
        )
    if news == CANCELLED:
        return news
    news = _dated(entry.case, news)
    # That someone left is taken back only by a correction, or by the final word after an estimate.
    left = before.left if news.left is None else news.left or (is_settled and before.left)
    if news.status != "final" and before.status not in OPEN_STATUSES:
        return before._replace(left=before.left or left)
    is_redated = replace and news.timed and abs((news.at or 0) - (before.at or 0)) > 1e-3
    if news[:2] == before[:2] and not is_redated:
        return before._replace(left=left)
    if news.timed or news.status == "expired":
        return news._replace(left=left)
    # A correction is of the same event, which happened when it did.
    at, timed = before[3:] if before.status == "final" else (time.time(), False)
    return Standing(news.status, news.outcome, left, at, timed)


def append_change(ledger: Ledger, entry: Entry, after: Standing) -> None:
    case, before, revision, _ = entry
    # A learner that is not in memory takes this in when it is used. A user's policy is asked now,
    # since an outcome that it fails on would keep it from loading.
    learner = (loaded if ledger.roster.is_built_in else learner_for)(ledger, case.segment)
    stamp = ledger.size + 1, time.time(), ACTOR.get()
    event = OutcomeChanged(case, before, after, revision + 1, *stamp)
    if learner is not None:
        learner.apply(event)
    ledger.append(event)
    if learner is not None:
        learner.seq = event.seq


# The reasons of a case that is entered again: to take an action back, and to repeat it.
UNDONE, LISTED_AGAIN = "undone", "listed again"


def restate(
    ledger: Ledger, entry: Entry, standing: Standing, values: Values | None, reason: str | None
) -> None:
    """Enter a case again, with its arm and the reasons for it, but these features and standing."""
    learner_for(ledger, entry.case.segment, width_of(entry.case), 1)
    append_change(ledger, entry, MOVED)
    case = entry.case._replace(context=values, revision=entry.revision + 2, reason=reason)
    append_cases(ledger, [(case, standing)])


def record(
    ledger: Ledger, cases: Sequence[Recorded], columns: tuple[str, ...] | None, has_segments: bool
) -> list[CaseAssigned]:
    """Add cases with distinct ids, and return the new ones. A known id reports its outcome."""
    known = {it.case.id: it for it in ledger.cases(ids=[case.id for case, _ in cases if case.id])}
    new = [(case, _dated(case, news)) for case, news in cases if case.id not in known]
    load_ahead(ledger, {case.segment for case, _ in new})
    if ledger.roster.has_vectors:
        size_vectors(ledger, [case.context for case, _ in new if case.context])
    for case, news in cases:
        if (entry := known.get(case.id)) is not None:
            if entry.case.arm != case.arm:
                raise _taken(case.id, "arm")
            name = case.segment if has_segments else entry.case.segment
            check_is_same(entry.case, name, case.case_type, case.person)
            report(ledger, entry, news)
    if new and columns:
        learner_for(ledger, new[0][0].segment, width_of(new[0][0]))
        ledger.change([BanditChanged("columns_named", columns)])
    return append_cases(ledger, new)


def size_vectors(ledger: Ledger, cases: list[Values]) -> None:
    """A vector's first value sets its length."""
    if ledger.roster.features and (new := ledger.roster.features.new_lengths(cases)):
        ledger.change([BanditChanged("vectors_sized", new)])


def append_cases(ledger: Ledger, cases: Sequence[Recorded]) -> list[CaseAssigned]:
    # Each learner is loaded once, however the segments' cases are mixed.
    by_scope, seq = defaultdict(list), ledger.size + 1
    for case, standing in cases:
        by_scope[ledger.roster.scope_of(case.segment)].append((seq, case, standing))
        seq += 1 if standing.status == "pending" else 2
    try:
        events = [event for group in by_scope.values() for event in _take(ledger, group)]
        events.sort(key=lambda event: event.seq)
        ledger.extend(events, ledger.roster)
    except BaseException:
        ledger.learners.clear(after=ledger.size)
        raise
    return [event for event in events if isinstance(event, CaseAssigned)]


def check_is_same(
    case: CaseAssigned, segment: SegmentName, case_type: int | None, person: SegmentName
) -> None:
    """A repeat may leave out the case type and the person."""
    if segment != case.segment:
        is_alike = case.segment is not None and str(segment) == str(case.segment)
        hint = f", which is {brief(case.segment)} and not {brief(segment)}" if is_alike else ""
        raise _taken(case.id, "segment", hint)
    if case_type not in (None, case.case_type):
        raise _taken(case.id, "case type")
    if person not in (None, case.person):
        raise _taken(case.id, "person")


def _taken(id: str, what: str, hint: str = "") -> ConflictError:
    return ConflictError(
        f"the id {brief(id)} is taken by a case of another {what}; "
        f"if it is that case, give its {what}{hint}",
        field="id",
    )


def _take(ledger: Ledger, cases: list[tuple[int, CaseAssigned, Standing]]) -> Iterator[CaseEvent]:
    """Give one learner its new cases, each of which comes with its `seq`."""
    first, people = cases[0][1], set()
    learner = learner_for(ledger, first.segment, width_of(first), len(cases))
    now, actor = time.time(), ACTOR.get()
    for seq, case, standing in cases:
        if ledger.roster.width is None and width_of(case) != learner.width:
            raise other_width(width_of(case), learner.width)
        name, person, newcomer = case.segment, case.person, case.newcomer
        if person is not None and not case.revision:
            newcomer = not ((name, person) in people or ledger.cases(name, person=person, limit=1))
            people.add((name, person))
        learner.enter(name)
        case = CaseAssigned._make(
            (
                *(*case[:6], newcomer, *case[7:13], learner.serial, now),
                *(case.id or ledger.new_id(learner), *case[16:27], actor, seq),
            )
        )
        yield (case := CaseAssigned._make((*learner.take(case), *case[3:])))
        if standing.status != "pending":
            after = standing._replace(left=bool(standing.left))
            outcome = OutcomeChanged(case, PENDING, after, case.revision + 1, seq + 1, now, actor)
            learner.apply(outcome)
            yield outcome
        learner.seq = seq + (standing.status != "pending")


def _dated(case: CaseAssigned, news: Standing) -> Standing:
    """A date alone means midnight, which on the case's own day stands for the case's time."""
    if not (news.timed and news.at is not None and news.is_before(case.at)):
        return news
    if datetime.fromtimestamp(case.at).replace(hour=0, minute=0, second=0, microsecond=0) == (
        datetime.fromtimestamp(news.at)
    ):
        return news._replace(at=case.at)
    raise InputError(
        f"the outcome of {brief(case.id or 'a new case')} cannot be at "
        f"{as_utc(news.at):%Y-%m-%d %H:%M:%S} UTC, which is before its case at "
        f"{as_utc(case.at):%Y-%m-%d %H:%M:%S} UTC. A case with no `at` is dated when it is stored",
        field="at",
    )
