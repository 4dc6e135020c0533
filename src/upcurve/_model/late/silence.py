"""What silence says of a case whose outcome is one of two kinds.

If a 1 and a 0 would have been reported by a case's age with the chances F₁ and F₀, silence has the
likelihood p(1 − F₁) + (1 − p)(1 − F₀). It multiplies the odds of a 1 by (1 − F₁) / (1 − F₀).

F = s·G, where G comes from the delays and s is the share of that kind that is ever reported. The
counts give the share u of cases that never are, but not what they were. There are three readings:
they were 0s, they were 1s, or they were like the others. Each is weighed by how well it explains
the counts, so a kind that is never reported is taken for the silent one.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._model.late.clock import Waits, relation_of
from upcurve._model.late.delays import Bins, Counts, draw_curves
from upcurve._model.priors import PRIORS

ZEROS, ONES, ALIKE = range(3)
# The arms with the most reports have delays of their own, and the rest share one.
_MOST_GROUPS = 16
_DRAWS = 48


class Silence(NamedTuple):
    """Cases in one state have the same odds. Rows are draws, each under each of the readings."""

    states: Integers
    """Of each case in `Waits`."""
    log_odds: Floats
    weights: Floats
    readings: Integers
    lost: Floats
    """u above."""
    awaited: Floats
    """By state, the chance that news, if there is any, is still to come."""

    def likeliest(self) -> tuple[Floats, int, float]:
        """The log odds, averaged within the likeliest reading; that reading; and its u."""
        reading = int(np.bincount(self.readings, self.weights).argmax())
        weights = self.weights * (self.readings == reading)
        weights /= weights.sum()
        chance = (weights @ expit(self.log_odds)).clip(1e-9, 1 - 1e-9)
        return np.log(chance / (1 - chance)), reading, float(weights @ self.lost)


def says_nothing(waits: Waits, is_open: Booleans) -> bool:
    """Whether no pending case is as old as the shortest delay."""
    shortest = np.fmin.reduce(waits.delays, initial=np.inf)
    return not bool((is_open & (waits.ages >= shortest)).any())


def silence_of(
    waits: Waits, arms: Integers, is_one: Booleans, is_open: Booleans, chances: tuple[float, ...]
) -> Silence:
    """Each array has an entry for each case in `waits`. `chances` are the readings' priors."""
    rng, is_reported = np.random.default_rng(0), ~np.isnan(waits.delays)
    kinds = [is_reported & ~is_one, is_reported & is_one]
    delays = [waits.delays[kind] for kind in kinds]
    bins = Bins.of(
        [*delays, waits.ages[is_open].clip(0), waits.ages.clip(0)], waits.ages.max(), waits.window
    )
    reports = np.bincount(arms, is_reported)
    ranks = np.argsort(np.argsort(-reports, kind="stable"), kind="stable")
    groups, count = np.minimum(ranks, _MOST_GROUPS - 1)[arms], min(len(ranks), _MOST_GROUPS)
    reached, size = bins.complete(waits.ages), len(bins.edges) + 1
    states = groups * size + reached + 1
    cases = np.bincount(states, minlength=count * size)
    # How far the cases of each bin are, on average, on their way to the next edge.
    ages = np.bincount(reached + 1, waits.ages, size) / np.bincount(reached + 1, None, size).clip(1)
    onward = np.interp(ages[1:], bins.edges, np.arange(size - 1)) - np.arange(size - 1)

    def by_state(kind: Booleans) -> Floats:
        counts = Counts.of(bins, groups[kind], count, waits.delays[kind], reached[kind])
        curves = draw_curves(bins, counts, waits.delays[kind], _DRAWS, rng)
        out = np.zeros((_DRAWS, count, size))
        out[..., 1:] = curves + onward.clip(0) * np.diff(curves, append=curves[..., -1:])
        return out.reshape(_DRAWS, -1)

    # In some of the draws, the two kinds have the same delays.
    differ, curves = np.zeros(_DRAWS, bool), np.empty((2, _DRAWS, count * size))
    if len(delays[0]) and len(delays[1]):
        logs = np.log(waits.delays[is_reported] + bins.unit)
        chance = relation_of(
            is_one[is_reported].astype(float), logs, groups[is_reported], waits.ages[is_reported]
        ).chance
        differ = rng.permutation(_DRAWS) + 0.5 < _DRAWS * chance
    if not differ.all():
        curves[:] = by_state(is_reported)
    if differ.any():
        curves[:, differ] = [by_state(kind)[differ] for kind in kinds]
    seen = np.array([[len(delays[0])], [len(delays[1])]])
    shares, lost, weights = _readings(seen, seen / (curves @ cases).clip(1e-9), len(arms))
    weights = (weights * np.array(chances)[:, None]).ravel() + 1e-300 * np.repeat(chances, _DRAWS)
    unreported = np.log(1 + 1e-6 - shares[..., None] * curves)
    return Silence(
        states,
        (unreported[:, 1] - unreported[:, 0]).reshape(3 * _DRAWS, -1),
        weights / weights.sum(),
        np.repeat([ZEROS, ONES, ALIKE], _DRAWS),
        np.tile(lost, 3),
        1 - curves.mean(axis=1).min(axis=0),
    )


def _readings(seen: Integers, rates: Floats, cases: int) -> tuple[Floats, Floats, Floats]:
    """s by reading, kind and draw; u by draw; and each reading's likelihood by draw.

    `rates` are the shares of all cases that are ever reported as a 0, and as a 1.
    """
    reports, total = seen.sum(), rates.sum(axis=0)
    exposed = reports / total
    doubt = np.sqrt((1 - reports / cases) / exposed + exposed**-2 + 1e-4)
    lost, rates = (1 - total).clip(0), rates / total.clip(1)
    own = rates / (rates + lost).clip(1e-12) * (seen > 0)
    shares = np.ones((3, *rates.shape))
    shares[ZEROS, 0], shares[ONES, 1], shares[ALIKE] = own[0], own[1], 1 - lost
    # A silent kind is never reported, or else seldom: its s has a Beta(⅓, 1) prior.
    theirs = exposed * (rates + lost) + 1
    seldom = ((seen + 0.5) / theirs).clip(max=1) ** (-2 / 3) / 3 / theirs
    # If the lost are like the others, there are as likely none as any other share.
    none_lost = np.exp(-0.5 * ((1 - total) / doubt) ** 2) / (2.5 * doubt)
    possible = ndtr((1 - total) / doubt)
    silent = possible * ((seen == 0) + seldom) / 2
    return shares, lost, np.vstack([silent, (possible + none_lost) / 2 / (reports + 1)])


def reading_chances(silent: int | None, is_amount: bool) -> tuple[float, ...]:
    """`silent` is what silence is declared to mean. No amount is unreported for its size."""
    if silent is not None:
        return tuple(np.eye(3)[silent])
    zeros, ones = PRIORS.silent_kinds
    return zeros, ones * (not is_amount), 1 - zeros - ones
