"""The charts of a plan's report."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from markupsafe import Markup

from upcurve._analysis.fit.survival import kaplan_meier
from upcurve._analysis.plan import funnel
from upcurve._analysis.plan.cusum import Cusum
from upcurve._analysis.plan.wording import Wording
from upcurve._arrays import Floats, Integers
from upcurve._model.families import BERNOULLI, COUNTS
from upcurve._reports.plots import COLOURS, GREY, Mark, key, percent, plain_number, plot, y_range

MOST_PANELS = 60

_BLUE, _ORANGE, _GREEN = COLOURS[:3]
_INK = "#1c2630"
_PATH_POINTS = 240
_NAMED_DOTS = 60
_WIDEST_AXIS = 4


@dataclass(frozen=True)
class Charts:
    """One or more charts that share a key."""

    key: Markup
    plots: list[Markup]


def curves(words: Wording) -> Charts:
    arms = words.ranking[:MOST_PANELS]
    panels = [_curve(words, arm) for arm in arms]
    marks = [mark for panel in panels for mark in panel]
    limits, own = y_range(marks), list(map(y_range, panels))
    # One arm that is far from the rest must not flatten their curves.
    is_shared = np.ptp(limits) <= _WIDEST_AXIS * np.median(np.ptp(own, axis=1))
    unit = "earlier cases" if words.log.segment is None else "earlier cases in the segment"
    plots = [
        plot(
            panel,
            f"The learning curve of {words.name(arm)}",
            unit,
            title=_title(words, arm),
            y_text=_level_text(words),
            y_limits=limits if is_shared else its,
        )
        for arm, panel, its in zip(arms, panels, own, strict=True)
    ]
    return Charts(key(marks), plots)


def _curve(words: Wording, arm: int) -> list[Mark]:
    log, forecast = words.log, words.proposal.forecast
    own = np.flatnonzero(log.arm == arm)
    if len(own):
        first, now = float(log.experience[own].min()), float(log.experience[own].max() + 1)
    else:
        first = now = float(forecast.experience[arm])
    reach = max(1.5 * (now - first), 10 if log.segment is None else 4)
    if not len(own):
        reach = max(reach, float(np.median(log.cases_by_arm())) if log.segment is None else 0)
    x = np.unique(np.append(np.linspace(0, 1, 40) ** 1.5 * reach + first, now))
    low, middle, high = np.quantile(
        forecast.curve(arm, x, forecast.thinning(800)), [0.05, 0.5, 0.95], axis=0
    )
    marks = [
        Mark("band", x, low, _BLUE, "90% range", top=high),
        Mark("line", x[x <= now], middle[x <= now], _BLUE, "estimated level"),
        Mark("dashes", x[x >= now], middle[x >= now], _BLUE, "forecast"),
        Mark(
            "dots", *_run_averages(words, own), _INK, "adjusted average of a run of cases", size=2.5
        ),
    ]
    if (competence := words.proposal.competence) is not None:
        marks.append(
            Mark("dashes", x[[0, -1]], np.full(2, competence.target), _GREEN, "target", size=1.5)
        )
    return marks


def _run_averages(words: Wording, own: Integers) -> tuple[Floats, Floats]:
    log, outcome = words.log, words.findings.adjusted
    own = own[~np.isnan(outcome[own])]
    own = own[np.argsort(log.experience[own], kind="stable")]
    size = 8 if log.family in (BERNOULLI, COUNTS) else 3
    starts = np.linspace(0, len(own), np.clip(len(own) // size, 1, 12) + 1).astype(np.int64)
    runs = [own[a:b] for a, b in pairwise(starts) if b > a]
    means = np.array([outcome[run].mean() for run in runs])
    return np.array([log.experience[run].mean() for run in runs]), (
        means.clip(0, 1) if words.is_rate else means
    )


def calendar(words: Wording) -> Charts | None:
    if (table := words.findings.calendar) is None:
        return None
    dates = pd.DatetimeIndex(table.index) if words.log.dated else None
    x = table.index.to_numpy(np.float64) if dates is None else _days(dates)
    low, mean, high = (table[column].to_numpy() for column in ("low", "mean", "high"))
    marks = [
        Mark("band", x, low, _ORANGE, "90% range", top=high),
        Mark("line", x, mean, _ORANGE, "the average arm, with practice held fixed"),
    ]
    ticks = None
    if dates is not None:
        span = dates[-1] - dates[0]
        at = pd.DatetimeIndex([dates[0] + span * share for share in (0.1, 0.5, 0.9)])
        form = "%b %Y" if span.days > 180 else "%d %b %Y" if span.days > 3 else "%d %b %H:%M"
        ticks = list(zip(_days(at).tolist(), at.strftime(form), strict=True))
    chart = plot(
        marks,
        "The calendar's effect on results",
        str(words.log.roles.order or ""),
        y_text=_level_text(words),
        x_ticks=ticks,
    )
    return Charts(key(marks), [chart])


def survival(words: Wording) -> Charts:
    """Kaplan and Meier's curves, on one scale."""
    log, plots = words.log, []
    assert log.follow_up is not None
    arms = [arm for arm in words.ranking if arm < len(log.names)][:MOST_PANELS]
    for arm in arms:
        days, shares = kaplan_meier(log.follow_up.take(log.arm == arm))
        kept = np.unique(np.linspace(0, len(days) - 1, _PATH_POINTS).astype(np.int64))
        x, y = days[kept].repeat(2)[1:], shares[kept].repeat(2)[:-1]
        plots.append([Mark("line", x, y, _BLUE, f"share with ‘{log.roles.outcome}’")])
    marks = [mark for panel in plots for mark in panel]
    return Charts(
        key(marks),
        [
            plot(
                panel,
                f"The Kaplan–Meier curve of {words.name(arm)}",
                "days",
                title=_title(words, arm),
                y_text=percent,
                y_limits=y_range(marks),
            )
            for arm, panel in zip(arms, plots, strict=True)
        ],
    )


