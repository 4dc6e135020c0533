"""How far provisional 0s and 1s can be trusted, learned from the outcomes that replace them."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.decorators import kernel
from upcurve._model.online.records import Heard, Record, Records
from upcurve._model.priors import TUNING


class Withdrawn(Record):
    """The provisional value that was last taken back, while it `awaits_final`."""

    awaits_final: bool
    arm: int
    pull: int
    value: int


class ProvisionalAccuracy(NamedTuple):
    pairs: Floats
    """Counts by final outcome, then by provisional value."""
    withdrawn: Records
    accuracy: Floats
    """The one value in use: the chance that a provisional value equals the final outcome."""


def new_accuracy(accuracy: float) -> ProvisionalAccuracy:
    return ProvisionalAccuracy(np.zeros((2, 2)), Withdrawn.zeros(1), np.array([accuracy], float))


@kernel(inner=True)
def count_pair(
    record: ProvisionalAccuracy, case: Heard, outcome: float, provisional: bool, weight: float
) -> None:
    """A final outcome comes straight after the value that it replaces is taken back."""
    last: Withdrawn = record.withdrawn[0]
    if not provisional and last.awaits_final and last.arm == case.arm and last.pull == case.pull:
        record.pairs[0, last.value] += 1 - outcome
        record.pairs[1, last.value] += outcome
    last.awaits_final = provisional and weight < 0 and is_zero_or_one(outcome)
    if last.awaits_final:
        last.arm, last.pull, last.value = case.arm, case.pull, int(outcome)


@kernel(inner=True)
def is_zero_or_one(value: float) -> bool:
    """Any other value is a probability, which already says how sure it is."""
    return value * (1 - value) == 0


@kernel(inner=True)
def provisional_worth(record: ProvisionalAccuracy) -> float:
    """How many final outcomes one provisional 0 or 1 is worth."""
    return float((2 * record.accuracy[0] - 1) ** 2)


@kernel(inner=True)
def revise_accuracy(record: ProvisionalAccuracy) -> None:
    """Believe only as much noise as both outcomes show.

    "No click yet" is always wrong when it is replaced, and must still count as a 0 until then.
    """
    accuracy = 0.5
    for final in range(2):
        right = record.pairs[final, final] + TUNING.trusted_provisionals
        accuracy = max(accuracy, right / (right + record.pairs[final, 1 - final]))
    record.accuracy[0] = accuracy
