"""`fit` on censored times, totals, two learners and customers; and beside its live bandit.

    python benchmarks/fit_kinds.py [--logs 100] [--seed 1] [--workers 1] [--live]

The logs are synthetic, and their arms start on different dates. With --live, they are those of
fit_false_learning.py, and the beliefs of `fit.bandit()` are measured beside `fit.arms`.
"""

import argparse
import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor

import fit_false_learning
import numpy as np
import pandas as pd
from fit_false_learning import DAYS, staggered
from scipy.special import expit

import upcurve as uc

START, WINDOW = pd.Timestamp("2023-01-02"), 180


def still_to_learn(arm, counts, random):
    """From 1 to 0, at each case and at each arm's next."""
    half_life = counts.mean() * random.uniform(0.08, 0.25)
    experience = pd.Series(arm).groupby(arm).cumcount().to_numpy()
    return 0.5 ** (experience / half_life), 0.5 ** (counts / half_life)


def censored(random, learns):
    """Weibull times, followed until the log closes. A novice's hazard is 4 to 7 times as high."""
    arm, day, counts = staggered(random, 250)
    level, gain = random.normal(-1.6, 0.3, len(counts)), learns * random.uniform(1.4, 2)
    (then, now), shape = still_to_learn(arm, counts, random), random.uniform(0.6, 1.4)
    hazard = np.exp(level[arm] + gain * then)
    days = WINDOW * (random.exponential(size=len(arm)) / hazard) ** (1 / shape)
    log = {"day": day, "outcome": days < DAYS - day, "days": np.minimum(days, DAYS - day)}
    options = {"follow_up": "days", "matures": WINDOW, "lower_is_better": True}
    return log | {"arm": arm}, options, -np.expm1(-np.exp(level + gain * now))


def totals(random, learns):
    """A row for each arm and month. Months differ by more than chance, for each arm by itself."""
    arm, day, counts = staggered(random, 1000)
    level, gain = random.normal(1.2, 0.4, len(counts)), learns * random.uniform(1.2, 2)
    (then, now), month = still_to_learn(arm, counts, random), (day // 30).astype(int)
    spread = random.uniform(0, 0.3)
    luck = random.normal(0, spread, (len(counts), month.max() + 1))[arm, month]
    won = random.random(len(arm)) < expit(level[arm] - gain * then + luck)
    rows = pd.DataFrame({"arm": arm, "day": month * 30, "won": won}).groupby(["arm", "day"])["won"]
    log = rows.agg(outcome="sum", cases="size").reset_index()
    truth = expit((level - gain * now)[:, None] + random.normal(0, spread, 2000)).mean(axis=1)
    return log, {"out_of": "cases"}, truth


def two_learners(random, learns):
    """Durations in two or three hospitals, which always learn, and which arms join at any time."""
    arm, day, counts = staggered(random, 100)
    order, of_arm = np.argsort(day), np.arange(len(counts)) % random.integers(2, 4)
    arm, day = arm[order], day[order]
    level, gain = random.normal(4.5, 0.1, len(counts)), learns * random.uniform(0.4, 0.7)
    (then, now), group_gain = still_to_learn(arm, counts, random), random.uniform(0.3, 0.7)
    group_then, group_now = still_to_learn(of_arm[arm], np.bincount(of_arm[arm]), random)
    usual = np.exp(level[arm]) * (1 + gain * then) * (1 + group_gain * group_then)
    log = {"arm": arm, "day": day, "hospital": of_arm[arm]}
    log["outcome"] = usual * random.lognormal(-0.02, 0.2, len(arm))
    truth = np.exp(level) * (1 + gain * now) * (1 + group_gain * group_now[of_arm])
    return log, {"group": "hospital", "lower_is_better": True}, truth


def customers(random, learns):
    """Customers who differ, and leave: after a failure, by their own level, or after three."""
    count, mails, rule = random.integers(300, 3000), 20, random.integers(3)
    arm, own = random.integers(3, size=(count, mails)), random.normal(0, 1, (count, 1))
    level, gain = random.normal(-1, 0.2, 3), learns * random.uniform(1.2, 2)
    had = np.choose(arm, [(arm == each).cumsum(axis=1) - 1 for each in range(3)])
    won = random.random(arm.shape) < expit(level[arm] + own + gain * (1 - 0.6**had))
    three = pd.DataFrame(won.T).rolling(3).sum().T == 0
    leaves = random.random(arm.shape) < [np.where(won, 0.03, 0.2), expit(-2.2 - own), three][rule]
    who, mail = np.nonzero(np.cumsum(leaves, axis=1) == np.asarray(leaves))
    day = 7 * (random.integers(50, size=count)[who] + mail)
    log = pd.DataFrame({"arm": arm[who, mail], "who": who, "day": day, "outcome": won[who, mail]})
    now = log.groupby(["arm", "who"]).size().groupby("arm").mean().round().to_numpy()
    return log, {"segment": "who"}, expit(level + own[who] + gain * (1 - 0.6**now)).mean(axis=0)


def held(table, truth):
    return ((table["current_low"] <= truth) & (truth <= table["current_high"])).mean()


def one_log(kind, learns, seed):
    log, options, truth = kind(np.random.default_rng(seed), learns)
    log = pd.DataFrame(log).assign(day=lambda it: START + pd.to_timedelta(it["day"].round(), "D"))
    fit = uc.fit(log, arm="arm", outcome="outcome", order="day", **options)
    row = {"kind": kind.__name__, "arms learn": learns, "over 0.9": fit.learning_probability > 0.9}
    return row | {"held": held(fit.arms, truth), "settled": fit.diagnostics.converged}


def beside_live(kind, number, seed):
    outcome = fit_false_learning.OUTCOMES[number % 3]
    log, truth = fit_false_learning.make_log(kind, outcome, np.random.default_rng([seed, number]))
    fit = uc.fit(
        log, arm="arm", outcome="outcome", order="date", lower_is_better=outcome == "duration"
    )
    ours, live = fit.arms, fit.bandit(seed=seed).beliefs()
    apart = (ours["current"] - live["current"]).abs() / (ours["current_high"] - ours["current_low"])
    row = {"kind": kind, "fit held": held(ours, truth), "live held": held(live, truth)}
    return row | {"apart, in widths": apart.median(), "within a tenth": (apart < 0.1).mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in ("--logs", 100), ("--seed", 1), ("--workers", 1):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--live", action="store_true")
    options = parser.parse_args()
    seeds = [(options.seed, number) for number in range(options.logs)]
    run, by = one_log, ["kind", "arms learn"]
    jobs = itertools.product([censored, totals, two_learners, customers], [False, True], seeds)
    if options.live:
        run, by = beside_live, ["kind"]
        jobs = itertools.product(fit_false_learning.KINDS, range(options.logs), [options.seed])
    with ProcessPoolExecutor(options.workers, None, warnings.simplefilter, ["ignore"]) as pool:
        rows = pd.DataFrame(pool.map(run, *zip(*jobs, strict=True)))
    print(rows.groupby(by, sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
