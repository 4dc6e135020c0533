"""What a simulation found."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from upcurve._arrays import Floats
from upcurve._descriptions import checked
from upcurve._reports.figures import figure_text
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.floor_report import cap_table, floor_table, side_by_side
from upcurve._simulation.records import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Bounds = Mapping[str, Callable[[int], float]]

_QUANTILES = {"p5": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p90": 0.9, "p95": 0.95}


class Result:
    """The regret of each policy, trial by trial, as `simulate` and `Study.run` return it.

    Start with `summary()`, `plot()` or `save(path)`.

    Attributes
    ----------
    final_regret, regret : DataFrame
        Regret at the horizon by trial, and its mean at each checkpoint.
    shares : DataFrame
        Each arm's share of the cases.
    fairness, caps : DataFrame
        The floors and the caps, beside the shares achieved.
    oracle : str
        What regret is measured against.
    seed : int
        The seed, also where it was drawn.
    """

    def __init__(self, experiment: Experiment, trials: list[Trial]) -> None:
        self._experiment, self._trials = experiment, trials
        self._labels = pd.Index(list(experiment.policies), name="policy")
        self._steps = pd.Index(experiment.checkpoints, name="step")
        self._title, self._note = "Simulation", ""

    @property
    def seed(self) -> int:
        """The seed, also where it was drawn."""
        return self._experiment.seed

    @property
    def oracle(self) -> str:
        """What regret is measured against."""
        return " or ".join(dict.fromkeys(trial.oracle.name for trial in self._trials))

    @property
    def final_regret(self) -> pd.DataFrame:
        """Regret at the horizon: a row a trial, a column a policy."""
        final = [[run.regret[-1] for run in trial.runs] for trial in self._trials]
        return pd.DataFrame(final, columns=self._labels).rename_axis(index="trial")

    @property
    def regret(self) -> pd.DataFrame:
        """Mean regret: a row a checkpoint, a column a policy."""
        return self._by_step(self._of_runs("regret").mean(axis=0))

    @property
    def shares(self) -> pd.DataFrame:
        """Each arm's mean share of the cases under each policy.

        Arms that only some trials have are averaged over those trials.
        """
        sums: dict[tuple[str | int, ...], list[Floats]] = {}
        for trial in self._trials:
            pulls = np.array([run.pulls for run in trial.runs])
            sums.setdefault(trial.names, []).append(pulls / pulls.sum(axis=1, keepdims=True))
        frames = [
            pd.DataFrame(np.sum(shares, axis=0).T, list(names), self._labels)
            for names, shares in sums.items()
        ]
        counts = [pd.Series(len(shares), list(names)) for names, shares in sums.items()]
        totals = pd.concat(frames).groupby(level=0, sort=False).sum()
        trials = pd.concat(counts).groupby(level=0, sort=False).sum()
        return totals.div(trials, axis=0).rename_axis(index="arm")

    @property
    def fairness(self) -> pd.DataFrame:
        """The shares that the floors promised and those achieved: a row a floor and policy.

        A floor is an `arm`'s own, or that of the arm which the oracle puts at a `rank`. `achieved`
        is the mean over the trials. A floor is a probability, so the `lowest` trial can fall short.
        """
        return floor_table(self._experiment, self._trials)

    @property
    def caps(self) -> pd.DataFrame:
        """Each `arm`'s `cap` and the share that it got: a row a cap and policy.

        `achieved` is the mean over the trials. A cap is a probability, so the `highest` trial can
        pass it.
        """
        return cap_table(self._experiment, self._trials)

    @property
    def oracle_totals(self) -> pd.DataFrame:
        """The oracle's mean total at each checkpoint, with and without the floors and caps.

        `price` is their difference, and `share` is that as a part of the total without them.
        """
        fair = np.mean([trial.oracle.totals for trial in self._trials], axis=0)
        free = np.mean([trial.oracle.unlimited_totals for trial in self._trials], axis=0)
        price, sign = free - fair, self._experiment.sign
        columns = {
            "with_floors": sign * fair,
            "without_floors": sign * free,
            "price": price,
            "share": np.divide(price, abs(free), np.where(price, np.nan, 0), where=free != 0),
        }
        return pd.DataFrame(columns, self._steps)

    @property
    def price_of_fairness(self) -> float:
        """What floors and caps cost the oracle over the horizon. It is no part of the regret."""
        return float(self.oracle_totals["price"].iloc[-1])

    @property
    def price_of_fairness_share(self) -> float:
        """The price of fairness as a part of the oracle's total without floors or caps."""
        return float(self.oracle_totals["share"].iloc[-1])

    @property
    def arrivals(self) -> pd.DataFrame:
        """The mean number of cases at each checkpoint that are `final`, `provisional`, `pending`.

        A case that is never reported stays `pending`, even once it has matured.

        Where the horizon counts people or turns the cases are not counted, and `final` is NaN.
        """
        waiting, delay = self._of_runs("pending").mean(axis=(0, 1)), self._experiment.delay
        estimated = waiting * (delay is not None and delay.accuracy is not None)
        final = self._steps - waiting if self._unit() == "decisions" else np.nan
        columns = {"final": final, "provisional": estimated, "pending": waiting - estimated}
        return pd.DataFrame(columns, self._steps)

    @property
    def time_by_arms(self) -> pd.DataFrame:
        """Microseconds a decision, as in `summary`: a row for each number of arms in the trials."""
        arms = pd.Index([len(trial.names) for trial in self._trials], name="arms")
        decisions = [[run.pulls.sum() for run in trial.runs] for trial in self._trials]
        seconds, counts = (
            pd.DataFrame(values, arms, self._labels).groupby("arms").sum()
            for values in (self._of_runs("seconds"), decisions)
        )
        return seconds / counts * 1e6

    def summary(self) -> pd.DataFrame:
        """A row for each policy, on its final regret.

        `behind_best` is the mean difference from the best policy on the same trials, with a 90%
        interval. `microseconds` is processor time a decision, the world's share included.
        """
        final = self.final_regret
        behind = final.sub(final[final.mean().idxmin()], axis=0)
        margin = float(stdtrit(len(final) - 1, 0.95)) * behind.sem()
        decisions = np.sum([[run.pulls.sum() for run in trial.runs] for trial in self._trials], 0)
        columns: dict[str, Any] = {
            "mean": final.mean(),
            "se": final.sem(),
            **{name: final.quantile(level) for name, level in _QUANTILES.items()},
            "behind_best": behind.mean(),
            "behind_best_low": behind.mean() - margin,
            "behind_best_high": behind.mean() + margin,
            "microseconds": self._of_runs("seconds").sum(axis=0) / decisions * 1e6,
            "told_shapes": self._of_runs("used_shapes").any(axis=0),
        }
        return pd.DataFrame(columns, index=self._labels)

    def plot(self, ax: "Axes | None" = None, *, bounds: Bounds | None = None) -> "Figure":
        """Draw mean regret with its 90% interval.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; on a new figure by default.
        bounds : mapping of str to function, optional
            A line for each label, from a function of the horizon: see `upcurve.bounds`.
        """
        from upcurve._reports import regret

        lines = {
            label: [checked(bound(step), float, f"bound {label!r}") for step in self._steps]
            for label, bound in (checked(bounds, Bounds | None, "bounds") or {}).items()
        }
        theory = pd.DataFrame(lines, self._steps)
        return regret.plot(ax, self.regret, self._margins(), self._unit(), theory)

    def plot_time(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each policy's final regret, ± a standard error, against its time a decision.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; on a new figure by default.
        """
        from upcurve._reports import charts, timing

        return charts.on_axes(ax, lambda axes: timing.draw_against_regret(axes, self.summary()))

    def plot_arrivals(self, ax: "Axes | None" = None) -> "Figure":
        """Draw final against provisional or pending outcomes over time (Tang et al., Figure 10).

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; on a new figure by default.
        """
        from upcurve._reports import regret

        return regret.plot_arrivals(ax, self.arrivals, self._unit())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report: one HTML page that needs no other file.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        from upcurve._reports import page, regret

        html = regret.report(
            title=self._title,
            note=self._note,
            setup=self._setup(),
            policies={label: repr(policy) for label, policy in self._experiment.policies.items()},
            summary=self.summary(),
            regret=self.regret,
            margins=self._margins(),
            final=self.final_regret,
            shares=self.shares,
            times=self.time_by_arms,
            unit=self._unit(),
            limits=self._experiment.limits,
            floors=side_by_side(self.fairness, regret.MOST_ARMS_SHOWN),
            caps=side_by_side(self.caps, regret.MOST_ARMS_SHOWN),
            oracle_totals=self.oracle_totals if self._has_price() else None,
            arrivals=self.arrivals if self._experiment.delay else None,
        )
        page.write_page(path, html)

    def __repr__(self) -> str:
        table = self.summary()[["mean", "se", "median", "p95"]].to_string(float_format="%.4g")
        withheld = self._withheld()
        return f"Regret against {self.oracle}\n{table}" + (withheld and f"\nNot told {withheld}")

    def _of_runs(self, field: str) -> Floats:
        """One field of every run, indexed by trial and then policy."""
        return np.array([[getattr(run, field) for run in trial.runs] for trial in self._trials])

    def _by_step(self, values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values.T, self._steps, self._labels)

    def _margins(self) -> pd.DataFrame:
        regret, trials = self._of_runs("regret"), len(self._trials)
        if trials == 1:
            return self._by_step(np.zeros_like(regret[0]))
        errors = regret.std(axis=0, ddof=1) / np.sqrt(trials)
        return self._by_step(stdtrit(trials - 1, 0.95) * errors)

    def _has_price(self) -> bool:
        return bool(self._experiment.limits) and not np.isnan(self.price_of_fairness)

    def _unit(self) -> str:
        return self._trials[0].unit

    def _withheld(self) -> str:
        """Which policies could not use what, in words."""
        labels: dict[str, dict[str, None]] = {}
        for trial in self._trials:
            for label, run in zip(self._labels, trial.runs, strict=True):
                if run.withheld:
                    labels.setdefault(run.withheld, {})[label] = None
        return "; ".join(f"{what} ({', '.join(who)})" for what, who in labels.items())

    def _setup(self) -> dict[str, str]:
        experiment = self._experiment
        arms = sorted({len(trial.names) for trial in self._trials})
        counted = f"{arms[0]:,}" + (f" to {arms[-1]:,}" if arms[1:] else "")
        setup = {
            "World": f"{type(experiment.world).__name__}, {counted} arms",
            "Horizon": f"{experiment.horizon:,} {self._unit()}",
            "Trials": f"{experiment.trials:,}, from seed {experiment.seed}",
            "Oracle": self.oracle,
        }
        if withheld := self._withheld():
            setup["Not told"] = withheld
        if experiment.floors:
            setup["Floors"] = repr(experiment.floors)
        if experiment.caps:
            setup["Caps"] = repr(experiment.caps)
        if self._has_price():
            price, share = self.price_of_fairness, self.price_of_fairness_share
            part = f", or {share:.2%} of the best total without {experiment.limits}"
            setup["Price of fairness"] = figure_text(price) + ("" if np.isnan(share) else part)
        if experiment.delay:
            setup["Delay"] = experiment.delay._in_words()
        if experiment.lower_is_better:
            setup["Direction"] = "lower outcomes are better"
        return setup
