"""The rows of a log that can be weighted, and the refusal of a log that cannot."""

from dataclasses import dataclass, field

import numpy as np

from upcurve._arrays import Floats
from upcurve._descriptions import counted
from upcurve._errors import InputError, option
from upcurve._limits import MAX_MAGNITUDE, MIN_LOGGED_PROBABILITY
from upcurve._tables import Names, Table

ADVICE_ON_FLOORS = (
    "Such a log cannot show what the other arms would have given, and the estimates would be "
    "confidently wrong. Give the bandit a holdout, such as 0.1, or floors, such as "
    "Floors(each=0.05), so that every arm has a chance"
)
_STATUSES = {"pending", "provisional", "final", "expired"}


@dataclass(frozen=True)
class Log:
    """Decisions with a probability and an outcome, oldest first."""

    table: Table
    arms: Names
    outcome_column: str
    outcomes: Floats
    probabilities: Floats
    least_probability: float
    """The least chance that any arm is known to have had."""
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def is_binary(self) -> bool:
        return bool(np.isin(self.outcomes, (0, 1)).all())


def read_log(
    table: Table,
    *,
    arm: str,
    outcome: str,
    probability: str,
    least_probability: str | None,
    order: str | None,
    success: object,
) -> Log:
    for role, column in ("arm", arm), ("outcome", outcome), ("probability", probability):
        table.expect(column, f"Name the {role}'s column with {option(role)}.")
    if least_probability is None and table.has("least_probability"):
        least_probability = "least_probability"
    warnings: list[str] = []
    table = _decided(table.drop_blank(arm), probability, warnings)
    table = _observed(_with_every_arm(table, least_probability), outcome, success, warnings)
    chances = table.numbers(probability)
    least = float(chances.min())
    if least_probability is None:
        _refuse_certain_choices(table, arm, probability, chances)
    else:
        least = float(np.nanmin(_least_chances(table, least_probability), initial=least))
    if order is not None:
        table = table.take(np.argsort(table.order(order), kind="stable"))
    outcomes = table.outcomes(outcome, success=success)
    table.require(outcome, np.abs(outcomes) <= MAX_MAGNITUDE, f"the limit is ±{MAX_MAGNITUDE:g}")
    return Log(
        table, table.names(arm), outcome, outcomes, table.numbers(probability), least, warnings
    )


def _decided(table: Table, probability: str, warnings: list[str]) -> Table:
    chances = table.numbers(probability, blank=True)
    blank = np.isnan(chances)
    table.require(
        probability,
        blank | ((chances > 0) & (chances <= 1)),
        "a probability is above 0 and at most 1: not a logarithm, and 45% is 0.45",
    )
    table.require(
        probability,
        blank | (chances >= MIN_LOGGED_PROBABILITY),
        f"the least probability that can be weighted is {MIN_LOGGED_PROBABILITY:g}",
    )
    if blank.all():
        raise InputError(
            f"{table.label}: the column {probability!r} is blank in every row. Evaluation needs "
            "the chance that each chosen arm had; a Bandit keeps it with log_probabilities=True. "
            "For cases that no bandit chose, use fit (upcurve plan)."
        )
    if blank.any():
        warnings.append(
            f"Skipped {counted(blank.sum(), 'case')} with no probability, as a recorded case has "
            f"(the first is row {table.rows[blank][0]})."
        )
    return table.take(~blank)


def _with_every_arm(table: Table, least_probability: str | None) -> Table:
    """Where a bandit's own choices gave some arm no chance, its holdout is a fair sample."""
    if least_probability is None or not table.has("holdout"):
        return table
    is_held, is_zero = (
        table.outcomes("holdout") == 1,
        table.numbers(least_probability, blank=True) == 0,
    )
    if not (is_held.any() and is_zero.any()):
        return table
    if is_zero[is_held].any():
        raise InputError(
            f"{table.label}: the holdout got the control alone, so it cannot show what the other "
            "arms would have given. Leave out the control, or log with floors."
        )
    table.note(
        f"Used the {counted(is_held.sum(), 'held-out case')} of {len(table):,}, since in the "
        "others some arm had no chance. The logged mean is the holdout's."
    )
    return table.take(is_held)


def _observed(table: Table, outcome: str, success: object, warnings: list[str]) -> Table:
    pending = np.isnan(table.outcomes(outcome, success=success))
    if pending.all():
        raise InputError(
            f"{table.label}: no decision has an outcome in the column {outcome!r} yet."
        )
    if pending.any():
        warnings.append(
            f"Skipped {counted(pending.sum(), 'pending case')} of {len(table):,}. If successes are "
            "reported sooner than failures, every estimate is too high: close old decisions first, "
            "with expire."
        )
    table = table.take(~pending)
    if table.has("status") and set((status := table.names("status")).labels) <= _STATUSES:
        if (code := status.find("provisional")) is not None:
            count = (status.codes == code).sum()
            warnings.append(f"Used {counted(count, 'provisional outcome')}, which may yet change.")
        if (code := status.find("expired")) is not None:
            count = (status.codes == code).sum()
            table.note(f"Used the default outcome of {counted(count, 'expired decision')}.")
    return table


def _least_chances(table: Table, column: str) -> Floats:
    least = table.numbers(column, blank=True)
    table.require(column, ~((least < 0) | (least > 1)), "a probability is from 0 to 1")
    table.require(column, least != 0, f"an eligible arm had no chance. {ADVICE_ON_FLOORS}")
    return least


def _refuse_certain_choices(table: Table, arm: str, probability: str, chances: Floats) -> None:
    """Without each decision's least probability, a certain choice is the sign of a zero."""
    if len(table.names(arm).labels) > 1:
        table.require(probability, chances < 1, f"the other arms had no chance. {ADVICE_ON_FLOORS}")
