"""The best split of whole cases, whatever the shape of each arm's total.

A price on cases is found at which the arms ask for as many as there are. That gives a split, and
a bound on the best one. Only numbers of cases that lose less than the gap between
the two can be in a better split, and those few are searched in full.
"""

import numpy as np

from upcurve._arrays import Floats, Integers

_HALVINGS, _ROUGH_HALVINGS = 45, 24
_MOST_OPEN_ARMS = 100
_MOST_STEPS = 200_000  # In one draw's full search. Past it, the gap is reported instead.
_ROUNDING = 1e-9


def best_splits(
    grid: Integers, totals: Floats, cases: int, exact: bool = True
) -> tuple[Integers, Floats]:
    """Each draw's best split, and the most by which another could beat it: 0 where it is exact.

    `grid` is arms × points, rising from each arm's least cases to its most. `totals` is draws ×
    arms × points, and linear between points. Some split of `cases` must fit.
    """
    arms = np.arange(len(grid))
    slopes = np.diff(totals) / np.diff(grid).clip(1)
    steepest = np.abs(slopes).max(axis=(1, 2), initial=0) + 1e-300

    low, high = -2 * steepest, 2 * steepest
    fewer, more = (np.tile(grid[:, end], (len(totals), 1)) for end in (0, -1))
    for _ in range(_HALVINGS if exact else _ROUGH_HALVINGS):
        price = (low + high) / 2
        # An arm that asks for the same at both prices does so at all between them.
        split, (draws, open_arms) = fewer.copy(), np.nonzero(fewer != more)
        best = (totals[draws, open_arms] - price[draws, None] * grid[open_arms]).argmax(axis=1)
        split[draws, open_arms] = grid[open_arms, best]
        over = split.sum(axis=1) > cases
        low, high = np.where(over, price, low), np.where(over, high, price)
        more[over], fewer[~over] = split[over], split[~over]
    room = (more - fewer).clip(0)
    spare = cases - fewer.sum(axis=1, keepdims=True)
    splits = fewer + (spare - room.cumsum(axis=1) + room).clip(0, room)

    losses = totals - high[:, None, None] * grid
    losses = losses.max(axis=2, keepdims=True) - losses
    gaps = np.sum([read_at(grid[arm], losses[:, arm], splits[:, arm]) for arm in arms], axis=0)
    gaps[gaps <= _ROUNDING * steepest * cases] = 0
    for draw in np.flatnonzero(gaps) if exact else ():
        found = _search(grid, losses[draw], splits[draw], gaps[draw] * (1 + _ROUNDING))
        if found is not None:
            splits[draw], gaps[draw] = found, 0
    return splits, gaps


def read_at(points: Integers | Floats, values: Floats, at: Integers | Floats) -> Floats:
    """Each row of `values` at its own entry of `at`, on straight lines between the points."""
    place = np.interp(at, points, np.arange(len(points)))
    below = place.astype(np.int64).clip(max=len(points) - 2)
    rows = np.arange(len(values))
    return np.asarray(
        values[rows, below] + (values[rows, below + 1] - values[rows, below]) * (place - below)
    )


def _search(grid: Integers, losses: Floats, split: Integers, gap: float) -> Integers | None:
    """The split that loses least, by dynamic programming; None if that would take too long."""
    widths = np.diff(grid)
    one_step = np.minimum(losses[:, 1:], losses[:, :-1]) + np.abs(np.diff(losses)) / widths.clip(1)
    open_arms = np.flatnonzero(
        ((one_step <= gap) & (widths > 0)).any(axis=1)
        | ((losses <= gap) & (grid != split[:, None])).any(axis=1)
    )
    if len(open_arms) > _MOST_OPEN_ARMS:
        return None
    options = []
    for arm in open_arms:
        counts = np.arange(grid[arm, 0], grid[arm, -1] + 1)
        lost = np.interp(counts, grid[arm], losses[arm])
        options.append((arm, counts[lost <= gap], lost[lost <= gap]))
    if len(options) < 2:
        return split
    *others, (last, last_counts, last_lost) = sorted(options, key=lambda option: len(option[1]))

    cases, steps = split[open_arms].sum(), 0
    used, loss, trail = np.zeros(1, dtype=np.int64), np.zeros(1), []
    for arm, counts, lost in others:
        if (steps := steps + len(used) * len(counts)) > _MOST_STEPS:
            return None
        used, loss = np.add.outer(used, counts).ravel(), np.add.outer(loss, lost).ravel()
        kept = np.flatnonzero((loss <= gap) & (used <= cases))
        kept = kept[np.argsort(loss[kept], kind="stable")]
        kept = kept[np.unique(used[kept], return_index=True)[1]]
        used, loss = used[kept], loss[kept]
        trail.append((arm, counts, kept))
    place = np.searchsorted(last_counts, cases - used).clip(max=len(last_counts) - 1)
    state = int(
        np.where(last_counts[place] == cases - used, loss + last_lost[place], np.inf).argmin()
    )
    found = split.copy()
    found[last] = cases - used[state]
    for arm, counts, kept in reversed(trail):
        state, choice = divmod(int(kept[state]), len(counts))
        found[arm] = counts[choice]
    return found
