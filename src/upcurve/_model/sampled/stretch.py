"""From amounts' geometric mean, which a fit to their logarithms gives, to their mean.

The ratio is the *stretch*. Arms share one unless the log shows otherwise, as when one arm gets all
the rare large orders. Their log stretches are normal about a mean, with a spread that may be 0.
"""

import numpy as np
from scipy.special import softmax

from upcurve._arrays import Floats, Integers
from upcurve._model.priors import FIT_PRIORS

# Fewer amounts say nothing of an arm's tail.
_LEAST_AMOUNTS = 20


def log_stretches(logs: Floats, arm: Integers, arms: int, count: int) -> tuple[Floats, Floats]:
    """Draws × 1 of the shared one, and draws × arms of each arm's difference from it.

    `logs` are the amounts' logarithms, less their arm's mean.
    """
    rng, variance = np.random.default_rng(3), float(np.mean(logs**2))
    # A log-normal's, unless the logarithms are plainly skewed: then Duan's smearing estimate.
    shared, error = variance / 2, variance / np.sqrt(2 * len(logs))
    (smeared,), (noise,) = _smearing(logs, 0 * arm, 1)
    if abs(np.mean(logs**3)) > 2 * np.sqrt(6 / len(logs) * variance**3):
        shared, error = smeared, max(error, np.sqrt(noise / len(logs)))
    draws = shared + error * rng.standard_normal((count, 1))

    sizes, (own, own_noise) = np.bincount(arm, minlength=arms), _smearing(logs, arm, arms)
    if np.count_nonzero(is_told := sizes >= _LEAST_AMOUNTS) < 2:
        return draws, np.zeros((count, arms))
    spreads, prior = np.array(FIT_PRIORS.stretch_spreads).T
    # An arm that has yet to meet a large amount looks steadier than it is.
    least = max(np.expm1(min(variance, 50)) - variance, 1e-12)
    errors = np.where(spreads[:, None] > 0, own_noise, noise).clip(least) / sizes.clip(1)
    weights = is_told / (errors + spreads[:, None] ** 2)
    totals = weights.sum(axis=1, keepdims=True)
    centres = weights @ own[:, None] / totals
    fits = (np.log(weights[:, is_told]) - (weights * (own - centres) ** 2)[:, is_told]).sum(axis=1)
    which = rng.choice(
        len(spreads), count, p=softmax(np.log(prior) + (fits - np.log(totals[:, 0])) / 2)
    )
    spread, centre = spreads[which, None], centres[which]
    centre = centre + rng.standard_normal((count, 1)) / np.sqrt(totals[which])
    trust = spread**2 * weights[which]
    each = centre + trust * (own - centre)
    each += spread * np.sqrt(1 - trust) * rng.standard_normal(each.shape)
    return draws, np.where(spread > 0, each - draws, 0)


def _smearing(logs: Floats, group: Integers, groups: int) -> tuple[Floats, Floats]:
    """By group: the log of the mean ratio, and one amount's share of that estimate's variance."""
    sizes = np.bincount(group, minlength=groups).clip(1)
    means = (np.bincount(group, ratios := np.exp(logs), groups) / sizes).clip(1e-300)
    influence = ratios / means[group] - 1 - logs
    return np.log(means), np.bincount(group, influence**2, groups) / sizes
