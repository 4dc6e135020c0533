"""The shares that floors promised, beside those that each policy achieved."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from upcurve._arrays import Floats
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.records import Trial

_COLUMNS = ("policy", "arm", "rank", "promised", "achieved", "lowest")

# The arm or the rank that a floor is for, and the floor.
_Promise = tuple[str | int | None, int | None, float]


def promises(experiment: Experiment, trials: Sequence[Trial]) -> pd.DataFrame:
    achieved: defaultdict[_Promise, list[Floats]] = defaultdict(list)
    for trial in trials:
        pulls = np.array([run.pulls for run in trial.runs])
        shares = (pulls / pulls.sum(axis=1, keepdims=True)).T
        for rank, arm in enumerate(trial.oracle.ranking):
            achieved[None, rank + 1, experiment.floors.best[rank]].append(shares[arm])
        for arm in np.flatnonzero(trial.floors).tolist():
            achieved[trial.names[arm], None, float(trial.floors[arm])].append(shares[arm])
    rows = [
        (label, *promise, mean, lowest)
        for promise, seen in achieved.items()
        for label, mean, lowest in zip(
            experiment.policies, np.mean(seen, axis=0), np.min(seen, axis=0), strict=True
        )
    ]
    kinds = {"policy": "str", "rank": "Int64", **dict.fromkeys(_COLUMNS[3:], "float")}
    return pd.DataFrame(rows, columns=_COLUMNS, dtype=object).astype(kinds)


def side_by_side(promised: pd.DataFrame, most: int) -> tuple[list[tuple[str, list[float]]], int]:
    """Rows for a report: who has the floor, then the floor and each policy's share.

    Beyond `most`, the floors kept by the narrowest margin stay. Also returns how many went.
    """
    policies = promised["policy"].nunique() or 1
    firsts = promised.iloc[::policies]
    shares = promised["achieved"].to_numpy().reshape(-1, policies)
    floors, ranks = firsts["promised"].to_numpy(), firsts["rank"].fillna(0).to_numpy()
    margins = np.where(ranks > 0, -np.inf, shares.min(axis=1) - floors)
    rows = [
        (
            f"true rank {ranks[row]}" if ranks[row] else str(firsts["arm"].iloc[row]),
            [floors[row], *shares[row]],
        )
        for row in np.sort(np.argsort(margins, kind="stable")[:most])
    ]
    return rows, len(firsts) - len(rows)
