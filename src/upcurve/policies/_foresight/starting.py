"""Starting the regressions from what is known beforehand."""

from collections.abc import Sequence

import numpy as np

from upcurve._arrays import Floats
from upcurve._model.families import Family
from upcurve._model.online.bank import KNOTS, knots_of
from upcurve._model.online.case_model import CaseModel, new_case_model
from upcurve._model.online.fitted_prior import PriorCurve
from upcurve._model.online.gauge import HELD, WHOLE
from upcurve._model.online.state import OnlineModel
from upcurve._model.priors import TUNING
from upcurve.curves import Curve
from upcurve.policies._base import Setting


def start_case_model(
    model: OnlineModel,
    family: Family,
    setting: Setting,
    curves: Sequence[Curve | None],
    prior: Sequence[PriorCurve],
) -> tuple[CaseModel, Floats]:
    """Also return the numbers of a new segment."""
    by_name = {curve.arm: curve for curve in prior if any(curve.cases)}
    priors = [by_name.get(arm.name) for arm in setting.arms]
    means = _prior_means(priors, curves, knots_of(setting.pooled))
    shape, kinds = (setting.case_types, len(curves)), setting.feature_kinds
    cases, own = new_case_model(
        family, setting.sign, shape, kinds, setting.pooled, bool(setting.segment), means
    )
    progress = cases.fitted.outcome.progress
    progress["has_prior"], progress["rival_chance"] = len(means) > 0, TUNING.curves_chance
    if setting.pooled:
        progress["rival_chance"] = 0
    elif setting.segment and any(priors):
        # What holds of all customers may be far from true of this one.
        progress["rival_chance"] = TUNING.segment_curves_chance
        progress["level_scale"] = TUNING.segment_level_scale
    elif any(priors) or any(curves):
        progress["rival_chance"] = TUNING.known_curves_chance
    cases.fitted.status["is_on"] = bool(kinds) or setting.pooled or not all(map(_is_known, curves))
    if sds := [curve.sd for curve in priors if curve and curve.sd and not model.binary]:
        reading = cases.fitted.gauge.readings
        reading["mode"], reading["count"] = WHOLE, HELD
        reading["centre"], reading["variance"] = means.mean(), np.mean(np.square(sds))
    return cases, own


def _is_known(curve: Curve | None) -> bool:
    return curve is not None and not curve._unknown()


def _prior_means(
    priors: Sequence[PriorCurve | None], curves: Sequence[Curve | None], knots: Floats
) -> Floats:
    """Each arm's curve at the knots, and for an unknown arm the mean of the others'; or no rows."""
    known = {}
    for arm, (prior, curve) in enumerate(zip(priors, curves, strict=True)):
        if curve is not None and _is_known(curve):
            known[arm] = curve(knots)
        elif prior is not None:
            points = sorted(zip(prior.experience, prior.mean, prior.cases, strict=True))
            known[arm] = np.interp(knots, *np.array([point[:2] for point in points if point[2]]).T)
    if not known:
        return np.zeros((0, KNOTS))
    usual = np.mean(list(known.values()), axis=0)
    return np.array([known.get(arm, usual) for arm in range(len(curves))])
