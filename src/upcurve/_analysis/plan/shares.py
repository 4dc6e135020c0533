"""Shares that go as far as the evidence does.

Each posterior draw is one way that things may truly stand. Its best split is found, arms that are
tied in it share equally, and the plan is the average over draws. Sure differences then move every
case that the limits allow, and doubtful ones move few.
"""

from dataclasses import dataclass

import numpy as np

from upcurve._analysis.plan.allocation import best_splits
from upcurve._analysis.plan.outlook import Outlook
from upcurve._analysis.plan.ties import shared_equally, tiers, whole_cases
from upcurve._arrays import Floats, Integers

_POINTS = 101
_ROUNDS = 5
_CELLS = 600_000  # Draws × arms × points of one search.
_TIE_BREAK = 1e-5  # Of the range of values: above the solver's tolerance, and below any margin.


@dataclass(frozen=True)
class Shares:
    cases: Integers
    """Arms × case types."""
    gap: float
    """The most that an exact search could have added to a draw's total, on average."""

    @property
    def by_arm(self) -> Integers:
        return np.asarray(self.cases.sum(axis=1))

    def value(self, outlook: Outlook) -> float:
        return float(outlook.values(self.cases / self.cases.sum()).mean())


def weighed_shares(
    outlook: Outlook, least: Integers, most: Integers, by_type: Integers, exact: bool = True
) -> Shares:
    """Splits `by_type` cases of each type; `least` and `most` bound an arm's cases of all types."""
    cases = int(by_type.sum())
    most = np.minimum(most, least + cases - least.sum())
    grid = _grid(outlook, least, most)
    totals = outlook.totals(grid / cases)
    if len(by_type) > 1:
        return _by_case_type(outlook, totals, grid, by_type, exact)
    splits, gaps = best_splits(grid, totals[..., 0], cases, exact)
    tier = tiers(outlook.means(most / cases)[..., 0])
    average = shared_equally(splits, tier, least, most).mean(axis=0)
    return Shares(whole_cases(average, cases)[:, None], float(gaps.mean()))


def with_floors(
    outlook: Outlook, free: Shares, least: Integers, most: Integers, exact: bool = True
) -> Shares:
    """Lifts to their floors the arms that `free` leaves short.

    Floors in every draw would give a doubtful arm its floor on top of the cases that its chances
    earn, so the short arms are held at their floors instead. But a floor can change who is worth
    training, so both ways are tried.
    """
    by_type, found = free.cases.sum(axis=0), free
    held = np.zeros(len(least), dtype=bool)
    if ((least <= free.by_arm) & (free.by_arm <= most)).all():
        return free
    candidates = [weighed_shares(outlook, least, most, by_type, exact)]
    for _ in range(_ROUNDS):
        held |= found.by_arm < least
        if np.where(held, least, most).sum() < by_type.sum():
            break
        found = weighed_shares(outlook, least * held, np.where(held, least, most), by_type, exact)
        if (found.by_arm >= least).all():
            candidates.append(found)
            break
    return max(candidates, key=lambda each: each.value(outlook))


def best_bet(outlook: Outlook, least: Integers, most: Integers, by_type: Integers) -> Floats:
    """The split with the best expected total, however slight or doubtful its lead."""
    cases = int(by_type.sum())
    grid = _grid(outlook, least, np.minimum(most, least + cases - least.sum()))
    totals = outlook.totals(grid / cases).mean(axis=0, keepdims=True)
    if len(by_type) > 1:
        return np.asarray(_transport(_best_means(totals, grid), least, most, by_type)[0] / cases)
    return np.asarray(best_splits(grid, totals[..., 0], cases)[0].T / cases)


def _grid(outlook: Outlook, least: Integers, most: Integers) -> Integers:
    points = np.clip(
        (most - least).max() + 1, 2, np.clip(_CELLS // np.prod(outlook.size), 9, _POINTS)
    )
    return np.linspace(least, most, points, axis=1).round().astype(np.int64)


def _best_means(totals: Floats, grid: Integers) -> Floats:
    """Draws × arms × case types: the most that one case can be worth, within the arm's limits."""
    means = np.where(grid[..., None] > 0, totals / grid[..., None].clip(1), -np.inf).max(axis=2)
    return np.asarray(np.where(np.isinf(means), means[np.isfinite(means)].min(), means))


def _by_case_type(
    outlook: Outlook, totals: Floats, grid: Integers, by_type: Integers, exact: bool
) -> Shares:
    """A case is valued at its arm's best mean, which makes the search linear and gives a bound."""
    least, most, worth = grid[:, 0], grid[:, -1], _best_means(totals, grid)
    draws, arms, kinds = worth.shape
    tied = np.empty_like(worth)
    for kind in range(kinds):
        group = (tiers(worth[..., kind]) + arms * np.arange(draws)[:, None]).ravel()
        level = np.bincount(group, worth[..., kind].ravel())[group] / np.bincount(group)[group]
        tied[..., kind] = level.reshape(draws, arms)
    average = _transport(tied, least, most, by_type).mean(axis=0).round(6)
    whole, sums = np.floor(average), average.sum(axis=1).round(4)
    rounded_up = _transport(
        (average - whole)[None],
        np.floor(sums) - whole.sum(axis=1),
        np.ceil(sums) - whole.sum(axis=1),
        by_type - whole.sum(axis=0),
        each=1,
    )[0]
    gap = 0.0
    if exact:
        splits = _transport(worth, least, most, by_type)
        bound = (splits * worth).sum(axis=(1, 2))
        gap = float((bound - outlook.values(splits / by_type.sum())).clip(0).mean())
    return Shares((whole + rounded_up).round().astype(np.int64), gap)


def _transport(
    worth: Floats,
    least: Integers | Floats,
    most: Integers | Floats,
    by_type: Integers | Floats,
    each: float = np.inf,
) -> Floats:
    """Each draw's best assignment of case types to arms. Ties are broken by lot."""
    from scipy import sparse  # Slow to import, and only case types need them.
    from scipy.optimize import Bounds, LinearConstraint, milp

    draws, arms, kinds = worth.shape
    worth = worth - worth.mean(axis=1, keepdims=True)
    lots = np.random.default_rng(0).normal(size=(-(-draws // 2), arms, kinds))
    lots = np.stack([lots, -lots], axis=1).reshape(-1, arms, kinds)[:draws]  # Fair in each pair.
    worth = worth / (np.abs(worth).max() or 1) + _TIE_BREAK * lots
    by_arm = sparse.kron(sparse.eye(draws * arms), np.ones((1, kinds)))
    by_kind = sparse.kron(sparse.eye(draws), sparse.kron(np.ones((1, arms)), sparse.eye(kinds)))
    found = milp(
        -worth.ravel(),
        bounds=Bounds(0, each),
        constraints=[
            LinearConstraint(by_arm, np.tile(least, draws), np.tile(most, draws)),
            LinearConstraint(by_kind, np.tile(by_type, draws), np.tile(by_type, draws)),
        ],
    )
    return np.asarray(found.x).reshape(worth.shape)
