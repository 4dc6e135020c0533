"""How far provisional 0s and 1s can be trusted, learned from the outcomes that replace them."""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel
from upcurve._engine.protocol import Case

# They are trusted until shown wrong: each final value starts with this many right hints.
_BENEFIT_OF_THE_DOUBT = 2.0


class Record(NamedTuple):
    pairs: Floats
    """Counts by final outcome, then by hint."""
    withdrawn: Integers
    """The arm, the pull and the value of the hint that was last taken back."""
    accuracy: Floats
    """The one value in use: the chance that a hint equals the final outcome."""


def new_record(accuracy: float) -> Record:
    return Record(np.zeros((2, 2)), np.full(3, -1, np.int64), np.array([accuracy], float))


@kernel(inner=True)
def note(record: Record, case: Case, outcome: float, provisional: bool, weight: float) -> None:
    """A final outcome comes straight after the hint that it replaces is taken back."""
    withdrawn = record.withdrawn
    if not provisional and withdrawn[0] == case.arm and withdrawn[1] == case.pull:
        record.pairs[0, withdrawn[2]] += 1 - outcome
        record.pairs[1, withdrawn[2]] += outcome
    withdrawn[0] = -1
    if provisional and weight < 0 and is_verdict(outcome):
        withdrawn[0], withdrawn[1], withdrawn[2] = case.arm, case.pull, int(outcome)


@kernel(inner=True)
def is_verdict(value: float) -> bool:
    """Any other value is a probability, which already says how sure it is."""
    return value * (1 - value) == 0


@kernel(inner=True)
def hint_worth(record: Record) -> float:
    """How many final outcomes one hint is worth."""
    return float((2 * record.accuracy[0] - 1) ** 2)


@kernel(inner=True)
def revise(record: Record) -> None:
    """Believe only as much noise as both outcomes show.

    "No click yet" is always wrong when it is replaced, and must still count as a 0 until then.
    """
    accuracy = 0.5
    for final in range(2):
        right = record.pairs[final, final] + _BENEFIT_OF_THE_DOUBT
        accuracy = max(accuracy, right / (right + record.pairs[final, 1 - final]))
    record.accuracy[0] = accuracy
