"""The kinds of outcome, each with its link and its quasi-likelihood.

Levels are pooled, and case mix is added, on a family's link scale: the logit of a rate, the
logarithm of a duration or count, or the outcome itself.
"""

from abc import ABC, abstractmethod

import numpy as np

from upcurve._arrays import Floats
from upcurve._model.priors import FIT_PRIORS

_LARGEST_LINK = 30.0  # Keeps a rate strictly between 0 and 1.


class Family(ABC):
    name: str
    link_name: str
    typical_gain = FIT_PRIORS.typical_gain
    """The prior's median distance from start to plateau, on the link scale."""
    largest_gain = 25.0
    """Beyond this the inverse of the link would lose its precision."""
    learns_noise: bool
    """Whether the outcomes' spread is a parameter of its own, apart from their mean."""

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def mean(self, level: Floats) -> Floats:
        """The inverse of `link`."""

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """One outcome's variance, up to the dispersion."""

    @abstractmethod
    def slope(self, mean: Floats) -> Floats:
        """How fast the mean moves with the link."""

    @abstractmethod
    def loss(self, outcome: Floats, mean: Floats) -> Floats:
        """Minus the log quasi-likelihood of one outcome, up to a term free of `mean`."""

    @abstractmethod
    def inside(self, outcome: Floats, cases: Floats) -> Floats:
        """An average of `cases` outcomes, moved off the edge where its link is infinite."""

    @abstractmethod
    def plateau(self, average: Floats, done: Floats, gain: Floats) -> Floats:
        """The plateau's link, for a curve with this average where its mean progress is `done`."""

    def information(self, mean: Floats) -> Floats:
        """What one outcome tells about the link, at dispersion 1."""
        return self.slope(mean) ** 2 / self.variance(mean)


class _Bernoulli(Family):
    name, link_name, learns_noise = "bernoulli", "logit", False

    def link(self, mean: Floats) -> Floats:
        return np.asarray(np.log(mean / (1 - mean)))

    def mean(self, level: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(-level.clip(-_LARGEST_LINK, _LARGEST_LINK))))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def slope(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def loss(self, outcome: Floats, mean: Floats) -> Floats:
        return (outcome - 1) * np.log(1 - mean) - outcome * np.log(mean)

    def inside(self, outcome: Floats, cases: Floats) -> Floats:
        return (outcome * cases + 0.5) / (cases + 1)

    def plateau(self, average: Floats, done: Floats, gain: Floats) -> Floats:
        # The plateau's odds solve a quadratic; each branch avoids its own cancellation.
        ratio = np.exp(-gain)
        square = ratio * (1 - average)
        linear = done + (1 - done) * ratio - average * (1 + ratio)
        root = np.sqrt(linear**2 + 4 * square * average) + np.abs(linear)
        odds = np.where(linear > 0, 2 * average / root, root / (2 * square))
        return np.asarray(np.log(odds))


class _Positive(Family):
    link_name, typical_gain = "log", FIT_PRIORS.typical_log_gain

    def link(self, mean: Floats) -> Floats:
        return np.asarray(np.log(mean))

    def mean(self, level: Floats) -> Floats:
        return np.asarray(np.exp(level.clip(-_LARGEST_LINK, _LARGEST_LINK)))

    def slope(self, mean: Floats) -> Floats:
        return mean

    def plateau(self, average: Floats, done: Floats, gain: Floats) -> Floats:
        return np.log(average / (done + (1 - done) * np.exp(-gain)))


class _Durations(_Positive):
    """Spread in proportion to the mean: the gamma family, of which the exponential is one."""

    name, learns_noise = "exponential", True

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def loss(self, outcome: Floats, mean: Floats) -> Floats:
        return outcome / mean + np.log(mean)

    def inside(self, outcome: Floats, cases: Floats) -> Floats:
        return np.where(outcome > 0, outcome, 0.2 / (cases + 1))  # The log's mean is scaled to 1.


class _Counts(_Positive):
    name, learns_noise = "poisson", False

    def variance(self, mean: Floats) -> Floats:
        return mean

    def loss(self, outcome: Floats, mean: Floats) -> Floats:
        return mean - outcome * np.log(mean)

    def inside(self, outcome: Floats, cases: Floats) -> Floats:
        return outcome + 0.5 / (cases + 1)


class _Gaussian(Family):
    name, link_name, learns_noise = "gaussian", "identity", True
    largest_gain = 1e4

    def link(self, mean: Floats) -> Floats:
        return mean

    def mean(self, level: Floats) -> Floats:
        return level

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def slope(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def loss(self, outcome: Floats, mean: Floats) -> Floats:
        return (outcome - mean) ** 2 / 2

    def inside(self, outcome: Floats, cases: Floats) -> Floats:
        return outcome

    def plateau(self, average: Floats, done: Floats, gain: Floats) -> Floats:
        return average + (1 - done) * gain


BERNOULLI, GAUSSIAN, DURATIONS, COUNTS = _Bernoulli(), _Gaussian(), _Durations(), _Counts()
FAMILIES = {family.name: family for family in (BERNOULLI, GAUSSIAN, DURATIONS, COUNTS)}


def without_offset(outcome: Floats, offset: Floats, identity_link: bool) -> Floats:
    """A continuous outcome as the usual case would have had it."""
    return outcome - offset if identity_link else outcome * np.exp(-offset)


def guess_family(outcomes: Floats) -> Family:
    """Yes/no; small counts; durations, if never negative and skewed to the right; else Gaussian."""
    if np.isin(outcomes, (0, 1)).all():
        return BERNOULLI
    if outcomes.min() < 0 or outcomes.min() == outcomes.max():
        return GAUSSIAN
    scaled = outcomes / outcomes.max()
    skew = np.mean((scaled - scaled.mean()) ** 3) / scaled.std() ** 3
    whole = (outcomes == outcomes.round()).all()
    # Rare orders in whole dollars have a small mean too, but their sizes are not small.
    small = max(outcomes.mean(), np.median(outcomes[outcomes > 0])) < 10
    if skew > 0 and whole and outcomes.min() == 0 and small:
        return COUNTS
    return DURATIONS if skew > 0.5 else GAUSSIAN
