"""How late outcomes arrive in a simulation."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Protocol

import numpy as np
import pydantic
from pydantic import Field

from upcurve._arrays import Integers
from upcurve._descriptions import CheckedAs, Count, Description, NonNegative, Number, Pairs, Share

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


_Given = int | Sequence[int] | Integers | Mapping[int, int] | _Distribution | _RandomVariable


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
    zeros : optional
        The steps of an outcome of 0, if they differ: in any of the forms above, or "never".
    per_unit : float, default 0
        Further steps for each unit of the outcome, as when a duration is known only once it ends.
    matures, default_outcome : optional
        What policies are told, as a `Bandit` is, with `matures` in decisions. An outcome that
        equals the default is never reported.

    Examples
    --------
    >>> Delay({0: 300, 600: 1000}, accuracy=0.8)
    Delay(steps={0: 300, 600: 1000}, accuracy=0.8)
    """

    steps: Annotated[_Given, CheckedAs(_Steps)] = 0
    accuracy: Share | None = None
    zeros: Annotated[
        _Given | Literal["never"] | None, CheckedAs(Literal["never"] | _Steps | None)
    ] = None
    per_unit: NonNegative = 0
    matures: Annotated[int, Field(ge=1)] | None = None
    default_outcome: Number | None = None

    @property
    def _follows_outcomes(self) -> bool:
        given = self.zeros, self.matures, self.default_outcome
        return bool(self.per_unit) or given != (None, None, None)

    def _in_words(self) -> str:
        parts = [_in_words(self.steps)]
        if self.per_unit:
            parts.append(f"{self.per_unit:,g} more for each unit of the outcome")
        if self.zeros is not None:
            parts.append(f"for an outcome of 0, {_in_words(self.zeros)}")
        if self.matures is not None:
            parts.append(f"complete after {self.matures:,}")
        if self.default_outcome is not None:
            parts.append(f"silence means {self.default_outcome:g}")
        if self.accuracy is None:
            return "; ".join([*parts, "no provisional values"])
        return "; ".join([*parts, f"provisional values {self.accuracy:.0%} accurate"])


def _in_words(steps: Any) -> str:
    if isinstance(steps, Mapping):
        return ", ".join(
            f"{late:,} from decision {start:,}" for start, late in sorted(steps.items())
        )
    if isinstance(steps, tuple):
        return f"random, {np.mean(steps):,.1f} decisions on average"
    return "never" if steps == "never" else f"{steps:,} decisions"
