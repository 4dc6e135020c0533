"""The effects of labels as compiled code uses them between fits: a hash table that takes new ones.

Each effect has a normal posterior of its own. `keys` has a case's key in each table.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import kernel, routine
from upcurve._compile.records import Record, Records
from upcurve._compile.separate_compilation import link, separate
from upcurve._limits import MAX_ARMS
from upcurve._model.label_effects import LabelEffects

_ALL_ARMS = -1


class Slot(Record):
    key: float
    owner: int
    """The regression, the table and the arm in one number; 0 for an empty slot."""
    mean: float
    variance: float


@by_reference
class Slots(NamedTuple):
    slots: Records
    free: Integers
    priors: Floats
    """By regression and table, the variance of a new label's effect on all arms, and on one."""


def owner_of(table: int, arm: int) -> int:
    return table * (MAX_ARMS + 1) + arm + 2


_owner_of = kernel(inner=True)(owner_of)


def slots_of(effects: Sequence[Sequence[LabelEffects]]) -> Slots:
    """From each regression's tables."""
    tables, parts = [table for own in effects for table in own], [Slot.zeros(0)]
    for number, table in enumerate(tables):
        cells = table.keys[table.label], table.arm, table.own
        for keys, arms, posterior in (table.keys, _ALL_ARMS, table.shared), cells:
            parts.append(part := Slot.zeros(len(keys)))
            part["key"], part["owner"] = keys, owner_of(number, arms)  # type: ignore[arg-type]
            part["mean"], part["variance"] = posterior
    known = np.concatenate(parts)
    size = 1 << (2 * len(known) + 256).bit_length() if tables else 0
    priors = np.array([table.variances for table in tables])
    priors = priors.reshape(len(effects), len(effects[0]), 2)
    new = Slots(Slot.zeros(size), np.array([size * 3 // 4 - len(known)]), priors)
    if tables:
        link(fill, new.slots, known)(new.slots, known)
    return new


@kernel(inner=True)
def _place(slots: Records, key: float, owner: int) -> int:
    """Where it is, or else the empty slot in which it belongs."""
    mixed = (int(key) + (int(key) >> 26) + owner * 1_000_003) & 0x7FFFFFFF
    place = (mixed * 2_654_435_761 & 0xFFFFFFFF) * len(slots) >> 32
    while slots[place].owner and (slots[place].key != key or slots[place].owner != owner):
        place = place + 1 & len(slots) - 1
    return place


@separate
def fill(slots: Records, known: Records) -> None:
    for each in range(len(known)):
        new: Slot = known[each]
        slot: Slot = slots[_place(slots, new.key, new.owner)]
        slot.key, slot.owner, slot.mean, slot.variance = new.key, new.owner, new.mean, new.variance


@routine(inner=True)
def label_effect(labels: Slots, part: int, arm: int, keys: Floats) -> tuple[float, float, float]:
    """Its mean, the variance of what all arms share, and that of the arm's own part."""
    tables, mean, shared, own = labels.priors.shape[1], 0.0, 0.0, 0.0
    for table in range(tables):
        for is_own in range(2):
            owner = _owner_of(part * tables + table, arm if is_own else _ALL_ARMS)
            slot: Slot = labels.slots[_place(labels.slots, keys[table], owner)]
            variance = slot.variance if slot.owner else labels.priors[part, table, is_own]
            mean, shared, own = (
                mean + slot.mean,
                shared + variance * (1 - is_own),
                own + variance * is_own,
            )
    return mean, shared, own


@routine(inner=True)
def update_labels(
    labels: Slots, part: int, arm: int, keys: Floats, step: float, shrink: float
) -> None:
    """A label that finds no room waits for the next fit."""
    tables = labels.priors.shape[1]
    for table in range(tables):
        for is_own in range(2):
            owner = _owner_of(part * tables + table, arm if is_own else _ALL_ARMS)
            slot: Slot = labels.slots[_place(labels.slots, keys[table], owner)]
            if not slot.owner and labels.free[0] > 0:
                labels.free[0] -= 1
                slot.key, slot.owner = keys[table], owner
                slot.variance = labels.priors[part, table, is_own]
            slot.mean += slot.variance * step
            slot.variance *= 1 - slot.variance * shrink
