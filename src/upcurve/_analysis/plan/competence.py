"""Cases to competence: when each arm reached a target or will, by its curve and by the LC-CUSUM."""

from functools import cached_property

import numpy as np
import pandas as pd

from upcurve._analysis.fit.findings import with_interval
from upcurve._analysis.plan.cusum import Cusum, cusum
from upcurve._analysis.plan.limits import real_number
from upcurve._analysis.plan.monitoring import Monitoring, Outcomes, centred
from upcurve._analysis.plan.outlook import Forecast
from upcurve._arrays import Floats
from upcurve._errors import InputError
from upcurve._model.families import BERNOULLI, GAUSSIAN, Family

_POINTS = 300
_FURTHEST = 100  # Times the most experience in the log. What takes longer counts as never.


class Competence:
    def __init__(self, forecast: Forecast, monitoring: Monitoring, target: object) -> None:
        self._forecast, self._monitoring = forecast, monitoring
        self.target = _checked(target, forecast.findings.log.family)

    @cached_property
    def inadequate(self) -> float:
        """The level that the LC-CUSUM must rule out."""
        return inadequate_level(self._monitoring.outcomes, self.target)

    @cached_property
    def cusums(self) -> list[Cusum | None]:
        outcomes = self._monitoring.outcomes
        level = centred(outcomes.family, self._monitoring.case_mix, self.inadequate)
        return [lc_cusum(outcomes, arm, level, self.target) for arm in self._monitoring.arms]

    @cached_property
    def table(self) -> pd.DataFrame:
        forecast, names = self._forecast, self._forecast.roster.names
        every = forecast.thinning(800 if len(names) <= 60 else 200)
        furthest = _FURTHEST * max(forecast.experience.max(), 100)
        ahead = np.unique(np.append(0, np.geomspace(1, furthest, _POINTS).round()))
        to_go, reached = [], []
        for arm, now in enumerate(forecast.experience):
            past = np.unique(np.append(0, np.geomspace(1, max(now, 1), _POINTS).round()))
            first = self._first(past, forecast.curve(arm, past, every))
            to_go.append(self._first(ahead, forecast.ahead(arm, ahead, every)))
            reached.append(np.minimum(first, now + to_go[-1]))
        signals = [each.signal if each and each.signal else np.nan for each in self.cusums]
        return pd.DataFrame(
            {
                "p_competent": (np.array(to_go) == 0).mean(axis=1),
                "p_reached": np.isfinite(reached).mean(axis=1),
                **with_interval("cases_to_target", np.transpose(reached)),
                **with_interval("cases_to_go", np.transpose(to_go)),
                "signal_at": signals + [np.nan] * (len(names) - len(signals)),
            },
            index=pd.Index(names, name="arm"),
        )

    def _first(self, cases: Floats, means: Floats) -> Floats:
        met = self._forecast.findings.direction * (means - self.target) >= 0
        return np.where(met.any(axis=1), cases[met.argmax(axis=1)], np.inf)


def inadequate_level(outcomes: Outcomes, target: float) -> float:
    level = outcomes.family.link(np.array(target))
    return float(outcomes.family.mean(level - outcomes.direction * outcomes.noise.step(target)))


def lc_cusum(outcomes: Outcomes, arm: int, inadequate: Floats, target: float) -> Cusum | None:
    """Of the arm's first cases. `inadequate` is the link that each case has at that level."""
    own = outcomes.own(arm)[: outcomes.watched]
    if not len(own):
        return None
    step = outcomes.direction * outcomes.noise.step(target)
    return cusum(outcomes.noise, outcomes.outcome[own], inadequate[own], step, seed=arm)


def _checked(target: object, family: Family) -> float:
    if np.isnan(value := real_number(target)):
        raise InputError(f"The target is {target!r}; give a level of the outcome, as a number.")
    if family is BERNOULLI and not 0 < value < 1:
        raise InputError(
            f"The target is {value:g}, but the outcome is yes or no: give a rate between 0 and 1, "
            "such as 0.8 (or 80% on the command line)."
        )
    if family is not GAUSSIAN and value <= 0:
        raise InputError(f"The target is {value:g}; for {family.name} outcomes it must be above 0.")
    return value
