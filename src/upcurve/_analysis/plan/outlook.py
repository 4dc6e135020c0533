"""What the eligible arms are expected to earn over the horizon, by how many cases they get."""

import numpy as np

from upcurve._analysis.fit.findings import Findings
from upcurve._arrays import Floats, Integers

_STEPS = 200
_EVERY = 5  # Successive draws of one chain differ little.


class Outlook:
    """Totals are signed so that more is better. Arms are numbered among the eligible."""

    def __init__(self, findings: Findings, eligible: Integers, horizon: int) -> None:
        self.horizon = horizon
        self._findings = findings
        self._eligible = eligible
        self._now = findings.arms["experience"].to_numpy()
        self._cases = np.unique(np.append(0, np.geomspace(1, horizon, _STEPS).round()))
        self._expected = np.array([self._totals(arm).mean(axis=0) for arm in range(len(eligible))])

    def total(self, arm: int, share: Floats) -> Floats:
        return np.asarray(np.interp(share * self.horizon, self._cases, self._expected[arm]))

    def value(self, shares: Floats) -> float:
        return float(sum(self.total(arm, shares[[arm]])[0] for arm in range(len(shares))))

    def ranking(self, shares: Floats) -> Integers:
        """The arms from best to worst, by the mean outcome that each would have at its share."""
        totals = np.concatenate([self.total(arm, shares[[arm]]) for arm in range(len(shares))])
        return np.argsort(-totals / shares, kind="stable")

    def draws(self, splits: Floats) -> Floats:
        """Draws × splits: the total under each row of shares."""
        steps = np.interp(splits * self.horizon, self._cases, np.arange(len(self._cases)))
        below = steps.astype(np.int64).clip(max=len(self._cases) - 2)
        beyond = steps - below
        found = np.zeros(1)
        for arm in range(len(self._eligible)):
            totals = self._totals(arm)
            low, high = totals[:, below[:, arm]], totals[:, below[:, arm] + 1]
            found = found + low + (high - low) * beyond[:, arm]
        return found

    def _totals(self, arm: int) -> Floats:
        arm = int(self._eligible[arm])
        middles = self._now[arm] + (self._cases[:-1] + self._cases[1:] - 1) / 2
        means = self._findings.direction * self._findings.posterior.means(arm, middles, _EVERY)
        return np.pad((means * np.diff(self._cases)).cumsum(axis=1), ((0, 0), (1, 0)))
