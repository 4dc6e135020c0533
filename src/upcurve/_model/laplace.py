"""The normal posterior of the regression's coefficients, given its sums and its prior.

With shared coefficients β and each arm's own δ, the posterior precision has the blocks

    A + I    Bₐᵀ
    Bₐ       Cₐ + I

once every coefficient is divided by its prior standard deviation. Each arm's block is eliminated,
so the cost is linear in arms:

    δₐ | β ~ N(Vₐ(cₐ − Bₐβ), Vₐ),  Vₐ = (Cₐ + I)⁻¹
    β ~ N(S(a − Σ BₐᵀVₐcₐ), S),    S = (A + I − Σ BₐᵀVₐBₐ)⁻¹

A prior standard deviation of 0 is then no special case.
"""

from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers


class Ties(NamedTuple):
    """Each of the last shared coefficients adds to one of every arm's own."""

    values: Floats
    """By arm and coefficient, the factor with which it does."""
    places: Integers


class Sums(NamedTuple):
    """A, a, C, B and c above, before scaling. C, B and c are by arm."""

    shared: Floats
    shared_target: Floats
    own: Floats
    cross: Floats
    own_target: Floats
    ties: Ties | None = None


class Spreads(NamedTuple):
    """Each coefficient's prior standard deviation. `own` is by arm."""

    shared: Floats
    own: Floats


class Gaussian(NamedTuple):
    """All but `spreads` are of the scaled coefficients."""

    spreads: Spreads
    shared: Floats
    shared_covariance: Floats
    own: Floats
    own_covariance: Floats
    """Given the shared coefficients."""
    lean: Floats
    """VB: how far an arm's own coefficients fall as the shared ones rise."""
    explained: float
    """The posterior mean's squared length, measured by the posterior precision."""
    ties: Ties | None

    @property
    def coefficients(self) -> tuple[Floats, Floats]:
        shared, own = self.shared * self.spreads.shared, self.own * self.spreads.own
        if self.ties:
            values, places = self.ties
            own += values * shared[len(shared) - len(places) :] @ np.eye(own.shape[1])[places]
        return shared, own

    def marginal_own_covariance(self) -> Floats:
        lean = self.lean
        spread = (lean.reshape(-1, lean.shape[2]) @ self.shared_covariance).reshape(lean.shape)
        return np.asarray(self.own_covariance + spread @ lean.mT)

    def log_evidence(self) -> float:
        """The log marginal likelihood, up to a term that does not depend on the prior."""
        volume = np.linalg.slogdet(self.shared_covariance)[1]
        return float(self.explained + volume + np.linalg.slogdet(self.own_covariance)[1].sum()) / 2

    def contrasts(self, shared: Floats, own: Floats) -> tuple[Floats, Floats, Floats]:
        """Of some sums of coefficients, given as rows for each arm: their means, their covariance
        given the shared coefficients, and their loadings on those."""
        if self.ties:
            through = own[..., self.ties.places] * self.ties.values[:, None]
            shared = np.concatenate([shared, through], axis=2)
        shared, own = shared * self.spreads.shared, own * self.spreads.own[:, None]
        means = shared @ self.shared + (own @ self.own[:, :, None])[..., 0]
        return means, own @ self.own_covariance @ own.mT, shared - own @ self.lean


def solve(sums: Sums, spreads: Spreads, expected: Floats | float = 0.0) -> Gaussian:
    """`expected` is the prior mean of the scaled shared coefficients."""
    shared, own = spreads
    precision = sums.own * own[:, :, None] * own[:, None]
    own_covariance, has_cases = precision + np.eye(own.shape[1]), sums.own[:, 0, 0] > 0
    own_covariance[has_cases] = np.linalg.inv(own_covariance[has_cases])
    cross, own_target = sums.cross * own[:, :, None] * shared, sums.own_target * own
    lean, alone = own_covariance @ cross, (own_covariance @ own_target[:, :, None])[..., 0]
    cross, flat_lean = cross.reshape(-1, len(shared)), lean.reshape(-1, len(shared))
    precision = sums.shared * shared[:, None] * shared - cross.T @ flat_lean
    covariance = np.asarray(np.linalg.inv(precision + np.eye(len(shared))), np.float64)
    target = sums.shared_target * shared - alone.ravel() @ cross + expected
    mean = covariance @ target
    explained = float(mean @ target + alone.ravel() @ own_target.ravel() - np.sum(expected**2))
    own = alone - lean @ mean
    return Gaussian(spreads, mean, covariance, own, own_covariance, lean, explained, sums.ties)
