"""The floors and the caps, beside the shares that each policy achieved."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from upcurve._arrays import Floats
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.records import Trial

_FLOOR_COLUMNS = ("policy", "arm", "rank", "promised", "achieved", "lowest")
_CAP_COLUMNS = ("policy", "arm", "cap", "achieved", "highest")

# For each limit, as its columns after `policy` name it: the policies' shares, trial by trial.
_Shares = defaultdict[tuple[str | float | None, ...], list[Floats]]


class Comparison(NamedTuple):
    """For a report: who has each limit, then the limit and each policy's share."""

    rows: list[tuple[str, list[float]]]
    left_out: int


def floor_table(experiment: Experiment, trials: Sequence[Trial]) -> pd.DataFrame:
    achieved: _Shares = defaultdict(list)
    for trial in trials:
        shares = _shares_by_arm(trial)
        for rank, arm in enumerate(trial.oracle.ranking):
            achieved[None, rank + 1, experiment.floors.best[rank]].append(shares[arm])
        for arm in np.flatnonzero(trial.floors).tolist():
            achieved[trial.names[arm], None, float(trial.floors[arm])].append(shares[arm])
    return _table(experiment, achieved, _FLOOR_COLUMNS, np.minimum).astype({"rank": "Int64"})


def cap_table(experiment: Experiment, trials: Sequence[Trial]) -> pd.DataFrame:
    achieved: _Shares = defaultdict(list)
    for trial in trials:
        shares = _shares_by_arm(trial)
        for arm in np.flatnonzero(trial.caps < 1).tolist():
            achieved[trial.names[arm], float(trial.caps[arm])].append(shares[arm])
    return _table(experiment, achieved, _CAP_COLUMNS, np.maximum)


def _shares_by_arm(trial: Trial) -> Floats:
    pulls = np.array([run.pulls for run in trial.runs])
    return np.asarray(pulls / pulls.sum(axis=1, keepdims=True)).T


def _table(
    experiment: Experiment, achieved: _Shares, columns: tuple[str, ...], worse: np.ufunc
) -> pd.DataFrame:
    rows = [
        (label, *limit, mean, worst)
        for limit, seen in achieved.items()
        for label, mean, worst in zip(
            experiment.policies, np.mean(seen, axis=0), worse.reduce(seen), strict=True
        )
    ]
    kinds = {"policy": "str", **dict.fromkeys(columns[-3:], "float")}
    return pd.DataFrame(rows, columns=columns, dtype=object).astype(kinds)


def side_by_side(table: pd.DataFrame, most: int) -> Comparison:
    """A table of floors or of caps. Beyond `most`, those kept by the narrowest margin stay."""
    policies = table["policy"].nunique() or 1
    firsts = table.iloc[::policies]
    shares = table["achieved"].to_numpy().reshape(-1, policies)
    if "cap" in table:
        limits, ranks = firsts["cap"].to_numpy(), np.zeros(len(firsts))
        margins = limits - shares.max(axis=1)
    else:
        limits, ranks = firsts["promised"].to_numpy(), firsts["rank"].fillna(0).to_numpy()
        margins = np.where(ranks > 0, -np.inf, shares.min(axis=1) - limits)
    rows = [
        (
            f"true rank {ranks[row]}" if ranks[row] else str(firsts["arm"].iloc[row]),
            [limits[row], *shares[row]],
        )
        for row in np.sort(np.argsort(margins, kind="stable")[:most])
    ]
    return Comparison(rows, len(firsts) - len(rows))
