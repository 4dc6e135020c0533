"""A lasting change in one arm, mostly for the worse: a slump, rust after a break, or wear-out.

An arm has at most one. It starts where one of its cells does, and is a step or a ramp up to the
arm's last case.
"""

import numpy as np

from upcurve._arrays import Floats
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.cells import Cells

# Before this much of an arm's record there is no level to fall back from.
_EARLIEST_SHARE, _EARLIEST_CASES = 0.2, 3


class Setbacks:
    """The arrays are arms × candidates. The first candidate is no change."""

    def __init__(self, cases: Cases, cells: Cells, direction: float) -> None:
        count, gain = cells.cases, cases.family.typical_gain
        last = np.zeros(cases.arms)
        np.maximum.at(last, cases.arm, cases.experience)
        onset, never = cells.first - 1, np.full((cases.arms, 1), np.inf)
        self.onset = np.hstack([never, onset, onset])
        ramp = (last[:, None] - onset).clip(1)
        self.length = np.hstack([np.ones_like(never), np.ones_like(onset), ramp])
        self.columns = share_of_setback(
            self.onset[:, :, None], self.length[:, :, None], cells.experience[:, None, :]
        )
        """Arms × candidates × cells."""

        before = np.einsum("ajk,ak->aj", cells.experience[:, None] < cells.first[..., None], count)
        earliest = np.maximum(_EARLIEST_SHARE * count.sum(axis=1), _EARLIEST_CASES)
        allowed = np.tile((count > 0) & (before >= earliest[:, None]), 2)
        chance = FIT_PRIORS.wear_out_chance if cases.repeats else FIT_PRIORS.setback_chance
        prior = chance * allowed / allowed.sum(axis=1, keepdims=True).clip(1)
        breaks = cells.after_break & (before >= _EARLIEST_CASES)
        prior[:, : count.shape[1]] += (
            FIT_PRIORS.break_chance * breaks / breaks.sum(axis=1, keepdims=True).clip(1)
        )
        with np.errstate(divide="ignore"):
            self.log_prior = np.log(np.hstack([1 - prior.sum(axis=1, keepdims=True), prior]))
        self.mean = -direction * gain * FIT_PRIORS.setback_size[0]
        self.sd = gain * FIT_PRIORS.setback_size[1]


def share_of_setback(onset: Floats, length: Floats, experience: Floats) -> Floats:
    return np.asarray(((experience - onset) / length).clip(0, 1))
