"""Arms that the log cannot tell apart share their cases equally."""

import numpy as np

from upcurve._arrays import Floats, Integers

# In standard errors of a difference. Two arms' margin starts here, and narrows as their
# estimates part; benchmarks/plan_shares.py measures what that gives and gives up.
_MARGIN = 3.0
_SURE = 2.5
# The standard deviation of a standard normal that is clipped to its middle 80%.
_BULK_SD = 0.824


def tiers(values: Floats) -> Integers:
    """Draws × arms: 0 for the best arm and those within the margin of error of it, and so on down.

    The better known of two arms sets their margin. So an arm that is little known is tied with
    few others, and wins or loses each draw on its own.
    """
    draws, arms = values.shape
    # A remote chance of a late rise must not make a well-known arm seem unknown.
    bulk = values.clip(*np.quantile(values, [0.1, 0.9], axis=0))
    estimate = bulk.mean(axis=0)
    apart = (bulk - estimate) / _BULK_SD
    others = (apart.sum(axis=1, keepdims=True) - apart) / max(arms - 1, 1)
    # Doubt that all arms share, as about the calendar, cancels in a difference.
    own_variance = (apart * (apart - others)).mean(axis=0).clip(0)

    rows, order = np.arange(draws), np.argsort(-values, axis=1, kind="stable")
    found, tier = np.empty_like(order), np.zeros(draws, dtype=np.int64)
    leader = order[:, 0]
    for arm in order.T:
        pair = own_variance[[leader, arm]]
        lead = np.abs(estimate[leader] - estimate[arm]) / np.sqrt(pair.sum(axis=0)).clip(1e-100)
        margin = _MARGIN * (1 - lead / _SURE).clip(0) * np.sqrt(2 * pair.min(axis=0))
        behind = values[rows, leader] - values[rows, arm] > margin
        tier, leader = tier + behind, np.where(behind, arm, leader)
        found[rows, arm] = tier
    return found


def shared_equally(splits: Integers, tier: Integers, least: Integers, most: Integers) -> Floats:
    """Each tier's cases, spread over its arms as evenly as their limits allow."""
    group = (tier + tier.shape[1] * np.arange(len(tier))[:, None]).ravel()
    cases = np.bincount(group, splits.ravel())
    low, high = np.zeros_like(cases), cases
    for _ in range(50):
        level = (low + high) / 2
        spread = level[group].reshape(tier.shape).clip(least, most)
        over = np.bincount(group, spread.ravel()) > cases
        low, high = np.where(over, low, level), np.where(over, level, high)
    return np.asarray(spread)


def whole_cases(shares: Floats, cases: int) -> Integers:
    """Rounded by largest remainder, which keeps every number within its whole limits."""
    shares = shares.round(6)
    whole = np.floor(shares).astype(np.int64)
    whole[np.argsort(whole - shares, kind="stable")[: cases - whole.sum()]] += 1
    return whole
