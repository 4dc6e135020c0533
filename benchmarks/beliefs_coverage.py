"""How often `Bandit.beliefs` is right, on synthetic streams whose means are known.

The bandit chooses for itself, and is asked at a few points of each run. The first table has the
share of 90% intervals that hold the truth, ± a standard error over runs. The second groups arms by
`p_best_now`, and sets what was said beside how often they were the best.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import upcurve as uc

CASES, ASKED_AT = 2000, (100, 300, 1000, 2000)
BANDS = [0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1]


class Stream(NamedTuple):
    arms: int
    means: Callable
    """Of every arm, given the step, the arms' experience and the case's number."""
    family: str = "bernoulli"
    has_feature: bool = False
    has_plateau: bool = True


def learners(rng, arms, starts, plateaus):
    start, plateau = rng.uniform(*starts, arms), rng.uniform(*plateaus, arms)
    pace = np.exp(rng.uniform(np.log(10), np.log(300), arms))
    return lambda step, seen, x: plateau + (start - plateau) * np.exp(-seen / pace)


def flat(rng):
    rates = rng.uniform(0.3, 0.7, 5)
    return Stream(5, lambda *_: rates)


def rare(rng):
    rates = expit(rng.normal(-3.2, 0.4, 4))
    return Stream(4, lambda *_: rates)


def learning(rng):
    return Stream(8, learners(rng, 8, (0.2, 0.5), (0.5, 0.95)))


def durations(rng):
    return Stream(8, learners(rng, 8, (450, 700), (200, 400)), "exponential")


def gaussian(rng):
    levels = rng.uniform(0, 1, 6)
    return Stream(6, lambda *_: levels, "gaussian")


def season(rng):
    odds, phase = rng.normal(-0.5, 0.4, 5), rng.uniform(0, 2 * np.pi)
    return Stream(
        5, lambda step, *_: expit(odds + 0.8 * np.sin(step / 300 + phase)), has_plateau=False
    )


def wander(rng):
    odds = rng.normal(-0.5, 0.4, 5) + rng.normal(0, 0.012, (CASES + 1, 5)).cumsum(axis=0)
    return Stream(5, lambda step, *_: expit(odds[step]), has_plateau=False)


def features(rng):
    odds, slopes = rng.normal(-0.5, 0.4, 5), rng.normal(0.7, 0.5, 5)
    return Stream(5, lambda step, seen, x: expit(odds + slopes * x), has_feature=True)


STREAMS = [flat, rare, learning, durations, gaussian, season, wander, features]


def outcome_of(family, mean, rng):
    if family == "bernoulli":
        return float(rng.random() < mean)
    return mean * rng.gamma(4, 0.25) if family == "exponential" else rng.normal(mean)


def run(make, seed):
    rng = np.random.default_rng(seed)
    stream = make(rng)
    lower = stream.family == "exponential"
    bandit = uc.Bandit(
        range(stream.arms),
        uc.policies.Foresight(stream.family),
        features={"x": "number"} if stream.has_feature else None,
        lower_is_better=lower,
        horizon=CASES,
        seed=seed,
    )
    seen = np.zeros(stream.arms)
    for step, x in enumerate(rng.normal(size=CASES + 1)):
        context, means = {"x": x} if stream.has_feature else None, stream.means(step, seen, x)
        if step in ASKED_AT:
            said, plateaus = bandit.beliefs(context=context), stream.means(step, seen + 1e9, x)
            holds = (said["plateau_low"] <= plateaus) & (plateaus <= said["plateau_high"])
            yield said[["p_best_now"]].assign(
                stream=make.__name__,
                run=seed,
                current=(said["current_low"] <= means) & (means <= said["current_high"]),
                plateau=holds.astype(float) if stream.has_plateau else np.nan,
                best=means == (means.min() if lower else means.max()),
            )
        decision = bandit.decide(context=context)
        bandit.observe(decision.id, outcome_of(stream.family, means[decision.arm], rng))
        seen[decision.arm] += 1


def share(rows, column):
    """Its mean over the rows, with a standard error that treats a run as one draw."""
    if rows[column].isna().all():
        return ""
    mean = rows[column].mean()
    gaps = (rows[column] - mean).groupby([rows["stream"], rows["run"]]).sum()
    return f"{mean:.3f} ± {np.sqrt((gaps**2).sum()) / rows[column].count():.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)
    rows = pd.concat(
        [part for make in STREAMS for seed in seeds for part in run(make, seed)], ignore_index=True
    )
    print("| Stream | `current` | `plateau` |\n|---|--:|--:|")
    for name, part in [*rows.groupby("stream", sort=False), ("all", rows)]:
        print(f"| {name} | {share(part, 'current')} | {share(part, 'plateau')} |")
    print("\n| `p_best_now` | Arms | Said | Was best |\n|---|--:|--:|--:|")
    bands = pd.cut(rows["p_best_now"], BANDS, include_lowest=True)
    for band, part in rows.groupby(bands, observed=True):
        cells = f"{len(part):,}", f"{part['p_best_now'].mean():.3f}", share(part, "best")
        print(f"| {max(band.left, 0):g} to {band.right:g} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
