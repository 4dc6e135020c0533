"""Recording a table of past cases."""

import contextlib
import dataclasses
import itertools
import math
import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from upcurve._arms import Arm
from upcurve._descriptions import listing
from upcurve._errors import ConflictError, InputError, option
from upcurve._limits import MAX_SLATE
from upcurve._live.commands import outcomes
from upcurve._live.learning.learner import try_policy
from upcurve._live.learning.replay import load_ahead
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.events import (
    CANCELLED,
    EVERY,
    STATUSES,
    BanditChanged,
    SegmentName,
    Standing,
)
from upcurve._live.queries.cases import Cases
from upcurve._live.queries.history import EXPORTED_COLUMNS
from upcurve._live.queries.totals import totals_at
from upcurve._live.roster import Roster
from upcurve._live.tables import cells
from upcurve._live.tables.cells import exact_names, matches, positions_in
from upcurve._live.tables.segments import segments_in
from upcurve._tables import Table

# Cases are held as objects this many at a time.
_ROWS_AT_ONCE = 250_000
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
    times = [time.time()] * len(table)
    if columns.at is not None:
        times = cells.times_in(table, columns.at).tolist()
    ids = itertools.repeat(None) if columns.id is None else cells.ids_in(table, columns.id, ledger)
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
    facts = cells.contexts_in(table, columns.context, roster, arms)
    slates = _slates(table) if is_history and table.has("slate") else ()

    def add() -> int:
        now = ledger.roster
        is_overtaken = changes and now.edition_of(EVERY)[0] != before.edition_of(EVERY)[0]
        if is_overtaken or now.spec.policy != before.spec.policy:
            raise ConflictError("the bandit was changed while the table was read; try again")
        load_ahead(ledger, segments)
        ledger.change(changes)
        fields = ids, segments, arms, case_types, facts, people, times
        made = map(outcomes.new_case, *fields, itertools.repeat(columns.at is not None), *slates)
        cases, count = zip(made, standings, strict=True), 0
        while part := list(itertools.islice(cases, _ROWS_AT_ONCE)):
            named = facts[0].columns if not count else None
            count += len(outcomes.record(ledger, part, named, columns.segment is not None))
        return count

    added = ledger.write(add)
    # The outcomes of known cases need no features.
    if added and not columns.context:
        cells.warn_of_missing_features(table, roster)
    return added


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
    standings: list[Standing],
) -> list[BanditChanged]:
    """An arm with no cases or experience of its own starts with what its history shows."""
    gains = roster.sharing if roster.sharing.size else None
    counts: defaultdict[SegmentName, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
    starts: dict[int, float] = {}
    experiences = table.numbers("experience", blank=True).tolist()
    for name, arm, standing, experience in zip(segments, arms, standings, experiences, strict=True):
        earlier = counts[name]
        gained = (
            earlier[arm] if gains is None else sum(n * gains[a, arm] for a, n in earlier.items())
        )
        if not math.isnan(experience):
            starts[arm] = min(starts.get(arm, math.inf), float(experience - gained))
        earlier[arm] += standing != CANCELLED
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


def _standings(table: Table, columns: Columns, success: object, roster: Roster) -> list[Standing]:
    given = columns.outcome, success, columns.left, columns.outcome_at
    standings = cells.standings_in(table, roster, *given)
    if columns.status is None:
        return standings
    statuses = [STATUSES[at] for at in positions_in(table, columns.status, STATUSES, "statuses")]
    table.require(
        columns.status,
        np.isin(statuses, ["pending", "cancelled"]) == [it.outcome is None for it in standings],
        "a pending or cancelled case has a blank outcome, and no other case has",
    )
    return [
        CANCELLED if status == "cancelled" else standing._replace(status=status)
        for standing, status in zip(standings, statuses, strict=True)
    ]
