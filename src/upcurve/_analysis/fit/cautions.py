"""Signs in a log that its fit should not be taken at face value."""

import re

import numpy as np
import pandas as pd
from scipy.special import ndtri

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._analysis.fit.inference import bounded_outcomes, far_outcomes
from upcurve._errors import option
from upcurve._model.families import BERNOULLI, GAUSSIAN
from upcurve._model.sampled.posterior import Posterior
from upcurve._model.sampled.regression import score_and_information
from upcurve._tables.cells import header_key, listed
from upcurve._tables.words import YES_OR_NO

_CLEAR = -ndtri(0.01)  # In standard errors: one false alarm in a hundred for each check.
_LIKELY = 0.9
_CLOSELY_TIED = 0.7
_PILED_UP = 0.1  # The share of outcomes at the very best that marks the end of a scale.
_BAD_NEWS = re.compile(
    r"\b(died|dead|deaths?|mortality|morbidity|complications?|readmi(ssions?|tted)|reoperations?"
    r"|infections?|errors?|mistakes?|defects?|faults?|fail(s|ed|ures?)?|churn(ed)?|complaints?"
    r"|adverse|leaks?|relapsed?|recurrence|unsubscribed?|escalat(ed|ions?))\b"
)
_NEGATION = re.compile(r"\b(no|not|non|free|without|avoided|until|to|since|fixed|found|resolved)\b")
_CODE_NAME = re.compile(r"(code|\bid|\bcpt|\bicd|\bdrg|\bzip|\btype|\bcategory)\b")


def cautions(
    log: CaseLog, posterior: Posterior, arms: pd.DataFrame, separable: bool | None
) -> list[str]:
    # Rows in the wrong order, or the wrong direction, would explain every setback.
    found = _wrong_order(log) or _wrong_direction(log, posterior, separable)
    found = _bad_news(log) + (found or _setbacks(log, arms))
    found += [*_in_step(posterior, separable), *_unsettled(posterior), *_early_outcomes(log)]
    found += [*_wild_outcomes(log), *_impossible_plateaus(log, arms), *_fixed_by_arm(log)]
    found += _codes(log, posterior)
    pending = np.isnan(log.outcome)
    if log.family is BERNOULLI and pending.any() and log.outcome[~pending].all():
        found.append(
            f"{log.roles.outcome!r} holds only yes (1) and blanks. A blank was read as pending, "
            "not as no; where it means no, write that in."
        )
    cases = posterior.parts[0].cases
    unseen = np.flatnonzero(cases.by_arm() == 0)
    if unseen.size:
        found.append(
            f"No outcome has come in yet for {listed(log.names[arm] for arm in unseen)}: "
            "the figures there rest on the other arms alone."
        )
    if log.repeats and log.segment is None:
        found.append(
            f"{log.roles.experience!r} grows by much less than 1 a case. Experience is read as a "
            "number of earlier cases; in other units the plateaus and the plan are wrong. If it "
            f"counts each customer's exposures, name the customers with {option('segment')}."
        )
    practice, mix = cases.practice_within_arms(), posterior.parts[0].case_mix
    offset = cases.within_arms(mix.offset - (mix.customers.offset if mix.customers else 0))
    if abs(practice @ offset) > _CLOSELY_TIED * np.linalg.norm(practice) * np.linalg.norm(offset):
        found.append(
            "The case mix changes closely in step with experience, so the log can hardly tell "
            "the two apart. The findings about learning are less sure than they look."
        )
    return found


def _in_step(posterior: Posterior, separable: bool | None) -> list[str]:
    moved = [part.has_calendar | part.groups_learn for part in posterior.parts]
    changed = np.any([posterior.learns.any(axis=1), *moved], axis=0).mean()
    if separable is not False or changed < _LIKELY:
        return []
    if posterior.parts[0].cases.groups is not None:
        return [
            "The arms gained experience in step, so their own practice cannot be told apart from "
            "their group's, or from the calendar. Only arms that join a group at different times "
            "can show which it was."
        ]
    return [
        "Experience grew in step with the date, so practice cannot be told apart from the "
        "calendar: a new tool or easier times would look the same. Only arms that start at "
        "different dates can show which it was."
    ]


