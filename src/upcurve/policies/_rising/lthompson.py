"""L-TS: Thompson sampling on the plateau (Tang et al., Algorithm 3)."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from upcurve._arms import Arm
from upcurve._arrays import Floats
from upcurve._descriptions import Positive
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream, beta
from upcurve.estimators import Moments
from upcurve.estimators._fits import MEAN, REWEIGHTED, Fits
from upcurve.policies._base import Feature, Policy, Setting
from upcurve.policies._counts import Counts, new_counts
from upcurve.policies._rising.lucb import fit_outcome, new_fits


class LThompsonState(NamedTuple):
    counts: Counts
    fits: Fits
    sign: float
    prior: float


class LThompson(Policy):
    """Thompson sampling in which a success at experience s counts as 1 / g(s) successes.

    With n outcomes and the moment estimate α of the plateau, held between 0 and 1, it draws from
    Beta(prior + n · α, prior + n · (1 − α)). An arm with no curve is taken to be flat.

    Parameters
    ----------
    prior : float, default 2
        The successes, and the failures, that each arm is credited with at first.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Tang, Li, Scheller-Wolf and Tayur. Multi-Armed Bandits with Endogenous Learning Curves,
    Algorithm 3.
    """

    compiled: ClassVar[bool] = True
    output = "sample"
    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    prior: Positive = 2

    def outcome_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def start(self, setting: Setting) -> LThompsonState:
        fits = new_fits(Moments(), "bernoulli", setting)
        fits.method.codes[fits.method.codes == REWEIGHTED] = MEAN
        return LThompsonState(new_counts(setting), fits, setting.sign, self.prior)

    @staticmethod
    def score(state: LThompsonState, ask: Ask, scores: Floats, stream: Stream) -> None:
        for arm in range(len(scores)):
            seen = state.fits.weight[ask.case_type, arm]
            plateau = min(max(state.fits.plateau[ask.case_type, arm], 0.0), 1.0)
            if seen < math.inf:
                wins = seen * plateau
                plateau = beta(stream.position, state.prior + wins, state.prior + (seen - wins))
            scores[arm] = state.sign * plateau

    learn = staticmethod(fit_outcome)

    def _keeps_history(self, arms: Sequence[Arm]) -> bool:
        return Moments()._keeps_history(arms)

    def _uses_shapes(self, arms: Sequence[Arm]) -> bool:
        return any(arm.curve for arm in arms)
