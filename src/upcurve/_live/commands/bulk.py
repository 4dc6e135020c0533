"""Many decisions, reports or recorded cases at once, as columns. Each runs in a transaction."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.records import Records
from upcurve._errors import UpcurveError
from upcurve._live import holdout
from upcurve._live.arguments import Question, checked_question
from upcurve._live.commands import outcomes
from upcurve._live.features import CheckedValues
from upcurve._live.learning.batches import EventBatch
from upcurve._live.learning.columns import EventColumns, Objects, objects
from upcurve._live.learning.kernels import Rows
from upcurve._live.learning.learner import Learner
from upcurve._live.learning.pool import split
from upcurve._live.learning.records import (
    BEFORE,
    IS_EXPIRED,
    IS_PENDING,
    Terms,
    numbers_of,
    standing_of,
)
from upcurve._live.learning.replay import learner_for, loaded
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import SegmentName
from upcurve._live.roster import Roster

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


class RowError(Exception):
    """For the caller to say where in its table the error is."""

    def __init__(self, row: int, error: UpcurveError) -> None:
        self.row, self.error = row, error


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
    _number(ledger, events)
    _append(ledger, events, learners)
    return events


def changes_after(
    last: EventColumns, said: Records, replace: bool
) -> tuple[EventColumns, Integers]:
    """What these reports would change, each of which is of another case; and which are news."""
    before, after = last.after, said.copy()
    # Most are a case's first report, of which only the time can be in doubt.
    is_first = (before["status"] == IS_PENDING) & (before["left"] == 0)
    is_first &= ~(said["at"] < last.cases["at"]) & ~np.isnan(said["outcome"])
    is_first &= said["status"] != IS_EXPIRED
    after["left"], after["at"] = said["left"] > 0, np.where(said["timed"], said["at"], time.time())
    is_news, rest = is_first.copy(), np.flatnonzero(~is_first)
    cases = last.details["id"][rest], last.cases["at"][rest].tolist()
    known = before[rest].tolist(), said[rest].tolist()
    for row, id, at, old, new in zip(rest.tolist(), *cases, *known, strict=True):
        try:
            standing = outcomes.standing_after(
                id, at, was := standing_of(*old), standing_of(*new), replace
            )
        except UpcurveError as error:
            raise RowError(row, error) from None
        if standing != was:
            after[row], is_news[row] = numbers_of(standing._replace(left=bool(standing.left))), True
    changes = last.followed_by(after)
    return changes if is_news.all() else changes.take(is_news), np.flatnonzero(is_news)


def report_all(ledger: Ledger, changes: EventColumns) -> None:
    """As `outcomes.append_change`."""
    if not changes.size:
        return
    _number(ledger, changes)
    batch, load = EventBatch(changes), loaded if ledger.roster.is_built_in else learner_for
    learners = []
    for name, order in by_scope(ledger.roster, changes.details["segment"]):
        if (learner := load(ledger, name)) is not None:
            learners.append(learner)
            batch.apply(learner, order)
    _append(ledger, changes, learners)


def record_all(ledger: Ledger, cases: EventColumns, said: Records, width: int) -> None:
    """New cases whose arms are given, each followed by any outcome. As `outcomes.append_case`."""
    names = cases.details["segment"]
    cases.cases["newcomer"] = earlier_cases(ledger, names, cases.details["person"])[0]
    has_outcome, after = said["status"] != IS_PENDING, said.copy()
    after["left"] = said["left"] > 0
    rows = np.repeat(np.arange(cases.size), 1 + has_outcome)
    events, is_change = cases.take(rows), np.diff(rows, prepend=-1) == 0
    events.steps["is_case"], events.steps["revision"] = ~is_change, is_change
    events.steps["rank"] = events.cases["position"]
    events.standings["status"][is_change, BEFORE] = IS_PENDING
    events.after[is_change] = after[has_outcome]
    _number(ledger, events)
    events.steps["case_seq"] = events.steps["seq"] - is_change
    batch = EventBatch(events)
    learners = []
    for name, order in by_scope(ledger.roster, events.details["segment"]):
        room = int(np.count_nonzero(~is_change[order]))
        learners.append(learner_for(ledger, name, width, room))
        batch.apply(learners[-1], order)
    _append(ledger, events, learners)


def earlier_cases(
    ledger: Ledger, names: Objects, people: Objects
) -> tuple[Any, list[float | None]]:
    """Whether each row is its person's first case, and the threshold of their last one."""
    newcomers, thresholds = np.ones(len(names), bool), [None] * len(names)
    known: dict[tuple[SegmentName, SegmentName], Any] = {}
    for row in np.flatnonzero(np.not_equal(people, None)).tolist():  # type: ignore[call-overload]
        newcomers[row] = False
        if (key := (names[row], people[row])) not in known:
            found = ledger.cases(key[0], person=key[1], limit=1)
            known[key], newcomers[row] = found[0].case.threshold if found else None, not found
        thresholds[row] = known[key]
    return newcomers, thresholds


def by_scope(roster: Roster, names: Objects) -> Iterator[tuple[SegmentName, Integers]]:
    """Each learner's rows and first segment, so that it is loaded once however they are mixed."""
    if roster.pooled or (names == names[0]).all():
        yield names[0], np.arange(len(names))
        return
    groups = defaultdict(list)
    for row, name in enumerate(names.tolist()):
        groups[name].append(row)
    yield from zip(groups, map(np.array, groups.values()), strict=True)


def _number(ledger: Ledger, events: EventColumns) -> None:
    steps = events.steps
    steps["seq"] = ledger.size + 1 + np.arange(events.size)
    steps["case_seq"] = np.where(steps["is_case"], steps["seq"], steps["case_seq"])


def _append(ledger: Ledger, events: EventColumns, learners: list[Learner]) -> None:
    """The learners have taken the events in, and count as unsound until the ledger has them."""
    ids, is_case = events.details["id"], events.steps["is_case"]
    if ids[0] is None:
        names, numbers = events.details["segment"][is_case], events.cases["number"][is_case]
        made = ledger.new_ids(names.tolist(), numbers.tolist())
        ids[:] = objects(made, len(made))[np.cumsum(is_case) - 1]
    ledger.append_columns(events)
    for learner in learners:
        learner.seq = ledger.size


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
        keys = {name: roster.key_of(name) for name in dict.fromkeys(names)}
        terms["key"] = list(map(keys.__getitem__, names))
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
