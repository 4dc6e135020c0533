"""Recording a table of past cases."""

import contextlib
import dataclasses
import math
import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from upcurve._arms import Arm
from upcurve._arrays import Booleans
from upcurve._compile.records import Records
from upcurve._descriptions import listing
from upcurve._errors import ConflictError, InputError, option
from upcurve._limits import MAX_SLATE
from upcurve._live.commands import outcomes
from upcurve._live.commands.bulk.outcomes import changes_after, last_events, record_all, report_all
from upcurve._live.learning.columns import EventColumns, is_none
from upcurve._live.learning.learner import try_policy
from upcurve._live.learning.records import IS_CANCELLED, IS_PENDING, numbers_of, standing_of
from upcurve._live.learning.replay import load_ahead
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import (
    CANCELLED,
    EVERY,
    STATUSES,
    BanditChanged,
    SegmentName,
)
from upcurve._live.queries.cases import Cases
from upcurve._live.queries.history import EXPORTED_COLUMNS
from upcurve._live.queries.totals import totals_at
from upcurve._live.roster import Roster
from upcurve._live.tables import cells
from upcurve._live.tables.cells import exact_names, matches, positions_in
from upcurve._live.tables.segments import segments_in
from upcurve._tables import Table

# Rows are laid out for the learners and the store this many at a time.
_ROWS_AT_ONCE = 20_000
# Rounding in an export, or in a sum of shared experience.
_LEAST_EXPERIENCE = 1e-6


class Columns(NamedTuple):
    """The names of a table's columns, by what they hold."""

    arm: str
    outcome: str
    id: str | None
    order: str | None
    at: str | None
    segment: str | None
    case_type: str | None
    person: str | None
    status: str | None
    left: str | None
    outcome_at: str | None
    context: tuple[str, ...]


def record_table(ledger: Ledger, table: Table, columns: Columns, success: object) -> int:
    # As much as can be is read before other writers are made to wait.
    before = roster = ledger.latest()
    is_history = all(map(table.has, EXPORTED_COLUMNS))
    columns = _with_those_found(columns, table, roster, is_history)
    table = table.drop_blank(columns.arm)
    if columns.order is not None:
        table = table.take(np.argsort(table.order(columns.order), kind="stable"))
    standings = _standings(table, columns, success, roster)
    times = time.time() if columns.at is None else cells.times_in(table, columns.at)
    ids = [None] * len(table) if columns.id is None else cells.ids_in(table, columns.id, ledger)
    if columns.id is None and table.has("id"):
        _warn_of_known_ids(ledger, table)
    segments = segments_in(table, columns.segment, Cases(ledger))
    people = cells.people_in(table, columns.person, ledger)
    case_types = cells.case_types_in(table, columns.case_type, roster)
    changes = _former_arms(table, columns.arm, roster) if is_history else []
    roster = before.after(changes)
    arms = positions_in(table, columns.arm, roster.names, "arms")
    if is_history:
        changes += _veterans(table, ledger, roster, segments, arms, standings)
    if changes:
        try_policy(before.after(changes))
    rows, values, named = cells.contexts_in(table, columns.context, roster, arms)
    slates, positions = (
        _slates(table) if is_history and table.has("slate") else ([None] * len(table), 0)
    )
    details = {"id": ids, "segment": segments, "person": people, "slate": slates}
    cases = EventColumns.of_cases(len(table), features=rows, context=values, **details)
    numbers = cases.cases
    numbers["arm"], numbers["case_type"], numbers["position"] = arms, case_types, positions
    numbers["at"], numbers["timed"] = times, columns.at is not None

    def add() -> int:
        now = ledger.roster
        is_overtaken = changes and now.edition_of(EVERY)[0] != before.edition_of(EVERY)[0]
        if is_overtaken or now.spec.policy != before.spec.policy:
            raise ConflictError("the bandit was changed while the table was read; try again")
        load_ahead(ledger, segments)
        ledger.change(changes)
        count = 0
        for start in range(0, len(table), _ROWS_AT_ONCE):
            part, said = cases.take(at := slice(start, start + _ROWS_AT_ONCE)), standings[at]
            if columns.id is not None:
                is_new = _report_known(ledger, part, said, columns.segment is not None)
                part, said = part.take(is_new), said[is_new]
            if part.size:
                _add_new(ledger, part, said.copy(), None if count else named)
            count += part.size
        return count

    added = ledger.write(add)
    # The outcomes of known cases need no features.
    if added and not columns.context:
        cells.warn_of_missing_features(table, roster)
    return added


def _report_known(
    ledger: Ledger, cases: EventColumns, said: Records, has_segments: bool
) -> Booleans:
    """A known id reports its case's outcome. Return which rows are new."""
    last, is_known = last_events(ledger, cases.details["id"].tolist())
    known, said = cases.take(is_known), said[is_known]
    names, people = (known if has_segments else last).details["segment"], known.details["person"]
    differs = known.cases[["arm", "case_type"]] != last.cases[["arm", "case_type"]]
    differs |= names != last.details["segment"]
    differs |= (people != last.details["person"]) & ~is_none(people)
    for row in np.flatnonzero(differs):
        kind, arm = known.cases[["case_type", "arm"]][row].tolist()
        case = ledger.entry(known.details["id"][row]).case
        outcomes.check_is_same(case, names[row], kind, people[row], arm)
    # A withdrawal needs its case's features, and is too rare to be worth reading them all.
    for id in known.details["id"][is_cancelled := said["status"] == IS_CANCELLED]:
        outcomes.report(ledger, ledger.entry(id), CANCELLED)
    given = last.take(~is_cancelled), said[~is_cancelled], False
    report_all(ledger, changes_after(*given, lambda _, error: outcomes.as_recorded(error))[0])
    return ~is_known


