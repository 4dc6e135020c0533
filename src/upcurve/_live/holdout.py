"""The cases that get an arm at random, or the control, so that the gain can be measured."""

import numpy as np

from upcurve._arrays import Booleans, Floats
from upcurve._engine.protocol import HOLDOUT_STEPS
from upcurve._engine.stream import key_for
from upcurve._live.ledger.events import SegmentName
from upcurve._live.roster import Roster

_KEYS = 2**32


def holdout_of(roster: Roster, name: SegmentName, serial: int) -> int:
    """The share that is held out, in `HOLDOUT_STEPS`: positive if this case is, else negative.

    A segment's lot never changes, so it stays held out for as long as the share is not lowered.
    """
    steps = min(max(round((roster.spec.holdout or 0) * HOLDOUT_STEPS), 1), HOLDOUT_STEPS - 1)
    lot = key_for(roster.spec.seed, "holdout", serial if name is None else (name,))
    return steps if lot % HOLDOUT_STEPS < steps else -steps


def draw(roster: Roster, eligible: Booleans, key: int, serial: int) -> tuple[int, Floats]:
    """A held-out case's arm, and every arm's chance."""
    chances = _chances(roster, eligible)
    totals = np.cumsum(chances)
    point = (key_for(key, "held out", serial) % _KEYS + 0.5) / _KEYS * totals[-1]
    return int(np.searchsorted(totals, point)), chances


def _chances(roster: Roster, eligible: Booleans) -> Floats:
    """The control's if it is eligible. Otherwise they are as even as floors and caps allow."""
    if roster.control is not None and eligible[roster.control]:
        return np.asarray(np.arange(len(eligible)) == roster.control, float)
    if not (roster.spec.floors or roster.spec.caps):
        return np.asarray(eligible / np.count_nonzero(eligible))
    floors, caps = roster.floors * eligible, roster.caps * eligible
    caps = caps / min(caps.sum(), 1) if caps.any() else eligible.astype(float)
    levels = np.unique(np.append(floors, caps))
    level = np.interp(1, [np.clip(it, floors, caps).sum() for it in levels], levels)
    return np.asarray(np.clip(level, floors, caps))
