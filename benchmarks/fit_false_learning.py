"""Does `fit` see learning where there is none, and find it under a calendar that hides it?

    python benchmarks/fit_false_learning.py [--logs 100] [--seed 1] [--workers 1] [--progress FILE]

The logs are synthetic, and their arms start on different dates. Nobody learns in the first four
kinds. In the last everybody does, while the calendar makes outcomes worse by as much or more.
With --progress, each log's result is kept in that file, and a later run carries on from it.
"""

import argparse
import json
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal
from scipy.special import expit

import upcurve as uc

KINDS = ("new tool", "slow trend", "streaks", "rare sales", "learning under a trend")
OUTCOMES = ("duration", "score", "yes/no")
DAYS = 720


def staggered(random, length):
    """Four to eight arms. The first starts on day 0, and the others within 70% of the time."""
    arms = random.integers(4, 9)
    starts = np.append(0, random.uniform(0, 0.7 * DAYS, arms - 1))
    counts = (length * random.uniform(0.6, 1.4, arms) * (1 - starts / DAYS)).astype(int) + 15
    days = [
        np.sort(random.uniform(start, DAYS, n)) for start, n in zip(starts, counts, strict=True)
    ]
    return np.repeat(np.arange(arms), counts), np.concatenate(days), counts


def merit(kind, random, arm, day, counts):
    """How well each case, and each arm's next, should go: in standard deviations or log odds."""
    level, size = random.normal(0, 0.5, len(counts)), random.uniform(1, 3)
    if kind == "new tool":
        return level[arm] + size * (day > random.uniform(0.25, 0.75) * DAYS), level + size
    if kind == "slow trend":
        return level[arm] + size * (day / DAYS) ** random.uniform(0.6, 1.6), level + size
    if kind == "streaks":
        fade = random.uniform(0.7, 0.95)
        shocks = random.normal(
            0, size / 2 * np.sqrt(1 - fade**2), (len(counts), counts.max() + 100)
        )
        form = signal.lfilter([1], [1, -fade], shocks)[:, 100:]
        return level[arm] + np.concatenate(
            [f[:n] for f, n in zip(form, counts, strict=True)]
        ), level
    gain = random.uniform(2, 3) * random.uniform(0.8, 1.2, len(counts))
    half_life = counts.mean() * random.uniform(0.08, 0.25) * random.uniform(0.7, 1.3, len(counts))
    trend = gain.mean() * random.uniform(1, 1.5)
    experience = np.concatenate([np.arange(count) for count in counts])
    practice = gain[arm] * (1 - 0.5 ** (experience / half_life[arm]))
    now = gain * (1 - 0.5 ** (counts / half_life))
    return level[arm] + practice - trend * day / DAYS, level + now - trend


def make_log(kind, outcome, random):
    """The log, and each arm's true mean outcome now. A streak is no part of that."""
    rare = kind == "rare sales"
    arm, day, counts = staggered(random, 500 if rare else 200 if outcome == "yes/no" else 80)
    if rare:
        chance = random.uniform(0.03, 0.1) * random.uniform(0.8, 1.25, len(counts))
        spread = random.uniform(0.8, 2)
        values = (random.random(len(arm)) < chance[arm]) * random.lognormal(3, spread, len(arm))
        truth = chance * np.exp(3 + spread**2 / 2)
    else:
        then, now = merit(kind, random, arm, day, counts)
        if outcome == "duration":
            values = 90 * np.exp(-0.2 * then) * random.lognormal(-0.02, 0.2, len(arm))
            truth = 90 * np.exp(-0.2 * now)
        elif outcome == "score":
            values, truth = random.normal(50 + 8 * then, 8), 50 + 8 * now
        else:
            centre = then.mean() - 0.5
            values, truth = (
                (random.random(len(arm)) < expit(then - centre)) * 1,
                expit(now - centre),
            )
    date = pd.Timestamp("2023-01-02") + pd.to_timedelta(day.round(), "D")
    return pd.DataFrame({"arm": arm, "date": date, "outcome": values}), truth


def one_log(seed, number):
    kind = KINDS[number % len(KINDS)]
    outcome = "amount" if kind == "rare sales" else OUTCOMES[number // len(KINDS) % len(OUTCOMES)]
    log, truth = make_log(kind, outcome, np.random.default_rng([seed, number]))
    with warnings.catch_warnings(action="ignore"):
        fit = uc.fit(
            log, arm="arm", outcome="outcome", order="date", lower_is_better=outcome == "duration"
        )
    held = (fit.arms["current_low"] <= truth) & (truth <= fit.arms["current_high"])
    row = {"kind": kind, "outcome": outcome, "logs": 1, "arms": len(truth), "current": held.sum()}
    row |= {"above 0.9": fit.learning_probability > 0.9, "settled": fit.diagnostics.converged}
    return row | {"probability": fit.learning_probability}


def all_logs(seed, count, workers, progress):
    kept = progress.read_text().splitlines() if progress and progress.exists() else []
    rows = [row for row in map(json.loads, kept) if row.pop("seed") == seed][:count]
    with ProcessPoolExecutor(workers) as pool:
        for row in pool.map(one_log, [seed] * count, range(len(rows), count)):
            rows.append(row)
            if progress:
                with progress.open("a") as file:
                    print(json.dumps(row | {"seed": seed}, default=int), file=file)
    return pd.DataFrame(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("--logs", 100), ("--seed", 1), ("--workers", 1)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--progress", type=Path)
    options = parser.parse_args()
    logs = all_logs(options.seed, options.logs * len(KINDS), options.workers, options.progress)
    table = pd.concat(
        logs.groupby(by, sort=False).sum(numeric_only=True) for by in ("kind", "outcome")
    )
    table["current"] = (table["current"] / table["arms"]).map("{:.1%}".format)
    table["probability"] = (table["probability"] / table["logs"]).round(2)
    print(table.rename(columns={"probability": "mean probability"}).to_string())


if __name__ == "__main__":
    main()
