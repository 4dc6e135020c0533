"""Worlds whose arms do not learn."""

from collections.abc import Sequence

import numpy as np

from upcurve._arrays import Floats
from upcurve._descriptions import NonNegative, Number, Positive, PositiveCount
from upcurve.curves import Curve, Flat
from upcurve.curves._packed import Packed, pack
from upcurve.worlds._base import ArmWorld


class Stationary(ArmWorld, abstract=True):
    means: tuple[Number, ...]

    def _check(self) -> None:
        super()._check()
        self._check_means(np.array(self.means), "the mean")

    def _count(self) -> int:
        return len(self.means)

    def _curves(self) -> Sequence[Curve]:
        return [Flat(mean) for mean in self.means]

    def _packed(self, reach: float) -> Packed:
        return pack(self._curves(), reach)


class Bernoulli(Stationary):
    """Outcomes of 0 or 1."""

    def _family(self) -> str:
        return "bernoulli"


class Gaussian(Stationary):
    """Normal outcomes, with one standard deviation for all arms or one for each."""

    sd: NonNegative | tuple[NonNegative, ...] = 1

    def _check(self) -> None:
        self._check_one_for_each_arm("sd")
        super()._check()

    def _family(self) -> str:
        return "gaussian"

    def _parameters(self) -> Floats:
        return self._for_each_arm(self.sd)


class Exponential(Stationary):
    """Exponential outcomes, given by their means and not their rates."""

    def _family(self) -> str:
        return "exponential"


class Poisson(Stationary):
    """Counts."""

    def _family(self) -> str:
        return "poisson"


class Binomial(Stationary):
    """Successes in `trials` tries, given by their mean count and not their chance."""

    trials: PositiveCount

    def _family(self) -> str:
        return "binomial"

    def _parameters(self) -> Floats:
        return self._for_each_arm(self.trials)


class Gamma(Stationary):
    """Gamma outcomes of one `shape`, given by their means."""

    shape: Positive

    def _family(self) -> str:
        return "gamma"

    def _parameters(self) -> Floats:
        return self._for_each_arm(self.shape)
