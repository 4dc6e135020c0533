"""A lasting change in one arm, mostly for the worse: a slump, rust after a break, or wear-out.

An arm has at most one. It starts where one of its cells does, and is a step or a ramp.

Customers may also tire of all arms alike. That is a term of its own, which is sampled with the
calendar's: otherwise one calendar trend would be far likelier a priori than a setback in every arm.
"""

from typing import TYPE_CHECKING

import numpy as np

from upcurve._arrays import Floats
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.regression import still_to_learn

if TYPE_CHECKING:
    from upcurve._model.sampled.cells import Cells

# Before this much of an arm's record there is no level to fall back from.
_EARLIEST_SHARE, _EARLIEST_CASES = 0.2, 3
# A ramp's length, as a share of the way to the arm's last case. Tiring levels off before that.
_LENGTHS, _WEAR_OUT_LENGTHS = (0, 1), (0, 0.3, 1)


class Setbacks:
    """The arrays are arms × candidates. The first candidate is no change."""

    def __init__(self, cases: Cases, cells: "Cells", direction: float) -> None:
        count, gain = cells.cases, cases.family.typical_gain
        last = np.zeros(cases.arms)
        np.maximum.at(last, cases.arm, cases.experience)
        onset, never = cells.first - 1, np.full((cases.arms, 1), np.inf)
        shares = _WEAR_OUT_LENGTHS if cases.repeats else _LENGTHS
        self.onset = np.hstack([never, *[onset] * len(shares)])
        ramps = [(share * (last[:, None] - onset)).clip(1) for share in shares]
        self.length = np.hstack([np.ones_like(never), *ramps])
        self.columns = share_of_setback(
            self.onset[:, :, None], self.length[:, :, None], cells.experience[:, None, :]
        )
        """Arms × candidates × cells."""

        before = np.einsum("ajk,ak->aj", cells.experience[:, None] < cells.first[..., None], count)
        # Customers can tire from their second exposure on, and most often do.
        earliest = _EARLIEST_SHARE * (not cases.repeats) * count.sum(axis=1, keepdims=True)
        allowed = np.tile((count > 0) & (before >= earliest.clip(_EARLIEST_CASES)), len(shares))
        chance = FIT_PRIORS.wear_out_chance if cases.repeats else FIT_PRIORS.setback_chance
        odds = allowed / (self.onset[:, 1:].clip(0) + 1) ** (2 * cases.repeats)
        prior = chance * odds / odds.sum(axis=1, keepdims=True).clip(1e-300)
        breaks = cells.after_break & (before >= _EARLIEST_CASES)
        prior[:, : count.shape[1]] += (
            FIT_PRIORS.break_chance * breaks / breaks.sum(axis=1, keepdims=True).clip(1)
        )
        with np.errstate(divide="ignore"):
            self.log_prior = np.log(np.hstack([1 - prior.sum(axis=1, keepdims=True), prior]))
        mean, sd = FIT_PRIORS.wear_out_size if cases.repeats else FIT_PRIORS.setback_size
        self.mean, self.sd = -direction * gain * mean, gain * sd


def share_of_setback(onset: Floats, length: Floats, experience: Floats) -> Floats:
    return np.asarray(((experience - onset) / length).clip(0, 1))


def shared_wear(cases: Cases, experience: Floats) -> Floats:
    """Experience × paces: how far customers have tired. There are no paces without customers."""
    if not cases.repeats:
        return np.zeros((len(experience), 0))
    return 1 - still_to_learn(experience, float(cases.experience.max()))


def shared_wear_priors(cases: Cases) -> tuple[Floats, Floats]:
    """The settings' probabilities, and the columns' standard deviations under each.

    In the first, nobody tires. In each of the others they do at one pace, by a half-normal amount.
    """
    paces, chance = (
        len(FIT_PRIORS.paces) * cases.repeats,
        FIT_PRIORS.wear_out_chance * cases.repeats,
    )
    size = cases.family.typical_gain * np.hypot(*FIT_PRIORS.wear_out_size)
    # Doubled, because the half of the normal that is for the better is cut off.
    chances = np.append(1 - chance, np.full(paces, 2 * chance / max(paces, 1)))
    return chances, size * np.eye(paces + 1, paces, -1)
