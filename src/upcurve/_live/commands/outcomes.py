"""Outcomes, and cases whose arm the caller names. Each function runs in a transaction."""

import time
from datetime import datetime

from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError, UpcurveError, option
from upcurve._live.arguments import CaseFacts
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
    Entry,
    OutcomeChanged,
    SegmentName,
    Standing,
    Values,
)
from upcurve._live.values import as_utc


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
    after = standing_after(entry.case.id, entry.case.at, entry.standing, news, replace)
    if is_news := after != entry.standing:
        append_change(ledger, entry, after)
    return is_news


def standing_after(
    id: str, case_at: float, before: Standing, news: Standing, replace: bool
) -> Standing:
    """Where a report leaves a case. Raises if it contradicts what is known."""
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
    news = dated(id, case_at, news)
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
    append_case(ledger, case, standing)


def record(
    ledger: Ledger, case: CaseAssigned, news: Standing, columns: tuple[str, ...] | None
) -> CaseAssigned:
    """Add a case, and return it as it is kept. A known id reports its outcome."""
    if case.id and (entry := ledger.find(case.id)):
        check_is_same(entry.case, case.segment, case.case_type, case.person, case.arm)
        try:
            report(ledger, entry, news)
        except ConflictError as error:
            raise as_recorded(error) from None
        return entry.case
    news = dated(case.id, case.at, news)
    load_ahead(ledger, [case.segment])
    if ledger.roster.has_vectors and case.context:
        size_vectors(ledger, [case.context])
    name_columns(ledger, case.segment, width_of(case), columns)
    if case.person is not None:
        case = case._replace(newcomer=not ledger.cases(case.segment, person=case.person, limit=1))
    return append_case(ledger, case, news)


def as_recorded(error: UpcurveError) -> UpcurveError:
    """Recording has no `replace`, so its refusal says what has."""
    if error.field != "replace":
        return error
    message = f"{error}, which is for observing outcomes, not for recording past cases"
    return type(error)(message, field=error.field)


def name_columns(
    ledger: Ledger, name: SegmentName, width: int, columns: tuple[str, ...] | None
) -> None:
    """Note the names of an array context's columns, once the segment has taken that width."""
    if columns:
        learner_for(ledger, name, width)
        ledger.change([BanditChanged("columns_named", columns)])


def size_vectors(ledger: Ledger, cases: list[Values]) -> None:
    """A vector's first value sets its length."""
    if ledger.roster.features and (new := ledger.roster.features.new_lengths(cases)):
        ledger.change([BanditChanged("vectors_sized", new)])


def append_case(ledger: Ledger, case: CaseAssigned, standing: Standing) -> CaseAssigned:
    """What follows from the cases before it is filled in here."""
    learner = learner_for(ledger, case.segment, width_of(case), 1)
    stamp = {"written": time.time(), "actor": ACTOR.get(), "seq": ledger.size + 1}
    case = case._replace(number=learner.serial, id=case.id or ledger.new_id(learner), **stamp)  # type: ignore[arg-type]
    ledger.append(case := CaseAssigned._make((*learner.take(case), *case[3:])))
    learner.seq = case.seq
    if standing.status != "pending":
        entry = Entry(case, PENDING, case.revision, case.seq)
        append_change(ledger, entry, standing._replace(left=bool(standing.left)))
    return case


def check_is_same(
    case: CaseAssigned,
    segment: SegmentName,
    case_type: int | None,
    person: SegmentName,
    arm: int | None = None,
) -> None:
    """A repeat may leave out the case type and the person."""
    if arm not in (None, case.arm):
        raise _taken(case.id, "arm")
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


def dated(id: str | None, case_at: float, news: Standing) -> Standing:
    """A date alone means midnight, which on the case's own day stands for the case's time."""
    if not (news.timed and news.at is not None and news.is_before(case_at)):
        return news
    if datetime.fromtimestamp(case_at).replace(hour=0, minute=0, second=0, microsecond=0) == (
        datetime.fromtimestamp(news.at)
    ):
        return news._replace(at=case_at)
    raise InputError(
        f"the outcome of {brief(id or 'a new case')} cannot be at "
        f"{as_utc(news.at):%Y-%m-%d %H:%M:%S} UTC, which is before its case at "
        f"{as_utc(case_at):%Y-%m-%d %H:%M:%S} UTC. A case with no `at` is dated when it is stored",
        field="at",
    )
