"""A log, or its first part, put to the model."""

from collections.abc import Callable

import numpy as np

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._arrays import Booleans, Floats
from upcurve._model.extremes import TAIL, Extremes
from upcurve._model.families import DURATIONS
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.posterior import Posterior, infer
from upcurve._model.sampled.sampler import Effort

_WILD_SPREADS = 4  # Times the range of the middle 80%: ten standard deviations, if normal.


def posterior_of(
    log: CaseLog, used: Booleans, now: Floats, effort: Effort, report: Callable[[float], None]
) -> Posterior:
    """From the `used` cases, which have outcomes. `now` is each arm's experience after them."""
    cases = Cases(
        log.family,
        len(log.names),
        log.arm[used],
        log.experience[used],
        bounded_outcomes(log)[used],
        time=None if log.time is None else log.time[used],
        today=0.0 if log.time is None else float(log.time.max()),
        repeats=log.repeats,
        groups=log.groups and log.groups.take(used),
        customer=None if log.segment is None else log.segment[used],
    )
    names = [column.name for column in log.case_mix]
    case_type = None if log.case_type is None else names.index(log.case_type.name)
    columns = [column.take(used) for column in log.case_mix]
    return infer(cases, columns, now, log.pace(), log.lower_is_better, case_type, effort, report)


def far_outcomes(log: CaseLog) -> Booleans:
    """Those that lie far from all the others."""
    family, outcome = log.family, log.outcome
    usable = outcome > (0 if family is DURATIONS else -np.inf)
    if not family.learns_noise or usable.sum() < 20:
        return np.zeros(len(outcome), bool)
    levels = family.link(np.where(usable, outcome, np.nan))
    low, middle, high = np.nanquantile(levels, [0.1, 0.5, 0.9])
    far = np.abs(levels - middle) if family is not DURATIONS else levels - middle
    wild = (far > _WILD_SPREADS * (high - low)) & (high > low)
    # What an arm does much of the time is its level, however unlike the others' that is.
    wild &= (np.bincount(log.arm, wild) <= np.maximum(log.cases_by_arm() / 10, 1))[log.arm]
    return np.asarray(wild)


def bounded_outcomes(log: CaseLog) -> Floats:
    """A typing slip, or a code such as −999, would drag a mean far away: it is pulled in.

    A code may come often, so only different values make a tail.
    """
    outcome, wild = log.outcome.copy(), far_outcomes(log)
    rest = outcome[~wild]
    for end, sign in ((np.nanmin(rest), -1), (np.nanmax(rest), 1)) if wild.any() else ():
        if len(np.unique(outcome[is_far := sign * outcome > sign * end])) < TAIL:
            outcome[is_far] = end
    return outcome


def extremes_of(log: CaseLog) -> Extremes:
    known = ~np.isnan(log.outcome)
    return Extremes.of(log.outcome[known], bounded_outcomes(log)[known], log.arm[known])
