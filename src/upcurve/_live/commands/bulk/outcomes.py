"""Reporting many outcomes, and recording many cases, in one compiled call for each learner."""

import itertools
import time
from collections.abc import Callable, Sequence

import numpy as np

from upcurve._arrays import Booleans
from upcurve._compile.records import Records
from upcurve._errors import UpcurveError
from upcurve._live.commands import outcomes
from upcurve._live.commands.bulk.appending import append, by_scope, earlier_cases, number
from upcurve._live.learning.batches import EventBatch
from upcurve._live.learning.columns import EventColumns
from upcurve._live.learning.records import (
    BEFORE,
    IS_FINAL,
    IS_PENDING,
    IS_PROVISIONAL,
    numbers_of,
    standing_of,
)
from upcurve._live.learning.replay import learner_for, loaded
from upcurve._live.ledger.base import Ledger


def last_events(ledger: Ledger, ids: Sequence[str]) -> tuple[EventColumns, Booleans]:
    """For each id that a case has, in order, the case's last event; and which ids those are."""
    found = ledger.last_events(set(ids), not ledger.roster.has_own_features)
    places = dict(zip(found.details["id"].tolist(), itertools.count()))
    rows = np.fromiter(map(places.get, ids, itertools.repeat(-1)), np.int64, len(ids))
    return found.take(rows[rows >= 0]), rows >= 0


def changes_after(
    last: EventColumns,
    said: Records,
    replace: bool,
    placed: Callable[[int, UpcurveError], UpcurveError],
) -> tuple[EventColumns, Booleans]:
    """The changes that reports of different cases would make, and which of them are news.

    `placed` adds a report's place to the error that refuses it.
    """
    before, after = last.after, said.copy()
    # Most are a case's first outcome, which stands as it is given. The others need the full rules.
    is_news = (before["status"] == IS_PENDING) & (before["left"] == 0)
    is_news &= np.isin(said["status"], [IS_PROVISIONAL, IS_FINAL])
    is_news &= ~(said["at"] < last.cases["at"])
    after["at"], rest = np.where(said["timed"], said["at"], time.time()), np.flatnonzero(~is_news)
    cases = last.details["id"][rest], last.cases["at"][rest].tolist()
    standings = (itertools.starmap(standing_of, it[rest].tolist()) for it in (before, said))
    for row, id, at, was, news in zip(rest.tolist(), *cases, *standings, strict=True):
        try:
            standing = outcomes.standing_after(id, at, was, news, replace)
        except UpcurveError as error:
            raise placed(row, error) from None
        if standing != was:
            after[row], is_news[row] = numbers_of(standing), True
    after["left"] = after["left"] > 0
    return last.followed_by(after).take(is_news), is_news


def report_all(ledger: Ledger, changes: EventColumns) -> None:
    """As `outcomes.append_change`."""
    if not changes.size:
        return
    number(ledger, changes)
    batch, load = EventBatch(changes), loaded if ledger.roster.is_built_in else learner_for
    learners = []
    for name, order in by_scope(ledger.roster, changes.details["segment"]):
        if (learner := load(ledger, name)) is not None:
            learners.append(learner)
            batch.apply(learner, order)
    append(ledger, changes, learners)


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
    number(ledger, events)
    events.steps["case_seq"] = events.steps["seq"] - is_change
    batch = EventBatch(events)
    learners = []
    for name, order in by_scope(ledger.roster, events.details["segment"]):
        room = int(np.count_nonzero(~is_change[order]))
        learners.append(learner_for(ledger, name, width, room))
        batch.apply(learners[-1], order)
    append(ledger, events, learners)
