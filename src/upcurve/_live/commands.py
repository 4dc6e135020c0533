"""What the calls on cases do to a ledger. Each function here runs within a turn."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from upcurve._descriptions import brief
from upcurve._engine.stream import key_for
from upcurve._errors import ConflictError, InputError
from upcurve._limits import MAX_NAME_LENGTH
from upcurve._live import arguments
from upcurve._live.arguments import NO_FEATURES, Asked, CaseFacts
from upcurve._live.events import (
    CANCELLED,
    OPEN_STATUSES,
    PENDING,
    CaseAssigned,
    ColumnsNamed,
    Decision,
    Entry,
    OutcomeChanged,
    SegmentName,
    Standing,
)
from upcurve._live.learner import Learner
from upcurve._live.ledger.base import Ledger
from upcurve._live.values import as_utc


class Request(NamedTuple):
    """A call of `decide` or `slate`. What depends on the bandit's settings is not yet checked."""

    id: str | None
    segment: SegmentName
    asked: Asked
    person: object
    at: float | None


class Recorded(NamedTuple):
    """A checked case that the bandit did not choose."""

    id: str
    segment: SegmentName
    arm: int
    case_type: int
    facts: CaseFacts
    person: str | int | None
    at: float
    standing: Standing
    slate: str | None = None
    position: int = 0
    timed: bool = False


def decide(ledger: Ledger, request: Request) -> Decision:
    if request.id is not None and (first := ledger.find(request.id)):
        return repeated(ledger, first.case, request)
    return assign(ledger, request, None)[0]


def slate(ledger: Ledger, request: Request, size: int) -> list[Decision]:
    """The slate `id` holds the cases `id:1` to `id:size`."""
    if request.id is not None:
        if len(f"{request.id}:{size}") > MAX_NAME_LENGTH:
            raise InputError(
                f"a slate's id and its number may be {MAX_NAME_LENGTH} characters long"
            )
        if found := ledger.find_all(slate_ids(request.id, size + 1)):
            cases = sorted((entry.case for entry in found), key=lambda case: case.position)
            if [(it.slate, it.position) for it in cases] != [(request.id, n) for n in range(size)]:
                raise ConflictError(
                    f"the id {brief(request.id)} is taken by other cases than a slate of {size}"
                )
            return [repeated(ledger, case, request) for case in cases]
    return assign(ledger, request, size)


def slate_ids(id: str, size: int) -> list[str]:
    return [f"{id}:{place}" for place in range(1, size + 1)]


def unused_id(ledger: Ledger, learner: Learner, size: int | None = None) -> str:
    id = f"{learner.id_prefix}{learner.serial}"
    while ledger.find(id) if size is None else ledger.find_all(slate_ids(id, size)):
        id += "+"
    return id


def unused_ids(ledger: Ledger, count: int) -> list[str]:
    for attempt in itertools.count():
        prefix = f"{key_for(ledger.roster.spec.seed, 'table', ledger.size, attempt):016x}"
        ids = [f"{prefix}-{row}" for row in range(count)]
        if not ledger.find_all(ids):
            break
    return ids


def stamped(standing: Standing) -> Standing:
    """News of a known case that has no time of its own is taken to be of now."""
    is_news = standing.at is None and standing.status in ("provisional", "final")
    return standing._replace(at=time.time()) if is_news else standing


def settle(ledger: Ledger, entry: Entry, after: Standing, replace: bool = False) -> None:
    case, before, revision = entry
    _check_time(case.id, case.at, after)
    if _is_news(case.id, before, after, replace):
        if before.status == after.status == "final" and not after.timed:
            # A correction is of the same event, which happened when it did.
            after = after._replace(at=before.at, timed=before.timed)
        # A learner that is not at hand hears of this when it is used. A user's policy is asked
        # now, since an outcome that it fails on would keep it from loading.
        is_ours = ledger.roster.is_built_in
        learner = ledger.loaded(case.segment) if is_ours else ledger.learner(case.segment)
        event = OutcomeChanged(case, before, after, revision + 1, ledger.size + 1)
        if learner is not None:
            ledger.touch(learner)
            learner.apply(event)
        ledger.append(event)


def record(ledger: Ledger, cases: Sequence[Recorded]) -> int:
    """Add cases with distinct ids, and count the new ones. A known id reports its outcome."""
    known = {entry.case.id: entry for entry in ledger.find_all([case.id for case in cases])}
    new = []
    for case in cases:
        if (entry := known.get(case.id)) is None:
            _check_time(case.id, case.at, case.standing)
            new.append(case)
        elif entry.case.arm != case.arm:
            raise _taken(case.id, "arm")
        else:
            _check_is_same(entry.case, case.segment, case.case_type, case.person)
            settle(ledger, entry, stamped(case.standing))
    if not new:
        return 0
    ledger.learner(new[0].segment, len(new[0].facts.features))
    ledger.change(map(ColumnsNamed, filter(None, {case.facts.columns for case in new})))
    # Each learner is loaded once, however the segments' cases are mixed.
    by_scope, seq = defaultdict(list), ledger.size + 1
    for case in new:
        by_scope[ledger.roster.scope_of(case.segment)].append((seq, case))
        seq += 1 if case.standing == PENDING else 2
    events = [event for group in by_scope.values() for event in _take(ledger, group)]
    for event in sorted(events, key=lambda event: event.seq):
        ledger.append(event)
    return len(new)


