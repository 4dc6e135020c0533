"""What LinUCB and HRUCB share.

Their states have a model for contexts with a row for each arm, and one for named features. One of
the two is None. Numba drops a branch on an argument that is None, so each gets code of its own.
"""

from collections.abc import Sequence
from typing import Any

from upcurve._arrays import Booleans, Floats
from upcurve._warnings import warn
from upcurve.policies._base import Policy


class LinearPolicy(Policy, abstract=True):
    def _features(self, context: Any, names: Sequence[str | int], eligible: Booleans) -> Floats:
        matrix = super()._features(context, names, eligible)
        # Two rows clear nearly every context.
        if eligible[0] and eligible[-1] and matrix[0].tobytes() != matrix[-1].tobytes():
            return matrix
        rows = matrix[eligible]
        if len(rows) > 1 and rows[0].tobytes() * len(rows) == rows.tobytes():
            warn(
                f"every arm has the same row in this context, so {type(self).__name__} cannot "
                "tell the arms apart; for facts about the case, make the bandit with features="
            )
        return matrix


def has_outcomes(state: Any) -> bool:
    return bool(state.model.gram[0, 0] if state.named is None else state.named.gram[:, 0].any())
