"""Foresight's description."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from upcurve._arms import Arm, positions
from upcurve._arrays import Booleans, Floats
from upcurve._descriptions import Share, brief
from upcurve._engine import families
from upcurve._engine.families import Family
from upcurve._errors import InputError
from upcurve._limits import MAX_ADJUSTED_COLUMNS, MAX_FORESIGHT_CURVES
from upcurve._model.case_mix import Effect
from upcurve._model.curves.fitted_prior import PriorCurve, take_priors
from upcurve._model.curves.shape_table import tabulate
from upcurve._model.curves.state import KnownCurves
from upcurve.curves import Curve, Flat
from upcurve.policies._base import Feature, Policy, Refit, Setting
from upcurve.policies._foresight import availability, counting, explaining, scoring
from upcurve.policies._foresight.practice import CarryOver, new_practice
from upcurve.policies._foresight.refitting import refit
from upcurve.policies._foresight.starting import Told, baseline_of, new_state
from upcurve.policies._foresight.state import ForesightState
from upcurve.policies._refits import frame_of


class Foresight(Policy):
    """Values each arm by what it would earn over the cases that remain, learning curve and all.

    It needs no curves and no tuning. `docs/foresight.md` gives the method and where it loses.

    Parameters
    ----------
    family : {"bernoulli", "gaussian", "exponential", "poisson"}
        The outcomes' range: from 0 to 1, any number, or for the last two any from 0. The three
        that are not binary work at any scale.
    accuracy : float, optional
        The chance that a provisional 0 or 1 equals the final outcome. By default it is learned
        as final outcomes arrive. Only for "bernoulli".
    use_shapes : bool
        With False, the arms' curves are ignored. Their experience always counts.
    prior : sequence
        Curves to start from, one for each arm. Set by `Bandit(prior=fit)`.
    case_mix : mapping, optional
        Each column's effect on a case. Set by `Fit.bandit` and `Bandit(prior=fit)`.
    carry_over : mapping, optional
        What practice at one type of case is worth at another. Set by `Fit.bandit`.

    Examples
    --------
    >>> import upcurve as uc
    >>> policy = uc.policies.Foresight("exponential")
    >>> bandit = uc.Bandit(["Al", "Bo"], policy, lower_is_better=True, horizon=50, seed=1)
    >>> for minutes in range(10, 20):
    ...     _ = bandit.record("Al", minutes), bandit.record("Bo", 3 * minutes)
    >>> bandit.decide().arm
    'Al'
    """

    compiled: ClassVar[bool] = True
    supports: ClassVar[frozenset[Feature]] = frozenset(
        {
            "arm_features",
            "bonus",
            "case_types",
            "context",
            "features",
            "lower_is_better",
            "person",
            "pool_segments",
        }
    )
    _score_parts: ClassVar[int] = 4
    _keeps_features: ClassVar[bool] = True

    family: Family = "bernoulli"
    accuracy: Share | None = None
    use_shapes: bool = True
    prior: Annotated[Sequence[PriorCurve], Field(max_length=MAX_FORESIGHT_CURVES)] = ()
    case_mix: Annotated[Mapping[str, Effect], Field(max_length=MAX_ADJUSTED_COLUMNS)] | None = None
    carry_over: CarryOver | None = None

    def _check(self) -> None:
        if self.accuracy is not None and self.family != "bernoulli":
            self._refuse(
                f"accuracy is for binary outcomes; a provisional {self.family} value counts as "
                "final until it is replaced"
            )
        positions([curve.arm for curve in self.prior], "prior arm")
        for curve in self.prior:
            for mean in curve.mean:
                self._check_mean(mean, f"a prior mean of arm {brief(curve.arm)}")

    def _check_mean(self, mean: float, what: str) -> None:
        low, high = self.outcome_range()
        if mean < low or mean > high:
            allowed = "from 0 to 1" if high == 1 else "0 or more"
            self._refuse(
                f"{what} is {mean:g}, but a {self.family} mean is {allowed}; "
                'for any other outcome use family="gaussian"'
            )

    def outcome_range(self) -> tuple[float, float]:
        return families.outcome_range(self.family)

    def start(self, setting: Setting) -> ForesightState:
        return new_state(self._told(setting), setting, new_practice(self.carry_over, setting))

    def _refitter(self, setting: Setting) -> Refit:
        return functools.partial(refit, self._told(setting))

    def _told(self, setting: Setting) -> Told:
        arms, kinds = setting.arms, setting.case_types
        if len(arms) * kinds > MAX_FORESIGHT_CURVES:
            raise InputError(
                f"Foresight learns at most {MAX_FORESIGHT_CURVES:,} curves (arms times case "
                f"types), not {len(arms) * kinds:,}; policies.Thompson takes more"
            )
        curves = [arm.curve if self.use_shapes else None for arm in arms]
        ends = np.array([self._ends(c, arm) for c, arm in zip(curves, arms, strict=True)])
        binary = self.family == "bernoulli"
        starts, plateaus = np.ascontiguousarray(
            setting.sign * ends.T + (binary and setting.sign < 0)
        )
        known = KnownCurves(*tabulate(curves), starts, plateaus, ~np.isnan(plateaus))
        by_name = {curve.arm: curve for curve in self.prior if any(curve.cases)}
        priors = [by_name.get(arm.name) for arm in arms]
        sds = [curve.sd for curve in priors if curve and curve.sd] or [0]
        frame = frame_of(setting, self.family)._replace(
            has_offset=bool(self.case_mix) and setting.features > 0,
            accuracy=self.accuracy,
            baseline=baseline_of(priors, curves),
            baseline_sd=float(np.sqrt(np.mean(np.square(sds)))),
        )
        points = take_priors(priors, known, frame, setting.sign)
        for array in known:
            array.flags.writeable = False
        return Told(frame, setting.sign, known, points, any(curves) or any(priors))

    def _ends(self, curve: Curve | None, arm: Arm) -> tuple[float, float]:
        """The start and the plateau, NaN where unknown."""
        if curve is None:
            return math.nan, math.nan
        # A flat curve's start has no effect, so there is nothing to learn of it.
        given = 0.0 if isinstance(curve, Flat) else curve.start, curve.plateau
        start, plateau = (math.nan if end is None else end for end in given)
        self._check_mean(start, f"the start of arm {brief(arm.name)}")
        self._check_mean(plateau, f"the plateau of arm {brief(arm.name)}")
        return start, plateau

    score = staticmethod(scoring.score)
    use = staticmethod(counting.use)
    learn = staticmethod(counting.learn)
    _explain = staticmethod(explaining.explain)
    _mark = staticmethod(counting.mark)
    _leave = staticmethod(counting.leave)
    _stamp = staticmethod(counting.stamp)
    _is_due = staticmethod(counting.is_due)
    _offered = staticmethod(availability.offered)

    def _places(self, state: ForesightState, size: int) -> list[int]:
        known = state.fitted.predictor.places.tolist()
        return [place for place in known if place < size] + list(range(len(known), size))

    def _uses_shapes(self, arms: Sequence[Arm]) -> bool:
        return self.use_shapes and any(arm.curve is not None for arm in arms)

    def _needs_context(self) -> bool:
        return False

    def _features(self, context: Any, names: Sequence[str | int], eligible: Booleans) -> Floats:
        if context is not None:
            raise InputError(
                "Foresight cannot use a context without named features; give the bandit its "
                "features, and its arm_features for facts about arms",
                field="context",
            )
        return np.empty((len(names), 0))
