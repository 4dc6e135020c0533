"""Signs in a log that its fit should not be taken at face value."""

import numpy as np
from scipy.special import ndtri

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._arrays import Floats
from upcurve._model.families import BERNOULLI, DURATIONS, GAUSSIAN
from upcurve._model.sampled.posterior import Posterior
from upcurve._tables.cells import listed

_FALSE_ALARMS = 0.01  # For each check of a decline, in a log without one.
_CLOSELY_TIED = 0.7
_FREAK_SPREADS = 4  # Times the range of the middle 80%: ten standard deviations, if normal.
_PILED_UP = 0.1  # The share of outcomes at the very best that marks the end of a scale.


def cautions(log: CaseLog, posterior: Posterior) -> list[str]:
    # Rows in the wrong order would explain a decline, so that advice replaces the other.
    found = _wrong_order(log) or _declines(log, posterior)
    found += [*_freak_outcomes(log), *_impossible_plateaus(log, posterior), *_fixed_by_arm(log)]
    pending = np.isnan(log.outcome)
    if log.family is BERNOULLI and pending.any() and log.outcome[~pending].all():
        found.append(
            f"{log.roles.outcome!r} holds only yes (1) and blanks. A blank was read as pending, "
            "not as no; where it means no, write that in."
        )
    unseen = np.flatnonzero(posterior.cases.by_arm() == 0)
    if unseen.size:
        found.append(
            f"No outcome has come in yet for {listed(log.names[arm] for arm in unseen)}: "
            "the figures there rest on the other arms alone."
        )
    if log.roles.experience is not None:
        first = np.full(len(log.names), np.inf)
        np.minimum.at(first, log.arm, log.experience)
        if (log.experience_now() - first).sum() < len(log.arm) / 2:
            found.append(
                f"{log.roles.experience!r} grows by much less than 1 a case. Experience is read as "
                "a number of earlier cases; in other units the plateaus and the plan are wrong."
            )
    practice = _within_arms(posterior, np.log1p(posterior.cases.experience))
    offset = _within_arms(posterior, posterior.case_mix.offset)
    if abs(practice @ offset) > _CLOSELY_TIED * np.linalg.norm(practice) * np.linalg.norm(offset):
        found.append(
            "The case mix changes closely in step with experience, so the log can hardly tell "
            "the two apart. The findings about learning are less sure than they look."
        )
    return found


def _wrong_order(log: CaseLog) -> list[str]:
    if log.unsorted_dates is None:
        return []
    return [
        f"The first row was taken for the oldest case, but the dates in {log.unsorted_dates!r} run "
        "in another order. If they say when each case was, these findings are wrong: name the "
        "column with --order (order= in Python)."
    ]


def _impossible_plateaus(log: CaseLog, posterior: Posterior) -> list[str]:
    """Only a rate's curve knows both ends of its scale; a duration's or a count's knows 0."""
    outcomes = log.outcome[~np.isnan(log.outcome)]
    sign = -1 if log.lower_is_better else 1
    best = sign * (sign * outcomes).max()
    ends = [0] if log.lower_is_better else [1, 100] if outcomes.min() >= 0 else []
    if len(outcomes) >= 20 and _PILED_UP <= (outcomes == best).mean() < 1:
        ends = [best]
    plateaus = np.median(posterior.plateau, axis=0)
    for end in ends:
        beyond = np.flatnonzero(sign * plateaus > sign * end)
        if sign * best <= sign * end and beyond.size and np.ptp(outcomes) > 0:
            text = (
                f"{log.roles.outcome!r} is never {'below' if sign < 0 else 'above'} {end:g}, yet "
                f"the forecast plateau is, for {listed(log.names[arm] for arm in beyond)}. If "
                f"{end:g} is the limit, those plateaus and the plan's gain are too hopeful."
            )
            if log.lower_is_better and log.family is GAUSSIAN and end == 0:
                text += " Use --family exponential (family= in Python) to stay above 0."
            return [text]
    return []


def _fixed_by_arm(log: CaseLog) -> list[str]:
    """An effect is measured among one arm's cases, so it needs a column that varies there."""
    _, first = np.unique(log.arm, return_index=True)
    return [
        f"{column.name!r} is the same for all of an arm's cases, so the log cannot tell its effect "
        "from the arms' own skill, and adjusting for it blurs the differences between them."
        for column in log.adjust_for
        if np.array_equal(column.values, column.values[first][log.arm], equal_nan=True)
        and len(np.unique(column.values[first])) > 1
    ]


def _freak_outcomes(log: CaseLog) -> list[str]:
    """Typing slips, and codes such as −999 for a missing value, would drag a mean far away."""
    if not log.family.learns_noise:
        return []
    usable = np.flatnonzero(log.outcome > (0 if log.family is DURATIONS else -np.inf))
    if len(usable) < 20:
        return []
    levels = log.family.link(log.outcome[usable])
    low, middle, high = np.quantile(levels, [0.1, 0.5, 0.9])
    far = levels - middle if log.family is DURATIONS else np.abs(levels - middle)
    freaks = usable[far > _FREAK_SPREADS * (high - low)]
    if high == low or not freaks.size:
        return []
    freaks = freaks[np.argsort(log.rows[freaks])]
    return [
        f"{log.roles.outcome!r} is far from all the others in row "
        f"{listed(log.rows[freaks].tolist(), 5)}, such as {log.outcome[freaks[0]]:g}. It was used "
        "as it stands and may sway the findings; if it is a slip, correct it or leave it blank."
    ]


def _within_arms(posterior: Posterior, values: Floats) -> Floats:
    cases = posterior.cases
    centred = values - (cases.by_arm(values) / cases.by_arm().clip(1))[cases.arm]
    return np.where(np.abs(centred) < 1e-9, 0, centred)


def _declines(log: CaseLog, posterior: Posterior) -> list[str]:
    """A curve never worsens, so test each arm's outcomes for a trend the wrong way."""
    cells, family = posterior.cells, log.family
    weight = cells.weight.sum(axis=1).clip(1e-12)
    place = (cells.weight.cumsum(axis=1) - cells.weight / 2) / weight[:, None] - 0.5
    average = (cells.weight * cells.outcome).sum(axis=1) / weight
    noise = family.variance(family.inside(average, weight))
    if family.learns_noise:
        within = (cells.cases - 1).clip(0).sum(axis=1)
        noise = noise * np.maximum(cells.dispersion, cells.scatter / within.clip(1))
    trend = (cells.weight * place * cells.adjusted).sum(axis=1) / np.sqrt(noise)
    variance = (cells.weight * place**2).sum(axis=1).clip(1e-12)
    worsening = trend if log.lower_is_better else -trend

    if worsening.sum() / np.sqrt(variance.sum()) > -ndtri(_FALSE_ALARMS):
        goes, better = ("rises", "higher") if log.lower_is_better else ("falls", "lower")
        advice = "leave out" if log.lower_is_better else "add"
        unordered = log.roles.order is None and log.roles.experience is None
        return [
            f"{log.roles.outcome!r} {goes} with experience, which was read as getting worse, and "
            f"no learning curve describes that. If {better} is better, {advice} --lower-is-better "
            "(lower_is_better=True in Python)."
            + (" If the newest rows come first, sort them or use --order." if unordered else "")
        ]
    declining = np.flatnonzero(worsening / np.sqrt(variance) > -ndtri(_FALSE_ALARMS / len(weight)))
    if not declining.size:
        return []
    return [
        f"Outcomes have been getting worse for {listed(log.names[arm] for arm in declining)}. "
        "A learning curve cannot show that, so the current level there is too flattering."
    ]
