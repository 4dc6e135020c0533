"""`fit` on a bandit's own export, where nobody learns but arms get the cases that suit them.

    python benchmarks/fit_routed.py [--logs 50] [--seed 1] [--workers 1]

The cases are synthetic. One arm suits the young, one the old, and one is alike for all.
"""

import argparse
import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy.special import expit

import upcurve as uc

LEVELS, SLOPES = np.array([-1, -0.7, -1]), np.array([-0.7, 0, 0.7])
# The cases of a round, and the rounds. Customers come back in each round.
KINDS = {"single cases": (40, 60), "customers": (1500, 12)}


def one_log(kind, seed):
    random, (count, rounds), pooled = np.random.default_rng(seed), KINDS[kind], kind == "customers"
    bandit = uc.Bandit(range(3), features={"age": "number"}, pool_segments=pooled, seed=seed[1])
    ages, own = random.integers(18, 80, (rounds, count)), random.normal(0, 0.7 * pooled, count)
    ages[:] = ages[0] if pooled else ages
    chances = expit(LEVELS + own[:, None] + SLOPES * (ages[..., None] - 49) / 18)
    days = pd.date_range("2026-01-05", periods=rounds, freq="D")
    for day, age, chance in zip(days, ages, chances, strict=True):
        table = pd.DataFrame({"age": age, "who": range(count), "at": day})
        made = bandit.decide_table(table, segment="who" if pooled else None, at="at")
        won = random.random(count) < chance[range(count), made["arm"].to_numpy(int)]
        bandit.observe_table(made.assign(outcome=won, outcome_at=day + pd.Timedelta(hours=1)))
    fit = uc.fit(bandit.history(all_segments=True), arm="arm", outcome="outcome")
    arms, truth = fit.arms, chances.mean(axis=(0, 1))
    return {
        "kind": kind,
        "over 0.9": fit.learning_probability > 0.9,
        "held": ((arms["current_low"] <= truth) & (truth <= arms["current_high"])).mean(),
        "error": (arms["current"] - truth).abs().mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in ("--logs", 50), ("--seed", 1), ("--workers", 1):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    jobs = itertools.product(KINDS, ([options.seed, number] for number in range(options.logs)))
    with ProcessPoolExecutor(options.workers, None, warnings.simplefilter, ["ignore"]) as pool:
        rows = pd.DataFrame(pool.map(one_log, *zip(*jobs, strict=True)))
    print(rows.groupby("kind", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
