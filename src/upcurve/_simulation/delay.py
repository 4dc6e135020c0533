"""How late outcomes arrive in a simulation."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Protocol

import numpy as np
import pydantic
from pydantic import Field

from upcurve._arrays import Integers
from upcurve._descriptions import CheckedAs, Count, Description, Pairs, Share

_QUANTILES = 1000


def _as_quantiles(steps: Any) -> Any:
    """A SciPy distribution becomes equally likely values, which JSON can hold."""
    quantile = getattr(steps, "ppf", None) or getattr(steps, "icdf", None)
    if quantile is None:
        return steps
    try:
        values = np.round(quantile((np.arange(_QUANTILES) + 0.5) / _QUANTILES))
    except TypeError:
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise ValueError("the distribution needs valid parameters, as in scipy.stats.geom(0.01)")
    if values[0] < 0:
        raise ValueError(f"the distribution gives delays as low as {values[0]:g}; the least is 0")
    return values.tolist()


_Steps = Annotated[
    Count
    | Annotated[tuple[Count, ...], Field(min_length=1)]
    | Annotated[Mapping[Count, Count], Field(min_length=1), Pairs],
    pydantic.BeforeValidator(_as_quantiles),
]


class _Distribution(Protocol):
    def ppf(self, q: Any, /) -> Any: ...


class _RandomVariable(Protocol):
    def icdf(self, p: Any, /) -> Any: ...


class Delay(Description):
    """An outcome arrives after `steps` further decisions.

    Parameters
    ----------
    steps : int, sequence of int, SciPy distribution or mapping of int to int
        A number; a distribution, as a SciPy one or a list of equally likely values; or a schedule,
        from a decision's number to the delay from there on. Before a schedule's first entry there
        is no delay.
    accuracy : float, optional
        If given, a provisional value comes at once, and equals the final one with this probability.
        Otherwise a binary one is the opposite, and any other is a fresh draw.

    Examples
    --------
    >>> Delay({0: 300, 600: 1000}, accuracy=0.8)
    Delay(steps={0: 300, 600: 1000}, accuracy=0.8)
    """

    steps: Annotated[
        int | Sequence[int] | Integers | Mapping[int, int] | _Distribution | _RandomVariable,
        CheckedAs(_Steps),
    ]
    accuracy: Share | None = None

    def _in_words(self) -> str:
        if isinstance(self.steps, Mapping):
            periods = sorted(self.steps.items())
            late = ", ".join(f"{steps:,} from decision {start:,}" for start, steps in periods)
        elif isinstance(self.steps, tuple):
            late = f"random, {np.mean(self.steps):,.1f} decisions on average"
        else:
            late = f"{self.steps:,} decisions"
        if self.accuracy is None:
            return f"{late}; no provisional values"
        return f"{late}; provisional values {self.accuracy:.0%} accurate"
