"""Information-directed sampling (Russo and Van Roy, 2018)."""

import math
from dataclasses import KW_ONLY
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from upcurve._arrays import Floats, Integers
from upcurve._compile.decorators import kernel, routine
from upcurve._engine.divergences import bernoulli_divergence
from upcurve._engine.protocol import Ask
from upcurve._engine.samplers import Stream
from upcurve._limits import MAX_IDS_ARMS
from upcurve.policies._base import Feature, Setting
from upcurve.policies._bayesian.posteriors import ConjugatePolicy, Prior, posterior
from upcurve.policies._bayesian.quadrature import (
    CHANCE,
    FACTOR,
    FIRST,
    MEAN,
    OVERLAP,
    SECOND,
    Tables,
    describe,
    find_overlaps,
    fit_grid,
    integrate,
    new_tables,
)
from upcurve.policies._counts import Counts, count_outcome, count_use, new_counts

# Below this a posterior's tails on the link scale are too long for the grid.
_LEAST_PRIOR = 0.5


class IDSCache(NamedTuple):
    tables: Tables
    members: Integers
    regret: Floats
    gain: Floats
    lift: Floats
    """For each arm, E[(θ − its mean); it is the best]."""


class IDSState(NamedTuple):
    counts: Counts
    prior: Prior
    sign: float
    by_variance: bool
    cache: IDSCache


@kernel(inner=True)
def _curvature(x: float) -> float:
    """((1 + x) log(1 + x) − x) / x², to five digits for x within 0.2 of 0: as good as the grid."""
    return 1 / 2 - x * (1 / 6) + x * x * (1 / 12 - x * (1 / 20) + x * x * (1 / 30 - x * (1 / 42)))


@routine(inner=True)
def _exact_information(mean: float, shift: float) -> float:
    return bernoulli_divergence(min(max(mean + shift, 0.0), 1.0), mean)


@kernel(inner=True)
def _surprise(by_variance: bool, sign: float, mean: float, moment: float, chance: float) -> float:
    """What an event of this chance adds to an arm's gain, if it moves its mean by moment/chance."""
    if not chance > 0:
        return 0.0
    if by_variance:
        return moment * (moment / chance)
    success, failure = sign * mean, 1 - sign * mean
    standard = sign * moment / (chance * success * failure)
    up, down = standard * failure, -standard * success
    if abs(up) < 0.2 and abs(down) < 0.2:
        return sign * moment * (up * _curvature(up) - down * _curvature(down))
    return chance * _exact_information(success, sign * moment / chance)


@routine(inner=True)
def _assess(cache: IDSCache, count: int, leader: int, by_variance: bool, sign: float) -> None:
    """Find the expected regret and the gain of each arm that could be the best."""
    tables, members, regret, gain, lift = cache
    means, chances, factors = tables.arms[MEAN], tables.arms[CHANCE], tables.arms[FACTOR]
    for arm in members[:count]:
        gain[arm] = lift[arm] = 0.0
    for place in range(count):
        arm = members[place]
        others = members[place + 1 : count]
        find_overlaps(tables, arm, others)
        its_lift, its_gain = lift[arm], gain[arm]
        for other in others:
            both = tables.arms[OVERLAP, other]
            own, theirs = factors[arm] * both, factors[other] * both
            its_lift += own
            lift[other] += theirs
            its_gain += _surprise(by_variance, sign, means[arm], -own, chances[other])
            gain[other] += _surprise(by_variance, sign, means[other], -theirs, chances[arm])
        lift[arm], gain[arm] = its_lift, its_gain
    # Summed by which arm is best, so that a regret near 0 keeps its digits.
    least = 0.0
    for arm in members[:count]:
        gain[arm] += _surprise(by_variance, sign, means[arm], lift[arm], chances[arm])
        least += lift[arm] + chances[arm] * (means[arm] - means[leader])
    for arm in members[:count]:
        regret[arm] = max(least, 0.0) + (means[leader] - means[arm])


