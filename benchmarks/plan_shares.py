"""How far a plan moves cases, on synthetic logs whose arms are equal or differ by a known amount.

    python benchmarks/plan_shares.py [--logs 20]

Each log has 100 normal outcomes an arm, and each plan has no caps. "Moved" is the share of cases
that differ from an even split. "Gained" is the share of the way from an even split to the truly
best one. The best bet is the split with the best expected total, however doubtful its lead.
"""

import argparse

import numpy as np

import upcurve as uc
from upcurve._analysis.plan.shares import best_bet

CASES = 100
ERROR = (2 / CASES) ** 0.5  # Of the difference between two arms.
# Each arm's lead, in those standard errors, and how much all of them learn.
LOGS = {
    "2 equal": ([0, 0], 0),
    "4 equal": ([0, 0, 0, 0], 0),
    "4 equal, all learning": ([0, 0, 0, 0], 2),
    "2, apart by 2 errors": ([2, 0], 0),
    "2, apart by 4": ([4, 0], 0),
    "5, each 1 apart": ([4, 3, 2, 1, 0], 0),
}


def fitted(leads, learning, seed):
    arm = np.tile(np.arange(len(leads)), CASES)
    novice = 0.5 ** (np.arange(len(arm)) // len(leads) / 20)
    mean = ERROR * np.array(leads)[arm] - learning * novice
    log = {"who": arm, "score": np.random.default_rng(seed).normal(mean)}
    return uc.fit(log, arm="who", outcome="score", family="gaussian")


def shares(fit):
    proposal = fit.plan(cap=None)._proposal
    limits = proposal.limits
    bet = best_bet(proposal.outlook, limits.least, limits.most, np.array([100]))
    return proposal.split / 100, bet[:, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--logs", type=int, default=20, help="logs of each kind")
    logs = parser.parse_args().logs
    print("| Arms | Moved | by the best bet | Gained | by the best bet |\n|---|--:|--:|--:|--:|")
    for name, (leads, learning) in LOGS.items():
        found = np.array([shares(fitted(leads, learning, seed)) for seed in range(logs)])
        moved = np.abs(found - 1 / len(leads)).sum(axis=2).mean(axis=0) / 2
        cells = [f"{each:.0%}" for each in moved] + ["", ""]
        if np.ptp(leads):
            gained = ((found @ leads).mean(axis=0) - np.mean(leads)) / (max(leads) - np.mean(leads))
            cells[2:] = [f"{each:.0%}" for each in gained]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
