"""HR-UCB and its rivals in Liu's section 3.6 world: regret, its growth, and the cost of a round.

python benchmarks/reneging.py [TRIALS]
"""

import sys
import time

import numpy as np

import upcurve as uc
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.player import Player
from upcurve._simulation.track import DONE
from upcurve._simulation.trial import Trials
from upcurve.policies import HRUCB

SEED = 1


def print_regret(result):
    print("| Policy | Regret at 30,000 people | Regret in the second 15,000, over the first |")
    print("| --- | --- | --- |")
    half, whole = result.regret.loc[15_000], result.regret.loc[30_000]
    for label, row in result.summary().iterrows():
        growth = whole[label] / half[label] - 1
        print(f"| {label} | {row['mean']:,.0f} ± {row['se']:,.0f} | {growth:.2f} |", flush=True)
    print()


def cost_of_a_round(world, marks=(3_000, 300_000), rounds=20_000):
    """µs a round after each mark, for three trials that take turns at being timed."""
    policy, times = HRUCB(), []
    experiment = Experiment(world, {"": policy}, 2 * marks[-1], 3, SEED, uc.Floors(), None, False)
    for trial in range(experiment.trials):
        for mark in marks:
            player = Player(experiment, Trials(experiment).setup(trial), policy, trial)
            while player.track.counters[DONE] < mark:
                player.play(500)
            started = time.process_time()
            player.play(rounds)
            times.append((time.process_time() - started) / rounds * 1e6)
    return dict(zip(marks, np.reshape(times, (-1, len(marks))).min(axis=0), strict=True))


def main(trials=50):
    study, options = uc.study("reneging"), {"trials": trials, "seed": SEED}
    policies = {
        **study.policies,
        "SigmaMaxUCB": uc.study("reneging-variance").policies["SigmaMaxUCB"],
    }
    policies["HRUCB(link=(1, 2), growth=5)"] = HRUCB(link=(1, 2), growth=5)
    print_regret(study.run(policies=policies, **options))
    for name in ("reneging-rescaled", "reneging-growth", "reneging-discrete"):
        print(uc.study(name).title)
        print_regret(uc.study(name).run(seed=SEED))
    for mark, cost in cost_of_a_round(study.world).items():
        print(f"A round after person {mark:,}: {cost:.2f} µs")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
