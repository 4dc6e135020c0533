"""How often the report's CUSUMs signal and its funnel flags an arm, on synthetic logs.

    python benchmarks/cusum_alarms.py [--logs 200] [--fitted]

In every log all arms are steadily average, and at the LC-CUSUM's inadequate level, so that each
signal is false. The report states at most 5% for either CUSUM, and 5% and 0.2% for the funnel.
"found" repeats the CUSUMs with the first arm moved by the change that each looks for.

By default the case mix's true effect is given, which tests the charts alone and is quick. With
--fitted every log goes through `fit` and `plan`, at about two seconds each.
"""

import argparse
import warnings

import numpy as np

import upcurve as uc
from upcurve._analysis.plan import funnel
from upcurve._analysis.plan.competence import lc_cusum
from upcurve._analysis.plan.monitoring import Outcomes, centred
from upcurve._model.families import FAMILIES

# The family, the average outcome, and outcomes for given means.
KINDS = {
    "yes or no, 30%": ("bernoulli", 0.3, lambda random, mean: random.random(len(mean)) < mean),
    "yes or no, 5%": ("bernoulli", 0.05, lambda random, mean: random.random(len(mean)) < mean),
    "normal": ("gaussian", 10.0, lambda random, mean: random.normal(mean, 1)),
    "log-normal times": (
        "exponential",
        60.0,
        lambda random, mean: mean * random.lognormal(-0.125, 0.5, len(mean)),
    ),
    "counts": ("poisson", 2.0, lambda random, mean: random.poisson(mean)),
}
TEAMS = {"2 arms of 200": [200, 200], "6 arms of 30 to 300": [30, 60, 100, 150, 200, 300]}


def one_log(kind, sizes, seed, fitted):
    """For each arm: the two CUSUMs' signals and the funnel's two flags; then the two "found"."""
    name, average, draw = KINDS[kind]
    family, random = FAMILIES[name], np.random.default_rng(seed)
    arm = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    risk = random.normal(0, 0.4, len(arm))
    level = centred(family, risk, average)

    def outcomes_at(shift):
        outcome = draw(random, family.mean(level + shift * (arm == 0))).astype(float)
        return Outcomes(family, arm, outcome, risk, direction=-1.0)

    outcomes = outcomes_at(0)
    step = outcomes.noise.step(average)
    target = float(family.mean(family.link(np.array(average)) - step))
    if fitted:
        log = {"who": arm, "outcome": outcomes.outcome, "risk": risk}
        columns = {"arm": "who", "outcome": "outcome", "adjust_for": "risk"}
        plan = uc.fit(log, **columns, family=name, lower_is_better=True).plan(target=target)
        alarms = plan.alarms["alarm_at"].notna().tolist()
        shown = plan.competence["signal_at"].notna().tolist()
        outcomes = plan._proposal.monitoring.outcomes
    else:
        alarms = [outcomes.alarm(each).signal is not None for each in range(len(sizes))]
        shown = [
            lc_cusum(outcomes, each, level, target).signal is not None for each in range(len(sizes))
        ]
    means = np.array([outcomes.adjusted_mean(own) for own in outcomes.by_arm])
    flags = [
        (means < low) | (means > high)
        for coverage in (funnel.INNER, funnel.OUTER)
        for low, high in [
            funnel.limits(outcomes.noise, outcomes.average, np.array(sizes), coverage)
        ]
    ]
    worse, better = outcomes_at(step).alarm(0), lc_cusum(outcomes_at(-step), 0, level, target)
    found = [worse.signal is not None, better.signal is not None]
    return [*np.mean([alarms, shown, *flags], axis=1), *found]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--logs", type=int, default=200, help="logs of each kind and team")
    parser.add_argument("--fitted", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Outcome | Team | Risk-adjusted | LC-CUSUM | Funnel 95% | 99.8% | Found | LC found |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    rows = []
    for kind in KINDS:
        for team, sizes in TEAMS.items():
            seeds = range(len(rows) * options.logs, (len(rows) + 1) * options.logs)
            rows.append(np.mean([one_log(kind, sizes, s, options.fitted) for s in seeds], axis=0))
            print(f"| {kind} | {team} |", *(f"{each:.1%} |" for each in rows[-1]), flush=True)
    print("| all | |", *(f"{each:.1%} |" for each in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