@routine(inner=True)
def _mix(cache: IDSCache, count: int, leader: int, scores: Floats) -> None:
    """Minimise regret² / gain. A mixture of two arms always does, and has a closed form.

    Along the upper hull of the arms' (regret, gain) the ratio is convex. So walk that hull from
    the leader, who has the least regret, until the ratio stops falling.
    """
    regret, gain, members = cache.regret, cache.gain, cache.members[:count]
    safe, bold, share = leader, leader, 1.0
    while share == 1:
        safe, share, cheapest = bold, 0.0, math.inf
        for arm in members:
            price = (regret[arm] - regret[safe]) / (gain[arm] - gain[safe])
            if gain[arm] > gain[safe] and price < cheapest:
                bold, cheapest = arm, price
        if bold != safe:
            dearer, wiser = regret[bold] - regret[safe], gain[bold] - gain[safe]
            part = regret[safe] / dearer - 2 * gain[safe] / wiser if dearer > 0 else 1.0
            share = min(max(part, 0.0), 1.0)
    _share_with_twins(cache.tables.arms, members, safe, 1 - share, scores)
    _share_with_twins(cache.tables.arms, members, bold, share, scores)


@routine(inner=True)
def _share_with_twins(
    arms: Floats, members: Integers, arm: int, weight: float, scores: Floats
) -> None:
    """Arms with one posterior are equally good, whichever of them rounding favoured."""
    twins = 0
    for other in members:
        twins += arms[FIRST, other] == arms[FIRST, arm] and arms[SECOND, other] == arms[SECOND, arm]
    for other in members:
        if arms[FIRST, other] == arms[FIRST, arm] and arms[SECOND, other] == arms[SECOND, arm]:
            scores[other] += weight / twins


class IDS(ConjugatePolicy):
    """Draws from the mixture of arms with the least squared regret for what it would learn.

    Untried arms come first.

    Parameters
    ----------
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, default "bernoulli"
        The distribution of an outcome.
    scale : float, default 1
        A Gaussian's standard deviation, or a typical exponential or Poisson outcome.
    prior : float, default 1
        The prior's weight, as for `Thompson`.
    gain : {"information", "variance"}, optional
        What counts as learned: information about which arm is best, which is the default for
        the Bernoulli family and only for that, or the variance of an arm's mean across who is
        best.
    warm_up : int, default 0
        The cases that every arm gets first.

    References
    ----------
    Russo and Van Roy (2018).
    """

    compiled: ClassVar[bool] = True
    output = "distribution"
    supports: ClassVar[frozenset[Feature]] = frozenset({"case_types", "lower_is_better"})

    _: KW_ONLY
    gain: Literal["information", "variance"] | None = None

    def _check(self) -> None:
        if self.gain == "information" and self.family != "bernoulli":
            self._refuse(f"for the {self.family} family gain must be 'variance', not 'information'")
        if self.prior < _LEAST_PRIOR and self.family != "gaussian":
            self._refuse(f"prior must be at least {_LEAST_PRIOR}, not {self.prior:g}")

    def start(self, setting: Setting) -> IDSState:
        arms = len(setting.arms)
        if arms > MAX_IDS_ARMS:
            self._refuse(f"it weighs every pair of arms, so takes {MAX_IDS_ARMS:,}, not {arms:,}")
        cache = IDSCache(new_tables(arms), np.zeros(arms, np.int64), *np.zeros((3, arms)))
        by_variance = self.gain == "variance" or self.family != "bernoulli"
        return IDSState(new_counts(setting), self._prior(), setting.sign, by_variance, cache)

    @staticmethod
    def score(state: IDSState, ask: Ask, scores: Floats, stream: Stream) -> None:
        family, sign, cache = state.prior.family, state.sign, state.cache
        tables, members, count, untried = cache.tables, cache.members, 0, False
        for arm in range(len(scores)):
            scores[arm] = 0.0
            if ask.eligible[arm] and state.counts.used[ask.case_type, arm] == 0:
                scores[arm], untried = 1.0, True
            elif ask.eligible[arm]:
                first, second = posterior(state.prior, state.counts, ask.case_type, arm)
                if first != tables.arms[FIRST, arm] or second != tables.arms[SECOND, arm]:
                    describe(tables, family, sign, arm, first, second)
                members[count], count = arm, count + 1
        if untried or count == 0:
            return
        count, leader = fit_grid(tables, members, count), members[0]
        for arm in members[:count]:
            leader = arm if tables.arms[MEAN, arm] > tables.arms[MEAN, leader] else leader
        integrate(tables, family, sign, members[:count])
        _assess(cache, count, leader, state.by_variance, sign)
        _mix(cache, count, leader, scores)

    @staticmethod
    def _merits(state: IDSState, ask: Ask, merits: Floats) -> bool:
        """The posterior means, which `score` has just brought up to date."""
        for arm in range(len(merits)):
            tried = state.counts.used[ask.case_type, arm] > 0
            merits[arm] = state.cache.tables.arms[MEAN, arm] if tried else math.inf
        return True

    use = staticmethod(count_use)
    learn = staticmethod(count_outcome)
