"""Foresight where effects are curved, arms have features and batches share places.

    python benchmarks/choices.py tables FOLDER    # labelled CSV files, with a column "label"
    python benchmarks/choices.py studies|gain|speed|growth

All but the tables are synthetic. `speed` and `studies` need Vowpal Wabbit.
"""

import argparse
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from field_peers import ratio, regrets, tuned_vowpal_wabbit
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor

import upcurve as uc
from upcurve import worlds

SEED = 2027


def right_by_trees(table, seed):
    """A forest for each arm, refitted as its cases grow by 6%, with a bonus of 1 / √n."""
    rng, labels = np.random.default_rng(seed), pd.factorize(table["label"])[0]
    order = rng.permutation(len(table))
    rows, labels = pd.get_dummies(table.drop(columns="label")).to_numpy(float)[order], labels[order]
    arms, chosen = labels.max() + 1, np.full(len(rows), -1)
    forecasts, counts, fitted = np.zeros((len(rows), arms)), np.zeros(arms), np.zeros(arms)
    for case in range(len(rows)):
        arm = chosen[case] = np.argmax(forecasts[case] + (counts + 1e-3 * rng.random(arms)) ** -0.5)
        counts[arm] += 1
        if counts[arm] >= 1.06 * fitted[arm]:
            its, fitted[arm] = chosen == arm, counts[arm]
            forest = ExtraTreesRegressor(30, max_features="sqrt", random_state=seed)
            forecasts[case:, arm] = forest.fit(rows[its], labels[its] == arm).predict(rows[case:])
    return (chosen == labels).mean()


def tables(arguments):
    print("| Table | Foresight | LinUCB | LinBMLE | Trees |\n|---|--:|--:|--:|--:|")
    means = []
    for path in sorted(arguments.folder.glob("*.csv")):
        table, names = pd.read_csv(path), ["Foresight", "LinUCB", "LinBMLE"]
        study = uc.Study(worlds.Labelled(table, "label"), names, horizon=len(table))
        right = 1 - regrets(study, names, arguments.trials or 8, arguments.seed) / len(table)
        trees = np.mean([right_by_trees(table, arguments.seed + turn) for turn in range(2)])
        means.append([*right.mean(), trees])
        cells = [f"{right[name].mean():.3f} ± {right[name].sem():.3f}" for name in names]
        print(f"| {path.stem} | {' | '.join(cells)} | {trees:.3f} |", flush=True)
    print("| mean | " + " | ".join(f"{it:.3f}" for it in np.mean(means, axis=0)) + " |")


def studies(arguments):
    names = ["Foresight", "LinUCB", "LinBMLE", "Thompson"]
    print("| Study | " + " | ".join(names) + " | Vowpal Wabbit |\n|---" + "|--:" * 5 + "|")
    for name in "catalogue", "shifts":
        study, peer = uc.study(name), ""
        found = regrets(study, study.policies, arguments.trials or 24, arguments.seed)
        if name == "catalogue":
            theirs = regrets(study, [tuned_vowpal_wabbit(study, 1)], 8, arguments.seed)
            peer = ratio(theirs.iloc[:, 0], found["Uniform"])
        cells = [ratio(found[label], found["Uniform"]) for label in names]
        print(f"| {name} | {' | '.join(cells)} | {peer} |", flush=True)


def claims_a_gain(seed, holdout, season, is_late):
    """Three equal arms, 3,000 cases ten minutes apart, and a reading after each 100."""
    rng, late = np.random.default_rng(seed), {"matures": timedelta(days=2), "default_outcome": 0}
    bandit, due = uc.Bandit(range(3), holdout=holdout, seed=seed, **(late if is_late else {})), []
    for case in range(3000):
        now = 1_700_000_000 + 600 * case
        id, bought = bandit.decide(at=now).id, rng.random() < expit(season * np.sin(case / 300) - 2)
        if bought or not is_late:
            due.append((now + is_late * 172_800 * rng.random() ** 3, id, bought))
        for at, its_id, outcome in (it for it in due if it[0] <= now):
            bandit.observe(its_id, outcome, at=at)
        due = [it for it in due if it[0] > now]
        if case % 100 == 99 and not (found := bandit.gain(at=now)).low <= 0 <= found.high:
            return True
    return False


