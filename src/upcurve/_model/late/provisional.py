"""What provisional values are worth, learned from the final outcomes that replace them."""

import numpy as np

from upcurve._arrays import Booleans, Floats

# Provisional values are trusted at first, as if each kind had been right this many times.
_TRUSTED = 2.0


def chances_of_a_one(early: Floats, finals: Floats, accuracy: float | None) -> Floats:
    """The chance of a provisional 1 if the outcome is 0, and if it is 1.

    Each is conditional on the outcome, so it does not matter which kind is reported sooner.
    """
    if accuracy is not None:
        return np.array([1 - accuracy, accuracy])
    is_pair = (early * (1 - early) == 0) & ~np.isnan(finals)
    early, kinds = early[is_pair], np.array([1 - finals[is_pair], finals[is_pair]])
    return np.asarray((kinds @ early + [0, _TRUSTED]) / (kinds.sum(axis=1) + _TRUSTED))


def is_placeholder(early: Floats, is_replaced: Booleans) -> bool:
    """Whether every case gets the same value, and outcomes have shown that it is no estimate."""
    given = early[~np.isnan(early)]
    return bool(is_replaced.any() and (given == given[0]).all())
