"""Foresight, the default policy: the model's curves and regression, and an `index` over them."""

from upcurve.policies._foresight.policy import Foresight

__all__ = ["Foresight"]
