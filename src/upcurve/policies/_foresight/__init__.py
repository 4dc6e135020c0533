"""Foresight, the default policy: an `index` over the online model, and a `schedule` for both."""

from upcurve.policies._foresight.policy import Foresight

__all__ = ["Foresight"]
