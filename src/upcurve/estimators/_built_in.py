"""The built-in estimators' descriptions, and the state that each starts from."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from upcurve._arms import Arm
from upcurve._arrays import Floats, Integers
from upcurve._compile.cache import entry
from upcurve._descriptions import NonNegative, Number, Positive, brief, checked, listing
from upcurve._engine import families
from upcurve._engine.families import Family
from upcurve._errors import InputError
from upcurve._limits import MAX_CANDIDATES, MAX_TABLE_VALUES
from upcurve.curves import Curve, Flat
from upcurve.curves._packed import PLATEAU, needs_table, pack
from upcurve.estimators import _fits
from upcurve.estimators._base import Estimator
from upcurve.estimators._candidates import candidates, unknown_shape
from upcurve.estimators._exact import DIGITS
from upcurve.estimators._fits import Fits, Method, note_case, note_outcome

# The plateaus at which a binary likelihood is kept, for one curve and for each of many.
_FINE, _COARSE = 64, 32
# The experience that unknown shapes are expected to play out over, without a horizon.
_USUAL_SPAN = 1000
# The weights within one block of discounted cases span this factor.
_BLOCK_SPAN = 2.0**40
# Fills the slot of an arm whose shape is not needed.
_UNUSED = Flat()


class BuiltIn(Estimator, abstract=True):
    _code: ClassVar[int]

    def estimate(
        self,
        outcomes: ArrayLike,
        experience: ArrayLike | None = None,
        curve: Curve | None = None,
        *,
        family: Family = "bernoulli",
    ) -> float:
        """The plateau that `LUCB` would find in these cases, or NaN if they do not tell yet.

        Parameters
        ----------
        outcomes : array_like
            In the order in which the cases were made.
        experience : array_like, optional
            Of each case; by default 0, 1, 2 and so on.
        curve : Curve, optional
            What is known of the arm's curve.
        family : {"bernoulli", "gaussian", "exponential", "poisson"}, default "bernoulli"
            The distribution of an outcome.
        """
        family = checked(family, Family, "family")
        values = np.array(checked(outcomes, tuple[Number, ...], "outcomes"), float)
        low, high = families.outcome_range(family)
        for value in values[(values < low) | (values > high)][:1]:
            self._refuse(f"a {family} outcome is from {low:g} to {high:g}, not {value:g}")
        practice = _checked_experience(range(len(values)) if experience is None else experience)
        if len(practice) != len(values):
            self._refuse(f"there are {len(values)} outcomes, and experience for {len(practice)}")
        return float(self._run(values, practice, curve, np.array([len(values)]), family)[0, 0])

    def cw(self, experience: ArrayLike, curve: Curve | None = None) -> float:
        """Cʷ (Definition 5) after cases at this `experience` on this `curve`, as `LUCB` has it."""
        practice, curve = _checked_experience(experience), checked(curve, Curve | None, "curve")
        if curve and self._code >= _fits.MOMENTS and (unknown := unknown_shape(curve)):
            self._refuse(f"Cʷ depends on the curve's {' and '.join(unknown)}, which is unknown")
        return float(self._cw_path(practice, curve, np.array([len(practice)]))[0])

    def _cw_path(self, experience: Floats, curve: Curve | None, sizes: Integers) -> Floats:
        worth = self._shapes_known()._run(0 * experience, experience, curve, sizes, "gaussian")[1]
        return np.asarray(worth / np.maximum(sizes, 1))

    def _shapes_known(self) -> "BuiltIn":
        """The estimator as it would be if it took every curve at its word."""
        return self

    def _path(
        self, outcomes: Floats, experience: Floats, curve: Curve, sizes: Integers, family: Family
    ) -> Floats:
        return np.asarray(self._run(outcomes, experience, curve, sizes, family)[0])

    def _run(
        self, outcomes: Floats, experience: Floats, curve: Any, sizes: Integers, family: Family
    ) -> Floats:
        """The estimate and n · Cʷ, in two rows, after each of these numbers of cases."""
        curve = checked(curve, Curve | None, "curve")
        arm = Arm("the arm", curve and dataclasses.replace(curve, plateau=None))
        reach = float(experience.max(initial=0))
        fits = self._start([arm], family, 1, len(outcomes), reach, max(reach, 1))
        found = np.empty((2, len(sizes)))
        arguments = fits, np.array(outcomes, float), np.array(experience, float), sizes, found
        entry(_replay, *arguments)(*arguments)
        return found

    def _check_names(self, arms: Sequence[Arm]) -> None:
        """Refuse settings that name a parameter which no curve has."""

    def _code_for(self, arm: Arm) -> int:
        return self._code

    def _candidates(self, arm: Arm, span: float, binary: bool) -> Sequence[Curve]:
        return ()

    def _prior(self, binary: bool) -> tuple[float, float]:
        return 0.0, 0.0

    def _discount(self) -> float:
        return 1.0

    def _keeps_history(self, arms: Sequence[Arm]) -> bool:
        return False

    def _start(
        self,
        arms: Sequence[Arm],
        family: Family,
        case_types: int,
        capacity: int,
        reach: float,
        horizon: float | None,
    ) -> Fits:
        self._check_names(arms)
        binary, discount = family == "bernoulli", self._discount()
        block = max(1, int(math.log(_BLOCK_SPAN) / -math.log(discount))) if discount < 1 else 1
        codes = np.array([self._code_for(arm) for arm in arms], np.int64)
        shaped = codes >= _fits.MOMENTS
        # Counted before any candidate is made, so that too many are refused at once.
        counts = np.where(codes == _fits.DISCOUNTED, capacity // block + 1, 1)
        counts[shaped] = [self._count(arms[arm]) for arm in np.flatnonzero(shaped).tolist()]
        nodes = (_COARSE if counts.max() > 1 else _FINE) if binary and shaped.any() else 0
        cells = case_types, len(arms)
        slots = case_types, int(counts.sum())
        if math.prod(slots) * (_fits.SUMS * DIGITS + nodes) > MAX_TABLE_VALUES:
            raise InputError(
                f"{self!r} would hold over {MAX_TABLE_VALUES:,} numbers, which is the limit; use "
                "fewer arms, case types, candidates or cases"
            )
        curves = [
            curve
            for arm in arms
            for curve in self._candidates(arm, arm.experience + (horizon or _USUAL_SPAN), binary)
        ]
        plateaus = np.sin((np.arange(nodes) + 0.5) * np.pi / (2 * max(nodes, 1))) ** 2
        mean, weight = self._prior(binary)
        log_prior = weight * (mean * np.log(plateaus) + (1 - mean) * np.log1p(-plateaus))
        firsts = np.concatenate([[0], np.cumsum(counts)])
        packed = pack(curves, reach)
        packed.rows[:, PLATEAU] = 0  # Not NaN, so that equal states compare equal.
        method = Method(codes, firsts, packed, plateaus, mean, weight, discount, block)
        fits = Fits(
            method=method,
            sums=np.zeros((*slots, _fits.SUMS, DIGITS), np.int64),
            likelihood=np.tile((log_prior / _fits.LIKELIHOOD_UNIT).astype(np.int64), (*slots, 1)),
            pending=np.zeros(cells),
            chosen=np.tile(firsts[:-1], (case_types, 1)),
            plateau=np.zeros(cells),
            weight=np.zeros(cells),
            worth=np.zeros(cells),
        )
        for position in np.flatnonzero(codes == _fits.KNOWN).tolist():
            fits.plateau[:, position] = getattr(arms[position].curve, "plateau", None)
            fits.weight[:, position] = fits.worth[:, position] = math.inf
        return fits

    def _count(self, arm: Arm) -> int:
        return 1


class Mean(BuiltIn):
    """The plain mean of the outcomes. With it, `LUCB` is UCB."""

    _code = _fits.MEAN


class Reweighted(BuiltIn):
    """A mean in which an arm's nth case weighs n. It needs no shape.

    Examples
    --------
    >>> Reweighted().estimate([0, 0, 1])
    0.5
    """

    _code = _fits.REWEIGHTED


class Discounted(BuiltIn):
    """A mean in which older cases weigh less. It needs no shape.

    Its Cʷ falls as 1 / n, so its width stops shrinking.

    Parameters
    ----------
    discount : float, default 0.9
        Each of an arm's cases weighs this times the next.
    """

    _code = _fits.DISCOUNTED

    discount: Annotated[float, Field(gt=0, lt=1)] = 0.9

    def _discount(self) -> float:
        return self.discount

    def _keeps_history(self, arms: Sequence[Arm]) -> bool:
        return True


class FromShapes(BuiltIn, abstract=True):
    """Uses each arm's curve, and learns the parameters of its shape that are unknown."""

    _: KW_ONLY
    ranges: Mapping[str, tuple[Number, Number]] = field(default_factory=dict)
    unknown: Sequence[str] = ()
    candidates: Annotated[int, Field(ge=2, le=MAX_CANDIDATES)] = 128

    def _check(self) -> None:
        if "plateau" in self.ranges:
            self._refuse("ranges are for a shape's parameters; for a prior on the plateau use MAP")
        for name, (low, high) in self.ranges.items():
            if low >= high:
                self._refuse(f"the range of {name} must rise, not go from {low:g} to {high:g}")

    def _check_names(self, arms: Sequence[Arm]) -> None:
        known = {field.name for arm in arms if arm.curve for field in dataclasses.fields(arm.curve)}
        for name in (*self.ranges, *self.unknown) if known else ():
            if name not in known:
                self._refuse(f"no curve has a {brief(name)}; they have {listing(sorted(known))}")

    def _code_for(self, arm: Arm) -> int:
        if arm.curve is None:
            return _fits.REWEIGHTED
        return self._code if self._told(arm.curve).plateau is None else _fits.KNOWN

    def _shapes_known(self) -> BuiltIn:
        return dataclasses.replace(self, unknown=())

    def _told(self, curve: Curve) -> Curve:
        if not self.unknown:
            return curve
        names = {field.name for field in dataclasses.fields(curve)}
        hidden: dict[str, Any] = dict.fromkeys(names.intersection(self.unknown))
        return dataclasses.replace(curve, **hidden)

    def _count(self, arm: Arm) -> int:
        return self.candidates if arm.curve and unknown_shape(self._told(arm.curve)) else 1

    def _candidates(self, arm: Arm, span: float, binary: bool) -> Sequence[Curve]:
        if arm.curve is None:
            return [_UNUSED]
        for name in ("start", "plateau") if binary else ():
            if not 0 <= (value := getattr(arm.curve, name) or 0) <= 1:
                raise InputError(
                    f"the {name} of arm {arm.name!r} is {value:g}, but a bernoulli mean is from "
                    "0 to 1; for other outcomes set the policy's family"
                )
        low, high = self.ranges.get("start", (0, 1))
        if binary and (low < 0 or high > 1):
            self._refuse(f"a bernoulli start is from 0 to 1, not from {low:g} to {high:g}")
        if self._code_for(arm) == _fits.KNOWN:
            return [_UNUSED]
        return candidates(self._told(arm.curve), self.ranges, self.candidates, span, binary)

    def _keeps_history(self, arms: Sequence[Arm]) -> bool:
        return any(needs_table(arm.curve) for arm in arms)