def _unsettled(posterior: Posterior) -> list[str]:
    found = posterior.diagnostics
    if found.converged:
        return []
    return [
        f"The sampler did not settle, even in a longer run (R-hat {found.r_hat:.2f}, effective "
        f"size {found.effective_size:.0f}). Treat the intervals and probabilities as rough."
    ]


def _setbacks(log: CaseLog, arms: pd.DataFrame) -> list[str]:
    worse = arms.index[arms["p_setback"] > _LIKELY].tolist()
    if not worse or log.repeats:  # Wearing out is a finding like any other.
        return []
    return [
        f"Outcomes have been getting worse for {listed(worse)}. The current level and the plateau "
        "there include that setback, as if it will last."
    ]


def _early_outcomes(log: CaseLog) -> list[str]:
    """Where most recent cases are pending, those that are not may be the ones that went badly."""
    pending = np.isnan(log.outcome)
    if log.matures is not None or not pending.any():
        return []
    # The last stretch of the log in which pending cases most exceed their share before it.
    start = int(np.argmin(np.cumsum(pending - pending.mean()))) + 1
    old, young = log.outcome[:start][~pending[:start]], log.outcome[start:][~pending[start:]]
    if len(old) < 10 or len(young) < 2 or pending[start:].mean() < 2 * pending[:start].mean() + 0.2:
        return []
    ranks = pd.Series(np.concatenate([young, old])).rank().to_numpy()
    shift = ranks[: len(young)].mean() - ranks[len(young) :].mean()
    if not abs(shift) > 3 * ranks.std() * np.sqrt(1 / len(young) + 1 / len(old)):
        return []
    return [
        f"Among the last {len(pending) - start:,} cases many are pending, and the {len(young):,} "
        f"outcomes that are in average {young.mean():.3g}, against {old.mean():.3g} before. If one "
        "kind of outcome is known sooner, the newest arms are misjudged: give the days that an "
        f"outcome takes with {option('matures')}."
    ]


def _codes(log: CaseLog, posterior: Posterior) -> list[str]:
    """Few whole numbers that are named like codes, or whose effects do not follow their order."""
    part, found = posterior.parts[0], []
    for fitted in part.case_mix.columns:
        column = fitted.column
        values, code = np.unique(column.values, return_inverse=True)
        whole = np.array_equal(values, values.round(), equal_nan=True)
        if column.labels is not None or not whole or not 2 < len(values) <= min(200, len(code) / 3):
            continue
        links = part.case_mix.level + part.case_mix.offset
        score, information = score_and_information(part.cases, links, part.case_mix.dispersion)
        misfit = np.sum(np.bincount(code, score) ** 2 / np.bincount(code, information))
        # Large enough to matter, and far beyond chance.
        jumps = misfit > len(values) + 6 * np.sqrt(2 * len(values)) + 0.02 * len(code)
        if jumps or _CODE_NAME.search(header_key(column.name)):
            found.append(
                f"{column.name!r} was adjusted for as a quantity, but looks like codes. If it is, "
                f"the arms' levels may be far off: use {option('category')}."
            )
    return found


def _wrong_order(log: CaseLog) -> list[str]:
    if log.unsorted_dates is None:
        return []
    return [
        f"The first row was taken for the oldest case, but the dates in {log.unsorted_dates!r} run "
        "in another order. If they say when each case was, these findings are wrong: name the "
        f"column with {option('order')}."
    ]


