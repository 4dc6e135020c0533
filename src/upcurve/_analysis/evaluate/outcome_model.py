"""The predictions behind the doubly robust estimate: an effect for each arm, plus case mix."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from upcurve._analysis.evaluate.log import Log
from upcurve._analysis.evaluate.targets import Target
from upcurve._arrays import Floats
from upcurve._tables import Names

_PRIOR_CASES = 5  # the ridge: every effect starts as if this many cases had shown it to be 0
_FIRST_FIT = 20
_GROWTH = 1.5


def predict(log: Log, target: Target, adjust_for: Sequence[str]) -> tuple[Floats, Floats]:
    """Each row's predicted outcome under the logged arm, and under the target.

    The effects for a row are fitted on earlier rows only. A bandit's later choices depend on
    this row's outcome, so fitting on later rows, as cross-fitting does, would bias the estimate.
    """
    # A column of probabilities does not say where the rest of the target's weight goes, so the
    # model can then hold nothing that differs by arm.
    knows_arms = target.shares is not None or target.choices is not None
    arm_count = len(log.arms.labels) if knows_arms else 0
    blocks = [_indicators(log.arms)] if knows_arms else []
    blocks += [_features(log.table.covariate(column)) for column in adjust_for]
    centre = log.outcomes.mean()
    logged, targeted = np.full(len(log), centre), np.full(len(log), centre)
    if not blocks:
        return logged, targeted

    design = sparse.hstack(blocks, format="csr")
    start = _FIRST_FIT
    while start < len(log):
        rows = slice(start, math.ceil(start * _GROWTH))
        residuals = log.outcomes[:start] - centre
        effects = lsmr(design[:start], residuals, damp=math.sqrt(_PRIOR_CASES), maxiter=50)[0]
        logged[rows] += design[rows] @ effects
        targeted[rows] = logged[rows]
        by_arm = effects[:arm_count]
        if target.shares is not None:
            targeted[rows] += by_arm @ target.shares - by_arm[log.arms.codes[rows]]
        elif target.choices is not None:
            targeted[rows] += by_arm[target.choices[rows]] - by_arm[log.arms.codes[rows]]
        start = rows.stop
    return logged, targeted


def _indicators(names: Names) -> sparse.csr_array:
    rows = np.flatnonzero(names.codes >= 0)
    shape = len(names.codes), len(names.labels)
    return sparse.csr_array((np.ones(len(rows)), (rows, names.codes[rows])), shape=shape)


def _features(covariate: Floats | Names) -> sparse.csr_array:
    if isinstance(covariate, Names):
        return _indicators(covariate)
    known = ~np.isnan(covariate)
    standard = np.zeros(len(covariate))
    if known.any() and np.ptp(covariate[known]) > 0:
        values = covariate[known] / np.abs(covariate[known]).max()
        standard[known] = (values - values.mean()) / values.std()
    return sparse.csr_array(standard[:, None])
