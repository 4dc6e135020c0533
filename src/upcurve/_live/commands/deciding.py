"""Giving cases to arms. Each function runs in a transaction. `bulk` does the same for a table."""

from time import time
from typing import Any

import numpy as np

from upcurve._descriptions import brief
from upcurve._errors import ConflictError, InputError, option
from upcurve._limits import MAX_NAME_LENGTH, MAX_SLATE
from upcurve._live import arguments, holdout
from upcurve._live.arguments import Asked, Given, Question, checked_question
from upcurve._live.commands import outcomes
from upcurve._live.features import CheckedValues
from upcurve._live.learning.replay import learner_for
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import (
    CANCELLED,
    MOVED,
    NO_DETAILS,
    PENDING,
    BanditChanged,
    CaseAssigned,
    Decision,
    Entry,
    SegmentName,
    rank_of,
)

_new_tuple = tuple.__new__


def assign(
    ledger: Ledger,
    id: str | None,
    name: SegmentName,
    question: Question,
    more: tuple[Any, ...] | None = None,
    given: Given | None = None,
) -> Decision:
    """Have the policy choose, and append the case.

    `more` is its `person`, `slate`, `revision`, `reason` and `rank`.
    """
    roster, learner = ledger.roster, ledger.learners.in_hand
    _, matrix, terms, values, columns = question
    if not (
        learner
        and learner.seq == ledger.size
        and learner.name == name
        and learner.roster is roster
        and learner.serial < learner.capacity
        and roster.width is not None
    ):
        learner = learner_for(ledger, name, matrix.shape[1], 1)
    if columns:
        ledger.change([BanditChanged("columns_named", columns)])
    id = id or ledger.new_id(learner)
    if given is None and roster.spec.holdout:
        given = Given(None, None, holdout.holdout_of(roster, name, learner.serial))
    if given and given.arm is None and given.holdout > 0:
        given = Given(
            *holdout.draw(roster, question.eligible, learner.key, learner.serial), given[2]
        )
    arm, chance = learner.decide(question, time(), given)
    details = NO_DETAILS
    if more or values or terms[1] or learner.width or given:
        row = matrix[arm].tobytes() if roster.width is None else None
        person, its_slate, revision, reason, rank = more or (None, None, 0, None, None)
        about = person, its_slate, revision, reason, (given and given.holdout) or None, rank
        details = row, values, question.offered, *about, None
    ledger.append_case(learner.record, id, name, details)
    learner.seq = ledger.size
    return _new_tuple(Decision, (id, roster.names[arm], chance if chance == chance else None))


def decide(
    ledger: Ledger,
    id: str | None,
    name: SegmentName,
    asked: Asked,
    person: Any,
    at: float | None,
) -> Decision:
    if id is not None and (first := ledger.find(id)):
        return repeated(ledger, first, name, asked, person)
    if asked is not None and ledger.roster.has_vectors:
        asked = _with_vectors_sized(ledger, asked)
    if person is None and at is None:
        question = (asked is None and ledger.roster.plain) or checked_question(ledger.roster, asked)
        return assign(ledger, id, name, question)
    question, person, newcomer = _question_for(ledger, name, asked, person)
    question = question.about(newcomer, 0, at, at is not None, True, 0)
    return assign(ledger, id, name, question, (person, None, 0, None, None))


