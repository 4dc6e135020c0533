"""A simulation's charts and its page."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from upcurve._reports import charts, page, timing
from upcurve._reports.figures import figure_text

_DASHES = ("-", "--", ":", "-.")
MOST_ARMS_SHOWN = 100
_MOST_SIZES_SHOWN = 8
# A bound this many times the greatest regret would flatten the policies on a linear axis.
_FAR_ABOVE = 10


def styles() -> Iterator[dict[str, Any]]:
    """A different colour and dash for each policy."""
    pairs = itertools.cycle(itertools.product(_DASHES, charts.COLOURS))
    return ({"color": colour, "linestyle": dash} for dash, colour in pairs)


def plot(
    axes: Axes | None, regret: pd.DataFrame, margins: pd.DataFrame, unit: str, bounds: pd.DataFrame
) -> Figure:
    def draw(axes: Axes) -> None:
        _draw_bounds(axes, bounds, regret.to_numpy().max())
        _draw_regret(axes, regret, margins, unit)

    return charts.on_axes(axes, draw)


def plot_arrivals(axes: Axes | None, arrivals: pd.DataFrame, unit: str) -> Figure:
    return charts.on_axes(axes, lambda axes: _draw_arrivals(axes, arrivals, unit))


def report(
    *,
    regret: pd.DataFrame,
    margins: pd.DataFrame,
    final: pd.DataFrame,
    summary: pd.DataFrame,
    shares: pd.DataFrame,
    times: pd.DataFrame,
    unit: str,
    title: str,
    note: str,
    setup: Mapping[str, str],
    policies: Mapping[str, str],
    limits: str,
    floors: tuple[list[tuple[str, list[float]]], int],
    caps: tuple[list[tuple[str, list[float]]], int],
    oracle_totals: pd.DataFrame | None,
    arrivals: pd.DataFrame | None,
) -> str:
    price_chart = oracle_totals is not None and charts.to_svg(
        lambda figure: _draw_price(figure, oracle_totals, unit, limits),
        f"The oracle's total with and without {limits}, and the price of fairness as a share",
        height=2.8,
    )
    arrivals_chart = arrivals is not None and charts.to_svg(
        lambda figure: _draw_arrivals(figure.subplots(), arrivals, unit),
        "Cases with and without a final outcome over time",
        height=2.8,
    )
    time_chart = len(summary) > 1 and charts.to_svg(
        lambda figure: timing.draw_against_regret(figure.subplots(), summary),
        "Each policy's final regret against its time a decision",
    )
    sizes_chart = 1 < len(times) <= _MOST_SIZES_SHOWN and charts.to_svg(
        lambda figure: timing.draw_against_arms(figure.subplots(), times),
        "Each policy's time a decision against the number of arms",
    )
    ranked = summary.sort_values("mean", kind="stable")
    busiest = shares.loc[shares.mean(axis=1).nlargest(MOST_ARMS_SHOWN).index]
    return page.render(
        "simulation.html",
        title=title,
        note=note,
        setup=setup,
        policies=policies,
        rows=list(ranked.iterrows()),
        close=[label for label in ranked.index[1:] if not ranked["behind_best_low"][label] > 0],
        shares=shares if len(shares) <= MOST_ARMS_SHOWN else busiest,
        arms=len(shares),
        figure=figure_text,
        limits=limits,
        floors=floors,
        caps=caps,
        price_chart=price_chart,
        arrivals_chart=arrivals_chart,
        times=times,
        time_chart=time_chart,
        sizes_chart=sizes_chart,
        regret_chart=charts.to_svg(
            lambda figure: _draw_regret(figure.subplots(), regret, margins, unit),
            "Mean regret of each policy over time",
        ),
        spread_chart=charts.to_svg(
            lambda figure: _draw_spread(figure.subplots(), final[ranked.index]),
            "The spread of each policy's final regret",
            height=0.8 + 0.3 * len(ranked),
        ),
    )


def _draw_regret(axes: Axes, regret: pd.DataFrame, margins: pd.DataFrame, unit: str) -> None:
    for (label, mean), style in zip(regret.items(), styles(), strict=False):
        axes.plot(regret.index, mean, label=charts.literal(label), **style)
        low, high = mean - margins[label], mean + margins[label]
        axes.fill_between(regret.index, low, high, color=style["color"], alpha=0.15, linewidth=0)
    axes.set(xlabel=unit.capitalize(), ylabel="Mean regret", xlim=(0, regret.index[-1]))
    axes.grid(axis="y")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + (regret.shape[1] - 1) // 16)


def _draw_bounds(axes: Axes, bounds: pd.DataFrame, greatest_regret: float) -> None:
    for (label, line), dash in zip(bounds.items(), itertools.cycle(_DASHES[::-1])):
        axes.plot(line.index, line, label=charts.literal(label), color=charts.GREY, linestyle=dash)
    if (bounds.to_numpy() > _FAR_ABOVE * greatest_regret).any():
        axes.set_yscale("symlog")


def _draw_price(figure: Figure, totals: pd.DataFrame, unit: str, limits: str) -> None:
    left, right = figure.subplots(1, 2, sharex=True)
    for column, style in zip(("without_floors", "with_floors", "price"), styles(), strict=False):
        label = column.replace("_floors", f" {limits}")
        left.plot(totals.index, totals[column], label=label, **style)
    left.set(xlabel=unit.capitalize(), ylabel="The oracle's total", xlim=(0, totals.index[-1]))
    left.legend()
    right.plot(totals.index, totals["share"], color=charts.COLOURS[2])
    right.axhline(0, color=charts.GREY, linewidth=0.5)
    right.set(xlabel=unit.capitalize(), ylabel="Price as a share")
    right.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_arrivals(axes: Axes, arrivals: pd.DataFrame, unit: str) -> None:
    shown = arrivals.loc[:, (arrivals > 0).any()]
    if len(shown.columns):
        colours = dict(zip(arrivals, (*charts.COLOURS[:2], charts.GREY), strict=True))
        layers, labels = shown.to_numpy().T, list(shown.columns)
        axes.stackplot(shown.index, layers, labels=labels, colors=[colours[x] for x in labels])
        axes.legend(loc="upper left")
    axes.set(xlabel=unit.capitalize(), ylabel="Cases", xlim=(0, arrivals.index[-1]))


def _draw_spread(axes: Axes, final: pd.DataFrame) -> None:
    # `boxplot` would pull each whisker in to the nearest trial.
    parts = {"whislo": 0.05, "q1": 0.25, "med": 0.5, "q3": 0.75, "whishi": 0.95}
    boxes = [
        {"label": charts.literal(label), **{part: trials.quantile(q) for part, q in parts.items()}}
        for label, trials in final.items()
    ]
    axes.bxp(boxes, orientation="horizontal", showfliers=False, widths=0.6)
    axes.invert_yaxis()
    axes.set(xlabel="Final regret")
    axes.grid(axis="x")
