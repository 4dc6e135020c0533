"""What the eligible arms would earn over the horizon, by how many cases they get."""

import math
from functools import cached_property

import numpy as np

from upcurve._analysis.fit.findings import Findings
from upcurve._analysis.plan.allocation import read_at
from upcurve._analysis.plan.roster import Roster
from upcurve._arrays import Floats, Integers

_DRAWS = (40, 400)
_POINTS = (40, 200)
_CURVES = 24_000  # Draws × arms × case types, as far as the least number of draws allows.


class Forecast:
    """Joint draws of what any arm of the roster will achieve, whether in the log or new."""

    def __init__(self, findings: Findings, roster: Roster) -> None:
        self.findings, self.roster = findings, roster
        self.known = len(findings.log.names)
        self.experience = np.append(findings.arms["experience"], roster.new_experience)
        self._draws = len(findings.posterior.ahead(0, np.zeros(1)))

    def thinning(self, draws: int) -> int:
        """Leaves about this many draws. The chains take turns, so a round step would miss some."""
        every = max(self._draws // draws, 1)
        return next(step for step in range(every, every + 6) if math.gcd(step, 6) == 1)

    def ahead(
        self, arm: int, cases: Floats, every: int = 1, case_type: int | None = None
    ) -> Floats:
        """Draws × cases: the mean outcome after this many more."""
        posterior = self.findings.posterior
        if arm < self.known:
            return posterior.ahead(arm, cases, every, case_type)
        gained = cases * posterior.pace.mean()
        means = posterior.newcomer(self.experience[arm] + gained, every, arm - self.known)
        return means if case_type is None else means + self._type_effects[::every, [case_type]]

    def curve(self, arm: int, experience: Floats, every: int = 1) -> Floats:
        if arm < self.known:
            return self.findings.posterior.means(arm, experience, every)
        return self.findings.posterior.newcomer(experience, every, arm - self.known)

    @cached_property
    def _type_effects(self) -> Floats:
        """Draws × case types: how far each lies from the usual mix, for the average arm."""
        now, types = np.zeros(1), self.findings.log.case_type
        kinds = range(len(types.labels or ()) if types else 0)
        effects = [
            np.hstack([self.ahead(arm, now, 1, kind) for kind in kinds]) - self.ahead(arm, now)
            for arm in range(self.known)
        ]
        return np.asarray(np.mean(effects, axis=0))


class Outlook:
    """Totals are signed so that more is better. Arms are numbered among the eligible.

    A split is arms × case types, in shares of all cases; without case types it has one column.
    """

    def __init__(self, forecast: Forecast, horizon: int, case_types: int | None) -> None:
        self.horizon = horizon
        eligible, direction = forecast.roster.eligible, forecast.findings.direction
        kinds = [None] if case_types is None else list(range(case_types))
        curves = len(eligible) * len(kinds)
        every = forecast.thinning(int(np.clip(_CURVES // curves, *_DRAWS)))
        points = int(np.clip(_CURVES // curves, *_POINTS))
        self._cases = cases = np.unique(np.append(0, np.geomspace(1, horizon, points).round()))
        middles = (cases[:-1] + cases[1:] - 1) / 2
        means = [[forecast.ahead(arm, middles, every, kind) for kind in kinds] for arm in eligible]
        totals = (direction * np.array(means) * np.diff(cases)).cumsum(axis=3)
        # Arms × case types × draws × cases, were all of an arm's cases of the one type.
        self._totals = np.pad(totals, ((0, 0), (0, 0), (0, 0), (1, 0)))
        self.size: tuple[int, ...] = self._totals.shape[:3]

    def totals(self, shares: Floats) -> Floats:
        """Draws × arms × points × case types, for each arm's row of shares."""
        found = []
        for own, share in zip(self._totals, shares, strict=True):
            place = np.interp(share * self.horizon, self._cases, np.arange(len(self._cases)))
            below = place.astype(np.int64).clip(max=len(self._cases) - 2)
            found.append(
                own[..., below] + (own[..., below + 1] - own[..., below]) * (place - below)
            )
        return np.transpose(found, (2, 0, 3, 1))

    def means(self, shares: Floats) -> Floats:
        """Draws × arms × case types: the mean outcome that each arm would have at its share."""
        shares = shares.clip(1 / self.horizon)
        return np.asarray(self.totals(shares[:, None])[:, :, 0] / shares[:, None] / self.horizon)

    def ranking(self, shares: Floats, mix: Floats) -> Integers:
        """The arms from best to worst, by that mean for this mix of case types."""
        return np.argsort(-self.means(shares).mean(axis=0) @ mix, kind="stable")

    def values(self, split: Floats) -> Floats:
        """Each draw's total under a split, or under one for each draw."""
        arms, kinds, draws = self.size
        split = np.broadcast_to(split, (draws, arms, kinds))
        shares = split.sum(axis=2)
        found = np.zeros(draws)
        for arm, own in enumerate(self._totals):
            mix = split[:, arm] / shares[:, [arm]].clip(1e-300)
            totals = np.einsum("dk,kdc->dc", mix, own)
            found += read_at(self._cases, totals, shares[:, arm] * self.horizon)
        return found