def slate(
    ledger: Ledger,
    size: int,
    id: str | None,
    name: SegmentName,
    asked: Asked,
    person: Any,
    at: float | None,
) -> list[Decision]:
    """The slate `id` holds the cases `id:1` to `id:size`."""
    if id is not None and len(f"{id}:{size}") > MAX_NAME_LENGTH:
        message = f"a slate's id and its number may be {MAX_NAME_LENGTH} characters long"
        raise InputError(message, field="id")
    if id is not None and (found := ledger.cases(ids=slate_ids(id, size + 1))):
        found.sort(key=lambda entry: entry.case.position)
        if [(it.case.slate, it.case.position) for it in found] != [(id, n) for n in range(size)]:
            message = f"the id {brief(id)} is taken by other cases than a slate of {size}"
            raise ConflictError(message, field="id")
        return [repeated(ledger, entry, name, asked, person) for entry in found]
    if asked is not None and ledger.roster.has_vectors:
        asked = _with_vectors_sized(ledger, asked)
    question, person, is_new = _question_for(ledger, name, asked, person)
    if size > question.eligible_count:
        raise InputError(
            f"a slate of {size} needs as many arms, and only {question.eligible_count} can take it",
            field="k",
        )
    learner, given = learner_for(ledger, name, question.matrix.shape[1], size), None
    if id is None:
        id = ledger.new_id(learner)
        while ledger.cases(ids=slate_ids(id, size)):
            id += "+"
    if ledger.roster.spec.holdout:
        given = Given(None, None, holdout.holdout_of(ledger.roster, name, learner.serial))
    made, moment, ids = dict[int, Decision](), time() if at is None else at, slate_ids(id, size)
    # The best arm gets the place that is seen most.
    for rank, position in enumerate(learner.places(size)):
        is_first, more = not rank, (person, id, 0, None, None if rank == position else rank)
        newcomer = is_new and (person is None or is_first)
        placed = question.about(newcomer, position, moment, at is not None, is_first, rank)
        made[position] = assign(ledger, ids[position], name, placed, more, given)
        question = question.without(ledger.roster.position(made[position].arm))
    return [made[position] for position in range(size)]


def slate_ids(id: str, size: int = MAX_SLATE) -> list[str]:
    return [f"{id}:{place}" for place in range(1, size + 1)]


def reassign(
    ledger: Ledger, id: str, arm: Any, eligible: Any, context: Any, reason: str | None
) -> Decision:
    """The case is withdrawn from its arm, and comes again as its next revision."""
    roster, entry = ledger.roster, ledger.entry(id)
    case, standing, revision, _ = entry
    if arm is not None and eligible is not None:
        raise InputError(f"give an arm or {option('eligible')}, not both", field="eligible")
    if standing.status == "final" or standing.left:
        cause = "has its final outcome" if standing.status == "final" else "was someone's last"
        raise ConflictError(f"the case {brief(id)} {cause}, so it cannot move", field="id")
    allowed = _open_to(ledger, entry, arm, eligible)
    is_there = arm is not None and allowed == [roster.names[case.arm]] and standing != CANCELLED
    if is_there and reason not in (None, case.reason):
        message = f"the case {brief(id)} is with {brief(arm)} already, so no reason can be kept"
        raise InputError(message, field="arm")
    if is_there:
        return ledger.decision(case)
    if roster.width is None and context is None:
        raise InputError(
            f"the ledger keeps only the chosen arm's row of a context; give {option('context')}",
            field="context",
        )
    if type(context) is CheckedValues:  # A list that is assigned again brings its own.
        case = case._replace(context=tuple(context))
    elif roster.width is not None and context is not None:
        raise InputError("a case keeps its features when it moves", field="context")
    if case.context is not None:
        context = CheckedValues(case.context)
    kind = (roster.spec.case_types or [None])[case.case_type]
    threshold = case.threshold if "threshold" in roster.spec.policy.supports else None
    question = checked_question(roster, (allowed, kind, context, threshold))
    learner_for(ledger, case.segment, question.matrix.shape[1], 1)
    outcomes.append_change(ledger, entry, MOVED)
    if arm is None:
        placed = question.about(
            case.newcomer, case.position, case.at, case.timed, False, rank_of(case)
        )
        more = case.person, case.slate, revision + 2, reason, case.rank
        made = assign(ledger, id, case.segment, placed, more, Given(None, None, case.holdout or 0))
    else:
        position = roster.position(arm)
        row = question.matrix[position].tobytes() if roster.width is None else None
        moved = case._replace(arm=position, features=row, revision=revision + 2, reason=reason)
        moved = moved._replace(experience=-1.0)  # It is to have its new arm's.
        unexplained = dict.fromkeys(("probability", "least_probability", "explanation", "eligible"))
        outcomes.append_case(ledger, moved._replace(chosen=False, **unexplained), PENDING)  # type: ignore[arg-type]
        made = Decision(id, roster.names[position], None)
    return made


