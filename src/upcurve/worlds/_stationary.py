"""Worlds whose arms do not learn."""

from collections.abc import Sequence

import numpy as np

from upcurve._arrays import Floats
from upcurve._descriptions import NonNegative, Positive, PositiveCount
from upcurve.curves import Curve, Flat
from upcurve.curves._packed import Packed, pack
from upcurve.worlds._base import ArmWorld, NonNegatives, Numbers


class Stationary(ArmWorld, abstract=True):
    means: Numbers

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
    """Outcomes of 0 or 1.

    Parameters
    ----------
    means : sequence of float
        Each arm's chance of a 1.
    names, experience, bonus, shared_experience, tell_shapes
        As in `Rising`.

    Examples
    --------
    >>> Bernoulli([0.66, 0.7], names=["plain", "photo"])
    Bernoulli(means=(0.66, 0.7), names=('plain', 'photo'))
    """

    def _family(self) -> str:
        return "bernoulli"


class Gaussian(Stationary):
    """Normal outcomes.

    Parameters
    ----------
    means : sequence of float
        Each arm's mean.
    sd : float or sequence of float, default 1
        One standard deviation for all arms, or one for each.
    names, experience, bonus, shared_experience, tell_shapes
        As in `Rising`.
    """

    sd: NonNegative | NonNegatives = 1

    def _check(self) -> None:
        self._check_one_for_each_arm("sd")
        super()._check()

    def _family(self) -> str:
        return "gaussian"

    def _parameters(self) -> Floats:
        return self._for_each_arm(self.sd)


class Exponential(Stationary):
    """Exponential outcomes.

    Parameters
    ----------
    means : sequence of float
        Each arm's mean, not its rate.
    names, experience, bonus, shared_experience, tell_shapes
        As in `Rising`.
    """

    def _family(self) -> str:
        return "exponential"


class Poisson(Stationary):
    """Counts.

    Parameters
    ----------
    means : sequence of float
        Each arm's mean count.
    names, experience, bonus, shared_experience, tell_shapes
        As in `Rising`.
    """

    def _family(self) -> str:
        return "poisson"


class Binomial(Stationary):
    """Successes in a number of tries.

    Parameters
    ----------
    means : sequence of float
        Each arm's mean count, not its chance.
    trials : int
        The tries in one case.
    names, experience, bonus, shared_experience, tell_shapes
        As in `Rising`.
    """

    trials: PositiveCount

    def _family(self) -> str:
        return "binomial"

    def _parameters(self) -> Floats:
        return self._for_each_arm(self.trials)


class Gamma(Stationary):
    """Gamma outcomes.

    Parameters
    ----------
    means : sequence of float
        Each arm's mean.
    shape : float
        The shape that all arms share.
    names, experience, bonus, shared_experience, tell_shapes
        As in `Rising`.
    """

    shape: Positive

    def _family(self) -> str:
        return "gamma"

    def _parameters(self) -> Floats:
        return self._for_each_arm(self.shape)
