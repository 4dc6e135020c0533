"""Recording a table of past cases."""

import contextlib
import dataclasses
import itertools
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from upcurve._arms import Arm
from upcurve._descriptions import listing
from upcurve._errors import ConflictError, InputError
from upcurve._limits import MAX_SLATE
from upcurve._live import commands
from upcurve._live.commands import Recorded
from upcurve._live.events import (
    CANCELLED,
    EVERY,
    PENDING,
    STATUSES,
    ArmChanged,
    ArmRetired,
    BanditEvent,
    SegmentName,
    Standing,
)
from upcurve._live.history import EXPORTED_COLUMNS
from upcurve._live.learner import try_policy
from upcurve._live.ledger.base import Ledger
from upcurve._live.roster import Roster
from upcurve._live.table_cells import (
    case_types_in,
    contexts_in,
    exact_names,
    ids_in,
    matches,
    people_in,
    positions_in,
    times_in,
    times_or_blanks,
    warn_of_missing_features,
)
from upcurve._live.table_segments import segments_in
from upcurve._live.view import View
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
    if is_history := all(map(table.has, EXPORTED_COLUMNS)):
        columns = _with_exported(columns, table, roster)
    elif columns.outcome_at is not None or table.has("outcome_at"):
        columns = _with_times(columns, table, roster)
    table = table.drop_blank(columns.arm)
    if columns.order is not None:
        table = table.take(np.argsort(table.order(columns.order), kind="stable"))
    standings = _standings(table, columns, success, roster)
    times = times_in(table, columns.at)
    ids = None if columns.id is None else ids_in(table, columns.id)
    if ids is None and table.has("id"):
        _warn_of_known_ids(ledger, table)
    segments = segments_in(table, columns.segment, View(ledger))
    people = people_in(table, columns.person, roster)
    case_types = case_types_in(table, columns.case_type, roster)
    changes = _former_arms(table, columns.arm, roster) if is_history else []
    roster = before.after(changes)
    arms = positions_in(table, columns.arm, roster.names, "arms")
    if is_history:
        changes += _veterans(table, ledger, roster, segments, arms, standings)
    if changes:
        try_policy(before.after(changes))
    facts = contexts_in(table, columns.context, roster, arms)
    slates = (
        _slates(table)
        if is_history and table.has("slate")
        else ([None] * len(table), [0] * len(table))
    )

    def add() -> int:
        now = ledger.roster
        is_overtaken = changes and now.edition_of(EVERY)[0] != before.edition_of(EVERY)[0]
        if is_overtaken or now.spec.policy != before.spec.policy:
            raise ConflictError("the bandit was changed while the table was read; try again")
        ledger.change(changes)
        fields = (
            ids or commands.unused_ids(ledger, len(table)),
            segments,
            arms,
            case_types,
            facts,
            people,
        )
        cases = map(
            Recorded, *fields, times, standings, *slates, itertools.repeat(columns.at is not None)
        )
        count = 0
        while part := list(itertools.islice(cases, _ROWS_AT_ONCE)):
            count += commands.record(ledger, part)
        return count

    added = ledger.write(add)
    # The outcomes of known cases need no features.
    if added and not columns.context:
        warn_of_missing_features(table, roster)
    return added


def _warn_of_known_ids(ledger: Ledger, table: Table) -> None:
    with contextlib.suppress(InputError):
        first = list(filter(None, table.take(np.arange(min(len(table), 20))).text("id")))
        if ledger.read(lambda: ledger.find_all(first)):
            table.note(
                "The column 'id' holds ids of this bandit's cases, but was not named, so every row "
                "is a new case. To give those cases their outcomes, use --id id (id= in Python).",
                warn=True,
            )


def _with_exported(columns: Columns, table: Table, roster: Roster) -> Columns:
    """A bandit's own history reads back with no column named."""
    has_people = table.has("person") and "person" in roster.spec.policy.supports
    return columns._replace(
        id=columns.id or "id",
        at=columns.at or "at",
        segment=columns.segment or "segment",
        status=columns.status or "status",
        case_type=columns.case_type or ("case_type" if roster.spec.case_types else None),
        person=columns.person or ("person" if has_people else None),
        left=columns.left or ("left" if table.has("left") else None),
        outcome_at=columns.outcome_at or ("outcome_at" if table.has("outcome_at") else None),
    )


def _with_times(columns: Columns, table: Table, roster: Roster) -> Columns:
    """Without the times that the table has, every pending case would look alike."""
    if columns.outcome_at is None and "outcome_at" in (roster.spec.features or ()):
        return columns
    at = columns.at or ("at" if table.has("at") else None)
    if at is None and columns.id is None:
        return columns
    return columns._replace(at=at, outcome_at=columns.outcome_at or "outcome_at")


def _former_arms(table: Table, column: str, roster: Roster) -> list[BanditEvent]:
    """The arms of a history that the bandit does not have come in as retired."""
    names = zip(
        exact_names(table, column, "an arm"), matches(table, column, roster.names), strict=True
    )
    spelt = set(map(str, roster.names))
    unknown = dict.fromkeys(
        name for name, at in names if name is not None and at < 0 and str(name) not in spelt
    )
    events: list[BanditEvent] = []
    for position, name in enumerate(unknown, len(roster.arms)):
        events += roster.adding(Arm(name))._replace(position=position), ArmRetired(position)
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
) -> list[BanditEvent]:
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
    used = {arm for arm, _ in +View(ledger).tallied()[1].counts} if shown else set()
    return [
        ArmChanged(arm, dataclasses.replace(roster.arms[arm], experience=start))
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
    outcomes = table.outcomes(columns.outcome, success=success)
    policy, blank, low, high = roster.spec.policy, np.isnan(outcomes), roster.lowest, roster.highest
    table.require(
        columns.outcome,
        blank | ((low <= outcomes) & (outcomes <= high)),
        f"{type(policy).__name__} takes outcomes from {low:g} to {high:g}"
        + ("; for others, set its family" if hasattr(policy, "family") else ""),
    )
    if columns.status is None:
        statuses = np.where(blank, "pending", "final").tolist()
    else:
        statuses = [
            STATUSES[at] for at in positions_in(table, columns.status, STATUSES, "statuses")
        ]
        table.require(
            columns.status,
            blank == np.isin(statuses, [PENDING.status, CANCELLED.status]),
            "a pending or cancelled case has a blank outcome, and no other case has",
        )
    left = np.zeros(len(table))
    if columns.left is not None:
        left = np.nan_to_num(table.outcomes(columns.left))
        rule = "it must be yes or no, and only a case with an outcome can say that someone left"
        table.require(columns.left, (left == 0) | ((left == 1) & ~blank), rule)
    times = np.full(len(table), np.nan)
    if columns.outcome_at is not None:
        times = np.where(blank, np.nan, times_or_blanks(table, columns.outcome_at))
    values, ats = (np.where(np.isnan(it), None, it).tolist() for it in (outcomes, times))  # type: ignore[call-overload]
    return list(
        map(Standing, statuses, values, (left == 1).tolist(), ats, (~np.isnan(times)).tolist())
    )