class Moments(FromShapes):
    """The mean of (outcome − f(s)) / g(s), without the cases where g(s) is 0 (section 4.4).

    It is unbiased, but a case with a small g(s) makes it very wide: Cʷ = n / Σ g(s)⁻².
    An arm with no curve gets the `Reweighted` mean.

    Parameters
    ----------
    ranges : mapping, optional
        Where to look for a parameter of the shape that is left `None`, such as `{"midpoint":
        (50, 800)}`: on a log scale if the low end is above 0, else evenly.
    unknown : sequence of str, optional
        Parameters to learn even where a curve gives them.
    candidates : int, default 128
        The shapes that are tried within the ranges. The most likely one is used.

    Examples
    --------
    Halfway up its curve, an arm succeeds in one case of four.

    >>> from upcurve.curves import Ramp
    >>> Moments().estimate([0, 1, 0, 0], experience=[5, 5, 5, 5], curve=Ramp(length=10))
    0.5
    """

    _code = _fits.MOMENTS


class MaximumLikelihood(FromShapes):
    """The most likely plateau (section 4.6), with Cʷ = (mean of g(s))².

    For outcomes that are not binary the likelihood is Gaussian, which is least squares.
    An arm with no curve gets the `Reweighted` mean.

    Parameters
    ----------
    ranges : mapping, optional
        Where to look for a parameter of the shape that is left `None`, such as `{"midpoint":
        (50, 800)}`: on a log scale if the low end is above 0, else evenly.
    unknown : sequence of str, optional
        Parameters to learn even where a curve gives them.
    candidates : int, default 128
        The shapes that are tried within the ranges. The most likely one is used.
    """

    _code = _fits.LIKELIHOOD


