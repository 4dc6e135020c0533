"""A live bandit's curves, and its shares over time."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from upcurve._arrays import Floats
from upcurve._live.queries.history import Row
from upcurve._reports.labels import short_labels
from upcurve._reports.plots import COLOURS, GREY, Mark, key, percent, plain_number, plot, y_range
from upcurve._server.app.bandits.samples import Curves
from upcurve._server.app.bandits.shown import Shown
from upcurve._server.app.wording import moment

_MOST_DOTS, _LEAST_IN_A_DOT = 10, 20
_MOST_PERIODS, _LEAST_IN_A_PERIOD = 20, 20
_MOST_LINES = 6
_INK = "#17222d"


class Charts(NamedTuple):
    plots: Sequence[Markup]
    key: Markup


def observed_means(experience: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """Of equal runs of cases, in order of experience."""
    order = np.argsort(experience, kind="stable")
    runs = np.array_split(order, np.clip(len(order) // _LEAST_IN_A_DOT, 1, _MOST_DOTS))
    at, means = np.array([(experience[run].mean(), outcomes[run].mean()) for run in runs]).T
    return at, means


def curves(
    shown: Shown, arms: Sequence[str | int], cases: Sequence[Row], fitted: Curves | None
) -> Charts | None:
    """A chart for each of these arms, all on one scale."""
    marks: dict[str | int, list[Mark]] = {arm: [] for arm in arms}
    for arm in arms:
        if fitted is not None:
            marks[arm] += _fitted(fitted, shown.arm_names.index(arm))
        closed = [
            (case.experience, case.outcome)
            for case in cases
            if case.arm == arm and case.outcome is not None
        ]
        if closed:
            means = observed_means(*np.array(closed).T)
            marks[arm].append(Mark("dots", *means, _INK, "mean of a run of cases", size=2.5))
    drawn = {arm: own for arm, own in marks.items() if own}
    if not drawn:
        return None
    every = [mark for own in drawn.values() for mark in own]
    plots = [
        plot(
            own,
            f"Mean outcome of {title} by experience",
            "experience (cases)",
            title=title,
            y_text=percent if shown.is_binary else plain_number,
            y_limits=y_range(every),
        )
        for own, title in zip(drawn.values(), short_labels(map(shown.arm, drawn), 60), strict=True)
    ]
    return Charts(plots, key(every))


def shares(shown: Shown, ranked: Sequence[str | int], cases: Sequence[Row]) -> Charts | None:
    """Lines for the leader and the busiest arms, over periods of equally many cases."""
    count = min(len(cases) // _LEAST_IN_A_PERIOD, _MOST_PERIODS)
    if count < 2:
        return None
    busiest = [arm for arm, _ in Counter(case.arm for case in cases).most_common()]
    arms = list(dict.fromkeys([*ranked[:1], *busiest]))
    named = arms if len(arms) <= _MOST_LINES + 1 else arms[:_MOST_LINES]
    periods = np.array_split(np.arange(len(cases)), count)
    counts = [Counter(cases[place].arm for place in period) for period in periods]
    lines = np.array([[each[arm] / each.total() for each in counts] for arm in named])
    x, labels = np.arange(float(count)), short_labels(map(shown.arm, named))
    marks = [Mark("line", x, *each) for each in zip(lines, COLOURS, labels, strict=False)]
    if others := len(arms) - len(named):
        marks.append(
            Mark("dashes", x, 1 - lines.sum(axis=0), GREY, f"the other {others:,} together")
        )
    times = [cases[period[len(period) // 2]].at for period in periods]
    span = max(times) - min(times)
    form = "%b %Y" if span > 300 * 86_400 else "%d %b" if span > 2 * 86_400 else "%H:%M"
    places = sorted({round(part * (count - 1)) for part in (0.05, 0.5, 0.9)})
    zone = shown.visit.zone
    chart = plot(
        marks,
        "Each arm's share of the cases over time",
        f"cases in order, dated in {moment(times[-1], zone):%Z}",
        y_text=percent,
        y_limits=(0, y_range(marks)[1]),
        x_ticks=[(place, f"{moment(times[place], zone):{form}}") for place in places],
    )
    return Charts([chart], key(marks))


def _fitted(fitted: Curves, arm: int) -> list[Mark]:
    x, now = fitted.experience[:, arm], fitted.now[arm]
    low, middle, high = fitted.levels[:, :, arm]
    past, ahead = np.append(x[x < now], now), np.append(now, x[x > now])
    return [
        Mark("band", x, low, meaning="90% range", top=high),
        Mark("line", past, np.interp(past, x, middle), meaning="fitted curve"),
        Mark("dashes", ahead, np.interp(ahead, x, middle), meaning="with more practice"),
    ]
