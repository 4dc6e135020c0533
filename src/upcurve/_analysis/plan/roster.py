"""Who may get the next cases: those in the log, less leavers, and new hires."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._analysis.fit.guardrail import Guardrail
from upcurve._arrays import Floats, Integers
from upcurve._errors import InputError, option
from upcurve._limits import MAX_FITTED_ARMS, MAX_HORIZON
from upcurve._tables import Names, Source, Table, read_table
from upcurve._tables.cells import header_key, listed, name_key, shown
from upcurve._tables.words import word_key

_NAME_COLUMNS = ("name", "arm")
_COLUMNS = {
    "available": ("available",),
    "least": ("least", "least cases", "min", "min cases", "minimum"),
    "most": ("most", "most cases", "max", "max cases", "maximum"),
    "experience": ("experience", "prior experience"),
}
_UNLIKELY_ABSENCE = 7  # Cases missed at the arm's own pace; chance gives one such gap in 1,000.


@dataclass
class Roster:
    """The arrays run over the log's arms, and then the new hires."""

    names: list[str | int]
    absence: list[str]
    """Why an arm gets no case; empty if it may get some."""
    least: Floats
    most: Floats
    new_experience: Floats
    """For each new hire."""
    cautions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def eligible(self) -> Integers:
        return np.flatnonzero([not reason for reason in self.absence])

    @cached_property
    def _index(self) -> Names:
        return Names(np.arange(len(self.names)), self.names)

    def position(self, name: object, given_as: str) -> int:
        if (found := self._index.find(name)) is None:
            where = "the log or the roster" if len(self.new_experience) else "the log"
            raise InputError(
                f"{name!r}, given as {given_as}, is not in {where}. "
                f"Its arms are {listed(self.names, 20)}."
            )
        return found

    def leave_out(self, arms: Iterable[int], reason: str) -> None:
        for arm in arms:
            self.absence[arm] = self.absence[arm] or reason


def make_roster(
    log: CaseLog, source: Source | None, eligible: object, exclude: object, wanted: Iterable[object]
) -> Roster:
    """`wanted` names arms that the user expects to take cases, and so are no leavers."""
    arms = len(log.names)
    roster = Roster(
        list(log.names), [""] * arms, np.zeros(arms), np.full(arms, np.inf), np.empty(0)
    )
    quiet, gone = _absent(log)
    if source is not None:
        _read(roster, log, source, gone)
    if exclude is not None:
        roster.leave_out([roster.position(n, "excluded") for n in _as_names(exclude)], "excluded")
    if eligible is not None:
        named = {roster.position(name, "eligible") for name in _as_names(eligible)}
        roster.leave_out(set(range(len(roster.names))) - named, "not eligible")
    if source is None and eligible is None:
        unexplained = np.isin(np.arange(arms), roster.eligible)
        unexplained[[roster.position(name, "an arm with a floor") for name in wanted]] = False
        _leave_out_leavers(roster, quiet & unexplained, gone & unexplained)
    if not len(roster.eligible):
        raise InputError("No arm is eligible; name at least one, or leave eligible out for all.")
    return roster


def hold_to_floors(roster: Roster, guardrail: Guardrail, floors: Floats) -> None:
    """`floors` are cases, by arm."""
    rule, known = guardrail.rule, len(guardrail.arms)
    is_past = np.zeros(len(roster.names), bool)
    is_past[:known] = guardrail.is_past
    is_past &= np.isin(np.arange(len(is_past)), roster.eligible)
    what = f"{rule.column!r} is probably {'over' if rule.is_upper else 'under'} {rule.text} for"
    if is_past.sum() == len(roster.eligible):
        roster.cautions.append(f"{what} every arm, so this plan does not meet the guardrail.")
    elif is_past.any():
        roster.most[is_past] = np.minimum(np.maximum(floors, roster.least), roster.most)[is_past]
        roster.cautions.append(f"{what} {_some(roster, is_past)}: no cases beyond the floor.")


