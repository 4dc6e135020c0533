"""The regression's terms, and the sums of cases from which it is solved.

    link(mean) = offset + shared row · β + own row · δ[arm]

Both rows have a level, practice, the features and a random walk over the cases' order. The shared
walk is the calendar, and an arm's own is its drift. A slate's positions are shared. Cases of one
arm that are close in order and in experience form a cell, within which only the features vary.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.records import Records
from upcurve._model.bins import FIXED_BINS, fixed_bins
from upcurve._model.laplace import Sums

# Later places in a slate share the effect of the last of these.
POSITIONS = 32
# Practice is a sum of exponential curves with these half-lives, in cases or a customer's exposures.
_HALF_LIVES, _POOLED_HALF_LIVES = 2.0 * 4 ** np.arange(6), 0.7 * 2.5 ** np.arange(5)
_MOST_CALENDAR_STEPS, _DRIFT_STEPS = 64, 9
# A walk's variance is stated for this many cases.
WALK_CASES = 1000
# Bounds the arms' covariance matrices together. Further columns have shared effects only.
_MOST_OWN_NUMBERS = 10_000_000


class Layout(NamedTuple):
    """Where each term's columns lie. Both rows start with the level, and then practice."""

    cases: int
    pooled: bool
    practice: slice
    positions: slice
    calendar: slice
    effects: slice
    drift: slice
    own_effects: slice
    calendar_ages: Floats
    drift_ages: Floats
    """The ends of each walk's steps, in cases before the present. Recent steps are shorter, and so
    are the calendar's first, in which arms were tried most."""

    @classmethod
    def of(
        cls, cases: int, pooled: bool, arms: int, positions: int, columns: int, own: int
    ) -> "Layout":
        def after(earlier: slice, count: int) -> slice:
            return slice(earlier.stop, earlier.stop + count)

        steps = min(math.isqrt(cases) // 2 + 1, _MOST_CALENDAR_STEPS)
        drift_steps = min(steps // 2 + 1, _DRIFT_STEPS)
        practice = slice(1, 2 + len(_POOLED_HALF_LIVES if pooled else _HALF_LIVES))
        places = after(practice, positions - 1)
        calendar, drift = after(places, steps), after(practice, drift_steps)
        own = min(own, max(math.isqrt(_MOST_OWN_NUMBERS // arms) - drift.stop, 0))
        ages = (
            max(cases, 1) * np.sin(np.arange(steps + 1) * (math.pi / 2 / steps)) ** 2,
            max(cases, 1) * (np.arange(drift_steps + 1) / drift_steps) ** 2,
        )
        terms = practice, places, calendar, after(calendar, columns), drift, after(drift, own)
        return cls(cases, pooled, *terms, *ages)

    @property
    def present_drift(self) -> Floats:
        """The drift's columns at the present. It is 0 at the start, where arms are alike."""
        return np.sqrt(np.diff(self.drift_ages) / WALK_CASES)

    def practice_columns(self, experience: Floats) -> Floats:
        """Quick learning counts from the plateau and slow learning from the start, so that a level
        is that of an arm with some practice. The last column ties the curves together."""
        half_lives = _POOLED_HALF_LIVES if self.pooled else _HALF_LIVES
        is_slow = np.arange(len(half_lives)) >= (0 if self.pooled else len(half_lives) // 2)
        out = np.empty((*experience.shape, len(half_lives) + 1))
        out[..., :-1] = is_slow - np.exp2(experience[..., None] / -half_lives)
        out[..., :-1] *= 1 if self.pooled else _PACE_WEIGHTS
        out[..., -1] = out[..., :-1].sum(axis=-1) / 2
        return out


# Learning that takes thousands of cases is rarer than learning that takes tens.
_PACE_WEIGHTS = np.minimum(1, (_HALF_LIVES / 128) ** -0.4)


def _walk(ages: Floats, ends: Floats) -> Floats:
    """A random walk that is 0 at the present and straight within each step."""
    lengths = ends[1:] - ends[:-1]
    passed = np.minimum(np.maximum(ages[:, None] - ends[:-1], 0), lengths)
    return np.asarray(passed / np.sqrt(lengths * WALK_CASES))


class Groups(NamedTuple):
    """Cases that the regression cannot tell apart, in the order of their cells."""

    places: Integers
    """One case of each group."""
    member: Integers
    """Each case's group."""
    cells: Integers
    """Each group's cell, as a number that starts with the arm."""

    @classmethod
    def of(
        cls, rows: Records, places: Integers, layout: Layout, kinds: Integers | None
    ) -> "Groups":
        """Cases of different `kinds` stay apart. With None, every case is a group."""
        steps = len(layout.calendar_ages) - 1
        lengths: Integers = np.diff(np.rint(layout.calendar_ages)).astype(np.int64)
        step = np.repeat(np.arange(steps), lengths)[::-1][places]
        cells = rows["arm"] * np.int64(POSITIONS) + np.minimum(rows["position"], POSITIONS - 1)
        cells = (cells * FIXED_BINS + fixed_bins(rows["experience"])) * steps + step
        keys = cells if kinds is None else cells * (kinds.max(initial=0) + 1) + kinds
        order = _stable_order(keys)
        is_first = np.ones(len(order), bool) if kinds is None else _changes(keys[order])
        member = np.empty(len(order), np.int64)
        member[order] = np.cumsum(is_first) - 1
        return cls(order[is_first], member, cells[order[is_first]])

    def total(self, values: Floats) -> Floats:
        if len(self.places) == len(self.member):
            return values[self.places]
        return np.bincount(self.member, values, len(self.places)).astype(float, copy=False)


def _stable_order(keys: Integers) -> Integers:
    """Sorting numbers is several times quicker than sorting their places."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 62:
        return np.argsort(keys, kind="stable")
    return np.sort(keys << bits | np.arange(len(keys))) & ((1 << bits) - 1)


def _changes(ordered: Integers) -> Booleans:
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return is_first


class Design:
    """The rows of the regression: one for each cell, and the features' for each group."""

    def __init__(
        self,
        layout: Layout,
        arms: int,
        cells: Integers,
        counts: Floats,
        ages: Floats,
        experience: Floats,
        columns: Floats,
    ) -> None:
        """All but the first two have an entry for each group."""
        self.layout, self.arms, self.columns = layout, arms, columns
        is_first = _changes(cells)
        self._starts, self.cell = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        steps, size = len(layout.calendar_ages) - 1, self._by_cell(counts)
        rest, self.step = np.divmod(cells[self._starts], steps)
        self._arm, self.position = np.divmod(rest // FIXED_BINS, POSITIONS)
        age, practised = (self._by_cell(counts * it) / size for it in (ages, experience))
        common = [np.ones((len(size), 1)), layout.practice_columns(practised)]
        later = (
            self.position[:, None] >= np.arange(layout.positions.stop - layout.positions.start) + 1
        )
        self._shared = np.hstack([*common, later, _walk(age, layout.calendar_ages)])
        self._own = np.hstack([*common, layout.present_drift - _walk(age, layout.drift_ages)])
        self.arm = self._arm[self.cell]
        bounds = np.searchsorted(self._arm, np.arange(arms + 1))
        firsts = np.append(self._starts, len(cells))[bounds].tolist()
        self._spans = [
            (arm, slice(bounds[arm], bounds[arm + 1]), slice(firsts[arm], firsts[arm + 1]))
            for arm in np.flatnonzero(bounds[1:] > bounds[:-1]).tolist()
        ]

    def _by_cell(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts, axis=0) if len(values) else values

    def links(self, shared: Floats, own: Floats) -> Floats:
        """Each group's, without its offset."""
        layout = self.layout
        of_cell = self._shared @ shared[: layout.calendar.stop]
        of_cell += np.einsum("co,co->c", self._own, own[self._arm, : layout.drift.stop])
        return np.asarray(of_cell[self.cell] + self.effects(slopes_of(layout, shared, own)))

    def effects(self, slopes: Floats) -> Floats:
        """Each group's features, times its arm's `slopes`."""
        out = np.zeros(len(self.cell))
        for arm, _, groups in self._spans if slopes.size else ():
            out[groups] = self.columns[groups] @ slopes[arm]
        return out

    def sums(self, weights: Floats, targets: Floats) -> Sums:
        """The sums of squares and products of weighted least squares. `targets` are weighted."""
        layout, shared, own, columns = self.layout, self._shared, self._own, self.columns
        plain, wide, own_plain = layout.calendar.stop, layout.effects.stop, layout.drift.stop
        own_columns = layout.own_effects.stop - own_plain
        weighted = columns * weights[:, None]
        weight, by_cell = self._by_cell(weights)[:, None], self._by_cell(weighted)
        target = self._by_cell(targets)[:, None]
        right = np.hstack([weight * shared, by_cell, target, weight * own])
        with_shared = np.zeros((wide, wide + 1))
        with_shared[:plain] = shared.T @ right[:, : wide + 1]
        with_shared[plain:, :plain] = with_shared[:plain, plain:wide].T
        by_arm = np.zeros((self.arms, layout.own_effects.stop, wide + 1 + layout.own_effects.stop))
        for arm, cells, groups in self._spans:
            out = by_arm[arm]
            out[:own_plain, : right.shape[1]] = own[cells].T @ right[cells]
            if wide > plain:
                squares = columns[groups].T @ weighted[groups]
                products = targets[groups] @ columns[groups]
                with_shared[plain:, plain:wide] += squares
                with_shared[plain:, wide] += products
                out[own_plain:, :plain] = by_cell[cells, :own_columns].T @ shared[cells]
                out[own_plain:, plain:wide] = squares[:own_columns]
                out[own_plain:, wide] = products[:own_columns]
        # An arm's own features are the first of the shared ones, so those products are known.
        own_squares = by_arm[:, :, wide + 1 :]
        own_squares[:, :, own_plain:] = by_arm[:, :, plain : plain + own_columns]
        own_squares[:, own_plain:, :own_plain] = own_squares[:, :own_plain, own_plain:].mT
        return Sums(
            with_shared[:, :wide],
            with_shared[:, wide],
            own_squares,
            by_arm[:, :, :wide],
            by_arm[:, :, wide],
        )


def slopes_of(layout: Layout, shared: Floats, own: Floats) -> Floats:
    """Each arm's whole effect of each column."""
    slopes, effects = np.tile(shared[layout.effects], (len(own), 1)), own[:, layout.own_effects]
    slopes[:, : effects.shape[1]] += effects
    return slopes