def repeated(
    ledger: Ledger, entry: Entry, name: SegmentName, asked: Asked, person: Any
) -> Decision:
    """A repeat gets its first answer, even if its arguments would now be refused."""
    roster, case = ledger.roster, entry.case
    eligible, case_type, _, _ = asked or (None,) * 4
    kind = None if case_type is None else arguments.checked_case_type(case_type, roster.spec)
    outcomes.check_is_same(case, name, kind, arguments.checked_person(person, roster.spec))
    if (
        entry.standing == CANCELLED
        and not ((roster.active if eligible is None else roster.eligible(eligible))[case.arm])
    ):
        raise ConflictError(
            f"the case {brief(case.id)} went to {brief(roster.names[case.arm])}, which cannot take "
            "it now, and was cancelled; to give it to another arm, use reassign",
            field="id",
        )
    return ledger.decision(case)


def _with_vectors_sized(ledger: Ledger, asked: tuple[Any, Any, Any, Any]) -> Asked:
    values = ledger.roster.features.checked(asked[2]) if ledger.roster.features else ()
    outcomes.size_vectors(ledger, [values])
    return asked[0], asked[1], CheckedValues(values), asked[3]


def _question_for(
    ledger: Ledger, name: SegmentName, asked: Asked, person: Any
) -> tuple[Question, SegmentName, bool]:
    """The question, the person, and whether this is their first case. They keep their threshold."""
    roster = ledger.roster
    person = arguments.checked_person(person, roster.spec)
    earlier = [] if person is None else ledger.cases(name, person=person, limit=1)
    *others, threshold = asked or (None,) * 4
    if threshold is None and earlier and "threshold" in roster.spec.policy.supports:
        asked = others[0], others[1], others[2], earlier[0].case.threshold
    return checked_question(roster, asked), person, not earlier


def _open_to(ledger: Ledger, entry: Entry, arm: Any, eligible: Any) -> list[str | int]:
    """By default, the other arms that could have had the case. A slate's arms stay different."""
    roster, case = ledger.roster, entry.case
    if arm is not None and not roster.active[roster.position(arm)]:
        raise InputError(f"arm {brief(arm)} is retired and can take no case", field="arm")
    if arm is None and eligible is None:
        allowed = _first_eligible(ledger, case) & roster.active
        allowed[case.arm] &= entry.standing == CANCELLED
    else:
        allowed = roster.eligible([arm] if eligible is None else eligible).copy()
    for other in ledger.cases(ids=slate_ids(case.slate)) if case.slate else ():
        if other.case.id != case.id and other.standing != CANCELLED:
            allowed[other.case.arm] = False
    if not allowed.any() and arm is not None:
        message = f"another case of the slate has {brief(arm)}, and a slate's arms must differ"
        raise InputError(message, field="arm")
    if not allowed.any():
        raise InputError(
            f"no other arm is open to the case {brief(case.id)}"
            + ", since the arms of a slate must differ" * bool(case.slate)
            + "; name the arm that it should go to",
            field="eligible",
        )
    return [roster.names[each] for each in np.flatnonzero(allowed)]


def _first_eligible(ledger: Ledger, case: CaseAssigned) -> Any:
    allowed = np.ones(len(ledger.roster.arms), bool)
    [first] = ledger.events(case.segment, 0, 1, case.id)[:1]
    if isinstance(first, CaseAssigned) and first.eligible:
        arguments.unpack_arms(first.eligible, allowed)
    return allowed