def _days(dates: pd.DatetimeIndex) -> Floats:
    return np.asarray((dates.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D"))


def prices(words: Wording) -> Charts | None:
    proposal = words.proposal
    if len(proposal.eligible) == 1:
        return None
    floors, costs = proposal.prices()
    marks = [Mark("line", floors, costs, _BLUE, f"cost in ‘{words.outcome}’ over the horizon")]
    if np.ptp(least := proposal.limits.least) == 0:
        here = least[:1] / proposal.next_cases, np.array([proposal.price_of_fairness])
        marks.append(Mark("dots", *here, _ORANGE, "this plan", size=5))
    description = "The price of fairness as the floor rises"
    return Charts(
        key(marks), [plot(marks, description, "least share for every arm", x_text=percent)]
    )


def funnel_plot(words: Wording) -> Charts | None:
    monitoring = words.proposal.monitoring
    table = monitoring.table.query("outcomes > 0")
    if len(table) < 2:
        return None
    span = max(table["outcomes"].min() * 0.6, 1), table["outcomes"].max() * 1.1 + 1
    x = np.unique(np.geomspace(*span, 50).round())
    inner, outer = (monitoring.funnel_limits(x, each) for each in (funnel.INNER, funnel.OUTER))
    marks = [
        Mark("band", x, inner[0], GREY, "95% limits", top=inner[1]),
        *(Mark("dashes", x, edge, GREY, "99.8% limits", size=1.2) for edge in outer),
        Mark("line", x[[0, -1]], np.full(2, monitoring.outcomes.average), GREY, "average", size=1),
    ]
    for side, colour in {"worse": _ORANGE, "better": _GREEN, "within": _BLUE}.items():
        part = table[table["funnel"] == side]
        meaning = "within the limits" if side == "within" else f"{side} than the limits"
        at = part["outcomes"].to_numpy(np.float64), part["adjusted"].to_numpy()
        names = part.index.tolist() if len(part) <= _NAMED_DOTS else ()
        marks.append(Mark("dots", *at, colour, meaning, names=names, size=4))
    description = "A funnel plot of each arm's adjusted mean by its number of cases"
    chart = plot(marks, description, "cases with an outcome", y_text=_level_text(words))
    return Charts(key(marks), [chart])


def cusums(words: Wording) -> Charts:
    monitoring = words.proposal.monitoring
    outcomes = monitoring.table["outcomes"].tolist()
    return _cusums(words, monitoring.cusums, "risk-adjusted CUSUM", _ORANGE, "alarm", outcomes)


def lc_cusums(words: Wording) -> Charts | None:
    if (competence := words.proposal.competence) is None:
        return None
    return _cusums(words, competence.cusums, "LC-CUSUM", _GREEN, "competence shown", None)


def _cusums(
    words: Wording,
    tests: list[Cusum | None],
    name: str,
    colour: str,
    signal: str,
    ends: list[int] | None,
) -> Charts:
    """`ends` numbers each arm's last case, where a test does not start from its first."""
    plots, shown = [], []
    for arm in words.ranking[:MOST_PANELS]:
        if arm >= len(tests) or (test := tests[arm]) is None:
            continue
        path = np.append(0, test.path)
        x = np.arange(len(path), dtype=np.float64) + (
            0 if ends is None else ends[arm] - len(test.path)
        )
        # Each stretch keeps its peak, so that no crossing of the limit is lost.
        stretches = np.array_split(np.arange(len(path)), min(len(path), _PATH_POINTS))
        kept = np.unique([0, *(each[path[each].argmax()] for each in stretches), len(path) - 1])
        first = [] if test.signal is None else [test.signal]
        marks = [
            Mark("dashes", x[[0, -1]], np.full(2, test.limit), colour, "limit", size=1.5),
            Mark("line", x[kept], path[kept], _BLUE, name, size=1.5),
            Mark("dots", x[first], path[first], colour, signal, size=4),
        ]
        shown += marks
        description = f"The {name} of {words.name(arm)}"
        plots.append(plot(marks, description, "cases with an outcome", title=_title(words, arm)))
    return Charts(key(shown), plots)


def _title(words: Wording, arm: int) -> str:
    status = words.arms["status"].iloc[arm]
    if words.alone:
        return ""
    return words.name(arm) if status == "eligible" else f"{words.name(arm)} ({status})"


def _level_text(words: Wording) -> Callable[[float], str]:
    return percent if words.is_rate else plain_number
