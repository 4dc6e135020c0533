"""A table read as a log of cases: who had each one, in what order, and how it went."""

import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from upcurve._arrays import Floats, Integers
from upcurve._errors import InputError
from upcurve._limits import (
    MAX_ADJUSTED_CATEGORIES,
    MAX_ADJUSTED_COLUMNS,
    MAX_FITTED_ARMS,
    MAX_HORIZON,
    MAX_MAGNITUDE,
)
from upcurve._model.families import BERNOULLI, FAMILIES, GAUSSIAN, Family, guess_family
from upcurve._model.sampled.case_mix import Covariate
from upcurve._tables import Names, Table
from upcurve._tables.cells import as_list, header_key, listed, name_key, shown

PriorExperience = str | Mapping[str, float] | Mapping[int, float] | None

_ROWS_CHECKED_FOR_ORDER = 2000
_MOST_STEPS_BACK = 0.25  # A date of closing follows the order of the cases only roughly.


@dataclass(frozen=True)
class Roles:
    """Which column plays which part."""

    arm: str
    outcome: str
    order: str | None
    experience: str | None
    prior_experience: PriorExperience
    adjust_for: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.experience is not None and self.prior_experience is not None:
            raise InputError(
                "Give experience or prior experience, not both: "
                f"the column {self.experience!r} already counts each arm's earlier cases."
            )
        if len(self.adjust_for) > MAX_ADJUSTED_COLUMNS:
            raise InputError(
                f"Cannot adjust for {len(self.adjust_for):,} columns; "
                f"the limit is {MAX_ADJUSTED_COLUMNS}."
            )
        taken: dict[str, str] = {}
        parts = [("the arm", self.arm), ("the outcome", self.outcome)]
        parts += [("the experience", self.experience)] if self.experience is not None else []
        for part, column in [*parts, *(("adjusted for", name) for name in self.adjust_for)]:
            key = header_key(column)
            if key in taken:
                raise InputError(
                    f"The column {column!r} is already {taken[key]}; it cannot also be {part}."
                )
            taken[key] = part

    @property
    def columns(self) -> list[str | None]:
        prior = self.prior_experience if isinstance(self.prior_experience, str) else None
        return [self.arm, self.outcome, self.order, self.experience, prior, *self.adjust_for]


@dataclass(frozen=True)
class CaseLog:
    """The arrays hold one entry a case, oldest first."""

    label: str
    roles: Roles
    family: Family
    lower_is_better: bool
    names: list[str | int]
    rows: Integers
    """Row numbers in the user's table."""
    arm: Integers
    experience: Floats
    outcome: Floats
    """NaN while pending."""
    adjust_for: list[Covariate]
    recent: NDArray[np.bool_] | None
    """The log's last tenth; None if the rows are grouped by arm and so do not show it."""
    notes: list[str]
    unsorted_dates: str | None
    """Without an order column: a column of dates, if the rows follow none."""
    successes: list[str]
    """The values that the user named as counting 1."""

    def cases_by_arm(self) -> Integers:
        return np.bincount(self.arm, minlength=len(self.names))

    def experience_now(self) -> Floats:
        """Each arm's experience at its next case."""
        last = np.zeros(len(self.names))
        np.maximum.at(last, self.arm, self.experience)
        return last + 1

    def position(self, name: object, given_as: str) -> int:
        return _position(self.names, name, given_as)