def _add_new(
    ledger: Ledger, cases: EventColumns, said: Records, named: tuple[str, ...] | None
) -> None:
    ids, times = cases.details["id"], cases.cases["at"]
    for row in np.flatnonzero(said["at"] < times).tolist():
        said[row] = numbers_of(outcomes.dated(ids[row], times[row], standing_of(*said[row].item())))
    if ledger.roster.has_vectors:
        outcomes.size_vectors(ledger, cases.details["context"].tolist())
    width = len(cases.details["features"][0] or b"") // 8
    outcomes.name_columns(ledger, cases.details["segment"][0], width, named)
    record_all(ledger, cases, said, width)


def _warn_of_known_ids(ledger: Ledger, table: Table) -> None:
    with contextlib.suppress(InputError):
        first = list(filter(None, table.take(np.arange(min(len(table), 20))).text("id")))
        if ledger.read(lambda: ledger.cases(ids=first)):
            table.note(
                "The column 'id' holds ids of this bandit's cases, but was not named, so every row "
                f"is a new case. To give those cases their outcomes, use {option('id', 'id')}.",
                warn=True,
            )


def _with_those_found(columns: Columns, table: Table, roster: Roster, is_history: bool) -> Columns:
    """A bandit's own history reads back with no column named, and so do the times of outcomes."""
    names = []
    if is_history:
        names = ["id", "at", "segment", "status", "left", "outcome_at"]
        names += ["case_type"] * bool(roster.spec.case_types)
        names += ["person"] * ("person" in roster.spec.policy.supports)
    elif columns.outcome_at or (
        table.has("outcome_at") and "outcome_at" not in (roster.spec.features or ())
    ):
        # Without the times that the table has, every pending case would look alike.
        names = ["at", "outcome_at"] if columns.at or columns.id or table.has("at") else []
    found = {it: it for it in names if getattr(columns, it) is None and table.has(it)}
    return columns._replace(**found)  # type: ignore[arg-type]


def _former_arms(table: Table, column: str, roster: Roster) -> list[BanditChanged]:
    """The arms of a history that the bandit does not have come in as retired."""
    names = zip(
        exact_names(table, column, "an arm"), matches(table, column, roster.names), strict=True
    )
    spelt = set(map(str, roster.names))
    unknown = dict.fromkeys(
        name for name, at in names if name is not None and at < 0 and str(name) not in spelt
    )
    events: list[BanditChanged] = []
    for position, name in enumerate(unknown, len(roster.arms)):
        added = roster.adding(Arm(name))._replace(arm=position)
        events += added, BanditChanged("arm_retired", None, position)
    if events:
        table.note(
            f"The bandit has no arm {listing(unknown)}; each is added as retired.", warn=True
        )
    return events


def _veterans(
    table: Table,
    ledger: Ledger,
    roster: Roster,
    segments: list[SegmentName],
    arms: list[int],
    standings: Records,
) -> list[BanditChanged]:
    """An arm with no cases or experience of its own starts with what its history shows."""
    gains = roster.sharing if roster.sharing.size else None
    counts: defaultdict[SegmentName, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
    starts: dict[int, float] = {}
    experiences = table.numbers("experience", blank=True).tolist()
    counted = (standings["status"] != IS_CANCELLED).tolist()
    for name, arm, counts_too, experience in zip(segments, arms, counted, experiences, strict=True):
        earlier = counts[name]
        gained = (
            earlier[arm] if gains is None else sum(n * gains[a, arm] for a, n in earlier.items())
        )
        if not math.isnan(experience):
            starts[arm] = min(starts.get(arm, math.inf), float(experience - gained))
        earlier[arm] += counts_too
    shown = {
        arm: start
        for arm, start in starts.items()
        if start > _LEAST_EXPERIENCE and not roster.arms[arm].experience
    }
    used = {arm for arm, _ in +totals_at(ledger, -math.inf)[1].counts} if shown else set()
    return [
        BanditChanged("arm_changed", dataclasses.replace(roster.arms[arm], experience=start), arm)
        for arm, start in shown.items()
        if arm not in used
    ]


def _slates(table: Table) -> tuple[list[str | None], list[int]]:
    names = [None if it is None else str(it) for it in exact_names(table, "slate", "a slate")]
    places = table.numbers("position", blank=True)
    in_slate = np.array([name is not None for name in names])
    is_place = np.isin(places, np.arange(1, MAX_SLATE + 1))
    table.require("position", is_place | ~in_slate, "a case of a slate has its place, from 1")
    return names, np.where(in_slate, places - 1, 0).astype(int).tolist()


def _standings(table: Table, columns: Columns, success: object, roster: Roster) -> Records:
    given = columns.outcome, success, columns.left, columns.outcome_at
    standings = cells.standings_in(table, roster, *given)
    if columns.status is None:
        return standings
    standings["status"] = positions_in(table, columns.status, STATUSES, "statuses")
    table.require(
        columns.status,
        np.isin(standings["status"], [IS_PENDING, IS_CANCELLED]) == np.isnan(standings["outcome"]),
        "a pending or cancelled case has a blank outcome, and no other case has",
    )
    standings[standings["status"] == IS_CANCELLED] = numbers_of(CANCELLED)
    return standings
