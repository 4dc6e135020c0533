"""Matplotlib figures as inline SVG: no pyplot, one style, and the same bytes every time."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any, cast

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from upcurve._forks import new_lock
from upcurve._reports.labels import printable, shortened
from upcurve._reports.plots import COLOURS as COLOURS
from upcurve._reports.plots import GREY as GREY

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # Text stays text, so the browser can draw any script.
    "svg.hashsalt": "upcurve",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": "#e3e7eb",
    "legend.frameon": False,
}
_STYLE_LOCK = new_lock()  # Matplotlib's settings are global.


def literal(text: object, longest: int = 40) -> str:
    """A user's text as a label that Matplotlib draws as it is, shortened in the middle to fit."""
    label = shortened(printable(text), longest)
    if label.startswith("_"):
        label = f"\u200b{label}"  # A legend would hide it.
    return label.replace("$", r"\$")


def on_axes(axes: Axes | None, draw: Callable[[Axes], object]) -> Figure:
    """Draw for a user, on their axes or else on a new figure that a notebook shows."""
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(layout="constrained")[1]
    draw(axes)
    return cast(Figure, axes.get_figure(root=True))


def to_svg(
    draw: Callable[[Figure], object], description: str, *, width: float = 8, height: float = 3.5
) -> Markup:
    """Let `draw` fill a figure of this many inches, and return it ready to go in a page.

    `description` is what a screen reader says. Users' text in the figure goes through `literal`.
    """
    drawn = io.StringIO()
    with _STYLE_LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure)
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(drawn, format="svg", metadata=unsigned)
    body = drawn.getvalue().partition("<svg")[2].partition(">")[2]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # Each figure would repeat the same ids.
    opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
    return opening.format(description, width * 72, height * 72) + Markup(body)
