"""A posterior summed up by arm."""

import numpy as np
import pandas as pd

from upcurve._analysis.fit.case_log import CaseLog
from upcurve._arrays import Floats
from upcurve._model.sampled.posterior import Posterior
from upcurve._model.shapes import FLAT


class Findings:
    def __init__(self, log: CaseLog, posterior: Posterior, cautions: list[str]) -> None:
        self.log = log
        self.posterior = posterior
        self.cautions = cautions
        self.direction = -1.0 if log.lower_is_better else 1.0

        now, cases, outcomes = log.experience_now(), log.cases_by_arm(), posterior.cases.by_arm()
        current = np.hstack([posterior.means(arm, now[[arm]]) for arm in range(len(now))])
        to_go = np.ceil(posterior.experience_near_plateau() - now).clip(0)
        best = (self.direction * posterior.plateau).argmax(axis=1)
        totals = np.bincount(log.arm, np.nan_to_num(log.outcome))
        self.p_still_improving: Floats = (to_go > 0).mean(axis=0)
        self.arms = pd.DataFrame(
            {
                "cases": cases,
                "pending": cases - outcomes.astype(np.int64),
                "experience": now,
                "observed": totals / np.where(outcomes > 0, outcomes, np.nan),
                **with_interval("current", current),
                **with_interval("plateau", posterior.plateau),
                **with_interval("cases_to_plateau", to_go),
                "p_learning": (posterior.shape != FLAT).mean(axis=0),
                "p_best": np.bincount(best, minlength=len(now)) / len(best),
            },
            index=pd.Index(log.names, name="arm"),
        )


def with_interval(name: str, draws: Floats) -> dict[str, Floats]:
    """The median and the 90% interval of each column of draws."""
    middle, low, high = np.quantile(draws, [0.5, 0.05, 0.95], axis=0, method="inverted_cdf")
    return {name: middle, f"{name}_low": low, f"{name}_high": high}
