"""The policy under evaluation, as what it would have done at each row of the log."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcurve._analysis.evaluate.log import Log
from upcurve._arrays import Floats
from upcurve._descriptions import Share, brief, checked, listing
from upcurve._errors import InputError

_ROUNDED_SHARES = 0.0101  # three shares of 0.33 will do


@dataclass(frozen=True)
class Target:
    description: str
    chances: Floats
    """The target's probability of the arm that each row logged."""
    shares: Floats | None = None
    """Its probability of each arm, where that is the same in every row."""
    choices: NDArray[np.int64] | None = None
    """Its arm in each row, where that is certain."""
    replayed: NDArray[np.bool_] | None = None
    """The rows that it learned from, where it is a policy that was replayed."""


def uniform(log: Log) -> Target:
    count = len(log.arms.labels)
    return _fixed(log, f"equal shares for the log's {count:,} arms", np.full(count, 1 / count))


def one_arm(log: Log, name: object) -> Target:
    code = _code(log, name)
    shares = np.zeros(len(log.arms.labels))
    shares[code] = 1
    return _fixed(log, f"always {brief(log.arms.labels[code])}", shares)


def by_shares(log: Log, given: Mapping[Any, object]) -> Target:
    shares = np.zeros(len(log.arms.labels))
    for name, value in given.items():
        if share := checked(value, Share, f"the target's share for {brief(name)}"):
            shares[_code(log, name)] += share
    if abs(shares.sum() - 1) > _ROUNDED_SHARES:
        raise InputError(f"The target's shares add up to {shares.sum():.6g}; they must make 1.")
    shares /= shares.sum()
    parts = [
        f"{shares[code]:.3g} for {brief(log.arms.labels[code])}" for code in shares.nonzero()[0]
    ]
    return _fixed(log, "shares of " + ", ".join(parts[:8]) + (", ..." if parts[8:] else ""), shares)


def arms_in_column(log: Log, column: str) -> Target:
    names = log.table.names(column)
    in_log = [log.arms.find(label) for label in names.labels]
    choices = np.array([-1 if code is None else code for code in [*in_log, None]])[names.codes]
    log.table.require(
        column,
        choices >= 0,
        f"expected an arm with outcomes in the log: {listing(log.arms.labels)}",
    )
    matches = (choices == log.arms.codes).astype(np.float64)
    return Target(f"the arm in column {column!r}", matches, choices=choices)


def probabilities_in_column(log: Log, column: str) -> Target:
    chances = log.table.numbers(column)
    log.table.require(
        column,
        (chances >= 0) & (chances <= 1),
        "expected the target's probability of the logged arm, from 0 to 1",
    )
    return Target(f"the probabilities in column {column!r}", chances)


def _fixed(log: Log, description: str, shares: Floats) -> Target:
    return Target(description, shares[log.arms.codes], shares=shares)


def _code(log: Log, name: object) -> int:
    code = log.arms.find(name)
    if code is None:
        raise InputError(
            f"The target's arm {brief(name)} has no case with a probability and an outcome in "
            f"{log.table.label}. The arms that do are {listing(log.arms.labels)}."
        )
    return code
