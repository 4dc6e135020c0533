"""What an arm's outcomes changed with: practice, the calendar or its cases."""

import numpy as np
from scipy import linalg, sparse

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._arrays import Floats
from upcurve._model.sampled.cases import Cases
from upcurve._model.sampled.posterior import Posterior
from upcurve._model.sampled.regression import broken_line, indicators, still_to_learn
from upcurve._model.shapes import progress

_KNOTS = 40
_LEAST_SHARE_APART = 0.1


def split_change(log: CaseLog, posterior: Posterior) -> dict[str, Floats]:
    """Draws of the change from an arm's first case to its last, averaged over arms by their cases.

    The terms are changed one after another, so the parts add up to the total.
    """
    count = log.cases_by_arm()
    normal = np.random.default_rng(4).standard_normal((len(posterior.parts), len(posterior.learns)))
    totals = np.zeros((len(normal[0]), 6))
    for arm, rows in enumerate(np.split(np.argsort(log.arm, kind="stable"), count.cumsum()[:-1])):
        experience = np.array([log.experience[rows].min(), log.experience[rows].max()])
        time = np.zeros(2) if log.time is None else np.quantile(log.time[rows], [0, 1])
        links = []
        for part, noise in zip(posterior.parts, normal, strict=True):
            practice, calendar = part.practice(arm, experience), part.calendar(time)
            mix = part.case_mix.trend[0] + part.case_mix.trend[1] * noise
            group, ends = np.zeros_like(practice), rows[[0, -1]]
            if log.groups is not None:
                group = part.group(log.groups.code[ends], log.groups.experience[ends])
            steps = [
                practice[:, 0] + group[:, 0] + calendar[:, 0] - mix / 2,
                practice[:, 1] - practice[:, 0],
                group[:, 1] - group[:, 0],
                calendar[:, 1] - calendar[:, 0],
                mix,
                part.own_change(arm, experience[1:])[:, 0] - part.first_drift[:, arm],
            ]
            steps[0] += part.first_drift[:, arm]
            links.append(np.cumsum(steps, axis=0).T)
        totals += posterior.outcome(links) * count[arm] / count.sum()
    causes = "practice", "group", "calendar", "case mix", "other"
    parts = dict(zip(causes, np.diff(totals).T, strict=True))
    if log.groups is None:
        del parts["group"]
    if log.time is None:
        del parts["calendar"]
    if not log.case_mix and log.segment is None:
        del parts["case mix"]
    return parts | {"total": totals[:, -1] - totals[:, 0]}


def is_separable(log: CaseLog, posterior: Posterior) -> bool | None:
    """Whether a typical learning curve can be told from any calendar, and from a group's curve.

    That depends only on who worked when: where all arms move in step, it cannot.
    """
    cases = posterior.parts[0].cases
    if (groups := cases.groups) is not None:
        of_groups = sparse.csr_array(still_to_learn(groups.experience, groups.span))
        if _is_imitated(cases, of_groups):
            return False
    if cases.time is None:
        return None
    knots = np.unique(np.quantile(cases.time, np.linspace(0, 1, _KNOTS)))
    return not _is_imitated(cases, broken_line(cases.time, knots))


def _is_imitated(cases: Cases, columns: sparse.csr_array) -> bool:
    """Whether little of a typical learning curve is left once these and the levels are fitted."""
    half_life = max(float(np.median(cases.experience)) / 2, 1)
    curve = cases.within_arms(progress("exponential", half_life, cases.experience))
    if not curve @ curve > 1e-9:
        return False
    overlap = (indicators(cases.arm, cases.arms).T @ columns).toarray()
    precision = (columns.T @ columns).toarray() - overlap.T / cases.by_arm().clip(1) @ overlap
    pull = columns.T @ curve
    explained = pull @ linalg.pinvh(precision, atol=1e-7) @ pull
    return bool(1 - explained / (curve @ curve) <= _LEAST_SHARE_APART)