class MAP(FromShapes):
    """The most likely plateau under a prior.

    For binary outcomes the prior is Beta(1 + weight · mean, 1 + weight · (1 − mean)).
    An arm with no curve gets the `Reweighted` mean.

    Parameters
    ----------
    mean : float, default 0.5
        The prior's most likely plateau.
    weight : float, default 2
        The cases that the prior is worth.
    ranges : mapping, optional
        Where to look for a parameter of the shape that is left `None`, such as `{"midpoint":
        (50, 800)}`: on a log scale if the low end is above 0, else evenly.
    unknown : sequence of str, optional
        Parameters to learn even where a curve gives them.
    candidates : int, default 128
        The shapes that are tried within the ranges. The most likely one is used.
    """

    _code = _fits.LIKELIHOOD

    mean: Number = 0.5
    weight: Annotated[Positive, Field(le=1e9)] = 2

    def _prior(self, binary: bool) -> tuple[float, float]:
        if binary and not 0 <= self.mean <= 1:
            self._refuse(f"a bernoulli mean is from 0 to 1, not {self.mean:g}")
        return float(self.mean), float(self.weight)


def _checked_experience(experience: Any) -> Floats:
    return np.array(checked(experience, tuple[NonNegative, ...], "experience"), float)


def _replay(
    fits: Fits, outcomes: Floats, experience: Floats, sizes: Integers, found: Floats
) -> None:
    case, zero = 0, len(sizes) * 0  # A literal 0 would compile the kernels a second time.
    for place in range(len(sizes)):
        while case < sizes[place]:
            note_case(fits, zero, zero, case, experience[case], 1.0)
            note_outcome(fits, zero, zero, case, experience[case], outcomes[case], 1.0)
            case += 1
        found[0, place] = fits.plateau[0, 0] if fits.weight[0, 0] else math.nan
        found[1, place] = fits.worth[0, 0]