def gain(arguments):
    runs = range(arguments.seed, arguments.seed + (arguments.trials or 200))
    print("| Holdout | Stream | Runs with a false claim |\n|---|---|--:|")
    for holdout in 0.1, None:
        for name, *stream in ("steady", 0, False), ("a season, and late purchases", 0.8, True):
            share = np.mean([claims_a_gain(seed, holdout, *stream) for seed in runs])
            print(f"| {holdout or 'none'} | {name} | {share:.1%} |", flush=True)


def seconds_of(act, *given):
    started = time.perf_counter()
    act(*given)
    return time.perf_counter() - started


def play(bandit, contexts, means):
    lucks = np.random.default_rng(1).random(len(means))
    for context, row, luck in zip(contexts, means, lucks, strict=True):
        decision = bandit.decide(context=context)
        bandit.observe(decision.id, int(luck < row[decision.arm]))


def play_vowpal(contexts, means):
    from vowpalwabbit import Workspace

    peer, rng = Workspace("--cb_explore_adf --cubic UUA -q UA --quiet"), np.random.default_rng(1)
    arms = [f"|A a{arm}" for arm in range(means.shape[1])]
    lucks = rng.random((len(means), 2)).tolist()
    for context, row, (pick, luck) in zip(contexts, means, lucks, strict=True):
        words = " ".join(f"{name}:{value:.4f}" for name, value in context.items())
        examples = peer.parse([f"shared |U all {words}", *arms])
        chances = peer.predict(examples)
        arm = min(int(np.searchsorted(np.cumsum(chances), pick)), len(arms) - 1)
        examples[1 + arm].set_label_string(f"0:{-int(luck < row[arm])}:{chances[arm]}")
        peer.learn(examples)
        peer.finish_example(examples)


def speed(_):
    print("| Arms | Features | Effects | Foresight, µs | Vowpal Wabbit ÷ Foresight |")
    print("|--:|--:|---|--:|--:|")
    for arms, width in (3, 3), (8, 8):
        rng = np.random.default_rng(1)
        rows, names = rng.normal(size=(50_000, width)), [f"x{place}" for place in range(width)]
        contexts = [dict(zip(names, row, strict=True)) for row in rows.tolist()]
        straight = rows @ rng.normal(0, width**-0.5, (width, arms))
        for name, links in ("straight", straight), ("curved", np.cos(2 * straight)):
            for count in 500, len(rows):
                bandit = uc.Bandit(range(arms), features=dict.fromkeys(names, "number"), seed=1)
                ours = seconds_of(play, bandit, contexts[:count], expit(links[:count]))
            theirs = seconds_of(play_vowpal, contexts, expit(links))
            print(f"| {arms} | {width} | {name} | {ours / count * 1e6:.0f} | {theirs / ours:.2f} |")


def with_labels(count):
    shops = np.random.default_rng(1).integers(count, size=100_000)
    means = np.where((shops % 3)[:, None] == np.arange(3), 0.6, 0.3)
    bandit = uc.Bandit(range(3), features={"shop": "category"}, seed=1)
    return seconds_of(play, bandit, [{"shop": shop} for shop in shops.tolist()], means)


def with_arms(count):
    prices = np.random.default_rng(1).normal(size=count)
    arms = [uc.Arm(name, features={"price": price}) for name, price in enumerate(prices)]
    bandit = uc.Bandit(arms, arm_features={"price": "number"}, seed=1)
    return seconds_of(play, bandit, [None] * 3000, np.tile(expit(-2 - prices / 2), (3000, 1)))


def with_rows(count):
    rng = np.random.default_rng(1)
    bandit = uc.Bandit(range(20), features={"size": "number"}, seed=1)
    contexts = [{"size": size} for size in rng.normal(size=2000)]
    play(bandit, contexts, rng.random((2000, 1)).repeat(20, axis=1))
    table, places = {"size": rng.normal(size=count)}, dict.fromkeys(range(20), count // 18)
    return seconds_of(lambda: bandit.decide_table(table, capacity=places))


def growth(_):
    print("| What | From | Seconds | Ten times as many, as a multiple |\n|---|--:|--:|--:|")
    for name, run, size in (
        ("labels", with_labels, 3000),
        ("arms", with_arms, 500),
        ("rows", with_rows, 3000),
    ):
        run(size)
        small, large = run(size), run(10 * size)
        print(f"| {name} | {size:,} | {small:.2f} | {large / small:.1f} |", flush=True)


def main():
    parts = {part.__name__: part for part in (tables, studies, gain, speed, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(parts))
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--trials", type=int)
    parser.add_argument("--seed", type=int, default=SEED)
    arguments = parser.parse_args()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
