"""Outcomes whose delay depends on what they are. All streams are synthetic.

`regret` gives the share lost of the gap between the oracle (0) and random choice (1) on the bundled
studies. `coverage` gives how often a live bandit's 90% intervals hold the truth. `scale` gives the
cost of a live step as the cases grow, and the longest call, which is a refit.
"""

import argparse
import dataclasses
import heapq
import time
from datetime import timedelta

import numpy as np
import pandas as pd
from field_peers import ratio

import upcurve as uc

START, DAY = 1_700_000_000.0, 86_400.0
STUDIES = "late-conversions", "late-transplants", "late-tickets", "liver-failures"


def not_told(delay):
    """A purchase is still the only news, and survival is reported at the end of its year."""
    silence = {"zeros": "never"} if delay.default_outcome == 0 else {"steps": delay.matures}
    return dataclasses.replace(delay, matures=None, default_outcome=None, **silence)


def regret(options):
    print("| Study | Told `matures` | Foresight | Thompson |\n|---|---|--:|--:|")
    for name in STUDIES:
        study = uc.study(name)
        family = study.world._family()
        chosen = {"Foresight": uc.policies.Foresight(family), "Uniform": uc.policies.Uniform()}
        chosen["Thompson"] = uc.policies.Thompson(family, 30 if family == "exponential" else 1)
        delays = {"no": study.delay}
        if study.delay.matures:
            delays = {"yes": study.delay, "no": not_told(study.delay)}
        for told, delay in delays.items():
            settings = {"policies": chosen, "delay": delay, "seed": options.seed, "workers": 1}
            found = study.run(trials=options.trials or 24, **settings).final_regret
            cells = [ratio(found[label], found["Uniform"]) for label in ("Foresight", "Thompson")]
            print(f"| {name} | {told} | {' | '.join(cells)} |", flush=True)


def purchases(rng):
    """Each stream gives the arms' means, the days, the settings, and a case's news."""
    means, days = rng.uniform(0.05, 0.14, 6), rng.lognormal(0, 0.7, 6)

    def news(arm):
        return rng.random() < means[arm] and (days[arm] * rng.lognormal(), 1)

    return means, 20, {}, news


def survival(rng):
    means = rng.uniform(0.6, 0.9, 6)

    def news(arm):
        return rng.random() > means[arm] and (365 * rng.random() ** 3, 0)

    return means, 1000, {"matures": timedelta(days=365), "default_outcome": 1}, news


def durations(rng):
    means = rng.uniform(0.8, 2, 6)
    settings = {"policy": uc.policies.Foresight("exponential"), "lower_is_better": True}
    return means, 10, settings, lambda arm: (rng.gamma(1.5, means[arm] / 1.5),) * 2


def held(stream, seed, cases=4000):
    means, days, settings, news = stream(np.random.default_rng(seed))
    bandit, due, shares = uc.Bandit(range(6), horizon=cases, seed=seed, **settings), [], []
    for step, now in enumerate(START + np.linspace(0, days * DAY, cases), 1):
        while due and due[0][0] <= now:
            at, id, outcome = heapq.heappop(due)
            bandit.observe(id, outcome, at=at)
        id, arm, _ = bandit.decide(at=now)
        if report := news(arm):
            heapq.heappush(due, (now + report[0] * DAY, id, report[1]))
        if step % (cases // 4) == 0:
            said = bandit.beliefs(at=now)
            shares.append(((said["current_low"] <= means) & (means <= said["current_high"])).mean())
    return np.mean(shares)


def coverage(options):
    print("| Stream | `current` |\n|---|--:|")
    for stream in purchases, survival, durations:
        runs = pd.Series([held(stream, options.seed + run) for run in range(options.trials or 30)])
        print(f"| {stream.__name__} | {runs.mean():.3f} ± {runs.sem():.3f} |", flush=True)


def steps(cases, behind, rng):
    """Seconds for each step, where every outcome comes `behind` cases late."""
    features = {"age": "number", "visits": "number", "device": "category"}
    bandit, waiting, seconds = uc.Bandit(range(8), features=features, seed=1), {}, np.empty(cases)
    for case, (age, visits, luck) in enumerate(rng.random((cases, 3)).tolist()):
        context = {"age": age, "visits": visits, "device": "abc"[case % 3]}
        started = time.perf_counter()
        id, arm, _ = bandit.decide(context=context, at=START + case)
        waiting[case] = id, luck < 0.1 + 0.02 * arm * age + 0.02 * (7 - arm) * visits
        if case >= behind:
            bandit.observe(*waiting.pop(case - behind), at=START + case)
        seconds[case] = time.perf_counter() - started
    return seconds


def scale(options):
    print("| Cases | Pending | µs a step | Longest step, s |\n|--:|--:|--:|--:|")
    rng = np.random.default_rng(options.seed)
    steps(1000, 200, rng)
    for cases, behind in (100_000, 0), (1_000_000, 0), (100_000, 20_000), (1_000_000, 200_000):
        seconds = steps(cases, behind, rng)
        cells = f"{cases:,} | {behind:,} | {1e6 * seconds.mean():.1f} | {seconds.max():.2f}"
        print(f"| {cells} |", flush=True)


def main():
    parts = {"regret": regret, "coverage": coverage, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--trials", type=int, help="24 for regret and 30 for coverage")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