def _as_names(names: object) -> list[object]:
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def _absent(log: CaseLog) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The arms with no recent case, and those of them whose absence is too long for chance."""
    arms = len(log.names)
    if log.recent is None:
        return np.zeros(arms, dtype=bool), np.zeros(arms, dtype=bool)
    quiet = np.bincount(log.arm[log.recent], minlength=arms) == 0
    places = np.arange(len(log.arm))
    first, last = np.full(arms, len(places)), np.zeros(arms, dtype=np.int64)
    np.minimum.at(first, log.arm, places)
    np.maximum.at(last, log.arm, places)
    # Were its cases spread at random since its first, all the others would rarely come so early.
    share_of_span = (last - first + 1) / (len(places) - first)
    surprise = -(log.cases_by_arm() - 1) * np.log(share_of_span)
    # An order that counts each arm's own cases ends early for whoever has had few.
    by_time = log.time is not None or not log.roles.order
    # A few cases show no pace, but one who has missed half the log is gone at any pace.
    is_long = (surprise > _UNLIKELY_ABSENCE) | (last < len(places) / 2)
    return quiet, quiet & is_long & by_time


def _leave_out_leavers(roster: Roster, quiet: NDArray[np.bool_], gone: NDArray[np.bool_]) -> None:
    if gone.sum() == len(roster.eligible):
        gone = np.zeros_like(gone)
    if gone.any():
        roster.leave_out(np.flatnonzero(gone), "left")
        roster.cautions.append(
            f"Left out as having gone: {_some(roster, gone)}, with no case in the last tenth of "
            f"the log. To bring someone back, name all who remain with {option('eligible')}."
        )
    if (quiet & ~gone).any():
        roster.cautions.append(
            f"No case in the last tenth of the log went to {_some(roster, quiet & ~gone)}, which "
            f"may be chance. Leave out any who have gone with {option('exclude')}."
        )


def _some(roster: Roster, which: NDArray[np.bool_]) -> str:
    return listed([roster.names[arm] for arm in np.flatnonzero(which)], 20)


def _read(roster: Roster, log: CaseLog, source: Source, gone: NDArray[np.bool_]) -> None:
    headings = [*filter(None, [log.roles.arm]), *_NAME_COLUMNS]
    table = read_table(source, columns=[*headings, *(h for hs in _COLUMNS.values() for h in hs)])
    who = next(filter(table.has, headings), None) or table.expect(
        headings[0], "A roster needs a column of names, headed as in the log or 'name'."
    )
    table = table.drop_blank(who)
    found = table.names(who)
    once = np.isin(np.arange(len(table)), np.unique(found.codes, return_index=True)[1])
    table.require(who, once, "a roster has one row for each name, and this one is listed earlier")
    columns = {part: next(filter(table.has, hs), None) for part, hs in _COLUMNS.items()}
    least, most, experience = (_cases(table, columns[p]) for p in ("least", "most", "experience"))
    if columns["least"] is not None:
        table.require(columns["least"], ~(least > most), "that is more than the row's most")
    away = most == 0
    if (available := columns["available"]) is not None:
        answers = np.array([word_key(text or "") for text in table.text(available)])
        table.require(available, np.isin(answers, ["0", "1"]), "expected yes or no")
        away |= answers == "0"

    known = {name_key(name): arm for arm, name in enumerate(log.names)}
    new = [name for name in found.labels if name_key(name) not in known]
    if len(new) > MAX_FITTED_ARMS:
        raise InputError(
            f"{table.label} has {len(new):,} names that are not in the log; "
            f"the limit is {MAX_FITTED_ARMS:,} new hires."
        )
    roster.names += new
    roster.absence += [""] * len(new)
    known |= {name_key(name): len(log.names) + number for number, name in enumerate(new)}
    arm = np.array([known[name_key(name)] for name in found.labels])
    roster.least, roster.most = np.zeros(len(roster.names)), np.full(len(roster.names), np.inf)
    roster.least[arm], roster.most[arm] = (
        np.nan_to_num(least),
        np.where(np.isnan(most), np.inf, most),
    )
    is_new = arm >= len(log.names)
    roster.new_experience = np.nan_to_num(experience[is_new])
    roster.leave_out(arm[away], "not available")
    missing = ~np.isin(np.arange(len(log.names)), arm)
    roster.leave_out(np.flatnonzero(missing), "not on the roster")

    roster.notes.append(f"The roster is {table.label}.")
    used = {header_key(column) for column in (who, *columns.values())}
    if unused := [column for column in table.columns if header_key(column) not in used]:
        roster.cautions.append(
            f"{table.label}: the column {listed(unused)} was not used. A roster's columns are "
            f"{listed([who, *_COLUMNS])}."
        )
    if not np.isnan(experience[~is_new]).all():
        roster.notes.append("Its experience is used for new hires; the log gives the others'.")
    if new and (missing & ~gone).any():
        roster.cautions.append(
            f"Taken for new hires: {listed(new)}. In the log but not on the roster, and so left "
            f"out: {_some(roster, missing & ~gone)}. If some are the same, spell them the same."
        )
    elif lookalikes := Names(arm, roster.names).lookalikes():
        roster.cautions += [
            f"{shown(names[-1])} was taken for a new hire, but looks like {shown(names[0])} of the "
            "log. If they are the same, spell them the same."
            for names in lookalikes
            if names[-1] in new
        ]


def _cases(table: Table, column: str | None) -> Floats:
    if column is None:
        return np.full(len(table), np.nan)
    values = table.numbers(column, blank=True)
    whole = (values >= 0) & (values <= MAX_HORIZON) & (values == values.round())
    table.require(column, np.isnan(values) | whole, "expected a whole number of cases, or a blank")
    return values
