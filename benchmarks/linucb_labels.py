"""The share of labels that LinUCB gets right on scikit-learn's labelled data, by named features.

Each label is an arm, each row is met once, and only the chosen arm's outcome is told.

python benchmarks/linucb_labels.py [ORDERS]
"""

import sys

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import minmax_scale

import upcurve as uc
from upcurve.policies import LinUCB

DATA = {
    "Digits": datasets.load_digits,
    "Breast cancer": datasets.load_breast_cancer,
    "Wine": datasets.load_wine,
    "Iris": datasets.load_iris,
}
POLICIES = [LinUCB(), LinUCB(ridge=0.25), LinUCB(ridge=4)]
TEXTBOOK_WIDTHS = (0.1, 0.25, 0.5, 1, 2)


def ours(policy, rows, labels, seed):
    features = {f"x{column}": "number" for column in range(rows.shape[1])}
    bandit = uc.Bandit(np.unique(labels).tolist(), policy, features=features, seed=seed)
    right = 0
    for row, label in zip(rows.tolist(), labels.tolist(), strict=True):
        decision = bandit.decide(context=dict(zip(features, row, strict=True)))
        bandit.observe(decision.id, int(decision.arm == label))
        right += decision.arm == label
    return right / len(rows)


def textbook(width, rows, labels):
    """Algorithm 1 of Li et al. (2010): a ridge regression for each arm, here with an intercept."""
    rows = np.c_[np.ones(len(rows)), rows]
    inverses = np.tile(np.eye(rows.shape[1]), (labels.max() + 1, 1, 1))
    moments, right = np.zeros(inverses.shape[:2]), 0
    for row, label in zip(rows, labels, strict=True):
        solved = inverses @ row
        arm = np.argmax((solved * moments).sum(axis=1) + width * np.sqrt(solved @ row))
        inverses[arm] -= np.outer(solved[arm], solved[arm]) / (1 + solved[arm] @ row)
        moments[arm] += (arm == label) * row
        right += arm == label
    return right / len(rows)


def cell(shares):
    return f"{np.mean(shares):.3f} ± {np.std(shares, ddof=1) / np.sqrt(len(shares)):.3f}"


def main(count=10):
    print("| Data |", " | ".join(map(repr, POLICIES)), "| Textbook | Textbook, scaled |")
    print("|---" + "|--:" * (len(POLICIES) + 2) + "|")
    for name, load in DATA.items():
        rows, labels = load(return_X_y=True)
        orders = [np.random.default_rng(seed).permutation(len(rows)) for seed in range(count)]
        columns = [
            [ours(policy, rows[order], labels[order], seed) for seed, order in enumerate(orders)]
            for policy in POLICIES
        ]
        for given in rows, minmax_scale(rows):
            by_width = [
                [textbook(width, given[order], labels[order]) for order in orders]
                for width in TEXTBOOK_WIDTHS
            ]
            columns.append(max(by_width, key=np.mean))
        print(f"| {name} |", " | ".join(map(cell, columns)), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
