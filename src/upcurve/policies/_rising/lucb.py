"""L-UCB: an upper bound on each arm's plateau (Tang et al., section 4.2)."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, cast

from pydantic import Field

from upcurve._arms import Arm
from upcurve._compile.decorators import kernel
from upcurve._descriptions import Described, Positive, is_ours
from upcurve._engine import families
from upcurve._engine.families import Family
from upcurve._engine.protocol import Ask, Case
from upcurve.estimators import Estimator, MaximumLikelihood
from upcurve.estimators._built_in import BuiltIn, FromShapes
from upcurve.estimators._fits import Fits, note_case, note_outcome
from upcurve.policies._base import Feature, Policy, Setting
from upcurve.policies._counts import Counts, count_outcome, count_use, mean_of, new_counts
from upcurve.policies._index import IndexPolicy
from upcurve.policies._rising.own_estimator import OwnEstimator


class LUCBState(NamedTuple):
    counts: Counts
    fits: Fits
    sign: float
    scale: float
    cw: float
    """0 where it is the estimator's own."""


def new_fits(estimator: BuiltIn, family: Family, setting: Setting) -> Fits:
    return estimator._start(
        setting.arms, family, setting.case_types, setting.capacity, setting.reach, setting.horizon
    )


@kernel
def fit_outcome(state: Any, case: Case, outcome: float, provisional: bool, weight: float) -> None:
    """`Policy.learn` for a state with `counts` and `fits`."""
    count_outcome(state, case, outcome, provisional, weight)
    note_outcome(state.fits, case.case_type, case.arm, case.pull, case.experience, outcome, weight)


class LUCB(IndexPolicy):
    """Chooses the highest estimated plateau + scale · √(2 log t / (n · Cʷ)).

    With `Floors`, this is FL-UCB.

    Parameters
    ----------
    estimator : Estimator or str, optional
        By default maximum likelihood for an arm that has a curve, and the reweighted mean for
        one that has none.
    cw : float, optional
        Fixes Cʷ in place of the estimator's own; 1 suits curves that level off within a few
        cases.
    scale : float, default 1
        The outcomes' range.
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, default "bernoulli"
        The distribution of an outcome.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Tang, Li, Scheller-Wolf and Tayur. Multi-Armed Bandits with Endogenous Learning Curves, section
    4.2.

    Examples
    --------
    Both arms have the same record, but one is known to have most of its learning still to come.

    >>> import upcurve as uc
    >>> arms = [uc.Arm("veteran", uc.curves.Flat()), uc.Arm("novice", uc.curves.Ramp(length=50))]
    >>> bandit = uc.Bandit(arms, uc.policies.LUCB(), seed=1)
    >>> for outcome in [0, 0, 0, 1] * 5:
    ...     _ = bandit.record("veteran", outcome), bandit.record("novice", outcome)
    >>> bandit.decide().arm
    'novice'
    """

    supports: ClassVar[frozenset[Feature]] = frozenset({"bonus", "case_types", "lower_is_better"})

    estimator: Described[Estimator] = cast(Any, MaximumLikelihood())
    cw: Annotated[float, Field(gt=0, le=1)] | None = None
    scale: Positive = 1
    family: Family = "bernoulli"

    def outcome_range(self) -> tuple[float, float]:
        return families.outcome_range(self.family)

    def start(self, setting: Setting) -> LUCBState:
        assert isinstance(self.estimator, BuiltIn)
        fits = new_fits(self.estimator, self.family, setting)
        return LUCBState(new_counts(setting), fits, setting.sign, self.scale, self.cw or 0.0)

    @staticmethod
    def _level(state: LUCBState, ask: Ask) -> float:
        return math.log(ask.step + 1)

    @staticmethod
    def _index(state: LUCBState, case_type: int, arm: int, level: float) -> float:
        fits = state.fits
        worth: float = fits.worth[case_type, arm]
        if state.cw and worth < math.inf:
            worth = state.cw * state.counts.used[case_type, arm]
        if worth == 0:
            return math.inf
        plateau: float = fits.plateau[case_type, arm]
        if fits.weight[case_type, arm] == 0:
            plateau = mean_of(state.counts, case_type, arm)
        return state.sign * plateau + state.scale * math.sqrt(2 * level / worth)

    @staticmethod
    def use(state: LUCBState, case: Case, weight: float) -> None:
        count_use(state, case, weight)
        note_case(state.fits, case.case_type, case.arm, case.pull, case.experience, weight)

    learn = staticmethod(fit_outcome)

    def _runner(self) -> Policy:
        if is_ours(type(self.estimator)):
            return self
        return OwnEstimator(self.estimator, self.cw, self.scale, warm_up=self.warm_up)

    def _check(self) -> None:
        if is_ours(type(self.estimator)) and not hasattr(self.estimator, "_code"):
            self._refuse("estimator must be one of `estimators`, or a subclass of your own")

    def _keeps_history(self, arms: Sequence[Arm]) -> bool:
        return isinstance(self.estimator, BuiltIn) and self.estimator._keeps_history(arms)

    def _uses_shapes(self, arms: Sequence[Arm]) -> bool:
        may = isinstance(self.estimator, FromShapes) or not is_ours(type(self.estimator))
        return may and any(arm.curve for arm in arms)