def _impossible_plateaus(log: CaseLog, arms: pd.DataFrame) -> list[str]:
    """Only a rate's curve knows both ends of its scale; a duration's or a count's knows 0."""
    outcomes = log.outcome[~np.isnan(log.outcome)]
    sign = -1 if log.lower_is_better else 1
    best = sign * (sign * outcomes).max()
    ends = [0] if log.lower_is_better else [1, 100] if outcomes.min() >= 0 else []
    if len(outcomes) >= 20 and _PILED_UP <= (outcomes == best).mean() < 1:
        ends = [best]
    plateaus = arms["plateau"].to_numpy()
    for end in ends:
        # A plateau that is truly at the end is as often estimated a little past it.
        beyond = np.flatnonzero(sign * (plateaus - end) > np.ptp(outcomes) / 100)
        if sign * best <= sign * end and beyond.size and np.ptp(outcomes) > 0:
            text = (
                f"{log.roles.outcome!r} is never {'below' if sign < 0 else 'above'} {end:g}, yet "
                f"the forecast plateau is, for {listed(log.names[arm] for arm in beyond)}. If "
                f"{end:g} is the limit, those plateaus and the plan's gain are too hopeful."
            )
            if log.lower_is_better and log.family is GAUSSIAN and end == 0:
                text += f" Use {option('family', 'exponential')} to stay above 0."
            return [text]
    return []


def _fixed_by_arm(log: CaseLog) -> list[str]:
    """An effect is measured among one arm's cases, so it needs a column that varies there."""
    _, first = np.unique(log.arm, return_index=True)
    return [
        f"{column.name!r} is the same for all of an arm's cases, so the log cannot tell its effect "
        "from the arms' own skill, and adjusting for it blurs the differences between them."
        for column in log.case_mix
        if np.array_equal(column.values, column.values[first][log.arm], equal_nan=True)
        and len(np.unique(column.values[first])) > 1
    ]


def _wild_outcomes(log: CaseLog) -> list[str]:
    wild = np.flatnonzero(far_outcomes(log))
    if not wild.size:
        return []
    wild, bounded = wild[np.argsort(log.rows[wild])], bounded_outcomes(log)
    reading = "There are several such values, so the fit took them as they are"
    if (pulled := wild[bounded[wild] != log.outcome[wild]]).size:
        wild = pulled
        reading = (
            f"The estimates and the plan take it for {bounded[wild[0]]:g}, the nearest of the "
            "rest, and the arms' intervals allow that it is real"
        )
    return [
        f"{log.roles.outcome!r} is far from all the others in row "
        f"{listed(log.rows[wild].tolist(), 5)}, such as {log.outcome[wild[0]]:g}. {reading}. If "
        "it is a slip, correct it or leave it blank."
    ]


def _wrong_direction(log: CaseLog, posterior: Posterior, separable: bool | None) -> list[str]:
    """Most arms get worse with experience, beyond the calendar."""
    part = posterior.parts[0]
    cases, family = part.cases, part.cases.family
    links = part.case_mix.offset + cases.average_level()
    if cases.time is not None and separable:
        links += part.mean_calendar(cases.time)
    residual = cases.within_arms(cases.outcome - family.mean(links))
    practice = cases.practice_within_arms()
    trends = cases.by_arm(residual * practice) * -part.direction
    doubt = np.sqrt(np.sum(residual**2) / len(residual) * np.sum(practice**2))
    streaky = part.has_streaks.mean() > _LIKELY
    doubt = max(doubt, np.sqrt(len(trends)) * trends.std()) if streaky else doubt
    most = (trends > 0).sum() > 0.7 * np.count_nonzero(trends)
    if trends.sum() > _CLEAR * doubt and most and not log.repeats:
        goes, better = ("rises", "higher") if log.lower_is_better else ("falls", "lower")
        advice = "leave out" if log.lower_is_better else "add"
        unordered = log.roles.order is None and log.roles.experience is None
        return [
            f"{log.roles.outcome!r} {goes} with experience, which was read as getting worse. If "
            f"{better} is better, {advice} {option('lower_is_better', True)}."
            + f" If the newest rows come first, sort them or use {option('order')}."
            * unordered
        ]
    return []


def _bad_news(log: CaseLog) -> list[str]:
    name = header_key(" ".join(log.successes) or log.roles.outcome)
    if YES_OR_NO.get(name):
        name = header_key(log.roles.outcome)
    if log.lower_is_better or not _BAD_NEWS.search(name) or _NEGATION.search(name):
        return []
    return [
        f"More of {log.roles.outcome!r} was taken to be better, but it sounds like bad news. If "
        f"fewer is better, use {option('lower_is_better', True)}."
    ]
