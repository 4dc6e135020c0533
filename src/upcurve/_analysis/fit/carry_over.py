"""How much practice at one type of case counts at another (Tang et al., section 6.2).

A case's effective experience is the arm's earlier cases of its type, plus a share of the others.
For each share from 0 to 1, a GLM has a level for each arm and type, the case mix, the calendar and
one curve in that experience. Laplace's method gives its evidence, and the prior is uniform.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from upcurve._analysis.fit.case_log import CaseLog, earlier_cases
from upcurve._model.priors import FIT_PRIORS
from upcurve._model.sampled.curves import Curves
from upcurve._model.sampled.regression import Design, indicators, regress, still_to_learn
from upcurve._model.threads import one_thread

_SHARES = np.linspace(0, 1, 21)
_MOST_CASES = 30_000


class CarryOver(NamedTuple):
    """What a case of another type is worth as practice, from 0 to 1, with a 90% interval."""

    share: float
    low: float
    high: float


@one_thread()
def carry_over(log: CaseLog, part: Curves) -> CarryOver | None:
    if log.case_type is None or log.segment is not None:
        return None
    kinds = len(log.case_type.labels or ()) + 1
    kind, known = log.case_type.values.astype(np.int64) % kinds, ~np.isnan(log.outcome)
    # Cases from before the log are taken to have come in its mix.
    before = (log.experience - earlier_cases(log.arm)).clip(0)
    same = earlier_cases(log.arm * kinds + kind) + before * (np.bincount(kind) / len(kind))[kind]
    every, cases = slice(None, None, int(known.sum()) // _MOST_CASES + 1), part.cases
    kind, same, total = kind[known][every], same[known][every], log.experience[known][every]
    time, span = None if cases.time is None else cases.time[every], cases.typical_length()
    cases = replace(cases, arm=cases.arm[every], outcome=cases.outcome[every])
    family, gain = cases.family, cases.family.typical_gain
    terms = [
        (indicators(np.zeros_like(kind), 1), FIT_PRIORS.intercept_sd),
        (indicators(cases.arm, cases.arms), FIT_PRIORS.arm_sd),
        (indicators(kind, kinds), FIT_PRIORS.effect_sd),
        (sparse.csr_array(part.case_mix.offset[every, None]), FIT_PRIORS.effect_sd),
    ]
    if time is not None and part.case_mix.calendar.width:
        terms.append((part.case_mix.calendar.columns(time), FIT_PRIORS.knot_sd * gain))
    evidence, dispersion = [], part.case_mix.dispersion
    for share in _SHARES:
        left = sparse.csr_array(still_to_learn(same + share * (total - same).clip(0), span))
        blocks = [*terms, (left, gain * FIT_PRIORS.group_gain[0] / 2)]
        prior_sd = np.concatenate([np.full(block.shape[1], sd) for block, sd in blocks])
        fitted = regress(cases, Design([it for it, _ in blocks]), prior_sd)
        misfit = family.loss(cases.outcome, family.mean(fitted.links)).sum() / dispersion
        penalty = np.sum((fitted.weights / prior_sd) ** 2)
        # The precision is brought to one dispersion, lest a poor fit gain by being vague.
        precision = fitted.precision - np.diag(prior_sd**-2)
        precision = precision * fitted.dispersion / dispersion + np.diag(prior_sd**-2)
        evidence.append(-misfit - (penalty + np.linalg.slogdet(precision)[1]) / 2)
    fine = np.linspace(0, 1, 401)
    weights = np.exp(np.interp(fine, _SHARES, evidence) - max(evidence))
    return CarryOver(*np.interp([0.5, 0.05, 0.95], weights.cumsum() / weights.sum(), fine).tolist())
