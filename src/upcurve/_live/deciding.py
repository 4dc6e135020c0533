"""Deciding for every row of a table, a part in each turn."""

import functools
import itertools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from upcurve._descriptions import checked
from upcurve._errors import UpcurveError
from upcurve._live import arguments, commands
from upcurve._live.arguments import NO_FEATURES
from upcurve._live.commands import Request
from upcurve._live.events import CaseAssigned, Decision
from upcurve._live.history import decisions_frame
from upcurve._live.learner import Learner
from upcurve._live.ledger.base import Ledger
from upcurve._live.roster import Roster
from upcurve._live.table_cells import (
    case_types_in,
    ids_in,
    people_in,
    times_in,
    values_in,
    warn_of_missing_features,
)
from upcurve._live.table_segments import segments_in
from upcurve._live.view import View
from upcurve._tables import Table

_ROWS_AT_ONCE = 2_000
# A slow policy makes fewer decisions in a turn.
_TURN_SECONDS = 0.25
# Compiled calls start this short, and double while the turn lasts.
_FIRST_RUN = 16


class Columns(NamedTuple):
    id: str | None
    segment: str | None
    case_type: str | None
    person: str | None
    at: str | None


def decide_table(ledger: Ledger, table: Table, columns: Columns, eligible: Any) -> pd.DataFrame:
    requests = _requests(ledger, table, columns, eligible)
    if columns.id is not None:
        # A conflict is found before any decision is made.
        for start in range(0, len(requests), _ROWS_AT_ONCE):
            part = requests[start : start + _ROWS_AT_ONCE]
            ledger.read(functools.partial(_earlier, ledger, part))
    if len(requests) > 1 and ledger.roster.is_built_in:
        # Within a turn, other writers would wait for the compiler.
        compile_bulk(ledger.roster)
    made: list[Decision] = []
    try:
        while part := requests[len(made) : len(made) + _ROWS_AT_ONCE]:
            is_last = len(made) + len(part) == len(requests)
            made += ledger.write(functools.partial(_decide, ledger, part, is_last))
            ledger.give_way()
    except UpcurveError as error:
        if not made:
            raise
        advice = "repeat the call" if columns.id else "history() has them"
        raise type(error)(f"{error}. The first {len(made):,} rows are decided; {advice}") from None
    return decisions_frame(made)


def compile_bulk(roster: Roster) -> None:
    Learner(roster, roster.scope_of(None), roster.width or 0).compiled_many()


def _requests(ledger: Ledger, table: Table, columns: Columns, eligible: Any) -> list[Request]:
    roster, nothing = ledger.latest(), [None] * len(table)
    eligible = None if eligible is None else checked(eligible, tuple[Any, ...], "eligible")
    kinds = [
        roster.spec.case_types[at] if roster.spec.case_types else None
        for at in case_types_in(table, columns.case_type, roster)
    ]
    contexts: Sequence[Any] = nothing
    if roster.features:
        warn_of_missing_features(table, roster)
        contexts = values_in(table, (), roster)
    asked = [(eligible, kind, context, None) for kind, context in zip(kinds, contexts, strict=True)]
    segments = segments_in(table, columns.segment, View(ledger))
    if columns.segment is not None and None in segments:
        place, count = table.place(segments.index(None), columns.segment), segments.count(None)
        note = f"{place}: the segment is blank. All such rows ({count:,}) count as one segment."
        table.note(note, warn=True)
    return list(
        map(
            Request,
            nothing if columns.id is None else ids_in(table, columns.id),
            segments,
            asked,
            people_in(table, columns.person, roster),
            nothing if columns.at is None else times_in(table, columns.at),
        )
    )


def _earlier(ledger: Ledger, requests: Sequence[Request]) -> dict[str | None, Decision]:
    by_id = {request.id: request for request in requests if request.id is not None}
    cases = (entry.case for entry in ledger.find_all(by_id))
    return {case.id: commands.repeated(ledger, case, by_id[case.id]) for case in cases}


def _decide(ledger: Ledger, requests: Sequence[Request], is_last: bool) -> list[Decision]:
    """The first of them at least."""
    roster, earlier = ledger.roster, _earlier(ledger, requests)
    ledger.skips_snapshots = roster.pooled and not is_last
    if requests[0].id is None:
        ids = commands.unused_ids(ledger, len(requests))
        requests = [Request(id, *request[1:]) for id, request in zip(ids, requests, strict=True)]
    made: list[Decision] = []
    deadline, size = time.monotonic() + _TURN_SECONDS, _FIRST_RUN

    def run_of(request: Request) -> object:
        is_alone = request.person is not None or request.id in earlier
        return object() if is_alone else roster.scope_of(request.segment)

    for _, alike in itertools.groupby(requests, run_of):
        while run := list(itertools.islice(alike, size)):
            if len(run) > 1:
                made += _assign_all(ledger, run)
                size = max(size, 2 * len(run))
            else:
                made.append(earlier.get(run[0].id) or commands.assign(ledger, run[0], None)[0])
            if time.monotonic() > deadline:
                return made
    return made


def _assign_all(ledger: Ledger, requests: Sequence[Request]) -> list[Decision]:
    """`commands.assign` in one compiled call, for cases of one learner that name no person."""
    roster, count = ledger.roster, len(requests)
    ids, names, asked, _, times = zip(*requests, strict=True)
    _, kinds, contexts, _ = zip(*asked, strict=True)
    question = arguments.checked_question(roster, asked[0])
    places = {kind: arguments.checked_case_type(kind, roster.spec) for kind in set(kinds)}
    case_types, matrices = [places[kind] for kind in kinds], question.matrix[np.newaxis]
    if roster.features and matrices.size:
        matrices = roster.features.rows(contexts)[:, np.newaxis]
    learner = ledger.learner(names[0], question.matrix.shape[1], count)
    ledger.touch(learner, count)
    now, timed = time.time(), times[0] is not None
    times = tuple(now if at is None else at for at in times)
    made = learner.decide_many(
        question, names, np.array(case_types), matrices, np.array(times), timed
    )
    fields = "arm", "pull", "mark", "number", "experience", "probability", "least_probability"
    arms, pulls, marks, numbers, experience, chances, least = (made[it].tolist() for it in fields)
    if not roster.knows_chances:
        chances = least = [None] * count
    each = itertools.repeat
    rows = each(NO_FEATURES) if roster.width is not None else map(np.copy, question.matrix[arms])
    offered = question.offered
    for case in map(
        CaseAssigned,
        *(ids, names, arms, pulls, experience, case_types, rows, each(True), marks, each(True)),
        *(chances, least, each(None), each(None), times),
        *(numbers, contexts, each(offered), each(None), each(0), itertools.count(ledger.size + 1)),
        each(timed),
    ):
        ledger.append(case)
    learner.seq = ledger.size
    return list(map(Decision, ids, [roster.names[arm] for arm in arms], chances))
