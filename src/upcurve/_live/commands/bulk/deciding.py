"""Deciding for many rows in one compiled call for each learner."""

import itertools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.records import Records
from upcurve._live import holdout
from upcurve._live.arguments import Question, checked_question
from upcurve._live.commands import outcomes
from upcurve._live.commands.bulk.appending import append, by_scope, earlier_cases, number
from upcurve._live.features import CheckedValues
from upcurve._live.learning.columns import EventColumns, Objects, is_none, objects
from upcurve._live.learning.kernels import Rows
from upcurve._live.learning.learner import Learner
from upcurve._live.learning.pool import split
from upcurve._live.learning.records import (
    Terms,
)
from upcurve._live.learning.replay import learner_for
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import SegmentName
from upcurve._live.roster import Roster
from upcurve.policies._runtime import segment_keys

# Rows of `Rows.sums`, after its scratch space: no chances, and then a holdout's for each question.
_UNKNOWN, _HELD_OUT = 1, 2


class Requests(NamedTuple):
    """The checked arguments of decisions, a column for each."""

    ids: Objects
    segments: Objects
    eligible: Objects
    """Rows with the same arms share one tuple of names. None is all of them."""
    case_types: Integers
    contexts: Objects
    people: Objects
    times: Floats
    """NaN for now."""
    arms: Integers
    """−1, unless a matching has settled it, and then `holdouts` too."""
    holdouts: Integers

    def take(self, rows: Integers | slice) -> "Requests":
        return Requests._make(column[rows] for column in self)

    def asked(self, row: int, roster: Roster) -> tuple[Any, Any, Any, None]:
        kind = (roster.spec.case_types or [None])[self.case_types[row]]
        return (
            self.eligible[row],
            kind,
            self.contexts[row] and CheckedValues(self.contexts[row]),
            None,
        )


def decide_all(ledger: Ledger, requests: Requests) -> EventColumns:
    """The ids are free. The choices are those that `deciding.decide` would make, row by row."""
    if ledger.roster.has_vectors:
        outcomes.size_vectors(ledger, requests.contexts.tolist())
    roster, names, count = ledger.roster, requests.segments, len(requests.ids)
    newcomers, thresholds = earlier_cases(ledger, names, requests.people)
    questions, which = _questions(roster, requests, thresholds)
    terms = _terms(roster, requests, questions, which)
    terms["newcomer"], matrix = newcomers, questions[0].matrix
    contexts = np.empty((count * len(matrix), 0))
    if roster.features and matrix.size:
        contexts = roster.features.rows(requests.contexts.tolist())
    events = EventColumns.of_cases(count)
    on_offer = np.array([np.ones_like(roster.active), *(it.eligible for it in questions)])
    sums = np.full(
        (_HELD_OUT + len(questions) * bool(roster.spec.holdout), len(roster.arms)), np.nan
    )
    rows: Any = None
    learners = []
    for name, order in by_scope(roster, names):
        learners.append(learner := learner_for(ledger, name, matrix.shape[1], len(order)))
        if rows is None:
            shape = count, *learner.rows.explanations.shape[1:]
            made = {"cases": events.cases, "explanations": np.empty(shape, np.float32)}
            rows = learner.rows._replace(terms=terms, on_offer=on_offer, sums=sums, **made)
        if roster.spec.holdout:
            _hold_out(learner, rows, order, names)
        _decide(learner, rows, order, names, contexts)
    offered = objects((it.offered for it in questions), len(questions))[which]
    holdouts = objects((it or None for it in terms["holdout"].tolist()), count)
    events.details.update(id=requests.ids.copy(), segment=names, context=requests.contexts)
    events.details.update(person=requests.people, eligible=offered, holdout=holdouts)
    events.details["explanation"] = _as_stored(rows.explanations)
    number(ledger, events)
    append(ledger, events, learners)
    return events


def _questions(
    roster: Roster, requests: Requests, thresholds: Sequence[float | None]
) -> tuple[list[Question], Integers]:
    """The distinct ones but for their contexts, and which is each row's."""
    kept = thresholds if "threshold" in roster.spec.policy.supports else [None] * len(thresholds)
    keys = zip(map(id, requests.eligible.tolist()), requests.case_types.tolist(), kept, strict=True)
    firsts: dict[object, int] = {}
    rows = np.fromiter(map(firsts.setdefault, keys, itertools.count()), np.int64, len(kept))
    distinct = list(firsts.values())
    asked = [(*requests.asked(row, roster)[:2], None, kept[row]) for row in distinct]
    return [checked_question(roster, it) for it in asked], np.searchsorted(distinct, rows)


def _terms(
    roster: Roster, requests: Requests, questions: list[Question], which: Integers
) -> Records:
    how = 0, -1, roster.extra_draws, roster.knows_chances, False, roster.nameless_key, 0
    listed = [(*it.terms, *how, 1 + at, 0) for at, it in enumerate(questions)]
    terms, names = np.array(listed, Terms.dtype).take(which), requests.segments.tolist()
    terms["at"], terms["timed"] = requests.times, ~np.isnan(requests.times)
    terms["given"], terms["holdout"], is_given = (
        requests.arms,
        requests.holdouts,
        requests.arms >= 0,
    )
    terms["sums"][is_given], terms["extra_draws"][is_given] = _UNKNOWN, 0
    if roster.pooled:
        keys = segment_keys(roster.spec.seed, names)
        terms["key"] = np.where(is_none(requests.segments), roster.nameless_key, keys)
    return terms


def _hold_out(learner: Learner, rows: Rows, order: Integers, names: Objects) -> None:
    """Settle which of this learner's rows are held out, and their arms."""
    roster, serials = learner.roster, dict[SegmentName, int]()
    open_rows, marks = order[rows.terms["given"][order] < 0], []
    for row, name in zip(open_rows.tolist(), names[open_rows], strict=True):
        if name not in serials:
            learner.enter(name)
        serials[name] = 1 + (serial := serials.get(name, learner.serial))
        marks.append(mark := holdout.holdout_of(roster, name, serial))
        if mark > 0:
            terms, key = rows.terms[row], roster.key_of(name)
            terms["sums"], terms["extra_draws"] = _HELD_OUT + terms["offered"] - 1, 0
            drawn = holdout.draw(roster, rows.on_offer[terms["offered"]], key, serial)
            terms["given"], rows.sums[terms["sums"]] = drawn
    rows.terms["holdout"][open_rows] = marks


def _decide(
    learner: Learner, rows: Rows, order: Integers, names: Objects, contexts: Floats
) -> None:
    now, arms = time.time(), learner.roster.active
    learner.work_through(rows, order, names, lambda: learner.decide_rows(arms, contexts, now))


def _as_stored(explanations: Any) -> Objects:
    """As they follow a case's numbers in a record."""
    count, _, columns = explanations.shape
    widths = np.full((count, 1), columns, np.float32)
    numbers = np.hstack([widths, explanations.reshape(count, -1)])
    return objects(split(numbers, numbers[0].nbytes), count)
