"""Charts that take the width that they are given, while their text keeps its size.

Matplotlib fixes a figure's size when it draws, and takes seconds over a chart for each of 60 arms.
Here positions are percentages of the frame, which the browser lays out.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from markupsafe import Markup

from upcurve._arrays import Floats
from upcurve._reports.labels import short_labels
from upcurve._reports.page import render

Range = tuple[float, float]
Tick = tuple[float, str]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#66707a"

# As percentages of a chart's frame on a phone.
_LETTER_WIDTH, _LETTER_HEIGHT = 2.5, 6.5


@dataclass(frozen=True)
class Mark:
    """A line, dots, or a band from `y` up to `top`. It is in the key if it has a `meaning`."""

    kind: Literal["line", "dashes", "dots", "band"]
    x: Floats
    y: Floats
    colour: str = COLOURS[0]
    meaning: str = ""
    top: Floats | None = None
    names: Sequence[object] = ()
    """One for each dot, written beside it where there is room, the first ones first."""
    size: float = 2
    """A line's width or a dot's radius, in pixels."""


def plain_number(value: float) -> str:
    text = f"{value / 1e6:,.7g}M" if 1e6 <= abs(value) < 1e10 else f"{value:z,.7g}"
    return text.replace("-", "−")


def percent(value: float) -> str:
    return f"{value * 100:z.6g}%".replace("-", "−")


def y_range(marks: Iterable[Mark]) -> Range:
    """A vertical scale that holds all these marks, for charts that are to share one."""
    return _padded([edge for mark in marks for edge in (mark.y, mark.top) if edge is not None])


def plot(
    marks: Sequence[Mark],
    description: str,
    x_label: str,
    *,
    title: object = "",
    y_text: Callable[[float], str] = plain_number,
    y_limits: Range | None = None,
    x_text: Callable[[float], str] = plain_number,
    x_ticks: Sequence[Tick] | None = None,
) -> Markup:
    """A chart, ready to go in a page. `description` is what a screen reader says."""
    across, up = _padded([mark.x for mark in marks], 0.02), y_limits or y_range(marks)
    if x_ticks is None:
        x_ticks = [(at, x_text(at)) for at in _ticks(across, whole=x_text is plain_number)]

    def left(x: Floats | float) -> Floats:
        return np.asarray(np.round(100 * (x - across[0]) / (across[1] - across[0]), 1))

    def down(y: Floats | float) -> Floats:
        return np.asarray(np.round(100 * (up[1] - y) / (up[1] - up[0]), 1))

    def path(mark: Mark) -> str:
        x, y = mark.x, mark.y
        if mark.top is not None:
            x, y = np.r_[x, x[::-1]], np.r_[y, mark.top[::-1]]
        return "M" + " ".join(f"{a:g},{b:g}" for a, b in zip(left(x), down(y), strict=True))

    dots = [
        (float(x), float(y), mark, mark.names[index] if mark.names else None)
        for mark in marks
        if mark.kind == "dots"
        for index, (x, y) in enumerate(zip(left(mark.x), down(mark.y).clip(0, 100), strict=True))
    ]
    y_ticks = [(down(at), y_text(at)) for at in _ticks(up, whole=False)]
    chart = render(
        "plot.html",
        title=title,
        description=description,
        x_label=x_label,
        x_ticks=[(left(at), text) for at, text in x_ticks],
        y_ticks=y_ticks,
        margin=max((len(text) for _, text in y_ticks), default=0) + 2,
        paths=[(mark, path(mark)) for mark in marks if mark.kind != "dots" and len(mark.x)],
        dots=dots,
        names=_placed_names([(x, y, name) for x, y, _, name in dots if name is not None]),
    )
    return Markup(chart)


def key(marks: Iterable[Mark]) -> Markup:
    """What the marks of one or more charts mean."""
    distinct = {mark.meaning: mark for mark in marks if mark.meaning and len(mark.x)}
    return Markup(render("key.html", marks=distinct.values()))


def _padded(values: Sequence[Floats], share: float = 0.05) -> Range:
    joined = np.concatenate(values)
    low, high = float(joined.min()), float(joined.max())
    margin = (high - low) * share or abs(high) * share or 1.0
    return low - margin, high + margin


def _ticks(limits: Range, whole: bool) -> list[float]:
    """Two to five round numbers; fewer where they are long."""
    low, high = limits
    rough = (high - low) / (3 if whole and high >= 1000 else 4.5)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
    step = max(step, 1) if whole else step
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _placed_names(
    dots: Sequence[tuple[float, float, object]],
) -> list[tuple[float, float, str, bool]]:
    """The names that cover neither another name nor its dot, and whether each is to the right."""
    placed: list[tuple[float, float, str, bool]] = []
    taken = [(x - 1, x + 1, y, _LETTER_HEIGHT / 2) for x, y, _ in dots]
    labels = short_labels([name for *_, name in dots], 16)
    for (x, y, _), label in zip(dots, labels, strict=True):
        width = 3 + _LETTER_WIDTH * len(label)
        for right in (x < 50, x >= 50):
            start, end = (x + 1.5, x + width) if right else (x - width, x - 1.5)
            clash = any(a < end and start < b and abs(y - at) < reach for a, b, at, reach in taken)
            if not clash and start >= 0 and end <= 100:
                placed.append((x, y, label, right))
                taken.append((start, end, y, _LETTER_HEIGHT))
                break
    return placed