def read_log(
    table: Table, roles: Roles, success: object, family: str | None, lower_is_better: bool
) -> CaseLog:
    table = table.drop_blank(roles.arm)
    found = table.names(roles.arm)
    names, arm = _sorted(found)
    if len(names) > MAX_FITTED_ARMS:
        raise InputError(
            f"{table.label}: the column {roles.arm!r} holds {len(names):,} different names, and "
            f"the limit is {MAX_FITTED_ARMS:,} arms. Is it the column of who had each case?"
        )
    _note_lookalikes(table, roles.arm, found)
    outcome = table.outcomes(roles.outcome, success=success)
    chosen = _family(table, roles.outcome, outcome, family)
    columns = [_covariate(table, name) for name in roles.adjust_for]
    stated = None if roles.experience is None else _experience(table, roles.experience, False)

    if roles.order is None:
        order = np.arange(len(table))
        time = order.astype(np.float64)
    else:
        time = table.order(roles.order)
        contents = [outcome, *(column.values for column in columns), arm]
        order = _by_time(time, contents if stated is None else [*contents, stated], stated)
    if stated is None:
        experience = _earlier_cases(arm[order])
        experience += _prior_experience(table, roles.prior_experience, names, arm)[arm[order]]
    else:
        experience = stated[order]
    arm, time = arm[order], time[order]
    grouped = roles.order is None and 1 < len(names) == 1 + np.count_nonzero(np.diff(arm))
    return CaseLog(
        table.label,
        roles,
        chosen,
        lower_is_better,
        names,
        table.rows[order],
        arm,
        experience,
        outcome[order],
        [Covariate(column.name, column.values[order], column.labels) for column in columns],
        recent=None if grouped else time >= time[len(time) * 9 // 10],
        notes=table.notes,
        unsorted_dates=_unsorted_dates(table, arm) if roles.order is None else None,
        successes=[] if success is None else list(map(str, as_list(success))),
    )


def _unsorted_dates(table: Table, arm: Integers) -> str | None:
    sample = np.arange(0, len(table), -(-len(table) // _ROWS_CHECKED_FOR_ORDER))
    sample = sample[np.argsort(arm[sample], kind="stable")]
    same_arm = np.diff(arm[sample]) == 0
    unsorted = None
    for name, times in table.take(sample).possible_dates():
        steps = np.diff(times)[same_arm]
        back, forward = (steps < 0).sum(), (steps > 0).sum()
        if back > _MOST_STEPS_BACK * (back + forward):
            unsorted = unsorted or name
        elif forward:
            return None
    return unsorted


def _sorted(found: Names) -> tuple[list[str | int], Integers]:
    """The labels in natural order (2 before 10), so that the order of the rows plays no part."""

    def key(code: int) -> list[tuple[int, str]]:
        parts = re.split(r"([0-9]+)", name_key(found.labels[code]))
        return [(len(part) if index % 2 else 0, part) for index, part in enumerate(parts)]

    order = sorted(range(len(found.labels)), key=key)
    recode = np.append(np.argsort(order), -1).astype(np.int64)
    return [found.labels[code] for code in order], recode[found.codes]


def _note_lookalikes(table: Table, column: str, names: Names) -> None:
    if sets := [" and ".join(map(shown, labels[:5])) for labels in names.lookalikes()]:
        more = f"; and {len(sets) - 8:,} more" if len(sets) > 8 else ""
        table.note(
            f"Column {column!r}: these look alike but were kept apart: {'; '.join(sets[:8])}"
            f"{more}. If they are the same, spell them the same.",
            warn=True,
        )


def _position(names: Sequence[str | int], name: object, given_as: str) -> int:
    keys = [name_key(known) for known in names]
    if name_key(name) not in keys:
        raise InputError(
            f"{name!r}, given as {given_as}, is not in the log. Its arms are {listed(names, 20)}."
        )
    return keys.index(name_key(name))


def _family(table: Table, column: str, outcome: Floats, name: str | None) -> Family:
    pending = np.isnan(outcome)
    if pending.all():
        raise InputError(f"{table.label}: the column {column!r} has no outcome yet, only blanks.")
    table.require(
        column, pending | (np.abs(outcome) <= MAX_MAGNITUDE), f"the limit is ±{MAX_MAGNITUDE:g}"
    )
    if name is None:
        return guess_family(outcome[~pending])
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"There is no family {name!r}. Choose from {listed(FAMILIES)}.")
    family = FAMILIES[name]
    if family is BERNOULLI:
        table.require(column, pending | np.isin(outcome, (0, 1)), "a bernoulli outcome is 0 or 1")
    elif family is not GAUSSIAN:
        table.require(column, pending | (outcome >= 0), f"{name} outcomes are never negative")
    return family


def _covariate(table: Table, name: str) -> Covariate:
    found = table.covariate(name)
    if not isinstance(found, Names):
        table.require(name, ~(np.abs(found) > MAX_MAGNITUDE), f"the limit is ±{MAX_MAGNITUDE:g}")
        return Covariate(name, found)
    if len(found.labels) > MAX_ADJUSTED_CATEGORIES:
        raise InputError(
            f"{table.label}: cannot adjust for {name!r}, which has {len(found.labels):,} "
            f"categories; the limit is {MAX_ADJUSTED_CATEGORIES}. Group them into fewer."
        )
    _note_lookalikes(table, name, found)
    labels, codes = _sorted(found)
    return Covariate(name, codes, labels)


def _experience(table: Table, column: str, blank: bool) -> Floats:
    values = table.numbers(column, blank=blank)
    table.require(
        column,
        ~((values < 0) | (values > MAX_HORIZON)),
        f"experience is a number of earlier cases, from 0 to {MAX_HORIZON:,}",
    )
    return values


def _by_time(
    time: Floats, contents: list[Floats | Integers], experience: Floats | None
) -> Integers:
    """Sort by time. Ties get a fixed shuffle of their contents, whatever order the file has."""
    order = np.lexsort([*contents, time])[np.random.default_rng(0).permutation(len(time))]
    keys = [time] if experience is None else [experience, time]
    return order[np.lexsort([key[order] for key in keys])]


def _earlier_cases(arm: Integers) -> Floats:
    order = np.argsort(arm, kind="stable")
    earlier = np.empty(len(arm))
    earlier[order] = np.arange(len(arm)) - np.searchsorted(arm[order], arm[order])
    return earlier


def _prior_experience(
    table: Table, given: PriorExperience, names: list[str | int], arm: Integers
) -> Floats:
    prior = np.zeros(len(names))
    if isinstance(given, str):
        values = _experience(table, given, blank=True)
        filled = np.flatnonzero(~np.isnan(values))
        stating, first = np.unique(arm[filled], return_index=True)
        prior[stating] = values[filled[first]]
        table.require(
            given,
            np.isnan(values) | (values == prior[arm]),
            "prior experience is one number for each arm, and an earlier row gives another. "
            "For a running count, use --experience (experience= in Python)",
        )
    elif isinstance(given, Mapping):
        for name, value in given.items():
            if not isinstance(value, numbers.Real) or not 0 <= float(value) <= MAX_HORIZON:
                raise InputError(
                    f"The prior experience of {name!r} is {value!r}; "
                    f"it must be a number of cases from 0 to {MAX_HORIZON:,}."
                )
            prior[_position(names, name, "an arm with prior experience")] = value
    elif given is not None:
        raise InputError(
            f"prior_experience is {given!r}; give a column's name or a mapping from arm to cases."
        )
    return prior