def assign(ledger: Ledger, request: Request, size: int | None) -> list[Decision]:
    """One case, or a slate of this size."""
    roster, name = ledger.roster, request.segment
    person = arguments.checked_person(request.person, roster.spec)
    earlier = None if person is None else ledger.last_case_of(name, person)
    eligible, case_type, context, threshold = (asked := request.asked) or (None,) * 4
    if threshold is None and earlier and earlier.threshold is not None:
        threshold = earlier.threshold if "threshold" in roster.spec.policy.supports else None
        asked = eligible, case_type, context, threshold
    question = arguments.checked_question(roster, asked)
    if size is not None and size > question.eligible_count:
        raise InputError(
            f"a slate of {size} needs as many arms, and only {question.eligible_count} can take it"
        )
    learner = ledger.learner(name, question.matrix.shape[1], size or 1)
    if question.columns:
        ledger.change([ColumnsNamed(question.columns)])
    id = request.id or unused_id(ledger, learner, size)
    at, timed = time.time() if request.at is None else request.at, request.at is not None
    offered = question.offered
    decisions = []
    for position, its_id in enumerate([id] if size is None else slate_ids(id, size)):
        ledger.touch(learner)
        number, newcomer = learner.serial, earlier is None and (person is None or not position)
        arm, pull, experience, mark, chance, least = learner.decide(
            question, newcomer, position, at, timed
        )
        case = CaseAssigned(
            id=its_id,
            segment=name,
            arm=arm,
            pull=pull,
            experience=experience,
            case_type=question.case_type,
            features=question.matrix[arm].copy() if roster.width is None else NO_FEATURES,
            newcomer=newcomer,
            mark=mark,
            chosen=True,
            probability=chance if roster.knows_chances else None,
            least_probability=least if roster.knows_chances else None,
            person=person,
            threshold=None if threshold is None else question.threshold,
            at=at,
            number=number,
            context=question.values,
            eligible=None if position else offered,
            slate=None if size is None else id,
            position=position,
            seq=ledger.size + 1,
            timed=timed,
        )
        learner.seq = case.seq
        ledger.append(case)
        decisions.append(ledger.decision(case))
        if size is not None:
            question = question.without(arm)
    return decisions


def repeated(ledger: Ledger, case: CaseAssigned, request: Request) -> Decision:
    spec, case_type = ledger.roster.spec, request.asked and request.asked[1]
    kind = None if case_type is None else arguments.checked_case_type(case_type, spec)
    _check_is_same(case, request.segment, kind, arguments.checked_person(request.person, spec))
    return ledger.decision(case)


def _check_is_same(
    case: CaseAssigned, segment: SegmentName, case_type: int | None, person: str | int | None
) -> None:
    """A repeat may leave out the segment, the case type and the person."""
    if segment not in (None, case.segment):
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
        f"if it is that case, give its {what}{hint}"
    )


def _take(
    ledger: Ledger, cases: list[tuple[int, Recorded]]
) -> Iterator[CaseAssigned | OutcomeChanged]:
    """Give one learner its new cases, each of which comes with its `seq`."""
    first = cases[0][1]
    learner = ledger.learner(first.segment, len(first.facts.features), len(cases))
    people = set()
    for seq, (id, name, arm, kind, facts, person, at, standing, group, position, timed) in cases:
        if ledger.roster.width is None and len(facts.features) != learner.width:
            raise arguments.other_width(len(facts.features), learner.width)
        ledger.touch(learner, 1 if standing == PENDING else 2)
        is_known = person is not None and (
            (name, person) in people or ledger.last_case_of(name, person) is not None
        )
        people.add((name, person))
        learner.enter(name)
        case = CaseAssigned(
            *(id, name, arm, 0, 0.0, kind, facts.features, not is_known, 0, False, None, None),
            *(person, None, at, learner.serial, facts.values, None, group, position, seq, timed),
        )
        pull, experience, mark = learner.take(case)
        yield (case := case._replace(pull=pull, experience=experience, mark=mark))
        if standing != PENDING:
            learner.apply(outcome := OutcomeChanged(case, PENDING, standing, 1, seq + 1))
            yield outcome


def _check_time(id: str, at: float, standing: Standing) -> None:
    if standing.timed and standing.at is not None and standing.is_before(at):
        raise InputError(
            f"the outcome of {brief(id)} cannot be at {as_utc(standing.at):%Y-%m-%d %H:%M:%S} "
            f"UTC, which is before its case at {as_utc(at):%Y-%m-%d %H:%M:%S} UTC. A case with no "
            "`at` is dated when it is stored, and a date alone means midnight"
        )


def _is_news(id: str, before: Standing, after: Standing, replace: bool) -> bool:
    """Whether a report changes where a case stands; raises if it contradicts that."""
    is_redated = replace and after.timed and after.at != before.at
    if after == PENDING or (after.says_the_same(before) and not is_redated):
        return False
    if before == CANCELLED:
        raise ConflictError(f"decision {brief(id)} was cancelled, so it can have no outcome")
    if after.status in ("provisional", "expired"):
        return before.status in OPEN_STATUSES
    if before.status == "final" and after == CANCELLED:
        raise ConflictError(
            f"decision {brief(id)} has the outcome {before.outcome:g}, so its case happened; "
            "to correct it, observe it with the replace option"
        )
    if before.status == "final" and not replace:
        old, new = (f"{it.outcome!r}{' with left' * it.left}" for it in (before, after))
        raise ConflictError(
            f"decision {brief(id)} already has the outcome {old}, not {new}; "
            "to correct it, observe it with the replace option"
        )
    return True
