"""Whether an estimator's bias fades fast enough for Theorem 1 (Tang et al., section 4.6)."""

import dataclasses
import math
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from upcurve._arrays import Floats
from upcurve._descriptions import NonNegative, checked
from upcurve._engine.families import Family, outcome_range
from upcurve._engine.stream import key_for, settled_seed
from upcurve._errors import InputError
from upcurve._limits import MAX_BIAS_CASES, MAX_TRIALS
from upcurve.curves import Curve
from upcurve.estimators import Estimator
from upcurve.worlds import Rising

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Cases = Annotated[int, Field(ge=2, le=MAX_BIAS_CASES)]
_POINTS = 20
# A bias within this many standard errors of 0 cannot be told from the simulation's own noise.
_CLEAR = 3


class BiasCheck:
    """An estimator's bias by the number of cases.

    `table` has the `bias`, its standard error `se`, whether it is `clear` of that noise, and the
    most that the theorem allows: `allowed` = √(2 log n / (n · Cʷ)) / 10.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @property
    def slope(self) -> float:
        """Of log |bias| on log n, over the clear points; NaN with fewer than three.

        Noise alone has a slope of −½, so the other points are left out.
        """
        return float(self._line()[0])

    @property
    def holds(self) -> bool:
        """Whether the slope is below −½, or no bias is left to see at the most cases."""
        last = self.table.iloc[-1]
        return bool(self.slope < -0.5 or not (last["clear"] or math.isnan(last["bias"])))

    @property
    def warm_up(self) -> int | None:
        """The fewest cases checked from which the bias is not clearly over what is allowed."""
        within = self.table["bias"].abs() - _CLEAR * self.table["se"] <= self.table["allowed"]
        lasting = self.table.index[within[::-1].cummin()[::-1]]
        return int(lasting[0]) if len(lasting) else None

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the bias on log scales, with the fitted line and the allowance, on `ax` if given."""
        from upcurve._reports import bias

        return bias.plot(ax, self.table, *self._line())

    def __repr__(self) -> str:
        return f"BiasCheck(holds={self.holds}, slope={self.slope:.2f}, warm_up={self.warm_up})"

    def _line(self) -> Floats:
        clear = self.table["bias"][self.table["clear"]]
        if len(clear) < 3:
            return np.full(2, math.nan)
        return np.polyfit(np.log(clear.index), np.log(clear.abs()), 1)


def check_bias(
    estimator: Estimator | str,
    curve: Curve,
    *,
    cases: tuple[int, int] = (10, 1000),
    trials: int = 400,
    experience: float = 0,
    family: Family = "bernoulli",
    sd: float = 1,
    seed: int | None = None,
) -> BiasCheck:
    """Simulate one arm, and compare the estimates with its plateau.

    Parameters
    ----------
    estimator : Estimator or str
        It is told the curve without its plateau.
    curve : Curve
        The arm's true curve.
    cases : (int, int), default (10, 1000)
        The fewest and the most cases to check.
    trials : int, default 400
        More trials see a smaller bias.
    experience : float, default 0
        What the arm starts with.
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, default "bernoulli"
        The distribution of an outcome.
    sd : float, default 1
        The standard deviation of a Gaussian outcome.
    seed : int, optional
        Makes the check repeatable.
    """
    chosen: Estimator = checked(estimator, Estimator, "estimator")
    curve, family = checked(curve, Curve, "curve"), checked(family, Family, "family")
    if unknown := curve._unknown():
        raise InputError(f"curve is the truth to simulate, so it needs its {' and '.join(unknown)}")
    low, high = outcome_range(family)
    for name in ("start", "plateau"):
        if not low <= (value := curve._known(name)) <= high:
            raise InputError(
                f"the curve's {name} is {value:g}, but a {family} mean is from {low:g} to "
                f"{high:g}; for other outcomes set family"
            )
    world = Rising((curve,), family=family, sd=sd)
    fewest, most = checked(cases, tuple[_Cases, _Cases], "cases")
    if fewest >= most:
        raise InputError(f"cases must rise from the fewest to the most, not {fewest} to {most}")
    trials = checked(trials, Annotated[int, Field(ge=2, le=MAX_TRIALS)], "trials")
    sizes = np.unique(np.geomspace(fewest, most, _POINTS).round().astype(np.int64))
    practice = checked(experience, NonNegative, "experience") + np.arange(most, dtype=float)
    rng = np.random.default_rng(key_for(settled_seed(seed), "bias"))
    means, told = curve(practice), dataclasses.replace(curve, plateau=None)
    estimates = pd.DataFrame(
        chosen._path(_draw(rng, world, means), practice, told, sizes, family) for _ in range(trials)
    )
    bias, error = estimates.mean().to_numpy() - curve._known("plateau"), estimates.sem().to_numpy()
    with np.errstate(divide="ignore"):
        allowed = np.sqrt(2 * np.log(sizes) / (sizes * chosen._cw_path(practice, told, sizes))) / 10
    clear = np.abs(bias) > _CLEAR * error + 1e-12 * np.abs(means).max()
    columns = {"bias": bias, "se": error, "clear": clear, "allowed": allowed}
    return BiasCheck(pd.DataFrame(columns, pd.Index(sizes, name="cases")))


def _draw(rng: np.random.Generator, world: Rising, means: Floats) -> Floats:
    if world.family == "gaussian":
        return rng.normal(means, world.sd)
    if world.family == "exponential":
        return rng.exponential(means)
    counts = rng.poisson(means) if world.family == "poisson" else rng.random(len(means)) < means
    return counts.astype(float)
